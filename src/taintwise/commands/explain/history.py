"""Explains a pod whose events show that it has got a node, that a node is coming, or that a drain waits for it.

A *report* is one message about a pod, such as a FailedScheduling event or an error from `kubectl drain`. The report's
*outcome* says what happened, for example that the pod was assigned to a node.
"""

import re
import shlex
from typing import NamedTuple

from taintwise.commands.explain.result import Explanation, Progress
from taintwise.model.scheduling_reports import ReportedOutcome, Reporter, SchedulingReport
from taintwise.model.units import Duration
from taintwise.model.workloads import Pod, Workload

# A cloud normally delivers a node in a few minutes. After that, waiting is no longer a sufficient answer.
_NODE_EXPECTED_WITHIN = 5 * 60


class DrainReason(NamedTuple):
    """Why `kubectl drain` could not remove a pod."""

    code: str  # baselines store this, so it must not change
    cause: str  # a clause
    remedy: str  # whole sentences


# The first pattern that matches kubectl's message wins.
_DRAIN_REASONS = {
    r"more than one PodDisruptionBudget": DrainReason(
        "several-pdbs",
        "several PodDisruptionBudgets cover the pod, and eviction allows only one",
        "Narrow their selectors, so that one PodDisruptionBudget covers each pod.",
    ),
    r"disruption budget": DrainReason(
        "pdb",
        "its PodDisruptionBudget allows 0 disruptions",
        "Run kubectl get pdb -A to find the PodDisruptionBudget. If another replica is Pending or not ready, fix "
        "that replica first. If the PDB requires every replica, as minAvailable: 1 does for a single replica, run "
        "more replicas or change the PDB to maxUnavailable: 1.",
    ),
    r"--ignore-daemonsets": DrainReason(
        "daemonset",
        "a DaemonSet owns the pod",
        "Add --ignore-daemonsets, which leaves such pods running on the node.",
    ),
    r"--delete-(?:emptydir|local)-data": DrainReason(
        "emptydir",
        "the pod has an emptyDir volume",
        "If the data in that volume may be lost, add --delete-emptydir-data.",
    ),
    r"--force": DrainReason(
        "no-controller",
        "the pod has no controller, so nothing would recreate it",
        "Recreate the pod on another node yourself, and then add --force.",
    ),
}


def report_with(pod: Pod, outcome: ReportedOutcome) -> SchedulingReport | None:
    """Return the pod's latest report with this outcome, or None."""
    for report in reversed(pod.reports):
        if report.outcome is outcome:
            return report
    return None


def explain_progress(workload: Workload, pod: Pod) -> Explanation | None:
    """Explain the pod from its events, if the events show something other than a scheduling failure.

    The cases are: a drain could not evict the pod, the API server refused to create the pod, the pod was assigned to a
    node, or an autoscaler has just requested a node. In any other case, return None.
    """
    ref = workload.ref
    if refused := report_with(pod, ReportedOutcome.NOT_EVICTED):
        _, cause, remedy = drain_reason(refused)
        return Explanation(
            object=ref,
            workload=ref,
            schedulable=None,
            progress=Progress.NOT_EVICTED,
            node=pod.node,
            summary=f"kubectl drain cannot remove the pod: {cause}.",
            cause=cause,
            remedies=(remedy,),
            is_reported=True,
        )
    if forbidden := report_with(pod, ReportedOutcome.NOT_CREATED):
        remedy = (
            "Read the API server's message. Then change the pod, change the admission policy, or create the missing "
            "object."
        )
        if "quota" in forbidden.message.lower():
            remedy = (
                "Compare the pod's requests and limits with kubectl describe resourcequota. Set or lower the requests "
                "and limits, run fewer pods, or raise the ResourceQuota."
            )
        return Explanation(
            object=ref,
            workload=ref,
            schedulable=False,
            summary=(
                f"The API server refused to create the pod, so the scheduler never saw the pod: {forbidden.message}."
            ),
            cause=f"the API server refuses the pod: {forbidden.message}",
            remedies=(remedy,),
            is_reported=True,
        )
    if report_with(pod, ReportedOutcome.ASSIGNED):
        return Explanation(
            object=ref,
            workload=ref,
            schedulable=True,
            progress=Progress.ASSIGNED,
            node=pod.node,
            summary=f"The scheduler has assigned the pod to node {pod.node}, so earlier refusals no longer apply.",
            cause="the pod has been assigned to a node",
            is_reported=True,
        )
    request = report_with(pod, ReportedOutcome.NODE_REQUESTED)
    if request is None or not _is_recent(pod, request):
        return None
    return Explanation(
        object=ref,
        workload=ref,
        schedulable=None,
        progress=Progress.NODE_COMING,
        summary=f"A new node is on its way: {_describe_request(request)}. There is nothing to change yet.",
        cause="the pod waits for a new node",
        notes=("If the pod is still Pending in five minutes, run taintwise explain again with the newer events.",),
        is_reported=True,
    )


def explain_not_started(workload: Workload, pod: Pod) -> Explanation:
    """Explain a pasted pod that is Pending although it has a node, and that has no event from the scheduler."""
    return Explanation(
        object=workload.ref,
        workload=workload.ref,
        schedulable=None,
        node=pod.node,
        summary=(
            f"The pod is bound to node {pod.node}, but is still Pending. The pod waits for the kubelet of that node, "
            "and not for the scheduler."
        ),
        cause=f"node {pod.node} has not started the pod",
        remedies=(
            f"Run {shlex.join(['kubectl', 'get', 'node', pod.node])}. If the node does not exist, correct or remove "
            "nodeName in the pod's spec, because nodeName skips the scheduler. If the node is NotReady, repair it.",
            "If the node is Ready, read the pod's events for an image, a volume or a network that the kubelet waits "
            "for.",
        ),
        is_reported=True,
    )


def drain_reason(report: SchedulingReport) -> DrainReason:
    """Return why `kubectl drain` could not remove a pod, and what to do."""
    for pattern, reason in _DRAIN_REASONS.items():
        if re.search(pattern, report.message):
            return reason
    remedy = "Run kubectl describe pod to see whether the pod is stuck Terminating, and why."
    return DrainReason("other", report.message, remedy)


def overdue_node_note(pod: Pod) -> str:
    """Return a note that the pod is still Pending although an autoscaler requested a node, or "" if none did.

    This function does not check how old the request is.
    """
    request = report_with(pod, ReportedOutcome.NODE_REQUESTED)
    if request is None:
        return ""
    command = "kubectl get nodeclaims" if request.reporter is Reporter.KARPENTER else "kubectl get nodes"
    return (
        f"The pod is still Pending, although {_describe_request(request)}. Either the new node has not joined, or the "
        f"pod does not fit the new node. To find out, run: {command}"
    )


def _is_recent(pod: Pod, request: SchedulingReport) -> bool:
    """Return whether the autoscaler's request for a node is at most five minutes old.

    A request of unknown age counts as recent if it is the pod's last event.
    """
    if request.age is None:
        return request is pod.reports[-1]
    return request.age <= _NODE_EXPECTED_WITHIN


def _describe_request(request: SchedulingReport) -> str:
    """Say who asked for a node and when, such as "cluster-autoscaler triggered a scale-up of pool-1 33s ago"."""
    if request.reporter is Reporter.KARPENTER:
        text = f"Karpenter nominated {request.target or 'a node'} for the pod"
    else:
        text = f"cluster-autoscaler triggered a scale-up of {request.target or 'a node group'}"
    return f"{text} {Duration(int(request.age))} ago" if request.age else text
