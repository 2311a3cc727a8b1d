"""Applies the guess of `discovery` to a run whose policy has no `clusters`, and marks what is only guessed.

A *group* is the sources of one cluster. `Outcomes` maps each source to the result of reading that source: its objects,
an error, or None.
"""

from collections.abc import Iterable, Sequence

from msgspec.structs import replace

from taintwise.decode.objects.contents import ObjectSet
from taintwise.model.cluster import Cluster
from taintwise.model.findings import Assumption, AssumptionKind
from taintwise.model.text import join_words
from taintwise.sources.discovery import Discovery, Variant, left_out_note
from taintwise.sources.environment_values import apply_environment_values, values_by_environment
from taintwise.sources.groups import ClusterSources
from taintwise.sources.kubernetes_version import VersionFinder
from taintwise.sources.reader import Outcomes, RenderOptions, SourceReader
from taintwise.sources.scan import Source

FilledGroup = tuple[ClusterSources, Outcomes]


def guess_groups(
    outcomes: Outcomes,
    variants: Sequence[Variant],
    typed_paths: Sequence[str],
    arguments: RenderOptions,
    reader: SourceReader,
    find_version: VersionFinder,
) -> tuple[list[FilledGroup], list[Assumption]]:
    """Return a group for each guessed cluster, and notes for the report on the test clusters that are left out.

    Both lists are empty unless the input has several clusters that differ in their nodes or pools.
    """
    if len(outcomes) < 2 and not variants:
        return [], []  # a large dump should not pay for the search

    def own_environments(source: Source) -> Iterable[str]:
        """Return the environments for which a chart has a values file. Values on the command line replace these."""
        return () if arguments.has_values else values_by_environment(source, reader.boundary)

    discovery = Discovery(outcomes, variants, typed_paths, own_environments)
    if not discovery.has_different_pools:
        return [], []
    if not arguments.has_values:
        apply_environment_values(discovery.clusters, reader, find_version)
    groups = []
    for candidate in discovery.clusters:
        sources, possible = list(candidate.outcomes), frozenset(candidate.possible)
        group = ClusterSources(candidate.name, sources, arguments, possible=possible, is_guessed=True)
        # Keep the order in which the sources were read, since the last of two objects of one name wins.
        groups.append(
            (group, {source: candidate.outcomes[source] for source in outcomes if source in candidate.outcomes})
        )
    return groups, [left_out_note(source) for source in discovery.test_clusters]


def with_guesses(cluster: Cluster, group: ClusterSources, outcomes: Outcomes) -> Cluster:
    """Return the cluster, marked with the group's sources that may be meant for another cluster."""
    if not (group.possible or group.is_guessed):
        return cluster
    unassigned = set(cluster.unassigned)
    for source in group.possible:
        contents = outcomes.get(source)
        if isinstance(contents, ObjectSet):
            unassigned.update(declared.workload.origin.source_key for declared in contents.declared)
            unassigned.update(origin.source_key for _, origin, _ in contents.lone_pods)
            unassigned.update(origin.source_key for _, origin in contents.pod_origins.values())
            unassigned.update(document.origin.source_key for document in contents.others)
    return replace(cluster, unassigned=frozenset(unassigned), is_guessed=cluster.is_guessed or group.is_guessed)


def with_note_on_guess(clusters: Sequence[Cluster], notes: list[Assumption]) -> tuple[Cluster, ...]:
    """Return the clusters, each with these notes and with a note that names the guessed clusters."""
    names = [cluster.name for cluster in clusters if cluster.is_guessed]
    message = (
        f"The input seems to hold {len(names)} clusters, which are checked one by one: {join_words(names, most=8)}. "
        "If that is wrong, run `taintwise init` and correct the `clusters` that it writes."
    )
    added = (Assumption(AssumptionKind.CLUSTERS, message), *notes)
    return tuple(replace(cluster, assumptions=(*cluster.assumptions, *added)) for cluster in clusters)
