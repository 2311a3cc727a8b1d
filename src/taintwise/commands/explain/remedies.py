"""Suggests changes that let a blocked pod run.

A *step* clears one blocker. A *plan* is the steps that clear every blocker of a node group, because clearing only some
blockers would leave the pod Pending. Each remedy describes one plan, and the least invasive plans come first.

A *blocker* is one reason why a node rejects the pod, such as an untolerated taint or too little CPU.
"""

from enum import IntEnum
from itertools import chain
from typing import NamedTuple

from msgspec.structs import replace

from taintwise.catalog.addons import platform_name
from taintwise.catalog.taints import CONTROL_PLANE_KEYS, CRITICAL_ADDONS_KEY, TaintClass
from taintwise.commands.common.advice import KEEP_OFF_FARGATE, SELECT_FOR_FARGATE, mistaken_toleration, untaint_advice
from taintwise.commands.common.boot_needs import BootStage, boot_part
from taintwise.commands.common.cold_start import removed_boot_taint_keys
from taintwise.commands.common.taint_descriptions import describe_taint
from taintwise.commands.explain.candidates import Candidate
from taintwise.commands.explain.health import repair_for
from taintwise.commands.explain.result import Group
from taintwise.commands.explain.room import device_plugin_advice
from taintwise.model.taints import Taint, Toleration
from taintwise.model.text import join_words, named, sentence
from taintwise.scheduling.blockers import Blocker, BlockerCause, Filter
from taintwise.scheduling.node_states import CLOUD_UNINITIALIZED, NOT_READY
from taintwise.scheduling.node_usage import POD_SLOTS
from taintwise.state.cluster import ClusterState
from taintwise.state.inject_and_restrict import forbidden_tolerations

_MOST_REMEDIES = 4


class Cost(IntEnum):
    """How invasive a step is. Lower is better."""

    FIX_MISTAKE = 1  # make the spec say what its author meant
    WAIT = 2  # wait for a temporary taint to be removed
    LOOSEN = 3  # relax a scheduling constraint
    MAKE_ROOM = 4  # request less, or add capacity
    TOLERATE = 5  # add a toleration
    RESELECT = 6  # select other nodes
    AFFECT_OTHERS = 7  # change or use something that belongs to others


class Step(NamedTuple):
    """A change that clears one blocker. `text` is a clause, such as "request less cpu"."""

    cost: Cost
    text: str


_Plan = tuple[Step, ...]


