"""Looks behind a taint that stands for a node's health: the condition that causes the taint, and how to repair it."""

import re
from collections.abc import Iterable, Iterator, Sequence

from taintwise.commands.explain.result import Group
from taintwise.model.nodes import Node
from taintwise.model.taints import Taint
from taintwise.model.text import named
from taintwise.scheduling.node_states import CLOUD_UNINITIALIZED, NOT_READY
from taintwise.state.cluster import ClusterState

_FIX_NETWORK = (
    "install a network plugin (CNI), or check that its pod on the node is running and has written a file to "
    "/etc/cni/net.d"
)
# For each taint: the condition behind the taint, and the repair.
_CONDITION_AND_REPAIR = {
    NOT_READY.key: (
        "Ready",
        "read the message of the Ready condition in kubectl describe node. On a new node, the usual cause is a "
        "network plugin (CNI) that is missing or failing",
    ),
    "node.kubernetes.io/unreachable": (
        "Ready",
        "check that the machine is on, that its kubelet is running, and that the kubelet can reach the API server",
    ),
    "node.kubernetes.io/disk-pressure": (
        "DiskPressure",
        "free disk space, for example by removing unused images and logs, or enlarge the disk",
    ),
    "node.kubernetes.io/memory-pressure": (
        "MemoryPressure",
        "stop or move the pods that use the most memory, or add memory",
    ),
    "node.kubernetes.io/pid-pressure": ("PIDPressure", "find and stop the pod that starts too many processes"),
    "node.kubernetes.io/network-unavailable": (
        "NetworkUnavailable",
        "check the network plugin (CNI), or the cloud's route for the node",
    ),
    CLOUD_UNINITIALIZED.key: (
        "",
        "check that a cloud controller manager is installed, that its own pod tolerates this taint, and that its log "
        "shows no error. If the cluster does not need a cloud controller manager, remove --cloud-provider=external "
        "from the kubelet",
    ),
}
_NETWORK_NOT_READY = re.compile(r"NetworkPluginNotReady|\bcni\b", re.IGNORECASE)
_MOST_NOTES = 3


def repair_for(state: ClusterState, taint: Taint) -> str:
    """Return how to repair the nodes that have this taint, as a clause. Return "" if the taint is not well known."""
    if taint.key == NOT_READY.key:
        index = state.initial.index
        messages = [_ready_message(node) for node in index.members(index.by_taint.get(NOT_READY, 0))]
        if any(_NETWORK_NOT_READY.search(message) for message in messages):
            return _FIX_NETWORK
        if messages and all(messages):
            return "fix what the node's Ready condition reports (the kubelet's log has the details)"
    return _CONDITION_AND_REPAIR.get(taint.key, ("", ""))[1]


def unready_without_taint(nodes: Iterable[Node]) -> Iterator[str]:
    """Yield a remedy for each node that is not Ready, but shows no taint for that condition.

    Old clusters set no such taint, and a paste may have lost it. No change to the other taints makes such a node work.
    """
    for node in nodes:
        explaining_types = [_CONDITION_AND_REPAIR.get(taint.key, ("", ""))[0] for taint in node.taints]
        if node.is_ready or "Ready" in explaining_types:
            continue
        condition = next(_conditions_behind(node, [NOT_READY]), "the node is not Ready")
        is_network = _NETWORK_NOT_READY.search(_ready_message(node))
        repair = _FIX_NETWORK if is_network else "check that the kubelet is running, and read the kubelet's log"
        yield f"First repair node {node.name}, where {condition}: {repair}."


def _ready_message(node: Node) -> str:
    condition = node.conditions.get("Ready")
    return condition.message if condition else ""


def condition_notes(state: ClusterState, groups: Sequence[Group]) -> list[str]:
    """Return a sentence for each condition that is behind a taint which blocks the pod, with its reason and message."""
    nodes_by_text: dict[str, list[str]] = {}
    for group in groups:
        taints = [blocker.taint for blocker in group.blockers if blocker.taint]
        if not any(taint.key in _CONDITION_AND_REPAIR for taint in taints):
            continue
        for node in state.initial.index.members(state.initial.index.named(*group.nodes)):
            for text in dict.fromkeys(_conditions_behind(node, taints)):
                nodes_by_text.setdefault(text, []).append(node.name)
    notes = [f"On {named('node', nodes)}, {text}." for text, nodes in nodes_by_text.items()]
    return notes[:_MOST_NOTES]


def _conditions_behind(node: Node, taints: Iterable[Taint]) -> Iterator[str]:
    """Yield a clause for each of the node's conditions that explains one of the taints."""
    for taint in taints:
        condition_type = _CONDITION_AND_REPAIR.get(taint.key, ("", ""))[0]
        condition = node.conditions.get(condition_type)
        if condition and (condition.reason or condition.message):
            explanation = ": ".join(filter(None, (condition.reason, condition.message.rstrip("."))))
            yield f"the condition {condition_type} is {condition.status} ({explanation})"
