"""Detects input that seems to describe several clusters, but is not separated.

For example, `explain` is given no `--cluster-name`, or the paths are too unclear for `discovery`.

Such input is checked as one cluster. The cluster is marked as mixed, so that no error depends on the mix.
"""

import os
from collections.abc import Iterable
from pathlib import Path, PurePath

from msgspec.structs import replace

from taintwise.model.cluster import Cluster
from taintwise.model.findings import Assumption, AssumptionKind
from taintwise.model.nodes import Node
from taintwise.model.origins import Origin, OriginKind
from taintwise.model.text import join_words
from taintwise.sources.environments import are_same_environment, environment_of

_SORT_THEM = "Run taintwise init to list each cluster's paths, and choose one cluster with --cluster-name."


def marked_if_mixed(cluster: Cluster, nodes: Iterable[Node], has_several: bool) -> Cluster:
    """Return the cluster, marked as mixed and with a note if its paths suggest several environments.

    `nodes` are all the nodes that were read, including nodes with the same name. `has_several` says whether the input
    defines several whole clusters.
    """
    node_origins = [node.origin for node in nodes]
    definition_origins = node_origins + [pool.place.origin for pool in cluster.pools]
    if cluster.name or not definition_origins or any(origin.kind is OriginKind.LIVE for origin in definition_origins):
        return cluster
    workload_origins = (workload.origin for workload in cluster.workloads if not workload.managed_by)
    # The environments of the nodes and pools, and of the workloads. An empty name stands for every environment.
    defined, deployed = _environments(_paths(definition_origins, cluster), _paths(workload_origins, cluster))
    environments = (defined | deployed) - {""}
    if len(environments) < 2:
        return replace(cluster, is_mixed=has_several)

    without_nodes = []
    for environment in sorted(deployed - {""}):
        if "" not in defined and not any(are_same_environment(environment, other) for other in defined):
            without_nodes.append(environment)
    if not (without_nodes or has_several or len(defined - {""}) > 1):
        return cluster

    assumptions = cluster.assumptions
    if without_nodes or not has_several:
        message = (
            f"The paths suggest several clusters ({join_words(sorted(environments))}), but taintwise checks them as "
            "one cluster."
        )
        if without_nodes:
            message += f" The input has no node or pool for {join_words(without_nodes, 'or')}."
        assumptions = (*assumptions, Assumption(AssumptionKind.CLUSTERS, f"{message} {_SORT_THEM}"))
    has_repeated_names = len({node.name for node in cluster.nodes}) < len(node_origins)
    may_lack_nodes = bool(without_nodes) or has_repeated_names
    is_complete = cluster.is_complete and (bool(cluster.policy.cluster.complete) or not may_lack_nodes)
    return replace(cluster, is_mixed=True, is_complete=is_complete, assumptions=assumptions)


def _paths(origins: Iterable[Origin], cluster: Cluster) -> list[Path]:
    """Return the paths from which the environment of these objects, such as `prod`, is guessed.

    For a release's objects, that is the file that declares the release, and not the chart's folder.
    """
    sources = {(origin.release, origin.root or origin.file) for origin in origins}
    releases = {release for release, _ in sources}
    names = {name for release, name in sources if not release}
    names |= {declared.location.file for declared in cluster.releases if str(declared.ref) in releases}
    return [Path(os.path.normpath(Path(name).absolute())) for name in names]


def _environments(*groups: list[Path]) -> list[set[str]]:
    """Return the environments that each group of paths suggests.

    The folders that all paths share are ignored, except that the last shared folder may be `envs` or `overlays`.
    """
    all_paths: list[Path] = []
    for group in groups:
        all_paths += group
    top = PurePath(os.path.commonpath(all_paths or [Path()]))
    environments = []
    for group in groups:
        environments.append({environment_of(path.relative_to(top), top.name) for path in group})
    return environments
