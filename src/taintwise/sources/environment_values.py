"""Gives each guessed cluster its own values for a chart that no release installs, such as values-prod.yaml for prod.

A source's *outcome* is the result of reading the source: its objects, an error, or None.
"""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path, PurePath

from taintwise.decode.objects.contents import ObjectSet
from taintwise.formats.boundary import Boundary
from taintwise.formats.files import real_path
from taintwise.model.origins import OriginKind
from taintwise.sources.across_releases import keep_lists_that_another_release_uses
from taintwise.sources.discovery import Candidate
from taintwise.sources.environments import environment_of
from taintwise.sources.kubernetes_version import VersionFinder
from taintwise.sources.reader import Outcome, RenderOptions, SourceReader
from taintwise.sources.releases.kinds import declares_release
from taintwise.sources.scan import Source


def values_by_environment(source: Source, boundary: Boundary) -> dict[str, Path]:
    """Return a chart's files such as values-prod.yaml, by environment. Any other kind of source has no such files."""
    if source.kind is not OriginKind.HELM:
        return {}
    files = {}
    for file in boundary.glob(Path(source.path), "values?*.y*ml"):
        environment = environment_of(PurePath(file.name))
        if environment and boundary.is_file(file):
            files[environment] = file
    return files


def apply_environment_values(clusters: Sequence[Candidate], reader: SourceReader, find_version: VersionFinder) -> None:
    """Render each cluster's charts again with the values file of the cluster's environment, and store the outcomes.

    If a chart does not render with that file, the chart keeps its default values, and the file stays unchecked.
    """
    used_files = set()
    for cluster in clusters:
        for source, default in list(cluster.outcomes.items()):
            file = values_by_environment(source, reader.boundary).get(cluster.environment)
            if file is None or _declares_releases(default):
                continue
            options = RenderOptions(values=(str(file),), kube_version=find_version(cluster.outcomes.values()))
            outcome = reader.read(source, options)
            if not isinstance(outcome, ObjectSet) or _declares_releases(outcome):
                continue
            cluster.values_files[source] = file
            if isinstance(default, ObjectSet):  # the mistakes in the templates were found with the default values
                outcome = replace(outcome, source_errors=[*outcome.source_errors, *default.source_errors])
            cluster.outcomes[source] = outcome
            used_files.add((real_path(file), OriginKind.FILE))
    if not used_files:
        return
    for cluster in clusters:
        cluster.outcomes = {
            source: outcome for source, outcome in cluster.outcomes.items() if source.key not in used_files
        }
    keep_lists_that_another_release_uses([cluster.outcomes for cluster in clusters])


def _declares_releases(outcome: Outcome) -> bool:
    """Return whether a chart is an app of apps. Such a chart was already rendered with each of its values files."""
    return isinstance(outcome, ObjectSet) and any(map(declares_release, outcome.others))
