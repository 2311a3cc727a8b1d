"""Runs `fix`: corrects the taints of nodes and pools, then fixes the workloads, and then writes the files."""

from collections.abc import Iterator

from taintwise.commands.common.assumptions import assumptions_about
from taintwise.commands.common.scope import EVERYWHERE, Scope
from taintwise.commands.fix.plan import narrow
from taintwise.commands.fix.plan.draft import FixOptions
from taintwise.commands.fix.plan.verify import ClusterContext, open_findings
from taintwise.commands.fix.result import Fix, FixResult, Unfixed
from taintwise.commands.fix.taints import fix_taints
from taintwise.commands.fix.workloads import fix_workloads, workloads_to_fix
from taintwise.commands.fix.workspace import Workspace
from taintwise.formats.boundary import Boundary
from taintwise.model.cluster import Inventory
from taintwise.model.errors import InputError, did_you_mean
from taintwise.model.findings import Assumption, AssumptionKind
from taintwise.model.text import join_words
from taintwise.model.unread import unread_error_suffix

_NO_OTHER_NODES = (
    "The input has nodes and no pool definitions, so the fixes assume that these nodes are the whole cluster."
)
_NO_OTHER_TAINTS = (
    "The fixes assume that the cluster has no other taints than the taints in the input, "
    "the control plane's taints and the taints of a booting node (--assume-no-other-taints)."
)


def fix_inventory(inventory: Inventory, scope: Scope, options: FixOptions, write: bool) -> FixResult:
    """Plan the fixes for everything in `scope`, and save the edited files if `write` is set.

    Nothing is saved if a part of the input is broken. Raises InputError if the inventory has errors, if the scope is
    empty, or if `--allow-pool` names an unknown pool.
    """
    if inventory.errors:
        raise inventory.errors[0]
    # Broken input may hold the nodes that a fix depends on, so the fixes are only printed.
    if any(unread.is_broken for unread in inventory.unread):
        write = False
    _require_something_to_fix(inventory, scope)

    workspace = Workspace(Boundary(*inventory.roots))
    clusters = list(inventory.clusters)
    # A namespace or a label selector picks workloads, so nodes and pools are then left alone.
    if scope == EVERYWHERE:
        clusters = fix_taints(clusters, workspace)
    contexts = [ClusterContext(cluster) for cluster in clusters]
    _require_known_pools(options.allow_pools, contexts)
    fix_workloads(contexts, scope, options, workspace)
    files = workspace.finish(write)

    return FixResult(
        fixes=tuple(workspace.fixes),
        files=tuple(files),
        unfixed=tuple(_all_unfixed(workspace, contexts, scope)),
        assumptions=tuple(dict.fromkeys(_assumptions(contexts, scope, options, workspace.fixes))),
        unread=inventory.unread,
    )


def _require_something_to_fix(inventory: Inventory, scope: Scope) -> None:
    """Raise InputError if the scope holds no workload, node or pool. "Nothing to fix" would then be misleading."""
    for cluster in inventory.clusters:
        if any(scope.includes(workload) for workload in cluster.workloads):
            return
        if scope == EVERYWHERE and (cluster.nodes or cluster.pools):
            return
    missing = "workloads" if scope == EVERYWHERE else "workloads that match the namespace or the label selector"
    raise InputError(f"nothing to fix: the input has no {missing}{unread_error_suffix(inventory.unread)}")


def _require_known_pools(names: tuple[str, ...], contexts: list[ClusterContext]) -> None:
    """Raise InputError if `--allow-pool` names a pool that is not in the input."""
    known_pools: set[str] = set()
    for context in contexts:
        known_pools.update(group.pool_name for group in context.state.initial.node_groups)
    pools = sorted(known_pools)
    for name in names:
        if name in known_pools:
            continue
        suggestion = did_you_mean(name, pools)
        if pools and not suggestion:
            suggestion = f". The input has {'pool' if len(pools) == 1 else 'pools'} {join_words(pools, most=8)}"
        raise InputError(f"--allow-pool: the input has no pool {name}{suggestion}")


def _all_unfixed(workspace: Workspace, contexts: list[ClusterContext], scope: Scope) -> list[Unfixed]:
    """Return each finding that remains once, including the findings about nodes, pools and the policy."""
    candidates = list(workspace.unfixed)
    for context in contexts:
        candidates += [Unfixed.without_automatic_fix(finding) for finding in open_findings(context.state, (), scope)]
    # The workspace's entries come first, so that their more exact reasons are the ones that are kept.
    unique: dict[object, Unfixed] = {}
    for unfixed in candidates:
        unique.setdefault((unfixed.finding.rule, unfixed.finding.object, unfixed.finding.location), unfixed)
    return sorted(unique.values(), key=lambda unfixed: (unfixed.finding.object, unfixed.finding.severity.rank))


def _assumptions(
    contexts: list[ClusterContext], scope: Scope, options: FixOptions, fixes: list[Fix]
) -> Iterator[Assumption]:
    """Yield what the fixes have to assume, because the input does not show it."""
    has_narrowed = any(_narrows_tolerations(fix) for fix in fixes)
    for context in contexts:
        yield from assumptions_about(context.state, workloads_to_fix(context, scope))
        if has_narrowed and context.state.initial.nodes and not context.state.cluster.pools:
            yield Assumption(AssumptionKind.NOT_MODELLED, _NO_OTHER_NODES)
    if options.assume_no_other_taints:
        yield Assumption(AssumptionKind.NO_OTHER_TAINTS, _NO_OTHER_TAINTS)


def _narrows_tolerations(fix: Fix) -> bool:
    """Return whether the fix clears a finding about a too wide toleration, such as `{operator: Exists}`."""
    return any(finding.rule in narrow.RULES for finding in fix.clears)
