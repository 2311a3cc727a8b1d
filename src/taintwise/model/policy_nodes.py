"""The sections of a Policy that drive the controller: gates, problems, evictions and limits.

As in `policy`, users read the class docstrings and the fields' descriptions.
"""

from typing import Annotated, Literal

from msgspec import Meta, field

from taintwise.model.policy_base import Section
from taintwise.model.selectors import EVERYTHING, Selector
from taintwise.model.taints import Taint
from taintwise.model.units import Duration, IntOrPercent

# The groups of pods that a rule can be told never to evict.
Spared = Literal["agents", "bare", "critical", "annotated", "localStorage", "pvc", "statefulSets"]
DEFAULT_SPARED: tuple[Spared, ...] = ("agents", "bare", "critical", "annotated")
RuleName = Annotated[str, Meta(min_length=1, max_length=253)]
Count = Annotated[int, Meta(ge=0)]
# The groups of pods that a descheduler profile can protect from eviction.
Protection = Literal[
    "DaemonSetPods",
    "FailedBarePods",
    "PodsWithLocalStorage",
    "SystemCriticalPods",
    "PodsWithPVC",
    "PodsWithoutPDB",
    "PodsWithResourceClaims",
    "PodsPreferringNoEviction",
]
DEFAULT_PROTECTIONS: tuple[Protection, ...] = (
    "DaemonSetPods",
    "FailedBarePods",
    "PodsWithLocalStorage",
    "SystemCriticalPods",
)


class NodeRule(Section, frozen=True, kw_only=True):
    """The keys that every rule for nodes has."""

    node_selector: Annotated[
        Selector, Meta(description="The nodes that the rule applies to. If not set, the rule applies to all nodes.")
    ] = EVERYTHING
    dry_run: Annotated[
        bool,
        Meta(
            description="If true, the controller only logs what the rule would do. Taints that the rule wrote earlier"
            " are removed."
        ),
    ] = False


class ConditionTest(Section, frozen=True, kw_only=True):
    """Requires a node condition to have this status."""

    type: Annotated[str, Meta(description="The type of the node condition, such as `KernelDeadlock`.")]
    status: Annotated[
        Literal["True", "False", "Unknown"], Meta(description="The status that the condition must have, in quotes.")
    ] = "True"


class Trigger(ConditionTest, frozen=True, kw_only=True):
    """Requires a node condition to have had this status for some time."""

    held_for: Annotated[Duration, Meta(description="How long the condition must have had that status.")] = field(
        default=Duration(0), name="for"
    )


class Gate(NodeRule, frozen=True, kw_only=True):
    """A readiness gate: keeps a node tainted until the given DaemonSet pods and node conditions are ready."""

    name: Annotated[RuleName, Meta(description="The name of the gate in logs, Events and metrics.")]
    taint: Annotated[Taint, Meta(description="The taint that a node has while the gate is closed.")]
    daemon_sets: Annotated[
        tuple[Annotated[str, Meta(pattern="^[^/]+/[^/]+$")], ...],
        Meta(description="DaemonSets, each as `namespace/name`, that must have a Ready pod on the node."),
    ] = ()
    conditions: Annotated[tuple[ConditionTest, ...], Meta(description="Node conditions that must be met.")] = ()
    condition_policy: Annotated[
        Literal["allOf", "anyOf"],
        Meta(description="Whether all of the conditions must be met (`allOf`), or at least one (`anyOf`)."),
    ] = "allOf"
    may_be_absent: Annotated[
        tuple[str, ...],
        Meta(description="The types of the conditions that count as met on a node that does not report them."),
    ] = ()
    mode: Annotated[
        Literal["startup", "continuous"],
        Meta(
            description="A `startup` gate closes once each time the node boots. A `continuous` gate closes whenever a"
            " requirement is not met."
        ),
    ] = "startup"
    require_node_ready: Annotated[
        bool, Meta(description="Whether the node must also be Ready before the gate opens.")
    ] = True
    stable_for: Annotated[
        Duration, Meta(description="How long all the requirements must be met before the gate opens.")
    ] = Duration(10)
    evict_after: Annotated[
        Duration,
        Meta(
            description="How long a continuous NoExecute gate uses only NoSchedule on a node that was in service, "
            "before pods are evicted."
        ),
    ] = Duration(300)
    limit_at_boot: Annotated[
        bool,
        Meta(
            description="Whether a NoExecute taint on a rebooted node counts against `limits`. Turn this off for "
            "preemptible pools, where many nodes reboot together."
        ),
    ] = True
    stuck_after: Annotated[
        Duration,
        Meta(description="How long the gate may stay closed before the controller raises the alarm `GateStuck`."),
    ] = Duration(900)
    ready_annotations: Annotated[
        tuple[Annotated[str, Meta(pattern="/(first-time-ready|ready-since)$")], ...],
        Meta(description="Node annotations to write when the gate first opens, as nidhogg does."),
    ] = ()


