"""Simulates the node lifecycle controller for the events `fail`, `not-ready` and `reboot`.

A failed node gets its NoSchedule taint as soon as the controller notices the failure. The NoExecute taint, which starts
the evictions, is rate-limited for each zone, and may never be added if too many nodes are unhealthy.
"""

from functools import partial

from msgspec.structs import replace

from taintwise.commands.simulate.simulated_cluster import SimulatedCluster
from taintwise.model.findings import AssumptionKind
from taintwise.model.units import Duration
from taintwise.scheduling import lifecycle
from taintwise.scheduling.budgets import is_healthy
from taintwise.scheduling.lifecycle import EvictionRate, Zones


class NodeFailure:
    """The failure of all the target nodes, and their recovery after a reboot."""

    def __init__(self, cluster: SimulatedCluster, zones: Zones) -> None:
        self.spared: dict[str, str] = {}  # for each node that never gets NoExecute, the reason
        self._cluster = cluster
        self._zones = zones
        self._has_recovered = False

    def stop_heartbeats(self) -> None:
        """Stop the targets' kubelets. The controller notices after the node monitor grace period."""
        cluster = self._cluster
        for name in cluster.targets:
            cluster.clock.note("Heartbeats stop from {}.", name)
            cluster.silent.add(name)
            for tracked in cluster.residents[name]:
                tracked.start_downtime(0)
        cluster.clock.after(cluster.state.policy.cluster.node_monitor_grace_period, self._mark_unreachable)

    def _mark_unreachable(self) -> None:
        """Mark the targets as unreachable and their pods as not ready, unless the kubelets are back."""
        cluster = self._cluster
        if self._has_recovered:
            return
        for name in cluster.targets:
            cluster.clock.note("Kubernetes adds the unreachable:NoSchedule taint to {}.", name)
            cluster.affect_node(lifecycle.unreachable(cluster.nodes[name]))
            for tracked in cluster.residents[name]:
                cluster.mark_unready(tracked)
        self._queue_for_no_execute()

    def report_not_ready(self) -> None:
        """Make the targets report Ready=False. The controller reacts at once."""
        cluster = self._cluster
        for name in cluster.targets:
            cluster.clock.note("Kubernetes adds the not-ready:NoSchedule taint to {}.", name)
            cluster.silent.discard(name)
            cluster.affect_node(lifecycle.with_conditions(cluster.nodes[name], {"Ready": "False"}))
            for tracked in cluster.residents[name]:
                tracked.start_downtime(0)
        if cluster.tracked:
            message = "A pod on a NotReady node is counted as down, although the pod may still be running."
            cluster.assume(AssumptionKind.NOT_MODELLED, message)
        self._queue_for_no_execute()

    def _queue_for_no_execute(self) -> None:
        """Schedule the NoExecute taints of the targets, at the rate that each zone allows."""
        cluster = self._cluster
        targets = cluster.targets.values()
        eviction_rates = self._zones.eviction_rates(target.node for target in targets if not target.node.is_assumed)
        # A node that is not in the input is assumed to be in a healthy zone.
        eviction_rates += Zones(()).eviction_rates(target.node for target in targets if target.node.is_assumed)
        for rate in eviction_rates:
            # The order matters only if the nodes get their taints one after another.
            if len(rate.nodes) > 1 and rate.interval and cluster.tracked:
                cluster.assume(
                    AssumptionKind.NOT_MODELLED,
                    "Kubernetes is assumed to notice all the failures together, and to taint the nodes in the order "
                    "of their names.",
                )
            if rate.interval is None and cluster.tracked:
                cluster.assume(
                    AssumptionKind.NOT_MODELLED,
                    "Kubernetes is assumed to notice all the failures before it taints any node. If Kubernetes "
                    "notices one failure earlier, that node may still get the NoExecute taint.",
                )
            self._schedule_no_execute(rate)

    def _schedule_no_execute(self, rate: EvictionRate) -> None:
        """Schedule the NoExecute taints of one zone, or record why its nodes never get them."""
        cluster, clock = self._cluster, self._cluster.clock
        if rate.interval is not None:
            if rate.cause:
                clock.note(
                    f"Because {rate.cause}, only one node gets the NoExecute taint every {Duration(rate.interval)}."
                )
            for turn, name in enumerate(rate.nodes):
                clock.after(turn * rate.interval, partial(self._add_no_execute, name))
            return
        for name in rate.nodes:
            clock.note(f"Because {rate.cause}, Kubernetes never adds the NoExecute taint to {{}}.", name)
            self.spared[name] = rate.cause
            if rate.lifts_taints:
                cluster.update_node(lifecycle.without_no_execute(cluster.nodes[name]))

    def _add_no_execute(self, name: str) -> None:
        """Add the NoExecute taint to a failed node, unless the node has recovered."""
        if not self._has_recovered:
            self._cluster.clock.note("Kubernetes adds the NoExecute taint to {}.", name)
            self._cluster.update_node(lifecycle.with_no_execute(self._cluster.nodes[name]))

    def recover(self) -> None:
        """Bring the kubelets back with a new boot ID. They start the pods that are still bound to their nodes."""
        cluster = self._cluster
        self._has_recovered = True
        cluster.silent.clear()
        for name in cluster.targets:
            cluster.clock.note("The kubelet is back on {}, and starts the pods that are still bound there.", name)
            cluster.recover(replace(lifecycle.with_conditions(cluster.nodes[name], {"Ready": "True"}), boot_id="next"))
            for tracked in cluster.residents[name]:
                tracked.end_downtime(cluster.clock.now)
                if not tracked.is_ready and is_healthy(tracked.pod):
                    tracked.is_ready = True
                    cluster.mark_ready(tracked, tracked.current_key)
