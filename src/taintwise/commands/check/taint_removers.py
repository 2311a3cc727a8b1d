"""Finds the workloads that should remove a temporary taint from a node, and what stops them.

A taint's *remover* is a known component that takes the taint off, or a DaemonSet that a readiness gate waits for. For
example, Cilium removes `node.cilium.io/agent-not-ready`. The `stuck-taint` rule uses this module to say why a taint is
still on a node.
"""

from collections import defaultdict
from collections.abc import Iterator
from functools import cached_property
from shlex import quote

from msgspec import Struct

from taintwise.catalog.components import components, likely_component
from taintwise.model.findings import AssumptionKind
from taintwise.model.nodes import Node
from taintwise.model.taints import Taint, Toleration
from taintwise.model.text import join_words, named
from taintwise.model.workloads import Pod, Workload
from taintwise.scheduling.node_index import NodeSet
from taintwise.scheduling.tolerations import untolerated
from taintwise.state.cluster import ClusterState

_DNS_NAMES = ("kube-dns", "coredns")


class RemovalObstacle(Struct, frozen=True):
    """One reason why a taint is not removed, and what to do about it."""

    cause: str  # a sentence
    remedy: str
    is_certain: bool = False  # True if waiting will not help


class TaintRemovers:
    """Finds the removers of taints in one cluster, and the obstacles that they meet."""

    def __init__(self, state: ClusterState) -> None:
        self._state = state

    @cached_property
    def _by_key(self) -> dict[str, list[Workload]]:
        """Map each taint key to the workloads that remove it."""
        removers = defaultdict(list)
        gates = self._state.policy.gates
        for workload in self._state.cluster.workloads:
            name = f"{workload.ref.namespace}/{workload.ref.name}"
            keys = {gate.taint.key for gate in gates if workload.is_agent and name in gate.daemon_sets}
            if component := likely_component(workload):
                keys.update(component.removes, component.cleans_up)
            for key in keys:
                removers[key].append(workload)
        return removers

    def of(self, taint: Taint) -> list[Workload]:
        """Return the workloads that remove the taint."""
        return self._by_key.get(taint.key, [])

    def pods_for(self, workload: Workload, node: Node) -> list[Pod]:
        """Return a remover's unfinished pods that could remove a taint from this node."""
        pods = workload.pods
        if _serves_own_node(workload):
            pods = tuple(pod for owner, pod in self._state.initial.pods_by_node.get(node.name, ()) if owner is workload)
        return [pod for pod in pods if pod.phase and not pod.is_finished]

    def obstacles(self, taint: Taint, node: Node) -> list[RemovalObstacle]:
        """Return the reasons why the taint stays on the node, with the certain reasons first."""
        removers = self.of(taint)
        if not removers:
            return list(self._missing_remover(taint))
        # A driver may have several DaemonSets, such as one for Windows. Prefer the DaemonSets that select this node.
        this_node = self._state.initial.index.named(node.name)
        agents = [remover for remover in removers if _serves_own_node(remover)]
        agents_here = [agent for agent in agents if self._selected_nodes(agent) & this_node] or agents[:1]
        controllers = [remover for remover in removers if not _serves_own_node(remover)]
        obstacles: list[RemovalObstacle] = []
        for remover in agents_here + controllers:
            obstacles += self._obstacles_of(remover, taint, node)
        return sorted(obstacles, key=lambda obstacle: not obstacle.is_certain)

    def _missing_remover(self, taint: Taint) -> Iterator[RemovalObstacle]:
        """Yield an obstacle if the DaemonSet that is known to remove the taint is not installed."""
        agents = [
            component.names[0] for component in components() if component.daemon and taint.key in component.removes
        ]
        if agents and self._input_lists_agents:
            remedy = (
                f"Install {agents[0]}. If you no longer use {agents[0]}, remove the taint from the pool's "
                "configuration."
            )
            yield RemovalObstacle(f"No {agents[0]} DaemonSet is in the input.", remedy, is_certain=True)

    @cached_property
    def _input_lists_agents(self) -> bool:
        """Return whether the input is complete enough that a DaemonSet missing from it is not installed."""
        cluster = self._state.cluster
        if cluster.unread or any(assumption.kind == AssumptionKind.HIDDEN_KIND for assumption in cluster.assumptions):
            return False
        refs = (workload.ref for workload in cluster.workloads)
        return any(ref.kind == "DaemonSet" and ref.namespace == "kube-system" for ref in refs)

    def _obstacles_of(self, workload: Workload, taint: Taint, node: Node) -> Iterator[RemovalObstacle]:
        """Yield an obstacle if the remover is scaled to zero, cannot be scheduled, or is not ready."""
        title = workload.ref.title
        pods = self.pods_for(workload, node)
        if not workload.replicas:
            yield RemovalObstacle(f"{title} is scaled to zero.", f"Scale up {title}.", is_certain=True)
        elif not any(pod.node for pod in pods) and (obstacle := self._scheduling_obstacle(workload, taint, node)):
            yield obstacle
        elif not any(pod.ready for pod in pods):
            if dns := self._waiting_dns(workload, taint):
                cause = f"{title} needs the cluster's DNS, but the same taint keeps {dns.ref.title} from running."
                remedy = f"Set dnsPolicy: Default in {title}, or let {dns.ref.name} tolerate the taint."
                yield RemovalObstacle(cause, remedy, is_certain=bool(pods))
            elif pods:
                remedy = (
                    f"To find out why, run: kubectl describe pod {quote(pods[0].name)} -n "
                    f"{quote(workload.ref.namespace)}"
                )
                yield RemovalObstacle(f"{title} is installed, but its pod {pods[0].name} is not ready.", remedy)

    def _scheduling_obstacle(self, workload: Workload, taint: Taint, node: Node) -> RemovalObstacle | None:
        """Return why the remover cannot be scheduled where it is needed, or None if it can be."""
        title = workload.ref.title
        nodes = self._selected_nodes(workload)
        if _serves_own_node(workload):
            nodes &= self._state.initial.index.named(node.name)
        if not nodes:
            cause = f"{title} does not select {'this node' if _serves_own_node(workload) else 'any node'}."
            return RemovalObstacle(cause, f"Widen the nodeSelector or node affinity of {title}.", is_certain=True)
        if taints := self._blocking_taints(workload, taint, nodes):
            remedy = f"Add the {named('toleration', map(Toleration.of, taints))} to {title}."
            return RemovalObstacle(
                f"{title} cannot run, because it does not tolerate {join_words(taints)}.", remedy, is_certain=True
            )
        return None

    def _selected_nodes(self, workload: Workload) -> NodeSet:
        """Return the nodes that match the workload's nodeSelector and node affinity."""
        shape = self._state.admitted(workload).shape
        return self._state.initial.index.selected(shape.node_selector, shape.node_terms)

    def _blocking_taints(self, workload: Workload, taint: Taint, nodes: NodeSet) -> list[Taint]:
        """Return the taints that keep the workload off these nodes, for the node that has the fewest such taints.

        Only `taint` and permanent taints count. The list is empty if one of the nodes accepts the workload.
        """
        state = self._state
        tolerations = state.admitted(workload).shape.tolerations
        tainted = state.initial.index.by_taint[taint]
        choices = []
        for group in state.initial.node_groups:
            if group.nodes & nodes & tainted:
                choices.append(untolerated(tolerations, (*group.dedicated, taint)))
            if group.nodes & nodes & ~tainted:
                choices.append(untolerated(tolerations, group.dedicated))
        return min(choices, key=len, default=[])

    @cached_property
    def _dns_workloads(self) -> list[Workload]:
        """Return the workloads that provide the cluster's DNS."""
        return [
            workload
            for workload in self._state.cluster.workloads
            if workload.template.labels.get("k8s-app") in _DNS_NAMES
        ]

    def _waiting_dns(self, workload: Workload, taint: Taint) -> Workload | None:
        """Return the DNS workload that the remover needs, if the same taint keeps that DNS from running."""
        if not workload.template.shape.uses_cluster_dns:
            return None
        for dns in self._dns_workloads:
            if any(pod.ready for pod in dns.pods):
                return None
        for dns in self._dns_workloads:
            if taint in self._blocking_taints(dns, taint, self._selected_nodes(dns)):
                return dns
        return None


def _serves_own_node(workload: Workload) -> bool:
    """Return whether each pod of the remover removes the taint only from its own node.

    This is not true of every DaemonSet: a cloud controller may run only on the control plane, and still serve every
    node.
    """
    component = likely_component(workload)
    return workload.is_agent and (component is None or bool(component.daemon))
