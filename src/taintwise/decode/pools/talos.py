"""Read Talos machine configurations. Each is a pool of the nodes that use the configuration."""

from collections.abc import Iterator
from pathlib import PurePath

from taintwise.decode.pools.builder import PoolBuilder
from taintwise.decode.pools.definitions import ClusterDefinition
from taintwise.decode.pools.fields import Field, first_written, name_of
from taintwise.decode.pools.kubeadm import read_kubelet_flags
from taintwise.model.findings import Assumption, AssumptionKind
from taintwise.model.unread import Unread, UnreadKind


def read(objects: list[Field]) -> Iterator[ClusterDefinition]:
    """Yield one cluster for each cluster name, and a "not checked" entry for each separate patch with taints."""
    by_name: dict[str, ClusterDefinition] = {}
    # Read the control plane's configuration first, because that configuration has the cluster's settings.
    for root in sorted(filter(_is_machine_config, objects), key=lambda config: not _is_control_plane(config)):
        name = name_of(root["cluster", "clusterName"])
        cluster = by_name.setdefault(name, ClusterDefinition(root, name or "talos", "talos"))
        cluster.is_whole |= _is_control_plane(root)
        cluster.pools.append(_pool(root, objects, cluster))
        if root["cluster", "coreDNS", "disabled"].flag():
            cluster.disabled_addons.add("coredns")
    for cluster in by_name.values():
        cluster.gaps.append("a Talos node may have a configuration or a patch that is not in the input")
        yield cluster
    files_with_config = {root.file for root in objects if _is_machine_config(root)}
    for root in objects:
        if root.file not in files_with_config and _has_taints(root):
            yield ClusterDefinition(root, unread=[_unread_patch(root)])


def _is_machine_config(root: Field) -> bool:
    """Decide whether the document is a whole machine configuration, rather than a patch."""
    return bool(root["machine", "type"])


def _is_control_plane(root: Field) -> bool:
    return root["machine", "type"].text() in ("controlplane", "init")


def _has_taints(patch: Field) -> bool:
    """Decide whether a patch sets taints. `kindless` passes on a `machine` patch only if the patch has taints."""
    return bool(patch["machine"] or patch["taints"])


def _unread_patch(patch: Field) -> Unread:
    """Describe a Talos patch whose taints cannot be assigned to any nodes."""
    cause = "a Talos patch sets taints, but does not say which nodes get them"
    hint = "Apply the patches with talosctl gen config, and check the complete machine configurations."
    location = patch.document.origin.locate(("machine",))
    return Unread(kind=UnreadKind.POOL, location=location, cause=cause, hint=hint, may_define_nodes=True)


def _pool(root: Field, objects: list[Field], cluster: ClusterDefinition) -> PoolBuilder:
    """Read one machine configuration as a pool. Assumptions about the pool are added to `cluster`."""
    machine, file = root["machine"], root.file
    node_config = None  # the KubeNodeConfig in the same file, which replaces machine.nodeTaints and machine.nodeLabels
    for other in objects:
        if other.file == file and other.document.kind == "KubeNodeConfig":
            node_config = other
            break
    hostname = machine["network", "hostname"].text()
    builder = PoolBuilder(hostname or PurePath(file).stem, root)
    taints = machine["nodeTaints"] if node_config is None else node_config["taints"]
    builder.taints.read_mapping(taints)
    builder.taints.read_entries(machine["kubelet", "extraConfig", "registerWithTaints"])
    read_kubelet_flags(builder, machine["kubelet", "extraArgs"])
    if _is_control_plane(root):
        settings = root["cluster"]
        allowed = first_written(settings["allowSchedulingOnControlPlanes"], settings["allowSchedulingOnMasters"])
        builder.taints.mark_unknown(allowed.unknown_cause)
        # With a KubeNodeConfig, the control-plane taint is in the list of taints, and Talos adds none.
        builder.mark_control_plane(is_tainted=node_config is None and allowed.flag() is False)
    elif node_config is None and taints:
        message = (
            f"taintwise assumes that the Talos worker gets its nodeTaints ({taints.where}). However, NodeRestriction "
            "does not let a registered node change its own taints, so kubelet.extraConfig.registerWithTaints is "
            "safer."
        )
        cluster.assumptions.append(Assumption(AssumptionKind.UNKNOWN_VALUE, message))
    builder.read_labels(machine["nodeLabels"] if node_config is None else node_config["labels"])
    builder.set_single_node(hostname)
    return builder
