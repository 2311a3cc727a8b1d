"""Whether a group at zero grows for a pod, when cluster-autoscaler knows the group only from tags or annotations."""

from msgspec.structs import replace

from taintwise.model.frozen import FrozenMap
from taintwise.model.nodes import HOSTNAME_LABEL, ZONE_LABEL, Node
from taintwise.model.pools import LabelValues, NodeTemplate, Pool, TemplateSource
from taintwise.model.shapes import PodTemplate
from taintwise.model.text import join_words, named
from taintwise.scheduling.blockers import Filter
from taintwise.scheduling.filters.pool import Answer, pool_verdict
from taintwise.scheduling.scheduler import Scheduler
from taintwise.scheduling.tolerations import untolerated
from taintwise.state.cluster import ClusterState
from taintwise.state.cluster_autoscaler.copies import KUBE_PROXY, daemons_for, is_copied
from taintwise.state.new_nodes import certain_labels
from taintwise.state.scale_up_answers import GROWS, Growth

_OS_LABEL = "kubernetes.io/os"
# The labels that the provider puts on a template by itself. It also sets the operating system, always to Linux.
_PROVIDER_LABELS = {
    TemplateSource.ANNOTATION: (HOSTNAME_LABEL, "kubernetes.io/arch"),
    TemplateSource.ASG_TAGS: (
        *(HOSTNAME_LABEL, "kubernetes.io/arch", "node.kubernetes.io/instance-type", "beta.kubernetes.io/instance-type"),
        *(ZONE_LABEL, "topology.kubernetes.io/region", "topology.ebs.csi.aws.com/zone"),
        *("failure-domain.beta.kubernetes.io/zone", "failure-domain.beta.kubernetes.io/region"),
    ),
}
# The resources that AWS takes from the instance type. A template has any other resource only if a tag states it.
_FROM_INSTANCE_TYPE = ("cpu", "memory", "pods", "nvidia.com/gpu")
_PLENTY = 2**60  # stands for an amount that no tag states


def growth_by_tags(state: ClusterState, template: PodTemplate, pool: Pool, tags: NodeTemplate) -> Growth:
    """Return whether the node that the tags describe takes the pod."""
    opening = f"pool {pool.name} has no node to copy, and"
    taints = [taint for taint in tags.taints if is_copied(state, taint)]
    if blocking := list(untolerated(template.shape.tolerations, taints)):
        return Growth(Answer.NO, f"{opening} its {_noun(tags)}s give a new node the {named('taint', blocking)}")

    label_fit = pool_verdict(template, as_tagged(pool, tags), (), state.cluster.volumes)
    if label_fit.blockers:
        entries = [label_entry(pool, tags, key) for key in labels_in_the_way(template, pool, tags)]
        lacking = f": add {join_words(entries)}" if entries else ""
        return Growth(
            Answer.NO,
            f"{opening} cluster-autoscaler does not know that a new node has the labels that the pod selects{lacking}",
        )

    requested = [resource for resource, amount in template.shape.requests.items() if amount]
    untagged = [name for name in requested if name not in tags.resources and name not in _FROM_INSTANCE_TYPE]
    if untagged and tags.source is TemplateSource.ASG_TAGS and not tags.has_unknown_resources:
        tag = f"k8s.io/cluster-autoscaler/node-template/resources/{untagged[0]}"
        return Growth(
            Answer.NO,
            f"{opening} cluster-autoscaler does not know that a new node has {untagged[0]}: add the tag {tag}",
        )

    labels = certain_labels(as_tagged(pool, tags)) | {HOSTNAME_LABEL: "template"}
    room = dict.fromkeys([*_FROM_INSTANCE_TYPE, *requested], _PLENTY) | tags.resources
    node = Node(name="template", labels=FrozenMap(labels), taints=tuple(taints), allocatable=FrozenMap(room))
    if reason := _why_no_room(state, template, node):
        return Growth(
            Answer.NO, f"{opening} the pod does not fit the node that the pool's {_noun(tags)}s describe: {reason}"
        )

    if label_fit.unknowns and _selected_keys(template) & tags.unknown_labels:
        return Growth(
            Answer.UNKNOWN, f"{opening} the input does not show which labels cluster-autoscaler expects on a new node"
        )
    return GROWS


def states_size(tags: NodeTemplate, template: PodTemplate) -> bool:
    """Return whether the tags state every resource that the pod requests, so that they are evidence of the size."""
    return all(resource in tags.resources for resource, amount in template.shape.requests.items() if amount)


def as_tagged(pool: Pool, tags: NodeTemplate) -> Pool:
    """Return the pool with the labels that the autoscaler expects, in place of the labels that the nodes get."""
    if tags.is_only_source:
        labels = {key: pool.labels[key] for key in _PROVIDER_LABELS[tags.source] if key in pool.labels}
        labels[_OS_LABEL] = LabelValues.one_of(_OS_LABEL, "linux")
    else:
        labels = dict(pool.labels)
    for key, value in tags.labels.items():
        labels[key] = LabelValues.one_of(key, value)
    for key in tags.unknown_labels:
        labels[key] = LabelValues((), f"cluster-autoscaler's value for the label {key} is not known")
    unknown_labels = "" if tags.is_only_source else pool.unknown_labels
    return replace(pool, labels=FrozenMap(labels), unknown_labels=unknown_labels, unknown_taints="")


def labels_in_the_way(template: PodTemplate, pool: Pool, tags: NodeTemplate) -> list[str]:
    """Return the keys of the pool's labels that the pod selects on, and that the tags lack or state wrongly."""
    tagged = as_tagged(pool, tags).labels
    return [
        key for key in sorted(_selected_keys(template)) if key in pool.labels and tagged.get(key) != pool.labels[key]
    ]


def label_entry(pool: Pool, tags: NodeTemplate, key: str) -> str:
    """Describe the tag or annotation that tells the autoscaler of one of the pool's labels."""
    value = certain_labels(pool).get(key, "VALUE")
    if tags.source is TemplateSource.ASG_TAGS:
        return f'the tag {tags.source.for_labels}{key}: "{value}"'
    return f"{key}={value} in the annotation {tags.source.for_labels}"


def _selected_keys(template: PodTemplate) -> set[str]:
    """Return the label keys in the pod's nodeSelector, node affinity and spread constraints."""
    shape = template.shape
    keys = {*shape.node_selector, *(constraint.topology_key for constraint in shape.spread)}
    for term in shape.node_terms or ():
        keys.update(requirement.key for requirement in term.labels.requirements)
    return keys


def _why_no_room(state: ClusterState, template: PodTemplate, node: Node) -> str:
    """Return why the pod does not fit on the node beside kube-proxy and the DaemonSets, or "" if it fits."""
    scheduler = Scheduler([node], namespaces=state.cluster.namespaces)
    for daemon in (KUBE_PROXY, *daemons_for(state, node).values()):
        scheduler.bind(daemon, node.name)
    # This scheduler lacks the cluster's other pods, so it cannot say whether the pod's affinity is met.
    for blocker in scheduler.assess(template.with_shape(affinity=())).blockers(scheduler.index.all):
        if blocker.filter in (Filter.RESOURCES, Filter.PORTS, Filter.POD_AFFINITY):
            return blocker.clause
    return ""


def _noun(tags: NodeTemplate) -> str:
    """Return the word that messages use for the source of the node template: "tag" or "annotation"."""
    return "tag" if tags.source is TemplateSource.ASG_TAGS else "annotation"
