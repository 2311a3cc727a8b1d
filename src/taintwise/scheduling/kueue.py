"""What Kueue adds to a workload's pods when it admits the workload.

A workload names a LocalQueue, which leads to a ClusterQueue. For each group of resources that the pod requests, Kueue
picks one of the queue's ResourceFlavors. It adds the flavor's `nodeLabels` to the pod's nodeSelector, and the flavor's
`tolerations` to the pod. A flavor's `nodeTaints` add nothing: they keep the flavor from pods that do not tolerate them.

Kueue takes the first suitable flavor that has free quota. The use of quota is not modelled, so this module takes the
first suitable flavor, and names the others. The source is pkg/scheduler/flavorassigner in kubernetes-sigs/kueue.
"""

from msgspec import Struct

from taintwise.model.cluster import Cluster
from taintwise.model.frozen import FrozenMap, Labels
from taintwise.model.quantities import format_amount
from taintwise.model.quotas import QUEUE_LABEL, ClusterQueue, ResourceGroup
from taintwise.model.shapes import PodShape, PodTemplate
from taintwise.model.taints import Toleration
from taintwise.model.text import join_words
from taintwise.model.workloads import Replacement, Workload
from taintwise.scheduling.tolerations import untolerated

_DEFAULT_QUEUE = "default"


class Assignment(Struct, frozen=True):
    """Kueue's decision about one workload."""

    flavors: tuple[str, ...] = ()  # the names of the flavors that the pod gets, or would get after `remedy`
    alternatives: tuple[str, ...] = ()  # the flavors that the pod gets instead when the quota of `flavors` is in use
    refusal: str = ""  # why Kueue never admits the workload
    remedy: str = ""
    unknown: str = ""  # why the input does not show what Kueue does


def queue_of(cluster: Cluster, workload: Workload) -> str:
    """Return the LocalQueue that the workload's next pod must pass, or "" if Kueue will not change that pod."""
    is_job = workload.ref.group == "batch"
    # Kueue writes the flavor into the template of a Job when it starts the Job.
    is_started_job = is_job and workload.ref.kind == "Job" and workload.uid and (workload.replicas or workload.pods)
    if workload.is_admitted or is_started_job or workload.replacement is Replacement.SAME_NODE:
        return ""
    name = workload.labels.get(QUEUE_LABEL) or workload.template.labels.get(QUEUE_LABEL, "")
    if not name and is_job and (workload.template.namespace, _DEFAULT_QUEUE) in cluster.local_queues:
        return _DEFAULT_QUEUE
    return name


def assign_flavors(cluster: Cluster, queue_name: str, template: PodTemplate) -> Assignment:
    """Return the flavors that Kueue gives to a pod in this LocalQueue, or why it gives none."""
    local_queue = cluster.local_queues.get((template.namespace, queue_name))
    if local_queue is None:
        return _absent(cluster, "LocalQueue", f"{template.namespace}/{queue_name}")
    title = f"ClusterQueue {local_queue.cluster_queue}"
    queue = cluster.cluster_queues.get(local_queue.cluster_queue)
    if queue is None:
        return _absent(cluster, "ClusterQueue", local_queue.cluster_queue)
    # One missing flavor makes the whole queue inactive.
    for group in queue.groups:
        for name, _ in group.flavors:
            if name not in cluster.resource_flavors:
                return _absent(cluster, "ResourceFlavor", name)
    if local_queue.is_stopped or queue.is_stopped:
        stopped = title if queue.is_stopped else f"LocalQueue {queue_name}"
        return Assignment(refusal=f"{stopped} is on hold", remedy=f"Set the stopPolicy of {stopped} to None.")
    if not _may_select_namespace(cluster, queue, template.namespace):
        return Assignment(
            refusal=f"the namespaceSelector of {title} does not select namespace {template.namespace}",
            remedy=f"Label the namespace, or change the namespaceSelector of {title}. {{}} selects all namespaces.",
        )
    return _assign_in_queue(cluster, queue, title, template.shape)


def with_flavors(cluster: Cluster, template: PodTemplate, names: tuple[str, ...]) -> PodTemplate:
    """Return the pod with the node labels and tolerations of these flavors."""
    node_selector = dict(template.shape.node_selector)
    tolerations = list(template.shape.tolerations)
    for name in names:
        flavor = cluster.resource_flavors[name]
        node_selector |= flavor.node_labels
        tolerations += [toleration for toleration in flavor.tolerations if toleration not in tolerations]
    return template.with_shape(node_selector=FrozenMap(node_selector), tolerations=tuple(tolerations))


