"""Finds what stops a pod before the scheduler looks at any node, such as a scheduling gate or a missing claim."""

from collections.abc import Iterator

from msgspec import Struct

from taintwise.commands.explain.candidates import Candidate
from taintwise.model.origins import OriginKind
from taintwise.model.text import sentence
from taintwise.scheduling.filters.node import preselected_names
from taintwise.scheduling.validation import toleration_problems
from taintwise.scheduling.volume_binding import bindings_of, scheduler_order
from taintwise.state.cluster import ClusterState
from taintwise.state.placement import placement_of
from taintwise.state.quotas import refusal_of_new_pod


class FailedPrecheck(Struct, frozen=True):
    """One reason why a pod is stopped before any node is tested, and how to fix it."""

    cause: str
    remedy: str
    scheduler_message: str = ""  # empty if the scheduler never sees the pod
    is_certain: bool = True  # False if an object that is not in the input could change the answer


def input_lists_all(state: ClusterState, candidate: Candidate, resource: str) -> bool:
    """Return whether the input is known to have every object of a resource type, such as `nodes`.

    If so, an object that is not in the input does not exist. Only a live API server can confirm that.
    """
    is_live = candidate.workload.origin.kind is OriginKind.LIVE
    return state.cluster.lists_all(resource) or (is_live and not state.cluster.hides(resource))


def failed_prechecks(state: ClusterState, candidate: Candidate) -> list[FailedPrecheck]:
    """Return the candidate's failed prechecks, in the order in which the control plane would meet them.

    If any failure is certain, the failures that are only possible are left out.
    """
    failures = []
    if not (candidate.is_stored or candidate.workload.is_admitted):
        for cause, remedy in _api_server_refusals(state, candidate):
            failures.append(FailedPrecheck(f"the API server refuses the pod: {cause}", remedy))
        failures += _queue_and_quota_prechecks(state, candidate)
    failures += _scheduler_prechecks(state, candidate)
    # Beside a certain failure, a possible failure would only hide the cause. The assumptions still name it.
    return [failure for failure in failures if failure.is_certain] or failures


def _queue_and_quota_prechecks(state: ClusterState, candidate: Candidate) -> Iterator[FailedPrecheck]:
    """Yield the certain and the possible reasons why Kueue or a ResourceQuota would keep the pod from being created."""
    workload = candidate.workload
    admitted = state.admission_chain.admit(workload)
    if admitted.kueue.refusal:
        yield FailedPrecheck(admitted.refusal_clause, admitted.kueue.remedy)
    elif admitted.kueue.unknown:
        yield FailedPrecheck(admitted.kueue.unknown, admitted.kueue.remedy, is_certain=False)
    # A Pending pod has already passed the quota.
    if not state.cluster.resource_quotas or any(pod.phase and pod.awaits_node for pod in workload.pods):
        return
    if candidate.is_daemon_set and len(workload.pods) >= placement_of(state, workload).nodes.bit_count():
        return
    if refusal := refusal_of_new_pod(state, workload, candidate.template):
        verb = "refuses" if refusal.is_certain else "may refuse"
        cause = f"the API server {verb} to create the pod: {refusal.cause}"
        yield FailedPrecheck(cause, refusal.remedy, is_certain=refusal.is_certain)


def _api_server_refusals(state: ClusterState, candidate: Candidate) -> Iterator[tuple[str, str]]:
    """Yield the cause and remedy for each reason why the API server would refuse to create the pod."""
    workload, cluster = candidate.workload, state.cluster
    shape = workload.template.shape
    yield from ((fault.message, fault.hint) for fault in workload.field_errors if fault.rule == "invalid-toleration")
    for toleration in shape.tolerations:
        for invalid in toleration_problems(toleration, state.admission_chain.admission.comparisons):
            yield f"in {toleration}, {invalid.problem}", invalid.hint
    admitted = state.admission_chain.admit(workload)
    if admitted.refusal and not admitted.kueue.refusal:
        yield admitted.refusal, "Change the pod, or the RuntimeClass or the namespace that it conflicts with."
    for kind, name, known in (
        ("RuntimeClass", shape.runtime_class, cluster.runtime_classes),
        ("PriorityClass", "" if shape.is_critical else shape.priority_class, cluster.priority_classes),
    ):
        if name and name not in known and input_lists_all(state, candidate, f"{kind.lower()}es"):
            yield f"{kind} {name} does not exist", f"Create {kind} {name}, or use another {kind}."


def _scheduler_prechecks(state: ClusterState, candidate: Candidate) -> Iterator[FailedPrecheck]:
    """Yield the reasons why the scheduler would give up on the pod before it filters nodes."""
    template = candidate.template
    if template.shape.has_scheduling_gates:
        yield FailedPrecheck(
            "the pod has scheduling gates, so the scheduler ignores the pod",
            "The controller that set spec.schedulingGates must remove the gates. A toleration does not help.",
            "Scheduling is blocked due to non-empty scheduling gates",
        )
    prefix = f"0/{len(state.initial.nodes)} nodes are available"
    if not state.initial.nodes or template.shape.node_name:
        return
    if preselected_names(template.shape) == set():
        cause = "each node affinity term of the pod requires two different node names at the same time"
        yield FailedPrecheck(cause, "Put each node name in a separate term.", f"{prefix}: pod affinity terms conflict.")
    failures = [binding.failure for binding in bindings_of(state.cluster, template) if binding.failure]
    for failure in sorted(failures, key=scheduler_order):
        yield FailedPrecheck(failure.detail, sentence(failure.remedy), f"{prefix}: {failure.reason}.")
