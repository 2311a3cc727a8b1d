"""Formats the result of `explain` as terminal text and as JSON.

The text fits on a screen for a cluster of any size: it shows the node groups that are closest to accepting the pod, and
only counts the other groups. The JSON has every group.
"""

import shlex
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import chain

from taintwise.catalog.taints import TaintClass
from taintwise.commands.common.json_document import json_document
from taintwise.commands.common.terminal import Style, caveat_lines, paragraphs
from taintwise.commands.explain import node_report
from taintwise.commands.explain.groups import is_selected
from taintwise.commands.explain.result import (
    Explanation,
    Group,
    NodeExplanation,
    PendingPods,
    Progress,
    TaintExplanation,
)
from taintwise.model.findings import Assumption, AssumptionKind
from taintwise.model.frozen import EMPTY
from taintwise.model.taints import PREFER_NO_SCHEDULE
from taintwise.model.text import join_words, named, plural, sentence
from taintwise.model.units import Duration
from taintwise.model.workloads import ObjectRef

_MAX_GROUP_LINES = 16
_MOST_CAUSES = 6
_FIX_LEAD = "To get a ready patch, run:"
_LABEL_AND_COLOR = {True: ("schedulable", "green"), False: ("unschedulable", "red"), None: ("unknown", "yellow")}
_PROGRESS_LABEL_AND_COLOR = {
    Progress.ASSIGNED: ("assigned", "green"),
    Progress.NODE_COMING: ("waiting", "yellow"),
    Progress.NOT_EVICTED: ("not evicted", "red"),
    Progress.NOT_REPLACED: ("not replaced", "red"),
}


def explain_text(
    answer: Explanation | NodeExplanation | PendingPods, style: Style, fix_commands: Mapping[ObjectRef, str] = EMPTY
) -> str:
    """Return the terminal report for a pod, a workload, a node or all Pending pods.

    `fix_commands` has the `taintwise fix` command for each explained object whose remedy `fix` can make.
    """
    if isinstance(answer, PendingPods):
        blocks = _pending_blocks(answer, style, fix_commands)
    elif isinstance(answer, NodeExplanation):
        blocks = [_node_heading(answer, style), node_report.condition_lines(answer, style)]
        blocks += [_taint_lines(taint, style) for taint in answer.taints]
        blocks += node_report.removal_blocks(answer, style)
    else:
        blocks = _explanation_blocks(answer, style, fix_commands)
    return paragraphs(*blocks, caveat_lines(answer, style), style=style)


def explanations_in_text(answer: Explanation | NodeExplanation | PendingPods) -> list[Explanation]:
    """Return the explanations whose remedies the text report shows. For Pending pods, that is one for each cause."""
    if isinstance(answer, PendingPods):
        return [similar[0] for similar in answer.by_cause()[:_MOST_CAUSES]]
    return [answer] if isinstance(answer, Explanation) else []


def _explanation_blocks(
    explanation: Explanation, style: Style, fix_commands: Mapping[ObjectRef, str]
) -> list[Iterable[str]]:
    """Return the paragraphs that explain one pod or workload."""
    remedies = [style.wrap(text, f"  {number}. ") for number, text in enumerate(explanation.remedies, 1)]
    if command := fix_commands.get(explanation.object):
        remedies.append(style.wrap(f"{_FIX_LEAD} {command}", "  "))
    evictions = [style.wrap(f"{eviction.trigger}: {eviction.detail}", "  - ") for eviction in explanation.evictions]
    blocks: list[Iterable[str]] = [_heading(explanation, style), _group_lines(explanation.groups, style)]
    if explanation.autoscaler:
        blocks.append([style.wrap(explanation.autoscaler, "Autoscaler: ")])
    if remedies:
        blocks.append([style.paint("Remedies, least invasive first:", "bold"), *remedies])
    if evictions:
        blocks.append([style.paint("What would evict the pod, and when:", "bold"), *evictions])
    return blocks


