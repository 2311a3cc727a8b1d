"""Runs the rules, and turns their diagnostics into findings.

A rule may report several diagnostics for one object. They are merged into one finding, which has the severity, location
and hint of the most severe diagnostic. This module also applies waivers, merges findings that are the same in several
clusters, and lowers an error to a warning when the input does not prove the error.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import cache

from msgspec.structs import replace

from taintwise.commands.check.causes import field_cause
from taintwise.commands.check.rules.registry import RULES, rule_named
from taintwise.commands.check.rules.rule import Diagnostic, Rule, WorkloadCheck
from taintwise.commands.check.unassigned import UnassignedFindings
from taintwise.commands.common.assumptions import assumptions_about
from taintwise.commands.common.scope import EVERYWHERE, Scope
from taintwise.model.cluster import Cluster, Inventory
from taintwise.model.errors import InputError
from taintwise.model.findings import RESTRICT_RULE, Assumption, AssumptionKind, CheckResult, Finding, Severity
from taintwise.model.frozen import EMPTY
from taintwise.model.redaction import without_credentials
from taintwise.model.releases import DeclaredRelease
from taintwise.model.shapes import PodShape, PodTemplate
from taintwise.model.text import join_words
from taintwise.model.unread import UnreadError
from taintwise.model.workloads import WAIVER_PREFIX, ObjectRef, Workload
from taintwise.state.cluster import ClusterState

_MOST_MESSAGES = 4
_RULE_ORDER = {rule.name: position for position, rule in enumerate(RULES)}


def check_inventory(inventory: Inventory, scope: Scope = EVERYWHERE) -> CheckResult:
    """Check every cluster of the inventory. A finding that is the same in several clusters is reported once."""
    merged: dict[object, Finding] = {}
    waived = set()
    assumptions = []
    # These are sets, because several clusters may be built from the same file.
    checked_workloads = set()
    node_names = set()
    pools = set()
    rendered_releases = set()
    unassigned = UnassignedFindings(inventory.clusters)
    for cluster in inventory.clusters:
        _refuse_unknown_rules(cluster)
        state = ClusterState(cluster)
        workloads = [workload for workload in cluster.workloads if scope.includes(workload)]
        checked_workloads |= {
            (workload.ref, workload.component, workload.origin.file, workload.origin.line) for workload in workloads
        }
        for finding in findings_of(state, workloads, scope):
            key = (finding.rule, finding.object, finding.severity, finding.message, finding.location)
            if is_waived(state, finding):
                waived.add(key)
            elif not unassigned.take(cluster, finding):
                merged[key] = _merge_findings(merged[key], finding) if key in merged else finding
        assumptions += [*assumptions_about(state, workloads), *_skipped_rules(state)]
        node_names |= {node.name for node in cluster.nodes}
        pools |= {(pool.name, pool.place.origin.file, pool.place.origin.line) for pool in cluster.pools}
        rendered_releases |= {(release.ref, release.location) for release in cluster.releases if release.is_rendered}
    broken = [UnreadError(entry) for entry in inventory.unread if entry.is_broken]
    return CheckResult(
        findings=_sort_by_object([*merged.values(), *unassigned.merged(_merge_findings)]),
        assumptions=tuple(dict.fromkeys(assumptions)),
        waived=len(waived),
        workloads=len(checked_workloads),
        nodes=len(node_names),
        pools=len(pools),
        passed_over=len(inventory.passed_over),
        unread=inventory.unread,
        input_errors=tuple(map(str, (*inventory.errors, *broken))),
        releases=len(rendered_releases),
    )


def findings_of(state: ClusterState, workloads: Sequence[Workload], scope: Scope = EVERYWHERE) -> Iterator[Finding]:
    """Yield the findings for these workloads and for the cluster's nodes, pools and policy. Waivers are not applied."""
    for workload in workloads:
        yield from workload_findings(state, workload)
    in_scope: set[Workload | ObjectRef] = set(workloads)
    # A label selector matches pods, so only a namespace can select a Helm release.
    if scope.selector is None:
        in_scope |= {release.ref for release in state.cluster.releases if release.ref.namespace == scope.namespace}
    for rule in RULES:
        if rule.on_cluster is None or (rule.needs_nodes and not state.has_nodes):
            continue
        diagnostics = defaultdict(list)
        for subject, diagnostic in rule.on_cluster(state):
            # Nodes, pools and the policy have no namespace, so they are reported only if the scope is not limited.
            if subject in in_scope or (isinstance(subject, ObjectRef) and scope == EVERYWHERE):
                diagnostics[subject, diagnostic.place.origin.file].append(diagnostic)
        for (subject, _), subject_diagnostics in diagnostics.items():
            yield _finding(state, rule, subject, subject_diagnostics)


