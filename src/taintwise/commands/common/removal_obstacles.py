"""Finds the pods that keep a node from being drained or removed. `check` and `explain node/NAME` both report these.

Each autoscaler has its own rules. Karpenter's are in `pkg/utils/pod/scheduling.go` and `pkg/utils/pdb` of its source,
and cluster-autoscaler's are in `simulator/drainability/rules`. cluster-autoscaler's flags are not in the input, so
their defaults are assumed.
"""

from collections import defaultdict
from enum import StrEnum

from msgspec import Struct

from taintwise.catalog.providers import KARPENTER_POOL_LABEL
from taintwise.commands.common.stuck_pods import time_of_input
from taintwise.model.cluster import PodDisruptionBudget
from taintwise.model.nodes import Node
from taintwise.model.pools import Autoscaler, Pool
from taintwise.model.text import join_words, named
from taintwise.model.units import timestamp
from taintwise.model.workloads import SAFE_LOCAL_VOLUMES_ANNOTATION, Pod, Workload
from taintwise.scheduling.do_not_disrupt import DO_NOT_DISRUPT, protection_ends_at, protection_period
from taintwise.scheduling.filters.pool import Answer
from taintwise.scheduling.node_index import NodeSet
from taintwise.scheduling.node_states import BEING_REMOVED
from taintwise.scheduling.tolerations import tolerates
from taintwise.state.cluster import ClusterState
from taintwise.state.placement import placement_of

SAFE_TO_EVICT = "cluster-autoscaler.kubernetes.io/safe-to-evict"
KARPENTER_TAINT = BEING_REMOVED["Karpenter"]
_DAEMON_ANNOTATION = "cluster-autoscaler.kubernetes.io/daemonset-pod"
_REPLICATED_KINDS = ("ReplicaSet", "ReplicationController", "StatefulSet", "Job")
_SYSTEM_POD_TIMEOUT = 3600  # the default of --blocking-system-pod-distruption-timeout
_MARK_AS_SAFE = f'annotate the pod with {SAFE_TO_EVICT}: "true".'


class ObstacleKind(StrEnum):
    """What keeps a node from being drained or removed.

    Attributes:
        BUDGET: A PodDisruptionBudget allows no eviction.
        DO_NOT_DISRUPT: A pod or the node has the annotation karpenter.sh/do-not-disrupt.
        NOT_SAFE_TO_EVICT: A pod has cluster-autoscaler's annotation `safe-to-evict: "false"`.
        SCALE_DOWN_DISABLED: The node has cluster-autoscaler's annotation `scale-down-disabled: "true"`.
        LOCAL_STORAGE: A pod keeps data on the node's disk.
        SYSTEM_POD: A pod in kube-system has no PodDisruptionBudget.
        NO_OWNER: A pod has no controller, or a controller that cluster-autoscaler does not know.
        NOWHERE_TO_GO: No other node takes a pod.
        UTILIZATION: The pods request too much of the node for cluster-autoscaler to remove the node.
        POOL_MINIMUM: The pool is at its minimum size.
        POOL_BUDGET: A disruption budget of the NodePool allows 0 nodes.
        CONSOLIDATION_OFF: The NodePool does not consolidate this node.
        NOT_INITIALIZED: Karpenter has not finished starting the node.
    """

    BUDGET = "pod-disruption-budget"
    DO_NOT_DISRUPT = "do-not-disrupt"
    NOT_SAFE_TO_EVICT = "not-safe-to-evict"
    SCALE_DOWN_DISABLED = "scale-down-disabled"
    LOCAL_STORAGE = "local-storage"
    SYSTEM_POD = "system-pod"
    NO_OWNER = "no-owner"
    NOWHERE_TO_GO = "nowhere-to-go"
    UTILIZATION = "utilization"
    POOL_MINIMUM = "pool-minimum"
    POOL_BUDGET = "pool-budget"
    CONSOLIDATION_OFF = "consolidation-off"
    NOT_INITIALIZED = "not-initialized"


class RemovalObstacle(Struct, frozen=True):
    """One thing that keeps a node from being drained or removed.

    Attributes:
        kind: The kind of obstacle.
        message: What holds the node, in full sentences.
        remedy: What to do.
        pods: The pods that hold the node, as namespace/name. Empty if the node or its pool is the cause.
        stops_drain: Whether the obstacle also stops a drain that has begun. Other obstacles only keep an autoscaler
            from choosing the node.
    """

    kind: ObstacleKind
    message: str
    remedy: str
    pods: tuple[str, ...] = ()
    stops_drain: bool = False


def is_karpenter_node(node: Node) -> bool:
    """Return whether Karpenter created the node."""
    return KARPENTER_POOL_LABEL in node.labels or "karpenter.sh/provisioner-name" in node.labels


