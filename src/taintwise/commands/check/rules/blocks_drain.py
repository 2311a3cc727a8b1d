"""Rule `blocks-drain`: a PodDisruptionBudget (PDB) can never allow an eviction.

For example, a Deployment has one replica, and its PDB has `minAvailable: 1`. A drain of that pod's node never finishes.
The rule tests the best case, in which the workload has its maximum number of replicas and all are ready.
"""

from collections import defaultdict
from collections.abc import Iterator

from msgspec.structs import replace

from taintwise.commands.check.rules.rule import Diagnostic, Rule
from taintwise.commands.common.removal_obstacles import KARPENTER_TAINT, karpenter_skips_eviction
from taintwise.model.cluster import PodDisruptionBudget
from taintwise.model.findings import Severity
from taintwise.model.origins import FieldRef
from taintwise.model.scheduling_reports import ReportedOutcome
from taintwise.model.text import join_words, plural
from taintwise.model.workloads import REPLICAS, Workload
from taintwise.scheduling.budgets import Budgets
from taintwise.state.cluster import ClusterState

# The scale of any other owner is not in the input, and its operator may move its pods without evicting them.
_SCALED_KINDS = ("Deployment", "StatefulSet", "ReplicaSet", "ReplicationController")
_ANY_NUMBER = 100_000  # the replica count to use when the maximum is unknown


def _check_cluster(state: ClusterState) -> Iterator[tuple[Workload, Diagnostic]]:
    """Yield a diagnostic for each workload that a PDB blocks, or that a pasted `kubectl drain` could not evict."""
    findings = list(_check_budgets(state))
    yield from findings
    reported = {workload for workload, _ in findings}
    for workload in state.cluster.workloads:
        for pod in workload.pods:
            if not pod.reports or workload in reported:
                continue
            # Imported here, because most inputs have no events and `check` must start quickly.
            from taintwise.commands.explain.history import drain_reason, report_with

            if report := report_with(pod, ReportedOutcome.NOT_EVICTED):
                code, cause, remedy = drain_reason(report)
                message = f"kubectl drain cannot remove pod {pod.key}: {cause}."
                reported.add(workload)
                yield workload, Diagnostic(Severity.WARNING, workload.place(), message, remedy, causes=(code,))


def _check_budgets(state: ClusterState) -> Iterator[tuple[Workload, Diagnostic]]:
    """Yield a diagnostic for each workload whose PDBs refuse an eviction even in the best case."""
    cluster = state.cluster
    if not cluster.budgets:
        return
    max_replicas = {autoscaler.target: autoscaler.max_replicas for autoscaler in cluster.pod_autoscalers.values()}
    budgets_covering = Budgets(cluster.budgets, ()).covering
    best_cases = {}
    for workload in cluster.workloads:
        if workload.replicas and budgets_covering(workload.template):
            best_cases[workload] = _best_case(workload, max_replicas)
    workloads_by_budget = defaultdict(list)
    for best_case in best_cases.values():
        for budget in budgets_covering(best_case.template):
            workloads_by_budget[budget].append(best_case)

    budgets = Budgets(cluster.budgets, best_cases.values())
    for workload, best_case in best_cases.items():
        if not _has_known_scale(workload) or not budgets.refusal(best_case.template, is_ready=True, gained={}):
            continue
        covering = budgets_covering(best_case.template)
        place = FieldRef(workload.origin, REPLICAS)
        if len(covering) > 1:
            yield workload, _with_karpenter_consequence(state, workload, _overlap_diagnostic(covering, place))
            continue
        budget = covering[0]
        covered = workloads_by_budget[budget]
        if all(map(_has_known_scale, covered)) and (budget.min_available or budget.max_unavailable):
            diagnostic = _too_strict_diagnostic(budget, sum(member.replicas for member in covered), place)
            yield workload, _with_karpenter_consequence(state, workload, diagnostic)


def _with_karpenter_consequence(state: ClusterState, workload: Workload, diagnostic: Diagnostic) -> Diagnostic:
    """Add to the diagnostic that the PDB does not stop Karpenter, if Karpenter does not evict the workload's pods."""
    if not karpenter_skips_eviction(state, workload):
        return diagnostic
    message = (
        f"{diagnostic.message} This blocks kubectl drain, but not Karpenter. The pod tolerates {KARPENTER_TAINT}, so "
        "Karpenter ignores the PodDisruptionBudget and removes the node while the pod is still running."
    )
    return replace(diagnostic, message=message, hint=f"{diagnostic.hint} Also stop tolerating {KARPENTER_TAINT.key}.")


def _has_known_scale(workload: Workload) -> bool:
    """Return whether the input has the workload's own object, with its `spec.replicas`."""
    return workload.ref.kind in _SCALED_KINDS and workload.ref.group in ("", "apps") and not workload.is_admitted


def _best_case(workload: Workload, max_replicas: dict[tuple[str, str, str], int | None]) -> Workload:
    """Return a copy of the workload that has its maximum number of replicas, all of them ready.

    `max_replicas` has the maximum of each pod autoscaler, by the kind, namespace and name of the autoscaler's target.
    """
    ref = workload.ref
    replicas = max_replicas.get((ref.kind, ref.namespace, ref.name), workload.replicas)
    is_unknown = replicas is None or REPLICAS in workload.origin.unknown_fields
    return replace(workload, pods=(), replicas=_ANY_NUMBER if is_unknown else replicas)


def _overlap_diagnostic(budgets: tuple[PodDisruptionBudget, ...], place: FieldRef) -> Diagnostic:
    """Report that several PDBs cover one pod. The Eviction API always refuses such a pod."""
    names = join_words(sorted(f"{budget.namespace}/{budget.name}" for budget in budgets))
    message = (
        f"A drain of the pod's node would never finish. The PodDisruptionBudgets {names} select the same pod, and "
        "Kubernetes refuses to evict a pod that has more than one PodDisruptionBudget."
    )
    hint = "Change the selectors, so that only one PodDisruptionBudget selects each pod."
    return Diagnostic(Severity.WARNING, place, message, hint, causes=tuple(f"overlap of {pdb.name}" for pdb in budgets))


def _too_strict_diagnostic(budget: PodDisruptionBudget, replicas: int, place: FieldRef) -> Diagnostic:
    """Report that a PDB allows no eviction even when all `replicas` pods are ready."""
    min_available = budget.min_available
    max_unavailable = budget.max_unavailable
    setting = f"maxUnavailable: {max_unavailable}" if max_unavailable is not None else f"minAvailable: {min_available}"
    best_case = "every pod is ready"
    if replicas < _ANY_NUMBER:
        best_case = "the only pod is ready" if replicas == 1 else f"all {plural(replicas, 'pod')} are ready"
    message = (
        f"A drain of the pod's node would never finish: PodDisruptionBudget {budget.namespace}/{budget.name} has "
        f"{setting}, so it allows 0 disruptions even when {best_case}."
    )
    alternative = ", or run more replicas" if min_available is not None and not min_available.is_percent else ""
    hint = f"Change the PodDisruptionBudget to maxUnavailable: 1{alternative}."
    return Diagnostic(Severity.WARNING, place, message, hint, causes=(budget.name,))


RULE = Rule(
    name="blocks-drain",
    severity="warning",
    summary="A PodDisruptionBudget never allows an eviction, even when every replica is ready.",
    on_cluster=_check_cluster,
)
