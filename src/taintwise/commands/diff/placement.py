"""Compares where a workload can run: which node pools and nodes it gains, and which it loses."""

from taintwise.commands.diff.result import Access, Aspect, Difference
from taintwise.commands.diff.version import DiffSide, FeasibleSet
from taintwise.model.text import named


def placement_difference(old: DiffSide, before: FeasibleSet, new: DiffSide, after: FeasibleSet) -> Difference | None:
    """Return how a workload's placement changes, or None if it does not. Any lost pool or node is a regression."""
    lost = _access_only_on(old, before, new, after)
    gained = _access_only_on(new, after, old, before)
    unknown_on_one_side = sorted(before.unknown_pools ^ after.unknown_pools)
    if not (lost.pools or gained.pools or unknown_on_one_side):
        return None

    is_stranded = after.is_nowhere and not before.is_nowhere
    sentences = []
    if is_stranded:
        sentences.append("The workload can no longer run anywhere.")
    if lost.pools:
        sentences.append(f"The workload loses access to {_access_text(lost)}.")
    if gained.pools:
        sentences.append(f"The workload gains access to {_access_text(gained)}.")
    if unknown_on_one_side:
        pools = named("pool", unknown_on_one_side)
        sentences.append(f"On one side, taintwise cannot tell whether the workload can run on {pools}.")
    return Difference(
        aspect=Aspect.PLACEMENT,
        before=describe_placement(old, before),
        after=describe_placement(new, after),
        message=" ".join(sentences),
        regression=bool(lost.pools) or is_stranded,
        gained=gained,
        lost=lost,
        is_stranded=is_stranded,
    )


def unread_pools_difference(
    old: DiffSide, before: FeasibleSet, unread_pools: set[str], cause: str
) -> Difference | None:
    """Return a regression if the workload could run on a pool that the new side cannot read."""
    used_pools = sorted(unread_pools & (_usable_pools(old, before) | before.unknown_pools))
    if not used_pools:
        return None
    return Difference(
        aspect=Aspect.PLACEMENT,
        before=describe_placement(old, before),
        after="unknown",
        message=f"The workload could run on {named('pool', used_pools)}, which the new side cannot read. {cause}",
        regression=True,
    )


def describe_placement(side: DiffSide, feasible: FeasibleSet) -> str:
    """Return where a workload can run in a few words, such as "general (2 of 3 nodes), perhaps gpu"."""
    if not side.state.has_nodes:
        return "present"
    usable_pools = _usable_pools(side, feasible)
    parts = []
    for name in sorted(usable_pools):
        pool_nodes = side.state.initial.nodes_by_pool.get(name, 0)
        usable_nodes = pool_nodes & feasible.nodes
        if usable_nodes == pool_nodes:
            parts.append(name)
        else:
            parts.append(f"{name} ({usable_nodes.bit_count()} of {pool_nodes.bit_count()} nodes)")
    parts += [f"perhaps {name}" for name in sorted(feasible.unknown_pools - usable_pools)]
    return ", ".join(parts) or "nowhere"


def _usable_pools(side: DiffSide, feasible: FeasibleSet) -> set[str]:
    """Return the pools in which an existing node, or a new node, takes the workload."""
    with_usable_node = {name for name, nodes in side.state.initial.nodes_by_pool.items() if nodes & feasible.nodes}
    return with_usable_node | feasible.pools


def _access_only_on(side: DiffSide, feasible: FeasibleSet, other: DiffSide, other_feasible: FeasibleSet) -> Access:
    """Return the pools and nodes that take the workload on `side`, and not on the `other` side.

    A node that was only replaced by another node of its pool does not count. Nor does a pool that was only renamed.
    """
    other_index = other.state.initial.index
    usable_on_other = set(other_index.names(other_feasible.nodes))
    usable_nodes = list(side.state.initial.index.members(feasible.nodes))

    # If a node takes the workload on both sides, its pool is still there, even under another name.
    pools_with_kept_node = {node.pool for node in usable_nodes if node.name in usable_on_other}
    possible_on_other = _usable_pools(other, other_feasible) | other_feasible.unknown_pools
    closed_pools = _usable_pools(side, feasible) - possible_on_other - pools_with_kept_node
    if other.state.cluster.pools:
        # A pool's existing nodes may still take the workload while its definition, and so its next node, does not.
        closed_pools |= feasible.pools - other_feasible.pools - other_feasible.unknown_pools

    closed_nodes = []
    for node in usable_nodes:
        if other_index.node(node.name):
            is_closed = node.name not in usable_on_other
        else:
            is_closed = node.pool in closed_pools
        if is_closed:
            closed_nodes.append(node)
    pools = closed_pools | {node.pool for node in closed_nodes}
    return Access(pools=tuple(sorted(pools)), nodes=tuple(sorted(node.name for node in closed_nodes)))


def _access_text(access: Access) -> str:
    """Return words such as "pool gpu (node gpu-1)"."""
    text = named("pool", access.pools)
    if access.nodes:
        text += f" ({named('node', access.nodes)})"
    return text
