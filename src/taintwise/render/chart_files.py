"""Puts a chart together as `helm dependency build` would, in memory. Its own folder is not written."""

import json
import os
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from msgspec import Struct

from taintwise.downloads.sources import RemoteChart
from taintwise.formats.documents import dig
from taintwise.formats.files import is_file, is_folder, read_buffer, real_path
from taintwise.formats.text import loose_text
from taintwise.model.errors import InputError
from taintwise.model.origins import Location
from taintwise.render.charts import LOCAL, Chart
from taintwise.render.obstacles import Obstacle
from taintwise.render.programs import Files
from taintwise.render.repository import refuse_outside
from taintwise.render.values import merge

STAGED_CHART = "chart"
_FOR_PEOPLE = re.compile(r"LICEN[CS]E.*|NOTICE|README.*|CHANGELOG.*|OWNERS")
FindChart = Callable[[RemoteChart, Location], tuple[Path, Path | None] | None]  # a folder, and its boundary


class MissingDependency(Struct, frozen=True):
    obstacle: Obstacle
    title: str
    location: Location
    key: tuple[str, ...]  # where its values begin


@dataclass
class BuiltChart:
    chart: Chart
    is_editable: bool  # it is the user's own, and not a copy of someone else's
    contents: dict[str, bytes]
    subcharts: dict[str, "BuiltChart"] = field(default_factory=dict)  # by alias; not those in archives
    absent: dict[str, tuple[Obstacle, str, Location]] = field(default_factory=dict)  # by alias

    @cached_property
    def files(self) -> Files:
        return Files({f"{STAGED_CHART}/{path}": content for path, content in self.contents.items()})

    @cached_property
    def defaults(self) -> dict[str, Any]:
        values: dict[str, Any] = {alias: each.defaults for alias, each in self.subcharts.items()}
        for document in self.chart.values:
            values = merge(values, document.data)
        return values

    @cached_property
    def without_values_file(self) -> "BuiltChart":
        return replace(self, contents={**self.contents, "values.yaml": b""})

    @property
    def folders(self) -> Iterator[Path]:
        yield self.chart.folder
        for each in self.subcharts.values():
            yield from each.folders

    def missing(self, given: dict[str, Any]) -> list[MissingDependency]:
        """Those that these values do not turn off."""
        return list(self._missing(merge(self.defaults, given), ())) if self._lacks_any else []

    @cached_property
    def _lacks_any(self) -> bool:
        return bool(self.absent) or any(each._lacks_any for each in self.subcharts.values())

    def _missing(self, values: dict[str, Any], prefix: tuple[str, ...]) -> Iterator[MissingDependency]:
        for dependency in self.chart.dependencies:
            alias = alias_of(dependency)
            if _is_enabled(dependency, values, prefix):
                if alias in self.absent:
                    yield MissingDependency(*self.absent[alias], (*prefix, alias))
                elif alias in self.subcharts:
                    yield from self.subcharts[alias]._missing(values, (*prefix, alias))


def alias_of(dependency: dict[str, Any]) -> str:
    return str(dependency.get("alias") or dependency.get("name"))


def _is_enabled(dependency: dict[str, Any], values: dict[str, Any], prefix: tuple[str, ...]) -> bool:
    """The first condition that is set decides. Without one, any tag that is on does."""
    paths = (each.strip().split(".") for each in str(dependency.get("condition") or "").split(",") if each.strip())
    conditions = [value for path in paths if isinstance(value := dig(values, *prefix, *path), bool)]
    names = dependency["tags"] if isinstance(dependency.get("tags"), list) else []
    tags = [value for name in names if isinstance(value := dig(values, "tags", str(name)), bool)]
    return conditions[0] if conditions else any(tags) or not tags


