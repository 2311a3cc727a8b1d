"""The result types of `simulate`. All times are in seconds."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable
from enum import StrEnum

from msgspec import Struct

from taintwise.commands.simulate.events import Event
from taintwise.model.findings import Assumption
from taintwise.model.results import Result
from taintwise.model.taints import Tolerations
from taintwise.model.unread import Unread
from taintwise.model.workloads import ObjectRef


class Outcome(StrEnum):
    """What an event does to one pod. The values are in order, worst first, and a pod keeps its worst outcome."""

    LOOPS = "loops"  # the replacement is put back and evicted again, without end
    STUCK = "stuck"  # the pod stays bound to a failed node, and is never replaced
    LOST = "lost"  # the pod is deleted, and nothing recreates it, or its Job fails
    BLOCKED = "blocked"  # a PodDisruptionBudget never allows the eviction
    STARTS_EARLY = "starts-early"  # the pod starts before a readiness gate's agents are ready
    PENDING = "pending"  # the pod or its replacement has no node, permanently or for some time
    MAY_RETURN = "may-return"  # the replacement may be put on a node that the event affects
    STRANDED = "stranded"  # the pod keeps running, but its workload could not start another pod anywhere
    UNKNOWN = "unknown"  # it is not known whether the replacement gets a node, or whether the pod's Job survives
    NEEDS_NEW_NODE = "needs-new-node"  # the replacement fits after an autoscaler adds a node
    MOVES = "moves"  # the replacement fits on another node
    STAYS = "stays"  # the pod stays on its node

    @property
    def rank(self) -> int:
        """Return the position in the order of severity. Lower is worse."""
        return _RANKS[self]

    @property
    def is_harmful(self) -> bool:
        """Return True for every outcome except `unknown`, `needs-new-node`, `moves` and `stays`."""
        return self not in _HARMLESS


_RANKS = {outcome: rank for rank, outcome in enumerate(Outcome)}
_HARMLESS = frozenset((Outcome.UNKNOWN, Outcome.NEEDS_NEW_NODE, Outcome.MOVES, Outcome.STAYS))
PERMANENTLY = math.inf  # the `down_for` of a pod that never serves again


class PodOutcome(Struct, frozen=True, gc=False, kw_only=True):
    """What the event does to one pod and its replacements.

    Attributes:
        pod: The pod, as namespace/name.
        workload: The pod's top-level owner.
        node: The pod's node when the event began.
        outcome: The worst thing that happens to the pod.
        reason: Why that happens, in words.
        evicted_after: Seconds from the NoExecute taint to the eviction. None if no taint evicts the pod.
        down_at: When the pod first stops serving. None if the pod never stops.
        down_for: Seconds until the pod has a node that can run it, or infinity. Start-up time is not counted.
        replicas: The number of replicas of the workload.
        is_assumed: True if the pod is not in the input, and was made up to represent its workload.
        missing_tolerations: For a stranded pod, the tolerations to add to its workload before the nodes are tainted.
    """

    pod: str
    workload: ObjectRef
    node: str
    outcome: Outcome
    reason: str
    evicted_after: int | None = None
    down_at: float | None = None
    down_for: float = 0
    replicas: int = 1
    is_assumed: bool = False
    missing_tolerations: Tolerations = ()

    @property
    def is_only_replica_down(self) -> bool:
        """Return whether the pod is its workload's only replica, and stops serving while it moves."""
        moves = self.outcome in (Outcome.MOVES, Outcome.NEEDS_NEW_NODE, Outcome.UNKNOWN)
        is_service = self.workload.kind not in ("Job", "CronJob")
        return moves and is_service and self.replicas == 1 and self.down_at is not None


class TimelineEntry(Struct, frozen=True):
    """One step of the simulation. `event` says what happens, `at` seconds after the simulation began."""

    at: float
    event: str


