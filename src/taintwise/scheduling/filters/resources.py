"""The filters that ask whether a node has room: host ports and resources."""

from collections.abc import Iterator, Mapping
from functools import lru_cache

from taintwise.model.frozen import EMPTY
from taintwise.model.quantities import format_amount
from taintwise.model.shapes import PodShape
from taintwise.scheduling.blockers import Blocker, Filter, Refusal
from taintwise.scheduling.node_index import NodeSet
from taintwise.scheduling.node_usage import POD_SLOTS, NodeUsage

_NO_SLOT = Blocker(Filter.RESOURCES, "Too many pods", "the node has as many pods as it may", subject=POD_SLOTS)


@lru_cache(maxsize=4096)
def _shortage(resource: str, amount: int) -> Blocker:
    detail = f"it requests {format_amount(resource, amount)} of {resource}, and the node has less to give"
    return Blocker(Filter.RESOURCES, f"Insufficient {resource}", detail, subject=resource)


def room_refusals(node_usage: NodeUsage, shape: PodShape, served: Mapping[str, NodeSet] = EMPTY) -> Iterator[Refusal]:
    """`served` has the nodes where devices stand in for a resource."""
    for port in shape.host_ports:
        reason = "node(s) didn't have free ports for the requested pod ports"
        yield Blocker(Filter.PORTS, reason, f"host port {port} is taken"), node_usage.holding(port)
    yield _NO_SLOT, node_usage.short_of(POD_SLOTS, 1)
    for resource, amount in shape.requests.items():
        if amount > 0:
            yield _shortage(resource, amount), node_usage.short_of(resource, amount) & ~served.get(resource, 0)
