"""Decides which sources make up which cluster, and which are only parts of another source.

A *source* is a file, a Helm chart, a kustomization or a Terraform module. A *boundary* says which paths taintwise is
allowed to read. An *unread* path was not checked, and is listed in the report.
"""

import os
from collections.abc import Callable, Sequence
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from taintwise.formats.boundary import Boundary
from taintwise.formats.files import STDIN, STDIN_NAME, is_file, real_path
from taintwise.model.origins import OriginKind
from taintwise.model.text import join_words
from taintwise.model.unread import Unread, UnreadKind
from taintwise.policy.reading import LoadedPolicy
from taintwise.sources.policy_files import POLICY_OUTSIDE_HINT
from taintwise.sources.reader import RenderOptions, SourceReader
from taintwise.sources.scan import Source, find_sources

BoundaryOf = Callable[[str], Boundary]  # returns what the policy in a file may name


class ClusterSources(Struct, frozen=True):
    """The sources of one cluster, and the options with which they are rendered."""

    name: str  # empty for the sources that no entry of the policy's `clusters` claims
    sources: list[Source]
    arguments: RenderOptions
    missing: tuple[str, ...] = ()  # paths in its entry that do not exist
    unread: tuple[Unread, ...] = ()  # paths in its entry that the policy may not name
    possible: frozenset[Source] = frozenset()  # those of its sources that may be meant for another cluster instead
    is_guessed: bool = False  # `discovery` made this group


def group_sources(
    sources: list[Source], policy: LoadedPolicy, given: RenderOptions, reader: SourceReader, boundary_of: BoundaryOf
) -> list[ClusterSources]:
    """Return one group for each entry of the policy's `clusters`, and a last group for the rest. A group can be empty.

    `given` holds `--values`, `--set` and `--var-file`. `boundary_of` says which paths a policy file is allowed to name.
    """
    groups, claimed = [], set()
    for position in range(len(policy.policy.clusters)):
        entry = _Entry(policy, position, boundary_of)
        entry_sources = _sources_under(sources, entry.paths, policy.policy.exclude, entry.boundary)
        possible: frozenset[Source] = frozenset()
        if entry.possible_paths:
            listed = _sources_under(sources, entry.possible_paths, policy.policy.exclude, entry.boundary)
            possible = frozenset(listed).difference(entry_sources)
            entry_sources += [source for source in listed if source in possible]
        claimed.update(entry_sources)
        group = entry.cluster_sources(outermost_sources(entry_sources, reader), given)
        groups.append(replace(group, possible=possible))
    unclaimed = [source for source in outermost_sources(sources, reader) if source not in claimed]
    groups.append(ClusterSources("", unclaimed, given))
    option_files = {real_path(source.path) / "values.yaml" for source in sources if source.kind is OriginKind.HELM}
    for group in groups:
        option_files.update(map(real_path, (*group.arguments.values, *group.arguments.var_files)))
    return [replace(group, sources=_without_option_files(group.sources, option_files)) for group in groups]


def _without_option_files(sources: list[Source], option_files: set[Path]) -> list[Source]:
    """Drop values and tfvars files, which are checked through their chart or module, unless the user named them."""
    if not option_files:
        return sources
    return [source for source in sources if source.is_named or real_path(source.path) not in option_files]


def listed_paths(policy: LoadedPolicy, boundary_of: BoundaryOf) -> set[Path]:
    """Return the real paths that the policy's `clusters` name."""
    entries = [_Entry(policy, position, boundary_of) for position in range(len(policy.policy.clusters))]
    return {real_path(path) for entry in entries for path in (*entry.paths, *entry.possible_paths)}


