"""Decides what a folder scan leaves out: the user's patterns, and untracked files that `.gitignore` matches."""

import os
from collections.abc import Callable, Sequence
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING

from msgspec import Struct
from msgspec.structs import replace

from taintwise.formats.boundary import Boundary, git_top
from taintwise.formats.files import is_folder, real_path
from taintwise.formats.git import WorkTree
from taintwise.model.errors import InputError
from taintwise.sources.repository import git_patterns, read_ignore_file

if TYPE_CHECKING:
    from pathspec import GitIgnoreSpec

_Rules = tuple[tuple[Path, "GitIgnoreSpec"], ...]  # each with the folder that its patterns are relative to


class Ignored(Struct, frozen=True):
    """The exclude patterns and `.gitignore` patterns that apply in one folder of a scan."""

    boundary: Boundary
    excluded: _Rules
    gitignores: _Rules = ()  # outermost first

    @classmethod
    def at(cls, root: Path, exclude: Sequence[str], boundary: Boundary) -> "Ignored":
        """Return the patterns for a scan of `root`. A pattern may be relative to the working folder or to `root`."""
        root = _absolute(root)
        lineage = [root, *root.parents]
        top = next((depth for depth, folder in enumerate(lineage) if os.path.lexists(folder / ".git")), 0)
        ignored = cls(boundary, _exclusions(root, exclude))
        for folder in reversed(lineage[: top + 1]):
            # A folder that the user names is read even if git ignores it, as with rendered output.
            if ignored.gitignore_matches(folder, is_folder=True):
                ignored = replace(ignored, gitignores=())
            ignored = ignored.entering(folder)
        return ignored

    def entering(self, folder: Path) -> "Ignored":
        """Return the patterns for a subfolder, which adds its own `.gitignore`."""
        file = folder / ".gitignore"
        # git does not follow a `.gitignore` that is a link either.
        spec = None if file.is_symlink() else read_ignore_file(file, self.boundary)
        return replace(self, gitignores=(*self.gitignores, (_absolute(folder), spec))) if spec else self

    def excludes(self, path: Path, is_folder: bool) -> bool:
        """Return whether --exclude or the policy's `exclude` matches the path."""
        return bool(self.excluded) and any(_verdicts(self.excluded, path, is_folder))

    def gitignore_matches(self, path: Path, is_folder: bool) -> bool:
        """Return whether git would ignore the path. The innermost `.gitignore` that mentions the path decides."""
        verdicts = _verdicts(self.gitignores, path, is_folder)
        return bool(verdicts) and verdicts[-1]


class TrackedFiles:
    """Tells which paths git tracks. git is run at most once for each work tree, and only when a path is asked about."""

    def __init__(self) -> None:
        self._work_tree = cache(WorkTree)
        self._top_of = cache(git_top)

    def is_in_git(self, path: Path) -> bool:
        """Return whether the path is inside a git work tree, whether or not git tracks the path."""
        top = self._top_of(path.parent)
        return top is not None and self._work_tree(top).is_repository

    def has(self, path: Path) -> bool | None:
        """Return whether git tracks the path or a file below it. Return None if git is missing or fails."""
        top = self._top_of(path.parent)
        if top is None or not self.is_in_git(path):
            return False
        tracked = self._work_tree(top).tracked
        if tracked is None:
            return None
        return (real_path(path.parent) / path.name).relative_to(top).as_posix() in tracked


def exclusion_test(paths: Sequence[str], exclude: Sequence[str]) -> Callable[[Path], bool]:
    """Return a function that tells whether `exclude` matches a file of a chart, a kustomization or a module.

    Only the user's patterns count. A Terraform module still reads what git ignores, such as a tfvars file.
    """
    rules: _Rules = ()
    for path in paths:
        if is_folder(path):
            rules += _exclusions(_absolute(Path(path)), exclude)
    return cache(lambda file: bool(rules) and any(_verdicts(rules, file, is_folder=False)))


def _exclusions(root: Path, exclude: Sequence[str]) -> _Rules:
    """Return the user's patterns twice: relative to the working folder, and relative to `root`."""
    patterns = [pattern.removeprefix("./") for pattern in exclude]
    try:
        return tuple((base, git_patterns(patterns)) for base in (Path.cwd(), root) if patterns)
    except ValueError as error:
        raise InputError(f"cannot use an exclude pattern: {error}") from None


def _absolute(path: Path) -> Path:
    return Path(os.path.abspath(path))  # noqa: PTH100 (pathlib's `resolve` would follow links)


def _verdicts(rules: _Rules, path: Path, is_folder: bool) -> list[bool]:
    """Return, for each set of patterns that mentions the path, whether that set ignores the path."""
    verdicts = []
    # This runs for every file of a scan, and comparing strings is several times faster than comparing Paths.
    absolute = os.path.abspath(path)  # noqa: PTH100
    for base, spec in rules:
        prefix = str(base).removesuffix(os.sep) + os.sep
        name = absolute.removeprefix(prefix).replace(os.sep, "/")
        if not (name and absolute.startswith(prefix)):
            continue
        verdict = spec.check_file(f"{name}/" if is_folder else name).include
        if verdict is not None:
            verdicts.append(verdict)
    return verdicts