class Impact(Struct, frozen=True):
    """The `pods` of one `workload` that have the same `outcome`."""

    workload: ObjectRef
    outcome: Outcome
    pods: tuple[PodOutcome, ...]

    @property
    def replicas(self) -> int:
        """Return the workload's number of replicas, which is at least the number of affected pods."""
        return max(self.pods[0].replicas, len(self.pods))

    @property
    def down_for(self) -> float:
        """Return the longest downtime of the pods."""
        return max(pod.down_for for pod in self.pods)

    @property
    def loses_replicas(self) -> bool:
        """Return whether the outcome is harmful or unknown, or the pods are down for some time while they move."""
        if self.outcome.is_harmful or self.outcome is Outcome.UNKNOWN:
            return True
        return self.outcome is not Outcome.STAYS and self.down_for > 0


def group_impacts(pods: Iterable[PodOutcome]) -> list[Impact]:
    """Group pods by workload and outcome.

    The worst outcome is first. Ties are ordered by the share of the workload that is affected, and then by downtime.
    """
    groups: defaultdict[tuple[ObjectRef, Outcome], list[PodOutcome]] = defaultdict(list)
    for pod in pods:
        groups[pod.workload, pod.outcome].append(pod)
    impacts = [Impact(workload, outcome, tuple(members)) for (workload, outcome), members in groups.items()]
    return sorted(impacts, key=_worst_first)


def _worst_first(impact: Impact) -> tuple[int, float, float, ObjectRef]:
    affected_share = len(impact.pods) / impact.replicas
    return impact.outcome.rank, -affected_share, -impact.down_for, impact.workload


class Simulation(Result, frozen=True, kw_only=True):
    """The result of one event that happens to all its target nodes together.

    Attributes:
        event: The event that was simulated.
        targets: The names of the nodes that the event happens to. Empty for a cold start of the whole cluster.
        pods: The outcome for each affected pod.
        timeline: What happens, in order.
        assumptions: What the simulation takes on trust.
        unread: The parts of the input that were not checked.
        all_down: The workloads with several replicas, all of which a drain evicts at the same time.
        cluster_title: A heading that names the cluster, such as "Cluster prod".
    """

    event: Event
    targets: tuple[str, ...]
    pods: tuple[PodOutcome, ...]
    timeline: tuple[TimelineEntry, ...]
    assumptions: tuple[Assumption, ...] = ()
    unread: tuple[Unread, ...] = ()
    all_down: tuple[ObjectRef, ...] = ()
    cluster_title: str = ""

    @property
    def is_harmful(self) -> bool:
        """Return whether any pod is harmed, or any workload is in `all_down`."""
        return bool(self.all_down) or any(pod.outcome.is_harmful for pod in self.pods)

    def counts(self) -> dict[Outcome, int]:
        """Count the pods for each outcome that occurs, worst outcome first."""
        counts = Counter(pod.outcome for pod in self.pods)
        return {outcome: counts[outcome] for outcome in Outcome if counts[outcome]}

    def impacts(self) -> list[Impact]:
        """Group the pods by workload and outcome, worst first."""
        return group_impacts(self.pods)


class NodeImpact(Struct, frozen=True, kw_only=True):
    """What the event does when it happens to one node alone.

    Attributes:
        node: The node's name.
        harmed: The pods that have a harmful outcome.
        outages: The workloads that have no serving replica for some time.
        displaced: The number of pods that move without harm.
        all_down: The workloads in `outages` with several replicas, all of which a drain evicts at the same time.
        longest_outage: The longest downtime of a pod of the workloads in `outages`, or infinity.
    """

    node: str
    harmed: tuple[PodOutcome, ...]
    outages: tuple[ObjectRef, ...]
    displaced: int
    all_down: tuple[ObjectRef, ...] = ()
    longest_outage: float = 0


class Ranking(Result, frozen=True, kw_only=True):
    """The result of `simulate --each`, which tries the event on one node at a time.

    Attributes:
        event: The event that was simulated.
        nodes: The impact for each node, with the most harmful node first.
        assumptions: What the simulations take on trust.
        unread: The parts of the input that were not checked.
        cluster_title: A heading that names the cluster, such as "Cluster prod".
    """

    event: Event
    nodes: tuple[NodeImpact, ...]
    assumptions: tuple[Assumption, ...] = ()
    unread: tuple[Unread, ...] = ()
    cluster_title: str = ""

    @property
    def is_harmful(self) -> bool:
        """Return whether the event is harmful on at least one node."""
        return any(node.harmed or node.all_down for node in self.nodes)
