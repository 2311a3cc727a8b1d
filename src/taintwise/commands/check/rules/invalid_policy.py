"""Rule `invalid-policy`: the taintwise policy cannot work in this cluster.

For example, a readiness gate keeps a taint on each node until the DaemonSet `kube-system/cilium` is ready, but that
DaemonSet does not tolerate the gate's taint. The taint would never be removed.
"""

from collections.abc import Iterator

from taintwise.catalog.karpenter import READINESS_TAINT_PREFIX
from taintwise.commands.check.rules.rule import Diagnostic, Rule
from taintwise.commands.common.advice import NODE_POOL_EDIT_REPLACES_NODES
from taintwise.model.errors import did_you_mean
from taintwise.model.findings import Severity
from taintwise.model.frozen import EMPTY
from taintwise.model.origins import LIVE, FieldPath, FieldRef
from taintwise.model.policy import POLICY_GROUP
from taintwise.model.policy_nodes import Gate
from taintwise.model.pools import Autoscaler, Pool
from taintwise.model.selectors import NodeTerm
from taintwise.model.shapes import PodShape, PodTemplate
from taintwise.model.taints import NO_EXECUTE, Toleration
from taintwise.model.workloads import ObjectRef, Workload
from taintwise.reconcile.conflicts import conflicts, may_share_a_node
from taintwise.reconcile.gates.safety import GateSafety, tolerates_permanently, without_no_execute
from taintwise.scheduling.filters.pool import pool_verdict
from taintwise.state.cluster import ClusterState
from taintwise.state.pod_index import is_taintwise_pod

_Diagnostics = Iterator[tuple[Workload | ObjectRef, Diagnostic]]


def _check_policy(state: ClusterState) -> _Diagnostics:
    """Yield the conflicts between policy entries, and the problems of each readiness gate."""
    for conflict in conflicts(state.policy):
        yield _entry_diagnostic(state, conflict.entry, conflict.message, conflict.hint, conflict.cause)
    if not state.policy.gates:
        return
    agents = state.daemon_sets
    safety = GateSafety(state, state.policy.gates, state.classes)
    for position, gate in enumerate(state.policy.gates):
        for name in safety.missing(gate):
            message = (
                f"Gate {gate.name} waits for DaemonSet {name}, which is not in the input. Without that DaemonSet, the "
                "gate is frozen: it adds and removes no taints."
            )
            hint = f"Install the DaemonSet, or add it to the input{did_you_mean(name, agents, count=1) or '.'}"
            yield _entry_diagnostic(
                state, ("gates", position), message, hint, f"missing DaemonSet {name}", "daemonSets"
            )
        yield from _untolerated_gate_taint(state, safety, gate, agents)
        for pool in state.pools:
            if pool.autoscaler is Autoscaler.KARPENTER and _gate_applies(state, gate, pool, agents):
                yield from _missing_startup_taint(gate, pool)


def _entry_diagnostic(
    state: ClusterState, entry: FieldPath, message: str, hint: str, cause: str, *field: str
) -> tuple[ObjectRef, Diagnostic]:
    """Return the object to report on and an error, for one entry of the policy, such as `("gates", 0)`.

    Each entry is reported as a separate object, so that each entry gets its own finding. `field` is the path of the
    field at fault inside the entry.
    """
    place = state.cluster.policy_places.get(entry, FieldRef(LIVE))
    section = str(entry[0])
    name = getattr(state.policy, section)[entry[1]].name if len(entry) > 1 else section
    diagnostic = Diagnostic(Severity.ERROR, place.below(*field), message, hint, causes=(cause,))
    return ObjectRef("Policy", "", name, POLICY_GROUP), diagnostic


