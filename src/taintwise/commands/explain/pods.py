"""Explains a pod, a workload or every Pending pod.

`placement` says where a pod's spec can run. This module chooses between that answer and the pod's events, and adds
notes about the pod's current state and the workload's replicas.

A *subject* is the pod or workload that the user asked about. A *candidate* is the pod that the scheduler would see for
a subject. A *paste* is input text that the user copied from kubectl, such as the output of `kubectl describe`. The
*model* is taintwise's own simulation of the scheduler.
"""

from collections.abc import Iterable, Iterator

from msgspec.structs import replace

from taintwise.commands.common.assumptions import QUOTA_ASSUMPTION_START, assumptions_about
from taintwise.commands.common.replicas import replica_shortfall
from taintwise.commands.common.scope import Scope
from taintwise.commands.common.stuck_pods import stuck_pods
from taintwise.commands.explain.candidates import Candidate, candidate_for, without_pods
from taintwise.commands.explain.evictions import evictions_of
from taintwise.commands.explain.health import unready_without_taint
from taintwise.commands.explain.history import explain_not_started, explain_progress, overdue_node_note
from taintwise.commands.explain.lookup import Subject, pod_subject
from taintwise.commands.explain.placement import explain_placement
from taintwise.commands.explain.prechecks import input_lists_all
from taintwise.commands.explain.reported import explain_reported, refusing_reports
from taintwise.commands.explain.result import Explanation, PendingPods, Progress
from taintwise.model.findings import Assumption
from taintwise.model.frozen import EMPTY
from taintwise.model.origins import OriginKind
from taintwise.model.scheduling_reports import Reporter
from taintwise.model.shapes import PodShape, PodTemplate
from taintwise.model.text import join_words, plural
from taintwise.model.workloads import ObjectRef, Pod, Workload
from taintwise.state.cluster import ClusterState
from taintwise.state.placement import find_placement

_INCOMPLETE_PASTE = (
    "The pasted text is incomplete. It has no FailedScheduling event, and does not show all the pod's tolerations."
)
_MOST_STUCK_PODS = 3
_PLACEHOLDER = "It is not known where the pods can run, because a scheduling field contains a template placeholder."
_STILL_PENDING = (
    "If the pod stays Pending, read its events. The cause is then something that taintwise does not check, such as "
    "storage capacity or a scheduler that is down."
)


def explain_subjects(state: ClusterState, subjects: list[Subject]) -> Explanation:
    """Explain one pod or workload.

    `subjects` has one entry for each pod template that the input has for that object. An unschedulable template is
    explained in preference to an unknown one, and an unknown template in preference to a schedulable one.
    """
    explained = [(subject, _explain_subject(state, subject, {})) for subject in subjects]
    worst_first = (False, None, True)
    subject, explanation = min(explained, key=lambda pair: worst_first.index(pair[1].schedulable))
    workload, notes = subject.workload, explanation.notes
    if len(subjects) > 1:
        which = workload.component or f"the template at {workload.origin.file}:{workload.origin.line}"
        notes += (
            f"The input has {len(subjects)} pod templates with this name. This answer is for {which}, which has the "
            "worst result.",
        )
    assumptions = _assumptions(state, [subject])
    if "ResourceQuota" in explanation.summary:
        # The summary already gives the quota's refusal, so the assumption would only repeat the refusal.
        assumptions = tuple(entry for entry in assumptions if not entry.message.startswith(QUOTA_ASSUMPTION_START))
    return replace(explanation, notes=notes, assumptions=assumptions)


def explain_pending(state: ClusterState, scope: Scope) -> PendingPods:
    """Explain each pod in the scope that waits for a node, and count the Pending pods that are already bound."""
    waiting = []
    starting = 0
    for workload in state.cluster.workloads:
        for pod in workload.pods:
            # A bound pod has reports only if a paste shows its assignment, or a drain that waits for the pod.
            needs_answer = pod.awaits_node or bool(pod.reports) or _is_pasted_and_not_started(workload, pod)
            is_starting = pod.phase == "Pending" and not pod.terminating
            # The scope must match the pod's own labels, which may differ from its owner's template.
            if not (needs_answer or is_starting) or not scope.includes(replace(workload, template=pod.template)):
                continue
            if needs_answer:
                waiting.append(pod_subject(workload, pod))
            else:
                starting += 1
    waiting.sort(key=lambda subject: subject.ref)
    # Replicas have equal candidates, so they share one computed placement.
    placement_cache: dict[Candidate, Explanation] = {}
    explanations = []
    for subject in waiting:
        if subject.pod and not subject.pod.reports and _is_pasted_and_not_started(subject.workload, subject.pod):
            explanations.append(replace(explain_not_started(subject.workload, subject.pod), object=subject.ref))
        else:
            explanations.append(_explain_subject(state, subject, placement_cache))
    return PendingPods(
        explanations=tuple(explanations or _closed_pasted_nodes(state)),
        has_pods=bool(state.cluster.pods),
        starting=starting,
        assumptions=_assumptions(state, waiting),
    )


