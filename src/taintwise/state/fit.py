"""Would a node, or a new node of a pool, take this pod? `run`, `explain` and `simulate` all ask here.

They differ only in what they make of "unknown": the controller does not evict, and the others list an assumption.
"""

from collections.abc import Iterator

from msgspec import Struct
from msgspec.structs import replace

from taintwise.model.frozen import FrozenMap, Labels
from taintwise.model.nodes import HOSTNAME_LABEL, ZONE_LABEL, Node
from taintwise.model.pools import Autoscaler, LabelValues, Pool
from taintwise.model.shapes import PodTemplate
from taintwise.scheduling.blockers import Filter
from taintwise.scheduling.filters.pool import PoolFit
from taintwise.state.cluster import ClusterState
from taintwise.state.pool_room import limit_blockers

_NEW_NODE = "(a new node)"
USUAL_LABELS: Labels = FrozenMap({"kubernetes.io/os": "linux"})
_BETWEEN_PODS = (Filter.PORTS, Filter.SPREAD, Filter.POD_AFFINITY)


class NewNode(Struct, frozen=True):
    """A copy of one of a pool's nodes, or else a node with just what the pool declares."""

    node: Node
    pool: Pool | None  # None if only its nodes tell of it
    model: Node | None = None


def may_add_node(state: ClusterState, pool: Pool) -> bool:
    """In an input with no nodes, a pool also speaks for those that it has."""
    size = len(state.members(pool.name))
    return pool.can_grow(size) or (not state.has_real_nodes and (pool.min_size is None or size < pool.min_size))


def new_node_fit(
    state: ClusterState, template: PodTemplate, pool: Pool | str, name: str = _NEW_NODE, lost_zone: str = ""
) -> tuple[PoolFit, NewNode | None]:
    """The best answer among the nodes that the pool could add, with that node. Whether it will grow is not asked."""
    if isinstance(pool, Pool) and (declared := state.pool_fit(template, pool)).blockers:
        return declared, None
    if isinstance(pool, Pool) and (blockers := limit_blockers(state, template, pool)):
        return PoolFit(blockers), None
    tried = []
    for new in _new_nodes(state, template, pool, name):
        if not lost_zone or new.node.zone != lost_zone:
            tried.append((fit := fit_on(state, template, new), new))
            if not fit.blockers:
                break
    return min(tried, key=lambda each: len(each[0].blockers), default=(PoolFit(), None))


def fit_on(state: ClusterState, template: PodTemplate, new: NewNode) -> PoolFit:
    """The node may have been added already, and have pods."""
    shape, scheduler, pool = template.shape, state.occupied, new.pool
    declared = PoolFit() if pool is None else state.pool_fit(template, _in_zone(state, pool, new.node.zone))
    is_near_others = shape.affinity or shape.anti_affinity or shape.spread or shape.host_ports
    if declared.blockers or not (new.model or is_near_others or scheduler.node_usage.possible_repellers(template)):
        return declared
    has_nodes = state.has_real_nodes
    with scheduler.trial():
        if scheduler.index.node(new.node.name) is None:
            add_node(state, new)
        # Without nodes, the pods that it wants to be near are missing from the input too.
        result = scheduler.assess(template if has_nodes else template.with_shape(affinity=()))
        there = scheduler.index.named(new.node.name)
        blockers = result.blockers(there)
    if new.model or pool is None:
        return PoolFit(tuple(blockers), result.unknowns(there))
    keys = {term.topology_key for term in shape.affinity + shape.anti_affinity}
    keys |= {constraint.topology_key for constraint in shape.spread}
    if has_nodes and any(new.node.labels.get(key, new.node.name) == new.node.name for key in keys - {HOSTNAME_LABEL}):
        doubt = f"whether a new node of pool {pool.name} would suit its pod affinity and spread is not known"
        return replace(declared, unknowns=(*declared.unknowns, doubt))
    return replace(declared, blockers=tuple(each for each in blockers if each.filter in _BETWEEN_PODS))


def add_node(state: ClusterState, new: NewNode) -> None:
    """For the scheduler alone, with the pods of its DaemonSets. Call it inside a trial."""
    state.occupied.put_node(new.node)
    for pod in state.pods.on(new.model.name) if new.model else ():
        if (pod.is_daemon or pod.is_static) and not (pod.terminating or pod.is_finished):
            state.occupied.bind(pod.template, new.node.name)


def copy_of(state: ClusterState, model: Node, name: str, pool: Pool | None = None) -> NewNode:
    """Empty and healthy. A declared pool knows its taints better than a node does, which anyone may have tainted."""
    taints = state.classes.lasting(pool.taints if pool and not pool.unknown_taints else model.taints)
    labels = FrozenMap(model.labels | {HOSTNAME_LABEL: name})
    node = Node(
        name=name, labels=labels, taints=taints, allocatable=model.allocatable, pool=model.pool, is_assumed=True
    )
    return NewNode(node, pool, model)


def _new_nodes(state: ClusterState, template: PodTemplate, pool: Pool | str, name: str) -> Iterator[NewNode]:
    """One for each zone."""
    declared = pool if isinstance(pool, Pool) else None
    members = state.members(pool.name if isinstance(pool, Pool) else pool)
    # Karpenter picks each node's size for the pods that wait.
    is_alike = declared is None or declared.autoscaler is not Autoscaler.KARPENTER
    models = {node.zone: node for node in members if not node.is_assumed} if is_alike else {}
    yield from (copy_of(state, model, name, declared) for model in models.values())
    if declared and not models:
        domains = {constraint.topology_key: name for constraint in template.shape.spread}
        labels = domains | sure_labels(declared) | {HOSTNAME_LABEL: name}
        taints = state.classes.lasting(declared.taints)
        for each in [labels | {ZONE_LABEL: zone} for zone in _zones_of(state, declared)] or [labels]:
            node = Node(name=name, labels=FrozenMap(each), taints=taints, pool=declared.name, is_assumed=True)
            yield NewNode(node, declared)


def named_values(pool: Pool, key: str) -> list[str]:
    """Empty if the pool does not say which values the label may have."""
    requirements = pool.labels[key].requirements if key in pool.labels else ()
    listed = (value for each in requirements if each.operator == "In" for value in each.values)
    return [value for value in dict.fromkeys(listed) if all(each.accepts(value) for each in requirements)]


def sure_labels(pool: Pool) -> Labels:
    """Those that every node of the pool has."""
    values = {key: named_values(pool, key) for key in pool.labels}
    return FrozenMap(USUAL_LABELS | {key: each[0] for key, each in values.items() if len(each) == 1})


def _zones_of(state: ClusterState, pool: Pool) -> list[str]:
    if (offered := pool.labels.get(ZONE_LABEL)) is None:
        return []
    seen = state.occupied.index.by_label.get(ZONE_LABEL, ())
    accepted = [zone for zone in seen if all(each.accepts(zone) for each in offered.requirements)]
    return named_values(pool, ZONE_LABEL) or accepted


def _in_zone(state: ClusterState, pool: Pool, zone: str) -> Pool:
    if zone not in _zones_of(state, pool):
        return pool
    return replace(pool, labels=FrozenMap(pool.labels | {ZONE_LABEL: LabelValues.one_of(ZONE_LABEL, zone)}))
