"""Where a pod that no node takes would get in by having pods of a lower priority deleted, and which pods."""

import math
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence

from msgspec import Struct

from taintwise.model.cluster import PodDisruptionBudget
from taintwise.model.frozen import EMPTY
from taintwise.model.shapes import PodShape, PodTemplate
from taintwise.model.workloads import Pod
from taintwise.scheduling.blockers import Filter
from taintwise.scheduling.budgets import Budgets
from taintwise.scheduling.filter_result import FilterResult
from taintwise.scheduling.node_index import NodeSet, positions
from taintwise.scheduling.scheduler import Scheduler

# The scheduler's trial leaves a victim's devices allocated.
_RESOLVABLE = (Filter.PORTS, Filter.RESOURCES, Filter.SPREAD, Filter.POD_AFFINITY)


class Preemption(Struct, frozen=True):
    node: str
    victims: tuple[Pod, ...]
    violations: int  # how many of them go although their disruption budget does not allow it

    @property
    def cost(self) -> tuple[int, int, int, int]:
        """The scheduler picks a node for which this is least."""
        priorities = [victim.template.shape.priority or 0 for victim in self.victims]
        return self.violations, max(priorities), sum(each + 2**31 for each in priorities), len(priorities)


def outranks(shape: PodShape, other: PodShape) -> bool:
    is_known = not (shape.has_unknown_priority or other.has_unknown_priority)
    return is_known and (shape.priority or 0) > (other.priority or 0)


class Preemptor:
    """`pods_on` gives a node's pods, which the scheduler must have bound. `gained` is as for `Budgets.refusal`.

    Counting the budgets visits every pod, so they are asked for only once there is someone to preempt.
    """

    def __init__(
        self,
        scheduler: Scheduler,
        pods_on: Callable[[str], Iterable[Pod]],
        budgets: Callable[[], Budgets],
        gained: Mapping[PodDisruptionBudget, int] = EMPTY,
    ) -> None:
        self._scheduler, self._pods_on = scheduler, pods_on
        self._budgets, self._gained = budgets, gained

    def options(self, result: FilterResult, among: NodeSet = -1) -> Iterator[Preemption]:
        """One for each node where it works. Each costs a trial, so take only as many as are needed."""
        shape = result.template.shape
        if shape.never_preempts or shape.node_name:
            return
        if not (hopeful := among & result.feasible_but_for(*_RESOLVABLE) & ~result.feasible):
            return
        placed = self._scheduler.node_usage.placed
        with_lower = {at for other in placed if outranks(shape, other.shape) for at in placed[other]}
        for position in positions(hopeful):
            if position in with_lower and (found := self._on_node(result.template, position)):
                yield found

    def _on_node(self, template: PodTemplate, position: int) -> Preemption | None:
        """Take away every pod of a lower priority, then put back each that leaves room, the most important first."""
        scheduler, name = self._scheduler, self._scheduler.index.nodes[position].name
        lower = [
            pod for pod in self._pods_on(name) if pod.occupies_node and outranks(template.shape, pod.template.shape)
        ]
        if not self._frees_enough(template.shape, position, lower):
            return None
        lower.sort(key=lambda pod: (-(pod.template.shape.priority or 0), pod.started or math.inf, pod.key))
        protected, victims = self._protected(lower), []
        with scheduler.trial():
            for pod in lower:
                scheduler.unbind(pod.template, name, pod.terminating)
            if not scheduler.fits_beside_pods(template, position):
                return None
            for pod in sorted(lower, key=lambda each: each.key not in protected):
                scheduler.bind(pod.template, name, pod.terminating)
                if not scheduler.fits_beside_pods(template, position):
                    scheduler.unbind(pod.template, name, pod.terminating)
                    victims.append(pod)
        return Preemption(name, tuple(victims), sum(pod.key in protected for pod in victims)) if victims else None

    def _frees_enough(self, shape: PodShape, position: int, pods: Sequence[Pod]) -> bool:
        """A quick sum that spares most hopeless nodes the trial."""
        for resource in ("cpu", "memory"):
            free, wanted = self._scheduler.node_usage.free(position, resource), shape.requests.get(resource, 0)
            freed = sum(pod.template.shape.requests.get(resource, 0) for pod in pods)
            if wanted and free is not None and free + freed < wanted:
                return False
        return True

    def _protected(self, pods: Sequence[Pod]) -> set[str]:
        """Those that a budget would not let go, if all went in this order. The scheduler spares them where it can."""
        taken: Counter[PodDisruptionBudget] = Counter()
        protected, budgets = set(), self._budgets()
        for pod in pods:
            for budget in budgets.covering(pod.template) if pod.template.labels else ():
                taken[budget] += bool(budget.selector and budget.selector.requirements)
                if taken[budget] > budgets.allowed(budget, self._gained):
                    protected.add(pod.key)
        return protected
