"""Answers "why will this node not go away?", by the rules of the autoscaler that owns the node.

`commands.common.removal_obstacles` finds the pods that hold the node. This module adds what the node's own annotations
and its pool contribute, and whether the pods have anywhere else to run.
"""

import shlex
from collections import defaultdict
from collections.abc import Iterator

from msgspec import Struct

from taintwise.commands.common.removal_obstacles import (
    KARPENTER_TAINT,
    ObstacleKind,
    RemovalObstacle,
    active_pods,
    belongs_to_node,
    cluster_autoscaler_obstacles,
    declared_pool,
    drain_obstacles,
    is_evicted_by_karpenter,
    is_expendable,
    is_karpenter_node,
    karpenter_deadline_text,
    karpenter_obstacles,
    old_system_pods,
)
from taintwise.model.nodes import Node
from taintwise.model.origins import OriginKind
from taintwise.model.pools import Autoscaler, Pool
from taintwise.model.text import join_words, named, plural
from taintwise.model.units import timestamp
from taintwise.model.workloads import Pod
from taintwise.reconcile.eviction.destinations import Destinations
from taintwise.reconcile.reasons import Reason, ReasonCode
from taintwise.reconcile.rules import ActivePolicy, Mode
from taintwise.scheduling.do_not_disrupt import DO_NOT_DISRUPT
from taintwise.scheduling.node_states import BEING_REMOVED
from taintwise.state.cluster import ClusterState

_SCALE_DOWN_DISABLED = "cluster-autoscaler.kubernetes.io/scale-down-disabled"
_CLUSTER_AUTOSCALER_TAINTS = (BEING_REMOVED["cluster-autoscaler"].key, "DeletionCandidateOfClusterAutoscaler")
_UTILIZATION_THRESHOLD = 0.5  # the default of --scale-down-utilization-threshold, and of its twin for GPUs
_GPU = "nvidia.com/gpu"


class NodeRemoval(Struct, frozen=True, kw_only=True):
    """What keeps a node from being drained or removed.

    Attributes:
        autoscaler: "karpenter", "cluster-autoscaler" or "none". None if the input does not show who owns the node.
        summary: Who would remove the node, and whether anything holds the node.
        obstacles: Each thing that holds the node, with a remedy.
        notes: Other facts about the removal, and what was not checked.
    """

    autoscaler: str | None
    summary: str
    obstacles: tuple[RemovalObstacle, ...] = ()
    notes: tuple[str, ...] = ()


def explain_removal(state: ClusterState, node: Node) -> NodeRemoval:
    """Return what keeps the node from being drained or removed. Pods of every namespace count."""
    pool = declared_pool(state, node)
    autoscaler = _owner_of(node, pool)
    notes: list[str] = []
    if autoscaler is Autoscaler.KARPENTER:
        obstacles = [*_karpenter_node_obstacles(state, node, pool), *karpenter_obstacles(state, node)]
        notes += _karpenter_notes(state, node, pool)
    elif autoscaler is Autoscaler.NONE or node.deleted is not None:
        obstacles = drain_obstacles(state, node)
    else:
        obstacles = [*_cluster_autoscaler_node_obstacles(state, node, pool), *cluster_autoscaler_obstacles(state, node)]
        notes += _cluster_autoscaler_notes(state, node, pool)

    if node.deleted is not None:
        # The node has been chosen already, so only what stops the drain still matters.
        obstacles = [obstacle for obstacle in obstacles if obstacle.stops_drain]
        if node.finalizers:
            notes.append(f"The Node object stays until its {named('finalizer', node.finalizers)} can be removed.")
    else:
        homeless, unchecked = _check_destinations(state, node, pool, autoscaler)
        obstacles += homeless
        notes += unchecked
    if not state.cluster.pods:
        notes.append(
            "The input has no pods, so no pod was checked. Add the output of: kubectl get nodes,pods,pdb -A -o yaml"
        )
    return NodeRemoval(
        autoscaler=None if autoscaler is None else str(autoscaler),
        summary=_summary(node, autoscaler, len(obstacles)),
        obstacles=tuple(obstacles),
        notes=tuple(notes),
    )


