"""Large YAML, cut by its layout into objects that are decoded one at a time, so that it is never whole in memory."""

import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from msgspec import Struct

from taintwise.formats.buffers import Buffer, ForwardReader
from taintwise.formats.documents import Document, dig
from taintwise.formats.read_ahead import map_ahead
from taintwise.formats.text import content_start, decode_text
from taintwise.formats.yaml_documents import flattened
from taintwise.formats.yaml_reader import SourceLines, YamlLocator, read_yaml
from taintwise.formats.yaml_to_json import to_json
from taintwise.model.origins import FieldPath, Location, Origin, OriginKind

_SEPARATOR = re.compile(rb"---(?:\s|\Z)")
_PREAMBLE = re.compile(rb"(?:---(?=[ \r]*\n| +#))?(?:[ \r]*+(?:#.*+)?\n)*+")
_ITEMS = re.compile(rb"items:[ \r]*\n(?=( *)- )")


class _Part(NamedTuple):
    """A document, or an item of a List."""

    start: int
    end: int
    line: int
    document: int
    path: FieldPath = ()
    list_type: tuple[str, str] = ("", "List")  # the List's apiVersion and kind


class _PartLocator(Struct, eq=False, gc=False):
    """It reads the part again, with its lines, only when one is asked for."""

    file: str
    text: bytes
    part: _Part

    def read(self) -> YamlLocator:
        text, first = decode_text(self.text, self.file), self.part.line
        nothing: tuple[Any, int] = (None, first)
        value, line = next(read_yaml(text, self.file, first, has_aliases=False), nothing)
        if self.part.path:
            value, line = value[0], value.lines[0]
        return YamlLocator(SourceLines(self.file, text, first), value, line)

    def locate(self, path: FieldPath) -> Location:
        return self.read().locate(path)


def dump_documents(buffer: Buffer, file: str, kind: OriginKind) -> Iterator[Document]:
    """As `yaml_documents`, but it also raises where the parts cannot be read apart, as when they share an anchor."""
    parts, reader = list(_Layout(buffer, file).parts()), ForwardReader(buffer)
    converted = map_ahead(lambda part: to_json(reader.between(part.start, part.end), is_item=bool(part.path)), parts)
    for part, json in zip(parts, converted, strict=True):
        locator = _PartLocator(file, reader.between(part.start, part.end), part)
        origin = Origin(kind, file, part.line, part.document, part.path, locator)
        if json and not (document := Document.of_json(json, origin)).kind.endswith("List"):
            yield document.as_item_of(*part.list_type)
        else:
            documents = flattened(locator.read(), kind, part.document, part.path)
            yield from (each.as_item_of(*part.list_type) for each in documents)


class _Layout(ForwardReader):
    def __init__(self, buffer: Buffer, file: str) -> None:
        super().__init__(buffer)
        self._file = file
        self._at = content_start(buffer)

    def parts(self) -> Iterator[_Part]:
        buffer, index = self._buffer, 0
        while self._at < len(buffer):
            start, preamble = self._at, _PREAMBLE.match(buffer, self._at)
            self._at = preamble.end() if preamble else start
            is_empty = self._at > start and _SEPARATOR.match(buffer, self._at)
            if not is_empty:
                yield from self._document(index)
            index += not is_empty or bool(_SEPARATOR.match(buffer, start))

    def _document(self, index: int) -> list[_Part]:
        buffer, start, line = self._buffer, self._at, self.line_at(self._at)
        items: list[tuple[int, int, int]] = []
        while self._at < len(buffer) and (self._at == start or not _SEPARATOR.match(buffer, self._at)):
            if not items and (key := _ITEMS.match(buffer, self._at)):
                self._at = key.end()
                items = list(self._entries(len(key[1])))
            else:
                self._skip_block(_line_indented_at_most(0))
        if items:
            outline = decode_text(buffer[start : items[0][0]] + buffer[items[-1][1] : self._at], self._file)
            header = next(read_yaml(outline, self._file, has_aliases=False))[0]
            list_type = str(dig(header, "apiVersion") or ""), str(dig(header, "kind") or "")
            if list_type[1].endswith("List") and header["items"] is None:
                return [_Part(*span, index, ("items", at), list_type) for at, span in enumerate(items)]
            if list_type[0] and not list_type[1]:  # it was cut short, and its start is enough to tell
                return [_Part(start, items[0][0], line, index)]
        return [_Part(start, self._at, line, index)]

    def _entries(self, indent: int) -> Iterator[tuple[int, int, int]]:
        dash, boundary = re.compile(rb" {%d}-\s" % indent), _line_indented_at_most(indent)
        while dash.match(self._buffer, start := self._at):
            self._skip_block(boundary)
            yield start, self._at, self.line_at(start)

    def _skip_block(self, boundary: re.Pattern[bytes]) -> None:
        found = boundary.search(self._buffer, self._at)
        self._at = found.end() if found else len(self._buffer)


def _line_indented_at_most(indent: int) -> re.Pattern[bytes]:
    return re.compile(rb"\n(?=%s[^ \r\n#])" % (b" {0,%d}" % indent if indent else b""))
