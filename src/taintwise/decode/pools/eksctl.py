"""Read eksctl's ClusterConfig: node groups, Fargate profiles, Auto Mode and add-ons."""

from collections import Counter
from collections.abc import Iterator

from taintwise.decode.pools import eks
from taintwise.decode.pools.builder import PoolBuilder, unknown_pool
from taintwise.decode.pools.definitions import ClusterDefinition
from taintwise.decode.pools.fields import Field, first_unknown_cause, first_written, name_of, object_ref_of
from taintwise.decode.pools.node_templates import from_asg_tags
from taintwise.decode.pools.taint_lists import misspelt_taints

_DEFAULT_COUNT = 2
_DEFAULT_TYPE = "m5.large"
_SCRIPTS = ("preBootstrapCommands", "overrideBootstrapCommand", "kubeletExtraConfig", "bottlerocket")


def read(objects: list[Field]) -> Iterator[ClusterDefinition]:
    """Yield one cluster for each ClusterConfig."""
    clusters = [_cluster(root) for root in objects]
    counts = Counter(map(_name_and_region, clusters))
    for cluster in clusters:
        # `eksctl create nodegroup` takes a file that has only the groups to add.
        if counts[_name_and_region(cluster)] > 1:
            cluster.gaps.append(
                f"cluster {cluster.name} is in more than one file, and each file may define only some of the pools"
            )
        yield cluster


def _name_and_region(cluster: ClusterDefinition) -> tuple[str, str]:
    return cluster.name, name_of(cluster.source["metadata", "region"])


def _cluster(root: Field) -> ClusterDefinition:
    """Read one ClusterConfig."""
    cluster = ClusterDefinition(root, object_ref_of(root).name, "eks", is_whole=True)
    for section in ("nodeGroups", "managedNodeGroups", "fargateProfiles"):
        if cause := root[section].unknown_cause:
            cluster.pools.append(unknown_pool(section, root[section], cause))
        for position, group in enumerate(root[section].items(), 1):
            name = name_of(group["name"]) or f"{section}-{position}"
            if section == "fargateProfiles":
                cluster.pools.append(eks.fargate_profile(name, group, group["selectors"], group["selectors"].items()))
            else:
                cluster.pools.append(_node_group(name, group, cluster.name, is_managed=section == "managedNodeGroups"))
    auto_mode = root["autoModeConfig"]
    eks.add_auto_mode(cluster, auto_mode["enabled"], auto_mode["nodePools"], eks.AUTO_MODE_POOLS)
    cluster.addons = {addon["name"].text(): addon["configurationValues"] for addon in root["addons"].items()}
    is_disabled = root["addonsConfig", "disableDefaultAddons"].flag()
    eks.set_default_addons(cluster, None if is_disabled is None else not is_disabled)
    if root["karpenter"]:
        cluster.installs_karpenter = root["karpenter"]
    if root["remoteNetworkConfig"]:
        cluster.gaps.append(f"hybrid nodes may join cluster {cluster.name} ({root['remoteNetworkConfig'].where})")
    return cluster


def _node_group(name: str, group: Field, cluster_name: str, is_managed: bool) -> PoolBuilder:
    """Read one entry of `nodeGroups` or `managedNodeGroups`."""
    kind = "ManagedNodeGroup" if is_managed else "NodeGroup"
    builder, taints = PoolBuilder(name, group, kind), group["taints"]
    if isinstance(taints.value, dict) and not is_managed:
        builder.taints.read_mapping(taints)
    else:
        builder.taints.read_entries(taints)
    builder.field_errors += misspelt_taints(group)
    builder.set_label("alpha.eksctl.io/cluster-name", cluster_name)
    builder.set_label("alpha.eksctl.io/nodegroup-name", group["name"].text())
    if is_managed:
        capacity = {True: "SPOT", False: "ON_DEMAND", None: ""}[group["spot"].flag()]
        eks.label_managed_group(builder, group["name"].text(), "" if group["instanceMarketOptions"] else capacity)
    else:
        lifecycles = ("on-demand", "spot") if group["instancesDistribution"] else ("on-demand",)
        builder.set_label("node-lifecycle", *lifecycles)
    _read_machines(builder, group)
    builder.read_labels(group["labels"])
    builder.read_user_data(*(group[script] for script in _SCRIPTS))
    if group["launchTemplate"]:
        builder.mark_all_unknown("the pool's launch template is not in the input; add the nodes with --cluster")
    # With propagateASGTags, eksctl writes the autoscaler's tags itself, so the tags always match the taints.
    if group["propagateASGTags"].flag() is False:
        builder.node_template = from_asg_tags(group["tags"], group["tags"].members(), is_managed)
    _read_size(builder, group)
    return builder


def _read_machines(builder: PoolBuilder, group: Field) -> None:
    """Read a node group's instance types and operating system."""
    type_list = first_written(group["instanceTypes"], group["instancesDistribution", "instanceTypes"])
    if type_list:
        builder.set_machine_types(*(item.text() for item in type_list.items()))
    elif not (group["instanceSelector"] or group["launchTemplate"]):
        builder.set_machine_types(group["instanceType"].text(_DEFAULT_TYPE))
    builder.set_os(group["amiFamily"])


def _read_size(builder: PoolBuilder, group: Field) -> None:
    """Read a node group's size. As in eksctl, a missing bound defaults to the desired count."""
    fields = [group[name] for name in ("desiredCapacity", "minSize", "maxSize")]
    if first_unknown_cause(fields):
        return
    desired, smallest, largest = (field.number() for field in fields)
    if desired is None:
        desired = _DEFAULT_COUNT if smallest is None else smallest
    if largest is None:
        largest = desired
    if smallest is None:
        smallest = min(desired, largest)
    builder.set_size(smallest, largest)
