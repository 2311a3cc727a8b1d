"""Applies changes to a text, and refuses each change whose result is not exactly the expected value.

Each round applies one operation of many changes, so a file with thousands of changes is parsed only a few times. A
*splice* replaces one range of characters in the text.
"""

from bisect import bisect, insort
from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import Any

import yaml
from msgspec import Struct

from taintwise.commands.fix.edit.layout import Splice
from taintwise.commands.fix.edit.operations import Change, EditError, MoveField, Operation, value_after, with_field
from taintwise.commands.fix.edit.splice import find, preparation, remainder, splices_for
from taintwise.commands.fix.edit.syntax import Syntax
from taintwise.formats.documents import dig
from taintwise.model.errors import InputError
from taintwise.model.origins import FieldPath

_UNSAFE = (
    "the file is written in a way that taintwise cannot edit without changing other values. Make the change yourself"
)


class Dialect(Struct, frozen=True):
    """Two parsers for YAML or for JSON: `syntax` finds the positions of the values, and `values` reads the values.

    The editor makes an edit with the first parser, and checks the result with the second parser.
    """

    syntax: Callable[[str], list[Syntax]]
    values: Callable[[str], list[Any]]


class Edited(Struct, frozen=True):
    """The text after an edit, and the changes that were refused."""

    text: str
    refused: dict[Change, str]  # with the reason


def edit(text: str, changes: Sequence[Change], dialect: Dialect) -> Edited:
    """Apply the changes to the text. A change that cannot be made safely is refused, and the others are still made."""
    editor = _Editor(text, dialect)
    waiting = list(changes)
    for group in _sharing_one_value(dialect.syntax(text), changes):
        if editor.attempt(group, at_the_anchor=True):
            waiting = [change for change in waiting if change not in group]
    editor.apply(waiting)
    return Edited(editor.text, editor.refused)


def _sharing_one_value(documents: list[Syntax], changes: Sequence[Change]) -> list[list[Change]]:
    """Return the groups of equal changes that reach the same value through an anchor.

    If a group covers all the users of the anchor, one edit at the anchor serves the whole group.
    """
    groups: defaultdict[tuple[Syntax, str], list[Change]] = defaultdict(list)
    for change in changes:
        if change.document < len(documents):
            node = find(documents[change.document], (*change.base, *_common_path(change.operations)))
            if node is not None:
                groups[node, repr(change.operations)].append(change)
    return [group for group in groups.values() if len(group) > 1]


def _common_path(operations: tuple[Operation, ...]) -> FieldPath:
    """Return the longest path that all the operations' paths start with."""
    paths = [operation.path for operation in operations]
    paths += [operation.to for operation in operations if isinstance(operation, MoveField)]
    common = paths[0] if paths else ()
    while any(path[: len(common)] != common for path in paths):
        common = common[:-1]
    return common


class _Editor:
    """Holds a text and its values while changes are applied."""

    def __init__(self, text: str, dialect: Dialect) -> None:
        self.text = text
        self.refused: dict[Change, str] = {}
        self._dialect = dialect
        self._values = dialect.values(text)

    def apply(self, changes: list[Change]) -> None:
        """Apply all the changes at once. If that fails, try each half, until the changes that fail are found.

        The changes that fail are recorded in `refused`.
        """
        if changes and not self.attempt(changes) and len(changes) > 1:
            self.apply(changes[: len(changes) // 2])
            self.apply(changes[len(changes) // 2 :])

    def attempt(self, changes: list[Change], at_the_anchor: bool = False) -> bool:
        """Apply all these changes or none, and return whether they were applied.

        If `at_the_anchor` is true, the changes are equal and reach one value through a YAML anchor, so that value is
        edited once. If `changes` has a single change and that change fails, the reason is recorded in `refused`.
        """
        try:
            expected = self._expected_values(changes)
            text = self._spliced(changes[:1] if at_the_anchor else changes, at_the_anchor)
            if _canonical(self._dialect.values(text)) != _canonical(expected):
                raise EditError(_UNSAFE)
        except (EditError, InputError, yaml.YAMLError) as error:
            if len(changes) == 1:
                self.refused[changes[0]] = str(error) if isinstance(error, EditError) else _UNSAFE
            return False
        self.text, self._values = text, expected
        return True

    def _expected_values(self, changes: list[Change]) -> list[Any]:
        """Return the values that the documents must have after the changes."""
        values = self._values
        for change in changes:
            path = (change.document, *change.base)
            values = with_field(values, path, value_after(dig(values, *path), change.operations))
        return values

    def _spliced(self, changes: list[Change], at_the_anchor: bool) -> str:
        """Return the edited text. Each round applies one operation of every change that overlaps no other change."""
        text, pending = self.text, {change: change.operations for change in changes if change.operations}
        while pending:
            documents = self._dialect.syntax(text)
            chosen = [] if at_the_anchor else _preparations(text, documents, pending)
            if chosen:
                text = _with_splices(text, chosen)
                continue
            for change, operations in pending.items():
                base = find(documents[change.document], change.base)
                if base is None:
                    raise EditError(_UNSAFE)
                if _add_unless_overlapping(chosen, splices_for(text, base, operations[0])):
                    pending[change] = remainder(base, operations[0]) + operations[1:]
            text = _with_splices(text, chosen)
            pending = {change: operations for change, operations in pending.items() if operations}
        return text


def _preparations(text: str, documents: list[Syntax], pending: dict[Change, tuple[Operation, ...]]) -> list[Splice]:
    """Return the splices that must come first, so that no operation changes a value that a YAML anchor shares.

    An anchor can be used anywhere in its document, so a round prepares only one change in each document.
    """
    by_document: dict[int, list[Splice]] = {}
    for change, operations in pending.items():
        if not by_document.get(change.document):
            by_document[change.document] = preparation(text, documents[change.document], change.base, operations[0])
    preparations: list[Splice] = []
    for splices in by_document.values():
        preparations += splices
    return preparations


def _add_unless_overlapping(chosen: list[Splice], splices: list[Splice]) -> bool:
    """Add the splices to the sorted list `chosen` unless they overlap it. Return whether they were added."""
    for splice in splices:
        at = bisect(chosen, splice)
        if any(splice.start <= other.end and other.start <= splice.end for other in chosen[max(at - 1, 0) : at + 1]):
            return False
    for splice in splices:
        insort(chosen, splice)
    return True


def _with_splices(text: str, splices: list[Splice]) -> str:
    """Return the text with each splice's range replaced by the splice's new text."""
    parts, position = [], 0
    for start, end, written in sorted(splices):
        parts += [text[position:start], written]
        position = end
    return "".join([*parts, text[position:]])


def _canonical(value: Any) -> Any:
    """Return a form of the value for exact comparison, in which `true` differs from 1, and NaN equals itself."""
    if isinstance(value, dict):
        return {key: _canonical(child) for key, child in value.items()}
    if isinstance(value, list):
        return [_canonical(child) for child in value]
    return value if isinstance(value, str) else (repr(value),)
