"""The output of `status` and `override`, as text and as JSON."""

from collections import Counter
from collections.abc import Iterable, Iterator

import msgspec

from taintwise.commands.common.json_document import json_document
from taintwise.commands.common.stuck_pods_report import stuck_pod_fields, stuck_pod_lines
from taintwise.commands.common.terminal import Style, caveat_lines, paragraphs
from taintwise.commands.status.remedies import remedy_for
from taintwise.commands.status.result import HeldNode, Status
from taintwise.kube.status_lease import lease_of
from taintwise.model.controller_status import LimitsUse, LimitUse
from taintwise.model.policy import Policy
from taintwise.model.text import join_words, named, plural, sentence
from taintwise.model.units import Duration, timestamp
from taintwise.reconcile.overrides import Override, OverrideChange
from taintwise.reconcile.reasons import ReasonCode

_MAX_ROWS_SHOWN = 20
_NO_LIVE_REPORT = "The list below comes from the nodes' annotations, so it does not show what each node is waiting for."
_OVERRIDE_EFFECTS = {
    "hold": "No new pods are scheduled on the node, taintwise's taints stay, and taintwise evicts no pod from the node",
    "open": "The controller removes its own taints and cordon, even if the node is not ready",
    "retry": "A failed drain starts again, and eviction backoffs are reset",
    "pause": (
        "The controller acts on no new node problem, evicts no pod and adds no NoExecute taint. "
        "Readiness gates still open"
    ),
}


def status_text(status: Status, style: Style) -> str:
    """Return the status for a terminal: the controller, its limits, and then the nodes."""
    # Nodes with an alarm come first, and then nodes with an override.
    rows = sorted(status.nodes, key=lambda row: (not _has_alarm(row), row.override is None))
    shown_rows = rows if style.verbose else rows[:_MAX_ROWS_SHOWN]

    blocks: list[Iterable[str]] = [[*_controller_lines(status, style), *_policy_lines(status, style)]]
    if status.report.limits:
        blocks.append(_limits_lines(status.report.limits, style))
    advised: set[tuple[str, str, str]] = set()
    for row in shown_rows:
        blocks.append(list(_node_lines(row, status.now, advised, style)))
    if len(shown_rows) < len(rows):
        blocks.append([f"... and {len(rows) - len(shown_rows):,} more. Name a node, or add -v to see all."])
    blocks.append([style.wrap(_free_node_text(node, taints)) for node, taints in status.free.items()])
    blocks.append(stuck_pod_lines(status.stuck_pods, style))
    blocks.append(caveat_lines(status, style))
    if rows or not status.free:
        blocks.append([style.paint(_summary(status), "bold")])
    return paragraphs(*blocks, style=style)


def _has_alarm(row: HeldNode) -> bool:
    """Return whether the node waits for something that needs a person's attention."""
    return any(wait.alarm for wait in row.waits)


def _state_word(state: str) -> str:
    """Return a node's state as the text report words it. The JSON value for a closed gate is `shut`."""
    return "closed" if state == "shut" else state


def _rounded_duration(seconds: float) -> str:
    """Return a duration such as `45s`. From ten minutes on, it is rounded to whole minutes."""
    seconds = max(seconds, 0)
    if seconds < 600:
        return str(Duration(round(seconds)))
    return str(Duration(round(seconds / 60) * 60))


def _controller_lines(status: Status, style: Style) -> Iterator[str]:
    """Yield which controller leads, or what is known if none is alive."""
    if status.leader:
        leader = status.leader
        if status.report.host and not leader.startswith(status.report.host):
            leader += f" on {status.report.host}"
        yield f"{style.paint(f'Installation {status.installation}', 'bold')}: {style.paint(f'led by {leader}')}"
        if status.report.stale:
            stale_kinds = join_words(status.report.stale)
            yield style.wrap(f"The controller makes no decisions, because it cannot watch {stale_kinds}.", "   ! ")
        return
    if status.is_hidden:
        yield style.paint("taintwise cannot tell whether a controller is alive.", "yellow")
    elif status.installation:
        seen = (
            f" The controller last reported {_rounded_duration(status.now - status.renewed)} ago."
            if status.renewed
            else ""
        )
        yield style.paint(f"No controller is alive in installation {status.installation}.", "red") + seen
        yield style.wrap(
            "Readiness gates stay closed, and overrides have no effect. Check the controller's pods and their logs.",
            "   = ",
        )
        namespace, name = lease_of(status.installation)
        command = f"kubectl -n {namespace} delete lease {name}"
        yield style.wrap(f"If you have uninstalled the controller, delete its status Lease: {command}", "   = ")
    else:
        yield style.paint("No controller is alive.", "red")
        yield style.wrap(
            "The cluster has no status Lease. A controller in dry run, or of taintwise version 0.1.0, "
            "does not publish that Lease.",
            "   = ",
        )
    if status.nodes:
        yield style.wrap(_NO_LIVE_REPORT, "   = ")