def _is_pasted_and_not_started(workload: Workload, pod: Pod) -> bool:
    """Return whether a described pod is Pending on a node. A person who pastes such a pod asks why it is stuck."""
    is_starting = pod.phase == "Pending" and bool(pod.node) and not pod.terminating
    return workload.origin.kind is OriginKind.DESCRIBE and is_starting


def _closed_pasted_nodes(state: ClusterState) -> Iterator[Explanation]:
    """Yield why a pod without tolerations fits no node, if the input has only nodes from `kubectl describe`.

    Yield nothing if the input has workloads, or if such a pod might fit.
    """
    nodes = state.initial.nodes
    if state.cluster.workloads or not nodes or any(node.origin.kind is not OriginKind.DESCRIBE for node in nodes):
        return
    workload = Workload(ref=ObjectRef("Pod", "default", "unnamed"), template=PodTemplate("default", EMPTY, PodShape()))
    explanation = explain_placement(state, Candidate(workload, state.admitted(workload)))
    if explanation.schedulable is False:
        summary = "The pasted text has no pod. A pod without tolerations fits none of the pasted nodes."
        explanation = replace(explanation, remedies=(*unready_without_taint(nodes), *explanation.remedies))
        yield replace(explanation, summary=summary, scheduler_message="", autoscaler="", is_reported=True)


def _assumptions(state: ClusterState, subjects: list[Subject]) -> tuple[Assumption, ...]:
    """Return what the explanations of these subjects have to assume, because the input does not show it."""
    # For a pod, use the pod's own spec, which may be older than its owner's template.
    specs = []
    for subject in subjects:
        template = subject.pod.template if subject.pod else subject.workload.template
        specs.append((subject.workload, template))
    workloads = [replace(workload, template=template) for workload, template in dict.fromkeys(specs)]
    return tuple(assumptions_about(state, workloads))


def _explain_subject(
    state: ClusterState, subject: Subject, placement_cache: dict[Candidate, Explanation]
) -> Explanation:
    """Explain one pod or workload: from the nodes if possible, and otherwise from its events."""
    candidate = candidate_for(state, subject)
    reported_pod = subject.pod or _newest_reported_pod(candidate)
    from_history = explain_progress(subject.workload, reported_pod) if reported_pod else None
    if from_history is None:
        explanation = _explain_scheduling(state, subject, candidate, reported_pod, placement_cache)
    elif from_history.progress is Progress.NODE_COMING:
        # The model's answer stays if it agrees that a new node helps, because that answer names the pool.
        explanation = _explain_scheduling(state, subject, candidate, None, placement_cache)
        if explanation.schedulable and not explanation.feasible_nodes:
            explanation = replace(explanation, progress=Progress.NODE_COMING, notes=(from_history.summary,))
        else:
            explanation = from_history
    else:
        explanation = from_history
    if subject.pod is None:
        explanation = _with_stuck_predecessors(state, subject.workload, explanation)
    return replace(explanation, object=subject.ref)


def _with_stuck_predecessors(state: ClusterState, workload: Workload, explanation: Explanation) -> Explanation:
    """Make a pod that is stuck Terminating the cause, if the workload creates no replacement until that pod is gone.

    If the stuck pods do not block a replacement, they are only mentioned in the notes.
    """
    stuck = stuck_pods(state, workload.pods)
    blocking = [pod for pod in stuck if pod.blocks_replacement]
    if not blocking:
        return _with_notes(explanation, [pod.message for pod in stuck[:_MOST_STUCK_PODS]])
    return replace(
        explanation,
        schedulable=False,
        progress=Progress.NOT_REPLACED,
        summary=" ".join(pod.message for pod in blocking[:_MOST_STUCK_PODS]),
        cause=f"pod {blocking[0].pod} is stuck Terminating",
        remedies=(*dict.fromkeys(pod.remedy for pod in blocking[:_MOST_STUCK_PODS]), *explanation.remedies),
        notes=(f"The nodes below are for the replacement pod. {explanation.summary}", *explanation.notes),
    )