class Problem(NodeRule, frozen=True, kw_only=True):
    """Taints a node that reports a condition, and can also cordon and drain the node."""

    name: Annotated[RuleName, Meta(description="The name of the problem in logs, Events and metrics.")]
    when: Annotated[
        tuple[Trigger, ...],
        Meta(min_length=1, description="The node conditions that show the problem. Any one of them is enough."),
    ]
    taint: Annotated[Taint, Meta(description="The taint to put on a node that has the problem.")]
    cordon: Annotated[bool, Meta(description="Whether to cordon the node too.")] = False
    drain: Annotated[bool, Meta(description="Whether to evict the node's pods too.")] = False
    drain_timeout: Annotated[
        Duration,
        Meta(
            description="How long the drain may take. After that the drain stops, and the controller raises the alarm"
            " `DrainFailed`."
        ),
    ] = Duration(1800)
    clear_after: Annotated[
        Duration,
        Meta(description="How long the problem must be gone before the controller removes its taint and cordon."),
    ] = Duration(0)
    spare: Annotated[
        tuple[Spared, ...],
        Meta(description="The groups of pods that the drain leaves on the node, as in `evict.spare`."),
    ] = DEFAULT_SPARED
    keep_available: Annotated[
        bool, Meta(description="Whether to start a replacement before evicting a Deployment's only Ready pod.")
    ] = False


class Profile(Section, frozen=True, kw_only=True):
    """Selects the pods to evict, as one profile of descheduler's RemovePodsViolatingNodeTaints plugin does."""

    name: Annotated[RuleName, Meta(description="The name of the profile.")]
    included_taints: Annotated[
        tuple[str, ...] | None,
        Meta(description="If set, only these taints cause evictions. Each is `key` or `key=value`."),
    ] = None
    excluded_taints: Annotated[
        tuple[str, ...], Meta(description="Taints that never cause evictions. Each is `key` or `key=value`.")
    ] = ()
    include_prefer_no_schedule: Annotated[
        bool, Meta(description="Whether PreferNoSchedule taints cause evictions too.")
    ] = False
    namespaces: Annotated[tuple[str, ...], Meta(description="If set, only pods in these namespaces are evicted.")] = ()
    excluded_namespaces: Annotated[
        tuple[str, ...], Meta(description="Pods in these namespaces are never evicted.")
    ] = ()
    labels: Annotated[
        Selector,
        Meta(
            description="Only pods with these labels are evicted. This is the plugin's `labelSelector` in descheduler."
        ),
    ] = EVERYTHING
    namespace_labels: Annotated[
        Selector, Meta(description="Only pods in namespaces with these labels are evicted.")
    ] = EVERYTHING
    evictable_labels: Annotated[
        Selector,
        Meta(
            description="Only pods with these labels are evicted. This is the DefaultEvictor's `labelSelector` in "
            "descheduler."
        ),
    ] = EVERYTHING
    protect: Annotated[tuple[Protection, ...], Meta(description="The groups of pods that are never evicted.")] = (
        DEFAULT_PROTECTIONS
    )
    priority_threshold: Annotated[
        int | str | None,
        Meta(
            description="Pods with this priority or a higher priority are not evicted. Give a number, or the name of "
            "a PriorityClass."
        ),
    ] = None
    min_replicas: Annotated[Count, Meta(description="A pod is not evicted if its owner has fewer pods than this.")] = 0
    min_pod_age: Annotated[Duration | None, Meta(description="A pod is not evicted if it is younger than this.")] = None
    node_fit: Annotated[bool, Meta(description="Whether to evict a pod only if it fits on another node.")] = False
    fit_node_selector: Annotated[Selector, Meta(description="The nodes that `nodeFit` considers.")] = EVERYTHING


