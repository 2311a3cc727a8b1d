"""Looks for signs that a workload might need a node that the input does not show.

`fix` can keep only the taints that it knows. A pool that is scaled to zero has no Node object, and a partial input
leaves pools out. So before a wide toleration goes, the input must cover the whole cluster, and the known nodes and
pools must provide everything that the workload asks for.
"""

from collections.abc import Iterator

from taintwise.catalog.providers import KARPENTER_POOL_LABEL
from taintwise.catalog.taints import CONTROL_PLANE_KEYS
from taintwise.commands.common.replicas import placeable_replicas
from taintwise.commands.common.unseen_pools import has_autoscaler_with_unseen_pools
from taintwise.model.frozen import EMPTY, FrozenMap
from taintwise.model.nodes import OS_LABELS
from taintwise.model.origins import OriginKind
from taintwise.model.pools import Pool
from taintwise.model.quantities import is_extended_resource
from taintwise.model.selectors import NodeTerm, Requirement, Selector
from taintwise.model.shapes import PodTemplate
from taintwise.model.taints import Toleration
from taintwise.model.workloads import Workload
from taintwise.scheduling.blockers import Filter
from taintwise.scheduling.filters.pool import Answer
from taintwise.scheduling.node_states import CORDONED
from taintwise.scheduling.tolerations import untolerated
from taintwise.state.cluster import ClusterState
from taintwise.state.initial import NodeGroup
from taintwise.state.placement import find_placement, pool_fits

# Charts list every platform that they support, and both spellings of the control plane's label. That asks for no pool.
_PORTABILITY_LABELS = (*OS_LABELS, "kubernetes.io/arch", "beta.kubernetes.io/arch", *CONTROL_PLANE_KEYS)
_AUTOSCALER_TAINTS = ("ToBeDeletedByClusterAutoscaler", "DeletionCandidateOfClusterAutoscaler")


def admitting_groups(state: ClusterState, workload: Workload) -> list[NodeGroup]:
    """Return the node groups whose labels and permanent taints allow the workload. Temporary taints are ignored."""
    template = state.admitted(workload)
    groups = (group for group, _ in state.selected_groups(template))
    return [group for group in groups if not untolerated(template.shape.tolerations, group.dedicated)]


def why_nodes_may_be_missing(state: ClusterState, workload: Workload) -> str:
    """Return a sentence on why the workload might need a node that is not in the input, or an empty string."""
    if partial := state.cached(_why_input_is_partial):
        return partial
    if workload.origin.may_be_overridden:
        return "Values or patches that are not in the input may change where the workload runs."
    groups = admitting_groups(state, workload)
    if not groups:
        return "The workload selects no node or pool in the input."
    for group in groups:
        if group.pool and group.pool.unknown_taints:
            return f"Pool {group.pool.name} may have more taints: {group.pool.unknown_taints.rstrip('.')}."
    template = _with_health_tolerations(state, state.admitted(workload))
    return next(_unmet_demands(state, workload, template), "")


def _why_input_is_partial(state: ClusterState) -> str:
    """Return a sentence on why the input might not be the whole cluster, or an empty string."""
    cluster = state.cluster
    if not (cluster.is_complete and state.has_nodes):
        return "The input does not show every taint of the cluster."
    if any(unread.is_broken for unread in cluster.unread):
        return "A part of the input is broken, and that part may define nodes."
    if cluster.policy.cluster.complete:
        return ""
    for node in cluster.nodes:
        if node.origin.kind is OriginKind.DESCRIBE:
            return f"Node {node.name} comes from pasted kubectl describe output, which may leave out other nodes."
    names = {node.name for node in cluster.nodes}
    for pod in cluster.pods:
        if names and pod.occupies_node and pod.node not in names:
            return f"Pod {pod.key} runs on node {pod.node}, which is not in the input."
    if cluster.nodes and _autoscaler_may_have_more_pools(state):
        return (
            "An autoscaler runs in the cluster, so there may be a pool with zero nodes that the input does not define."
        )
    return ""