def workload_findings(state: ClusterState, workload: Workload) -> Iterator[Finding]:
    """Yield the findings of the rules that check one workload at a time.

    The workload does not have to be part of the state's cluster.
    """
    for rule, check_workload in _workload_checks(can_place=state.has_nodes and not workload.has_unknown_placement):
        if rule.for_managed or not workload.managed_by:
            if diagnostics := list(check_workload(state, workload)):
                yield _finding(state, rule, workload, _caused_by_inject(state, workload, check_workload) or diagnostics)
        # The user cannot edit a platform's add-on, so report only the problems that the user's own policy causes.
        elif diagnostics := _caused_by_inject(state, workload, check_workload):
            yield _finding(state, rule, replace(workload, advice=""), diagnostics)


@cache
def _workload_checks(can_place: bool) -> list[tuple[Rule, WorkloadCheck]]:
    """Return each rule that checks single workloads, with the function to call.

    `can_place` is False if the input has no nodes, or if the workload's placement fields are unknown.
    """
    checks = []
    for rule in RULES:
        check_workload = rule.on_workload if can_place or not rule.needs_nodes else rule.on_reports
        if check_workload:
            checks.append((rule, check_workload))
    return checks


def is_waived(state: ClusterState, finding: Finding) -> bool:
    """Return whether the user has accepted the finding, by a waiver annotation or by the policy's `ignore`."""
    # An `ignore` entry matches workloads, so any other object is wrapped in an empty workload.
    workload = finding.workload or Workload(ref=finding.object, template=PodTemplate("", EMPTY, PodShape()))
    releases = [] if finding.workload else _releases_named(state, finding.object)
    if finding.rule == RESTRICT_RULE:
        # The webhook would deny the pod whatever its annotations say, so only the policy can waive this rule.
        workload = replace(workload, annotations=EMPTY)
    elif WAIVER_PREFIX + finding.rule in (releases[0] if releases else workload).annotations:
        return True
    entries = (entry for entry in state.policy.ignore if entry.rule == finding.rule)
    return any(entry.match.selects(workload, state.role(workload)) for entry in entries)


def _releases_named(state: ClusterState, subject: object) -> list[DeclaredRelease]:
    """Return the declared Helm releases whose reference is `subject`."""
    return [release for release in state.cluster.releases if release.ref == subject]


def _finding(state: ClusterState, rule: Rule, subject: Workload | ObjectRef, diagnostics: list[Diagnostic]) -> Finding:
    """Merge the diagnostics that one rule reports for one object into a finding."""
    workload = subject if isinstance(subject, Workload) else None
    diagnostics = sorted(diagnostics, key=lambda diagnostic: diagnostic.severity.rank)
    worst = diagnostics[0]

    nodes = 0
    pools: set[str] = set()
    pods: set[str] = set()
    causes: list[str] = []
    for diagnostic in diagnostics:
        nodes |= diagnostic.nodes
        pools.update(diagnostic.pools)
        pods.update(diagnostic.pods or ())
        causes += diagnostic.causes or [field_cause(diagnostic.place, workload)]
    if workload and any(diagnostic.pods is None for diagnostic in diagnostics):
        # A pod with no phase and no owner is only a manifest.
        pods |= {pod.key for pod in workload.pods if pod.phase or pod.owner}

    severity = worst.severity
    if workload and severity is Severity.ERROR and _is_uncertain(state, rule, workload, worst):
        severity = Severity.WARNING

    hints = [worst.hint]
    release = ""
    if workload:
        hints.append(workload.advice)
        release = workload.origin.release
    elif _releases_named(state, subject):
        release = str(subject)

    return Finding(
        rule=rule.name,
        severity=severity,
        object=subject.ref if isinstance(subject, Workload) else subject,
        message=_merged_message(diagnostics, workload),
        hint=" ".join(filter(None, hints)),
        location=worst.place.origin.locate(worst.place.path),
        pods=tuple(sorted(pods)),
        nodes=tuple(state.initial.index.names(nodes)),
        pools=tuple(sorted(pools)),
        clusters=(state.cluster.name,) if state.cluster.name else (),
        causes=tuple(sorted(map(without_credentials, causes))),
        workload=workload,
        release=release,
    )


