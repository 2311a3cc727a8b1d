"""The filters that check whether a node has room for a pod: NodePorts and NodeResourcesFit.

A *refusal* is a blocker (the reason why a pod cannot run on a node) with the nodes that it applies to. A pod's *shape*
is the part of its spec that scheduling reads.
"""

from collections.abc import Iterator, Mapping
from functools import lru_cache

from taintwise.model.frozen import EMPTY
from taintwise.model.quantities import format_amount
from taintwise.model.shapes import PodShape
from taintwise.scheduling.blockers import Blocker, Filter, Refusal
from taintwise.scheduling.node_index import NodeSet
from taintwise.scheduling.node_usage import POD_SLOTS, NodeUsage

_NO_SLOT = Blocker(
    Filter.RESOURCES, "Too many pods", "the node already runs its maximum number of pods", subject=POD_SLOTS
)


@lru_cache(maxsize=4096)
def _shortage_blocker(resource: str, amount: int) -> Blocker:
    """Return the blocker for a node that has less than `amount` of the resource free."""
    detail = f"the pod requests {format_amount(resource, amount)} of {resource}, and the node has less than that free"
    return Blocker(Filter.RESOURCES, f"Insufficient {resource}", detail, subject=resource)


def room_refusals(node_usage: NodeUsage, shape: PodShape, served: Mapping[str, NodeSet] = EMPTY) -> Iterator[Refusal]:
    """Yield the refusals for host ports that are taken, for too many pods, and for each short resource.

    `served` holds, for each extended resource, the nodes where DRA devices provide it. The device filter checks those.
    """
    for port in shape.host_ports:
        reason = "node(s) didn't have free ports for the requested pod ports"
        yield Blocker(Filter.PORTS, reason, f"host port {port} is already in use"), node_usage.nodes_using_port(port)
    yield _NO_SLOT, node_usage.short_of(POD_SLOTS, 1)
    for resource, amount in shape.requests.items():
        if amount > 0:
            yield _shortage_blocker(resource, amount), node_usage.short_of(resource, amount) & ~served.get(resource, 0)
