"""The types of a Policy file.

One policy serves every command, so what `check` and `simulate` predict is what the controller does. The sections that
drive the controller are in `policy_nodes`.

Field names are the file's keys, in camelCase. Users read each field's description in the manual, in their editor
(through `taintwise schema`) and in `kubectl explain`. After you change a field, run `make chart reference`.
"""

from typing import Annotated, Literal

from msgspec import Meta, field

from taintwise.model.policy_base import Match, Section
from taintwise.model.policy_nodes import Evict, Gate, Limits, Problem
from taintwise.model.taints import Taint, Toleration
from taintwise.model.units import Duration
from taintwise.model.workloads import Role

POLICY_GROUP = "taintwise.dev"
POLICY_VERSION = f"{POLICY_GROUP}/v1alpha1"

Platform = Literal["aks", "doks", "eks", "gke", "k3s", "kubeadm"]
AdmissionPlugin = Literal["ExtendedResourceToleration", "PodNodeSelector", "PodTolerationRestriction"]


class FeatureGates(Section, frozen=True, kw_only=True, rename="pascal"):
    """The Kubernetes feature gates that are turned on in the cluster."""

    taint_toleration_comparison_operators: Annotated[
        bool,
        Meta(
            description="Whether tolerations may use the operators `Gt` and `Lt`. This needs Kubernetes 1.35 or later."
        ),
    ] = False


KubernetesVersion = Annotated[str, Meta(pattern=r"^v?1\.[0-9]+(\.[0-9]+)?([-+].*)?$")]


class PolicyPool(Section, frozen=True, kw_only=True):
    """A node pool that is defined outside the input, for example in another repository or in a cloud console."""

    name: Annotated[str, Meta(min_length=1, description="The name of the pool.")]
    labels: Annotated[dict[str, str], Meta(description="The labels of the pool's nodes.")] = field(default_factory=dict)
    taints: Annotated[tuple[Taint, ...], Meta(description="The taints of the pool's nodes.")] = ()

    def __hash__(self) -> int:
        # A whole Policy is used as a cache key, and `labels` is a dict, which has no hash.
        return hash((self.name, self.taints))


class ClusterSettings(Section, frozen=True, kw_only=True):
    """Facts about the cluster's control plane that its objects do not show."""

    platform: Annotated[
        Platform | None,
        Meta(
            description="The Kubernetes distribution, whose built-in add-ons are then checked too. If not set, "
            "taintwise detects the platform from the pools and the node labels."
        ),
    ] = None
    default_toleration_seconds: Annotated[
        int,
        Meta(
            description="How long the API server lets a pod stay on a not-ready or unreachable node, if the pod has "
            "no toleration of its own."
        ),
    ] = 300
    admission_plugins: Annotated[
        tuple[AdmissionPlugin, ...] | None,
        Meta(
            description="The admission plugins that are turned on. If not set, EKS and GKE have "
            "`ExtendedResourceToleration`. AKS always has all three plugins."
        ),
    ] = None
    feature_gates: Annotated[
        FeatureGates, Meta(description="The Kubernetes feature gates that are turned on in the cluster.")
    ] = FeatureGates()
    complete: Annotated[
        bool | None,
        Meta(
            description="Whether the input has all of the cluster's nodes and pools. If false, `unschedulable` is "
            "only a warning. If not set, this is true when the input has Node objects, a cluster's "
            "definition or `pools`."
        ),
    ] = None
    startup_taints: Annotated[
        tuple[str, ...],
        Meta(
            description="The keys of your own startup taints, which are removed once a node has started. `*` is a "
            "wildcard."
        ),
    ] = ()
    node_monitor_grace_period: Annotated[
        Duration,
        Meta(
            description="How long a node can send no heartbeat before it becomes unreachable. This was 40s before "
            "Kubernetes 1.32."
        ),
    ] = Duration(50)
    kubernetes_version: Annotated[
        KubernetesVersion | None,
        Meta(
            description='The Kubernetes version that Helm charts are rendered for, in quotes, such as `"1.31"`. If '
            "not set, the version comes from the cluster, its Nodes or its definition."
        ),
    ] = None
    pools: Annotated[
        tuple[PolicyPool, ...],
        Meta(description="Node pools that every cluster has, and that the input does not define."),
    ] = ()