def _explain_scheduling(
    state: ClusterState,
    subject: Subject,
    candidate: Candidate,
    reported_pod: Pod | None,
    placement_cache: dict[Candidate, Explanation],
) -> Explanation:
    """Explain where the candidate can run. `reported_pod` is the pod whose events count, if there is such a pod."""
    workload = subject.workload
    pod = subject.pod
    is_incomplete_paste = workload.origin.kind is OriginKind.DESCRIBE and workload.has_unknown_placement
    if reported_pod and reported_pod.awaits_node:
        nodes_are_known = state.has_nodes or input_lists_all(state, candidate, "nodes")
        is_pasted_as_pending = workload.origin.kind is OriginKind.DESCRIBE and reported_pod.phase == "Pending"
        if (reported_pod.reports or is_pasted_as_pending) and (is_incomplete_paste or not nodes_are_known):
            return explain_reported(state, workload, reported_pod)
    if workload.has_unknown_placement:
        summary = _INCOMPLETE_PASTE if is_incomplete_paste else _PLACEHOLDER
        return Explanation(object=subject.ref, workload=workload.ref, schedulable=None, summary=summary, cause=summary)
    if candidate not in placement_cache:
        placement_cache[candidate] = explain_placement(state, candidate)
    explanation = replace(placement_cache[candidate], object=subject.ref)
    if explanation.remedies and workload.advice:
        explanation = _with_notes(explanation, [workload.advice])
    if reported_pod and reported_pod.awaits_node:
        if contradiction := _contradiction(state, workload, reported_pod, explanation):
            return contradiction
        explanation = _with_notes(explanation, filter(None, [overdue_node_note(reported_pod)]))
    if pod is None:
        return explanation if candidate.is_daemon_set else _with_replica_notes(state, candidate, explanation)
    if pod.awaits_node:
        return _with_waiting_pod_notes(state, workload, pod, explanation)
    evictions = tuple(evictions_of(state, workload, pod, candidate.template)) if pod.occupies_node else ()
    explanation = replace(explanation, node=pod.node, evictions=evictions)
    return _with_notes(explanation, _bound_pod_notes(state, pod, explanation))


def _newest_reported_pod(candidate: Candidate) -> Pod | None:
    """Return the workload's newest Pending pod with events, unless the template has changed since that pod."""
    wanted = candidate.template.shape
    pods = []
    for pod in candidate.workload.pods:
        if not (pod.reports and pod.awaits_node):
            continue
        shape = pod.template.shape
        is_current = (
            set(wanted.tolerations) <= set(shape.tolerations)
            and (wanted.node_selector, wanted.requests) == (shape.node_selector, shape.requests)
            # The node affinity of a DaemonSet's pod also names the pod's node.
            and (candidate.is_daemon_set or wanted.node_terms == shape.node_terms)
        )
        if is_current:
            pods.append(pod)
    return max(pods, key=lambda pod: pod.created or 0, default=None)


def _contradiction(state: ClusterState, workload: Workload, pod: Pod, explanation: Explanation) -> Explanation | None:
    """Return the answer from the pod's events if they contradict the model's answer. Otherwise return None."""
    reports = refusing_reports(pod)
    if not reports:
        return None
    if explanation.schedulable is False:
        return _nearer_miss_on_other_nodes(state, workload, pod, explanation)
    # The scheduler also reports a failure for a pod that it then places by preemption, or that gets a new node.
    is_contradicted = bool(explanation.feasible_nodes)
    if not explanation.preemptions:
        is_contradicted |= any(report.reporter is not Reporter.SCHEDULER for report in reports)
    if workload.origin.kind is OriginKind.DESCRIBE:
        note = (
            "The pasted text does not explain why the pod is Pending. The cause is in a field that kubectl describe "
            "does not show."
        )
    elif is_contradicted:
        note = (
            f"The objects in the input give this answer: {explanation.summary} But {reports[0].reporter} disagrees. "
            "Either the cause is not in the input, or the cluster has changed since that message."
        )
    else:
        return None
    reported = explain_reported(state, workload, pod)
    return replace(reported, notes=(note, *reported.notes))


