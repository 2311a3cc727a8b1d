"""Read a node from pasted kubectl output that does not show all the node's taints.

A `Node` cannot have unknown taints, but a `Pool` can, so such a node becomes a pool of one node.
"""

from collections.abc import Iterator

from taintwise.decode.pools.builder import unknown_pool
from taintwise.decode.pools.definitions import ClusterDefinition
from taintwise.decode.pools.fields import Field
from taintwise.formats.pasted import NODES_COMMAND


def read(objects: list[Field]) -> Iterator[ClusterDefinition]:
    """Yield a pool of one node for each pasted node."""
    for root in objects:
        builder = unknown_pool(
            root["metadata", "name"].text(),
            root,
            f"the paste does not show all of them; pass the output of {NODES_COMMAND}",
        )
        builder.taints.read_entries(root["spec", "taints"])
        builder.set_size(1, 1)
        yield ClusterDefinition(root, pools=[builder])
