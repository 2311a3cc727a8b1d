"""The VolumeBinding and NodeVolumeLimits filters: whether a pod's volumes can be bound and attached on a node.

A *refusal* is a blocker (the reason why a pod cannot run on a node) with the nodes that it applies to.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator

from taintwise.model.cluster import Cluster
from taintwise.model.shapes import PodTemplate
from taintwise.scheduling.blockers import Blocker, Filter, Refusal, UnknownNodes
from taintwise.scheduling.filters.node import volume_refusals
from taintwise.scheduling.node_index import NodeIndex, NodeSet
from taintwise.scheduling.node_usage import NodeUsage
from taintwise.scheduling.volume_binding import Binding, bindings_of, csi_volumes, scheduler_order, usable_terms


class VolumeFilter:
    """Decides which nodes can give a pod its volumes.

    With `is_empty`, only permanent limits count: a volume's node affinity and a class's allowedTopologies. A claim that
    is still Pending, or volumes that are all taken, are like a full node: they say nothing about the pod's spec.
    """

    def __init__(self, cluster: Cluster, index: NodeIndex, node_usage: NodeUsage, is_empty: bool) -> None:
        self._cluster = cluster
        self._bound_volumes = cluster.volumes
        self._index = index
        self._node_usage = node_usage
        self._is_empty = is_empty

    def assess(self, template: PodTemplate) -> tuple[list[Refusal], list[UnknownNodes]]:
        """Return the refusals in the scheduler's order, and the causes that make the answer unknown."""
        bindings = list(bindings_of(self._cluster, template))
        everywhere = self._index.all
        refusals: list[Refusal] = []
        unknowns: list[UnknownNodes] = []
        if self._is_empty:
            bindings = [binding for binding in bindings if binding.can_provision or binding.free_volumes]
        else:
            failures = [binding.failure for binding in bindings if binding.failure]
            refusals += [(failure, everywhere) for failure in sorted(failures, key=scheduler_order)]
            refusals += self.limit_refusals(template, everywhere)
            unknowns += [(binding.unknown, everywhere) for binding in bindings if binding.unknown]
        refusals += volume_refusals(self._index, template, self._bound_volumes)
        refusals += self._binding_refusals(bindings)
        return refusals, unknowns

    def _binding_refusals(self, bindings: list[Binding]) -> Iterator[Refusal]:
        """Yield, for each claim that is not bound, the nodes on which the claim gets no volume.

        On each node, the smallest claim chooses first, and takes the smallest free volume that the node can reach.
        """
        index = self._index
        taken_on: defaultdict[str, NodeSet] = defaultdict(int)  # the nodes on which an earlier claim took each volume
        for binding in sorted(bindings, key=lambda binding: binding.claim.size):
            without_volume = index.all
            for volume in binding.free_volumes:
                nodes = index.matching_any(usable_terms(volume.node_terms)) & without_volume & ~taken_on[volume.name]
                taken_on[volume.name] |= nodes
                without_volume &= ~nodes
            if binding.can_provision:
                without_volume &= ~index.matching_any(binding.topologies)
            if without_volume:
                yield binding.blocker, without_volume

    def limit_refusals(self, template: PodTemplate, among: NodeSet) -> Iterator[Refusal]:
        """Yield the nodes, among these, where a CSI driver cannot attach the pod's volumes beside the other pods'."""
        limits_by_node = self._cluster.attach_limits
        if not limits_by_node or not (template.claims or template.shape.claim_templates):
            return
        wanted = self._count_volumes([(template, 1)])
        full: defaultdict[tuple[str, int], NodeSet] = defaultdict(int)
        nodes = self._index.nodes.values() if among == self._index.all else self._index.members(among)
        for node in nodes:
            limits, position = limits_by_node.get(node.name), self._index.position(node.name)
            if not limits or position is None:
                continue
            for driver, count in wanted.items():
                # Most nodes are far from their limit. The number of claims shows that without looking at any claim.
                if driver not in limits or self._node_usage.claim_counts[position] + count <= limits[driver]:
                    continue
                pods = self._node_usage.with_claims.get(position, {}).items()
                before = self._count_volumes(pods)[driver]
                after = self._count_volumes([*pods, (template, 1)])[driver]
                if after > max(before, limits[driver]):
                    full[driver, limits[driver]] |= 1 << position
        for (driver, limit), full_nodes in full.items():
            yield _limit_blocker(driver, limit), full_nodes

    def _count_volumes(self, pods: Iterable[tuple[PodTemplate, int]]) -> Counter[str]:
        """Count the volumes of these pods by CSI driver. Each template comes with its number of pods."""
        counts: Counter[str] = Counter()
        shared = set()
        for template, pod_count in pods:
            for driver, key in csi_volumes(self._cluster, template):
                if key is None:
                    counts[driver] += pod_count
                elif key not in shared:
                    shared.add(key)
                    counts[driver] += 1
        return counts


def _limit_blocker(driver: str, limit: int) -> Blocker:
    """Return the blocker for a node where the pod would exceed a CSI driver's limit on attached volumes."""
    detail = f"the pod's volumes would exceed the node's attach limit of {limit} for {driver}"
    remedy = "move a pod that has such a volume to another node, or add a node"
    return Blocker(Filter.VOLUME_LIMITS, "node(s) exceed max volume count", detail, subject=driver, remedy=remedy)