def _untolerated_gate_taint(
    state: ClusterState, safety: GateSafety, gate: Gate, agents: dict[str, Workload]
) -> _Diagnostics:
    """Yield an error for each workload that must tolerate the gate's taint, but does not.

    These workloads are the DaemonSets that any gate on the same nodes waits for, and taintwise itself.
    """
    hint = f"Add the toleration {Toleration(gate.taint.key, 'Exists')}."
    causes = (f"{gate.taint} of gate {gate.name}",)
    taint_forms = [gate.taint]
    if gate.mode == "continuous":
        taint_forms.append(without_no_execute(gate.taint))

    gate_by_agent: dict[str, Gate] = {}
    for other_gate in state.policy.gates:
        if may_share_a_node(gate, other_gate):
            gate_by_agent |= dict.fromkeys(other_gate.daemon_sets, other_gate)
    gate_by_agent |= dict.fromkeys(gate.daemon_sets, gate)

    for name, waiting_gate in gate_by_agent.items():
        for taint in taint_forms:
            if safety.shut_out([name], taint):
                whose = "the gate's own taint" if waiting_gate is gate else f"the taint of gate {gate.name}"
                message = (
                    f"Gate {waiting_gate.name} waits for this DaemonSet, but the DaemonSet does not permanently "
                    f"tolerate {taint}, which is {whose}."
                )
                agent = agents[name]
                yield (
                    agent,
                    Diagnostic(Severity.ERROR, agent.place("tolerations"), message, hint, pods=(), causes=causes),
                )
                break

    if gate.taint.effect != NO_EXECUTE:
        return
    for workload in state.cluster.workloads:
        if is_taintwise_pod(workload.template) and not tolerates_permanently(
            state.admitted(workload).shape.tolerations, gate.taint
        ):
            message = (
                f"Gate {gate.name} would evict taintwise itself, so the controller writes the gate's taint with the "
                "effect NoSchedule instead of NoExecute."
            )
            place = workload.place("tolerations")
            yield workload, Diagnostic(Severity.ERROR, place, message, hint, pods=(), causes=causes)


def _gate_applies(state: ClusterState, gate: Gate, pool: Pool, agents: dict[str, Workload]) -> bool:
    """Return whether the gate would taint the pool's new nodes."""
    # Test the gate's nodeSelector as if it were the node affinity of an empty pod.
    terms = (NodeTerm(gate.node_selector),) if gate.node_selector.requirements else None
    if not state.match_labels_and_taints(PodTemplate("", EMPTY, PodShape(node_terms=terms)), pool).is_selected:
        return False
    agent_templates = [state.admitted(agents[name]) for name in gate.daemon_sets if name in agents]
    if gate.conditions or not agent_templates:
        return True
    # A gate that waits only for DaemonSets applies where at least one of those DaemonSets would run.
    permanent = state.classes.dedicated(pool.taints)
    return any(not pool_verdict(template, pool, permanent).blockers for template in agent_templates)


def _missing_startup_taint(gate: Gate, pool: Pool) -> _Diagnostics:
    """Yield a finding if a Karpenter pool does not list the gate's taint in `startupTaints`."""
    if any(taint.key == gate.taint.key and taint.effect == gate.taint.effect for taint in pool.startup_taints):
        return
    message = (
        f"Gate {gate.name} taints this NodePool's new nodes, but {gate.taint} is not in the NodePool's startupTaints"
    )
    if gate.taint.key.startswith(READINESS_TAINT_PREFIX):
        severity = Severity.NOTE
        message += (
            f". Current Karpenter versions wait for any {READINESS_TAINT_PREFIX} taint to go away, "
            "but older versions launch more nodes for the pods that are waiting."
        )
        hint = f"With an older Karpenter, add {gate.taint} to startupTaints."
    else:
        severity = Severity.ERROR
        message += ", so Karpenter launches more nodes for the pods that are waiting."
        hint = f"Add {gate.taint} to startupTaints."
    hint += f" {NODE_POOL_EDIT_REPLACES_NODES}"
    yield pool.ref, Diagnostic(severity, pool.place, message, hint, pools=(pool.name,), causes=(str(gate.taint),))


RULE = Rule(
    name="invalid-policy",
    severity="error",
    summary="The taintwise policy cannot work in this cluster.",
    on_cluster=_check_policy,
)
