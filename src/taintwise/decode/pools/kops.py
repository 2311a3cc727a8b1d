"""Read the InstanceGroup and Cluster objects of kOps."""

from collections.abc import Iterator

from taintwise.decode.pools.builder import PoolBuilder
from taintwise.decode.pools.definitions import ClusterDefinition, nearest_among
from taintwise.decode.pools.fields import Field, first_written, name_of, object_ref_of
from taintwise.decode.pools.taint_lists import TaintList, misspelt_taints
from taintwise.model.taints import NO_SCHEDULE, Taint

_ROLES = {"master": "control-plane", "controlplane": "control-plane", "apiserver": "api-server", "node": "node"}
_GPU_FAMILIES = ("p2", "p3", "p4", "p5", "p6", "g3", "g4dn", "g5", "g6", "gr6")


def read(objects: list[Field]) -> Iterator[ClusterDefinition]:
    """Yield each Cluster with its InstanceGroups, and each InstanceGroup whose Cluster is not in the input."""
    clusters = [
        ClusterDefinition(root, object_ref_of(root).name) for root in objects if root.document.kind == "Cluster"
    ]
    for root in objects:
        if root.document.kind == "InstanceGroup" and root["spec", "role"].text().lower() != "bastion":
            name = name_of(root["metadata", "labels", "kops.k8s.io/cluster"])
            find_nearest = nearest_among(cluster for cluster in clusters if name in ("", cluster.name))
            owners = find_nearest(root.file)
            for cluster in owners:
                cluster.is_whole = True
                cluster.pools.append(_instance_group(root, cluster.source["spec"]))
            if not owners:
                # An InstanceGroup has no `cluster` key, so this absent field reads as a Cluster with default settings.
                yield ClusterDefinition(root, name, pools=[_instance_group(root, root["cluster"])])
    yield from clusters


def _instance_group(root: Field, cluster: Field) -> PoolBuilder:
    """Read one InstanceGroup. `cluster` is the `spec` of the Cluster, from which the group inherits settings."""
    builder, spec = PoolBuilder.of_object(root), root["spec"]
    role = _ROLES.get(spec["role"].text("Node").lower().replace("-", ""))
    if role is None:
        builder.mark_all_unknown(
            spec["role"].unknown_cause or f"{spec['role'].text()} is not a kOps role; correct spec.role"
        )
    else:
        role_key = f"node-role.kubernetes.io/{role}"
        builder.set_exact_label(role_key)
    builder.taints.read_strings(spec["taints"])
    kubelet = cluster["masterKubelet" if role == "control-plane" else "kubelet"]
    # kOps joins these lists as sets, and gives the cluster's kubelet taints to the control plane too.
    for settings in (spec["kubelet"], kubelet, cluster["kubelet"]):
        inherited = TaintList()
        inherited.read_strings(settings["taints"])
        builder.taints.join(inherited)
    if role in ("control-plane", "api-server"):
        builder.taints.add_provider_taint(Taint(role_key, "", NO_SCHEDULE))
    builder.field_errors += misspelt_taints(spec)
    mixed = spec["mixedInstancesPolicy", "instances"].items()
    types = [item.text() for item in mixed] or spec["machineType"].text().split(",")
    builder.set_machine_types(*types)
    gpu = first_written(spec["containerd", "nvidiaGPU", "enabled"], cluster["containerd", "nvidiaGPU", "enabled"])
    if gpu.flag() and types[0].startswith(_GPU_FAMILIES):
        builder.taints.add_provider_taint(Taint("nvidia.com/gpu", "", NO_SCHEDULE))
        builder.set_label("kops.k8s.io/gpu", "1")
    builder.set_label("kops.k8s.io/instancegroup", builder.name)
    for labels in (kubelet["nodeLabels"], spec["kubelet", "nodeLabels"], spec["nodeLabels"]):
        builder.read_labels(labels)
    builder.read_user_data(spec["additionalUserData"])
    can_scale = role == "node" and spec["autoscale"].flag(default=True)
    builder.set_size(spec["minSize"].number(), spec["maxSize"].number(), can_scale and bool(spec["maxSize"]))
    return builder
