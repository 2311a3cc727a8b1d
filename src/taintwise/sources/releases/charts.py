"""Finds a release's chart: a copy that the policy names, a chart in the repository, or a chart in the cache."""

import re
import threading
from collections.abc import Sequence
from pathlib import Path

from taintwise.formats.boundary import Boundary
from taintwise.formats.files import CHART_FILE, is_file, real_path
from taintwise.model.origins import Location
from taintwise.model.policy import ChartCopy
from taintwise.sources.cache.archives import unpacked_chart
from taintwise.sources.cache.downloads import RemoteChart
from taintwise.sources.cache.store import DownloadCache
from taintwise.sources.helm.chart_files import BuiltChart, build_chart
from taintwise.sources.helm.charts import Chart, subchart_folders
from taintwise.sources.obstacles import Obstacle, ObstacleError
from taintwise.sources.releases.release import AbsentChart, ChartSource, LocalChart
from taintwise.sources.standalone import standalone_boundary


def _stands_for(copy: ChartCopy, chart: RemoteChart | AbsentChart) -> bool:
    """Return whether a local copy replaces this chart. A copy with no version or repository matches any."""
    repository = chart.repository.rstrip("/") if isinstance(chart, RemoteChart) else ""
    is_version = copy.version.removeprefix("v") in ("", chart.version.removeprefix("v"))
    return copy.name == chart.name and copy.repository.rstrip("/") in ("", repository) and is_version


def _boundary_of_copy(copy: Path) -> Boundary:
    """Return the folders that a local copy of a chart is allowed to read.

    PolicySources has already checked that the copy itself is allowed.
    """
    return standalone_boundary(copy, True, Boundary(copy), subchart_folders)


class ChartFinder:
    """Finds charts, and builds each chart with its dependencies once. Threads may share an instance."""

    def __init__(self, store: DownloadCache, copies: Sequence[ChartCopy]) -> None:
        self._store = store
        # The most specific copy comes first, because the first match wins.
        self._copies = sorted(copies, key=lambda copy: (not copy.version, not copy.repository))
        self._built: dict[object, BuiltChart] = {}
        self._lock = threading.Lock()

    def copy_of(self, chart: ChartSource) -> Path | None:
        """Return the path of the local copy that the policy names for a chart, or None."""
        if isinstance(chart, LocalChart):
            return None
        for copy in self._copies:
            if _stands_for(copy, chart):
                return Path(copy.path)
        return None

    def built(self, chart: ChartSource, named_at: Location) -> BuiltChart:
        """Return the chart with its dependencies. Raise InputError if the chart cannot be found or read."""
        if copy := self.copy_of(chart):
            return self._build(copy, _boundary_of_copy(copy), is_editable=False)
        if isinstance(chart, AbsentChart):
            raise chart.error
        if isinstance(chart, LocalChart):
            repository = chart.repository
            boundary = repository.boundary if repository else chart.boundary or _boundary_of_copy(chart.path)
            is_pulled = repository.is_pulled if repository else self._store.holds(str(chart.path))
            return self._build(chart.path, boundary, is_editable=not is_pulled)
        if re.search(r"\$\{|\{\{", str(chart)):
            raise ObstacleError(Obstacle.UNKNOWN_VALUE, f"the chart is {chart}")
        if folder := self._store.find(chart, named_at):
            return self._build(folder, Boundary(folder.parent), is_editable=False)
        raise ObstacleError(Obstacle.CHART_NOT_PULLED, str(chart))

    def built_standalone(self, chart: Chart) -> BuiltChart:
        """Return a chart that no release installs, with its dependencies."""
        return self._build(chart.folder, chart.boundary, is_editable=True)

    def _dependency(self, chart: RemoteChart, named_at: Location) -> tuple[Path, Boundary] | None:
        """Return the folder and boundary of a dependency, from a local copy or the cache. Return None if absent."""
        if copy := self.copy_of(chart):
            return self._unpacked(copy, _boundary_of_copy(copy))
        folder = self._store.find(chart, named_at) if chart.repository else None
        return (folder, Boundary(folder.parent)) if folder else None

    def _unpacked(self, path: Path, boundary: Boundary) -> tuple[Path, Boundary]:
        """Return a chart's folder and its boundary. An archive is unpacked into the cache."""
        if not boundary.holds(path):
            raise ObstacleError(Obstacle.OUTSIDE, str(path))
        if not is_file(path):
            return path, boundary
        folder = unpacked_chart(path, self._store)
        return folder, Boundary(folder.parent)

    def _build(self, path: Path, boundary: Boundary, is_editable: bool) -> BuiltChart:
        """Build the chart in a folder or an archive, or return the earlier build."""
        with self._lock:
            if (key := (real_path(path), boundary, is_editable)) not in self._built:
                folder, boundary = self._unpacked(path, boundary)
                if not is_file(folder / CHART_FILE):
                    raise ObstacleError(Obstacle.PATH_MISSING, str(folder / CHART_FILE))
                self._built[key] = build_chart(folder, boundary, is_editable and folder == path, self._dependency)
            return self._built[key]
