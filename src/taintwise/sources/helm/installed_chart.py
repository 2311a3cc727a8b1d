"""Pairs a chart with its values. The pair can be rendered again with other values, to learn what a value does."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cache
from typing import Any

from msgspec.structs import replace

from taintwise.formats.documents import Document, dig
from taintwise.model.errors import InputError
from taintwise.model.origins import FieldPath, FieldRef, Location, Origin, OriginKind
from taintwise.sources.helm.chart_files import BuiltChart
from taintwise.sources.helm.chart_templates import ChartTemplate
from taintwise.sources.helm.source_map import HelmSourceMap, path_in_value, placement_depth
from taintwise.sources.helm.template import HelmOptions, documents_with_sources, hook_events, run_helm_template
from taintwise.sources.helm.values import Values, keys_ending_in
from taintwise.sources.kustomize.build import apply_post_renderer, as_yaml_stream
from taintwise.sources.rendering.programs import Programs, inline_documents
from taintwise.sources.rendering.redaction import PROBE_KEY, PROBE_PREFIX

ObjectName = tuple[str, str]  # a kind and a name


@dataclass(eq=False)
class InstalledChart:
    """A chart with the values and options of one release."""

    programs: Programs
    built: BuiltChart
    values: Values
    options: HelmOptions
    values_place: FieldRef | None = None  # where a release gives its values; None for a chart that stands by itself
    post_renderers: Sequence[Document] = ()  # each with Kustomize's `patches` and `images`
    reached: dict[FieldPath, set[ObjectName]] = field(default_factory=dict)  # what `probe` has learnt

    def documents(self, values: Values | None = None) -> list[Document]:
        """Render the chart and apply the post-renderers. `values` replaces the release's values if given."""
        values = values or self.values
        text = run_helm_template(self.programs, self.built, values, self.options)
        documents = list(self._traced(text, values))
        hooks: list[Document] = []
        if self.post_renderers and not self.options.post_renders_hooks:
            hooks = [document for document in documents if hook_events(document)]
            documents = [document for document in documents if not hook_events(document)]
            text = as_yaml_stream(documents).decode()
        for fields in self.post_renderers if documents else ():
            documents = apply_post_renderer(self.programs, text, documents, fields)
            text = as_yaml_stream(documents).decode()
            documents = [self._retraced(document) for document in documents]
        return documents + hooks

    def probe(self, keys: Iterable[FieldPath]) -> dict[FieldPath, set[ObjectName]] | None:
        """Return, for each values key, the objects that tolerations under that key reach. Return None if helm fails.

        The chart is rendered once, with a different marker toleration added to each key's list.

        A result that is not None is also stored in `reached`.
        """
        by_marker = {f"{PROBE_PREFIX}{number}": key for number, key in enumerate(keys)}
        lists = {}
        for marker, key in by_marker.items():
            current = dig(self.values.merged, *key) or dig(self.built.defaults, *key)
            tolerations = current if isinstance(current, list) else []
            lists[key] = [*tolerations, {"key": marker, "operator": "Exists"}]
        reached: dict[FieldPath, set[ObjectName]] = {key: set() for key in lists}
        try:
            text = run_helm_template(self.programs, self.built, self.values.overridden(lists), self.options)
        except InputError:
            return None
        for part in filter(PROBE_KEY.search, text.split("\n---\n")):
            try:
                names = {_kind_and_name(document) for document in self.programs.documents(part, "")}
            except InputError:
                names = set()
            for marker in by_marker.keys() & PROBE_KEY.findall(part):
                reached[by_marker[marker]] |= names or {("", "")}
        self.reached |= reached
        return reached

    def _traced(self, text: str, values: Values) -> Iterator[Document]:
        """Parse helm's output, and give each object an origin that leads to the user's own files."""
        templates = cache(lambda source: ChartTemplate(self.built, source, values))
        values_location = self.values_place and self.values_place.origin.locate(self.values_place.path)
        for document, source in documents_with_sources(self.programs, text, self.built.chart.file):
            chart_template = templates(source)
            in_chart = HelmSourceMap(chart_template, document.kind, document.data, document.origin)
            locator = InstalledSourceMap(self, document, in_chart, chart_template.is_editable)
            if values_location:
                file = values_location.file
                line = values_location.line
                root = values_location.file
            else:
                file = chart_template.editable_file
                line = 1
                root = str(self.built.chart.folder)
            origin = Origin(OriginKind.HELM, file, line, document.origin.document, (), locator, root)
            yield document.with_origin(origin)

    def _retraced(self, document: Document) -> Document:
        """Link a post-rendered object to this chart again, so that `fix` can still find the release's values."""
        locator = PatchedSourceMap(self, document.origin)
        origin = replace(document.origin, kind=OriginKind.HELM, locator=locator, root=document.origin.file)
        return document.with_origin(origin)


