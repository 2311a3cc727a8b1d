"""Simulates the controllers that replace evicted pods, and the scheduler that places the replacements.

The real scheduler's choice among feasible nodes cannot be predicted. So if a replacement *could* go back to an affected
node, that risk is the reported outcome, while the simulation continues with the pod on a healthy node if one has room.
"""

from collections import Counter
from functools import partial
from itertools import chain

from taintwise.commands.simulate.preemption import find_preemption, preempt
from taintwise.commands.simulate.result import Outcome
from taintwise.commands.simulate.scale_up import ScaleUp
from taintwise.commands.simulate.simulated_cluster import SimulatedCluster
from taintwise.commands.simulate.targets import ANY_NODE
from taintwise.commands.simulate.tracked_pod import TrackedPod
from taintwise.model.findings import AssumptionKind
from taintwise.model.nodes import Node
from taintwise.model.shapes import PodTemplate
from taintwise.model.taints import NO_EXECUTE
from taintwise.model.text import join_words, plural
from taintwise.model.units import Duration
from taintwise.model.workloads import Pod, Replacement, Workload
from taintwise.scheduling.blockers import Filter
from taintwise.scheduling.budgets import is_healthy
from taintwise.scheduling.filter_result import FilterResult
from taintwise.scheduling.node_index import NodeSet, positions
from taintwise.scheduling.node_usage import POD_SLOTS
from taintwise.scheduling.taint_eviction import eviction_delay
from taintwise.scheduling.tolerations import untolerated
from taintwise.state.after_eviction import unready_predecessor, waits_for_predecessor
from taintwise.state.fit import pools_to_ask
from taintwise.state.quotas import refusal_of_replacement

_MOST_NAMED = 3
_MOST_COMPARED = 16  # among more nodes than this, taking them in turn spreads the load well enough
_CHOICE = (
    "Each replacement pod is assumed to be scheduled on one of the emptiest nodes. If the scheduler chooses other "
    "nodes, different pods may stay Pending."
)


