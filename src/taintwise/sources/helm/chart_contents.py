"""Reads the files of a chart's folder, as helm would load them."""

import re
from fnmatch import fnmatchcase
from pathlib import Path

from taintwise.formats.boundary import Boundary
from taintwise.formats.files import CHART_FILE, is_folder, real_path
from taintwise.formats.limits import MAX_CHART_ENTRIES, MAX_STAGED_BYTES, MAX_SUBCHARTS
from taintwise.formats.text import decode_leniently
from taintwise.model.errors import InputError
from taintwise.sources.obstacles import Obstacle, ObstacleError
from taintwise.sources.rendering.programs import read_for_staging

_FOR_PEOPLE = re.compile(r"LICEN[CS]E.*|NOTICE|README.*|CHANGELOG.*|OWNERS")
_VALUES_SUFFIXES = (".yaml", ".yml", ".json", ".lock")


class ChartReader:
    """Reads a chart and its subcharts, and refuses the chart as soon as they pass a limit together.

    helm follows every link. With two links from each of 24 folders to the next, it would load 16 million copies.
    """

    def __init__(self, top: Path) -> None:
        self._chart_file = str(top / CHART_FILE)
        self._chart_count = self._entry_count = self._byte_count = 0
        # Links can lead to the same folder many times, so each answer of the file system is kept.
        self._listings: dict[Path, list[tuple[str, Path, bool]]] = {}
        self._files: dict[Path, bytes] = {}

    def contents(self, chart: Path, boundary: Boundary) -> dict[str, bytes]:
        """Return the chart's files, by their path in the chart.

        Raise ObstacleError if the chart needs a file outside `boundary` (the paths that taintwise is allowed to read).
        Raise InputError if the chart is over a size limit.
        """
        self._chart_count += 1
        self._refuse_if(self._chart_count > MAX_SUBCHARTS, f"{MAX_SUBCHARTS:,} subcharts")
        if not boundary.holds(chart):
            raise ObstacleError(Obstacle.OUTSIDE, str(chart))
        patterns = _ignore_patterns(chart, boundary)
        contents = {}
        pending = [("", [real_path(chart)])]  # a path in the chart, and the real folders from the top down to that path
        while pending:
            prefix, folders = pending.pop()
            for entry_name, real, is_subfolder in self._listing(folders[-1], boundary):
                name = prefix + entry_name
                is_ignored = _is_ignored(name, is_subfolder, patterns)
                # A release may name a values file that helm itself does not load.
                may_be_values = name.endswith(_VALUES_SUFFIXES) and not name.startswith(("templates/", "charts/"))
                if is_ignored and (is_subfolder or not may_be_values):
                    continue
                self._entry_count += 1
                self._refuse_if(self._entry_count > MAX_CHART_ENTRIES, f"{MAX_CHART_ENTRIES:,} files and folders")
                if not (real in self._files or real in self._listings or boundary.holds(real)):
                    if is_ignored or _FOR_PEOPLE.fullmatch(name):
                        continue
                    raise ObstacleError(Obstacle.OUTSIDE, str(chart / name))
                if is_subfolder:
                    if real not in folders:
                        pending.append((f"{name}/", [*folders, real]))
                elif real in self._files or boundary.is_file(real):
                    contents[name] = self._read(real, boundary)
        return contents

    def _listing(self, folder: Path, boundary: Boundary) -> list[tuple[str, Path, bool]]:
        """Return each entry's name, its real path, and whether it is a folder."""
        if folder not in self._listings:
            entries = [entry for entry in boundary.entries(folder) if entry.name != ".git"]
            self._listings[folder] = [(entry.name, real_path(entry), is_folder(entry)) for entry in entries]
        return self._listings[folder]

    def _read(self, file: Path, boundary: Boundary) -> bytes:
        """Return a file's content, and count its size again for each link that leads to the file."""
        if file not in self._files:
            self._files[file] = read_for_staging(file, boundary)
        self._byte_count += len(self._files[file])
        self._refuse_if(self._byte_count > MAX_STAGED_BYTES, f"{MAX_STAGED_BYTES // 2**20} MiB of files")
        return self._files[file]

    def _refuse_if(self, is_over: bool, limit: str) -> None:
        """Raise InputError, naming the limit, if the chart is over that limit."""
        if is_over:
            cause = f"the chart has more than {limit} (each link and each dependency counts as a copy)"
            raise InputError(cause, self._chart_file, 1)


def _ignore_patterns(chart: Path, boundary: Boundary) -> list[str]:
    """Return the patterns of .helmignore whose meaning is certain. helm gets the file too, and applies the rest."""
    file = chart / ".helmignore"
    if not boundary.is_file(file):
        return []
    lines = [line.strip() for line in decode_leniently(boundary.read(file)[:]).splitlines()]
    if any(line.startswith("!") for line in lines):
        return []
    return [line for line in lines if line and not line.startswith("#") and not re.search(r"[\[\\]|\*\*", line)]


def _is_ignored(name: str, is_subfolder: bool, patterns: list[str]) -> bool:
    """Return whether a .helmignore pattern matches this path in the chart.

    As in helm, a pattern with a slash is matched against the whole path, and any other against the last name.
    """
    if name == ".helmignore":
        return False
    steps = name.split("/")
    for written in patterns:
        if written.endswith("/") and not is_subfolder:
            continue
        pattern = written.removesuffix("/")
        compared = steps if "/" in pattern else steps[-1:]
        pattern_steps = pattern.removeprefix("/").split("/")
        if len(compared) == len(pattern_steps) and all(map(fnmatchcase, compared, pattern_steps)):
            return True
    return False
