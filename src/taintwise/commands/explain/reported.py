"""Explains a Pending pod from its events, when the input lacks the nodes or the pod's full spec.

A *report* is one message from the scheduler or an autoscaler. A *refusal* is one reason in that message, such as "3
node(s) had untolerated taint {gpu: true}". Each refusal becomes a node group and a remedy. The refusals on the nodes
that were meant for the pod come first, and make the cause.

A *miss* is a group of nodes that refuses the pod, with the steps that would make those nodes accept the pod. The
*nearest* miss is the group that is closest to accepting the pod.
"""

import shlex
from collections.abc import Iterator
from itertools import chain
from typing import NamedTuple

from msgspec.structs import replace

from taintwise.catalog.taints import CONTROL_PLANE_KEYS, TaintClass, known_taint
from taintwise.commands.common.advice import may_remove_taints
from taintwise.commands.common.taint_descriptions import describe_taint
from taintwise.commands.explain.candidates import Candidate
from taintwise.commands.explain.health import condition_notes
from taintwise.commands.explain.history import overdue_node_note
from taintwise.commands.explain.remedies import Cost, Step
from taintwise.commands.explain.reported_steps import Nearness, ReportedSteps
from taintwise.commands.explain.result import Explanation, Group
from taintwise.model.quantities import is_extended_resource
from taintwise.model.scheduling_reports import (
    ReportedCause,
    ReportedOutcome,
    ReportedRefusal,
    Reporter,
    SchedulingReport,
)
from taintwise.model.taints import NO_EXECUTE, NO_SCHEDULE, Taint, Tolerations
from taintwise.model.text import join_words, named, plural
from taintwise.model.workloads import Pod, Workload
from taintwise.scheduling.blockers import Blocker, Filter
from taintwise.scheduling.filters.node import taint_blocker
from taintwise.scheduling.near_misses import near_miss
from taintwise.scheduling.node_states import CORDONED
from taintwise.scheduling.tolerations import tolerates, untolerated
from taintwise.state.cluster import ClusterState

_FILTER_BY_CAUSE = {
    ReportedCause.TAINT: Filter.TAINTS,
    ReportedCause.CORDON: Filter.CORDON,
    ReportedCause.NODE_AFFINITY: Filter.NODE_AFFINITY,
    ReportedCause.RESOURCES: Filter.RESOURCES,
    ReportedCause.POOL_LIMIT: Filter.RESOURCES,
    ReportedCause.PORTS: Filter.PORTS,
    ReportedCause.VOLUMES: Filter.VOLUMES,
    ReportedCause.SPREAD: Filter.SPREAD,
    ReportedCause.POD_AFFINITY: Filter.POD_AFFINITY,
    ReportedCause.DEVICES: Filter.DEVICES,
}
_NO_REASON_SHOWN = "the pasted text shows that the pod is Pending, but not why"
_DNS_WAITS_FOR_NETWORK = (
    "On a new cluster, CoreDNS stays Pending until a network plugin (CNI) makes the nodes Ready. If kubectl get nodes "
    "shows NotReady, install the network plugin, or find out why the plugin fails."
)


class _Miss(NamedTuple):
    """One group of nodes or pools that refuses the pod, with the steps that would change that."""

    nearness: Nearness
    steps: list[Step]
    group: Group


def refusing_reports(pod: Pod) -> list[SchedulingReport]:
    """Return the reports which say that nothing accepts the pod. The scheduler's report is first."""
    reports = [report for report in pod.reports if report.outcome is ReportedOutcome.REFUSED]
    return sorted(reports, key=lambda report: report.reporter is not Reporter.SCHEDULER)


