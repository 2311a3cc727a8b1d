"""Simulates the Eviction API, which refuses an eviction that a PodDisruptionBudget (PDB) does not allow."""

from collections import Counter
from collections.abc import Callable

from msgspec import Struct

from taintwise.catalog.owners import LiftedBudget, lifted_budget
from taintwise.commands.simulate.result import Outcome
from taintwise.commands.simulate.simulated_cluster import SimulatedCluster
from taintwise.commands.simulate.tracked_pod import TrackedPod
from taintwise.commands.simulate.workload_controllers import WorkloadControllers
from taintwise.model.cluster import PodDisruptionBudget
from taintwise.model.findings import AssumptionKind
from taintwise.model.text import sentence
from taintwise.model.workloads import Workload

_RETRY_SECONDS = 5  # seconds, as kubectl waits after a refusal


class EvictionRequest(Struct, eq=False):
    """A drain's request to evict one pod from one node."""

    tracked: TrackedPod
    node: str


class EvictionAPI:
    """Evicts pods when their PDBs allow it, and retries refused requests as `kubectl drain` does."""

    def __init__(self, cluster: SimulatedCluster, controllers: WorkloadControllers) -> None:
        self.on_emptied: Callable[[str], None] = lambda node: None  # called when a node's last request ends
        self.timed_out: set[str] = set()  # the nodes whose drain has failed
        self._cluster = cluster
        self._controllers = controllers
        self._new: list[EvictionRequest] = []
        self._refused: list[EvictionRequest] = []
        self._open_requests: Counter[str] = Counter()
        self._is_retry_due = False
        self._recoveries_at_last_retry = 0
        self._evictors: dict[TrackedPod, str] = {}  # who tried to evict each pod that a PDB protected
        self._has_lost_pod: set[tuple[PodDisruptionBudget, str]] = set()  # each PDB that let a pod leave, and the node

    def request(self, request: EvictionRequest) -> None:
        """Queue an eviction. The next `settle` tries it."""
        self._new.append(request)
        self._open_requests[request.node] += 1

    def settle(self) -> None:
        """Try the queued evictions, place the replacements, and schedule a retry of the refused evictions."""
        new, self._new = self._new, []
        self._refused += [request for request in new if not self._try_request(request)]
        self._controllers.settle()
        if not self._refused or self._is_retry_due:
            return
        # Asking again can only help once some pod has become healthy, or an operator has lifted its PDB.
        has_recovery = self._recoveries_at_last_retry != self._cluster.recoveries
        if has_recovery or any(self._lifted_budget(request.tracked) for request in self._refused):
            self._is_retry_due = True
            self._cluster.clock.after(_RETRY_SECONDS, self._retry)

    def _retry(self) -> None:
        """Queue the refused requests again, ahead of any new requests."""
        self._is_retry_due = False
        self._recoveries_at_last_retry = self._cluster.recoveries
        self._new = self._refused + self._new
        self._refused = []

    def _try_request(self, request: EvictionRequest) -> bool:
        """Try one eviction. Return True if the pod has left the node, and False if a PDB refuses."""
        if request.tracked in self._cluster.residents[request.node] and self.evict(request.tracked, "the drain"):
            return False
        self._open_requests[request.node] -= 1
        if not self._open_requests[request.node]:
            self.on_emptied(request.node)
        return True

    def evict(self, tracked: TrackedPod, evictor: str) -> str:
        """Evict the pod if its PDB allows that. Return the reason for a refusal, or "" if the pod was evicted.

        `evictor` names who evicts, such as "the drain", for use in messages.
        """
        cluster = self._cluster
        budgets = self._cluster.state.initial.budgets
        was_refused = bool(tracked.refusal)
        # The API evicts a Pending pod without checking its PDB. A replacement is assumed to have started.
        has_started = tracked.pod.phase != "Pending" or tracked.evictions
        tracked.refusal = budgets.refusal(tracked.template, tracked.is_ready, cluster.gained) if has_started else ""
        if tracked.refusal and (lifted := self._lifted_budget(tracked)):
            tracked.refusal = ""
            cluster.assume(
                AssumptionKind.NOT_MODELLED,
                f"A PodDisruptionBudget blocks {tracked.key} now. It is assumed that after the cordon, "
                f"{lifted.operator} {lifted.how}.",
            )
        if budgets.counts_on_unknown_scale(tracked.template, tracked.workload):
            kind = tracked.workload.ref.kind
            cluster.assume(
                AssumptionKind.UNKNOWN_VALUE,
                f"The kind {kind} is assumed to have a scale subresource. Otherwise its PodDisruptionBudget allows no "
                "eviction.",
            )
        if tracked.refusal:
            self._evictors[tracked] = evictor
            if not was_refused:
                cluster.clock.note("A PodDisruptionBudget blocks the eviction of {}.", tracked.key)
            return tracked.refusal
        if was_refused:
            cluster.assume(
                AssumptionKind.NOT_MODELLED,
                "A replacement pod is assumed to be Ready as soon as it is scheduled. So a PodDisruptionBudget "
                "really delays evictions for longer than the timeline shows.",
            )
        cluster.clock.note(sentence(f"{evictor} evicts {{}}"), tracked.key)
        self._has_lost_pod.update((budget, tracked.node) for budget in budgets.covering(tracked.template))
        was_ready = tracked.is_ready and not tracked.is_assumed
        cluster.evict(tracked, f"{evictor} evicts the pod")
        if was_ready and self._all_replicas_are_down(tracked.workload):
            cluster.clock.note("All replicas of {} are down at the same time.", str(tracked.workload.ref))
            cluster.outages[tracked.workload] = None
        return ""

    def _lifted_budget(self, tracked: TrackedPod) -> LiftedBudget | None:
        """Return the catalog's entry for an operator that now stops the pod's PDB from blocking, or None.

        Some operators remove or relax their own PDB after the pod's node is cordoned.
        """
        cluster = self._cluster
        entry = lifted_budget(tracked.template)
        node = cluster.nodes.get(tracked.node)
        if entry is None or node is None or not node.unschedulable:
            return None
        budgets = cluster.state.initial.budgets.covering(tracked.template)
        if len(budgets) != 1 or not entry.has_name(budgets[0].name):
            return None
        if entry.needs == "first-eviction" and (budgets[0], tracked.node) not in self._has_lost_pod:
            return None
        if entry.needs == "standby" and not self._has_standby(tracked):
            return None
        return entry

    def _has_standby(self, tracked: TrackedPod) -> bool:
        """Return whether the pod's owner has a Ready pod on a node that is not cordoned."""
        cluster = self._cluster
        for pod in cluster.state.pods.of(tracked.workload.ref):
            node = cluster.state.nodes.get(pod.node)
            if node and not node.unschedulable and cluster.is_replica_ready(pod):
                return True
        return False

    def _all_replicas_are_down(self, workload: Workload) -> bool:
        """Return whether a workload with several replicas now has no Ready pod. Always False for a Job or a CronJob."""
        has_several_replicas = workload.is_replaceable and 1 < workload.replicas <= len(workload.pods)
        if not has_several_replicas or workload.ref.kind in ("Job", "CronJob"):
            return False
        return not any(self._cluster.is_replica_ready(pod) for pod in self._cluster.state.pods.of(workload.ref))

    def record_final_outcomes(self) -> None:
        """Record the outcome `blocked` for each pod that a PDB still protects when the simulation ends."""
        for tracked, evictor in self._evictors.items():
            if not tracked.refusal:
                continue
            reported = tracked.original or tracked
            if tracked.node in self.timed_out:
                reported.record_outcome(
                    Outcome.BLOCKED, f"{evictor} times out before it can evict the pod: {tracked.refusal}"
                )
            else:
                reported.record_outcome(Outcome.BLOCKED, f"{evictor} would never finish: {tracked.refusal}")
                self._cluster.clock.note(sentence(f"{evictor} never finishes on {{}}"), tracked.node)
