"""Simulates `boot`: a new node joins a running cluster, or every node starts at once (a *cold start*).

This simulation has no clock, because the start-up time of an agent is unknown. `ColdStart` works out which startup
taints are removed, and which are *stuck* because their remover cannot run. A workload stays Pending if it waits for a
stuck taint, and starts early if no taint holds it back until a readiness gate's agents are ready.

An *agent* is a workload with a pod on each node, such as a CNI DaemonSet. A *gate* is a rule of the policy that keeps a
taint on a node until the node's agents are ready. The *targets* are the nodes that boot.
"""

from collections.abc import Iterator, Sequence

from msgspec import Struct
from msgspec.structs import replace

from taintwise.commands.common.cold_start import ColdStart, removed_boot_taint_keys
from taintwise.commands.simulate.affected_pods import PodNames
from taintwise.commands.simulate.agents import describe_awaited, should_wait
from taintwise.commands.simulate.result import PERMANENTLY, Outcome, PodOutcome, TimelineEntry
from taintwise.commands.simulate.targets import Target
from taintwise.model.findings import Assumption, AssumptionKind
from taintwise.model.taints import Taint
from taintwise.model.text import join_words, sentence
from taintwise.model.workloads import Workload
from taintwise.reconcile.gates.safety import GateSafety, NodeGate
from taintwise.scheduling.node_states import BOOTING, NOT_READY
from taintwise.scheduling.tolerations import untolerated
from taintwise.state.cluster import ClusterState
from taintwise.state.initial import NodeGroup


class BootingNode(Struct, frozen=True, eq=False):
    """One node that represents a group of nodes with the same taints during boot."""

    name: str
    group: NodeGroup
    gates: tuple[NodeGate, ...]
    stuck: tuple[Taint, ...]  # the taints that are never removed

    @property
    def taints(self) -> tuple[Taint, ...]:
        """Return the temporary taints that the node registers with."""
        return (*BOOTING, *self.group.startup)


