"""Decides which sources make up which cluster, and which are only parts of another source."""

import glob
import os
from collections.abc import Iterator, Sequence
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from taintwise.decode.policy.merge import LoadedPolicy
from taintwise.formats.files import STDIN, STDIN_NAME, real_path
from taintwise.loader.reader import RenderOptions, SourceReader
from taintwise.loader.scan import Source, find_sources
from taintwise.model.origins import OriginKind


class Group(Struct, frozen=True):
    name: str  # empty for the sources that no entry of the policy's `clusters` claims
    sources: list[Source]
    arguments: RenderOptions
    missing: tuple[str, ...] = ()  # paths in its entry that do not exist


def group_sources(
    sources: list[Source], policy: LoadedPolicy, given: RenderOptions, reader: SourceReader
) -> list[Group]:
    """One group for each entry of the policy's `clusters`, and a last one for the rest. Any may be empty."""
    groups, claimed = [], set()
    for position, entry in enumerate(policy.policy.clusters):
        base = _base_of(policy, position)
        found = {pattern: list(_expand(base, pattern)) for pattern in entry.paths}
        paths = [path for each in found.values() for path in each]
        own = _claimed(sources, paths, policy.policy.exclude)
        claimed.update(own)
        arguments = RenderOptions(
            values=(*(os.path.normpath(base / each) for each in entry.values), *given.values),
            set_values=given.set_values,
            var_files=(*(os.path.normpath(base / each) for each in entry.var_files), *given.var_files),
        )
        missing = tuple(pattern for pattern, each in found.items() if not each)
        groups.append(Group(entry.name, outermost(own, reader), arguments, missing))
    groups.append(Group("", [source for source in outermost(sources, reader) if source not in claimed], given))
    options = {real_path(file) for each in groups for file in (*each.arguments.values, *each.arguments.var_files)}
    options |= {real_path(each.path) / "values.yaml" for each in sources if each.kind is OriginKind.HELM}
    return [replace(each, sources=_without(each.sources, options)) for each in groups]


def _without(sources: list[Source], options: set[Path]) -> list[Source]:
    """A file of values or variables is judged through what it is given to."""
    return [each for each in sources if each.is_named or real_path(each.path) not in options] if options else sources


def listed_paths(policy: LoadedPolicy) -> set[Path]:
    """The real paths that the policy's `clusters` name."""
    entries = enumerate(policy.policy.clusters)
    return {
        real_path(path) for at, each in entries for one in each.paths for path in _expand(_base_of(policy, at), one)
    }


def _base_of(policy: LoadedPolicy, position: int) -> Path:
    file = policy.places["clusters", position].origin.file
    return Path() if file == STDIN_NAME else Path(file).parent


def _expand(base: Path, pattern: str) -> Iterator[Path]:
    if os.path.lexists(base / pattern):
        yield base / pattern
    elif "*" in pattern:
        yield from (base / match for match in glob.iglob(pattern, root_dir=base, recursive=True))  # noqa: PTH207


def _claimed(sources: list[Source], paths: list[Path], exclude: Sequence[str]) -> list[Source]:
    """What lies under these paths, and what a scan of them reaches through links."""
    scanned = find_sources([str(path.absolute()) for path in paths], exclude).sources
    reached, folders = {source.key for source in scanned}, {real_path(path) for path in paths}
    keys = ((source, source.key) for source in sources if source.path != STDIN)
    return [source for source, key in keys if key in reached or not folders.isdisjoint(key[0].parents)]


def outermost(sources: list[Source], reader: SourceReader) -> list[Source]:
    """A base, a patch, a subchart or a called module is judged only as part of what uses it."""
    wholes = [source for source in sources if source.kind is not OriginKind.FILE]
    if not wholes:
        return sources
    parts = {source: reader.parts_of(source) for source in wholes}
    used = set().union(*parts.values())
    # What is in a circle of references is kept, so that its tool reports the circle.
    return [each for each in sources if (key := each.key) not in used or key in parts.get(each, ())]
