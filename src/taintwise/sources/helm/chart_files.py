"""Assembles a chart and its dependencies in memory, as `helm dependency build` would on disk."""

import json
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from msgspec import Struct

from taintwise.formats.boundary import Boundary
from taintwise.formats.documents import dig
from taintwise.formats.files import real_path
from taintwise.model.errors import InputError
from taintwise.model.origins import Location
from taintwise.sources.cache.downloads import RemoteChart
from taintwise.sources.helm.chart_contents import ChartReader
from taintwise.sources.helm.charts import LOCAL, Chart, chart_at
from taintwise.sources.helm.values import merge
from taintwise.sources.obstacles import Obstacle
from taintwise.sources.rendering.programs import StagedFiles

STAGED_CHART = "chart"
_OTHER_VALUES_FILE = re.compile(rf"{STAGED_CHART}/values[-._][^/]*\.ya?ml")
_FILES_OBJECT = re.compile(rb'Files(?<=[."`]Files)\b')  # as in `.Files.Get` or `index . "Files"`
FindChart = Callable[[RemoteChart, Location], tuple[Path, Boundary] | None]  # a folder, and its boundary


class MissingDependency(Struct, frozen=True):
    """A dependency that is enabled, but that is neither in the chart's folder nor in the cache."""

    obstacle: Obstacle
    title: str
    location: Location
    key: tuple[str, ...]  # the values key of the dependency, such as ("redis",)


@dataclass
class BuiltChart:
    """A chart with its dependencies, ready for `helm template`. `contents` holds every file by its path."""

    chart: Chart
    is_editable: bool  # true for a chart in the user's repository, and false for a downloaded chart
    contents: dict[str, bytes]
    subcharts: dict[str, "BuiltChart"] = field(default_factory=dict)  # by alias, without packed subcharts
    absent: dict[str, tuple[Obstacle, str, Location]] = field(default_factory=dict)  # by alias
    remote: RemoteChart | None = None  # what the parent chart asked for, if this chart came from a chart repository

    @cached_property
    def files(self) -> StagedFiles:
        """Return the chart's files as they are copied for helm."""
        return StagedFiles({f"{STAGED_CHART}/{path}": content for path, content in self.contents.items()})

    @cached_property
    def files_without_other_values(self) -> StagedFiles:
        """Return `files` without files such as values-prod.yaml, unless the chart may read files with `.Files`.

        helm gets a release's values separately. So an edit to values-prod.yaml does not change the cache key of the
        release that uses values-staging.yaml.
        """
        kept = {}
        for path, content in self.files.contents.items():
            if _OTHER_VALUES_FILE.fullmatch(path):
                continue
            # An archive may hold a library chart, whose templates can read the files of this chart.
            if path.endswith(".tgz") or mentions_chart_files(content):
                return self.files
            kept[path] = content
        return StagedFiles(kept)

    @cached_property
    def defaults(self) -> dict[str, Any]:
        """Return the default values, with each subchart's defaults under its alias."""
        values: dict[str, Any] = {alias: subchart.defaults for alias, subchart in self.subcharts.items()}
        for document in self.chart.values:
            values = merge(values, document.data)
        return values

    @cached_property
    def without_values_file(self) -> "BuiltChart":
        """Return a copy with an empty values.yaml, for Flux's `valuesFiles`, which replace the defaults."""
        return replace(self, contents={**self.contents, "values.yaml": b""})

    @property
    def folders(self) -> Iterator[Path]:
        """Yield the folders of the chart and of its subcharts at all levels."""
        yield self.chart.folder
        for subchart in self.subcharts.values():
            yield from subchart.folders

    @property
    def remote_dependencies(self) -> Iterator[tuple[RemoteChart, str]]:
        """Yield each dependency from a repository, at all levels, with the version that was found for it."""
        for subchart in self.subcharts.values():
            if subchart.remote:
                yield subchart.remote, subchart.chart.version
            yield from subchart.remote_dependencies

    def missing(self, given: dict[str, Any]) -> list[MissingDependency]:
        """Return the absent dependencies, except those that the given values turn off."""
        return list(self._missing(merge(self.defaults, given), ())) if self._lacks_any else []

    @cached_property
    def _lacks_any(self) -> bool:
        """Return whether a dependency is absent, at any level."""
        return bool(self.absent) or any(subchart._lacks_any for subchart in self.subcharts.values())

    def _missing(self, values: dict[str, Any], prefix: tuple[str, ...]) -> Iterator[MissingDependency]:
        """Yield the enabled, absent dependencies. `prefix` is the values key of this chart in the top chart."""
        for dependency in self.chart.dependencies:
            alias = alias_of(dependency)
            if _is_enabled(dependency, values, prefix):
                if alias in self.absent:
                    yield MissingDependency(*self.absent[alias], (*prefix, alias))
                elif alias in self.subcharts:
                    yield from self.subcharts[alias]._missing(values, (*prefix, alias))


