"""Read GKE clusters and pools from the google provider's resources, and add the taints that GKE sets itself."""

from typing import NamedTuple

from taintwise.catalog.providers import architecture_of
from taintwise.decode.pools.builder import PoolBuilder, on_demand_pool, unknown_pool
from taintwise.decode.pools.definitions import ClusterDefinition
from taintwise.decode.pools.fields import Field, first_written
from taintwise.decode.pools.taint_lists import UPPER_CASE_EFFECTS
from taintwise.decode.pools.terraform.references import display_name_of
from taintwise.model.nodes import ARCH_LABEL
from taintwise.model.taints import NO_SCHEDULE, Taint

CLUSTER_KIND = "google_container_cluster"
DEFAULT_POOL = "default-pool"
_ENDS = ("min", "max")
_ACCELERATOR = "cloud.google.com/gke-accelerator"
_GPU_MACHINES = ("a2-", "a3-", "a4-", "a4x-", "g2-", "g4-")
_GPU = Taint("nvidia.com/gpu", "present", NO_SCHEDULE)
_SANDBOX = Taint("sandbox.gke.io/runtime", "gvisor", NO_SCHEDULE)


class Machine(NamedTuple):
    """The settings from which GKE derives taints and labels of its own."""

    type: Field
    image: Field
    has_accelerator: bool
    accelerator: str
    has_sandbox: bool | None
    unknown_cause: str  # about the accelerator or the sandbox
    taints_arm: bool = True


def cluster(block: Field) -> ClusterDefinition:
    """Read a `google_container_cluster` and the pools that are written inside that resource."""
    definition = ClusterDefinition(block, block["name"].text() or display_name_of(block), "gke", is_whole=True)
    autopilot = block["enable_autopilot"]
    if autopilot.flag():
        definition.pools.append(on_demand_pool("autopilot", autopilot, "Autopilot"))
        return definition
    definition.pools += _inline_pools(block)
    definition.add_provisioning(
        autopilot if autopilot.unknown_cause else block.block("cluster_autoscaling")["enabled"], "GKE"
    )
    is_disabled = block.block("addons_config").block("http_load_balancing")["disabled"].flag()
    set_load_balancing(definition, None if is_disabled is None else not is_disabled)
    return definition


def set_load_balancing(definition: ClusterDefinition, is_enabled: bool | None) -> None:
    """Record whether the cluster has the HTTP load balancing add-on. None means unknown."""
    if is_enabled is None:
        definition.patched_addons.add("l7-default-backend")
    elif not is_enabled:
        definition.disabled_addons.add("l7-default-backend")


def _inline_pools(block: Field) -> list[PoolBuilder]:
    """Return the cluster's `node_pool` blocks or else its default pool, unless the default pool is removed."""
    inline, removal = block["node_pool"], block["remove_default_node_pool"]
    builders = [pool(settings) for settings in inline.blocks()]
    if inline.unknown_cause:
        builders.append(unknown_pool(f"{display_name_of(block)}.node_pool", inline, inline.unknown_cause))
    elif not builders:
        builders.append(_pool(DEFAULT_POOL, block))
    for builder in builders:
        if builder.name == DEFAULT_POOL:
            builder.mark_all_unknown(removal.unknown_cause)
    return [builder for builder in builders if builder.name != DEFAULT_POOL or not removal.flag()]


def pool(block: Field) -> PoolBuilder:
    """Read a `google_container_node_pool`, or a cluster's `node_pool` block."""
    return _pool(block["name"].text(), block)


def _pool(name: str, block: Field) -> PoolBuilder:
    """Read a pool from any block that has a `node_config`. An empty name means unknown."""
    builder, config = PoolBuilder(name or display_name_of(block), block), block.block("node_config")
    accelerator = config.block("guest_accelerator")
    sandbox = first_written(*(config.block("sandbox_config")[key] for key in ("type", "sandbox_type")))
    machine = Machine(
        type=config["machine_type"],
        image=config["image_type"],
        has_accelerator=bool(accelerator.value and accelerator["count"].number() != 0),
        accelerator=accelerator["type"].text(),
        has_sandbox=None if sandbox.unknown_cause else sandbox.text().lower() == "gvisor",
        unknown_cause=sandbox.unknown_cause
        or config["guest_accelerator"].unknown_cause
        or accelerator["count"].unknown_cause,
        taints_arm=config.block("taint_config")["architecture_taint_behavior"].text() != "NONE",
    )
    _read_taints(builder, config)
    describe_nodes(builder, name, machine)
    label_provisioning(builder, config)
    builder.read_labels(config["labels"])
    _read_size(builder, block)
    return builder


def label_provisioning(builder: PoolBuilder, settings: Field) -> None:
    """Add the labels of Spot and preemptible nodes."""
    for setting in ("spot", "preemptible"):
        builder.set_label_if(settings[setting].flag(), f"cloud.google.com/gke-{setting}")


