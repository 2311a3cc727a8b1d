"""Remedies for a workload that taints keep out: out of a node pool, an even spread, or a booting node.

A *remedy* is a function that proposes changes, which the planner then verifies. A *draft* holds the workload's
tolerations as a fix would leave them. A node group is *closed* if the workload's selectors allow the group, but a
permanent taint keeps the workload out.
"""

from collections.abc import Iterator

from msgspec.structs import replace

from taintwise.catalog.taints import CONTROL_PLANE_KEYS
from taintwise.commands.common.cold_start import ColdStart
from taintwise.commands.fix.plan.draft import Draft, Proposal, Refusal
from taintwise.commands.fix.plan.intent import Siblings, asks_for_group, is_misspelling
from taintwise.commands.fix.plan.verify import Verification, Verifier, WorkloadInCluster
from taintwise.model.taints import EXISTS, Taint, Toleration
from taintwise.model.text import join_words, named
from taintwise.model.workloads import Workload
from taintwise.scheduling.near_misses import NearMiss, near_miss
from taintwise.scheduling.tolerations import matches, untolerated
from taintwise.state.cluster import ClusterState
from taintwise.state.initial import NodeGroup

# The node groups that a workload's selectors allow, each with the permanent taints that keep the workload out.
_ClosedGroups = dict[NodeGroup, list[Taint]]
# Taints, each with the toleration that almost matches the taint, such as `gpu=present` for `gpu=true`.
_NearMisses = list[tuple[Taint, NearMiss]]


def honour_taints(verifier: Verifier, current: Verification) -> Iterator[Proposal]:
    """Propose `nodeTaintsPolicy: Honor` on each topology spread constraint alone, and then on all of them."""
    ignoring = [
        constraint for constraint in current.workloads[0].template.shape.spread if not constraint.honours_taints
    ]
    if not ignoring:
        return
    choices = [[constraint] for constraint in ignoring]
    choices.append(ignoring)
    for chosen in choices:
        positions = current.draft.honoured_spreads | {constraint.position for constraint in chosen}
        keys = join_words(constraint.topology_key for constraint in chosen)
        draft = replace(current.draft, honoured_spreads=positions)
        yield Proposal(f"Set nodeTaintsPolicy: Honor on the topology spread constraint for {keys}", draft)


def allow_boot(verifier: Verifier, current: Verification) -> Iterator[Proposal]:
    """Propose the tolerations that the workload lacks to start on a booting node."""
    draft = current.draft
    for use in verifier.uses:
        # One missing toleration can hide the next, so this repeats until no deadlock starts at the workload.
        while True:
            missing = _tolerations_to_end_deadlocks(use, draft)
            if set(missing) <= set(draft.tolerations):
                break
            draft = draft.with_added(missing)
    if added := draft.tolerations[len(current.draft.entries) :]:
        keys = join_words(toleration.key for toleration in added)
        yield Proposal(f"Tolerate {keys}, so that the pods can be scheduled on a booting node", draft)


def _tolerations_to_end_deadlocks(use: WorkloadInCluster, draft: Draft) -> list[Toleration]:
    """Return the tolerations that let the workload start on a booting node that waits for it."""
    changed = draft.applied_to(use.workload)
    tolerations = []
    for cycle in ColdStart(use.context.boot_state(use.workload, changed)).deadlocks():
        blocked = cycle[0]
        # A permanent taint reserves a pool. Only `open_pools` may decide that the workload belongs there.
        if blocked.workload is changed and blocked.taint not in blocked.group.dedicated:
            tolerations.append(Toleration(blocked.taint.key, EXISTS, "", blocked.taint.effect))
    return tolerations


def open_pools(siblings: Siblings, verifier: Verifier, current: Verification) -> Iterator[Proposal | Refusal]:
    """Propose tolerations that let the workload into a dedicated pool, with the best supported proposal first.

    The evidence for a pool is, in this order: `--allow-pool`, a misspelt toleration, a selector for the pool, or
    another workload of the chart. After the proposals comes a Refusal, which lists the pools that the user can choose
    from.
    """
    draft = current.draft
    kept_out = {finding.workload for finding in current.findings_of_rules(("unschedulable", "agent-gap"))}
    for use, workload in zip(verifier.uses, current.workloads, strict=True):
        state = use.context.state
        closed = _closed_groups(state, workload) if workload in kept_out else {}
        if not closed:
            continue
        allowed = {group: taints for group, taints in closed.items() if group.pool_name in verifier.options.allow_pools}
        if allowed:
            yield _propose_tolerating(draft, allowed, "you passed --allow-pool")
        yield from _correct_near_misses(state, workload, draft, closed)
        selected = {group: taints for group, taints in closed.items() if asks_for_group(state, workload, group)}
        if selected:
            yield _propose_tolerating(draft, selected, "the workload already selects those nodes")
        if not workload.is_agent:
            yield from _follow_siblings(siblings, use.workload, draft, closed)
        choices = tuple(sorted({group.pool_name for group in closed}))
        yield Refusal(
            "The input does not show which dedicated pool the workload should use. Choose a pool with --allow-pool.",
            choices,
        )


