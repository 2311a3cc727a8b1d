"""Traces a rendered field back to the line of a chart that wrote it.

helm says only which template an object came from. A line is given where the evidence allows just one: the same
value in a values file, under a key that the template reads, or the same text in the template. Otherwise the answer
is the field above it, and in the end the top of the template.
"""

import re
from functools import cached_property
from typing import Any

from taintwise.formats.documents import dig
from taintwise.model.origins import FieldPath, Location, Origin
from taintwise.sources.helm.chart_templates import ChartTemplate, Line, TemplateSection

_REFERENCE = re.compile(r"\.Values((?:\.\w+)+)")
# The placement fields, which charts usually copy from their values unchanged.
PLACEMENT_FIELDS = ("tolerations", "nodeSelector", "affinity", "topologySpreadConstraints")


class HelmSourceMap:
    """Locates the fields of one rendered object in its chart. `output` locates them in helm's output."""

    def __init__(self, template: ChartTemplate, kind: str, data: Any, output: Origin) -> None:
        self._template, self._kind, self._data, self._output = template, kind, data, output
        self._locations: dict[FieldPath, Location] = {}

    def locate(self, path: FieldPath) -> Location:
        """Return the line that wrote the field, or the nearest parent field for which only one line is possible."""
        if path not in self._locations:
            self._locations[path] = self._find(path)
        return self._locations[path]

    def _find(self, path: FieldPath) -> Location:
        if not self._template.is_editable:
            return next(iter(self._in_values(path)), Location(self._template.editable_file, 1))
        while path and dig(self._data, *path) is None:
            path = path[:-1]
        for depth in range(len(path), 0, -1):
            candidates = set(self._in_values(path[:depth]))
            # A list entry may come from the values or from the template. A whole field in the values comes from there.
            if len(candidates) != 1 or any(isinstance(step, int) for step in path[:depth]):
                candidates.update(map(self._location_of, self._lines_of(path[:depth])))
            if len(candidates) == 1:
                return candidates.pop()
        starts = self._section.kind_lines(self._kind)
        return self._location_of(starts[0]) if len(starts) == 1 else Location(self._template.file, 1)

    def _location_of(self, line: Line) -> Location:
        return Location(self._section.file, line[0], line[1].strip())

    @cached_property
    def _section(self) -> TemplateSection:
        return self._template.section_for(self._kind)

    def _in_values(self, path: FieldPath) -> list[Location]:
        """Return the lines of values files that could have given this placement field."""
        depth = placement_depth(path)
        if depth is None:
            return []
        rendered = dig(self._data, *path[: depth + 1])
        below = path[depth + 1 :]
        matches = []
        for key, layer in self._template.values_like(str(path[depth])):
            inner = path_in_value(rendered, below, dig(layer.document.data, *layer.prefix, *key))
            if inner is None:
                continue
            location = layer.document.origin.locate((*layer.prefix, *key, *inner))
            if location.file:  # a value from --set has no file
                matches.append((key, location))
        if not self._template.is_on_disk:  # a packed subchart, whose references cannot be seen
            return [location for _, location in matches]
        referenced_keys = _references(self._section.text)
        if exact := [location for key, location in matches if key in referenced_keys]:
            return exact
        reads_another = any(
            str(reference[-1]).lower().endswith(str(path[depth]).lower()) for reference in referenced_keys
        )
        if reads_another or self._is_literal(path[: depth + 1]):
            return []
        # The template may reach the key through `with`, or through a named template.
        indirect = referenced_keys | _references(self._template.helpers)
        locations = []
        for key, location in matches:
            if any(key[: len(reference)] == reference for reference in indirect):
                locations.append(location)
        return locations

    def _is_literal(self, path: FieldPath) -> bool:
        """Return whether the template itself writes the first entry of this list."""
        value = dig(self._data, *path)
        return isinstance(value, list) and bool(self._lines_of((*path, 0)))

    def _lines_of(self, path: FieldPath) -> list[Line]:
        """Return the template lines that spell out this field. The parents must match too, and not only the text."""
        list_depths = [depth for depth, step in enumerate(path) if isinstance(step, int)]
        if not list_depths:
            keys = [str(step) for step in path]
            named = [line for line in self._section.lines if _key_of(line[1]) == path[-1]]
            return [line for line in named if self._keys_to(line) == keys]
        # A list entry has no key, so it is recognised by the text of its fields in helm's output.
        entry = path[: list_depths[0] + 1]
        fields = dig(self._data, *entry)
        field_names = list(fields) if isinstance(fields, dict) else [""]
        wanted_texts = {self._output.locate((*entry, name)).text for name in field_names}
        field_text = self._output.locate(path).text
        matches = []
        for parent in self._lines_of(entry[:-1]):
            for lines in self._entries_under(parent):
                if not wanted_texts <= {text.strip() for _, text in lines}:
                    continue
                # A toleration with an extra field is a different toleration.
                if len(lines) != len(wanted_texts) and entry[-2] == "tolerations":
                    continue
                matches += [line for line in lines if line[1].strip() == field_text]
        return matches

    def _keys_to(self, line: Line) -> list[str]:
        """Return the keys that lead to this line, judging by indentation."""
        keys, indent = [_key_of(line[1])], _indent(line[1])
        for number, text in reversed(self._section.lines):
            if number < line[0] and _is_yaml(text) and _indent(text) < indent:
                keys.append(_key_of(text))
                indent = _indent(text)
        return keys[::-1]

    def _entries_under(self, parent: Line) -> list[list[Line]]:
        """Return the entries of the list below a key's line, each as its lines."""
        entries: list[list[Line]] = []
        for line in self._section.lines:
            if line[0] <= parent[0] or not _is_yaml(line[1]):
                continue
            is_dash = line[1].lstrip().startswith("-")
            indent = _indent(line[1])
            # YAML allows a dash at the same indentation as the list's key.
            least_indent = _indent(parent[1]) if is_dash else _indent(parent[1]) + 1
            if indent < least_indent:
                break
            if not entries or (is_dash and indent <= _indent(entries[0][0][1])):
                entries.append([])
            entries[-1].append(line)
        return entries


