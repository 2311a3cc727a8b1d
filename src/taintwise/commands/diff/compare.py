"""Pairs the clusters and workloads of the old side and the new side, and compares each pair."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterator
from functools import cache
from itertools import product

from msgspec.structs import replace

from taintwise.commands.common.assumptions import assumptions_about_clusters
from taintwise.commands.common.scope import EVERYWHERE, Scope
from taintwise.commands.diff.assumptions import only_on_old_side
from taintwise.commands.diff.behaviour import boot_differences, event_differences, is_bootstrap
from taintwise.commands.diff.placement import describe_placement, placement_difference, unread_pools_difference
from taintwise.commands.diff.pool_taints import missing_pools, pool_changes
from taintwise.commands.diff.release_pairs import common_suffix_length
from taintwise.commands.diff.result import Aspect, Comparison, Difference, DiffResult, PoolChange
from taintwise.commands.diff.source_mistakes import new_source_mistakes
from taintwise.commands.diff.tolerations import (
    has_unknown_tolerations,
    tolerations_difference,
    unrendered_release_changes,
)
from taintwise.commands.diff.unreadable import unread_identity, why_pools_unreadable, why_unreadable
from taintwise.commands.diff.version import DiffSide
from taintwise.model.cluster import Cluster, Inventory
from taintwise.model.findings import Assumption, AssumptionKind
from taintwise.model.origins import Location
from taintwise.model.text import join_words
from taintwise.model.unread import Unread, UnreadKind
from taintwise.model.workloads import Workload

# A workload on the old side and on the new side. One of the two is None if the workload was added or removed.
_Pair = tuple[Workload | None, Workload | None]

_PLACEMENT_SKIPPED = (
    "Placement was not compared, because that needs nodes or pools on both sides. Add nodes or pools with -f, use "
    "--cluster, or list the pools in the policy. `taintwise snapshot --pools` writes that list from a cluster."
)


def compare(old: Inventory, new: Inventory, scope: Scope) -> DiffResult:
    """Return the differences between two inventories, for the workloads in `scope`."""
    unread = _unread_on_either_side(old, new)
    old, new = _comparable(old, new)
    changed: list[Comparison] = []
    pools: list[PoolChange] = []
    assumptions: list[Assumption] = []
    new_workloads = []  # for each cluster, its state and its workloads on the new side
    skips_placement = False
    # This is a set, because several clusters may be built from the same file.
    compared_workloads: set[Hashable] = set()
    for old_cluster, new_cluster in _cluster_pairs(old, new):
        new_side = DiffSide(new_cluster)
        comparer = _ClusterComparer(DiffSide(old_cluster), new_side, old, new)
        pairs = [pair for pair in _workload_pairs(old_cluster, new_cluster) if _is_in_scope(pair, scope)]
        pools += comparer.pool_changes()
        changed_here = list(comparer.changed_workloads(pairs))
        assumptions += only_on_old_side(old_cluster.assumptions, old, new)
        new_workloads.append((new_side.state, [after for _, after in pairs if after]))
        skips_placement |= not comparer.both_have_nodes
        for before, after in pairs:
            if workload := after or before:
                compared_workloads.add((workload.ref, workload.component, _defined_at(workload)))
        for comparison in unrendered_release_changes(old_cluster, new_cluster):
            # A label selector matches pods, so only a namespace can select a Helm release.
            if scope.selector is None and scope.namespace in (None, comparison.object.namespace):
                changed_here.append(comparison)
                compared_workloads.add(comparison.workload_identity)
        # A workload that has another difference is already shown, and so are its changed tolerations.
        shown = {comparison.object for comparison in changed_here}
        compared = {after.ref for _, after in pairs if after}
        for comparison in new_source_mistakes(old_cluster, new_cluster):
            if comparison.object in shown:
                continue
            if comparison.object in compared:
                changed_here.append(comparison)
            elif scope == EVERYWHERE:
                changed_here.append(comparison)
                compared_workloads.add(comparison.workload_identity)
        changed += changed_here
    assumptions += assumptions_about_clusters(new_workloads)
    if skips_placement:
        assumptions.append(Assumption(AssumptionKind.SKIPPED_PLACEMENT, _PLACEMENT_SKIPPED))
    changed.sort(key=lambda comparison: (not comparison.has_regressed, comparison.cluster, comparison.object))
    return DiffResult(
        changed=tuple(changed),
        workloads=len(compared_workloads),
        assumptions=tuple(dict.fromkeys(assumptions)),
        unread=(*_unpaired_clusters(old, new), *unread),
        pools=tuple(pools),
    )


def _comparable(old: Inventory, new: Inventory) -> tuple[Inventory, Inventory]:
    """Return the old and the new inventory in a form whose clusters can be paired.

    If the clusters were guessed, and the change has renamed or split them, the guessed split is undone on both sides.
    For example, a pull request adds a second environment. The old side's one cluster then has no name, and its
    workloads would all look removed.
    """
    old_names, new_names = ({cluster.name for cluster in side.clusters} for side in (old, new))
    if old_names <= new_names or new_names <= old_names:
        return old, new
    if any(cluster.policy.clusters for cluster in (*old.clusters, *new.clusters)):
        return old, new
    old_unsplit, new_unsplit = (replace(side, clusters=side.unsplit()) if side.unsplit else side for side in (old, new))
    return old_unsplit, new_unsplit


def _defined_at(workload: Workload) -> tuple[str, int]:
    """Return the file and the line that define a workload."""
    return workload.origin.file, workload.origin.line


def _is_in_scope(pair: _Pair, scope: Scope) -> bool:
    """Return whether the old or the new workload matches `--namespace` and `--selector`."""
    return any(scope.includes(workload) for workload in pair if workload)


def _unread_on_either_side(old: Inventory, new: Inventory) -> list[Unread]:
    """Return the inputs that either side could not check. An input of both sides is listed once, as on the new side."""
    still_unread = {unread_identity(unread) for unread in new.unread}
    only_old = [unread for unread in old.unread if unread_identity(unread) not in still_unread]
    return [*new.unread, *only_old]


def _unpaired_clusters(old: Inventory, new: Inventory) -> Iterator[Unread]:
    """Yield a "not checked" entry if clusters were renamed or split. Their workloads then look removed and new."""
    old_names = {cluster.name or "an unnamed cluster" for cluster in old.clusters}
    new_names = {cluster.name or "an unnamed cluster" for cluster in new.clusters}
    only_old, only_new = old_names - new_names, new_names - old_names
    # If each side has a single cluster, the two are paired whatever their names are.
    if only_old and only_new and len(old_names) + len(new_names) > 2:
        yield Unread(
            kind=UnreadKind.FILE,
            location=Location("taintwise.yaml"),
            cause="the two sides name different clusters, so their workloads were not compared",
            detail=f"{join_words(sorted(only_old))} before the change, and {join_words(sorted(only_new))} after it",
            hint="Give both sides the same `clusters` in taintwise.yaml.",
        )


def _cluster_pairs(old: Inventory, new: Inventory) -> list[tuple[Cluster, Cluster]]:
    """Pair the clusters by name. A cluster that only one side has is paired with a copy that has no workloads."""
    if len(old.clusters) == len(new.clusters) == 1:
        return [(old.clusters[0], new.clusters[0])]
    old_by_name, new_by_name = _clusters_by_name(old), _clusters_by_name(new)
    pairs = []
    for name, cluster in (old_by_name | new_by_name).items():
        empty = replace(cluster, workloads=(), pods=())
        pairs.append((old_by_name.get(name, empty), new_by_name.get(name, empty)))
    return pairs


def _clusters_by_name(inventory: Inventory) -> dict[tuple[str, int], Cluster]:
    """Key the clusters by name and by a running number, so that two clusters of one name are both compared."""
    counts: Counter[str] = Counter()
    clusters = {}
    for cluster in inventory.clusters:
        counts[cluster.name] += 1
        clusters[cluster.name, counts[cluster.name]] = cluster
    return clusters


def _workload_pairs(old: Cluster, new: Cluster) -> Iterator[_Pair]:
    """Pair the workloads by kind, namespace and name."""
    old_by_name, new_by_name = _workloads_by_name(old), _workloads_by_name(new)
    for name in old_by_name | new_by_name:
        yield from _pair_by_path(old_by_name.get(name, []), new_by_name.get(name, []))


def _workloads_by_name(cluster: Cluster) -> dict[object, list[Workload]]:
    """Group a cluster's workloads by object and component, so that the two sides can be paired."""
    by_name: dict[object, list[Workload]] = defaultdict(list)
    for workload in cluster.workloads:
        by_name[workload.ref, workload.component].append(workload)
    return by_name


