"""Decides which sources make up which cluster, and which are only parts of another source."""

import os
from collections.abc import Iterator, Sequence
from pathlib import Path

from msgspec import Struct

from taintwise.inputs.discovery import Source, kind_marked_by
from taintwise.inputs.files import STDIN, STDIN_NAME, is_file, real_path
from taintwise.inputs.policies import LoadedPolicy
from taintwise.inputs.reading import Arguments, SourceReader
from taintwise.model.origins import OriginKind


class Group(Struct, frozen=True):
    name: str  # empty for the sources that no entry of the policy's `clusters` claims
    sources: list[Source]
    arguments: Arguments
    missing: tuple[str, ...] = ()  # paths in its entry that do not exist


def group_sources(sources: list[Source], policy: LoadedPolicy, given: Arguments, reader: SourceReader) -> list[Group]:
    """One group for each entry of the policy's `clusters`, and a last one for the rest. Any may be empty."""
    groups, claimed = [], set()
    for position, entry in enumerate(policy.policy.clusters):
        file = policy.places["clusters", position].origin.file
        base = Path() if file == STDIN_NAME else Path(file).parent
        found = {pattern: list(_expand(base, pattern)) for pattern in entry.paths}
        paths = [path for each in found.values() for path in each]
        own = [source for source in sources if _is_claimed(source, paths)]
        claimed.update(own)
        arguments = Arguments(
            values=(*(os.path.normpath(base / each) for each in entry.values), *given.values),
            set_values=given.set_values,
            var_files=(*(os.path.normpath(base / each) for each in entry.var_files), *given.var_files),
        )
        missing = tuple(pattern for pattern, each in found.items() if not each)
        groups.append(Group(entry.name, _outermost(own, reader), arguments, missing))
    return [*groups, Group("", [source for source in _outermost(sources, reader) if source not in claimed], given)]


def _expand(base: Path, pattern: str) -> Iterator[Path]:
    if os.path.lexists(base / pattern):
        yield base / pattern
    elif "*" in pattern:
        import glob

        yield from (base / match for match in glob.iglob(pattern, root_dir=base, recursive=True))  # noqa: PTH207


def _is_claimed(source: Source, paths: Sequence[Path]) -> bool:
    if source.path == STDIN:
        return False
    real = real_path(source.path)
    for path in paths:
        stands_for_folder = source.kind is not OriginKind.FILE and kind_marked_by(path.name) is source.kind
        if real == real_path(path.parent) if stands_for_folder and is_file(path) else _holds(path, real):
            return True
    return False


def _holds(path: Path, real: Path) -> bool:
    """A cluster's folder may link to what it shares with another."""
    return real.is_relative_to(real_path(path))


def _outermost(sources: list[Source], reader: SourceReader) -> list[Source]:
    """A base, a patch, a subchart or a called module is judged only as part of what uses it."""
    wholes = [source for source in sources if source.kind is not OriginKind.FILE]
    if not wholes:
        return sources
    parts = {source: reader.parts_of(source) for source in wholes}
    used = set().union(*parts.values())
    # What is in a circle of references is kept, so that its tool reports the circle.
    return [
        each for each in sources if (key := (real_path(each.path), each.kind)) not in used or key in parts.get(each, ())
    ]
