"""Chooses the patch format for a workload, from where the workload's definition comes from."""

from collections.abc import Mapping

from taintwise.commands.fix.patches import forms
from taintwise.commands.fix.patches.chart_probe import Probes
from taintwise.commands.fix.plan.draft import Draft
from taintwise.commands.fix.plan.verify import WorkloadInCluster
from taintwise.commands.fix.result import Patch
from taintwise.model.origins import OriginKind, format_field_path
from taintwise.model.workloads import Workload
from taintwise.sources.helm.installed_chart import installed_chart_of

_NO_KEY = "taintwise found no single key in the chart's values that makes this change."


def patch_for(use: WorkloadInCluster, drafts: Mapping[Workload, Draft], probes: Probes) -> Patch:
    """Return the patch that gives the workload its planned tolerations. `drafts` holds every plan of this run.

    `use` is the workload with its cluster. `probes` renders a Helm chart with trial values, which can run helm.
    """
    workload, draft = use.workload, drafts[use.workload]
    if workload.origin.kind is OriginKind.HELM:
        return _helm_patch(use, drafts, probes)
    if workload.origin.kind is OriginKind.KUSTOMIZE:
        return forms.kustomize_patch(workload, draft)
    return (
        forms.calico_override(workload, draft)
        or forms.addon_patch(workload, draft, use.context.state.cluster.platform)
        or forms.kubectl_patch(workload, draft)
        or forms.plain_list(
            workload, draft, workload.advice or "Change the manifest that this workload was created from."
        )
    )


def _helm_patch(use: WorkloadInCluster, drafts: Mapping[Workload, Draft], probes: Probes) -> Patch:
    """Return Helm values if a rendering shows that they work and harm no other workload, or else the plain list."""
    workload, draft = use.workload, drafts[use.workload]
    installed = installed_chart_of(workload.origin)
    if not installed or draft.honoured_spreads:
        return forms.plain_list(workload, draft, _NO_KEY)
    probe = probes(installed)
    slot = probe.slot_of(workload)
    if slot is None:
        return forms.plain_list(workload, draft, _NO_KEY)

    tolerations = slot.part_from_values(draft.tolerations)
    override = {slot.key: [toleration.manifest() for toleration in tolerations]}
    rendered = probe.render_tolerations(installed.values.overridden(override))
    if rendered.get((workload.ref, workload.component)) != draft.tolerations:
        return forms.plain_list(workload, draft, _NO_KEY)
    # The same key may also set the tolerations of the chart's other workloads.
    for other in use.context.state.cluster.workloads:
        if installed_chart_of(other.origin) is not installed:
            continue
        written = other.template.shape.tolerations
        planned = drafts[other].tolerations if other in drafts else written
        if rendered.get((other.ref, other.component)) not in (written, planned):
            return forms.plain_list(
                workload, draft, f"The value {format_field_path(slot.key)} also sets the tolerations of {other.ref}."
            )
    return forms.helm_values(workload.origin.release or f"the chart {workload.origin.root}", slot.key, tolerations)
