"""The node lifecycle controller: the taints that follow a node's conditions, and when NoExecute comes, if ever."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping

from msgspec import Struct
from msgspec.structs import replace

from taintwise.model.frozen import FrozenMap
from taintwise.model.nodes import ZONE_LABEL, Condition, Node
from taintwise.model.taints import Taint
from taintwise.scheduling import node_states as states

MONITOR_PERIOD = 5  # seconds
OUT_OF_SERVICE_KEY = "node.kubernetes.io/out-of-service"
EXCLUDED_LABEL = "node.kubernetes.io/exclude-disruption"
PRESSURE_CONDITIONS = ("MemoryPressure", "DiskPressure", "PIDPressure")

_NO_SCHEDULE_FOR = {
    ("Ready", "False"): states.NOT_READY,
    ("Ready", "Unknown"): states.UNREACHABLE,
    ("NetworkUnavailable", "True"): states.NETWORK_UNAVAILABLE,
    **{(kind, "True"): taint for kind, taint in zip(PRESSURE_CONDITIONS, states.PRESSURES, strict=True)},
}
_NO_EXECUTE_FOR = {"False": states.NOT_READY_EVICTS, "Unknown": states.UNREACHABLE_EVICTS}
_OWNED = {
    (taint.key, taint.effect) for taint in (*_NO_SCHEDULE_FOR.values(), *_NO_EXECUTE_FOR.values(), states.CORDONED)
}

_INTERVAL, _SLOW_INTERVAL = 10, 100  # seconds from one node of a zone to the next
_LARGE_ZONE = 50
_UNHEALTHY_PERCENT = 55


def status_of(node: Node, kind: str = "Ready") -> str:
    return node.conditions[kind].status if kind in node.conditions else str(kind == "Ready")


def is_owned(taint: Taint) -> bool:
    """Whether the controller adds and removes this taint itself, whatever a person does."""
    return (taint.key, taint.effect) in _OWNED


def is_called_for(taint: Taint, node: Node) -> bool:
    """Whether the node's state is one that the controller marks with this taint."""
    if taint == states.CORDONED:
        return node.unschedulable
    present = (_NO_SCHEDULE_FOR.get((kind, condition.status)) for kind, condition in node.conditions.items())
    return taint in present or taint == _NO_EXECUTE_FOR.get(status_of(node))


def with_taints(node: Node, taints: Iterable[Taint]) -> Node:
    """Each takes the place of any taint that has its key and effect."""
    slots = {(taint.key, taint.effect): taint for taint in (*node.taints, *taints)}
    return replace(node, taints=tuple(slots.values()))


def without_taints(node: Node, taints: Iterable[Taint]) -> Node:
    gone = set(taints)
    return replace(node, taints=tuple(taint for taint in node.taints if taint not in gone))


def cordoned(node: Node) -> Node:
    return replace(with_taints(node, [states.CORDONED]), unschedulable=True)


def uncordoned(node: Node) -> Node:
    return replace(without_taints(node, [states.CORDONED]), unschedulable=False)


def reporting(node: Node, statuses: Mapping[str, str]) -> Node:
    """The node once its conditions have changed so. A first NoExecute taint comes later: see `evicting`."""
    conditions = FrozenMap(node.conditions | {kind: Condition(status) for kind, status in statuses.items()})
    old = [taint for (kind, _), taint in _NO_SCHEDULE_FOR.items() if kind in statuses]
    new = [taint for (kind, status), taint in _NO_SCHEDULE_FOR.items() if statuses.get(kind) == status]
    changed = replace(with_taints(without_taints(node, old), new), conditions=conditions)
    return evicting(changed) if any(taint in node.taints for taint in _NO_EXECUTE_FOR.values()) else changed


def unreachable(node: Node) -> Node:
    return reporting(node, dict.fromkeys(("Ready", *PRESSURE_CONDITIONS), "Unknown"))


def evicting(node: Node) -> Node:
    """With the NoExecute taint that its Ready condition calls for, and not the other."""
    wanted = _NO_EXECUTE_FOR.get(status_of(node))
    return with_taints(without_no_execute(node), [wanted] if wanted else [])


def without_no_execute(node: Node) -> Node:
    return without_taints(node, _NO_EXECUTE_FOR.values())


class EvictionRate(Struct, frozen=True):
    """How the failed nodes of one zone get their NoExecute taints."""

    nodes: tuple[str, ...]
    interval: int | None  # seconds from one node to the next; None if no node gets it
    cause: str = ""  # why it is not the usual
    lifts_taints: bool = False


class Zones:
    """The controller's count of healthy nodes. A question costs what its failed nodes cost."""

    def __init__(self, nodes: Iterable[Node]) -> None:
        counted = [node for node in nodes if EXCLUDED_LABEL not in node.labels]
        self._sizes = Counter(map(_zone_of, counted))
        self._ready = Counter(_zone_of(node) for node in counted if node.is_ready)

    def eviction_rates(self, failing: Iterable[Node]) -> list[EvictionRate]:
        """`failing` are as they were before they failed, all at once."""
        names: defaultdict[tuple[str, str], list[str]] = defaultdict(list)
        ready = self._ready.copy()
        for node in failing:
            names[_zone_of(node)].append(node.name)
            ready[_zone_of(node)] -= node.is_ready and EXCLUDED_LABEL not in node.labels
        if self._sizes and not any(ready.values()):
            everyone = tuple(name for each in names.values() for name in each)
            return [EvictionRate(everyone, None, "every node of the cluster is down", lifts_taints=True)]
        return [self._rate(zone, tuple(each), ready[zone]) for zone, each in names.items()]

    def _rate(self, zone: tuple[str, str], names: tuple[str, ...], ready: int) -> EvictionRate:
        size = self._sizes[zone]
        down = size - ready
        if not ready or down <= 2 or down * 100 < size * _UNHEALTHY_PERCENT:
            return EvictionRate(names, _INTERVAL)
        cause = f"{down:,} of the {size:,} nodes of {f'zone {zone[1]}' if zone[1] else 'the cluster'} are down"
        return EvictionRate(names, _SLOW_INTERVAL if size > _LARGE_ZONE else None, cause)


def _zone_of(node: Node) -> tuple[str, str]:
    """The controller reads the old labels first."""
    labels = node.labels
    region = labels.get("failure-domain.beta.kubernetes.io/region", labels.get("topology.kubernetes.io/region", ""))
    return region, labels.get("failure-domain.beta.kubernetes.io/zone", labels.get(ZONE_LABEL, ""))