def _nearer_miss_on_other_nodes(
    state: ClusterState, workload: Workload, pod: Pod, explanation: Explanation
) -> Explanation | None:
    """Return the answer from the pod's events, if the nodes closest to accepting the pod are not in the input.

    For example, a paste describes only the control-plane node, and the event says that the workers are full.
    """
    counted = refusing_reports(pod)[0].nodes
    if counted <= len(state.initial.nodes):
        return None
    reported = explain_reported(state, workload, pod)
    modelled_filters = set()
    for group in explanation.groups:
        modelled_filters |= {blocker.filter for blocker in group.blockers}
    if not reported.groups or all(blocker.filter in modelled_filters for blocker in reported.groups[0].blockers):
        return None
    note = f"The scheduler counted {plural(counted, 'node')}, and the input has {len(state.initial.nodes)}."
    return _with_notes(reported, [note])


def _with_notes(explanation: Explanation, notes: Iterable[str]) -> Explanation:
    """Return the explanation with more notes."""
    return replace(explanation, notes=(*explanation.notes, *notes))


def _bound_pod_notes(state: ClusterState, pod: Pod, explanation: Explanation) -> Iterator[str]:
    """Yield notes about a pod that does not wait for a node, such as that the pod is terminating."""
    node = state.initial.index.node(pod.node)
    if pod.is_finished or pod.terminating:
        ending = "has finished" if pod.is_finished else "is terminating"
        yield f"The pod {ending}. This answer is for a new pod with the same spec."
        for stuck in stuck_pods(state, [pod]):
            yield f"{stuck.message} {stuck.remedy}"
    elif pod.phase == "Pending":
        health = "" if node is None or node.is_ready else " The node is not ready."
        yield (
            f"The pod is Pending but already has a node, so it waits for the kubelet and not for the scheduler.{health}"
        )
    elif pod.phase and node and pod.node not in explanation.feasible_nodes:
        yield f"The pod runs on {pod.node}, but its replacement could not be scheduled there."


def _with_waiting_pod_notes(state: ClusterState, workload: Workload, pod: Pod, explanation: Explanation) -> Explanation:
    """Compare the answer with the waiting pod's events and with its owner's template, and add what differs."""
    for report in pod.reports:
        if report.nodes > len(state.initial.nodes):
            note = f"The scheduler counted {plural(report.nodes, 'node')}, which is more than the input has"
            explanation = _with_notes(explanation, [f"{note}: {report.message}"])
        elif report.refusals and report.reporter is not Reporter.SCHEDULER:
            # The input rarely shows why an autoscaler adds no node, so its own reasons add remedies.
            reported = explain_reported(state, workload, replace(pod, reports=(report,)))
            autoscaler = f"{report.reporter} says: {report.message}"
            explanation = replace(explanation, autoscaler=autoscaler, remedies=explanation.remedies + reported.remedies)
    if explanation.feasible_nodes:
        return _with_notes(explanation, [_STILL_PENDING] if pod.phase else [])
    if workload.is_replaceable and not workload.is_admitted and not pod.template.shape.has_scheduling_gates:
        successor = state.admission_chain.successor(workload, pod)
        is_older = successor.shape.tolerations != pod.template.shape.tolerations
        if is_older and explain_placement(state, Candidate(workload, successor)).feasible_nodes:
            remedy = f"Replace the pod. The template of {workload.ref} has newer tolerations, so a new pod would fit."
            return replace(explanation, remedies=(remedy, *explanation.remedies))
    return explanation


def _with_replica_notes(state: ClusterState, candidate: Candidate, explanation: Explanation) -> Explanation:
    """Add a note if taints limit the number of replicas, or if only an extra replica does not fit."""
    workload = candidate.workload
    placed = [pod for pod in workload.pods if pod.occupies_node and not pod.terminating]
    if shortfall := replica_shortfall(state, find_placement(state, candidate.template), workload.replicas):
        limit = (
            f"only {shortfall.placed} of the {workload.replicas} replicas, because of {join_words(shortfall.taints)}"
        )
        remedy = " Set nodeTaintsPolicy: Honor in topologySpreadConstraints." if shortfall.constraint else ""
        return _with_notes(explanation, [f"Even if these nodes were empty, they could run {limit}.{remedy}"])
    if explanation.schedulable is not False or not placed or len(placed) < workload.replicas:
        return explanation
    with without_pods(state, placed[:1]):
        can_be_replaced = bool(state.scheduler_with_pods.assess(candidate.template).feasible)
    note = f"The workload already has its {plural(workload.replicas, 'pod')}. This answer is for one more pod."
    if can_be_replaced:
        note += " A replacement fits once an old pod has gone, so a rolling update needs maxUnavailable above 0."
    return _with_notes(explanation, [note])
