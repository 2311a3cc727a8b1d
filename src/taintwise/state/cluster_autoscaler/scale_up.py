"""Decides whether cluster-autoscaler adds a node to a pool for a pod, from the pool's groups and their templates."""

import math
from collections import Counter
from collections.abc import Callable, Iterable

from msgspec.structs import replace

from taintwise.catalog.cluster_autoscaler import LOWEST_PRIORITY, STATUS_NAME, is_managed_group
from taintwise.model.frozen import EMPTY
from taintwise.model.nodes import Node
from taintwise.model.pools import Autoscaler, Pool
from taintwise.model.shapes import PodTemplate
from taintwise.scheduling.filters.pool import Answer, PoolFit
from taintwise.state.cluster import ClusterState
from taintwise.state.cluster_autoscaler import copies, groups, tags
from taintwise.state.cluster_autoscaler.copies import Question, best_of, with_unknown
from taintwise.state.cluster_autoscaler.groups import MatchedGroup, ReportedGroups
from taintwise.state.new_nodes import certain_labels, node_bound_pods
from taintwise.state.pool_room import nodes_to_copy
from taintwise.state.scale_up_answers import GROWS, Growth, ScaleUpAnswer, Situation

# Answers for a pod from the pool's definition, without the autoscaler's own rules.
ByDefinition = Callable[[PodTemplate], ScaleUpAnswer]


def is_autoscaled(state: ClusterState, pool: Pool) -> bool:
    """Return whether cluster-autoscaler scales the pool, according to the pool's definition or to the status."""
    if not groups.may_use_cluster_autoscaler(pool):
        return False
    if pool.autoscaler is Autoscaler.CLUSTER_AUTOSCALER:
        return True
    reported = groups.reported_groups(state)
    return reported is not None and pool.name in reported.by_pool


def ask_autoscaler(
    state: ClusterState, template: PodTemplate, pool: Pool, situation: Situation, by_definition: ByDefinition
) -> ScaleUpAnswer:
    """Return whether cluster-autoscaler adds a node to the pool that takes the pod.

    `by_definition` answers the same question from the pool's definition alone, without the autoscaler's rules.
    """
    question = Question(state, template, pool, situation.node_name)
    reported = groups.reported_groups(state)
    if reported and pool.name in reported.by_pool:
        answers = []
        for matched in reported.by_pool[pool.name]:
            answers.append(_ask_reported_group(question, situation, reported, matched, by_definition))
        answer = best_of(answers)
    else:
        answer = _ask_declared_pool(question, situation, by_definition)
        if reported:
            cause = (
                reported.unknown_cause or f"no node group in ConfigMap {STATUS_NAME} can be matched to pool {pool.name}"
            )
            answer = _limited_by(answer, Growth(Answer.UNKNOWN, cause))
    # In an input with no nodes, a pool's definition also stands for its existing nodes, which any pod may use.
    if not state.has_real_nodes:
        return answer
    return _limited_by(answer, _growth_by_priority(template))


def _limited_by(answer: ScaleUpAnswer, growth: Growth) -> ScaleUpAnswer:
    """Return the answer with its `growth` replaced if the given growth is worse. NO is worst, and YES is best."""
    order = (Answer.NO, Answer.UNKNOWN, Answer.YES)
    return replace(answer, growth=min(answer.growth, growth, key=lambda part: order.index(part.answer)))


def _growth_by_priority(template: PodTemplate) -> Growth:
    """Return whether the pod's priority is high enough for the autoscaler to add a node."""
    shape = template.shape
    if shape.has_unknown_priority:
        cause = f"PriorityClass {shape.priority_class} is not in the input, and cluster-autoscaler adds no node"
        return Growth(Answer.UNKNOWN, f"{cause} for a priority below {LOWEST_PRIORITY}")
    if (shape.priority or 0) < LOWEST_PRIORITY:
        cause = f"the pod's priority is {shape.priority}, and cluster-autoscaler adds no node"
        return Growth(Answer.NO, f"{cause} for a priority below {LOWEST_PRIORITY}")
    return GROWS


def _ask_reported_group(
    question: Question,
    situation: Situation,
    reported: ReportedGroups,
    matched: MatchedGroup,
    by_definition: ByDefinition,
) -> ScaleUpAnswer:
    """Return whether one node group in cluster-autoscaler's status adds a node that takes the pod."""
    state, pool, group = question.state, question.pool, matched.group
    # A simulation's new nodes are not in the status. Each belongs to the pool's group in that node's zone.
    zones = {node.zone for node in matched.nodes}
    added = sum(node.is_assumed and (not zones or node.zone in zones) for node in state.members(pool.name))
    growth = groups.growth_of(reported, matched, added)

    nodes = _usable_nodes(pool, matched.nodes, situation)
    if matched.nodes and situation.lost_zone and zones == {situation.lost_zone}:
        return ScaleUpAnswer(PoolFit(), Growth(Answer.NO, f"node group {group.name} is in the zone that is down"))
    if group.registered and not matched.nodes:
        cause = f"node group {group.name} of cluster-autoscaler cannot be matched to its nodes"
        fit = PoolFit() if pool.is_observed else by_definition(question.template).fit
        answer = with_unknown(ScaleUpAnswer(fit, GROWS), cause)
    elif nodes:
        answer = _ask_nodes(question, nodes, is_managed_group(group.name))
    elif pool.is_observed:
        cause = f"node group {group.name} has no node that shows its labels, taints and size; add the pool's definition"
        answer = ScaleUpAnswer(PoolFit(unknowns=(cause,)), GROWS)
    elif matched.nodes:
        answer = replace(by_definition(question.template), growth=GROWS)
    else:
        answer = _ask_at_zero(question, lambda pod: replace(by_definition(pod), growth=GROWS), is_surely_at_zero=True)

    answer = _limited_by(replace(answer, growth=growth), answer.growth)
    if _nodes_needed(question, answer, situation) > group.max_size - group.target - added:
        cause = f"other pods already need the nodes that node group {group.name} can still add"
        return _limited_by(answer, Growth(Answer.UNKNOWN, cause))
    return answer


