"""Follow each eviction that taintwise causes, from the plan until the pod's replacement is Ready.

The watches lag behind the API server, so an evicted pod looks healthy for a moment. A controller that believed the
watch would evict the pod twice, or take a second pod from an owner that is already short. Like the expectations of
the ReplicaSet controller, this module remembers what the watch has not shown yet.

An eviction is registered with `begin` when it is planned. After the reply, it is either cancelled or has
`succeeded`. `end_finished` then matches it with a new pod of the same owner, and ends it when that pod is
*available*: as for a Deployment, the pod has been Ready for its owner's `minReadySeconds`.

Invariants:

- From `begin` on, the pod counts as leaving, and no longer as one of its owner's *serving* (healthy) pods.
- So does a pod whose eviction another process has announced (see `other_actors`).
- A new pod is the replacement of at most one eviction. A pod that existed before is never a replacement.
- An eviction that has had its reply ends by its deadline, so a missing replacement cannot block a node forever.
- All of this is lost in a restart. The node's record keeps the part that the limits need (see `awaited`).
"""

from collections import Counter
from collections.abc import Callable, Iterator

from msgspec import Struct

from taintwise.model.policy_nodes import Caps
from taintwise.model.taints import Taint
from taintwise.model.text import plural
from taintwise.model.workloads import Detachment, ObjectRef, Pod
from taintwise.reconcile.actions import Action
from taintwise.reconcile.other_actors import OtherActors
from taintwise.reconcile.reasons import Reason, ReasonCode
from taintwise.scheduling.budgets import is_healthy
from taintwise.state.cluster import ClusterState

EVICT_RULE = "evict"
ROOM_IN_CAPS = "caps"  # the work queue's cause that wakes the nodes which `evict.caps` refused
FOLLOWED_FOR = 600  # seconds to wait for a Ready replacement
WATCH_CONFIRMS_WITHIN = 15  # seconds for the watch to show whether a pod is leaving
_COUNTED_KINDS = ("Deployment", "StatefulSet", "ReplicaSet")  # the owners whose spec.replicas is known

PodId = tuple[str, str]  # `namespace/name` and UID


def pod_id(pod: Pod) -> PodId:
    """Return the pod's key and UID. The key is not enough, because a StatefulSet reuses its pods' names."""
    return pod.key, pod.uid


class PendingEviction(Struct, eq=False, kw_only=True):
    """One eviction that is planned, or is sent and waits for the pod's replacement."""

    action: Action
    pod: Pod
    owner: ObjectRef
    cause: Taint | None  # the taint that the pod is evicted for
    until: float  # when to stop waiting for the replacement
    ready: int = 0  # how many of the owner's pods were serving before the eviction
    detaches: Detachment | None = None  # if set, the pod is only taken out of its ReplicaSet for now
    others_needed: int = 0  # how many of the owner's other pods must be serving when the request is sent
    grace_period: int | None = None
    is_limited: bool = True  # the eviction counts against the limits, and keeps its node's slot
    reserved: str = ""  # the node on which room is reserved, until the replacement is bound
    reserved_pool: str = ""  # or the pool that is expected to add a node for the replacement
    replacement: PodId | None = None
    job_failures: int = 0  # for a Job's pod: the Job's failures, without the evictions that were then in progress
    capped_until: float = 0  # the eviction counts against `evict.caps` until this time
    has_reply: bool = False  # the request has had its reply, or will get no reply
    seen_by: float | None = None  # after no clear reply: if the pod is not leaving by then, it was not evicted

    @property
    def deadline(self) -> float:
        """The time at which taintwise stops following this eviction."""
        return self.seen_by or self.until