def _owner_of(node: Node, pool: Pool | None) -> Autoscaler | None:
    """Return the autoscaler that manages the node, or None if the input does not show that."""
    if is_karpenter_node(node):
        return Autoscaler.KARPENTER
    if any(taint.key in _CLUSTER_AUTOSCALER_TAINTS for taint in node.taints):
        return Autoscaler.CLUSTER_AUTOSCALER
    return pool.autoscaler if pool else None


def _summary(node: Node, autoscaler: Autoscaler | None, obstacle_count: int) -> str:
    """Return sentences that say what manages the node (or since when it is deleting), and how many obstacles exist."""
    if node.deleted is not None:
        owner = f"The node has been Terminating since {timestamp(node.deleted)}."
    elif autoscaler is None:
        owner = (
            "The input does not show an autoscaler for this node, so the node was checked against "
            "cluster-autoscaler's rules."
        )
    elif autoscaler is Autoscaler.NONE:
        owner = f"Pool {node.pool} has no autoscaler, so the node stays until someone drains and removes the node."
    else:
        owner = f"{'Karpenter' if autoscaler is Autoscaler.KARPENTER else autoscaler} manages this node."
    if not obstacle_count:
        return f"{owner} No obstacle was found in the input."
    return f"{owner} The input shows {plural(obstacle_count, 'obstacle')}."


def _annotated_node_obstacle(kind: ObstacleKind, node: Node, key: str, effect: str) -> RemovalObstacle:
    """Return the obstacle for a node annotation that blocks removal, with the command that removes the annotation."""
    command = shlex.join(["kubectl", "annotate", "node", node.name, f"{key}-"])
    return RemovalObstacle(
        kind, f'The node has the annotation {key}: "true", so {effect}.', f"Remove the annotation: {command}"
    )


def _karpenter_node_obstacles(state: ClusterState, node: Node, pool: Pool | None) -> Iterator[RemovalObstacle]:
    """Yield what the node and its NodePool do to keep Karpenter from disrupting the node."""
    if node.annotations.get(DO_NOT_DISRUPT) == "true":
        effect = "Karpenter neither consolidates the node nor replaces it for drift"
        yield _annotated_node_obstacle(ObstacleKind.DO_NOT_DISRUPT, node, DO_NOT_DISRUPT, effect)
    if "karpenter.sh/registered" in node.labels and node.labels.get("karpenter.sh/initialized") != "true":
        yield RemovalObstacle(
            ObstacleKind.NOT_INITIALIZED,
            "The node lacks the label karpenter.sh/initialized, and Karpenter disrupts only initialized nodes.",
            "Look for a startup taint that was never removed, or a resource such as a GPU that the node does not "
            "advertise: kubectl describe nodeclaims",
        )
    if pool is None or pool.disruption is None:
        return
    for budget in pool.disruption.zero_budgets:
        message = (
            f"A disruption budget of NodePool {pool.name} allows 0 nodes to be disrupted for "
            f"{named('reason', budget.reasons)}."
        )
        remedy = "Raise `nodes` in spec.disruption.budgets."
        if budget.schedule:
            message += f' The budget applies only for {budget.duration} after each "{budget.schedule}" (UTC).'
            remedy = "If that period is active now, wait until it ends, or change spec.disruption.budgets."
        yield RemovalObstacle(ObstacleKind.POOL_BUDGET, message, remedy)

    has_pods_to_move = not all(map(belongs_to_node, active_pods(state, node)))
    if pool.min_size:
        if len(state.members(pool.name)) <= pool.min_size:
            message = f"NodePool {pool.name} has replicas: {pool.min_size}, so Karpenter keeps that many nodes."
            yield RemovalObstacle(ObstacleKind.POOL_MINIMUM, message, "Lower spec.replicas.")
    elif pool.disruption.never_consolidates:
        message = f"NodePool {pool.name} has consolidateAfter: Never, so Karpenter keeps even an empty node."
        yield RemovalObstacle(ObstacleKind.CONSOLIDATION_OFF, message, "Set consolidateAfter to a time, such as 5m.")
    elif pool.disruption.consolidates_only_empty and has_pods_to_move:
        message = f"NodePool {pool.name} has consolidationPolicy: WhenEmpty, and the node is not empty."
        yield RemovalObstacle(
            ObstacleKind.CONSOLIDATION_OFF, message, "Set consolidationPolicy to WhenEmptyOrUnderutilized."
        )


