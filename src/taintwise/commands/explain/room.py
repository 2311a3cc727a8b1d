"""Explains a lack of resources on nodes: how much the pod requests, how much is free, and which devices are missing."""

import re
from collections.abc import Iterator

from msgspec.structs import replace

from taintwise.model.nodes import Node
from taintwise.model.quantities import format_amount, is_extended_resource
from taintwise.model.shapes import PodShape
from taintwise.scheduling.blockers import Blocker, Filter
from taintwise.scheduling.node_index import NodeSet, positions
from taintwise.scheduling.node_usage import POD_SLOTS
from taintwise.state.cluster import ClusterState

_GPU_WORDS = re.compile(r"gpu|accelerator|nvidia", re.IGNORECASE)


def device_plugin_advice(resource: str) -> str:
    """Return what to check on a node that should advertise a device, as a clause."""
    return (
        f"check that the driver and the device plugin for {resource} run there, and that their DaemonSets tolerate the "
        "node's taints"
    )


def split_by_devices(state: ClusterState, nodes: NodeSet, blockers: list[Blocker]) -> list[NodeSet]:
    """Split the nodes so that the nodes of each part advertise the same ones of the devices that the blockers name.

    For example, nodes whose GPUs are all in use are separated from nodes that have no `nvidia.com/gpu` in their
    allocatable.
    """
    parts = [nodes]
    for resource in _short_devices(blockers):
        without = state.cached(_nodes_without, resource)
        parts = [part & without for part in parts] + [part & ~without for part in parts]
    return [part for part in parts if part]


def unadvertised_devices(state: ClusterState, nodes: NodeSet, blockers: list[Blocker]) -> tuple[str, ...]:
    """Return the requested devices, such as `nvidia.com/gpu`, that none of these nodes advertises."""
    return tuple(name for name in _short_devices(blockers) if not nodes & ~state.cached(_nodes_without, name))


def seems_to_have(node: Node, resource: str) -> bool:
    """Return whether the node's labels or taints suggest the device, as `cloud.google.com/gke-accelerator` does."""
    vendor = resource.partition("/")[0]
    words = [f"{key}={value}" for key, value in node.labels.items() if value != "false"]
    words += [taint.pair for taint in node.taints]
    text = " ".join(words)
    return vendor in text or bool(_GPU_WORDS.search(resource) and _GPU_WORDS.search(text))


def with_figures(state: ClusterState, shape: PodShape, nodes: NodeSet, blocker: Blocker) -> Blocker:
    """Return a blocker about a resource with the amounts in its text: what the pod requests, and what is free.

    A blocker that is not about a requested resource or the pod limit is returned unchanged.
    """
    resource = blocker.subject
    if blocker.filter is not Filter.RESOURCES or not (resource == POD_SLOTS or shape.requests.get(resource)):
        return blocker
    index = state.initial.index
    is_one_node = nodes.bit_count() == 1
    allocatable = max(_allocatable(node, resource) for node in index.members(nodes))
    if resource == POD_SLOTS:
        limit = f"its limit of {allocatable} pods" if is_one_node else f"its limit of at most {allocatable} pods"
        return replace(blocker, detail=f"{'the' if is_one_node else 'each'} node has reached {limit}")

    usage = state.scheduler_with_pods.node_usage
    free = max(usage.free(position, resource) or 0 for position in positions(nodes))
    requested = shape.requests[resource]
    if not allocatable:
        available = f"the node advertises no {resource}" if is_one_node else f"these nodes advertise no {resource}"
    elif allocatable < requested:
        size = format_amount(resource, allocatable)
        available = f"{'the node' if is_one_node else 'the largest of these nodes'} has only {size} allocatable"
    else:
        amount = format_amount(resource, max(free, 0))
        available = f"the node has {amount} free" if is_one_node else f"these nodes have at most {amount} free"
    return replace(blocker, detail=f"the pod requests {format_amount(resource, requested)} {resource}, and {available}")


def _allocatable(node: Node, resource: str) -> int:
    return node.allocatable.get(resource, 0) if node.allocatable else 0


def _short_devices(blockers: list[Blocker]) -> Iterator[str]:
    """Yield each extended resource, such as `nvidia.com/gpu`, that the blockers say the nodes have too little of."""
    for blocker in blockers:
        if blocker.filter is Filter.RESOURCES and is_extended_resource(blocker.subject):
            yield blocker.subject


def _nodes_without(state: ClusterState, resource: str) -> NodeSet:
    """Return the nodes whose allocatable has none of the resource."""
    names = [node.name for node in state.initial.nodes if not _allocatable(node, resource)]
    return state.initial.index.named(*names)
