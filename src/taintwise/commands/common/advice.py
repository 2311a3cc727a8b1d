"""Advice for users that `check`, `explain` and other commands share, so that they all recommend the same step."""

import shlex
from collections.abc import Sequence

from taintwise.catalog.providers import COMPUTE_TYPE_LABEL, FARGATE, pool_from_labels
from taintwise.catalog.taints import CONTROL_PLANE_KEYS, CRITICAL_ADDONS_KEY
from taintwise.model.shapes import PodTemplate
from taintwise.model.taints import Taint, Tolerations
from taintwise.model.text import join_words
from taintwise.scheduling.lifecycle import OUT_OF_SERVICE_KEY
from taintwise.scheduling.near_misses import NearMiss, near_miss
from taintwise.scheduling.tolerations import tolerates
from taintwise.state.cluster import ClusterState

KEEP_OFF_FARGATE = f"keep it off Fargate with the required node affinity {COMPUTE_TYPE_LABEL} NotIn [{FARGATE}]"
NODE_POOL_EDIT_REPLACES_NODES = "This edit makes Karpenter replace every node of the pool."
SELECT_FOR_FARGATE = "add a Fargate profile that selects the pods, and recreate the pods"


def mistaken_toleration(
    state: ClusterState, admitted: PodTemplate, written: Tolerations, taint: Taint
) -> NearMiss | None:
    """Return the toleration that almost matches this taint and was probably meant for it, or None.

    `written` are the tolerations in the manifest, and `admitted` is the pod template after admission. A toleration that
    matches a taint on other nodes that the pod selects is not a mistake.
    """
    return near_miss(written, taint, state.cached(_tolerated_where_selected, admitted, written))


def _tolerated_where_selected(state: ClusterState, admitted: PodTemplate, written: Tolerations) -> tuple[Taint, ...]:
    """Return the permanent taints of the pod's selected nodes that the written tolerations match."""
    taints: list[Taint] = []
    for group, _ in state.selected_groups(admitted):
        taints += group.dedicated
    return tuple(taint for taint in dict.fromkeys(taints) if tolerates(written, taint))


def untaint_command(node: str, taints: Sequence[Taint]) -> str:
    """Return the `kubectl taint` command that removes these taints from a node."""
    return shlex.join(["kubectl", "taint", "nodes", node, *(f"{taint.key}:{taint.effect}-" for taint in taints)])


def out_of_service_advice(node: str) -> str:
    """Return advice on marking a dead node out of service, with a warning about the risk."""
    command = shlex.join(["kubectl", "taint", "nodes", node, f"{OUT_OF_SERVICE_KEY}=nodeshutdown:NoExecute"])
    return (
        f"If you are sure that the machine is powered off, run: {command}. Kubernetes then force-deletes its pods and "
        "detaches their volumes. If the machine still runs, two pods may write to one volume and corrupt the data, "
        "so taintwise never does this. Remove the taint before the node returns to service."
    )


def may_remove_taints(state: ClusterState, taints: Sequence[Taint]) -> bool:
    """Return whether removing these taints from every node can be advised at all.

    `CriticalAddonsOnly` protects the cluster's add-ons, and the policy's `restrict` says that a taint must stay.
    """
    protected = {CRITICAL_ADDONS_KEY, *(entry.taint.key for entry in state.policy.restrict)}
    return protected.isdisjoint(taint.key for taint in taints)


def untaint_advice(state: ClusterState, taints: Sequence[Taint]) -> str:
    """Return advice on removing taints that every node has, or an empty string if removal is not the right step."""
    nodes = state.initial.nodes
    if not nodes or state.pools or not may_remove_taints(state, taints):
        return ""
    index = state.initial.index
    if any(index.by_taint.get(taint) != index.all for taint in taints):
        return ""
    if len(nodes) == 1 and (pool := pool_from_labels(nodes[0].labels)):
        return f"The only node has {join_words(taints)}. To remove the taint, edit its pool, {pool}."
    if len(nodes) == 1:
        return f"The cluster has one node, so you can remove the taint: {untaint_command(nodes[0].name, taints)}"
    if all(taint.key in CONTROL_PLANE_KEYS for taint in taints):
        return f"The cluster has no workers. Add a worker, or remove the taint: {untaint_command('--all', taints)}"
    return ""
