"""Gives the text of a chart's template and the values that the template sees, for tracing a field to its line."""

import re
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path

from msgspec import Struct

from taintwise.formats.documents import Document, dig
from taintwise.formats.remembered import remembered
from taintwise.formats.text import decode_leniently
from taintwise.model.origins import FieldPath, Origin, OriginKind
from taintwise.sources.helm.chart_files import BuiltChart
from taintwise.sources.helm.values import Values, keys_ending_in

_CALL = re.compile(r'\b(?:include|template)\s+"([^"]+)"')
_DEFINITION = re.compile(r'\{\{-?\s*define\s+"([^"]+)"')

Line = tuple[int, str]  # a line's number and text


class TemplateSection(Struct, frozen=True):
    """Consecutive lines of a template file."""

    file: str
    lines: list[Line]

    @property
    def text(self) -> str:
        return "\n".join(text for _, text in self.lines)

    def kind_lines(self, kind: str) -> list[Line]:
        """Return the lines that state this kind, such as `kind: Deployment`."""
        pattern = re.compile(rf"""kind:\s*["']?{re.escape(kind)}["']?\s*""")
        return [line for line in self.lines if line[1].startswith("kind:") and pattern.fullmatch(line[1])]

    def around(self, kind: str) -> "TemplateSection":
        """Return the YAML document that has this kind. Return the whole section unless there is exactly one."""
        kind_lines = self.kind_lines(kind)
        if len(kind_lines) != 1:
            return self
        kind_line_number = kind_lines[0][0]
        breaks = [number for number, text in self.lines if text.startswith("---")]
        start = max((number for number in breaks if number < kind_line_number), default=0)
        end = min((number for number in breaks if number > kind_line_number), default=self.lines[-1][0])
        return TemplateSection(self.file, [line for line in self.lines if start < line[0] <= end])


class _Layer(Struct, frozen=True):
    """One file or set of values that a template sees."""

    document: Document
    prefix: FieldPath  # where the template's .Values begins in it
    is_editable: bool


class ChartTemplate:
    """One template, with the values that it sees.

    `source` is the name in helm's `# Source:` comment, such as `parent/charts/child/templates/deployment.yaml`.
    """

    def __init__(self, top: BuiltChart, source: str, values: Values) -> None:
        steps = source.split("/")[1:]
        self._charts: list[BuiltChart | None] = [top]
        self._aliases: list[str] = []
        while steps[:1] == ["charts"] and steps[1:]:
            parent = self._charts[-1]
            self._charts.append(parent and parent.subcharts.get(steps[1]))
            self._aliases.append(steps[1])
            steps = steps[2:]
        owner = self._charts[-1]
        # A template can print a `# Source:` line of its own, so the path is never opened: only what helm got is used.
        self._content = owner.contents.get("/".join(steps)) if owner else None
        self.is_on_disk = self._content is not None
        self.file = _file_in(owner.chart.folder, "/".join(steps)) if owner and self.is_on_disk else top.chart.file
        self.is_editable = (owner if owner and self.is_on_disk else top).is_editable
        self.editable_file = self.file if self.is_editable else top.chart.file
        self._values = values

    def section_for(self, kind: str) -> TemplateSection:
        """Return the lines that make an object of this kind, or the whole template if that is not clear."""
        section = TemplateSection(self.file, [] if self._content is None else _numbered_lines(self._content))
        if not section.kind_lines(kind):
            # Some templates only call a named one, which has the whole object.
            called = (self._definitions.get(name) for name in dict.fromkeys(_CALL.findall(section.text)))
            makers = [definition for definition in called if definition and definition.kind_lines(kind)]
            section = makers[0] if len(makers) == 1 else section
        return section.around(kind)

    @cached_property
    def helpers(self) -> str:
        """Return the text of all named templates of the chart."""
        return "\n".join(definition.text for definition in self._definitions.values())

    @cached_property
    def _definitions(self) -> dict[str, TemplateSection]:
        """Return the named templates in files such as _helpers.tpl. Each is taken to end at the next `define`."""
        owner = self._charts[-1]
        if owner is None:
            return {}
        definitions = {}
        for name, content in sorted(owner.contents.items()):
            if not (name.startswith("templates/") and name.rpartition("/")[2].startswith("_")):
                continue
            file = owner.chart.folder / name
            lines: list[Line] = []
            for line in _numbered_lines(content):
                if start := _DEFINITION.search(line[1]):
                    lines = []
                    definitions[start[1]] = TemplateSection(str(file), lines)
                lines.append(line)
        return definitions

    @cached_property
    def _layers(self) -> list[_Layer]:
        """Return the layers of values, with the highest precedence first."""
        given = Document("", "", Origin(OriginKind.FILE, locator=self._values), None, self._values.merged)
        layers = [_Layer(given, tuple(self._aliases), is_editable=True)]
        for depth, built in enumerate(self._charts):
            if built:
                for document in reversed(built.chart.values):
                    layers.append(_Layer(document, tuple(self._aliases[depth:]), built.is_editable))
        return layers

    def values_like(self, field: str) -> Iterator[tuple[FieldPath, _Layer]]:
        """Yield each values key whose name ends in `field`, with the layer of values that sets the key.

        For example, `web.extraTolerations` matches `tolerations`. Only the layer with the highest precedence counts,
        and the key is left out if the user cannot edit that layer.
        """
        seen: set[FieldPath] = set()
        for layer in self._layers:
            for path in keys_ending_in(field, dig(layer.document.data, *layer.prefix)):
                if path not in seen and layer.is_editable:
                    yield path, layer
                seen.add(path)


@remembered
def _file_in(folder: Path, name: str) -> str:
    return str(folder / name)


@remembered
def _numbered_lines(content: bytes) -> list[Line]:
    return list(enumerate(re.split(r"\r?\n", decode_leniently(content)), 1))
