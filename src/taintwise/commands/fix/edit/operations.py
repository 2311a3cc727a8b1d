"""The operations that can be applied to a document, and their effect on the document's value.

`value_after` computes that effect without looking at any text. The editor compares every edited text with it.
"""

from typing import Any

from msgspec import Struct

from taintwise.formats.documents import dig
from taintwise.model.origins import FieldPath, format_field_path

Scalar = str | int
Entry = dict[str, Scalar]


class EditError(Exception):
    """An edit that cannot be made safely. The message is a reason for a user to read."""


class SetField(Struct, frozen=True):
    """Set a field to a scalar. The field is added if it is absent."""

    path: FieldPath
    value: Scalar


class RemoveField(Struct, frozen=True):
    """Remove a field from its mapping."""

    path: FieldPath


class MoveField(Struct, frozen=True):
    """Rename a field, or move it to another mapping."""

    path: FieldPath
    to: FieldPath


class Rearrange(Struct, frozen=True):
    """Insert, remove and move list entries at once. The list is added if it is absent or null."""

    path: FieldPath
    entries: tuple[int | Entry, ...]  # the position of an entry that is kept, or a new entry


Operation = SetField | RemoveField | MoveField | Rearrange


class Change(Struct, frozen=True, eq=False):
    """Operations on one object, which are applied in order, and either all or not at all.

    `document` is the number of the document in the file. The operations' paths start at `base` in that document.
    """

    document: int
    base: FieldPath
    operations: tuple[Operation, ...]


def value_after(value: Any, operations: tuple[Operation, ...]) -> Any:
    """Return the value after the operations. The given value is not modified, because aliases may share its parts.

    Raises EditError if an operation does not fit the value, for example because its path does not exist.
    """
    for operation in operations:
        present = dig(value, *operation.path)
        match operation:
            case SetField(path, scalar):
                value = with_field(value, path, scalar)
            case RemoveField(path):
                value = with_field(value, path, _ABSENT)
            case MoveField(path, to):
                if dig(value, *to) not in (None, []):
                    raise EditError(
                        f"{format_field_path(to)} already exists, so {format_field_path(path)} cannot be moved there. "
                        "Remove one of the two fields"
                    )
                value = with_field(with_field(value, path, _ABSENT), to, present)
            case Rearrange(path, entries):
                value = with_field(value, path, _rearranged(present, entries, path))
    return value


_ABSENT = object()  # as a value for `with_field`, it removes the field


def _rearranged(present: Any, entries: tuple[int | Entry, ...], path: FieldPath) -> list[Any]:
    """Return the new list for a `Rearrange`. Raises EditError if `present` is not a list with the entries to keep."""
    items = [] if present is None else present
    if not isinstance(items, list) or any(isinstance(entry, int) and entry >= len(items) for entry in entries):
        raise EditError(f"{format_field_path(path)} is not the list that taintwise expected")
    return [items[entry] if isinstance(entry, int) else entry for entry in entries]


def with_field(holder: Any, path: FieldPath, value: Any) -> Any:
    """Return a copy of `holder` with this value at the path. Raises EditError if the path leads nowhere."""
    if not path:
        return value
    step, rest = path[0], path[1:]
    is_removal = not rest and value is _ABSENT
    if isinstance(holder, list) and isinstance(step, int) and 0 <= step < len(holder) and not is_removal:
        return [*holder[:step], with_field(holder[step], rest, value), *holder[step + 1 :]]
    # Only the last step of a path may name a key that does not exist yet.
    may_be_new = not rest and not is_removal
    if not isinstance(holder, dict) or isinstance(step, int) or (step not in holder and not may_be_new):
        raise EditError(f"the file has no {format_field_path(path)} where it was expected")
    changed = holder | {step: with_field(holder.get(step), rest, value)}
    return {key: child for key, child in changed.items() if child is not _ABSENT}
