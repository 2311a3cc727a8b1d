"""The check that every planned change must pass: the workload can still run on every node that it might need.

The remedies only propose. This check compares the tolerations before and after a change, without knowing which remedy
made it, so a new remedy cannot skip it. A change is refused unless the input shows that it is safe.

A *blanket* toleration has no key, such as `{operator: Exists}`. An *unseen* node or pool might exist in the cluster but
is not in the input, such as a pool that is scaled to zero.
"""

from taintwise.commands.check.rules.rule import describe_nodes_and_pools
from taintwise.commands.common.boot_needs import BootStage, boot_part, no_longer_tolerated
from taintwise.commands.fix.plan.draft import FixOptions
from taintwise.commands.fix.plan.intent import asks_for_group
from taintwise.commands.fix.plan.needs import needed_at_boot
from taintwise.commands.fix.plan.unseen_nodes import admitting_groups, why_nodes_may_be_missing
from taintwise.model.taints import EXISTS, NO_EXECUTE, NO_SCHEDULE, Taint, Tolerations
from taintwise.model.workloads import ROLE_ANNOTATION, Role, Workload
from taintwise.scheduling.filters.pool import Answer
from taintwise.scheduling.node_index import NodeSet
from taintwise.scheduling.node_states import NOT_READY, NOT_READY_EVICTS
from taintwise.scheduling.tolerations import tolerates, untolerated
from taintwise.state.cluster import ClusterState
from taintwise.state.placement import find_placement

# No real key or value has a space. So only a blanket toleration matches this key, and only `Exists` this value.
_UNKNOWN = "not in the input"
_UNKNOWN_NO_SCHEDULE = Taint(_UNKNOWN, "", NO_SCHEDULE)
_UNKNOWN_TAINTS = (_UNKNOWN_NO_SCHEDULE, Taint(_UNKNOWN, "", NO_EXECUTE))
_HOW_TO_PROCEED = "Add the missing nodes or pool definitions, use --cluster, or pass --assume-no-other-taints."


def harm_of_change(state: ClusterState, before: Workload, after: Workload, options: FixOptions) -> str:
    """Return the harm that changing the workload from `before` to `after` could do, or "" if the change is safe.

    The text continues a sentence that starts with "it would", such as "keep the workload off pool gpu, ...".
    """
    return (
        _harm_to_boot(state, before, after, options)
        or _harm_in_kueue(state, before, after, options)
        or _harm_on_known_nodes(state, before, after)
        or _harm_on_unseen_nodes(state, before, after, options)
        or _hides_need_for_unseen_nodes(state, before, after, options)
    )


def _harm_to_boot(state: ClusterState, before: Workload, after: Workload, options: FixOptions) -> str:
    """Return why the change would keep the workload off a booting node that may need it, or an empty string."""
    old, new = state.admitted(before).shape.tolerations, state.admitted(after).shape.tolerations
    part = boot_part(state, before)
    taints = needed_at_boot(state, before, options)
    if part.stage is BootStage.SUSPECTED:
        # Only the user knows what such a workload does, so it keeps every way that it has onto a booting node.
        taints += _UNKNOWN_TAINTS
        if tolerates(old, NOT_READY):
            taints.append(NOT_READY_EVICTS)
    lost = no_longer_tolerated(old, new, taints)
    if not lost:
        return ""
    taint = "a startup taint" if lost[0] in _UNKNOWN_TAINTS else f"the taint {lost[0]}"
    harm = (
        f"keep the workload off a booting node that has {taint}. The node may need this workload to become Ready, "
        f"because {part.evidence}."
    )
    if part.stage is BootStage.BOOTSTRAP:
        return harm
    return f"{harm} If so, annotate the workload with {ROLE_ANNOTATION}: bootstrap. If not, use {ROLE_ANNOTATION}: app."


def _harm_in_kueue(state: ClusterState, before: Workload, after: Workload, options: FixOptions) -> str:
    """Return how the change could stop Kueue from admitting the workload or from giving it a ResourceFlavor, or ""."""
    old, new = state.admission_chain.admit(before).kueue, state.admission_chain.admit(after).kueue
    if new.refusal and not old.refusal:
        return f"stop Kueue from admitting the workload, because {new.refusal}."
    if lost := [name for name in old.flavors + old.alternatives if name not in new.flavors + new.alternatives]:
        return f"stop Kueue from giving the workload the ResourceFlavor {lost[0]}."
    # The other checks see only the nodes of the first flavor.
    if not _gives_up_a_possible_pool(state, before.template.shape.tolerations, after.template.shape.tolerations):
        return ""
    if old.alternatives:
        return (
            "remove a toleration that may be needed when Kueue gives the workload the ResourceFlavor "
            f"{old.alternatives[0]}."
        )
    if old.unknown and not options.assume_no_other_taints:
        return f"remove a toleration that one of Kueue's ResourceFlavors may require. {old.remedy}"
    return ""


