"""Turns the clusters that `discovery` finds in a repository into entries of the policy's `clusters`, for `init`."""

import os
from collections.abc import Collection, Sequence
from pathlib import Path, PurePath

from msgspec import Struct

from taintwise.decode.objects.templates import PodTemplateCache
from taintwise.formats.boundary import Boundary
from taintwise.model.origins import OriginKind
from taintwise.model.policy import ClusterPaths
from taintwise.sources.discovery import Candidate, Discovery, has_pools, read_variants
from taintwise.sources.environment_values import apply_environment_values, values_by_environment
from taintwise.sources.groups import outermost_sources
from taintwise.sources.ignore import exclusion_test
from taintwise.sources.kubernetes_version import version_in_sources
from taintwise.sources.reader import RenderOptions, SourceReader
from taintwise.sources.releases.detection import with_rendered_releases
from taintwise.sources.scan import Source, find_sources, kind_marked_by


class ClusterEntries(Struct, frozen=True):
    """The clusters that were found in a repository."""

    clusters: tuple[ClusterPaths, ...]  # with paths from the scanned folder
    without_pools: tuple[str, ...]  # the clusters that have no nodes or pools, or else "this repository"


def draft_entries(root: Path, exclude: Sequence[str]) -> ClusterEntries:
    """Read the repository at `root`, and return an entry for each cluster that it seems to hold."""
    return _Drafter(root, exclude).entries()


class _Drafter:
    """Reads a repository, and describes each of its clusters with the fewest paths."""

    def __init__(self, root: Path, exclude: Sequence[str]) -> None:
        self._root, self._reader = root, SourceReader(PodTemplateCache())
        self._reader.is_excluded = exclusion_test([str(root)], exclude)
        self._reader.boundary = Boundary.of_typed_paths([str(root)])
        self._sources = find_sources([str(root)], exclude, self._reader.boundary).sources
        read = self._reader.read_all(outermost_sources(self._sources, self._reader), RenderOptions())
        # What a release takes in comes with the file that declares the release.
        [self._outcomes] = with_rendered_releases([read], [version_in_sources], self._reader, [str(root)])

    def entries(self) -> ClusterEntries:
        """Return an entry for each cluster that `check` tells apart when there is no policy.

        Clusters that have the same pools are checked as one, and get no entries. The exception is an entry with a
        values file or a tfvars file, because `check` would not use that file without the entry. If the repository has
        no pools, each environment with files of its own gets an entry, in which the user can list its pools.
        """
        variants = read_variants(self._outcomes, self._reader, fewest_sets=1)
        discovery = Discovery(self._outcomes, variants, [str(self._root)], self._values_by_environment)
        clusters = discovery.clusters
        sources_by_cluster = {candidate: dict(candidate.outcomes) for candidate in clusters}
        apply_environment_values(clusters, self._reader, version_in_sources)
        for candidate in clusters:
            # That call removed the values files from the sources, but a cluster's folders may still hold the files.
            candidate.outcomes = sources_by_cluster[candidate]
        names_extra_files = any(candidate.var_files or _values_file(candidate) for candidate in clusters)
        has_no_pools = not any(map(has_pools, self._outcomes.values())) and not variants
        have_different_sources = len({frozenset(candidate.outcomes) for candidate in clusters}) > 1
        if not (discovery.has_different_pools or names_extra_files or (has_no_pools and have_different_sources)):
            clusters = []
        without_pools = [candidate.name for candidate in clusters if not candidate.has_pools]
        if has_no_pools:
            without_pools = ["this repository"]
        return ClusterEntries(tuple(map(self._entry, clusters)), tuple(without_pools))

    def _relative(self, path: str | Path) -> PurePath:
        """Return the path relative to the scanned folder."""
        return PurePath(os.path.relpath(path, self._root))

    def _entry(self, candidate: Candidate) -> ClusterPaths:
        """Return a guessed cluster (a *candidate*, see `discovery`) as an entry of the policy's `clusters`."""
        values = _values_file(candidate)
        certain = [source for source in candidate.outcomes if source not in candidate.possible]
        return ClusterPaths(
            name=candidate.name,
            paths=self._fewest_paths(certain or candidate.outcomes),
            possible_paths=self._fewest_paths(candidate.possible) if certain else (),
            values=(self._relative(values).as_posix(),) if values else (),
            var_files=tuple(self._relative(file).as_posix() for file in candidate.var_files),
        )

    def _fewest_paths(self, sources: Collection[Source]) -> tuple[str, ...]:
        """Return, for each of these sources, the highest folder that holds no other source."""
        foreign_paths = self._paths_of_other_sources(sources)
        paths = set()
        for source in sources:
            path = self._relative(source.path)
            choices = [choice for choice in (*reversed(path.parents), path) if choice not in foreign_paths]
            paths.add(choices[0] if choices else path / _marker(source, self._reader.boundary))
        return tuple(sorted(path.as_posix() for path in paths))

    def _paths_of_other_sources(self, sources: Collection[Source]) -> set[PurePath]:
        """Return the paths of the sources that these sources do not use, and every folder above those paths."""
        used_parts = set()
        for source in sources:
            if source.kind is not OriginKind.FILE:
                used_parts |= self._reader.parts_of(source)
        paths: set[PurePath] = set()
        for source in set(self._sources) - set(sources):
            matters = self._outcomes.get(source) is not None or source.kind is not OriginKind.FILE
            if matters and source.key not in used_parts:
                path = self._relative(source.path)
                paths.update((path, *path.parents))
        return paths

    def _values_by_environment(self, source: Source) -> dict[str, Path]:
        """Return a chart's files such as values-prod.yaml, by environment."""
        return values_by_environment(source, self._reader.boundary)


def _values_file(candidate: Candidate) -> Path | None:
    """Return the values file for a cluster's entry, such as values-prod.yaml, or None if there is no such file."""
    # An entry's values go to every chart in the entry, so a values file is chosen only for a single chart.
    charts = [source for source in candidate.outcomes if source.kind is OriginKind.HELM]
    return candidate.values_files.get(charts[0]) if len(charts) == 1 else None


def _marker(source: Source, boundary: Boundary) -> str:
    """Return a file, such as Chart.yaml, whose path names the source without naming the folders below the source."""
    return min(entry.name for entry in boundary.entries(Path(source.path)) if kind_marked_by(entry.name) is source.kind)
