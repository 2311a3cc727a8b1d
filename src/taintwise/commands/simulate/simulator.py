"""Runs one event on a simulated cluster until nothing more happens."""

from collections.abc import Callable
from contextlib import nullcontext

from taintwise.commands.common.advice import out_of_service_advice
from taintwise.commands.simulate import agents, taint
from taintwise.commands.simulate.condition import raise_condition
from taintwise.commands.simulate.drain import Upgrade, cordon, drain, let_replicas_finish_starting
from taintwise.commands.simulate.drain_waves import DrainWaves
from taintwise.commands.simulate.events import Event, EventKind
from taintwise.commands.simulate.eviction_api import EvictionAPI
from taintwise.commands.simulate.node_failure import NodeFailure
from taintwise.commands.simulate.policy_controller import PolicyController
from taintwise.commands.simulate.result import Outcome
from taintwise.commands.simulate.simulated_cluster import SimulatedCluster
from taintwise.commands.simulate.tracked_pod import TrackedPod
from taintwise.commands.simulate.workload_controllers import WorkloadControllers
from taintwise.model.findings import AssumptionKind
from taintwise.model.nodes import Node
from taintwise.model.taints import NO_EXECUTE
from taintwise.model.workloads import Role
from taintwise.reconcile.loop import ControlLoop
from taintwise.scheduling.lifecycle import Zones
from taintwise.scheduling.tolerations import untolerated


