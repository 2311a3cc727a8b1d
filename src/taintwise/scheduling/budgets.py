"""PodDisruptionBudgets (PDBs): the status that the disruption controller computes, and the Eviction API's answer.

The status is computed from the pods and not read from the PDB, so it also works for manifests and simulations.

Several methods take `gained`: how many healthy pods each PDB has gained since the pods were counted. For example, a
simulated drain that has evicted two pods of a PDB passes -2 for that PDB.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping

from msgspec import Struct

from taintwise.model.cluster import PodDisruptionBudget
from taintwise.model.shapes import PodTemplate
from taintwise.model.text import join_words, plural
from taintwise.model.workloads import Pod, Replacement, Workload

# These kinds have no scale subresource, so a PDB cannot learn their number of replicas.
_WITHOUT_SCALE = ("Job", "CronJob", "DaemonSet")


class BudgetStatus(Struct, frozen=True):
    """The status of one PodDisruptionBudget."""

    healthy: int  # currentHealthy
    desired: int  # desiredHealthy
    fault: str = ""  # why the PDB allows no eviction, however many pods are healthy


def is_healthy(pod: Pod) -> bool:
    """Return whether a PDB counts the pod as healthy. A pod from a manifest has no status, and counts as Ready."""
    return not (pod.terminating or pod.is_finished) and (pod.ready or not pod.phase)


class Budgets:
    """A cluster's PodDisruptionBudgets, with the number of healthy pods that each one covers.

    If the input has no pods of a workload, all the workload's replicas count as Ready.
    """

    def __init__(self, budgets: Iterable[PodDisruptionBudget], workloads: Iterable[Workload]) -> None:
        self._by_label: defaultdict[tuple[str, tuple[str, str] | None], list[PodDisruptionBudget]] = defaultdict(list)
        self._covering: dict[PodTemplate, tuple[PodDisruptionBudget, ...]] = {}
        for budget in budgets:
            if budget.selector is not None:
                for label in budget.selector.index_labels():
                    self._by_label[budget.namespace, label].append(budget)
        self._healthy: Counter[PodDisruptionBudget] = Counter()
        self._owners: defaultdict[PodDisruptionBudget, dict[Workload, None]] = defaultdict(dict)
        self._statuses: dict[PodDisruptionBudget, BudgetStatus] = {}
        if self._by_label:
            self._count_pods(workloads)

    def _count_pods(self, workloads: Iterable[Workload]) -> None:
        """Record each PDB's healthy pods, and the workloads that own its pods."""
        for workload in workloads:
            for template, healthy in _healthy_counts(workload):
                for budget in self.covering(template):
                    self._healthy[budget] += healthy
                    self._owners[budget][workload] = None

    def covering(self, template: PodTemplate) -> tuple[PodDisruptionBudget, ...]:
        """Return the PDBs that select this pod."""
        if not self._by_label:
            return ()
        if template not in self._covering:
            covering = []
            # The index holds under None the PDBs that require no particular label.
            for label in (None, *template.labels.items()):
                for budget in self._by_label.get((template.namespace, label), ()):
                    if budget.selector and budget.selector.matches(template.labels):
                        covering.append(budget)
            self._covering[template] = tuple(covering)
        return self._covering[template]

    def refusal(self, template: PodTemplate, is_ready: bool, gained: Mapping[PodDisruptionBudget, int]) -> str:
        """Return why the Eviction API would refuse to evict this running pod, or "" if it would agree."""
        budgets = self.covering(template)
        if not budgets:
            return ""
        if len(budgets) > 1:
            names = join_words(sorted(budget.name for budget in budgets))
            return f"PodDisruptionBudgets {names} cover the pod, and the Eviction API allows only one"
        budget = budgets[0]
        status = self._status(budget)
        healthy = status.healthy + gained.get(budget, 0)
        # Evicting a pod that is not Ready uses up none of the budget, provided that the budget is met.
        if not is_ready and (budget.always_allows_unhealthy or healthy >= status.desired > 0):
            return ""
        if status.fault:
            return f"PodDisruptionBudget {budget.name} allows 0 disruptions, because {status.fault}"
        if healthy <= status.desired:
            return f"PodDisruptionBudget {budget.name} needs {plural(status.desired, 'healthy pod')} and has {healthy}"
        return ""

    def allowed(self, budget: PodDisruptionBudget, gained: Mapping[PodDisruptionBudget, int]) -> int:
        """Return how many more pods the PDB allows to be evicted: its `disruptionsAllowed`."""
        status = self._status(budget)
        return 0 if status.fault else max(status.healthy + gained.get(budget, 0) - status.desired, 0)

    def counts_on_unknown_scale(self, template: PodTemplate, owner: Workload) -> bool:
        """Return whether the pod's PDB works only if its owner, a custom resource, has a scale subresource.

        The input does not show whether a custom resource has that subresource.
        """
        is_custom = owner.ref.group not in ("", "apps", "batch", "extensions")
        return is_custom and any(map(_counts_from_scale, self.covering(template)))

    def _status(self, budget: PodDisruptionBudget) -> BudgetStatus:
        """Return the PDB's status before any simulated eviction. The status is computed once and cached."""
        if budget not in self._statuses:
            self._statuses[budget] = _compute_status(budget, self._healthy[budget], list(self._owners[budget]))
        return self._statuses[budget]


def _healthy_counts(workload: Workload) -> Iterator[tuple[PodTemplate, int]]:
    """Yield pod templates of the workload, each with a number of healthy pods that have the template."""
    if workload.replicas and all(pod.is_finished for pod in workload.pods):
        yield workload.template, workload.replicas
    for pod in workload.pods:
        yield pod.template, is_healthy(pod)


def _counts_from_scale(budget: PodDisruptionBudget) -> bool:
    """Return whether the PDB needs its owners' number of replicas. Only an integer minAvailable does not."""
    return budget.max_unavailable is not None or (budget.min_available is not None and budget.min_available.is_percent)


def _compute_status(budget: PodDisruptionBudget, healthy: int, owners: list[Workload]) -> BudgetStatus:
    """Work out how many healthy pods the PDB requires, as the disruption controller does."""
    if not _counts_from_scale(budget):
        if budget.min_available is None:
            return BudgetStatus(healthy, 0, "it sets neither minAvailable nor maxUnavailable")
        return BudgetStatus(healthy, budget.min_available.amount)

    for owner in owners:
        if owner.ref.kind in _WITHOUT_SCALE or owner.is_agent:
            return BudgetStatus(
                healthy, 0, f"it needs a replica count, and a {owner.ref.kind} has no scale subresource"
            )
    expected = sum(owner.replicas for owner in owners if owner.replacement is not Replacement.NEVER)
    if not expected:
        return BudgetStatus(healthy, 0, "it needs a replica count, and its pods have no controller")

    desired = 0
    if budget.max_unavailable is not None:
        desired = max(expected - budget.max_unavailable.rounded_up(expected), 0)
    elif budget.min_available is not None:
        desired = budget.min_available.rounded_up(expected)
    return BudgetStatus(healthy, desired)
