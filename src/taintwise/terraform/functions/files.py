"""Functions that read files. They read only inside the folders that they are given."""

import base64
import os
import posixpath
import re
from collections.abc import Callable, Iterable
from fnmatch import fnmatchcase
from itertools import islice
from pathlib import Path

from taintwise.formats.files import is_file, real_path
from taintwise.model.errors import InputError
from taintwise.terraform.documents import USE_A_PLAN
from taintwise.terraform.modules import is_within, read_source_file
from taintwise.terraform.parser import Parser
from taintwise.terraform.syntax import Expression, Place
from taintwise.terraform.text import outline, text_with
from taintwise.terraform.values import Data, EvaluationError, NotKnownError, SetValue, Value, as_string

_MOST_FOLDERS_LISTED = 10_000  # for one root module
_ALTERNATIVES = re.compile(r"\{([^{}]*)\}")


class Files:
    def __init__(self, root: Path, readable: Iterable[Path], is_excluded: Callable[[Path], bool]) -> None:
        self.readable = {real_path(folder) for folder in readable}
        self.functions: dict[str, Callable[..., object]] = {
            "abspath": lambda path: Path(os.path.normpath(root.absolute() / as_string(path))).as_posix(),
            "file": self.content,
            "filebase64": lambda path: base64.b64encode(as_string(self.content(path)).encode()).decode(),
            "fileexists": lambda path: is_file(self._located(path)),
            "fileset": self._fileset,
        }
        self._root = root
        self._is_excluded = is_excluded
        self._read: dict[Path, Value] = {}
        self._templates: dict[tuple[Place, str], Expression] = {}
        self._listings_left = _MOST_FOLDERS_LISTED

    def _located(self, name: Value) -> Path:
        path = Path(os.path.normpath(self._root / as_string(name)))
        if as_string(name).startswith("~") or not is_within(path, self.readable):
            raise NotKnownError(f"{as_string(name)} is outside the folder that is checked; check one that holds it")
        if self._is_excluded(path):
            raise NotKnownError(f"{path} is excluded; include it, or {USE_A_PLAN}")
        return path

    def content(self, name: Value) -> Value:
        path = self._located(name)
        if not is_file(path):
            raise EvaluationError(f"there is no file {path}")
        if path not in self._read:
            try:
                file = read_source_file(path)
            except InputError as error:
                raise NotKnownError(f"{path} cannot be read ({error.cause}); {USE_A_PLAN}") from None
            places = [Place(file, line) for line in range(1, len(file.lines) + 1)]
            self._read[path] = Value(text_with(file.text, {}, places), places[0])
        return self._read[path]

    def template(self, source: Value) -> Expression:
        text = str(as_string(source))
        start = next(iter(outline(source).places), source.place)
        key = start, text
        if key not in self._templates:
            try:
                self._templates[key] = Parser(start.file, text, start.line).whole_template()
            except InputError as error:
                raise NotKnownError(f"{error}; correct it, or {USE_A_PLAN}") from None
        return self._templates[key]

    def _fileset(self, name: Value, glob: Value) -> Data:
        base, pattern = self._located(name), posixpath.normpath(as_string(glob))
        if pattern.startswith(("/", "..")) or pattern.count("*") > 6 or pattern.count(",") > 8:
            raise ValueError(pattern)
        patterns = [each.replace("[^", "[!").split("/") for each in _spelt_out(pattern)]
        depth, found = None if "**" in pattern else pattern.count("/"), []
        for folder, folders, names in islice(os.walk(base), self._listings_left):
            self._listings_left -= 1
            inside = Path(folder).relative_to(base)
            if len(inside.parts) == depth:
                folders.clear()
            found += [(inside / each).as_posix() for each in names]
        if not self._listings_left:
            raise ValueError(pattern)
        kept = (path for path in found if any(_matches(each, path.split("/")) for each in patterns))
        return SetValue(Value(path, glob.place) for path in sorted(kept))


def _matches(pattern: list[str], path: list[str]) -> bool:
    if not pattern or not path:
        return pattern == path
    if pattern[0] == "**":
        return any(_matches(pattern[1:], path[skipped:]) for skipped in range(len(path) + 1))
    return fnmatchcase(path[0], pattern[0]) and _matches(pattern[1:], path[1:])


def _spelt_out(pattern: str) -> list[str]:
    if not (found := _ALTERNATIVES.search(pattern)):
        return [pattern]
    before, after = pattern[: found.start()], pattern[found.end() :]
    return [each for choice in found[1].split(",") for each in _spelt_out(before + choice + after)]
