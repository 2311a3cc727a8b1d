"""Terraform's values, each with the line where it is written.

A `Value` wraps Python data, and the elements of a list or a map are Values again. Any part can be an `Unknown`, so one
unknown label does not hide the taints beside it. A collection can also be partly known: `concat(["a"], var.unset)`
surely has "a", and may have more. Code that handles such collections passes a pair, the known elements and `rest`.
`rest` is the Unknown that says why there may be more elements, or None if there are no more.

The `as_...` functions convert a Value as Terraform does. They raise EvaluationError for a wrong type, and NotKnownError
for an Unknown.
"""

import unicodedata
from collections.abc import Callable, Iterable, Mapping
from decimal import Context, Inexact
from fractions import Fraction
from typing import Any, NamedTuple, TypeAlias

from msgspec import Struct

from taintwise.formats.limits import MAX_DEPTH
from taintwise.terraform.documents import IS_SENSITIVE, USE_A_PLAN
from taintwise.terraform.parser import parse_number
from taintwise.terraform.syntax import Place

MAX_SIZE = 500_000  # of one value: each element counts 1, as does each CHARACTERS_PER_UNIT of a string
CHARACTERS_PER_UNIT = 16
TOO_LARGE = f"a value is too large to evaluate; {USE_A_PLAN}"

Number: TypeAlias = int | Fraction


class ListValue(list["Value"]):
    """Terraform's list. A plain `list` is its tuple, which is never equal to a list."""


class SetValue(list["Value"]):
    """Terraform's set. The elements are in Terraform's order, without duplicates."""


class MapValue(dict[str, "Value"]):
    """Terraform's map. A plain `dict` is its object."""


class Text(str):
    """A string that remembers where its lines came from, so that findings in decoded YAML point to the right line."""

    places: tuple[Place, ...] = ()  # of each line
    holes: Mapping[str, "Unknown"] = {}  # the words in it that stand for what is not known
    encodes: "Value | None" = None  # if it is this value as JSON or YAML


class Attributes(NamedTuple):
    """The attributes of a resource or the outputs of a module. Each is computed when it is first used."""

    get: Callable[[str], "Value"]
    names: tuple[str, ...] | None = None  # None if the provider adds some


class Unknown(Struct, frozen=True, eq=False):
    """A value that taintwise cannot compute, with the cause and with the part that is still known.

    `known` holds some entries of a map, some elements of a list (their positions are not known), or a string with holes
    (see the module `text`).
    """

    cause: str  # why the value is unknown, and what the user can do about that
    referent: str = ""  # the attribute that the value refers to, such as `aws_eks_cluster.main.endpoint`
    known: "dict[str, Value] | list[Value] | Text | Attributes | None" = None
    in_base64: "Value | None" = None  # the original string, if the value is its base64 encoding
    other_keys: frozenset[str] | None = None  # the only further keys that a map may have. None means any key
    differs_from: frozenset[Any] = frozenset()  # the strings, and maybe None, that the value surely does not equal

    def without_known_part(self) -> "Unknown":
        """Return an Unknown with the same cause and no known part, for a result that depends on this value."""
        return Unknown(self.cause)

    def with_known_part(
        self, known: "dict[str, Value] | list[Value] | Text", other_keys: frozenset[str] | None = None
    ) -> "Unknown":
        """Return an Unknown with the same cause and with the given known part."""
        return Unknown(self.cause, known=known, other_keys=other_keys)

    def may_have(self, key: object) -> bool:
        """Return whether the unknown part of a map may contain the key."""
        return self.other_keys is None or key in self.other_keys


Data: TypeAlias = bool | Number | str | list["Value"] | dict[str, "Value"] | Unknown | None


def _normalized(text: str) -> str:
    """Return the string in Unicode's composed form (NFC), as Terraform keeps every string."""
    if unicodedata.is_normalized("NFC", text):
        return text
    composed = type(text)(unicodedata.normalize("NFC", text))
    if isinstance(text, Text):
        vars(composed).update(vars(text))
    return composed


def sensitive(subject: str) -> Unknown:
    """Return the Unknown that replaces a sensitive value, so that the value cannot appear in any output."""
    return Unknown(f"{subject} {IS_SENSITIVE}")


class Value:
    """Data with its place in the source. Data that is too large or too deeply nested becomes an Unknown."""

    __slots__ = ("data", "depth", "place", "size", "unknown")

    def __init__(self, data: Data, place: Place) -> None:
        if isinstance(data, str) and not data.isascii():
            data = _normalized(data)
        self.data, self.place, self.size, self.depth = data, place, 1, 0
        self.unknown = data if isinstance(data, Unknown) else None  # the first Unknown in the data, at any depth
        content = data.known if isinstance(data, Unknown) else data
        if isinstance(content, str):
            self.size += len(content) // CHARACTERS_PER_UNIT
        elif isinstance(content, list | dict):
            for inner in content.values() if isinstance(content, dict) else content:
                self.size += inner.size
                self.depth = max(self.depth, inner.depth + 1)
                self.unknown = self.unknown or inner.unknown
        if self.size > MAX_SIZE or self.depth > MAX_DEPTH:
            self.data = self.unknown = Unknown(TOO_LARGE)
            self.size, self.depth = 1, 0


class EvaluationError(Exception):
    """Terraform would fail here too, so `try` goes on to its next argument."""


class NotKnownError(Exception):
    """The result depends on an Unknown, or on something that is not implemented."""

    def __init__(self, unknown: Unknown | str) -> None:
        self.unknown = Unknown(unknown) if isinstance(unknown, str) else unknown.without_known_part()


