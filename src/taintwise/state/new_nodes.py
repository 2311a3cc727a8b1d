"""What the next node of a pool would look like, and whether that node would take a pod.

cluster-autoscaler adds a node that is like the pool's existing nodes, so a copy of such a node stands for the new one.
Karpenter picks a size for each node, and a pool at zero has no node to copy. In those two cases the new node has only
the labels and taints that the pool declares, and its size is not known.
"""

from collections.abc import Iterator

from msgspec import Struct
from msgspec.structs import replace

from taintwise.catalog.karpenter import provider_of
from taintwise.model.frozen import FrozenMap, Labels
from taintwise.model.nodes import HOSTNAME_LABEL, OLD_LABEL_NAMES, ZONE_LABEL, Node
from taintwise.model.pools import LabelValues, Pool
from taintwise.model.shapes import PodShape, PodTemplate
from taintwise.model.workloads import Pod
from taintwise.scheduling.blockers import Filter
from taintwise.scheduling.filters.declared_features import unknown_features
from taintwise.scheduling.filters.pool import PoolFit
from taintwise.scheduling.volume_binding import bindings_of
from taintwise.state import pool_room
from taintwise.state.cluster import ClusterState
from taintwise.state.karpenter.launch import launcher_for, promised_on_new_nodes

# The labels that a new node is assumed to have, unless its pool gives them another value.
USUAL_LABELS: Labels = FrozenMap({"kubernetes.io/os": "linux"})
# The filters that depend on the other pods, but not on a node's size.
_BETWEEN_PODS = (Filter.PORTS, Filter.SPREAD, Filter.POD_AFFINITY)


class NewNode(Struct, frozen=True):
    """A node that a pool could add."""

    node: Node
    pool: Pool | None  # None if the input has the pool's nodes, but not its definition
    model: Node | None = None  # the existing node that this node is a copy of
    unproven_zone: str = ""  # why it is not known whether the pool can add a node in this node's zone


def possible_nodes(state: ClusterState, template: PodTemplate, pool: Pool | str, name: str) -> Iterator[NewNode]:
    """Yield the nodes that the pool could add for this pod: one for each zone."""
    declared = pool if isinstance(pool, Pool) else None
    members = state.members(pool.name if isinstance(pool, Pool) else pool)
    model_by_zone = {node.zone: node for node in pool_room.nodes_to_copy(declared, members)}
    for model in model_by_zone.values():
        yield copy_of(state, model, name, declared)
    if declared is None or model_by_zone:
        return

    # The node is a domain of its own for each spread, unless the pool says which value the label has.
    domains = {constraint.topology_key: name for constraint in template.shape.spread}
    labels = domains | certain_labels(declared) | {HOSTNAME_LABEL: name}
    taints = state.classes.dedicated(declared.taints)
    for zone, unproven_zone in _zones_to_try(state, template, declared, name).items():
        node_labels = labels | {ZONE_LABEL: zone} if zone else labels
        node = Node(name=name, labels=FrozenMap(node_labels), taints=taints, pool=declared.name, is_assumed=True)
        yield NewNode(node, declared, unproven_zone=unproven_zone)


def _zones_to_try(state: ClusterState, template: PodTemplate, pool: Pool, node_name: str) -> dict[str, str]:
    """Return the zones in which to try a new node.

    Each zone maps to "" if the pool is known to have that zone, and otherwise to the reason for doubt. The zone
    `node_name` stands for a zone that has no node yet. The only zone is "" if nothing in the input names a zone.
    """
    zones = dict.fromkeys(_zones_of(state, pool), "")
    launcher = launcher_for(state, template, pool)
    if launcher is None or named_values(pool, ZONE_LABEL):
        return zones or {"": ""}

    # Karpenter launches in any zone of the node class's subnets, and the input does not list those zones.
    cause = f"the zones of NodePool {pool.name} are not all known; add its node class with its status, or a requirement"
    proven = [zone for zone in launcher.node_pool.known_values(ZONE_LABEL) if zone]
    for zone in (*zones, *launcher.zones_asked_for(state, template)):
        zones[zone] = cause
    zones = dict.fromkeys(proven, "") | {zone: cause for zone in zones if zone not in proven}
    if not zones:
        return {"": ""}
    # A zone that has no node yet can help, unless the pod must be in the zone of another pod.
    if all(term.topology_key != ZONE_LABEL for term in template.shape.affinity):
        zones[node_name] = cause
    return zones


def fit_on(state: ClusterState, template: PodTemplate, new: NewNode) -> PoolFit:
    """Return whether this new node takes the pod. The node may have been added already, and may have pods."""
    shape, scheduler, pool = template.shape, state.scheduler_with_pods, new.pool
    declared = PoolFit()
    if pool is not None:
        in_zone = _narrow_to_zone(pool, new.node.zone)
        if launcher := launcher_for(state, template, pool):
            other_nodes = [node for node in state.members(pool.name) if node.name != new.node.name]
            declared = launcher.fit(state, template, other_nodes, promised_on_new_nodes(state, pool), in_zone=in_zone)
        else:
            declared = pool_room.fit_in_group(state, template, pool, in_zone)
    if not (new.model or declared.blockers):
        declared = _with_volumes_and_features(state, template, declared)
    if declared.blockers:
        return declared
    devices = PoolFit()
    if new.model and pool is not None:
        template, devices = pool_room.without_awaited_devices(template, pool, new.model)

    # The filters can add to that answer only if the node has a known size, or if other pods matter to this pod.
    depends_on_other_pods = shape.affinity or shape.anti_affinity or shape.spread or shape.host_ports
    if not (new.model or depends_on_other_pods or scheduler.node_usage.possible_repellers(template)):
        return declared

    has_nodes = state.has_real_nodes
    with scheduler.trial():
        if scheduler.index.node(new.node.name) is None:
            add_node(state, new)
        # An input with no nodes also lacks the pods that this pod wants to be near, so its affinity is ignored.
        result = scheduler.assess(template if has_nodes else template.with_shape(affinity=()))
        only_new_node = scheduler.index.named(new.node.name)
        blockers = result.blockers(only_new_node)
    if new.model or pool is None:
        return PoolFit(tuple(blockers), result.unknowns(only_new_node)).with_unknowns_of(devices)

    # The node is not a copy, so most of its labels are unknown. Only the filters between pods can be trusted.
    if has_nodes and _has_unknown_domain(new.node, shape):
        unknown_cause = f"a new node of pool {pool.name} may not meet the pod's affinity and topology spread"
        return replace(declared, unknowns=(*declared.unknowns, unknown_cause))
    return replace(declared, blockers=tuple(blocker for blocker in blockers if blocker.filter in _BETWEEN_PODS))


