"""Chooses the *targets*: the nodes that an event happens to.

A declared pool that has no nodes in the input gets a *stand-in*, which is a made-up node of that pool. If the input has
no nodes and no pools, the target is `ANY_NODE`, which accepts every workload.
"""

from collections.abc import Collection, Iterator

from msgspec import Struct
from msgspec.structs import replace

from taintwise.commands.simulate.events import NodeSelection
from taintwise.model.errors import InputError, did_you_mean
from taintwise.model.frozen import EMPTY
from taintwise.model.nodes import ZONE_LABEL, Node
from taintwise.model.pools import Pool
from taintwise.model.selectors import EVERYTHING, NodeTerm, Selector
from taintwise.model.shapes import PodShape, PodTemplate
from taintwise.model.text import join_words
from taintwise.model.workloads import Workload
from taintwise.scheduling.filters.pool import Answer, pool_verdict
from taintwise.state.cluster import ClusterState
from taintwise.state.new_nodes import USUAL_LABELS, certain_labels, named_values
from taintwise.state.placement import placement_of


class Target(Struct, frozen=True):
    """A node from the input, or a stand-in."""

    node: Node
    pool: Pool | None = None  # the pool that a stand-in represents

    def can_run(self, state: ClusterState, workload: Workload) -> bool:
        """Return whether the workload can be scheduled on this target. For a stand-in, "unknown" counts as True."""
        if not self.node.is_assumed:
            return bool(placement_of(state, workload).nodes & state.initial.index.named(self.node.name))
        if self.pool is None:
            return True
        if workload.is_agent and not self.pool.runs_daemons:
            return False
        return placement_of(state, workload).pools[self.pool].answer is not Answer.NO


ANY_NODE = Target(Node(name="a node", labels=USUAL_LABELS, is_assumed=True))


def stand_in(state: ClusterState, pool: Pool) -> Target:
    """Return a made-up node of the pool, with the pool's certain labels and permanent taints."""
    permanent = state.classes.dedicated(pool.taints)
    node = Node(name=f"a node of pool {pool.name}", labels=certain_labels(pool), taints=permanent, pool=pool.name)
    return Target(replace(node, is_assumed=True), pool)


def chosen_targets(state: ClusterState, selection: NodeSelection) -> list[Target]:
    """Return the targets that match the selection, or raise InputError if there are none.

    An empty selection matches every node, and a stand-in for every pool that has no nodes.
    """
    if not state.has_nodes:
        if not selection.is_empty:
            raise InputError(
                "the input has no nodes or pools: add them to the input, or choose no node to simulate a generic node"
            )
        return [ANY_NODE]
    _refuse_unknown(state, selection)
    nodes = state.initial.index.matching(selection.selector or EVERYTHING)
    if selection.nodes:
        nodes &= state.initial.index.named(*selection.nodes)
    if selection.pool:
        nodes &= state.initial.nodes_by_pool.get(selection.pool, 0)
    targets = [Target(node) for node in state.initial.index.members(nodes) if selection.zone in ("", node.zone)]
    targets += [stand_in(state, pool) for pool in _empty_pools(state) if _selects_pool(selection, pool)]
    if not targets:
        raise InputError(f"no node or pool is {join_words(_describe_selection(selection))}")
    return targets


def _empty_pools(state: ClusterState) -> list[Pool]:
    """Return the declared pools that have no nodes in the input."""
    return [pool for pool in state.pools if not state.initial.nodes_by_pool[pool.name]]


def _selects_pool(selection: NodeSelection, pool: Pool) -> bool:
    """Return whether the selection matches the nodes that a pool would have."""
    if selection.nodes or selection.pool not in ("", pool.name):
        return False
    zone_labels = {ZONE_LABEL: selection.zone} if selection.zone else {}
    selector = (selection.selector or EVERYTHING) & Selector.equal_to(zone_labels)
    # Test the selector as if it were the node affinity of an empty pod, and ignore the pool's taints.
    probe = PodTemplate("", EMPTY, PodShape(node_terms=(NodeTerm(selector),) if selector.requirements else None))
    fit = pool_verdict(probe, replace(pool, unknown_taints=""), ())
    is_named = selection.pool == pool.name or selection.zone in named_values(pool, ZONE_LABEL)
    return not fit.blockers and (is_named or not fit.unknowns)


def _refuse_unknown(state: ClusterState, selection: NodeSelection) -> None:
    """Raise InputError if the selection names a node, pool or zone that is not in the input."""
    cluster = state.cluster
    names = {node.name for node in cluster.nodes}
    pools = {*(node.pool for node in cluster.nodes), *(pool.name for pool in cluster.pools)}
    for name in selection.nodes:
        if name not in names and name in pools:
            raise InputError(f"there is no node {name}; did you mean --pool {name}?")
        _require_known("node", name, names)
    if selection.pool:
        _require_known("pool", selection.pool, pools)
    if selection.zone:
        zones = {node.zone for node in cluster.nodes}
        for pool in cluster.pools:
            zones.update(named_values(pool, ZONE_LABEL))
        _require_known("zone", selection.zone, zones - {""})


def _require_known(noun: str, name: str, known: Collection[str]) -> None:
    """Raise InputError, with suggestions, if `name` is not one of the `known` names."""
    if name not in known:
        others = f"; the input has {join_words(sorted(known), most=6) or f'no {noun}s'}"
        raise InputError(f"there is no {noun} {name}{did_you_mean(name, sorted(known)) or others}")


def _describe_selection(selection: NodeSelection) -> Iterator[str]:
    """Yield a phrase for each part of the selection, such as `in pool gpu`."""
    if selection.nodes:
        yield f"named {join_words(selection.nodes, 'or')}"
    if selection.pool:
        yield f"in pool {selection.pool}"
    if selection.zone:
        yield f"in zone {selection.zone}"
    if selection.selector:
        yield f"labelled {selection.selector}"
