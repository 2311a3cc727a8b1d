"""Plans a fix for each workload, and turns each plan into an edit of a file or into a patch for the user."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from functools import cache
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from taintwise.commands.common.scope import Scope
from taintwise.commands.fix.edit.fields import CorrectedFields, is_as_read, list_operations, written_tolerations
from taintwise.commands.fix.edit.operations import Change, EditError, Operation, SetField
from taintwise.commands.fix.edit.source_file import FILE_CHANGED, SourceFile
from taintwise.commands.fix.patches.chart_probe import ChartProbe, Probes
from taintwise.commands.fix.patches.choice import patch_for
from taintwise.commands.fix.patches.forms import is_made_by_operator, kubectl_patch, plain_list
from taintwise.commands.fix.plan.draft import Draft, FixOptions
from taintwise.commands.fix.plan.intent import Siblings
from taintwise.commands.fix.plan.planner import WorkloadPlan, plan_fix
from taintwise.commands.fix.plan.verify import ClusterContext, Verifier, WorkloadInCluster
from taintwise.commands.fix.result import Fix, Patch, Unfixed
from taintwise.commands.fix.values import Edit, ValuesEditor
from taintwise.commands.fix.workspace import Workspace
from taintwise.model.origins import OriginKind
from taintwise.model.workloads import Workload

_HAS_PLACEHOLDERS = (
    "taintwise does not know which tolerations the workload needs, "
    "because a placeholder decides where the workload runs. Fill in the placeholder, and run fix again."
)


class _Job(Struct):
    """The state of the fix for one workload definition that has findings. This is not a Kubernetes Job."""

    verifier: Verifier
    corrected_fields: CorrectedFields | None  # None if no field needs correcting, or the file cannot be edited
    plan: WorkloadPlan = WorkloadPlan()


def fix_workloads(contexts: Sequence[ClusterContext], scope: Scope, options: FixOptions, workspace: Workspace) -> None:
    """Fix the workloads in `scope`. The edits, the fixes and the findings that remain are added to `workspace`."""
    jobs = _create_jobs(contexts, scope, options, workspace)
    all_workloads: list[Workload] = []
    for context in contexts:
        all_workloads += context.state.cluster.workloads
    _plan_jobs(jobs, Siblings(all_workloads))
    _carry_out_plans(jobs, contexts, workspace)


def workloads_to_fix(context: ClusterContext, scope: Scope) -> list[Workload]:
    """Return the workloads in `scope` that `fix` is allowed to change.

    If the input has both manifests and a live cluster, the live cluster's workloads are left out.
    """
    workloads = context.state.cluster.workloads
    not_live = [workload for workload in workloads if workload.origin.kind is not OriginKind.LIVE]
    has_manifests = any(workload.origin.kind is not OriginKind.CATALOG for workload in not_live)
    candidates = not_live if has_manifests else workloads
    return [workload for workload in candidates if scope.includes(workload)]


def _create_jobs(
    contexts: Sequence[ClusterContext], scope: Scope, options: FixOptions, workspace: Workspace
) -> list[_Job]:
    """Return a job for each workload definition with findings. Findings that cannot be fixed go to `workspace`."""
    jobs = []
    for uses in _uses_by_definition(contexts, scope):
        verifier = Verifier(uses, options)
        findings = verifier.original.findings
        if verifier.workload.has_unknown_placement:
            workspace.unfixed += [Unfixed(finding, _HAS_PLACEHOLDERS) for finding in findings]
        elif findings:
            try:
                jobs.append(_Job(verifier, _corrected_fields(verifier, workspace)))
            except EditError as error:
                workspace.refuse(findings, error)
    return jobs


def _uses_by_definition(contexts: Sequence[ClusterContext], scope: Scope) -> list[list[WorkloadInCluster]]:
    """Group the workloads by the text that defines them. A shared manifest gets one fix that suits every cluster."""
    real_path = cache(lambda file: Path(file).resolve())
    uses: defaultdict[object, list[WorkloadInCluster]] = defaultdict(list)
    for context in contexts:
        for workload in workloads_to_fix(context, scope):
            origin = workload.origin
            key: object = workload
            if origin.kind in (OriginKind.FILE, OriginKind.HELM, OriginKind.KUSTOMIZE):
                place = origin.kind, origin.root, origin.document, origin.path, workload.spec_path, workload.component
                # Releases may put one manifest in several namespaces, so a file's workload is grouped without its name.
                # A chart may be installed several times with different values, so there the release counts too.
                name = None if origin.kind is OriginKind.FILE else (workload.ref, origin.release)
                key = real_path(origin.file), place, name, workload.template.shape.tolerations
            uses[key].append(WorkloadInCluster(context, workload))
    return list(uses.values())


def _is_editable(workload: Workload, workspace: Workspace) -> bool:
    """Return whether the workload's file is its real source, and can be opened."""
    # A pod in a dump, or an object that an operator made, is only a copy of its source.
    is_copy = workload.is_admitted or is_made_by_operator(workload)
    return workload.origin.kind is OriginKind.FILE and not is_copy and workspace.can_open(workload.origin.file)


def _corrected_fields(verifier: Verifier, workspace: Workspace) -> CorrectedFields | None:
    """Return the corrections for misspelt and misplaced fields, if the workload has some and can be edited."""
    workload = verifier.workload
    if not (workload.field_errors and _is_editable(workload, workspace)):
        return None
    data = workspace.open(workload.origin.file).object_at(workload.origin)
    return CorrectedFields(workload, data, verifier.original.waived_rules)


