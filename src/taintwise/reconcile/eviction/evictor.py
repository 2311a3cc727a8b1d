"""Choose which of a node's pods to evict now, for the policy's `evict` section and for a problem's drain.

The evictor sends nothing. It proposes each eviction to `DisruptionCheck`, which adds the eviction to the plan or
refuses. For `evict`, a pod that does not tolerate a listed taint goes through these checks in order: is the pod
spared; do the limits have room; do a backoff, the caps or `maxPerOwner` make it wait; does the replacement have
somewhere to go (`requireFit`); and must the replacement start first (`keepAvailable`).

Invariants:

- A pod that a rule wants gone, but that stays, gets a skip with the reason. Only a settling wait of a few seconds
  is not reported.
- No rule evicts a pod if that fails the pod's Job, or if the Job cannot be read.
- A pod that is leaving already is not evicted again, even if several rules want it gone.
- For `evict`, room that is reserved for one replacement is not offered to the next. The reservations are made in a
  *trial*: a change to the scheduler's model that is undone at the end of the `with` block.
- A detached pod (see `keep_available`) is in the end either evicted or put back into its ReplicaSet.
"""

from collections.abc import Collection, Iterable
from contextlib import nullcontext

from msgspec import Struct
from msgspec.structs import replace

from taintwise.model.nodes import Node
from taintwise.model.policy_nodes import Caps, Evict, Profile, Spared
from taintwise.model.pools import Pool
from taintwise.model.taints import NO_SCHEDULE, Taint
from taintwise.model.text import join_words
from taintwise.model.units import Duration
from taintwise.model.workloads import Detachment, ObjectRef, Pod
from taintwise.reconcile.actions import Action, Verb
from taintwise.reconcile.drain.slow_replacements import keeps_pod_detached
from taintwise.reconcile.eviction.descheduler import left_alone_because, profile_taints
from taintwise.reconcile.eviction.destinations import Destinations, settled_at
from taintwise.reconcile.eviction.expectations import EVICT_RULE, FOLLOWED_FOR, ROOM_IN_CAPS, PendingEviction
from taintwise.reconcile.eviction.filters import spared_because
from taintwise.reconcile.eviction.job_failures import after_planned_eviction
from taintwise.reconcile.eviction.keep_available import detachment_of, is_service, why_cannot_run_twice
from taintwise.reconcile.eviction.reattachment import reattach, reattach_stalled
from taintwise.reconcile.limits.disruption_check import DisruptionCheck
from taintwise.reconcile.memory import Memory
from taintwise.reconcile.node_record import ProblemRecord, is_ignored, problem_rule, record_of
from taintwise.reconcile.plan import Plan
from taintwise.reconcile.problems import ProblemStep
from taintwise.reconcile.reasons import Reason, ReasonCode
from taintwise.reconcile.rules import ActivePolicy
from taintwise.scheduling.budgets import is_healthy
from taintwise.scheduling.do_not_disrupt import protection_ends_at
from taintwise.scheduling.tolerations import tolerates
from taintwise.state.after_eviction import AfterEviction, unready_predecessor, waits_for_predecessor
from taintwise.state.cluster import ClusterState
from taintwise.state.taint_classes import TaintClasses, is_listed

RECHECK = 15  # seconds between reconciles while a pod waits for a change anywhere in the cluster
_SHORTEST_REPORTED_WAIT = 5  # seconds


class Violation(Struct, frozen=True):
    """A taint that pods must tolerate to stay on the node, with the descheduler profile that says so, if any."""

    taint: Taint
    profile: Profile | None = None


def taints_to_evict_for(evict: Evict, node: Node, classes: TaintClasses) -> list[Violation]:
    """Return the node's taints that `evict` acts on, through `evict.taints` or through a descheduler profile."""
    if not node.taints or is_ignored(node) or not evict.node_selector.matches(node.labels):
        return []
    # "*" stands for every permanent taint that taintwise did not write.
    matched_by_wildcard: Collection[Taint] = ()
    if "*" in evict.taints:
        written_by_taintwise = record_of(node).owners
        matched_by_wildcard = classes.dedicated(taint for taint in node.taints if taint not in written_by_taintwise)

    violations = []
    for taint in node.taints:
        if taint.effect == NO_SCHEDULE and (taint in matched_by_wildcard or is_listed(taint, evict.taints)):
            violations.append(Violation(taint))
    for profile in evict.profiles:
        for taint in profile_taints(profile, node):
            violations.append(Violation(taint, profile))
    return violations


def untolerated_by(pod: Pod, candidates: list[Violation]) -> list[Violation]:
    """Return the candidates whose taint the pod does not tolerate."""
    return [candidate for candidate in candidates if not tolerates(pod.template.shape.tolerations, candidate.taint)]