def _ask_declared_pool(question: Question, situation: Situation, by_definition: ByDefinition) -> ScaleUpAnswer:
    """Return whether a pool that is not in cluster-autoscaler's status adds a node that takes the pod.

    The pool's minimum and maximum sizes come from its definition.
    """
    state, pool = question.state, question.pool
    members = [node for node in state.members(pool.name) if not node.is_assumed]
    if not members and pool.min_size == 0 and not state.initial.nodes_by_pool.get(pool.name):
        is_surely_at_zero = state.has_real_nodes and not _may_have_unlabelled_nodes(state, pool)
        return _ask_at_zero(question, by_definition, is_surely_at_zero)

    defined = by_definition(question.template)
    # Without the status, the pool is taken to have one group in each zone, as the autoscaler's manual advises.
    nodes_by_zone: dict[str, list[Node]] = {}
    for node in _usable_nodes(pool, members, situation):
        nodes_by_zone.setdefault(node.zone, []).append(node)
    if not nodes_by_zone or (defined.fit.blockers and defined.node is None):
        return defined
    answer = best_of(_ask_nodes(question, nodes, is_managed=False) for nodes in nodes_by_zone.values())
    return _limited_by(replace(answer, growth=defined.growth), answer.growth)


def _usable_nodes(pool: Pool, nodes: Iterable[Node], situation: Situation) -> list[Node]:
    """Return the nodes that show what the pool's next node will be like."""
    models = nodes_to_copy(None if pool.is_observed else pool, nodes)
    return [node for node in models if not situation.lost_zone or node.zone != situation.lost_zone]


def _ask_nodes(question: Question, nodes: list[Node], is_managed: bool) -> ScaleUpAnswer:
    """Return whether cluster-autoscaler adds a node for the pod, in a node group that has these nodes.

    `is_managed` is true for a managed node group, whose labels and taints the cloud provider tells the autoscaler.
    """
    state, template, pool = question.state, question.template, question.pool
    if healthy := copies.healthy_nodes(state, nodes):
        return copies.ask_healthy_nodes(question, healthy)

    answer = copies.ask_unhealthy_nodes(question, nodes, provider_knows_pool=is_managed or not pool.is_observed)
    if not pool.is_observed and (declared := state.match_labels_and_taints(template, pool)).blockers:
        return ScaleUpAnswer(declared, GROWS)
    if pool.node_template and tags.growth_by_tags(state, template, pool, pool.node_template).answer is not Answer.YES:
        cause = f"pool {pool.name} has no healthy node to copy, so cluster-autoscaler may use its node template"
        return with_unknown(answer, f"{cause}, which the pod does not fit")
    return answer


def _ask_at_zero(question: Question, by_definition: ByDefinition, is_surely_at_zero: bool) -> ScaleUpAnswer:
    """Return whether cluster-autoscaler adds a node for the pod, in a declared pool that has no node in the input.

    `is_surely_at_zero` is false if the pool might have nodes after all. A "no" from the tags then becomes "unknown".
    """
    template, node_template = question.template, question.pool.node_template
    answer = by_definition(template)
    if node_template is None or answer.fit.blockers:
        return answer
    growth = tags.growth_by_tags(question.state, template, question.pool, node_template)
    if growth.answer is Answer.NO and not is_surely_at_zero:
        growth = Growth(Answer.UNKNOWN, growth.cause.replace("has no node to copy", "may have no node to copy", 1))
    if growth.answer is Answer.YES and tags.states_size(node_template, template):
        answer = by_definition(template.with_shape(requests=EMPTY))  # the requests were compared with the tags
    return _limited_by(answer, growth)


def _may_have_unlabelled_nodes(state: ClusterState, pool: Pool) -> bool:
    """Return whether some node has all the pool's labels. A self-managed group's nodes often lack a pool label."""
    labels = certain_labels(pool)
    own_labels = {key: value for key, value in labels.items() if "kubernetes.io/" not in key}
    return bool(own_labels) and any(own_labels.items() <= node.labels.items() for node in state.nodes.values())


def _nodes_needed(question: Question, answer: ScaleUpAnswer, situation: Situation) -> int:
    """Estimate how many new nodes hold the pod, and the other pods that were promised room in the pool."""
    model = answer.node.model if answer.node else None
    if not situation.promised or model is None or model.allocatable is None:
        return 1
    free = Counter(model.allocatable)
    for pod in node_bound_pods(question.state, model):
        free.subtract(pod.template.shape.requests)
    needed = 1
    for resource, request in question.template.shape.requests.items():
        if 0 < request <= free[resource]:
            # The other pods are taken to be as large as this pod, because only their total is known.
            pod_count = 1 + math.ceil(situation.promised.get(resource, 0) / request)
            needed = max(needed, math.ceil(pod_count / (free[resource] // request)))
    return needed
