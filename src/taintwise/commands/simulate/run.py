"""Sets up and runs simulations: one event on several nodes together, or on each node in turn."""

from collections import Counter
from collections.abc import Iterable, Sequence

from msgspec.structs import replace

from taintwise.commands.common.assumptions import assumptions_about
from taintwise.commands.common.scope import Scope
from taintwise.commands.simulate.affected_pods import track_podless_workloads, track_resident_pods
from taintwise.commands.simulate.boot import Boot
from taintwise.commands.simulate.condition import enable_triggered_problems
from taintwise.commands.simulate.events import Event, EventKind, NodeSelection
from taintwise.commands.simulate.policy_controller import control_loop
from taintwise.commands.simulate.result import NodeImpact, Outcome, PodOutcome, Ranking, Simulation
from taintwise.commands.simulate.simulated_cluster import SimulatedCluster
from taintwise.commands.simulate.simulator import Simulator
from taintwise.commands.simulate.stranded import record_stranded_pods
from taintwise.commands.simulate.taint import matching_taints
from taintwise.commands.simulate.targets import ANY_NODE, Target, chosen_targets
from taintwise.commands.simulate.tracked_pod import TrackedPod
from taintwise.model.errors import InputError, did_you_mean
from taintwise.model.findings import Assumption, AssumptionKind
from taintwise.model.text import plural
from taintwise.model.workloads import ObjectRef, Workload
from taintwise.reconcile.gates.safety import GateSafety
from taintwise.reconcile.loop import ControlLoop
from taintwise.state.cluster import ClusterState

_MOST_ASSUMED_PODS = 100_000
_OUTAGES = (EventKind.FAIL, EventKind.NOT_READY, EventKind.REBOOT)


def simulate_event(state: ClusterState, event: Event, selection: NodeSelection, scope: Scope, now: float) -> Simulation:
    """Simulate the event on all the selected nodes together. `now` is the Unix time at which the event starts.

    Only the workloads in `scope` are reported. Raise InputError if the input has nodes and none is selected, except for
    `boot`, which then starts the whole cluster.
    """
    if selection.is_empty and state.has_nodes and event.kind is not EventKind.BOOT:
        raise InputError(
            f"choose the nodes for {event.kind}: give node names, -l, --pool or --zone, or try every node with --each"
        )
    event = enable_triggered_problems(state, event)
    targets = _validated_targets(state, event, selection)
    names = tuple(target.node.name for target in targets)
    if event.kind is EventKind.BOOT:
        boot = Boot(state, GateSafety.in_force(state), targets, is_cold=selection.is_empty)
        workloads = [workload for workload in state.cluster.workloads if scope.includes(workload)]
        return Simulation(
            event=event,
            targets=() if selection.is_empty else names,
            pods=_outcomes_for(boot.outcomes(), workloads),
            timeline=boot.timeline(),
            assumptions=(*assumptions_about(state, workloads), *boot.assumptions),
        )

    cluster = _run_simulation(state, event, targets, state.workloads_without_pods, control_loop(state), now, selection)
    replicas = [tracked for tracked in cluster.tracked if scope.includes(tracked.workload)]
    workloads = list(dict.fromkeys(tracked.workload for tracked in replicas))
    return Simulation(
        event=event,
        targets=names,
        pods=tuple(tracked.result() for tracked in replicas),
        timeline=cluster.clock.timeline(),
        all_down=_all_down(cluster, scope),
        assumptions=(*assumptions_about(state, workloads), *cluster.assumptions),
    )


def simulate_on_each(state: ClusterState, event: Event, selection: NodeSelection, scope: Scope, now: float) -> Ranking:
    """Simulate the event on each selected node alone, and rank the nodes by the harm done."""
    event = enable_triggered_problems(state, event)
    # This runs thousands of simulations in a large cluster, so whatever they share is built once.
    workloads_without_pods = state.workloads_without_pods
    loop = control_loop(state)
    safety = GateSafety.in_force(state)
    impacts = []
    assumptions: dict[Assumption, None] = {}  # an ordered set
    included = [workload for workload in state.cluster.workloads if scope.includes(workload)]
    targets = _validated_targets(state, event, selection)
    if event.kind is not EventKind.BOOT and len(workloads_without_pods) * len(targets) > _MOST_ASSUMED_PODS:
        left_out = plural(len(workloads_without_pods), "workload")
        message = (
            f"The ranking leaves out {left_out} with no pods in the input, because there are too many to try on every "
            "node. Simulate one node to include all workloads."
        )
        assumptions[Assumption(AssumptionKind.NOT_MODELLED, message)] = None
        workloads_without_pods = []
    for target in targets:
        if event.kind is EventKind.BOOT:
            boot = Boot(state, safety, [target], is_cold=False)
            harmed = tuple(result for result in _outcomes_for(boot.outcomes(), included) if result.outcome.is_harmful)
            impacts.append(NodeImpact(node=target.node.name, harmed=harmed, outages=(), displaced=0))
            assumptions |= boot.assumptions
        else:
            cluster = _run_simulation(state, event, [target], workloads_without_pods, loop, now, NodeSelection())
            impact = _node_impact(target, [tracked for tracked in cluster.tracked if scope.includes(tracked.workload)])
            impacts.append(replace(impact, all_down=_all_down(cluster, scope)))
            assumptions |= cluster.assumptions
    impacts.sort(key=_most_harmful_first)
    return Ranking(event=event, nodes=tuple(impacts), assumptions=(*assumptions_about(state, included), *assumptions))