def _autoscaler_may_have_more_pools(state: ClusterState) -> bool:
    """Return whether an autoscaler runs whose pools are not all defined in the input."""
    if has_autoscaler_with_unseen_pools(state):
        return True
    # The input may define some autoscaled pools and not others. The autoscaler's marks on a node show that.
    defined = {pool.name for pool in state.cluster.pools}
    for node in state.cluster.nodes:
        has_mark = KARPENTER_POOL_LABEL in node.labels or any(taint.key in _AUTOSCALER_TAINTS for taint in node.taints)
        if has_mark and node.pool not in defined:
            return True
    return False


def _with_health_tolerations(state: ClusterState, template: PodTemplate) -> PodTemplate:
    """Return the pod with tolerations for every temporary taint. A cordoned node still shows what its pool offers."""
    temporary = [taint for taint in state.initial.index.by_taint if not state.classes.dedicated([taint])]
    extra = [Toleration.of(taint) for taint in (CORDONED, *temporary)]
    return template.with_tolerations([*template.shape.tolerations, *extra])


def _unmet_demands(state: ClusterState, workload: Workload, template: PodTemplate) -> Iterator[str]:
    """Yield a sentence for each thing that the pod asks for and no known node or pool is shown to have."""
    shape = template.shape
    if shape.runtime_class:
        runtime = state.cluster.runtime_classes.get(shape.runtime_class)
        if runtime is None or not runtime.node_selector:
            yield f"The input does not show which nodes have the RuntimeClass {shape.runtime_class}."
    if shape.affinity and not any(pod.occupies_node for pod in workload.pods):
        yield "The workload must run near other pods (podAffinity), and those pods may run on any pool."
    for variant in (template, *_affinity_alternatives(template), *_pods_with_own_volumes(state, workload, template)):
        if reason := _why_nothing_fits(state, variant):
            yield reason
    if not state.policy.cluster.complete:
        yield from _unknown_volumes(state, workload, template)
        yield from _unmet_preferences(state, template)
    if workload.is_agent or workload.replicas < 2 or _fitting_pools(state, template):
        return
    if shape.requests or shape.anti_affinity or shape.host_ports or shape.spread:
        placed = placeable_replicas(state.initial.empty_scheduler, template.with_shape(affinity=()), workload.replicas)
        if placed < workload.replicas:
            yield f"The nodes in the input can hold only {placed} of the workload's {workload.replicas} replicas."


def _unknown_volumes(state: ClusterState, workload: Workload, template: PodTemplate) -> Iterator[str]:
    """Yield a sentence for each claim whose PersistentVolume is not in the input, unless all replicas already run.

    Such a volume may be in a zone, or on a local disk, that only an unseen pool can reach.
    """
    running = sum(pod.occupies_node for pod in workload.pods)
    if running >= max(workload.replicas, 1):
        return  # every replica already reaches its volumes from a known node
    replica_claims = _claims_of_replicas(state, workload)
    for claim in (*template.claims, *replica_claims):
        volume = state.cluster.volumes.get((template.namespace, claim))
        if volume is None or not volume.name:
            yield (
                f"The input has no PersistentVolume for the claim {claim}, "
                "so taintwise does not know which nodes can mount the volume."
            )
    # `storage_classes` has one entry for each of the volumeClaimTemplates.
    if len(replica_claims) < workload.replicas * len(workload.storage_classes):
        yield (
            "The input lacks the PersistentVolumes of the volumeClaimTemplates, "
            "so taintwise does not know which nodes can mount those volumes."
        )


def _unmet_preferences(state: ClusterState, template: PodTemplate) -> Iterator[str]:
    """Yield a sentence for each term of the pod's preferred node affinity that no known node or pool meets."""
    for term in template.shape.preferred_node_terms:
        rules = (term.labels & term.fields).requirements
        # Many charts prefer the control plane, whose nodes a managed cluster never shows.
        if all(rule.key in CONTROL_PLANE_KEYS for rule in rules):
            continue
        requiring = template.with_shape(node_terms=(term,))
        if any(_why_nothing_fits(state, variant) for variant in (requiring, *_affinity_alternatives(requiring))):
            wanted = ", ".join(str(rule) for rule in rules)
            yield f"The workload prefers nodes with {wanted}, and the input does not show all such nodes."


