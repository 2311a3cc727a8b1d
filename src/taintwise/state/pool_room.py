"""Whether a new node of a node group has room for a pod. This is a step of `state.fit.can_add_node`.

A *node group* is a pool whose nodes do not depend on the pod: an EKS node group, a Fargate profile, or a NodePool with
`spec.replicas`. Its size is known from its nodes, or else from the names of its instance types.
"""

from collections.abc import Iterable

from taintwise.catalog.instance_types import instance_type_named
from taintwise.model.frozen import EMPTY, FrozenMap
from taintwise.model.nodes import TYPE_LABEL, Node
from taintwise.model.pools import Autoscaler, Pool
from taintwise.model.quantities import format_amount, is_extended_resource
from taintwise.model.shapes import PodTemplate
from taintwise.scheduling.blockers import Blocker, Filter
from taintwise.scheduling.filters.pool import PoolFit
from taintwise.state.cluster import ClusterState

# Requests that fit in 4 vCPUs, 30 GB of memory and 20 GB of storage, which EKS Fargate offers. In millicores and bytes.
# https://docs.aws.amazon.com/eks/latest/userguide/fargate-pod-configuration.html
_SURE_ON_FARGATE = {"cpu": 4000, "memory": 27 * 2**30, "ephemeral-storage": 10 * 2**30}


def fit_in_group(state: ClusterState, template: PodTemplate, pool: Pool, in_zone: Pool | None = None) -> PoolFit:
    """Return whether an empty node of the group takes the pod, by its labels, taints, size and devices.

    `in_zone` is a copy of the pool that offers only the zone in question.
    """
    fit = state.match_labels_and_taints(template, in_zone or pool)
    requests = {resource: amount for resource, amount in template.shape.requests.items() if amount}
    # Karpenter makes a new node large enough for the DaemonSets.
    is_sized_to_fit = pool.karpenter is not None and template.shape.is_for_daemon_set
    if fit.blockers or not requests or is_sized_to_fit:
        return fit
    models = state.cached(_models_as_read, pool) or nodes_to_copy(pool, state.members(pool.name))
    if models:
        return _fit_by_nodes(state, requests, pool, models).with_unknowns_of(fit)

    unknowns = []
    for resource in requests:
        if is_extended_resource(resource):
            unknowns.append(_unknown_device(pool, resource))
    # An input with no nodes shows no size at all, so sizes are not part of the question.
    if state.has_real_nodes and not _is_certainly_large_enough(state, requests, pool):
        unknowns.append(f"the input does not show whether a new node of pool {pool.name} is large enough")
    return fit.with_unknowns_of(PoolFit.unknown(*unknowns))


def nodes_to_copy(pool: Pool | None, members: Iterable[Node]) -> list[Node]:
    """Return the pool's nodes that show what its next node will be like."""
    # Karpenter and Fargate pick a size for each new node.
    if pool is not None and (pool.autoscaler is Autoscaler.KARPENTER or pool.pod_selectors is not None):
        return []
    declared_types = _instance_types(pool) if pool else []
    models = []
    for node in members:
        # After the pool's instance type is changed, its old nodes say nothing about the new ones.
        instance_type = node.labels.get(TYPE_LABEL)
        is_outdated = declared_types and instance_type and instance_type not in declared_types
        if not (node.is_assumed or is_outdated):
            models.append(node)
    return models


def without_awaited_devices(template: PodTemplate, pool: Pool, model: Node) -> tuple[PodTemplate, PoolFit]:
    """Take out the pod's requests for devices that the node's instance type has, but that the node does not report.

    Return the rest of the pod, and the answer for those devices, which is unknown.
    """
    requests = template.shape.requests
    awaited = [resource for resource, amount in requests.items() if amount and _is_awaited(resource, model)]
    if not awaited:
        return template, PoolFit()
    kept = FrozenMap({resource: amount for resource, amount in requests.items() if resource not in awaited})
    causes = [_unknown_device(pool, resource) for resource in awaited]
    return template.with_shape(requests=kept), PoolFit.unknown(*causes)


def _unknown_device(pool: Pool, resource: str) -> str:
    """Return the message that says it is unknown whether the pool has a device, such as `nvidia.com/gpu`."""
    return f"the input does not show whether pool {pool.name} has {resource}"


def _instance_types(pool: Pool) -> list[str]:
    """Return the names of the instance types that the pool's definition lists, if any."""
    return pool.labels[TYPE_LABEL].listed() if TYPE_LABEL in pool.labels else []


def _models_as_read(state: ClusterState, pool: Pool) -> list[Node]:
    """Return one node as read for each size and instance type that the pool has."""
    models = nodes_to_copy(pool, state.initial.members.get(pool.name, ()))
    return list({(node.allocatable, node.labels.get(TYPE_LABEL)): node for node in models}.values())


def _fit_by_nodes(state: ClusterState, requests: dict[str, int], pool: Pool, models: list[Node]) -> PoolFit:
    """Compare the requests with the largest of the nodes that a new node would be like."""
    sizes = [node.allocatable or EMPTY for node in models]
    blockers, unknowns = [], []
    for resource, requested in requests.items():
        largest = max(size.get(resource, 0) for size in sizes)
        if requested <= largest:
            continue
        if is_extended_resource(resource):
            # A device can also come from DRA, or from a device plugin that has not started yet.
            is_awaited = any(_is_awaited(resource, node) for node in models)
            if is_awaited or state.cluster.device_classes or not all(sizes):
                unknowns.append(_unknown_device(pool, resource))
                continue
        elif not all(resource in size for size in sizes):
            continue
        on_nodes = f"at most {format_amount(resource, largest)}" if largest else "none"
        detail = (
            f"the pod requests {format_amount(resource, requested)} of {resource}, and the pool's nodes have {on_nodes}"
        )
        blockers.append(Blocker(Filter.RESOURCES, f"Insufficient {resource}", detail, subject=resource))
    return PoolFit(tuple(blockers)) if blockers else PoolFit.unknown(*unknowns)


def _is_awaited(resource: str, node: Node) -> bool:
    """Return whether the node's instance type has a device that the node does not report."""
    if not is_extended_resource(resource) or (node.allocatable or EMPTY).get(resource):
        return False
    return instance_type_named(node.labels.get(TYPE_LABEL, "")).capacity(resource).least > 0


def _is_certainly_large_enough(state: ClusterState, requests: dict[str, int], pool: Pool) -> bool:
    """Return whether a pool with no node to copy certainly has room for the requests, beside the DaemonSets."""
    if pool.pod_selectors is not None:
        return all(amount <= _SURE_ON_FARGATE.get(resource, 0) for resource, amount in requests.items())
    instance_types = [instance_type_named(name) for name in _instance_types(pool)]
    if not instance_types:
        return False
    # Every DaemonSet is counted, so that the answer is certain without knowing which of them run on the pool.
    daemon_requests = [state.admitted(workload).shape.requests for workload in state.daemon_sets.values()]
    for resource, amount in requests.items():
        needed = amount + sum(of_daemon.get(resource, 0) for of_daemon in daemon_requests)
        if any(needed > instance_type.allocatable(resource).least for instance_type in instance_types):
            return False
    return True