class Evictor:
    """Plans the evictions of one node during one reconcile."""

    def __init__(
        self, state: ClusterState, rules: ActivePolicy, memory: Memory, check: DisruptionCheck, plan: Plan
    ) -> None:
        self._state = state
        self._rules = rules
        self._memory = memory
        self._expectations = memory.expectations
        self._check = check
        self._plan = plan
        self._planned = {eviction.pod.key for eviction in plan.expected}  # the pods that this plan removes
        self._wanted: set[str] = set()  # the pods that some rule wants gone, now or later
        self._is_only_node = False  # no other node that `evict` selects is Ready

    def drain(self, step: ProblemStep, record: ProblemRecord) -> ProblemRecord:
        """Plan the next evictions of a problem's drain. Return the problem's record with the drain's new state."""
        problem, plan = step.problem, self._plan
        if not (step.drains and problem.drain):
            return record
        rule = problem_rule(problem.name)
        remaining = self._pods_to_drain(step, rule)
        if not remaining:
            if record.drain != "drained":
                plan.notice(rule, ReasonCode.DRAINED())
            return replace(record, drain="drained")

        if record.drain != "failed":
            self._wanted.update(pod.key for pod in remaining)
            if refusal := self._check.refusal():
                for pod in remaining:
                    if not self._is_leaving(pod):
                        plan.skip(rule, refusal, pod=pod.key)
                # The drain's timeout runs only while the drain is allowed to evict.
                return replace(record, drain="draining", drain_since=None)

        since = plan.now if record.drain == "drained" or record.drain_since is None else record.drain_since
        if plan.due_or_requeue(since + problem.drain_timeout):
            pods_left = join_words(pod.key for pod in remaining)
            plan.skip(rule, ReasonCode.DRAIN_FAILED(problem.drain_timeout, pods_left), alarm="DrainFailed")
            return replace(record, drain="failed")

        for pod in remaining:
            if not self._is_leaving(pod) and not self._skip_if_backed_off(rule, pod):
                self._drain_pod(step, rule, pod)
        return replace(record, drain="draining", drain_since=since)

    def _pods_to_drain(self, step: ProblemStep, rule: str) -> list[Pod]:
        """Return the pods that must go before the node is drained, and add a skip for each spared pod."""
        remaining = []
        for pod in self._pods():
            if spared := self._spared_because(pod, step.problem.spare):
                self._plan.skip(rule, spared, pod=pod.key)
                continue
            # In a dry run an evicted pod never really goes, so count it as gone.
            if not (self._rules.mode.is_dry_run and self._is_leaving(pod)):
                remaining.append(pod)
        return remaining

    def _drain_pod(self, step: ProblemStep, rule: str, pod: Pod) -> None:
        """Plan the eviction of one pod for a problem's drain, or its detachment if the replacement must start first."""
        action = Action(verb=Verb.EVICT, rule=rule, reason=ReasonCode.DRAINING(step.reason), node=pod.node, pod=pod.key)
        eviction = self._check.pending(action, pod, step.problem.taint)
        if self._skip_if_job_would_fail(eviction):
            return
        if detachment_of(pod):
            self._finish_detached(eviction)
        elif not step.problem.keep_available or self._stays_available(eviction, Destinations(self._state, self._rules)):
            self._evict(eviction)

    def enforce(self, evict: Evict, node: Node) -> None:
        """Plan the evictions for the policy's `evict` section. `node` has the taints that the plan's write leaves."""
        candidates = taints_to_evict_for(evict, node, self._rules.classes)
        if not candidates:
            return
        if evict.profiles:
            self._is_only_node = not self._has_other_ready_node(evict)
        self._wanted.update(pod.key for pod in self._pods() if untolerated_by(pod, candidates))
        evictable = self._evictable_pods(evict, candidates)
        if not evictable:
            return
        if refusal := self._check.refusal(is_limited=not evict.ignore_limits):
            for pod, _ in evictable:
                self._plan.skip(EVICT_RULE, refusal, pod=pod.key)
            return

        destinations = Destinations(self._state, self._rules)
        needs_room = evict.require_fit or evict.keep_available
        # The scheduler's model is costly to build, so it is used only if replacements need a place.
        with self._state.scheduler_with_pods.trial() if needs_room else nullcontext():
            if needs_room:
                destinations.reserve(self._expectations)
            for pod, taint in evictable:
                if not self._skip_if_throttled(evict, pod):
                    self._evict_for_taint(evict, pod, taint, destinations)

    def _has_other_ready_node(self, evict: Evict) -> bool:
        """Return whether another Ready node matches the `nodeSelector` of the policy's `evict` section."""
        for other in self._state.nodes.values():
            if other.name != self._plan.node.name and other.is_ready and evict.node_selector.matches(other.labels):
                return True
        return False

    def _evict_for_taint(self, evict: Evict, pod: Pod, taint: Taint, destinations: Destinations) -> None:
        """Plan the eviction of one pod that does not tolerate the taint, if `requireFit` and `keepAvailable` agree."""
        reason = ReasonCode.UNTOLERATED(taint)
        action = Action(verb=Verb.EVICT, rule=EVICT_RULE, reason=reason, node=pod.node, pod=pod.key, taint=taint)
        eviction = self._check.pending(action, pod, taint)
        eviction.is_limited = not evict.ignore_limits
        if evict.caps != Caps():
            eviction.capped_until = self._plan.now + evict.caps.period

        if detachment_of(pod):
            self._finish_detached(eviction)
            return
        if self._skip_if_job_would_fail(eviction):
            return
        if predecessor := unready_predecessor(self._state, pod):
            self._plan.skip(EVICT_RULE, ReasonCode.SPARED_FOR_OWNER(waits_for_predecessor(predecessor)), pod=pod.key)
            self._plan.waits_on.add(eviction.owner)
            return
        if evict.require_fit and not self._choose_destination(evict, eviction, destinations):
            return
        if evict.keep_available and not self._stays_available(eviction, destinations):
            return
        self._evict(eviction)
        destinations.reserve([eviction])

    def reattach_stalled(self) -> None:
        """Put back the node's detached pods that no process is going to evict. Call this last."""
        reattach_stalled(self._state, self._rules, self._memory, self._check, self._plan, self._wanted)

    def _after_eviction(self, eviction: PendingEviction) -> AfterEviction:
        """Return what the pod's owner would do, if this eviction followed the evictions that are already planned."""
        return after_planned_eviction(self._state, self._expectations, eviction, self._plan.evictions)

    def _skip_if_job_would_fail(self, eviction: PendingEviction) -> bool:
        """Add a skip and return True if the eviction would fail the pod's Job, or if the Job cannot be read."""
        after = self._after_eviction(eviction)
        is_jobs_pod = eviction.owner.group == "batch"
        if not (after.endangers_job or (is_jobs_pod and after.is_lost)):
            return False
        self._plan.skip(eviction.action.rule, ReasonCode.SPARED_FOR_OWNER(after.reason), pod=eviction.pod.key)
        # The Job may yet arrive through its watch, or someone may raise its backoffLimit.
        self._plan.waits_on.update((eviction.owner, eviction.pod.owner))
        return True

    def _stays_available(self, eviction: PendingEviction, destinations: Destinations) -> bool:
        """Apply `keepAvailable` to the eviction and return True. If the pod must stay, add a skip and return False."""
        if refusal := self._keep_available(eviction, destinations):
            self._plan.skip(eviction.action.rule, refusal, pod=eviction.pod.key)
            self._plan.waits_on.add(eviction.owner)
            self._plan.retry(self._plan.now + RECHECK)
        return refusal is None

    def _keep_available(
        self, eviction: PendingEviction, destinations: Destinations, *, is_fit_unknown: bool = False
    ) -> Reason | None:
        """Turn the eviction into a detachment if the pod is its owner's only Ready pod, or a PDB keeps refusing.

        With `is_fit_unknown`, any Ready pod is detached, because its replacement may not get a node. Return a reason if
        the pod is the only Ready pod and cannot be detached, so that evicting it means downtime. Otherwise return None.
        The eviction is changed in place. A *detachment* takes the pod out of its ReplicaSet, so that the replacement
        starts before the pod is evicted.
        """
        pod, owner = eviction.pod, eviction.owner
        if not (is_service(pod, owner) and is_healthy(pod)):
            return None
        serving = eviction.ready - self._healthy_pods_in_plan(owner)
        is_only_ready_pod = serving <= 1
        eviction.others_needed = 0 if is_only_ready_pod else 1
        # An autoscaler needs minutes to add a node, and may fail to. A person's drain keeps the pod for that time.
        needs_new_node = bool(eviction.reserved_pool and self._rules.mode.drain)
        if not (is_only_ready_pod or is_fit_unknown or needs_new_node or self._memory.backoffs.budget_refusal(pod)):
            return None

        # If the pod cannot be detached but other pods serve, it stays a plain eviction that waits for the PDB.
        if refusal := why_cannot_run_twice(self._state, pod, owner):
            return refusal if is_only_ready_pod else None
        destination = destinations.find(pod, is_beside=True, prefers_room=True)
        if isinstance(destination, Reason) and destination.code is not ReasonCode.FIT_UNKNOWN:
            return ReasonCode.ONE_COPY(f"while the old pod runs, {destination}") if is_only_ready_pod else None

        if isinstance(destination, Node):
            eviction.reserved = destination.name
            eviction.reserved_pool = ""
        eviction.ready = max(serving, 1)
        eviction.others_needed = 0
        eviction.until += self._state.workloads[owner].min_ready_seconds  # which may be longer than the usual wait
        eviction.detaches = Detachment(
            rule=eviction.action.rule,
            ready=eviction.ready,
            until=eviction.until,
            installation=self._rules.mode.installation,
        )
        cause = "this is the only Ready pod" if is_only_ready_pod else "a PodDisruptionBudget blocks the eviction"
        if needs_new_node and not is_only_ready_pod:
            cause = "a pool must add a node for the replacement"
        if is_fit_unknown:
            cause = "it is not known whether the replacement can be scheduled"
        eviction.action = replace(eviction.action, verb=Verb.DETACH, reason=ReasonCode.REPLACED_FIRST(cause))
        return None

    def _healthy_pods_in_plan(self, owner: ObjectRef) -> int:
        """Count the owner's healthy pods that this plan evicts already."""
        return sum(is_healthy(planned.pod) for planned in self._plan.evictions if planned.owner == owner)

    def _finish_detached(self, eviction: PendingEviction) -> bool:
        """Evict a detached pod if its replacement is available, and otherwise wait for the replacement.

        If the replacement is not Ready by the deadline, put the pod back and return False. In every other case, return
        True.
        """
        pod, owner, plan, rule = eviction.pod, eviction.owner, self._plan, eviction.action.rule
        detachment = detachment_of(pod)
        assert detachment is not None
        others_serving = self._expectations.available(owner) - self._healthy_pods_in_plan(owner)
        needed = 0  # an unhealthy pod serves nobody, so it can go at once
        if is_healthy(pod):
            needed = detachment.ready
            if workload := self._state.workloads.get(owner):
                needed = min(needed, workload.replicas)  # the owner may have been scaled down

        if not needed or others_serving >= needed:
            eviction.ready = needed
            eviction.others_needed = min(needed, 1)
            self._evict(eviction)
            return True
        is_late = plan.due_or_requeue(detachment.until)
        if is_late and not keeps_pod_detached(owner, needed, self._state, self._rules.mode.drain):
            reattach(plan, pod, rule, ReasonCode.NOT_REPLACED(owner, Duration(FOLLOWED_FOR)))
            return False
        plan.skip(rule, ReasonCode.DETACHED(), pod=pod.key)
        plan.waits_on.add(owner)
        return True

    def _choose_destination(self, evict: Evict, eviction: PendingEviction, destinations: Destinations) -> bool:
        """Store in the eviction the node or pool for the replacement. Return False if the pod has to stay for now."""
        plan, pod = self._plan, eviction.pod
        if not pod.is_daemon:  # a DaemonSet's pod is not replaced on another node
            match destinations.find(pod):
                case Reason() as reason:
                    plan.skip(EVICT_RULE, reason, pod=pod.key)
                    plan.retry(plan.now + RECHECK)
                    return False
                case Node(name=name):
                    eviction.reserved = name
                case Pool(name=name):
                    eviction.reserved_pool = name

        # While a pool is being tainted node by node, the destination may be the next node to get the taint.
        settled = settled_at(self._rules, self._memory, eviction)
        if plan.due_or_requeue(settled, in_this_pass=True):
            return True
        waiting_since = plan.seen.since("settling", True, plan.now)
        if settled - waiting_since > _SHORTEST_REPORTED_WAIT:
            plan.skip(EVICT_RULE, ReasonCode.SETTLING(evict.settle_for), pod=pod.key)
        return False

    def _pods(self) -> list[Pod]:
        """Return the node's unfinished pods, sorted by namespace and name."""
        pods = (pod for pod in self._state.pods.on(self._plan.node.name) if not pod.is_finished)
        return sorted(pods, key=lambda pod: pod.key)

    def _is_leaving(self, pod: Pod) -> bool:
        """Return whether the pod is terminating, is being evicted, or is removed by this plan."""
        return pod.key in self._planned or self._expectations.is_leaving(pod)

    def _evictable_pods(self, evict: Evict, candidates: list[Violation]) -> list[tuple[Pod, Taint]]:
        """Return each pod that `evict` may remove, with the taint it violates. Add a skip for each spared pod."""
        evictable = []
        for pod in self._pods():
            if self._is_leaving(pod):
                continue
            # One profile may spare a pod that another profile evicts, so try every violation.
            spared = None
            for violation in untolerated_by(pod, candidates):
                spared = self._left_alone_because(evict, pod, violation.profile)
                if spared is None:
                    evictable.append((pod, violation.taint))
                    break
            if spared:
                self._plan.skip(EVICT_RULE, spared, pod=pod.key)
        return evictable

    def _spared_because(self, pod: Pod, spare: Iterable[Spared]) -> Reason | None:
        """Return why `spare` protects the pod. If the protection can run out, look at the node again at that time."""
        reason = spared_because(pod, spare, self._plan.now)
        if reason and (end := protection_ends_at(pod)) is not None and end > self._plan.now:
            self._plan.requeue(end)
        return reason

    def _left_alone_because(self, evict: Evict, pod: Pod, profile: Profile | None) -> Reason | None:
        """Return why `evict.spare`, or the descheduler profile if there is one, protects the pod."""
        if profile is None:
            return self._spared_because(pod, evict.spare)
        if pod.owner and (runs_once := self._spared_because(pod, ["bare"])) and not pod.is_static:
            return runs_once  # descheduler would evict a TaskRun's pod, because the pod has an owner
        if self._is_only_node:
            detail = "a descheduler profile evicts nothing unless at least two nodes are Ready"
        else:
            detail = left_alone_because(profile, pod, self._state, self._plan.now)
        if not detail:
            return None
        # A profile's answer can change without an event for this node, for example when the pod reaches minPodAge.
        self._plan.retry(self._plan.now + RECHECK * 4)
        return ReasonCode.PROTECTED(detail)

    def _skip_if_throttled(self, evict: Evict, pod: Pod) -> bool:
        """Add a skip and return True if a backoff, a cap or `maxPerOwner` makes the pod wait."""
        return (
            self._skip_if_backed_off(EVICT_RULE, pod)
            or self._skip_if_capped(evict.caps, pod)
            or self._skip_if_owner_at_limit(evict, pod)
        )

    def _skip_if_capped(self, caps: Caps, pod: Pod) -> bool:
        """Skip the pod if its eviction would exceed a cap, and return whether the pod was skipped.

        After a skip, the node is planned again when the caps have room.
        """
        plan, expectations = self._plan, self._expectations
        namespaces = [planned.pod.template.namespace for planned in plan.evictions if planned.capped_until]
        reason = expectations.cap_reached(caps, pod, len(namespaces), namespaces.count(pod.template.namespace))
        if reason is None:
            return False
        plan.skip(EVICT_RULE, reason, pod=pod.key)
        if expectations.caps_free_at:
            plan.requeue(expectations.caps_free_at)
        elif namespaces:
            plan.requeue(plan.now + caps.period)
        plan.waits_on.add(ROOM_IN_CAPS)
        return True

    def _skip_if_owner_at_limit(self, evict: Evict, pod: Pod) -> bool:
        """Add a skip and return True if the owner has `maxPerOwner` pods that are unavailable or being evicted."""
        plan, expectations, limit = self._plan, self._expectations, evict.max_per_owner
        if not limit or detachment_of(pod):
            return False
        owner = self._state.pods.owners[pod.key]
        # Evicting a pod that is not Ready does not make its owner any less available.
        is_short = False
        if is_healthy(pod):
            is_short = expectations.unavailable(owner, plan.now) + self._healthy_pods_in_plan(owner) >= limit
        in_progress = len(expectations.of(owner)) + sum(planned.owner == owner for planned in plan.evictions)
        if not is_short and in_progress < limit:
            return False
        plan.skip(EVICT_RULE, ReasonCode.MAX_PER_OWNER(limit, owner), pod=pod.key)
        plan.waits_on.add(owner)
        plan.requeue(expectations.size_known_until(owner))
        return True

    def _skip_if_backed_off(self, rule: str, pod: Pod) -> bool:
        """Skip the pod and schedule a retry if its eviction is in backoff. Return whether the pod was skipped."""
        if backoff := self._memory.backoffs.of(pod, self._state.pods.owners[pod.key], self._plan.now):
            self._plan.retry(backoff.until)
            self._plan.skip(rule, backoff.reason, pod=pod.key, alarm=backoff.alarm)
        return backoff is not None

    def _evict(self, eviction: PendingEviction) -> None:
        """Add the eviction to the plan, or add a skip if the disruption check refuses it."""
        if refusal := self._check.evict(eviction):
            self._plan.skip(eviction.action.rule, refusal, pod=eviction.pod.key)
        else:
            self._planned.add(eviction.pod.key)
