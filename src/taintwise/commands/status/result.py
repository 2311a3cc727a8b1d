"""The result of `status`: each node's record and override, joined with what the controller says the node waits for.

A node's *record* is the annotation in which the controller stores what it has done to that node. A rule *holds* a node
while the rule acts on that node, for example by keeping a taint there.
"""

from collections.abc import Mapping

from msgspec import Struct
from msgspec.structs import replace

from taintwise.commands.common.stuck_pods import StuckPod, is_unreachable
from taintwise.model.controller_status import Report, RuleReport, Wait
from taintwise.model.findings import Assumption
from taintwise.model.nodes import Node
from taintwise.model.policy import Policy
from taintwise.model.results import Result
from taintwise.model.unread import Unread
from taintwise.reconcile.drain.request import DRAIN_RULE, drain_record_of, has_drain_cordon
from taintwise.reconcile.node_record import gate_rule, problem_rule, record_of
from taintwise.reconcile.overrides import OVERRIDE_RULE, Override, override_of
from taintwise.reconcile.reasons import Reason, ReasonCode

_LIMITS_RULE = "limits"
_MAX_OWNERS_SHOWN = 5
_SYMPTOMS_OF_UNREACHABLE = ("AGENT_MISSING", "AGENT_NOT_READY", "AGENT_NOT_RESTARTED", "NODE_NOT_READY")
_STATE_BY_OVERRIDE_VERB = {"hold": "held", "open": "open", "retry": "retried", "pause": "paused"}


class HeldNode(Struct, frozen=True, kw_only=True):
    """A node and one rule that holds it. A node that two rules hold appears twice."""

    node: str
    rule: str  # such as gate/cni, problem/kernel, drain or limits
    state: str  # such as tainted, draining or quarantined
    since: float | None  # Unix time
    waits: tuple[Wait, ...] = ()
    override: Override | None = None


class Status(Result, frozen=True, kw_only=True):
    """What a deployed controller is doing at one moment."""

    now: float  # Unix time, by the API server's clock
    installation: str  # empty if no installation was found
    leader: str  # empty unless a controller is alive
    is_hidden: bool  # RBAC hides the status Lease, so it is unknown whether a controller is alive
    renewed: float | None  # when the controller last renewed its status Lease
    policy: Policy | None
    pause: Override | None  # of the whole cluster
    report: Report
    nodes: tuple[HeldNode, ...]
    free: Mapping[str, tuple[str, ...]]  # the nodes that were asked about and that no rule holds, with their taints
    stuck_pods: tuple[StuckPod, ...] = ()  # the StatefulSet pods that are stuck Terminating on a dead node
    assumptions: tuple[Assumption, ...] = ()
    unread: tuple[Unread, ...] = ()

    def says_the_same_as(self, other: "Status") -> bool:
        """Return whether the two differ only in their times, or in the reports about nodes that are not shown."""
        report = replace(self.report, nodes=other.report.nodes)
        return replace(self, now=other.now, renewed=other.renewed, report=report) == other


def unexpired_override(node: Node, now: float) -> Override | None:
    """Return the node's override, unless it has expired."""
    override = override_of(node)
    if override and now < override.until:
        return override
    return None


def held_node_rows(node: Node, reported: Mapping[str, RuleReport], now: float) -> list[HeldNode]:
    """Return a row for each rule that holds the node. `reported` is what the controller says about it, by rule."""
    states = _recorded_states(node)
    waits = {}
    for rule, rule_report in reported.items():
        states.setdefault(rule, ("waiting", rule_report.since))
        waits[rule] = rule_report.waits

    if is_unreachable(node):
        for rule in states:
            if rule.startswith(gate_rule("")):
                waits[rule] = _with_unreachable_first(waits.get(rule, ()))

    # A node counts against the limits until its evicted pods are replaced. A node with a problem counts anyway.
    record = record_of(node)
    awaited_owners = sorted({str(awaited.owner) for awaited in record.awaited if now < awaited.until})
    if awaited_owners and not record.problems:
        states[_LIMITS_RULE] = ("replacing", record.disrupted_at)
        shown_owners = awaited_owners[:_MAX_OWNERS_SHOWN]
        waits[_LIMITS_RULE] = tuple(_as_wait(ReasonCode.AWAITS_REPLACEMENT(owner)) for owner in shown_owners)

    # A running `taintwise drain` keeps moving `slot_until` into the future.
    drain = drain_record_of(node)
    drained_by = f"user {drain.author}" if drain.user else drain.author  # a name must not get a sentence's capital
    if not (drain.drained or drain.stopped) and drain.slot_until is not None and now < drain.slot_until:
        states[DRAIN_RULE] = ("draining", drain.started)
        waits[DRAIN_RULE] = (_as_wait(ReasonCode.DRAIN_RUNS(drained_by)),)
    elif has_drain_cordon(node):
        states[DRAIN_RULE] = ("drained" if drain.drained else "cordoned", drain.drained_at or drain.started)
        waits[DRAIN_RULE] = (_as_wait(ReasonCode.DRAIN_CORDON(drained_by)),)

    # An override is shown on each row of its node, so it needs its own row only if there is no other.
    override = unexpired_override(node, now)
    if override and not states:
        states[OVERRIDE_RULE] = (_STATE_BY_OVERRIDE_VERB[override.verb], override.at)
    return [
        HeldNode(node=node.name, rule=rule, state=state, since=since, waits=waits.get(rule, ()), override=override)
        for rule, (state, since) in sorted(states.items())
    ]


def _with_unreachable_first(waits: tuple[Wait, ...]) -> tuple[Wait, ...]:
    """Replace a gate's waits for agents with one wait that says that the node is unreachable, and put that wait first.

    On an unreachable node every agent looks unready, whether or not the agent is at fault.
    """
    symptoms = [wait for wait in waits if wait.code in _SYMPTOMS_OF_UNREACHABLE]
    unreachable = Wait(
        code=ReasonCode.NODE_NOT_READY.name,
        message=(
            "the node is unreachable: its kubelet has stopped reporting, "
            "so no DaemonSet pod on the node can become Ready"
        ),
        alarm=max((wait.alarm for wait in symptoms), default=""),
    )
    return (unreachable, *(wait for wait in waits if wait not in symptoms))


def _as_wait(reason: Reason) -> Wait:
    return Wait(code=reason.code.name, message=str(reason))


def _recorded_states(node: Node) -> dict[str, tuple[str, float | None]]:
    """Return the state of each gate and problem in the node's record, and when that state began, by rule."""
    record = record_of(node)
    states: dict[str, tuple[str, float | None]] = {}
    for name, gate in record.gates.items():
        if gate.taints:
            states[gate_rule(name)] = ("evicting" if gate.evicts else "shut", gate.shut_since)
    for name, problem in record.problems.items():
        if problem.quarantined:
            states[problem_rule(name)] = ("quarantined", problem.since)
        else:
            states[problem_rule(name)] = (problem.drain or "tainted", problem.since)
    return states
