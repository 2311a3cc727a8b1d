"""Read Cluster API's MachineDeployment, MachinePool and KubeadmControlPlane, with their kubeadm settings."""

from collections.abc import Iterator

from taintwise.decode.pools.builder import PoolBuilder
from taintwise.decode.pools.definitions import ClusterDefinition, nearest_among
from taintwise.decode.pools.fields import Field, first_written, name_of, object_ref_of
from taintwise.decode.pools.kubeadm import read_dns_settings, read_registration
from taintwise.decode.pools.node_templates import from_annotation
from taintwise.decode.pools.taint_lists import TaintList
from taintwise.model.findings import Assumption, AssumptionKind

_SIZE_ANNOTATION = "cluster.x-k8s.io/cluster-api-autoscaler-node-group-{}-size"
_SYNCED_DOMAINS = (".node-restriction.kubernetes.io", ".node.cluster.x-k8s.io")
_ROLE_DOMAIN = "node-role.kubernetes.io"
_SCRIPTS = ("preKubeadmCommands", "postKubeadmCommands", "files")


def read(objects: list[Field]) -> Iterator[ClusterDefinition]:
    """Yield each Cluster with its pools, and each group of workers whose Cluster is not in the input."""
    clusters = [_cluster(root, objects) for root in objects if root.document.kind == "Cluster"]
    for root in objects:
        # The MachineSets of a MachineDeployment describe the same nodes as their owner.
        is_owned = root["metadata", "ownerReferences", 0, "kind"].text() == "MachineDeployment"
        if root.document.kind in ("MachineDeployment", "MachinePool", "MachineSet") and not is_owned:
            part = ClusterDefinition(root, name_of(root["spec", "clusterName"]), pools=[_worker_pool(root, objects)])
            find_nearest = nearest_among(cluster for cluster in clusters if cluster.name == part.name)
            owners = find_nearest(root.file)
            for cluster in owners:
                cluster.merge(part)
            if not owners:
                yield part
    yield from clusters
    yield from _control_planes_without_cluster(objects)


def _control_planes_without_cluster(objects: list[Field]) -> Iterator[ClusterDefinition]:
    """Yield the pools of each KubeadmControlPlane that no Cluster in the input names."""
    named = set()
    for root in objects:
        if root.document.kind == "Cluster":
            named.add(name_of(root["spec", "controlPlaneRef", "name"]))
    for root in objects:
        if root.document.kind == "KubeadmControlPlane" and object_ref_of(root).name not in named:
            part = ClusterDefinition(root, name_of(root["metadata", "labels", "cluster.x-k8s.io/cluster-name"]))
            _read_control_plane(part, root)
            yield part


def _find_referenced(reference: Field, referrer: Field, objects: list[Field]) -> Field | None:
    """Return the object that a `{kind, name}` reference points to. Of several, take the one in the nearest folder."""
    namespace = name_of(reference["namespace"]) or object_ref_of(referrer).namespace or "default"
    wanted = (reference["kind"].text(), name_of(reference["name"]), namespace)
    candidates = []
    for root in objects:
        ref = object_ref_of(root)
        if (ref.kind, ref.name, ref.namespace or "default") == wanted:
            candidates.append(ClusterDefinition(root))
    nearest = nearest_among(candidates)(referrer.file)
    return nearest[0].source if nearest else None


def _cluster(root: Field, objects: list[Field]) -> ClusterDefinition:
    """Read a Cluster and the pools of its KubeadmControlPlane."""
    cluster = ClusterDefinition(root, object_ref_of(root).name, is_whole=True)
    plane = _find_referenced(root["spec", "controlPlaneRef"], root, objects)
    if plane is None or root["spec", "topology"]:
        cluster.gaps.append(
            f"cluster {cluster.name} ({root.where}) has a control plane or topology that taintwise cannot read"
        )
        return cluster
    _read_control_plane(cluster, plane)
    return cluster


