"""Run the control loop without changing the cluster.

A dry run keeps its writes in memory, and shows each node to itself as if those writes had happened. So it meets the
same limits and timers as a real loop.
"""

from collections.abc import Callable, Iterable
from typing import NamedTuple

from msgspec.structs import replace

from taintwise.model.frozen import FrozenMap
from taintwise.model.nodes import Node
from taintwise.model.policy import Policy
from taintwise.model.workloads import ObjectRef, Pod
from taintwise.reconcile.actions import Action
from taintwise.reconcile.drain.request import DrainRequest
from taintwise.reconcile.eviction.expectations import EVICT_RULE
from taintwise.reconcile.loop import ControlLoop, Step, run_until_idle
from taintwise.reconcile.node_record import (
    RECORD_ANNOTATION,
    gate_rule,
    problem_rule,
    record_of,
    record_or_rebuilt,
    with_record,
)
from taintwise.reconcile.overrides import OVERRIDE_ANNOTATION
from taintwise.reconcile.pending_pods import INJECT_RULE, Injection
from taintwise.reconcile.plan import Plan
from taintwise.reconcile.reconciler import reconcile
from taintwise.reconcile.rules import Mode
from taintwise.state.cluster import ClusterState


def dry_rules(policy: Policy) -> set[str]:
    """Return the names of the rules that have `dryRun: true`, for example {"gate/cni", "evict"}."""
    rules = {gate_rule(gate.name) for gate in policy.gates if gate.dry_run}
    rules |= {problem_rule(problem.name) for problem in policy.problems if problem.dry_run}
    if any(entry.dry_run for entry in policy.inject):
        rules.add(INJECT_RULE)
    if policy.evict and policy.evict.dry_run:
        rules.add(EVICT_RULE)
    return rules


class _Write(NamedTuple):
    """A write to a node that a dry run did not send."""

    before: Node  # the real node at the time of the write
    after: Node


class DryRun(ControlLoop):
    """A control loop that applies its plans only to its own memory.

    With `is_beside`, it runs next to a real loop. It then still plans every rule, because the rules share the
    limits, but it reports only the rules that have `dryRun: true`.
    """

    def __init__(
        self,
        state: ClusterState,
        policy: Policy,
        clock: Callable[[], float],
        step: Step = reconcile,
        *,
        is_beside: bool = False,
        is_single_pass: bool = False,
    ) -> None:
        self._written: dict[str, _Write] = {}  # by node name
        self._injected: set[str] = set()  # the pods whose injection was reported already
        self._reported_rules = dry_rules(policy) if is_beside else None  # None means every rule
        policy = replace(policy, inject=tuple(entry for entry in policy.inject if entry.dry_run or not is_beside))
        super().__init__(state, policy, clock, Mode(is_dry_run=True, is_single_pass=is_single_pass), step)

    def apply(self, plan: Plan | Injection) -> Iterable[Action]:
        """Pretend that the plan was carried out, and return the actions to report."""
        if isinstance(plan, Injection):
            is_new = plan.pod.key not in self._injected
            self._injected.add(plan.pod.key)
            return self.reportable([plan.action] if is_new else [])
        if plan.needs_write:
            self._written[plan.node.name] = _Write(self.state.nodes[plan.node.name], plan.wanted)
            self.node_changed(plan.node, self.node(plan.node.name))
        self.written(plan)
        for eviction in plan.evictions:
            self.evicted(eviction)
        return self.reportable(plan.actions)

    def reportable(self, actions: Iterable[Action]) -> Iterable[Action]:
        """Return the actions of the reported rules, marked as a dry run."""
        if self._reported_rules is not None:
            actions = [action for action in actions if action.rule in self._reported_rules]
        return [replace(action, dry_run=True) for action in actions]

    def node(self, name: str) -> Node | None:
        """Return the real node as it is now, with the dry run's last write applied on top."""
        node = self.state.nodes.get(name)
        if node is None or name not in self._written:
            self._written.pop(name, None)
            return node
        before, written = self._written[name]
        removed = frozenset(before.taints) - frozenset(written.taints)
        taints = tuple(taint for taint in node.taints if taint not in removed)
        shown = replace(node, taints=taints, annotations=self._annotations_after(node, before, written))
        shown = with_record(shown, record_or_rebuilt(node, self.rules.policy, 0), record_of(written))
        # Use the record's exact text. Decoding turns an integer time into a float, which would look like a change.
        record_text = {key: value for key, value in written.annotations.items() if key == RECORD_ANNOTATION}
        return replace(shown, annotations=FrozenMap(shown.annotations | record_text))

    def _annotations_after(self, node: Node, before: Node, written: Node) -> FrozenMap[str, str]:
        """Return the node's annotations, plus the gates' ready annotations, minus an override that was removed."""
        ready_keys: set[str] = set()
        for gate in self.rules.gates:
            ready_keys.update(gate.ready_annotations)
        annotations = {key: value for key, value in written.annotations.items() if key in ready_keys}
        annotations.update(node.annotations)
        # An override that someone has set or changed since the write is not the override that the write removed.
        is_same_override = node.annotations.get(OVERRIDE_ANNOTATION) == before.annotations.get(OVERRIDE_ANNOTATION)
        if is_same_override and OVERRIDE_ANNOTATION not in written.annotations:
            annotations.pop(OVERRIDE_ANNOTATION, None)
        return FrozenMap(annotations)

    def pod_changed(self, old: Pod | None, new: Pod | None, owner: ObjectRef) -> None:
        """Handle the change, and forget a deleted pod's injection, so that a new pod with its name is reported."""
        if old and (new is None or new.uid != old.uid):
            self._injected.discard(old.key)
        super().pod_changed(old, new, owner)


def dry_run_once(state: ClusterState, now: float, step: Step = reconcile, *, is_beside: bool = False) -> list[Action]:
    """Return the actions and skips that `run --once` would report. Short waits take no real time.

    With `is_beside`, only the actions of the rules that have `dryRun: true` are reported. See `DryRun`.
    """
    # The loop's clock reads the variable `now`, so assigning to `now` below moves the clock forward.
    loop = DryRun(state, state.policy, lambda: now, step, is_beside=is_beside, is_single_pass=True)
    actions: list[Action] = []
    while True:
        run_until_idle(loop, lambda plan: actions.extend(loop.apply(plan)))
        if now >= loop.finish_at:
            loop.close()
            return [*actions, *loop.skips]
        now = min(loop.queue.next_time, loop.finish_at)


def dry_run_undo(state: ClusterState, request: DrainRequest) -> list[Action]:
    """Return the actions and skips that `drain --undo` would report. One reconcile of each node is enough."""
    loop = ControlLoop(state, Policy(), lambda: request.started, Mode(drain=request))
    actions: list[Action] = []
    for name in sorted(request.nodes):
        plan = loop.plan(name)
        if isinstance(plan, Plan):
            actions += plan.actions + plan.skips
    loop.close()
    return [replace(action, dry_run=True) for action in actions]
