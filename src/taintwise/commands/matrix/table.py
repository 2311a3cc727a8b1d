"""Build the matrix: for each workload and pool, whether the workload could run there on empty and healthy nodes."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from functools import cache

from msgspec import Struct

from taintwise.commands.common.assumptions import assumptions_about
from taintwise.commands.common.scope import EVERYWHERE, Scope
from taintwise.model.cluster import Inventory
from taintwise.model.findings import Assumption
from taintwise.model.origins import Location
from taintwise.model.pools import Pool
from taintwise.model.results import Result
from taintwise.model.shapes import PodTemplate
from taintwise.model.taints import Taint
from taintwise.model.unread import Unread
from taintwise.model.workloads import ObjectRef, Replacement, Workload
from taintwise.scheduling.blockers import Blocker, BlockerCause, Filter
from taintwise.scheduling.filter_result import FilterResult
from taintwise.scheduling.filters.pool import Answer, PoolFit
from taintwise.scheduling.node_index import NodeSet
from taintwise.state.cluster import ClusterState
from taintwise.state.initial import NodeGroup
from taintwise.state.placement import pool_fits


class Column(Struct, frozen=True):
    """One node pool."""

    name: str  # unique in its table
    taints: tuple[Taint, ...]  # the permanent taints that any of the pool's nodes has
    nodes: int


class Cell(Struct, frozen=True, kw_only=True):
    """Whether one workload may run on one pool, and if not, why."""

    answer: Answer
    taints: tuple[Taint, ...] = ()  # the taints that keep the workload off the pool
    device_taints: tuple[str, ...] = ()
    filters: tuple[Filter, ...] = ()
    reasons: tuple[str, ...] = ()  # why the answer is no or unknown
    nodes: int = 0  # how many of the pool's current nodes would take the workload


class Row(Struct, frozen=True):
    """One workload, with its answer for each node pool."""

    object: ObjectRef
    component: str
    location: Location
    managed_by: str
    cells: tuple[Cell, ...]  # one for each column


class Table(Struct, frozen=True):
    """The workloads and pools of one cluster."""

    cluster: str
    columns: tuple[Column, ...]
    rows: tuple[Row, ...]


class Matrix(Result, frozen=True):
    """The result of `matrix`."""

    tables: tuple[Table, ...]  # one for each cluster that has both workloads and pools
    assumptions: tuple[Assumption, ...]
    unread: tuple[Unread, ...] = ()
    cluster_title: str = ""  # a heading that names the clusters, such as "Cluster prod"


_UNKNOWN_PLACEMENT = Cell(answer=Answer.UNKNOWN, reasons=("some of the workload's scheduling fields are not known",))


def tabulate(inventory: Inventory, scope: Scope = EVERYWHERE) -> Matrix:
    """Return a table for each cluster that has both pools and workloads in the scope."""
    tables = []
    assumptions: list[Assumption] = []
    # If the input declares only pools, a table without rows still shows those pools.
    has_only_pools = not any(cluster.workloads or cluster.nodes for cluster in inventory.clusters)
    for cluster in inventory.clusters:
        state = ClusterState(cluster)
        workloads = [workload for workload in cluster.workloads if scope.includes(workload) and _has_row(workload)]
        assumptions += assumptions_about(state, workloads)
        if (workloads or has_only_pools) and state.initial.node_groups:
            workloads = sorted(workloads, key=lambda workload: (workload.ref.namespace, workload.ref))
            tables.append(_build_table(state, workloads))
    return Matrix(tuple(tables), tuple(dict.fromkeys(assumptions)), inventory.unread, inventory.title())


def _has_row(workload: Workload) -> bool:
    """Return false for static pods, and for pods whose owner is not known to create them through the scheduler."""
    return workload.replacement not in (Replacement.STATIC, Replacement.UNKNOWN)


def _build_table(state: ClusterState, workloads: Sequence[Workload]) -> Table:
    """Return one cluster's table, with a row for each workload and a column for each pool."""
    groups_by_column = _groups_by_column(state)

    # Workloads with the same pod template get the same cells.
    @cache
    def cells_of(template: PodTemplate, is_agent: bool) -> tuple[Cell, ...]:
        """Return a row's cells, one for each pool. `is_agent` is true for a per-node workload, such as a DaemonSet."""
        filter_result = state.initial.empty_scheduler.assess(template)
        fit_by_pool = pool_fits(state, template)
        return tuple(_cell(state, filter_result, fit_by_pool, groups, is_agent) for groups in groups_by_column.values())

    rows = []
    for workload in workloads:
        admitted = state.admission_chain.admit(workload)
        if workload.has_unknown_placement:
            cells = (_UNKNOWN_PLACEMENT,) * len(groups_by_column)
        elif admitted.kueue.unknown:
            cells = (Cell(answer=Answer.UNKNOWN, reasons=(admitted.kueue.unknown,)),) * len(groups_by_column)
        elif admitted.refusal:
            refused = Cell(answer=Answer.NO, reasons=(admitted.refusal_clause,))
            cells = (refused,) * len(groups_by_column)
        else:
            cells = cells_of(admitted.template, workload.is_agent)
        location = Location(workload.origin.file, workload.origin.line)
        rows.append(Row(workload.ref, workload.component, location, workload.managed_by, cells))

    columns = []
    for name, groups in groups_by_column.items():
        taints: list[Taint] = []
        for group in groups:
            taints += group.dedicated
        columns.append(Column(name, _distinct(taints), _nodes_in(groups).bit_count()))
    return Table(state.cluster.name, tuple(columns), tuple(rows))


