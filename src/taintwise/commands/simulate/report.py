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
        [style.paint(with_unread_count(summary(simulation), simulation.unread), "bold")],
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


def summary(simulation: Simulation) -> str:
    """Return the report's last line, which counts the pods for each outcome."""
    counts = simulation.counts()
    if not counts:
        return "No pod is there to be harmed."
    harmed = sum(count for outcome, count in counts.items() if outcome.is_harmful)
    tally = ", ".join(f"{count:,} {outcome}" for outcome, count in counts.items())
    pods, workloads = plural(len(simulation.pods), "pod"), plural(len(simulation.all_down), "workload")
    if simulation.all_down and not harmed:
        return f"Harm to {workloads}, with every replica down at once. Of {pods}: {tally}."
    only_replicas = [pod for pod in simulation.pods if pod.is_only_replica_down]
    if not harmed and (only_replicas or Outcome.UNKNOWN in counts):
        return f"Of {pods}: {tally}.{_describe_only_replicas(only_replicas)}"
    return f"Harm to {_count_or_none(harmed)} of {pods}: {tally}.{_describe_only_replicas(only_replicas)}"


def _describe_only_replicas(pods: Sequence[PodOutcome]) -> str:
    """Return a sentence, with a leading space, about the workloads whose only replica is down. Return "" if none is."""
    if not pods:
        return ""
    longest = max(pod.down_for for pod in pods)
    if len(pods) == 1:
        subject = f"The only replica of {pods[0].workload.title} is down"
    else:
        subject = f"The only replica of each of {len(pods):,} workloads is down"
    if not longest or longest == PERMANENTLY:
        return f" {subject} until it has started again."
    bound = "" if len(pods) == 1 else "up to "
    return f" {subject} for {bound}{Duration(longest)}, plus its start-up time."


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
            return f"{share}, perhaps down for good"
        return f"{share}, down for good"
    if not longest:
        return share
    if count > 1:
        return f"{share}, down for up to {Duration(longest)}"
    return f"{share}, down for {Duration(longest)}"


def _count_or_none(count: int) -> str:
    return f"{count:,}" if count else "none"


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
    yield f"{style.paint('all down', 'red')} {style.paint(workload.title, 'bold')}: every replica is evicted at once"
    yield style.wrap("A PodDisruptionBudget would keep one serving.", "   = ")


def _delay_lines(impacts: Sequence[Impact], style: Style) -> Iterator[str]:
    """Yield the list of workloads that are not harmed, but lack replicas while their pods move."""
    if impacts:
        yield style.paint("Short of replicas until they have started again:", "bold")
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
    with_outage = sum(bool(node_impact.outages) for node_impact in ranking.nodes)
    if with_outage and not harmful:
        return f"On {with_outage:,} of {nodes}, a workload has no replica until a pod has started again."
    return f"Harm on {_count_or_none(harmful)} of {nodes}."


def ranking_text(ranking: Ranking, style: Style) -> str:
    """Return the terminal report for `simulate --each`."""
    affected_nodes = [node_impact for node_impact in ranking.nodes if node_impact.harmed or node_impact.outages]
    return paragraphs(
        [style.paint(title(ranking.event, ["each node in turn"]), "bold")],
        *(_node_lines(place, node_impact, style) for place, node_impact in enumerate(affected_nodes[:_MOST_NODES], 1)),
        _omitted_lines(len(affected_nodes) - _MOST_NODES, "node"),
        caveat_lines(ranking, style),
        [style.paint(with_unread_count(ranking_summary(ranking), ranking.unread), "bold")],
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
        yield style.wrap(
            f"Left for a time with no replica: {join_words(ref.title for ref in node_impact.outages)}", "   "
        )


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
