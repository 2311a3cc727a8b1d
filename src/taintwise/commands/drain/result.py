"""What the rehearsal of a drain concludes, and how the real drain ended.

A *rehearsal* runs the drain on a simulated copy of the cluster, before the real cluster is changed.
"""

from collections.abc import Sequence
from typing import NamedTuple

from msgspec import Struct

from taintwise.commands.simulate.result import Simulation
from taintwise.model.errors import ClusterError
from taintwise.model.findings import Assumption
from taintwise.model.policy import Policy
from taintwise.model.results import Result
from taintwise.model.unread import Unread
from taintwise.model.workloads import ObjectRef
from taintwise.reconcile.actions import Action
from taintwise.reconcile.drain.progress import NodeProgress
from taintwise.reconcile.drain.request import Harm, Risk
from taintwise.reconcile.reasons import Reason


class DrainLimits(NamedTuple):
    """The policy and the pause of the taintwise controller that runs in the cluster. A drain obeys both."""

    policy: Policy
    pause: Reason | None  # set while an override pauses the whole cluster


class Rehearsal(Result, frozen=True, kw_only=True):
    """What a drain would do, found by running it on a simulated cluster."""

    simulation: Simulation
    actions: tuple[Action, ...]  # the cordons and evictions that the drain would make
    risks: tuple[Risk, ...]  # the harms that the user has not accepted
    accepted: tuple[Risk, ...]  # the harms that the user has accepted
    held: tuple[str, ...]  # each pause or limit that would keep the drain from ever finishing
    held_remedies: tuple[str, ...] = ()  # for each entry of `held`, what the user can do
    notes: tuple[str, ...] = ()  # sentences on how the drain will go, such as the waves of an upgrade
    delays: tuple[str, ...]  # each limit that the drain would have to wait for
    may_be_pending: tuple[str, ...] = ()  # the pods whose replacements compete for room, so that some may get no node
    # Pairs of a pod and its annotation that asks not to evict it. The drain evicts the pod anyway, as kubectl does.
    protected: tuple[tuple[str, str], ...] = ()
    kept: tuple[ObjectRef, ...]  # the workloads whose replacement starts before the old pod is removed
    # What looks like harm just before an eviction but turns out well, such as a replacement that has to preempt.
    # The real drain does not stop for these.
    cleared: frozenset[tuple[ObjectRef, Harm]]

    @property
    def is_refused(self) -> bool:
        """Whether `taintwise drain` would refuse to start."""
        return bool(self.risks or self.held)

    @property
    def assumptions(self) -> tuple[Assumption, ...]:
        """What the rehearsal had to assume, because the input does not show it."""
        return self.simulation.assumptions

    @property
    def unread(self) -> tuple[Unread, ...]:
        """The parts of the input that could not be read, and so are missing from the rehearsal."""
        return self.simulation.unread


class DrainResult(Struct, frozen=True, kw_only=True):
    """How a drain, or the undo of a drain, ended."""

    actions: Sequence[Action]
    nodes: Sequence[NodeProgress] = ()
    stopped_by: Action | None = None  # the skip with an alarm that stopped the drain
    failure: ClusterError | None = None  # raise it only after the actions have been reported
    problems: tuple[str, ...] = ()  # why a rolling upgrade stopped outside of a drain, such as a failed command
    upgraded: frozenset[str] | None = None  # only for a rolling upgrade: the nodes that are back in service
    upgraded_earlier: frozenset[str] = frozenset()  # those of `upgraded` that an earlier run had finished
    is_interrupted: bool = False  # by SIGINT or SIGTERM
    seconds: float = 0  # since the command started

    @property
    def is_complete(self) -> bool:
        """Whether every node was drained and, in a rolling upgrade, is back in service."""
        if self.upgraded is not None and (self.problems or self.is_interrupted or len(self.upgraded) < len(self.nodes)):
            return False
        return self.stopped_by is None and all(node.is_drained for node in self.nodes)