def describe_nodes(builder: PoolBuilder, name: str, machine: Machine) -> None:
    """Add the labels and taints that GKE derives from a pool's machine. An empty name means unknown.

    The GPU taint depends on the cluster's other pools, so `finish_cluster` adds that taint later.
    """
    machine_type = machine.type.text("e2-medium")
    builder.set_label("cloud.google.com/gke-nodepool", name)
    builder.set_machine_types(machine_type)
    builder.set_os(machine.image)
    has_gpu = machine_type.startswith(_GPU_MACHINES) or machine.has_accelerator
    may_have_gpu = not has_gpu and bool(machine.unknown_cause)
    builder.set_label_if(None if may_have_gpu else has_gpu, _ACCELERATOR, machine.accelerator)
    builder.set_label_if(machine.has_sandbox, _SANDBOX.key, _SANDBOX.value)
    builder.taints.mark_unknown(machine.type.unknown_cause or machine.image.unknown_cause or machine.unknown_cause)
    if architecture_of(machine_type) == "arm64" and machine.taints_arm:
        builder.taints.add_provider_taint(Taint(ARCH_LABEL, "arm64", NO_SCHEDULE))
    if "windows" in machine.image.text().lower():
        builder.taints.add_provider_taint(Taint("node.kubernetes.io/os", "windows", NO_SCHEDULE))
    if machine.has_sandbox:
        builder.taints.add_provider_taint(_SANDBOX)


def _effective_taints(builder: PoolBuilder) -> Field | None:
    """Return `effective_taints` if known. A Terraform state lists all taints there, including GKE's own."""
    field = builder.field.block("node_config")["effective_taints"]
    return field if field.value is not None and not field.unknown_cause else None


def _read_taints(builder: PoolBuilder, config: Field) -> None:
    """Read the pool's `taint` blocks and, from a state, its effective taints."""
    builder.taints.read_blocks(config["taint"], config["taint"].blocks(), UPPER_CASE_EFFECTS)
    if (effective := _effective_taints(builder)) is not None:
        for entry in effective.items():
            effect = UPPER_CASE_EFFECTS.get(entry["effect"].text(), "")
            builder.taints.add_provider_taint(Taint(entry["key"].text(), entry["value"].text(), effect))
    for taint, place in builder.taints.places.items():
        if taint.key == _SANDBOX.key and effective is None:
            builder.taints.add_fault(
                place,
                f"GKE sets {taint.key} itself",
                "Remove the taint. GKE adds the taint when sandbox_config is set.",
            )


def _read_size(builder: PoolBuilder, block: Field) -> None:
    """Read a pool's size. Most counts are for each zone, so the total is known only if the zones are listed."""
    scaling = block.block("autoscaling")
    bounds = [scaling[f"total_{end}_node_count"].number() or scaling[f"{end}_node_count"].number() for end in _ENDS]
    count = first_written(block["node_count"], block["initial_node_count"]).number()
    builder.set_fixed_or_scaled_size(
        None if scaling.unknown_cause else bool(scaling), count, (bounds[0], bounds[1] or None)
    )
    if not scaling["total_max_node_count"].number():
        multiply_by_zones(builder, 0 if block["node_locations"].unknown_cause else len(block["node_locations"].items()))


def multiply_by_zones(builder: PoolBuilder, zones: int) -> None:
    """Convert the builder's maximum size from nodes per zone to nodes in total.

    Pass 0 if the number of zones is unknown. The maximum then becomes unknown too, unless the maximum is 0.
    """
    if builder.max_size:
        builder.max_size = builder.max_size * zones if zones else None


def finish_cluster(definition: ClusterDefinition) -> None:
    """Remove duplicate pools and add GKE's GPU taint. Call this when all the cluster's pools have been read.

    GKE taints a GPU pool only if the cluster already has a pool without GPUs.
    """
    # In a state, the cluster also lists the pools that are separate resources. Keep the separate resource, which comes
    # later in the list.
    definition.pools = list({builder.name: builder for builder in definition.pools}.values())
    with_gpus = []
    for builder in definition.pools:
        label = builder.labels.get(_ACCELERATOR)
        if label and label.requirements:
            with_gpus.append(builder)
    made_first = [builder for builder in definition.pools if builder.ref.kind == CLUSTER_KIND]
    has_plain_pool = definition.is_whole and any(builder not in with_gpus for builder in made_first)
    has_only_gpus = definition.is_whole and with_gpus == made_first == definition.pools
    for builder in with_gpus:
        is_written = any(taint.key == _GPU.key for taint in builder.taints.effective)
        if is_written or _effective_taints(builder) is not None or has_only_gpus:
            continue
        if has_plain_pool:
            builder.taints.add_provider_taint(_GPU)
        else:
            builder.taints.mark_unknown(
                f"GKE adds {_GPU} only if the cluster already has a pool without GPUs; check the Terraform state"
            )
