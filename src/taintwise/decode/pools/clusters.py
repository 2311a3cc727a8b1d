"""Add the pools and the platform add-ons from cluster definitions to a `Cluster`.

This module also decides whether the cluster is *complete*, which means that the input shows all its nodes and pools.
Only for a complete cluster is it certain that a pod has nowhere to run.

A *whole* is a definition of an entire cluster, such as an eksctl ClusterConfig. A *part* belongs to a cluster that is
defined elsewhere, such as a Karpenter NodePool. A *gap* is a reason why there may be more pools than the input shows.
"""

import os
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from msgspec.structs import replace

from taintwise.decode.pools.addons import addon_workloads
from taintwise.decode.pools.builder import PoolBuilder
from taintwise.decode.pools.definitions import ClusterDefinition, nearest_among
from taintwise.model.cluster import Cluster
from taintwise.model.findings import Assumption, AssumptionKind
from taintwise.model.origins import Location, OriginKind
from taintwise.model.policy import Policy
from taintwise.model.pools import Autoscaler, Pool
from taintwise.model.selectors import NodeTerm
from taintwise.model.text import join_words, sentence
from taintwise.model.unread import Unread, UnreadKind
from taintwise.model.workloads import ObjectRef, Workload
from taintwise.terraform.documents import TERRAFORM_GROUP, USE_A_PLAN

_SET_COMPLETE_HINT = "If there are no more pools, set cluster.complete to true in the policy."


def platform_of(definitions: Sequence[ClusterDefinition]) -> str:
    """Return the platform that the definitions agree on, such as "eks". Return "" if they name none or several."""
    platforms = set()
    for definition in definitions:
        if definition.platform and (definition.is_whole or definition.pools):
            platforms.add(definition.platform)
    return platforms.pop() if len(platforms) == 1 else ""


def with_pools_and_addons(cluster: Cluster, definitions: Sequence[ClusterDefinition]) -> list[Cluster]:
    """Return the clusters to check. The first is `cluster`, with the pools of all the definitions.

    If the input defines several clusters, taintwise cannot tell where each workload runs, but does know where each
    add-on runs. The result then has one more cluster for each definition, with only that definition's pools and
    add-ons.
    """
    wholes = _merge_parts_into_wholes(definitions)
    if len(wholes) < 2 or cluster.name:
        return [_apply_definitions(cluster, definitions, wholes)]
    names = _distinct_names(wholes)
    message = (
        f"The input defines {len(wholes)} clusters: {join_words(names)}. Workloads are checked against the pools of "
        "all these clusters together, so one cluster's pools may hide a problem in another cluster. Choose one "
        "cluster with --cluster-name, or list each cluster's paths under `clusters` in the policy. taintwise init "
        "writes a draft."
    )
    together = replace(cluster, assumptions=(*cluster.assumptions, Assumption(AssumptionKind.CLUSTERS, message)))
    find_nearest = nearest_among(wholes)
    unread = defaultdict(list)
    for entry in cluster.unread:
        if entry.may_define_nodes:
            for whole in find_nearest(entry.location.file):
                unread[whole].append(entry)

    clusters = [_apply_definitions(together, definitions, wholes, has_addons=False)]
    for name, whole in zip(names, wholes, strict=True):
        empty = _cluster_for_addons(cluster, name, whole, unread[whole])
        with_addons = _apply_definitions(empty, [whole], [whole], cluster.workloads)
        if with_addons.workloads:
            clusters.append(with_addons)
    return clusters


def one_cluster_per_definition(cluster: Cluster, definitions: Sequence[ClusterDefinition]) -> list[Cluster]:
    """Return a copy of `cluster` for each whole cluster that one source defines, such as one root module.

    Nothing says where the workloads run, so every copy has them all, as unassigned. Return an empty list unless one
    source defines all the whole clusters, and there are several. Nodes cannot be assigned either, so they prevent this.
    """
    wholes = _merge_parts_into_wholes([definition for definition in definitions if not definition.is_from_policy])
    if len(wholes) < 2 or cluster.nodes or len(set(map(_defining_path, wholes))) > 1:
        return []
    # Outside Terraform, two definitions of one name are parts of the same cluster.
    if len({whole.name for whole in wholes}) < len(wholes) and wholes[0].source.document.group != TERRAFORM_GROUP:
        return []
    platforms = {"", *(whole.platform for whole in wholes)}
    for_every_cluster = [part for part in definitions if part.is_from_policy or part.platform not in platforms]
    unassigned = frozenset(workload.origin.source_key for workload in cluster.workloads)
    clusters = []
    for name, whole in zip(_distinct_names(wholes), wholes, strict=True):
        copy = replace(
            cluster,
            name=f"{cluster.name}/{name}" if cluster.name else name,
            platform=cluster.policy.cluster.platform or whole.platform or cluster.platform,
            is_guessed=True,
            unassigned=unassigned,
        )
        clusters.append(_apply_definitions(copy, [whole, *for_every_cluster], [whole]))
    return clusters