def mentions_chart_files(text: bytes) -> bool:
    """Return whether a template or a value names helm's `.Files`, which gives access to every file of the chart."""
    return _FILES_OBJECT.search(text) is not None


def alias_of(dependency: dict[str, Any]) -> str:
    """Return the name under which a dependency takes its values."""
    return str(dependency.get("alias") or dependency.get("name"))


def _is_enabled(dependency: dict[str, Any], values: dict[str, Any], prefix: tuple[str, ...]) -> bool:
    """Return whether the values turn the dependency on. `prefix` is the values key of the parent chart.

    As in helm, the first `condition` that is set decides. Without such a condition, the dependency is on if one of its
    tags is true, or if none of its tags is set.
    """
    for condition in str(dependency.get("condition") or "").split(","):
        if condition.strip():
            value = dig(values, *prefix, *condition.strip().split("."))
            if isinstance(value, bool):
                return value
    tag_names = dependency["tags"] if isinstance(dependency.get("tags"), list) else []
    tag_values = []
    for name in tag_names:
        value = dig(values, "tags", str(name))
        if isinstance(value, bool):
            tag_values.append(value)
    return any(tag_values) or not tag_values


def build_chart(folder: Path, boundary: Boundary, is_editable: bool, find: FindChart) -> BuiltChart:
    """Read a chart with all its dependencies. Links and file:// dependencies must stay inside the boundary.

    `is_editable` is true for a chart in the user's repository. `find` looks up a dependency that is not in the chart's
    folder. A dependency that is not found is recorded in `absent`, and raises no error.
    """
    return _build(folder, boundary, is_editable, find, ChartReader(folder), ())


def _build(
    folder: Path,
    boundary: Boundary,
    is_editable: bool,
    find: FindChart,
    reader: ChartReader,
    ancestors: tuple[Path, ...],
) -> BuiltChart:
    """Build one chart and its dependencies. `ancestors` are the charts above, and reveal a cycle."""
    real = real_path(folder)
    contents = reader.contents(folder, boundary)
    chart = chart_at(folder, boundary)
    if real in ancestors:
        raise InputError("the chart depends on itself", chart.file)
    built, ancestors = BuiltChart(chart, is_editable, contents), (*ancestors, real)
    unpacked = {}
    for name, subchart in chart.unpacked.items():
        unpacked[name] = _build(subchart.folder, boundary, is_editable, find, reader, ancestors)
    built.subcharts |= unpacked
    listed = []
    for position, dependency in enumerate(chart.dependencies):
        name, alias = str(dependency.get("name")), alias_of(dependency)
        if name in unpacked or chart.is_packed(name):
            if name in unpacked:
                built.subcharts[alias] = unpacked[name]
            listed.append(dependency)
        elif subchart_copy := _dependency(built, position, find, reader, ancestors):
            built.subcharts[alias] = subchart_copy
            contents |= {
                f"charts/dependency-{position}/{path}": content for path, content in subchart_copy.contents.items()
            }
            # helm drops the alias and the condition of a copy whose version is not the one that was asked for.
            listed.append({**dependency, "version": subchart_copy.chart.version})
    # helm refuses a chart that lists a dependency it does not have, so the list keeps only what was found.
    if listed != chart.dependencies:
        file = Path(chart.requirements.origin.file).name
        contents[file] = json.dumps({**chart.requirements.data, "dependencies": listed}, ensure_ascii=False).encode()
    return built


def _dependency(
    parent: BuiltChart, position: int, find: FindChart, reader: ChartReader, ancestors: tuple[Path, ...]
) -> BuiltChart | None:
    """Build a dependency that is not in charts/. If it is not found, record it in `parent.absent` and return None."""
    chart, dependency = parent.chart, parent.chart.dependencies[position]
    name = str(dependency.get("name"))
    repository = str(dependency.get("repository") or "")
    location = chart.requirements.origin.locate(("dependencies", position))
    if repository.startswith(LOCAL) and (folder := chart.local_charts.get(name)):
        return _build(folder, chart.boundary, parent.is_editable, find, reader, ancestors)
    is_remote = bool(repository) and not repository.startswith(LOCAL)
    remote = RemoteChart(repository if is_remote else "", name, chart.version_of(dependency))
    if folder_and_boundary := find(remote, location):
        built = _build(*folder_and_boundary, False, find, reader, ancestors)
        built.remote = remote if is_remote else None
        return built
    obstacle = Obstacle.DEPENDENCY_NOT_PULLED if is_remote else Obstacle.DEPENDENCY_MISSING
    parent.absent[alias_of(dependency)] = obstacle, str(remote) if is_remote else name, location
    return None
