"""Read Amazon EKS clusters and pools from the AWS provider's resources.

In a plan, a call to the EKS module has also been expanded into these resources.
"""

import re

from taintwise.decode.pools import eks
from taintwise.decode.pools.builder import PoolBuilder
from taintwise.decode.pools.definitions import ClusterDefinition
from taintwise.decode.pools.fields import Field, first_unknown_cause, first_written
from taintwise.decode.pools.node_templates import from_asg_tags
from taintwise.decode.pools.taint_lists import UPPER_CASE_EFFECTS
from taintwise.decode.pools.terraform.references import BlockIndex, display_name_of
from taintwise.decode.pools.terraform.user_data import read_launch_template
from taintwise.model.nodes import ARCH_LABEL, OS_LABEL

_JOINS_A_CLUSTER = re.compile(r"bootstrap\.sh|kind: *NodeConfig|\[settings\.kubernetes\]|EKSBootstrap")


def cluster(block: Field) -> ClusterDefinition:
    """Read an `aws_eks_cluster`."""
    definition = ClusterDefinition(block, block["name"].text() or display_name_of(block), "eks", is_whole=True)
    eks.set_default_addons(definition, block["bootstrap_self_managed_addons"].flag(default=True))
    auto_mode = block.block("compute_config")
    eks.add_auto_mode(definition, auto_mode["enabled"], auto_mode["node_pools"])
    if block["remote_network_config"]:
        definition.gaps.append(f"hybrid nodes may join cluster {definition.name} ({block.where})")
    return definition


def node_group(block: Field, launch_templates: BlockIndex) -> PoolBuilder:
    """Read an `aws_eks_node_group`, with the user data of its launch template."""
    name = block["node_group_name"].text()
    builder = PoolBuilder(name or block["node_group_name_prefix"].text().rstrip("-") or display_name_of(block), block)
    builder.taints.read_blocks(block["taint"], block["taint"].blocks(), UPPER_CASE_EFFECTS)
    eks.label_managed_group(builder, name, block["capacity_type"].text("ON_DEMAND"))
    template = block.block("launch_template")
    read_machines(builder, block["instance_types"], block["ami_type"], has_launch_template=bool(template))
    builder.read_labels(block["labels"])
    if template:
        read_launch_template(builder, _template_reference(template), launch_templates)
    scaling = block.block("scaling_config")
    builder.set_size(scaling["min_size"].number(), scaling["max_size"].number())
    return builder


def read_machines(builder: PoolBuilder, types: Field, image: Field, has_launch_template: bool = False) -> None:
    """Read a node group's instance types and AMI type.

    If the group lists no types, EKS uses t3.medium, unless a launch template chooses the type.
    """
    if types:
        builder.set_machine_types(*(item.text() for item in types.items()))
    elif not has_launch_template:
        builder.set_machine_types("t3.medium")
    if "_64" in image.text():
        builder.set_label(ARCH_LABEL, "arm64" if "ARM_64" in image.text() else "amd64")
    builder.set_os(image)


def _template_reference(template: Field, prefix: str = "") -> Field:
    """Return the field that identifies a launch template: its name if the name is known, or else its ID."""
    by_name, by_id = template[f"{prefix}name"], template[f"{prefix}id"]
    return by_name if by_name.value or not by_id else by_id


def fargate_profile(block: Field) -> PoolBuilder:
    """Read an `aws_eks_fargate_profile`."""
    name = block["fargate_profile_name"].text() or display_name_of(block)
    return eks.fargate_profile(name, block, block["selector"], block["selector"].blocks())


def has_cluster_tag(block: Field) -> bool:
    """Return whether an Auto Scaling group is known to have the tag that a cluster's instances need."""
    for tag in first_written(block["tag"], block["tags"]).blocks():
        key = tag["key"]
        # The cluster's name in the key is often unknown, as in "kubernetes.io/cluster/${var.name}".
        outline = key.source.outline(key.path) if key.source else None
        if (outline.text if outline else key.text()).startswith("kubernetes.io/cluster/"):
            return True
    return False


def self_managed_group(block: Field, launch_templates: BlockIndex) -> PoolBuilder | None:
    """Read an `aws_autoscaling_group`. Return None if the group certainly lacks the tag that EKS nodes need."""
    tags = first_written(block["tag"], block["tags"])
    keys = [tag["key"] for tag in tags.blocks()]
    key_unknown_cause = first_unknown_cause(keys)
    if not (tags.unknown_cause or key_unknown_cause or has_cluster_tag(block)):
        return None
    builder = PoolBuilder(block["name"].text() or display_name_of(block), block)
    mixed = block.block("mixed_instances_policy").block("launch_template").block("launch_template_specification")
    template = (
        _template_reference(mixed, "launch_template_") if mixed else _template_reference(block.block("launch_template"))
    )
    scripts = read_launch_template(builder, template, launch_templates)
    if not all(map(_JOINS_A_CLUSTER.search, scripts)):
        builder.mark_all_unknown(
            "the pool's user data does not show how the kubelet starts; add the nodes with --cluster"
        )
    if not scripts or any("<powershell>" in script for script in scripts):
        builder.set_label(OS_LABEL, "linux", "windows")
    builder.set_size(block["min_size"].number(), block["max_size"].number())
    if not key_unknown_cause:
        builder.node_template = from_asg_tags(tags, {tag["key"].text(): tag["value"] for tag in tags.blocks()})
    return builder
