"""The DynamicResources filter, which decides whether a node has the DRA devices that a pod needs.

A pod needs devices for its resource claims, and for any extended resource that a DeviceClass provides.

Unlike the other filters, this filter visits every node, and works out the devices in use for each question. It runs
only for the pods that ask for devices.

A *refusal* is a blocker with the nodes that it applies to. A *position* is a node's number in the `NodeIndex`.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field

from taintwise.model.devices import Device, DeviceId, DeviceRequest, ResourceClaim
from taintwise.model.nodes import Node
from taintwise.model.shapes import PodTemplate
from taintwise.model.text import join_words
from taintwise.scheduling.blockers import Blocker, BlockerCause, Filter, Refusal, UnknownNodes
from taintwise.scheduling.devices.allocator import Allocator, Requests
from taintwise.scheduling.devices.inventory import ClaimKey, DeviceInventory
from taintwise.scheduling.node_index import NodeIndex, NodeSet, positions
from taintwise.scheduling.node_usage import NodeUsage

_REASON = "cannot allocate all claims"


@dataclass
class DeviceVerdict:
    """The device filter's answer for one pod on every node."""

    # For each extended resource, the nodes where devices must provide it. The resource filter skips those nodes.
    served: dict[str, NodeSet] = field(default_factory=dict)
    refusals: list[Refusal] = field(default_factory=list)
    unknowns: list[UnknownNodes] = field(default_factory=list)


@dataclass
class _Usage:
    """The devices and claims that the pods on the nodes hold."""

    devices: set[DeviceId] = field(default_factory=set)
    allocated: set[ClaimKey] = field(default_factory=set)  # the claims that keep the allocation that the input shows
    assumed: set[ClaimKey] = field(default_factory=set)  # claims of placed pods, with no allocation in the input


