"""The sections of a Policy that act on nodes: gates, problems, evictions and their limits."""

from typing import Annotated, Literal

from msgspec import Meta, field

from taintwise.model.policy_base import Section
from taintwise.model.selectors import EVERYTHING, Selector
from taintwise.model.taints import Taint
from taintwise.model.units import Duration, Share

Spared = Literal["agents", "bare", "critical", "annotated", "localStorage", "pvc"]
DEFAULT_SPARED: tuple[Spared, ...] = ("agents", "bare", "critical", "annotated")
RuleName = Annotated[str, Meta(min_length=1, max_length=253)]


class NodeRule(Section, frozen=True, kw_only=True):
    node_selector: Selector = EVERYTHING
    dry_run: bool = False


class ConditionTest(Section, frozen=True, kw_only=True):
    """A node condition with this status."""

    type: str
    status: Literal["True", "False", "Unknown"] = "True"


class Trigger(ConditionTest, frozen=True, kw_only=True):
    """A node condition that has had this status for some time."""

    held_for: Duration = field(default=Duration(0), name="for")


class Gate(NodeRule, frozen=True, kw_only=True):
    """Keeps a node tainted until it is really ready."""

    name: RuleName
    taint: Taint
    daemon_sets: tuple[Annotated[str, Meta(pattern="^[^/]+/[^/]+$")], ...] = ()
    conditions: tuple[ConditionTest, ...] = ()
    mode: Literal["startup", "continuous"] = "startup"
    require_node_ready: bool = True
    stable_for: Duration = Duration(10)
    evict_after: Duration = Duration(300)


class Problem(NodeRule, frozen=True, kw_only=True):
    """Turns a node condition into a taint, and optionally a cordon and a drain."""

    name: RuleName
    when: Annotated[tuple[Trigger, ...], Meta(min_length=1)]
    taint: Taint
    cordon: bool = False
    drain: bool = False
    drain_timeout: Duration = Duration(1800)
    spare: tuple[Spared, ...] = DEFAULT_SPARED


class Evict(NodeRule, frozen=True, kw_only=True):
    """Moves pods that do not tolerate these NoSchedule taints."""

    taints: tuple[str, ...]
    require_fit: bool = True
    max_per_owner: Annotated[int, Meta(ge=1)] | None = 1
    spare: tuple[Spared, ...] = DEFAULT_SPARED


class Limits(Section, frozen=True, kw_only=True):
    """Caps on the nodes that taintwise disrupts, by any rule."""

    max_disrupted_nodes: Share = Share(10, is_percent=True)
    max_disrupted_nodes_per_hour: Share = Share(25, is_percent=True)
