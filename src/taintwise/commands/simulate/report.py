"""Formats a simulation, or a ranking of nodes, as terminal text and as JSON.

The text shows the timeline, and then the workloads that lose replicas, worst first. Long lists are shortened in the
text, but not in the JSON.
"""

from collections.abc import Iterator, Sequence

from taintwise.commands.common.caveats import with_unread_count
from taintwise.commands.common.json_document import json_document
from taintwise.commands.common.terminal import Style, caveat_lines, paragraphs
from taintwise.commands.simulate.events import Event, EventKind
from taintwise.commands.simulate.result import (
    PERMANENTLY,
    Impact,
    NodeImpact,
    Outcome,
    PodOutcome,
    Ranking,
    Simulation,
    TimelineEntry,
    group_impacts,
)
from taintwise.model.text import join_words, plural
from taintwise.model.units import Duration
from taintwise.model.workloads import ObjectRef

_FIRST_ENTRIES, _LAST_ENTRIES = 20, 4
_MOST_HARMED, _MOST_DELAYED = 25, 8
_MOST_NODES, _MOST_FOR_A_NODE = 10, 4
_UNCERTAIN_OUTCOMES = (Outcome.LOOPS, Outcome.MAY_RETURN)
_SEE_JSON = "-o json lists them all."
# What the summary says after "1 pod", and after a larger count such as "2 pods".
_OUTCOME_PHRASES = {
    Outcome.LOOPS: ("is evicted again and again", "are evicted again and again"),
    Outcome.STUCK: ("is stuck on a failed node", "are stuck on a failed node"),
    Outcome.LOST: ("is lost and not replaced", "are lost and not replaced"),
    Outcome.BLOCKED: ("is blocked by a PodDisruptionBudget", "are blocked by a PodDisruptionBudget"),
    Outcome.STARTS_EARLY: ("starts before its node is ready", "start before their node is ready"),
    Outcome.PENDING: ("is left Pending", "are left Pending"),
    Outcome.MAY_RETURN: ("may return to an affected node", "may return to an affected node"),
    Outcome.STRANDED: ("keeps running but cannot be replaced", "keep running but cannot be replaced"),
    Outcome.UNKNOWN: ("has an unknown outcome", "have an unknown outcome"),
    Outcome.NEEDS_NEW_NODE: ("needs a new node", "need a new node"),
    Outcome.MOVES: ("moves to another node", "move to other nodes"),
    Outcome.STAYS: ("stays on its node", "stay where they are"),
}


def simulation_text(simulation: Simulation, style: Style) -> str:
    """Return the terminal report for one simulation."""
    impacts = [impact for impact in simulation.impacts() if impact.loses_replicas]
    harmed = [impact for impact in impacts if impact.outcome.is_harmful or impact.outcome is Outcome.UNKNOWN]
    delayed = [impact for impact in impacts if impact.outcome in (Outcome.MOVES, Outcome.NEEDS_NEW_NODE)]
    return paragraphs(
        [
            style.paint(title(simulation.event, simulation.targets), "bold"),
            *_timeline_lines(simulation.timeline, style),
        ],
        *(_harm_lines(impact, style) for impact in harmed[:_MOST_HARMED]),
        _omitted_lines(len(harmed) - _MOST_HARMED, "harmed workload"),
        *(_all_down_lines(ref, style) for ref in simulation.all_down[:_MOST_HARMED]),
        _omitted_lines(len(simulation.all_down) - _MOST_HARMED, "workload"),
        _delay_lines(delayed, style),
        caveat_lines(simulation, style),
        _summary_lines(with_unread_count(summary(simulation), simulation.unread), style),
        style=style,
    )


def title(event: Event, targets: Sequence[str]) -> str:
    """Return the report's heading, such as `Drain: n1 --surge 1`."""
    if not targets:
        return "A cold start of the cluster"
    event_name = event.kind.capitalize()
    if event.kind is EventKind.CONDITION:
        event_name += f" {event.condition}={event.status}"
    options = [f"--taint {taint}" for taint in event.taints]
    if event.max_unavailable is not None:
        options.append(f"--max-unavailable {event.max_unavailable}")
    if event.surge is not None:
        options.append(f"--surge {event.surge}")
    if event.kind is EventKind.REBOOT:
        options.append(f"--down-for {event.down_for}")
    return " ".join([f"{event_name}: {join_words(targets)}", *options])


def _summary_lines(text: str, style: Style) -> list[str]:
    """Return the summary in bold, wrapped to the terminal's width."""
    return [style.paint(line, "bold") for line in style.wrap(text).splitlines()]


