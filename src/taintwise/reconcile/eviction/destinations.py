"""Find where an evicted pod's replacement could run and stay.

Several evictions can be in progress at once, and their replacements must not count on the same room. So the caller
opens a *trial* (a change to the scheduler's model that is undone afterwards), reserves the room of the earlier
replacements, and only then looks for the next destination.
"""

from collections import Counter
from collections.abc import Collection, Iterable, Mapping
from itertools import islice

from taintwise.model.nodes import Node
from taintwise.model.pools import Pool
from taintwise.model.workloads import Pod
from taintwise.reconcile.eviction.expectations import PendingEviction
from taintwise.reconcile.memory import Memory
from taintwise.reconcile.node_record import is_ignored
from taintwise.reconcile.reasons import Reason, ReasonCode
from taintwise.reconcile.rules import ActivePolicy
from taintwise.scheduling.filters.gang import GANG_NOT_MODELLED, is_in_gang
from taintwise.scheduling.filters.pool import Answer
from taintwise.scheduling.lifecycle import condition_status
from taintwise.scheduling.node_states import CORDONED
from taintwise.scheduling.node_usage import POD_SLOTS
from taintwise.scheduling.quotas import quota_refusal
from taintwise.scheduling.taint_eviction import eviction_delay
from taintwise.scheduling.tolerations import untolerated
from taintwise.state.cluster import ClusterState
from taintwise.state.fit import Situation, can_add_node, pools_to_ask

_MOST_COMPARED = 16  # how many suitable nodes to compare when looking for the emptiest


