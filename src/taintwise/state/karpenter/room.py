"""Decide whether an instance type has room for a pod and the DaemonSets, within the NodePool's limits."""

import math
from collections.abc import Iterable, Mapping

from msgspec import Struct

from taintwise.catalog.instance_types.naming import MIB
from taintwise.catalog.karpenter import DISRUPTED_TAINT_KEYS
from taintwise.model.frozen import EMPTY, FrozenMap
from taintwise.model.nodes import Node
from taintwise.model.quantities import ANY_AMOUNT, NO_AMOUNT, Range, format_amount
from taintwise.scheduling.blockers import Blocker, BlockerCause, Filter
from taintwise.scheduling.filters.pool import PoolFit
from taintwise.scheduling.node_usage import POD_SLOTS
from taintwise.state.karpenter.daemons import Overhead
from taintwise.state.karpenter.labels import NodePool
from taintwise.state.karpenter.machines import Machine

_DISK = "ephemeral-storage"
_NODES = "nodes"  # a limit can also count nodes
_GIB = 1024 * MIB
# What is left for pods on a disk of unknown size. The smallest default disk of the providers has 20 GiB.
_UNKNOWN_DISK = Range(10 * _GIB, math.inf)
_OVER_LIMIT = "all available instance types exceed limits for nodepool"  # Karpenter's own words


def left_of_limits(limits: Mapping[str, int], nodes: Iterable[Node]) -> FrozenMap[str, Range]:
    """Return what these nodes leave of each limit. A node that is being deleted does not count."""
    least, most = dict(limits), dict(limits)
    for node in nodes if limits else ():
        if node.deleted is not None:
            continue
        # Karpenter stops counting a node when it adds this taint. But something else may have added the taint.
        may_be_leaving = any(taint.key in DISRUPTED_TAINT_KEYS for taint in node.taints)
        size = node.capacity or node.allocatable or EMPTY
        for resource in limits:
            amount = 1 if resource == _NODES else size.get(resource, 0)
            least[resource] -= amount
            most[resource] -= 0 if may_be_leaving else amount
    return FrozenMap({resource: Range(least[resource], most[resource]) for resource in limits})