def declared_pool(state: ClusterState, node: Node) -> Pool | None:
    """Return the definition of the node's pool, or None if the input has no such definition."""
    for pool in state.cluster.pools:
        if pool.name == node.pool and (pool.autoscaler is Autoscaler.KARPENTER) == is_karpenter_node(node):
            return pool
    return None


def karpenter_skips_eviction(state: ClusterState, workload: Workload) -> bool:
    """Return whether Karpenter might delete a node without evicting the workload's pods first.

    That happens if the pods tolerate Karpenter's disruption taint, and can run on a node that Karpenter manages.
    """
    if not tolerates(state.admitted(workload).shape.tolerations, KARPENTER_TAINT):
        return False
    if not state.has_nodes:
        return state.cached(_installs_karpenter)
    placement = placement_of(state, workload)
    pools = placement.pools_answering(Answer.YES, Answer.UNKNOWN)
    if any(pool.autoscaler is Autoscaler.KARPENTER for pool in pools):
        return True
    return bool(placement.nodes & state.cached(_karpenter_nodes))


def _installs_karpenter(state: ClusterState) -> bool:
    """Return whether Karpenter itself is one of the input's workloads."""
    names = (workload.template.labels.get("app.kubernetes.io/name") for workload in state.cluster.workloads)
    return "karpenter" in names


def _karpenter_nodes(state: ClusterState) -> NodeSet:
    return state.initial.index.named(*(node.name for node in state.initial.nodes if is_karpenter_node(node)))


def active_pods(state: ClusterState, node: Node) -> list[Pod]:
    """Return the node's pods that have neither finished nor been deleted, in every namespace."""
    return [pod for _, pod in state.initial.pods_by_node.get(node.name, ()) if not pod.terminating]


def is_evicted_by_karpenter(pod: Pod) -> bool:
    """Return whether Karpenter evicts the pod before it deletes the node. Other pods just stop with the node."""
    return not (pod.is_static or tolerates(pod.template.shape.tolerations, KARPENTER_TAINT))


def belongs_to_node(pod: Pod) -> bool:
    """Return whether the pod is a static pod or a DaemonSet's pod, which needs no other node."""
    return pod.is_static or pod.is_daemon


def drain_obstacles(state: ClusterState, node: Node) -> list[RemovalObstacle]:
    """Return an obstacle for each PodDisruptionBudget that stops a drain of the node through the Eviction API."""
    pods = [pod for pod in active_pods(state, node) if not belongs_to_node(pod)]
    return _budget_obstacles(state, pods, for_autoscaler=False)


def karpenter_obstacles(state: ClusterState, node: Node) -> list[RemovalObstacle]:
    """Return the pods' `do-not-disrupt` annotations and PodDisruptionBudgets that keep Karpenter from the node.

    Each obstacle keeps Karpenter from choosing the node for disruption. Those with `stops_drain` also stop a drain.
    """
    now = state.cached(time_of_input)
    protected: defaultdict[tuple[str, bool], list[str]] = defaultdict(list)
    evictable = []
    for pod in active_pods(state, node):
        if protection := _do_not_disrupt_text(pod, now):
            protected[protection, is_evicted_by_karpenter(pod)].append(pod.key)
        if is_evicted_by_karpenter(pod):
            evictable.append(pod)
    obstacles = []
    for (protection, stops_drain), keys in protected.items():
        effect = "does not evict" if stops_drain else "does not disrupt a node that has"
        message = f"Karpenter {effect} {named('pod', keys)}, because of the annotation {protection}."
        namespace, _, name = keys[0].partition("/")
        remedy = (
            "Wait for the pod to finish, or remove the annotation: "
            f"kubectl annotate pod {name} -n {namespace} {DO_NOT_DISRUPT}-"
        )
        obstacles.append(RemovalObstacle(ObstacleKind.DO_NOT_DISRUPT, message, remedy, tuple(keys), stops_drain))
    return obstacles + _budget_obstacles(state, evictable, for_autoscaler=True)


def _do_not_disrupt_text(pod: Pod, now: float | None) -> str:
    """Describe the pod's do-not-disrupt annotation. Return "" if the annotation is absent, invalid or has run out."""
    value = pod.annotations.get(DO_NOT_DISRUPT, "")
    text = f'{DO_NOT_DISRUPT}: "{value}"'
    if value == "true":
        return text
    if protection_period(pod) is None:
        return ""
    end = protection_ends_at(pod)
    if end is None:
        return f"{text}, which counts from the pod's start"
    if now is not None and now >= end:
        return ""
    return f"{text}, which lasts until {timestamp(end)}"


