"""Reads a chart's metadata from disk, and finds its subcharts."""

import re
from functools import cached_property
from pathlib import Path
from typing import Any

from taintwise.formats.boundary import Boundary
from taintwise.formats.documents import Document, dig
from taintwise.formats.files import CHART_FILE, is_file, real_path
from taintwise.formats.remembered import remembered
from taintwise.model.errors import InputError
from taintwise.sources.repository import file_documents, join_path

LOCAL = "file://"
_DECLARES_RELEASE = re.compile(rb"(?m)^kind: *(?:Application|ApplicationSet|HelmRelease)\s*$")


class Chart:
    """A chart's folder, with the name, version and dependencies from its Chart.yaml."""

    def __init__(self, folder: Path, boundary: Boundary) -> None:
        self.folder = folder
        self.boundary = boundary
        self.file = str(folder / CHART_FILE)
        metadata = self._first_document(CHART_FILE)
        self.name, self.version = (str(dig(metadata.data, key) or "") for key in ("name", "version"))
        self.is_library = dig(metadata.data, "type") == "library"
        self.requirements = (
            metadata if dig(metadata.data, "dependencies") else self._first_document("requirements.yaml")
        )
        listed = dig(self.requirements.data, "dependencies")
        self.dependencies = [entry for entry in listed if isinstance(entry, dict)] if isinstance(listed, list) else []

    @property
    def release(self) -> str:
        """Return a release name for the chart.

        Most releases are named after their chart, and objects after the release.
        """
        return re.sub("[^a-z0-9]+", "-", self.name.lower())[:53].strip("-") or "release"

    @cached_property
    def values(self) -> list[Document]:
        """Return the documents of the chart's values.yaml."""
        documents = self._documents("values.yaml")
        return [document for document in documents if isinstance(document.data, dict)]

    def environment_files(self) -> list[Path]:
        """Return files such as values-prod.yaml if the chart is an app of apps, and otherwise nothing.

        An app of apps is a chart that renders Applications or HelmReleases. With only its defaults it often renders
        none.
        """
        for template in self.files_matching("templates/**/*.y*ml"):
            text = self.boundary.read(template)
            if _DECLARES_RELEASE.search(text):
                return self.files_matching("values[-._]*.y*ml")
        return []

    def files_matching(self, pattern: str) -> list[Path]:
        """Return the chart's files that match a glob, without links that lead outside the readable folders."""
        return [path for path in self.boundary.glob(self.folder, pattern) if self.boundary.is_file(path)]

    @cached_property
    def local_charts(self) -> dict[str, Path]:
        """Return the folders of the `file://` dependencies that exist, by name."""
        folders = {}
        for dependency in self.dependencies:
            repository = str(dependency.get("repository"))
            if repository.startswith(LOCAL):
                folders[str(dependency.get("name"))] = join_path(self.folder, repository.removeprefix(LOCAL))
        return {name: folder for name, folder in folders.items() if is_file(folder / CHART_FILE)}

    @cached_property
    def unpacked(self) -> dict[str, "Chart"]:
        """Return the subcharts that are folders in charts/, by chart name."""
        charts = (chart_at(file.parent, self.boundary) for file in self.files_matching(f"charts/*/{CHART_FILE}"))
        return {chart.name: chart for chart in charts}

    def is_packed(self, name: str) -> bool:
        """Return whether charts/ has an archive of this chart, such as redis-17.0.1.tgz."""
        archives = (file.name for file in self.files_matching("charts/*.tgz"))
        return any(re.match(rf"{re.escape(name)}-v?[0-9]", archive) for archive in archives)

    def version_of(self, dependency: dict[str, Any]) -> str:
        """Return the version of a dependency. If Chart.yaml gives a range, the lock file's version is preferred."""
        wanted = str(dependency.get("version") or "")
        if re.fullmatch(r"v?\d+\.\d+\.\d+\S*", wanted):
            return wanted
        for lock_file in ("Chart.lock", "requirements.lock"):
            entries = dig(self._first_document(lock_file).data, "dependencies")
            if not isinstance(entries, list):
                continue
            for entry in entries:
                if dig(entry, "name") == dependency.get("name"):
                    return str(dig(entry, "version"))
        return wanted

    def _first_document(self, name: str) -> Document:
        """Return the first YAML document of a file in the chart, or an empty document if the file is unreadable."""
        documents = self._documents(name)
        return documents[0] if documents else Document.of_data(None)

    def _documents(self, name: str) -> tuple[Document, ...]:
        """Return the YAML documents of a file in the chart, or nothing if the file is unreadable."""
        file = self.folder / name
        try:
            return file_documents(file, self.boundary) if self.boundary.is_file(file) else ()
        except InputError:
            return ()


@remembered
def chart_at(folder: Path, boundary: Boundary) -> Chart:
    """Return the chart in a folder. A subchart that many charts depend on is read only once."""
    return Chart(folder, boundary)


def subchart_folders(folder: Path, boundary: Boundary) -> list[Path]:
    """Return the folders of a chart's file:// dependencies, and the folders in its charts/."""
    chart = chart_at(folder, boundary)
    return [*chart.local_charts.values(), *(subchart.folder for subchart in chart.unpacked.values())]


def local_dependencies(folder: Path, boundary: Boundary) -> set[Path]:
    """Return the real folders of a chart's subcharts on disk, at all levels."""
    folders: set[Path] = set()
    pending = [folder]
    while pending:
        inner = set(map(real_path, subchart_folders(pending.pop(), boundary)))
        pending += inner - folders
        folders |= inner
    return folders
