"""Plan one node for `taintwise drain`: the cordon, the evictions that are safe now, and the drain record.

A node is first cordoned. Its pods are evicted only when every node of the request is cordoned and the node has a
slot. The node is drained when its pods are gone and their replacements are Ready.

A node belongs to the drain whose start time is in the node's record. A later drain takes the node over by writing its
own start time, and `--undo` removes the record. The earlier drain sees either change, and stops.
"""

from collections.abc import Iterable, Sequence

from msgspec.structs import replace

from taintwise.model.text import join_words, plural
from taintwise.model.units import Duration
from taintwise.model.workloads import Pod
from taintwise.reconcile.actions import Action, Verb
from taintwise.reconcile.drain.evictions import DrainEvictor
from taintwise.reconcile.drain.request import (
    DRAIN_RULE,
    DrainRecord,
    DrainRequest,
    Harm,
    drain_record_of,
    has_drain_cordon,
    with_drain_record,
    without_upgrade_record,
)
from taintwise.reconcile.drain.slot_holders import with_slot_holders
from taintwise.reconcile.drain.slow_replacements import with_later_deadlines
from taintwise.reconcile.eviction.awaited import makes_no_replacement, next_awaited, still_awaited, without_withdrawn
from taintwise.reconcile.eviction.expectations import FOLLOWED_FOR, PendingEviction, pod_id
from taintwise.reconcile.eviction.keep_available import detachment_of, is_service, labels_when_attached
from taintwise.reconcile.eviction.reattachment import reattach, reattach_stalled
from taintwise.reconcile.limits.disruption_check import DisruptionCheck
from taintwise.reconcile.limits.slots import ROOM_IN_LIMITS
from taintwise.reconcile.memory import Memory
from taintwise.reconcile.node_record import Awaited, record_of
from taintwise.reconcile.plan import Plan
from taintwise.reconcile.reasons import Reason, ReasonCode
from taintwise.reconcile.rules import ActivePolicy
from taintwise.scheduling.budgets import is_healthy
from taintwise.state.cluster import ClusterState


def serving_residents(state: ClusterState, memory: Memory, request: DrainRequest, node: str) -> list[Pod]:
    """Return the node's serving pods that the drain has yet to remove, and that their owners would replace."""
    pods = []
    for pod in state.pods.on(node):
        is_chosen = pod_id(pod) in request.residents and request.pod_selector.matches(labels_when_attached(pod))
        is_replaced = is_service(pod, state.pods.owners[pod.key]) and not (pod.is_static or pod.is_detached)
        if is_chosen and is_replaced and is_healthy(pod) and not memory.expectations.is_leaving(pod):
            pods.append(pod)
    return pods


def _concerns_other_actors(eviction: PendingEviction) -> bool:
    """Return whether other taintwise processes must be told of the eviction, through the node's drain record.

    That is the case if the eviction takes a serving pod, or could use up one of a Job's retries.
    """
    return bool(eviction.ready) or eviction.owner.group == "batch"


def _next_step_of_replacement(pods: Iterable[Pod]) -> str:
    """Return what an owner's replacement has yet to do. `pods` are all the owner's pods."""
    unready = [pod for pod in pods if not (is_healthy(pod) or pod.terminating or pod.is_finished)]
    if not unready:
        return "be created"
    newest = max(unready, key=lambda pod: (pod.created or 0, pod.name))
    return f"be scheduled ({newest.name})" if newest.awaits_node else f"become Ready ({newest.name} on {newest.node})"


