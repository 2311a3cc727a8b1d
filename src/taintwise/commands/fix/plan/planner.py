"""Plans one workload's fix: tries each remedy, and keeps the proposals that help and do no harm."""

from collections.abc import Callable, Iterable, Sequence
from functools import partial

from msgspec import Struct

from taintwise.commands.fix.plan import access, entries, narrow
from taintwise.commands.fix.plan.draft import Draft, Proposal, Refusal
from taintwise.commands.fix.plan.intent import Siblings
from taintwise.commands.fix.plan.verify import (
    IMPLICIT_TIMEOUT_RULE,
    Verification,
    Verifier,
    cleared_findings,
    has_helped,
)
from taintwise.commands.fix.result import Unfixed
from taintwise.model.findings import Finding

# A remedy takes the current draft with its findings, and yields proposals in the order in which to try them.
Remedy = Callable[[Verifier, Verification], Iterable[Proposal | Refusal]]
# With a finding of these rules, the API server would reject the tolerations or drop a part of them.
_VALIDITY_RULES = ("invalid-toleration", "unknown-field")


class WorkloadPlan(Struct, frozen=True):
    """The planned change to one workload, with the findings that the change clears and those that remain."""

    steps: tuple[str, ...] = ()  # the change in words. Empty if nothing can be changed
    draft: Draft = Draft(())
    cleared: tuple[Finding, ...] = ()
    unfixed: tuple[Unfixed, ...] = ()


def plan_fix(verifier: Verifier, draft: Draft, field_steps: Sequence[str], siblings: Siblings) -> WorkloadPlan:
    """Return the plan for one workload.

    In `draft`, misspelt and misplaced fields are already corrected, and `field_steps` describes those corrections.
    """
    original = verifier.original
    draft, spelling_steps = _correct_spelling(verifier, draft, field_steps)
    start = verifier.verify(draft) if spelling_steps else original
    search = _RemedySearch(verifier, start, siblings)
    # While the list is invalid, nobody knows what its author meant, so no remedy is tried.
    if not start.findings_of_rules(_VALIDITY_RULES):
        search.run()
    final = search.current

    # A spelling correction changes what the list means. A remedy may make up for that, so the check comes last.
    if spelling_steps and (harm := verifier.why_unsafe(original, final)):
        reason = f"Correcting the spelling of the tolerations would {harm}"
        if refusals := list(search.refusals.values()):
            reason += f" {refusals[0].reason}"
        return WorkloadPlan(unfixed=tuple(Unfixed(finding, reason) for finding in original.findings))
    return WorkloadPlan(
        steps=(*spelling_steps, *search.steps),
        draft=final.draft,
        cleared=tuple(cleared_findings(original, final)),
        unfixed=tuple(search.explain_unfixed(finding) for finding in final.findings),
    )


def _correct_spelling(verifier: Verifier, draft: Draft, field_steps: Sequence[str]) -> tuple[Draft, list[str]]:
    """Correct invalid values such as `NO_SCHEDULE`. Return the new draft and all the spelling steps so far."""
    steps = list(field_steps)
    if "invalid-toleration" not in verifier.original.waived_rules:
        allows_comparisons = verifier.uses[0].context.state.admission_chain.admission.comparisons
        for proposal in entries.correct_values(draft, allows_comparisons):
            draft = proposal.draft
            steps.append(proposal.summary)
    if steps and (restored := entries.keep_boot_tolerations(verifier, draft)):
        draft = restored.draft
        steps.append(restored.summary)
    return draft, steps


class _RemedySearch:
    """Applies one accepted proposal after another to a draft."""

    def __init__(self, verifier: Verifier, start: Verification, siblings: Siblings) -> None:
        self.current = start
        self.steps: list[str] = []
        self.refusals: dict[str, Refusal] = {}  # by rule: why the current draft's findings are not fixed
        self._verifier = verifier
        # Each remedy, with the rules whose findings it can clear.
        self._remedies: list[tuple[Sequence[str], Remedy]] = [
            (narrow.RULES, narrow.narrow),
            (["shadowed-toleration"], entries.unshadow),
            (["unschedulable"], access.honour_taints),
            (["unschedulable", "agent-gap"], partial(access.open_pools, siblings)),
            (["blocks-bootstrap"], access.allow_boot),
            ([IMPLICIT_TIMEOUT_RULE], narrow.write_timeouts),
        ]

    def run(self) -> None:
        """Apply remedies until none helps any more, so that a second run of `fix` has nothing to do."""
        while self._apply_next_remedy():
            # The refusals were about the previous draft.
            self.refusals.clear()

    def _apply_next_remedy(self) -> bool:
        """Apply the first remedy that helps, and return whether there was one."""
        for rules, remedy in self._remedies:
            if self.current.findings_of_rules(rules) and self._try_remedy(rules, remedy):
                return True
        return False

    def _try_remedy(self, rules: Sequence[str], remedy: Remedy) -> bool:
        """Apply the remedy's first proposal that is safe and helps with a finding of `rules`, and return True.

        If there is no such proposal, return False. The first reason for a refusal, if there is one, is saved in
        `refusals`.
        """
        refusals = []
        for offer in remedy(self._verifier, self.current):
            if isinstance(offer, Refusal):
                refusals.append(offer)
                continue
            after = self._verifier.verify(offer.draft)
            if harm := self._verifier.why_unsafe(self.current, after):
                refusals.append(
                    Refusal(
                        f"taintwise tried this change: {offer.summary}. The change was not made, "
                        f"because it would {harm}"
                    )
                )
            elif has_helped(self.current, after, rules):
                self.current = after
                self.steps.append(offer.summary)
                return True
        if refusals:
            for rule in rules:
                self.refusals[rule] = refusals[0]
        return False

    def explain_unfixed(self, finding: Finding) -> Unfixed:
        """Return a remaining finding together with the reason why it was not fixed."""
        if refusal := self.refusals.get(finding.rule):
            return Unfixed(finding, refusal.reason, refusal.choices)
        if finding.rule not in _VALIDITY_RULES and self.current.findings_of_rules(_VALIDITY_RULES):
            return Unfixed(finding, "Correct the workload's invalid tolerations first, and then run fix again.")
        return Unfixed.without_automatic_fix(finding)
