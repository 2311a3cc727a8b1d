"""How a workload's outcomes change. Each outcome is the simulation's own."""

from collections.abc import Iterator

from taintwise.analysis.diff.version import Version
from taintwise.model.workloads import Role, Workload
from taintwise.policy.roles import RoleSource
from taintwise.results.diff import Aspect, Difference
from taintwise.results.events import EventKind
from taintwise.results.simulation import PodOutcome
from taintwise.scheduling.node_states import CLOUD_UNINITIALIZED
from taintwise.scheduling.tolerations import tolerates


def _difference(aspect: Aspect, before: PodOutcome | None, after: PodOutcome | None) -> Iterator[Difference]:
    """One harm in place of another is a change, and not a regression."""
    if not (before and after) or (before.outcome, before.evicted_after) == (after.outcome, after.evicted_after):
        return
    old, new = (_timed(each) if before.outcome is after.outcome else str(each.outcome) for each in (before, after))
    is_worse = after.outcome.is_harmful and not before.outcome.is_harmful
    yield Difference(aspect=aspect, before=old, after=new, message=after.reason, regression=is_worse)


def _timed(pod: PodOutcome) -> str:
    return str(pod.outcome) if pod.evicted_after is None else f"{pod.outcome} after {pod.evicted_after} s"


def event_differences(old: Version, before: Workload, new: Version, after: Workload) -> Iterator[Difference]:
    for aspect in (Aspect.DRAIN, Aspect.FAIL, Aspect.NOT_READY):
        kind = EventKind(aspect.value)
        yield from _difference(aspect, old.outcome(before, kind), new.outcome(after, kind))


def is_bootstrap(old: Version, before: Workload, new: Version, after: Workload) -> bool:
    """An edit that happens to end an inferred role does not show that no boot waits for it any more."""
    role = new.state.admission_chain.role(after)
    return role.role is Role.BOOTSTRAP or (
        old.state.role(before) is Role.BOOTSTRAP and role.source is RoleSource.INFERRED
    )


def boot_differences(old: Version, before: Workload, new: Version, after: Workload) -> Iterator[Difference]:
    if not is_bootstrap(old, before, new, after):
        yield from _difference(Aspect.BOOT, old.outcome(before, EventKind.BOOT), new.outcome(after, EventKind.BOOT))
        return
    differences = list(_difference(Aspect.BOOT, old.boot_as_bootstrap(before), new.boot_as_bootstrap(after)))
    had, has = (
        tolerates(side.state.admitted(each).shape.tolerations, CLOUD_UNINITIALIZED)
        for side, each in ((old, before), (new, after))
    )
    if had and not has and not differences:
        message = (
            f"It no longer tolerates {CLOUD_UNINITIALIZED.key}. No node or pool in the input has that taint, but "
            "every new node does where the cloud controller manager is external."
        )
        was, now = "lands on an uninitialized node", "waits for the cloud provider"
        yield Difference(aspect=Aspect.BOOT, before=was, after=now, message=message, regression=False)
    yield from differences