def _merge_parts_into_wholes(definitions: Sequence[ClusterDefinition]) -> list[ClusterDefinition]:
    """Return a copy of each whole cluster, merged with the parts that may belong to that cluster."""
    wholes = [_copy(definition) for definition in definitions if definition.is_whole]

    # Index the wholes by (platform,) and by (platform, name).
    groups: dict[tuple[str, ...], list[ClusterDefinition]] = defaultdict(list)
    for whole in wholes:
        for platform in {"", whole.platform}:  # a part that names no platform may belong to any cluster
            groups[platform,].append(whole)
            groups[platform, whole.name].append(whole)
    finders = {key: nearest_among(group) for key, group in groups.items()}

    for part in definitions:
        if part.is_whole:
            continue
        find_nearest = finders.get((part.platform, part.name)) or finders.get((part.platform,))
        if find_nearest:
            for whole in find_nearest(part.source.file):
                whole.merge(part)
    return wholes


def _copy(definition: ClusterDefinition) -> ClusterDefinition:
    """Return a copy of a whole cluster's definition, so that merging parts does not change the original."""
    copy = ClusterDefinition(definition.source, definition.name, definition.platform, is_whole=True)
    copy.merge(definition)
    return copy


def _distinct_names(wholes: Sequence[ClusterDefinition]) -> list[str]:
    """Return a unique name for each cluster: its own name, or else its folder or file, or else `name-2`.

    `diff` pairs clusters by name. So a name has no line number, and no part of the path that all its namesakes share,
    such as the folder into which a revision was copied.
    """
    paths_by_name = defaultdict(list)
    for whole in wholes:
        paths_by_name[whole.name].append(_defining_path(whole))
    names = []
    counts: Counter[str] = Counter()
    for whole in wholes:
        paths, name = paths_by_name[whole.name], whole.name
        if len(set(paths)) > 1:
            name = _defining_path(whole).relative_to(os.path.commonpath(paths)).as_posix()
        counts[name] += 1
        names.append(name if counts[name] == 1 else f"{name}-{counts[name]}")
    return names


def _defining_path(whole: ClusterDefinition) -> Path:
    """Return the root module, chart or file that defines a cluster."""
    origin = whole.source.document.origin
    return Path(os.path.abspath(origin.root or origin.file))  # noqa: PTH100 - links must not be followed


def _cluster_for_addons(cluster: Cluster, name: str, whole: ClusterDefinition, unread: list[Unread]) -> Cluster:
    """Return an empty cluster in which to check the add-ons of one definition.

    Only the policy sections that affect add-ons are kept. The other sections name workloads that this cluster lacks.
    """
    policy, settings = cluster.policy, cluster.policy.cluster
    startup_taints = (*settings.startup_taints, *(gate.taint.key for gate in policy.gates))
    settings = replace(settings, startup_taints=startup_taints)
    addon_policy = Policy(cluster=settings, roles=policy.roles, ignore=policy.ignore, inject=policy.inject)
    return Cluster(
        unread=tuple(unread),
        name=name,
        policy=addon_policy,
        policy_places=cluster.policy_places,
        platform=whole.platform or cluster.platform,
    )


def _apply_definitions(
    cluster: Cluster,
    definitions: Sequence[ClusterDefinition],
    wholes: Sequence[ClusterDefinition],
    elsewhere: Sequence[Workload] = (),
    has_addons: bool = True,
) -> Cluster:
    """Return the cluster with the definitions' pools, add-ons, assumptions and unread entries.

    `elsewhere` holds workloads that are checked in another `Cluster`. An add-on that is among them is not added again.

    `wholes` are the entire clusters whose add-ons are added. With `has_addons=False`, no add-ons are added.
    """
    builders: dict[PoolBuilder, None] = {}  # an ordered set, because one part can belong to several wholes
    for definition in definitions:
        builders.update(dict.fromkeys(definition.pools))

    addons: list[Workload | Assumption] = []
    if has_addons and (builders or cluster.nodes):
        addons = list(_addons(cluster, wholes, real=(*cluster.workloads, *elsewhere)))
    workloads = (*cluster.workloads, *(addon for addon in addons if isinstance(addon, Workload)))
    asked_labels = _asked_labels(cluster, workloads) if builders else set()
    pools = tuple(builder.pool(asked_labels) for builder in builders)

    # Gaps do not matter if the policy says that the input is complete, or if the input has the real nodes.
    stated_complete = cluster.policy.cluster.complete
    gaps = [] if stated_complete or cluster.nodes else list(dict.fromkeys(_gaps(definitions, pools)))
    assumptions = _pool_assumptions(definitions, gaps, pools)
    assumptions += [addon for addon in addons if isinstance(addon, Assumption)]

    all_unread = list(cluster.unread)
    for definition in definitions:
        all_unread += definition.unread
    all_unread += _unread_pools(builders)
    unread = tuple(dict.fromkeys(all_unread))

    has_listed_pools = any(definition.is_from_policy for definition in definitions)
    shows_its_nodes = bool(cluster.nodes or ((wholes or has_listed_pools) and not gaps))
    has_all_nodes = shows_its_nodes and not any(entry.may_define_nodes for entry in unread)
    return replace(
        cluster,
        unread=unread,
        pools=pools,
        workloads=workloads,
        is_complete=has_all_nodes if stated_complete is None else stated_complete,
        assumptions=tuple(dict.fromkeys((*cluster.assumptions, *assumptions))),
    )


