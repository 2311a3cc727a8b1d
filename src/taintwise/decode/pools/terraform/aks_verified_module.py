"""Read an AKS cluster from the arguments of the Terraform module Azure/avm-res-containerservice-managedcluster.

Before version 0.4, the module's arguments have the names of the azurerm provider, such as `node_pools`. From 0.4 on
they have the names of Azure's API, such as `agent_pools`.
"""

from taintwise.decode.pools import aks
from taintwise.decode.pools.builder import PoolBuilder, unknown_pool
from taintwise.decode.pools.definitions import ClusterDefinition
from taintwise.decode.pools.fields import Field, first_written
from taintwise.decode.pools.terraform import azure
from taintwise.decode.pools.terraform.azure import read_node_settings
from taintwise.decode.pools.terraform.references import display_name_of

_DEFAULT_POOL_NAME = "systempool"
_DEFAULT_POOL_NODES = 3


def cluster(call: Field) -> ClusterDefinition:
    """Return the cluster that the module call creates, with its default pool and its other pools."""
    definition = ClusterDefinition(call, call["name"].text() or display_name_of(call), "aks", is_whole=True)
    definition.pools.append(_default_pool(call))
    # A pool that is created before its predecessor is destroyed gets four random characters after its name.
    renames = first_written(call["create_agentpools_before_destroy"], call["create_nodepools_before_destroy"])
    has_exact_names = renames.flag(default=False) is False
    for argument in ("agent_pools", "node_pools"):
        pools = call[argument]
        if pools.unknown_cause:
            definition.pools.append(unknown_pool(f"{display_name_of(call)}.{argument}", pools, pools.unknown_cause))
        for key, settings in pools.members().items():
            name = settings["name"].text()
            builder = PoolBuilder(name or key, settings, "AgentPool")
            label = name if has_exact_names else ""
            if argument == "node_pools":
                azure.read_pool(builder, label)
            else:
                builder.startup_taints.read_strings(settings["node_initialization_taints"])
                _read_agent_pool(builder, settings, label, settings["mode"].text("User").lower(), default_nodes=1)
            definition.pools.append(builder)
    definition.add_provisioning(call["node_provisioning_profile"]["mode"], "AKS")
    return definition


def _default_pool(call: Field) -> PoolBuilder:
    """Read the System pool, from `default_agent_pool` or from the older `default_node_pool`."""
    settings = first_written(call["default_node_pool"], call["default_agent_pool"])
    name = settings["name"].text(_DEFAULT_POOL_NAME)
    if call["sku"]["name"].text() == "Automatic":
        return unknown_pool(name, call["sku"], "AKS Automatic chooses its own nodes; add the nodes with --cluster")
    builder = PoolBuilder(name or display_name_of(call), settings or call, "AgentPool")
    azure.reserve_for_addons(builder, settings["only_critical_addons_enabled"])
    _read_agent_pool(builder, settings, name, "system", _DEFAULT_POOL_NODES)
    return builder


def _read_agent_pool(builder: PoolBuilder, settings: Field, name: str, mode: str, default_nodes: int) -> None:
    """Fill the builder from one pool's settings. An empty name means that the pool's name is unknown."""
    builder.taints.read_strings(settings["node_taints"])
    aks.refuse_system_taints(builder, mode)
    read_node_settings(builder, settings, settings["scale_set_priority"], name, mode)
    is_scaled = first_written(settings["enable_auto_scaling"], settings["auto_scaling_enabled"]).flag()
    nodes = first_written(settings["count_of"], settings["node_count"]).number(default=default_nodes)
    builder.set_fixed_or_scaled_size(is_scaled, nodes, (settings["min_count"].number(), settings["max_count"].number()))
