"""Chooses the form in which a fix is handed to whatever owns the workload's source."""

from collections.abc import Mapping, Sequence
from functools import cache
from pathlib import Path

from taintwise.analysis.fixes import handover
from taintwise.analysis.fixes.draft import Draft
from taintwise.analysis.fixes.results import Handover
from taintwise.analysis.fixes.trial import Use
from taintwise.inputs.editing.overrides import helm_slots, kustomize_target
from taintwise.model.origins import OriginKind, dotted
from taintwise.model.workloads import Workload


class Owners:
    """`values` and `set_values` are those that the charts were rendered with."""

    def __init__(self, values: Sequence[str], set_values: Sequence[str]) -> None:
        self._slots = cache(lambda root: helm_slots(Path(root), values, set_values))

    def handover(self, use: Use, drafts: Mapping[Workload, Draft]) -> Handover:
        """`drafts` has every workload that this run changes."""
        workload, draft, origin = use.workload, drafts[use.workload], use.workload.origin
        if origin.kind is OriginKind.HELM:
            return self._for_helm(use, drafts)
        if origin.kind is OriginKind.KUSTOMIZE:
            return handover.kustomize_patch(workload, draft, kustomize_target(Path(origin.root), workload.ref))
        return (
            handover.calico_override(workload, draft)
            or handover.for_addon(workload, draft, use.setting.view.cluster.platform)
            or handover.kubectl_patch(workload, draft)
            or handover.plain_list(
                workload, draft, workload.advice or "Change it in the manifest that it was made from."
            )
        )

    def _for_helm(self, use: Use, drafts: Mapping[Workload, Draft]) -> Handover:
        workload, draft, root = use.workload, drafts[use.workload], use.workload.origin.root
        slots = self._slots(root)
        own = slots.get((workload.ref, workload.component), [])
        if len(own) != 1 or draft.honoured:
            return handover.plain_list(workload, draft, "No one key of the chart's values clearly makes this change.")
        key, wanted = own[0].key, draft.tolerations
        held = wanted[len(own[0].above) : len(wanted) - len(own[0].below)]
        for other in (each for each in use.setting.view.cluster.workloads if each.origin.root == root):
            should_have = drafts[other].tolerations if other in drafts else other.template.shape.tolerations
            for slot in slots.get((other.ref, other.component), []):
                if slot.key == key and (*slot.above, *held, *slot.below) != should_have:
                    why = (
                        "The template has entries of its own."
                        if other is workload
                        else f"The value {dotted(key)} also sets those of {other.ref}."
                    )
                    return handover.plain_list(workload, draft, why)
        return handover.helm_values(root, key, held)
