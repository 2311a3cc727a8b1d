"""Resolves the paths that a repository's files name, and keeps every read inside the repository."""

import os
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING

from taintwise.formats.boundary import Boundary, git_top
from taintwise.formats.documents import Document
from taintwise.formats.files import is_file, is_folder, real_path
from taintwise.formats.git import WorkTree
from taintwise.formats.remembered import remembered
from taintwise.formats.streams import decode_file, documents_in
from taintwise.formats.text import decode_leniently
from taintwise.model.errors import InputError
from taintwise.sources.obstacles import Obstacle, ObstacleError

if TYPE_CHECKING:
    from pathspec import GitIgnoreSpec


@remembered
def join_path(folder: Path, reference: str) -> Path:
    """Join a folder and a relative path. Remove `..` steps, unless a link makes the shorter path a different place."""
    path = folder / reference
    short = os.path.normpath(path)
    return Path(short) if ".." not in path.parts or real_path(short) == real_path(path) else path


@remembered
def file_documents(file: Path, boundary: Boundary) -> tuple[Document, ...]:
    """Return the YAML or JSON documents in a file. The releases that share a values file get the same documents."""
    return tuple(documents_in(boundary.read(file), str(file)))


def git_patterns(lines: Iterable[str]) -> "GitIgnoreSpec":
    """Compile patterns in `.gitignore` syntax. Raise ValueError for an invalid line."""
    from pathspec import GitIgnoreSpec  # slow to import, and most runs on single files never need it

    return GitIgnoreSpec.from_lines(lines)


def read_ignore_file(file: Path, boundary: Boundary) -> "GitIgnoreSpec | None":
    """Return the patterns in a file such as `.gitignore`. As git does, skip a file or a line that cannot be read."""
    try:
        lines = decode_leniently(boundary.read(file)[:]).splitlines() if boundary.is_file(file) else []
    except InputError:
        return None
    return git_patterns(filter(_is_pattern, lines)) if lines else None


def _is_pattern(line: str) -> bool:
    """Return whether a line of an ignore file is a valid pattern."""
    try:
        git_patterns([line])
    except ValueError:
        return False
    return True


class Repository:
    """The files that a release may read.

    `folder` is the scanned folder. In git, the whole work tree may be read. Outside git, only `within` or else `folder`
    may be read. `is_pulled` is true for a repository in the download cache.
    """

    def __init__(self, folder: Path, is_pulled: bool = False, within: Path | None = None) -> None:
        self.folder, self.is_pulled = folder, is_pulled
        self.top = (not is_pulled and git_top(folder)) or real_path(within or folder)
        self.boundary = Boundary(self.top)
        self.work_tree = WorkTree(self.top)

    def holds(self, path: Path) -> bool:
        """Return whether a path is inside the repository, after following links."""
        return self.boundary.holds(path)

    def root_for(self, path: str) -> Path | None:
        """Return the folder in which a git source's path starts, or None if the path does not exist.

        That is the scanned folder, or else the nearest folder above that has the path.
        """
        root = self.folder
        while self.holds(root):
            candidate = join_path(root, path.lstrip("/"))
            # A path outside is taken to exist, so that no message shows whether it does.
            if not self.holds(candidate) or os.path.lexists(candidate):
                return root
            if real_path(root) == self.top:
                break
            root = join_path(root, "..")
        return None

    def at(self, path: str) -> Path:
        """Return the file or folder that a git source's path names. Raise ObstacleError if it is missing or outside."""
        root = self.root_for(path)
        return self.existing(root or self.folder, path.lstrip("/"))

    def existing(self, folder: Path, reference: str) -> Path:
        """Resolve a path from a folder. Raise ObstacleError unless it is a file or a folder inside the repository."""
        path = join_path(folder, reference)
        if not self.holds(path):
            raise ObstacleError(Obstacle.OUTSIDE, str(path))
        if not os.path.lexists(path):
            raise ObstacleError(Obstacle.PATH_MISSING, str(path))
        if not (is_file(path) or is_folder(path)):
            raise ObstacleError(Obstacle.PATH_MISSING, f"{path} is neither a regular file nor a folder")
        return path

    def documents(self, file: Path) -> list[Document]:
        """Return the YAML or JSON documents in a file of the repository."""
        return list(file_documents(file, self.boundary))

    def text(self, file: Path) -> str:
        """Return the text of a file of the repository."""
        return decode_file(self.boundary.read(file), str(file))
