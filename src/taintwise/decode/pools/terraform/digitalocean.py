"""DigitalOcean Kubernetes."""

from taintwise.decode.pools.builder import PoolBuilder
from taintwise.decode.pools.definitions import ClusterDefinition
from taintwise.decode.pools.fields import Field
from taintwise.decode.pools.taint_lists import KUBERNETES
from taintwise.decode.pools.terraform.references import label_of
from taintwise.model.taints import NO_SCHEDULE, Taint


def cluster(block: Field) -> ClusterDefinition:
    name = block["name"].text() or label_of(block)
    return ClusterDefinition(block, name, "doks", is_whole=True, pools=[pool(block.block("node_pool"))])


def pool(block: Field) -> PoolBuilder:
    name, size = block["name"].text(), block["size"].text()
    builder = PoolBuilder(name or label_of(block), block)
    builder.taints.read_blocks(block["taint"], block["taint"].blocks(), KUBERNETES)
    builder.label("doks.digitalocean.com/node-pool", name)
    builder.machines(size)
    if size.startswith("gpu-"):
        brand = "amd" if size.startswith("gpu-mi") else "nvidia"
        builder.taints.provider_adds(Taint(f"{brand}.com/gpu", "", NO_SCHEDULE))
        builder.label("doks.digitalocean.com/gpu-brand", brand)
    builder.read_labels(block["labels"])
    bounds = (block["min_nodes"].number(), block["max_nodes"].number())
    builder.fixed_or_scaled(block["auto_scale"].flag(), block["node_count"].number(), bounds)
    return builder
