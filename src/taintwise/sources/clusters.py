"""Builds Clusters from decoded objects, with the workloads, pools and add-ons that custom resources declare."""

from collections import defaultdict
from collections.abc import Iterator
from itertools import chain
from typing import Any

from msgspec.structs import replace

from taintwise.catalog.providers import platform_from_labels, pool_from_labels
from taintwise.decode.custom_resources import with_custom_resources
from taintwise.decode.objects.contents import ObjectSet
from taintwise.decode.objects.owners import group_pods_by_workload
from taintwise.decode.objects.pod_histories import with_pod_histories
from taintwise.decode.pools.observed_fargate import with_fargate_profiles
from taintwise.decode.repeated_keys import repeated_hcl_key_error
from taintwise.model.cluster import Cluster, SourceError
from taintwise.model.findings import Assumption, AssumptionKind
from taintwise.model.nodes import Node, pool_from_taints
from taintwise.model.origins import FieldRef, OriginKind
from taintwise.model.releases import DeclaredRelease
from taintwise.model.shapes import PodShape
from taintwise.model.text import named
from taintwise.model.workloads import ObjectRef, Pod
from taintwise.policy.reading import LoadedPolicy
from taintwise.scheduling.admission import Admission
from taintwise.sources.mixed_clusters import marked_if_mixed
from taintwise.state.taint_classes import TaintClasses
from taintwise.terraform.documents import MODULE, TERRAFORM_GROUP, BlockSource


def build_clusters(contents: ObjectSet, policy: LoadedPolicy, name: str = "", may_split: bool = False) -> list[Cluster]:
    """Return the clusters that these objects describe. Usually the list has one cluster.

    If the objects define several clusters, the add-ons of each follow as a further, named cluster. With
    `may_split`, the clusters that one source defines are returned one by one instead, each with all the workloads.
    """
    contents = with_pod_histories(with_custom_resources(contents, policy))
    has_listed_pools = policy.policy.cluster.pools or any(entry.pools for entry in policy.policy.clusters)
    if not (contents.others or policy.policy.cluster.platform or has_listed_pools):
        return [marked_if_mixed(with_fargate_profiles(_assemble(contents, policy, name)), contents.nodes, False)]
    # Imported here so that a check of plain manifests does not pay for the readers.
    from taintwise.decode.pools.clusters import one_cluster_per_definition, platform_of, with_pools_and_addons
    from taintwise.decode.pools.policy_pools import with_policy_pools
    from taintwise.decode.pools.readers import read_definitions

    definitions = with_policy_pools(read_definitions(contents.others), policy, name)
    without_pools = _assemble(contents, policy, name, platform_of(definitions))
    if may_split and (clusters := one_cluster_per_definition(without_pools, definitions)):
        return list(map(with_fargate_profiles, clusters))
    clusters = with_pools_and_addons(without_pools, definitions)
    first, *others = map(with_fargate_profiles, clusters)
    return [marked_if_mixed(first, contents.nodes, sum(definition.is_whole for definition in definitions) > 1), *others]


def _assemble(contents: ObjectSet, loaded: LoadedPolicy, name: str, platform: str = "") -> Cluster:
    """Build a cluster without pools. `platform` is the platform that the pool definitions imply, such as EKS."""
    settings = loaded.policy.cluster
    nodes = {node.name: node for node in contents.nodes}
    platforms = (platform_from_labels(node.labels) for node in nodes.values())
    has_all_nodes = bool(nodes) and not any(unread.may_define_nodes for unread in contents.unread)
    classes = TaintClasses(loaded.policy)
    supporting: dict[str, Any] = defaultdict(dict)
    for (kind, key), value in contents.supporting.items():
        supporting[kind.field][key] = value
    cluster = Cluster(
        name=name,
        policy=loaded.policy,
        policy_places=loaded.places,
        platform=settings.platform or platform or next(filter(None, platforms), ""),
        server_version=max(contents.server_versions, default=()),
        stores_comparisons=any(shape.uses_comparisons for shape in _stored_shapes(contents)),
        nodes=tuple(_in_pool(nodes[name], classes) for name in sorted(nodes)),
        is_complete=has_all_nodes if settings.complete is None else settings.complete,
        assumptions=(*contents.assumptions, *_repeated_nodes(contents.nodes, nodes)),
        unread=tuple(contents.unread),
        releases=(*contents.releases, *_module_calls(contents)),
        source_errors=(*contents.source_errors, *_repeated_hcl_keys(contents)),
        **supporting,
    )
    admission = Admission(cluster)

    def as_stored(pod: Pod) -> Pod:
        """Return the pod as the API server would store it. A pod from a manifest still goes through admission."""
        template = pod.template
        if not (pod.uid or pod.is_static):
            is_daemon = pod.owner is not None and pod.owner.kind == "DaemonSet"
            return replace(pod, template=admission.admit(template, is_daemon).template)
        if template.shape.has_unknown_priority:  # as in a dump that someone has trimmed
            return replace(pod, template=replace(template, shape=admission.with_priority(template.shape)))
        return pod

    workloads = group_pods_by_workload(contents, as_stored)
    pods: list[Pod] = []
    for workload in workloads:
        pods += workload.pods
    return replace(cluster, workloads=tuple(workloads), pods=tuple(pods))


def _in_pool(node: Node, classes: TaintClasses) -> Node:
    """Name the pool of a node with no pool label after its permanent taints.

    The node's reader could not do this, because only the policy says which taints come and go.
    """
    if not node.taints or pool_from_labels(node.labels):
        return node
    return replace(node, pool=pool_from_taints(classes.dedicated(node.taints)))


def _stored_shapes(contents: ObjectSet) -> set[PodShape]:
    """Return the scheduling fields (shapes) of the pods and templates that an API server has accepted."""
    pods = chain(contents.owned_pods, (pod for pod, *_ in contents.lone_pods))
    return {pod.template.shape for pod in pods if pod.uid}.union(contents.stored_shapes)


def _repeated_nodes(read: list[Node], kept: dict[str, Node]) -> Iterator[Assumption]:
    """Yield a note if the input has versions of one node with different labels or taints."""
    pairs = ((node, kept[node.name]) for node in read if node.origin.kind is not OriginKind.LIVE)
    differing = {node.name for node, last in pairs if (node.labels, node.taints) != (last.labels, last.taints)}
    if differing:
        message = (
            f"The input has different versions of {named('node', sorted(differing))}. taintwise uses the version "
            "that it read last."
        )
        yield Assumption(AssumptionKind.REPEATED_NODE, message)


def _module_calls(contents: ObjectSet) -> list[DeclaredRelease]:
    """Return a record of each call to a Terraform module that is not in the input, with its Helm values."""
    calls = [other for other in contents.others if (other.group, other.kind) == (TERRAFORM_GROUP, MODULE)]
    if not calls:
        return []
    from taintwise.sources.releases.module_values import module_call_record

    return [module_call_record(call) for call in calls]


def _repeated_hcl_keys(contents: ObjectSet) -> Iterator[SourceError]:
    """Yield an error for each repeated key in a Terraform block's values that discards tolerations or taints."""
    for document in contents.others:
        block = document.origin.locator
        if document.group != TERRAFORM_GROUP or not isinstance(block, BlockSource):
            continue
        for key in block.repeated_keys:
            if error := repeated_hcl_key_error(key.name, key.discarded, key.kept, FieldRef(key.origin, ())):
                yield SourceError(ObjectRef(document.kind, "", block.address.removeprefix(f"{document.kind}.")), error)