class NodeDrain:
    """Plans the drain of one node during one reconcile."""

    def __init__(
        self,
        state: ClusterState,
        rules: ActivePolicy,
        memory: Memory,
        check: DisruptionCheck,
        plan: Plan,
        request: DrainRequest,
    ) -> None:
        self._state = state
        self._rules = rules
        self._memory = memory
        self._check = check
        self._plan = plan
        self._request = request
        self._stored = drain_record_of(plan.node)
        present = [state.nodes[name] for name in request.nodes if name in state.nodes]
        self._targets = [node for node in present if not memory.is_registered_again(node)]
        self._evictor = DrainEvictor(state, rules, memory, check, plan, request)

    def plan(self) -> None:
        """Add the node's next step to the plan: cordon, evict, or finish."""
        plan, request = self._plan, self._request
        if request.phase != "drain":
            self._finish()
        elif reason := self._why_no_longer_own():
            self._evictor.stop(reason)
        elif self._stored.started != request.started:
            self._cordon()
        elif not plan.node.unschedulable:
            self._evictor.stop(ReasonCode.UNCORDONED())
        else:
            self._drain()

    def _why_no_longer_own(self) -> Reason | None:
        """Return a reason if another drain has taken the node over, or someone has undone this drain on the node."""
        plan, request, recorded_start = self._plan, self._request, self._stored.started
        if recorded_start == request.started or request.is_rehearsal:
            return None
        if (plan.node.name, request.started) in self._memory.drain_records:
            return ReasonCode.TAKEN_OVER() if recorded_start else ReasonCode.UNDONE_MEANWHILE()
        # Never take a node from a drain that began later. Otherwise two drains of the same nodes could stop each other.
        if request.started < recorded_start <= plan.now:
            return ReasonCode.TAKEN_OVER()
        return None

    def _cordon(self) -> None:
        """Cordon the node and start this run's record, unless a pause is in force."""
        node, stored = self._plan.node, self._stored
        if self._check.pause:
            self._stop_if_timed_out(is_queued=False, left=[])
            self._plan.skip(DRAIN_RULE, self._check.pause)
            self._reattach_stalled(wanted=[])
            return
        # The controller would remove its own cordon when its problem clears, so the drain claims that cordon too.
        owns_cordon = not node.unschedulable or has_drain_cordon(node) or record_of(node).cordoned
        awaited = tuple(still_awaited(stored.awaited, self._memory, self._plan))
        record = replace(stored, started=self._request.started, cordoned=owns_cordon, drained=False, awaited=awaited)
        record = replace(record, drained_at=None, stopped=False, user=self._request.user, reason=self._request.reason)
        self._plan.wanted = with_drain_record(replace(node, unschedulable=True), record)
        if not node.unschedulable:
            self._changed(Verb.CORDON, ReasonCode.DRAIN_ASKED())

    def _drain(self) -> None:
        """Plan the evictions that may start now on a cordoned node, and update the drain record."""
        plan, evictor = self._plan, self._evictor
        remaining = evictor.remaining()
        waiting = self._waiting()
        # No pod leaves before every node is cordoned, or its replacement could land on a node that is drained next.
        uncordoned = [node.ref for node in self._targets if not node.unschedulable]
        plan.waits_on.update(uncordoned)

        to_evict, denied = self._sort_out(remaining)
        is_given_up = bool(denied) and len(denied) == len(remaining)
        if is_given_up and not waiting:
            plan.skip(DRAIN_RULE, ReasonCode.ONLY_DENIED_LEFT(plural(len(denied), "pod")))
        refusal = self._refusal() if to_evict else None
        if refusal:
            plan.skip(DRAIN_RULE, refusal)
        is_queued = bool(refusal and not self._check.pause and self._others_draining())
        is_late = False
        if waiting or (remaining and not is_given_up):
            is_late = self._stop_if_timed_out(is_queued=is_queued, left=remaining, waiting=waiting)

        if to_evict and not (refusal or uncordoned or is_late):
            evictor.remove_all(to_evict, self._awaited_anywhere(to_evict))
        self._reattach_stalled(wanted=remaining)
        for pod in remaining:
            if pod.terminating:
                plan.skip(DRAIN_RULE, ReasonCode.TERMINATING(), pod=pod.key)
        record = self._record(remaining, waiting, is_refused=bool(refusal) or is_given_up)
        plan.wanted = with_drain_record(plan.node, record)

    def _sort_out(self, remaining: list[Pod]) -> tuple[list[Pod], list[Pod]]:
        """Return two lists: the pods to evict, and the pods that the API server will not evict.

        Pods that are already leaving, and Job pods that are left to finish, are in neither list. This also adds skips
        to the plan, which tell the user why a pod is still there.
        """
        plan, backoffs = self._plan, self._memory.backoffs
        to_evict, denied = [], []
        for pod in remaining:
            if pod.terminating:
                continue
            if self._memory.expectations.is_leaving(pod):
                if self._has_failed_eviction(pod) and (failure := backoffs.last_refusal(pod)):
                    plan.skip(DRAIN_RULE, ReasonCode.EVICTION_RETRIED(failure), pod=pod.key)
            elif denial := backoffs.denial(pod):
                # As in kubectl, the other pods still go.
                plan.skip(DRAIN_RULE, ReasonCode.EVICTION_DENIED(denial), pod=pod.key)
                denied.append(pod)
            elif self._request.lets_finish(pod) and pod.owner:
                plan.skip(DRAIN_RULE, ReasonCode.JOB_RUNS(pod.owner.name), pod=pod.key)
            else:
                to_evict.append(pod)
        return to_evict, denied

    def _has_failed_eviction(self, pod: Pod) -> bool:
        """Decide whether the pod's last eviction got an error or no reply, and the pod shows no sign of leaving."""
        eviction = self._memory.expectations.eviction_of(pod)
        return eviction is not None and eviction.seen_by is not None and not pod.terminating

    def _reattach_stalled(self, wanted: list[Pod]) -> None:
        """Put back the node's detached pods that are not going to be evicted soon, for example during a pause."""
        keys = {pod.key for pod in wanted}
        reattach_stalled(self._state, self._rules, self._memory, self._check, self._plan, keys)

    def _awaited_anywhere(self, pods: list[Pod]) -> list[Awaited]:
        """Return the replacements that this drain waits for, and those of these pods' owners that others wait for."""
        awaited: list[Awaited] = []
        for node in self._targets:
            awaited.extend(drain_record_of(node).awaited)
        owners = {self._state.pods.owners[pod.key] for pod in pods}
        for owner in owners:
            awaited.extend(self._memory.other_actors.awaited(owner))
        for entries_of_deleted_node in self._memory.awaited.values():
            awaited.extend(entry for entry in entries_of_deleted_node if entry.owner in owners)
        return awaited

    def _waiting(self) -> list[Awaited]:
        """Return the owners whose replacements the node waits for, and stop the drain if a replacement is overdue."""
        return self._wait_for_replacements(self._stored.awaited)

    def _wait_for_replacements(self, entries: tuple[Awaited, ...]) -> list[Awaited]:
        """Return the entries whose owner is still short of pods, and add a skip for each of them.

        If a replacement is overdue, this stops the drain, unless the user accepted the harm `pending`.
        """
        plan, expectations = self._plan, self._memory.expectations
        entries = tuple(with_later_deadlines(entries, self._state, self._request, plan))
        entries = tuple(entry for entry in entries if not makes_no_replacement(entry.owner, self._memory, plan))
        for entry in without_withdrawn(entries, self._memory, plan):
            is_late = entry.until <= plan.now and expectations.is_short(entry.owner, entry.ready)
            if is_late and Harm.PENDING not in self._request.accepted:
                self._evictor.stop(ReasonCode.NOT_REPLACED(entry.owner, Duration(FOLLOWED_FOR)))
        short = still_awaited(entries, self._memory, plan)
        waiting = [entry for entry in short if not self._evictor.is_left_pending(entry.owner)]
        for entry in waiting:
            pods = self._state.pods.of(entry.owner)
            # Until an eviction has succeeded, there is no replacement to speak of.
            is_unanswered = any(not eviction.has_reply for eviction in expectations.of(entry.owner))
            if not is_unanswered and not any(self._has_failed_eviction(pod) for pod in pods):
                plan.skip(DRAIN_RULE, ReasonCode.AWAITED(entry.owner, _next_step_of_replacement(pods)))
        return waiting

    def follow_deleted(self) -> bool:
        """Wait for the pods of a node that was deleted during the drain. Return whether all of them are replaced.

        If a node has registered again under the same name, that new node is left alone.
        """
        plan, name = self._plan, self._plan.node.name
        waiting = self._wait_for_replacements(self._memory.awaited[name])
        stranded = serving_residents(self._state, self._memory, self._request, name)
        if stranded and name in self._state.nodes:
            self._evictor.stop(ReasonCode.REGISTERED_AGAIN(join_words(pod.key for pod in stranded)))
        for pod in stranded:
            plan.skip(DRAIN_RULE, ReasonCode.NODE_DELETED(), pod=pod.key)
        if waiting or stranded:
            self._stop_if_timed_out(is_queued=False, left=stranded, waiting=waiting)
        return not (waiting or stranded or plan.is_stopped)

    def _others_draining(self) -> set[str]:
        """Return the other nodes of this request that hold a slot."""
        return (self._memory.disruptions.disrupted(self._plan.now) & self._request.nodes) - {self._plan.node.name}

    def _refusal(self) -> Reason | None:
        """Return what forbids evictions on the node now: a pause, the policy's limits, or `--max-unavailable`.

        Return None if evictions are allowed.
        """
        plan, limit = self._plan, self._request.max_unavailable
        if reason := self._check.refusal():
            return with_slot_holders(reason, self._state, self._memory, plan, self._request)
        others, name = self._others_draining(), plan.node.name
        # If too many nodes hold a slot, the first nodes by name go on.
        ahead = {other for other in others if other < name} if self._has_slot else others
        if limit is None or len(ahead) < limit:
            return None
        plan.waits_on.add(ROOM_IN_LIMITS)
        return ReasonCode.WAVE(plural(limit, "node"))

    @property
    def _has_slot(self) -> bool:
        """Whether the node's drain record holds an unexpired slot: a place among the nodes allowed to be disrupted."""
        return (self._stored.slot_until or 0) > self._plan.now

    def _stop_if_timed_out(self, *, is_queued: bool, left: list[Pod], waiting: Sequence[Awaited] = ()) -> bool:
        """Stop the drain and return True if the node's `--timeout` has passed.

        As in kubectl, each node has the whole timeout. The time does not run while the node is queued behind others.
        `is_queued` says that the node is waiting for its turn. The message names the pods in `left`, or else the owners
        in `waiting`.
        """
        plan, timeout = self._plan, self._request.timeout
        since = plan.seen.since("queued", is_queued, plan.now)
        if not timeout or is_queued or not plan.due_or_requeue(since + timeout):
            return False
        if waiting and not left:
            owners = join_words(entry.owner.title for entry in waiting)
            self._evictor.stop(ReasonCode.REPLACEMENT_TIMED_OUT(Duration(timeout), owners))
        else:
            names = join_words(pod.key for pod in left)
            self._evictor.stop(ReasonCode.DRAIN_FAILED(Duration(timeout), names or "a pause or a limit to end"))
        return True

    def _record(self, remaining: list[Pod], waiting: list[Awaited], *, is_refused: bool) -> DrainRecord:
        """Return the node's next drain record: whether the node is drained, what it waits for, and its slot.

        `is_refused` says that the remaining pods cannot be evicted now, so the node keeps no slot for those pods.
        """
        plan, stored, memory = self._plan, self._stored, self._memory
        leaving = [*memory.expectations.leaving(plan.node.name), *plan.evictions]
        for eviction in leaving:
            plan.requeue(eviction.deadline)
        keys = {pod.key for pod in remaining}
        unfinished = [eviction for eviction in leaving if eviction.pod.key in keys or not eviction.has_reply]
        announced = [eviction for eviction in unfinished if _concerns_other_actors(eviction)]
        awaited = next_awaited(stored.awaited, waiting, announced, memory, plan)

        # Between two evictions the node keeps its slot, unless a PodDisruptionBudget may block it permanently.
        keeps_turn = self._has_slot and not is_refused and Harm.BLOCKED not in self._request.accepted
        is_ending = any(pod.terminating or pod.is_detached for pod in remaining) and self._has_slot
        slot_until = None
        if awaited or unfinished or is_ending or (remaining and keeps_turn):
            # Renew the slot only when half of its time has passed, because each renewal is a write.
            is_fresh = self._has_slot and not plan.due_or_requeue((stored.slot_until or 0) - FOLLOWED_FOR / 2)
            slot_until = stored.slot_until if is_fresh else plan.now + FOLLOWED_FOR
        is_drained = not (remaining or awaited or unfinished or plan.is_stopped)
        started = memory.disruptions.started(plan.node.name)
        stored = replace(stored, drained_at=(stored.drained_at or round(plan.now)) if is_drained else None)
        return replace(stored, drained=is_drained, slot_until=slot_until, awaited=awaited, disrupted_at=started)

    def _finish(self) -> None:
        """End the drain on this node, for the phases `stop` and `undo`."""
        if self._request.phase == "undo":
            self._reattach_pods(ReasonCode.DRAIN_UNDONE())
            self._undo_cordon()
        elif self._stored.started not in (0, self._request.started):
            self._reattach_stalled(wanted=[])  # the node is another drain's, and so are its detached pods
        else:
            self._reattach_pods(ReasonCode.DRAIN_ENDED())
            self._release_slot()

    def _reattach_pods(self, reason: Reason) -> None:
        """Put back every pod that a drain has detached on this node, and any pod that a controller has abandoned."""
        name = self._plan.node.name
        # The watch may not show a recent detachment yet.
        being_detached = {eviction.pod.key for eviction in self._memory.expectations.leaving(name) if eviction.detaches}
        for pod in self._state.pods.on(name):
            detachment = detachment_of(pod)
            is_detached_by_drain = pod.key in being_detached or (detachment and detachment.rule == DRAIN_RULE)
            if is_detached_by_drain and not pod.terminating:
                reattach(self._plan, pod, DRAIN_RULE, reason)
        self._reattach_stalled(wanted=[])

    def _release_slot(self) -> None:
        """Keep the node's slot only for as long as the node waits for replacements."""
        plan, stored = self._plan, self._stored
        if stored.started != self._request.started:
            return
        waiting = still_awaited(stored.awaited, self._memory, plan)
        # An eviction that is still on its way may succeed, so it stays announced.
        leaving = self._memory.expectations.leaving(plan.node.name)
        unanswered = [eviction for eviction in leaving if _concerns_other_actors(eviction) and not eviction.has_reply]
        awaited = next_awaited(stored.awaited, waiting, unanswered, self._memory, plan)
        until = max((entry.until for entry in awaited), default=None)
        disrupted_at = self._memory.disruptions.started(plan.node.name)
        record = replace(
            stored, slot_until=until, awaited=awaited, disrupted_at=disrupted_at, stopped=not stored.drained
        )
        plan.wanted = with_drain_record(plan.node, record)

    def _undo_cordon(self) -> None:
        """Remove the drain record, and uncordon the node if only the drain owns the cordon."""
        plan, node = self._plan, self._plan.node
        plan.wanted = with_drain_record(node, None)
        ends_wave = self._request.waves is not None
        if not ends_wave:
            plan.wanted = without_upgrade_record(plan.wanted)
        if has_drain_cordon(node) and not record_of(node).cordoned:
            plan.wanted = replace(plan.wanted, unschedulable=False)
            self._changed(Verb.UNCORDON, ReasonCode.UPGRADED() if ends_wave else ReasonCode.DRAIN_UNDONE())
        elif node.unschedulable:
            plan.skip(DRAIN_RULE, ReasonCode.ANOTHERS_CORDON())

    def _changed(self, verb: Verb, reason: Reason) -> None:
        """Add a cordon or an uncordon to the changes that the plan reports."""
        self._plan.changes.append(Action(verb=verb, rule=DRAIN_RULE, reason=reason, node=self._plan.node.name))
