"""Finds the pods that keep running after a taint or a cordon, but whose workload could not start another pod anywhere.

Nothing happens to such a pod at first. But its next rollout, restart or scale-up stays Pending.
"""

from taintwise.commands.simulate.result import Outcome
from taintwise.commands.simulate.simulated_cluster import SimulatedCluster
from taintwise.commands.simulate.targets import ANY_NODE
from taintwise.commands.simulate.tracked_pod import TrackedPod
from taintwise.model.shapes import PodTemplate
from taintwise.model.taints import Toleration
from taintwise.model.text import join_words
from taintwise.scheduling.filters.pool import Answer
from taintwise.scheduling.lifecycle import is_lifecycle_taint
from taintwise.scheduling.tolerations import untolerated
from taintwise.state.fit import can_add_node
from taintwise.state.placement import find_placement


def record_stranded_pods(cluster: SimulatedCluster, tainted_pool: str) -> None:
    """Mark each pod as `stranded` if the new taints leave no node for the next pod of its workload.

    `tainted_pool` names a pool whose future nodes get the taints too, or is empty.
    """
    if ANY_NODE in cluster.targets.values():
        return  # the input has no nodes, so other nodes are assumed to exist
    has_place: dict[PodTemplate, bool] = {}
    for tracked in cluster.tracked:
        if tracked.evictions or tracked.outcome is not Outcome.STAYS or not _is_scheduled_again(tracked):
            continue
        template = tracked.pod.template
        if not tracked.is_assumed:
            template = cluster.state.successor(tracked.workload, tracked.pod)
        old_taints = cluster.targets[tracked.node].node.taints
        blocking = untolerated(template.shape.tolerations, cluster.nodes[tracked.node].taints)
        added = [taint for taint in blocking if taint not in old_taints]
        if not added:
            continue
        if template not in has_place:
            has_place[template] = _has_node(cluster, template) or _has_pool(cluster, template, tainted_pool)
        if has_place[template]:
            continue
        reason = (
            f"the pod keeps running. But with {join_words(added)}, the workload's next pod could not be scheduled on "
            "any node"
        )
        # A pod should not tolerate a cordon, so a toleration is the remedy only for the user's own taints.
        tracked.missing_tolerations = tuple(Toleration.of(taint) for taint in added if not is_lifecycle_taint(taint))
        tracked.record_outcome(Outcome.STRANDED, reason)


def _is_scheduled_again(tracked: TrackedPod) -> bool:
    """Return whether the pod's owner creates further pods that need the scheduler to find them a node."""
    return tracked.workload.is_replaceable and not tracked.belongs_to_node and not tracked.template.shape.node_name


def _has_node(cluster: SimulatedCluster, template: PodTemplate) -> bool:
    """Return whether a node that the event has spared would take the pod, if no other pod were in its way."""
    state = cluster.state
    index = state.initial.index
    closed = []
    for name, node in cluster.nodes.items():
        if untolerated(template.shape.tolerations, node.taints):
            closed.append(name)
    return bool(state.cached(find_placement, template).nodes & ~index.named(*closed))


def _has_pool(cluster: SimulatedCluster, template: PodTemplate, tainted_pool: str) -> bool:
    """Return whether a pool without the new taints possibly has, or could add, a node that takes the pod."""
    state = cluster.state
    # A pool with no nodes in the input has one stand-in node, which represents all the nodes of that pool.
    tainted_pools = {tainted_pool, *(target.pool.name for target in cluster.targets.values() if target.pool)}
    for pool in state.cached(find_placement, template).pools_answering(Answer.YES, Answer.UNKNOWN):
        if pool.name in tainted_pools:
            continue
        if not state.initial.nodes_by_pool[pool.name]:
            return True  # the pool may have nodes that the input does not show
        with state.trial():
            # A new node is modelled on the pool's present nodes, but does not get a taint that was added by hand.
            for name, target in cluster.targets.items():
                state.put_node(name, target.node)
            if can_add_node(state, template, pool).answer is not Answer.NO:
                return True
    return False
