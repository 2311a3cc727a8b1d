"""The control loop without its I/O: choose the next node, make its plan, and remember how the plan ended.

The loop never talks to the API server, so the controller, a dry run and the simulator all run the same code. The
caller drives the loop:

1. `pop` returns the next key that is due, and `plan` makes the plan for that key.
2. Just before it sends a write or an eviction, the caller asks the loop whether that request is still wanted.
3. The caller reports how the write ended (`written` or `not_written`), and how each eviction ended (`evicted`,
`maybe_evicted` or `not_evicted`). If the plan `announces` a disruption, the caller first waits until the watch has
delivered the write (see `other_actors`).

Invariants:

- A plan claims its slot, and its evictions count as in progress, from the moment when the plan is made. So two
  plans can never take the same free slot, however slow the writes are.
- The caller must report every outcome. Otherwise the claim is never released.
- A request that got no clear reply may have succeeded. It keeps counting until the watch has had time to show.
- The loop does not scan the cluster on a timer. A node is reconciled when an event concerns it (see
  `event_handlers`), or at the time that its last plan asked for.

A *slot* is one place under `maxDisruptedNodes` (see `limits.slots`). A *skip* reports what a rule does not do now, and
why.
"""

import math
from collections.abc import Callable, Collection, Iterable, Iterator
from copy import copy
from itertools import chain

from taintwise.model.nodes import Node
from taintwise.model.policy import Policy
from taintwise.model.taints import NO_EXECUTE
from taintwise.model.workloads import Pod
from taintwise.reconcile.actions import Action, Verb
from taintwise.reconcile.drain.node_plan import NodeDrain
from taintwise.reconcile.event_handlers import EventHandlers
from taintwise.reconcile.eviction.awaited import still_awaited, still_pending
from taintwise.reconcile.eviction.expectations import ROOM_IN_CAPS, WATCH_CONFIRMS_WITHIN, PendingEviction
from taintwise.reconcile.gates.health import agent_pods
from taintwise.reconcile.limits.disruption_check import DisruptionCheck, is_running
from taintwise.reconcile.limits.slots import ROOM_IN_LIMITS, DisruptionTracker
from taintwise.reconcile.memory import Memory
from taintwise.reconcile.other_actors import REQUEST_TIMEOUT
from taintwise.reconcile.pending_pods import Injection, injection_for
from taintwise.reconcile.plan import Plan
from taintwise.reconcile.reasons import Reason, ReasonCode
from taintwise.reconcile.reconciler import is_still_wanted, reconcile
from taintwise.reconcile.rules import ActivePolicy, Mode
from taintwise.reconcile.workqueue import WorkQueue
from taintwise.state.cluster import ClusterState

# A function that makes one node's plan: `reconcile`, or `clean_up` when taintwise is uninstalled.
Step = Callable[[ClusterState, ActivePolicy, Memory, Node, float], Plan]


