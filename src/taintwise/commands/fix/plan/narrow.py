"""The remedy for tolerations that are too wide, such as `{operator: Exists}`.

A wide toleration also matches the taints of cordoned, unhealthy and failed nodes, which a workload should avoid.
Narrowing replaces the toleration with entries for only the taints that the workload needs.
"""

from collections.abc import Iterator

from msgspec.structs import replace

from taintwise.commands.fix.plan.draft import Draft, DraftToleration, Proposal
from taintwise.commands.fix.plan.needs import needed_at_boot, needed_permanent_taints
from taintwise.commands.fix.plan.verify import Verification, Verifier
from taintwise.model.taints import EXISTS, NO_EXECUTE, NO_SCHEDULE, Taint, Toleration
from taintwise.model.text import join_words
from taintwise.model.workloads import Role
from taintwise.scheduling import node_states as states
from taintwise.scheduling.taint_eviction import eviction_delay
from taintwise.scheduling.tolerations import matches, tolerates

# The rules whose findings narrowing can clear.
RULES = ("ignores-cordon", "never-fails-over", "lands-on-unhealthy-node", "eviction-loop", "forbidden-toleration")
_FAILED_NODE_TAINTS = (states.NOT_READY_EVICTS, states.UNREACHABLE_EVICTS)
# The taints that a workload should not tolerate permanently, by the rule that reports such a toleration.
_UNWANTED_BY_RULE = {
    "ignores-cordon": (states.CORDONED, *states.BEING_REMOVED.values()),
    "lands-on-unhealthy-node": (states.NOT_READY, states.UNREACHABLE, *states.PRESSURES),
    "never-fails-over": _FAILED_NODE_TAINTS,
}


def narrow(verifier: Verifier, current: Verification) -> Iterator[Proposal]:
    """Propose the full narrowing first, and then smaller changes in case the narrowing is not safe."""
    uses = verifier.states_and_workloads(current)
    # An agent must run on every node, so its wide tolerations are right.
    if any(state.role(workload) is Role.AGENT for state, workload in uses):
        return
    needed = _excused_taints(verifier, current)
    for state, workload in uses:
        needed += needed_at_boot(state, workload, verifier.options)
    unwanted: list[Taint] = []
    for taints in _UNWANTED_BY_RULE.values():
        unwanted += [taint for taint in taints if taint not in needed]

    seconds = verifier.options.toleration_seconds
    if seconds is None:
        seconds = verifier.uses[0].context.state.policy.cluster.default_toleration_seconds
    draft = _with_timeouts(current.draft, unwanted, seconds)
    wide_entries = [entry for entry in draft.entries if _is_too_wide(entry.toleration, unwanted)]
    if wide_entries:
        replacements: list[tuple[Taint, Toleration]] = []
        for state, workload in uses:
            for taint in needed_permanent_taints(state, workload, verifier.options):
                replacements.append((taint, Toleration.of(taint)))
        replacements += [(taint, Toleration(taint.key, EXISTS, "", taint.effect)) for taint in needed]
        replacements += [(taint, Toleration.of(taint, seconds)) for taint in _FAILED_NODE_TAINTS if taint in unwanted]
        yield _propose_replacement(draft, wide_entries, replacements)
    if any(entry.toleration.is_blanket for entry in wide_entries):
        yield from _propose_timeouts_above(draft, unwanted, seconds)
    if draft != current.draft:
        yield Proposal(f"Set tolerationSeconds, so that the pods leave a failed node after {seconds}s", draft)


def write_timeouts(verifier: Verifier, current: Verification) -> Iterator[Proposal]:
    """Propose the timeout of `--toleration-seconds` for each failed-node taint that gets the cluster's default now."""
    seconds = verifier.options.toleration_seconds
    missing = [taint for taint in _FAILED_NODE_TAINTS if not tolerates(current.draft.tolerations, taint)]
    if missing and seconds is not None:
        draft = current.draft.with_added(Toleration.of(taint, seconds) for taint in missing)
        yield Proposal(f"Set tolerationSeconds, so that the pods leave a failed node after {seconds}s", draft)


