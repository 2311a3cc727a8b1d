"""Rule `stuck-deletion`: a node or a StatefulSet's pod was deleted, and does not go away.

For example, Karpenter began to delete a node six days ago, and still waits for a pod that has the annotation
`karpenter.sh/do-not-disrupt`. Or the pod db-0 is Terminating on an unreachable node, so no new db-0 starts.
"""

import shlex
from collections.abc import Iterator

from taintwise.commands.check.rules.rule import Diagnostic, Rule
from taintwise.commands.common.removal_obstacles import (
    drain_obstacles,
    is_karpenter_node,
    karpenter_deadline_text,
    karpenter_obstacles,
)
from taintwise.commands.common.stuck_pods import describe_age, stuck_pods, time_of_input
from taintwise.model.findings import Severity
from taintwise.model.nodes import Node
from taintwise.model.origins import FieldRef
from taintwise.model.text import named
from taintwise.model.workloads import ObjectRef, Workload
from taintwise.state.cluster import ClusterState

_OVERDUE_AFTER = 60 * 60
_MOST_OBSTACLES = 3  # `explain node/NAME` lists them all


def _check_workload(state: ClusterState, workload: Workload) -> Iterator[Diagnostic]:
    """Yield a diagnostic for each pod whose StatefulSet waits for the pod to finish terminating."""
    for stuck in stuck_pods(state, workload.pods):
        if stuck.blocks_replacement:
            yield Diagnostic(
                severity=Severity.WARNING,
                place=FieldRef(workload.origin),
                message=stuck.message,
                hint=stuck.remedy,
                nodes=state.initial.index.named(stuck.node),
                pods=(stuck.pod,),
                causes=(stuck.pod,),
            )


def _check_nodes(state: ClusterState) -> Iterator[tuple[ObjectRef, Diagnostic]]:
    """Yield a diagnostic for each node that has been deleting for more than an hour."""
    now = state.cached(time_of_input)
    for node in state.initial.nodes:
        if now is None or node.deleted is None or now - node.deleted <= _OVERDUE_AFTER:
            continue
        cause, hint = _cause_and_hint(state, node)
        diagnostic = Diagnostic(
            severity=Severity.WARNING,
            place=FieldRef(node.origin, ("metadata", "deletionTimestamp")),
            message=f"The node was deleted {describe_age(now - node.deleted)} ago, but still exists. {cause}",
            hint=hint,
            nodes=state.initial.index.named(node.name),
            pools=(node.pool,),
        )
        yield node.ref, diagnostic


def _cause_and_hint(state: ClusterState, node: Node) -> tuple[str, str]:
    """Return what the node's deletion waits for, and what to do about that."""
    obstacles = karpenter_obstacles(state, node) if is_karpenter_node(node) else drain_obstacles(state, node)
    obstacles = [obstacle for obstacle in obstacles if obstacle.stops_drain]
    if not obstacles:
        waits_for = named("finalizer", node.finalizers) if node.finalizers else "finalizers"
        cause = f"No pod in the input blocks the drain, so the node waits only for its {waits_for}."
        command = shlex.join(["kubectl", "describe", "node", node.name])
        return cause, f"Check that the finalizer's controller is running. To read the node's events, run: {command}"
    sentences = [obstacle.message for obstacle in obstacles[:_MOST_OBSTACLES]]
    if deadline := karpenter_deadline_text(state, node):
        sentences.append(deadline)
    if len(obstacles) == 1:
        return " ".join(sentences), obstacles[0].remedy
    command = shlex.join(["taintwise", "explain", f"node/{node.name}"])
    return " ".join(sentences), f"To see all {len(obstacles)} causes and how to fix them, run: {command}"


RULE = Rule(
    name="stuck-deletion",
    severity="warning",
    summary="A node has been deleting for over an hour, or a StatefulSet's pod is stuck in Terminating.",
    on_workload=_check_workload,
    on_cluster=_check_nodes,
    needs_nodes=True,
)
