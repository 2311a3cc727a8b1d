"""Rule `stuck-taint`: a temporary taint has been on a node for too long, or nothing can remove it.

For example, a node still has `node.cilium.io/agent-not-ready` two hours after it started, because Cilium does not
tolerate another taint of that node.
"""

from collections.abc import Iterator

from taintwise.catalog.taints import TaintClass
from taintwise.commands.check.rules.rule import Diagnostic, Rule
from taintwise.commands.check.taint_removers import TaintRemovers
from taintwise.commands.common.advice import untaint_command
from taintwise.commands.common.stuck_pods import describe_age, time_of_input
from taintwise.commands.common.taint_descriptions import describe_taint
from taintwise.model.findings import Severity
from taintwise.model.nodes import Node
from taintwise.model.origins import FieldRef
from taintwise.model.taints import Taint
from taintwise.model.units import epoch_seconds
from taintwise.model.workloads import ObjectRef
from taintwise.scheduling.lifecycle import OUT_OF_SERVICE_KEY
from taintwise.scheduling.node_states import BEING_REMOVED
from taintwise.state.cluster import ClusterState

# cluster-autoscaler gives a node 15 minutes to start, and by default about as long to drain and go.
_OVERDUE_AFTER = {TaintClass.STARTUP: 15 * 60, TaintClass.DISRUPTION: 60 * 60}


def _check_nodes(state: ClusterState) -> Iterator[tuple[ObjectRef, Diagnostic]]:
    """Yield a diagnostic for each startup, disruption or out-of-service taint that is stuck on a node."""
    removers = TaintRemovers(state)
    now = state.cached(time_of_input)
    for node in state.initial.tainted_nodes.values():
        if node.deleted is not None:
            continue  # removing a taint would not help this node, which the rule `stuck-deletion` covers
        for position, taint in enumerate(node.taints):
            problem = None
            if taint.key == OUT_OF_SERVICE_KEY:
                problem = _out_of_service_on_recovered_node(node, taint)
            elif taint.is_hard and state.classes.of(taint) in _OVERDUE_AFTER:
                problem = _message_and_hint(state, removers, node, taint, now)
            if problem:
                message, hint = problem
                diagnostic = Diagnostic(
                    severity=Severity.WARNING,
                    place=FieldRef(node.origin, ("spec", "taints", position)),
                    message=message,
                    hint=hint,
                    nodes=state.initial.index.named(node.name),
                    pools=(node.pool,),
                    causes=(f"{taint.key}:{taint.effect}",),
                )
                yield node.ref, diagnostic


def _out_of_service_on_recovered_node(node: Node, taint: Taint) -> tuple[str, str] | None:
    """Return the message and hint if the node reports that it is Ready, and otherwise None."""
    if "Ready" not in node.conditions or not node.is_ready:
        return None
    message = (
        f"The node is Ready, but still has {taint}. Kubernetes never removes this taint. The taint keeps pods off the "
        "node, "
        "and lets Kubernetes detach volumes from the node without waiting for them to be unmounted."
    )
    return message, f"If the node has recovered, run: {untaint_command(node.name, [taint])}"


def _message_and_hint(
    state: ClusterState, removers: TaintRemovers, node: Node, taint: Taint, now: float | None
) -> tuple[str, str] | None:
    """Return the message and hint for a stuck taint, or None if the taint might still be removed in time."""
    since = _time_added(state, removers, node, taint)
    age = now - since if now and since else None
    if age is not None and age > _OVERDUE_AFTER[state.classes.of(taint)]:
        opening = f"The node has had the taint {taint} for {describe_age(age)}"
        obstacles = removers.obstacles(taint, node)
    else:
        # On a node that is known to be new, a remover that is not there yet may be on its way.
        obstacles = removers.obstacles(taint, node) if age is None or removers.of(taint) else []
        opening = f"The node will keep the taint {taint}"
        if not any(obstacle.is_certain for obstacle in obstacles):
            return None
    message = (
        f"{opening}, so most pods cannot be scheduled there. The taint should be removed by "
        f"{describe_taint(state, taint).removed_by}."
    )
    hints = [obstacle.remedy for obstacle in obstacles[:1]]
    if not (obstacles and removers.of(taint)):
        hints.append(f"If the node is ready for pods, run: {untaint_command(node.name, [taint])}")
    return " ".join([message, *(obstacle.cause for obstacle in obstacles)]), " ".join(hints)


def _time_added(state: ClusterState, removers: TaintRemovers, node: Node, taint: Taint) -> float | None:
    """Return the latest possible time at which the taint was added, in Unix seconds, or None if unknown."""
    if taint.key == BEING_REMOVED["cluster-autoscaler"].key and taint.value.isascii() and taint.value.isdigit():
        return float(taint.value)  # cluster-autoscaler writes the time as the value
    if added := epoch_seconds(node.taint_times.get(taint, "")):
        return added
    if state.classes.of(taint) is not TaintClass.STARTUP:
        return None
    # A startup taint may be put back when the node reboots, or while its agent is replaced.
    start_times = [node.created]
    if "Ready" in node.conditions:
        start_times.append(node.conditions["Ready"].since)
    for remover in removers.of(taint):
        if remover.is_agent:
            start_times += [pod.created for pod in removers.pods_for(remover, node)]
    return max(filter(None, start_times), default=None)


RULE = Rule(
    name="stuck-taint",
    severity="warning",
    summary="A temporary taint has been on a node for too long, or the workload that removes the taint cannot run.",
    on_cluster=_check_nodes,
    needs_nodes=True,
)
