"""Rehearse a drain: run the drain's own control loop to its end on a simulated cluster.

Harm is found in two ways. The reconciler notes a risk just before each eviction, as it does in a real drain. The
simulation then shows what happens to the pod. Where both have an answer, the simulation's answer is used.
"""

from collections import defaultdict
from collections.abc import Iterable

from msgspec.structs import replace

from taintwise.commands.common.assumptions import assumptions_about
from taintwise.commands.drain.contested_room import pods_that_may_lose_room
from taintwise.commands.drain.held import remedy_for_hold
from taintwise.commands.drain.result import DrainLimits, Rehearsal
from taintwise.commands.simulate.affected_pods import track_resident_pods
from taintwise.commands.simulate.events import Event, EventKind
from taintwise.commands.simulate.result import Outcome, PodOutcome, Simulation
from taintwise.commands.simulate.simulated_cluster import SimulatedCluster
from taintwise.commands.simulate.simulator import Simulator
from taintwise.commands.simulate.targets import Target
from taintwise.commands.simulate.tracked_pod import TrackedPod
from taintwise.model.cluster import Cluster
from taintwise.model.findings import AssumptionKind
from taintwise.model.nodes import Node
from taintwise.model.origins import OriginKind
from taintwise.model.text import join_words, sentence
from taintwise.model.workloads import ObjectRef, Pod, Workload
from taintwise.reconcile.drain.request import DrainRequest, Harm, Risk, drain_record_of
from taintwise.reconcile.eviction.expectations import pod_id
from taintwise.reconcile.eviction.filters import protecting_annotation
from taintwise.reconcile.eviction.keep_available import detachment_of
from taintwise.reconcile.loop import ControlLoop
from taintwise.reconcile.memory import Memory
from taintwise.reconcile.plan import Plan
from taintwise.reconcile.reasons import Reason, ReasonCode
from taintwise.reconcile.reconciler import reconcile
from taintwise.reconcile.rules import ActivePolicy, Mode
from taintwise.scheduling.lifecycle import cordoned
from taintwise.state.after_eviction import STARTS_WITHIN
from taintwise.state.cluster import ClusterState

# For these harms, the simulation knows better than the reconciler's prediction before the eviction.
_HARMS_DECIDED_BY_SIMULATION = (Harm.PENDING, Harm.MAY_RETURN, Harm.LOST)
_LONG_WAITS = (ReasonCode.HOURLY_LIMIT, ReasonCode.OUTSIDE_WINDOW)
_REPLACEMENTS_BECOME_READY = "The replacement pods that an earlier drain started are assumed to become Ready."


def rehearse(cluster: Cluster, limits: DrainLimits, request: DrainRequest) -> Rehearsal:
    """Simulate the drain under these limits, and return its actions and its risks. No real cluster is changed."""
    resumed_cluster = _with_awaited_pods_ready(cluster, request)
    state = ClusterState(resumed_cluster)
    recorder = _PlanRecorder()
    simulated = _simulate_drain(state, limits, request, recorder)

    if resumed_cluster is not cluster:
        simulated.assume(AssumptionKind.NOT_MODELLED, _REPLACEMENTS_BECOME_READY)
    workloads_without_pods = [
        workload.ref.title for workload in state.workloads_without_pods if workload.origin.kind is not OriginKind.LIVE
    ]
    if workloads_without_pods:
        simulated.assume(
            AssumptionKind.NOT_MODELLED,
            f"The input has no pod of {join_words(workloads_without_pods)}, so those pods were not checked.",
        )

    workloads = list(dict.fromkeys(tracked.workload for tracked in simulated.tracked))
    for risk in recorder.risks.values():
        # The real drain goes by the reconciler, so its unknown counts even if the simulation said yes.
        tracked = simulated.tracked_by_key.get(risk.pod)
        if risk.harm is Harm.UNKNOWN and tracked and tracked.outcome is not Outcome.UNKNOWN:
            tracked.record_outcome(Outcome.UNKNOWN, risk.reason)
    pods = tuple(tracked.result() for tracked in simulated.tracked)
    started_first = {pod.original.key for pod in simulated.detached if pod.original}
    risks, cleared = _confirm_risks(pods, recorder.risks.values(), started_first)
    simulation = Simulation(
        event=Event(EventKind.DRAIN),
        targets=tuple(sorted(request.nodes)),
        pods=pods,
        timeline=simulated.clock.timeline(),
        all_down=tuple(dict.fromkeys(risk.workload for risk in risks if risk.harm is Harm.ALL_DOWN)),
        assumptions=(*assumptions_about(state, workloads), *simulated.assumptions),
        unread=cluster.unread,
    )
    held = {str(reason): remedy_for_hold(reason, name) for name, reason in recorder.last_wait_by_node.items() if reason}
    return Rehearsal(
        simulation=simulation,
        actions=tuple(replace(action, dry_run=True) for action in simulated.actions),
        risks=tuple(risk for risk in risks if risk.harm not in request.accepted),
        accepted=tuple(risk for risk in risks if risk.harm in request.accepted),
        held=tuple(held),
        held_remedies=tuple(held.values()),
        delays=tuple(recorder.delays),
        may_be_pending=_pods_that_may_be_pending(state, simulated, request),
        protected=_protected_pods(simulated),
        kept=_workloads_kept_available(simulated),
        cleared=frozenset((risk.workload, risk.harm) for risk in cleared),
    )