def _pool_assumptions(
    definitions: Sequence[ClusterDefinition], gaps: list[str], pools: Sequence[Pool]
) -> list[Assumption]:
    """Return the readers' assumptions, and one assumption for each gap and each pool that is partly unknown."""
    assumptions = []
    for definition in definitions:
        assumptions += definition.assumptions
    for gap in gaps:
        assumptions.append(
            Assumption(AssumptionKind.UNKNOWN_VALUE, f"There may be more pools, because {gap}. {_SET_COMPLETE_HINT}")
        )
    for pool in pools:
        for cause in (pool.unknown_taints, pool.unknown_labels):
            if cause and pool.can_have_nodes:
                assumptions.append(Assumption(AssumptionKind.UNKNOWN_VALUE, sentence(cause)))
    return assumptions


def _unread_pools(builders: Iterable[PoolBuilder]) -> Iterator[Unread]:
    """Yield a "not checked" entry for each pool that can have nodes and whose taints are not all known."""
    for builder in builders:
        if not builder.taints.unknown_cause or builder.max_size == 0:
            continue
        document = builder.field.document
        if document.group == TERRAFORM_GROUP:
            hint = f"Pass --var-file, add the nodes with --cluster, or {USE_A_PLAN}."
        elif document.origin.kind is OriginKind.TERRAFORM:
            continue  # Terraform installs this manifest, so the manifest is read as a release
        else:
            hint = "Add the pool's nodes with --cluster, or check a copy of the pool that lists all its taints."
        yield Unread(
            kind=UnreadKind.POOL,
            location=builder.field.location,
            object=str(builder.ref),
            cause="the pool's taints are not all known",
            detail=builder.taints.unknown_cause,
            hint=hint,
            may_define_nodes=True,
        )


def _gaps(definitions: Sequence[ClusterDefinition], pools: Sequence[Pool]) -> Iterator[str]:
    """Yield each reason why the cluster may have more pools than the input shows."""
    installers = []
    for definition in definitions:
        yield from definition.gaps
        if definition.installs_karpenter is not None:
            installers.append(definition.installs_karpenter)
    if installers and not any(pool.autoscaler is Autoscaler.KARPENTER for pool in pools):
        yield f"Karpenter is installed ({installers[0].where}) but its NodePools are not in the input"


def _addons(
    cluster: Cluster, wholes: Sequence[ClusterDefinition], real: Sequence[Workload]
) -> Iterator[Workload | Assumption]:
    """Yield each add-on once, for the platform of each whole or else for the policy's `cluster.platform`."""
    policy_platform = cluster.policy.cluster.platform
    policy_place = cluster.policy_places.get(("cluster",))
    sources: list[tuple[str, Location, ClusterDefinition | None]] = [
        (whole.platform or policy_platform or "", whole.source.location, whole) for whole in wholes
    ]
    if policy_platform and not wholes and not _shows_its_addons(cluster):
        location = policy_place.origin.locate((*policy_place.path, "platform")) if policy_place else Location()
        sources.append((policy_platform, location, None))
    seen: set[ObjectRef | Assumption] = set()
    for platform, location, definition in sources:
        for addon in addon_workloads(platform, location, definition, real):
            key = addon.ref if isinstance(addon, Workload) else addon
            if key not in seen:
                seen.add(key)
                yield addon


def _shows_its_addons(cluster: Cluster) -> bool:
    """Return whether kube-system was read from a real cluster. If so, a missing add-on is not installed."""
    for workload in cluster.workloads:
        if workload.ref.namespace != "kube-system" or not workload.is_replaceable:
            continue
        if workload.origin.kind is OriginKind.LIVE or any(pod.phase for pod in workload.pods):
            return True
    return False


def _asked_labels(cluster: Cluster, workloads: Sequence[Workload]) -> set[str]:
    """Return the keys of the node labels that workloads, volumes and RuntimeClasses select or spread on."""
    keys: set[str] = set()
    terms: list[NodeTerm] = []
    for shape in {workload.template.shape for workload in workloads}:
        keys.update(shape.node_selector)
        keys.update(constraint.topology_key for constraint in shape.spread)
        terms += shape.node_terms or ()
    for volume in cluster.volumes.values():
        terms += volume.node_terms or ()
    for storage_class in cluster.storage_classes.values():
        terms += storage_class.allowed_topologies or ()
    for term in terms:
        keys.update(requirement.key for requirement in term.labels.requirements)
    for runtime_class in cluster.runtime_classes.values():
        keys.update(runtime_class.node_selector)
    return keys