class _Entry:
    """One entry of the policy's `clusters`, with its paths resolved."""

    def __init__(self, policy: LoadedPolicy, position: int, boundary_of: BoundaryOf) -> None:
        self._written, self._place = policy.policy.clusters[position], policy.places["clusters", position]
        file = self._place.origin.file
        self._base = Path() if file == STDIN_NAME else Path(file).parent
        self.boundary = boundary_of(file)
        self._missing: list[str] = []
        self._unread: list[Unread] = []
        self.paths = self._resolve("paths", self._written.paths)
        self.possible_paths = self._resolve("possiblePaths", self._written.possible_paths)

    def _resolve(self, key: str, patterns: Sequence[str]) -> list[Path]:
        """Return the existing paths that these patterns name, and record the patterns that are missing or refused."""
        paths = []
        for index, pattern in enumerate(patterns):
            if not self.boundary.holds(self._base / pattern):
                self._list_as_unread(key, index, pattern)
            elif os.path.lexists(self._base / pattern):
                paths.append(self._base / pattern)
            elif "*" in pattern and (matches := self.boundary.glob(self._base, pattern)):
                paths += matches
            else:
                self._missing.append(pattern)
        return paths

    def cluster_sources(self, sources: list[Source], given: RenderOptions) -> ClusterSources:
        """Return the sources with the entry's values and tfvars files. The command line's options, `given`, win."""
        values, sources = self._allowed_option_files("values", self._written.values, sources, OriginKind.HELM)
        var_files, sources = self._allowed_option_files(
            "varFiles", self._written.var_files, sources, OriginKind.TERRAFORM
        )
        arguments = RenderOptions((*values, *given.values), given.set_values, (*var_files, *given.var_files))
        return ClusterSources(self._written.name, sources, arguments, tuple(self._missing), tuple(self._unread))

    def _allowed_option_files(
        self, key: str, names: Sequence[str], sources: list[Source], kind: OriginKind
    ) -> tuple[list[str], list[Source]]:
        """Return the entry's `values` or `varFiles` that are inside the boundary, and the sources that remain.

        If one such file is refused, it is listed as unread and all the entry's sources of this `kind` are left out,
        because they would be checked with wrong values.
        """
        files = []
        users = [source.path for source in sources if source.kind is kind]
        for index, name in enumerate(names):
            file = os.path.normpath(self._base / name)
            # A missing file is kept, so that reading it gives the usual error.
            if self.boundary.holds(Path(file)) and (is_file(file) or not Path(file).exists()):
                files.append(file)
            else:
                self._list_as_unread(
                    key, index, f"{name}, which is needed to check {join_words(users)}" if users else name
                )
        if len(files) < len(names):
            sources = [source for source in sources if source.kind is not kind]
        return files, sources

    def _list_as_unread(self, key: str, index: int, detail: str) -> None:
        """Note for the report that a path was not read, because the policy is not allowed to name it."""
        place = self._place.below(key, index)
        unread = Unread(
            kind=UnreadKind.FILE,
            location=place.origin.locate(place.path),
            cause="the policy names a path that is outside the repository, or is not a regular file",
            detail=detail,
            hint=POLICY_OUTSIDE_HINT,
            may_define_nodes=key != "values",
        )
        self._unread.append(unread)


def _sources_under(
    sources: list[Source], paths: list[Path], exclude: Sequence[str], boundary: Boundary
) -> list[Source]:
    """Return the sources that are under these paths, or that a scan of the paths reaches through links."""
    inside = [path for path in paths if boundary.holds(path)]
    scanned = find_sources([str(path.absolute()) for path in inside], exclude, boundary).sources
    reached = {source.key for source in scanned}
    folders = {real_path(path) for path in inside}
    claimed = []
    for source in sources:
        if source.path == STDIN:
            continue
        path, kind = source.key
        if (path, kind) in reached or not folders.isdisjoint(path.parents):
            claimed.append(source)
    return claimed


def outermost_sources(sources: list[Source], reader: SourceReader) -> list[Source]:
    """Return the sources that no other source uses.

    A base, a patch, a subchart or a called module is checked only through the source that uses it.
    """
    folder_sources = [source for source in sources if source.kind is not OriginKind.FILE]
    if not folder_sources:
        return sources
    parts = {source: reader.parts_of(source) for source in folder_sources}
    used = set().union(*parts.values())
    kept = []
    for source in sources:
        key = source.key
        # A source in a cycle of references is kept, so that its tool reports the cycle.
        if key not in used or key in parts.get(source, ()):
            kept.append(source)
    return kept
