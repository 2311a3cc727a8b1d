"""Decides which files a repository under check may make taintwise read or write.

The repository may be a stranger's pull request. A path that the user types on the command line is trusted. A path that
a checked file names, or that a scan finds, is not: it must stay inside the boundary after all symbolic links are
resolved. `.git` is outside, because a CI checkout keeps its token in `.git/config`.
"""

import os
from collections.abc import Iterable, Iterator
from fnmatch import fnmatchcase
from pathlib import Path

from taintwise.formats.atomic_write import WriteError, replace_file
from taintwise.formats.buffers import Buffer
from taintwise.formats.files import (
    STDIN,
    is_file,
    is_folder,
    marks_folder,
    read_typed_path,
    real_name,
    real_path,
    unreadable,
)
from taintwise.formats.remembered import remembered
from taintwise.model.errors import InputError
from taintwise.model.origins import Location
from taintwise.model.unread import Unread, UnreadError, UnreadKind


class OutsideError(UnreadError):
    """A path leads outside the boundary, so it was not read."""

    def __init__(self, path: Path) -> None:
        unread = Unread(
            kind=UnreadKind.FILE,
            location=Location(str(path)),
            cause="the path leads outside the repository",
            hint="Move the file into the repository, or pass the file's path on the command line.",
        )
        super().__init__(unread)
        self.path = path


@remembered
def git_top(path: Path) -> Path | None:
    """Return the top folder of the git work tree that contains the path, or None outside git."""
    real = real_path(path)
    for folder in (real, *real.parents):
        if os.path.lexists(folder / ".git"):
            return folder
    return None


@remembered
def _is_git_data(folder: str) -> bool:
    """Return whether git keeps its own data here. `git init --separate-git-dir` gives that folder any name."""
    # macOS and Windows open `.git` under any letter case.
    if folder.rpartition(os.sep)[2].lower() == ".git":
        return True
    return is_file(f"{folder}/HEAD") and (is_folder(f"{folder}/objects") or is_file(f"{folder}/commondir"))


@remembered
def _is_inside(roots: frozenset[str], real: str) -> bool:
    """Return whether a resolved path is a root, or is below a root with no git data folder in between."""
    if real in roots:
        return True
    return not _is_git_data(real) and _is_folder_inside(roots, os.path.split(real)[0])


@remembered
def _is_folder_inside(roots: frozenset[str], folder: str) -> bool:
    """Return whether a resolved folder is inside a root. All the files in the folder reuse this answer."""
    while folder not in roots:
        parent = os.path.split(folder)[0]
        if parent == folder or _is_git_data(folder):
            return False
        folder = parent
    return True


@remembered
def _entries_of(folder: Path) -> list[Path]:
    return sorted(folder.iterdir(), key=lambda entry: entry.name)


def has_wildcard(name: str) -> bool:
    """Return whether a path, or one step of a path, is a glob pattern such as `values-*.yaml`."""
    return any(character in name for character in "*?[")


