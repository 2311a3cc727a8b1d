"""Turns the paths that a user gives into the sources to read: files, and folders that are read as a whole."""

import os
import re
from collections.abc import Collection, Sequence
from pathlib import Path

from msgspec import Struct

from taintwise.formats.boundary import Boundary, git_top
from taintwise.formats.files import (
    CHART_FILE,
    KUSTOMIZATION_FILES,
    STDIN,
    TERRAFORM_SUFFIXES,
    TERRAGRUNT_FILE,
    is_folder,
    marks_folder,
    real_path,
)
from taintwise.formats.text import decode_leniently
from taintwise.model.errors import InputError
from taintwise.model.origins import OriginKind
from taintwise.sources.environments import is_environment
from taintwise.sources.foreign import PROGRAM_SUFFIXES, TEMPLATE_SUFFIXES
from taintwise.sources.ignore import Ignored, TrackedFiles
from taintwise.sources.scripts import is_script

MANIFEST_SUFFIXES = (".yaml", ".yml", ".json", ".jsonl", ".ndjson")
_TEXT_SUFFIX = ".txt"
_READ_SUFFIXES = frozenset({*MANIFEST_SUFFIXES, *TEMPLATE_SUFFIXES, *PROGRAM_SUFFIXES, _TEXT_SUFFIX})
_SUBMODULE_PATH = re.compile(r"^\s*path\s*=\s*(.*\S)", re.MULTILINE)
_CHART_FOLDERS = frozenset({"templates", "charts", "crds"})
_TOOL_FOLDERS = frozenset({".terraform", ".terragrunt-cache", "node_modules", "__pycache__"})
_VENDORED_OR_FIXTURES = re.compile(
    r"vendor|third[-_]?party|_*tests?_*|e2e|(.*[-_.])?(fixtures?|test[-_]?(data|fixtures?|files))_*", re.IGNORECASE
)


class Source(Struct, frozen=True):
    """One input to read: a file, or the folder of a chart, a kustomization or a Terraform module."""

    path: str
    is_named: bool  # true if the user named it, so it must be readable; false if a scan found it
    kind: OriginKind = OriginKind.FILE  # or the folder of a chart, a kustomization or a Terraform module

    @property
    def key(self) -> tuple[Path, OriginKind]:
        """Return the source's identity, which is the same through every link and relative path."""
        return real_path(self.path), self.kind

    @property
    def is_yaml_or_json(self) -> bool:
        return self.path.lower().endswith(MANIFEST_SUFFIXES)

    @property
    def is_plain_text(self) -> bool:
        """Return whether this is a scanned `.txt` file, which is read only if it holds `kubectl describe` output."""
        return not self.is_named and self.path.lower().endswith(_TEXT_SUFFIX)


class Scan(Struct):
    """The sources that were found, and what was skipped on the way."""

    sources: list[Source]  # each once, however many paths or links lead to it
    errors: list[InputError]
    fixtures: list[Path]  # skipped folders of vendored code and test fixtures
    ignored_without_git: list[Path]  # what `.gitignore` matches where no git index says whether it is tracked
    empty_submodules: list[Path]


def find_sources(
    paths: Sequence[str], exclude: Sequence[str], boundary: Boundary, listed: Collection[Path] = ()
) -> Scan:
    """Scan the paths for sources.

    `listed` holds the real paths in the policy's `clusters`. Those paths are never skipped as test fixtures.
    """
    scan = _Walk(boundary, {folder for path in listed for folder in (path, *path.parents)})
    folders = [path for path in paths if path != STDIN and is_folder(path)]
    # Named files go first, so that one which is also in a named folder is still held to the stricter rule.
    for path in paths:
        if path not in folders:
            scan.add(Path(path), is_named=True, spelling=path)
    for folder in folders:
        scan.add_folder(Path(folder), Ignored.at(Path(folder), exclude, boundary))
    return Scan(
        list(scan.sources.values()), scan.errors, scan.fixtures, scan.ignored_without_git, scan.empty_submodules
    )


def kind_marked_by(name: str) -> OriginKind:
    """Return the kind of source that a file name marks its folder as, such as HELM for Chart.yaml, or FILE."""
    if name == CHART_FILE:
        return OriginKind.HELM
    if name in KUSTOMIZATION_FILES:
        return OriginKind.KUSTOMIZE
    if name == TERRAGRUNT_FILE or name.endswith(TERRAFORM_SUFFIXES):
        return OriginKind.TERRAFORM
    return OriginKind.FILE


