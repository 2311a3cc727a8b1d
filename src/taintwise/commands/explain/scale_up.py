"""Explains whether a new node would accept the pod, and whether an autoscaler would add that node."""

from msgspec import Struct

from taintwise.catalog.cluster_autoscaler import STATUS_NAMESPACES
from taintwise.commands.explain.candidates import Candidate
from taintwise.model.nodes import Node, pool_from_taints
from taintwise.model.pools import Pool
from taintwise.model.text import join_words, named
from taintwise.scheduling.filters.pool import Answer
from taintwise.scheduling.node_index import NodeSet
from taintwise.state.cluster import ClusterState
from taintwise.state.fit import ScaleUpAnswer, Situation, can_add_node, pools_to_ask


class ScaleUpOption(Struct, frozen=True):
    """A pool, and whether that pool can add a node for the pod."""

    pool: Pool
    scale_up: ScaleUpAnswer


def scale_up_options(state: ClusterState, candidate: Candidate) -> list[ScaleUpOption]:
    """Return, for each pool whose new node the pod could use, whether the pool can add such a node."""
    # No pool grows for a DaemonSet, and a pod that names its node can use no other.
    is_tied = candidate.workload.is_agent or (candidate.template.shape.node_name and state.initial.nodes)
    options = []
    situation = Situation(is_daemon=candidate.is_daemon_set)
    for pool in state.pools if is_tied else pools_to_ask(state):
        # A DaemonSet is still compared with a pool that has no node in the input, because it will run there.
        will_run_there = candidate.is_daemon_set and pool.runs_daemons and not state.initial.nodes_by_pool[pool.name]
        if not is_tied or will_run_there:
            options.append(ScaleUpOption(pool, can_add_node(state, candidate.template, pool, situation)))
    return options


def autoscaler_outlook(
    state: ClusterState, candidate: Candidate, options: list[ScaleUpOption], suitable_nodes: NodeSet
) -> str:
    """Say whether an autoscaler can help a pod that no existing node accepts.

    `suitable_nodes` has the nodes whose labels and permanent taints allow the pod.
    """
    if candidate.workload.is_agent or candidate.template.shape.node_name:
        return "The autoscaler cannot help, because the pod can run only on its own node."
    helpful_pools = [option.pool.name for option in options if option.scale_up.answer is Answer.YES]
    if helpful_pools:
        return f"The autoscaler can help: the pod fits on a new node of {named('pool', helpful_pools)}."
    for option in options:
        if option.scale_up.growth.answer is Answer.YES and option.scale_up.answer is Answer.UNKNOWN:
            return f"The autoscaler may help, but this is not certain: {option.scale_up.cause}."
    for option in options:
        if option.scale_up.growth.answer is Answer.UNKNOWN and option.scale_up.answer is Answer.UNKNOWN:
            return f"The autoscaler may help, but this is not certain: {option.scale_up.growth.cause}."
    # A pool that is known only from its nodes may also be able to grow.
    declared = {pool.name for pool in (*state.cluster.pools, *pools_to_ask(state))}
    for name, nodes in state.initial.nodes_by_pool.items():
        if name in declared or not nodes & suitable_nodes:
            continue
        fit = can_add_node(state, candidate.template, name).fit
        if not fit.blockers:
            verb = "may" if fit.unknowns else "would"
            example = state.initial.index.first(nodes)
            pool = f"the same pool as {example.name}" if has_made_up_pool(state, example) else f"pool {name}"
            return f"The pod {verb} fit on a new node of {pool}. {_why_growth_is_unknown(state)}"
    for option in options:
        if not option.scale_up.fit.blockers:
            return f"The autoscaler cannot help. The pod would fit on a new node, but {option.scale_up.growth.cause}."
    return "The autoscaler cannot help. The pod would not fit on a new node of any pool in the input."


def has_made_up_pool(state: ClusterState, node: Node) -> bool:
    """Return whether the node's pool name was made from its taints, such as "untainted" or "dedicated=edge"."""
    return node.pool == pool_from_taints(state.classes.dedicated(node.taints))


def _why_growth_is_unknown(state: ClusterState) -> str:
    """Say that the input does not show whether a pool can grow, and name a status ConfigMap that was ignored."""
    message = "The input does not show whether that pool can grow."
    for namespace, name in state.cluster.autoscaler_statuses:
        if namespace not in STATUS_NAMESPACES:
            trusted = join_words(STATUS_NAMESPACES, "or")
            return f"{message} ConfigMap {namespace}/{name} is ignored, because it is not in namespace {trusted}."
    return message