def _heading(explanation: Explanation, style: Style) -> Iterator[str]:
    """Yield the verdict, the summary, the scheduler's message and the notes."""
    where = f" on node {explanation.node}" if explanation.node else ""
    if explanation.progress:
        answer = style.paint(*_PROGRESS_LABEL_AND_COLOR[explanation.progress])
    else:
        answer = style.paint(*_LABEL_AND_COLOR[explanation.schedulable])
    yield f"{answer} {style.paint(explanation.object.title + where, 'bold')}"
    yield style.wrap(explanation.summary, "   = ")
    if explanation.scheduler_message:
        # The message is quoted only if the answer comes from the pod's events. Otherwise taintwise predicts it.
        lead = "The scheduler says" if explanation.is_reported else "The scheduler would say"
        yield style.wrap(f"{lead}: {explanation.scheduler_message}", "   = ")
    for note in explanation.notes:
        yield style.wrap(note, "   = ")


def _group_lines(groups: Sequence[Group], style: Style) -> Iterator[str]:
    """Yield the node groups until the line limit is reached, and then a count of the other groups."""
    # Groups of different pools share one entry if they give the same answer.
    by_answer: dict[object, list[Group]] = {}
    for group in groups:
        by_answer.setdefault((group.blockers, group.unknowns, bool(group.nodes), group.reported_as), []).append(group)
    merged, printed = list(by_answer.values()), 0
    has_selected_group = any(is_selected(group) for group in groups)
    for position, similar in enumerate(merged):
        # Correcting a toleration does not help on nodes that the pod's selector excludes anyway.
        show_near_misses = is_selected(similar[0]) or not has_selected_group
        lines = list(_merged_group_lines(similar, style, show_near_misses))
        printed += len(lines)
        if position > 0 and printed > _MAX_GROUP_LINES:
            yield from _hidden_groups_line(list(chain.from_iterable(merged[position:])), style)
            return
        yield from lines


def _merged_group_lines(similar: list[Group], style: Style, show_near_misses: bool) -> Iterator[str]:
    """Yield a title and the reasons for groups that give the same answer."""
    first = similar[0]
    nodes = sorted(chain.from_iterable(group.nodes for group in similar))
    pools = named("pool", dict.fromkeys(group.pool for group in similar))
    if not nodes:
        members = "a new node"
    elif len(nodes) > 3:
        members = f"{plural(len(nodes), 'node')} such as {nodes[0]}"
    else:
        members = named("node", nodes)
    if first.blockers:
        mark = ("no ", "red")
    elif first.unknowns:
        mark = ("?  ", "yellow")
    else:
        mark = ("yes", "green")
    title = first.reported_as or f"{pools}: {members}"
    # The user's cluster has no pool with a made-up name such as "untainted", so that name would only confuse.
    if any(group.has_made_up_pool for group in similar):
        title = members
    yield f"{style.paint(*mark)} {style.paint(title, 'bold')}"
    for blocker in first.blockers:
        yield style.wrap(f"{blocker.filter}: {blocker.clause}", "      ")
    if show_near_misses:
        for miss in first.near_misses:
            yield style.wrap(f"near miss: the pod {miss}", "      ")
    for unknown in first.unknowns:
        yield style.wrap(unknown, "      ")


def _hidden_groups_line(groups: list[Group], style: Style) -> Iterator[str]:
    """Yield one line that counts the groups not shown, and the nodes that each filter rejects."""
    nodes_by_filter: Counter[str] = Counter()
    node_count = pool_count = 0
    for group in groups:
        if not group.nodes:
            pool_count += 1
            continue
        node_count += len(group.nodes)
        for filter_name in {str(blocker.filter) for blocker in group.blockers}:
            nodes_by_filter[filter_name] += len(group.nodes)
    sizes = ((node_count, "more node"), (pool_count, "more declared pool"))
    text = join_words(plural(count, noun) for count, noun in sizes if count)
    if nodes_by_filter:
        filters = ", ".join(f"{count:,} by {name}" for name, count in nodes_by_filter.most_common())
        text += f" (rejected: {filters})"
    yield style.wrap(f"{text}; -o json lists them.", "... ")