def _karpenter_notes(state: ClusterState, node: Node, pool: Pool | None) -> Iterator[str]:
    """Yield notes on how Karpenter would remove the node, and on what was not checked."""
    pods = active_pods(state, node)
    not_evicted = [pod.key for pod in pods if not (belongs_to_node(pod) or is_evicted_by_karpenter(pod))]
    if not_evicted:
        yield (
            f"Karpenter does not evict a pod that tolerates {KARPENTER_TAINT}. Karpenter will remove the node while "
            f"it still runs {named('pod', not_evicted)}, and no PodDisruptionBudget prevents that."
        )
    if node.annotations.get(DO_NOT_DISRUPT, "true") not in ("true", "false"):
        yield f'The node\'s annotation {DO_NOT_DISRUPT} has no effect. On a node, only the value "true" counts.'
    if pool is None:
        yield (
            f"NodePool {node.pool} is not in the input, so its disruption settings were not checked. Add the output "
            "of: kubectl get nodepools -o yaml"
        )
    elif deadline := karpenter_deadline_text(state, node):
        yield deadline
    if node.deleted is None:
        yield (
            "Not checked: prices, the consolidateAfter delay, and whether other nodes have used up the NodePool's "
            "disruption budgets."
        )
    else:
        yield "Not checked: volumes that are still attached, and whether the cloud has terminated the machine."


def _shows_other_nodes(state: ClusterState) -> bool:
    """Return whether the input seems to list all nodes: it has several nodes, or comes from a live cluster."""
    nodes = state.initial.nodes
    return len(nodes) > 1 or nodes[0].origin.kind is OriginKind.LIVE


def _cluster_autoscaler_node_obstacles(state: ClusterState, node: Node, pool: Pool | None) -> Iterator[RemovalObstacle]:
    """Yield what the node and its group do to keep cluster-autoscaler from removing the node."""
    if node.annotations.get(_SCALE_DOWN_DISABLED) == "true":
        effect = "cluster-autoscaler never removes the node"
        yield _annotated_node_obstacle(ObstacleKind.SCALE_DOWN_DISABLED, node, _SCALE_DOWN_DISABLED, effect)
    size = len(state.members(node.pool))
    if pool and pool.min_size and size <= pool.min_size and _shows_other_nodes(state):
        message = f"Pool {pool.name} has {plural(size, 'node')}, and its minimum size is {pool.min_size}."
        yield RemovalObstacle(ObstacleKind.POOL_MINIMUM, message, "Lower the pool's minimum size.")

    allocatable = node.allocatable
    if not allocatable:
        return
    shares = {}
    # For a node with GPUs, cluster-autoscaler looks at nothing but the GPUs.
    for resource in (_GPU,) if allocatable.get(_GPU) else ("cpu", "memory"):
        requested = sum(pod.template.shape.requests.get(resource, 0) for pod in active_pods(state, node))
        shares[resource] = requested / allocatable[resource] if allocatable.get(resource) else 0
    resource = max(shares, key=shares.__getitem__)
    if shares[resource] >= _UTILIZATION_THRESHOLD:
        yield RemovalObstacle(
            ObstacleKind.UTILIZATION,
            f"The pods request {shares[resource]:.0%} of the node's {resource}. By default, cluster-autoscaler "
            f"removes only a node that is below {_UTILIZATION_THRESHOLD:.0%}.",
            "Lower the pods' requests, or raise cluster-autoscaler's utilization threshold.",
        )


