"""Make the plan for one node from the cluster's state, the policy and the time.

Reconciling changes neither the cluster nor the loop's memory. Everything that should happen is written into the
returned `Plan`. The loop relies on this: just before a write is sent, it reconciles the node a second time to see
whether the plan is still right.

The order of the steps matters. Gates and problems first propose a new node record. `DisruptionCheck` then holds
back each NoExecute taint that the limits refuse. Evictions are planned against the taints that remain. Last, the
record notes the pods that the node is about to lose, and is turned into the wanted node.

A *slot* is one place under `maxDisruptedNodes` (see `limits.slots`).
"""

from collections.abc import Mapping

from msgspec.structs import replace

from taintwise.model.nodes import Node
from taintwise.model.workloads import Pod
from taintwise.reconcile import node_update
from taintwise.reconcile.drain.node_plan import NodeDrain
from taintwise.reconcile.drain.request import DrainRequest, drain_record_of, has_drain_cordon, without_lifted_cordon
from taintwise.reconcile.eviction.awaited import next_awaited, still_awaited, still_pending
from taintwise.reconcile.eviction.destinations import destination_still_suitable, reserved_node_is_usable
from taintwise.reconcile.eviction.evictor import Evictor, taints_to_evict_for, untolerated_by
from taintwise.reconcile.eviction.expectations import EVICT_RULE, PendingEviction
from taintwise.reconcile.eviction.job_failures import after_planned_eviction
from taintwise.reconcile.eviction.keep_available import detachment_of
from taintwise.reconcile.eviction.reattachment import reattach_stalled
from taintwise.reconcile.gates.decision import GateReconciler, GateStep
from taintwise.reconcile.installations import owned_by_other_until
from taintwise.reconcile.limits.disruption_check import DisruptionCheck
from taintwise.reconcile.limits.slots import HOUR
from taintwise.reconcile.memory import Memory
from taintwise.reconcile.node_record import (
    BLANK,
    RECORD_VERSION,
    NodeRecord,
    problem_rule,
    record_of,
    record_or_rebuilt,
    with_record,
)
from taintwise.reconcile.other_actors import REQUEST_TIMEOUT
from taintwise.reconcile.overrides import OVERRIDE_RULE, Override, override_of
from taintwise.reconcile.plan import Plan
from taintwise.reconcile.problems import ProblemStep, problem_steps
from taintwise.reconcile.reasons import ReasonCode
from taintwise.reconcile.rules import ActivePolicy
from taintwise.state.cluster import ClusterState


def reconcile(state: ClusterState, rules: ActivePolicy, memory: Memory, node: Node, now: float) -> Plan:
    """Return the plan that brings one node in line with the policy, or with a requested drain."""
    plan = Plan(node, now, memory.seen.get(node.name))
    if rules.mode.drain:
        _plan_requested_drain(state, rules, memory, plan, rules.mode.drain)
        return plan

    stored = record_or_rebuilt(node, rules.policy, now)
    if _skip_if_managed_elsewhere(stored, rules, memory, plan):
        return plan
    override = _note_override(plan)
    check = DisruptionCheck(state, rules, memory, plan, override)

    # Ask each gate and each problem what it wants for this node.
    gates = GateReconciler(rules.gate_safety, state.pods.on(node.name), check, plan).steps(stored)
    is_retried = override is not None and override.verb == "retry" and override.at != stored.retried
    problems = problem_steps(rules, stored, check, plan, is_retried=is_retried)

    # `old` is what taintwise owns on the node now, and `new` is what taintwise will own after the write.
    old = _owned_now(node, stored, gates)
    new = node_update.next_record(node, stored, gates, problems, check)
    new = check.admitted(new, {name: step.fallback for name, step in gates.items()})
    _note_recovered_gates(stored, new, plan)

    evictor = Evictor(state, rules, memory, check, plan)
    new = _plan_problem_drains(evictor, problems, new)
    if rules.evict:
        evictor.enforce(rules.evict, with_record(node, old, new))
    evictor.reattach_stalled()
    if plan.starts and _must_claim_slot_first(memory, plan):
        return _plan_slot_claim(stored, rules, plan)

    new = _with_slot(stored, new, memory, plan)
    new = _with_retry_and_installation(new, override, rules.mode.installation or stored.installation)

    # Turn the new record into the node to write, and into the actions to report.
    plan.wanted = node_update.with_annotations(with_record(node, old, new), rules.gates, gates, override, now)
    if not rules.mode.is_dry_run:
        plan.wanted = without_lifted_cordon(node, plan.wanted, now)
    plan.changes += node_update.changes(node, old, new, gates, problems)
    plan.waits = node_update.waits(new, gates, problems)
    return plan


