"""Terraform's functions for JSON, YAML, CSV, base64 and hashes.

Chart values are often built with `yamlencode` and decoded again later. Each value keeps its source line on that round
trip, and each unknown part stays unknown without affecting the rest. In the text, a made-up word called a *hole*
stands for each unknown part (see `terraform.text`).
"""

import base64
import csv
import hashlib
import io
import json
import re
import sys
from collections.abc import Callable
from decimal import Decimal
from fractions import Fraction
from typing import Any
from urllib.parse import quote_plus

import yaml

from taintwise.formats.yaml_reader import YamlList, YamlMap, read_yaml
from taintwise.model.errors import InputError
from taintwise.terraform.documents import USE_A_PLAN
from taintwise.terraform.json_syntax import parse_json
from taintwise.terraform.parser import parse_number
from taintwise.terraform.syntax import Expression, Place, TerraformFile
from taintwise.terraform.text import as_data, make_text, outline
from taintwise.terraform.values import (
    CHARACTERS_PER_UNIT,
    Data,
    EvaluationError,
    ListValue,
    NotKnownError,
    Text,
    Unknown,
    Value,
    as_string,
    check_size,
    from_plain,
    partly_known,
    with_outputs,
)

_HTML_SAFE = {ord(character): f"\\u{ord(character):04x}" for character in "<>&\u2028\u2029"}
_DATE = re.compile(r"[0-9]{4}-[0-9]{1,2}-[0-9]{1,2}(?:[Tt ].*)?")
_LONGEST_DOCUMENT = 100_000 * CHARACTERS_PER_UNIT
_YAML = "tag:yaml.org,2002:"


def _scalar(value: Value, holes: dict[str, Unknown]) -> tuple[str, bool]:
    """Return a scalar's text, and whether the scalar is a string. Add the text's holes to `holes`."""
    if isinstance(value.data, str | Unknown):
        text = outline(value)
        holes.update(text.holes)
        return str(text), True
    if value.data is None:
        return "null", False
    return as_string(value), False


def _encoded(content: str, holes: dict[str, Unknown], value: Value) -> Text | Unknown:
    """Return the encoded text with a link to the original value, so that decoding can return that value."""
    text = make_text(content, holes, (value.place,) * (content.count("\n") + 1))
    text.encodes = value
    return as_data(text)


def to_json(whole: Value) -> Text | Unknown:
    """Implement `jsonencode()`: sorted keys, no spaces, and HTML characters escaped as Go escapes them."""
    holes: dict[str, Unknown] = {}

    def written(value: Value) -> str:
        """Return the value as compact JSON with sorted keys."""
        data = with_outputs(value).data
        if isinstance(data, dict):
            entries = (f"{written(Value(key, value.place))}:{written(data[key])}" for key in sorted(data))
            return "{" + ",".join(entries) + "}"
        if isinstance(data, list):
            return "[" + ",".join(map(written, data)) + "]"
        text, is_string = _scalar(value, holes)
        return json.dumps(text, ensure_ascii=False).translate(_HTML_SAFE) if is_string else text

    return _encoded(written(whole), holes, whole)


def _to_yaml(whole: Value) -> Data:
    """Implement `yamlencode()`: sorted keys, and every string in quotes or in a block."""
    holes: dict[str, Unknown] = {}

    def node(value: Value) -> yaml.Node:
        """Return the value as a YAML node with sorted keys."""
        data = with_outputs(value).data
        if isinstance(data, dict):
            entries = [(node(Value(key, value.place)), node(data[key])) for key in sorted(data)]
            return yaml.MappingNode(f"{_YAML}map", entries)
        if isinstance(data, list):
            return yaml.SequenceNode(f"{_YAML}seq", list(map(node, data)))
        text, is_string = _scalar(value, holes)
        if is_string:
            return yaml.ScalarNode(f"{_YAML}str", text, style="|" if "\n" in text else '"')
        kind = {type(None): "null", bool: "bool", Fraction: "float"}.get(type(data), "int")
        return yaml.ScalarNode(f"{_YAML}{kind}", text)

    check_size(whole.size * 10)  # writing YAML is slow, so the size limit is ten times lower
    content = yaml.serialize(node(whole), Dumper=getattr(yaml, "CDumper", yaml.Dumper), allow_unicode=True)
    is_plain = not isinstance(whole.data, str | list | dict | Unknown) and not content.endswith("...\n")
    if is_plain:
        content += "...\n"  # Terraform ends a document that is only a number, a boolean or null with this marker
    return _encoded(content, holes, whole)