def _pending_blocks(pending: PendingPods, style: Style, fix_commands: Mapping[ObjectRef, str]) -> list[Iterable[str]]:
    """Return a paragraph for each common cause of Pending pods, and a summary."""
    causes = pending.by_cause()
    # Pods that are known from pasted output cannot be looked up one by one, so each cause is explained in full.
    if causes and len(causes) <= _MOST_CAUSES and all(explanation.is_reported for explanation in pending.explanations):
        return _reported_blocks(causes, style, fix_commands)
    if total := sum(not explanation.node for explanation in pending.explanations):
        summary = f"{plural(total, 'Pending pod')}, with {plural(len(causes), 'cause')}."
    elif not pending.has_pods:
        summary = (
            "The input has no pods, so it does not show whether a pod is Pending. Add the output of: kubectl get pods "
            "-A -o yaml"
        )
    elif pending.unread:
        summary = "No pod waits for a node in the part of the input that was read."
    else:
        summary = "No pod waits for a node."
    if hidden := causes[_MOST_CAUSES:]:
        left_out = plural(len(hidden), "more cause")
        summary += f" Use -o json to see {left_out} ({plural(sum(map(len, hidden)), 'pod')})."
    if pending.starting:
        summary += f" Not counted: {plural(pending.starting, 'pod')} already on a node and waiting for the kubelet."
    return [*(_cause_lines(similar, style, fix_commands) for similar in causes[:_MOST_CAUSES]), [style.wrap(summary)]]


def _reported_blocks(
    causes: list[list[Explanation]], style: Style, fix_commands: Mapping[ObjectRef, str]
) -> list[Iterable[str]]:
    """Return the full explanation of the first pod with each cause. Causes with a scheduler's message come first."""
    blocks: list[Iterable[str]] = []
    for first, *others in sorted(causes, key=lambda similar: not similar[0].scheduler_message):
        blocks += _explanation_blocks(first, style, fix_commands)
        if others:
            names = join_words(explanation.object.name for explanation in others)
            blocks.append([style.wrap(f"The same applies to {plural(len(others), 'more pod')}: {names}.")])
    return blocks


def _cause_lines(similar: list[Explanation], style: Style, fix_commands: Mapping[ObjectRef, str]) -> Iterator[str]:
    """Yield the lines for pods with one cause: their workloads, the best advice, and a command for details."""
    first = similar[0]
    count = style.paint(plural(len(similar), "pod"), _LABEL_AND_COLOR[first.schedulable][1])
    yield f"{count}: {style.paint(first.cause, 'bold')}"
    yield style.wrap(join_words(dict.fromkeys(explanation.workload.title for explanation in similar), most=3), "   = ")
    advice = first.remedies or first.notes or (first.summary,)
    if first.remedies and first.notes:
        yield style.wrap(first.notes[0], "   = ")
    yield style.wrap(advice[0], "   = ")
    if command := fix_commands.get(first.object):
        yield style.wrap(f"{_FIX_LEAD} {command}", "   = ")
    yield style.wrap(
        "For details, run: "
        + shlex.join(["taintwise", "explain", f"pod/{first.object.name}", "-n", first.object.namespace]),
        "   = ",
    )


def _node_heading(node: NodeExplanation, style: Style) -> Iterator[str]:
    """Yield the node's name, and a line about its pool, state and pods."""
    yield style.paint(node.object.title, "bold")
    sentences = [f"The node is {'ready' if node.ready else 'not ready'}."]
    if not node.is_readiness_known:
        sentences = ["The input does not show whether the node is ready."]
    if node.cordoned:
        sentences.append("It is cordoned.")
    if node.is_pool_known:
        sentences.append(f"It is in pool {node.pool}, and has {plural(node.pods, 'pod')}.")
    else:
        sentences.append(f"It has {plural(node.pods, 'pod')}, and its pool is not known.")
    if not node.taints:
        sentences.append("It has no taints.")
    yield style.wrap(" ".join(sentences), "   = ")


def _taint_lines(explained: TaintExplanation, style: Style) -> Iterator[str]:
    """Yield what one taint means, and the pods and workloads that it affects."""
    since = f", since {explained.added}" if explained.added else ""
    kind = "permanent" if explained.kind is TaintClass.LASTING else explained.kind
    yield f"{style.paint(str(explained.taint), 'yellow')} {style.paint(f'({kind}{since})')}"
    texts = [
        f"{sentence(explained.meaning)} The taint is set by {explained.set_by}, and removed by {explained.removed_by}."
    ]
    for names, noun, effect in (
        (explained.pending_pods, "Pending pod", "The taint blocks {}"),
        ([ref.title for ref in explained.workloads], "workload", "The taint blocks new pods of {}"),
        ([f"{pod} ({Duration(seconds)})" for pod, seconds in explained.evicted], "pod", "The taint evicts {}"),
        (explained.staying, "pod", "The taint leaves running pods in place, but would block the replacement of {}"),
    ):
        if names:
            texts.append(f"{effect.format(plural(len(names), noun))}: {join_words(names, most=3)}.")
    if len(texts) == 1:
        is_soft = explained.taint.effect == PREFER_NO_SCHEDULE
        effect = "only makes the scheduler prefer other nodes" if is_soft else "blocks no pod in the input"
        texts.append(f"The taint {effect}.")
    texts[1:1] = [f"Cause: {line}" for line in node_report.describe_conditions(explained.conditions)]
    yield from (style.wrap(text, "   = ") for text in texts)


