"""Choose pods exactly as descheduler does, for the profiles of a policy that was imported from descheduler.

The quirks of descheduler are kept on purpose, so that an imported policy evicts the same pods.
"""

from taintwise.model.nodes import Node
from taintwise.model.policy_nodes import Profile, Protection
from taintwise.model.shapes import PodTerm
from taintwise.model.taints import NO_SCHEDULE, PREFER_NO_SCHEDULE, Taint
from taintwise.model.workloads import Pod
from taintwise.reconcile.eviction.filters import PREFER_NO_EVICTION
from taintwise.scheduling.filters.node import node_refusals
from taintwise.scheduling.node_usage import POD_SLOTS
from taintwise.state.cluster import ClusterState
from taintwise.state.taint_classes import is_listed

ALWAYS_EVICT = "descheduler.alpha.kubernetes.io/evict"
_SOURCE = "kubernetes.io/config.source"


def profile_taints(profile: Profile, node: Node) -> list[Taint]:
    """Return the node's taints that the profile evicts for. descheduler looks only at Ready nodes."""
    if not node.is_ready:
        return []
    effects = (NO_SCHEDULE, PREFER_NO_SCHEDULE) if profile.include_prefer_no_schedule else (NO_SCHEDULE,)
    return [
        taint
        for taint in node.taints
        if taint.effect in effects
        and not is_listed(taint, profile.excluded_taints)
        and (profile.included_taints is None or is_listed(taint, profile.included_taints))
    ]


def left_alone_because(profile: Profile, pod: Pod, state: ClusterState, now: float) -> str:
    """Return why the profile would not evict the pod, or an empty string if it would."""
    namespace = pod.template.namespace
    is_included = not profile.namespaces or namespace in profile.namespaces
    if namespace in profile.excluded_namespaces or not is_included:
        return f"profile {profile.name} does not cover namespace {namespace}"
    if not profile.labels.matches(pod.template.labels):
        return f"the pod's labels do not match {profile.labels}"
    if ALWAYS_EVICT not in pod.annotations and (reason := _protected_because(profile, pod, state, now)):
        return reason
    namespace_object = state.cluster.namespaces.get(namespace)
    if profile.namespace_labels.requirements and not (
        namespace_object and profile.namespace_labels.matches(namespace_object.labels)
    ):
        return f"the labels of namespace {namespace} do not match {profile.namespace_labels}"
    if profile.node_fit and not _fits_another_node(profile, pod, state):
        return "nodeFit finds no other node for the pod"
    return ""


def _protected_because(profile: Profile, pod: Pod, state: ClusterState, now: float) -> str:
    """Return why descheduler's DefaultEvictor protects the pod, or an empty string if it does not."""
    if pod.is_static or pod.annotations.get(_SOURCE, "api") != "api":
        return "the pod is a static pod"
    if pod.owner is None:
        return "the pod has no owner to recreate it"
    for protection in profile.protect:
        if _protection_covers(protection, pod, state):
            return f"the pod is protected ({protection})"
    if "SystemCriticalPods" in profile.protect and (reason := _priority_protects_because(profile, pod, state)):
        return reason
    if not profile.evictable_labels.matches(pod.template.labels):
        return f"the pod's labels do not match {profile.evictable_labels}"
    if profile.min_replicas > 1:
        siblings = sum(other.owner == pod.owner for other in state.pods.of(state.pods.owners[pod.key]))
        if siblings < profile.min_replicas:
            return f"the pod's owner has fewer pods than minReplicas ({profile.min_replicas})"
    if profile.min_pod_age is not None and (pod.started is None or now - pod.started < profile.min_pod_age):
        return f"the pod is younger than minPodAge ({profile.min_pod_age})"
    return ""


def _protection_covers(protection: Protection, pod: Pod, state: ClusterState) -> bool:
    """Decide whether one of descheduler's pod protections covers the pod."""
    template = pod.template
    match protection:
        case "DaemonSetPods":
            return pod.is_daemon
        case "PodsWithLocalStorage":
            return template.shape.has_local_storage
        case "SystemCriticalPods":
            return template.shape.is_critical_to_kubelet
        case "PodsWithPVC":
            return bool(template.claims)
        case "PodsWithResourceClaims":
            return bool(template.shape.resource_claims)
        case "PodsPreferringNoEviction":
            return PREFER_NO_EVICTION in pod.annotations
        case "PodsWithoutPDB":
            budgets = (budget for budget in state.cluster.budgets if budget.namespace == template.namespace)
            return not any(budget.selector and budget.selector.matches(template.labels) for budget in budgets)
    return False  # FailedBarePods: this strategy never looks at a failed pod


def _priority_protects_because(profile: Profile, pod: Pod, state: ClusterState) -> str:
    """Return why the profile's priority threshold protects the pod, or an empty string if it does not."""
    configured = profile.priority_threshold
    if isinstance(configured, str):
        priority_class = state.cluster.priority_classes.get(configured)
        threshold = priority_class.value if priority_class else None
    else:
        threshold = configured
    if threshold is None:
        return f"PriorityClass {configured} does not exist" if configured else ""
    priority = pod.template.shape.priority
    return f"the pod's priority is not below {threshold}" if priority is not None and priority >= threshold else ""


def _fits_another_node(profile: Profile, pod: Pod, state: ClusterState) -> bool:
    """Decide whether descheduler's `nodeFit` finds another node for the pod.

    `nodeFit` ignores host ports, topology spread and volumes. It checks anti-affinity only among one node's pods.
    """
    index, node_usage = state.scheduler_with_pods.index, state.scheduler_with_pods.node_usage
    shape = pod.template.shape
    # `nodes` is a bit mask, with one bit for each node in the index.
    nodes = index.matching(profile.fit_node_selector) & ~index.cordoned & ~index.named(pod.node)
    for _, refused in node_refusals(index, shape):
        nodes &= ~refused
    for resource, amount in (*shape.requests.items(), (POD_SLOTS, 1)):
        nodes &= ~node_usage.short_of(resource, amount)
    for node in index.members(nodes):
        if node.is_ready and not any(_is_repelled(pod, term, node, state) for term in shape.anti_affinity):
            return True
    return False


def _is_repelled(pod: Pod, term: PodTerm, node: Node, state: ClusterState) -> bool:
    """Decide whether a pod on the node matches this anti-affinity term of `pod`."""
    namespaces = term.namespaces or (pod.template.namespace,)
    if term.selector is None or term.topology_key not in node.labels:
        return False
    return any(
        other.template.namespace in namespaces
        and other.name != pod.name
        and term.selector.matches(other.template.labels)
        for other in state.pods.on(node.name)
        if not other.is_finished
    )