class Destinations:
    """Finds and reserves room for replacements. Call `reserve` only inside `state.scheduler_with_pods.trial()`."""

    def __init__(self, state: ClusterState, rules: ActivePolicy) -> None:
        self._state = state
        self._rules = rules
        self._promised: dict[str, Counter[str]] = {}  # by pool, the resources reserved on nodes yet to be added

    def reserve(self, evictions: Iterable[PendingEviction]) -> None:
        """Take up the room of each eviction's replacement, on the node or in the pool that was chosen for it."""
        for eviction in evictions:
            if eviction.reserved:
                if not eviction.detaches:
                    self._unbind_in_trial(eviction.pod)
                self._state.scheduler_with_pods.bind(eviction.pod.template, eviction.reserved)
            elif eviction.reserved_pool:
                self._promised.setdefault(eviction.reserved_pool, Counter()).update(
                    eviction.pod.template.shape.requests
                )

    def find(self, pod: Pod, *, is_beside: bool = False, prefers_room: bool = False) -> Node | Pool | Reason:
        """Return a node for the pod's replacement, or else a pool that can add a node, or else why there is neither.

        The pod stands in for its replacement, because both come from one template through the same admission.
        With `is_beside`, the pod still runs when the replacement is placed. With `prefers_room`, the emptiest of the
        first suitable nodes is chosen.
        """
        state, template = self._state, pod.template
        if reason := self._why_not_searchable(pod):
            return reason
        # A quota in a cluster has a status, so no pods need to be counted.
        if refusal := quota_refusal(state.cluster, template, (), replaced=None if is_beside else template):
            return ReasonCode.NOWHERE_TO_GO(f"a ResourceQuota would refuse the new pod ({refusal.cause})")
        with state.scheduler_with_pods.trial():
            if not is_beside:
                self._unbind_in_trial(pod)
            result = state.scheduler_with_pods.assess(template)
            index = state.scheduler_with_pods.index
            # These sets of nodes are bit masks, with one bit for each node in the index.
            elsewhere = result.feasible & ~index.named(pod.node)
            certain_nodes = index.members(elsewhere & ~result.undecided)
            unknown_causes = list(result.unknowns(elsewhere))

            suitable = (node for node in certain_nodes if self.is_stable_home_for(node, pod))
            compared = list(islice(suitable, _MOST_COMPARED if prefers_room else 1))
            if compared:
                return max(compared, key=self._share_free)
            unusable_pools = []
            for pool in pools_to_ask(state):
                situation = Situation(promised=self._promised.get(pool.name, {}))
                scale_up = can_add_node(state, template, pool, situation)
                if scale_up.answer is Answer.YES:
                    return pool
                if scale_up.answer is Answer.UNKNOWN:
                    unknown_causes.append(scale_up.cause)
                elif pool.karpenter and pool.karpenter.not_in_use and not scale_up.fit.blockers:
                    unusable_pools.append(scale_up.cause)
        if unknown_causes:
            return ReasonCode.FIT_UNKNOWN(unknown_causes[0])
        if unusable_pools:
            return ReasonCode.NOWHERE_TO_GO(f"a new node is needed, but {unusable_pools[0]}")
        if elsewhere:
            return ReasonCode.NOWHERE_TO_GO(
                "the other suitable nodes are cordoned or unhealthy, or would evict the pod"
            )
        return ReasonCode.NOWHERE_TO_GO(result.scheduler_message().rstrip(".") or "no other node accepts the pod")

    def _free(self, name: str, resource: str) -> int | None:
        """Return how much of the resource the node has free: 0 for a deleted node, and None if that is unknown."""
        scheduler = self._state.scheduler_with_pods
        position = scheduler.index.position(name)
        if position is None:
            return 0
        return scheduler.node_usage.free(position, resource)

    def _share_free(self, node: Node) -> float:
        """Return the free share, from 0 to 1, of the node's scarcest resource among CPU, memory and pod count."""
        allocatable: Mapping[str, int] = node.allocatable or {}
        shares = []
        for resource in ("cpu", "memory", POD_SLOTS):
            free = self._free(node.name, resource) or 0
            shares.append(free / (allocatable.get(resource) or 1))
        return min(shares)

    def compete(self, evictions: list[PendingEviction]) -> bool:
        """Decide whether one replacement could lose its room to the other replacements.

        The real scheduler knows nothing of reservations, and may put all the replacements on one reserved node.
        Every eviction but the last must be reserved already.
        """
        needs = [Counter(eviction.pod.template.shape.requests) + Counter([POD_SLOTS]) for eviction in evictions]
        total = sum(needs, Counter[str]())
        # For each reserved node, what could still arrive there: the total, less what is reserved there already.
        may_arrive = {eviction.reserved: total.copy() for eviction in evictions if eviction.reserved}
        for eviction, need in zip(evictions[:-1], needs, strict=False):
            may_arrive[eviction.reserved] -= need

        for eviction, need in zip(evictions, needs, strict=True):
            if not eviction.reserved:
                continue
            for resource in need:
                free = self._free(eviction.reserved, resource)
                if free is not None and free < may_arrive[eviction.reserved][resource]:
                    return True
        return False

    def may_go_to(self, pod: Pod, names: Collection[str]) -> bool:
        """Return whether the pod's replacement could be put on one of the named nodes, although they are cordoned."""
        scheduler, workload = (
            self._state.scheduler_with_pods,
            self._state.workloads.get(self._state.pods.owners[pod.key]),
        )
        if workload and workload.template.shape.node_name:
            return workload.template.shape.node_name in names
        if untolerated(pod.template.shape.tolerations, [CORDONED]):
            return False
        with scheduler.trial():
            self._unbind_in_trial(pod)
            return bool(scheduler.assess(pod.template).feasible & scheduler.index.named(*names))

    def is_stable_home_for(self, node: Node, pod: Pod) -> bool:
        """Decide whether the node is healthy, accepts the pod, and would not evict the pod again."""
        tolerations = pod.template.shape.tolerations
        if not node.is_ready or node.unschedulable or untolerated(tolerations, node.taints):
            return False
        if eviction_delay(tolerations, node.taints) is not None:
            return False
        # A problem counts as soon as its condition is raised, because the node may only be waiting for a slot.
        for problem in self._rules.problems:
            if not problem.node_selector.matches(node.labels):
                continue
            is_raised = any(condition_status(node, trigger.type) == trigger.status for trigger in problem.when)
            if is_raised and not is_ignored(node):
                return False
        return True

    def _why_not_searchable(self, pod: Pod) -> Reason | None:
        """Return why no search is possible: the template pins a node, or the pod's needs are not modelled."""
        state, template = self._state, pod.template
        workload = state.workloads.get(state.pods.owners[pod.key])
        if pod.owner and workload and workload.template.shape.node_name:
            return ReasonCode.NOWHERE_TO_GO(f"the pod template sets nodeName to {workload.template.shape.node_name}")
        if template.shape.resource_claims:
            return ReasonCode.FIT_UNKNOWN("the pod has resource claims (DRA)")
        if is_in_gang(template):
            return ReasonCode.FIT_UNKNOWN(GANG_NOT_MODELLED)
        for claim in template.claims:
            volume = state.cluster.volumes.get((template.namespace, claim))
            if volume is None or not volume.name:
                return ReasonCode.FIT_UNKNOWN(f"the volume of PersistentVolumeClaim {claim} is not known")
        return None

    def _unbind_in_trial(self, pod: Pod) -> None:
        """Take the pod off its node in the scheduler's model, until the trial ends."""
        current = self._state.pods.by_key.get(pod.key)
        if current and current.uid == pod.uid and current.occupies_node:
            self._state.scheduler_with_pods.unbind(current.template, current.node, current.terminating)


def settled_at(rules: ActivePolicy, memory: Memory, eviction: PendingEviction) -> float:
    """Return when both the pod's pool and its destination's pool will have had no new taint for `settleFor`."""
    pools = memory.disruptions.pools
    source_pool = pools[eviction.pod.node]
    destination_pool = pools.get(eviction.reserved, eviction.reserved_pool)
    settle_for = rules.evict.settle_for if rules.evict else 0
    return max(memory.settled_at(source_pool, settle_for), memory.settled_at(destination_pool, settle_for))


def reserved_node_is_usable(state: ClusterState, rules: ActivePolicy, reserved: str, pod: Pod) -> bool:
    """Decide whether the node reserved for the pod's replacement is still suitable. True if no node is reserved."""
    if not reserved:
        return True
    node = state.nodes.get(reserved)
    return node is not None and Destinations(state, rules).is_stable_home_for(node, pod)


def destination_still_suitable(
    state: ClusterState, rules: ActivePolicy, memory: Memory, eviction: PendingEviction, now: float
) -> bool:
    """Decide whether the replacement's destination is still suitable, and no new taints are arriving."""
    if not reserved_node_is_usable(state, rules, eviction.reserved, eviction.pod):
        return False
    return settled_at(rules, memory, eviction) <= now
