"""Simulates `drain`: of all the targets at once, or of a few nodes at a time as in a rolling upgrade."""

from collections import deque
from functools import partial

from taintwise.commands.simulate.events import Event
from taintwise.commands.simulate.eviction_api import EvictionAPI, EvictionRequest
from taintwise.commands.simulate.result import Outcome
from taintwise.commands.simulate.scale_up import ScaleUp
from taintwise.commands.simulate.simulated_cluster import SimulatedCluster
from taintwise.model.findings import AssumptionKind
from taintwise.model.workloads import Pod, Replacement, Workload
from taintwise.scheduling.budgets import is_healthy
from taintwise.scheduling.lifecycle import cordoned, uncordoned
from taintwise.state.after_eviction import is_starting
from taintwise.state.cluster import ClusterState

_WHY_NOT_EVICTED = {
    Replacement.SAME_NODE: "a drain does not evict a DaemonSet's pod",
    Replacement.STATIC: "a drain does not evict a static pod",
}


def cordon(cluster: SimulatedCluster, name: str) -> None:
    """Mark one target as unschedulable."""
    cluster.clock.note("Cordoned: {}.", name)
    cluster.affect_node(cordoned(cluster.nodes[name]))


def drain(cluster: SimulatedCluster, evictions: EvictionAPI, name: str) -> bool:
    """Cordon a node, and request the eviction of its pods. Return whether the node has any pod to evict."""
    cordon(cluster, name)
    has_pods = False
    for tracked in cluster.residents[name]:
        if tracked.workload.replacement in _WHY_NOT_EVICTED:
            tracked.record_outcome(Outcome.STAYS, _WHY_NOT_EVICTED[tracked.workload.replacement])
            continue
        has_pods = True
        evictions.request(EvictionRequest(tracked, name))
        if tracked.pod.owner is None:
            cluster.assume(
                AssumptionKind.NOT_MODELLED,
                "The drain is assumed to use --force. Without --force, kubectl drain refuses a pod that has no owner.",
            )
    return has_pods


def let_replicas_finish_starting(cluster: SimulatedCluster, drains_all_at_once: bool) -> None:
    """Mark the starting pods of the tracked workloads as Ready, because a real drain would wait for those pods.

    `drains_all_at_once` is true for a plain drain, which asks to evict every pod at the start. If a PDB allows the
    eviction of a starting pod, that pod then leaves before it can become Ready.
    """
    for workload in dict.fromkeys(tracked.workload for tracked in cluster.tracked):
        if not workload.is_replaceable:
            continue
        for pod in cluster.state.cached(_unready_pods, workload):
            is_present = pod.key in cluster.state.pods.by_key and not cluster.is_failed(pod.node)
            if drains_all_at_once and _may_leave_while_unready(cluster, pod):
                continue
            if is_present and is_starting(pod, cluster.started, cluster.starts_within):
                cluster.finish_starting(workload, pod)
                cluster.assume(
                    AssumptionKind.NOT_MODELLED,
                    f"A pod of {workload.ref.title} is still starting, and is assumed to become Ready.",
                )


def _may_leave_while_unready(cluster: SimulatedCluster, pod: Pod) -> bool:
    """Return whether the pod is on a drained node, and has a PDB that allows its eviction while it is not Ready."""
    budgets = cluster.state.initial.budgets
    if pod.key not in cluster.tracked_by_key or not budgets.covering(pod.template):
        return False
    return not budgets.refusal(pod.template, False, cluster.gained)


def _unready_pods(state: ClusterState, workload: Workload) -> list[Pod]:
    return [pod for pod in workload.pods if not is_healthy(pod)]


class Upgrade:
    """A rolling upgrade of the targets, a few nodes at a time.

    The upgrade has a fixed number of *slots*, and each slot upgrades one node after another. A surge slot adds a new
    node, drains the old node and deletes it. An in-place slot drains a node, waits, and uncordons it.
    """

    def __init__(self, cluster: SimulatedCluster, evictions: EvictionAPI, scale_up: ScaleUp, event: Event) -> None:
        self._cluster = cluster
        self._evictions = evictions
        self._scale_up = scale_up
        self._down_for = event.down_for
        self._queue = deque(cluster.targets)
        self._surging: set[str] = set()
        self._draining: set[str] = set()
        count = len(self._queue)
        self._surge = event.surge.rounded_up(count) if event.surge else 0
        self._max_unavailable = event.max_unavailable.rounded_down(count) if event.max_unavailable else 0

    def start(self) -> None:
        """Start one node in each slot."""
        cluster = self._cluster
        self._evictions.on_emptied = self._on_drained
        cluster.assume(
            AssumptionKind.NOT_MODELLED,
            f"Nodes are assumed to be upgraded in the order of their names, and to need {self._down_for} each.",
        )
        # This is the default outcome. It is overwritten when the upgrade reaches the pod's node.
        for tracked in cluster.tracked:
            tracked.record_outcome(Outcome.STAYS, "the upgrade gets stuck before it reaches the pod's node")
        in_place_slots = self._max_unavailable
        if not in_place_slots and not self._surge:
            in_place_slots = 1  # a small percentage rounds down to 0, but the upgrade must make progress
        node_count = len(self._queue)
        for _ in range(min(self._surge, node_count)):
            self._start_next_node(is_surge=True)
        for _ in range(min(in_place_slots, node_count)):
            self._start_next_node(is_surge=False)

    def _start_next_node(self, is_surge: bool) -> None:
        """Start to upgrade the next node, if a node is left. With `is_surge`, a new node joins before the drain."""
        if not self._queue:
            return
        name = self._queue.popleft()
        if is_surge:
            self._surging.add(name)
            self._cluster.clock.after(self._down_for, partial(self._surge_and_drain, name))
        else:
            self._drain(name)

    def _surge_and_drain(self, name: str) -> None:
        """Add a new node like the target, and then drain the target."""
        cluster = self._cluster
        target = self._cluster.targets[name]
        cluster.clock.note("The upgrade adds surge capacity to replace {}.", name)
        if target.node.is_assumed:
            self._scale_up.surged[target.node.pool] += 1
        else:
            self._scale_up.add_copy(target.node, f"the successor of {name}")
        cluster.has_new_room = True
        self._drain(name)

    def _drain(self, name: str) -> None:
        """Start to drain a node. A node with no pods to evict is finished at once."""
        self._draining.add(name)
        if not drain(self._cluster, self._evictions, name):
            self._on_drained(name)

    def _on_drained(self, name: str) -> None:
        """Schedule the next step for a drained node: its deletion after a surge, or else its return."""
        if name not in self._draining:
            return
        self._draining.remove(name)
        if name in self._surging:
            self._cluster.clock.after(0, partial(self._delete, name))
        else:
            self._cluster.clock.after(self._down_for, partial(self._uncordon, name))

    def _delete(self, name: str) -> None:
        """Delete a node that a surge node has replaced, and start the next node."""
        cluster = self._cluster
        cluster.clock.note("Deleted: {}.", name)
        cluster.delete(name)
        self._start_next_node(is_surge=True)

    def _uncordon(self, name: str) -> None:
        """Uncordon a node that was upgraded in place, and start the next node."""
        cluster = self._cluster
        cluster.clock.note("Upgraded and uncordoned: {}.", name)
        cluster.recover(uncordoned(cluster.nodes[name]))
        self._start_next_node(is_surge=False)
