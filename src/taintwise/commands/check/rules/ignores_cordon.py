"""Rule `ignores-cordon`: a workload that is not a node agent can be scheduled on a node that is being drained.

For example, a Deployment has `tolerations: [{operator: Exists}]`. `kubectl drain` evicts its pod, and the scheduler may
put the replacement on the same cordoned node.
"""

from collections.abc import Iterator

from taintwise.commands.check.causes import matching_tolerations
from taintwise.commands.check.rules.rule import (
    BY_ROLE,
    Diagnostic,
    Rule,
    severity_by_role,
    toleration_place,
    with_fix_command,
)
from taintwise.commands.common.removal_obstacles import KARPENTER_TAINT, karpenter_skips_eviction
from taintwise.model.findings import Severity
from taintwise.model.origins import LIVE, FieldRef
from taintwise.model.policy import POLICY_GROUP
from taintwise.model.text import join_words
from taintwise.model.workloads import ObjectRef, Role, Workload
from taintwise.reconcile.conflicts import INJECTS_CORDON_TOLERATION, cordon_tolerating_injections
from taintwise.scheduling.node_states import BEING_REMOVED, CORDONED
from taintwise.scheduling.tolerations import tolerates
from taintwise.state.cluster import ClusterState
from taintwise.state.roles import RoleAssignment, RoleSource


def _check_workload(state: ClusterState, workload: Workload) -> Iterator[Diagnostic]:
    """Yield a diagnostic if the workload tolerates a cordon, or an autoscaler's taint for node removal."""
    if state.role(workload) is Role.AGENT or not workload.makes_pods:
        return
    tolerations = state.admitted(workload).shape.tolerations
    autoscalers = [name for name, taint in BEING_REMOVED.items() if tolerates(tolerations, taint)]
    if tolerates(tolerations, CORDONED):
        taint = CORDONED
        message = (
            "The pod can be scheduled on a cordoned node, so its replacement may return to a node that is being "
            "drained."
        )
    elif autoscalers:
        taint = BEING_REMOVED[autoscalers[0]]
        message = f"The pod can be scheduled on a node that {join_words(autoscalers, 'or')} is removing."
    else:
        return
    if karpenter_skips_eviction(state, workload):
        message += (
            f" Karpenter does not evict a pod that tolerates {KARPENTER_TAINT}. Karpenter ignores any "
            "PodDisruptionBudget, and removes the node while the pod is still running."
        )
    is_declared = state.admission_chain.role(workload) == RoleAssignment(Role.BOOTSTRAP, RoleSource.DECLARED)
    severity = Severity.WARNING if is_declared else severity_by_role(state, workload)
    hint = with_fix_command("Tolerate only the taints that the pod needs", workload)
    causes = matching_tolerations(tolerations, [CORDONED, *BEING_REMOVED.values()])
    yield Diagnostic(severity, toleration_place(workload, taint), message, hint, causes=causes)


def _check_inject_entries(state: ClusterState) -> Iterator[tuple[ObjectRef, Diagnostic]]:
    """Yield a diagnostic for each `inject` entry that adds a toleration for every taint.

    An entry that matches a workload in the input is skipped, because the finding is reported on that workload.
    """
    for position in cordon_tolerating_injections(state.policy):
        match = state.policy.inject[position].match
        if not any(match.selects(workload, state.role(workload)) for workload in state.cluster.workloads):
            place = state.cluster.policy_places.get(("inject", position), FieldRef(LIVE)).below("tolerations")
            hint = "Inject only the tolerations that the pods need, or limit the entry's `match` to `role: agent`."
            subject = ObjectRef("Policy", "", "inject", POLICY_GROUP)
            yield subject, Diagnostic(Severity.WARNING, place, INJECTS_CORDON_TOLERATION, hint)


RULE = Rule(
    name="ignores-cordon",
    severity=BY_ROLE,
    summary="A workload's pods can be scheduled on a cordoned node, or on a node that an autoscaler is removing.",
    on_workload=_check_workload,
    on_cluster=_check_inject_entries,
)
