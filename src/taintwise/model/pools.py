"""Pools: nodes that may not exist yet, so each label is a set of possible values."""

from enum import StrEnum

from msgspec import Struct

from taintwise.model.frozen import EMPTY, FrozenMap
from taintwise.model.origins import FieldFault, Place
from taintwise.model.selectors import Requirement
from taintwise.model.taints import Taint
from taintwise.model.workloads import ObjectRef


class LabelValues(Struct, frozen=True):
    """The values that a label may have: those that pass every requirement.

    With no `unknown` cause the pool offers each of them, as Karpenter does. With one, the nodes
    have one of them and the input does not say which.
    """

    requirements: tuple[Requirement, ...]
    unknown: str = ""

    @classmethod
    def one_of(cls, key: str, *values: str, unknown: str = "") -> "LabelValues":
        return cls((Requirement(key, "In", values),), unknown)

    @classmethod
    def anything(cls, key: str, unknown: str = "") -> "LabelValues":
        """Present, with any value."""
        return cls((Requirement(key, "Exists"),), unknown)


class Autoscaler(StrEnum):
    NONE = "none"
    CLUSTER_AUTOSCALER = "cluster-autoscaler"
    KARPENTER = "karpenter"


class Pool(Struct, frozen=True, eq=False, kw_only=True):
    name: str
    ref: ObjectRef  # the object that declares it
    place: Place
    labels: FrozenMap[str, LabelValues] = EMPTY
    unknown_labels: str = ""  # why labels that are not listed may be there too
    taints: tuple[Taint, ...] = ()  # as its nodes register, with the provider's own
    startup_taints: tuple[Taint, ...] = ()  # those that the source declares as such, apart from `taints`
    unknown_taints: str = ""  # why there may be more
    min_size: int | None = None
    max_size: int | None = None  # None: unbounded or unknown
    autoscaler: Autoscaler = Autoscaler.NONE
    runs_daemons: bool = True  # not so on Fargate
    faults: tuple[FieldFault, ...] = ()

    @property
    def can_have_nodes(self) -> bool:
        return self.max_size != 0

    def can_grow(self, size: int) -> bool:
        return self.autoscaler is not Autoscaler.NONE and (self.max_size is None or size < self.max_size)