class Caps(Section, frozen=True, kw_only=True):
    """The highest number of pods that `evict` may evict in one period."""

    per_node: Annotated[
        Count | None, Meta(description="The most evictions from one node in a period. If not set, there is no limit.")
    ] = None
    per_namespace: Annotated[
        Count | None,
        Meta(description="The most evictions in one namespace in a period. If not set, there is no limit."),
    ] = None
    total: Annotated[
        Count | None,
        Meta(description="The most evictions in the whole cluster in a period. If not set, there is no limit."),
    ] = None
    period: Annotated[Duration, Meta(description="The length of the period.")] = Duration(300)


class Evict(NodeRule, frozen=True, kw_only=True):
    """Evicts running pods that do not tolerate these NoSchedule taints, so that they move to other nodes."""

    taints: Annotated[
        tuple[str, ...],
        Meta(
            description='The NoSchedule taints that cause evictions. Each is `key` or `key=value`. `"*"` means every '
            "permanent taint except taintwise's own."
        ),
    ] = ()
    require_fit: Annotated[
        bool,
        Meta(
            description="Whether to evict a pod only if its replacement fits on another node, or a pool can grow for "
            "the replacement."
        ),
    ] = True
    settle_for: Annotated[
        Duration,
        Meta(
            description="With `requireFit`, how long the pools of the pod and of its replacement must have had no new"
            " taint."
        ),
    ] = Duration(2)
    keep_available: Annotated[
        bool,
        Meta(
            description="Whether to start a replacement before evicting a Deployment's only Ready pod. The only Ready"
            " pod of any other kind of owner is then not evicted."
        ),
    ] = False
    max_per_owner: Annotated[
        Annotated[int, Meta(ge=1)] | None,
        Meta(
            description="How many pods of one owner may be unavailable at a time, for any reason. `null` means no "
            "limit."
        ),
    ] = 1
    spare: Annotated[
        tuple[Spared, ...],
        Meta(
            description="The groups of pods that are never evicted. `agents` are pods such as a DaemonSet's, `bare` "
            "pods have no controller, and `annotated` pods have an annotation that forbids eviction. "
            "Static pods are never evicted."
        ),
    ] = DEFAULT_SPARED
    profiles: Annotated[
        tuple[Profile, ...],
        Meta(description="Profiles imported from a descheduler policy. Use them in place of `taints`."),
    ] = ()
    caps: Annotated[Caps, Meta(description="Limits on the number of evictions in a period.")] = Caps()
    ignore_limits: Annotated[bool, Meta(description="If true, these evictions do not count against `limits`.")] = False


class Window(Section, frozen=True, kw_only=True):
    """A maintenance window: a period in which pods may be evicted. It opens on a cron schedule."""

    schedule: Annotated[str, Meta(description="When the window opens, in cron syntax, such as `0 22 * * 1-5`.")]
    duration: Annotated[Duration, Meta(description="How long the window stays open.")]
    time_zone: Annotated[str, Meta(description="The time zone of the schedule, such as `Europe/Berlin`.")] = "UTC"
    group: Annotated[
        str,
        Meta(description="The name of a group of windows. Pods are evicted only while every group has an open window."),
    ] = ""


class Limits(Section, frozen=True, kw_only=True):
    """Limits on how many nodes taintwise may disrupt, for all its rules together."""

    max_disrupted_nodes: Annotated[
        IntOrPercent,
        Meta(
            description="How many nodes may be disrupted at a time, in the cluster and in each pool. A percentage is "
            "rounded down, but to at least 1."
        ),
    ] = IntOrPercent(10, is_percent=True)
    max_disrupted_nodes_per_hour: Annotated[
        IntOrPercent, Meta(description="How many of the cluster's nodes may be disrupted in one hour.")
    ] = IntOrPercent(25, is_percent=True)
    max_quarantined_nodes: Annotated[
        IntOrPercent,
        Meta(
            description="How many more nodes with a problem may be quarantined once the other limits are reached. A "
            "quarantined node gets the taint as NoSchedule, with no cordon and no drain."
        ),
    ] = IntOrPercent(0)
    windows: Annotated[
        tuple[Window, ...],
        Meta(
            description="Maintenance windows. Evictions, and NoExecute taints that count against the limits, wait for"
            " an open window. With no windows, they happen at any time."
        ),
    ] = ()