def _policy_lines(status: Status, style: Style) -> Iterator[str]:
    """Yield the rules in force, the conditions of each Policy object, and any pause."""
    if status.policy:
        yield style.wrap(f"Rules: {join_words(_rule_names(status.policy), most=12) or 'none'}", "   = ")
        if status.policy.paused:
            yield style.wrap("The controller is paused, because the policy has paused: true.", "   ! ")
    for policy in status.report.policies:
        problems = []
        for condition in policy.conditions:
            if condition.status != "True":
                detail = f": {condition.message}" if condition.message else ""
                problems.append(f"not {condition.type}{detail}")
        if problems:
            yield style.wrap(f"Policy {policy.name}: {'; '.join(problems)}", "   ! ")
        else:
            conditions = join_words(condition.type for condition in policy.conditions)
            yield style.wrap(f"Policy {policy.name}: {conditions}", "   = ")
    if status.pause:
        pause = _override_with_time_left(status.pause, status.now)
        if status.leader and status.report.paused_at != status.pause.at:
            pause += ". The controller has not confirmed the override yet"
        yield style.wrap(f"The whole cluster is under an override: {pause}.", "   ! ")


def _rule_names(policy: Policy) -> list[str]:
    """Return the names of the policy's rules, such as `gate/cni` or `evict (dry run)`."""

    def marked(name: str, is_dry_run: bool) -> str:
        """Return the rule's name, with "(dry run)" added if the rule has `dryRun`."""
        return f"{name} (dry run)" if is_dry_run else name

    names = [marked(f"gate/{gate.name}", gate.dry_run) for gate in policy.gates]
    names += [marked(f"problem/{problem.name}", problem.dry_run) for problem in policy.problems]
    if policy.evict:
        names.append(marked("evict", policy.evict.dry_run))
    if policy.inject:
        names.append("inject")
    if policy.restrict:
        names.append("restrict")
    return names


def _override_with_time_left(override: Override, now: float) -> str:
    return f"{override}, for another {_rounded_duration(override.until - now)}"


def _limits_lines(limits: LimitsUse, style: Style) -> Iterator[str]:
    """Yield the lines that show how much of each disruption limit is in use."""
    yield style.paint("Limits", "bold")
    yield style.wrap(f"Nodes disrupted now: {_usage_text(limits.disrupted)}", "   = ")
    for pool, use in limits.pools.items():
        if use.used >= use.allowed and use != limits.disrupted:
            yield style.wrap(f"In pool {pool}: {_usage_text(use)}", "   = ")
    yield style.wrap(f"Nodes disrupted in the last hour: {_usage_text(limits.per_hour)}", "   = ")
    if limits.quarantined.allowed or limits.quarantined.used:
        yield style.wrap(f"Nodes quarantined (tainted, but not drained): {_usage_text(limits.quarantined)}", "   = ")
    if limits.next_window:
        yield style.wrap(f"No maintenance window is open until {limits.next_window}.", "   = ")


def _usage_text(use: LimitUse) -> str:
    """Return text such as `2 of 3 allowed (node-a, node-b)`."""
    text = f"{use.used:,} of {use.allowed:,} allowed"
    names = ", ".join(use.nodes)
    if len(use.nodes) < use.used:
        names += ", ..."
    return f"{text} ({names})" if names else text


def _node_lines(row: HeldNode, now: float, advised: set[tuple[str, str, str]], style: Style) -> Iterator[str]:
    """Yield the lines about one node and rule. A remedy is given only once, and is then added to `advised`."""
    state = style.paint(_state_word(row.state), "red" if _has_alarm(row) else "yellow")
    age = "" if row.since is None else f" for {_rounded_duration(now - row.since)}"
    yield f"{style.paint(row.node, 'bold')} {style.paint(row.rule)}: {state}{age}"
    if row.override:
        yield style.wrap(f"Override: {_override_with_time_left(row.override, now)}.", "   ! ")
    for wait in row.waits:
        if row.override and wait.code == ReasonCode.OVERRIDDEN.name:
            continue  # the line above already says so
        yield style.wrap(f"{wait.alarm}: {wait}" if wait.alarm else sentence(str(wait)), "   = ")
        kind_of_wait = (row.rule, wait.code, wait.cause)
        remedy = remedy_for(wait, row.node)
        if remedy and kind_of_wait not in advised:
            advised.add(kind_of_wait)
            yield style.wrap(remedy, "     -> ")


