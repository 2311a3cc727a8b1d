"""Simulates preemption: a pod gets a node by pushing out pods of lower priority, which then need nodes too."""

from itertools import islice

from taintwise.commands.simulate.result import Outcome
from taintwise.commands.simulate.simulated_cluster import SimulatedCluster
from taintwise.commands.simulate.tracked_pod import TrackedPod
from taintwise.model.findings import AssumptionKind
from taintwise.model.text import join_words
from taintwise.model.workloads import Pod
from taintwise.scheduling.budgets import is_healthy
from taintwise.scheduling.filter_result import FilterResult
from taintwise.scheduling.node_index import NodeSet
from taintwise.scheduling.preemption import Preemption, Preemptor

_MOST_COMPARED = 16
_CHOICE = (
    "A replacement pod could preempt pods on several nodes. The scheduler is assumed to choose the pods with the "
    "lowest priority, but may preempt other pods."
)


def find_preemption(cluster: SimulatedCluster, result: FilterResult, among: NodeSet) -> Preemption | None:
    """Return the cheapest preemption on the first few possible nodes in `among`, or None if there is none."""
    preemptor = Preemptor(
        cluster.scheduler, cluster.state.pods.on, lambda: cluster.state.initial.budgets, cluster.gained
    )
    options = list(islice(preemptor.options(result, among), _MOST_COMPARED))
    if len(options) > 1:
        cluster.assume(AssumptionKind.NOT_MODELLED, _CHOICE)
    return min(options, key=lambda option: option.cost, default=None)


def preempt(cluster: SimulatedCluster, preemptor: str, preemption: Preemption) -> str:
    """Evict the victims of a preemption, and return their names as one phrase for a message.

    `preemptor` names the pod that needs the room. Each victim that is not already Terminating is tracked from now on.
    """
    names = []
    for pod in preemption.victims:
        victim = cluster.tracked_by_key.get(pod.key)
        names.append(victim.key if victim else pod.key)
        cluster.clock.note("The scheduler preempts {}.", names[-1])
        if pod.terminating:
            cluster.state.put_pod(pod.key, None)
            continue
        victim = victim or _track_victim(cluster, pod)
        cluster.evict(victim, f"the pod may be preempted by {preemptor}")
        if victim.workload.is_agent and victim in cluster.unplaced:
            cluster.unplaced.remove(victim)
            victim.record_outcome(Outcome.PENDING, "its node has no room for a replacement pod")
    cluster.has_new_room = True  # the victims may have left more than is needed
    return join_words(names)


def _track_victim(cluster: SimulatedCluster, pod: Pod) -> TrackedPod:
    """Start tracking a victim that the simulation has not touched before."""
    workload = next(
        owner for owner, resident in cluster.state.initial.pods_by_node[pod.node] if resident.key == pod.key
    )
    tracked = TrackedPod(workload, pod, pod.key, pod.template, pod.node, is_healthy(pod))
    # A negative priority marks a placeholder, which is there to be pushed out and then to wait.
    cluster.track(tracked, is_reported=(pod.template.shape.priority or 0) >= 0)
    return tracked
