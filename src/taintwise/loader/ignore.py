"""What a folder scan leaves out: `.gitignore` files, and the user's patterns in the same syntax."""

import os
from collections.abc import Callable, Sequence
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING

from msgspec import Struct

from taintwise.formats.files import is_folder
from taintwise.model.errors import InputError
from taintwise.render.repository import git_patterns, read_ignore_file

if TYPE_CHECKING:
    from pathspec import GitIgnoreSpec

_Rules = tuple[tuple[Path, "GitIgnoreSpec"], ...]  # each with the folder that its patterns are relative to


class Ignored(Struct, frozen=True):
    excluded: _Rules
    gitignores: _Rules  # outermost first

    @classmethod
    def at(cls, root: Path, exclude: Sequence[str]) -> "Ignored":
        """For a scan that starts here. A pattern may be relative to the working folder or to `root`."""
        root = _absolute(root)
        patterns = [pattern.removeprefix("./") for pattern in exclude]
        try:
            excluded = tuple((base, git_patterns(patterns)) for base in (Path.cwd(), root) if patterns)
        except ValueError as error:
            raise InputError(f"cannot use an exclude pattern: {error}") from None
        lineage = [root, *root.parents]
        top = next((depth for depth, folder in enumerate(lineage) if (folder / ".git").exists()), 0)
        ignored = cls(excluded, ())
        for folder in reversed(lineage[: top + 1]):
            # A folder that the user names is read even if git ignores it, as with rendered output.
            ignored = cls(excluded, ()) if ignored._git_ignores(folder, is_folder=True) else ignored
            ignored = ignored.entering(folder)
        return ignored

    def entering(self, folder: Path) -> "Ignored":
        spec = read_ignore_file(folder / ".gitignore")
        return Ignored(self.excluded, (*self.gitignores, (_absolute(folder), spec))) if spec else self

    def covers(self, path: Path, is_folder: bool = False) -> bool:
        path = _absolute(path)
        return any(_verdicts(self.excluded, path, is_folder)) or self._git_ignores(path, is_folder)

    def excludes(self, path: Path) -> bool:
        """By the user's patterns alone: what git ignores, such as a tfvars file, is still a module's to read."""
        return any(_verdicts(self.excluded, _absolute(path), is_folder=False))

    def _git_ignores(self, path: Path, is_folder: bool) -> bool:
        verdicts = _verdicts(self.gitignores, path, is_folder)
        return bool(verdicts) and verdicts[-1]


def exclusion_test(paths: Sequence[str], exclude: Sequence[str]) -> Callable[[Path], bool]:
    """For the files that a chart, a kustomization or a module takes in."""
    rules = [Ignored.at(Path(path), exclude) for path in paths if exclude and is_folder(path)]
    return cache(lambda file: any(each.excludes(file) for each in rules))


def _absolute(path: Path) -> Path:
    return Path(os.path.normpath(path.absolute()))


def _verdicts(rules: _Rules, path: Path, is_folder: bool) -> list[bool]:
    """Of each set of patterns that mentions the path, whether it is ignored."""
    inside = ((path.relative_to(base).as_posix(), spec) for base, spec in rules if base in path.parents)
    checks = (spec.check_file(name + "/" * is_folder).include for name, spec in inside)
    return [verdict for verdict in checks if verdict is not None]