def _closed_groups(state: ClusterState, workload: Workload) -> _ClosedGroups:
    """Return the node groups that only permanent taints keep the workload out of."""
    template = state.admitted(workload)
    closed = {}
    for group, _ in state.selected_groups(template, certain_only=workload.is_agent):
        taints = untolerated(template.shape.tolerations, group.dedicated)
        if taints and (group.runs_daemons or not workload.is_agent):
            closed[group] = taints
    return closed


def _propose_tolerating(draft: Draft, groups: _ClosedGroups, why: str) -> Proposal:
    """Propose adding a toleration for every taint that closes these groups. `why` follows the word "because"."""
    taints: list[Taint] = []
    for group_taints in groups.values():
        taints += group_taints
    taints = list(dict.fromkeys(taints))
    pools = named("pool", sorted({group.pool_name for group in groups}))
    draft = draft.with_added(Toleration.of(taint) for taint in taints)
    return Proposal(f"Tolerate {join_words(taints)} for {pools}, because {why}", draft)


def _correct_near_misses(
    state: ClusterState, workload: Workload, draft: Draft, closed: _ClosedGroups
) -> Iterator[Proposal]:
    """Propose correcting the tolerations that almost match a closed group's taints."""
    candidates: list[_NearMisses] = []
    for group, taints in closed.items():
        misses = _near_misses(draft, taints)
        are_typos = all(is_misspelling(draft.tolerations[miss.position], taint, miss) for taint, miss in misses)
        if len(misses) == len(taints) and (are_typos or asks_for_group(state, workload, group)):
            candidates.append(misses)

    cluster_taints = _all_taints(state) if state.cluster.is_complete else None
    for misses in candidates:
        if not _is_ambiguous(misses, candidates):
            yield _propose_correction(draft, misses, cluster_taints)
            # If the harm check does not let the old entry go, the corrected entry can still be added beside it.
            yield _propose_correction(draft, misses, None)


def _near_misses(draft: Draft, taints: list[Taint]) -> _NearMisses:
    """Pair each taint with the toleration that almost matches it, for example because of a misspelt key."""
    misses = []
    for taint in taints:
        if miss := near_miss(draft.tolerations, taint):
            misses.append((taint, miss))
    return misses


def _all_taints(state: ClusterState) -> set[Taint]:
    """Return the permanent taints and startup taints of every node group."""
    taints: set[Taint] = set()
    for group in state.initial.node_groups:
        taints.update(group.dedicated, group.startup)
    return taints


def _is_ambiguous(misses: _NearMisses, candidates: list[_NearMisses]) -> bool:
    """Return whether one of these tolerations could also have been meant for a different taint of another pool."""
    positions = {miss.position for _, miss in misses}
    keys_and_values = {taint.pair for taint, _ in misses}
    for other_misses in candidates:
        for taint, miss in other_misses:
            if miss.position in positions and taint.pair not in keys_and_values:
                return True
    return False


def _propose_correction(draft: Draft, misses: _NearMisses, cluster_taints: set[Taint] | None) -> Proposal:
    """Propose the corrected tolerations. An old entry is replaced only if it matches none of the cluster's taints.

    Otherwise the corrected entry is added beside the old one. `cluster_taints` is None if the taints are not all known.
    """
    written = draft.tolerations
    for _, miss in misses:
        entry = written[miss.position]
        is_unused = cluster_taints is not None and not any(matches(entry, taint) for taint in cluster_taints)
        is_already_replaced = draft.tolerations[miss.position] != entry
        if is_unused and entry.key not in CONTROL_PLANE_KEYS and not is_already_replaced:
            draft = draft.with_replaced(miss.position, miss.corrected)
        else:
            draft = draft.with_added([miss.corrected])
    _, first_miss = misses[0]
    return Proposal(
        f"Tolerate {join_words(taint for taint, _ in misses)}, because the workload {first_miss.text}", draft
    )


def _follow_siblings(siblings: Siblings, workload: Workload, draft: Draft, closed: _ClosedGroups) -> Iterator[Proposal]:
    """Propose the pool that other workloads of the same chart tolerate, if all such pools have the same taints."""
    sibling_by_group = {}
    for sibling, tolerations in siblings.of(workload):
        for group, taints in closed.items():
            if not untolerated(tolerations, taints):
                sibling_by_group[group] = sibling
    if len({group.dedicated for group in sibling_by_group}) == 1:
        example = next(iter(sibling_by_group.values()))
        groups = {group: closed[group] for group in sibling_by_group}
        yield _propose_tolerating(draft, groups, f"{example.ref} in the same chart does so too")
