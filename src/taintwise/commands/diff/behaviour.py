"""Compares what happens to a workload's pod when its node is drained, fails or boots.

Each outcome comes from the same simulation as `taintwise simulate`. In every function here, `before` is the workload
on the `old` side, and `after` is the workload on the `new` side.
"""

from collections.abc import Iterator

from taintwise.commands.common.boot_needs import (
    BootStage,
    boot_part,
    boot_taints,
    is_declared_outside_boot,
    no_longer_tolerated,
)
from taintwise.commands.diff.result import Aspect, Difference
from taintwise.commands.diff.version import DiffSide
from taintwise.commands.simulate.events import EventKind
from taintwise.commands.simulate.result import PodOutcome
from taintwise.model.taints import Taint
from taintwise.model.text import join_words
from taintwise.model.workloads import ROLE_ANNOTATION, Role, Workload
from taintwise.scheduling.node_states import NOT_READY
from taintwise.scheduling.tolerations import tolerates
from taintwise.state.roles import RoleSource


def _outcome_difference(aspect: Aspect, before: PodOutcome | None, after: PodOutcome | None) -> Difference | None:
    """Return how the simulated result for a pod changes, or None if it is unchanged or missing on one side.

    Only a change from a harmless result to a harmful result is a regression.
    """
    if before is None or after is None:
        return None
    if before.outcome is not after.outcome:
        old, new = str(before.outcome), str(after.outcome)
    elif before.evicted_after != after.evicted_after:
        old, new = _outcome_with_delay(before), _outcome_with_delay(after)
    else:
        return None
    is_worse = after.outcome.is_harmful and not before.outcome.is_harmful
    return Difference(aspect=aspect, before=old, after=new, message=after.reason, regression=is_worse)


def _outcome_with_delay(pod: PodOutcome) -> str:
    """Return the name of the pod's simulated result, followed by "after 300 s" if the eviction has that delay."""
    return str(pod.outcome) if pod.evicted_after is None else f"{pod.outcome} after {pod.evicted_after} s"


def event_differences(old: DiffSide, before: Workload, new: DiffSide, after: Workload) -> Iterator[Difference]:
    """Yield the changes in what a drain, an unreachable node and a node that is not Ready do to the workload."""
    for aspect in (Aspect.DRAIN, Aspect.FAIL, Aspect.NOT_READY):
        kind = EventKind(aspect.value)
        if difference := _outcome_difference(aspect, old.outcome(before, kind), new.outcome(after, kind)):
            yield difference


def is_bootstrap(old: DiffSide, before: Workload, new: DiffSide, after: Workload) -> bool:
    """Return whether the workload is compared as one that a node's boot waits for."""
    new_role = new.state.admission_chain.role(after)
    if new_role.role is Role.BOOTSTRAP:
        return True
    # An edit may remove the signs from which the role was inferred. The boot may still wait for the workload.
    return old.state.role(before) is Role.BOOTSTRAP and new_role.source is RoleSource.INFERRED


def boot_differences(old: DiffSide, before: Workload, new: DiffSide, after: Workload) -> Iterator[Difference]:
    """Yield at most one difference in how the workload starts on a booting node.

    The difference comes from a simulated boot of all nodes, or from the loss of a boot toleration or of `hostNetwork`.
    If both show a difference, the simulation is used, unless only the loss is a regression.
    """
    if not before.has_unknown_placement and _placeholder_decides_boot(after, boot_taints(old.as_given, before)):
        return
    if is_bootstrap(old, before, new, after):
        outcomes = old.boot_as_bootstrap(before), new.boot_as_bootstrap(after)
    else:
        outcomes = old.outcome(before, EventKind.BOOT), new.outcome(after, EventKind.BOOT)
    simulated = _outcome_difference(Aspect.BOOT, *outcomes)
    # The simulation knows only the taints in the input, and waits only for workloads with a known role.
    lost = _lost_boot_ability(old, before, new, after)
    if lost and (simulated is None or (lost.regression and not simulated.regression)):
        yield lost
    elif simulated:
        yield simulated


def _placeholder_decides_boot(workload: Workload, taints: list[Taint]) -> bool:
    """Return whether `hostNetwork`, or a toleration's value for one of these taints, is a placeholder like `${X}`."""
    boot_keys = {taint.key for taint in taints}
    unknown_fields = workload.origin.unknown_fields
    for position, toleration in enumerate(workload.template.shape.tolerations):
        if toleration.key in boot_keys and workload.place("tolerations", position, "value").path in unknown_fields:
            return True
    return workload.place("hostNetwork").path in unknown_fields


def _lost_boot_ability(old: DiffSide, before: Workload, new: DiffSide, after: Workload) -> Difference | None:
    """Return the difference if a workload that may take part in a boot can no longer start on a booting node."""
    was, now = old.state.admitted(before).shape, new.state.admitted(after).shape
    if was == now or is_declared_outside_boot(new.state, after):
        return None
    part = boot_part(old.state, before)
    lost = no_longer_tolerated(was.tolerations, now.tolerations, _boot_taints_in_use(old, before, new))
    could_start_early = was.host_network and tolerates(was.tolerations, NOT_READY)
    if lost:
        change = (
            f"The pod no longer tolerates {join_words(dict.fromkeys(taint.key for taint in lost))} on a booting node."
        )
    elif part.stage is not BootStage.NONE and could_start_early and not now.host_network:
        change = "The pod no longer uses the host network, so it cannot start before the CNI plugin."
    else:
        return None
    message = f"{change} A new node may need this workload to become Ready, because {part.evidence}."
    if not after.is_agent:
        message += f" If new nodes do not need the workload, annotate it with {ROLE_ANNOTATION}: app."
    return Difference(
        aspect=Aspect.BOOT,
        before="starts on a booting node",
        after="waits for the boot",
        message=message,
        # Most add-ons can wait until the boot has finished, so that guess alone does not fail the comparison.
        regression=part.stage is not BootStage.AFTER_NETWORK,
    )


def _boot_taints_in_use(old: DiffSide, before: Workload, new: DiffSide) -> list[Taint]:
    """Return the boot taints that the workload needed, without those that the change also takes off the pools."""
    retired = _startup_keys_of_pools(old) - _startup_keys_of_pools(new) if new.cluster.pools else set()
    taints = [taint for taint in boot_taints(old.as_given, before) if taint.key not in retired]
    # Where the input shows a taint's effect and value, an entry may be rewritten to match only those.
    shown = {taint for group in old.as_given.initial.node_groups for taint in group.startup}
    shown_keys = {taint.key for taint in shown}
    return [taint for taint in taints if taint.key not in shown_keys or taint in shown]


def _startup_keys_of_pools(side: DiffSide) -> set[str]:
    """Return the keys of the startup taints in the side's pool definitions."""
    keys: set[str] = set()
    for group in side.as_given.initial.node_groups:
        if group.pool:
            keys.update(taint.key for taint in group.startup)
    return keys
