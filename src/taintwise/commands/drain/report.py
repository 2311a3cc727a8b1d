"""The output of `drain`: what the rehearsal found and what to do about it, the progress, and how the drain ended."""

from collections import defaultdict
from collections.abc import Sequence

from taintwise.commands.common.json_document import json_document
from taintwise.commands.common.terminal import Style, Verbatim, caveat_lines, paragraphs
from taintwise.commands.drain.result import DrainResult, Rehearsal
from taintwise.commands.simulate.report import pod_fields, summary
from taintwise.model.text import join_words, named, plural, sentence
from taintwise.model.units import Duration
from taintwise.model.workloads import ObjectRef
from taintwise.reconcile.actions import Action
from taintwise.reconcile.drain.progress import NodeProgress
from taintwise.reconcile.drain.request import Harm, Risk

_MAX_RISKS_SHOWN = 25
_BAR_WIDTH = 12
_REMEDIES = {
    Harm.PENDING: "Fix that cause. If no node accepts the pod, add a suitable node or drain fewer nodes",
    Harm.BLOCKED: (
        "Add a replica, or relax the PodDisruptionBudget. For a Deployment, --keep-available adds a temporary replica"
    ),
    Harm.LOST: "Move the pod's work yourself, or let the pod finish. For a Job, --wait-for-jobs waits for the pod",
    Harm.UNKNOWN: "Check this yourself. For a Deployment, --keep-available starts the replacement first",
    Harm.MAY_RETURN: "Narrow the pod's tolerations, for example with taintwise fix",
    Harm.LOOPS: "Narrow the pod's tolerations, for example with taintwise fix",
    Harm.STUCK: "When the machine is powered off, delete the node or add the taint node.kubernetes.io/out-of-service",
    Harm.ALL_DOWN: "Wait until another replica is Ready. For a Deployment, --keep-available starts a new pod first",
    Harm.DOWNTIME: "Add a second replica if possible, or drain at a time when the workload may be down",
    Harm.EMPTY_DIR: "Save any data that you need from the emptyDir volume",
}
# The harms that a flag of kubectl drain accepts.
_KUBECTL_FLAGS = {
    Harm.LOST: "--force",
    Harm.EMPTY_DIR: "--delete-emptydir-data",
    Harm.DAEMON_SET: "--ignore-daemonsets",
}


def _remedy(harm: Harm) -> str:
    """Return how to avoid the harm, and the flag that accepts it."""
    flag = _KUBECTL_FLAGS.get(harm, f"--accept {harm}")
    if harm in _REMEDIES:
        return f"{_REMEDIES[harm]}. To continue anyway: {flag}"
    return f"To continue: {flag}"


def rehearsal_text(rehearsal: Rehearsal, style: Style, *, is_dry_run: bool) -> str:
    """Return the rehearsal for a terminal: the risks first, and the verdict last.

    With `is_dry_run`, a drain that is not refused also gets a table of what happens to each pod.
    """
    shows_caveats = is_dry_run or not rehearsal.is_refused
    return paragraphs(
        *_risk_paragraphs(rehearsal.risks, style),
        *_held_paragraphs(rehearsal, style),
        _pod_lines(rehearsal, style) if is_dry_run and not rehearsal.is_refused else [],
        _note_lines(rehearsal, style),
        caveat_lines(rehearsal.simulation, style) if shows_caveats else [],
        _bold_lines(_verdict(rehearsal, is_dry_run), style),
        style=style,
    )


def _bold_lines(text: str, style: Style) -> list[str]:
    """Wrap the text to the terminal's width, and return its lines in bold."""
    return [style.paint(line, "bold") for line in style.wrap(text).splitlines()]


def _held_paragraphs(rehearsal: Rehearsal, style: Style) -> list[list[str]]:
    """Return one paragraph for each pause or limit that holds the drain back, with the next step."""
    blocks = []
    for reason, remedy in zip(rehearsal.held, rehearsal.held_remedies, strict=True):
        blocks.append(
            [style.wrap(sentence(f"The drain would not finish, because {reason}")), style.wrap(remedy, "   = ")]
        )
    return blocks