def _cluster_autoscaler_notes(state: ClusterState, node: Node, pool: Pool | None) -> Iterator[str]:
    """Yield notes on kube-system pods that have no PodDisruptionBudget, and on what was not checked."""
    if keys := old_system_pods(state, node):
        yield (
            f"No PodDisruptionBudget covers {named('pod', keys)}. Recent versions of cluster-autoscaler evict such a "
            "kube-system pod once it is an hour old. With an older version, add a PodDisruptionBudget."
        )
    unchecked = ["cluster-autoscaler's flags (the defaults are assumed)", "its delays before a scale-down"]
    if pool is None or pool.min_size is None or not _shows_other_nodes(state):
        unchecked.append("the pool's minimum size")
    yield f"Not checked: {join_words(unchecked)}."


def _check_destinations(
    state: ClusterState, node: Node, pool: Pool | None, autoscaler: Autoscaler | None
) -> tuple[list[RemovalObstacle], list[str]]:
    """Return obstacles for the pods that have nowhere else to run, and notes for the pods where that is unknown."""
    is_karpenter = autoscaler is Autoscaler.KARPENTER
    pods = [pod for pod in active_pods(state, node) if not belongs_to_node(pod)]
    if autoscaler in (Autoscaler.CLUSTER_AUTOSCALER, None):
        pods = [pod for pod in pods if not is_expendable(pod)]
    if pods and not _shows_other_nodes(state):
        return [], ["The input has no other node, so taintwise did not check whether the pods can run anywhere else."]

    homeless: defaultdict[str, list[str]] = defaultdict(list)
    unknown: defaultdict[str, list[str]] = defaultdict(list)
    need_new_node = []
    for pod, destination in _destinations(state, pods):
        if isinstance(destination, Node):
            continue
        if isinstance(destination, Pool) and is_karpenter:
            need_new_node.append(pod.key)
        elif isinstance(destination, Pool):
            cause = f"a new node of pool {destination.name} is needed, but a scale-down adds no node"
            homeless[cause].append(pod.key)
        elif destination.code is ReasonCode.FIT_UNKNOWN:
            unknown[_detail(destination)].append(pod.key)
        elif is_karpenter and pool is None:
            unknown["no other node has room, and the NodePool is not in the input"].append(pod.key)
        else:
            homeless[_detail(destination)].append(pod.key)

    obstacles = []
    for reason, keys in homeless.items():
        namespace, _, name = keys[0].partition("/")
        message = (
            f"If all the pods leave this node, {named('pod', keys)} cannot be scheduled on another node ({reason})."
        )
        remedy = f"Make room on another node. For the details: taintwise explain pod/{name} -n {namespace}"
        obstacles.append(RemovalObstacle(ObstacleKind.NOWHERE_TO_GO, message, remedy, tuple(keys)))
    notes = [f"It is not known where {named('pod', keys)} would run ({reason})." for reason, keys in unknown.items()]
    if need_new_node:
        notes.append(
            f"A new node is needed for {named('pod', need_new_node)}. So Karpenter consolidates this node only if the "
            "new node is cheaper."
        )
    return obstacles, notes


def _detail(reason: Reason) -> str:
    """Return the cause inside a reason, without the reason's opening words about a replacement pod."""
    return str(reason.subjects[0]) if reason.subjects else str(reason)


def _destinations(state: ClusterState, pods: list[Pod]) -> list[tuple[Pod, Node | Pool | Reason]]:
    """Return each pod with where it could move: a node, a pool that would add a node, or the reason why none is found.

    The largest pods are placed first. A pod that is placed on a node takes up room that the later pods cannot use. The
    cluster state is restored afterwards.
    """

    def size(pod: Pod) -> tuple[int, int]:
        """Return the pod's CPU request and memory request, as a sort key."""
        requests = pod.template.shape.requests
        return requests.get("cpu", 0), requests.get("memory", 0)

    if not pods:
        return []
    finder = Destinations(state, ActivePolicy(state, state.policy, Mode()))
    scheduler = state.scheduler_with_pods
    found = []
    with scheduler.trial():
        for pod in pods:
            scheduler.unbind(pod.template, pod.node, pod.terminating)
        for pod in sorted(pods, key=size, reverse=True):
            # The pod is off its node already, so `find` must not take the pod off again.
            destination = finder.find(pod, is_beside=True)
            if isinstance(destination, Node):
                scheduler.bind(pod.template, destination.name)
            found.append((pod, destination))
    return found