class _Decoder:
    """Turns the parsed YAML or JSON of a string into Values, with their source lines and their unknown parts."""

    def __init__(self, source: Value, as_terraform: bool) -> None:
        self.text = outline(source)
        self._places = self.text.places or (source.place,)
        self._as_terraform = as_terraform  # Terraform and kubectl read dates and numbers such as 010 differently
        self._size = 0
        if len(self.text) > _LONGEST_DOCUMENT:
            raise ValueError("too long")

    def place(self, line: int) -> Place:
        """Return where a line of the decoded string is written in the source."""
        return self._places[min(line, len(self._places)) - 1]

    def _hole_in(self, text: str) -> Unknown | None:
        """Return the Unknown of the first hole in the text, or None if the text has no hole."""
        for word, unknown in self.text.holes.items():
            if word in text:
                return unknown
        return None

    def value(self, data: Any, line: int, spelling: str = "") -> Value:
        """Convert parsed YAML into a Value. `spelling` is how a number or a boolean was written."""
        self._size += 1
        check_size(self._size)
        place = self.place(line)
        if isinstance(data, YamlMap):
            spellings = data.spellings or {}
            entries = {key: self.value(data[key], data.lines.get(key, line), spellings.get(key, "")) for key in data}
            return self._mapping(entries, place)
        if isinstance(data, YamlList):
            return Value([self.value(item, item_line) for item, item_line in zip(data, data.lines, strict=True)], place)
        if isinstance(data, str) and (unknown := self._hole_in(data)):
            return Value(unknown if data in self.text.holes else as_data(make_text(data, self.text.holes)), place)
        if self._as_terraform and isinstance(data, str) and _DATE.fullmatch(data):
            return Value(Unknown(f"yamldecode() rewrites {data} unless it is quoted; check a plan"), place)
        if self._as_terraform and re.match(r"[+-]?(0[0-9]+$|[0-9.]+_)", spelling):
            return Value(spelling if "_" in spelling else parse_number(spelling), place)
        if self._as_terraform and isinstance(data, float):
            # The YAML reader keeps only a float's 15 sure digits, and Terraform keeps all.
            if (exact := parse_number(spelling)) is not None:
                return Value(exact, place)
            if len(Decimal(str(data)).as_tuple().digits) > sys.float_info.dig:
                return Value(Unknown(f"yamldecode() gives a number with too many digits; {USE_A_PLAN}"), place)
        return from_plain(Fraction(str(data)) if isinstance(data, float) else data, place)

    def _mapping(self, entries: dict[str, Value], place: Place) -> Value:
        """Return a map of the entries. A key with a hole is left out, and makes the map partly unknown."""
        known = {}
        rest = None
        for key, value in entries.items():
            if unknown := self._hole_in(key):
                rest = rest or unknown
            else:
                known[key] = value
        return Value(partly_known(known, rest), place)

    def json(self, expression: Expression) -> Value:
        """Convert parsed JSON into a Value."""
        place = self.place(expression.place.line)
        if expression.form == "object":
            return self._mapping({key.detail: self.json(inner) for key, inner in expression.entries()}, place)
        if expression.form == "tuple":
            return Value(list(map(self.json, expression.parts)), place)
        return self.value(expression.detail, expression.place.line)