def _plan_requested_drain(
    state: ClusterState, rules: ActivePolicy, memory: Memory, plan: Plan, request: DrainRequest
) -> None:
    """Fill in the plan for `taintwise drain`. On other nodes, only abandoned detached pods are put back."""
    check = DisruptionCheck(state, rules, memory, plan, _note_override(plan))
    # A drain reports an override only when the override refuses one of its steps.
    plan.skips.clear()
    if plan.node.name in request.nodes:
        NodeDrain(state, rules, memory, check, plan, request).plan()
    elif request.phase != "undo":
        reattach_stalled(state, rules, memory, check, plan, wanted=())


def _must_claim_slot_first(memory: Memory, plan: Plan) -> bool:
    """Decide whether a drain could take the slot that this plan's write needs, while the write is on its way."""
    if not memory.other_actors.draining_nodes:
        return False
    name, disruptions = plan.node.name, memory.disruptions
    return name in disruptions.unconfirmed or name not in disruptions.disrupted(plan.now)


def _plan_slot_claim(stored: NodeRecord, rules: ActivePolicy, disruptive_plan: Plan) -> Plan:
    """Return a plan that only claims a slot, in place of a plan that disrupts the node. See `other_actors`."""
    node, now = disruptive_plan.node, disruptive_plan.now
    plan = Plan(node, now)
    plan.seen = disruptive_plan.seen
    installation = rules.mode.installation or stored.installation
    plan.wanted = with_record(
        node, stored, replace(stored, claimed_until=now + REQUEST_TIMEOUT, installation=installation)
    )
    plan.takes_slot = True
    plan.only_claims_slot = True
    return plan


def _owned_now(node: Node, stored: NodeRecord, gates: Mapping[str, GateStep]) -> NodeRecord:
    """Return a record of the taints and the cordon that this reconcile is allowed to remove from the node."""
    owned = node_update.with_adopted(stored, gates)
    if has_drain_cordon(node):
        # `taintwise drain` needs the cordon too, so the cordon must stay when a problem clears.
        return replace(owned, cordoned=False)
    return owned


def _note_recovered_gates(stored: NodeRecord, new: NodeRecord, plan: Plan) -> None:
    """Add to the plan the gates whose NoExecute taint held a slot and now comes off the node."""
    for name, gate in stored.gates.items():
        if gate.is_disruptive and not new.empties(name):
            plan.recovered.append(name)


def _plan_problem_drains(evictor: Evictor, steps: Mapping[str, ProblemStep], record: NodeRecord) -> NodeRecord:
    """Plan the evictions of each problem that drains the node. Return the record with each drain's new state."""
    problems = {name: evictor.drain(steps[name], problem) for name, problem in record.problems.items()}
    return replace(record, problems=problems)


def _with_retry_and_installation(record: NodeRecord, override: Override | None, installation: str) -> NodeRecord:
    """Return the record, marked with the `retry` override that was acted on and with the installation's name."""
    retried = override.at if override and override.verb == "retry" else None
    record = replace(record, installation="", retried=retried)
    if record == BLANK:
        return record  # a blank record stays unnamed, so that the annotation is removed from the node
    return replace(record, installation=installation)


def _skip_if_managed_elsewhere(stored: NodeRecord, rules: ActivePolicy, memory: Memory, plan: Plan) -> bool:
    """Add a skip and return True if a newer taintwise, another installation or another process manages the node."""
    if stored.version > RECORD_VERSION:
        plan.skip("taintwise", ReasonCode.LATER_RECORD(), alarm="UnknownRecord")
    elif not plan.due_or_requeue(owned_by_other_until(stored, rules)):
        plan.skip("taintwise", ReasonCode.OTHER_INSTALLATION(stored.installation), alarm="OtherInstallation")
    elif not rules.mode.is_dry_run and not plan.due_or_requeue(memory.other_writers.left_alone_until(plan.node.name)):
        plan.skip("taintwise", ReasonCode.OTHER_WRITER(), alarm="OtherInstallation")
    return bool(plan.skips)


