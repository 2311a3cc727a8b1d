"""Read EKS pools from the arguments of terraform-aws-modules/eks and its submodules, version 18 or later."""

from collections.abc import Callable

from taintwise.decode.pools import eks
from taintwise.decode.pools.builder import PoolBuilder, unknown_pool
from taintwise.decode.pools.definitions import ClusterDefinition
from taintwise.decode.pools.fields import Field, first_unknown_cause, first_written
from taintwise.decode.pools.node_templates import from_asg_tags
from taintwise.decode.pools.taint_lists import UPPER_CASE_EFFECTS, misspelt_taints
from taintwise.decode.pools.terraform.aws import read_machines
from taintwise.decode.pools.terraform.references import display_name_of, remote_module
from taintwise.decode.pools.terraform.user_data import read_script
from taintwise.model.findings import Assumption, AssumptionKind

_BEFORE_VERSION_18 = ("node_groups", "worker_groups", "worker_groups_launch_template")


class ModuleNodeGroup:
    """One group's settings. Before version 21, a missing setting comes from the `*_defaults` argument."""

    def __init__(self, settings: Field, defaults: Field) -> None:
        self.settings = settings
        self._defaults = defaults

    def __getitem__(self, name: str) -> Field:
        """Return the group's own setting, or else the same setting from the module's `*_defaults` argument."""
        return first_written(self.settings[name], self._defaults[name])


def cluster(call: Field) -> ClusterDefinition:
    """Return the cluster that a call to the root module creates."""
    name = first_written(call["name"], call["cluster_name"]).text() or display_name_of(call)
    definition = ClusterDefinition(call, name, "eks", is_whole=True)
    for section, reader in _SECTIONS.items():
        groups, defaults = call[f"{section}s"], call[f"{section}_defaults"]
        if groups.unknown_cause:
            definition.pools.append(unknown_pool(f"{section}s", groups, groups.unknown_cause))
        for settings in groups.elements():
            definition.pools += read_group(reader, str(settings.path[-1]), ModuleNodeGroup(settings, defaults))
    for section in _BEFORE_VERSION_18:
        if call[section]:
            definition.pools.append(
                unknown_pool(section, call[section], "taintwise cannot read module versions before 18; check a plan")
            )
    if _is_version_21_or_later(call):
        eks.set_default_addons(definition, are_installed=False)
    else:
        eks.set_default_addons(definition, call["bootstrap_self_managed_addons"].flag(default=True))
    auto_mode = first_written(call["compute_config"], call["cluster_compute_config"])
    eks.add_auto_mode(definition, auto_mode["enabled"], auto_mode["node_pools"])
    if call["remote_network_config"] or call["cluster_remote_network_config"]:
        definition.gaps.append(f"hybrid nodes may join cluster {name} ({call.where})")
    read_addons(definition, first_written(call["addons"], call["cluster_addons"]))
    return definition


def _is_version_21_or_later(field: Field) -> bool:
    """Decide whether the module call that contains `field` uses version 21 or later.

    The version constraint may not tell. Version 21 renamed `cluster_name` to `name`, so that argument also shows it.
    """
    module = remote_module(field)
    return (module.major_version or 0) >= 21 or (not module.folder and bool(Field.of(field.document)["name"]))


def read_addons(definition: ClusterDefinition, addons: Field) -> None:
    """Read a map of EKS add-ons and their configuration into `definition`."""
    if addons.unknown_cause:
        message = f"The add-ons at {addons.where} are not all known: {addons.unknown_cause}."
        definition.assumptions.append(Assumption(AssumptionKind.UNKNOWN_VALUE, message))
        definition.patched_addons.add("coredns")
    for key, addon in addons.members().items():
        definition.addons[addon["name"].text() or key] = addon["configuration_values"]


def read_group(
    reader: Callable[[str, ModuleNodeGroup], PoolBuilder], group_key: str, group: ModuleNodeGroup
) -> list[PoolBuilder]:
    """Read one group with `reader`. Return a list of one pool, or an empty list if the group is turned off."""
    switches = [group["create"]]
    if reader is self_managed_group:
        switches.append(group["create_autoscaling_group"])  # without it, the module makes only a launch template
    if any(switch.flag(default=True) is False for switch in switches):
        return []
    builder = reader(group.settings["name"].text() or group_key, group)
    builder.mark_all_unknown(first_unknown_cause(switches))
    return [builder]


