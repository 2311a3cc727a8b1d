"""Can this pool add a node for this pod? Every command asks `can_add_node`, so that the commands cannot disagree.

The answer has two parts, and each is yes, no, or unknown with its cause:

- Would a new node take the pod? For a Karpenter NodePool, `state.karpenter` decides whether a suitable node can be
  launched. For any other pool, `state.pool_room` does. Then `state.new_nodes` tries that node beside the other pods.
- Will the pool add a node? That depends on its autoscaler and its size.

The commands differ only in the `Situation` that they ask about, and in what they do with "unknown": the controller
does not evict, and a report lists the cause.
"""

from taintwise.model.nodes import ZONE_LABEL
from taintwise.model.pools import Autoscaler, Pool
from taintwise.model.shapes import PodTemplate
from taintwise.scheduling.blockers import Blocker, Filter
from taintwise.scheduling.filters.pool import Answer, PoolFit
from taintwise.state import pool_room
from taintwise.state.cluster import ClusterState
from taintwise.state.cluster_autoscaler.groups import pools_to_ask
from taintwise.state.cluster_autoscaler.scale_up import ask_autoscaler, is_autoscaled
from taintwise.state.karpenter.launch import launcher_for, promised_on_new_nodes
from taintwise.state.new_nodes import NewNode, fit_on, possible_nodes, topology_keys
from taintwise.state.scale_up_answers import GROWS, Growth, ScaleUpAnswer, Situation

__all__ = ["NOW", "WHEN_EMPTY", "Growth", "ScaleUpAnswer", "Situation", "can_add_node", "pools_to_ask"]

NOW = Situation()  # for `explain`, `simulate`, `drain` and `run`
WHEN_EMPTY = Situation(is_empty=True)  # for `check`, `matrix`, `diff` and `fix`
_NO_ZONE_LEFT = Blocker(Filter.NODE_AFFINITY, "no zone is available", "the pool has no zone in which it can add a node")


def can_add_node(
    state: ClusterState, template: PodTemplate, pool: Pool | str, situation: Situation = NOW
) -> ScaleUpAnswer:
    """Return whether the pool can add a node that takes the pod.

    `pool` is one of `pools_to_ask(state)`, or the name of a pool of which the input has only the nodes.
    """
    if situation.is_daemon:
        template = template.with_shape(is_for_daemon_set=True)  # a stored pod has not been through admission here
    is_daemon = template.shape.is_for_daemon_set
    if isinstance(pool, Pool) and not (situation.is_empty or is_daemon) and is_autoscaled(state, pool):
        return ask_autoscaler(state, template, pool, situation, lambda pod: _by_definition(state, pod, pool, situation))
    return _by_definition(state, template, pool, situation)


def _by_definition(state: ClusterState, template: PodTemplate, pool: Pool | str, situation: Situation) -> ScaleUpAnswer:
    """Return whether the pool can add a node for the pod, without applying cluster-autoscaler's own rules."""
    growth = _growth(state, pool, situation)
    if isinstance(pool, str):
        fit, node = _best_new_node(state, template, pool, situation)
        return ScaleUpAnswer(fit, growth, node)

    if launcher := launcher_for(state, template, pool, as_read=situation.is_empty):
        if situation.is_empty:
            return ScaleUpAnswer(launcher.fit(state, template), growth)
        promised = promised_on_new_nodes(state, pool)
        promised.update(situation.promised)
        fit = launcher.fit(state, template, state.members(pool.name), promised)
    else:
        fit = pool_room.fit_in_group(state, template, pool)
    if fit.blockers or situation.is_empty:
        return ScaleUpAnswer(fit, growth)

    # The remaining steps depend on the nodes and pods that the cluster has now.
    fit_on_node, node = _best_new_node(state, template, pool, situation)
    # Only Karpenter's first answer counts the promised pods. For a node group, a copy of a node can settle
    # what was unknown.
    return ScaleUpAnswer(fit_on_node.with_unknowns_of(fit) if launcher else fit_on_node, growth, node)


def _growth(state: ClusterState, pool: Pool | str, situation: Situation) -> Growth:
    """Return whether the pool will add a node when a pod needs one."""
    if isinstance(pool, str):
        return Growth(Answer.UNKNOWN, f"the input does not say whether pool {pool} can grow")
    if pool.karpenter and pool.karpenter.not_in_use:
        return Growth(Answer.NO, pool.karpenter.not_in_use)
    size = len(state.members(pool.name)) if situation.pool_size is None else situation.pool_size
    if pool.can_grow(size):
        return GROWS

    # A caller that gives the size has already counted the nodes that the input does not show.
    if situation.pool_size is None:
        # In an input with no nodes, a pool's definition also stands for the nodes that the pool already has.
        has_more_nodes = size == 0 or pool.min_size is None or size < pool.min_size
        if has_more_nodes and not state.has_real_nodes:
            return GROWS
        if size == 0:
            return Growth(Answer.UNKNOWN, f"pool {pool.name} has no node yet, and no autoscaler")
    if pool.autoscaler is Autoscaler.NONE:
        return Growth(Answer.NO, f"pool {pool.name} has no autoscaler")
    return Growth(Answer.NO, f"pool {pool.name} is at its maximum size of {pool.max_size}")


def _best_new_node(
    state: ClusterState, template: PodTemplate, pool: Pool | str, situation: Situation
) -> tuple[PoolFit, NewNode | None]:
    """Try the nodes that the pool could add. Return whether the best node takes the pod, and that node.

    The best node is the first that does not reject the pod, or else the node with the fewest reasons to reject the pod.
    The node is None if the pool has no zone in which to add a node.
    """
    best_fit, best_node = PoolFit(), None
    for candidate in possible_nodes(state, template, pool, situation.node_name):
        if situation.lost_zone and candidate.node.zone == situation.lost_zone:
            continue
        fit = fit_on(state, template, candidate)
        if not fit.blockers:
            # The zone matters if the pod could not have an earlier zone, or if it is kept apart or together by zone.
            zone_matters = best_node is not None or situation.lost_zone or ZONE_LABEL in topology_keys(template.shape)
            if candidate.unproven_zone and zone_matters:
                fit = fit.with_unknowns_of(PoolFit.unknown(candidate.unproven_zone))
            return fit, candidate
        if best_node is None or len(fit.blockers) < len(best_fit.blockers):
            best_fit, best_node = fit, candidate
    if best_node is None:
        return PoolFit((_NO_ZONE_LEFT,)), None
    return best_fit, best_node
