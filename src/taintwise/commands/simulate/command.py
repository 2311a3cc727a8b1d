"""The entry points of `simulate`: validate the arguments, and predict what an event would do to every pod."""

import time
from collections.abc import Iterable
from typing import Literal

from msgspec.structs import replace

from taintwise.commands.common.scope import Scope
from taintwise.commands.simulate.events import DEFAULT_DOWN_FOR, Event, EventKind, NodeSelection
from taintwise.commands.simulate.result import Ranking, Simulation
from taintwise.commands.simulate.run import simulate_event, simulate_on_each
from taintwise.model.cluster import Inventory
from taintwise.model.errors import InputError, did_you_mean
from taintwise.model.selectors import Selector
from taintwise.model.taints import Taint, parse_taint, split_taint
from taintwise.model.text import join_words
from taintwise.model.units import Duration, IntOrPercent
from taintwise.model.unread import unread_error_suffix
from taintwise.scheduling.validation import taint_problems
from taintwise.state.cluster import ClusterState

Pressure = Literal["memory", "disk", "pid"]
_STATUSES = ("True", "False", "Unknown")
_PRESSURE_CONDITIONS = {"memory": "MemoryPressure", "disk": "DiskPressure", "pid": "PIDPressure"}


def simulate(
    inventory: Inventory,
    event: str,
    *nodes: str,
    selector: str | None = None,
    pool: str | None = None,
    zone: str | None = None,
    taints: Iterable[str] | None = None,
    resource: Pressure | None = None,
    max_unavailable: int | str | None = None,
    surge: int | str | None = None,
    down_for: str | None = None,
    condition: str | None = None,
    namespace: str | None = None,
    cluster_name: str = "",
) -> Simulation:
    """Predict what happens to every pod, and when, if the event happens to all the chosen nodes together.

    For example, `simulate(inventory, "drain", "n1")`. Each keyword takes the same text as its command-line option.
    `nodes`, `selector`, `pool` and `zone` choose the nodes, and `condition` is TYPE[=STATUS]. With `namespace`, only
    the pods of that namespace are reported, but the other pods still move and use capacity.

    Raises InputError for an unknown node, pool or zone, and for an option that does not apply to the event.
    """
    parsed_event = parse_event(event, taints, resource, max_unavailable, surge, down_for, condition)
    selection = parse_node_selection(nodes, selector, pool, zone)
    state = _cluster_state(inventory, cluster_name)
    return replace(
        simulate_event(state, parsed_event, selection, Scope(namespace), time.time()),
        unread=state.cluster.unread,
        cluster_title=inventory.title(cluster_name),
    )


def simulate_each(
    inventory: Inventory,
    event: str,
    *nodes: str,
    selector: str | None = None,
    pool: str | None = None,
    zone: str | None = None,
    taints: Iterable[str] | None = None,
    resource: Pressure | None = None,
    max_unavailable: int | str | None = None,
    surge: int | str | None = None,
    down_for: str | None = None,
    condition: str | None = None,
    namespace: str | None = None,
    cluster_name: str = "",
) -> Ranking:
    """Simulate the event on one node at a time, and rank the nodes by the harm done.

    The arguments are the same as for `simulate`. If no nodes are chosen, every node is tried.
    """
    parsed_event = parse_event(event, taints, resource, max_unavailable, surge, down_for, condition)
    selection = parse_node_selection(nodes, selector, pool, zone)
    state = _cluster_state(inventory, cluster_name)
    return replace(
        simulate_on_each(state, parsed_event, selection, Scope(namespace), time.time()),
        unread=state.cluster.unread,
        cluster_title=inventory.title(cluster_name),
    )