def _most_harmful_first(impact: NodeImpact) -> tuple[int, int, int, int, str]:
    """Return a sort key that puts the node whose event harms the most pods first.

    Ties go by workloads with all replicas evicted, then outages, then displaced pods, and then the node's name.
    """
    return -len(impact.harmed), -len(impact.all_down), -len(impact.outages), -impact.displaced, impact.node


def _all_down(cluster: SimulatedCluster, scope: Scope) -> tuple[ObjectRef, ...]:
    """Return the workloads in the scope whose replicas were all evicted at the same time."""
    return tuple(workload.ref for workload in cluster.outages if scope.includes(workload))


def _outcomes_for(outcomes: Iterable[PodOutcome], workloads: Iterable[Workload]) -> tuple[PodOutcome, ...]:
    """Return only the outcomes that belong to these workloads."""
    refs = {workload.ref for workload in workloads}
    return tuple(result for result in outcomes if result.workload in refs)


def _validated_targets(state: ClusterState, event: Event, selection: NodeSelection) -> list[Target]:
    """Return the selected targets. For `untaint`, raise InputError if no target has one of the taints."""
    targets = chosen_targets(state, selection)
    if event.kind is not EventKind.UNTAINT:
        return targets
    for pattern in event.taints:
        if not any(matching_taints(target.node, (pattern,)) for target in targets):
            existing: set[str] = set()
            for target in targets:
                existing.update(map(str, target.node.taints))
            raise InputError(
                f"none of the chosen nodes has the taint {pattern}{did_you_mean(str(pattern), sorted(existing))}"
            )
    return targets


def _run_simulation(
    state: ClusterState,
    event: Event,
    targets: Sequence[Target],
    workloads_without_pods: Iterable[Workload],
    loop: ControlLoop | None,
    now: float,
    selection: NodeSelection,
) -> SimulatedCluster:
    """Run one simulation, and return its cluster with the outcomes. The changes to `state` are undone."""
    with state.trial():
        cluster = SimulatedCluster(state, targets, round(now))
        # An autoscaler cannot add nodes in a zone that has failed.
        cluster.lost_zone = selection.zone if event.kind in _OUTAGES else ""
        _note_stand_ins(cluster)
        track_resident_pods(cluster)
        track_podless_workloads(cluster, workloads_without_pods)
        Simulator(cluster, event, state.initial.zones, loop).run()
        if event.kind in (EventKind.TAINT, EventKind.CORDON):
            # Whoever taints a whole pool means its future nodes too. A cordon never reaches a future node.
            is_whole_pool = event.kind is EventKind.TAINT and selection == NodeSelection(pool=selection.pool)
            record_stranded_pods(cluster, selection.pool if is_whole_pool else "")
    return cluster


def _note_stand_ins(cluster: SimulatedCluster) -> None:
    """Record an assumption for each target that is not a node from the input."""
    for target in cluster.targets.values():
        if target is ANY_NODE:
            cluster.assume(
                AssumptionKind.UNKNOWN_VALUE,
                "The input has no nodes. Every workload is assumed to fit on the simulated node, and other nodes are "
                "assumed to be healthy and to have room.",
            )
        elif target.pool:
            cluster.assume(
                AssumptionKind.UNKNOWN_VALUE,
                f"Pool {target.pool.name} has no nodes in the input. The simulation uses one assumed node of this "
                "pool, in a healthy zone.",
            )


def _node_impact(target: Target, replicas: list[TrackedPod]) -> NodeImpact:
    """Summarize the outcomes of one target's simulation for the ranking."""
    harmed = tuple(tracked.result() for tracked in replicas if tracked.outcome.is_harmful)
    displaced = sum(tracked.outcome in (Outcome.MOVES, Outcome.NEEDS_NEW_NODE, Outcome.UNKNOWN) for tracked in replicas)
    down_counts = Counter(
        tracked.workload for tracked in replicas if tracked.down_at is not None and not tracked.workload.is_agent
    )
    # How many replicas a platform's add-on has is not known.
    outages = [
        workload.ref
        for workload, count in down_counts.items()
        if count >= workload.replicas and not workload.managed_by
    ]
    downtimes = [tracked.downtime for tracked in replicas if tracked.workload.ref in outages]
    return NodeImpact(
        node=target.node.name,
        harmed=harmed,
        outages=tuple(outages),
        displaced=displaced,
        longest_outage=max(downtimes, default=0),
    )
