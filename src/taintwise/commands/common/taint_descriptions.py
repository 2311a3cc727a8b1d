"""Explains what a taint means, who sets it and who removes it."""

from typing import NamedTuple

from taintwise.catalog.taints import TaintClass, known_taint
from taintwise.model.nodes import Node
from taintwise.model.policy_nodes import Gate, Problem
from taintwise.model.taints import Taint
from taintwise.model.text import join_words, named
from taintwise.reconcile.gates.safety import without_no_execute
from taintwise.reconcile.node_record import is_ignored, record_of
from taintwise.reconcile.overrides import OVERRIDE_RULE, override_of
from taintwise.scheduling.lifecycle import condition_status
from taintwise.state.cluster import ClusterState


class TaintDescription(NamedTuple):
    """Three phrases about a taint, for use in a message."""

    meaning: str
    set_by: str
    removed_by: str


def _is_set_by_rule(rule: Gate | Problem, taint: Taint, node: Node | None) -> bool:
    """Return whether this gate or problem of the policy is the source of the taint.

    The record that the controller keeps on the node decides. Without a record, the rule must apply to the node now.
    """
    is_gate = isinstance(rule, Gate)
    has_taint = rule.taint.key == taint.key if is_gate else taint in (rule.taint, without_no_execute(rule.taint))
    if node is None:
        return has_taint
    record = record_of(node)
    entry = (record.gates if is_gate else record.problems).get(rule.name)
    if entry or taint in record.owners:
        return entry is not None and taint in entry.taints
    holds = isinstance(rule, Gate) or any(
        condition_status(node, condition.type) == condition.status for condition in rule.when
    )
    return has_taint and holds and not rule.dry_run and rule.node_selector.matches(node.labels) and not is_ignored(node)


def describe_taint(state: ClusterState, taint: Taint, node: Node | None = None) -> TaintDescription:
    """Return what a taint means, who sets it and who removes it.

    The first source that knows the taint is used: the policy, the controller's record on `node`, the catalog of
    well-known taints, and then the pool definitions.
    """
    for gate in state.policy.gates:
        if _is_set_by_rule(gate, taint, node):
            return _describe_gate(gate)
    if problems := [problem for problem in state.policy.problems if _is_set_by_rule(problem, taint, node)]:
        return _describe_problems(problems)
    if node and (rule := record_of(node).owners.get(taint)):
        if rule == OVERRIDE_RULE:
            remover = "taintwise override clear, or the end of the override"
            return TaintDescription(f"an override: {override_of(node)}", "taintwise override", remover)
        return TaintDescription(
            f"{rule.replace('/', ' ', 1)}, which is not in this policy", "taintwise run", "taintwise run"
        )
    if known := known_taint(taint.key):
        return TaintDescription(known.meaning, known.set_by, known.removed_by)
    pools = [pool.name for pool in state.cluster.pools if taint in pool.taints + pool.startup_taints]
    setter = f"the configuration of {named('pool', pools)}" if pools else "an unknown user or program"
    is_gate_key = any(gate.taint.key == taint.key for gate in state.policy.gates)
    if state.classes.of(taint) is TaintClass.STARTUP and not is_gate_key:
        return TaintDescription("the node is still starting", setter, "an agent on the node")
    return TaintDescription(
        "the node is probably reserved for some pods (this is not a well-known taint)", setter, "whoever set it"
    )


def _describe_gate(gate: Gate) -> TaintDescription:
    """Describe a readiness gate's taint: what the node waits for, and who removes the taint."""
    requirements = [f"{name} is ready" for name in gate.daemon_sets]
    conditions = [f"{condition.type} is {condition.status}" for condition in gate.conditions]
    if conditions and gate.condition_policy == "anyOf":
        requirements.append(" or ".join(conditions))
    else:
        requirements += conditions
    remover = f"taintwise run, once {join_words(requirements) or 'the node is Ready'}"
    return TaintDescription(f"gate {gate.name} has not opened", "taintwise run, or the pool's configuration", remover)


def _describe_problems(problems: list[Problem]) -> TaintDescription:
    """Describe a taint that the policy's `problems` rules add."""
    meanings = []
    for problem in problems:
        conditions = [f"{condition.type} is {condition.status}" for condition in problem.when]
        meanings.append(f"problem {problem.name}: {join_words(conditions, 'or')}")
    return TaintDescription("; ".join(meanings), "taintwise run", "taintwise run, when the problem ends")
