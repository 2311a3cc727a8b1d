"""Simulates the waves of `taintwise drain --exec`: the drain's control loop takes one wave of nodes at a time.

A *wave* is a group of nodes that are drained and upgraded together.
"""

from collections import deque
from functools import partial

from msgspec.structs import replace

from taintwise.commands.simulate.events import DEFAULT_DOWN_FOR
from taintwise.commands.simulate.result import Outcome
from taintwise.commands.simulate.simulated_cluster import SimulatedCluster
from taintwise.commands.simulate.tracked_pod import TrackedPod
from taintwise.model.findings import AssumptionKind
from taintwise.reconcile.actions import Action, Verb
from taintwise.reconcile.drain.request import DRAIN_RULE, DrainRequest, drain_record_of, with_drain_record
from taintwise.reconcile.eviction.expectations import pod_id
from taintwise.reconcile.loop import ControlLoop
from taintwise.reconcile.reasons import ReasonCode
from taintwise.reconcile.rules import Mode
from taintwise.scheduling.lifecycle import uncordoned


class DrainWaves:
    """Gives the loop the next wave when the nodes of the last wave are drained, upgraded and back in service."""

    def __init__(self, cluster: SimulatedCluster, loop: ControlLoop, request: DrainRequest) -> None:
        self._cluster = cluster
        self._loop = loop
        self._request = request
        self._waves = deque(request.waves or ())
        self._draining: frozenset[str] = frozenset()

    def start(self) -> None:
        """Start the first wave."""
        self._cluster.assume(
            AssumptionKind.NOT_MODELLED,
            f"The --exec command is assumed to succeed, and each node to come back unchanged after {DEFAULT_DOWN_FOR}.",
        )
        self._start_next_wave()

    def settle(self) -> None:
        """If the present wave is drained, schedule the return of its nodes."""
        cluster = self._cluster
        records = [drain_record_of(cluster.nodes[name]) for name in self._draining]
        if records and all(record.drained and record.started == self._request.started for record in records):
            cluster.clock.after(DEFAULT_DOWN_FOR, partial(self._bring_back, self._draining))
            self._set_draining(frozenset())

    def finish(self) -> None:
        """Record the outcome of the pods in the waves that never started."""
        for wave in self._waves:
            for name in wave:
                for tracked in self._cluster.residents[name]:
                    if not tracked.evictions:
                        tracked.record_outcome(Outcome.STAYS, "the upgrade gets stuck before it reaches the pod's node")

    def _start_next_wave(self) -> None:
        """Start to drain the next wave of nodes. If no wave is left, set the loop to drain no nodes."""
        wave = self._waves.popleft() if self._waves else frozenset()
        self._cluster.affected |= self._cluster.scheduler.index.named(*wave)
        self._cluster.changed_at = self._cluster.now
        self._set_draining(wave)

    def _set_draining(self, wave: frozenset[str]) -> None:
        """Make the loop drain these nodes, including the pods that earlier waves have moved there."""
        self._draining = wave
        residents = frozenset(pod_id(pod) for name in wave for pod in self._cluster.state.pods.on(name))
        # `set_mode` would queue every node of the cluster, once for each wave.
        self._loop.rules.mode = Mode(drain=replace(self._request, nodes=wave, residents=residents))
        self._loop.queue.add(*sorted(wave))

    def _bring_back(self, wave: frozenset[str]) -> None:
        """Uncordon the wave's nodes, and start the next wave once the pods that waited for those nodes are Ready."""
        cluster = self._cluster
        for name in sorted(wave):
            node = cluster.nodes[name]
            if not drain_record_of(node).cordoned:
                continue  # someone else's cordon stays
            cluster.clock.note("Upgraded and uncordoned: {}.", name)
            cluster.actions.append(Action(verb=Verb.UNCORDON, rule=DRAIN_RULE, reason=ReasonCode.UPGRADED(), node=name))
            cluster.held &= ~cluster.scheduler.index.named(name)
            cluster.recover(uncordoned(with_drain_record(node, None)))
        self._schedule_pending_pods(wave)
        cluster.clock.after(1, self._start_next_wave)

    def _schedule_pending_pods(self, wave: frozenset[str]) -> None:
        """Schedule the input's Pending pods that fit on these nodes. An earlier run may have left such pods."""
        cluster = self._cluster
        returned = cluster.scheduler.index.named(*wave)
        for pod in list(cluster.state.pods.on("")):
            workload = cluster.state.workloads.get(cluster.state.pods.owners[pod.key])
            if pod.key in cluster.tracked_by_key or not (workload and workload.is_replaceable and pod.awaits_node):
                continue
            if cluster.scheduler.assess(pod.template).feasible & returned:
                # The simulation lets a pod become Ready only if the tracked original was Ready.
                original = replace(pod, ready=True, phase="Running")
                tracked = TrackedPod(workload, original, pod.key, pod.template, "", is_ready=False)
                cluster.track(tracked, is_reported=False)
                cluster.unplaced.append(tracked)
