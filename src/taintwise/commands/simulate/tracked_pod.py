"""Tracks one replica through a simulation, so that each pod of the input gets exactly one outcome.

The *outcome* is the worst thing that happens to the replica, such as `moves` or `lost`. See `result.Outcome`.
"""

from msgspec import Struct

from taintwise.commands.simulate.result import PERMANENTLY, Outcome, PodOutcome
from taintwise.model.shapes import PodTemplate
from taintwise.model.taints import Tolerations
from taintwise.model.text import sentence
from taintwise.model.workloads import Pod, Workload
from taintwise.state.after_eviction import why_it_belongs_to_node


class TrackedPod(Struct, eq=False, gc=False):
    """A pod of the input, and then each replacement of that pod in turn.

    The *current pod* is the original pod until that pod is evicted, and afterwards the latest replacement. Times are in
    seconds since the event began.
    """

    workload: Workload
    pod: Pod  # the original pod, as it was when the event began
    key: str  # the original pod's namespace/name
    template: PodTemplate  # the current pod's spec
    node: str  # the current pod's node; while a replacement waits for a node, the previous node
    is_ready: bool
    is_assumed: bool = False  # the pod is not in the input
    is_detached: bool = False  # the pod's replacement has already been started
    original: "TrackedPod | None" = None  # for a pod detached in the simulation: the tracker of its replacement
    outcome: Outcome = Outcome.STAYS
    reason: str = ""
    cause: str = ""  # what last took the pod off its node
    refusal: str = ""  # why a PodDisruptionBudget refused the last eviction
    current_key: str = ""  # the current pod's key in the cluster's state
    evictions: int = 0
    evicted_after: int | None = None  # the length of the NoExecute timer that evicted the original pod
    deadline: float | None = None  # when the running NoExecute timer expires
    timer_started: float = 0
    waiting_since: float | None = None  # when the replacement first found no node
    down_at: float | None = None  # when the replica first stopped serving
    down_since: float | None = None  # when the current downtime began; None while the replica serves
    down_for: float = 0  # the total of the downtimes that have ended
    missing_tolerations: Tolerations = ()  # what a stranded pod's workload would need

    @property
    def belongs_to_node(self) -> bool:
        """Return whether the pod can only run on its own node, as a DaemonSet's pod can."""
        return self.workload.is_agent or bool(why_it_belongs_to_node(self.pod))

    @property
    def downtime(self) -> float:
        """Return the replica's total downtime, which is infinite if the replica is still down."""
        return self.down_for if self.down_since is None else PERMANENTLY

    def record_outcome(self, outcome: Outcome, reason: str) -> None:
        """Record an outcome and its reason, unless the pod already has a worse outcome."""
        if outcome is Outcome.MOVES and self.belongs_to_node:
            outcome = Outcome.STAYS  # such a pod may start, or start again, but only on its own node
        if outcome.rank <= self.outcome.rank:
            self.outcome = outcome
            self.reason = f"{sentence(self.cause)} {sentence(reason)}" if self.cause else reason

    def start_downtime(self, now: float) -> None:
        """Start a period of downtime, unless the replica is already down."""
        if self.down_since is None:
            self.down_since = now
        if self.down_at is None:
            self.down_at = now

    def end_downtime(self, moment: float) -> None:
        """End the current period of downtime at `moment`."""
        if self.down_since is not None:
            self.down_for += moment - self.down_since
            self.down_since = None

    def result(self) -> PodOutcome:
        """Return the final outcome. A replica that is still down is reported as down permanently."""
        again = f" This replica is evicted {self.evictions} times in total." if self.evictions > 1 else ""
        return PodOutcome(
            pod=self.key,
            workload=self.workload.ref,
            node=self.pod.node,
            outcome=self.outcome,
            reason=sentence(self.reason) + again,
            evicted_after=self.evicted_after,
            down_at=self.down_at,
            down_for=self.downtime,
            replicas=self.workload.replicas,
            is_assumed=self.is_assumed,
            missing_tolerations=self.missing_tolerations,
        )