class Remedies:
    """Builds the remedies for one candidate. Use it inside `without_pods(state, candidate.own_pods)`."""

    def __init__(self, state: ClusterState, candidate: Candidate) -> None:
        self._state = state
        self._candidate = candidate
        self._shape = candidate.template.shape

    def for_groups(self, groups: list[Group]) -> list[str]:
        """Return the best remedies for these node groups, with the least invasive first."""
        if self._shape.node_name and not self._candidate.workload.is_agent:
            return self._for_named_node(groups)
        if spread_remedy := self._spread_remedy():
            return [spread_remedy]

        blocked = [group for group in groups if group.blockers]
        selected = [group for group in blocked if _is_selected(group)]
        groups_by_plan = self._group_by_plan(self._worth_a_remedy(selected or blocked))
        plans = self._best_plans(groups_by_plan)
        remedies = []
        for plan in plans:
            steps = "; and ".join(step.text for step in plan)
            remedies.append(f"For {_describe_groups(groups_by_plan[plan])}: {steps}.")
        if not plans:
            return remedies

        # Removing the taint is an alternative, unless the pod only has a mistake in its spec.
        best_cost = max(plans[0]).cost
        if best_cost is not Cost.FIX_MISTAKE and (untaint := self._untaint_remedy(selected)):
            return [untaint, *remedies] if best_cost is Cost.AFFECT_OTHERS else [*remedies, untaint]
        return remedies

    def _worth_a_remedy(self, groups: list[Group]) -> list[Group]:
        """Return the groups to suggest remedies for, without the groups that are clearly meant for other pods.

        If a replica already runs on nodes that are meant for the workload, every group for other pods is left out.
        Otherwise only those that lack a requested device are left out. All groups are kept for a DaemonSet, or if no
        group is meant for the workload.
        """
        own_groups = [group for group in groups if not group.is_for_other_pods]
        if self._candidate.is_daemon_set or not own_groups:
            return groups
        replica_nodes = {pod.node for pod in self._candidate.workload.pods if pod.occupies_node}
        if any(replica_nodes.intersection(group.nodes) for group in own_groups):
            return own_groups
        return [group for group in groups if not (group.is_for_other_pods and group.unadvertised)]

    def _group_by_plan(self, groups: list[Group]) -> dict[_Plan, list[Group]]:
        """Map each plan to the groups that the plan would open to the pod."""
        by_blockers: dict[tuple[tuple[Blocker, ...], tuple[str, ...]], list[Group]] = {}
        for group in groups:
            by_blockers.setdefault((group.blockers, group.unadvertised), []).append(group)
        by_plan: dict[_Plan, list[Group]] = {}
        for (blockers, unadvertised), similar_groups in by_blockers.items():
            steps = []
            for blocker in blockers:
                if blocker.filter is Filter.RESOURCES and blocker.subject in unadvertised:
                    advice = f"if the node has the device, {device_plugin_advice(blocker.subject)}"
                    steps.append(Step(Cost.MAKE_ROOM, f"{advice}; otherwise add a node that has the device"))
                else:
                    steps.append(self._step(blocker))
            by_plan.setdefault(tuple(dict.fromkeys(steps)), []).extend(similar_groups)
        return by_plan

    def _best_plans(self, groups_by_plan: dict[_Plan, list[Group]]) -> list[_Plan]:
        """Return the few best plans: first for the nodes that were meant for the pod, and then by how invasive."""

        def rank(plan: _Plan) -> tuple[bool, Cost, int]:
            """Return a sort key: whether the nodes are for other pods, the highest step cost, and the total cost."""
            is_for_other_pods = all(group.is_for_other_pods for group in groups_by_plan[plan])
            return is_for_other_pods, max(plan).cost, sum(step.cost for step in plan)

        chosen: list[_Plan] = []
        for plan in sorted(groups_by_plan, key=rank):
            # A plan that only adds steps to a chosen plan is useless, except to a DaemonSet, which needs every node.
            is_needless = not self._candidate.is_daemon_set and any(set(cheaper) < set(plan) for cheaper in chosen)
            if not is_needless and len(chosen) < _MOST_REMEDIES:
                chosen.append(plan)
        return chosen

    def _untaint_remedy(self, selected: list[Group]) -> str:
        """Return advice to remove the taints of the first group that only permanent taints block, or ""."""
        for group in selected:
            taints = self._state.classes.dedicated(blocker.taint for blocker in group.blockers if blocker.taint)
            if len(taints) == len(group.blockers):
                return untaint_advice(self._state, taints)
        return ""

    def _for_named_node(self, groups: list[Group]) -> list[str]:
        """Return the remedies for a pod that has a nodeName: remove that field, or fix the named node."""
        name = self._shape.node_name
        blockers: list[Blocker] = []
        for group in groups:
            if name in group.nodes:
                blockers += group.blockers
        remedies = [f"Remove nodeName: {name}, which skips the scheduler. To choose nodes, use a nodeSelector."]
        steps = [self._step(blocker).text for blocker in blockers if blocker.taint is None]
        steps += [self._step(blocker).text for blocker in blockers if blocker.cause is BlockerCause.KUBELET]
        # Offer to keep the nodeName only if every blocker has a step.
        if blockers and len(steps) == len(blockers):
            remedies.append(sentence("; and ".join(steps)))
        return remedies

    def _spread_remedy(self) -> str:
        """Return advice to set `nodeTaintsPolicy: Honor` if that alone lets the pod run, or else ""."""
        topology_keys = [constraint.topology_key for constraint in self._shape.spread if not constraint.honours_taints]
        if not topology_keys or self._candidate.is_daemon_set:
            return ""
        spread = tuple(replace(constraint, honours_taints=True) for constraint in self._shape.spread)
        if not self._state.scheduler_with_pods.assess(self._candidate.template.with_shape(spread=spread)).feasible:
            return ""
        return (
            f"Set nodeTaintsPolicy: Honor in the topology spread constraint for {join_words(topology_keys)}. The "
            "constraint now counts tainted nodes where the pod cannot run. Do not add a toleration."
        )

    def _step(self, blocker: Blocker) -> Step:
        """Return the step that clears one blocker."""
        subject = blocker.subject
        match blocker.filter:
            case _ if blocker.cause is BlockerCause.NO_FARGATE_PROFILE:
                return self._fargate_step()
            case _ if blocker.remedy:
                return Step(Cost.MAKE_ROOM, blocker.remedy)
            case _ if blocker.taint:
                return self.taint_step(blocker.taint)
            case Filter.RESOURCES:
                return Step(Cost.MAKE_ROOM, _how_to_make_room(blocker))
            case _ if blocker.cause is BlockerCause.DEVICE_TAINT:
                alternative = (
                    "tolerate the taint in the ResourceClaim's request (the pod's own tolerations do not count)"
                )
                return Step(
                    Cost.TOLERATE,
                    f"remove the device taint {subject} in the driver or the DeviceTaintRule, or {alternative}",
                )
            case Filter.DEVICES:
                return Step(Cost.MAKE_ROOM, f"free up devices for {subject}, or add devices")
            case Filter.PORTS:
                return Step(Cost.MAKE_ROOM, "use another host port, or a node where the port is free")
            case _ if blocker.cause is BlockerCause.NODE_POOL:
                return Step(
                    Cost.RESELECT, "change the pod's nodeSelector or node affinity, or the NodePool's requirements"
                )
            case Filter.NODE_AFFINITY | Filter.NODE_NAME:
                field = f"{subject} in the pod's nodeSelector" if subject else "the pod's node affinity"
                return Step(Cost.RESELECT, f"change {field}, or label nodes to match")
            case Filter.VOLUMES:
                return Step(
                    Cost.AFFECT_OTHERS,
                    f"move the data of PersistentVolumeClaim {subject} to a volume that is reachable from there",
                )
            case Filter.SPREAD:
                return Step(
                    Cost.LOOSEN,
                    f"set whenUnsatisfiable: ScheduleAnyway in the topology spread constraint for {subject}",
                )
        return _pod_affinity_step(blocker)

    def _fargate_step(self) -> Step:
        """Return the step for a pod that Fargate does not run."""
        if self._candidate.workload.is_agent:
            return Step(Cost.FIX_MISTAKE, KEEP_OFF_FARGATE)
        return Step(Cost.RESELECT, f"{SELECT_FOR_FARGATE} (a toleration does not help)")

    def taint_step(self, taint: Taint) -> Step:
        """Return the step for an untolerated taint. The taint's class decides whether to tolerate it or to wait."""
        kind = self._state.classes.of(taint)
        if kind is TaintClass.LASTING:
            return self._toleration_step(taint)
        if kind is TaintClass.SERVERLESS:
            return self._fargate_step()
        if kind is TaintClass.CORDON:
            return Step(Cost.WAIT, "run kubectl uncordon when the maintenance is finished (do not tolerate a cordon)")
        description = describe_taint(self._state, taint)
        if kind is TaintClass.STARTUP and self._state.admission_chain.role(self._candidate.workload).must_boot:
            return Step(
                Cost.FIX_MISTAKE, f"{self._how_to_tolerate(taint)}, because this workload must run on a booting node"
            )
        if taint.key in removed_boot_taint_keys(self._state, self._candidate.workload):
            return Step(
                Cost.FIX_MISTAKE,
                f"{self._how_to_tolerate(taint)}, because the taint is removed only after this workload runs",
            )
        if kind is TaintClass.DISRUPTION:
            return Step(
                Cost.MAKE_ROOM, f"wait for other nodes, because {description.meaning} (do not tolerate {taint.key})"
            )
        action = (
            "wait for the node to finish starting, or find out why it is stuck"
            if kind is TaintClass.STARTUP
            else "repair the node"
        )
        if repair := repair_for(self._state, taint):
            advice = f"to repair the node, {repair}. The taint {taint.key} is then removed"
        else:
            advice = f"{action}. The taint {taint.key} is removed by {description.removed_by}"
        part = boot_part(self._state, self._candidate.workload)
        is_boot_taint = taint.key in (NOT_READY.key, CLOUD_UNINITIALIZED.key)
        if is_boot_taint and part.stage in (BootStage.SUSPECTED, BootStage.BOOTSTRAP):
            # `fix` keeps such a workload's boot tolerations, so `explain` must not forbid them.
            tolerate = f"if the node needs this pod in order to start ({part.evidence}), {self._how_to_tolerate(taint)}"
            return Step(Cost.WAIT, f"{tolerate}; otherwise {advice}")
        return Step(Cost.WAIT, f"{advice} (do not tolerate this taint)")

    def _toleration_step(self, taint: Taint) -> Step:
        """Return the step for a permanent taint: get permission, correct a toleration, or add a toleration."""
        state, workload = self._state, self._candidate.workload
        with_toleration = replace(workload, template=workload.template.with_tolerations([Toleration.of(taint)]))
        if any(forbidden_tolerations(state.policy.restrict, with_toleration, state.role(workload))):
            return Step(
                Cost.AFFECT_OTHERS,
                f"ask for permission to tolerate {taint}, which the policy's restrict section forbids",
            )
        miss = mistaken_toleration(state, self._candidate.template, self._shape.tolerations, taint)
        if miss and not workload.managed_by:
            return Step(
                Cost.FIX_MISTAKE, f"change the toleration {self._shape.tolerations[miss.position]} to {miss.corrected}"
            )
        if taint.key in (*CONTROL_PLANE_KEYS, CRITICAL_ADDONS_KEY) and not workload.is_agent:
            tolerate = f"only if the pod is a cluster component, {self._how_to_tolerate(taint)}"
            return Step(Cost.AFFECT_OTHERS, f"{tolerate}; otherwise add worker nodes that do not have this taint")
        return Step(Cost.TOLERATE, f"if the pod belongs there, {self._how_to_tolerate(taint)}")

    def _how_to_tolerate(self, taint: Taint) -> str:
        """Say how to add a toleration. A platform's add-on needs the policy's `inject`, because edits are undone."""
        if platform := self._candidate.workload.managed_by:
            manager = platform_name(platform)
            return (
                f"add {Toleration.of(taint)} with the policy's inject section ({manager} undoes direct edits), or "
                "untaint a pool"
            )
        return f"add the toleration {Toleration.of(taint)}"


