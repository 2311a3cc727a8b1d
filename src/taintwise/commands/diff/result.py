"""The result of `diff`: what changes for each workload and node pool, and which changes are regressions."""

from collections.abc import Hashable
from enum import StrEnum

from msgspec import Struct

from taintwise.model.findings import Assumption
from taintwise.model.results import Result
from taintwise.model.taints import Taint
from taintwise.model.unread import Unread
from taintwise.model.workloads import ObjectRef


class Aspect(StrEnum):
    """The question about a workload that `diff` asks on both sides.

    Attributes:
        TOLERATIONS: Which tolerations does the workload have?
        PLACEMENT: On which nodes and pools can the workload run?
        DRAIN: What happens to its pod when the node is drained?
        FAIL: What happens to its pod when the node becomes unreachable?
        NOT_READY: What happens to its pod when the node reports that it is not Ready?
        BOOT: Can its pod start on a node that is still booting?
    """

    TOLERATIONS = "tolerations"
    PLACEMENT = "placement"
    DRAIN = "drain"
    FAIL = "fail"
    NOT_READY = "not-ready"
    BOOT = "boot"


class Access(Struct, frozen=True):
    """The node pools and nodes that a workload gains or loses.

    Attributes:
        pools: The names of the pools. A pool is also listed if only some of its nodes are affected.
        nodes: The names of the affected nodes. A pool that has no Node objects in the input adds no names.
    """

    pools: tuple[str, ...] = ()
    nodes: tuple[str, ...] = ()


class Difference(Struct, frozen=True, kw_only=True):
    """One aspect of a workload that differs between the two sides.

    Attributes:
        aspect: What was compared.
        before: The answer on the old side in a few words, such as "general, gpu".
        after: The answer on the new side.
        message: What happens now, in full sentences.
        regression: Whether the change is for the worse. `taintwise diff` then exits with 1.
        gained: For the aspect `placement`, where the workload can run only on the new side.
        lost: For the aspect `placement`, where the workload could run only on the old side.
        is_stranded: Whether the workload could run somewhere before, and can run nowhere now.
    """

    aspect: Aspect
    before: str
    after: str
    message: str
    regression: bool
    gained: Access = Access()
    lost: Access = Access()
    is_stranded: bool = False


class Comparison(Struct, frozen=True, kw_only=True):
    """All the differences for one workload.

    Attributes:
        object: The workload.
        component: The name of the pod template, for a custom resource that has several. Otherwise empty.
        cluster: The cluster's name. Empty unless the input holds several clusters.
        differences: One entry for each aspect that changed.
        defined_at: The file and line of the workload, if known. A workload that several clusters share has one
            comparison for each cluster, and all of them have the same `defined_at`.
    """

    object: ObjectRef
    component: str
    cluster: str
    differences: tuple[Difference, ...]
    defined_at: tuple[str, int] | None = None

    @property
    def workload_identity(self) -> Hashable:
        """A value that is equal for the comparisons of one workload in several clusters."""
        return self.object, self.component, self.defined_at

    @property
    def has_regressed(self) -> bool:
        """Whether any of the differences is a regression."""
        return any(difference.regression for difference in self.differences)


class PoolChange(Struct, frozen=True, kw_only=True):
    """A node pool that was added or removed, whose taints changed, or whose nodes Karpenter replaces.

    Attributes:
        pool: The pool's name.
        cluster: The cluster's name. Empty unless the input holds several clusters.
        before: The pool's taints on the old side. None if the old side has no such pool.
        after: The pool's taints on the new side. None if the new side has no such pool.
        replaces_nodes: Whether the change makes Karpenter replace existing nodes. None if that is unknown, as it is
            for every pool that is not a Karpenter NodePool.
        message: What happens to the pool's existing nodes, or "" if there is nothing to say.
    """

    pool: str
    cluster: str
    before: tuple[Taint, ...] | None
    after: tuple[Taint, ...] | None
    replaces_nodes: bool | None = None
    message: str = ""


class DiffResult(Result, frozen=True, kw_only=True):
    """Everything that differs between the old side and the new side.

    Attributes:
        changed: The workloads that have a difference. Workloads with a regression come first.
        workloads: How many workloads were compared, including those that did not change. A workload that several
            clusters share counts once, as in `check`.
        assumptions: What the comparison takes on trust.
        unread: The parts of either side that were not checked.
        pools: The node pools whose taints changed, or whose nodes Karpenter replaces.
    """

    changed: tuple[Comparison, ...]
    workloads: int
    assumptions: tuple[Assumption, ...] = ()
    unread: tuple[Unread, ...] = ()
    pools: tuple[PoolChange, ...] = ()

    @property
    def has_regressed(self) -> bool:
        """Whether any workload has a regression."""
        return any(comparison.has_regressed for comparison in self.changed)