def _harm_on_known_nodes(state: ClusterState, before: Workload, after: Workload) -> str:
    """Return which nodes or pools of the input the change would close to the workload, or an empty string."""
    old, new = find_placement(state, state.admitted(before)), find_placement(state, state.admitted(after))
    lost_pools = set(new.pools_answering(Answer.NO)) - set(old.pools_answering(Answer.NO))
    # A fix is meant to keep the workload off a node while that node is unhealthy, but not after it has recovered.
    lost_nodes = old.nodes & ~new.nodes & state.cached(_healthy_nodes)
    for group, nodes in state.selected_groups(state.admitted(before)):
        was_open = not untolerated(state.admitted(before).shape.tolerations, group.dedicated)
        if was_open and untolerated(state.admitted(after).shape.tolerations, group.dedicated):
            lost_nodes |= nodes
    if lost := describe_nodes_and_pools(state, lost_nodes, (pool.name for pool in lost_pools)):
        return f"keep the workload off {lost}, where its pods can run today."
    return ""


def _healthy_nodes(state: ClusterState) -> NodeSet:
    """Return the nodes that are Ready, are not cordoned, and have no temporary taint that keeps pods out."""
    index = state.initial.index
    nodes = sum(1 << position for position, node in index.nodes.items() if node.is_ready) & ~index.cordoned
    for taint, members in index.by_taint.items():
        if taint.is_hard and not state.classes.dedicated([taint]):
            nodes &= ~members
    return nodes


def _harm_on_unseen_nodes(state: ClusterState, before: Workload, after: Workload, options: FixOptions) -> str:
    """Return how the change could keep the workload off a pool that is not in the input, or an empty string."""
    old, new = state.admitted(before).shape.tolerations, state.admitted(after).shape.tolerations
    if options.assume_no_other_taints or not _gives_up_a_possible_pool(state, old, new):
        return ""
    reason = why_nodes_may_be_missing(state, after)
    # A workload that fitted no known node may have run on an unseen pool through an entry for any value of a key.
    # An entry for one exact value is different: it is replaced only as a near miss for a known pool's taint.
    wide_entries = tuple(entry for entry in old if entry.key and entry.operator == EXISTS)
    if not reason and _gives_up_a_possible_pool(state, wide_entries, new):
        reason = why_nodes_may_be_missing(state, before)
    if reason:
        return (
            f"remove a toleration that may be needed on a node pool that is not in the input. {reason} "
            f"{_HOW_TO_PROCEED}"
        )
    return ""


def _hides_need_for_unseen_nodes(state: ClusterState, before: Workload, after: Workload, options: FixOptions) -> str:
    """Return why the change would hide that the workload might need its blanket toleration on an unseen pool, or "".

    For example, a workload tolerates every NoSchedule taint, and the only known pool has a NoExecute taint. That the
    workload fits no known node is the only sign that it runs elsewhere. Once the known pool is open, the sign is gone,
    and the next step or the next run of `fix` would remove the blanket toleration.
    """
    if options.assume_no_other_taints or state.policy.cluster.complete or state.role(before) is Role.AGENT:
        return ""
    shape = state.admitted(before).shape
    # A blanket toleration for NoSchedule remains a finding, so a later step narrows it. One for NoExecute alone is
    # fixed with timeouts, and is at risk only if this very change removes it.
    is_removed = no_longer_tolerated(shape.tolerations, state.admitted(after).shape.tolerations, _UNKNOWN_TAINTS)
    is_blanket_at_risk = tolerates(shape.tolerations, _UNKNOWN_NO_SCHEDULE) or bool(is_removed)
    if not is_blanket_at_risk:
        return ""
    reason = why_nodes_may_be_missing(state, before)
    if not reason or why_nodes_may_be_missing(state, after):
        return ""
    # A selector that asks for the known pool shows that the workload was meant to run there.
    if any(asks_for_group(state, after, group) for group in admitting_groups(state, after)):
        return ""
    return (
        "make a toleration without a key look unnecessary, "
        "although the workload may need that toleration on a node pool that is not in the "
        f"input. {reason} {_HOW_TO_PROCEED}"
    )


def _gives_up_a_possible_pool(state: ClusterState, old: Tolerations, new: Tolerations) -> bool:
    """Return whether a pool could have a permanent taint that only the old tolerations allow."""
    if no_longer_tolerated(old, new, _UNKNOWN_TAINTS):
        return True
    for entry in old:
        if not entry.key or not state.classes.dedicated([Taint(entry.key)]):
            continue
        value = _UNKNOWN if entry.operator == EXISTS else entry.value
        for effect in (NO_SCHEDULE, NO_EXECUTE):
            # A timeout that the user wrote for this very key is meant to apply, so seconds do not count here.
            taint = Taint(entry.key, value, effect)
            if tolerates(old, taint) and not tolerates(new, taint):
                return True
    return False
