"""The findings that a workload has only because of the policy's `inject`, which is then the thing to change."""

from msgspec.structs import replace

from taintwise.analysis.rules.rule import Diagnostic, WorkloadJudge
from taintwise.model.workloads import Workload
from taintwise.state.cluster import ClusterState

_HINT = "In the policy's inject, tolerate only the taints that it needs."


def caused_by_inject(state: ClusterState, workload: Workload, judge: WorkloadJudge) -> list[Diagnostic]:
    policy, role = state.policy, state.role(workload)
    entries = [at for at, each in enumerate(policy.inject) if not each.dry_run and each.match.selects(workload, role)]
    if not (entries and (found := list(judge(state, workload)))):
        return []
    if any(judge(state.cached(_without_inject), workload)):
        return []
    # A platform's add-on has no file to point at.
    entry = state.cluster.policy_places.get(("inject", entries[0])) if workload.managed_by else None
    return [replace(it, place=entry.below("tolerations") if entry else it.place, hint=_HINT) for it in found]


def _without_inject(state: ClusterState) -> ClusterState:
    return ClusterState(replace(state.cluster, policy=replace(state.policy, inject=())))