def _read_user_data(builder: PoolBuilder, group: ModuleNodeGroup, is_managed: bool) -> None:
    """Read the group's startup scripts. The AMI family decides which scripts the module gives to the nodes."""
    image = first_written(group["ami_type"], group["platform"])
    family = image.text("al2023" if _is_version_21_or_later(group.settings) else "al2").lower().partition("_")[0]
    # `bootstraps` and `has_user_data` are None if unknown. The nodes then may or may not run the scripts.
    bootstraps = group["enable_bootstrap_user_data"].flag() if is_managed else True
    has_user_data = group["use_custom_launch_template"].flag(default=True) if is_managed else True
    has_user_data = has_user_data and group["create_launch_template"].flag(default=True)
    runs_script = bool(has_user_data and bootstraps) and family in ("al2", "linux", "windows")
    is_bottlerocket = bool(has_user_data) and family == "bottlerocket"
    read_script(builder, group["bootstrap_extra_args"], is_used=runs_script or is_bottlerocket)
    read_script(builder, group["pre_bootstrap_user_data"], is_used=runs_script)
    read_script(builder, group["post_bootstrap_user_data"], is_used=False)
    runs_nodeadm = bool(has_user_data) and family == "al2023"
    _read_nodeadm_parts(builder, group["cloudinit_pre_nodeadm"], is_used=runs_nodeadm)
    if bootstraps is not False:
        _read_nodeadm_parts(builder, group["cloudinit_post_nodeadm"], is_used=runs_nodeadm and bool(bootstraps))


def _read_nodeadm_parts(builder: PoolBuilder, parts: Field, is_used: bool) -> None:
    """Read taints and labels from cloud-init parts. `is_used` is true only if the nodes certainly run them."""
    builder.mark_all_unknown(parts.unknown_cause)
    for part in parts.items():
        read_script(builder, part["content"], is_used)


def _start_node_group(kind: str, name: str, group: ModuleNodeGroup) -> PoolBuilder:
    """Return a builder with the user data and the size, which managed and self-managed groups share."""
    builder, is_managed = PoolBuilder(name, group.settings, kind), kind == "eks_managed_node_group"
    # A managed group without the module's launch template gets no user data at all.
    if not is_managed or group["use_custom_launch_template"].flag(default=True) is not False:
        _read_user_data(builder, group, is_managed)
        if group["user_data_template_path"] or group["launch_template_id"]:
            builder.mark_all_unknown("the pool's user data is in a template that taintwise cannot read; check a plan")
    builder.set_size(group["min_size"].number(default=1), group["max_size"].number(default=3))
    return builder


def managed_group(name: str, group: ModuleNodeGroup) -> PoolBuilder:
    """Read an entry of `eks_managed_node_groups`, or a call to the matching submodule."""
    builder, taints = _start_node_group("eks_managed_node_group", name, group), group["taints"]
    builder.taints.read_blocks(taints, taints.elements(), UPPER_CASE_EFFECTS)
    builder.field_errors += misspelt_taints(group.settings)
    if _is_version_21_or_later(taints) and isinstance(taints.value, list):
        builder.taints.add_fault(
            taints.place, "from version 21 of the module, taints must be a map", "Give each entry a name."
        )
    # By default the module ends the name with a timestamp.
    exact_name = name if group["use_name_prefix"].flag(default=True) is False else ""
    eks.label_managed_group(builder, exact_name, group["capacity_type"].text("ON_DEMAND"))
    read_machines(builder, group["instance_types"], group["ami_type"])
    builder.read_labels(group["labels"])
    return builder


def self_managed_group(name: str, group: ModuleNodeGroup) -> PoolBuilder:
    """Read an entry of `self_managed_node_groups`, or a call to the matching submodule."""
    builder = _start_node_group("self_managed_node_group", name, group)
    if group["use_mixed_instances_policy"]:
        builder.set_machine_types()  # the types are unknown
    else:
        builder.set_machine_types(group["instance_type"].text())
    builder.set_os(first_written(group["ami_type"], group["platform"]))
    holders = (Field.of(group.settings.document)["tags"], group["tags"], group["autoscaling_group_tags"])
    tags: dict[str, Field] = {}
    for holder in holders:
        tags |= holder.members()
    # If any of the three maps is unknown, the node template is unknown too.
    unknown_holders = [holder for holder in holders if holder.unknown_cause]
    builder.node_template = from_asg_tags(unknown_holders[0] if unknown_holders else holders[-1], tags)
    return builder


def fargate_profile(name: str, group: ModuleNodeGroup) -> PoolBuilder:
    """Read an entry of `fargate_profiles`, or a call to the matching submodule."""
    return eks.fargate_profile(name, group.settings, group["selectors"], group["selectors"].elements())


_SECTIONS = {
    "eks_managed_node_group": managed_group,
    "self_managed_node_group": self_managed_group,
    "fargate_profile": fargate_profile,
}
SUBMODULES = {f"modules/{section.replace('_', '-')}": reader for section, reader in _SECTIONS.items()}
