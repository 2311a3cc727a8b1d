"""Runs the real control loop of `taintwise run` inside a simulation.

The loop makes a plan for each target node, and this module applies that plan to the simulated cluster instead of to an
API server. So a simulation and the controller cannot disagree about what the policy does.
"""

import math
from collections.abc import Iterator
from contextlib import contextmanager

from msgspec.structs import replace

from taintwise.commands.simulate.agents import assume_agents
from taintwise.commands.simulate.eviction_api import EvictionAPI
from taintwise.commands.simulate.result import Outcome
from taintwise.commands.simulate.simulated_cluster import SimulatedCluster
from taintwise.commands.simulate.targets import ANY_NODE
from taintwise.model.findings import AssumptionKind
from taintwise.model.policy import Policy
from taintwise.model.text import sentence
from taintwise.model.units import IntOrPercent
from taintwise.reconcile.actions import Action, Verb
from taintwise.reconcile.drain.request import DRAIN_RULE
from taintwise.reconcile.loop import ControlLoop, run_until_idle
from taintwise.reconcile.pending_pods import Injection
from taintwise.reconcile.plan import Plan
from taintwise.reconcile.reasons import ReasonCode
from taintwise.reconcile.rules import Mode
from taintwise.scheduling import lifecycle
from taintwise.state.cluster import ClusterState

# The real controller never stops, but a simulation must end. These are the seconds, after the cluster's last change,
# for which the simulation still retries a refused eviction, and still waits for the controller's other timers.
_RETRIES_FOR = 90
_IDLE_FOR = 8 * 86400
_NO_LIMIT = IntOrPercent(100, is_percent=True)
_TIMELINE_PHRASES = {
    Verb.TAINT: "adds the taint {taint} to {{}}",
    Verb.UNTAINT: "removes the taint {taint} from {{}}",
    Verb.CORDON: "cordons {{}}",
    Verb.UNCORDON: "uncordons {{}}",
}


def control_loop(state: ClusterState) -> ControlLoop | None:
    """Return a control loop that each simulation copies with `fork`.

    Return None if the policy has no gate, problem or `evict` rule, or if all those rules have `dryRun`.
    """
    policy = state.policy
    if all(rule.dry_run for rule in (*policy.gates, *policy.problems, policy.evict) if rule):
        return None
    loop = ControlLoop(state, policy, lambda: 0, Mode())
    loop.close()  # this loop never runs; each simulation runs its own fork
    return loop


