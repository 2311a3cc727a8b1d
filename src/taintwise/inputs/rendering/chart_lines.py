"""Traces a rendered field back to the line of a chart that wrote it.

helm says only which template an object came from. A line is given where the evidence allows just one: the same
value in a values file, under a key that the template reads, or the same text in the template. Otherwise the answer
is the field above it, and in the end the top of the template.
"""

import re
from collections.abc import Iterator, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

from msgspec import Struct

from taintwise.inputs.files import is_file
from taintwise.inputs.formats.documents import Document, dig
from taintwise.inputs.rendering.charts import Chart
from taintwise.inputs.rendering.programs import source_documents
from taintwise.model.origins import FieldPath, Location, Origin, dotted

_REFERENCE = re.compile(r"\.Values((?:\.\w+)+)")
_PASSED_THROUGH = ("tolerations", "nodeSelector", "affinity", "topologySpreadConstraints")
_Line = tuple[int, str]


class _Layer(Struct, frozen=True):
    document: Document
    prefix: FieldPath  # where the template's .Values begins in it


class ChartTemplate:
    """One template, with the values that it sees. `source` is as helm names it: parent/charts/child/templates/x."""

    def __init__(self, top: Chart, source: str, values: Sequence[str], set_values: Sequence[str]) -> None:
        steps = source.split("/")[1:]
        self._charts: list[Chart | None] = [top]
        self._aliases: list[str] = []
        while steps[:1] == ["charts"] and steps[1:]:
            parent = self._charts[-1]
            self._charts.append(parent and parent.subchart(steps[1]))
            self._aliases.append(steps[1])
            steps = steps[2:]
        own = self._charts[-1]
        self.is_on_disk = own is not None and is_file(own.folder.joinpath(*steps))
        self.file = str(own.folder.joinpath(*steps)) if own and self.is_on_disk else top.file
        self._values, self._assignments = values, ",".join(set_values)

    @cached_property
    def lines(self) -> list[_Line]:
        return list(enumerate(_text(Path(self.file)).split("\n"), 1)) if self.is_on_disk else []

    @cached_property
    def helpers(self) -> str:
        own = self._charts[-1]
        return "\n".join(map(_text, own.folder.glob("templates/**/_*"))) if own else ""

    @cached_property
    def _layers(self) -> list[_Layer]:
        """The one that wins comes first."""
        files = [(Path(file), 0) for file in reversed(self._values)]
        files += [(chart.folder / "values.yaml", depth) for depth, chart in enumerate(self._charts) if chart]
        return [
            _Layer(document, tuple(self._aliases[depth:]))
            for file, depth in files
            for document in reversed(source_documents(file))
        ]

    def values_like(self, field: str) -> Iterator[tuple[FieldPath, _Layer]]:
        """Each value in force whose key is like this field's name, with the file that sets it."""
        seen: set[FieldPath] = set()
        for layer in self._layers:
            for path in _keys_like(field.lower(), dig(layer.document.data, *layer.prefix), ()):
                if path not in seen and dotted((*self._aliases, *path)) not in self._assignments:
                    yield path, layer
                seen.add(path)


def _text(file: Path) -> str:
    try:
        return file.read_text(encoding="utf-8-sig", errors="replace")
    except OSError:
        return ""


def _keys_like(name: str, data: object, path: FieldPath) -> Iterator[FieldPath]:
    for key, value in data.items() if isinstance(data, dict) else ():
        if key.lower().endswith(name):
            yield (*path, key)
        else:
            yield from _keys_like(name, value, (*path, key))