def _pod_lines(rehearsal: Rehearsal, style: Style) -> list[str]:
    """Return a table of the pods on the nodes, with what happens to each pod."""
    pods = sorted(rehearsal.simulation.pods, key=lambda pod: (pod.node, pod.pod))
    if not pods:
        return []
    node_width = max(len(text) for text in ("NODE", *(pod.node for pod in pods)))
    pod_width = max(len(pod.pod) for pod in pods)
    lines: list[str] = [Verbatim(style.paint(f"{'NODE':<{node_width}}  {'POD':<{pod_width}}  OUTCOME", "bold"))]
    for pod in pods:
        lines.append(Verbatim(style.paint(f"{pod.node:<{node_width}}  {pod.pod:<{pod_width}}  {pod.outcome}")))
        if style.verbose:
            lines.append(style.wrap(pod.reason, "   = "))
    return lines


def _risk_paragraphs(risks: Sequence[Risk], style: Style) -> list[list[str]]:
    """Return one paragraph for each harm and workload. All DaemonSets share one paragraph."""
    groups: defaultdict[tuple[Harm, ObjectRef | None], list[Risk]] = defaultdict(list)
    for risk in sorted(risks, key=lambda risk: (list(Harm).index(risk.harm), risk.workload)):
        workload = None if risk.harm is Harm.DAEMON_SET else risk.workload
        groups[risk.harm, workload].append(risk)

    blocks = []
    for (harm, workload), group in list(groups.items())[:_MAX_RISKS_SHOWN]:
        title = workload.title if workload else join_words(dict.fromkeys(risk.workload.title for risk in group))
        heading = f"{style.paint(harm, 'red')} {style.paint(title, 'bold')}: {plural(len(group), 'pod')}"
        blocks.append([heading, style.wrap(group[0].reason, "   = "), style.wrap(_remedy(harm), "   = ")])
    if len(groups) > _MAX_RISKS_SHOWN:
        blocks.append([f"... and {len(groups) - _MAX_RISKS_SHOWN:,} more. Use -o json to see all of them."])
    return blocks


def _note_lines(rehearsal: Rehearsal, style: Style) -> list[str]:
    """Return the things that the user should know, but that do not stop the drain."""
    accepted = [
        f"{risk.workload.title} ({risk.harm})" for risk in rehearsal.accepted if risk.harm is not Harm.DAEMON_SET
    ]
    protected = [f"{pod} ({annotation})" for pod, annotation in rehearsal.protected]
    names_by_heading: dict[str, Sequence[str]] = {
        "Other nodes have little room, so the replacements of these pods may stay Pending": rehearsal.may_be_pending,
        "These pods are evicted, although an annotation asks not to evict them": protected,
        "You have accepted these risks": accepted,
        "For these workloads, the new pod starts before the old pod is evicted": [
            workload.title for workload in rehearsal.kept
        ],
    }
    only_replicas = [pod.workload.title for pod in rehearsal.simulation.pods if pod.is_only_replica_down]
    if len(only_replicas) > 1:  # if there is just one such workload, the verdict names that workload
        names_by_heading["These workloads are down until their only replica has started again"] = only_replicas
    lines = [style.wrap(note) for note in rehearsal.notes]
    for heading, names in names_by_heading.items():
        if names:
            lines.append(style.wrap(f"{heading}: {join_words(dict.fromkeys(names), most=8)}."))
    if rehearsal.delays and not rehearsal.held:
        duration = Duration(round(rehearsal.simulation.timeline[-1].at))
        lines.append(style.wrap(f"The drain will take at least {duration}, because {join_words(rehearsal.delays)}."))
        lines.append(style.wrap("To avoid the wait, change the controller's policy, or pass --accept limits.", "   = "))
    return lines


def _verdict(rehearsal: Rehearsal, is_dry_run: bool) -> str:
    """Return the rehearsal's summary: the nodes, the pod count for each outcome, and any refusal or dry run."""
    simulation = rehearsal.simulation
    verdict = f"Rehearsed the drain of {named('node', simulation.targets)}. {summary(simulation)}"
    if not simulation.targets:
        verdict = "No node is left to upgrade."
    if rehearsal.is_refused:
        return f"{verdict} Refused: nothing was changed."
    if is_dry_run:
        return f"{verdict} Dry run: nothing was changed."
    return verdict


def progress_lines(nodes: Sequence[NodeProgress], style: Style, height: int) -> list[str]:
    """Return at most `height` lines, with a progress bar for each node and what the node waits for."""
    name_width = max(len(node.node) for node in nodes)
    lines = []
    for node in sorted(nodes, key=_progress_order):
        filled = _BAR_WIDTH * node.done // node.total if node.total else _BAR_WIDTH
        bar = style.paint("#" * filled, "green") + style.paint("." * (_BAR_WIDTH - filled), "dim")
        name = style.paint(node.node.ljust(name_width), "bold")
        state = style.paint("drained", "green") if node.is_drained else ""
        heading = f"{name}  {bar}  {node.done:,}/{plural(node.total, 'pod')}  {state}".rstrip()
        # Add each wrapped line separately, so that `height` counts the lines on the screen.
        lines += style.fit(heading).splitlines()
        for pod, reason in node.waits:
            lines += style.fit(style.paint(f"  {pod}: {reason}" if pod else f"  {reason}")).splitlines()
    if len(lines) <= height:
        return lines
    return [*lines[: height - 1], f"... and {len(lines) - height + 1:,} more lines"]