def resident_pod_ids(state: ClusterState, request: DrainRequest) -> frozenset[tuple[str, str]]:
    """Return the key and the UID of each pod that is on the request's nodes before they are cordoned."""
    pod_ids = set()
    for node_name in request.nodes:
        for pod in state.pods.on(node_name):
            pod_ids.add(pod_id(pod))
    return frozenset(pod_ids)


class _PlanRecorder:
    """Wraps the reconciler, and records the risks, delays and waits in each plan of a rehearsed drain."""

    def __init__(self) -> None:
        self.risks: dict[tuple[str, Harm], Risk] = {}  # by pod and harm
        self.delays: dict[str, None] = {}  # used as a set that keeps its order
        self.last_wait_by_node: dict[str, Reason | None] = {}  # None if the node's last plan waited for nothing

    def reconcile_and_record(
        self, state: ClusterState, rules: ActivePolicy, memory: Memory, node: Node, now: float
    ) -> Plan:
        """Return the reconciler's plan for the node, and record the plan's risks and why the node must wait."""
        plan = reconcile(state, rules, memory, node, now)
        for risk in plan.risks:
            # In a rolling upgrade a replacement may be evicted again. Its key is the original's, with plus signs.
            original = risk.pod if rules.mode.drain and rules.mode.drain.waves is None else risk.pod.rstrip("+")
            self.risks[original, risk.harm] = replace(risk, pod=original)
        # A skip without a pod holds back the whole node. A wait for a replacement ends by itself, so it is left out.
        reasons = [skip.reason for skip in plan.skips if not skip.pod and skip.reason.code is not ReasonCode.AWAITED]
        for reason in reasons:
            if reason.code in _LONG_WAITS:
                self.delays[str(reason)] = None
        self.last_wait_by_node[node.name] = reasons[0] if reasons else None
        return plan


def _simulate_drain(
    state: ClusterState, limits: DrainLimits, request: DrainRequest, recorder: _PlanRecorder
) -> SimulatedCluster:
    """Run the drain to its end, and return the simulated cluster. `state` is unchanged afterwards."""
    starts_within = max(STARTS_WITHIN, request.timeout)
    # Every harm is accepted, so that the rehearsal finds them all and does not stop at the first.
    # There is no timeout, because it is not known how long a pod takes to end or to start.
    request = replace(
        request, accepted=frozenset(Harm), residents=resident_pod_ids(state, request), timeout=0, is_rehearsal=True
    )
    mode = Mode(drain=request)
    loop = ControlLoop(state, limits.policy, lambda: request.started, mode, recorder.reconcile_and_record)
    loop.set_policy(limits.policy, limits.pause)
    loop.close()
    node_names = sorted(request.nodes)
    with state.trial():
        simulated = SimulatedCluster(state, [Target(state.nodes[name]) for name in node_names], request.started)
        simulated.starts_within = starts_within
        # A pod that is already Terminating will go away, unless its node's kubelet is silent.
        for node_name in node_names:
            for pod in list(state.pods.on(node_name)):
                if pod.terminating and pod.node not in simulated.silent:
                    state.put_pod(pod.key, None)
        track_resident_pods(simulated)
        Simulator(simulated, Event(EventKind.DRAIN), state.initial.zones, loop).run()
    return simulated


def _pods_that_may_be_pending(
    state: ClusterState, simulated: SimulatedCluster, request: DrainRequest
) -> tuple[str, ...]:
    """Return the keys of the evicted pods whose replacements could lose their room to other replacements."""
    tracked_by_node = defaultdict(list)
    for tracked in simulated.tracked:
        tracked_by_node[tracked.pod.node].append(tracked)
    keys: list[str] = []
    for wave in request.waves or (request.nodes,):
        pods = [tracked for name in sorted(wave) for tracked in tracked_by_node[name]]
        keys += _pods_short_of_room(state, wave, pods)
    return tuple(keys)