class ControlLoop(EventHandlers):
    """Holds the work queue and the memory, and makes one plan at a time. See the module docstring for the protocol."""

    def __init__(
        self, state: ClusterState, policy: Policy, clock: Callable[[], float], mode: Mode, step: Step = reconcile
    ) -> None:
        self.state = state
        self.rules = ActivePolicy(state, policy, mode)
        self.on_skip: Callable[[Action], None] = lambda skip: None  # called once, when a skip first appears
        self._step = step
        self._only: Collection[str] | None = None
        self._start(clock, Memory(state, DisruptionTracker(), clock(), clock))
        self.set_policy(policy)
        for workload in state.workloads.values():
            if workload.min_ready_seconds:
                for pod in state.pods.of(workload.ref):
                    self._note_ready(pod, workload.ref, is_first_sight=True)

    def _start(self, clock: Callable[[], float], memory: Memory) -> None:
        """Set up the state that a forked loop does not share, and subscribe to changes in the cluster's state."""
        self.clock, self.memory, self.queue = clock, memory, WorkQueue()
        memory.backoffs.fast_retries = self.rules.mode.drain is not None
        self.finish_at = -math.inf  # even `run --once` must keep running until this time
        self.waits: dict[str, dict[str, Reason]] = {}  # by node and rule, why the rule's taint is there
        self._skips: dict[str, dict[Action, None]] = {}  # by node; the inner dict is an ordered set
        self.state.observers.append(self)

    def fork(self, names: Collection[str], clock: Callable[[], float]) -> "ControlLoop":
        """Return a second loop that plans only the named nodes.

        This is cheaper than a new loop, because the count of disrupted nodes is copied and not built again.
        """
        loop = copy(self)
        loop._only = names
        loop._start(clock, Memory(self.state, self.memory.disruptions.copy(), -math.inf, clock))
        return loop

    def close(self) -> None:
        """Stop following changes in the cluster's state."""
        self.state.observers.remove(self)

    def set_policy(self, policy: Policy, pause: Reason | None = None) -> None:
        """Switch to this policy and queue every node. `pause` is the reason for a cluster-wide pause, if any."""
        self.rules = ActivePolicy(self.state, policy, self.rules.mode, pause)
        for node in self.state.nodes.values():
            self.node_changed(node, node)
        if self.rules.inject:
            unscheduled_pods = self.state.pods.on("")
            self.queue.add(*(pod.key for pod in unscheduled_pods))

    def set_mode(self, mode: Mode) -> None:
        """Switch to this mode and queue every node."""
        self.rules.mode = mode
        self.set_policy(self.rules.policy, self.rules.pause)

    def pools_changed(self) -> None:
        """Rebuild the active rules and queue every node, because the node pools decide which taints are permanent."""
        self.set_policy(self.rules.policy, self.rules.pause)

    @property
    def skips(self) -> Iterator[Action]:
        """The skips from each node's latest plan, sorted by node name."""
        skips_by_node = sorted(self._skips.items())
        return chain.from_iterable(skips for _, skips in skips_by_node)

    def reportable(self, actions: Iterable[Action]) -> Iterable[Action]:
        """Return the actions to report. A dry run overrides this method to mark and filter them."""
        return actions

    def pop(self) -> str:
        """Take the next key that is due from the queue. Return an empty string if no key is due."""
        disruptions, now = self.memory.disruptions, self.clock()
        if disruptions.is_freed:
            disruptions.is_freed = False
            # Quarantined nodes get the first chance at a free slot, because they have waited longest.
            self.queue.add(*sorted(disruptions.quarantined))
            self.queue.wake(ROOM_IN_LIMITS)
        self.queue.add(*sorted(disruptions.refresh_keepers(now)))
        return self.queue.pop(now)

    def plan(self, key: str) -> Plan | Injection | None:
        """Make the plan for a key from `pop`, and claim what the plan needs. Return None if there is nothing to do.

        The key is a node's name, or a pod's `namespace/name`. A pod is queued if it is Pending and may need
        tolerations, or when it has been Ready for its owner's `minReadySeconds`.
        """
        now = self.clock()
        pod = self.state.pods.by_key.get(key)
        if pod and pod.ready:
            self._owner_changed(self.state.pods.owners[key])
        if self._only is not None and key not in self._only:
            return None
        if "/" in key:
            return self._plan_injection(key)
        return self._plan_node(key, now)

    def _plan_injection(self, pod_key: str) -> Injection | None:
        """Return the tolerations to inject into a pod that waits for a node, or None if there is nothing to do."""
        pod = self.state.pods.by_key.get(pod_key)
        if pod is None or not pod.awaits_node:
            return None
        return injection_for(self.state, self.rules, pod, self.state.pods.owners[pod_key])

    def _plan_node(self, name: str, now: float) -> Plan | None:
        """Make the node's plan, and remember what the plan waits for.

        Return None if the node was deleted, or if a new Node object has registered under the same name.
        """
        memory = self.memory
        # A finished eviction may free its node's slot, and may let the owner's next pod be evicted.
        for eviction in memory.expectations.end_finished(name, now):
            self.queue.add(eviction.pod.node)
            self.queue.wake(eviction.owner)
        for owner in memory.other_actors.drop_expired(name, now):
            self._owner_changed(owner)

        node = self.node(name)
        if node is None or memory.is_registered_again(node):
            plan = Plan(Node(name=name), now, memory.seen.get(name))  # only collects the skips and what to wait for
            self._follow_deleted(plan)
            self._remember_waits(plan)
            return None

        plan = self._step(self.state, self.rules, memory, node, now)
        memory.record(plan)
        if name in memory.awaited:
            self._follow_deleted(plan)
        self._remember_waits(plan)
        return plan

    def _remember_waits(self, plan: Plan) -> None:
        """Requeue the plan's node, keep the plan's waits and skips, and report each skip that is new."""
        name = plan.node.name
        plan.requeue(self.memory.other_actors.next_expiry(name))
        self._requeue(plan)
        self.waits.pop(name, None)
        if plan.waits:
            self.waits[name] = plan.waits
        previous_skips = self._skips.pop(name, {})
        skips = dict.fromkeys(self.reportable(plan.skips))
        if skips:
            self._skips[name] = skips
        for skip in skips:
            if skip not in previous_skips:
                self.on_skip(skip)

    def _requeue(self, plan: Plan) -> None:
        """Queue the plan's node for the time and the causes that the plan waits for."""
        self.finish_at = max(self.finish_at, plan.finish_at)
        self.queue.add_at(plan.node.name, min(plan.requeue_at, plan.retry_at))
        self.queue.add_on(plan.node.name, plan.waits_on)

    def _follow_deleted(self, plan: Plan) -> None:
        """Free a deleted node's slot once the pods that the node lost are replaced."""
        memory, name, request = self.memory, plan.node.name, self.rules.mode.drain
        pending = still_pending(memory, plan)
        if name not in memory.awaited:
            return
        if request and name in request.nodes:
            if request.phase != "drain":
                return  # the drain has stopped, and reports the node as not drained
            check = DisruptionCheck(self.state, self.rules, memory, plan, None)
            is_replaced = NodeDrain(self.state, self.rules, memory, check, plan, request).follow_deleted()
        else:
            is_replaced = not still_awaited(memory.awaited[name], memory, plan)
        if not is_replaced or pending:
            memory.seen[name] = plan.seen.after
            return
        del memory.awaited[name]
        if successor := self.node(name):
            self.node_changed(successor, successor)  # count the new node by its own record from now on
        else:
            memory.seen.pop(name, None)
            memory.disruptions.hold(name, None)

    def needs_confirming(self, plan: Plan) -> bool:
        """Decide whether the node's pods must be read again from the API server before the plan is written.

        That is so when the write closes a gate on a serving node, or adds a NoExecute taint while the policy has
        gates. Both decisions depend on the watched pods, and a watch can lag.
        """
        added = [action.taint for action in plan.changes if action.verb is Verb.TAINT and action.taint]
        return bool(self.rules.gates) and any(
            plan.evidence_daemon_sets or taint.effect == NO_EXECUTE for taint in added
        )

    def agrees_with(self, plan: Plan, pods: Collection[Pod]) -> bool:
        """Decide whether the node's pods, as just read from the API server, still support the plan."""
        watched_pods = self.state.pods.on(plan.node.name)

        # A plan without a slot assumes that it removes no running pod that the watch has missed.
        if not plan.takes_slot:
            known_running = {pod.uid for pod in watched_pods if is_running(pod)}
            if any(is_running(pod) and pod.uid not in known_running for pod in pods):
                return False

        # An agent that has become Ready, or has restarted, may be the reason to keep the gate open.
        known_ready = {(pod.uid, pod.containers) for pod in watched_pods if pod.ready}
        for agents in agent_pods(list(plan.evidence_daemon_sets), pods).values():
            for agent in agents:
                if agent.ready and (agent.uid, agent.containers) not in known_ready:
                    return False
        return True

    def still_wants_write(self, plan: Plan) -> bool:
        """Decide whether the plan's write should still be sent, by reconciling the node again.

        A write can wait a long time for the client's rate limit, so this is asked just before the request goes out.
        """
        node = self.node(plan.node.name)
        if node is None or node.resource_version != plan.node.resource_version:
            return False
        fresh = self._step(self.state, self.rules, self.memory, node, self.clock())
        is_same = (fresh.wanted.taints, fresh.wanted.unschedulable) == (plan.wanted.taints, plan.wanted.unschedulable)
        # If the same write now needs a slot that the plan did not claim, the node must be planned again.
        return is_same and (plan.takes_slot or not fresh.starts)

    def still_wants_eviction(self, eviction: PendingEviction) -> bool:
        """Decide whether a planned eviction should still be sent."""
        return is_still_wanted(self.state, self.rules, self.memory, eviction, self.clock())

    def written(self, plan: Plan, retry_after: float | None = None) -> None:
        """Record that the plan's write is now in the cluster's state, or that the plan needed no write.

        If another actor has announced a conflicting disruption meanwhile, the plan's evictions are cancelled and
        removed from the plan. Their pods are tried again after `retry_after` seconds.
        """
        name, disruptions = plan.node.name, self.memory.disruptions
        if plan.takes_slot and (plan.starts or not self._has_lost_slot(plan)):
            disruptions.unconfirmed.discard(name)
        has_lost_slot = plan.takes_slot and name in disruptions.unconfirmed
        rivals = self.memory.other_actors.announced_pods(eviction.owner for eviction in plan.evictions)
        if has_lost_slot or rivals - plan.known_rivals:
            for eviction in plan.evictions:
                self.not_evicted(eviction, ReasonCode.LOST_RACE(), retry_after)
            plan.evictions.clear()
        if plan.only_claims_slot:
            self.queue.add(name)
        disruptions.release(name)

    def _has_lost_slot(self, plan: Plan) -> bool:
        """Decide whether the plan claimed a new slot, and the limits turn out to have no room for that claim."""
        name = plan.node.name
        if name not in self.memory.disruptions.unconfirmed:
            return False
        check = DisruptionCheck(self.state, self.rules, self.memory, Plan(plan.node, self.clock()), None)
        return check.refusal(removes_pods=False) is not None

    def not_written(self, plan: Plan, *, may_land: bool = False) -> None:
        """Record that the plan's write failed or was not sent, and cancel the plan's evictions.

        `may_land` means that the write got no clear reply, so the API server may still apply it.
        """
        for eviction in plan.evictions:
            self.not_evicted(eviction)
        if may_land:
            # The NoExecute taints may still remove their pods, so `plan.expected` stays in progress.
            self.memory.disruptions.release(plan.node.name, unsure_until=self.clock() + REQUEST_TIMEOUT)
            return
        for eviction in plan.expected:
            self.not_evicted(eviction)
        self.memory.disruptions.release(plan.node.name)

    def evicted(self, eviction: PendingEviction) -> None:
        """Record that the API server accepted the eviction, or the detachment."""
        self.memory.expectations.succeeded(eviction)
        if eviction.detaches:
            self.memory.backoffs.forget(eviction.pod)
        if eviction.is_limited:
            self.memory.disruptions.lost_pod(eviction.pod.node, self.clock())
        self._answered(eviction)

    def maybe_evicted(self, eviction: PendingEviction, reason: Reason) -> None:
        """Record that the eviction got no clear reply. It counts until the watch has had time to show the result."""
        eviction.has_reply, eviction.seen_by = True, self.clock() + WATCH_CONFIRMS_WITHIN
        self._back_off(eviction, reason)
        self._answered(eviction)

    def not_evicted(
        self, eviction: PendingEviction, reason: Reason | None = None, wait: float | None = None, alarm: str = ""
    ) -> None:
        """Record that the eviction did not happen, and wake the nodes that waited for it.

        A `reason` means that the API server refused. The pod is then tried again after `wait` seconds, or after the
        usual backoff.
        """
        self.memory.expectations.cancel(eviction)
        if reason:
            self._back_off(eviction, reason, wait, alarm)
        self.queue.wake(eviction.owner)
        self.queue.wake(ROOM_IN_CAPS)
        self._answered(eviction)

    def _back_off(self, eviction: PendingEviction, reason: Reason, wait: float | None = None, alarm: str = "") -> None:
        """Delay the next attempt to evict the pod, if the pod still exists."""
        if (pod := self.state.pods.by_key.get(eviction.pod.key)) and pod.uid == eviction.pod.uid:
            self.memory.backoffs.refused(pod, self.clock(), reason, wait, alarm)

    def _answered(self, eviction: PendingEviction) -> None:
        """Queue the pod's node if the API server has replied to all of that node's evictions."""
        # A reconcile goes through all of the node's pods, so one reconcile for each reply would be too slow.
        if all(other.has_reply for other in self.memory.expectations.leaving(eviction.pod.node)):
            self.queue.add(eviction.pod.node)


def run_until_idle(loop: ControlLoop, apply: Callable[[Plan | Injection], None]) -> bool:
    """Plan and apply every key that is due now, until the queue has no more. Return whether any key was due."""
    was_due = False
    while key := loop.pop():
        was_due = True
        if plan := loop.plan(key):
            apply(plan)
    return was_due