class Boot:
    """Predicts what happens to each workload while the target nodes boot. `is_cold` means that no other node runs."""

    def __init__(self, state: ClusterState, safety: GateSafety, targets: Sequence[Target], is_cold: bool) -> None:
        self.assumptions: dict[Assumption, None] = {}
        self._state = state
        self._safety = safety
        self._is_cold = is_cold
        self._gates = {target.node.name: tuple(safety.gates_on(target.node)) for target in targets}
        self._booting_state = self._state_at_registration(targets)
        self._cold_start = ColdStart(self._booting_state)
        groups = self._booting_state.initial.node_groups or list(self._cold_start.stuck)
        self._booting_nodes = {group: self._booting_node(group, targets) for group in groups}

    def _state_at_registration(self, targets: Sequence[Target]) -> ClusterState:
        """Return a cluster that has only the targets, with the taints that they register with.

        If the rest of the cluster is running, only the agents need to start on these nodes.
        """
        cluster = self._state.cluster
        nodes = []
        pools = []
        startup_keys: dict[str, None] = {}  # an ordered set
        for target in targets:
            startup_taints = self._startup_taints(target)
            startup_keys |= dict.fromkeys(taint.key for taint in startup_taints)
            if not target.node.is_assumed:
                permanent = self._state.classes.dedicated(target.node.taints)
                nodes.append(replace(target.node, taints=(*permanent, *startup_taints), unschedulable=False))
            if target.pool:
                pools.append(replace(target.pool, taints=target.node.taints, startup_taints=startup_taints))
        policy = replace(cluster.policy, cluster=replace(cluster.policy.cluster, startup_taints=tuple(startup_keys)))
        workloads = tuple(workload for workload in cluster.workloads if self._is_cold or workload.is_agent)
        return ClusterState(
            replace(cluster, policy=policy, nodes=tuple(nodes), pools=tuple(pools), workloads=workloads)
        )

    def _startup_taints(self, target: Target) -> tuple[Taint, ...]:
        """Return the startup taints that a target registers with: from the node, its pool and its gates."""
        state = self._state
        gates = self._gates[target.node.name]
        pools = [pool for pool in state.pools if pool.name == target.node.pool]
        declared: list[Taint] = []
        for pool in pools:
            declared += [*pool.taints, *pool.startup_taints]
        # A gate's taint does not count on a node that the gate does not cover.
        unused_gate_keys = {gate.taint.key for gate in state.policy.gates}
        unused_gate_keys -= {node_gate.gate.taint.key for node_gate in gates}
        startup_taints = state.classes.startup((*target.node.taints, *declared))
        registered = [taint for taint in startup_taints if taint.key not in unused_gate_keys]
        if not pools and state.has_nodes:
            self._assume(
                "Only the startup taints that the nodes still have were checked. To check all the taints that a new "
                "node starts with, add the pool's definition to the input."
            )
        for node_gate in gates:
            if node_gate.taint and all(taint.key != node_gate.taint.key for taint in registered):
                registered.append(node_gate.taint)
                self._assume(
                    f"The pool or the webhook is assumed to add the taint of gate {node_gate.gate.name} when a node "
                    "registers. Otherwise a pod can be scheduled before the controller adds the taint."
                )
        return tuple(dict.fromkeys(registered))

    def _assume(self, message: str) -> None:
        """Record an assumption about a value that the input does not show. The report lists the assumption."""
        self.assumptions[Assumption(AssumptionKind.UNKNOWN_VALUE, message)] = None

    def _booting_node(self, group: NodeGroup, targets: Sequence[Target]) -> BootingNode:
        """Return the node that represents a node group, with its gates and stuck taints."""
        stuck = list(self._cold_start.stuck[group])
        if group.nodes:
            name = self._booting_state.initial.index.first(group.nodes).name
        else:
            name = next(
                target.node.name for target in targets if target.node.is_assumed and target.node.pool == group.pool_name
            )
        gates = self._gates[name]
        if not (group.nodes or group.pool):
            group = replace(group, startup=self._startup_taints(targets[0]))
        # A gate whose DaemonSet is missing never removes its taint.
        frozen_gate_keys = {node_gate.gate.taint.key for node_gate in gates if self._safety.missing(node_gate.gate)}
        stuck += [taint for taint in group.startup if taint.key in frozen_gate_keys and taint not in stuck]
        return BootingNode(name, group, gates, tuple(stuck))

    def outcomes(self) -> Iterator[PodOutcome]:
        """Yield the outcome for one new pod of each workload that the boot affects."""
        names = PodNames("new")
        for workload in self._state.cluster.workloads:
            if workload.makes_pods and workload.replicas:
                outcome = self.outcome_of(workload, names.next_for(workload))
                if outcome:
                    yield outcome

    def outcome_of(self, workload: Workload, name: str) -> PodOutcome | None:
        """Return the outcome for a new pod of the workload, or None if the workload does not use these nodes."""
        results = []
        for booting_node in self._eligible_nodes(workload):
            outcome, reason = self._outcome_on(workload, booting_node)
            results.append((outcome, reason, booting_node.name))
        if not results:
            if workload.is_agent or not self._is_cold:
                return None
            results = [(Outcome.PENDING, "the pod fits no node or pool, even after the nodes have booted", "")]
        # An agent is needed on every node. Any other pod is Pending only if it is Pending on all the nodes.
        if not workload.is_agent:
            results = [result for result in results if result[0] is not Outcome.PENDING] or results
        outcome, reason, node = min(results, key=lambda result: result[0].rank)
        is_pending = outcome is Outcome.PENDING
        return PodOutcome(
            pod=f"{workload.template.namespace}/{name}",
            workload=workload.ref,
            node=node,
            outcome=outcome,
            reason=sentence(reason),
            down_at=0 if is_pending else None,
            down_for=PERMANENTLY if is_pending else 0,
            replicas=workload.replicas,
            is_assumed=True,
        )

    def _eligible_nodes(self, workload: Workload) -> list[BootingNode]:
        """Return the booting nodes that the workload selects, and whose permanent taints it tolerates."""
        if not self._booting_state.has_nodes:
            return list(self._booting_nodes.values())
        template = self._state.admitted(workload)
        eligible = []
        for group, _ in self._booting_state.selected_groups(template):
            if workload.is_agent and not group.runs_daemons:
                continue
            if not untolerated(template.shape.tolerations, group.dedicated):
                eligible.append(self._booting_nodes[group])
        return eligible

    def _outcome_on(self, workload: Workload, booting_node: BootingNode) -> tuple[Outcome, str]:
        """Return the outcome and its reason for the workload on one booting node."""
        state = self._state
        shape = state.admitted(workload).shape
        waits_for = [] if shape.node_name else untolerated(shape.tolerations, booting_node.taints)
        if blocking := [taint for taint in waits_for if taint in booting_node.stuck]:
            return Outcome.PENDING, f"the pod does not tolerate {join_words(blocking)}, which nothing ever removes"
        if (
            NOT_READY in booting_node.stuck
            and not shape.host_network
            and NOT_READY.key not in removed_boot_taint_keys(state, workload)
        ):
            return Outcome.PENDING, "the pod is scheduled but cannot start, because the pod network never comes up"
        for node_gate in booting_node.gates:
            if should_wait(self._state, workload, node_gate) and not self._is_held_until_ready(node_gate, waits_for):
                why = _why_not_held(node_gate, booting_node)
                return (
                    Outcome.STARTS_EARLY,
                    f"the pod can start before {describe_awaited(node_gate)} is ready, because {why}",
                )
        if waits_for:
            return Outcome.STAYS, f"the pod is scheduled when the node no longer has {join_words(waits_for)}"
        return Outcome.STAYS, "the pod is scheduled while the node is still booting"

    def _is_held_until_ready(self, node_gate: NodeGate, waits_for: list[Taint]) -> bool:
        """Return whether the untolerated taints in `waits_for` hold a pod back until the gate's agents are ready.

        The pod may wait for the gate's own taint, or for other taints that the same agents remove.
        """
        keys = {taint.key for taint in waits_for}
        state = self._state
        if node_gate.gate.taint.key in keys:
            return True
        agents = [self._safety.daemon_sets.get(name) for name in node_gate.agents]
        is_covered = all(agent and removed_boot_taint_keys(state, agent) & keys for agent in agents)
        return is_covered and not node_gate.gate.conditions and (bool(agents) or NOT_READY.key in keys)

    def timeline(self) -> tuple[TimelineEntry, ...]:
        """Return the steps of the boot in order. Every step is at time 0, because start-up times are unknown."""
        events = []
        for node in self._booting_nodes.values():
            subject = f"a node like {node.name}" if node.group.nodes else node.name
            events.append(
                sentence(f"{subject} registers with {join_words((*node.group.dedicated, *node.taints), most=8)}")
            )
            if removed := [taint for taint in node.taints if taint not in node.stuck]:
                events.append(f"During the boot, this node loses {_name_taints(removed)}.")
            if node.stuck:
                verb = "is" if len(node.stuck) == 1 else "are"
                events.append(sentence(f"{_name_taints(node.stuck)} {verb} never removed from this node"))
        for cycle in self._cold_start.deadlocks():
            waits = (f"{wait.workload.ref} cannot run until {wait.taint} is removed" for wait in cycle)
            events.append(f"Deadlock: {', and '.join(waits)}. {_why_deadlocked(len(cycle))}")
        return tuple(TimelineEntry(0, event) for event in events)


def _name_taints(taints: Sequence[Taint]) -> str:
    """Name taints for a sentence, such as "the taint gpu:NoSchedule"."""
    noun = "taint" if len(taints) == 1 else "taints"
    return f"the {noun} {join_words(taints, most=8)}"


def _why_deadlocked(workload_count: int) -> str:
    """Return the sentence that says why the workloads of a deadlock never start."""
    if workload_count == 1:
        return "That taint is removed only after this workload runs."
    return "Each taint is removed only after another of these workloads runs."


def _why_not_held(node_gate: NodeGate, booting_node: BootingNode) -> str:
    """Say why the gate does not keep a pod off the booting node."""
    gate = node_gate.gate
    for taint in booting_node.taints:
        if taint.key == gate.taint.key:
            return f"the taint {taint} does not block the pod"
    return f"gate {gate.name} adds no taint ({node_gate.objection})"
