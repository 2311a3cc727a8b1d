"""The Document class: one object from any source, which is not decoded yet.

A Document holds either raw JSON or Python data. A reader calls `typed` with a *wire type*, a msgspec Struct that names
only the fields that the reader needs. For JSON, msgspec skips all other fields without building them, which is what
makes a large cluster fast to load. The Document's `origin` gives the file and line of any field.
"""

import re
from functools import cache
from typing import Any, TypeVar, cast

import msgspec

from taintwise.formats.json_repeated_keys import repeated_json_keys
from taintwise.formats.limits import MAX_DEPTH, TOO_DEEP, depth_of
from taintwise.model.errors import InputError
from taintwise.model.origins import LIVE, FieldPath, FieldRef, Origin, format_field_path

Wire = TypeVar("Wire")

_PLAIN_HEADER = re.compile(rb'\{\s*"apiVersion":\s*"([\w./-]+)",\s*"kind":\s*"(\w+)"')
_PLACEMENT_WORD = re.compile(rb'(?:olerations|aints|odeSelector|odeAffinity)"')
_BULK_VERSIONS = frozenset({"v1", "apps/v1", "batch/v1"})
_TYPE_NAMES = {"str": "a string", "int": "a whole number", "bool": "true or false", "object": "a mapping"}
_TYPE_NAMES |= {"array": "a list", "float": "a number", "null": "nothing"}


class _Header(msgspec.Struct, rename="camel"):
    """The two fields that identify an object's type."""

    api_version: Any = None
    kind: Any = None


@cache
def _decoder(wire_type: Any) -> "msgspec.json.Decoder[Any]":
    """Return a cached JSON decoder for a wire type."""
    return msgspec.json.Decoder(wire_type, float_hook=lambda text: _as_sent(float(text)))


class Document:
    """One object with its origin. `kind` is empty for anything that is not a Kubernetes object."""

    __slots__ = ("_data", "_json", "_repeated_keys", "api_version", "group", "kind", "origin")

    def __init__(self, api_version: object, kind: object, origin: Origin, json: bytes | None, data: Any = None) -> None:
        self.api_version = api_version if isinstance(api_version, str) else ""
        self.group = self.api_version.rpartition("/")[0]
        self.kind = kind if isinstance(kind, str) else ""
        self.origin = origin
        self._json = json
        self._data = data
        self._repeated_keys: tuple[tuple[FieldPath, Any, Any], ...] = ()  # set by `with_data`

    @classmethod
    def of_data(cls, data: Any, origin: Origin = LIVE) -> "Document":
        """Return the Document for an object that is already dicts and lists."""
        header = data if isinstance(data, dict) else {}
        return cls(header.get("apiVersion"), header.get("kind"), origin, None, data)

    @classmethod
    def of_api(cls, json: bytes | msgspec.Raw, api_version: str, kind: str) -> "Document":
        """Return the Document for an object from an API server. The items of its lists do not state their kind."""
        return cls(api_version, kind, LIVE, bytes(json))

    @classmethod
    def of_json(cls, json: bytes, origin: Origin) -> "Document":
        """Return the Document for an object in JSON. Only `apiVersion` and `kind` are decoded."""
        # kubectl prints these two fields first, so a regular expression usually finds them without any decoding.
        if plain := _PLAIN_HEADER.match(json):
            return cls(plain[1].decode(), plain[2].decode(), origin, json)
        document = cls("", "", origin, json)
        header = document.typed(_Header) if json.startswith(b"{") else _Header()
        return cls(header.api_version, header.kind, origin, json)

    def with_data(self, data: Any, origin: Origin | None = None) -> "Document":
        """Return a copy with edited data, for example with a namespace added, and optionally with another origin.

        The copy remembers the keys that the source text repeats, which the edited data no longer shows.
        """
        copy = Document(self.api_version, self.kind, origin or self.origin, None, data)
        copy._repeated_keys = self.repeated_keys
        return copy

    def with_origin(self, origin: Origin) -> "Document":
        """Return a copy with another origin. The copy remembers the keys that the source text repeats."""
        return self.with_data(self.data, origin)

    def as_item_of(self, list_version: str, list_kind: str) -> "Document":
        """Return the Document with the kind that its list implies. For example, the items of a PodList are Pods."""
        if self.kind or list_kind in ("List", ""):
            return self
        return Document(list_version, list_kind.removesuffix("List"), self.origin, self._json, self._data)

    @property
    def has_uid(self) -> bool:
        """Whether the object seems to come from an API server. JSON is only searched, because decoding is slow."""
        return b'"uid"' in self._json if self._json is not None else bool(dig(self._data, "metadata", "uid"))

    def may_contain(self, *words: bytes) -> bool:
        """Return False if no key or string has any of these lower-case words, in any letter case.

        This is many times faster than walking through `data`, so call it before a search that usually finds nothing.
        """
        try:
            text = msgspec.json.encode(self.data).lower()
        except (TypeError, ValueError, OverflowError):  # JSON cannot hold some value, such as one from Terraform
            return True
        return any(word in text for word in words)

    @property
    def data(self) -> Any:
        """The whole object as dicts and lists. Prefer `typed`, which builds only what is asked for."""
        if self._json is None:
            return self._data
        try:
            data = _decoder(Any).decode(self._json)
        except (msgspec.DecodeError, UnicodeError) as error:
            cause = "a string is not UTF-8; save the file as UTF-8" if isinstance(error, UnicodeError) else error
            raise self.error(f"not JSON: {cause}") from None
        except RecursionError:
            raise self.error(TOO_DEEP) from None
        # Measuring the depth is slow. Skip it for the common kinds in a dump, whose readers stop at a fixed depth,
        # and for objects with too few brackets to be too deep.
        is_suspect = self.api_version not in _BULK_VERSIONS and sum(map(self._json.count, b"{[")) > MAX_DEPTH
        if is_suspect and depth_of(data) > MAX_DEPTH:
            raise self.error(TOO_DEEP)
        return data

    @property
    def repeated_keys(self) -> tuple[tuple[FieldPath, Any, Any], ...]:
        """The path, the discarded value and the kept value of each repeated key."""
        if self._json is None:
            return self._repeated_keys or getattr(self._data, "repeated_keys", ())
        # An API server never repeats a key, and parsing each object of a large dump again would be slow.
        if self.origin is LIVE or self.has_uid or not _PLACEMENT_WORD.search(self._json):
            return ()
        return repeated_json_keys(self._json)

    def place(self, *path: str | int) -> FieldRef:
        """Return a reference to a field. Its line is looked up only if a report needs the line."""
        return FieldRef(self.origin, path)

    def error(self, cause: str, path: FieldPath = ()) -> InputError:
        """Return an InputError that points to a field of this object."""
        location = self.origin.locate(path)
        return InputError(cause, location.file, location.line, location.text)

    def typed(self, wire_type: type[Wire]) -> Wire:
        """Decode the fields that the wire type names. As in the API server, null is the same as absent.

        Raise InputError, with the field's file and line, if a field has the wrong type.
        """
        try:
            if self._json is None:
                return msgspec.convert(self._data, wire_type)
            return cast(Wire, _decoder(cast(Any, wire_type)).decode(self._json))
        except (msgspec.DecodeError, UnicodeError, RecursionError):
            # The slow path removes nulls, and names the faulty field if the object is really invalid.
            return self.convert(self.data, wire_type)

    def convert(self, data: object, wire_type: type[Wire], at: FieldPath = ()) -> Wire:
        """Decode a part of the object as `wire_type`, or raise InputError. `at` is the path of that part."""
        data = _as_sent(data)
        try:
            return msgspec.convert(data, wire_type)
        except msgspec.ValidationError as error:
            cause, path = explain_validation_error(error, data)
            raise self.error(f"{format_field_path(at + path) or self.kind}: {cause}", at + path) from None


