"""Read the Cluster file of kind (Kubernetes in Docker). Each node becomes a pool.

kind has no field for taints. Users set taints with patches to the kubeadm configuration that kind writes for each node.
"""

from collections import Counter
from collections.abc import Iterator

from taintwise.decode.pools.builder import PoolBuilder
from taintwise.decode.pools.definitions import ClusterDefinition
from taintwise.decode.pools.fields import Field, name_of
from taintwise.decode.pools.kubeadm import read_kubelet_flags
from taintwise.formats.yaml_reader import read_yaml
from taintwise.model.errors import InputError
from taintwise.model.findings import Assumption, AssumptionKind

GROUP = "kind.x-k8s.io"


def read(objects: list[Field]) -> Iterator[ClusterDefinition]:
    """Yield one cluster for each file. Nodes get kind's names, such as `kind-worker` and `kind-worker2`."""
    for root in objects:
        cluster = ClusterDefinition(root, name_of(root["name"]) or "kind", "kubeadm", is_whole=True)
        # Without a list of nodes, kind creates one node with the default settings. An absent field reads as that node.
        nodes = root["nodes"].items() or [root["nodes", 0]]
        counts: Counter[str] = Counter()
        for node in nodes:
            role = node["role"].text("control-plane")
            counts[role] += 1
            name = f"{cluster.name}-{role}{counts[role] if counts[role] > 1 else ''}"
            builder = PoolBuilder(name, node, "Node")
            is_first = (role, counts[role]) == ("control-plane", 1)
            _read_node(builder, cluster, is_first, is_alone=len(nodes) == 1)
            cluster.pools.append(builder)
        if not any(pool.taints.places for pool in cluster.pools):
            cluster.gaps.append(f"the kind cluster at {root.where} may be only for tests")
        yield cluster


def is_test_cluster(definition: ClusterDefinition) -> bool:
    """Return whether the definition is a kind cluster with no taints, such as the one that a chart's linter uses."""
    return definition.source.document.group == GROUP and bool(definition.gaps)


def without_test_clusters(definitions: list[ClusterDefinition]) -> list[ClusterDefinition]:
    """Replace each kind cluster that has no taints with an assumption, if the input has other pools.

    Next to a real cluster, such a kind cluster is for tests. Every pod would fit on its nodes, which would hide real
    faults.
    """
    for_tests = list(filter(is_test_cluster, definitions))
    others = [definition for definition in definitions if definition not in for_tests]
    if not for_tests or not any(definition.pools for definition in others):
        return definitions
    message = "The kind cluster at {} is not checked, because it seems to be only for tests."
    notes = [Assumption(AssumptionKind.FIXTURES, message.format(definition.source.where)) for definition in for_tests]
    return [*others, ClusterDefinition(for_tests[0].source, assumptions=notes)]


def _read_node(builder: PoolBuilder, cluster: ClusterDefinition, is_first: bool, is_alone: bool) -> None:
    """Read one node's taints and labels. The cluster's patches apply first, and then the node's patches.

    `is_first` is true for the first control-plane node, which runs `kubeadm init`. `is_alone` is true if the cluster
    has no other node. A patch whose taints have no effect adds an assumption to `cluster`.
    """
    node, root = builder.field, cluster.source
    taints = None  # from the last patch that sets taints
    config_kind = "InitConfiguration" if is_first else "JoinConfiguration"
    node_patches = list(_patches(node, builder))
    for patch in (*_patches(root, builder), *node_patches):
        registration = patch["nodeRegistration"]
        if patch["kind"].text() == config_kind:
            read_kubelet_flags(builder, registration["kubeletExtraArgs"])
            if registration["taints"].value is not None:
                taints = registration["taints"]
        elif patch in node_patches and registration["taints"]:
            message = (
                f"The taints in the patch at {patch.where} have no effect, because kind sets up node {builder.name} "
                f"with {config_kind}."
            )
            cluster.assumptions.append(Assumption(AssumptionKind.UNUSED_PATCH, message))
        elif patch["kind"].text() == "KubeletConfiguration":
            builder.read_user_data(patch)
    if taints is not None:
        builder.taints.read_entries(taints)
    builder.read_user_data(root["kubeadmConfigPatchesJSON6902"], node["kubeadmConfigPatchesJSON6902"])
    if node["role"].text("control-plane") == "control-plane":
        builder.mark_control_plane(is_tainted=taints is None and not is_alone)  # kind untaints a cluster's only node
    builder.read_labels(node["labels"])
    builder.set_single_node(builder.name)


def _patches(holder: Field, builder: PoolBuilder) -> Iterator[Field]:
    """Yield the parsed `kubeadmConfigPatches` of a cluster or a node. Each patch is YAML in a string.

    If a patch has a placeholder, mark the taints and labels in `builder` as unknown. Raise InputError for bad YAML.
    """
    for field in holder["kubeadmConfigPatches"].items():
        builder.mark_all_unknown(field.unknown_cause)
        try:
            values = [value for value, _ in read_yaml(field.text(), "")]
        except InputError as error:
            raise field.error(error.cause) from None
        yield from (Field(field.document, value, field.path) for value in values if value is not None)
