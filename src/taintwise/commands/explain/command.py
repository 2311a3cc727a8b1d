"""The entry points of `explain`: why a pod or workload can or cannot run, and what a node's taints block."""

from msgspec.structs import replace

from taintwise.commands.common.scope import Scope
from taintwise.commands.explain import pods
from taintwise.commands.explain.lookup import find_target
from taintwise.commands.explain.nodes import explain_node
from taintwise.commands.explain.result import Explanation, NodeExplanation, PendingPods
from taintwise.model.cluster import Inventory
from taintwise.model.errors import InputError
from taintwise.model.nodes import Node
from taintwise.state.cluster import ClusterState


def explain(
    inventory: Inventory, target: str, *, namespace: str | None = None, cluster_name: str = ""
) -> Explanation | NodeExplanation:
    """Explain where a pod or workload can run, or what a node's taints do.

    `target` is KIND/NAME or KIND/NAMESPACE/NAME, and accepts kubectl's short names: `deploy/web`, `node/n1`.
    `cluster_name` chooses a cluster if the inventory has several.

    Raises InputError, with the most similar names, if the target is not in the input.
    """
    cluster = inventory.single(cluster_name)
    node_or_subjects = find_target(cluster, target, namespace)
    state = ClusterState(cluster)
    if isinstance(node_or_subjects, Node):
        return replace(explain_node(state, node_or_subjects, Scope(namespace)), unread=cluster.unread)
    return replace(pods.explain_subjects(state, node_or_subjects), unread=cluster.unread)


def explain_pending(
    inventory: Inventory, *, namespace: str | None = None, selector: str | None = None, cluster_name: str = ""
) -> PendingPods:
    """Explain every pod that is waiting for a node.

    `namespace` and `selector` limit the pods. `selector` has kubectl's syntax, such as `app=web`. Raises InputError if
    the input has no pods, workloads or nodes.
    """
    cluster = inventory.single(cluster_name)
    if not (cluster.workloads or cluster.nodes):
        message = "nothing to explain: the input has no pods, workloads or nodes"
        if cluster.unread:
            message += f". Part of the input was not checked: {cluster.unread[0].reason}. {cluster.unread[0].hint}"
        raise InputError(message)
    return replace(pods.explain_pending(ClusterState(cluster), Scope.parse(namespace, selector)), unread=cluster.unread)