def placement_depth(path: FieldPath) -> int | None:
    """Return the position in the path of the first of PLACEMENT_FIELDS, such as `tolerations`, or None."""
    for depth, step in enumerate(path):
        if step in PLACEMENT_FIELDS:
            return depth
    return None


def path_in_value(rendered: Any, below: FieldPath, value: Any) -> FieldPath | None:
    """Translate a path inside a rendered field to the same place in a Helm value. Return None if they differ.

    A template may put its own entries first, so entry 2 of a rendered list may be entry 0 of the value.

    `rendered` is the content of the rendered field, and `below` is the path inside that content.
    """
    if value == rendered:
        return below
    if below and isinstance(rendered, list) and isinstance(value, list):
        entry = dig(rendered, below[0])
        return (value.index(entry), *below[1:]) if value.count(entry) == rendered.count(entry) == 1 else None
    return None


def _references(text: str) -> set[FieldPath]:
    """Return the values keys that a template reads, such as `("web", "tolerations")` for `.Values.web.tolerations`."""
    return {tuple(reference.split(".")[1:]) for reference in _REFERENCE.findall(text)}


def _is_yaml(text: str) -> bool:
    """Return whether a template line is YAML content, and not blank, a comment, a directive or a separator."""
    return bool(text.strip()) and not text.lstrip().startswith(("#", "{{", "---"))


def _key_of(text: str) -> str:
    """Return the YAML key on a line: `tolerations` for `  tolerations: []`."""
    return text.strip().partition(":")[0].strip("\"'")


def _indent(text: str) -> int:
    return len(text) - len(text.lstrip(" "))
