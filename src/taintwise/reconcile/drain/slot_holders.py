"""Name the nodes that hold the slots which a drain is waiting for, and say why each node holds its slot.

A *slot* is one place among the nodes that the policy's limits allow to be disrupted at the same time.
"""

from taintwise.model.text import join_words
from taintwise.reconcile.drain.request import DrainRequest, drain_record_of
from taintwise.reconcile.memory import Memory
from taintwise.reconcile.node_record import gate_rule, problem_rule, record_of
from taintwise.reconcile.plan import Plan
from taintwise.reconcile.reasons import Reason, ReasonCode
from taintwise.state.cluster import ClusterState


def with_slot_holders(
    refusal: Reason, state: ClusterState, memory: Memory, plan: Plan, request: DrainRequest
) -> Reason:
    """Add the names of the nodes that use up the limit to `refusal`, the reason why the drain has to wait.

    This applies to the cluster's and the pool's limit on disrupted nodes. Any other reason is returned unchanged.
    """
    if refusal.code not in (ReasonCode.LIMIT, ReasonCode.POOL_LIMIT):
        return refusal
    disruptions, own_name = memory.disruptions, plan.node.name
    holders = []
    for name in sorted(disruptions.disrupted(plan.now) - {own_name}):
        own_pool = disruptions.pools[own_name]
        if refusal.code is ReasonCode.LIMIT or disruptions.pools.get(name, own_pool) == own_pool:
            holders.append(f"node {name} ({_why_held(state, name, request)})")
    return ReasonCode.SLOTS_HELD(refusal, join_words(holders)) if holders else refusal


def _why_held(state: ClusterState, name: str, request: DrainRequest) -> str:
    """Return a phrase that says why the node counts against the disruption limits, such as "this drain"."""
    node = state.nodes.get(name)
    if node is None:
        return "deleted, and its pods are not replaced yet"
    record = record_of(node)
    rules = [problem_rule(rule) for rule, problem in record.problems.items() if not problem.quarantined]
    rules += [gate_rule(rule) for rule, gate in record.gates.items() if gate.is_disruptive]
    if rules:
        return join_words(rules)
    if record.awaited:
        return f"waiting for a replacement pod of {join_words(awaited.owner.title for awaited in record.awaited)}"
    drain = drain_record_of(node)
    if name in request.nodes:
        return "this drain"
    return f"a drain by {drain.author}" if drain.user or drain.reason else "another drain"
