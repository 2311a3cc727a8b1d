"""Answer /validate: enforce the policy's `restrict`, and warn about the findings of rules that need no nodes."""

from collections.abc import Collection, Iterator

from msgspec.structs import replace

from taintwise.commands.check.findings import is_waived, workload_findings
from taintwise.commands.check.rules import invalid_fields
from taintwise.controller.options import Options
from taintwise.decode.objects.workloads import OWNER_KINDS
from taintwise.model.cluster import Cluster
from taintwise.model.findings import RESTRICT_RULE, Finding, Severity
from taintwise.model.frozen import EMPTY
from taintwise.model.origins import Location
from taintwise.model.taints import Toleration, Tolerations
from taintwise.model.workloads import Workload
from taintwise.state.cluster import ClusterState
from taintwise.state.inject_and_restrict import ForbiddenToleration, forbidden_tolerations, injected_tolerations
from taintwise.state.pod_index import is_taintwise_pod
from taintwise.webhook.request_owner import (
    POD,
    Owners,
    Requester,
    claimed_workload,
    declared_workload,
    named_workload,
    pod_in,
    vouched_workload,
)
from taintwise.webhook.review import NO_OPINION, AdmissionRequest, AdmissionResponse, Objection

# `restrict` is reported separately. The API server has validated the tolerations by now, and it is the authority.
_NOT_ADVICE = (RESTRICT_RULE, invalid_fields.INVALID_TOLERATION.name)
# Some rules compare every toleration with every other, and the controller shares this event loop.
_MOST_TOLERATIONS_FOR_ADVICE = 100


def validate(request: AdmissionRequest, cluster: Cluster, owners: Owners, options: Options) -> AdmissionResponse:
    """Check a pod or a workload that is created, or whose tolerations change.

    The response has an objection for each violated `restrict` entry, which denies the request or warns. It also has
    advice: warnings from the rules of `taintwise check`. taintwise's own pods are not checked.
    """
    if request.operation not in ("CREATE", "UPDATE") or request.group_kind not in (POD, *OWNER_KINDS):
        return NO_OPINION
    requester = Requester.of(request.user_info)
    workload = _subject(request, requester, owners)
    template = workload.template
    old_tolerations = None
    if request.operation == "UPDATE":
        old_tolerations = _subject(request, requester, owners, old=True).template.shape.tolerations
    is_taintwise_itself = is_taintwise_pod(template) and template.namespace == options.own_namespace
    if old_tolerations == template.shape.tolerations or is_taintwise_itself:
        return NO_OPINION

    # Use a new state for each review, because a state caches every workload that it is asked about.
    state = ClusterState(cluster)
    exempt: Collection[Toleration] = ()
    if workload.is_admitted and cluster.policy.restrict:
        exempt = _exempt(state, request, requester, owners, old_tolerations)
    # An object that Kubernetes creates was already checked in its owner. Denying it would stop pods being replaced.
    may_deny = not requester.is_built_in and _knows_admission(state, workload)
    objections = (
        _objection(breach, finding, may_deny=may_deny, dry_run=options.dry_run)
        for breach, finding in _breaches(state, workload, exempt)
    )
    # Nobody reads the warnings that go to a controller, and advice about an existing pod comes too late.
    wants_advice = not requester.is_built_in and not (workload.is_admitted and old_tolerations is not None)
    if not wants_advice:
        return AdmissionResponse(objections=tuple(objections))
    return AdmissionResponse(objections=tuple(objections), advice=tuple(_advice(state, workload)))


def _subject(request: AdmissionRequest, requester: Requester, owners: Owners, *, old: bool = False) -> Workload:
    """Return the workload that the request is about, as far as the requester is trusted."""
    if request.group_kind == POD:
        return vouched_workload(pod_in(request, old=old), requester, owners)
    return declared_workload(request, requester, old=old)


def _exempt(
    state: ClusterState,
    request: AdmissionRequest,
    requester: Requester,
    owners: Owners,
    before: Tolerations | None,
) -> set[Toleration]:
    """Return the pod's tolerations that the requester is not responsible for, such as those that admission adds.

    `before` holds the pod's tolerations before an update. It is None for a new pod.
    """
    exempt = set(state.admission_chain.tolerations_added_to(named_workload(pod_in(request), requester, owners)))
    if before is not None:
        # A toleration cannot be removed from an existing pod, and the controller's own `inject` arrives as an update.
        stored = claimed_workload(pod_in(request, old=True), owners)
        entries = (entry for entry in state.policy.inject if not entry.dry_run)
        exempt.update(before, injected_tolerations(entries, stored, state.role(stored), before))
    return exempt


def _knows_admission(state: ClusterState, workload: Workload) -> bool:
    """Decide whether it is known which tolerations Kubernetes added to the pod.

    That is unknown while the watches have not delivered the pod's RuntimeClass or Namespace.
    """
    if not workload.is_admitted:
        return True
    template, cluster = workload.template, state.cluster
    reads_namespace = "PodTolerationRestriction" in state.admission_chain.admission.plugins
    knows_runtime = not template.shape.runtime_class or template.shape.runtime_class in cluster.runtime_classes
    return knows_runtime and (not reads_namespace or template.namespace in cluster.namespaces)


def _breaches(
    state: ClusterState, workload: Workload, exempt: Collection[Toleration]
) -> Iterator[tuple[ForbiddenToleration, Finding]]:
    """Yield each toleration that `restrict` forbids, with its finding.

    Whoever creates a workload chooses its role and waiver annotations, so only the policy's `roles` and `ignore`
    count.
    """
    workload = replace(workload, annotations=EMPTY)
    for breach in forbidden_tolerations(state.policy.restrict, workload, state.role(workload), exempt):
        entry = workload.template.shape.tolerations[breach.position]
        finding = Finding(
            rule=RESTRICT_RULE,
            severity=Severity.ERROR,
            object=workload.ref,
            message=(
                f"The policy does not allow {workload.ref} to tolerate {breach.entry.taint}, "
                f"but the toleration {entry} matches that taint."
            ),
            hint="Remove or narrow the toleration, or ask the policy's owner to add the workload to the allow list.",
            location=Location(),
            workload=workload,
        )
        if not is_waived(state, finding):
            yield breach, finding


def _objection(breach: ForbiddenToleration, finding: Finding, *, may_deny: bool, dry_run: bool) -> Objection:
    """Turn a forbidden toleration into a denial, a warning, or a dry run's "would deny".

    If `may_deny` is false, the result is always a warning. `dry_run` is true if the whole controller is in a dry run.
    """
    subject, text = str(finding.object), _worded(finding)
    if breach.entry.action == "warn" or not may_deny:
        return Objection(subject, text, "warned")
    if dry_run or breach.entry.dry_run:
        return Objection(subject, f"{text} The request is allowed only because this is a dry run.", "would-deny")
    return Objection(subject, text, "denied")


def _advice(state: ClusterState, workload: Workload) -> Iterator[str]:
    """Yield a warning for each finding of the rules that need no nodes."""
    if len(workload.template.shape.tolerations) > _MOST_TOLERATIONS_FOR_ADVICE:
        yield (
            f"The workload has over {_MOST_TOLERATIONS_FOR_ADVICE} tolerations, "
            "so only the policy's `restrict` section was checked."
        )
        return
    for finding in workload_findings(state, workload):
        if finding.rule not in _NOT_ADVICE and not is_waived(state, finding):
            yield _worded(finding)


def _worded(finding: Finding) -> str:
    """Format a finding as one line for the client."""
    return f"[{finding.rule}] {finding.message} {finding.hint}"