def _progress_order(node: NodeProgress) -> tuple[bool, bool]:
    """Return a sort key: nodes that wait for a pod come first, and drained nodes last.

    The nodes at the end might not fit on the screen.
    """
    waits_for_a_pod = any(pod for pod, _ in node.waits)
    return node.is_drained, not waits_for_a_pod


def ending_text(result: DrainResult, style: Style) -> str:
    """Return the last lines of a real drain: that it finished, or where it stopped and how to go on."""
    nodes = result.nodes
    if result.is_complete:
        names = [node.node for node in nodes if node.node not in result.upgraded_earlier]
        pods = sum(node.done for node in nodes)
        took = Duration(round(result.seconds))
        verb = "Drained" if result.upgraded is None else "Upgraded"
        sentences = []
        if names or not result.upgraded_earlier:
            sentences.append(f"{verb} {named('node', names)} in {took}, with {plural(pods, 'eviction')}.")
        if result.upgraded_earlier:
            sentences.append(f"An earlier run upgraded {named('node', sorted(result.upgraded_earlier))}.")
        ending = " ".join(sentences)
        return paragraphs(_bold_lines(ending, style), style=style)
    stopped = "Interrupted." if result.is_interrupted else "Stopped."
    if result.problems:
        stopped = sentence(f"Stopped: {'; '.join(result.problems)}")
    if result.stopped_by:
        place = " on ".join(name for name in (result.stopped_by.pod, result.stopped_by.node) if name)
        stopped = sentence(f"Stopped at {place}: {result.stopped_by.reason}")
    if result.upgraded is None:
        progress = f"{sum(node.is_drained for node in nodes):,} of {plural(len(nodes), 'node')} drained."
        advice = "To continue, run the same command again. To uncordon the nodes, add --undo."
    else:
        progress = f"{len(result.upgraded):,} of {plural(len(nodes), 'node')} upgraded."
        advice = "To continue, run the same command again. To uncordon a node: taintwise drain --undo NODE"
    return paragraphs([style.wrap(stopped), *_bold_lines(progress, style), style.wrap(advice)], style=style)


def drain_json(rehearsal: Rehearsal, result: DrainResult | None = None) -> str:
    """Return a drain as JSON. Without a `result`, the actions are those that the drain would take."""
    actions: Sequence[Action] = ()
    drained_nodes = set()
    if result:
        actions = result.actions
        drained_nodes = {node.node for node in result.nodes if node.is_drained}
    elif not rehearsal.is_refused:
        actions = rehearsal.actions
    risks = [_risk_fields(risk, is_accepted=False) for risk in rehearsal.risks]
    risks += [_risk_fields(risk, is_accepted=True) for risk in rehearsal.accepted]
    simulation = rehearsal.simulation
    nodes = []
    for name in sorted({*simulation.targets, *drained_nodes}):
        node_fields = {"node": name, "drained": name in drained_nodes}
        if result and result.upgraded is not None:
            node_fields["upgraded"] = name in result.upgraded
        nodes.append(node_fields)
    body = {
        "refused": rehearsal.is_refused,
        "nodes": nodes,
        "notes": rehearsal.notes,
        "problems": result.problems if result else (),
        "risks": risks,
        "heldBy": rehearsal.held,
        "mayBePending": rehearsal.may_be_pending,
        "protected": [{"pod": pod, "annotation": annotation} for pod, annotation in rehearsal.protected],
        "pods": [pod_fields(pod) for pod in simulation.pods],
        "actions": [action.fields() for action in actions],
    }
    return json_document(body, simulation.assumptions, simulation.unread)


def _risk_fields(risk: Risk, *, is_accepted: bool) -> dict[str, object]:
    """Return the JSON object for one risk."""
    return {
        "outcome": risk.harm,
        "pod": risk.pod,
        "workload": str(risk.workload),
        "reason": risk.reason,
        "hint": _remedy(risk.harm),
        "accepted": is_accepted,
    }