class _Walk:
    """Collects sources while walking folders. Each real folder is entered once, so a cycle of links ends."""

    def __init__(self, boundary: Boundary, listed: set[Path]) -> None:
        self.sources: dict[tuple[Path, OriginKind], Source] = {}
        self.errors: list[InputError] = []
        self.fixtures: list[Path] = []
        self.ignored_without_git: list[Path] = []
        self.empty_submodules: list[Path] = []
        self._boundary, self._tracked = boundary, TrackedFiles()
        self._walked: set[Path] = set()
        self._listed = listed

    def add(self, file: Path, is_named: bool, spelling: str = "") -> None:
        """Add a file, or its folder if the file is a marker such as Chart.yaml. `spelling` is the path as typed."""
        kind = kind_marked_by(file.name)
        if kind is OriginKind.FILE or not self._boundary.is_file(file):
            # What cannot be read, such as a link that leads outside, is still a source. Reading it gives the cause.
            kind = OriginKind.FILE
            path = spelling or str(file)
            is_named = bool(spelling)
        else:
            path = str(file.parent)
        key = real_path(path), kind
        if key not in self.sources or (is_named and not self.sources[key].is_named):
            self.sources[key] = Source(path, is_named, kind)

    def add_folder(self, root: Path, ignored: Ignored) -> None:
        """Add the sources in a folder and its subfolders, in the order of their names."""
        pending, links = [(root, ignored)], list[tuple[Path, Ignored]]()
        # Links wait until the end, so that a file is reported under its own name in preference to a link's.
        while pending or links:
            path, ignored = pending.pop() if pending else links.pop(0)
            if not self._boundary.is_folder(path):
                # Naming a folder names the chart, kustomization or module that it is.
                self.add(path, is_named=path.parent == root and marks_folder(path.name))
                continue
            inner = ignored if path == root else ignored.entering(path)
            entries = self._entries(path, inner)
            links += [(entry, inner) for entry in entries if entry.is_symlink()]
            pending += [(entry, inner) for entry in reversed(entries) if not entry.is_symlink()]

    def _entries(self, folder: Path, ignored: Ignored) -> list[Path]:
        """Return the files to read and the folders to enter. A folder that was walked before gives nothing.

        Unreadable folders, empty submodules and skipped test fixtures are recorded for the report.
        """
        real = real_path(folder)
        if real in self._walked:
            return []
        self._walked.add(real)
        try:
            entries = self._boundary.entries(folder)
        except InputError as error:
            self.errors.append(error)
            return []
        if not entries and self._tracked.has(folder) and self._is_submodule(real):
            self.empty_submodules.append(folder)
        if self._boundary.is_file(folder / CHART_FILE):
            entries = [entry for entry in entries if entry.name not in _CHART_FOLDERS]
        wanted = [entry for entry in entries if self._may_be_input(entry) and not self._is_left_out(entry, ignored)]
        kept = []
        for entry in wanted:
            is_fixture = _is_not_deployed(entry, wanted) or _is_tool_folder(entry)
            if is_fixture and self._boundary.holds(entry) and real_path(entry) not in self._listed:
                self.fixtures.append(entry)
            else:
                kept.append(entry)
        return kept

    def _is_submodule(self, folder: Path) -> bool:
        """Return whether `.gitmodules` lists the folder. An empty folder could also be one whose files were deleted."""
        top = git_top(folder)
        if top is None or not self._boundary.is_file(top / ".gitmodules"):
            return False
        paths = _SUBMODULE_PATH.findall(decode_leniently(self._boundary.read(top / ".gitmodules")[:]))
        return folder.relative_to(top).as_posix() in paths

    def _may_be_input(self, entry: Path) -> bool:
        """Return whether an entry is a folder, or a file of a type that taintwise reads."""
        if entry.name.lower() == ".git":
            return False
        if entry.suffix.lower() in _READ_SUFFIXES or marks_folder(entry.name) or is_folder(entry):
            return True
        if is_script(entry.name):
            return True
        # A link without a suffix may lead to a folder, and the report must not show whether its target exists.
        return not entry.suffix and entry.is_symlink() and not self._boundary.holds(entry)

    def _is_left_out(self, entry: Path, ignored: Ignored) -> bool:
        """Return whether the user's patterns, `.gitignore` or the name of a tool's folder leave the entry out."""
        is_subfolder = is_folder(entry)
        if ignored.excludes(entry, is_subfolder):
            return True
        # What git tracks is part of the repository, whatever a pull request adds to `.gitignore`.
        if is_subfolder and _is_tool_folder(entry):
            return not self._tracked.has(entry)
        if not ignored.gitignore_matches(entry, is_subfolder):
            return False
        if not self._tracked.is_in_git(entry):
            self.ignored_without_git.append(entry)
        # If git cannot tell, reading too much is safer than passing a tracked file unread.
        return self._tracked.has(entry) is False


def _is_tool_folder(entry: Path) -> bool:
    """Return whether a tool made this folder, as with `node_modules` or a Python virtual environment."""
    return is_folder(entry) and (entry.name in _TOOL_FOLDERS or os.path.lexists(entry / "pyvenv.cfg"))


def _is_not_deployed(entry: Path, siblings: list[Path]) -> bool:
    """Return whether a folder is named like vendored code or fixtures. `test` beside `prod` is an environment."""
    if not (_VENDORED_OR_FIXTURES.fullmatch(entry.name) and is_folder(entry)):
        return False
    others = [sibling for sibling in siblings if sibling != entry and not is_script(sibling.name)]
    return not (entry.name == "test" and any(map(is_environment, others)))