def build_chart(
    folder: Path, boundary: Path | None, is_editable: bool, find: FindChart, ancestors: tuple[Path, ...] = ()
) -> BuiltChart:
    """Links and file:// dependencies must stay inside `boundary`. Without one, links must stay beside the chart."""
    real = real_path(folder)
    refuse_outside(folder, boundary)
    contents = dict(_contents(folder, boundary or real.parent))
    chart = Chart(folder)
    if real in ancestors:
        raise InputError("the chart depends on itself", chart.file)
    built, ancestors = BuiltChart(chart, is_editable, contents), (*ancestors, real)
    inner = {
        name: build_chart(it.folder, boundary, is_editable, find, ancestors) for name, it in chart.unpacked.items()
    }
    built.subcharts |= inner
    listed = []
    for position, dependency in enumerate(chart.dependencies):
        name, alias = str(dependency.get("name")), alias_of(dependency)
        if name in inner or chart.is_packed(name):
            built.subcharts |= {alias: inner[name]} if name in inner else {}
            listed.append(dependency)
        elif found := _dependency(built, position, boundary, find, ancestors):
            built.subcharts[alias] = found
            contents |= {f"charts/dependency-{position}/{path}": each for path, each in found.contents.items()}
            # helm drops the alias and the condition of a copy whose version is not the one that was asked for.
            listed.append({**dependency, "version": found.chart.version})
    if listed != chart.dependencies:
        file = Path(chart.requirements.origin.file).name
        contents[file] = json.dumps({**chart.requirements.data, "dependencies": listed}, ensure_ascii=False).encode()
    return built


def _dependency(
    parent: BuiltChart, position: int, boundary: Path | None, find: FindChart, ancestors: tuple[Path, ...]
) -> BuiltChart | None:
    chart, dependency = parent.chart, parent.chart.dependencies[position]
    name, repository = str(dependency.get("name")), str(dependency.get("repository") or "")
    location = chart.requirements.origin.locate(("dependencies", position))
    if repository.startswith(LOCAL) and (folder := chart.local_charts().get(name)):
        return build_chart(folder, boundary, parent.is_editable, find, ancestors)
    is_remote = bool(repository) and not repository.startswith(LOCAL)
    remote = RemoteChart(repository if is_remote else "", name, chart.version_of(dependency))
    if found := find(remote, location):
        return build_chart(*found, False, find, ancestors)
    obstacle = Obstacle.DEPENDENCY_NOT_PULLED if is_remote else Obstacle.DEPENDENCY_MISSING
    parent.absent[alias_of(dependency)] = obstacle, str(remote) if is_remote else name, location
    return None


def _contents(chart: Path, boundary: Path) -> Iterator[tuple[str, bytes]]:
    is_ignored, pending = _helmignore(chart, boundary), [(chart, "", [real_path(chart)])]
    while pending:
        folder, prefix, above = pending.pop()
        try:
            entries = list(os.scandir(folder))
        except OSError as error:
            raise InputError(f"cannot read it: {error.strerror}", str(folder)) from None
        for entry in entries:
            path, name = Path(entry.path), prefix + entry.name
            if entry.name == ".git" or ((entry.is_symlink() or entry.is_dir()) and is_ignored(name, is_folder(path))):
                continue
            if entry.is_symlink():
                if not prefix and _FOR_PEOPLE.fullmatch(name):  # often a link to the repository's own
                    continue
                refuse_outside(path, boundary)
            if is_file(path):
                yield name, read_buffer(entry.path)[:]
            elif is_folder(path) and real_path(path) not in above:
                pending.append((path, f"{name}/", [*above, real_path(path)]))


def _helmignore(chart: Path, boundary: Path) -> Callable[[str, bool], bool]:
    """helm applies the file itself. This only spares the folders and links that it plainly names."""
    file = chart / ".helmignore"
    refuse_outside(file, boundary)
    lines = loose_text(file.read_bytes()).splitlines() if is_file(file) else []
    has_exceptions = any(line.startswith("!") for line in lines)
    names = {line for line in lines if not (has_exceptions or line.endswith((".yaml", ".lock")))}
    return lambda name, is_dir: not names.isdisjoint([name, f"/{name}", *[f"{name}/", f"/{name}/"] * is_dir])