def parse_event(
    name: str,
    taints: Iterable[str] | None,
    resource: Pressure | None,
    max_unavailable: int | str | None,
    surge: int | str | None,
    down_for: str | None,
    condition: str | None,
) -> Event:
    """Build an Event from the command's arguments, or raise InputError if they are invalid.

    This needs no cluster, so a mistake can be reported before a cluster is read.
    """
    if name not in tuple(EventKind):
        hint = did_you_mean(name, EventKind) or f": use {_join_with_or(EventKind)}"
        raise InputError(f"{name} is not an event{hint}")
    kind = EventKind(name)
    for flag, value, kinds in (
        ("--taint", taints, (EventKind.TAINT, EventKind.UNTAINT)),
        ("a condition's type", condition, (EventKind.CONDITION,)),
        ("--resource", resource, (EventKind.PRESSURE,)),
        ("--max-unavailable", max_unavailable, (EventKind.DRAIN,)),
        ("--surge", surge, (EventKind.DRAIN,)),
        ("--down-for", down_for, (EventKind.REBOOT, EventKind.DRAIN)),
    ):
        if value not in (None, [], ()) and kind not in kinds:
            raise InputError(f"{flag} goes with {_join_with_or(kinds)}, not with {kind}")
    if resource and resource not in _PRESSURE_CONDITIONS:
        raise InputError(f"{resource} is not a resource: use {join_words(_PRESSURE_CONDITIONS, 'or')}")
    event = Event(
        kind,
        taints=_parse_taints(kind, taints or ()),
        condition=_PRESSURE_CONDITIONS[resource or "memory"],
        max_unavailable=None if max_unavailable is None else IntOrPercent.parse(str(max_unavailable)),
        surge=None if surge is None else IntOrPercent.parse(str(surge)),
        down_for=DEFAULT_DOWN_FOR if down_for is None else Duration.parse(down_for),
    )
    if kind is EventKind.CONDITION:
        event = _with_condition(event, condition or "")
    if event.is_rolling and not any(share and share.amount for share in (event.max_unavailable, event.surge)):
        raise InputError("--max-unavailable and --surge cannot both be 0, because then no node could be drained")
    if down_for is not None and kind is EventKind.DRAIN and not event.is_rolling:
        raise InputError("--down-for applies to a drain only in a rolling upgrade: add --max-unavailable or --surge")
    return event


def _with_condition(event: Event, text: str) -> Event:
    """Return the event with the condition's type and status, parsed from TYPE[=STATUS].

    Raise InputError if the type is missing, or if the status is not True, False or Unknown.
    """
    condition_type, has_status, status = text.partition("=")
    if not condition_type:
        raise InputError("condition needs a type, for example: simulate condition KernelDeadlock NODE")
    if has_status and status.capitalize() not in _STATUSES:
        raise InputError(f"{text}: a condition's status must be {join_words(_STATUSES, 'or')}")
    return replace(event, condition=condition_type, status=status.capitalize())


def _join_with_or(kinds: Iterable[EventKind]) -> str:
    """List all the event kinds in words, such as `reboot or drain`."""
    return join_words(kinds, "or", most=len(EventKind))


def _parse_taints(kind: EventKind, texts: Iterable[str]) -> tuple[Taint, ...]:
    """Parse the `--taint` arguments. For `untaint`, a key is enough, and kubectl's final `-` is allowed.

    Raise InputError if a taint is invalid, or if the event is `taint` or `untaint` and no taint is given.
    """
    texts = [texts] if isinstance(texts, str) else list(texts)
    if not texts and kind in (EventKind.TAINT, EventKind.UNTAINT):
        raise InputError(f"{kind} needs --taint key=value:Effect")
    if kind is EventKind.UNTAINT:
        return tuple(split_taint(text.removesuffix("-")) for text in texts)
    taints = tuple(map(parse_taint, texts))
    for _, invalid in taint_problems(taints):
        raise InputError(f"the API server would refuse that taint: {invalid.problem}")
    return taints


def parse_node_selection(
    nodes: tuple[str, ...], selector: str | None, pool: str | None, zone: str | None
) -> NodeSelection:
    """Build a NodeSelection from the command's arguments. A node may be written as NAME or node/NAME."""
    return NodeSelection(
        nodes=tuple(node.removeprefix("node/").removeprefix("nodes/") for node in nodes),
        selector=Selector.parse(selector) if selector else None,
        pool=pool or "",
        zone=zone or "",
    )


def _cluster_state(inventory: Inventory, cluster_name: str) -> ClusterState:
    """Return the state of the chosen cluster. Raise InputError if it has no workloads, nodes or pools."""
    cluster = inventory.single(cluster_name)
    if not (cluster.workloads or cluster.nodes or cluster.pools):
        cause = "the input has no workloads, nodes or pools"
        raise InputError(f"nothing to simulate: {cause}{unread_error_suffix(cluster.unread)}")
    return ClusterState(cluster)
