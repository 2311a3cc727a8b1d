"""Remedies for mistakes in a list of tolerations: entries that the API server rejects, and a wrong order.

A *timed* entry has `tolerationSeconds`. An earlier entry that matches the same taint *shadows* the timed entry, so that
the timeout has no effect.
"""

from collections.abc import Iterator

from msgspec.structs import replace

from taintwise.commands.check.rules.shadowed_toleration import shadowed_positions
from taintwise.commands.fix.plan.draft import Draft, Proposal, Refusal
from taintwise.commands.fix.plan.needs import needed_at_boot
from taintwise.commands.fix.plan.verify import Verification, Verifier
from taintwise.model.taints import EXISTS, NO_EXECUTE, NO_SCHEDULE, PREFER_NO_SCHEDULE, Toleration
from taintwise.model.text import join_words
from taintwise.model.workloads import Replacement
from taintwise.scheduling.admission import daemon_tolerations
from taintwise.scheduling.tolerations import tolerates
from taintwise.scheduling.validation import toleration_problems


def correct_values(draft: Draft, allows_comparisons: bool) -> Iterator[Proposal]:
    """Yield a correction for each invalid value whose meaning is clear. Each draft includes the earlier corrections.

    `allows_comparisons` says whether the cluster accepts the operators Gt and Lt.
    """
    for position in range(len(draft.entries)):
        while correction := _next_correction(draft.tolerations[position], allows_comparisons):
            summary, corrected = correction
            draft = draft.with_replaced(position, corrected)
            yield Proposal(summary, draft)


def _next_correction(entry: Toleration, allows_comparisons: bool) -> tuple[str, Toleration] | None:
    """Return one correction in words with the corrected toleration, or None if no clear correction is left."""
    for problem in toleration_problems(entry, allows_comparisons):
        if problem.should_be is not None:
            written = getattr(entry, problem.field)
            return f"Change the {problem.field} {written} to {problem.should_be}", replace(
                entry, **{problem.field: problem.should_be}
            )
        if problem.field != "tolerationSeconds":
            continue
        if entry.effect in (NO_SCHEDULE, PREFER_NO_SCHEDULE):
            return f"Remove tolerationSeconds, which is not allowed with {entry.effect}", replace(entry, seconds=None)
        if entry.operator == EXISTS and entry.key.startswith("node.kubernetes.io/"):
            return (
                f"Set effect: NoExecute on the toleration for {entry.key}, because tolerationSeconds needs that effect",
                replace(entry, effect=NO_EXECUTE),
            )
    return None


def keep_boot_tolerations(verifier: Verifier, corrected: Draft) -> Proposal | None:
    """Propose adding back the boot tolerations that a spelling correction took away, if it took any.

    For example, an entry without an effect also matches NoSchedule, and stops doing so once it gets NoExecute.
    """
    needed = []
    for state, workload in verifier.states_and_workloads(verifier.original):
        needed += needed_at_boot(state, workload, verifier.options)
    written = verifier.original.draft.tolerations
    lost = [taint for taint in needed if tolerates(written, taint) and not tolerates(corrected.tolerations, taint)]
    if not lost:
        return None
    draft = corrected.with_added(Toleration(taint.key, EXISTS, "", taint.effect) for taint in lost)
    return Proposal(f"Keep tolerating {join_words(dict.fromkeys(lost))}, which the pods need on a booting node", draft)


def unshadow(verifier: Verifier, current: Verification) -> Iterator[Proposal | Refusal]:
    """Propose moving each timed toleration above the entry that shadows it. Kubernetes uses the first match only.

    For a DaemonSet, propose instead to remove the timed entries that the DaemonSet controller overwrites.
    """
    if verifier.workload.replacement is Replacement.SAME_NODE:
        yield from _remove_overwritten_entries(current.draft, verifier.workload.template.shape.host_network)
        return
    entries = list(current.draft.entries)
    # Two timed entries can shadow each other in either order, so the number of moves is limited.
    for _ in range(len(entries)):
        pair = next(shadowed_positions(tuple(entry.toleration for entry in entries)), None)
        if pair is None:
            break
        shadowed_position, shadowing_position = pair[0], pair[1]
        entries.insert(shadowing_position, entries.pop(shadowed_position))
    draft = current.draft.with_entries(entries)
    if any(shadowed_positions(draft.tolerations)):
        yield Refusal(
            "Two tolerations match the same taint with different tolerationSeconds. "
            "Remove the toleration that you do not want."
        )
    else:
        yield Proposal(
            "Move each toleration that has tolerationSeconds above the other tolerations for the same taint, "
            "because Kubernetes uses only the first match",
            draft,
        )


def _remove_overwritten_entries(draft: Draft, host_network: bool) -> Iterator[Proposal]:
    """Propose removing a DaemonSet's timed entries that its controller replaces with entries without a timeout."""
    from_controller = daemon_tolerations(host_network)
    kept = []
    for entry in draft.entries:
        untimed = replace(entry.toleration, seconds=None)
        if entry.toleration in from_controller or untimed not in from_controller:
            kept.append(entry)
    if len(kept) < len(draft.entries):
        yield Proposal(
            "Remove the tolerations with tolerationSeconds that the DaemonSet controller overwrites",
            draft.with_entries(kept),
        )
