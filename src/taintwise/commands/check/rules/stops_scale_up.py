"""Rule `stops-scale-up`: cluster-autoscaler copies a taint of the policy into its template for new nodes.

For example, a `problems` rule taints a node with `example.com/kernel-deadlock` and does not cordon the node. The
autoscaler copies that node, expects every new node to have the taint, and adds no node for the pods that had to leave.
"""

from collections.abc import Iterator

from taintwise.catalog.cluster_autoscaler import STARTUP_PREFIX, STATUS_PREFIX
from taintwise.catalog.components import likely_component
from taintwise.commands.check.rules.rule import Diagnostic, Rule
from taintwise.model.findings import Severity
from taintwise.model.frozen import EMPTY
from taintwise.model.origins import LIVE, FieldRef
from taintwise.model.policy import POLICY_GROUP
from taintwise.model.policy_nodes import Gate, Problem
from taintwise.model.pools import Autoscaler
from taintwise.model.selectors import NodeTerm, Selector
from taintwise.model.shapes import PodShape, PodTemplate
from taintwise.model.text import named
from taintwise.model.workloads import ObjectRef
from taintwise.scheduling.filters.pool import pool_verdict
from taintwise.state.cluster import ClusterState
from taintwise.state.cluster_autoscaler.copies import is_copied
from taintwise.state.cluster_autoscaler.groups import reported_groups

# A node with one of these conditions is not Ready for the autoscaler, which then does not copy the node.
_UNREADY = {("Ready", "False"), ("Ready", "Unknown"), ("DiskPressure", "True"), ("NetworkUnavailable", "True")}


def _check_policy(state: ClusterState) -> Iterator[tuple[ObjectRef, Diagnostic]]:
    """Yield a diagnostic for each problem and each gate whose taint the autoscaler would copy."""
    for position, problem in enumerate(state.policy.problems):
        is_node_unready = all((trigger.type, trigger.status) in _UNREADY for trigger in problem.when)
        if is_node_unready:
            continue
        if not problem.cordon:
            opening = f"Problem rule {problem.name} taints a node with {problem.taint} and does not cordon the node."
            hint = f"Use a key that starts with {STATUS_PREFIX}, or set cordon: true."
        elif state.policy.limits.max_quarantined_nodes.amount:
            opening = (
                f"Problem rule {problem.name} taints a quarantined node with {problem.taint} and does not cordon the "
                "node."
            )
            hint = f"Use a key that starts with {STATUS_PREFIX}."
        else:
            continue
        yield from _diagnostics(state, problem, ("problems", position), opening, hint)
    for position, gate in enumerate(state.policy.gates):
        # `misdeclared-startup-taint` reports a gate's taint that a pool registers its nodes with.
        if not any(gate.taint in pool.taints and pool.autoscaler is not Autoscaler.NONE for pool in state.pools):
            opening = f"Gate {gate.name} keeps {gate.taint} on a Ready node until the node passes the gate's checks."
            hint = (
                f"Use a key that starts with {STARTUP_PREFIX}, or start the autoscaler with "
                f"--startup-taint={gate.taint.key} and list the key under cluster.startupTaints in the policy."
            )
            yield from _diagnostics(state, gate, ("gates", position), opening, hint)


def _diagnostics(
    state: ClusterState, rule: Gate | Problem, entry: tuple[str, int], opening: str, hint: str
) -> Iterator[tuple[ObjectRef, Diagnostic]]:
    """Yield one diagnostic if the rule's taint is copied, and the rule applies to nodes that the autoscaler scales.

    `rule` is a gate or a problem of the policy, and `entry` is its path there, such as `("gates", 0)`. `opening` is the
    first sentence of the message.
    """
    if not (rule.taint.is_hard and is_copied(state, rule.taint)):
        return
    pools = _autoscaled_pools(state, rule.node_selector)
    if not pools and not _has_autoscaler_without_groups(state):
        return
    message = (
        f"{opening} cluster-autoscaler may use that node as its template for new nodes. The autoscaler then adds no "
        "node to "
        f"{named('pool', pools) if pools else 'the pool'} for a pod that does not tolerate the taint."
    )
    place = state.cluster.policy_places.get(entry, FieldRef(LIVE)).below("taint")
    diagnostic = Diagnostic(Severity.WARNING, place, message, hint, pools=tuple(pools), causes=(str(rule.taint),))
    yield ObjectRef("Policy", "", rule.name, POLICY_GROUP), diagnostic


def _autoscaled_pools(state: ClusterState, selector: Selector) -> list[str]:
    """Return the names of the pools that cluster-autoscaler scales, and whose nodes the selector might match."""
    terms = (NodeTerm(selector),) if selector.requirements else None
    selecting_pod = PodTemplate("", EMPTY, PodShape(node_terms=terms))
    names = set()
    for pool in state.pools:
        is_autoscaled = pool.autoscaler is Autoscaler.CLUSTER_AUTOSCALER and pool.runs_daemons
        if is_autoscaled and pool_verdict(selecting_pod, pool, ()).is_selected:
            names.add(pool.name)
    if reported := reported_groups(state):
        for name, groups in reported.by_pool.items():
            if any(selector.matches(node.labels) for matched in groups for node in matched.nodes):
                names.add(name)
    return sorted(names)


def _has_autoscaler_without_groups(state: ClusterState) -> bool:
    """Return whether cluster-autoscaler is among the workloads, while the input does not show what it scales."""
    if _autoscaled_pools(state, Selector()):
        return False
    components = map(likely_component, state.cluster.workloads)
    return any(component and component.is_autoscaler and "karpenter" not in component.names for component in components)


RULE = Rule(
    name="stops-scale-up",
    severity="warning",
    summary="cluster-autoscaler will copy one of the policy's taints from a node, and stop adding nodes to the pool.",
    on_cluster=_check_policy,
)
