"""Groups the nodes and pools that reject a pod for the same reasons.

A *blocker* is one reason why a node rejects the pod, such as an untolerated taint. A *near miss* is a toleration that
almost matches a taint, such as `gpu=present` for `gpu=true`. An *unknown* is a reason why the input does not show
whether the pod fits.
"""

from collections.abc import Callable, Iterable
from functools import cache, partial

from msgspec.structs import replace

from taintwise.catalog.providers import is_fargate
from taintwise.commands.common.advice import mistaken_toleration
from taintwise.commands.explain.result import Group
from taintwise.commands.explain.room import seems_to_have, split_by_devices, unadvertised_devices, with_figures
from taintwise.commands.explain.scale_up import ScaleUpOption, has_made_up_pool
from taintwise.model.nodes import Node
from taintwise.model.taints import Taint
from taintwise.scheduling.blockers import Blocker, BlockerCause, Filter
from taintwise.scheduling.filter_result import FilterResult
from taintwise.scheduling.filters.pool import Answer
from taintwise.scheduling.near_misses import NearMiss
from taintwise.scheduling.node_index import NodeSet
from taintwise.state.cluster import ClusterState

_ONE_POD_ONLY = Blocker(
    Filter.RESOURCES,
    "Too many pods",
    "a Fargate node runs only the pod that the node was created for",
    cause=BlockerCause.NO_FARGATE_PROFILE,
)
_SELECTION_FILTERS = (Filter.NODE_NAME, Filter.NODE_AFFINITY)


def groups_of(
    state: ClusterState, filter_result: FilterResult, nodes: NodeSet, scale_up_options: Iterable[ScaleUpOption]
) -> list[Group]:
    """Group the nodes by pool and by blockers, and add a group for a new node of each pool that might grow.

    The group that is closest to accepting the pod is first.
    """
    template = filter_result.template
    find_near_miss = cache(partial(mistaken_toleration, state, template, template.shape.tolerations))
    index = state.initial.index
    groups = []
    for pool, members in state.initial.nodes_by_pool.items():
        for similar_nodes, blockers in filter_result.groups(members & nodes):
            for group_nodes in split_by_devices(state, similar_nodes, blockers):
                shown = _adjust_for_fargate(index.first(group_nodes), blockers)
                shown = [with_figures(state, template.shape, group_nodes, blocker) for blocker in shown]
                names = tuple(index.names(group_nodes))
                group = _build_group(find_near_miss, pool, names, shown, filter_result.unknowns(group_nodes))
                group = replace(group, has_made_up_pool=has_made_up_pool(state, index.first(group_nodes)))
                groups.append(replace(group, unadvertised=unadvertised_devices(state, group_nodes, shown)))
    for option in scale_up_options:
        fit = option.scale_up.fit
        growth = option.scale_up.growth
        if growth.answer is Answer.NO:
            continue
        unknowns = (*fit.unknowns, growth.cause) if growth.answer is Answer.UNKNOWN else fit.unknowns
        groups.append(_build_group(find_near_miss, option.pool.name, (), fit.blockers, unknowns))
    return sorted(_with_purposes(state, groups), key=_distance)


def _with_purposes(state: ClusterState, groups: list[Group]) -> list[Group]:
    """Return the groups with `is_for_other_pods` set on the groups that were not meant for the pod.

    If some groups are the wrong hardware for a device that the pod requests, those groups are marked. Otherwise the
    groups that a permanent taint reserves are marked.
    """
    wrong_hardware = [_is_wrong_hardware(state, group) for group in groups]
    marked = []
    for group, is_wrong_hardware in zip(groups, wrong_hardware, strict=True):
        taints = [blocker.taint for blocker in group.blockers if blocker.taint]
        is_reserved = bool(state.classes.permanent(taints)) and not group.near_misses
        if any(wrong_hardware):
            # The pod needs a device, so the nodes that have the device are meant for the pod, tainted or not.
            is_for_other_pods = is_wrong_hardware
        else:
            is_for_other_pods = is_reserved
        marked.append(replace(group, is_for_other_pods=is_for_other_pods))
    return marked


def _is_wrong_hardware(state: ClusterState, group: Group) -> bool:
    """Return whether the group's nodes lack a requested device, and nothing suggests that they should have it."""
    node = state.initial.index.node(group.nodes[0]) if group.nodes else None
    return node is not None and not all(seems_to_have(node, resource) for resource in group.unadvertised)


def is_selected(group: Group) -> bool:
    """Return whether the pod's nodeName, nodeSelector and node affinity allow the group."""
    return not any(blocker.filter in _SELECTION_FILTERS for blocker in group.blockers)


def _adjust_for_fargate(node: Node, blockers: list[Blocker]) -> list[Blocker]:
    """On a Fargate node, replace resource blockers with the real reason: the node runs only one pod."""
    if not is_fargate(node.labels):
        return blockers
    adjusted = [_ONE_POD_ONLY if blocker.filter is Filter.RESOURCES else blocker for blocker in blockers]
    return list(dict.fromkeys(adjusted))  # several resources become one blocker


def _build_group(
    find_near_miss: Callable[[Taint], NearMiss | None],
    pool: str,
    nodes: tuple[str, ...],
    blockers: Iterable[Blocker],
    unknowns: tuple[str, ...] = (),
) -> Group:
    """Build a Group, with the near misses for its taints. Unknowns are kept only if nothing blocks the pod."""
    blockers = tuple(blockers)
    near_misses = []
    for blocker in blockers:
        if blocker.taint and blocker.filter is Filter.TAINTS:
            miss = find_near_miss(blocker.taint)
            if miss and miss.text not in near_misses:
                near_misses.append(miss.text)
    return Group(
        pool=pool, nodes=nodes, blockers=blockers, near_misses=tuple(near_misses), unknowns=() if blockers else unknowns
    )


def _distance(group: Group) -> tuple[bool, bool, int, bool, bool, int]:
    """Return a sort key for how far a group is from accepting the pod.

    The groups that were meant for the pod come first, and among those, the groups with the fewest blockers.
    """
    is_tainted = any(blocker.taint for blocker in group.blockers) and not group.near_misses
    return (
        not is_selected(group),
        group.is_for_other_pods,
        len(group.blockers),
        bool(group.unknowns),
        is_tainted,
        -len(group.nodes),
    )