def _pair_by_path(old_workloads: list[Workload], new_workloads: list[Workload]) -> Iterator[_Pair]:
    """Pair workloads that have the same name. For example, `old/prod/web.yaml` goes with `new/prod/web.yaml`."""
    candidates = list(product(old_workloads, new_workloads))
    if len(candidates) > 1:
        candidates.sort(key=lambda pair: -_common_path_suffix_length(*pair))
    paired: set[Workload] = set()
    for pair in candidates:
        if paired.isdisjoint(pair):
            paired.update(pair)
            yield pair
    for removed in old_workloads:
        if removed not in paired:
            yield removed, None
    for added in new_workloads:
        if added not in paired:
            yield None, added


def _common_path_suffix_length(first: Workload, second: Workload) -> int:
    """Return how many parts at the end of the two workloads' source paths are equal."""
    return common_suffix_length(first.origin.root or first.origin.file, second.origin.root or second.origin.file)


def _placement_text(side: DiffSide, workload: Workload | None) -> str:
    """Return where a workload can run on one side, in a few words."""
    if workload is None:
        return "absent"
    if workload.has_unknown_placement and side.state.has_nodes:
        return "unknown"
    return describe_placement(side, side.feasible_set(workload))


class _ClusterComparer:
    """Compares the workloads and pools of one cluster between the old side and the new side."""

    def __init__(self, old: DiffSide, new: DiffSide, old_inventory: Inventory, new_inventory: Inventory) -> None:
        self._old, self._new = old, new
        self._old_inventory, self._new_inventory = old_inventory, new_inventory
        self.both_have_nodes = old.state.has_nodes and new.state.has_nodes
        self._is_same_cluster = old.cluster_facts == new.cluster_facts
        self._why_pools_unreadable = why_pools_unreadable(old_inventory, new_inventory)
        self._unread_pools = missing_pools(old, new) if self._why_pools_unreadable else set()
        # Many workloads can run on the same nodes, so they share one comparison.
        self._placement_difference = cache(lambda before, after: placement_difference(old, before, new, after))

    def pool_changes(self) -> list[PoolChange]:
        """Return the pools whose taints changed. A pool that the new side cannot read is not called removed."""
        return [change for change in pool_changes(self._old, self._new) if change.pool not in self._unread_pools]

    def changed_workloads(self, pairs: list[_Pair]) -> Iterator[Comparison]:
        """Yield a comparison for each workload that has a difference."""
        cluster = self._new.cluster.name or self._old.cluster.name
        for before, after in pairs:
            workload = after or before
            differences = tuple(self._differences(before, after))
            if workload and differences:
                yield Comparison(
                    object=workload.ref,
                    component=workload.component,
                    cluster=cluster,
                    differences=differences,
                    defined_at=_defined_at(workload),
                )

    def _differences(self, before: Workload | None, after: Workload | None) -> Iterator[Difference]:
        """Yield what changes for one workload. `before` or `after` is None if that side lacks the workload."""
        if before is None or after is None:
            yield self._added_or_missing(before, after)
            return
        yield from self._effects(before, after)
        if difference := tolerations_difference(before, after):
            yield difference

    def _effects(self, before: Workload, after: Workload) -> Iterator[Difference]:
        """Yield the changes in where a workload can run, and in what a drain, a failure and a boot do to it."""
        old, new = self._old, self._new
        if unchecked := self._on_unread_pools(before):
            yield unchecked
            return

        # A drain or a failure can be compared only if both sides have a running pod with known tolerations.
        can_compare_events = True
        if not self._is_same_cluster or old.workload_facts(before) != new.workload_facts(after):
            if before.has_unknown_placement != after.has_unknown_placement:
                yield self._unknown_on_one_side(before, after)
                can_compare_events = not (has_unknown_tolerations(before) or has_unknown_tolerations(after))
            elif self.both_have_nodes:
                old_feasible, new_feasible = old.feasible_set(before), new.feasible_set(after)
                can_compare_events = not (old_feasible.is_nowhere or new_feasible.is_nowhere)
                if difference := self._placement_difference(old_feasible, new_feasible):
                    yield difference
            elif self._unread_pools:
                # The new side has no nodes left to simulate on, and this workload ran on none of the old ones.
                return
            if can_compare_events:
                yield from event_differences(old, before, new, after)

        # A boot also depends on the other workloads, so it is compared even if this workload did not change.
        if can_compare_events or is_bootstrap(old, before, new, after):
            yield from boot_differences(old, before, new, after)

    def _added_or_missing(self, before: Workload | None, after: Workload | None) -> Difference:
        """Return the difference for a workload that only one side has."""
        was = _placement_text(self._old, before)
        if before and (cause := why_unreadable(before, self._old_inventory, self._new_inventory)):
            message = f"The workload was checked on the old side, but cannot be checked on the new side. {cause}"
            return Difference(aspect=Aspect.PLACEMENT, before=was, after="unknown", message=message, regression=True)
        now = _placement_text(self._new, after)
        message = "The workload is new." if after else "The workload was removed."
        return Difference(aspect=Aspect.PLACEMENT, before=was, after=now, message=message, regression=False)

    def _on_unread_pools(self, before: Workload) -> Difference | None:
        """Return a regression if the workload could run on a pool that the new side cannot read."""
        if not self._unread_pools:
            return None
        feasible = self._old.feasible_set(before)
        return unread_pools_difference(self._old, feasible, self._unread_pools, self._why_pools_unreadable)

    def _unknown_on_one_side(self, before: Workload, after: Workload) -> Difference:
        """Return the difference for a workload whose placement depends on a placeholder on one side only."""
        side = "old" if before.has_unknown_placement else "new"
        return Difference(
            aspect=Aspect.PLACEMENT,
            before="unknown" if before.has_unknown_placement else _placement_text(self._old, before),
            after="unknown" if after.has_unknown_placement else _placement_text(self._new, after),
            message=f"The {side} side does not show where the workload can run.",
            regression=False,
        )
