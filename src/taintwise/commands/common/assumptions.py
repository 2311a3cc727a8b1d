"""Lists the assumptions behind an answer: what taintwise does not model, and what the input does not show."""

from collections import defaultdict
from collections.abc import Iterable, Iterator

from taintwise.catalog.taints import TaintClass
from taintwise.commands.common.taint_descriptions import describe_taint
from taintwise.commands.common.unseen_pools import may_have_pool_at_zero
from taintwise.model.findings import Assumption, AssumptionKind
from taintwise.model.origins import OriginKind
from taintwise.model.shapes import DEFAULT_SCHEDULER, FARGATE_SCHEDULER, PodTemplate
from taintwise.model.text import join_words, named, sentence
from taintwise.model.workloads import ROLE_ANNOTATION, ObjectRef, Role, Workload
from taintwise.scheduling.comparisons import supports_comparison_operators
from taintwise.scheduling.filters.pod_affinity import has_excluding_namespace_selector
from taintwise.scheduling.volume_binding import bindings_of
from taintwise.state.cluster import ClusterState
from taintwise.state.placement import pool_fits
from taintwise.state.quotas import refusal_of_replacement

QUOTA_ASSUMPTION_START = "The nodes are checked as if the pod existed, but a quota"
_MISREAD = (
    "A namespaceSelector with only NotIn or DoesNotExist is read as documented. kube-scheduler 1.34.3 has a bug "
    "that makes such a selector match every namespace."
)
_COMPARISONS = (
    "The operators Gt and Lt are assumed to work in this Kubernetes version. The API server rejects them unless "
    "the feature gate TaintTolerationComparisonOperators is on. If so, add it to cluster.featureGates in the policy."
)
_POOL_AT_ZERO = (
    "This cluster has an autoscaler, so the input may lack a pool that is scaled to zero. Add the pools' definitions, "
    "or set cluster.complete in the policy."
)


def assumptions_about(state: ClusterState, workloads: Iterable[Workload]) -> list[Assumption]:
    """Return the cluster's assumptions, then each assumption about workloads once, with the workloads' names."""
    return assumptions_about_clusters([(state, workloads)])


def assumptions_about_clusters(clusters: Iterable[tuple[ClusterState, Iterable[Workload]]]) -> list[Assumption]:
    """Return the assumptions of several clusters. An assumption about workloads names those of all the clusters."""
    about_clusters: list[Assumption] = []
    about_taints: list[Assumption] = []
    concerned: defaultdict[tuple[AssumptionKind, str], dict[ObjectRef, None]] = defaultdict(dict)
    for state, workloads in clusters:
        about_clusters += state.cluster.assumptions
        about_taints += _undated_taints(state)
        for workload in workloads:
            for kind, message in _workload_assumptions(state, workload):
                concerned[kind, message][workload.ref] = None
    about_workloads = []
    for (kind, message), refs in concerned.items():
        about_workloads.append(Assumption(kind, f"{message} This applies to {join_words(refs)}."))
    return [*about_clusters, *sorted(about_workloads), *about_taints]


def _undated_taints(state: ClusterState) -> Iterator[Assumption]:
    """Yield a note for each startup or disruption taint of unknown age in pasted `kubectl describe` output.

    The user probably wants to know why the taint is still there.
    """
    pasted = (node for node in state.initial.tainted_nodes.values() if node.origin.kind is OriginKind.DESCRIBE)
    for taint in dict.fromkeys(taint for node in pasted if node.reported is None for taint in node.taints):
        if taint.is_hard and state.classes.of(taint) in (TaintClass.STARTUP, TaintClass.DISRUPTION):
            about = describe_taint(state, taint)
            message = f"The pasted text does not show how long {taint.key} has been on the node"
            message += f". The taint means that {about.meaning}"
            yield Assumption(
                AssumptionKind.NOT_SHOWN,
                f"{message}. If the taint stays, check what should remove it: {about.removed_by}.",
            )


def _workload_assumptions(state: ClusterState, workload: Workload) -> Iterator[tuple[AssumptionKind, str]]:
    """Yield the kind and the message of each assumption about one workload."""
    shape = workload.template.shape
    role = workload.annotations.get(ROLE_ANNOTATION)
    if role is not None and role not in tuple(Role):
        yield (
            AssumptionKind.UNKNOWN_VALUE,
            f"{ROLE_ANNOTATION}: {role} is ignored, because a role must be {join_words(Role, 'or')}.",
        )
    if shape.runtime_class and shape.runtime_class not in state.cluster.runtime_classes:
        yield (
            AssumptionKind.UNKNOWN_VALUE,
            f"RuntimeClass {shape.runtime_class} is not in the input, so it is assumed to add no tolerations, "
            "nodeSelector or overhead.",
        )
    if shape.scheduler_name not in (DEFAULT_SCHEDULER, FARGATE_SCHEDULER):
        yield (
            AssumptionKind.NOT_MODELLED,
            f"The scheduler {shape.scheduler_name} is assumed to filter nodes like the default scheduler.",
        )
    if shape.resource_claims and not state.has_nodes:
        yield AssumptionKind.UNKNOWN_VALUE, "The input has no nodes, so claims for devices (DRA) are not checked."
    if shape.uses_comparisons and supports_comparison_operators(state.cluster) is None:
        yield AssumptionKind.UNKNOWN_VALUE, _COMPARISONS
    yield from _namespace_assumptions(state, workload.ref.namespace)
    if state.has_nodes and workload.makes_pods:
        yield from _placement_assumptions(state, workload)


