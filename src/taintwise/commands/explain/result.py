"""The result types of `explain`."""

from enum import StrEnum

from msgspec import Struct

from taintwise.catalog.taints import TaintClass
from taintwise.commands.common.stuck_pods import StuckPod
from taintwise.commands.explain.node_conditions import AbnormalCondition
from taintwise.commands.explain.node_removal import NodeRemoval
from taintwise.model.findings import Assumption
from taintwise.model.results import Result
from taintwise.model.taints import Taint
from taintwise.model.unread import Unread
from taintwise.model.workloads import ObjectRef
from taintwise.scheduling.blockers import Blocker


class Group(Struct, frozen=True, kw_only=True):
    """The nodes of one pool that reject a pod for the same reasons, or that all accept the pod.

    A group with no `nodes` stands for a new node of a declared pool, unless `reported_as` is set.

    Attributes:
        pool: The name of the node pool.
        nodes: The names of the nodes.
        blockers: Every reason why the nodes reject the pod. Empty if no filter rejects the pod.
        near_misses: Descriptions of tolerations that almost match a blocking taint, and are probably typos.
        unknowns: Why the input does not show whether the pod fits.
        reported_as: How an event describes the group, such as "3 nodes", if the group is known only from an event.
        count: The number of nodes in such a group. Events do not name the nodes.
        unadvertised: The devices, such as nvidia.com/gpu, that the pod requests and these nodes do not advertise.
        is_for_other_pods: True if the nodes are reserved by a taint, or are not the kind that has such a device.
        has_made_up_pool: True if the nodes have no pool label, so `pool` is made from their taints, such as "gpu=true".
    """

    pool: str
    nodes: tuple[str, ...] = ()
    blockers: tuple[Blocker, ...] = ()
    near_misses: tuple[str, ...] = ()
    unknowns: tuple[str, ...] = ()
    reported_as: str = ""
    count: int = 0
    unadvertised: tuple[str, ...] = ()
    is_for_other_pods: bool = False
    has_made_up_pool: bool = False


class Progress(StrEnum):
    """What has happened to a pod, where `schedulable` alone would mislead.

    Attributes:
        ASSIGNED: The pod's events end with its assignment to a node.
        NODE_COMING: An autoscaler has just asked for a node for the pod.
        NOT_EVICTED: A pasted `kubectl drain` could not remove the pod.
        NOT_REPLACED: The workload creates no new pod, because its old pod is stuck Terminating.
    """

    ASSIGNED = "assigned"
    NODE_COMING = "node-coming"
    NOT_EVICTED = "not-evicted"
    NOT_REPLACED = "not-replaced"


class Eviction(Struct, frozen=True):
    """Whether and when one event would evict a running pod.

    Attributes:
        trigger: The event, such as "its node becomes unreachable".
        after: Seconds from the trigger to the eviction. None if the trigger does not evict the pod.
        detail: The timing in words, with any conditions.
    """

    trigger: str
    after: int | None
    detail: str


class PreemptionOption(Struct, frozen=True):
    """A node where the pod fits if the scheduler preempts other pods.

    Attributes:
        node: The node's name.
        victims: The pods that would be deleted, as namespace/name.
    """

    node: str
    victims: tuple[str, ...]


class Explanation(Result, frozen=True, kw_only=True):
    """Where a pod or workload can run, why other nodes reject it, and what to do.

    Attributes:
        object: The pod or workload that was asked about.
        workload: The object's top-level owner, or the object itself if it has no owner.
        schedulable: Whether a node or pool accepts the pod. None if the input does not show the answer.
        progress: What has happened to the pod, if that changes the meaning of the answer. Otherwise None.
        summary: The answer in a sentence or two.
        cause: The main reason. Pods that are blocked by the same thing have the same text.
        node: The node that the pod is bound to, if any.
        feasible_nodes: The nodes that accept the pod now.
        feasible_pools: The pools in which an existing node or a new node accepts the pod.
        preemptions: The nodes where the pod fits by preemption, with the scheduler's likeliest choice first.
        scheduler_message: The text of the scheduler's FailedScheduling event, or "" if there would be no event.
        groups: The nodes and pools, grouped by blockers. The group closest to accepting the pod is first.
        autoscaler: Whether an autoscaler can help, in words.
        remedies: What to change, with the least invasive change first.
        evictions: What would evict the pod, if the pod is on a node.
        notes: Other facts that the user should know.
        is_reported: True if the answer comes from the pod's events, and not from nodes in the input.
        assumptions: What the answer takes on trust.
        unread: The parts of the input that were not checked.
    """

    object: ObjectRef
    workload: ObjectRef
    schedulable: bool | None
    summary: str
    progress: Progress | None = None
    cause: str = ""
    node: str = ""
    feasible_nodes: tuple[str, ...] = ()
    feasible_pools: tuple[str, ...] = ()
    preemptions: tuple[PreemptionOption, ...] = ()
    scheduler_message: str = ""
    groups: tuple[Group, ...] = ()
    autoscaler: str = ""
    remedies: tuple[str, ...] = ()
    evictions: tuple[Eviction, ...] = ()
    notes: tuple[str, ...] = ()
    is_reported: bool = False
    assumptions: tuple[Assumption, ...] = ()
    unread: tuple[Unread, ...] = ()


