"""Rule `lands-on-other-os`: a workload that names no operating system can be scheduled on tainted Windows nodes.

For example, a Linux DaemonSet tolerates every taint and has no `kubernetes.io/os` selector. It gets a pod on each
Windows node, where its image cannot start.
"""

from collections.abc import Iterator

from taintwise.commands.check.causes import in_pools
from taintwise.commands.check.rules.rule import Diagnostic, Rule, describe_groups, pool_names, toleration_place
from taintwise.model.findings import Severity
from taintwise.model.nodes import OS_LABELS
from taintwise.model.pools import Pool
from taintwise.model.shapes import PodShape
from taintwise.model.workloads import Workload
from taintwise.scheduling.node_index import NodeSet
from taintwise.scheduling.tolerations import untolerated
from taintwise.state.cluster import ClusterState
from taintwise.state.initial import NodeGroup


def _check_workloads(state: ClusterState) -> Iterator[tuple[Workload, Diagnostic]]:
    """Yield a diagnostic for each workload whose tolerations let it onto Windows nodes by accident."""
    windows_nodes = 0
    for key in OS_LABELS:
        windows_nodes |= state.initial.index.by_label.get(key, {}).get("windows", 0)
    windows_pools = set(filter(_is_windows, state.pools))
    if not windows_nodes and not windows_pools:
        return
    for workload in state.cluster.workloads:
        if not workload.makes_pods or not workload.replicas or workload.managed_by or workload.has_unknown_placement:
            continue
        template = state.admitted(workload)
        shape = template.shape
        if _selects_an_os(shape):
            continue
        selected = state.selected_groups(template, certain_only=True)
        windows_groups = []
        for group, nodes in selected:
            if nodes & windows_nodes or group.pool in windows_pools:
                windows_groups.append((group, nodes & windows_nodes))
        # A workload that selects only Windows nodes, by any label, is meant to run on Windows.
        if windows_groups == selected and (shape.node_selector or shape.node_terms or shape.node_name):
            continue
        tolerated_groups = []
        for group, nodes in windows_groups:
            if any(taint.is_hard for taint in group.dedicated) and not untolerated(shape.tolerations, group.dedicated):
                tolerated_groups.append((group, nodes))
        if tolerated_groups:
            yield workload, _diagnostic(state, workload, tolerated_groups)


def _diagnostic(state: ClusterState, workload: Workload, groups: list[tuple[NodeGroup, NodeSet]]) -> Diagnostic:
    """Report that the workload tolerates the taints of these Windows node groups."""
    first_group, _ = groups[0]
    taint = next(taint for taint in first_group.dedicated if taint.is_hard)
    verb = "is" if workload.is_agent else "can be"
    pools = pool_names(group for group, _ in groups)
    return Diagnostic(
        severity=Severity.WARNING,
        place=toleration_place(workload, taint),
        message=f"The pod tolerates {taint} and selects no operating system, so it {verb} scheduled on Windows "
        f"({describe_groups(state, groups)}). A Linux image cannot start there.",
        hint=f"Add {OS_LABELS[0]}: linux to the nodeSelector. For a Windows image, use the value windows.",
        nodes=sum(nodes for _, nodes in groups),
        pools=pools,
        causes=in_pools([taint], pools),
    )


def _selects_an_os(shape: PodShape) -> bool:
    """Return whether the pod's nodeSelector or node affinity uses an operating system label."""
    keys = list(shape.node_selector)
    for term in shape.node_terms or ():
        keys += [requirement.key for requirement in term.labels.requirements]
    return any(key in OS_LABELS for key in keys)


def _is_windows(pool: Pool) -> bool:
    """Return whether the pool makes only Windows nodes."""
    requirements = pool.labels[OS_LABELS[0]].requirements if OS_LABELS[0] in pool.labels else ()
    return any((requirement.operator, requirement.values) == ("In", ("windows",)) for requirement in requirements)


RULE = Rule(
    name="lands-on-other-os",
    severity="warning",
    summary="A workload selects no operating system, and its tolerations let its pods onto Windows nodes.",
    on_cluster=_check_workloads,
    needs_nodes=True,
)
