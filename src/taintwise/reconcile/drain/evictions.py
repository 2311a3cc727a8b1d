"""Choose the pods that `taintwise drain` evicts now.

Each pod is checked for harm just before its eviction, both in the rehearsal and in the real drain. An owner loses
one Ready pod at a time.
"""

import math

from taintwise.catalog.owners import lifted_budget
from taintwise.model.nodes import Node
from taintwise.model.pools import Pool
from taintwise.model.text import plural
from taintwise.model.units import Duration
from taintwise.model.workloads import ObjectRef, Pod
from taintwise.reconcile.actions import Action, Verb
from taintwise.reconcile.drain.request import DRAIN_RULE, DrainRequest, Harm, Risk
from taintwise.reconcile.eviction.awaited import makes_no_replacement
from taintwise.reconcile.eviction.destinations import Destinations
from taintwise.reconcile.eviction.evictor import RECHECK, Evictor
from taintwise.reconcile.eviction.expectations import FOLLOWED_FOR, PendingEviction, pod_id
from taintwise.reconcile.eviction.keep_available import detachment_of, is_service, labels_when_attached
from taintwise.reconcile.limits.disruption_check import DisruptionCheck
from taintwise.reconcile.memory import Memory
from taintwise.reconcile.node_record import Awaited
from taintwise.reconcile.plan import Plan
from taintwise.reconcile.reasons import Reason, ReasonCode
from taintwise.reconcile.rules import ActivePolicy
from taintwise.scheduling.budgets import is_healthy
from taintwise.scheduling.lifecycle import condition_status
from taintwise.state.after_eviction import (
    STARTS_WITHIN,
    AfterEviction,
    Sequel,
    is_starting,
    unready_predecessor,
    waits_for_predecessor,
    why_it_belongs_to_node,
)
from taintwise.state.cluster import ClusterState

_BLOCKED_FOR = 60  # seconds of refusals, while the drain itself waits for no replacement
_UNPLACED_FOR = 5  # seconds of waiting for a replacement that is known to have nowhere to go


def _cpu_and_memory(pod: Pod) -> tuple[int, int]:
    """Return the pod's CPU request in millicores and its memory request in bytes, as a key to sort by size."""
    requests = pod.template.shape.requests
    return requests.get("cpu", 0), requests.get("memory", 0)


