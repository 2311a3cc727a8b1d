"""Checks a draft with the rules of `check`, in every cluster that uses the workload's manifest.

A *draft* holds a workload's tolerations as a fix would leave them. A *use* is the workload that a manifest defines in
one cluster. A finding is *waived* if the user has chosen to ignore that finding.
"""

from collections.abc import Iterator, Sequence
from copy import copy
from functools import cached_property

from msgspec import Struct
from msgspec.structs import replace

from taintwise.commands.check.findings import findings_of, is_waived, workload_findings
from taintwise.commands.common.cold_start import removed_boot_taint_keys
from taintwise.commands.common.scope import EVERYWHERE, Scope
from taintwise.commands.fix.plan.draft import Draft, FixOptions
from taintwise.commands.fix.plan.harm import harm_of_change
from taintwise.model.cluster import Cluster
from taintwise.model.findings import Finding, Severity
from taintwise.model.workloads import Workload
from taintwise.state.cluster import ClusterState

IMPLICIT_TIMEOUT_RULE = "implicit-eviction-timeout"


def open_findings(state: ClusterState, workloads: Sequence[Workload], scope: Scope = EVERYWHERE) -> Iterator[Finding]:
    """Yield the warnings and errors that are not waived, for the cluster and for these workloads."""
    for finding in findings_of(state, workloads, scope):
        if finding.severity is not Severity.NOTE and not is_waived(state, finding):
            yield finding


class ClusterContext:
    """One cluster, in which a changed workload can be checked without checking all the other workloads again."""

    def __init__(self, cluster: Cluster) -> None:
        self.state = ClusterState(cluster)

    @cached_property
    def taint_removers(self) -> list[Workload]:
        """The workloads that remove a boot taint, such as the CNI. Only their findings depend on each other."""
        return [workload for workload in self.state.cluster.workloads if removed_boot_taint_keys(self.state, workload)]

    def boot_state(self, original: Workload, changed: Workload) -> ClusterState:
        """Return the cluster with only the taint removers as workloads, and with `changed` in place of `original`."""
        self.state.initial.node_groups  # noqa: B018 - computed once here, so that every copy shares the result
        state = copy(self.state)
        workloads = tuple(changed if remover is original else remover for remover in self.taint_removers)
        state.cluster = replace(state.cluster, workloads=workloads)
        return state

    def findings_after_change(self, original: Workload, changed: Workload) -> Iterator[Finding]:
        """Return the changed workload's findings. For a taint remover, the other removers' findings are included."""
        if original not in self.taint_removers:
            return workload_findings(self.state, changed)
        state = self.boot_state(original, changed)
        return findings_of(state, state.cluster.workloads)


class WorkloadInCluster(Struct, frozen=True):
    """One *use* of a manifest: the workload that the manifest defines in one cluster."""

    context: ClusterContext
    workload: Workload


class Verification(Struct, frozen=True):
    """A draft, and what the rules report when the draft is applied."""

    draft: Draft
    workloads: list[Workload]  # the workload of each use, with the draft applied
    findings: list[Finding]  # the workload's warnings and errors that are not waived
    other_findings: list[Finding]  # the same for the other workloads that a node's boot waits for
    waived_rules: set[str]  # the rules whose findings on the workload are waived

    def findings_of_rules(self, rules: Sequence[str]) -> list[Finding]:
        return [finding for finding in self.findings if finding.rule in rules]


class Verifier:
    """Checks drafts for one manifest in all its uses. `original` is the result for the manifest as it is written."""

    def __init__(self, uses: Sequence[WorkloadInCluster], options: FixOptions) -> None:
        self.uses, self.options = uses, options
        self.workload = uses[0].workload
        self.original = self.verify(Draft.of(self.workload.template.shape.tolerations, self.workload.field_errors))

    def verify(self, draft: Draft) -> Verification:
        """Apply the draft in every use, and collect the findings."""
        workloads = [draft.applied_to(use.workload) for use in self.uses]
        findings, other_findings, waived_rules = [], [], set()
        for use, changed in zip(self.uses, workloads, strict=True):
            for finding in use.context.findings_after_change(use.workload, changed):
                is_about_workload = finding.workload is changed
                if is_waived(use.context.state, finding):
                    if is_about_workload:
                        waived_rules.add(finding.rule)
                elif finding.severity is Severity.NOTE and not (is_about_workload and self._is_asked_for(finding)):
                    continue
                elif is_about_workload:
                    findings.append(finding)
                else:
                    other_findings.append(finding)
        return Verification(draft, workloads, findings, other_findings, waived_rules)

    def _is_asked_for(self, note: Finding) -> bool:
        """Return whether an option asks `fix` to clear this note. Other notes are left alone."""
        return note.rule == IMPLICIT_TIMEOUT_RULE and self.options.toleration_seconds is not None

    def states_and_workloads(self, verification: Verification) -> list[tuple[ClusterState, Workload]]:
        """Return, for each use, the cluster's state and the workload with the verified draft applied."""
        return [(use.context.state, changed) for use, changed in zip(self.uses, verification.workloads, strict=True)]

    def why_unsafe(self, before: Verification, after: Verification) -> str:
        """Return why the change must not be made, or "" if the change is safe.

        A change is unsafe if it fails the harm check in any cluster, or causes a new or more severe warning or error.
        The text continues a sentence that starts with "it would".
        """
        for use, old, new in zip(self.uses, before.workloads, after.workloads, strict=True):
            if harm := harm_of_change(use.context.state, old, new, self.options):
                return harm
        # A lower rank is more severe. A finding that did not exist before is compared with a note.
        old_ranks = {_identity(finding): finding.severity.rank for finding in before.findings + before.other_findings}
        for finding in after.findings + after.other_findings:
            if finding.severity.rank < old_ranks.get(_identity(finding), Severity.NOTE.rank):
                return f"cause a new {finding.severity} ({finding.rule}): {finding.message}"
        return ""


def _identity(finding: Finding) -> object:
    """Return what stays the same about a finding when a draft changes its message or its line."""
    return finding.rule, finding.object, finding.clusters


def cleared_findings(before: Verification, after: Verification) -> list[Finding]:
    """Return the workload's findings that are in `before` and not in `after`."""
    remaining = {_identity(finding) for finding in after.findings}
    return [finding for finding in before.findings if _identity(finding) not in remaining]


def has_helped(before: Verification, after: Verification, rules: Sequence[str]) -> bool:
    """Return whether the change cleared a finding of one of these rules."""
    if any(finding.rule in rules for finding in cleared_findings(before, after)):
        return True
    # One `agent-gap` finding lists all the pools that an agent misses, so reaching one more pool also counts.
    return "agent-gap" in rules and _pools_without_agent(after) < _pools_without_agent(before)


def _pools_without_agent(verification: Verification) -> set[str]:
    """Return the pools that the rule agent-gap reports for this draft."""
    pools: set[str] = set()
    for finding in verification.findings_of_rules(["agent-gap"]):
        pools.update(finding.pools)
    return pools