class ClusterPaths(Section, frozen=True, kw_only=True):
    """The files that make up one cluster, in a repository that has several clusters."""

    name: Annotated[str, Meta(description="The name of the cluster in reports and for `--cluster-name`.")]
    paths: Annotated[
        tuple[str, ...], Meta(min_length=1, description="The files and folders that belong to this cluster.")
    ]
    possible_paths: Annotated[
        tuple[str, ...],
        Meta(
            description="Files and folders that may belong to another cluster instead. `taintwise init` lists here "
            "what it cannot assign."
        ),
    ] = ()
    values: Annotated[tuple[str, ...], Meta(description="Values files for this cluster's Helm charts.")] = ()
    var_files: Annotated[tuple[str, ...], Meta(description="Variable files for this cluster's Terraform.")] = ()
    labels: Annotated[
        dict[str, str] | None,
        Meta(description="The labels of this cluster in Argo CD, for an ApplicationSet's `clusters` generator."),
    ] = None
    kubernetes_version: Annotated[
        KubernetesVersion | None,
        Meta(description="The Kubernetes version of this cluster. It replaces `cluster.kubernetesVersion`."),
    ] = None
    pools: Annotated[
        tuple[PolicyPool, ...], Meta(description="Node pools of this cluster that its files do not define.")
    ] = ()

    def __hash__(self) -> int:
        # A whole Policy is used as a cache key, and `labels` is a dict, which has no hash.
        return hash((self.name, self.paths))


class ChartCopy(Section, frozen=True, kw_only=True):
    """A local copy of a remote Helm chart, which is used so that `taintwise pull` is not needed."""

    name: Annotated[str, Meta(description="The name of the remote chart.")]
    path: Annotated[str, Meta(description="The path of the local copy.")]
    version: Annotated[str, Meta(description="If set, the copy is used only for this version of the chart.")] = ""
    repository: Annotated[
        str, Meta(description="If set, the copy is used only for the chart from this repository.")
    ] = ""


class CustomResource(Section, frozen=True, kw_only=True):
    """A kind of custom resource that holds tolerations. Each path leads to their parent, with [] for a list."""

    group: Annotated[str, Meta(description="The API group of the custom resource, such as `example.com`.")]
    kind: Annotated[str, Meta(description="The kind of the custom resource.")]
    paths: Annotated[
        tuple[str, ...],
        Meta(
            description="The paths of the fields that contain a `tolerations` key, such as `spec.podTemplate`. Write "
            "`[]` for each item of a list."
        ),
    ]
    runs_as: Annotated[
        Literal["Deployment", "StatefulSet", "DaemonSet", "Job"],
        Meta(description="The kind of workload that the resource's operator creates."),
    ] = "Deployment"


class RoleRule(Section, frozen=True, kw_only=True):
    """Assigns a role to the matching workloads. The role decides which tolerations are right for them."""

    match: Annotated[Match, Meta(description="The workloads that get the role.")]
    role: Annotated[
        Role,
        Meta(
            description="An `agent` runs on every node that it selects. A `bootstrap` workload must run on a booting "
            "node. A `critical` workload should set its own eviction timeout. An `app` is any other "
            "workload."
        ),
    ]


class Ignore(Section, frozen=True, kw_only=True):
    """Waives the findings of one rule for the matching workloads."""

    rule: Annotated[str, Meta(description="The name of the rule, such as `agent-gap`.")]
    match: Annotated[
        Match,
        Meta(description="The workloads whose findings are waived. If not set, all of the rule's findings are waived."),
    ] = Match()
    reason: Annotated[str, Meta(description="Why the findings are waived.")] = ""


