"""Rule `never-fails-over`: a pod stays on a failed node permanently, so it is never replaced.

For example, a Deployment has the toleration `{operator: Exists, effect: NoExecute}` with no `tolerationSeconds`. When
the pod's node dies, nothing evicts the pod, and the Deployment does not create a replacement.
"""

from collections.abc import Iterator

from taintwise.catalog.owners import pinned_pod
from taintwise.commands.check.causes import matching_tolerations
from taintwise.commands.check.rules.rule import (
    BY_ROLE,
    Diagnostic,
    Rule,
    severity_by_role,
    toleration_place,
    with_fix_command,
)
from taintwise.model.findings import Severity
from taintwise.model.text import join_words
from taintwise.model.workloads import Replacement, Role, Workload
from taintwise.scheduling.node_states import FAILURES
from taintwise.scheduling.taint_eviction import eviction_delay
from taintwise.state.cluster import ClusterState


def _check_workload(state: ClusterState, workload: Workload) -> Iterator[Diagnostic]:
    """Yield a diagnostic if the NoExecute taint of a not-ready or unreachable node never evicts the pod."""
    if state.role(workload) is Role.AGENT or not workload.is_replaceable:
        return
    if pinned_pod(workload.template):
        return  # the pod belongs to its node, like a Rook OSD on a local disk, so it could not fail over anyway
    tolerations = state.admitted(workload).shape.tolerations
    tolerated_failures = [
        failure for failure, taints in FAILURES.items() if eviction_delay(tolerations, taints) is None
    ]
    if not tolerated_failures:
        return
    message = (
        f"If its node is {join_words(tolerated_failures, 'or')}, the pod is never evicted, so it is never replaced."
    )
    is_job = workload.ref.group == "batch"
    if workload.replicas == 1 and not is_job:
        message += " The workload has only one replica."
    # A StatefulSet does not replace a pod on a dead node even after an eviction, so the toleration matters less.
    is_stateful = workload.replacement is Replacement.ONCE_GONE and not is_job
    severity = Severity.NOTE if is_stateful else severity_by_role(state, workload)
    hint = with_fix_command("Tolerate the not-ready and unreachable taints only with tolerationSeconds", workload)
    permanent = tuple(toleration for toleration in tolerations if toleration.seconds is None)
    # FAILURES has two taints for each kind of failure: NoSchedule, and then NoExecute.
    no_execute_taints = [FAILURES[failure][1] for failure in tolerated_failures]
    causes = matching_tolerations(permanent, no_execute_taints)
    yield Diagnostic(severity, toleration_place(workload, no_execute_taints[0]), message, hint, causes=causes)


RULE = Rule(
    name="never-fails-over",
    severity=BY_ROLE,
    summary="A pod is never evicted from a node that is not ready or unreachable, so the pod is not replaced.",
    on_workload=_check_workload,
)