def _read_control_plane(cluster: ClusterDefinition, plane: Field) -> None:
    """Add the pools and the DNS settings of a KubeadmControlPlane to its cluster."""
    config, replicas = plane["spec", "kubeadmConfigSpec"], plane["spec", "replicas"].number(default=1)
    # Only the first node is set up with initConfiguration. The others join, and so does every replacement.
    first, joined = (_control_plane_pool(plane, name) for name in ("initConfiguration", "joinConfiguration"))
    if replicas == 1 or (first.taints.effective, first.labels) == (joined.taints.effective, joined.labels):
        first.set_size(replicas, replicas, can_scale=False)
        cluster.pools.append(first)
    else:
        # The first node differs from the others, so it is a pool of its own. The node may have been replaced, so that
        # pool may be empty.
        first.name += "-first"
        first.set_size(0, 1, can_scale=False)
        joined.set_size(replicas and replicas - 1, replicas, can_scale=False)
        cluster.pools += [first, joined]
    if replicas == 1 and first.taints.effective != joined.taints.effective:
        message = (
            f"taintwise assumes that the node of {first.name} is the original control-plane node. A replacement node "
            "gets the taints of joinConfiguration instead."
        )
        cluster.assumptions.append(Assumption(AssumptionKind.UNKNOWN_VALUE, message))
    cluster.platform = "kubeadm"
    read_dns_settings(cluster, config["initConfiguration"], config["clusterConfiguration"])


def _control_plane_pool(plane: Field, configuration: str) -> PoolBuilder:
    """Read the control-plane nodes that `configuration` (initConfiguration or joinConfiguration) sets up."""
    builder = PoolBuilder.of_object(plane)
    config, machine = plane["spec", "kubeadmConfigSpec"], plane["spec", "machineTemplate"]
    read_registration(builder, config[configuration, "nodeRegistration"], is_control_plane=True)
    builder.read_user_data(*(config[script] for script in _SCRIPTS))
    builder.taints.join(_machine_taints(first_written(machine["spec", "taints"], machine["taints"])))
    _read_synced_labels(builder, machine["metadata", "labels"])
    return builder


def _machine_taints(field: Field) -> TaintList:
    """Read the `taints` of a Machine template, whose entries can also have the key `propagation`."""
    taints = TaintList()
    taints.read_entries(field, extra=("propagation",))
    return taints


def _worker_pool(root: Field, objects: list[Field]) -> PoolBuilder:
    """Read a MachineDeployment, MachinePool or MachineSet, with its bootstrap configuration."""
    builder, machine = PoolBuilder.of_object(root), root["spec", "template", "spec"]
    reference = machine["bootstrap", "configRef"]
    if bootstrap := _find_referenced(reference, root, objects):
        is_template = bootstrap.document.kind == "KubeadmConfigTemplate"
        config = bootstrap["spec", "template", "spec"] if is_template else bootstrap["spec"]
        read_registration(builder, config["joinConfiguration", "nodeRegistration"], is_control_plane=False)
        builder.read_user_data(*(config[script] for script in _SCRIPTS))
    elif reference["kind"].text().startswith("Kubeadm"):
        builder.mark_all_unknown(f"{reference['kind'].text()} {name_of(reference['name'])} is not in the input; add it")
    else:
        builder.mark_all_unknown("only kubeadm's bootstrap settings are read; add the nodes with --cluster")
    machine_taints = _machine_taints(machine["taints"])
    builder.taints.join(machine_taints)
    _read_synced_labels(builder, root["spec", "template", "metadata", "labels"])
    smallest, largest = (root["metadata", "annotations", _SIZE_ANNOTATION.format(end)] for end in ("min", "max"))
    bounds = (smallest.number(), largest.number())
    if smallest and largest:
        builder.node_template = from_annotation(
            root["metadata", "annotations"], machine_taints.effective, root["spec", "template", "metadata", "labels"]
        )
    builder.set_fixed_or_scaled_size(bool(smallest and largest), root["spec", "replicas"].number(default=1), bounds)
    return builder


def _read_synced_labels(builder: PoolBuilder, labels: Field) -> None:
    """Read the labels that Cluster API copies from a Machine to its node. By default, only some domains are copied."""
    synced = {}
    for key, label in labels.members().items():
        domain = key.partition("/")[0]
        if f".{domain}".endswith(_SYNCED_DOMAINS) or domain == _ROLE_DOMAIN:
            synced[key] = label.value
    builder.read_labels(Field(labels.document, synced, labels.path))
