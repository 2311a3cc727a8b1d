"""The owners that a node waits for. A node keeps its slot until the pods that it lost are replaced.

The list is stored in the node's record, so the wait goes on after a restart. A *slot* is one place among the nodes that
the policy's limits allow to be disrupted at the same time.
"""

from collections.abc import Iterable

from msgspec.structs import replace

from taintwise.catalog.owners import OwnerBehaviour, known_owner
from taintwise.model.workloads import ObjectRef
from taintwise.reconcile.eviction.expectations import PendingEviction
from taintwise.reconcile.memory import Memory
from taintwise.reconcile.node_record import Awaited
from taintwise.reconcile.plan import Plan

_APPEARS_WITHIN = 30  # seconds that an owner gets to create a replacement, unless the owner is known to create one


def makes_no_replacement(owner: ObjectRef, memory: Memory, plan: Plan) -> bool:
    """Decide whether to stop waiting for an owner, because no replacement has appeared in 30 seconds.

    This applies only to an owner that is not known to replace its pods, such as an unknown custom resource. The time
    starts when the evicted pod is gone and the owner's other pods are Ready.
    """
    entry = known_owner(owner)
    if entry and entry.behaviour in (OwnerBehaviour.REPLACES, OwnerBehaviour.RETRIES):
        return False
    size = memory.expectations.size_at_rest(owner)
    since = plan.seen.since(("unreplaced", owner), size, plan.now)
    return size is not None and plan.due_or_requeue(since + _APPEARS_WITHIN)


def still_pending(memory: Memory, plan: Plan) -> list[PendingEviction]:
    """Return the node's evictions in progress, and end the wait of each eviction that gets no replacement."""
    leaving = memory.expectations.leaving(plan.node.name)
    owners = {eviction.owner for eviction in leaving}
    given_up = {owner for owner in owners if makes_no_replacement(owner, memory, plan)}
    pending = []
    for eviction in leaving:
        plan.requeue(eviction.deadline)
        if eviction.has_reply and eviction.owner in given_up:
            # Otherwise a replacement that comes late would make the node take back a slot that another node now has.
            eviction.until = plan.now
        else:
            pending.append(eviction)
    return pending


def still_awaited(entries: Iterable[Awaited], memory: Memory, plan: Plan) -> list[Awaited]:
    """Return the unexpired entries whose owner is still short of pods, and make the plan wait for those owners.

    The answer depends only on the owners' pods, so it is also right after a restart.
    """
    waiting = []
    for entry in without_withdrawn(entries, memory, plan):
        is_short = memory.expectations.is_short(entry.owner, entry.ready)
        if is_short and not plan.due_or_requeue(entry.until) and not makes_no_replacement(entry.owner, memory, plan):
            waiting.append(entry)
            plan.waits_on.add(entry.owner)
    return waiting


def without_withdrawn(entries: Iterable[Awaited], memory: Memory, plan: Plan) -> list[Awaited]:
    """Return the entries without the evictions that were announced but did not happen.

    For example, a PodDisruptionBudget refused the eviction, or another actor was first.
    """
    entries = list(entries)
    if not entries:
        return []
    staying = memory.expectations.staying_pods(plan.node.name)
    kept = []
    for entry in entries:
        pods = tuple(uid for uid in entry.pods if uid not in staying)
        if pods or not entry.pods:
            kept.append(replace(entry, pods=pods))
    return kept


def next_awaited(
    stored: tuple[Awaited, ...],
    waiting: Iterable[Awaited],
    pending: Iterable[PendingEviction],
    memory: Memory,
    plan: Plan,
) -> tuple[Awaited, ...]:
    """Return the entries to store: one for each owner that is still awaited or is about to lose a pod."""
    entries = list(waiting)
    for eviction in pending:
        if eviction.is_limited:
            pods = (eviction.pod.uid,) if eviction.pod.uid else ()
            entries.append(Awaited(eviction.owner, eviction.ready, eviction.until, pods))

    by_owner: dict[ObjectRef, Awaited] = {}
    for entry in entries:
        earlier = by_owner.get(entry.owner, entry)
        by_owner[entry.owner] = Awaited(
            entry.owner,
            ready=max(entry.ready, earlier.ready),
            until=max(entry.until, earlier.until),
            pods=tuple(sorted({*entry.pods, *earlier.pods})),
        )

    # Keep the finished entries until all are finished. Removing them one by one would cost a write for each.
    # A withdrawn eviction is removed at once, because other actors wait for it.
    adds_nothing = bool(by_owner) and set(by_owner.values()) <= set(stored)
    if adds_nothing and tuple(without_withdrawn(stored, memory, plan)) == stored:
        return stored
    return tuple(by_owner.values())
