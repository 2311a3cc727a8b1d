"""Detects whether the sources declare releases. Most runs have no release, and then skip the slow imports."""

import re
from collections.abc import Sequence
from itertools import chain
from pathlib import Path

from taintwise.decode.objects.contents import ObjectSet
from taintwise.formats.boundary import Boundary
from taintwise.formats.streams import decode_file
from taintwise.model.errors import InputError
from taintwise.sources.kubernetes_version import VersionFinder
from taintwise.sources.reader import Outcomes, Part, SourceReader
from taintwise.sources.releases.kinds import declares_release
from taintwise.sources.scan import Source

_HELMFILE_NAME = re.compile(r"(?:^|[/\\])helmfile(?:\.d[/\\][^/\\]*)?\.ya?ml\.gotmpl$")
_LISTS_RELEASES = re.compile(r"^[\"']?releases[\"']?:", re.MULTILINE)
_NAMES_CHART = re.compile(r"\b(?:chart|inherit|defaultInherit)[\"']?:|<<:")
_LISTS_HELMFILES = re.compile(r"^helmfiles:", re.MULTILINE)


def with_rendered_releases(
    clusters: list[Outcomes], version_finders: Sequence[VersionFinder], reader: SourceReader, paths: Sequence[str]
) -> list[Outcomes]:
    """Return each cluster's outcomes, with the objects that its releases install.

    The last item of `clusters` holds the sources that no entry of the policy claims.
    """
    helmfiles = set()
    for outcomes in clusters:
        for source, outcome in outcomes.items():
            if _is_helmfile(source, outcome, reader.boundary):
                helmfiles.add(source)
    if not helmfiles and not any(map(_has_declarations, clusters)):
        return clusters
    from taintwise.sources.releases.cluster_releases import ClusterReleases
    from taintwise.sources.releases.undeployed import with_undeployed_folders

    all_releases = []
    for position, (outcomes, find_version) in enumerate(zip(clusters, version_finders, strict=True)):
        # A source that an entry of the policy lists deploys to that cluster. Any other source may deploy to them all.
        entries = reader.policy_clusters[position : position + 1] or reader.policy_clusters
        version = find_version(outcomes.values())
        all_releases.append(ClusterReleases(outcomes, clusters[-1], helmfiles, reader, paths, version, entries))
    results = []
    covered_anywhere: set[Part] = set()
    for releases in all_releases[:-1]:
        covered: set[Part] = set()
        results.append(releases.render(covered))
        covered_anywhere |= covered
    # An unclaimed source that a named cluster deploys is not checked again by itself.
    reader.deployed_parts = covered_anywhere
    results.append(all_releases[-1].render(reader.deployed_parts))
    renderings = chain.from_iterable(releases.renderings_with_declarations() for releases in all_releases)
    return with_undeployed_folders(results, clusters, renderings, reader, paths)


def _has_declarations(outcomes: Outcomes) -> bool:
    """Return whether any source holds an object that declares a release, such as a HelmRelease."""
    for outcome in outcomes.values():
        if isinstance(outcome, ObjectSet) and any(map(declares_release, outcome.others)):
            return True
    return False


def _is_helmfile(source: Source, outcome: object, boundary: Boundary) -> bool:
    """Recognise a helmfile by its content, because `helmfile -f` accepts any file name."""
    if isinstance(outcome, ObjectSet) or not source.path.endswith((".yaml", ".yml", ".gotmpl")):
        return False
    if not boundary.is_file(Path(source.path)):
        return False
    try:
        text = decode_file(boundary.read(Path(source.path)), source.path)
    except InputError:
        return False
    # Looking for the word first is many times faster than the pattern alone.
    lists_releases = "releases" in text and _LISTS_RELEASES.search(text) and _NAMES_CHART.search(text)
    lists_helmfiles = "helmfiles" in text and _LISTS_HELMFILES.search(text)
    return bool(lists_releases or lists_helmfiles or _HELMFILE_NAME.search(source.path))