def _absent(cluster: Cluster, kind: str, name: str) -> Assignment:
    """Return the decision when one of Kueue's objects is not in the input.

    Kueue rejects the workload if the object certainly does not exist. Otherwise the decision is unknown.
    """
    # Without any of Kueue's objects, nothing shows that Kueue is installed.
    if cluster.lists_all(f"{kind.lower()}s") and (cluster.cluster_queues or cluster.local_queues):
        return Assignment(
            refusal=f"{kind} {name} does not exist", remedy=f"Create {kind} {name}, or use another {kind}."
        )
    return Assignment(
        unknown=f"Kueue may add tolerations and a nodeSelector to the pods, and {kind} {name} is not in the input",
        remedy="Add Kueue's LocalQueues, ClusterQueues and ResourceFlavors to the input.",
    )


def _may_select_namespace(cluster: Cluster, queue: ClusterQueue, name: str) -> bool:
    """Return whether the ClusterQueue's `namespaceSelector` matches the namespace. True if its labels are unknown."""
    if queue.namespace_selector is None:
        return False
    namespace = cluster.namespaces.get(name)
    if namespace is None:
        return True  # the namespace's labels are not known
    return queue.namespace_selector.matches({"kubernetes.io/metadata.name": name, **namespace.labels})


def _assign_in_queue(cluster: Cluster, queue: ClusterQueue, title: str, shape: PodShape) -> Assignment:
    """Choose one flavor from each of the queue's resource groups that the pod requests something from.

    `title` names the ClusterQueue in messages. If a group has no suitable flavor, the result has a `refusal`.
    """
    requests = {resource: amount for resource, amount in shape.requests.items() if amount}
    covered = {resource for group in queue.groups for resource in group.resources}
    if uncovered := sorted(requests.keys() - covered):
        resources = join_words(uncovered)
        return Assignment(
            unknown=f"{title} has no quota for {resources}, so Kueue admits the pod only if configured to allow that",
            remedy=f"Add {resources} to the coveredResources of {title}, or remove the request.",
        )
    requests["pods"] = 1
    chosen: list[str] = []
    alternatives: list[str] = []
    for group in queue.groups:
        if requests.keys().isdisjoint(group.resources):
            continue
        objections = _objections(cluster, queue, group, shape, requests)
        suitable = [name for name, _ in group.flavors if name not in objections]
        if not suitable:
            causes = "; ".join(cause for cause, _ in objections.values()) or "the queue lists no flavor"
            remedies = [remedy for _, remedy in objections.values()] or [f"Add a flavor to {title}."]
            # The nodes are then checked for the flavor that the pod would get once the remedy is applied.
            nearest = [name for name in objections if _allows_labels(shape, cluster.resource_flavors[name].node_labels)]
            refusal = f"no ResourceFlavor of {title} fits the pod: {causes}"
            remedy = objections[nearest[0]][1] if nearest else remedies[0]
            return Assignment(tuple(nearest[:1]), refusal=refusal, remedy=remedy)
        chosen.append(suitable[0])
        alternatives += suitable[1:]
    return Assignment(tuple(chosen), tuple(alternatives))


def _objections(
    cluster: Cluster, queue: ClusterQueue, group: ResourceGroup, shape: PodShape, requests: dict[str, int]
) -> dict[str, tuple[str, str]]:
    """Return the cause and the remedy for each flavor of the group that can never be given to the pod."""
    objections = {}
    for name, quotas in group.flavors:
        flavor = cluster.resource_flavors[name]
        too_small = [resource for resource, quota in quotas.items() if requests.get(resource, 0) > quota]
        if taints := list(untolerated(shape.tolerations + flavor.tolerations, flavor.node_taints)):
            objections[name] = (
                f"the pod does not tolerate {join_words(taints)} in the nodeTaints of flavor {name}",
                f"If the pod should use that flavor, add the toleration {Toleration.of(taints[0])} to the pod, "
                f"or to the tolerations of ResourceFlavor {name}.",
            )
        elif not _allows_labels(shape, flavor.node_labels):
            objections[name] = (
                f"the pod's nodeSelector or node affinity contradicts the nodeLabels of flavor {name}",
                f"Change the pod's nodeSelector or node affinity to allow the nodeLabels of ResourceFlavor {name}.",
            )
        elif too_small and not queue.can_borrow:
            resource = too_small[0]
            needed, quota = (format_amount(resource, amounts[resource]) for amounts in (requests, quotas))
            objections[name] = (
                f"one pod requests {needed} {resource}, and flavor {name} has a quota of {quota}",
                f"Request less {resource}, or raise the nominalQuota of flavor {name}.",
            )
    return objections


def _allows_labels(shape: PodShape, labels: Labels) -> bool:
    """Return whether the pod's nodeSelector and node affinity allow these labels. Kueue ignores all other keys."""
    if any(labels.get(key, value) != value for key, value in shape.node_selector.items()):
        return False
    for term in shape.node_terms or ():
        relevant = [requirement for requirement in term.labels.requirements if requirement.key in labels]
        if all(requirement.accepts(labels[requirement.key]) for requirement in relevant):
            return True
    return not shape.node_terms