class DeviceFilter:
    """Decides which nodes have the devices for a pod.

    A claim keeps its devices while any pod that it is reserved for is still on its node.
    """

    def __init__(self, inventory: DeviceInventory, index: NodeIndex, node_usage: NodeUsage) -> None:
        self._inventory, self._cluster = inventory, inventory.cluster
        self._index, self._node_usage = index, node_usage
        self._allocator = Allocator(inventory)

    def concerns(self, template: PodTemplate) -> bool:
        """Return whether this filter applies to the pod: the pod asks for something that DRA devices might provide."""
        return bool(template.shape.resource_claims or self._resources(template))

    def assess(self, template: PodTemplate) -> DeviceVerdict:
        """Return the nodes that lack the devices for the pod, and the nodes for which that is unknown."""
        verdict = DeviceVerdict(self.served(template, self._index.all))
        for resource, device_class in self._resources(template).items():
            if device_class not in self._cluster.device_classes:
                cause = f"a DeviceClass that is not in the input may provide {resource}"
                verdict.unknowns.append((cause, verdict.served[resource]))

        usage = self._usage()
        claim_requests = self._check_claims(template, usage, verdict)
        devices_by_position = self._devices_by_position()
        refusals: defaultdict[Blocker, NodeSet] = defaultdict(int)
        unknowns: defaultdict[str, NodeSet] = defaultdict(int)
        for position, node in self._index.nodes.items():
            requests = [*claim_requests, *self._resource_requests(template, node)]
            if not requests:
                continue
            bit, devices = 1 << position, devices_by_position[position]
            if not self._cluster.resource_slices:
                unknowns["no ResourceSlice is in the input, so the devices for DRA are not known"] |= bit
            elif node.is_assumed:
                unknowns["the devices of a new node are not known"] |= bit
            elif (allocation := self._allocator.allocate(requests, devices, usage.devices)) is None:
                refusals[self._blocker(requests, devices, usage)] |= bit
            elif allocation.unknown_cause:
                unknowns[allocation.unknown_cause] |= bit
        verdict.refusals += refusals.items()
        verdict.unknowns += unknowns.items()
        return verdict

    def served(self, template: PodTemplate, among: NodeSet) -> dict[str, NodeSet]:
        """Return, for each extended resource of the pod, the nodes among these where devices must provide it."""
        nodes = self._index.nodes
        served = {}
        for resource in self._resources(template):
            served[resource] = sum(1 << position for position in positions(among) if _lacks(nodes[position], resource))
        return served

    def _resources(self, template: PodTemplate) -> dict[str, str]:
        """Return the requested resources that devices might provide, each with its DeviceClass, or "" if unknown."""
        classes = {}
        for resource, amount in template.shape.requests.items():
            if amount and "/" in resource:
                device_class = self._inventory.class_serving(resource)
                if device_class or self._inventory.may_be_served(resource):
                    classes[resource] = device_class
        return classes

    def _resource_requests(self, template: PodTemplate, node: Node) -> Iterator[tuple[DeviceRequest]]:
        """Yield a device request for each extended resource that devices must provide on this node."""
        for resource, device_class in self._resources(template).items():
            if device_class in self._cluster.device_classes and _lacks(node, resource):
                yield (DeviceRequest(device_class=device_class, count=template.shape.requests[resource]),)

    def _claims(self, template: PodTemplate) -> Iterator[tuple[str, ClaimKey | None, ResourceClaim | None]]:
        """Yield each of the pod's claims as (its name for messages, its key, the claim).

        The key is None for a ResourceClaimTemplate, because no other pod shares the claim that is made from it.
        The claim is None if it is not in the input.
        """
        sources = template.shape.resource_claims
        # Naming a ResourceClaim twice gives one claim, but naming a template twice gives two.
        for source in dict.fromkeys(sources):
            if not source.is_template:
                key = (template.namespace, source.name)
                yield f"ResourceClaim {source.name}".rstrip(), key, self._cluster.resource_claims.get(key)
        for source in sources:
            if source.is_template:
                claim = self._cluster.resource_claim_templates.get((template.namespace, source.name))
                yield f"ResourceClaimTemplate {source.name}", None, claim

    def _check_claims(self, template: PodTemplate, usage: _Usage, verdict: DeviceVerdict) -> Requests:
        """Return the requests of the pod's claims that still need devices.

        For each of the pod's other claims, add a refusal or an unknown to `verdict`.
        """
        requests: list[tuple[DeviceRequest, ...]] = []
        unknowns = []
        for title, key, claim in self._claims(template):
            if claim is None:
                unknowns.append(
                    f"the pod's {title} is not in the input, so the DRA devices that the pod needs are not known"
                )
            elif key in usage.allocated:
                detail = f"the pod's {title} is already allocated to devices that the node cannot access"
                blocker = Blocker(Filter.DEVICES, "resourceclaim not available on the node", detail, subject=title)
                verdict.refusals.append((blocker, self._index.all & ~self._index.matching_any(claim.node_terms)))
            elif key in usage.assumed:
                unknowns.append(f"another pod shares its {title}, and the devices of that claim are not known")
            elif template.shape.node_name:
                unknowns.append(f"the pod's nodeName skips the scheduler, so its {title} may never be allocated")
            elif absent := set(_class_names(claim.requests)) - self._cluster.device_classes.keys():
                unknowns.append(f"DeviceClass {min(absent)} is not in the input, so its devices are not known")
            else:
                requests += claim.requests
                if claim.has_constraints:
                    unknowns.append(f"the constraints of its {title} are not checked")
        verdict.unknowns += [(unknown_cause, self._index.all) for unknown_cause in unknowns]
        return requests

    def _devices_by_position(self) -> defaultdict[int, list[Device]]:
        """Return the devices that each node can use: its own, and the shared devices whose selector matches it."""
        by_node_name = self._inventory.by_node_name
        devices: defaultdict[int, list[Device]] = defaultdict(list)
        for position, node in self._index.nodes.items():
            devices[position] = list(by_node_name.get(node.name, ()))
        for device in by_node_name.get("", ()):
            for position in positions(self._index.matching_any(device.node_terms)):
                devices[position].append(device)
        return devices

    def _usage(self) -> _Usage:
        """Work out which devices and claims the pods on the nodes hold now."""
        usage = _Usage()
        holders = self._add_recorded_allocations(usage)

        # Any other placed pod that needs devices has no allocation in the input, as when a simulation placed it.
        devices_by_position = self._devices_by_position()
        placed = self._node_usage.placed
        for template in filter(self.concerns, placed):
            for position, count in placed[template].items():
                node = self._index.nodes[position]
                accounted_for = holders[template, position] + self._inventory.without_devices[template, node.name]
                for _ in range(count - accounted_for):
                    self._add_assumed_allocation(template, node, devices_by_position[position], usage)
        return usage

    def _add_recorded_allocations(self, usage: _Usage) -> Counter[tuple[PodTemplate, int]]:
        """Add to `usage` the allocations in the input whose pods are still on their nodes.

        Return how many pods hold those allocations, by template and position.
        """
        holders: Counter[tuple[PodTemplate, int]] = Counter()
        remains: dict[str, bool] = {}
        for key, consumers in self._inventory.consumers.items():
            for pod in consumers:
                if pod is None or pod.key in remains:
                    continue
                remains[pod.key] = False
                position = self._index.position(pod.node) if pod.occupies_node else None
                if position is None:
                    continue
                # NodeUsage counts pods by template, without names. If it has n such pods, the first n here remain.
                placed_count = self._node_usage.placed.get(pod.template, {}).get(position, 0)
                if holders[pod.template, position] < placed_count:
                    remains[pod.key] = True
                    holders[pod.template, position] += 1
            # A pod that is not in the input is taken to be still running.
            if any(pod is None or remains[pod.key] for pod in consumers):
                usage.allocated.add(key)
                allocated = self._cluster.resource_claims[key].allocated
                usage.devices.update(device.id for device in allocated if not device.has_admin_access)
        return holders

    def _add_assumed_allocation(self, template: PodTemplate, node: Node, devices: list[Device], usage: _Usage) -> None:
        """Choose devices for a placed pod that has no allocation in the input, and add them to `usage`."""
        requests: list[tuple[DeviceRequest, ...]] = [*self._resource_requests(template, node)]
        for _, key, claim in self._claims(template):
            if claim and key not in usage.allocated and key not in usage.assumed:
                requests += claim.requests
                if key is not None:
                    usage.assumed.add(key)
        if allocation := self._allocator.allocate(requests, devices, usage.devices):
            usage.devices.update(allocation.devices)

    def _blocker(self, requests: Requests, devices: list[Device], usage: _Usage) -> Blocker:
        """Explain why a node's devices cannot meet the requests: the free devices are tainted, or are too few."""
        classes = join_words(_class_names(requests))
        free_devices = [device for device in devices if device.id not in usage.devices]
        if taints := self._allocator.blocking_taints(requests, free_devices):
            detail = f"the pod's request for {classes} does not tolerate the device taint {join_words(taints, 'or')}"
            return Blocker(Filter.DEVICES, _REASON, detail, subject=join_words(taints), cause=BlockerCause.DEVICE_TAINT)
        detail = f"the node has too few free devices of class {classes}"
        return Blocker(Filter.DEVICES, _REASON, detail, subject=classes)


def _class_names(requests: Requests) -> list[str]:
    """Return the DeviceClasses that the requests and their alternatives name, without duplicates."""
    names: list[str] = []
    for alternatives in requests:
        names.extend(request.device_class for request in alternatives)
    return list(dict.fromkeys(names))


def _lacks(node: Node, resource: str) -> bool:
    """Return whether the node's allocatable has none of the resource, so that no device plugin provides it."""
    return node.allocatable is not None and not node.allocatable.get(resource)
