"""Find the mistakes in a policy that need no cluster to see: rules that undo each other's work, or are dangerous."""

from collections.abc import Iterator
from itertools import combinations, product

from msgspec import Struct

from taintwise.model.nodes import Node
from taintwise.model.origins import FieldPath
from taintwise.model.policy import Policy
from taintwise.model.policy_nodes import Gate, NodeRule, Problem
from taintwise.model.taints import NO_SCHEDULE
from taintwise.model.workloads import Role
from taintwise.reconcile.eviction.descheduler import profile_taints
from taintwise.reconcile.gates.safety import without_no_execute
from taintwise.reconcile.node_record import same_key_and_effect
from taintwise.scheduling import node_states as states
from taintwise.scheduling.lifecycle import OUT_OF_SERVICE_KEY
from taintwise.scheduling.tolerations import tolerates
from taintwise.state.taint_classes import is_listed

_CONTROL_PLANE_TAINTS = (
    *states.PRESSURES,
    *states.BOOTING,
    states.CORDONED,
    states.NOT_READY_EVICTS,
    states.UNREACHABLE,
    states.UNREACHABLE_EVICTS,
)

INJECTS_CORDON_TOLERATION = (
    "`inject` adds the cordon toleration to pods that may not be node agents, so these pods can be scheduled back "
    "onto a node that is being drained."
)


class Conflict(Struct, frozen=True):
    """One mistake in a policy: where it is, what goes wrong, and how to fix it."""

    entry: FieldPath  # such as ("gates", 0)
    message: str
    hint: str
    cause: str  # a short name that a baseline stores, so do not change its wording


def may_share_a_node(rule: NodeRule, other: NodeRule) -> bool:
    """Decide whether some node could match the nodeSelectors of both rules. If that is unknown, return True."""
    requirements = (rule.node_selector & other.node_selector).requirements
    for key in {requirement.key for requirement in requirements}:
        for_key = [requirement for requirement in requirements if requirement.key == key]
        if any(requirement.operator in ("Gt", "Lt") for requirement in for_key):
            continue  # numeric ranges are not compared
        # Only these cases differ: the label is absent, has a listed value, or has any other value.
        label_values: set[str | None] = {None, "any other value"}
        for requirement in for_key:
            label_values.update(requirement.values)
        for value in label_values:
            if all(requirement.accepts(value) for requirement in for_key):
                break
        else:
            return False
    return True


def conflicts(policy: Policy) -> Iterator[Conflict]:
    """Yield the policy's mistakes: first in single rules, then between two rules, then between a gate and `evict`."""
    rules: list[tuple[FieldPath, Gate | Problem]] = [
        (("gates", index), gate) for index, gate in enumerate(policy.gates)
    ]
    rules += [(("problems", index), problem) for index, problem in enumerate(policy.problems)]
    for entry, rule in rules:
        if any(same_key_and_effect(rule.taint, managed) for managed in _CONTROL_PLANE_TAINTS):
            message = f"The control plane adds and removes {rule.taint} itself, and would undo {_name(rule)}."
            yield Conflict(entry, message, "Use a different taint key for this rule.", f"managed taint {rule.taint}")
        if rule.taint.key == OUT_OF_SERVICE_KEY:
            message = (
                f"{OUT_OF_SERVICE_KEY} tells Kubernetes that a node is powered off, but {_name(rule)} cannot know "
                "that. If the node still runs, two pods may write to the same volume."
            )
            hint = "Use a different taint key. Only a tool that powers the node off (fencing) should add this taint."
            yield Conflict(entry, message, hint, "out-of-service taint")
    for (_, first), (entry, second) in combinations(rules, 2):
        if may_share_a_node(first, second):
            yield from _between(first, second, entry)
    yield from _with_evict(policy)


def cordon_tolerating_injections(policy: Policy) -> Iterator[int]:
    """Yield the index of each `inject` entry that lets pods other than agents onto cordoned nodes."""
    for position, entry in enumerate(policy.inject):
        is_for_agents = entry.match.role is Role.AGENT or (entry.match.kind or "").lower() == "daemonset"
        if tolerates(entry.tolerations, states.CORDONED) and not is_for_agents:
            yield position


def _name(rule: Gate | Problem) -> str:
    """Return the rule as messages name it, for example "gate cni"."""
    return f"{'gate' if isinstance(rule, Gate) else 'problem'} {rule.name}"


def _between(first: Gate | Problem, second: Gate | Problem, entry: FieldPath) -> Iterator[Conflict]:
    """Yield the conflicts between two rules that can match one node. If one is a gate, it must be `first`."""
    # Problems can share a taint, which stays until the last has cleared. A gate adopts every taint with its key.
    differ_in_value = same_key_and_effect(first.taint, second.taint) and first.taint != second.taint
    if first.taint.key == second.taint.key and (isinstance(first, Gate) or differ_in_value):
        message = f"Both {_name(first)} and {_name(second)} write the taint key {first.taint.key} on the same nodes."
        hint = "Give each rule its own taint key, or use nodeSelectors that do not overlap."
        yield Conflict(entry, message, hint, f"taint key {first.taint.key} shared with {_name(first)}")
    if isinstance(first, Gate) and isinstance(second, Problem):
        for test, trigger in product(first.conditions, second.when):
            if (test.type, test.status) == (trigger.type, trigger.status):
                message = (
                    f"Gate {first.name} waits for {test.type} to be {test.status}, but {_name(second)} "
                    "treats that status as a fault. So the node is always tainted."
                )
                cause = f"condition {test.type} shared with {_name(first)}"
                yield Conflict(entry, message, "Correct the status in the gate or in the problem.", cause)


def _with_evict(policy: Policy) -> Iterator[Conflict]:
    """Yield a conflict for each gate whose taint would make `evict` remove pods."""
    evict = policy.evict
    if not evict:
        return
    for gate in policy.gates:
        taint = without_no_execute(gate.taint)
        by_name = taint.effect == NO_SCHEDULE and is_listed(taint, evict.taints)
        by_profile = any(profile_taints(profile, Node(name="", taints=(taint,))) for profile in evict.profiles)
        if (by_name or by_profile) and may_share_a_node(gate, evict):
            message = f"`evict` acts on the taint of gate {gate.name}, so pods are evicted whenever the gate closes."
            how = f"Remove {taint.key} from evict.taints" if by_name else f"Add {taint.key} to excludedTaints"
            hint = f"{how}. To evict pods from a node whose gate stays closed, use a NoExecute gate with evictAfter."
            yield Conflict(("evict",), message, hint, f"taint of gate {gate.name}")


def warnings(policy: Policy) -> Iterator[str]:
    """Yield the policy's mistakes as text. The controller logs them, and runs the policy anyway."""
    for conflict in conflicts(policy):
        yield f"{conflict.message} {conflict.hint}"
    for position in cordon_tolerating_injections(policy):
        yield f"inject[{position}]: {INJECTS_CORDON_TOLERATION}"
