"""Rule `lands-on-unhealthy-node`: a workload that is not a node agent can be scheduled on an unhealthy node.

For example, a Deployment has the toleration `{operator: Exists, effect: NoSchedule}`. That also matches
`node.kubernetes.io/disk-pressure`, so new pods can go to a node whose disk is full.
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
from taintwise.model.taints import Toleration
from taintwise.model.text import join_words
from taintwise.model.workloads import Role, Workload
from taintwise.scheduling import node_states as states
from taintwise.scheduling.tolerations import tolerates
from taintwise.state.cluster import ClusterState

_UNHEALTHY_STATES = {
    states.UNREACHABLE: "unreachable",
    states.NOT_READY: "not ready",
    states.MEMORY_PRESSURE: "low on memory",
    states.DISK_PRESSURE: "low on disk space",
    states.PID_PRESSURE: "low on process IDs",
}
_MEMORY_PRESSURE_TOLERATION = Toleration.of(states.MEMORY_PRESSURE)


def _check_workload(state: ClusterState, workload: Workload) -> Iterator[Diagnostic]:
    """Yield a diagnostic if the workload tolerates the NoSchedule taint of a bad node condition."""
    role = state.role(workload)
    if role is Role.AGENT or not workload.makes_pods:
        return
    shape = state.admitted(workload).shape
    tolerations = shape.tolerations
    # The PodTolerationRestriction admission plugin adds the memory-pressure toleration to each pod that is not
    # BestEffort. A pod from a cluster does not show who added the toleration, so it is ignored there too.
    may_have_plugin = workload.is_admitted or "PodTolerationRestriction" in state.admission_chain.admission.plugins
    if may_have_plugin and not shape.best_effort:
        tolerations = tuple(entry for entry in tolerations if entry != _MEMORY_PRESSURE_TOLERATION)
    allowed_taints = states.BOOTING if role is Role.BOOTSTRAP else ()
    if taints := [
        taint for taint in _UNHEALTHY_STATES if taint not in allowed_taints and tolerates(tolerations, taint)
    ]:
        conditions = join_words((_UNHEALTHY_STATES[taint] for taint in taints), "or", most=len(taints))
        message = f"The pod can be scheduled on a node that is {conditions}."
        hint = with_fix_command("Tolerate only the taints that the pod needs", workload)
        if taints == [states.NOT_READY]:
            hint = (
                "If nodes need this workload to become Ready, annotate it with taintwise.dev/role: bootstrap. If "
                "not, remove the toleration."
            )
        causes = matching_tolerations(tolerations, taints)
        yield Diagnostic(
            severity_by_role(state, workload), toleration_place(workload, taints[0]), message, hint, causes=causes
        )


RULE = Rule(
    name="lands-on-unhealthy-node",
    severity=BY_ROLE,
    summary="A workload's pods can be scheduled on a node that is unreachable, not ready or under pressure.",
    on_workload=_check_workload,
)
