"""The cluster during one simulation: the target nodes, the tracked pods, and their NoExecute timers.

Each change is also written to the shared `ClusterState`, so that the scheduler model and the control loop see it.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable
from functools import partial

import msgspec
from msgspec.structs import replace

from taintwise.commands.simulate.clock import Clock
from taintwise.commands.simulate.result import Outcome
from taintwise.commands.simulate.targets import Target
from taintwise.commands.simulate.tracked_pod import TrackedPod
from taintwise.model.cluster import PodDisruptionBudget
from taintwise.model.findings import Assumption, AssumptionKind
from taintwise.model.frozen import FrozenMap
from taintwise.model.nodes import Node
from taintwise.model.shapes import PodTemplate
from taintwise.model.taints import NO_EXECUTE, Taint
from taintwise.model.units import Duration
from taintwise.model.workloads import DETACHED_ANNOTATION, Detachment, ObjectRef, Pod, Replacement, Workload
from taintwise.reconcile.actions import Action
from taintwise.scheduling.budgets import is_healthy
from taintwise.scheduling.lifecycle import OUT_OF_SERVICE_KEY, condition_status
from taintwise.scheduling.node_index import NodeSet
from taintwise.scheduling.taint_eviction import eviction_delay, next_deadline
from taintwise.state.after_eviction import STARTS_WITHIN, AfterEviction, Sequel, after_eviction, with_one_more_failure
from taintwise.state.cluster import ClusterState


class SimulatedCluster:
    """The changing state of one simulation. Create and use it inside `state.trial()`, which undoes the changes."""

    def __init__(self, state: ClusterState, targets: Iterable[Target], started: float) -> None:
        self.state = state
        self.scheduler = state.scheduler_with_pods
        self.started = started  # the Unix time at which the event begins
        self.changed_at = started  # the Unix time of the last change to a node or pod
        self.clock = Clock()

        # Nodes.
        self.targets = {target.node.name: target for target in targets}
        self.nodes = {name: target.node for name, target in self.targets.items()}  # the targets as they are now
        self.silent = {
            name for name, node in self.nodes.items() if condition_status(node) == "Unknown"
        }  # no heartbeats
        self.affected: NodeSet = 0  # the nodes that the event has reached, and that have not recovered
        self.held: NodeSet = 0  # the nodes that the policy has tainted or cordoned
        self.deleted: set[str] = set()
        self.will_recover = False  # True for a reboot
        self.lost_zone = ""  # a failed zone, where no node can be added
        self.has_new_room = False  # something has changed that may let a waiting pod fit

        # Pods.
        self.tracked: list[TrackedPod] = []  # the pods that the result reports
        self.tracked_by_key: dict[str, TrackedPod] = {}  # by the key of the pod, or of its replacement
        self.residents: defaultdict[str, dict[TrackedPod, None]] = defaultdict(dict)  # an ordered set for each node
        self.detached: list[TrackedPod] = []  # old pods whose replacements were started before their eviction
        self.unplaced: list[TrackedPod] = []  # replacements that the scheduler has not seen yet
        # For each node, the Terminating pods that an owner waits for, and that no kubelet can finish.
        self.unfinished: defaultdict[str, list[TrackedPod]] = defaultdict(list)
        # For each node, the evicted pods that an operator starts again only there, such as Longhorn's.
        self.awaiting_node: defaultdict[str, list[TrackedPod]] = defaultdict(list)
        self.failed_jobs: dict[ObjectRef, AfterEviction] = {}  # each with the reason why it has failed
        self.starts_within: float = STARTS_WITHIN  # seconds for which a new pod that is not Ready counts as starting

        # PodDisruptionBudgets.
        self.gained: Counter[PodDisruptionBudget] = Counter()  # the change in healthy pods since the event began
        self.recoveries = 0  # how many times a pod that a PDB covers has become healthy

        # Results, apart from the pods' outcomes.
        self.outages: dict[Workload, None] = {}  # the workloads whose replicas were all evicted at once
        self.actions: list[Action] = []  # what taintwise's control loop has done
        self.assumptions: dict[Assumption, None] = {}

        stand_ins = [node for node in self.nodes.values() if node.is_assumed]
        for node in stand_ins:
            state.put_node(node.name, node)
        # The nodes that are not in the input. Their pools, and not the scheduler's filters, decide what fits there.
        self.assumed = self.scheduler.index.named(*(node.name for node in stand_ins))

    @property
    def now(self) -> float:
        """Return the simulated Unix time."""
        return self.started + self.clock.now

    def assume(self, kind: AssumptionKind, message: str) -> None:
        """Record an assumption for the report. Duplicates are reported once."""
        self.assumptions[Assumption(kind, message)] = None

    def track(self, tracked: TrackedPod, is_reported: bool = True) -> None:
        """Start tracking a pod on its node. The result includes the pod only if `is_reported` is True."""
        if is_reported:
            self.tracked.append(tracked)
        self.residents[tracked.node][tracked] = None
        self.tracked_by_key[tracked.key] = tracked
        tracked.current_key = tracked.key

    def store_pod(self, tracked: TrackedPod) -> None:
        """Write the replica's current pod to the state, where the scheduler and the controller see it."""
        # The old pod may still be Terminating, so each replacement needs its own key: web-0, web-0+, web-0++.
        pod = tracked.pod
        key = f"{tracked.key}{'+' * tracked.evictions}"
        if tracked.evictions:
            pod = replace(pod, name=key.partition("/")[2], phase="Running", terminating=False, created=self.now)
        pod = replace(pod, template=tracked.template, node=tracked.node, ready=tracked.is_ready)
        self.state.put_pod(key, pod, tracked.workload.ref)
        self.tracked_by_key[key], tracked.current_key = tracked, key

    def update(self, tracked: TrackedPod, **changes: object) -> None:
        """Change fields of the replica's current pod in the state, if that pod still exists."""
        if pod := self.state.pods.by_key.get(tracked.current_key):
            self.state.put_pod(tracked.current_key, replace(pod, **changes), tracked.workload.ref)

    def is_failed(self, name: str) -> bool:
        """Return whether the node has stopped sending heartbeats, or is not Ready."""
        node = self.nodes.get(name) or self.scheduler.index.node(name)
        return name in self.silent or (node is not None and not node.is_ready)

    def affect_node(self, node: Node) -> None:
        """Store a target that the event has changed, and mark it as affected."""
        self.affected |= self.scheduler.index.named(node.name)
        self.update_node(node)

    def recover(self, node: Node) -> None:
        """Store a target that has recovered from the event, and let waiting pods try again."""
        self.affected &= ~self.scheduler.index.named(node.name)
        self.has_new_room = True
        self.update_node(node)
        for tracked in self.awaiting_node.pop(node.name, ()):
            tracked.is_ready = True
            self.residents[node.name][tracked] = None
            self.store_pod(tracked)
            self.mark_ready(tracked, tracked.current_key)

    def update_node(self, node: Node) -> None:
        """Store a new version of a target, and update its eviction timers and Terminating pods."""
        old = self.nodes[node.name]
        self.nodes[node.name] = node
        self.state.put_node(node.name, node)
        if (old.conditions, old.taints) != (node.conditions, node.taints):
            self.changed_at = self.now
        if _no_execute_taints(old) != _no_execute_taints(node):
            self.set_timers(node.name)
        self.finish_terminating_pods(node.name)

    def delete(self, name: str) -> None:
        """Delete a node. Pods that belong to the node, such as a DaemonSet's, go too. The other pods are evicted."""
        self.silent.discard(name)
        self.finish_terminating_pods(name)
        for tracked in list(self.residents[name]):
            if tracked.belongs_to_node:
                self.state.put_pod(tracked.current_key, None)
                del self.residents[name][tracked]
            else:
                self.evict(tracked, "the pod's node is deleted")
        others = ~self.scheduler.index.named(name)
        self.affected = self.affected & others
        self.held = self.held & others
        self.assumed = self.assumed & others
        self.deleted.add(name)
        self.state.put_node(name, None)

    def set_timers(self, name: str) -> None:
        """Start, keep or cancel the eviction timer of each pod on the node, to match its NoExecute taints."""
        taints = _no_execute_taints(self.nodes[name])
        now = self.clock.now
        for tracked in self.residents[name]:
            if tracked.workload.replacement is Replacement.STATIC:
                continue  # only its mirror pod is deleted
            old_deadline = tracked.deadline
            tracked.deadline = next_deadline(old_deadline, tracked.template.shape.tolerations, taints, now)
            if tracked.deadline is None and old_deadline is not None:
                tracked.record_outcome(Outcome.STAYS, "the NoExecute taint is removed before the pod is evicted")
            elif tracked.deadline is not None and tracked.deadline != old_deadline:
                tracked.timer_started = now
                self.clock.after(tracked.deadline - now, partial(self._on_timer_expired, tracked, tracked.deadline))

    def _on_timer_expired(self, tracked: TrackedPod, deadline: float) -> None:
        """Evict the pod, unless its timer was cancelled or changed after this step was scheduled."""
        if tracked.deadline != deadline:
            return
        seconds = round(deadline - tracked.timer_started)
        if not tracked.evictions:
            tracked.evicted_after = seconds
        tolerations = tracked.template.shape.tolerations
        taints = _no_execute_taints(self.nodes[tracked.node])
        taint = next(
            (node_taint for node_taint in taints if eviction_delay(tolerations, [node_taint]) == seconds), None
        )
        self.clock.note("A NoExecute taint evicts {}.", tracked.key)
        when = f"after {Duration(seconds)}" if seconds else "immediately"
        evictor = f"the taint {taint}" if taint else "the timer of an earlier taint"
        self.evict(tracked, f"{evictor} evicts the pod {when}")

    def evict(self, tracked: TrackedPod, cause: str) -> None:
        """Take a pod off its node, without checking PDBs, and queue its replacement if its owner makes one.

        `cause` starts the reason in the result, for example "the drain evicts the pod".
        """
        after = self._ask_owner(tracked)
        del self.residents[tracked.node][tracked]
        tracked.cause = cause
        tracked.deadline = None
        tracked.refusal = ""
        tracked.evictions += 1
        self.changed_at = self.now
        # A kubelet may finish the old pod before the new one is scheduled, so only a silent one holds its room.
        stays_terminating = not self._can_finish_pods(tracked.node)
        if stays_terminating:
            self.update(tracked, terminating=True, has_job_finalizer=False)
        else:
            self.state.put_pod(tracked.current_key, None)
        self.mark_unready(tracked)
        if tracked.is_detached:
            tracked.down_at = tracked.down_since = None
            tracked.record_outcome(Outcome.MOVES, "the replacement has already been started")
        elif after.is_lost:
            tracked.record_outcome(Outcome.LOST, after.reason)
        elif after.sequel is Sequel.BELONGS_TO_NODE and tracked.workload.replacement is not Replacement.SAME_NODE:
            tracked.down_at = tracked.down_since = None
            tracked.record_outcome(Outcome.STAYS, after.reason)
            self.awaiting_node[tracked.node].append(tracked)
        elif stays_terminating and tracked.workload.replacement is not Replacement.AT_ONCE:
            self.unfinished[tracked.node].append(tracked)
        else:
            self.unplaced.append(tracked)
        if after.sequel is Sequel.MAY_FAIL_JOB:
            tracked.record_outcome(Outcome.UNKNOWN, after.reason)

    def _ask_owner(self, tracked: TrackedPod) -> AfterEviction:
        """Return what the pod's owner does about the eviction. If the owner is a Job, count the failure."""
        pod = self.state.pods.by_key.get(tracked.current_key, tracked.pod)
        if pod.owner in self.failed_jobs:
            return self.failed_jobs[pod.owner]
        after = after_eviction(self.state, pod)
        if pod.owner is None:
            return after
        if after.sequel is Sequel.FAILS_JOB:
            self.failed_jobs[pod.owner] = after
        elif after.sequel is Sequel.ASSUMED_REPLACED and not tracked.is_assumed:
            self.assume(AssumptionKind.NOT_MODELLED, f"{after.reason}, and assumes that it creates another pod.")
        workload = self.state.workloads.get(tracked.workload.ref)
        if workload and workload.jobs:
            self.state.put_workload(workload.ref, with_one_more_failure(workload, pod))
        return after

    def finish_starting(self, workload: Workload, pod: Pod) -> None:
        """Make a pod Ready that was still starting when the input was read. The pod may be on any node."""
        ready_pod = replace(pod, ready=True, phase="Running")
        self.state.put_pod(pod.key, ready_pod, workload.ref)
        self._add_healthy_pods(pod.template, 1)
        if tracked := self.tracked_by_key.get(pod.key):
            tracked.pod = ready_pod
            tracked.is_ready = True

    def is_replica_ready(self, pod: Pod) -> bool:
        """Return whether a pod of the input, or the latest replacement of that pod, is Ready now."""
        if tracked := self.tracked_by_key.get(pod.key):
            return tracked.is_ready
        return is_healthy(self.state.pods.by_key.get(pod.key, pod))

    def detach(self, tracked: TrackedPod, detachment: Detachment, cause: str) -> None:
        """Start a pod's replacement while the old pod keeps running.

        From now on, `tracked` is the replacement. A copy, which the result does not report, tracks the old pod.
        """
        old = replace(tracked, key=tracked.current_key, is_detached=True, original=tracked)
        del self.residents[tracked.node][tracked]
        self.track(old, is_reported=False)
        self.detached.append(old)
        annotation = {DETACHED_ANNOTATION: msgspec.json.encode(detachment).decode()}
        self.update(old, annotations=FrozenMap(tracked.pod.annotations | annotation))
        tracked.cause = cause
        tracked.deadline = None
        tracked.refusal = ""
        tracked.is_ready = False
        tracked.evictions += 1
        self.changed_at = self.now
        self.unplaced.append(tracked)

    def _can_finish_pods(self, name: str) -> bool:
        """Return whether a Terminating pod on the node can go away.

        That needs a working kubelet, or the out-of-service taint on a node that is not Ready.
        """
        if name not in self.silent:
            return True
        node = self.nodes[name]
        return not node.is_ready and any(taint.key == OUT_OF_SERVICE_KEY for taint in node.taints)

    def finish_terminating_pods(self, name: str) -> None:
        """Remove the node's Terminating pods if that is now possible, and queue their replacements."""
        if not self._can_finish_pods(name):
            return
        for tracked in self.unfinished.pop(name, ()):
            self.state.put_pod(tracked.current_key, None)
            self.unplaced.append(tracked)

    def mark_unready(self, tracked: TrackedPod) -> None:
        """Record that the pod stops serving now, and no longer counts as healthy for its PDBs."""
        tracked.start_downtime(self.clock.now)
        if tracked.is_ready:
            tracked.is_ready = False
            self._add_healthy_pods(tracked.template, -1)
            self.update(tracked, ready=False, phase="Running")

    def mark_ready(self, tracked: TrackedPod, key: str) -> None:
        """Count a pod as healthy. `key` names the pod that became Ready, which may have been evicted since."""
        self._add_healthy_pods(tracked.template, 1)
        self.changed_at = self.now
        if key == tracked.current_key:
            self.update(tracked, ready=True)

    def _add_healthy_pods(self, template: PodTemplate, change: int) -> None:
        """Add `change` to the number of healthy pods of each PDB that covers the template."""
        for budget in self.state.initial.budgets.covering(template):
            self.gained[budget] += change
            if change > 0:
                self.recoveries += 1


def _no_execute_taints(node: Node) -> list[Taint]:
    return [taint for taint in node.taints if taint.effect == NO_EXECUTE]
