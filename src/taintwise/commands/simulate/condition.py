"""Simulates `condition`: a node reports a condition, and the policy's `problems` react to it.

A matching problem acts even if it has `dryRun`, so that a user can rehearse the problem before turning it on.
"""

from collections.abc import Iterator

from msgspec.structs import replace

from taintwise.commands.simulate.events import Event, EventKind
from taintwise.commands.simulate.node_failure import NodeFailure
from taintwise.commands.simulate.simulated_cluster import SimulatedCluster
from taintwise.model.errors import InputError, did_you_mean
from taintwise.model.findings import Assumption, AssumptionKind
from taintwise.model.policy import Policy
from taintwise.model.policy_nodes import Problem
from taintwise.model.text import join_words, named
from taintwise.reconcile.node_record import is_ignored
from taintwise.scheduling import lifecycle
from taintwise.state.cluster import ClusterState


def enable_triggered_problems(state: ClusterState, event: Event) -> Event:
    """Turn off `dryRun`, in the state's policy, for the problems that the event triggers.

    Returns the event with its condition status filled in. Other kinds of event are returned unchanged.
    """
    if event.kind is not EventKind.CONDITION:
        return event
    event = _with_status(event, state.policy)
    notes = tuple(_disable_dry_run(state, event))
    state.change_settings(assumptions=(*state.cluster.assumptions, *notes))
    return event


def _with_status(event: Event, policy: Policy) -> Event:
    """Return the event with a status. The default is the status that the policy's problems look for, or "True".

    Raise InputError for Ready=True, which is a healthy node.
    """
    policy_statuses = set()
    for problem in policy.problems:
        policy_statuses |= {test.status for test in problem.when if test.type == event.condition}
    if event.status:
        status = event.status
    elif not policy_statuses or "True" in policy_statuses:
        status = "True"
    else:
        status = min(policy_statuses)
    if (event.condition, status) == ("Ready", "True"):
        raise InputError("Ready=True means that the node is healthy: use Ready=False or Ready=Unknown")
    return replace(event, status=status)


def _is_triggered(problem: Problem, event: Event) -> bool:
    """Return whether the event's condition and status match one of the problem's `when` entries."""
    return any((test.type, test.status) == (event.condition, event.status) for test in problem.when)


def _disable_dry_run(state: ClusterState, event: Event) -> Iterator[Assumption]:
    """Turn off `dryRun` for the triggered problems. Yield a notice about that, or that no problem matches."""
    policy = state.policy
    triggered = [problem for problem in policy.problems if _is_triggered(problem, event)]
    if dry_run_names := [problem.name for problem in triggered if problem.dry_run]:
        problems = tuple(
            replace(problem, dry_run=False) if problem in triggered else problem for problem in policy.problems
        )
        state.change_settings(policy=replace(policy, problems=problems))
        yield Assumption(
            AssumptionKind.REHEARSED_RULE,
            f"The simulation ignores dryRun for the policy's {named('problem', dry_run_names)}.",
        )
    if not triggered:
        known = set()
        for problem in policy.problems:
            known |= {f"{test.type}={test.status}" for test in problem.when}
        asked = f"{event.condition}={event.status}"
        hint = did_you_mean(asked, known, 1) or (f". The entries match {join_words(sorted(known))}." if known else ".")
        yield Assumption(AssumptionKind.REHEARSED_RULE, f"No entry under problems in the policy matches {asked}{hint}")


def raise_condition(cluster: SimulatedCluster, event: Event, failure: NodeFailure) -> None:
    """Set the condition on every target. A change to Ready is simulated as a node failure."""
    triggered = [problem for problem in cluster.state.policy.problems if _is_triggered(problem, event)]
    for name, node in list(cluster.nodes.items()):
        if event.condition != "Ready":
            cluster.clock.note(f"Condition {event.condition} is {event.status} on {{}}.", name)
            cluster.affect_node(lifecycle.with_conditions(node, {event.condition: event.status}))
        if triggered and (
            is_ignored(node) or not any(problem.node_selector.matches(node.labels) for problem in triggered)
        ):
            cluster.clock.note(
                "The policy's problems skip {}, because of a nodeSelector or taintwise.dev/ignore.", name
            )
    if event.condition == "Ready":
        if event.status == "Unknown":
            failure.stop_heartbeats()
        else:
            failure.report_not_ready()
