"""Simulates the events that change a node's taints directly: `taint`, `untaint` and `pressure`."""

from functools import partial

from taintwise.commands.simulate.preemption import find_preemption, preempt
from taintwise.commands.simulate.result import Outcome
from taintwise.commands.simulate.simulated_cluster import SimulatedCluster
from taintwise.commands.simulate.tracked_pod import TrackedPod
from taintwise.commands.simulate.workload_controllers import WorkloadControllers
from taintwise.model.findings import AssumptionKind
from taintwise.model.nodes import Node
from taintwise.model.taints import NO_EXECUTE, Taint
from taintwise.model.text import join_words, named
from taintwise.model.workloads import Replacement
from taintwise.scheduling import lifecycle
from taintwise.scheduling.tolerations import untolerated


def add_taints(cluster: SimulatedCluster, taints: tuple[Taint, ...]) -> None:
    """Add the taints to every target.

    The control plane soon removes one of its own taints, such as not-ready, if the node's state does not call for it.
    """
    control_plane_taints = [taint for taint in taints if lifecycle.is_lifecycle_taint(taint)]
    for name, node in list(cluster.nodes.items()):
        for tracked in cluster.residents[name]:
            tracked.record_outcome(Outcome.STAYS, _reason_for_staying(tracked, taints))
        cluster.clock.note(f"You add the {named('taint', taints)} to {{}}.", name)
        cluster.affect_node(lifecycle.with_taints(node, taints))
        if unwarranted := [taint for taint in control_plane_taints if not lifecycle.matches_node_state(taint, node)]:
            cluster.clock.after(
                lifecycle.MONITOR_PERIOD, partial(_remove_unwarranted_taints, cluster, name, unwarranted)
            )


def _reason_for_staying(tracked: TrackedPod, taints: tuple[Taint, ...]) -> str:
    """Return the reason to report if the new taints do not evict the pod."""
    if tracked.workload.replacement is Replacement.STATIC:
        return "taints do not affect a static pod"
    if untolerated(tracked.template.shape.tolerations, taints):
        return (
            "only NoExecute taints evict pods. If the pod is deleted, its replacement cannot be scheduled on this node"
        )
    evicts = any(taint.effect == NO_EXECUTE for taint in taints)
    return "the pod tolerates the taint with no time limit" if evicts else "only NoExecute taints evict pods"


def _remove_unwarranted_taints(cluster: SimulatedCluster, name: str, unwarranted: list[Taint]) -> None:
    """Remove the control plane's own taints that do not match the node's state."""
    cluster.clock.note(
        f"Kubernetes removes {join_words(unwarranted)} from {{}}, because the node's state does not match.", name
    )
    cluster.recover(lifecycle.without_taints(cluster.nodes[name], unwarranted))


def matching_taints(node: Node, patterns: tuple[Taint, ...]) -> list[Taint]:
    """Return the node's taints that kubectl would remove: matched by key, and by effect if the pattern has one."""
    matching = []
    for taint in node.taints:
        if any(pattern.key == taint.key and pattern.effect in ("", taint.effect) for pattern in patterns):
            matching.append(taint)
    return matching


def remove_taints(cluster: SimulatedCluster, patterns: tuple[Taint, ...]) -> None:
    """Remove the matching taints from every target, except the taints that the control plane would put back."""
    for name, node in list(cluster.nodes.items()):
        present = matching_taints(node, patterns)
        if kept := [taint for taint in present if lifecycle.matches_node_state(taint, node)]:
            cluster.clock.note(f"Kubernetes immediately adds {join_words(kept)} to {{}} again.", name)
        if removed := [taint for taint in present if taint not in kept]:
            cluster.clock.note(f"You remove the {named('taint', removed)} from {{}}.", name)
            cluster.recover(lifecycle.without_taints(node, removed))
            _note_unblocked_workloads(cluster, node, cluster.nodes[name])


def _note_unblocked_workloads(cluster: SimulatedCluster, old: Node, new: Node) -> None:
    """Add a timeline entry for each DaemonSet, or workload with no pods, that the removed taints kept off the node."""
    state = cluster.state
    target = cluster.targets[old.name]
    for workload in dict.fromkeys([*state.daemon_sets.values(), *state.workloads_without_pods]):
        template = state.admitted(workload)
        tolerations = template.shape.tolerations
        if not untolerated(tolerations, old.taints) or untolerated(tolerations, new.taints):
            continue
        groups = state.selected_groups(template)
        if target.pool:
            selects_target = any(group.pool is target.pool for group, _ in groups)
        else:
            selects_target = any(nodes & state.initial.index.named(old.name) for _, nodes in groups)
        if selects_target:
            cluster.clock.note("Taints no longer block {}.", str(workload.ref))


def schedule_pending_pods(cluster: SimulatedCluster, controllers: WorkloadControllers) -> None:
    """Bind the input's Pending pods that now fit on a target, and start tracking them."""
    index = cluster.scheduler.index
    targets = index.named(*cluster.targets) & ~cluster.assumed
    for workload in cluster.state.cluster.workloads:
        for pod in workload.pods:
            if not (pod.awaits_node and pod.phase):
                continue
            result = cluster.scheduler.assess(pod.template)
            tracked = TrackedPod(workload, pod, pod.key, pod.template, "", is_ready=False)
            if nodes := result.feasible & targets:
                tracked.node = controllers.choose(nodes)
                how = join_words(index.names(nodes), "or")
            elif not result.feasible and (preemption := find_preemption(cluster, result, targets)):
                tracked.node = preemption.node
                how = f"{preemption.node} by preempting {preempt(cluster, pod.key, preemption)}"
            else:
                continue
            tracked.record_outcome(Outcome.MOVES, f"the pod was Pending, and now fits on {how}")
            cluster.clock.note("The scheduler finds a node for {}.", pod.key)
            cluster.track(tracked)
            cluster.store_pod(tracked)


def apply_pressure(cluster: SimulatedCluster, condition: str) -> None:
    """Set a pressure condition, such as MemoryPressure, and its NoSchedule taint on every target."""
    for name, node in list(cluster.nodes.items()):
        cluster.clock.note(f"Kubernetes adds the NoSchedule taint for {condition} to {{}}.", name)
        pressured_node = lifecycle.with_conditions(node, {condition: "True"})
        cluster.affect_node(pressured_node)
        for tracked in cluster.residents[name]:
            may_return = not (
                tracked.workload.is_agent or untolerated(tracked.template.shape.tolerations, pressured_node.taints)
            )
            warning = (
                ". If the kubelet evicts the pod, its replacement may be scheduled on the same node"
                if may_return
                else ""
            )
            tracked.record_outcome(Outcome.STAYS, f"the pressure taint does not evict pods{warning}")
    if cluster.tracked:
        message = (
            "The kubelet may evict pods under pressure, based on their real usage. These evictions are not simulated."
        )
        cluster.assume(AssumptionKind.NOT_MODELLED, message)
