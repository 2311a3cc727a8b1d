"""Formats the actions that one pass of the controller took, or would take in a dry run."""

from collections import Counter
from collections.abc import Iterable, Sequence

from taintwise.commands.common.caveats import with_unread_count
from taintwise.commands.common.json_document import json_document
from taintwise.commands.common.terminal import Style, caveat_lines, paragraphs
from taintwise.model.cluster import Cluster
from taintwise.model.text import plural
from taintwise.reconcile.actions import Action, Verb


def actions_json(actions: Iterable[Action], read: Cluster) -> str:
    """Return the actions as JSON, with what was not checked and what was assumed when the cluster `read` was read."""
    return json_document({"actions": [action.fields() for action in actions]}, read.assumptions, read.unread)


def actions_text(actions: Sequence[Action], read: Cluster, style: Style) -> str:
    """Return one line for each action, then what was not checked or was assumed in `read`, and a summary."""
    lines = [action_line(action, style) for action in actions]
    summary = with_unread_count(_summary(actions), read.unread)
    return paragraphs([*lines, *caveat_lines(read, style), summary], style=style)


def action_line(action: Action, style: Style, word: str = "") -> str:
    """Return the line for one action. It starts with `word` if given, and otherwise with the action's verb."""
    if action.alarm:
        look = "yellow"
    elif action.verb is Verb.SKIP:
        look = "dim"
    else:
        look = "green"
    place = " on ".join(filter(None, (action.pod, action.node)))
    subject = f"{place} {action.taint}" if action.verb in (Verb.TAINT, Verb.UNTAINT) else place
    rule = f"[{action.rule}, dry run]" if action.dry_run else f"[{action.rule}]"
    text = f"{subject} {rule}: {action.reason}".lstrip()
    return style.wrap(text, style.paint(f"{word or action.verb:<8}", look) + " ")


def _summary(actions: Sequence[Action]) -> str:
    """Return the closing line, which counts the actions of each kind."""
    if not actions:
        return "No actions."
    counts = Counter(action.verb for action in actions)
    tally = ", ".join(f"{verb} ({counts[verb]:,})" for verb in Verb if counts[verb])
    summary = f"{plural(len(actions), 'action')}: {tally}."
    if all(action.dry_run for action in actions):
        summary += " Dry run: nothing was changed."
    return summary