def _excused_taints(verifier: Verifier, current: Verification) -> list[Taint]:
    """Return the normally unwanted taints that this workload is allowed to keep tolerating.

    These are the taints of the rules that the user has waived. A pod that nothing would replace also keeps the taints
    of a failed node.
    """
    excused_rules = set(current.waived_rules)
    # Nothing would replace a bare pod, so evicting the pod from a failed node would not help.
    if not verifier.workload.is_replaceable:
        excused_rules.add("never-fails-over")
    excused: list[Taint] = []
    for rule, taints in _UNWANTED_BY_RULE.items():
        if rule in excused_rules:
            excused += taints
    return excused


def _is_too_wide(toleration: Toleration, unwanted: list[Taint]) -> bool:
    """Return whether the toleration matches an unwanted taint, and has no timeout."""
    if toleration.seconds is not None:
        return False
    # An entry for exactly `not-ready:NoSchedule` suggests that a boot waits for the workload. Only the user can tell.
    if toleration.key == states.NOT_READY.key and toleration.effect == NO_SCHEDULE:
        return False
    return any(matches(toleration, taint) for taint in unwanted)


def _with_timeouts(draft: Draft, unwanted: list[Taint], seconds: int) -> Draft:
    """Return the draft with `tolerationSeconds` on each entry that names an unwanted NoExecute taint."""
    for position, toleration in enumerate(draft.tolerations):
        if toleration.key and toleration.effect == NO_EXECUTE and _is_too_wide(toleration, unwanted):
            draft = draft.with_replaced(position, replace(toleration, seconds=seconds))
    return draft


def _propose_timeouts_above(draft: Draft, unwanted: list[Taint], seconds: int) -> Iterator[Proposal]:
    """Propose not-ready and unreachable tolerations with `tolerationSeconds`, placed above a toleration without a key.

    The new entries keep the pod off no node, so the input does not need to show the whole cluster.
    """
    timed_entries = []
    for taint in _FAILED_NODE_TAINTS:
        if taint in unwanted and eviction_delay(draft.tolerations, [taint]) is None:
            timed_entries.append(DraftToleration(Toleration.of(taint, seconds)))
    if timed_entries:
        with_timeouts = draft.with_entries([*timed_entries, *draft.entries])
        yield Proposal(f"Set tolerationSeconds, so that the pods leave a failed node after {seconds}s", with_timeouts)


def _propose_replacement(
    draft: Draft, wide_entries: list[DraftToleration], replacements: list[tuple[Taint, Toleration]]
) -> Proposal:
    """Propose removing the wide entries, and adding a replacement for each taint that would then be lost.

    `replacements` pairs each needed taint with the toleration to write for it. The new entries take the place of the
    first wide entry, and never match a taint that the wide entries did not match.
    """
    removed = tuple(entry.toleration for entry in wide_entries)
    kept_entries = [entry for entry in draft.entries if entry not in wide_entries]
    kept = [entry.toleration for entry in kept_entries]
    added: list[Toleration] = []
    for taint, toleration in replacements:
        if not tolerates(removed, taint):
            continue
        so_far = (*added, *kept)
        # A wide entry may have hidden a timed entry. That timeout must not start to evict the pod from its own pool.
        gets_timeout = (
            eviction_delay(draft.tolerations, [taint]) is None and eviction_delay(so_far, [taint]) is not None
        )
        if not tolerates(so_far, taint) or (gets_timeout and toleration.seconds is None):
            added.append(toleration)

    new_entries = [DraftToleration(toleration) for toleration in _merge_effects(added)]
    position = draft.entries.index(wide_entries[0])
    narrowed = draft.with_entries([*kept_entries[:position], *new_entries, *kept_entries[position:]])
    if new_entries:
        return Proposal(f"Replace {join_words(removed)} with only the tolerations that the workload needs", narrowed)
    return Proposal(f"Remove {join_words(removed)}", narrowed)


def _merge_effects(tolerations: list[Toleration]) -> list[Toleration]:
    """Replace two tolerations that differ only in NoSchedule and NoExecute with one toleration without an effect."""
    merged = []
    for toleration in tolerations:
        has_both = all(replace(toleration, effect=effect) in tolerations for effect in (NO_SCHEDULE, NO_EXECUTE))
        merged.append(replace(toleration, effect="") if has_both else toleration)
    return list(dict.fromkeys(merged))