class DrainEvictor(Evictor):
    """Plans the evictions of one node for a requested drain."""

    def __init__(
        self,
        state: ClusterState,
        rules: ActivePolicy,
        memory: Memory,
        check: DisruptionCheck,
        plan: Plan,
        request: DrainRequest,
    ) -> None:
        super().__init__(state, rules, memory, check, plan)
        self._request = request

    def stop(self, reason: Reason, pod: str = "") -> None:
        """Stop the whole drain with this reason. A rehearsal goes on, so that it finds every harm."""
        if not self._request.is_rehearsal:
            self._plan.skip(DRAIN_RULE, reason, pod=pod, alarm="DrainStopped")
            self._plan.is_stopped = True

    def _accept_or_stop(self, harm: Harm, pod: Pod, reason: Reason) -> bool:
        """Record the harm in the plan, and return True if it is accepted. Otherwise stop the drain and return False."""
        request, owner = self._request, self._state.pods.owners[pod.key]
        self._plan.risks.append(Risk(harm, owner, pod.key, str(reason)))
        if harm in request.accepted or (owner, harm) in request.cleared:
            return True
        self.stop(ReasonCode.CLUSTER_CHANGED(harm, reason), pod.key)
        return False

    def remaining(self) -> list[Pod]:
        """Return the pods that still have to go, and add a skip for each pod that stays.

        The filters are those of `kubectl drain`, in the same order. The drain stops if a pod that stays is a harm that
        the user has not accepted, such as a DaemonSet's pod.
        """
        plan, request = self._plan, self._request
        remaining = []
        is_kubelet_silent = condition_status(plan.node) == "Unknown"
        for pod in self._pods():
            if not request.pod_selector.matches(labels_when_attached(pod)):
                continue
            if pod.owner and pod.owner.kind.endswith("DaemonSet"):
                # kubectl asks for --ignore-daemonsets only for Kubernetes' own kind. It evicts the pod of another
                # kind, such as OpenKruise's, but that pod would come straight back, so it is left too.
                needs_flag = pod.owner.group == "apps"
                if not needs_flag or self._accept_or_stop(Harm.DAEMON_SET, pod, ReasonCode.DAEMON()):
                    plan.skip(DRAIN_RULE, ReasonCode.DAEMON(), pod=pod.key)
            elif pod.is_static:
                plan.skip(DRAIN_RULE, ReasonCode.STATIC(), pod=pod.key)
            elif pod.terminating and is_kubelet_silent:
                plan.skip(DRAIN_RULE, ReasonCode.NEVER_ENDS(), pod=pod.key)
            elif self._is_deleted_long_ago(pod):
                reason = ReasonCode.DELETED_LONG_AGO(Duration(request.skip_wait_for_delete))
                plan.skip(DRAIN_RULE, reason, pod=pod.key)
            elif pod_id(pod) in request.residents:
                remaining.append(pod)
            elif why_it_belongs_to_node(pod):
                plan.skip(DRAIN_RULE, ReasonCode.ARRIVED(), pod=pod.key)  # its operator has started it again
            elif not pod.terminating and self._accept_or_stop(Harm.MAY_RETURN, pod, ReasonCode.ARRIVED()):
                plan.skip(DRAIN_RULE, ReasonCode.ARRIVED(), pod=pod.key)
        return remaining

    def _is_deleted_long_ago(self, pod: Pod) -> bool:
        """Decide whether `--skip-wait-for-delete-timeout` ends the wait for this Terminating pod."""
        seconds = self._request.skip_wait_for_delete
        return bool(seconds and pod.deletion_time and self._plan.due_or_requeue(pod.deletion_time + seconds))

    def is_left_pending(self, owner: ObjectRef) -> bool:
        """Decide whether the user accepted `pending`, and all the owner's missing pods have nowhere to go."""
        if Harm.PENDING not in self._request.accepted:
            return False
        pods = self._state.pods.of(owner)
        unready = [pod for pod in pods if not (is_healthy(pod) or pod.terminating or pod.is_finished)]
        for pod in unready:
            if not pod.awaits_node:
                return False
            destination = Destinations(self._state, self._rules).find(pod)
            if not (isinstance(destination, Reason) and destination.code is ReasonCode.NOWHERE_TO_GO):
                return False
        return bool(unready)

    def _with_replacement_to_come(self) -> list[PendingEviction]:
        """Return the evictions in progress, except those whose replacement will never come and so needs no room."""
        evictions = []
        for eviction in self._expectations:
            workload = self._state.workloads.get(eviction.pod.owner) if eviction.pod.owner else None
            has_job_ended = workload is not None and bool(workload.jobs) and not workload.replicas
            if not has_job_ended and not makes_no_replacement(eviction.owner, self._memory, self._plan):
                evictions.append(eviction)
        return evictions

    def remove_all(self, pods: list[Pod], awaited: list[Awaited]) -> None:
        """Plan the eviction of each pod that is allowed to leave now, largest pod first.

        `awaited` has the replacements that any node of the drain waits for. If a pod stops the drain, all the evictions
        are removed from the plan.
        """
        plan, expectations = self._plan, self._expectations
        # The owners that are missing a Ready pod, or are about to lose one.
        short_owners = {eviction.owner for eviction in expectations if eviction.ready and not eviction.has_reply}
        for entry in awaited:
            if plan.now < entry.until and expectations.is_short(entry.owner, entry.ready):
                short_owners.add(entry.owner)
        short_owners = {owner for owner in short_owners if not makes_no_replacement(owner, self._memory, plan)}

        # The largest pods go first, while there is still a choice of room.
        pods = sorted(pods, key=_cpu_and_memory, reverse=True)
        destinations = Destinations(self._state, self._rules)
        with self._state.scheduler_with_pods.trial():
            destinations.reserve(self._with_replacement_to_come())
            for pod in pods:
                owner = self._state.pods.owners[pod.key]
                is_paced = is_healthy(pod) and not detachment_of(pod)
                if is_paced and (owner in short_owners or self._has_unreplaced(pod)):
                    plan.skip(DRAIN_RULE, ReasonCode.ONE_AT_A_TIME(owner), pod=pod.key)
                    plan.waits_on.add(owner)
                    plan.retry(plan.now + RECHECK)
                elif not (plan.is_stopped or self._is_blocked(pod, is_idle=not short_owners)):
                    self._evict_if_allowed(pod, destinations)
        if plan.is_stopped:
            plan.evictions.clear()

    def _has_unreplaced(self, pod: Pod) -> bool:
        """Decide whether another pod of the same owner is being evicted and is not replaced yet."""
        owner, now = self._state.pods.owners[pod.key], self._plan.now
        if any(eviction.owner == owner and eviction.ready for eviction in self._plan.evictions):
            return True
        if makes_no_replacement(owner, self._memory, self._plan):
            return False
        return any(
            now < eviction.until and (eviction.detaches or self._expectations.is_short(owner, eviction.ready))
            for eviction in self._expectations.of(owner)
        )

    def _is_blocked(self, pod: Pod, *, is_idle: bool) -> bool:
        """Decide whether the pod has to wait after a refusal, and stop the drain if a PDB blocks the pod permanently.

        `is_idle` means that the drain waits for no replacement, so nothing that it does will free the PDB.
        """
        plan = self._plan
        if (refusal := self._memory.backoffs.budget_refusal(pod)) is not None:
            since = plan.seen.since(("blocked", pod.key), is_idle, plan.now)
            # An operator that lifts its PDB, or a replica that is starting, may need much more than a minute.
            may_be_freed = lifted_budget(pod.template) or self._starting_replica(pod)
            is_overdue = is_idle and since + (self._patience if may_be_freed else _BLOCKED_FOR) <= plan.now
            if is_overdue and not self._accept_or_stop(Harm.BLOCKED, pod, refusal):
                return True
        return self._skip_if_backed_off(DRAIN_RULE, pod)

    @property
    def _patience(self) -> float:
        """The seconds to wait for something that should happen by itself. With --timeout, that flag ends the wait."""
        return math.inf if self._request.timeout else STARTS_WITHIN

    def _starting_replica(self, pod: Pod) -> Pod | None:
        """Return a pod of the same owner that is not Ready now, but should be Ready or replaced soon."""
        request, owner = self._request, self._state.pods.owners[pod.key]
        within = max(STARTS_WITHIN, request.timeout)
        for other in self._state.pods.of(owner):
            if other.terminating or is_starting(other, request.started, within):
                return other
        # The replacement of a pod that this drain has evicted may not exist yet.
        for eviction in self._expectations.of(owner):
            was_sound = is_healthy(eviction.pod) or is_starting(eviction.pod, request.started, within)
            if was_sound and self._plan.now < eviction.until:
                return eviction.pod
        return None

    def _wait_or_accept(self, harm: Harm, pod: Pod, reason: Reason) -> bool:
        """Return whether the pod can be evicted now despite the harm.

        If another replica is starting, the pod normally waits first, because that replica would avoid the harm.
        Otherwise `_accept_or_stop` decides, and can stop the drain.
        """
        plan, request = self._plan, self._request
        starting = self._starting_replica(pod)
        if starting and (request.is_rehearsal or harm not in request.accepted):
            since = plan.seen.since(("starting", pod.key), True, plan.now)
            if not plan.due_or_requeue(since + self._patience):
                plan.skip(DRAIN_RULE, ReasonCode.SIBLING_STARTING(starting.key), pod=pod.key)
                plan.waits_on.add(self._state.pods.owners[pod.key])
                return False
        return self._accept_or_stop(harm, pod, reason)

    def _evict_if_allowed(self, pod: Pod, destinations: Destinations) -> None:
        """Check one pod for every harm, and plan its eviction if no harm forbids that."""
        action = Action(verb=Verb.EVICT, rule=DRAIN_RULE, reason=ReasonCode.DRAIN_ASKED(), node=pod.node, pod=pod.key)
        eviction = self._check.pending(action, pod, None)
        eviction.grace_period = self._request.grace_period
        after = self._after_eviction(eviction)
        is_replaced_elsewhere = not after.is_lost and after.sequel is not Sequel.BELONGS_TO_NODE
        if not (is_replaced_elsewhere and is_service(pod, eviction.owner) and is_healthy(pod)):
            eviction.ready = 0  # nothing that served is missing, so there is nothing to wait for
        if pod.template.shape.has_empty_dir and not self._accept_or_stop(Harm.EMPTY_DIR, pod, ReasonCode.EMPTY_DIR()):
            return
        if detachment_of(pod):
            if not self._finish_detached(eviction):
                self.stop(ReasonCode.NOT_REPLACED(eviction.owner, Duration(FOLLOWED_FOR)), pod.key)
        elif not self._owner_allows(eviction, after):
            return
        elif not is_replaced_elsewhere:
            self._evict(eviction)
        elif self._choose_destination_or_wait(eviction, destinations) and self._keeps_service_up(
            eviction, destinations
        ):
            self._evict(eviction)
            destinations.reserve([eviction])

    def _owner_allows(self, eviction: PendingEviction, after: AfterEviction) -> bool:
        """Decide whether what the owner does after the eviction is harmless, or is a harm that the user accepted.

        A harm that the user has not accepted stops the drain, or first makes the pod wait for a starting replica.
        """
        pod = eviction.pod
        if after.is_lost:
            return self._accept_or_stop(Harm.LOST, pod, ReasonCode.OWNER(after.reason))
        if after.sequel is Sequel.MAY_FAIL_JOB:
            return self._accept_or_stop(Harm.UNKNOWN, pod, ReasonCode.OWNER(after.reason))
        if predecessor := unready_predecessor(self._state, pod):
            eviction.until = self._plan.now + _UNPLACED_FOR
            return self._wait_or_accept(Harm.PENDING, pod, ReasonCode.OWNER(waits_for_predecessor(predecessor)))
        return True

    def _choose_destination_or_wait(self, eviction: PendingEviction, destinations: Destinations) -> bool:
        """Choose the replacement's destination, and return whether the eviction may go ahead.

        If room is short, the pod waits until the earlier replacements are bound.
        """
        plan, pod = self._plan, eviction.pod
        if destinations.may_go_to(pod, self._request.nodes) and not self._accept_or_stop(
            Harm.MAY_RETURN, pod, ReasonCode.TOLERATES_CORDON()
        ):
            return False
        unplaced = [other for other in (*self._with_replacement_to_come(), *plan.evictions) if other.reserved]
        match destination := destinations.find(pod, prefers_room=True):
            case Node(name=name):
                eviction.reserved = name
            case Pool(name=name):
                eviction.reserved_pool = name
            case Reason(code=ReasonCode.FIT_UNKNOWN):
                if self._request.keep_available:
                    self._keep_available(eviction, destinations, is_fit_unknown=True)
                return bool(eviction.detaches) or self._accept_or_stop(Harm.UNKNOWN, pod, destination)
        if unplaced and (isinstance(destination, Reason) or destinations.compete([*unplaced, eviction])):
            plan.skip(DRAIN_RULE, ReasonCode.ROOM_IS_SHORT(), pod=pod.key)
            plan.waits_on.update(other.owner for other in unplaced)
            plan.retry(plan.now + RECHECK)
            return False
        if isinstance(destination, Reason) and Harm.PENDING in self._request.accepted:
            eviction.until = plan.now + _UNPLACED_FOR
        return not isinstance(destination, Reason) or self._accept_or_stop(Harm.PENDING, pod, destination)

    def _keeps_service_up(self, eviction: PendingEviction, destinations: Destinations) -> bool:
        """Return whether the owner keeps a Ready pod after the eviction, or downtime is acceptable.

        With `keep_available`, this can turn the eviction into a detachment, so that the replacement starts first.
        Downtime that needs the user's acceptance, and does not have it, makes the pod wait or stops the drain.
        """
        pod, workload = eviction.pod, self._state.workloads.get(eviction.owner)
        refusal = None
        if self._request.keep_available and not eviction.detaches:
            refusal = self._keep_available(eviction, destinations)
        if eviction.detaches or not eviction.ready:
            return True
        if eviction.ready > 1:
            eviction.others_needed = 1
            return True
        if workload and workload.replicas > 1:
            return self._wait_or_accept(Harm.ALL_DOWN, pod, ReasonCode.LAST_READY(plural(workload.replicas, "replica")))
        if refusal is None:
            return True
        # A replacement that was accepted as Pending means downtime already, and the rehearsal reports only `pending`.
        is_left_pending = any(risk.harm is Harm.PENDING and risk.pod == pod.key for risk in self._plan.risks)
        return is_left_pending or self._accept_or_stop(Harm.DOWNTIME, pod, refusal)
