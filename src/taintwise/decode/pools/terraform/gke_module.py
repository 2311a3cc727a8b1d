"""Read a GKE cluster from the arguments of terraform-google-modules/kubernetes-engine or its submodules."""

from taintwise.decode.pools.builder import PoolBuilder, on_demand_pool, unknown_pool
from taintwise.decode.pools.definitions import ClusterDefinition
from taintwise.decode.pools.fields import Field, first_written
from taintwise.decode.pools.taint_lists import UPPER_CASE_EFFECTS
from taintwise.decode.pools.terraform import google
from taintwise.decode.pools.terraform.references import display_name_of
from taintwise.model.errors import closest_matches
from taintwise.model.origins import FieldError

_POOL_KIND = "google_container_node_pool"
_ONLY_POOL = "default-node-pool"  # if `node_pools` is not set


def cluster(call: Field, folder: str) -> ClusterDefinition:
    """Return the cluster that the module call creates. `folder` is the submodule, such as `modules/private-cluster`."""
    definition = ClusterDefinition(call, call["name"].text() or display_name_of(call), "gke", is_whole=True)
    if "autopilot" in folder:
        definition.pools.append(on_demand_pool("autopilot", call, "Autopilot"))
        return definition
    node_pools = call["node_pools"]
    if "safer" not in folder:
        definition.pools += _default_pool(call, node_pools[0])
    if node_pools.value is None and not node_pools.unknown_cause:
        definition.pools.append(_pool(call, node_pools, _ONLY_POOL, folder))
    for section in (node_pools, call["windows_node_pools"]):
        if section.unknown_cause:
            definition.pools.append(
                unknown_pool(f"{display_name_of(call)}.{section.path[-1]}", section, section.unknown_cause)
            )
        definition.pools += [_pool(call, settings, settings["name"].text(), folder) for settings in section.items()]
    _report_taints_of_no_pool(call, definition.pools)
    definition.add_provisioning(call["cluster_autoscaling"]["enabled"], "GKE")
    google.set_load_balancing(definition, call["http_load_balancing"].flag(default=True))
    return definition


def _report_taints_of_no_pool(call: Field, pools: list[PoolBuilder]) -> None:
    """Record an error for each key of `node_pools_taints` that names no pool. The module ignores such a key."""
    taints = call["node_pools_taints"]
    names = [_ONLY_POOL] if call["node_pools"].value is None else []
    for section in (call["node_pools"], call["windows_node_pools"]):
        if section.unknown_cause or any(settings["name"].unknown_cause for settings in section.items()):
            return
        names += [settings["name"].text() for settings in section.items()]
    named_pools = {pool.name: pool for pool in pools if pool.name in names}
    if taints.unknown_cause or not named_pools:
        return
    for key, entries in taints.members().items():
        if key == "all" or key in names or not entries.value:
            continue
        [likeliest] = closest_matches(key, named_pools, 1, 0)
        message = f"No pool is named {key}, so the taints under node_pools_taints.{key} are not added to any node."
        hint = f"Rename the key to a pool's name, such as {likeliest}, or remove the taints."
        named_pools[likeliest].field_errors.append(FieldError("unused-value", entries.place, message, hint))


def _machine(call: Field, settings: Field) -> google.Machine:
    """Read a pool's machine settings. A pool inherits `sandbox_enabled` from the module call."""
    count, sandbox = settings["accelerator_count"], first_written(settings["sandbox_enabled"], call["sandbox_enabled"])
    return google.Machine(
        type=settings["machine_type"],
        image=settings["image_type"],
        has_accelerator=bool(count.number()),
        accelerator=settings["accelerator_type"].text(),
        has_sandbox=sandbox.flag(),
        unknown_cause=count.unknown_cause or sandbox.unknown_cause,
    )


def _default_pool(call: Field, first: Field) -> list[PoolBuilder]:
    """Return the pool that GKE creates with the cluster, or an empty list if the module removes that pool.

    The default pool has the machine type of the first entry of `node_pools`, but none of that entry's taints or labels.
    """
    removal, count = call["remove_default_node_pool"], call["initial_node_count"].number(default=0)
    if removal.flag():
        return []
    builder = PoolBuilder(google.DEFAULT_POOL, call, google.CLUSTER_KIND)
    google.describe_nodes(builder, google.DEFAULT_POOL, _machine(call, first)._replace(has_accelerator=False))
    builder.mark_all_unknown(removal.unknown_cause or call["initial_node_count"].unknown_cause)
    builder.set_size(count, count, can_scale=False)
    google.multiply_by_zones(builder, 0)
    return [builder]


def _pool(call: Field, settings: Field, name: str, folder: str) -> PoolBuilder:
    """Read one entry of `node_pools`. Its taints and labels are in separate maps, under "all" and its name."""
    title = name or f"{display_name_of(call)}.{'.'.join(map(str, settings.path))}"
    builder = PoolBuilder(title, settings, _POOL_KIND)
    # The update variants end the name with random digits.
    google.describe_nodes(builder, "" if "update-variant" in folder else name, _machine(call, settings))
    google.label_provisioning(builder, settings)
    taints, labels = call["node_pools_taints"], call["node_pools_labels"]
    for key, value in (("cluster_name", call["name"].text()), ("node_pool", name)):
        builder.set_label_if(labels["default_values"][key].flag(default=True), key, value)
    for key in ("all", name) if name else ("all",):
        builder.taints.read_blocks(taints[key], taints[key].items(), UPPER_CASE_EFFECTS)
        builder.read_labels(labels[key])
    builder.mark_all_unknown(settings["name"].unknown_cause)
    _read_size(builder, settings)
    return builder


def _read_size(builder: PoolBuilder, settings: Field) -> None:
    """Read a pool's size. The `total_*` counts are for the whole pool, and the other counts are for each zone."""
    is_total = bool(settings["total_max_count"])
    smallest = first_written(settings["total_min_count"], settings["min_count"]).number(default=1)
    largest = first_written(settings["total_max_count"], settings["max_count"]).number(default=100)
    count = settings["node_count"].number(default=1)
    builder.set_fixed_or_scaled_size(settings["autoscaling"].flag(default=True), count, (smallest, largest))
    if not is_total:
        zones = [zone for zone in settings["node_locations"].text().split(",") if zone]
        google.multiply_by_zones(builder, len(zones))