def cluster_autoscaler_obstacles(state: ClusterState, node: Node) -> list[RemovalObstacle]:
    """Return an obstacle for each reason why the node's pods keep cluster-autoscaler from removing the node."""
    pods_by_kind: defaultdict[ObstacleKind, list[str]] = defaultdict(list)
    marked_safe = []
    others = []
    for pod in _pods_moved_by_cluster_autoscaler(state, node):
        if pod.annotations.get(SAFE_TO_EVICT) == "true":
            marked_safe.append(pod)
            continue
        others.append(pod)
        for kind in _why_pod_is_not_moved(state, pod):
            pods_by_kind[kind].append(pod.key)
    obstacles = []
    for kind, keys in pods_by_kind.items():
        reason, remedy = _REASONS_AND_REMEDIES[kind]
        message = f"cluster-autoscaler does not evict {reason}: {join_words(keys)}."
        obstacles.append(RemovalObstacle(kind, message, remedy, tuple(keys)))
    # cluster-autoscaler does not look at the budget of a pod that is marked as safe, but the Eviction API still does.
    marked_safe = [pod for pod in marked_safe if _is_eviction_refused(state, pod)]
    return obstacles + _budget_obstacles(state, others + marked_safe, for_autoscaler=True)


_REASONS_AND_REMEDIES = {
    ObstacleKind.NO_OWNER: (
        "a pod that has no ReplicaSet, ReplicationController, StatefulSet or Job as its owner",
        f"Run the pod from a Deployment or a Job. If the pod may be lost, or an operator replaces it, {_MARK_AS_SAFE}",
    ),
    ObstacleKind.SYSTEM_POD: (
        "a pod in kube-system that has no PodDisruptionBudget (recent versions evict such a pod after an hour)",
        "Give the pod a PodDisruptionBudget that allows an eviction, such as maxUnavailable: 1.",
    ),
    ObstacleKind.NOT_SAFE_TO_EVICT: (
        f'a pod with the annotation {SAFE_TO_EVICT}: "false"',
        "Wait for the pod to finish, or remove the annotation from the pod and from its template.",
    ),
    ObstacleKind.LOCAL_STORAGE: (
        "a pod with a hostPath volume, or with an emptyDir that is not in memory",
        f"If the data may be lost, name the volumes in the pod's annotation {SAFE_LOCAL_VOLUMES_ANNOTATION}.",
    ),
}


def _pods_moved_by_cluster_autoscaler(state: ClusterState, node: Node) -> list[Pod]:
    """Return the node's pods that cluster-autoscaler must find room for before it removes the node.

    Pods that belong to the node, pods that are annotated as DaemonSet pods, and expendable pods are left out.
    """
    pods = []
    for pod in active_pods(state, node):
        is_daemon = pod.annotations.get(_DAEMON_ANNOTATION) == "true"
        if not (belongs_to_node(pod) or is_daemon or is_expendable(pod)):
            pods.append(pod)
    return pods


def is_expendable(pod: Pod) -> bool:
    """Return whether cluster-autoscaler ignores the pod, by the default of --expendable-pods-priority-cutoff."""
    return (pod.template.shape.priority or 0) < -10


def old_system_pods(state: ClusterState, node: Node) -> list[str]:
    """Return the kube-system pods, as namespace/name, that block a scale-down only in older cluster-autoscalers.

    These pods have no PodDisruptionBudget and are over an hour old.
    """
    keys = []
    for pod in _pods_moved_by_cluster_autoscaler(state, node):
        is_marked_safe = pod.annotations.get(SAFE_TO_EVICT) == "true"
        if not is_marked_safe and _is_system_pod_without_budget(state, pod) and _is_past_system_timeout(state, pod):
            keys.append(pod.key)
    return keys


def _why_pod_is_not_moved(state: ClusterState, pod: Pod) -> list[ObstacleKind]:
    """Return every rule of cluster-autoscaler that blocks the pod, in the order in which the rules are applied."""
    kinds = []
    if pod.owner is None or pod.owner.kind not in _REPLICATED_KINDS:
        kinds.append(ObstacleKind.NO_OWNER)
    if _is_system_pod_without_budget(state, pod):
        if _is_past_system_timeout(state, pod):
            return kinds  # cluster-autoscaler then applies none of its later rules
        kinds.append(ObstacleKind.SYSTEM_POD)
    if pod.annotations.get(SAFE_TO_EVICT) == "false":
        kinds.append(ObstacleKind.NOT_SAFE_TO_EVICT)
    if pod.template.shape.has_data_on_node and not _are_local_volumes_marked_safe(pod):
        kinds.append(ObstacleKind.LOCAL_STORAGE)
    return kinds


def _is_system_pod_without_budget(state: ClusterState, pod: Pod) -> bool:
    return pod.template.namespace == "kube-system" and not state.initial.budgets.covering(pod.template)