class WorkloadControllers:
    """Creates a replacement for each evicted pod, and finds a node for that replacement."""

    def __init__(self, cluster: SimulatedCluster) -> None:
        self.scale_up = ScaleUp(cluster)
        self.waiting: dict[Workload, list[TrackedPod]] = {}  # the replacements that fit nowhere yet
        self._cluster = cluster
        self._index = cluster.scheduler.index
        self._next_position = 0
        self._had_choice = False  # whether any replacement fitted on several nodes
        self._scheduled: list[tuple[PodTemplate, str]] = []  # each scheduled replacement, with its node

    def settle(self) -> bool:
        """Schedule the new replacements, and the waiting ones that may fit now. Return whether any got a node."""
        cluster, progress = self._cluster, False
        due, cluster.unplaced = cluster.unplaced, []
        retried = list(self.waiting) if cluster.has_new_room else dict.fromkeys(tracked.workload for tracked in due)
        cluster.has_new_room = False
        waiting: list[TrackedPod] = []
        for workload in retried:
            waiting += self.waiting.pop(workload, ())
        due = waiting + due
        due.sort(key=_queue_order)
        # Placing one pod can let another pod fit, by evening out a spread or satisfying a pod affinity.
        # So repeat until a pass places nothing.
        while True:
            left = self._place_all(due)
            if len(left) == len(due):
                break
            progress = True
            # The victims of a preemption need nodes too.
            due = sorted(left + cluster.unplaced, key=_queue_order)
            cluster.unplaced = []
        for tracked in due:
            self.waiting.setdefault(tracked.workload, []).append(tracked)
            if tracked.waiting_since is None and not self._unready_predecessor(tracked):
                tracked.waiting_since = cluster.clock.now
                cluster.clock.note("The scheduler finds no node for the replacement of {}.", tracked.key)
        return progress

    def _place_all(self, replicas: list[TrackedPod]) -> list[TrackedPod]:
        """Try once to place each replacement, and return the replacements that got no node."""
        left, refused = [], set()
        for tracked in replicas:
            if self._unready_predecessor(tracked):
                left.append(tracked)
                continue
            template = self.successor(tracked)
            self._record_quota_refusal(tracked)
            if tracked.workload.is_agent or template.shape.node_name:
                is_placed = self._place_on_fixed_node(tracked, template)
            else:
                # Replicas share a template, so do not run the filters again for a template that just failed.
                is_placed = template not in refused and self._schedule(tracked, template)
            if not is_placed:
                refused.add(template)
                left.append(tracked)
        return left

    def _record_quota_refusal(self, tracked: TrackedPod) -> None:
        """Record the outcome `unknown` if a ResourceQuota rejects the replacement even after the old pod has gone."""
        state = self._cluster.state
        refusal = state.cached(refusal_of_replacement, tracked.workload) if state.cluster.resource_quotas else None
        # The simulation does not follow the quota's use, which falls as more pods are evicted.
        if refusal and refusal.is_certain:
            tracked.record_outcome(Outcome.UNKNOWN, f"the replacement may not be created: {refusal.cause}")

    def _unready_predecessor(self, tracked: TrackedPod) -> Pod | None:
        """Return the pod that an ordered StatefulSet waits for before it creates this replacement, or None."""
        if not tracked.workload.is_ordered:
            return None
        cluster = self._cluster
        unready = []
        for pod in tracked.workload.pods:
            # Someone else has deleted this pod from a working node, so the pod is about to be replaced.
            is_restarting = pod.terminating and pod.key not in cluster.tracked_by_key
            if not cluster.is_replica_ready(pod) and (cluster.is_failed(pod.node) or not is_restarting):
                unready.append(pod)
        return unready_predecessor(cluster.state, tracked.pod, unready)

    def successor(self, tracked: TrackedPod) -> PodTemplate:
        """Return the spec of the pod that the owner would create as a replacement."""
        return (
            tracked.pod.template if tracked.is_assumed else self._cluster.state.successor(tracked.workload, tracked.pod)
        )

    @property
    def _target_is_any_node(self) -> bool:
        """Return whether the input has no nodes, so that other healthy nodes are assumed to exist."""
        return self._cluster.targets.get(ANY_NODE.node.name) is ANY_NODE

    def _place_on_fixed_node(self, tracked: TrackedPod, template: PodTemplate) -> bool:
        """Place a DaemonSet's pod, or a pod with a nodeName, on its only possible node. Return whether that works."""
        cluster, shape = self._cluster, template.shape
        is_known = shape.node_name and self._index.node(shape.node_name) and not self._target_is_any_node
        name = shape.node_name if is_known else tracked.node
        node = cluster.nodes.get(name) or self._index.node(name)
        if node is None or name in cluster.deleted:
            return False
        if tracked.workload.is_agent and untolerated(shape.tolerations, node.taints):
            return False
        if name != tracked.node:
            tracked.record_outcome(Outcome.MOVES, f"the replacement runs on {name}, because its nodeName is {name}")
        elif tracked.workload.is_agent and not self._would_loop(template, node):
            tracked.record_outcome(Outcome.STAYS, "its DaemonSet recreates the pod on the same node")
        else:
            self._record_return(tracked, template, node, "is")
        self._bind(tracked, template, name)
        return True

    def _schedule(self, tracked: TrackedPod, template: PodTemplate) -> bool:
        """Find a node for a replacement and bind it. Return False if there is no node.

        The order of preference is a healthy node, an affected node, preemption, and then a node that is not in the
        input.
        """
        cluster = self._cluster
        result = cluster.scheduler.assess(template)
        feasible = result.feasible & ~cluster.assumed
        affected_node = self._feasible_affected_node(tracked, template, feasible)
        elsewhere = feasible & ~(cluster.affected | cluster.held)
        if affected_node:
            self._record_return(tracked, template, affected_node, "may be")
        if elsewhere:
            sure = elsewhere & ~result.undecided
            name = self.choose(sure or elsewhere)
            choice = self._describe_choice(sure or elsewhere)
            if sure:
                tracked.record_outcome(Outcome.MOVES, f"the replacement fits on {choice}")
            else:
                causes = join_words(result.unknowns(elsewhere))
                tracked.record_outcome(Outcome.UNKNOWN, f"the replacement may or may not fit on {choice}: {causes}")
        elif self._target_is_any_node:
            name = ""
            tracked.record_outcome(Outcome.MOVES, "the replacement is scheduled on another node")
        elif affected_node:
            name = affected_node.name
        elif preemption := find_preemption(cluster, result, ~(cluster.assumed | cluster.affected | cluster.held)):
            name = preemption.node
            victims = preempt(cluster, f"the replacement for {tracked.key}", preemption)
            tracked.record_outcome(Outcome.MOVES, f"the replacement fits on {name} by preempting {victims}")
        elif extra_node := self.scale_up.find(template):
            name, pool = extra_node.node.name, extra_node.node.pool
            if extra_node.unknown_cause:
                reason = (
                    f"it is not known whether pool {pool} has a node for its replacement: {extra_node.unknown_cause}"
                )
                tracked.record_outcome(Outcome.UNKNOWN, reason)
            elif extra_node.is_new:
                tracked.record_outcome(
                    Outcome.NEEDS_NEW_NODE, f"the replacement fits after the autoscaler adds a node to pool {pool}"
                )
            else:
                tracked.record_outcome(Outcome.MOVES, f"the replacement can be scheduled on a node of pool {pool}")
        else:
            return False
        for cause in result.unknowns(self._index.named(name)):
            cluster.assume(AssumptionKind.NOT_MODELLED, f"A replacement pod is assumed to fit, although {cause}.")
        self._scheduled.append((template, name))
        self._bind(tracked, template, name)
        return True

    def _feasible_affected_node(self, tracked: TrackedPod, template: PodTemplate, feasible: NodeSet) -> Node | None:
        """Return an affected node that accepts the replacement, preferring the pod's own node, or None."""
        cluster = self._cluster
        target = cluster.targets.get(tracked.node)
        if target and target.node.is_assumed:
            node = cluster.nodes[tracked.node]
            shape = template.shape
            is_closed = node.name in cluster.deleted or (
                node.name in cluster.silent and _conflicts_with_old_pod(template)
            )
            return None if is_closed or untolerated(shape.tolerations, node.taints) else node
        if affected := feasible & (cluster.affected | cluster.held):
            previous_node = affected & self._index.named(tracked.node)
            return self._index.first(previous_node or affected)
        return None

    def _would_loop(self, template: PodTemplate, node: Node) -> bool:
        """Return whether the node would evict the replacement again, and is not going to recover."""
        return not self._cluster.will_recover and eviction_delay(template.shape.tolerations, node.taints) is not None

    def _record_return(self, tracked: TrackedPod, template: PodTemplate, node: Node, verb: str) -> None:
        """Record that the replacement goes to an affected node. `verb` is "is" or "may be", for the message."""
        where = f"back on {node.name}" if node.name == tracked.node else f"on {node.name} (also affected)"
        if self._would_loop(template, node):
            tracked.record_outcome(
                Outcome.LOOPS, f"the replacement {verb} put {where} and evicted again, in an endless loop"
            )
            return
        if template.shape.node_name:
            why = "its nodeName skips the scheduler"
        else:
            # Name the temporary taints if there are any, because those were meant to keep the pod away.
            hard_taints = [taint for taint in node.taints if taint.is_hard]
            temporary = [taint for taint in hard_taints if not self._cluster.state.classes.dedicated([taint])]
            why = f"it tolerates {join_words(temporary or hard_taints)}"
        tracked.record_outcome(Outcome.MAY_RETURN, f"the replacement {verb} put {where}, because {why}")

    def _describe_choice(self, nodes: NodeSet) -> str:
        """Name or count the feasible nodes. Remember whether the scheduler had a choice."""
        count = nodes.bit_count()
        if count > 1:
            self._had_choice = True
        return join_words(self._index.names(nodes), "or") if count <= _MOST_NAMED else plural(count, "other node")

    def choose(self, nodes: NodeSet) -> str:
        """Return the name of one of the nodes: the emptiest of a few, or the next in rotation of many."""
        if nodes.bit_count() <= _MOST_COMPARED:
            node = self._index.nodes[max(positions(nodes), key=self._emptiness)]
        else:
            # Clear the bits below the next position. If no node is left, start again from the first node.
            remaining = (nodes >> self._next_position) << self._next_position or nodes
            lowest_bit = remaining & -remaining
            self._next_position = lowest_bit.bit_length()
            node = self._index.nodes[self._next_position - 1]
        if node.allocatable is None:
            self._cluster.assume(
                AssumptionKind.UNKNOWN_VALUE, "A node without status.allocatable is assumed to have room for any pod."
            )
        return node.name

    def _emptiness(self, position: int) -> float:
        """Return the sum of the node's free fractions of CPU, memory and pod capacity. Higher is emptier.

        `position` is the node's position in the scheduler's node index.
        """
        allocatable = self._index.nodes[position].allocatable
        free = self._cluster.scheduler.node_usage.free
        if allocatable is None:
            return 0
        return sum(
            (free(position, resource) or 0) / (allocatable.get(resource) or 1)
            for resource in ("cpu", "memory", POD_SLOTS)
        )

    def _bind(self, tracked: TrackedPod, template: PodTemplate, name: str) -> None:
        """Put the replacement on the named node, and record when it starts to serve."""
        cluster, clock = self._cluster, self._cluster.clock
        waited = 0 if tracked.waiting_since is None else clock.now - tracked.waiting_since
        if waited and not tracked.workload.is_agent:
            tracked.record_outcome(Outcome.PENDING, f"the replacement stays Pending for {Duration(waited)}")
        clock.note("The scheduler finds a node for the replacement of {}.", tracked.key)
        delay = self._replacement_delay(tracked) if not waited else 0
        tracked.template = template
        tracked.node = name
        tracked.waiting_since = None
        cluster.residents[name][tracked] = None
        cluster.store_pod(tracked)
        if cluster.is_failed(name):
            return
        if tracked.outcome is not Outcome.LOOPS or not cluster.is_failed(tracked.pod.node):
            tracked.end_downtime(clock.now + delay)
        # A pod that was not Ready on a healthy node is likely to be no better on another.
        target = cluster.targets.get(tracked.pod.node)
        if is_healthy(tracked.pod) or (target and not target.node.is_ready):
            tracked.is_ready = True
            # Only the control loop and PDBs read readiness, so skip the step if neither is there.
            if cluster.state.observers or cluster.state.initial.budgets.covering(template):
                clock.after(delay, partial(cluster.mark_ready, tracked, tracked.current_key))

    def _replacement_delay(self, tracked: TrackedPod) -> int:
        """Return the longest time, in seconds, that the owner waits for the old pod to end before replacing it."""
        is_prompt = tracked.workload.replacement is Replacement.AT_ONCE or tracked.node in self._cluster.silent
        return 0 if is_prompt else tracked.template.shape.termination_grace

    def _may_compete_for_nodes(self) -> bool:
        """Return whether the node that one replacement gets could decide whether another replacement fits."""
        if self.waiting:
            return True
        if len(self._scheduled) == 1:
            return False
        total_requests: Counter[str] = Counter({POD_SLOTS: len(self._scheduled)})
        for template, _ in self._scheduled:
            shape = template.shape
            has_pod_rules = shape.host_ports or shape.affinity or shape.anti_affinity or shape.spread
            if has_pod_rules or template.claims or shape.resource_claims:
                return True
            total_requests.update(shape.requests)
        # A node that still has room for all the replacements together accepts its pod, wherever the other pods go.
        for name in {name for _, name in self._scheduled}:
            node = self._index.named(name) & ~self._cluster.assumed
            if not node:
                return True
            (position,) = positions(node)
            for resource, amount in total_requests.items():
                free = self._cluster.scheduler.node_usage.free(position, resource)
                if free is not None and free < amount:
                    return True
        return False

    def record_final_outcomes(self) -> None:
        """Record the outcome of each replacement that still has no node when the simulation ends."""
        cluster, messages = self._cluster, {}
        if self._had_choice and self._may_compete_for_nodes():
            cluster.assume(AssumptionKind.NOT_MODELLED, _CHOICE)
        for tracked in chain.from_iterable(self.waiting.values()):
            template = self.successor(tracked)
            if tracked.workload.is_agent:
                taints = untolerated(template.shape.tolerations, cluster.nodes[tracked.node].taints)
                blocking = sorted(taints, key=lambda taint: taint.effect != NO_EXECUTE)[:1]
                tracked.record_outcome(
                    Outcome.LOST,
                    f"its DaemonSet creates no new pod while the node has the taint {join_words(blocking)}",
                )
                continue
            if predecessor := self._unready_predecessor(tracked):
                tracked.record_outcome(Outcome.PENDING, waits_for_predecessor(predecessor))
                continue
            if template not in messages:
                messages[template] = self._unschedulable_reason(cluster.scheduler.assess(template))
            tracked.record_outcome(Outcome.PENDING, f"the replacement cannot be scheduled: {messages[template]}")

    def _unschedulable_reason(self, filter_result: FilterResult) -> str:
        """Say why no node accepts a pod, and record an assumption if an undeclared pool might grow."""
        state = self._cluster.state
        if not state.initial.nodes:
            return "no suitable pool has another node or can add a node"
        selected_nodes = filter_result.feasible_ignoring(
            *(node_filter for node_filter in Filter if node_filter is not Filter.NODE_AFFINITY)
        )
        declared = {pool.name for pool in (*state.cluster.pools, *pools_to_ask(state))}
        if any(nodes & selected_nodes and pool not in declared for pool, nodes in state.initial.nodes_by_pool.items()):
            self._cluster.assume(
                AssumptionKind.UNKNOWN_VALUE,
                "A pool whose definition is not in the input is assumed not to add nodes. If the pool has an "
                "autoscaler, a Pending pod may still get a node.",
            )
        return filter_result.scheduler_message().rstrip(".")


def _conflicts_with_old_pod(template: PodTemplate) -> bool:
    """Return whether a Terminating pod blocks its own replacement on a node, by host port or anti-affinity."""
    selectors = (term.selector for term in template.shape.anti_affinity if term.selector)
    return bool(template.shape.host_ports) or any(selector.matches(template.labels) for selector in selectors)


def _queue_order(tracked: TrackedPod) -> tuple[bool, bool, int]:
    """Return the sort key for scheduling replacements.

    Real pods come first, so that an assumed pod never takes their room. Next come the pods that are replaced at once,
    and then higher priorities.
    """
    is_late = tracked.workload.replacement is Replacement.ONCE_GONE
    return tracked.is_assumed, is_late, -(tracked.template.shape.priority or 0)
