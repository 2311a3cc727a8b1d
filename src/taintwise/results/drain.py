"""What the rehearsal of a drain concludes, and how the drain went."""

from enum import StrEnum

from msgspec import Struct

from taintwise.model.workloads import ObjectRef
from taintwise.results.actions import Action
from taintwise.results.simulation import Simulation


class Harm(StrEnum):
    """What a drain does only if it is told to."""

    PENDING = "pending"
    BLOCKED = "blocked"
    LOST = "lost"
    MAY_RETURN = "may-return"
    LOOPS = "loops"
    STUCK = "stuck"
    ALL_DOWN = "all-down"  # it takes the last Ready pod of several replicas
    DOWNTIME = "downtime"  # a lone replica was to be kept available, and cannot be
    DAEMON_SET = "daemonset"
    EMPTY_DIR = "emptydir"


class Risk(Struct, frozen=True):
    harm: Harm
    workload: ObjectRef
    pod: str
    reason: str


class Rehearsal(Struct, frozen=True, kw_only=True):
    simulation: Simulation
    actions: tuple[Action, ...]  # what it would do
    risks: tuple[Risk, ...]  # those that were not accepted
    accepted: tuple[Risk, ...]
    held: tuple[str, ...]  # why a pause or a limit would never let it finish
    delays: tuple[str, ...]  # the limits that it would wait for
    may_be_pending: tuple[str, ...] = ()  # the pods whose replacements compete for room, so that some may get none
    kept: tuple[ObjectRef, ...]  # the workloads whose replacement starts first
    # What looks like harm just before an eviction and turns out well, such as a replacement that has to preempt.
    cleared: frozenset[tuple[ObjectRef, Harm]]

    @property
    def is_refused(self) -> bool:
        return bool(self.risks or self.held)


class NodeProgress(Struct, frozen=True):
    node: str
    is_drained: bool
    done: int  # pods
    total: int
    waits: tuple[tuple[str, str], ...]  # a pod, or nothing for the node itself, and what it waits for