def explain_reported(state: ClusterState, workload: Workload, pod: Pod) -> Explanation:
    """Explain a Pending pod from its reports. If it has none, the taints of the input's nodes are the only lead."""
    tolerations = pod.template.shape.tolerations
    reports = refusing_reports(pod)
    scheduler = reports[0] if reports and reports[0].reporter is Reporter.SCHEDULER else None
    chooser = ReportedSteps(state, Candidate(workload, pod.template, is_stored=True))
    misses = []
    for report in reports:
        for reported_refusal in report.refusals:
            refusal = _with_effects(reported_refusal, tolerations)
            is_unnamed_taint = refusal.cause is ReportedCause.TAINT and not refusal.taints and report is scheduler
            if is_unnamed_taint and (from_nodes := _misses_from_nodes(state, chooser, tolerations)):
                misses += from_nodes
            else:
                misses.append(_miss(chooser, report.reporter, refusal, _refusal_group(report, refusal, tolerations)))
    if not reports:
        misses = _misses_from_nodes(state, chooser, tolerations)
    misses = _nearest_first(misses)

    groups = tuple(miss.group for miss in misses)
    nearest = [miss for miss in misses if miss.nearness is not Nearness.OTHER_NODES] or misses[:1]
    cause = "; ".join(dict.fromkeys(chain.from_iterable(_clauses(miss.group) for miss in nearest)))
    remedies = _remedies(state, pod, misses, scheduler)
    if reports:
        cause = cause or reports[0].message
        summary = f"According to {join_words(report.reporter for report in reports)}, the pod cannot be scheduled."
    else:
        # The taints explain the wait only if no node is left that might accept the pod.
        if not misses or state.pools or sum(len(group.nodes) for group in groups) < len(state.initial.nodes):
            cause = _NO_REASON_SHOWN
            if pod.name.startswith(("coredns-", "kube-dns-")):
                remedies.append(_DNS_WAITS_FOR_NETWORK)
        summary = "The pod is Pending, and the input has no event that says why."
        if misses:
            summary += (
                " The taints below block the pod on the pasted nodes, unless the pod has a toleration that is not "
                "shown."
            )
        command = shlex.join(["kubectl", "describe", "pod", pod.name, "-n", pod.template.namespace])
        remedies.append(f"To get the scheduler's reason: {command} | taintwise explain --pending -f -")

    notes = [overdue_node_note(pod)]
    if reports and len(nearest) < len(misses):
        notes.append(f"The main cause, on the nodes that are closest to fitting: {cause}.")
    notes += [*condition_notes(state, groups), *_taint_notes(state, nearest, scheduler)]
    return Explanation(
        object=workload.ref,
        workload=workload.ref,
        schedulable=False,
        summary=summary,
        cause=cause,
        scheduler_message=scheduler.message if scheduler else "",
        groups=groups,
        autoscaler=" ".join(
            f"{report.reporter} says: {report.message}"
            for report in reports
            if scheduler and report.reporter is Reporter.CLUSTER_AUTOSCALER
        ),
        remedies=tuple(dict.fromkeys(remedies)),
        notes=tuple(filter(None, notes)),
        is_reported=True,
    )


def _miss(chooser: ReportedSteps, reporter: Reporter, refusal: ReportedRefusal, group: Group) -> _Miss:
    """Return a refusal's node group, with the steps that clear the refusal and how near the group is to a fit."""
    steps = chooser.steps(reporter, refusal)
    return _Miss(chooser.nearness(refusal, steps), steps, group)


def _misses_from_nodes(state: ClusterState, chooser: ReportedSteps, tolerations: Tolerations) -> list[_Miss]:
    """Return a miss for each set of untolerated taints on the input's nodes, for when no event names the taints."""
    names_by_taints: dict[tuple[Taint, ...], list[str]] = {}
    for node in state.initial.nodes:
        taints = [taint for taint in node.taints if taint.is_hard]
        if node.unschedulable:
            taints.append(CORDONED)
        if blocking := tuple(dict.fromkeys(untolerated(tolerations, taints))):
            names_by_taints.setdefault(blocking, []).append(node.name)
    misses = []
    for blocking, names in names_by_taints.items():
        blockers = tuple(map(taint_blocker, blocking))
        group = Group(pool="", nodes=tuple(names), blockers=blockers, reported_as=named("node", names))
        misses.append(
            _miss(chooser, Reporter.SCHEDULER, ReportedRefusal(ReportedCause.TAINT, "", taints=blocking), group)
        )
    return misses


def _nearest_first(misses: list[_Miss]) -> list[_Miss]:
    """Sort the misses by nearness, and then by their most invasive step."""
    # A pod that lacks a GPU on the untainted nodes was meant for the nodes whose taint is named after that GPU.
    short_devices = set()
    for miss in misses:
        short_devices |= {blocker.subject for blocker in miss.group.blockers if is_extended_resource(blocker.subject)}
    ranked = []
    for miss in misses:
        is_device_taint = any(blocker.taint and blocker.taint.key in short_devices for blocker in miss.group.blockers)
        ranked.append(miss._replace(nearness=Nearness.MISTAKE) if is_device_taint else miss)
    return sorted(ranked, key=lambda miss: (miss.nearness, max(miss.steps).cost))