def _groups_by_column(state: ClusterState) -> dict[str, list[NodeGroup]]:
    """Return the groups of nodes in each column, by the column's name.

    A declared pool shares a column with its nodes. Two declared pools with one name become `name#1` and `name#2`.
    """
    declared = Counter(pool.name for pool in state.pools)
    columns = defaultdict(list)
    seen: Counter[str] = Counter()
    for group in state.initial.node_groups:
        name = group.pool_name
        if group.pool and declared[name] > 1:
            seen[name] += 1
            name = f"{name}#{seen[name]}"
        columns[name].append(group)
    return dict(sorted(columns.items()))


def _nodes_in(groups: Iterable[NodeGroup]) -> NodeSet:
    # No node is in two groups, so the sum of the bit sets is their union.
    return sum(group.nodes for group in groups)


def _cell(
    state: ClusterState,
    filter_result: FilterResult,
    fit_by_pool: Mapping[Pool, PoolFit],
    groups: Sequence[NodeGroup],
    is_agent: bool,
) -> Cell:
    """Return whether a pod can run on the pool that these groups of nodes make up, and if not, why.

    `filter_result` is the scheduler's answer for the existing nodes, and `fit_by_pool` is the answer for a new node of
    each declared pool. `is_agent` is true for a per-node workload, such as a DaemonSet.
    """
    groups = [group for group in groups if group.runs_daemons or not is_agent]
    if not groups:
        return Cell(answer=Answer.NO, reasons=("the pool runs no DaemonSets",))
    # A NodeSet has one bit for each node. Start with the pool's nodes, and remove those that refuse the pod.
    pool_nodes = _nodes_in(groups)
    open_nodes = pool_nodes
    blockers = []
    for blocker, refusing_nodes in filter_result.refusals:
        if refusing_nodes & pool_nodes and _is_permanent(state, blocker):
            blockers.append(blocker)
            open_nodes &= ~refusing_nodes
    unknown_causes = filter_result.unknowns(open_nodes)
    open_nodes &= ~filter_result.undecided

    # A declared pool also has an answer for the new nodes that it would create.
    fits = [fit_by_pool[group.pool] for group in groups if group.pool]
    if open_nodes or any(fit.answer is Answer.YES for fit in fits):
        return Cell(answer=Answer.YES, nodes=open_nodes.bit_count())
    if unknown_causes:
        return Cell(answer=Answer.UNKNOWN, reasons=unknown_causes)
    for fit in fits:
        if fit.answer is Answer.UNKNOWN:
            return Cell(answer=Answer.UNKNOWN, reasons=fit.unknowns)
        blockers += fit.blockers
    return Cell(
        answer=Answer.NO,
        taints=_distinct(blocker.taint for blocker in blockers if blocker.taint),
        device_taints=tuple(blocker.subject for blocker in blockers if blocker.cause is BlockerCause.DEVICE_TAINT),
        filters=tuple(dict.fromkeys(blocker.filter for blocker in blockers)),
        reasons=tuple(dict.fromkeys(blocker.detail for blocker in blockers)),
    )


def _is_permanent(state: ClusterState, blocker: Blocker) -> bool:
    """Return whether the blocker comes from how the pool is configured, and not from its current state."""
    # A cordon or an unhealthy node says nothing about the pool. Pod affinity cannot be met on empty nodes.
    if blocker.filter in (Filter.CORDON, Filter.POD_AFFINITY):
        return False
    return blocker.taint is None or bool(state.classes.permanent([blocker.taint]))


def _distinct(taints: Iterable[Taint]) -> tuple[Taint, ...]:
    return tuple(dict.fromkeys(taints))