def summary(simulation: Simulation) -> str:
    """Return the report's last sentences, which say what happens to how many pods, worst first."""
    if not simulation.pods:
        return "No pod is affected."
    sentences = []
    for outcome, count in simulation.counts().items():
        for_one, for_many = _OUTCOME_PHRASES[outcome]
        if outcome is Outcome.STAYS and simulation.event.kind is EventKind.BOOT:
            for_one, for_many = "starts normally", "start normally"
        elif outcome is Outcome.MOVES and simulation.event.kind is EventKind.UNTAINT:
            for_one, for_many = "gets a node", "get a node"
        sentences.append(f"{plural(count, 'pod')} {for_one if count == 1 else for_many}.")
    if simulation.all_down:
        workloads = join_words(ref.title for ref in simulation.all_down)
        sentences.append(f"All replicas of {workloads} are down at the same time.")
    if only_replicas := [pod for pod in simulation.pods if pod.is_only_replica_down or _is_only_replica_restarted(pod)]:
        sentences.append(_describe_only_replicas(only_replicas))
    return " ".join(sentences)


def _is_only_replica_restarted(pod: PodOutcome) -> bool:
    """Return whether a workload's only replica stays on its node but is down for some time, as in a reboot."""
    is_service = pod.workload.kind not in ("DaemonSet", "Job", "CronJob")
    return pod.outcome is Outcome.STAYS and is_service and pod.replicas == 1 and 0 < pod.down_for < PERMANENTLY


def _describe_only_replicas(pods: Sequence[PodOutcome]) -> str:
    """Return a sentence that says for how long these pods are down. Each pod is the only replica of its workload."""
    longest = max(pod.down_for for pod in pods)
    if len(pods) == 1:
        return f"The only replica of {pods[0].workload.title} is down {_describe_downtime(longest, 'for')}."
    return f"{len(pods):,} workloads have only one replica, which is down {_describe_downtime(longest, 'for up to')}."


def _describe_downtime(seconds: float, lead: str) -> str:
    """Say how long a pod is down, such as "for 5m50s, plus its start-up time". `lead` goes before the duration."""
    if not seconds or seconds == PERMANENTLY:
        return "until its replacement has started"
    return f"{lead} {Duration(seconds)}, plus its start-up time"


def _timeline_lines(entries: Sequence[TimelineEntry], style: Style) -> Iterator[str]:
    """Yield the timeline's lines. The middle of a long timeline is replaced by a count."""
    hidden = len(entries) - _FIRST_ENTRIES - _LAST_ENTRIES
    shown = [*entries[:_FIRST_ENTRIES], *entries[-_LAST_ENTRIES:]] if hidden > 1 else entries
    width = max((len(str(Duration(entry.at))) for entry in shown), default=0)
    for position, entry in enumerate(shown):
        if hidden > 1 and position == _FIRST_ENTRIES:
            yield f"  {'':>{width}}  ... {hidden:,} more steps ..."
        yield style.wrap(entry.event, f"  {Duration(entry.at)!s:>{width}}  ")


def _describe_loss(impact: Impact) -> str:
    """Say how many replicas are affected and for how long, such as `1 of 3 replicas, down for 30s`."""
    count, longest = len(impact.pods), impact.down_for
    if impact.workload.kind in ("Pod", "DaemonSet") or impact.pods[0].is_assumed:
        share = plural(count, "pod")
    else:
        share = f"{count:,} of {plural(impact.replicas, 'replica')}"
    if longest == PERMANENTLY:
        if impact.outcome in _UNCERTAIN_OUTCOMES:
            return f"{share}, possibly down permanently"
        return f"{share}, down permanently"
    if not longest:
        return share
    if count > 1:
        return f"{share}, down for up to {Duration(longest)}"
    return f"{share}, down for {Duration(longest)}"


def _harm_lines(impact: Impact, style: Style) -> Iterator[str]:
    """Yield the outcome, the reason and the pod names for one harmed workload."""
    yield f"{style.paint(impact.outcome, 'red')} {style.paint(impact.workload.title, 'bold')}: {_describe_loss(impact)}"
    yield style.wrap(impact.pods[0].reason, "   = ")
    for toleration in impact.pods[0].missing_tolerations:
        # This line is not wrapped, so that the toleration can be copied.
        yield style.paint(f"   = Add this toleration first: {toleration}")
    if impact.workload.kind != "Pod" and not impact.pods[0].is_assumed:
        yield style.wrap(f"Pods: {join_words(pod.pod.partition('/')[2] for pod in impact.pods)}", "   = ")


def _all_down_lines(workload: ObjectRef, style: Style) -> Iterator[str]:
    """Yield the lines for a workload whose replicas are all evicted at the same time."""
    yield f"{style.paint('all down', 'red')} {style.paint(workload.title, 'bold')}: all replicas are evicted together"
    yield style.wrap("Add a PodDisruptionBudget to keep at least one replica running.", "   = ")


def _delay_lines(impacts: Sequence[Impact], style: Style) -> Iterator[str]:
    """Yield the list of workloads that are not harmed, but lack replicas while their pods move."""
    if impacts:
        yield style.paint("These workloads have fewer replicas until their new pods have started:", "bold")
    for impact in impacts[:_MOST_DELAYED]:
        yield style.wrap(f"{impact.workload.title}: {_describe_loss(impact)} ({impact.outcome})", "  ")
    yield from (f"  {line}" for line in _omitted_lines(len(impacts) - _MOST_DELAYED, "workload"))


def _omitted_lines(count: int, noun: str) -> list[str]:
    """Return a line that counts the items left out of a list, or no line if `count` is not positive."""
    return [f"... and {plural(count, f'more {noun}')}; {_SEE_JSON}"] if count > 0 else []