class PolicyController:
    """Runs taintwise's own controller in one simulation.

    The controller reconciles only the target nodes, but its earlier actions on other nodes count against its limits.
    """

    def __init__(self, cluster: SimulatedCluster, evictions: EvictionAPI, loop: ControlLoop) -> None:
        self._cluster = cluster
        self._evictions = evictions
        self._retries: dict[str, float] = {}
        self._next_time = math.inf
        self.loop = loop

    def _effective_policy(self, policy: Policy) -> Policy:
        """Return the policy without the checks that make no sense for nodes that are not in the input."""
        targets = self._cluster.targets.values()
        limits = policy.limits
        if any(target.node.is_assumed for target in targets):
            # The first two limits are shares of the nodes. A limit of 0 forbids the action, so that limit is kept.
            lifted_limits = {name: _NO_LIMIT for name in limits.__struct_fields__[:2] if getattr(limits, name).amount}
            policy = replace(policy, limits=replace(limits, **lifted_limits))
            self._cluster.assume(
                AssumptionKind.UNKNOWN_VALUE,
                "The policy's limits on the number of nodes were not applied, because the input does not show the "
                "size of the pool.",
            )
        if policy.evict and ANY_NODE in targets:
            policy = replace(policy, evict=replace(policy.evict, require_fit=False))
        return policy

    @contextmanager
    def running(self) -> Iterator[None]:
        """Run the controller during the `with` block. Afterwards, record why it left any pods in place."""
        cluster, rules = self._cluster, self.loop.rules
        policy = self._effective_policy(rules.policy)
        self.loop = loop = self.loop.fork(cluster.targets, lambda: cluster.now)
        try:
            # The real controller ran before the event. Run it once, paused, so it sees the boot IDs and containers.
            loop.rules = rules.with_settings(replace(policy, paused=True))
            assume_agents(cluster, rules.gate_safety)
            self.settle()
            loop.rules = rules.with_settings(policy)
            loop.on_skip = self._note_skip
            loop.queue.add(*cluster.targets)
            yield
        finally:
            loop.close()
        self._evictions.timed_out = {skip.node for skip in loop.skips if skip.reason.code is ReasonCode.DRAIN_FAILED}
        for skip in loop.skips:
            if (pod := cluster.tracked_by_key.get(skip.pod)) and not (pod.evictions or pod.refusal):
                pod.record_outcome(Outcome.STAYS, f"{_evictor(skip)} does not evict the pod: {skip.reason}")

    def settle(self) -> bool:
        """Reconcile the nodes that are due, and schedule the next wake-up. Return whether any node was due."""
        cluster, queue = self._cluster, self.loop.queue
        for name, moment in list(self._retries.items()):
            if moment <= cluster.changed_at + _RETRIES_FOR:
                queue.add_at(name, self._retries.pop(name))
        was_due = run_until_idle(self.loop, self._apply)
        if queue.next_time != self._next_time and queue.next_time <= cluster.changed_at + _IDLE_FOR:
            self._next_time = queue.next_time
            # The step does nothing. It only makes the clock stop at that time, and call `run_until_idle` again.
            cluster.clock.at(self._next_time - cluster.started, lambda: None)
        return was_due

    def _apply(self, plan: Plan | Injection) -> None:
        """Carry out the plan for one node: write the node, and then evict or detach its pods."""
        assert isinstance(plan, Plan)  # replacements get their tolerations at admission
        cluster, name = self._cluster, plan.node.name
        self._retries.pop(name, None)
        # Put a late retry aside, so that the simulation can end. It is queued again if the cluster changes.
        if cluster.changed_at + _RETRIES_FOR < plan.retry_at < plan.requeue_at:
            self._retries[name] = plan.retry_at
            self.loop.queue.add_at(name, plan.requeue_at)
        for action in plan.changes:
            cluster.clock.note(
                f"{_rule_title(action)} {_TIMELINE_PHRASES[action.verb].format(taint=action.taint)}.", name
            )
        cluster.actions += plan.changes
        if plan.needs_write:
            self._write_node(plan)
        self.loop.written(plan)
        for eviction in plan.evictions:
            tracked = cluster.tracked_by_key[eviction.pod.key]
            evictor = _evictor(eviction.action)
            if eviction.detaches:
                cluster.clock.note(sentence(f"{evictor} starts the replacement for {{}}"), tracked.key)
                cluster.detach(tracked, eviction.detaches, f"{evictor} evicts the pod after its replacement is Ready")
            elif refusal := self._evictions.evict(tracked, evictor):
                self.loop.not_evicted(eviction, ReasonCode.BLOCKED(refusal))
                continue
            self.loop.evicted(eviction)
            cluster.actions.append(eviction.action)

    def _write_node(self, plan: Plan) -> None:
        """Store the node as the plan wants it, and record whether the policy now keeps pods off that node."""
        node = plan.wanted
        verbs = {action.verb for action in plan.changes}
        if verbs & {Verb.CORDON, Verb.UNCORDON}:
            node = lifecycle.cordoned(node) if node.unschedulable else lifecycle.uncordoned(node)
        cluster = self._cluster
        this_node = self._cluster.scheduler.index.named(node.name)
        if verbs:
            if verbs & {Verb.TAINT, Verb.CORDON}:
                cluster.held |= this_node
            else:
                cluster.held &= ~this_node
            cluster.has_new_room = True
        cluster.update_node(node)

    def _note_skip(self, skip: Action) -> None:
        """Add a timeline entry for a node action that the controller decided not to take."""
        if not skip.pod and skip.reason.code is not ReasonCode.AWAITED:
            self._cluster.clock.note(f"{_rule_title(skip)} on {{}}: {sentence(str(skip.reason))}", skip.node)


def _rule_title(action: Action) -> str:
    """Name the action's rule at the start of a sentence: `gate/cni` becomes `Gate cni`."""
    return sentence(action.rule.replace("/", " ", 1))[:-1]


def _evictor(action: Action) -> str:
    """Name who evicts a pod, for use in a message, such as `the drain`."""
    if action.rule == DRAIN_RULE:
        return "the drain"
    kind, _, name = action.rule.partition("/")
    return f"the drain for {kind} {name}" if name else "the policy's evict rule"
