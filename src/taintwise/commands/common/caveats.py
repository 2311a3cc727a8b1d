"""Words the caveats of every report: what was not checked (unread), and what was assumed (assumptions).

Unless `-v` is given, a long list is grouped by cause and cut short.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from itertools import chain
from typing import Protocol

from taintwise.model.findings import Assumption
from taintwise.model.origins import Location
from taintwise.model.text import join_words, plural
from taintwise.model.unread import Unread

UNREAD_TITLE, ASSUMED_TITLE = "Not checked", "Assumed"
_MOST_LINES = 8
_MOST_NAMES = 3
_LIST_ALL = "Add -v to list all"


class HasCaveats(Protocol):
    """A result or a cluster that lists what was not checked (`unread`) and what was assumed (`assumptions`)."""

    @property
    def unread(self) -> Sequence[Unread]: ...

    @property
    def assumptions(self) -> Sequence[Assumption]: ...


def caveats(result: HasCaveats, verbose: bool) -> dict[str, list[str]]:
    """Return the lines that say what was not checked and what was assumed, by section title.

    A section without lines is left out. With `verbose`, long lists are not grouped or shortened.
    """
    sections = {
        UNREAD_TITLE: _unread_notes(result.unread, verbose),
        ASSUMED_TITLE: _assumption_notes(result.assumptions, verbose),
    }
    return {title: notes for title, notes in sections.items() if notes}


def with_unread_count(summary: str, unread: Sequence[Unread]) -> str:
    """Return the summary with a count of what was not checked, so that "No findings" does not promise too much."""
    parts = [plural(count, noun) for noun, count in Counter(map(_noun, unread)).items()]
    return f"{summary} {UNREAD_TITLE}: {join_words(parts, most=len(parts))}." if parts else summary


def file_and_line(location: Location) -> str:
    """Return a location as `file:line`, or only the file if the line is not known."""
    return f"{location.file}:{location.line}" if location.file and location.line else location.file


def unread_note(unread: Unread) -> str:
    """Return one line that says what was not checked, why, and what to do."""
    place = file_and_line(unread.location)
    subject = f"{unread.object} ({place})" if unread.object and place else unread.object or place
    return f"{subject}: {unread.reason.rstrip('.')}. {unread.hint}".rstrip()


def group_by_cause(unread: Iterable[Unread]) -> list[list[Unread]]:
    """Group unread entries by cause, with the largest groups first.

    Groups that may define nodes come before all others, because every other answer depends on the nodes.
    """
    groups = defaultdict(list)
    for entry in unread:
        groups[entry.kind, entry.cause].append(entry)
    return sorted(groups.values(), key=lambda group: (not any(entry.may_define_nodes for entry in group), -len(group)))


def group_note(group: Sequence[Unread]) -> str:
    """Return one line for unread entries that have the same cause."""
    first = group[0]
    if len(group) == 1:
        return unread_note(first)
    names = join_words(
        dict.fromkeys(entry.object or file_and_line(entry.location) for entry in group), most=_MOST_NAMES
    )
    hint = first.hint if all(entry.hint == first.hint for entry in group) else f"For the first: {first.hint}"
    return f"{plural(len(group), _noun(first))} ({names}): {first.cause}. {hint}"


def _unread_notes(unread: Sequence[Unread], verbose: bool) -> list[str]:
    """Return the lines that list what was not checked. A long list is grouped by cause, unless `verbose`."""
    groups = group_by_cause(unread)
    if verbose or len(unread) <= _MOST_NAMES:
        return [unread_note(entry) for entry in chain.from_iterable(groups)]
    notes = [group_note(group) for group in groups[:_MOST_LINES]]
    if rest := sum(map(len, groups[_MOST_LINES:])):
        return [*notes, f"And {rest:,} more, with other causes. {_LIST_ALL}."]
    if len(groups) < len(unread):
        notes.append(f"{_LIST_ALL} {len(unread):,}.")
    return notes


def _assumption_notes(assumptions: Sequence[Assumption], verbose: bool) -> list[str]:
    """Return the lines that list the assumptions. A long list is shortened, unless `verbose`."""
    if verbose or len(assumptions) <= _MOST_LINES:
        return [assumption.message for assumption in assumptions]
    # An assumption's rank is the number of earlier assumptions of the same kind.
    seen, ranks = Counter[str](), []
    for assumption in assumptions:
        ranks.append(seen[assumption.kind])
        seen[assumption.kind] += 1
    # Show the first assumption of each kind before the second assumption of any kind.
    positions_by_rank = sorted(range(len(ranks)), key=lambda position: ranks[position])
    shown = sorted(positions_by_rank[:_MOST_LINES])
    notes = [assumptions[position].message for position in shown if ranks[position] < _MOST_NAMES]
    return [*notes, f"And {len(assumptions) - len(notes):,} more. {_LIST_ALL}."]


def _noun(unread: Unread) -> str:
    """Return the kind of an unchecked input as words for a message, such as "custom resource"."""
    return unread.kind.replace("-", " ")