def _note_override(plan: Plan) -> Override | None:
    """Note in the plan that the node's override is in force or has ended. Return the override if it is in force."""
    override = override_of(plan.node)
    if override is None:
        return None
    if plan.due_or_requeue(override.until):
        plan.notice(OVERRIDE_RULE, override.ended())
        return None
    plan.skip(OVERRIDE_RULE, ReasonCode.OVERRIDDEN(override))
    return override


def _with_slot(stored: NodeRecord, new: NodeRecord, memory: Memory, plan: Plan) -> NodeRecord:
    """Return the new record with what the limits need to know about the node.

    The node keeps its slot until the pods that it lost are replaced. It counts against the hourly limit for an hour
    after it was disrupted.
    """
    name = plan.node.name
    pending = [*still_pending(memory, plan), *plan.evictions, *plan.expected]
    for eviction in pending:
        plan.requeue(eviction.deadline)
    waiting = still_awaited(stored.awaited, memory, plan)
    awaited = next_awaited(stored.awaited, waiting, pending, memory, plan)

    disrupted_at = plan.now if plan.starts else memory.disruptions.started(name)
    if disrupted_at is not None and plan.due_or_requeue(disrupted_at + HOUR):
        disrupted_at = None
    tainted_at = plan.now if plan.starts else stored.tainted_at
    if tainted_at is not None and plan.due_or_requeue(tainted_at + HOUR):
        tainted_at = None
    new = replace(new, awaited=awaited, disrupted_at=disrupted_at, tainted_at=tainted_at, claimed_until=None)
    return memory.disruptions.with_copies(new, plan)


def is_still_wanted(
    state: ClusterState, rules: ActivePolicy, memory: Memory, eviction: PendingEviction, now: float
) -> bool:
    """Decide whether a planned eviction should still be sent.

    An eviction can wait a long time for the client's rate limit, so this is asked just before the request goes out.
    """
    node = state.nodes.get(eviction.pod.node)
    pod = state.pods.by_key.get(eviction.pod.key)
    if node is None or pod is None or pod.terminating or pod.is_finished:
        return False
    if (pod.uid, pod.template, pod.annotations) != (eviction.pod.uid, eviction.pod.template, eviction.pod.annotations):
        return False

    # The checks below need a plan to write to. This plan is thrown away.
    plan = Plan(node, now, memory.seen.get(node.name))
    check = DisruptionCheck(state, rules, memory, plan, _note_override(plan))
    if check.refusal(is_limited=eviction.is_limited):
        return False
    if eviction.others_needed and memory.expectations.serving(eviction.owner) < eviction.others_needed:
        return False

    if request := rules.mode.drain:
        has_destination = reserved_node_is_usable(state, rules, eviction.reserved, pod)
        # Another drain may have taken the node over, or `--undo` may have removed the record.
        is_own_node = drain_record_of(node).started == request.started
        return request.phase == "drain" and is_own_node and node.unschedulable and has_destination
    if after_planned_eviction(state, memory.expectations, eviction).endangers_job:
        return False
    if eviction.action.rule == EVICT_RULE:
        return _evict_rule_still_wants(state, rules, memory, eviction, pod, plan)
    steps = problem_steps(rules, record_of(node), check, plan)
    draining_rules = [problem_rule(name) for name, step in steps.items() if step.drains]
    return eviction.action.rule in draining_rules


def _evict_rule_still_wants(
    state: ClusterState, rules: ActivePolicy, memory: Memory, eviction: PendingEviction, pod: Pod, plan: Plan
) -> bool:
    """Decide whether the policy's `evict` section still wants the pod gone, and still allows the eviction."""
    evict = rules.evict
    if not evict:
        return False
    violations = untolerated_by(pod, taints_to_evict_for(evict, plan.node, rules.classes))
    if not any(violation.taint == eviction.cause for violation in violations):
        return False
    if detachment_of(pod):
        return True  # the replacement is running already
    if evict.max_per_owner and pod.ready:
        unavailable = memory.expectations.unavailable(eviction.owner, plan.now)
        if unavailable > evict.max_per_owner:
            return False
    return not evict.require_fit or destination_still_suitable(state, rules, memory, eviction, plan.now)