def ranking_summary(ranking: Ranking) -> str:
    """Return the ranking's last line, which counts the nodes where the event does harm."""
    harmful = sum(bool(node_impact.harmed or node_impact.all_down) for node_impact in ranking.nodes)
    nodes = plural(len(ranking.nodes), "node")
    with_outage = [node_impact for node_impact in ranking.nodes if node_impact.outages]
    sentences = []
    if harmful:
        sentences.append(f"The event harms pods on {harmful:,} of {nodes}.")
    if with_outage:
        longest = max(node_impact.longest_outage for node_impact in with_outage)
        how_long = "and may never recover" if longest == PERMANENTLY else _describe_downtime(longest, "for up to")
        sentences.append(f"On {len(with_outage):,} of {nodes}, a workload is completely down {how_long}.")
    return " ".join(sentences) or f"The event harms no pod on the {nodes} that taintwise tried."


def ranking_text(ranking: Ranking, style: Style) -> str:
    """Return the terminal report for `simulate --each`."""
    affected_nodes = [node_impact for node_impact in ranking.nodes if node_impact.harmed or node_impact.outages]
    return paragraphs(
        [style.paint(title(ranking.event, ["each node in turn"]), "bold")],
        *(_node_lines(place, node_impact, style) for place, node_impact in enumerate(affected_nodes[:_MOST_NODES], 1)),
        _omitted_lines(len(affected_nodes) - _MOST_NODES, "node"),
        caveat_lines(ranking, style),
        _summary_lines(with_unread_count(ranking_summary(ranking), ranking.unread), style),
        style=style,
    )


def _node_lines(place: int, node_impact: NodeImpact, style: Style) -> Iterator[str]:
    """Yield the lines for one node of the ranking. `place` is the node's rank, starting at 1."""
    tally = f"{plural(len(node_impact.harmed), 'pod')} harmed, {node_impact.displaced:,} moved"
    yield f"{place}. {style.paint(node_impact.node, 'bold')}: {tally}"
    impacts = group_impacts(node_impact.harmed)
    for impact in impacts[:_MOST_FOR_A_NODE]:
        yield f"   {style.paint(impact.outcome, 'red')} {style.paint(impact.workload.title)}: {_describe_loss(impact)}"
    yield from (f"   {line}" for line in _omitted_lines(len(impacts) - _MOST_FOR_A_NODE, "workload"))
    if node_impact.outages:
        yield style.wrap(f"Left with no running replica: {join_words(ref.title for ref in node_impact.outages)}", "   ")


def simulation_json(simulation: Simulation) -> str:
    """Return the document that `simulate -o json` prints."""
    body = {
        "event": simulation.event.kind,
        "targets": simulation.targets,
        "harmful": simulation.is_harmful,
        "allDown": [str(ref) for ref in simulation.all_down],
        "pods": [pod_fields(pod) for pod in simulation.pods],
        "timeline": [{"at": _json_seconds(moment.at), "event": moment.event} for moment in simulation.timeline],
    }
    return json_document(body, simulation.assumptions, simulation.unread)


def ranking_json(ranking: Ranking) -> str:
    """Return the document that `simulate --each -o json` prints.

    `pods` lists only harmed pods. An assumed pod is tried on many nodes, but is listed once.
    """
    harmed: dict[str, PodOutcome] = {}
    for node_impact in ranking.nodes:
        for pod in node_impact.harmed:
            harmed.setdefault(pod.pod, pod)
    body = {
        "event": ranking.event.kind,
        "harmful": ranking.is_harmful,
        "nodes": [_node_fields(node_impact) for node_impact in ranking.nodes],
        "pods": [pod_fields(pod) for pod in harmed.values()],
        "timeline": [],
    }
    return json_document(body, ranking.assumptions, ranking.unread)


def _node_fields(node_impact: NodeImpact) -> dict[str, object]:
    """Return the JSON object for one node of a ranking."""
    return {
        "node": node_impact.node,
        "harmed": [{"pod": pod.pod, "outcome": pod.outcome} for pod in node_impact.harmed],
        "outages": [str(ref) for ref in node_impact.outages],
        "allDown": [str(ref) for ref in node_impact.all_down],
        "displaced": node_impact.displaced,
    }


def pod_fields(result: PodOutcome) -> dict[str, object]:
    """Return the JSON object for one pod's outcome."""
    return {
        "pod": result.pod,
        "workload": str(result.workload),
        "node": result.node or None,
        "outcome": result.outcome,
        "evictedAfter": result.evicted_after,
        "reason": result.reason,
        "downAt": None if result.down_at is None else _json_seconds(result.down_at),
        "downFor": None if result.down_for == PERMANENTLY else _json_seconds(result.down_for),
        "assumed": result.is_assumed,
        "missingTolerations": [toleration.manifest() for toleration in result.missing_tolerations],
    }


def _json_seconds(value: float) -> float:
    """Round seconds to milliseconds, and write a whole number without `.0`."""
    return int(value) if value == int(value) else round(value, 3)
