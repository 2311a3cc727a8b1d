"""Chooses the form in which a fix is handed to whatever owns the workload's source."""

from collections.abc import Mapping

from taintwise.analysis.fixes import handover
from taintwise.analysis.fixes.draft import Draft
from taintwise.analysis.fixes.results import Handover
from taintwise.analysis.fixes.trial import Use
from taintwise.model.workloads import Workload


class Owners:
    def handover(self, use: Use, drafts: Mapping[Workload, Draft]) -> Handover:
        workload, draft = use.workload, drafts[use.workload]
        return handover.kubectl_patch(workload, draft) or handover.plain_list(workload, draft, "")