# Naming every node for every Pending pod of a large cluster would take hundreds of megabytes.
_MOST_NAMES, _NODES_WHEN_SHORTENED = 500_000, 3
_SHORTENED = Assumption(
    AssumptionKind.SHORTENED,
    f"Each group names at most {_NODES_WHEN_SHORTENED} of its nodes. To get all the names, explain a single pod.",
)


def explain_json(answer: Explanation | NodeExplanation | PendingPods) -> str:
    """Return the document that `explain -o json` prints."""
    if isinstance(answer, PendingPods):
        return _pending_json(answer)
    if isinstance(answer, NodeExplanation):
        body = {"object": str(answer.object), "pool": answer.pool, "ready": answer.ready, "cordoned": answer.cordoned}
        body["taints"] = [_taint_fields(taint) for taint in answer.taints]
        body |= node_report.health_and_removal_fields(answer)
    else:
        body = _explanation_fields(answer)
    return json_document(body, answer.assumptions, answer.unread)


def _pending_json(pending: PendingPods) -> str:
    """Return the JSON document for all Pending pods. The node lists are shortened if they would be huge."""
    name_count = 0
    for explanation in pending.explanations:
        name_count += sum(len(group.nodes) for group in explanation.groups)
    most_nodes = None
    assumptions = pending.assumptions
    if name_count > _MOST_NAMES:
        most_nodes = _NODES_WHEN_SHORTENED
        assumptions += (_SHORTENED,)
    explanations = [_explanation_fields(explanation, most_nodes) for explanation in pending.explanations]
    return json_document({"explanations": explanations, "starting": pending.starting}, assumptions, pending.unread)


def _explanation_fields(explanation: Explanation, most_nodes: int | None = None) -> dict[str, object]:
    """Return the JSON object for one explanation. `most_nodes` limits the groups' nodes and the preemptions."""
    return {
        "object": str(explanation.object),
        "workload": str(explanation.workload),
        "node": explanation.node or None,
        "schedulable": explanation.schedulable,
        "progress": explanation.progress,
        "summary": explanation.summary,
        "cause": explanation.cause,
        "feasibleNodes": explanation.feasible_nodes,
        "feasiblePools": explanation.feasible_pools,
        "preemptions": [
            {"node": option.node, "victims": option.victims} for option in explanation.preemptions[:most_nodes]
        ],
        "schedulerMessage": explanation.scheduler_message or None,
        "groups": [_group_fields(group, most_nodes) for group in explanation.groups],
        "autoscaler": explanation.autoscaler or None,
        "remedies": explanation.remedies,
        "evictions": [
            {"trigger": eviction.trigger, "after": eviction.after, "detail": eviction.detail}
            for eviction in explanation.evictions
        ],
        "notes": explanation.notes,
    }


def _group_fields(group: Group, most_nodes: int | None) -> dict[str, object]:
    """Return the JSON object for a node group, with at most `most_nodes` node names."""
    return {
        "pool": group.pool,
        "nodes": group.nodes[:most_nodes],
        "nodeCount": len(group.nodes) or group.count,
        "blockers": [{"filter": str(blocker.filter), "detail": blocker.detail} for blocker in group.blockers],
        "nearMisses": group.near_misses,
        "unknowns": group.unknowns,
    }


def _taint_fields(explained: TaintExplanation) -> dict[str, object]:
    """Return the JSON object for one taint of a node."""
    return {
        "taint": str(explained.taint),
        "class": str(explained.kind),
        "meaning": explained.meaning,
        "setBy": explained.set_by,
        "removedBy": explained.removed_by,
        "timeAdded": explained.added or None,
        "pendingPods": explained.pending_pods,
        "workloads": [str(ref) for ref in explained.workloads],
        "conditions": [condition.type for condition in explained.conditions],
        "stayingPods": explained.staying,
        "evictedPods": [{"pod": pod, "after": seconds} for pod, seconds in explained.evicted],
    }