def _merged_message(diagnostics: list[Diagnostic], workload: Workload | None) -> str:
    """Join the distinct messages of the diagnostics, and shorten the list if it is long."""
    messages = list(dict.fromkeys(diagnostic.message for diagnostic in diagnostics))
    if len(messages) > _MOST_MESSAGES:
        shown = _MOST_MESSAGES - 1
        messages[shown:] = [f"There are {len(messages) - shown} more problems of this kind."]
    if workload and workload.component:
        messages.insert(0, f"{workload.component}:")
    return " ".join(messages)


def _is_uncertain(state: ClusterState, rule: Rule, workload: Workload, diagnostic: Diagnostic) -> bool:
    """Return whether an error must be lowered to a warning, because the input does not prove the error."""
    # If the input mixes clusters, the node at fault may be in another cluster. Fitting no node at all is still certain.
    is_from_mixing = (
        state.cluster.is_mixed and rule.name != "unschedulable" and bool(diagnostic.nodes or diagnostic.pools)
    )
    is_overridable = rule.needs_nodes and workload.origin.may_be_overridden
    return workload.is_unverified or is_from_mixing or is_overridable


def _merge_findings(first: Finding, second: Finding) -> Finding:
    """Merge two copies of the same finding, usually from different clusters."""
    causes = Counter(first.causes) | Counter(second.causes)  # keeps the higher count of each cause
    return replace(
        first,
        causes=tuple(sorted(causes.elements())),
        pods=tuple(sorted({*first.pods, *second.pods})),
        nodes=tuple(sorted({*first.nodes, *second.nodes})),
        pools=tuple(sorted({*first.pools, *second.pools})),
        clusters=tuple(sorted({*first.clusters, *second.clusters})),
    )


def _sort_by_object(findings: Iterable[Finding]) -> tuple[Finding, ...]:
    """Sort findings so that an object's findings are together, and the worst object is first."""
    groups = defaultdict(list)
    for finding in sorted(findings, key=lambda finding: (finding.severity.rank, _RULE_ORDER[finding.rule])):
        groups[str(finding.object), finding.location.file].append(finding)
    ordered: list[Finding] = []
    for object_and_file in sorted(groups, key=lambda key: (groups[key][0].severity.rank, key)):
        ordered += groups[object_and_file]
    return tuple(ordered)


def _skipped_rules(state: ClusterState) -> Iterator[Assumption]:
    """Yield a notice that names the rules that could not run, if the cluster has no nodes or pools."""
    if not state.has_nodes:
        names = join_words((rule.name for rule in RULES if rule.needs_nodes), most=len(RULES))
        subject = f"Cluster {state.cluster.name}" if state.cluster.name else "The input"
        message = (
            f"{subject} has no nodes or pools, so these rules were skipped: {names}. To run them, use --cluster, or "
            "list the pools in the policy. `taintwise snapshot --pools` writes that list from a cluster, and "
            "`taintwise init` writes an example."
        )
        yield Assumption(AssumptionKind.SKIPPED_RULES, message)


def _refuse_unknown_rules(cluster: Cluster) -> None:
    """Raise InputError, with the file and line, if the policy's `ignore` names an unknown rule."""
    for position, entry in enumerate(cluster.policy.ignore):
        try:
            rule_named(entry.rule)
        except InputError as error:
            place = cluster.policy_places.get(("ignore", position))
            if place is None:
                raise
            location = place.origin.locate((*place.path, "rule"))
            raise InputError(error.cause, location.file, location.line) from None


_INJECT_HINT = "The policy's `inject` section causes this. Inject only the tolerations that the pod needs."


def _caused_by_inject(state: ClusterState, workload: Workload, check_workload: WorkloadCheck) -> list[Diagnostic]:
    """Return the diagnostics that a workload has only because of the policy's `inject`, with a hint to change that.

    Returns an empty list if the rule reports nothing, or also reports the workload without `inject`.
    """
    role = state.role(workload)
    matching_positions = []
    for position, injection in enumerate(state.policy.inject):
        if not injection.dry_run and injection.match.selects(workload, role):
            matching_positions.append(position)
    if not matching_positions:
        return []
    diagnostics = list(check_workload(state, workload))
    if not diagnostics or any(check_workload(state.cached(_without_inject), workload)):
        return []
    # A platform's add-on has no file to point at, so point at the policy's entry.
    entry = state.cluster.policy_places.get(("inject", matching_positions[0])) if workload.managed_by else None
    if entry:
        diagnostics = [replace(diagnostic, place=entry.below("tolerations")) for diagnostic in diagnostics]
    return [replace(diagnostic, hint=_INJECT_HINT) for diagnostic in diagnostics]


def _without_inject(state: ClusterState) -> ClusterState:
    """Return the state of the same cluster with no `inject` entries in its policy."""
    return ClusterState(replace(state.cluster, policy=replace(state.policy, inject=())))