def _namespace_assumptions(state: ClusterState, name: str) -> Iterator[tuple[AssumptionKind, str]]:
    """Yield an assumption for each admission plugin that the namespace is annotated for, but is assumed to be off."""
    namespace = state.cluster.namespaces.get(name)
    if namespace is None or state.policy.cluster.admission_plugins is not None:
        return
    for plugin, is_asked_for in (
        ("PodTolerationRestriction", namespace.default_tolerations or namespace.toleration_whitelist),
        ("PodNodeSelector", namespace.node_selector),
    ):
        if is_asked_for and plugin not in state.admission_chain.admission.plugins:
            remedy = "If the plugin is on, list it under cluster.admissionPlugins in the policy."
            yield (
                AssumptionKind.UNKNOWN_VALUE,
                f"A namespace has an annotation for {plugin}, but that admission plugin is assumed to be off. {remedy}",
            )


def _volume_assumptions(state: ClusterState, template: PodTemplate) -> Iterator[tuple[AssumptionKind, str]]:
    """Yield what is assumed about the binding and the attachment of the pod's volumes."""
    for binding in bindings_of(state.cluster, template):
        if binding.failure:
            problem = f"The pod cannot be scheduled until this is fixed: {binding.failure.detail}."
            yield AssumptionKind.NOT_MODELLED, problem
        elif binding.unknown:
            yield (
                AssumptionKind.UNKNOWN_VALUE,
                sentence(f"taintwise cannot tell whether the pod can be scheduled: {binding.unknown}"),
            )
        elif binding.assumption:
            yield AssumptionKind.NOT_MODELLED, binding.assumption
    cluster = state.cluster
    volumes = (cluster.volumes.get((template.namespace, claim)) for claim in template.claims)
    has_csi_volume = any(volume and volume.csi_driver for volume in volumes)
    if has_csi_volume and not cluster.attach_limits and not cluster.lists_all("csinodes"):
        yield (
            AssumptionKind.UNKNOWN_VALUE,
            "The input has no CSINode, so the limit on volumes per node is not checked.",
        )


def _admission_assumptions(state: ClusterState, workload: Workload) -> Iterator[tuple[AssumptionKind, str]]:
    """Yield what is assumed about Kueue and ResourceQuotas, which decide whether the workload's pod is created."""
    kueue = state.admission_chain.admit(workload).kueue
    if kueue.unknown:
        yield (
            AssumptionKind.UNKNOWN_VALUE,
            f"{sentence(f'taintwise cannot tell where the pod can run: {kueue.unknown}')} {kueue.remedy}",
        )
    elif kueue.flavors and not kueue.refusal:
        message = f"Kueue is assumed to have free quota in {named('ResourceFlavor', kueue.flavors)}"
        if kueue.alternatives:
            message += f". Otherwise Kueue tries {join_words(kueue.alternatives)}, for which the nodes were not checked"
        yield AssumptionKind.NOT_MODELLED, f"{message}."
    if workload.replicas and not workload.is_admitted and (refusal := refusal_of_replacement(state, workload)):
        verb = "refuses" if refusal.is_certain else "may refuse"
        yield (
            AssumptionKind.NOT_MODELLED,
            f"{QUOTA_ASSUMPTION_START} {verb} the pod: {refusal.cause}.",
        )


def _placement_assumptions(state: ClusterState, workload: Workload) -> Iterator[tuple[AssumptionKind, str]]:
    """Yield the kind and the message of each assumption that affects where the workload can run."""
    template = state.admitted(workload)
    shape = template.shape
    is_priority_unknown = shape.has_unknown_priority and all(
        pod.template.shape.priority is None for pod in workload.pods
    )
    # Preemption happens only on nodes that exist, so the priority does not matter if the input has only pools.
    if is_priority_unknown and state.initial.nodes:
        unknown = f"PriorityClass {shape.priority_class} is not in the input"
        yield AssumptionKind.UNKNOWN_VALUE, f"{unknown}, so preemption is not checked for pods of that class."
    for cause in state.unknowns_on_nodes(template):
        yield AssumptionKind.NOT_MODELLED, sentence(f"taintwise cannot tell whether the pod can be scheduled: {cause}")
    if not workload.is_agent and may_have_pool_at_zero(state, template):
        yield AssumptionKind.UNKNOWN_VALUE, _POOL_AT_ZERO
    if has_excluding_namespace_selector(shape):
        yield AssumptionKind.NOT_MODELLED, _MISREAD
    if shape.has_scheduling_gates:
        yield AssumptionKind.NOT_MODELLED, "The pod's schedulingGates are assumed to have been removed."
    yield from _volume_assumptions(state, template)
    yield from _admission_assumptions(state, workload)
    for fit in pool_fits(state, template).values():
        if fit.blockers:
            continue
        # What is unknown about the pool itself was already listed when the pool was read.
        for cause in fit.pod_unknowns:
            yield AssumptionKind.UNKNOWN_VALUE, sentence(cause)
