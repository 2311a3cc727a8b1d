"""Whether a group grows for a pod, when cluster-autoscaler's template is a copy of one of the group's nodes."""

from collections import Counter
from collections.abc import Hashable, Iterable
from fnmatch import fnmatchcase

from msgspec import Struct
from msgspec.structs import replace

from taintwise.catalog.cluster_autoscaler import (
    KUBE_PROXY_MILLICORES,
    is_good_to_copy,
    is_left_out_of_template,
)
from taintwise.model.frozen import EMPTY, FrozenMap
from taintwise.model.nodes import HOSTNAME_LABEL, Node
from taintwise.model.pools import Pool
from taintwise.model.shapes import PodShape, PodTemplate
from taintwise.model.taints import Taint
from taintwise.model.text import named
from taintwise.scheduling.blockers import Filter
from taintwise.scheduling.filters.pool import Answer, PoolFit
from taintwise.scheduling.scheduler import Scheduler
from taintwise.scheduling.tolerations import untolerated
from taintwise.state.cluster import ClusterState
from taintwise.state.new_nodes import NewNode, add_node, copy_of, fit_on, node_bound_pods
from taintwise.state.scale_up_answers import GROWS, Growth, ScaleUpAnswer

KUBE_PROXY = PodTemplate("kube-system", EMPTY, PodShape(requests=FrozenMap({"cpu": KUBE_PROXY_MILLICORES})))


class Question(Struct, frozen=True):
    """The inputs of the question "would cluster-autoscaler add a node to this pool for this pod?"."""

    state: ClusterState
    template: PodTemplate
    pool: Pool
    node_name: str  # the name to give the new node


def is_copied(state: ClusterState, taint: Taint) -> bool:
    """Return whether cluster-autoscaler keeps this taint when it copies a node to make a template for new nodes.

    Startup taints are not kept. The policy's `cluster.startupTaints` stands for the autoscaler's --startup-taint.
    """
    return not is_left_out_of_template(taint.key) and not _is_listed_as_startup(state, taint)


def _is_listed_as_startup(state: ClusterState, taint: Taint) -> bool:
    """Return whether the taint's key matches a pattern in the policy's `cluster.startupTaints`."""
    return any(fnmatchcase(taint.key, pattern) for pattern in state.policy.cluster.startup_taints)


def healthy_nodes(state: ClusterState, nodes: Iterable[Node]) -> list[Node]:
    """Return the nodes from which the autoscaler picks the node to copy."""
    healthy = []
    for node in nodes:
        is_starting = any(_is_listed_as_startup(state, taint) for taint in node.taints)
        if is_good_to_copy(node) and not is_starting and node.name in state.nodes:
            healthy.append(node)
    return healthy


def ask_healthy_nodes(question: Question, nodes: list[Node]) -> ScaleUpAnswer:
    """Return whether cluster-autoscaler adds a node for the pod, in a node group that has healthy nodes.

    In each loop the autoscaler copies any one of those nodes. If most copies take the pod, the group soon grows. If
    only a few copies do, the pod can wait for a long time, and the answer is unknown.
    """
    alike: dict[Hashable, list[Node]] = {}
    for node in nodes:
        alike.setdefault(_what_is_copied(question.state, node), []).append(node)
    answers, accepting, refusing = [], [], []
    for same_nodes in alike.values():
        answer = _ask_copy(question, same_nodes[0])
        answers.append(answer)
        if answer.answer is Answer.NO:
            refusing += same_nodes
        else:
            accepting += same_nodes
    best = best_of(answers)
    if not refusing or not accepting:
        return best

    # The cloud provider, and not the autoscaler, picks the zone of a group's new node.
    if other_zones := {node.zone for node in refusing} - {node.zone for node in accepting}:
        cause = f"a new node of pool {question.pool.name} may start in {named('zone', sorted(other_zones))}"
        return with_unknown(best, f"{cause}, where the pod cannot be scheduled")
    if len(accepting) > len(refusing):
        return best
    refusal = next(answer for answer in answers if answer.answer is Answer.NO)
    reason = refusal.cause if refusal.fit.blockers else "of a taint that the pool does not declare"
    names = named("node", sorted(node.name for node in refusing))
    cause = f"cluster-autoscaler may copy {names} for pool {question.pool.name}, and the pod does not fit such a copy"
    return with_unknown(best, f"{cause} because {reason}")