class Simulator:
    """Simulates any event except `boot`. After `run`, the cluster's tracked pods hold the outcomes."""

    def __init__(self, cluster: SimulatedCluster, event: Event, zones: Zones, loop: ControlLoop | None) -> None:
        self._cluster = cluster
        self._event = event
        self._controllers = WorkloadControllers(cluster)
        self._evictions = EvictionAPI(cluster, self._controllers)
        self._policy = PolicyController(cluster, self._evictions, loop) if loop else None
        self._failure = NodeFailure(cluster, zones)
        self._waves: DrainWaves | None = None  # only for `taintwise drain --exec`

    def run(self) -> None:
        """Start the event, run the clock until the cluster is stable, and record an outcome for every pod."""
        cluster = self._cluster
        # A target may have NoExecute taints before the event.
        for name in cluster.targets:
            cluster.set_timers(name)
        if any(tracked.deadline for tracked in cluster.tracked):
            cluster.assume(
                AssumptionKind.NOT_MODELLED,
                "A NoExecute taint has already started a pod's eviction timer, and the input does not show when. The "
                "timer is assumed to start now, so the pod may be evicted sooner.",
            )
        with self._policy.running() if self._policy else nullcontext():
            start_event = self._start_functions()[self._event.kind]
            start_event()
            cluster.clock.run(self._settle)
            while self._controllers.waiting and self._retry_waiting_pods():
                cluster.clock.run(self._settle)
        if self._waves:
            self._waves.finish()
        self._controllers.record_final_outcomes()
        self._evictions.record_final_outcomes()
        self._record_remaining_outcomes()

    def _settle(self) -> None:
        """Let evictions, scheduling and the policy's controller react to each other until all are idle."""
        self._evictions.settle()
        while self._policy and self._policy.settle():
            self._evictions.settle()
        if self._waves:
            self._waves.settle()

    def _retry_waiting_pods(self) -> bool:
        """Try again to schedule every waiting replacement. Return whether any of them got a node."""
        self._cluster.has_new_room = True
        return self._controllers.settle()

    def _start_functions(self) -> dict[EventKind, Callable[[], None]]:
        """Map each kind of event to the function that starts it."""
        cluster, event = self._cluster, self._event
        return {
            EventKind.CORDON: self._cordon,
            EventKind.DRAIN: self._drain,
            EventKind.FAIL: self._failure.stop_heartbeats,
            EventKind.NOT_READY: self._failure.report_not_ready,
            EventKind.PRESSURE: lambda: taint.apply_pressure(cluster, event.condition),
            EventKind.CONDITION: lambda: raise_condition(cluster, event, self._failure),
            EventKind.TAINT: lambda: taint.add_taints(cluster, event.taints),
            EventKind.UNTAINT: self._untaint,
            EventKind.REBOOT: self._reboot,
        }

    def _cordon(self) -> None:
        """Cordon every target. No pod moves."""
        for name in self._cluster.targets:
            cordon(self._cluster, name)
        for tracked in self._cluster.tracked:
            tracked.record_outcome(Outcome.STAYS, "a cordon does not evict pods")

    def _drain(self) -> None:
        """Start a drain: by taintwise's controller, as a rolling upgrade, or of all the targets at once."""
        request = self._policy.loop.rules.mode.drain if self._policy else None
        # `taintwise drain` may wait for a limit or another pod before it evicts, and an upgrade goes node by node.
        takes_turns = request is not None or self._event.is_rolling
        let_replicas_finish_starting(self._cluster, drains_all_at_once=not takes_turns)
        if self._policy and request:  # the control loop cordons and evicts
            if request.waves is None:
                self._cluster.affected = self._cluster.scheduler.index.named(*self._cluster.targets)
            else:
                self._waves = DrainWaves(self._cluster, self._policy.loop, request)
                self._waves.start()
            return
        if self._event.is_rolling:
            Upgrade(self._cluster, self._evictions, self._controllers.scale_up, self._event).start()
            return
        for name in self._cluster.targets:
            drain(self._cluster, self._evictions, name)

    def _untaint(self) -> None:
        """Remove the taints, and schedule the Pending pods that now fit."""
        taint.remove_taints(self._cluster, self._event.taints)
        taint.schedule_pending_pods(self._cluster, self._controllers)

    def _reboot(self) -> None:
        """Stop the targets' heartbeats, and schedule their return."""
        self._cluster.will_recover = True
        # The return is queued first, so a kubelet that returns at the very deadline wins the race.
        self._cluster.clock.after(self._event.down_for, self._finish_reboot)
        self._failure.stop_heartbeats()

    def _finish_reboot(self) -> None:
        """Bring the targets back, and record which pods start before the gates' agents are ready."""
        self._failure.recover()
        agents.record_restart_outcomes(self._cluster, self._policy.loop.rules.gate_safety if self._policy else None)
        if self._policy:
            self._policy.settle()  # the controller sees the new boot ID before the agents have started
            agents.restart_agents(self._cluster)

    def _record_remaining_outcomes(self) -> None:
        """Record the outcomes of the pods that are stuck Terminating, or that nothing evicted."""
        cluster = self._cluster
        for name, replicas in cluster.unfinished.items():
            advice = out_of_service_advice("NODE" if cluster.nodes[name].is_assumed else name).removesuffix(".")
            for tracked in replicas:
                if tracked.belongs_to_node:
                    self._record_outcome_on_failed_node(tracked)
                    continue
                why = (
                    f"its {tracked.workload.ref.kind} creates no replacement until the pod has terminated, and that "
                    f"needs a working kubelet on {name}"
                )
                tracked.record_outcome(Outcome.STUCK, f"{why}. {advice}")
        for name, replicas in cluster.awaiting_node.items():
            if name in cluster.nodes and name not in cluster.deleted and not cluster.is_failed(name):
                self._record_pods_kept_off_their_node(cluster.nodes[name], replicas)
        for tracked in cluster.tracked:
            # When a Job fails, its controller also deletes the replacements that it had already created.
            if tracked.evictions and tracked.pod.owner in cluster.failed_jobs:
                tracked.start_downtime(cluster.clock.now)
                tracked.record_outcome(Outcome.LOST, cluster.failed_jobs[tracked.pod.owner].reason)
            if not tracked.evictions and cluster.is_failed(tracked.node):
                self._record_outcome_on_failed_node(tracked)
            elif not tracked.reason:
                tracked.record_outcome(Outcome.STAYS, "nothing evicts the pod")

    def _record_pods_kept_off_their_node(self, node: Node, replicas: list[TrackedPod]) -> None:
        """Record `lost` for each pod that belongs to the node, if a NoExecute taint keeps the pod from running."""
        no_execute = [node_taint for node_taint in node.taints if node_taint.effect == NO_EXECUTE]
        for tracked in replicas:
            if blocking := untolerated(tracked.template.shape.tolerations, no_execute):
                tracked.start_downtime(self._cluster.clock.now)
                tracked.record_outcome(
                    Outcome.LOST, f"the pod cannot run again while its node has the taint {blocking[0]}"
                )

    def _record_outcome_on_failed_node(self, tracked: TrackedPod) -> None:
        """Record that a pod never leaves its failed node, which is harmless only for an agent."""
        if tracked.belongs_to_node or self._cluster.state.role(tracked.workload) is Role.AGENT:
            tracked.record_outcome(Outcome.STAYS, "the pod belongs to its node, and does not need to move")
            tracked.down_at = tracked.down_since = None
        elif tracked.outcome is not Outcome.BLOCKED:
            cause = self._failure.spared.get(tracked.node)
            why = "no taint ever evicts the pod from its failed node"
            if cause:
                why = f"the failed node never gets the NoExecute taint, because {cause}"
            tracked.start_downtime(0)
            tracked.record_outcome(Outcome.STUCK, f"{why}. So the pod is never replaced")
