"""Read AKS clusters and pools from the azurerm provider's resources."""

from taintwise.catalog.taints import CRITICAL_ADDONS_KEY
from taintwise.decode.pools import aks
from taintwise.decode.pools.builder import PoolBuilder
from taintwise.decode.pools.definitions import ClusterDefinition
from taintwise.decode.pools.fields import Field, first_written
from taintwise.decode.pools.terraform.references import display_name_of
from taintwise.model.taints import NO_SCHEDULE, Taint


def cluster(block: Field) -> ClusterDefinition:
    """Read an `azurerm_kubernetes_cluster` and its default pool."""
    default = block.block("default_node_pool")
    name, is_reserved = default["name"].text(), default["only_critical_addons_enabled"]
    builder = _read_settings(PoolBuilder(name or display_name_of(block), default), name, "system")
    reserve_for_addons(builder, is_reserved)
    if default["node_taints"].value and not is_reserved.flag():
        hint = "Set only_critical_addons_enabled, or put the taints on a User pool."
        builder.taints.add_fault(default["node_taints"].place, "the default pool does not accept node_taints", hint)
    definition = ClusterDefinition(
        block, block["name"].text() or display_name_of(block), "aks", is_whole=True, pools=[builder]
    )
    definition.add_provisioning(block.block("node_provisioning_profile")["mode"], "AKS")
    return definition


def reserve_for_addons(builder: PoolBuilder, is_reserved: Field) -> None:
    """Add the CriticalAddonsOnly taint if `is_reserved` (`only_critical_addons_enabled`) is true."""
    builder.taints.mark_unknown(is_reserved.unknown_cause)
    if is_reserved.flag():
        builder.taints.add_provider_taint(Taint(CRITICAL_ADDONS_KEY, "true", NO_SCHEDULE))


def pool(block: Field) -> PoolBuilder:
    """Read an `azurerm_kubernetes_cluster_node_pool`."""
    name = block["name"].text()
    return read_pool(PoolBuilder(name or display_name_of(block), block), name)


def read_pool(builder: PoolBuilder, name: str) -> PoolBuilder:
    """Fill the builder from its own field, for a pool other than the default pool. An empty name means unknown."""
    mode = builder.field["mode"].text("User").lower()
    _read_settings(builder, name, mode)
    aks.refuse_system_taints(builder, mode)
    return builder


def _read_settings(builder: PoolBuilder, name: str, mode: str) -> PoolBuilder:
    """Read the settings that the default pool and the other pools have in common."""
    block = builder.field
    builder.taints.read_strings(block["node_taints"])
    read_node_settings(builder, block, block["priority"], name, mode)
    is_scaled = first_written(block["auto_scaling_enabled"], block["enable_auto_scaling"]).flag()
    bounds = (block["min_count"].number(), block["max_count"].number())
    builder.set_fixed_or_scaled_size(is_scaled, block["node_count"].number(), bounds)
    return builder


def read_node_settings(builder: PoolBuilder, settings: Field, priority: Field, name: str, mode: str) -> None:
    """Add the spot taint, the labels, the machine size and the operating system of an AKS pool to the builder."""
    aks.add_spot_taint(builder, priority)
    aks.label_nodes(builder, name, mode, priority.text("Regular"))
    builder.set_machine_types(settings["vm_size"].text())
    builder.set_os(settings["os_type"])
    builder.read_labels(settings["node_labels"])