class Inject(Section, frozen=True, kw_only=True):
    """Adds tolerations to the pods of the matching workloads, for workloads that you cannot edit."""

    match: Annotated[Match, Meta(description="The workloads whose pods get the tolerations.")]
    tolerations: Annotated[
        tuple[Toleration, ...],
        Meta(
            min_length=1,
            description="The tolerations to add. A toleration is skipped if the pod already tolerates every taint "
            "that it matches.",
        ),
    ]
    dry_run: Annotated[bool, Meta(description="If true, no toleration is added.")] = False


class Restrict(Section, frozen=True, kw_only=True):
    """Lists the workloads that may tolerate a taint. If the taint has no value or effect, any matches."""

    taint: Annotated[
        Taint, Meta(description="The restricted taint. Leave out `value` or `effect` to match any value or effect.")
    ]
    allow: Annotated[
        tuple[Match, ...],
        Meta(description="The workloads that may tolerate the taint. If the list is empty, no workload may."),
    ] = ()
    action: Annotated[
        Literal["warn", "deny"],
        Meta(
            description="What the webhook does with any other workload that tolerates the taint. `taintwise check` "
            "always reports an error."
        ),
    ] = "warn"
    dry_run: Annotated[bool, Meta(description="If true, the webhook denies nothing.")] = False


class Policy(Section, frozen=True, kw_only=True):
    """The settings for every taintwise command, the controller and the webhook. Every section is optional."""

    cluster: Annotated[
        ClusterSettings, Meta(description="Facts about the cluster's control plane that its objects do not show.")
    ] = ClusterSettings()
    clusters: Annotated[
        tuple[ClusterPaths, ...],
        Meta(description="Which files belong to which cluster, in a repository that has several clusters."),
    ] = ()
    exclude: Annotated[
        tuple[str, ...],
        Meta(description="Paths that taintwise does not read, as patterns in the syntax of .gitignore."),
    ] = ()
    charts: Annotated[
        tuple[ChartCopy, ...],
        Meta(description="Local copies of remote Helm charts, so that `taintwise pull` is not needed for them."),
    ] = ()
    custom_resources: Annotated[
        tuple[CustomResource, ...],
        Meta(
            description="More kinds of custom resource that contain tolerations, besides the kinds that taintwise "
            "knows."
        ),
    ] = ()
    roles: Annotated[
        tuple[RoleRule, ...],
        Meta(
            description="The roles of workloads. The role decides which tolerations are right for a workload. The "
            "first entry that matches is used."
        ),
    ] = ()
    ignore: Annotated[
        tuple[Ignore, ...],
        Meta(
            description="Findings to waive. A waived finding is counted but not listed, and `taintwise fix` does not "
            "change it."
        ),
    ] = ()
    gates: Annotated[
        tuple[Gate, ...],
        Meta(
            description="Readiness gates. A gate keeps a node tainted until the given DaemonSet pods and node "
            "conditions are ready."
        ),
    ] = ()
    problems: Annotated[
        tuple[Problem, ...],
        Meta(
            description="Node problems. The controller taints a node that reports a condition, and can also cordon "
            "and drain the node."
        ),
    ] = ()
    evict: Annotated[
        Evict | None,
        Meta(
            description="Evicts running pods that do not tolerate a NoSchedule taint of their node. Without this "
            "section, such pods stay where they are."
        ),
    ] = None
    limits: Annotated[Limits, Meta(description="How many nodes taintwise may disrupt, for all its rules together.")] = (
        Limits()
    )
    paused: Annotated[
        bool,
        Meta(
            description="If true, the controller starts no new disruption. New nodes are still gated, and gates still"
            " open."
        ),
    ] = False
    inject: Annotated[
        tuple[Inject, ...],
        Meta(description="Tolerations that the webhook adds to pods, for workloads that you cannot edit."),
    ] = ()
    restrict: Annotated[tuple[Restrict, ...], Meta(description="Which workloads may tolerate a taint.")] = ()
