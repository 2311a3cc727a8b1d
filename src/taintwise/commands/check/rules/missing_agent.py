"""Rule `missing-agent`: a pod can be scheduled on a node that lacks a CSI node plugin or device plugin that it needs.

For example, a database tolerates the taint of its dedicated pool, but the EBS CSI DaemonSet does not. The database's
pod is scheduled on that pool, and its volume is never mounted.
"""

from collections import defaultdict
from collections.abc import Iterator

from taintwise.catalog.components import likely_component
from taintwise.commands.check.causes import in_pools
from taintwise.commands.check.rules.rule import Diagnostic, Rule, describe_groups, pool_names
from taintwise.model.cluster import Cluster
from taintwise.model.findings import Severity
from taintwise.model.shapes import PodShape
from taintwise.model.taints import Taint, Toleration
from taintwise.model.text import join_words, named
from taintwise.model.workloads import Replacement, Workload
from taintwise.scheduling.blockers import Filter
from taintwise.scheduling.node_index import NodeSet
from taintwise.scheduling.tolerations import tolerates, untolerated
from taintwise.state.cluster import ClusterState
from taintwise.state.initial import NodeGroup

_GroupsWithNodes = list[tuple[NodeGroup, NodeSet]]


def _check_workloads(state: ClusterState) -> Iterator[tuple[Workload, Diagnostic]]:
    """Yield a diagnostic for each plugin that a workload needs, and that some of the workload's nodes lack."""
    agents_by_name = _plugin_agents(state.cluster)
    if not agents_by_name:
        return
    for workload in state.cluster.workloads:
        if not (workload.makes_pods and workload.replicas) or workload.has_unknown_placement:
            continue
        requested = {name for name, amount in workload.template.shape.requests.items() if amount}
        needed = requested | _csi_drivers(state.cluster, workload)
        for name in sorted(agents_by_name.keys() & needed):
            agents = agents_by_name[name]
            if any(agent is workload or agent.has_unknown_placement for agent in agents):
                continue
            is_device = name in requested
            if lacking := list(_groups_without_agent(state, workload, agents, is_device)):
                need = f"{'device' if is_device else 'CSI node'} plugin for {name}"
                yield workload, _diagnostic(state, workload, need, _agent_meant_for(state, agents, lacking), lacking)


def _plugin_agents(cluster: Cluster) -> dict[str, list[Workload]]:
    """Map each CSI driver and device resource, such as `nvidia.com/gpu`, to the DaemonSets that provide it."""
    agents = defaultdict(list)
    for workload in cluster.workloads:
        if workload.replacement is not Replacement.SAME_NODE:
            continue
        names = set(workload.runs_csi_drivers)
        if component := likely_component(workload):
            names.update(component.serves)
        for name in names:
            agents[name].append(workload)
    return agents


def _csi_drivers(cluster: Cluster, workload: Workload) -> set[str]:
    """Return the CSI drivers of the workload's inline volumes, bound volumes and storage classes."""
    drivers = set(workload.template.shape.csi_drivers)
    classes = list(workload.storage_classes)  # None stands for the default class
    claim_names = set(workload.template.claims)
    for pod in workload.pods:
        claim_names.update(pod.template.claims)
    for name in claim_names:
        if claim := cluster.claims.get((workload.ref.namespace, name)):
            if volume := cluster.persistent_volumes.get(claim.volume_name):
                drivers.add(volume.csi_driver)
            else:
                classes.append(claim.storage_class)
    for name, storage_class in cluster.storage_classes.items():
        if name in classes or (storage_class.is_default and None in classes):
            drivers.add(storage_class.provisioner)
    return drivers


def _groups_without_agent(
    state: ClusterState, workload: Workload, agents: list[Workload], is_device: bool
) -> Iterator[tuple[NodeGroup, NodeSet]]:
    """Yield each node group, with its nodes, where the workload can run but none of the agents can.

    `agents` are the DaemonSets that provide one plugin. `is_device` is True for a device plugin, and False for a CSI
    node plugin. A pool that is only declared in a file comes with an empty node set.
    """
    template = state.admitted(workload)
    feasible = state.initial.empty_scheduler.assess(template).feasible_ignoring(Filter.POD_AFFINITY)
    for group, selected in state.selected_groups(template, certain_only=not is_device):
        if not group.runs_daemons or untolerated(template.shape.tolerations, group.dedicated):
            continue
        # A node with no device plugin lists no device, so only a taint that the pod names shows that it has one.
        has_device = is_device and _names_taint_of(template.shape, group)
        tolerating_agents = [agent for agent in agents if not _blocking_taints(state, agent, group)]
        if group.pool is not None:
            fits = (state.match_labels_and_taints(state.admitted(agent), group.pool) for agent in tolerating_agents)
            if (has_device or not is_device) and not any(fit.is_selected for fit in fits):
                yield group, 0
            continue
        nodes = selected if has_device and not tolerating_agents else selected & feasible
        for agent in tolerating_agents:
            shape = state.admitted(agent).shape
            nodes &= ~state.initial.index.selected(shape.node_selector, shape.node_terms)
        if nodes:
            yield group, nodes


def _names_taint_of(shape: PodShape, group: NodeGroup) -> bool:
    """Return whether the pod tolerates one of the group's permanent taints by its key."""
    keyed = tuple(entry for entry in shape.tolerations if entry.key)
    return any(taint.is_hard and tolerates(keyed, taint) for taint in group.dedicated)


def _blocking_taints(state: ClusterState, agent: Workload, group: NodeGroup) -> list[Taint]:
    """Return the group's permanent taints that the agent does not tolerate."""
    return untolerated(state.admitted(agent).shape.tolerations, group.dedicated)


def _agent_meant_for(state: ClusterState, agents: list[Workload], lacking: _GroupsWithNodes) -> Workload:
    """Return the DaemonSet that selects most of these node groups, such as the Linux variant of a plugin."""
    lacking_groups = [group for group, _ in lacking]

    def selected_count(agent: Workload) -> int:
        """Return how many of the node groups that lack the plugin this DaemonSet selects."""
        return sum(group in lacking_groups for group, _ in state.selected_groups(state.admitted(agent)))

    return max(agents, key=selected_count)


def _diagnostic(
    state: ClusterState, workload: Workload, need: str, agent: Workload, lacking: _GroupsWithNodes
) -> Diagnostic:
    """Report the nodes and pools that lack the agent, and why the agent does not run there."""
    taints: dict[Taint, None] = {}  # an ordered set
    for group, _ in lacking:
        taints |= dict.fromkeys(_blocking_taints(state, agent, group))
    why = f"does not tolerate {join_words(taints)}" if taints else "does not select those nodes"
    message = (
        f"The pod cannot start on {describe_groups(state, lacking)}, because the {need} does not run there. "
        f"{agent.ref.title} {why}."
    )
    change = "Widen the nodeSelector or node affinity of"
    if taints:
        change = f"Add the {named('toleration', map(Toleration.of, taints))} to"
    hint = f"{change} {agent.ref.title}, or keep this workload off those nodes."
    nodes = sum(nodes for _, nodes in lacking)
    pools = pool_names(group for group, _ in lacking)
    return Diagnostic(
        Severity.WARNING,
        workload.place("tolerations"),
        message,
        hint,
        nodes,
        pools,
        causes=in_pools([agent.ref], pools),
    )


RULE = Rule(
    name="missing-agent",
    severity="warning",
    summary="A pod can be scheduled on a node that lacks the CSI node plugin or device plugin that the pod needs.",
    on_cluster=_check_workloads,
    needs_nodes=True,
)