class Boundary:
    """The folders and files that taintwise is allowed to read, with methods that read only inside them."""

    def __init__(self, *roots: Path) -> None:
        self.roots = frozenset(real_path(root) for root in roots)
        self._root_names = frozenset(map(str, self.roots))

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Boundary) and self.roots == other.roots

    def __hash__(self) -> int:
        return hash(self.roots)

    @classmethod
    def around(cls, folder: Path) -> "Boundary":
        """Return the boundary for a folder that the user named: its git work tree, or else the folder itself."""
        return cls(git_top(folder) or folder)

    @classmethod
    def of_typed_paths(cls, paths: Iterable[str]) -> "Boundary":
        """Return the boundary of a run: each typed path, and the git work tree of each typed folder.

        A file that is typed beside a folder adds only itself. Otherwise `check repo ~/nodes.json` would let a link in
        the repository read the whole home folder. Files that are typed alone bring the folders that they may refer to.
        """
        typed = [Path(name) for name in paths if name != STDIN]
        files = [path for path in typed if is_file(path)]
        folders = [path for path in typed if is_folder(path)]
        folders += [file.parent for file in files if marks_folder(file.name)]
        if not folders:
            working_folder = cls(Path())
            folders = [Path() if working_folder.holds(file) and not git_top(file) else file.parent for file in files]
        return cls(*typed, *(git_top(folder) or folder for folder in folders))

    def including(self, *roots: Path) -> "Boundary":
        """Return a wider boundary, for example with a file that the user named or a chart that was pulled."""
        return Boundary(*self.roots, *roots)

    def holds(self, path: Path) -> bool:
        """Return whether the path is inside the boundary, after resolving links."""
        return _is_inside(self._root_names, real_name(str(path)))

    def require(self, path: Path) -> Path:
        """Return the path unchanged if it is inside the boundary. Otherwise raise OutsideError."""
        if not self.holds(path):
            raise OutsideError(path)
        return path

    def is_file(self, path: Path) -> bool:
        """Return whether the path is a regular file inside the boundary."""
        return is_file(path) and self.holds(path)

    def is_folder(self, path: Path) -> bool:
        """Return whether the path is a folder inside the boundary."""
        return is_folder(path) and self.holds(path)

    def read(self, path: Path) -> Buffer:
        """Return a file's content. Raise OutsideError, or InputError if the file cannot be read."""
        name = str(self.require(path))
        # A named pipe or a device could keep the run waiting forever. The user may still type one, as in `<(...)`.
        if not is_file(name) and os.path.exists(name) and not (is_folder(name) or real_path(name) in self.roots):  # noqa: PTH110
            raise InputError("not a regular file", name)
        # A file that is named `-` must not be taken for standard input.
        return read_typed_path(f"./{name}" if name == STDIN else name, suggests_names=self.holds(path.parent))

    def may_write(self, path: Path) -> bool:
        """Return whether the file may be written. This is stricter than reading, even for a path that the user typed.

        A shell expands `apps/*.yaml` to links too, so a typed link must not lead out of its git work tree either.
        """
        real = real_path(path)
        if not self.holds(path) or any(_is_git_data(str(folder)) for folder in real.parents):
            return False
        for folder in Path(os.path.normpath(path.absolute())).parents:
            if os.path.lexists(folder / ".git") and not real.is_relative_to(real_path(folder)):
                return False
        return True

    def replace(self, path: Path, old: bytes, new: bytes) -> bool:
        """Replace a file's content with `new`. Return False, and write nothing, if the content is no longer `old`.

        Raise WriteError if writing to the path is not allowed, or fails.
        """
        if not self.may_write(path):
            raise WriteError("the path leads outside the repository")
        return replace_file(path, old, new)

    def read_binary(self, path: Path, max_bytes: int) -> bytes:
        """Return the content of a file that need not be text, such as a chart's archive.

        Raise OutsideError for a path outside the boundary. Raise InputError if the file is larger than `max_bytes`, is
        not a regular file, or cannot be read.
        """
        if not is_file(self.require(path)):
            raise InputError("not a regular file", str(path))
        try:
            if path.stat().st_size > max_bytes:
                raise InputError(f"the file is larger than {max_bytes // 2**20} MiB, which is the limit", str(path))
            return path.read_bytes()
        except OSError as error:
            raise unreadable(str(path), error, suggests_names=False) from None

    def entries(self, folder: Path) -> list[Path]:
        """Return a folder's entries, sorted. An entry may be a link that leads outside, which `read` refuses."""
        try:
            return list(_entries_of(self.require(folder)))
        except OSError as error:
            raise unreadable(str(folder), error, suggests_names=self.holds(folder.parent)) from None

    def walk(self, top: Path, follow_links: bool = False) -> Iterator[tuple[Path, list[str], list[str]]]:
        """Yield each folder with the names of its subfolders and of its other entries, sorted, like `os.walk`.

        Remove a name from the subfolders to skip that folder. Each real folder is visited once, so loops and chains
        of links cost nothing. Git's own data is left out. A link that leads outside is listed among the other
        entries, whatever it leads to, and `read` refuses it. Raise OutsideError if `top` is outside, and InputError
        if a folder cannot be listed.
        """
        pending = [top] if is_folder(self.require(top)) else []
        visited: set[Path] = set()
        while pending:
            folder = pending.pop()
            if real_path(folder) in visited:
                continue
            visited.add(real_path(folder))
            subfolders, others = [], []
            for entry in self.entries(folder):
                if self.is_folder(entry):
                    subfolders.append(entry.name)
                elif entry.name.lower() != ".git" and (entry.is_symlink() or not is_folder(entry)):
                    others.append(entry.name)
            yield folder, subfolders, others
            children = [folder / name for name in reversed(subfolders)]
            pending += [child for child in children if follow_links or not child.is_symlink()]

    def glob(self, folder: Path, pattern: str) -> list[Path]:
        """Return the paths below a folder that match a pattern such as `templates/**/*.yaml`, sorted.

        `**` stands for any number of folders, and does not follow links. No folder outside the boundary is listed.
        A match may be a link that leads outside, which `read` refuses.
        """
        steps = list(Path(pattern).parts)
        # An absolute pattern, or one with `..`, may pass through folders outside on its way to a folder inside.
        while len(steps) > 1 and not has_wildcard(steps[0]):
            folder /= steps.pop(0)
        matches = [folder]
        for step in steps:
            # Keeping one path for each real folder stops links from multiplying the matches at every step.
            parents = {real_path(match): match for match in reversed(matches) if is_folder(match)}
            matches = []
            for parent in sorted(parents.values()):
                matches += self._matches_in(parent, step)
        return sorted(set(matches))

    def _matches_in(self, folder: Path, step: str) -> list[Path]:
        """Return the paths in a folder that match one part of a glob pattern, such as `*.yaml`."""
        if not has_wildcard(step):
            path = folder / step
            is_visible = self.holds(folder) or self.holds(path)
            return [path] if is_visible and os.path.lexists(path) else []
        if not self.holds(folder):
            return []
        if step == "**":
            return [subfolder for subfolder, _, _ in self.walk(folder)]
        return [entry for entry in self.entries(folder) if fnmatchcase(entry.name, step) and entry.name != ".git"]