class PendingPods(Result, frozen=True, kw_only=True):
    """The explanations for all pods that are waiting for a node.

    Attributes:
        explanations: One explanation for each pod.
        has_pods: False if the input has no pods, and so cannot show whether a pod waits.
        starting: The number of other Pending pods, which are bound and wait for a kubelet, not for the scheduler.
        assumptions: What the answers take on trust.
        unread: The parts of the input that were not checked.
    """

    explanations: tuple[Explanation, ...]
    has_pods: bool = True
    starting: int = 0
    assumptions: tuple[Assumption, ...] = ()
    unread: tuple[Unread, ...] = ()

    def by_cause(self) -> list[list[Explanation]]:
        """Group the explanations by cause, with the most common cause first."""
        groups: dict[str, list[Explanation]] = {}
        for explanation in self.explanations:
            groups.setdefault(explanation.cause, []).append(explanation)
        return sorted(groups.values(), key=len, reverse=True)


class TaintExplanation(Struct, frozen=True, kw_only=True):
    """What one taint of a node means, and which pods it affects. Pods are named as namespace/name.

    Attributes:
        taint: The taint.
        kind: The taint's class, such as startup or cordon.
        meaning: What the taint says about the node.
        set_by: Who adds the taint.
        removed_by: Who removes the taint.
        added: The taint's `timeAdded`, or "" if the taint has none.
        pending_pods: The Pending pods that select the node and do not tolerate the taint.
        workloads: The workloads that select the node and do not tolerate the taint. DaemonSets are first.
        staying: The pods that stay on the node although they do not tolerate this NoSchedule taint.
        evicted: The pods that the taint evicts, as pairs of the pod and the seconds until its eviction.
        conditions: The node's abnormal conditions that caused the taint.
    """

    taint: Taint
    kind: TaintClass
    meaning: str
    set_by: str
    removed_by: str
    added: str = ""
    pending_pods: tuple[str, ...] = ()
    workloads: tuple[ObjectRef, ...] = ()
    staying: tuple[str, ...] = ()
    evicted: tuple[tuple[str, int], ...] = ()
    conditions: tuple[AbnormalCondition, ...] = ()


class NodeExplanation(Result, frozen=True, kw_only=True):
    """A node's state, the effect of each of its taints, and what keeps the node from being removed.

    Attributes:
        object: The node.
        pool: The name of the node's pool.
        ready: Whether the node is Ready.
        cordoned: Whether the node has `spec.unschedulable`.
        pods: The number of pods on the node.
        taints: One explanation for each taint. A cordon counts as a taint.
        conditions: The node's abnormal conditions.
        stuck_pods: The node's pods that are stuck Terminating.
        removal: What keeps the node from being drained or removed.
        assumptions: What the answer takes on trust.
        unread: The parts of the input that were not checked.
        is_pool_known: False if the node's labels are not shown, or if neither a label nor a taint gives it a pool.
        is_readiness_known: False if a paste does not show whether the node is Ready.
    """

    object: ObjectRef
    pool: str
    ready: bool
    cordoned: bool
    pods: int
    taints: tuple[TaintExplanation, ...]
    conditions: tuple[AbnormalCondition, ...]
    stuck_pods: tuple[StuckPod, ...]
    removal: NodeRemoval
    assumptions: tuple[Assumption, ...] = ()
    unread: tuple[Unread, ...] = ()
    is_pool_known: bool = True
    is_readiness_known: bool = True
