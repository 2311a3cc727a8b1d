"""Terraform's functions that read files. A path outside the repository is not read, and gives an unknown value."""

import base64
import os
import posixpath
import re
from collections.abc import Callable, Iterator
from fnmatch import fnmatchcase
from glob import escape
from pathlib import Path

from taintwise.model.errors import InputError
from taintwise.terraform.documents import USE_A_PLAN
from taintwise.terraform.module_finder import ModuleFinder
from taintwise.terraform.modules import read_source_file
from taintwise.terraform.parser import Parser
from taintwise.terraform.syntax import Expression, Place, TerraformFile
from taintwise.terraform.text import make_text, outline
from taintwise.terraform.values import Data, EvaluationError, NotKnownError, SetValue, Value, as_string

_MOST_FOLDERS_LISTED = 10_000  # for one root module
_ALTERNATIVES = re.compile(r"\{([^{}]*)\}")


class FileFunctions:
    """The file functions of one root module. Relative paths start at the root module's folder.

    `overlay` is the folder of a Terragrunt unit, whose files Terragrunt copies over the files of the root module.
    """

    def __init__(self, root: Path, finder: ModuleFinder, overlay: Path | None = None) -> None:
        self.sources: list[TerraformFile] = []  # the files that were read so far
        self.functions: dict[str, Callable[..., object]] = {
            "abspath": lambda path: Path(os.path.normpath(root.absolute() / as_string(path))).as_posix(),
            "file": self.content,
            "filebase64": lambda path: base64.b64encode(as_string(self.content(path)).encode()).decode(),
            "fileexists": lambda path: finder.boundary.is_file(self.allowed_path(path)),
            "fileset": self._fileset,
        }
        self._root = root
        self._overlay = overlay
        self._finder = finder
        self._read: dict[Path, Value] = {}
        self._templates: dict[tuple[Place, str], Expression] = {}
        self._listings_left = _MOST_FOLDERS_LISTED

    def allowed_path(self, name: Value) -> Path:
        """Return the path for a file name. Raise NotKnownError if the path is excluded or outside the boundary."""
        path = spelled_like(self._root, self._root / as_string(name))
        if (copied := self._in_overlay(name)) and self._finder.boundary.is_file(copied):
            path = copied
        if as_string(name).startswith("~") or not self._finder.boundary.holds(path):
            raise NotKnownError(_outside_cause(as_string(name)))
        if self._finder.is_excluded(path):
            raise NotKnownError(f"{path} is excluded; stop excluding the file, or {USE_A_PLAN}")
        return path

    def _in_overlay(self, name: Value) -> Path | None:
        """Return the path that a name has in the overlay, or None if the name cannot mean a path there."""
        relative = Path(os.path.normpath(as_string(name)))
        if self._overlay is None or relative.is_absolute() or ".." in relative.parts:
            return None
        return self._overlay / relative

    def content(self, name: Value) -> Value:
        """Implement `file()`. Each line of the result remembers its place in the file."""
        path = self.allowed_path(name)
        if not self._finder.boundary.is_file(path):
            raise EvaluationError(f"there is no file {path}")
        if path not in self._read:
            try:
                file = read_source_file(path, self._finder.boundary)
            except InputError as error:
                raise NotKnownError(f"{path} cannot be read ({error.cause}); {USE_A_PLAN}") from None
            self.sources.append(file)
            places = [Place(file, line) for line in range(1, len(file.lines) + 1)]
            self._read[path] = Value(make_text(file.text, {}, places), places[0])
        return self._read[path]

    def template(self, source: Value) -> Expression:
        """Parse a string as a template. The result is cached, since a loop may render one template many times."""
        text = str(as_string(source))
        places = outline(source).places
        start = places[0] if places else source.place
        key = start, text
        if key not in self._templates:
            try:
                self._templates[key] = Parser(start.file, text, start.line).whole_template()
            except InputError as error:
                raise NotKnownError(f"{error}; correct the template, or {USE_A_PLAN}") from None
        return self._templates[key]

    def _fileset(self, name: Value, glob: Value) -> Data:
        """Implement `fileset()`. A pattern that leaves the folder, or is costly to match, gives an unknown value."""
        base, pattern = self.allowed_path(name), posixpath.normpath(as_string(glob))
        if pattern.startswith(("/", "..")) or pattern.count("*") > 6 or pattern.count(",") > 8:
            raise ValueError(pattern)
        names: set[str] = set()
        for folder in filter(None, (base, self._in_overlay(name))):
            for alternative in _expand_braces(pattern):
                for path in self._matching_files(folder, alternative.split("/")):
                    names.add(path.relative_to(folder).as_posix())
        return SetValue(Value(name, glob.place) for name in sorted(names))

    def _matching_files(self, path: Path, steps: list[str]) -> Iterator[Path]:
        """Yield the files that the rest of a pattern matches below a path. Links are followed, as in Terraform."""
        boundary = self._finder.boundary
        if not boundary.holds(path):
            raise NotKnownError(_outside_cause(str(path)))
        if not steps and boundary.is_file(path):
            yield path
        if not steps or not boundary.is_folder(path):
            return
        step, rest = steps[0], steps[1:]
        if step == "**" and rest:
            yield from self._matching_files(path, rest)
        for entry in self._entries(path):
            if step == "**":
                # Skipping git's own folder keeps `**/*.yaml` known at the top of a repository.
                if entry.name != ".git":
                    yield from self._matching_files(entry, steps)
                    if not rest:  # a final `**` matches files too
                        yield from self._matching_files(entry, [])
            elif fnmatchcase(entry.name, _in_fnmatch_syntax(step)) and (entry.name != ".git" or step == ".git"):
                yield from self._matching_files(entry, rest)

    def _entries(self, folder: Path) -> list[Path]:
        """List a folder. Raise NotKnownError if that fails, or if too many folders were listed already."""
        self._listings_left -= 1
        if self._listings_left < 0:
            raise NotKnownError(f"fileset() lists more than {_MOST_FOLDERS_LISTED:,} folders; {USE_A_PLAN}")
        try:
            return self._finder.boundary.entries(folder)
        except InputError as error:
            raise NotKnownError(f"{error}; {USE_A_PLAN}") from None


def spelled_like(folder: Path, path: Path) -> Path:
    """Return the path without `..` in the middle. If `folder` is relative, make the path relative too.

    Functions such as `get_terragrunt_dir()` give absolute paths, but a report names files as the user did.
    """
    if path.is_absolute() and not folder.is_absolute():
        return Path(os.path.relpath(path))
    return Path(os.path.normpath(path))


def _outside_cause(name: str) -> str:
    """Return the cause to report for a path that leads outside the repository."""
    return f"{name} leads outside the repository; move the file into the repository, or {USE_A_PLAN}"


def _in_fnmatch_syntax(step: str) -> str:
    """Translate a backslash before a special character, and `[^a]`, which `fnmatch` writes differently."""
    if re.search(r"\\[^][*?]", step):
        raise ValueError("in Terraform, what such a backslash means depends on the rest of the pattern")
    escaped = re.sub(r"\\(.)", lambda match: escape(match[1]), step)
    return escaped.replace("[^", "[!")


def _expand_braces(pattern: str) -> list[str]:
    """Expand the braces in a pattern. For example, `*.{yaml,yml}` gives `*.yaml` and `*.yml`."""
    braces = _ALTERNATIVES.search(pattern)
    if braces is None:
        return [pattern]
    before, after = pattern[: braces.start()], pattern[braces.end() :]
    patterns = []
    for choice in braces[1].split(","):
        patterns += _expand_braces(before + choice + after)
    return patterns