def _free_node_text(node: str, taints: tuple[str, ...]) -> str:
    """Return the line for a node that no rule acts on, with a hint if the node has taints anyway."""
    hint = ""
    if taints:
        hint = f" Someone else has set {named('taint', taints)}. For details, run: taintwise explain node/{node}"
    return f"taintwise is not acting on node {node}. No gate is closed, and no problem or override applies.{hint}"


def _summary(status: Status) -> str:
    """Return the closing line, which counts the nodes in each state."""
    if not status.nodes:
        return "taintwise is not acting on any node."
    # A node that two rules hold in the same state counts once.
    node_states = {(row.node, row.state) for row in status.nodes}
    states = Counter(state for _, state in node_states)
    tally = ", ".join(f"{count:,} {_state_word(state)}" for state, count in sorted(states.items()))
    node_count = len({row.node for row in status.nodes})
    overlap = " A node can be in several of these states." if len(node_states) > node_count else ""
    return f"{plural(node_count, 'node')}: {tally}.{overlap}"


def override_text(change: OverrideChange, style: Style) -> str:
    """Return one line that says what `override` stored or cleared."""
    subject = f"node/{change.node}" if change.node else f"installation {change.installation}"
    if change.new is None:
        description = f"cleared the override {change.old}" if change.old else "there is no override to clear"
        if change.node and change.old and change.old.verb == "open":
            description += ". The policy applies again, so a gate may close until its agents are ready and stable"
    else:
        description = f"{change.new.verb} until {timestamp(change.new.until)}. {_OVERRIDE_EFFECTS[change.new.verb]}"
        if change.old:
            description += f". This replaces the override {change.old}"
    return style.wrap(f"{subject}: {description}.") + "\n"


def _timestamp_or_none(moment: float | None) -> str | None:
    return None if moment is None else timestamp(moment)


def status_json(status: Status) -> str:
    """Return the status as JSON."""
    report = status.report
    body = {
        "installation": status.installation or None,
        "leader": status.leader or None,
        "leaderHost": report.host or None,
        "lastSeen": _timestamp_or_none(status.renewed),
        "brokenWatches": report.stale,
        "paused": status.pause is not None or bool(status.policy and status.policy.paused),
        "override": _override_fields(status.pause),
        "policies": [
            {"name": policy.name, "conditions": list(map(msgspec.structs.asdict, policy.conditions))}
            for policy in report.policies
        ],
        "limits": _limits_fields(report.limits) if report.limits else None,
        "nodes": [_node_fields(row) for row in status.nodes],
        "stuckPods": [stuck_pod_fields(stuck) for stuck in status.stuck_pods],
    }
    return json_document(body, status.assumptions)


def overrides_json(changes: Iterable[OverrideChange]) -> str:
    """Return what `override` stored or cleared, as JSON."""
    listed = [
        {
            "node": change.node or None,
            "installation": change.installation or None,
            "override": _override_fields(change.new),
            "replaced": _override_fields(change.old),
        }
        for change in changes
    ]
    return json_document({"overrides": listed}, ())


def _node_fields(held: HeldNode) -> dict[str, object]:
    """Return the JSON object for one node that a rule holds."""
    return {
        "node": held.node,
        "rule": held.rule,
        "state": held.state,
        "since": _timestamp_or_none(held.since),
        "waitingFor": "; ".join(map(str, held.waits)) or None,
        "reasons": [
            {
                "code": wait.code,
                "cause": wait.cause or None,
                "message": wait.message,
                "pods": wait.pods,
                "alarm": wait.alarm or None,
                "remedy": remedy_for(wait, held.node) or None,
            }
            for wait in held.waits
        ],
        "override": _override_fields(held.override),
    }


def _override_fields(override: Override | None) -> dict[str, object] | None:
    """Return the JSON object for an override, or None if there is no override."""
    if override is None:
        return None
    times = {"since": _timestamp_or_none(override.at), "until": _timestamp_or_none(override.until)}
    return {"verb": override.verb, "reason": override.reason or None, "by": override.by or None, **times}


def _limits_fields(limits: LimitsUse) -> dict[str, object]:
    """Return the JSON object that shows the use of each disruption limit."""
    return {
        "maxDisruptedNodes": _use_fields(limits.disrupted),
        "maxDisruptedNodesPerHour": _use_fields(limits.per_hour),
        "maxQuarantinedNodes": _use_fields(limits.quarantined),
        "pools": [{"pool": pool, **_use_fields(use)} for pool, use in limits.pools.items()],
        "nextWindow": limits.next_window or None,
    }


def _use_fields(use: LimitUse) -> dict[str, object]:
    return {"used": use.used, "allowed": use.allowed, "nodes": use.nodes}