def ask_unhealthy_nodes(question: Question, nodes: list[Node], provider_knows_pool: bool) -> ScaleUpAnswer:
    """Return whether cluster-autoscaler adds a node for the pod, in a node group that has no healthy node.

    The group's nodes are all cordoned, starting, not Ready or gone, so the autoscaler uses its last copy of a node. If
    the autoscaler has restarted since, it uses the cloud provider's description of the group instead.

    `provider_knows_pool` says whether that description can be expected to have the pool's labels and taints.
    """
    state, pool = question.state, question.pool
    remembered = [state.last_healthy[node.name] for node in nodes if node.name in state.last_healthy]
    remembered += [node for node in nodes if node.name not in state.nodes and is_good_to_copy(node)]
    if remembered:
        answers = [_ask_copy(question, node) for node in remembered]
    else:
        # A problem's taint arrives together with its cordon, so the last copy is older than that taint.
        with_cordon = {problem.taint for problem in state.policy.problems if problem.cordon}
        answers = []
        for node in nodes:
            older_taints = tuple(taint for taint in node.taints if taint not in with_cordon)
            answers.append(_ask_copy(question, replace(node, taints=older_taints), as_provider=True))

    best = best_of(answers)
    cause = f"pool {pool.name} has no healthy node for cluster-autoscaler to copy"
    if best.answer is Answer.NO:
        if remembered or any(blocker.filter is Filter.NODE_AFFINITY for blocker in best.fit.blockers):
            return best
        return ScaleUpAnswer(
            PoolFit(unknowns=(f"{cause}, and the pod may not fit the node that it copied last",)), GROWS
        )
    if any(answer.answer is Answer.NO for answer in answers):
        return with_unknown(best, f"{cause}, and the pod may not fit the node that it copied last")
    if not (remembered or provider_knows_pool):
        return with_unknown(best, f"{cause}, and the cloud provider may not report the pool's labels and taints")
    return best


def best_of(answers: Iterable[ScaleUpAnswer]) -> ScaleUpAnswer:
    """Return the most favourable answer: YES, then UNKNOWN, then NO.

    Among equal answers, the answer with the fewest blockers (reasons why the node rejects the pod) wins.
    """
    order = (Answer.YES, Answer.UNKNOWN, Answer.NO)
    return min(answers, key=lambda answer: (order.index(answer.answer), len(answer.fit.blockers)))


def with_unknown(answer: ScaleUpAnswer, cause: str) -> ScaleUpAnswer:
    """Return the answer with one more reason why the pod might not get its node. A no stays a no."""
    return replace(answer, fit=replace(answer.fit, unknowns=(*answer.fit.unknowns, cause)))


def daemons_for(state: ClusterState, node: Node) -> dict[str, PodTemplate]:
    """Return the pod of each DaemonSet that would run on the node, by the DaemonSet's namespace/name."""
    index = Scheduler([node]).index
    daemons = {}
    for key, daemon_set in state.daemon_sets.items():
        template = state.admitted(daemon_set)
        shape = template.shape
        if index.selected(shape.node_selector, shape.node_terms) and not untolerated(shape.tolerations, node.taints):
            daemons[key] = template
    return daemons


def _what_is_copied(state: ClusterState, node: Node) -> Hashable:
    """Return a value that is equal for two nodes whose copies take the same pods."""
    labels = frozenset(item for item in node.labels.items() if item[0] != HOSTNAME_LABEL)
    pods = Counter((pod.template.shape.requests, pod.template.shape.host_ports) for pod in node_bound_pods(state, node))
    return labels, node.taints, node.allocatable, frozenset(pods.items())


def _ask_copy(question: Question, model: Node, as_provider: bool = False) -> ScaleUpAnswer:
    """Return whether cluster-autoscaler adds a node for the pod, if its template is a copy of the node `model`.

    With `as_provider`, the copy also has the pods that a provider's template has: kube-proxy, and every DaemonSet.
    """
    state, template = question.state, question.template
    declared = None if question.pool.is_observed else question.pool
    copied_taints = tuple(taint for taint in model.taints if is_copied(state, taint))
    new = copy_of(state, model, question.node_name, declared)
    new = replace(new, node=replace(new.node, pool=question.pool.name))
    if declared is None or declared.unknown_taints:
        new = replace(new, node=replace(new.node, taints=state.classes.dedicated(copied_taints)))

    with state.scheduler_with_pods.trial():
        add_node(state, new)
        for daemon in _missing_daemons(state, replace(new.node, taints=copied_taints), model, as_provider):
            state.scheduler_with_pods.bind(daemon, new.node.name)
        fit = fit_on(state, template, new)
    return ScaleUpAnswer(fit, _growth_with_taints(template, new, copied_taints), new)


def _growth_with_taints(template: PodTemplate, new: NewNode, copied_taints: Iterable[Taint]) -> Growth:
    """Return whether a taint that only the copy has, and a real new node does not have, stops the scale-up."""
    extra_taints = [taint for taint in copied_taints if taint not in new.node.taints]
    blocking = list(untolerated(template.shape.tolerations, extra_taints))
    if not blocking or new.model is None:
        return GROWS
    return Growth(
        Answer.NO,
        f"cluster-autoscaler expects a new node of pool {new.node.pool} to have the {named('taint', blocking)}, "
        f"as node {new.model.name} does",
    )


def _missing_daemons(state: ClusterState, copy: Node, model: Node, as_provider: bool) -> list[PodTemplate]:
    """Return the pods that the autoscaler adds to a copy, although the copied node does not run them."""
    running = {f"{pod.owner.namespace}/{pod.owner.name}" for pod in node_bound_pods(state, model) if pod.owner}
    missing = [KUBE_PROXY] if as_provider else []
    for key, daemon in daemons_for(state, copy).items():
        # Such a pod would preempt the pod that the node was added for.
        preempts = daemon.shape.priority_class == "system-node-critical" and not daemon.shape.never_preempts
        if key not in running and (preempts or as_provider or model.name not in state.nodes):
            missing.append(daemon)
    return missing