def _kind_and_name(document: Document) -> ObjectName:
    return document.kind, str(dig(document.data, "metadata", "name"))


def installed_chart_of(origin: Origin) -> InstalledChart | None:
    """Return the chart and values that rendered an object, or None if helm did not render the object."""
    locator = origin.locator
    return locator.installed if isinstance(locator, InstalledSourceMap | PatchedSourceMap) else None


@dataclass
class PatchedSourceMap:
    """Locates the fields of an object that a post-renderer has patched."""

    installed: InstalledChart
    patched: Origin

    def locate(self, path: FieldPath) -> Location:
        return self.patched.locate(path)


@dataclass
class InstalledSourceMap:
    """Locates a rendered field in the release's values, else in an editable chart, else at the release."""

    installed: InstalledChart
    document: Document
    in_chart: HelmSourceMap
    is_editable: bool

    def locate(self, path: FieldPath) -> Location:
        """Return the line that the user would edit to change this field."""
        place, data = self.installed.values_place, self.document.data
        depth = placement_depth(path)
        rendered = None if depth is None else _dig_into_text(data, path[: depth + 1])
        is_in_text = depth is not None and rendered and dig(data, *path[: depth + 1]) is None
        if place is None and not is_in_text:
            return self.in_chart.locate(path)
        if depth is not None and rendered:
            if location := self._in_values(str(path[depth]), rendered, path[depth + 1 :]):
                return location
        elif depth is not None and path[depth] != "nodeSelector" and dig(data, *path[:depth], "nodeSelector"):
            # The field is absent. The user would add it next to the nodeSelector.
            return self.locate((*path[:depth], "nodeSelector"))
        is_custom_resource = self.document.group not in ("", "apps", "batch")
        if place is None or (self.is_editable and (rendered or is_custom_resource)):
            return self.in_chart.locate(path)
        return place.origin.locate(place.path)

    def _in_values(self, name: str, rendered: Any, below: FieldPath) -> Location | None:
        """Return the line in the release's values that gave the rendered field `name`, or None.

        `below` is the path inside that field, such as `(0, "effect")` in a list of tolerations.
        """
        values, object_name = self.installed.values, _kind_and_name(self.document)
        matches = []
        for key in keys_ending_in(name, values.merged):
            value = dig(values.merged, *key)
            inner = path_in_value(rendered, below, value)
            if value and object_name in self.installed.reached.get(key, {object_name}):
                if inner is not None:
                    matches.append((*key, *inner))
                elif _is_part(value, rendered) and (not below or (isinstance(value, dict) and below[0] in value)):
                    matches.append((*key, *below))

        def likeness(key: FieldPath) -> int:
            """Score a values key: the more of its words appear in the object's name, the higher the score.

            For a list entry, the entry's `name` counts as the word.
            """
            score = 0
            for depth, step in enumerate(key):
                label = dig(values.merged, *key[: depth + 1], "name") or step
                if isinstance(label, str) and label.lower() in object_name[1]:
                    score += len(label)
            return score

        location = values.locate(max(matches, key=likeness)) if matches else None
        return location if location and location.file else None


def _is_part(value: Any, rendered: Any) -> bool:
    """Return whether the rendered field contains every entry of the value. A chart may add its own entries."""
    if isinstance(value, dict) and isinstance(rendered, dict):
        return all(rendered.get(key) == entry for key, entry in value.items())
    return isinstance(value, list) and isinstance(rendered, list) and all(entry in rendered for entry in value)


def _dig_into_text(data: Any, path: FieldPath) -> Any:
    """Follow a path, parsing YAML strings on the way. An app of apps writes its children's values as strings."""
    for step in path:
        if isinstance(data, str):
            documents = inline_documents(data, "")
            data = documents[0].data if documents else None
        data = dig(data, step)
    return data