def _plan_jobs(jobs: list[_Job], siblings: Siblings) -> None:
    """Set each job's plan.

    One workload's fix may show which pool a sibling from the same chart belongs in. So the jobs that are left with a
    choice of pools are planned again, until a round changes no tolerations.
    """
    waiting = jobs
    while waiting:
        changed_before = dict(siblings.changed)
        for job in waiting:
            job.plan = _plan_job(job, siblings)
            if job.plan.steps:
                for use in job.verifier.uses:
                    siblings.changed[use.workload] = job.plan.draft.tolerations
        if siblings.changed == changed_before:
            return
        waiting = [job for job in waiting if _needs_pool_choice(job.plan)]


def _plan_job(job: _Job, siblings: Siblings) -> WorkloadPlan:
    """Plan one workload's fix, starting from its corrected fields if any field was invalid."""
    fields = job.corrected_fields
    if fields is None:
        return plan_fix(job.verifier, job.verifier.original.draft, (), siblings)
    return plan_fix(job.verifier, Draft.of(fields.tolerations, fields.field_errors), fields.steps, siblings)


def _needs_pool_choice(plan: WorkloadPlan) -> bool:
    """Return whether a finding stays unfixed because the user has to choose a pool with `--allow-pool`."""
    return any(unfixed.choices for unfixed in plan.unfixed)


def _carry_out_plans(jobs: list[_Job], contexts: Sequence[ClusterContext], workspace: Workspace) -> None:
    """Turn each plan into an edit of a manifest, an edit of Helm values, or else a patch for the user to apply."""
    drafts = _drafts_by_workload(jobs)
    probes = cache(ChartProbe)
    values_editor = ValuesEditor([context.state.cluster for context in contexts], drafts, probes, workspace)
    # Workloads that take their tolerations from one list in the values share one change.
    edits: defaultdict[SourceFile, defaultdict[Change, list[Fix]]] = defaultdict(lambda: defaultdict(list))
    for job in jobs:
        workspace.unfixed += job.plan.unfixed
        if not job.plan.steps:
            continue
        use, fix = job.verifier.uses[0], _fix_for(job)
        try:
            edit = _manifest_edit(job, workspace) or values_editor.edit_for(use.workload)
            if edit is None:
                patch = patch_for(use, drafts, probes)
                workspace.fixes.append(replace(fix, handover=patch, patch=patch if patch.command else None))
                continue
            source, change = edit
            if source.protection:
                patch = _patch_for_protected_file(source, use, drafts, probes)
                workspace.fixes.append(replace(fix, file=source.name, handover=patch, patch=None))
            else:
                edits[source][change].append(replace(fix, file=source.name))
        except EditError as error:
            workspace.refuse(fix.clears, error)
    for source, fixes_by_change in edits.items():
        _apply_changes(source, fixes_by_change, workspace)


def _drafts_by_workload(jobs: list[_Job]) -> dict[Workload, Draft]:
    """Return the planned draft of every workload that changes."""
    drafts = {}
    for job in jobs:
        if job.plan.steps:
            for use in job.verifier.uses:
                drafts[use.workload] = job.plan.draft
    return drafts


def _fix_for(job: _Job) -> Fix:
    """Turn a workload's plan into the Fix that is reported."""
    workload, plan = job.verifier.workload, job.plan
    return Fix(
        object=workload.ref,
        file=workload.origin.file,
        steps=plan.steps,
        clears=plan.cleared,
        tolerations=plan.draft.tolerations,
        patch=kubectl_patch(workload, plan.draft),
    )


def _manifest_edit(job: _Job, workspace: Workspace) -> Edit | None:
    """Return the edit of the workload's manifest, or None if no editable manifest spells out the tolerations.

    Raises EditError if the file cannot be read again, or has changed since the input was loaded.
    """
    workload, draft = job.verifier.workload, job.plan.draft
    if not _is_editable(workload, workspace):
        return None
    source = workspace.open(workload.origin.file)
    data = source.object_at(workload.origin)
    if not is_as_read(workload, data):
        raise EditError(FILE_CHANGED)
    tolerations = workload.template.shape.tolerations
    # A custom resource may get its tolerations from its operator's defaults, or lack the mapping that holds them.
    if written_tolerations(workload, data) != tolerations:
        return None

    operations: list[Operation] = []
    if job.corrected_fields:
        operations += job.corrected_fields.operations
        tolerations = job.corrected_fields.tolerations
    wanted = [(entry.written_position, entry.toleration) for entry in draft.entries]
    operations += list_operations(workload.place("tolerations").path, tolerations, wanted)
    operations += [SetField(path, "Honor") for path in draft.taint_policy_paths(workload)]
    return source, Change(workload.origin.document, workload.origin.path, tuple(operations))


def _patch_for_protected_file(
    source: SourceFile, use: WorkloadInCluster, drafts: Mapping[Workload, Draft], probes: Probes
) -> Patch:
    """Return the change for the user to make. It is not a diff, because `git apply` would damage the file too."""
    why = f"taintwise does not edit {source.name}, because the file {source.protection}."
    if use.workload.origin.kind is OriginKind.FILE:
        return plain_list(use.workload, drafts[use.workload], why)
    values_patch = patch_for(use, drafts, probes)
    return replace(values_patch, instruction=f"{why} {values_patch.instruction}")


def _apply_changes(source: SourceFile, fixes_by_change: Mapping[Change, list[Fix]], workspace: Workspace) -> None:
    """Edit one file's text in memory, and record each fix as made or as refused."""
    refused = source.apply(list(fixes_by_change))
    for change, fixes in fixes_by_change.items():
        if change not in refused:
            workspace.fixes += fixes
    for change, reason in refused.items():
        for fix in fixes_by_change[change]:
            workspace.refuse(fix.clears, reason)
