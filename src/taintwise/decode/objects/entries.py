"""Read lists of tolerations and taints, and report the mistakes in them.

Reading never fails. `read_tolerations` and `read_taints` make the best of a wrong entry, so that the check can go on.
`toleration_faults` and `taint_faults` report the same wrong entries separately, as findings.
"""

from collections.abc import Iterator
from functools import lru_cache
from typing import Any

from taintwise.formats.yaml_scalars import as_text, plain_scalar
from taintwise.model.errors import closest_matches
from taintwise.model.origins import FieldError, FieldRef
from taintwise.model.taints import Taint, Toleration, Tolerations

_SECONDS = "tolerationSeconds"
_TOLERATION_FIELDS = ("key", "operator", "value", "effect", _SECONDS)
_TAINT_FIELDS = ("key", "value", "effect", "timeAdded")
# Stands in for an entry that is not a mapping, so that the others keep their positions.
UNREADABLE = Toleration(key="unreadable.taintwise.dev/entry")
# Equal entries share one object, so that later lookups can compare them by identity, which is fast.
_shared_toleration, _shared_taint = lru_cache(maxsize=4096)(Toleration), lru_cache(maxsize=4096)(Taint)


def _text(entry: dict[str, Any], field: str) -> str:
    """Return one field of an entry as text. A missing field, a list or a mapping gives ""."""
    value = entry.get(field)
    if type(value) is str:
        return value
    return "" if value is None or isinstance(value, dict | list) else as_text(value)


def _whole_number(value: object) -> int | None:
    """Return the value as a 64-bit integer, even if the value is quoted. Return None if that is not possible."""
    number = plain_scalar(value) if isinstance(value, str) else value
    return number if type(number) is int and -(2**63) <= number < 2**63 else None


def _toleration(entry: object) -> Toleration:
    """Convert one list entry to a Toleration. Null is an empty toleration; any other non-mapping is `UNREADABLE`."""
    if not isinstance(entry, dict):
        return Toleration() if entry is None else UNREADABLE
    key, operator, value, effect = (_text(entry, field) for field in _TOLERATION_FIELDS[:4])
    return _shared_toleration(key, operator, value, effect, _whole_number(entry.get(_SECONDS)))


def read_tolerations(written: object) -> Tolerations:
    """Read a list of tolerations. Unknown fields are dropped, and a number or a boolean becomes text."""
    return tuple(map(_toleration, written)) if isinstance(written, list) else ()


def read_taints(written: object) -> tuple[Taint, ...]:
    """Read a list of taints. An entry that is not a mapping becomes an empty taint, so positions do not shift."""
    if not isinstance(written, list):
        return ()
    taints = []
    for item in written:
        entry = item if isinstance(item, dict) else {}
        taints.append(_shared_taint(_text(entry, "key"), _text(entry, "value"), _text(entry, "effect")))
    return tuple(taints)


def toleration_faults(written: object, place: FieldRef) -> Iterator[FieldError]:
    """Yield the unknown fields and wrong types in a list of tolerations. `place` is the list's place."""
    return _list_faults(written, place, "toleration", _TOLERATION_FIELDS)


def taint_faults(written: object, place: FieldRef, extra_fields: tuple[str, ...] = ()) -> Iterator[FieldError]:
    """Yield the unknown fields and wrong types in a list of taints. `extra_fields` are also allowed."""
    return _list_faults(written, place, "taint", _TAINT_FIELDS + extra_fields)


def _list_faults(written: object, place: FieldRef, noun: str, fields: tuple[str, ...]) -> Iterator[FieldError]:
    """Yield an error for each wrong type and each unknown field in a list of taints or tolerations.

    `noun` is "taint" or "toleration". `fields` are the field names that an entry may have.
    """
    rule = f"invalid-{noun}"
    if written is not None and not isinstance(written, list):
        yield FieldError(rule, place, f"{noun}s must be a list", "Start each entry with '- '.")
        return
    for position, entry in enumerate(written or ()):
        if entry is None:
            continue
        if not isinstance(entry, dict):
            yield FieldError(
                rule, place.below(position), f"a {noun} must be a mapping", "Write the entry as {key: ..., ...}."
            )
            continue
        key = entry["key"] if isinstance(entry.get("key"), str) else ""
        for field, value in entry.items():
            if field not in fields:
                unused_fields = [name for name in fields if name not in entry]
                yield _unknown_field(place.below(position), key, field, noun, unused_fields)
            elif value is not None and (problem := _type_problem(entry, field)):
                message, hint, intended = problem
                yield FieldError(rule, place.below(position, field), message, hint, should_be=intended, entry_key=key)


def _unknown_field(entry: FieldRef, key: str, field: str, noun: str, unused_fields: list[str]) -> FieldError:
    """Return the error for an unknown field, with the closest of `unused_fields` as a suggestion.

    `key` is the key of the taint or toleration, and `noun` is "taint" or "toleration".
    """
    close = closest_matches(field, unused_fields, count=1)
    return FieldError(
        "unknown-field",
        entry.below(field),
        f"{field} is not a field of a {noun}",
        f"Rename it to {close[0]}." if close else "Remove the field, or move the field to the correct level.",
        belongs_at=(*entry.path, close[0]) if close else None,
        entry_key=key,
    )


def _type_problem(entry: dict[str, Any], field: str) -> tuple[str, str, str | int | None] | None:
    """Return the message, the hint and the intended value for a field of the wrong type, or else None."""
    value = entry[field]
    if field == _SECONDS:
        number = _whole_number(value)
        if type(value) is int and number is not None:
            return None
        hint = "Write a number of seconds, such as 300." if number is None else "Remove the quotes."
        return f"{field} must be a whole number", hint, number
    if isinstance(value, str):
        return None
    if isinstance(value, dict | list):
        return (
            f"{field} must be a string",
            "Write a single value here. For several values, write several entries.",
            None,
        )
    # Quote what the user typed. YAML reads `yes` as a boolean, which would print as `true`.
    spelling = (getattr(entry, "spellings", None) or {}).get(field) or as_text(value)
    read_as = "a boolean" if isinstance(value, bool) else "a number"
    return f"{field}: {spelling} is {read_as}, not a string", f'Put the value in quotes: "{spelling}".', spelling
