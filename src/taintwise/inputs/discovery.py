"""Turns the paths that a user gives into the sources to read."""

from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from msgspec import Struct

from taintwise.inputs.files import STDIN, unreadable
from taintwise.inputs.ignoring import Ignored

MANIFEST_SUFFIXES = (".yaml", ".yml", ".json", ".jsonl", ".ndjson")
_TOOL_FOLDERS = frozenset({".git", ".terraform", ".terragrunt-cache", "node_modules", "__pycache__"})


class Source(Struct, frozen=True):
    path: str
    is_named: bool  # by the user, so it must be readable; else it was only found in a folder


def discover(paths: Iterable[str], exclude: Sequence[str] = ()) -> Iterator[Source]:
    """Each file once, however many paths or links lead to it."""
    seen: set[Path] = set()
    # Named files go first, so that one which is also in a named folder is still held to the stricter rule.
    for path in sorted(paths, key=lambda path: path != STDIN and Path(path).is_dir()):
        if path != STDIN and Path(path).is_dir():
            yield from _walk(Path(path), Ignored.at(Path(path), exclude), seen)
        elif _is_new(Path(path), seen):
            yield Source(path, is_named=True)


def _is_new(path: Path, seen: set[Path]) -> bool:
    try:
        real = path.resolve()
    except (OSError, RuntimeError):  # a link that leads to itself; opening it will say so
        real = path
    is_new = real not in seen
    seen.add(real)
    return is_new


def _walk(folder: Path, ignored: Ignored, seen: set[Path]) -> Iterator[Source]:
    if not _is_new(folder, seen):
        return
    try:
        # A file is reported under its own name in preference to a link's.
        entries = sorted(folder.iterdir(), key=lambda entry: (entry.is_symlink(), entry.name))
    except OSError as error:
        raise unreadable(str(folder), error) from None
    for entry in entries:
        if entry.is_dir():
            is_tooling = entry.name in _TOOL_FOLDERS or (entry / "pyvenv.cfg").exists()
            if not is_tooling and not ignored.covers(entry, is_folder=True):
                yield from _walk(entry, ignored.entering(entry), seen)
        elif _is_manifest(entry) and not ignored.covers(entry) and _is_new(entry, seen):
            yield Source(str(entry), is_named=False)


def _is_manifest(entry: Path) -> bool:
    return entry.suffix.lower() in MANIFEST_SUFFIXES and entry.is_file()
