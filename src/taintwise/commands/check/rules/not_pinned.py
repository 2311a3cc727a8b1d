"""Rule `not-pinned`: a workload tolerates the taint of a dedicated pool, but can also run outside that pool.

For example, a Deployment tolerates `dedicated=batch:NoSchedule` and has no nodeSelector. A toleration only permits the
batch nodes, so the pods may still go to any untainted node.
"""

from collections.abc import Iterator

from taintwise.catalog.taints import CONTROL_PLANE_KEYS, CRITICAL_ADDONS_KEY
from taintwise.commands.check.causes import in_pools
from taintwise.commands.check.rules.rule import Diagnostic, Rule, describe_groups, pool_names, toleration_place
from taintwise.model.findings import Severity
from taintwise.model.taints import Taint, Tolerations
from taintwise.model.workloads import Role, Workload
from taintwise.scheduling.filters.pool import Answer
from taintwise.scheduling.tolerations import tolerates
from taintwise.state.cluster import ClusterState
from taintwise.state.initial import NodeGroup
from taintwise.state.placement import find_placement

# Tolerations with these keys do not show that a workload belongs in a dedicated pool.
_SHARED_BY_DESIGN = ("", CRITICAL_ADDONS_KEY, *CONTROL_PLANE_KEYS)


def _check_workload(state: ClusterState, workload: Workload) -> Iterator[Diagnostic]:
    """Yield a note if the workload fits both a dedicated node group that it tolerates and some other group."""
    keyed_tolerations = tuple(
        entry for entry in workload.template.shape.tolerations if entry.key not in _SHARED_BY_DESIGN
    )
    if not keyed_tolerations or state.role(workload) is Role.AGENT or not workload.makes_pods:
        return
    dedicated = state.cached(_dedicated_groups, keyed_tolerations)
    template = state.admitted(workload)
    if not dedicated or all(group in dedicated for group, _ in state.selected_groups(template)):
        return
    placement = find_placement(state, template)
    pools = placement.pools_answering(Answer.YES)
    open_groups = [(group, group.nodes & placement.nodes) for group in state.initial.node_groups]
    open_groups = [(group, nodes) for group, nodes in open_groups if nodes or group.pool in pools]
    dedicated_open_groups = [group for group, _ in open_groups if group in dedicated]
    if dedicated_open_groups and (
        elsewhere := [(group, nodes) for group, nodes in open_groups if group not in dedicated]
    ):
        taint = dedicated[dedicated_open_groups[0]]
        message = (
            f"The pod tolerates {taint}, but does not require the nodes with that taint. The pod can also be "
            f"scheduled on {describe_groups(state, elsewhere)}."
        )
        hint = "To run the pod only on the tainted nodes, add a nodeSelector or node affinity."
        yield Diagnostic(
            Severity.NOTE,
            toleration_place(workload, taint),
            message,
            hint,
            pools=pool_names(dedicated_open_groups),
            causes=in_pools([taint], pool_names(dedicated_open_groups)),
        )


def _dedicated_groups(state: ClusterState, tolerations: Tolerations) -> dict[NodeGroup, Taint]:
    """Map each node group that has a permanent, tolerated NoSchedule or NoExecute taint to that taint."""
    tolerated = {taint for taint in state.initial.dedicated_taints if taint.is_hard and tolerates(tolerations, taint)}
    dedicated = {}
    for group in state.initial.node_groups:
        for taint in group.dedicated:
            if taint in tolerated:
                dedicated[group] = taint
    return dedicated


RULE = Rule(
    name="not-pinned",
    severity="note",
    summary="A workload tolerates a dedicated pool's taint, but can also be scheduled outside that pool.",
    on_workload=_check_workload,
    needs_nodes=True,
)
