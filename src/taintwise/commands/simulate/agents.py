"""Simulates the agents that readiness gates wait for, and finds the pods that start before those agents are ready.

An *agent* is a pod that runs on every node, such as a DaemonSet's CNI pod. A *gate* is a policy entry that keeps a
taint on a node until certain agents or node conditions are ready. The *targets* are the nodes that the simulated event
happens to.
"""

from itertools import chain

from msgspec.structs import replace

from taintwise.commands.simulate.affected_pods import track_assumed_pod
from taintwise.commands.simulate.result import Outcome
from taintwise.commands.simulate.simulated_cluster import SimulatedCluster
from taintwise.model.findings import AssumptionKind
from taintwise.model.frozen import FrozenMap
from taintwise.model.nodes import Condition
from taintwise.model.taints import NO_EXECUTE
from taintwise.model.text import join_words
from taintwise.model.workloads import Container, Role, Workload
from taintwise.reconcile.gates.safety import GateSafety, NodeGate
from taintwise.scheduling.tolerations import tolerates
from taintwise.state.cluster import ClusterState
from taintwise.state.pod_index import is_taintwise_pod


def describe_awaited(node_gate: NodeGate) -> str:
    """Name the DaemonSets and node conditions that a gate waits for."""
    return (
        join_words([*node_gate.agents, *(f"condition {test.type}" for test in node_gate.gate.conditions)]) or "the node"
    )


def should_wait(state: ClusterState, workload: Workload, node_gate: NodeGate) -> bool:
    """Return whether the gate is meant to hold back the workload.

    The gate's own DaemonSets are exempt. So are agents, bootstrap workloads and taintwise, if they tolerate the taint.
    """
    if workload.is_agent and f"{workload.ref.namespace}/{workload.ref.name}" in node_gate.gate.daemon_sets:
        return False
    is_trusted = state.role(workload) in (Role.AGENT, Role.BOOTSTRAP) or is_taintwise_pod(workload.template)
    return not (is_trusted and tolerates(state.admitted(workload).shape.tolerations, node_gate.gate.taint))


def assume_agents(cluster: SimulatedCluster, safety: GateSafety) -> None:
    """Add what manifests leave out to the target nodes: a boot ID, the gates' conditions, and the agents' pods."""
    state = cluster.state
    for name, node in list(cluster.nodes.items()):
        gates = safety.gates_on(node)
        conditions: dict[str, Condition] = {}
        if not node.uid:  # a node from a real cluster already reports all its conditions
            for node_gate in gates:
                conditions |= {test.type: Condition(test.status) for test in node_gate.gate.conditions}
        cluster.nodes[name] = replace(
            node, boot_id=node.boot_id or "first", conditions=FrozenMap(conditions | node.conditions)
        )
        state.put_node(name, cluster.nodes[name])
        present = {tracked.workload for tracked in cluster.residents[name]}
        agent_names = chain.from_iterable(node_gate.agents for node_gate in gates)
        for workload in dict.fromkeys(safety.daemon_sets.get(agent) for agent in agent_names):
            if workload and workload not in present and workload in state.workloads_without_pods:
                track_assumed_pod(cluster, workload, name, f"{workload.ref.name} on {name}", is_reported=False)
        for tracked in cluster.residents[name]:
            if tracked.pod.is_daemon:
                containers = tracked.pod.containers or (Container(tracked.key, None),)
                cluster.update(tracked, ready=tracked.is_ready, containers=containers)


def restart_agents(cluster: SimulatedCluster) -> None:
    """Give each DaemonSet pod on the targets a new container, which tells the controller that the agent restarted."""
    for name in cluster.targets:
        for tracked in cluster.residents[name]:
            if tracked.pod.is_daemon:
                cluster.update(tracked, containers=(Container(f"{tracked.key} again", cluster.now),))


def record_restart_outcomes(cluster: SimulatedCluster, safety: GateSafety | None) -> None:
    """Record whether each pod starts too early when its kubelet returns after a reboot.

    The kubelet starts every pod that is still bound to the node, whatever taints the node has.
    """
    for name in cluster.targets:
        gates = safety.gates_on(cluster.nodes[name]) if safety else []
        for pod in cluster.residents[name]:
            holding_gates = [node_gate for node_gate in gates if should_wait(cluster.state, pod.workload, node_gate)]
            if not holding_gates:
                pod.record_outcome(
                    Outcome.STAYS,
                    "the pod is still bound to its node, so the kubelet starts the pod again after the reboot",
                )
                continue
            node_gate = holding_gates[0]
            cluster.clock.note(f"Before {describe_awaited(node_gate)} is ready, the kubelet starts {{}}.", pod.key)
            is_tolerated = tolerates(pod.template.shape.tolerations, node_gate.gate.taint)
            why = _why_gate_failed(node_gate, is_tolerated)
            reason = f"the kubelet starts the pod before {describe_awaited(node_gate)} is ready, because {why}"
            pod.record_outcome(Outcome.STARTS_EARLY, reason)
        if all(pod.belongs_to_node for pod in cluster.residents[name]):
            continue  # gates are meant to hold back only the other pods
        if gates:
            message = (
                "The DaemonSets that a readiness gate waits for are assumed to be Ready as soon as their node is back."
            )
        else:
            message = "Pods that start too early were not checked on nodes that have no readiness gate in the policy."
        cluster.assume(AssumptionKind.NOT_MODELLED, message)


def _why_gate_failed(node_gate: NodeGate, is_tolerated: bool) -> str:
    """Say why the gate did not remove the pod before the kubelet came back."""
    gate = node_gate.gate
    if node_gate.objection:
        return f"gate {gate.name} cannot use {gate.taint} ({node_gate.objection})"
    if gate.taint.effect != NO_EXECUTE:
        return f"gate {gate.name} uses {gate.taint.effect}, which does not affect a pod that is already bound"
    if is_tolerated:
        return f"the pod tolerates {gate.taint}"
    if gate.mode != "continuous":
        return f"gate {gate.name} is not continuous, so its NoExecute taint is added only after the kubelet is back"
    return f"gate {gate.name} had not added its NoExecute taint yet"