def _pod_affinity_step(blocker: Blocker) -> Step:
    """Return the step for a pod affinity or anti-affinity rule. The blocker's subject is the topology key."""
    if blocker.cause is BlockerCause.REPELLED:
        return Step(
            Cost.AFFECT_OTHERS, f"move the pod whose anti-affinity blocks this pod to another {blocker.subject}"
        )
    relax = f"change the rule for {blocker.subject} from required to preferred"
    if "anti-affinity" in blocker.reason:
        return Step(Cost.LOOSEN, f"add a node in another {blocker.subject}, run fewer replicas, or {relax}")
    return Step(Cost.LOOSEN, f"start the pod that the podAffinity requires, or {relax}")


def _is_selected(group: Group) -> bool:
    """Return whether the pod's nodeSelector and node affinity match the group."""
    return not any(blocker.filter is Filter.NODE_AFFINITY for blocker in group.blockers)


def _describe_groups(groups: list[Group]) -> str:
    """Name the groups' nodes if there are at most two, and otherwise name their pools, if the pools are real."""
    nodes = sorted(chain.from_iterable(group.nodes for group in groups))
    if 0 < len(nodes) <= 2:
        return named("node", nodes)
    if any(group.has_made_up_pool for group in groups):
        return f"{len(nodes):,} nodes such as {nodes[0]}"
    pools = named("pool", sorted({group.pool for group in groups}))
    return f"{len(nodes):,} nodes of {pools}" if nodes else pools


def _how_to_make_room(blocker: Blocker) -> str:
    """Return the remedy for a node or a pool that has too little of a resource."""
    if blocker.cause is BlockerCause.POOL_LIMIT:
        return f"raise the NodePool's {blocker.subject} limit"
    if blocker.subject == POD_SLOTS:
        return "move a pod away, or add a node"
    return f"request less {blocker.subject}, or add a node with more {blocker.subject}"