class Expectations:
    """The evictions in progress, indexed by pod, by owner and by node."""

    def __init__(self, state: ClusterState, other_actors: OtherActors, clock: Callable[[], float]) -> None:
        self._state = state
        self._other_actors = other_actors
        self._clock = clock
        self._available_at: dict[PodId, float] = {}  # for pods that turned Ready under a `minReadySeconds`
        self._evicted: set[PodId] = set()  # evicted pods whose deletion the watch has not shown yet
        self._by_pod: dict[PodId, PendingEviction] = {}
        self._by_owner: dict[ObjectRef, list[PendingEviction]] = {}
        self._by_node: dict[str, list[PendingEviction]] = {}
        self._known: dict[ObjectRef, set[PodId]] = {}  # by owner, the pods that cannot be a new replacement
        # For owners without spec.replicas: how many pods the owner is assumed to want, and until when.
        self._loss_counts_until: dict[PodId, float] = {}  # for each ending pod whose loss is part of `_sizes`
        self._sizes: dict[ObjectRef, tuple[int, float]] = {}
        self._capped: dict[PendingEviction, None] = {}  # the evictions that count against the caps, oldest first
        self._cap_counts: Counter[tuple[str, str]] = Counter()

    def __iter__(self) -> Iterator[PendingEviction]:
        return iter(self._by_pod.values())

    def of(self, owner: ObjectRef) -> list[PendingEviction]:
        """Return the evictions in progress of this owner's pods."""
        return self._by_owner.get(owner, [])

    def leaving(self, node: str) -> list[PendingEviction]:
        """Return the evictions in progress of the pods on this node."""
        return self._by_node.get(node, [])

    def eviction_of(self, pod: Pod) -> PendingEviction | None:
        """Return the pod's eviction in progress, if there is one."""
        return self._by_pod.get(pod_id(pod))

    def is_leaving(self, pod: Pod) -> bool:
        """Decide whether the pod is terminating or any actor is evicting it, even if the watch does not show that."""
        if pod.terminating or pod_id(pod) in self._by_pod or pod_id(pod) in self._evicted:
            return True
        owner = self._state.pods.owners.get(pod.key)
        return owner is not None and self._other_actors.is_evicting(pod, owner)

    def evicted_by_others(self, owner: ObjectRef) -> set[str]:
        """Return the keys of the owner's pods that another actor is about to evict."""
        uids = self._other_actors.announced_pods([owner])
        if not uids:
            return set()
        return {pod.key for pod in self._state.pods.of(owner) if pod.uid in uids}

    def staying_pods(self, node: str) -> set[str]:
        """Return the UIDs of the node's pods that are not terminating, and that no actor is removing."""
        uids = set()
        for pod in self._state.pods.on(node):
            if not (self.is_leaving(pod) or pod.is_detached or pod.is_finished):
                uids.add(pod.uid)
        return uids

    def became_ready(self, pod: Pod, owner: ObjectRef, since: float) -> float | None:
        """Record since when the pod is Ready. Return when the pod will be available, or None if it is already."""
        workload = self._state.workloads.get(owner)
        available_at = since + (workload.min_ready_seconds if workload else 0)
        if available_at <= self._clock():
            return None
        self._available_at[pod_id(pod)] = available_at
        return available_at

    def is_available(self, pod: Pod) -> bool:
        """Decide whether the pod is healthy, and has been Ready for its owner's `minReadySeconds`."""
        available_at = self._available_at.get(pod_id(pod))
        return is_healthy(pod) and (available_at is None or available_at <= self._clock())

    def begin(self, eviction: PendingEviction) -> None:
        """Start to follow an eviction that has just been planned."""
        pod, owner = eviction.pod, eviction.owner
        if owner not in self._known:
            self._known[owner] = set(map(pod_id, self._state.pods.of(owner)))
        self._by_pod[pod_id(pod)] = eviction
        self._by_owner.setdefault(owner, []).append(eviction)
        self._by_node.setdefault(pod.node, []).append(eviction)
        if eviction.capped_until:
            self._capped[eviction] = None
            self._cap_counts.update(_cap_keys(pod))

    def succeeded(self, eviction: PendingEviction) -> None:
        """Record that the API server accepted the eviction."""
        eviction.has_reply = True
        if not self._present(eviction.pod):
            return
        if not eviction.detaches:
            self._evicted.add(pod_id(eviction.pod))
        # The request may have waited a long time. A pod that became Ready in that time is not the replacement.
        if eviction.owner in self._known:
            ready_pods = [pod_id(pod) for pod in self._state.pods.of(eviction.owner) if pod.ready]
            self._known[eviction.owner].update(ready_pods)

    def cancel(self, eviction: PendingEviction) -> None:
        """Stop following an eviction that did not happen. It no longer counts against the caps."""
        self._uncap(eviction)
        self._end(eviction)

    def forget(self, pod: Pod) -> None:
        """Forget a pod, once the watch has shown its deletion."""
        self._loss_counts_until.pop(pod_id(pod), None)
        self._available_at.pop(pod_id(pod), None)
        self._evicted.discard(pod_id(pod))

    def serving(self, owner: ObjectRef) -> int:
        """Count the owner's pods that are healthy and not leaving."""
        return sum(is_healthy(pod) and not self.is_leaving(pod) for pod in self._state.pods.of(owner))

    def available(self, owner: ObjectRef) -> int:
        """Count the owner's pods that can be relied on: they are available, and neither leaving nor detached."""
        count = 0
        for pod in self._state.pods.of(owner):
            if self.is_available(pod) and not (pod.is_detached or self.is_leaving(pod)):
                count += 1
        return count

    def unavailable(self, owner: ObjectRef, now: float) -> int:
        """Count the pods that the owner wants but that are not available, whatever the cause."""
        wanted = self._replicas(owner)
        if wanted is None:
            wanted = sum(not pod.is_finished for pod in self._state.pods.of(owner))
            assumed_size, until = self._sizes.get(owner, (0, 0))
            if now < until:
                wanted = max(wanted, assumed_size)
        return wanted - self.available(owner)

    def is_short(self, owner: ObjectRef, ready: int) -> bool:
        """Decide whether the owner has fewer than `ready` available pods, and is expected to get them back."""
        is_watched = owner.kind in self._state.watched
        if is_watched and owner not in self._state.workloads and not self._live(owner):
            return False  # the owner was deleted
        replicas = self._replicas(owner)
        if replicas is not None:
            ready = min(ready, replicas)  # the owner may have been scaled down
        return self.available(owner) < ready

    def size_at_rest(self, owner: ObjectRef) -> int | None:
        """Count the owner's unfinished pods. Return None if any of those pods is not Ready, or is leaving."""
        pods = [pod for pod in self._state.pods.of(owner) if not pod.is_finished]
        if all(is_healthy(pod) and not self.is_leaving(pod) for pod in pods):
            return len(pods)
        return None

    def expect_size(self, owner: ObjectRef, size: int, until: float) -> None:
        """Assume until `until` that an owner without spec.replicas wants at least `size` pods."""
        if size and (size, until) > self._sizes.get(owner, (0, 0)) and self._replicas(owner) is None:
            self._sizes.pop(owner, None)  # insert at the end, so that the entries stay in order of expiry
            self._sizes[owner] = size, until

    def lost_pod(self, pod: Pod, owner: ObjectRef, now: float) -> None:
        """Assume that an owner without spec.replicas, such as a custom resource, wants its lost pod back."""
        if owner.kind == "DaemonSet" or self._replicas(owner) is not None:
            return
        self._loss_counts_until[pod_id(pod)] = now + FOLLOWED_FOR
        live_pods = self._live(owner)
        if live_pods:
            self.expect_size(owner, live_pods + 1, now + FOLLOWED_FOR)

    def counts_loss_of(self, pod: Pod, now: float) -> bool:
        """Return whether `lost_pod` was told of this pod, recently enough that the owner's size still includes it."""
        return now < self._loss_counts_until.get(pod_id(pod), 0)

    def size_known_until(self, owner: ObjectRef) -> float:
        """Return when the assumption about the owner's size expires, or 0 if there is no assumption."""
        return self._sizes.get(owner, (0, 0))[1]

    def _live(self, owner: ObjectRef) -> int:
        """Count the owner's pods that are neither finished nor terminating."""
        return self._state.pods.live_count(owner)

    def _replicas(self, owner: ObjectRef) -> int | None:
        """Return how many pods the owner's spec asks for, or None if that is unknown."""
        workload = self._state.workloads.get(owner)
        if workload is None or owner.kind not in _COUNTED_KINDS or workload.is_admitted:
            return None
        return 0 if workload.terminating else workload.replicas

    def cap_reached(self, caps: Caps, pod: Pod, planned: int, in_namespace: int) -> Reason | None:
        """Return the cap that evicting this pod would exceed, or None.

        The current plan's evictions are not registered yet. `planned` is their number, and `in_namespace` is the
        number of those in the pod's namespace.
        """
        limits = (caps.total, caps.per_node, caps.per_namespace)
        planned_counts = (planned, planned, in_namespace)
        for key, limit, planned_count in zip(_cap_keys(pod), limits, planned_counts, strict=True):
            if limit is not None and self._cap_counts[key] + planned_count >= limit:
                scope, _ = key
                return ReasonCode.CAP(plural(limit, "eviction"), scope)
        return None

    @property
    def caps_free_at(self) -> float | None:
        """The time at which the oldest eviction stops counting against the caps, or None if no eviction counts."""
        if not self._capped:
            return None
        oldest = next(iter(self._capped))
        return oldest.capped_until

    def end_finished(self, node: str, now: float) -> list[PendingEviction]:
        """End and return the finished evictions of every owner that has a pod leaving this node."""
        self._drop_expired(now)
        owners = dict.fromkeys(eviction.owner for eviction in self.leaving(node))
        finished = []
        for owner in owners:
            finished.extend(self._end_finished_of_owner(owner, now))
        return finished

    def _drop_expired(self, now: float) -> None:
        """Drop the expired cap entries and assumed sizes. Both dicts have their oldest entry first."""
        while self._capped:
            oldest = next(iter(self._capped))
            if oldest.capped_until > now:
                break
            self._uncap(oldest)
        while self._sizes:
            owner, (_, until) = next(iter(self._sizes.items()))
            if until > now:
                break
            del self._sizes[owner]

    def _end_finished_of_owner(self, owner: ObjectRef, now: float) -> list[PendingEviction]:
        """Match the owner's new pods with its evictions, then end and return the evictions that are over."""
        evictions = self.of(owner)
        current = {pod_id(pod): pod for pod in self._state.pods.of(owner) if not pod.terminating}
        for eviction in evictions:
            if eviction.seen_by and pod_id(eviction.pod) not in current:
                eviction.seen_by = None  # the watch has confirmed that the pod is leaving
            is_confirmed = eviction.has_reply and not eviction.seen_by
            has_left = is_confirmed or not self._present(eviction.pod)
            if has_left and eviction.replacement not in current:
                eviction.replacement = self._claim_new_pod(owner, current)
            if eviction.replacement and current[eviction.replacement].node:
                # The replacement is bound and takes up real room, so the reservation would count twice.
                eviction.reserved = ""
                eviction.reserved_pool = ""
        finished = [eviction for eviction in evictions if eviction.has_reply and self._is_over(eviction, current, now)]
        for eviction in finished:
            self._end(eviction)
        return finished

    def _claim_new_pod(self, owner: ObjectRef, current: dict[PodId, Pod]) -> PodId | None:
        """Return the ID of a new pod of the owner, or None. No other eviction is then matched with that pod."""
        known = self._known[owner]
        for candidate in current:
            if candidate not in known:
                known.add(candidate)
                return candidate
        return None

    def _is_over(self, eviction: PendingEviction, current: dict[PodId, Pod], now: float) -> bool:
        """Decide whether an eviction has nothing left to wait for. `current` has the owner's non-terminating pods."""
        if now >= eviction.deadline:
            return True
        if eviction.detaches and not self.is_short(eviction.owner, eviction.ready):
            return True  # also if the owner was scaled down
        if eviction.replacement:
            replacement = current[eviction.replacement]
            return (replacement.ready and self.is_available(replacement)) or replacement.is_finished
        if self._present(eviction.pod):
            return False
        if eviction.pod.owner is None or eviction.owner.kind == "DaemonSet":
            return True
        # The owner may have been scaled down or deleted meanwhile, so that no replacement will come.
        return not self.is_short(eviction.owner, self._live(eviction.owner) + 1)

    def _present(self, pod: Pod) -> bool:
        """Decide whether the state still has this pod, and not only another pod with the same name."""
        current = self._state.pods.by_key.get(pod.key)
        return current is not None and current.uid == pod.uid

    def _end(self, eviction: PendingEviction) -> None:
        """Remove the eviction from the indexes, unless it has ended already."""
        if self._by_pod.get(pod_id(eviction.pod)) is not eviction:
            return
        del self._by_pod[pod_id(eviction.pod)]
        self._by_owner[eviction.owner].remove(eviction)
        self._by_node[eviction.pod.node].remove(eviction)
        if not self._by_owner[eviction.owner]:
            del self._by_owner[eviction.owner], self._known[eviction.owner]
        if not self._by_node[eviction.pod.node]:
            del self._by_node[eviction.pod.node]

    def _uncap(self, eviction: PendingEviction) -> None:
        """Stop counting the eviction against the caps."""
        if eviction in self._capped:
            del self._capped[eviction]
            self._cap_counts -= Counter(_cap_keys(eviction.pod))


def _cap_keys(pod: Pod) -> list[tuple[str, str]]:
    """Return the three counters that an eviction of this pod adds to. Each key's first part appears in messages."""
    return [("in total", ""), ("per node", pod.node), ("per namespace", pod.template.namespace)]