class ChartLocator:
    def __init__(self, template: ChartTemplate, kind: str, data: Any, output: Origin) -> None:
        self._template, self._kind, self._data, self._output = template, kind, data, output

    def locate(self, path: FieldPath) -> Location:
        while path and dig(self._data, *path) is None:
            path = path[:-1]
        for depth in range(len(path), 0, -1):
            candidates = {*self._in_values(path[:depth]), *self._in_template(path[:depth])}
            if len(candidates) == 1:
                return candidates.pop()
        number, text = self._kind_lines[0] if len(self._kind_lines) == 1 else (1, "")
        return Location(self._template.file, number, text.strip())

    @cached_property
    def _kind_lines(self) -> list[_Line]:
        pattern = re.compile(rf"""kind:\s*["']?{re.escape(self._kind)}["']?\s*""")
        return [line for line in self._template.lines if pattern.fullmatch(line[1])]

    @cached_property
    def _section(self) -> list[_Line]:
        """The part of the template that makes this object, if that is plain; else all of it."""
        lines = self._template.lines
        if len(self._kind_lines) != 1:
            return lines
        own = self._kind_lines[0][0]
        breaks = [number for number, text in lines if text.startswith("---")]
        start = max((number for number in breaks if number < own), default=0)
        return lines[start : min((number for number in breaks if number > own), default=len(lines))]

    def _in_values(self, path: FieldPath) -> list[Location]:
        at = next((depth for depth, step in enumerate(path) if step in _PASSED_THROUGH), None)
        if at is None:
            return []
        rendered, below = dig(self._data, *path[: at + 1]), path[at + 1 :]
        matches = [
            (key, layer.document.origin.locate((*layer.prefix, *key, *inner)))
            for key, layer in self._template.values_like(str(path[at]))
            if (inner := _counterpart(rendered, below, dig(layer.document.data, *layer.prefix, *key))) is not None
        ]
        if not self._template.is_on_disk:  # a packed subchart, whose references cannot be seen
            return [location for _, location in matches]
        own = _references("\n".join(text for _, text in self._section))
        if exact := [location for key, location in matches if key in own]:
            return exact
        # It may be reached through `with`, or through a helper.
        if any(str(each[-1]).lower().endswith(str(path[at]).lower()) for each in own) or self._is_literal(
            path[: at + 1]
        ):
            return []
        indirect = own | _references(self._template.helpers)
        return [location for key, location in matches if any(key[: len(each)] == each for each in indirect)]

    def _is_literal(self, path: FieldPath) -> bool:
        """Whether the template spells out what comes first under this field."""
        value = dig(self._data, *path)
        return isinstance(value, list) and bool(self._in_template((*path, 0)))

    def _in_template(self, path: FieldPath) -> list[Location]:
        """A field is found below its parent's line, so that the same words elsewhere are not taken for it."""
        candidates = self._lines_of(path)
        return [Location(self._template.file, number, text.strip()) for number, text in candidates]

    def _lines_of(self, path: FieldPath) -> list[_Line]:
        entry_at = next((depth for depth, step in enumerate(path) if isinstance(step, int)), None)
        if entry_at is None:
            parents = [str(step) for step in path]
            return [line for line in self._section if _key_of(line[1]) == path[-1] and self._keys_to(line) == parents]
        entry = path[: entry_at + 1]
        fields = dig(self._data, *entry)
        wanted = {self._output.locate((*entry, key)).text for key in (fields if isinstance(fields, dict) else [""])}
        own = self._output.locate(path).text
        return [
            line
            for parent in self._lines_of(entry[:-1])
            for lines in self._entries_under(parent)
            if {text.strip() for _, text in lines} >= wanted
            and (len(lines) == len(wanted) or entry[-2] != "tolerations")
            for line in lines
            if line[1].strip() == own
        ]

    def _keys_to(self, line: _Line) -> list[str]:
        """The keys that lead to this line, going by indentation."""
        keys, indent = [_key_of(line[1])], _indent(line[1])
        for number, text in reversed(self._section):
            if number < line[0] and _is_yaml(text) and _indent(text) < indent:
                keys.append(_key_of(text))
                indent = _indent(text)
        return keys[::-1]

    def _entries_under(self, parent: _Line) -> list[list[_Line]]:
        entries: list[list[_Line]] = []
        for line in (each for each in self._section if each[0] > parent[0] and _is_yaml(each[1])):
            is_dash, indent = line[1].lstrip().startswith("-"), _indent(line[1])
            if indent < _indent(parent[1]) + (not is_dash):
                break
            if not entries or (is_dash and indent <= _indent(entries[0][0][1])):
                entries.append([])
            entries[-1].append(line)
        return entries


def _counterpart(rendered: Any, below: FieldPath, value: Any) -> FieldPath | None:
    """Where, in a value, the rendered field's part stands. A template may put entries of its own before it."""
    if value == rendered:
        return below
    if below and isinstance(rendered, list) and isinstance(value, list):
        entry = dig(rendered, below[0])
        return (value.index(entry), *below[1:]) if value.count(entry) == rendered.count(entry) == 1 else None
    return None


def _references(text: str) -> set[FieldPath]:
    return {tuple(found.split(".")[1:]) for found in _REFERENCE.findall(text)}


def _is_yaml(text: str) -> bool:
    return bool(text.strip()) and not text.lstrip().startswith(("#", "{{", "---"))


def _key_of(text: str) -> str:
    return text.strip().partition(":")[0].strip("\"'")


def _indent(text: str) -> int:
    return len(text) - len(text.lstrip(" "))