def _pods_short_of_room(state: ClusterState, nodes: Iterable[str], pods: list[TrackedPod]) -> tuple[str, ...]:
    """Return the keys of the pods whose replacements might get no node while these nodes are cordoned together."""
    replacements = []
    for tracked in pods:
        is_leaving = tracked.evictions or tracked.refusal
        needs_room = tracked.outcome is not Outcome.LOST and not tracked.belongs_to_node
        if is_leaving and needs_room and tracked.workload.is_replaceable and not tracked.is_detached:
            replacements.append((tracked.pod, state.successor(tracked.workload, tracked.pod)))
    with state.trial():
        for name in nodes:
            state.put_node(name, cordoned(state.nodes[name]))
        return tuple(pods_that_may_lose_room(state, replacements))


def _protected_pods(simulated: SimulatedCluster) -> tuple[tuple[str, str], ...]:
    """Return each pod that the drain evicts although an annotation asks not to, with the key of that annotation."""
    protected = []
    for tracked in simulated.tracked:
        annotation = protecting_annotation(tracked.pod)
        if annotation and (tracked.evictions or tracked.refusal):
            protected.append((tracked.key, annotation))
    return tuple(protected)


def _workloads_kept_available(simulated: SimulatedCluster) -> tuple[ObjectRef, ...]:
    """Return the workloads whose pod --keep-available detaches, so that the replacement starts first."""
    return tuple(dict.fromkeys(pod.original.workload.ref for pod in simulated.detached if pod.original))


def _confirm_risks(
    pods: tuple[PodOutcome, ...], predicted: Iterable[Risk], started_first: set[str]
) -> tuple[list[Risk], list[Risk]]:
    """Compare the reconciler's predictions with the simulated outcomes.

    Return the real risks, and the predictions that the simulation has shown to be wrong. `started_first` has the keys
    of the pods that serve until their replacements are Ready. For those pods, an unknown fit is no risk.
    """
    risks = []
    for pod in pods:
        if pod.outcome.is_harmful or (pod.outcome is Outcome.UNKNOWN and pod.pod not in started_first):
            risks.append(Risk(Harm(pod.outcome.value), pod.workload, pod.pod, pod.reason))
    reported = {(risk.pod, risk.harm) for risk in risks}
    cleared = []
    outcome_by_pod = {pod.pod: pod.outcome for pod in pods}
    pending_pods = {risk.pod for risk in risks if risk.harm is Harm.PENDING}
    for risk in predicted:
        outcome = outcome_by_pod.get(risk.pod)
        if outcome is None:
            continue  # this pod is a replacement that the simulation made
        # A blocked pod was never evicted, so the simulation does not show what its eviction would do.
        if risk.harm in _HARMS_DECIDED_BY_SIMULATION and outcome is not Outcome.BLOCKED:
            if outcome.value != risk.harm.value:
                cleared.append(risk)
            continue
        # The simulation reports blocked pods itself, and `pending` already implies downtime.
        is_covered = risk.harm is Harm.BLOCKED or (risk.harm is Harm.DOWNTIME and risk.pod in pending_pods)
        if not is_covered and (risk.pod, risk.harm) not in reported:
            risks.append(replace(risk, reason=sentence(risk.reason)))
    return risks, cleared


def _with_awaited_pods_ready(cluster: Cluster, request: DrainRequest) -> Cluster:
    """Return the cluster as it will be once the pods that an interrupted drain was waiting for are Ready.

    If there are no such pods, return the same object.
    """
    # In a rolling upgrade, the replacements are on the nodes of later waves.
    drained_nodes = request.waves[0] if request.waves else request.nodes
    awaited_owners = set()
    for node in cluster.nodes:
        if node.name in request.nodes:
            for awaited in drain_record_of(node).awaited:
                if request.started < awaited.until:
                    awaited_owners.add(awaited.owner)

    ready_pods: dict[str, Pod] = {}
    for workload in cluster.workloads:
        if workload.ref not in awaited_owners and not _has_detached_pod(workload, request):
            continue
        for pod in workload.pods:
            if pod.node and pod.node not in drained_nodes and not pod.ready and not pod.is_finished:
                ready_pods[pod.key] = replace(pod, ready=True, phase="Running")
    if not ready_pods:
        return cluster

    workloads = []
    for workload in cluster.workloads:
        pods = tuple(ready_pods.get(pod.key, pod) for pod in workload.pods)
        workloads.append(replace(workload, pods=pods))
    return replace(cluster, workloads=tuple(workloads))


def _has_detached_pod(workload: Workload, request: DrainRequest) -> bool:
    """Return whether an earlier --keep-available left a detached pod of this workload on the request's nodes."""
    for pod in workload.pods:
        if pod.node in request.nodes:
            detachment = detachment_of(pod)
            if detachment and request.started < detachment.until:
                return True
    return False