def check_size(size: Number) -> None:
    """Raise NotKnownError if a value of this size would be too large. Call this before building the value."""
    if size > MAX_SIZE:
        raise NotKnownError(TOO_LARGE)


def _mismatch(value: Value, wanted: str) -> Exception:
    """Return the exception to raise for a value that does not have the wanted type."""
    if isinstance(value.data, Unknown):
        return NotKnownError(value.data)
    if value.data is None:
        return EvaluationError(f"{wanted} is needed, not null")
    return EvaluationError(f"{wanted} is needed")


def is_number(data: object) -> bool:
    """Return whether the data is a Terraform number. A boolean is not, although Python's `bool` is an `int`."""
    return isinstance(data, int | Fraction) and not isinstance(data, bool)


def may_be_null(value: Value) -> bool:
    """Return whether the value is null, or is so unknown that it could be null."""
    return value.data is None or (isinstance(value.data, Unknown) and value.data.known is None)


def as_string(value: Value) -> str:
    """Return the value as a string. Numbers and booleans are converted, as in Terraform."""
    data = value.data
    if isinstance(data, str):
        return data
    if isinstance(data, int):
        return str(data).lower()
    if not isinstance(data, Fraction):
        raise _mismatch(value, "a string")
    try:
        return f"{Context(prec=100, traps=[Inexact]).divide(data.numerator, data.denominator):f}"
    except Inexact:
        raise NotKnownError(f"the digits of {data} depend on Terraform's rounding; {USE_A_PLAN}") from None


def as_number(value: Value) -> Number:
    """Return the value as a number. A string such as "3" is converted, as in Terraform."""
    data = parse_number(value.data) if isinstance(value.data, str) else value.data
    if isinstance(data, bool) or not isinstance(data, int | Fraction):
        raise _mismatch(value, "a number")
    return data


def as_integer(value: Value) -> int:
    """Return the value as a whole number."""
    if (number := as_number(value)).denominator != 1:
        raise EvaluationError("a whole number is needed")
    return int(number)


def as_bool(value: Value) -> bool:
    """Return the value as a boolean. The strings "true", "false", "1" and "0" are converted, as in Terraform."""
    if isinstance(value.data, bool):
        return value.data
    if value.data in ("true", "false", "1", "0"):
        return value.data in ("true", "1")
    raise _mismatch(value, "true or false")


def as_list(value: Value) -> list[Value]:
    """Return the elements of a list, a set or a tuple whose length is known."""
    if not isinstance(value.data, list):
        raise _mismatch(value, "a list")
    return value.data


def as_map(value: Value) -> dict[str, Value]:
    """Return the entries of a map or an object whose keys are all known."""
    data = with_outputs(value).data
    if not isinstance(data, dict):
        raise _mismatch(value, "a map")
    return data


def with_outputs(value: Value) -> Value:
    """Turn a reference to a module into an object of all its outputs. Return any other value unchanged."""
    known = value.data.known if isinstance(value.data, Unknown) else None
    if isinstance(known, Attributes) and known.names is not None:
        return Value({name: known.get(name) for name in known.names}, value.place)
    return value


def known_items(value: Value) -> tuple[list[Value], Unknown | None]:
    """Return the known elements of a list, and the Unknown that says why there may be more."""
    if isinstance(value.data, Unknown):
        return value.data.known if isinstance(value.data.known, list) else [], value.data
    return as_list(value), None


def known_entries(value: Value) -> tuple[dict[str, Value], Unknown | None]:
    """Return the known entries of a map, and the Unknown that says why there may be more."""
    value = with_outputs(value)
    if isinstance(value.data, Unknown):
        return value.data.known if isinstance(value.data.known, dict) else {}, value.data
    return as_map(value), None


def partly_known(known: list[Value] | dict[str, Value], rest: Unknown | None) -> Data:
    """Return the collection itself if `rest` is None. Otherwise return an Unknown with that known part."""
    return rest.with_known_part(known) if rest else known


def first_unknown(candidates: Iterable[object]) -> Unknown | None:
    """Return the first candidate that is an Unknown, or None if there is no such candidate."""
    for candidate in candidates:
        if isinstance(candidate, Unknown):
            return candidate
    return None


def require_known(values: Iterable[Value]) -> None:
    """Raise NotKnownError if any part of any of the values is unknown."""
    if unknown := first_unknown(value.unknown for value in values):
        raise NotKnownError(unknown)


def to_plain(value: Value) -> Any:
    """Return plain Python data, as in a plan: an unknown value is None, or is left out of its collection."""
    data = value.data.known if isinstance(value.data, Unknown) else value.data
    if isinstance(data, list):
        return [to_plain(item) for item in data]
    if isinstance(data, dict):
        return {key: to_plain(item) for key, item in data.items()}
    if isinstance(value.data, Unknown):
        return None
    if isinstance(data, Fraction):
        return float(data)
    return str(data) if isinstance(data, str) else data


def from_plain(data: Any, place: Place) -> Value:
    """Wrap plain Python data in Values at the given place. Values inside the data keep their own place."""
    if isinstance(data, Value):
        return data
    if isinstance(data, list):
        return Value(type(data)(from_plain(item, place) for item in data), place)
    if isinstance(data, dict):
        return Value(type(data)({key: from_plain(item, place) for key, item in data.items()}), place)
    if isinstance(data, Fraction) and data.denominator == 1:
        data = int(data)
    return Value(data, place)