def _remedies(state: ClusterState, pod: Pod, misses: list[_Miss], scheduler: SchedulingReport | None) -> list[str]:
    """Return advice for each miss, and the command that removes a taint if the cluster has only one node.

    If the pod has nodes that are meant for it, some other nodes get no advice, such as the control plane. The
    advice for the remaining other nodes says that it is optional.
    """
    # The scheduler tests taints before labels, so a node with a temporary taint may not be one of the pod's own.
    has_own_nodes = any(miss.nearness is not Nearness.OTHER_NODES and not _taints_of([miss]) for miss in misses)
    remedies = []
    for miss in misses:
        nodes = miss.group.reported_as
        if has_own_nodes and miss.nearness is Nearness.OTHER_NODES:
            # The control plane and Fargate are no overflow for other nodes, and a DaemonSet's pod has only one node.
            is_off_limits = bool(_taints_of([miss])) and max(miss.steps).cost > Cost.TOLERATE
            if is_off_limits or pod.is_daemon:
                continue
            # The advice stays, because an event cannot prove that the pod was not meant for these nodes.
            nodes += " (this matters only if the pod should also run there)"
        remedies.append(f"For {nodes}: {'; and '.join(step.text for step in miss.steps)}.")
    if scheduler and scheduler.nodes == 1:
        for taint in state.classes.dedicated(_taints_of(misses)):
            if may_remove_taints(state, [taint]):
                command = shlex.join(["kubectl", "taint", "nodes", "--all", f"{taint.key}-"])
                # A cluster of one node is meant to run pods on its control plane. Other taints were set on purpose.
                position = 0 if taint.key in CONTROL_PLANE_KEYS else len(remedies)
                remedies.insert(position, f"The cluster has one node, so you can remove the taint: {command}")
    return remedies


def _with_effects(refusal: ReportedRefusal, tolerations: Tolerations) -> ReportedRefusal:
    """Fill in the effects of the refusal's taints, which the scheduler's message leaves out.

    If the pod fails to tolerate exactly one of NoSchedule and NoExecute, the taint must have that effect.
    """
    if refusal.cause is ReportedCause.CORDON:
        return replace(refusal, taints=(CORDONED,))
    taints = []
    for taint in refusal.taints:
        effects = [
            effect for effect in (NO_SCHEDULE, NO_EXECUTE) if not tolerates(tolerations, replace(taint, effect=effect))
        ]
        taints.append(replace(taint, effect=effects[0]) if len(effects) == 1 and not taint.effect else taint)
    return replace(refusal, taints=tuple(taints))


def _refusal_group(report: SchedulingReport, refusal: ReportedRefusal, tolerations: Tolerations) -> Group:
    """Return the node group for one refusal. The group has a count, but no node names."""
    group = Group(
        pool=refusal.pool, reported_as=_describe_nodes(report, refusal), count=refusal.count if report.nodes else 0
    )
    if refusal.cause not in _FILTER_BY_CAUSE:
        return replace(group, unknowns=(refusal.text,))
    if refusal.cause is ReportedCause.TAINT and refusal.taints:
        misses = (
            near_miss(tolerations, replace(taint, effect=taint.effect or NO_SCHEDULE)) for taint in refusal.taints
        )
        texts = tuple(miss.text for miss in misses if miss)
        return replace(group, blockers=tuple(map(taint_blocker, refusal.taints)), near_misses=texts)
    detail = (
        "does not tolerate a taint that the event does not name"
        if refusal.cause is ReportedCause.TAINT
        else refusal.text
    )
    blocker = Blocker(_FILTER_BY_CAUSE[refusal.cause], refusal.text, detail, subject=refusal.resource)
    return replace(group, blockers=(blocker,))


def _clauses(group: Group) -> tuple[str, ...]:
    """Return the group's blockers and unknowns as clauses for a sentence."""
    return (*(blocker.clause for blocker in group.blockers), *group.unknowns)


def _describe_nodes(report: SchedulingReport, refusal: ReportedRefusal) -> str:
    """Say which nodes or pools a refusal is about, such as `3 nodes` or `pool gpu`."""
    if report.reporter is Reporter.SCHEDULER:
        return plural(refusal.count, "node") if refusal.count else "every node"
    return f"pool {refusal.pool}" if refusal.pool else plural(refusal.count or 1, "pool")


def _taints_of(misses: list[_Miss]) -> list[Taint]:
    """Return the taints that block the pod in these misses, without duplicates."""
    blockers = chain.from_iterable(miss.group.blockers for miss in misses)
    return list(dict.fromkeys(blocker.taint for blocker in blockers if blocker.taint))


def _taint_notes(state: ClusterState, nearest: list[_Miss], scheduler: SchedulingReport | None) -> Iterator[str]:
    """Yield the meaning of each well-known taint, and a warning that the scheduler may not list every blocker."""
    taints = _taints_of(nearest)
    for taint in taints:
        if known_taint(taint.key) or state.classes.of(taint) is not TaintClass.LASTING:
            yield f"{taint.key} means that {describe_taint(state, taint).meaning}."
    if scheduler and taints:
        yield (
            "The scheduler reports only the first reason for each node. After you fix that reason, another may appear."
        )