def _affinity_alternatives(template: PodTemplate) -> Iterator[PodTemplate]:
    """Yield copies of the pod whose node affinity is narrowed to one choice.

    For example, `pool In (general, spot)` gives a copy for `general` and a copy for `spot`. Labels that only widen
    where an image can run, such as the OS and the architecture, are not split.
    """
    for term in template.shape.node_terms or ():
        for rule in term.labels.requirements:
            if rule.key in _PORTABILITY_LABELS:
                continue
            choices = [rule]
            if rule.operator == "In":
                choices = [Requirement(rule.key, "In", (value,)) for value in rule.values]
            others = [other for other in term.labels.requirements if other is not rule]
            for choice in choices:
                yield template.with_shape(node_terms=(NodeTerm(Selector([choice, *others]), term.fields),))


def _pods_with_own_volumes(state: ClusterState, workload: Workload, template: PodTemplate) -> Iterator[PodTemplate]:
    """Yield copies of a StatefulSet's pod that each mount one replica's claim, since the volumes' zones can differ."""
    for claim in _claims_of_replicas(state, workload):
        yield PodTemplate(template.namespace, template.labels, template.shape, (*template.claims, claim))


def _claims_of_replicas(state: ClusterState, workload: Workload) -> list[str]:
    """Return the claims in the input that belong to a StatefulSet's replicas, such as `data-db-0` for `db`.

    The match is by name, so `data-my-db-0` counts too. An extra claim only makes `fix` more careful.
    """
    if workload.ref.kind != "StatefulSet":
        return []
    claims = []
    for namespace, claim in state.cluster.claims:
        prefix, _, ordinal = claim.rpartition("-")
        if namespace == workload.template.namespace and ordinal.isdigit() and prefix.endswith(f"-{workload.ref.name}"):
            claims.append(claim)
    return claims


def _why_nothing_fits(state: ClusterState, template: PodTemplate) -> str:
    """Return a sentence on why no known node or pool is sure to take the pod, or an empty string."""
    placement = find_placement(state, template)
    nodes, pools = list(state.initial.index.members(placement.nodes)), _fitting_pools(state, template)
    for resource, amount in template.shape.requests.items():
        if not (amount and is_extended_resource(resource)):
            continue
        # A pool's definition lists no devices. A taint that is named after the resource marks a pool that has them.
        on_pool = any(taint.key == resource for pool in pools for taint in pool.taints)
        on_node = any(node.allocatable is not None for node in nodes)
        if not (on_pool or on_node):
            return f"The workload requests {resource}, and the input shows no node or pool with that resource."
    if template.shape.resource_claims and (not nodes or state.unknowns_on_nodes(template)):
        return "The workload claims devices, and the input shows no node with those devices."
    if nodes:
        return ""
    # A pool's definition gives no node size either, so a pool is no evidence for a pod that is too big for the nodes.
    sizes = FrozenMap(
        {name: amount for name, amount in template.shape.requests.items() if not is_extended_resource(name)}
    )
    sized = find_placement(state, template.with_shape(requests=sizes))
    if not sized.nodes and sized.filter_result.feasible_ignoring(Filter.RESOURCES, Filter.POD_AFFINITY):
        return "The workload requests more resources than any node in the input has."
    if pools:
        return ""
    result = placement.filter_result
    unmet = [
        blocker.clause for blocker in result.blockers(state.initial.index.all) if blocker.filter is not Filter.TAINTS
    ]
    if unmet:
        return f"No node or pool in the input is known to fit the workload: {unmet[0]}."
    return "No node or pool in the input is known to fit the workload."


def _fitting_pools(state: ClusterState, template: PodTemplate) -> list[Pool]:
    """Return the defined pools that surely take the pod, leaving aside the resources that it requests."""
    without_requests = template.with_shape(requests=EMPTY)
    return [pool for pool, fit in pool_fits(state, without_requests).items() if fit.answer is Answer.YES]