class Room(Struct, frozen=True):
    """The room that one pod needs on a new node, and the room that the NodePool's limits leave."""

    node_pool: NodePool
    requests: Mapping[str, int]  # the pod's requests that are not zero, and its slot among the node's pods
    overhead: Overhead
    left: Mapping[str, Range]  # what is left of each limit
    promised: Mapping[str, int]  # the requests of other pods that already count on new nodes of this NodePool
    # A cache that all pods share: the least that a type has of a resource, beside the DaemonSets.
    free_room: dict[tuple[Machine, str], float]

    def certainly_fits(self, machine: Machine) -> bool:
        """Return whether a node of this type certainly holds the pod, and certainly stays within the limits."""
        return self._uncertain_resource(machine) is None

    def may_fit(self, machine: Machine) -> bool:
        """Return whether a node of this type might hold the pod and stay within the limits."""
        return not (self._missing_resource(machine) or self._exceeded_limit(machine))

    def refusal(self, possible: list[Machine]) -> PoolFit:
        """Return the answer "no", with the reason why none of the possible instance types fits.

        The reason is a limit of the NodePool if some type is large enough. Otherwise it is a resource that is too
        small.
        """
        name = self.node_pool.name
        for machine in possible:
            if not self._missing_resource(machine):
                resource = self._exceeded_limit(machine)
                limit = self.node_pool.pool.limits[resource]
                detail = f"a new node would exceed the {resource} limit of NodePool {name}, which is "
                detail += format_amount(resource, limit)
                if (used := int(limit - self.left[resource].most)) > 0:
                    detail += f", with {format_amount(resource, used)} in use"
                cause = BlockerCause.POOL_LIMIT
                return PoolFit((Blocker(Filter.RESOURCES, _OVER_LIMIT, detail, subject=resource, cause=cause),))

        # Name a resource that every type lacks, if there is such a resource.
        lacking = []
        for resource in self._needed():
            if all(self._lacks(machine, resource) for machine in possible):
                lacking.append(resource)
        resource = lacking[0] if lacking else self._missing_resource(possible[0])
        detail = f"the pod requests {format_amount(resource, self.requests.get(resource, 0))} of {resource}"
        if taken := int(self.overhead.requests.get(resource, NO_AMOUNT).least):
            detail += f", DaemonSets request {format_amount(resource, taken)} more"
        if not lacking:
            detail += f", and no instance type of NodePool {name} has enough for all of the pod's requests together"
        elif resource == _DISK:
            detail += f", and the node class of NodePool {name} has a smaller disk"
        elif all(self._allocatable(machine, resource).most == 0 for machine in possible):
            detail += f", and no instance type that NodePool {name} can launch for the pod has that resource"
        else:
            largest = max(self._capacity(machine, resource).most for machine in possible)
            detail += f", and the instance types that NodePool {name} can launch for the pod have at most "
            detail += format_amount(resource, math.ceil(largest))
            if resource in ("cpu", "memory"):
                detail += ", part of which is reserved for the system"
        return PoolFit((Blocker(Filter.RESOURCES, f"Insufficient {resource}", detail, subject=resource),))

    def why_unknown(self, known: list[Machine]) -> str:
        """Say why none of the known types certainly fits."""
        name = self.node_pool.name
        uncertain = list(filter(None, map(self._uncertain_resource, known)))
        for resource, is_limit in uncertain:
            if is_limit:
                return f"a new node may exceed the {resource} limit of NodePool {name}"
        # The last resource in the order of the requests is from the type that came nearest.
        resource = max((resource for resource, _ in uncertain), key=self._needed().index)
        return (
            f"it is not known whether NodePool {name} can launch a node with enough {resource}, "
            "because neither its requirements nor its nodes show such an instance type"
        )

    def _needed(self) -> list[str]:
        """Return the names of the resources that the pod or the DaemonSets request."""
        return list({**self.requests, **self.overhead.requests})

    def _lacks(self, machine: Machine, resource: str) -> bool:
        """Return whether the instance type certainly has too little of the resource for the pod and the DaemonSets."""
        needed = self.requests.get(resource, 0) + self.overhead.requests.get(resource, NO_AMOUNT).least
        return needed > self._allocatable(machine, resource).most

    def _missing_resource(self, machine: Machine) -> str:
        """Return a resource of which the type certainly has too little, or ""."""
        for resource in self._needed():
            if self._lacks(machine, resource):
                return resource
        return ""

    def _exceeded_limit(self, machine: Machine) -> str:
        """Return a limit that a node of this type certainly exceeds, or ""."""
        for resource, left in self.left.items():
            needed = self.requests.get(resource, 0) + self.promised.get(resource, 0)
            needed += int(self.overhead.requests.get(resource, NO_AMOUNT).least)
            # A limit counts a node's whole capacity, and some CPU and memory always go to the system.
            if resource in ("cpu", "memory"):
                needed += 1
            if max(needed, self._capacity(machine, resource).least) > left.most:
                return resource
        return ""

    def _uncertain_resource(self, machine: Machine) -> tuple[str, bool] | None:
        """Return a resource that may be too small, and whether that is because of a limit. None if there is none."""
        node_count = 1
        for resource in self._needed():
            free = self.free_room.get((machine, resource))
            if free is None:
                taken = self.overhead.requests.get(resource, NO_AMOUNT).most
                free = self.free_room[machine, resource] = self._allocatable(machine, resource).least - taken
            requested = self.requests.get(resource, 0)
            if requested > free:
                return resource, False
            if self.promised and free > 0:
                node_count = max(node_count, math.ceil((requested + self.promised.get(resource, 0)) / free))
        for resource, left in self.left.items():
            if node_count * self._capacity(machine, resource).most > left.least:
                return resource, True
        return None

    def _capacity(self, machine: Machine, resource: str) -> Range:
        """Return how much a node of this type counts against a limit."""
        if resource == _NODES:
            return Range(1, 1)
        if resource in ("cpu", "memory"):
            size = machine.node_capacity.get(resource)
            size = machine.node_allocatable.get(resource) if size is None else size
            return machine.type.capacity(resource) if size is None else Range(size, size)
        if resource == _DISK:
            return Range(0, self.node_pool.settings.node_class.disk.most)
        return self._allocatable(machine, resource)

    def _allocatable(self, machine: Machine, resource: str) -> Range:
        """Return how much a node of this type has for pods, as Karpenter counts it."""
        settings = self.node_pool.settings
        node_class = settings.node_class
        on_node = machine.node_allocatable.get(resource)
        reserved = node_class.reserved.get(resource, 0)
        if resource == POD_SLOTS and node_class.max_pods is not None:
            return Range(node_class.max_pods, node_class.max_pods)
        if resource == _DISK:
            if node_class.disk == ANY_AMOUNT:
                return _UNKNOWN_DISK if on_node is None else Range(on_node, math.inf)
            # The kubelet keeps 10% of the disk free, and 1 GiB is reserved for the system.
            return Range(max(0.9 * node_class.disk.least - _GIB - reserved, 0), node_class.disk.most)
        if resource in ("cpu", "memory", POD_SLOTS):
            if on_node is not None:
                return Range(on_node, on_node)
            usual = machine.type.allocatable(resource)
            return Range(max(usual.least - reserved, 0), usual.most)

        if resource in settings.overlay_resources:
            return ANY_AMOUNT
        # Karpenter does not learn from nodes which resources a device plugin adds, or which huge pages they have.
        provider_resources = self.node_pool.provider.resources
        if provider_resources is not None and resource not in provider_resources:
            return NO_AMOUNT
        named = machine.type.devices.get(resource)
        if named is None:
            return Range(on_node, math.inf) if on_node and provider_resources else ANY_AMOUNT
        # A node can show more GPUs than its type has, because a device plugin can share one GPU between pods.
        counted = machine.type.number("gpu-count")
        return counted if named.least and resource.endswith("/gpu") and counted.least == counted.most else named