def yaml_documents(source: Value, as_terraform: bool = False) -> list[Value]:
    """Decode a YAML string into one Value for each document. Raise NotKnownError if it does not parse.

    Scalars are read as kubectl reads them, or with `as_terraform` as `yamldecode()` reads them.
    """
    decoder = _Decoder(source, as_terraform)
    if decoder.text.encodes:
        return [_untyped(decoder.text.encodes)]
    try:
        return [decoder.value(data, first_line) for data, first_line in read_yaml(str(decoder.text), "")]
    except InputError as error:  # Terraform's parser may accept what taintwise's parser refuses
        file, line = decoder.place(error.line or 1)
        cause = f"{file.name}:{line} cannot be decoded ({error.cause}); correct the text, or {USE_A_PLAN}"
        raise NotKnownError(next(iter(decoder.text.holes.values()), cause)) from None


def _untyped(value: Value) -> Value:
    """Return the value as decoding gives it back: maps become objects, and lists and sets become tuples."""
    data = value.data
    if isinstance(data, dict):
        return Value({key: _untyped(item) for key, item in data.items()}, value.place)
    return Value(list(map(_untyped, data)), value.place) if isinstance(data, list) else value


def _yamldecode(source: Value) -> Value:
    """Evaluate Terraform's `yamldecode`."""
    documents = yaml_documents(source, as_terraform=True)
    if len(documents) != 1:
        as_string(source)  # raises NotKnownError if there is a hole, which may stand for anything
        raise EvaluationError("yamldecode() needs exactly one document")
    return documents[0]


def _jsondecode(source: Value) -> Value:
    """Implement `jsondecode()`. Text that `jsonencode()` made gives back the original value, with its lines."""
    decoder = _Decoder(source, as_terraform=False)
    if decoder.text.encodes and not decoder.text.endswith("\n"):
        return _untyped(decoder.text.encodes)
    try:
        return decoder.json(parse_json(TerraformFile("", decoder.text)))
    except InputError:
        as_string(source)  # what stands in a hole might have made it valid
        raise EvaluationError("the argument of jsondecode() is not JSON") from None


def _csvdecode(source: Value) -> object:
    """Implement `csvdecode()`: return one object for each row, with the first row's cells as keys."""
    try:
        names, *rows = filter(None, csv.reader(io.StringIO(as_string(source)), strict=True))
    except csv.Error as error:
        raise EvaluationError("the argument of csvdecode() is not CSV") from error
    return ListValue(from_plain(dict(zip(names, row, strict=True)), source.place) for row in rows)


def _base64encode(source: Value) -> Data:
    """Implement `base64encode()`. A partly unknown string is kept, so that user data can still be read."""
    if isinstance(source.data, Unknown):
        return Unknown(source.data.cause, in_base64=source)
    return base64.b64encode(as_string(source).encode()).decode()


def _base64gzip(source: Value) -> Data:
    """Implement `base64gzip()`. The bytes depend on Go's compressor, so only the original string is known."""
    return Unknown("base64gzip() is known only to Terraform; check a plan", in_base64=source)


def _hash(name: str) -> Callable[[Value], str]:
    """Return the Terraform function for a hash algorithm, such as `sha256`."""
    return lambda source: hashlib.new(name, as_string(source).encode(), usedforsecurity=False).hexdigest()


FUNCTIONS: dict[str, Callable[..., object]] = {
    "base64decode": lambda source: base64.b64decode(as_string(source), validate=True).decode(),
    "base64encode": _base64encode,
    "base64gzip": _base64gzip,
    "csvdecode": _csvdecode,
    "jsondecode": _jsondecode,
    "jsonencode": to_json,
    "urlencode": lambda source: quote_plus(as_string(source)),
    "yamldecode": _yamldecode,
    "yamlencode": _to_yaml,
    **{name: _hash(name) for name in ("md5", "sha1", "sha256", "sha512")},
}