def _with_volumes_and_features(state: ClusterState, template: PodTemplate, fit: PoolFit) -> PoolFit:
    """Add what a pool's definition does not show: claims that get no volume on any node, and declared features."""
    if template.shape.node_features:
        fit = fit.with_unknowns_of(PoolFit.unknown(unknown_features(template.shape)))
    for binding in bindings_of(state.cluster, template):
        if binding.failure or binding.node_terms == ():
            return PoolFit((binding.failure or binding.blocker,))
        if binding.unknown:
            fit = fit.with_unknowns_of(PoolFit.unknown(binding.unknown))
    return fit


def topology_keys(shape: PodShape) -> set[str]:
    """Return the topology keys of the pod's affinity, anti-affinity and spread."""
    keys = {term.topology_key for term in shape.affinity + shape.anti_affinity}
    return keys | {constraint.topology_key for constraint in shape.spread}


def _has_unknown_domain(node: Node, shape: PodShape) -> bool:
    """Return whether the new node's value is unknown for a topology key of the pod's affinity or spread."""
    keys = topology_keys(shape)
    # `possible_nodes` uses the node's name in place of an unknown value. For the hostname, the name is the real value.
    keys.discard(HOSTNAME_LABEL)
    return any(node.labels.get(key, node.name) == node.name for key in keys)


def add_node(state: ClusterState, new: NewNode) -> None:
    """Give the scheduler the new node, with its DaemonSet pods and static pods. Call this inside a trial."""
    state.scheduler_with_pods.put_node(new.node)
    if new.model is None:
        return
    for pod in node_bound_pods(state, new.model):
        state.scheduler_with_pods.bind(pod.template, new.node.name)


def node_bound_pods(state: ClusterState, node: Node) -> list[Pod]:
    """Return the node's DaemonSet pods and static pods, which a copy of the node has too."""
    pods = []
    for pod in state.pods.on(node.name):
        if (pod.is_daemon or pod.is_static) and not (pod.terminating or pod.is_finished):
            pods.append(pod)
    return pods


def copy_of(state: ClusterState, model: Node, name: str, pool: Pool | None = None) -> NewNode:
    """Return an empty and healthy copy of a node."""
    # A pool's definition knows the taints better than a node does, because anyone may have tainted the node.
    taints = state.classes.dedicated(pool.taints if pool and not pool.unknown_taints else model.taints)
    labels = FrozenMap(model.labels | {HOSTNAME_LABEL: name})
    node = Node(
        name=name, labels=labels, taints=taints, allocatable=model.allocatable, pool=model.pool, is_assumed=True
    )
    return NewNode(node, pool, model)


def named_values(pool: Pool, key: str) -> list[str]:
    """Return the values that the pool lists for a label. The list is empty if the pool does not name any."""
    return pool.labels[key].listed() if key in pool.labels else []


def _is_offered(offered: LabelValues, value: str) -> bool:
    """Return whether a pool's requirements on a label allow this value."""
    return all(requirement.accepts(value) for requirement in offered.requirements)


def certain_labels(pool: Pool) -> Labels:
    """Return the labels that every node of the pool has."""
    labels = dict(USUAL_LABELS)
    for key in pool.labels:
        values = named_values(pool, key)
        if len(values) == 1:
            labels[key] = values[0]
    return FrozenMap(labels)


def _zones_of(state: ClusterState, pool: Pool) -> list[str]:
    """Return the zones that the pool names or, if it names none, the zones of existing nodes that it allows."""
    offered = pool.labels.get(ZONE_LABEL)
    if offered is None:
        return []
    existing_zones = state.scheduler_with_pods.index.by_label.get(ZONE_LABEL, ())
    return named_values(pool, ZONE_LABEL) or [zone for zone in existing_zones if _is_offered(offered, zone)]


def _narrow_to_zone(pool: Pool, zone: str) -> Pool:
    """Return a copy of the pool that offers only this zone. If the pool lacks the zone, it is unchanged."""
    if not zone or ZONE_LABEL not in pool.labels or not _is_offered(pool.labels[ZONE_LABEL], zone):
        return pool
    keys = [ZONE_LABEL, *(old for old, new in OLD_LABEL_NAMES.items() if new == ZONE_LABEL)]
    if pool.karpenter:
        keys += provider_of(pool.karpenter.provider).zone_labels
    return replace(pool, labels=FrozenMap(pool.labels | {key: LabelValues.one_of(key, zone) for key in keys}))
