"""A Document is one object from any source, still undecoded."""

import re
from functools import cache
from typing import Any, TypeVar, cast

import msgspec

from taintwise.formats.limits import MAX_DEPTH, TOO_DEEP, depth_of
from taintwise.model.errors import InputError
from taintwise.model.origins import LIVE, FieldPath, FieldRef, Origin, dotted

Wire = TypeVar("Wire")

_PLAIN_HEADER = re.compile(rb'\{\s*"apiVersion":\s*"([\w./-]+)",\s*"kind":\s*"(\w+)"')
_BULK_VERSIONS = frozenset({"v1", "apps/v1", "batch/v1"})
_TYPE_NAMES = {"str": "a string", "int": "a whole number", "bool": "true or false", "object": "a mapping"}
_TYPE_NAMES |= {"array": "a list", "float": "a number", "null": "nothing"}


class _Header(msgspec.Struct, rename="camel"):
    api_version: Any = None
    kind: Any = None


@cache
def _decoder(wire_type: Any) -> "msgspec.json.Decoder[Any]":
    return msgspec.json.Decoder(wire_type, float_hook=lambda text: _as_sent(float(text)))


class Document:
    """`kind` is empty for anything that is not a Kubernetes object."""

    __slots__ = ("_data", "_json", "api_version", "group", "kind", "origin")

    def __init__(self, api_version: object, kind: object, origin: Origin, json: bytes | None, data: Any = None) -> None:
        self.api_version = api_version if isinstance(api_version, str) else ""
        self.group = self.api_version.rpartition("/")[0]
        self.kind = kind if isinstance(kind, str) else ""
        self.origin = origin
        self._json = json
        self._data = data

    @classmethod
    def of_data(cls, data: Any, origin: Origin = LIVE) -> "Document":
        header = data if isinstance(data, dict) else {}
        return cls(header.get("apiVersion"), header.get("kind"), origin, None, data)

    @classmethod
    def of_api(cls, json: bytes | msgspec.Raw, api_version: str, kind: str) -> "Document":
        """An object from an API server, whose lists leave out their items' kind."""
        return cls(api_version, kind, LIVE, bytes(json))

    @classmethod
    def of_json(cls, json: bytes, origin: Origin) -> "Document":
        if plain := _PLAIN_HEADER.match(json):
            return cls(plain[1].decode(), plain[2].decode(), origin, json)
        document = cls("", "", origin, json)
        header = document.typed(_Header) if json.startswith(b"{") else _Header()
        return cls(header.api_version, header.kind, origin, json)

    def as_item_of(self, list_version: str, list_kind: str) -> "Document":
        """The items of a typed list, such as a PodList from the raw API, do not state their kind."""
        if self.kind or list_kind in ("List", ""):
            return self
        return Document(list_version, list_kind.removesuffix("List"), self.origin, self._json, self._data)

    @property
    def has_uid(self) -> bool:
        """Whether it seems to come from an API server. It is told without decoding, since a dump has millions."""
        return b'"uid"' in self._json if self._json is not None else bool(dig(self._data, "metadata", "uid"))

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
        # The readers of the kinds that fill a dump go only so deep, and counting brackets spares most others the walk.
        is_suspect = self.api_version not in _BULK_VERSIONS and sum(map(self._json.count, b"{[")) > MAX_DEPTH
        if is_suspect and depth_of(data) > MAX_DEPTH:
            raise self.error(TOO_DEEP)
        return data

    def place(self, *path: str | int) -> FieldRef:
        return FieldRef(self.origin, path)

    def error(self, cause: str, path: FieldPath = ()) -> InputError:
        location = self.origin.locate(path)
        return InputError(cause, location.file, location.line, location.text)

    def typed(self, wire_type: type[Wire]) -> Wire:
        """Decode the fields that the type names. As for the API server, null is the same as absent."""
        try:
            if self._json is None:
                return msgspec.convert(self._data, wire_type)
            return cast(Wire, _decoder(cast(Any, wire_type)).decode(self._json))
        except (msgspec.DecodeError, UnicodeError, RecursionError):
            return self.convert(self.data, wire_type)

    def convert(self, data: object, wire_type: type[Wire], at: FieldPath = ()) -> Wire:
        """Decode a part of the object, which is at this path."""
        data = _as_sent(data)
        try:
            return msgspec.convert(data, wire_type)
        except msgspec.ValidationError as error:
            cause, path = explain_refusal(error, data)
            raise self.error(f"{dotted(at + path) or self.kind}: {cause}", at + path) from None


def explain_refusal(error: msgspec.ValidationError, data: object) -> tuple[str, FieldPath]:
    """msgspec's complaint in a manifest's terms, and the path of the field."""
    cause, _, where = str(error).partition(" - at `$")
    path: list[str | int] = []
    for name, index, any_key in re.findall(r"\.([^.\[`]+)|\[([0-9]+)\]|(\[\.\.\.\])", where):
        # msgspec does not say which key of a mapping, but ours all hold text or quantities.
        path.append(_odd_key(data) if any_key else name or int(index))
        data = dig(data, path[-1])
    if mismatch := re.fullmatch(r"Expected `(\w+)[^`]*`, got `(\w+)`", cause):
        wanted, found = (_TYPE_NAMES.get(name, name) for name in mismatch.groups())
        quoting = "; put it in quotes" if mismatch[1] == "str" and mismatch[2] in ("int", "float", "bool") else ""
        cause = f"expected {wanted}, found {'a boolean' if mismatch[2] == 'bool' else found}{quoting}"
    return cause[:1].lower() + cause[1:].replace("`", ""), tuple(path)


def _odd_key(data: object) -> str:
    items = data.items() if isinstance(data, dict) else ()
    return next((str(key) for key, value in items if not isinstance(value, str)), "")


def dig(data: Any, *path: str | int) -> Any:
    """The value at this path, or None."""
    for step in path:
        if isinstance(data, dict):
            data = data.get(step)
        elif isinstance(data, list) and isinstance(step, int) and step < len(data):
            data = data[step]
        else:
            return None
    return data


def _as_sent(data: object, depth: int = 0) -> object:
    """Without nulls, and with 3.0 as 3, which is how kubectl passes it on."""
    if depth > 32:  # no field that is read lies deeper
        return data
    if isinstance(data, dict):
        return {key: _as_sent(value, depth + 1) for key, value in data.items() if value is not None}
    if isinstance(data, list):
        return [{} if value is None else _as_sent(value, depth + 1) for value in data]
    return int(data) if isinstance(data, float) and data.is_integer() and abs(data) < 2**63 else data
