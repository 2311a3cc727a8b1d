"""Explains whether a pod that fits on no node can get a node by preempting pods of lower priority."""

from itertools import islice

from msgspec.structs import replace

from taintwise.commands.explain.candidates import Candidate
from taintwise.commands.explain.result import Explanation, PreemptionOption
from taintwise.model.shapes import CRITICAL_PRIORITY
from taintwise.model.text import join_words, plural
from taintwise.scheduling.filter_result import FilterResult
from taintwise.scheduling.node_index import NodeSet
from taintwise.scheduling.preemption import Preemption, Preemptor
from taintwise.state.cluster import ClusterState

_MOST_TRIED = 100  # as many as the scheduler looks for, unless there are thousands of nodes


def find_preemptions(
    state: ClusterState, candidate: Candidate, result: FilterResult, among: NodeSet = -1, most: int | None = _MOST_TRIED
) -> list[Preemption]:
    """Return up to `most` ways to preempt on the nodes in `among`, with the scheduler's likeliest choice first.

    The default for `among`, -1, has every bit set, and so means all nodes. Call this function inside
    `without_pods(state, candidate.own_pods)`.
    """
    own_pod_keys = {pod.key for pod in candidate.own_pods}
    preemptor = Preemptor(
        state.scheduler_with_pods,
        lambda node: (pod for _, pod in state.initial.pods_by_node.get(node, ()) if pod.key not in own_pod_keys),
        lambda: state.initial.budgets,
    )
    return sorted(islice(preemptor.options(result, among), most), key=lambda option: (option.cost, option.node))


def preemption_options(options: list[Preemption]) -> tuple[PreemptionOption, ...]:
    """Convert the scheduler model's preemptions to the result type of `explain`."""
    converted = []
    for option in options:
        victims = sorted(pod.key for pod in option.victims)
        converted.append(PreemptionOption(option.node, tuple(victims)))
    return tuple(converted)


def with_preemption(
    state: ClusterState, candidate: Candidate, result: FilterResult, explanation: Explanation
) -> Explanation:
    """Update an explanation that ignores preemption with what preemption would change."""
    if options := find_preemptions(state, candidate, result, ~result.undecided):
        best = preemption_options(options)[0]
        others = len(options) - 1
        how = f"preempting {join_words(best.victims)} on {best.node}"
        if others:
            at_least = "at least " if len(options) == _MOST_TRIED else ""
            how += f", or pods on {at_least}{plural(others, 'other node')}"
        notes: tuple[str, ...] = ()
        if options[0].violations:
            notes = ("This preemption violates a PodDisruptionBudget, which the scheduler is allowed to do.",)
        return replace(
            explanation,
            schedulable=True,
            summary=f"No node has room now, but the pod can be scheduled by {how}.",
            cause="the pod waits for pods with a lower priority to be preempted",
            preemptions=preemption_options(options),
            autoscaler="",
            remedies=(),
            notes=notes,
        )
    if explanation.schedulable is not False:
        return explanation
    if find_preemptions(state, candidate, result, result.undecided, most=1):
        return replace(
            explanation,
            schedulable=None,
            summary=f"The pod may be scheduled by preempting other pods, but {result.unknown_nodes[0][0]}.",
        )
    shape = result.template.shape
    if shape.has_unknown_priority and not shape.never_preempts:
        if _would_preempt(state, candidate, result, priority=CRITICAL_PRIORITY):
            unknown_cause = f"PriorityClass {shape.priority_class} is not in the input"
            return replace(
                explanation,
                schedulable=None,
                summary=(
                    f"The pod fits only by preempting other pods. Its priority is not known, because {unknown_cause}."
                ),
            )
    elif shape.never_preempts and _would_preempt(state, candidate, result, never_preempts=False):
        return replace(
            explanation, notes=("The pod could preempt pods with a lower priority, but its preemptionPolicy is Never.",)
        )
    return explanation


def _would_preempt(state: ClusterState, candidate: Candidate, result: FilterResult, **changes: object) -> bool:
    """Return whether the pod could preempt on some node if its spec had these changes, such as `priority=1000`."""
    return bool(
        find_preemptions(
            state, candidate, state.scheduler_with_pods.assess(result.template.with_shape(**changes)), most=1
        )
    )
