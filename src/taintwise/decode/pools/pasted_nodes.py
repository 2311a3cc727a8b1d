"""A pasted node whose taints are not all shown. As a pool, it can answer "unknown"."""

from collections.abc import Iterator

from taintwise.decode.pools.builder import unknown_pool
from taintwise.decode.pools.definitions import ClusterDefinition
from taintwise.decode.pools.fields import Field
from taintwise.formats.pasted import NODES_COMMAND


def read(objects: list[Field]) -> Iterator[ClusterDefinition]:
    for root in objects:
        builder = unknown_pool(root["metadata", "name"].text(), root, f"the paste leaves some out; run {NODES_COMMAND}")
        builder.taints.read_entries(root["spec", "taints"])
        builder.size(1, 1)
        yield ClusterDefinition(root, pools=[builder])