def explain_validation_error(error: msgspec.ValidationError, data: object) -> tuple[str, FieldPath]:
    """Reword a msgspec error for the author of a manifest. Return the message and the path of the field."""
    cause, _, where = str(error).partition(" - at `$")
    path: list[str | int] = []
    for name, index, any_key in re.findall(r"\.([^.\[`]+)|\[([0-9]+)\]|(\[\.\.\.\])", where):
        if any_key:
            # msgspec writes `[...]` in place of a mapping's key. The mappings in wire types hold text or quantities.
            path.append(_first_key_without_text(data))
        else:
            path.append(name or int(index))
        data = dig(data, path[-1])
    if mismatch := re.fullmatch(r"Expected `(\w+)[^`]*`, got `(\w+)`", cause):
        expected, actual = mismatch.groups()
        actual_name = "a boolean" if actual == "bool" else _TYPE_NAMES.get(actual, actual)
        cause = f"expected {_TYPE_NAMES.get(expected, expected)}, found {actual_name}"
        if expected == "str" and actual in ("int", "float", "bool"):
            cause += "; put it in quotes"
    return cause[:1].lower() + cause[1:].replace("`", ""), tuple(path)


def _first_key_without_text(data: object) -> str:
    """Return the first key of a mapping whose value is not a string, or "" if there is no such key."""
    if isinstance(data, dict):
        for key, value in data.items():
            if not isinstance(value, str):
                return str(key)
    return ""


def dig(data: Any, *path: str | int) -> Any:
    """Return the value at a path, as in `dig(pod, "spec", "containers", 0)`. Return None if any step is missing."""
    for step in path:
        if isinstance(data, dict):
            data = data.get(step)
        elif isinstance(data, list) and isinstance(step, int) and step < len(data):
            data = data[step]
        else:
            return None
    return data


def _as_sent(data: object, depth: int = 0) -> object:
    """Return the data as kubectl would send it to the API server: without nulls, and with 3.0 as 3."""
    if depth > 32:  # no field that is read lies deeper
        return data
    if isinstance(data, dict):
        return {key: _as_sent(value, depth + 1) for key, value in data.items() if value is not None}
    if isinstance(data, list):
        return [{} if value is None else _as_sent(value, depth + 1) for value in data]
    return int(data) if isinstance(data, float) and data.is_integer() and abs(data) < 2**63 else data