def _is_past_system_timeout(state: ClusterState, pod: Pod) -> bool:
    """Return whether the pod is over an hour old. cluster-autoscaler then evicts even a kube-system pod."""
    now = state.cached(time_of_input)
    return now is not None and pod.created is not None and now > pod.created + _SYSTEM_POD_TIMEOUT


def _are_local_volumes_marked_safe(pod: Pod) -> bool:
    """Return whether cluster-autoscaler's safe-to-evict annotation for volumes names every local volume of the pod."""
    annotation = pod.annotations.get(SAFE_LOCAL_VOLUMES_ANNOTATION)
    if not annotation:
        return False
    safe_names = annotation.split(",")
    # A snapshot has no volume names. The annotation must then at least name enough volumes.
    if not all(pod.local_volumes):
        return len(safe_names) >= len(pod.local_volumes)
    return all(name in safe_names for name in pod.local_volumes)


def _is_ready(pod: Pod) -> bool:
    return pod.ready or not pod.phase  # a pod from a manifest has no status


def _is_eviction_refused(state: ClusterState, pod: Pod) -> bool:
    """Return whether the Eviction API refuses the pod now. The API does not ask the budget about a Pending pod."""
    return pod.phase != "Pending" and bool(state.initial.budgets.refusal(pod.template, _is_ready(pod), {}))


def _budget_obstacles(state: ClusterState, pods: list[Pod], *, for_autoscaler: bool) -> list[RemovalObstacle]:
    """Return an obstacle for each PodDisruptionBudget that blocks the eviction of some of these pods.

    `for_autoscaler` applies an autoscaler's test, which is stricter than the Eviction API: before an autoscaler chooses
    a node, it wants a budget to allow a disruption even for a pod that is not Ready.
    """
    budgets = state.initial.budgets
    blocked: defaultdict[tuple[PodDisruptionBudget, ...], list[Pod]] = defaultdict(list)
    for pod in pods:
        covering = budgets.covering(pod.template)
        if not covering:
            continue
        is_used_up = budgets.allowed(covering[0], {}) == 0
        # Of the two autoscalers, only Karpenter reads `unhealthyPodEvictionPolicy`.
        is_exempt = covering[0].always_allows_unhealthy and not _is_ready(pod) and _is_on_karpenter_node(state, pod)
        if _is_eviction_refused(state, pod) or (for_autoscaler and is_used_up and not is_exempt):
            blocked[covering].append(pod)

    obstacles = []
    for covering, covered in blocked.items():
        keys = tuple(pod.key for pod in covered)
        names = named("PodDisruptionBudget", sorted(f"{budget.namespace}/{budget.name}" for budget in covering))
        if len(covering) > 1:
            message = f"{names} all cover {named('pod', keys)}. The Eviction API cannot evict such a pod."
            remedy = "Narrow the selectors, so that only one PodDisruptionBudget covers each pod."
        else:
            message = f"{names} allows 0 disruptions, and covers {named('pod', keys)}."
            remedy = _budget_remedy(state, covering[0])
        stops_drain = any(_is_eviction_refused(state, pod) for pod in covered)
        obstacles.append(RemovalObstacle(ObstacleKind.BUDGET, message, remedy, keys, stops_drain))
    return obstacles


def _is_on_karpenter_node(state: ClusterState, pod: Pod) -> bool:
    return is_karpenter_node(state.nodes[pod.node])


def _budget_remedy(state: ClusterState, budget: PodDisruptionBudget) -> str:
    """Return what would make the budget allow an eviction: repairing its unready pods, or else changing the budget."""
    unready = []
    for pod in state.cluster.pods:
        is_candidate = pod.template.namespace == budget.namespace and not (pod.is_finished or _is_ready(pod))
        if is_candidate and budget in state.initial.budgets.covering(pod.template):
            unready.append(pod.key)
    if state.initial.budgets.allowed(budget, {budget: len(unready)}):
        return f"The PodDisruptionBudget allows an eviction again when these pods are Ready: {join_words(unready)}."
    if budget.min_available is not None and not budget.min_available.is_percent:
        return "Run one more replica, or change the PodDisruptionBudget to maxUnavailable: 1."
    return "Change the PodDisruptionBudget so that it allows an eviction, for example to maxUnavailable: 1."


def karpenter_deadline_text(state: ClusterState, node: Node) -> str:
    """Say how long Karpenter's drain of the node waits for pods, or return "" if the NodePool is not in the input."""
    pool = declared_pool(state, node)
    if pool is None or pool.disruption is None:
        return ""
    period = pool.disruption.termination_grace_period
    if not period:
        return f"NodePool {pool.name} has no terminationGracePeriod, so a drain waits forever for a blocked pod."
    return (
        f"NodePool {pool.name} has terminationGracePeriod: {period}. When a node's deletion has lasted that long, "
        "Karpenter removes the node even if a pod blocks the drain. Nor can a pod stop the replacement of a drifted "
        "node."
    )
