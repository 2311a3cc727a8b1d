"""`Cluster`, which holds everything that was read about one cluster, and the small objects that it contains."""

from collections.abc import Callable, Iterator, Mapping
from pathlib import Path

from msgspec import Struct

from taintwise.model.autoscaler_status import AutoscalerStatus
from taintwise.model.claims import Claim
from taintwise.model.devices import DeviceClass, DeviceTaintRule, ResourceClaim, ResourceSlice
from taintwise.model.errors import InputError
from taintwise.model.findings import Assumption, AssumptionKind
from taintwise.model.frozen import EMPTY, FrozenMap, Labels
from taintwise.model.nodes import Node
from taintwise.model.origins import FieldError, FieldPath, FieldRef, OriginKind
from taintwise.model.policy import Policy
from taintwise.model.pools import Pool
from taintwise.model.quotas import ClusterQueue, LimitRange, LocalQueue, ResourceFlavor, ResourceQuota
from taintwise.model.releases import DeclaredRelease
from taintwise.model.selectors import NodeTerm, Selector
from taintwise.model.taints import Tolerations
from taintwise.model.text import join_words, named
from taintwise.model.units import IntOrPercent
from taintwise.model.unread import Unread
from taintwise.model.workloads import ObjectRef, Pod, Workload


class Namespace(Struct, frozen=True, kw_only=True):
    """A Namespace, with the annotations that admission plugins apply to its pods."""

    name: str
    labels: Labels = EMPTY
    default_tolerations: Tolerations = ()  # added to each pod, if the PodTolerationRestriction plugin is on
    toleration_whitelist: Tolerations | None = None  # the only tolerations that the same plugin allows
    node_selector: Labels = EMPTY  # added to each pod, if the PodNodeSelector plugin is on


class RuntimeClass(Struct, frozen=True, kw_only=True):
    """A RuntimeClass. Admission adds its node selector, tolerations and overhead to the pods that name it."""

    name: str
    node_selector: Labels = EMPTY
    tolerations: Tolerations = ()
    overhead: FrozenMap[str, int] = EMPTY


class PriorityClass(Struct, frozen=True):
    """A PriorityClass."""

    value: int
    is_default: bool = False  # `globalDefault`: it applies to pods that name no class
    never_preempts: bool = False  # `preemptionPolicy: Never`


class PodDisruptionBudget(Struct, frozen=True, kw_only=True):
    """The spec of a PodDisruptionBudget (PDB). `scheduling.budgets` computes its status."""

    namespace: str
    name: str
    selector: Selector | None  # None matches no pod
    min_available: IntOrPercent | None = None
    max_unavailable: IntOrPercent | None = None
    always_allows_unhealthy: bool = False  # `unhealthyPodEvictionPolicy: AlwaysAllow`


class Volume(Struct, frozen=True):
    """A PersistentVolume."""

    name: str = ""  # empty stands for the volume of a claim that is not bound, or a volume that is not in the input
    node_terms: tuple[NodeTerm, ...] | None = None  # its node affinity; None if every node can use the volume
    csi_driver: str = ""
    storage_class: str = ""
    size: int = 0  # in bytes; 0 if unknown
    access_modes: tuple[str, ...] = ()
    is_block: bool = False  # `volumeMode: Block`
    labels: Labels = EMPTY
    reserved_for: tuple[str, str] | None = None  # the namespace and name of the claim in its `claimRef`
    is_available: bool = False  # any claim may be bound to the volume
    is_retired: bool = False  # the volume is Released, Failed or being deleted, so no claim is bound to it again


class StorageClass(Struct, frozen=True):
    """A StorageClass. Its provisioner names the CSI driver that its volumes need."""

    provisioner: str
    is_default: bool = False
    waits_for_pod: bool | None = None  # `volumeBindingMode: WaitForFirstConsumer`; None if the mode is unknown
    allowed_topologies: tuple[NodeTerm, ...] | None = None  # the nodes that it creates volumes for; None means all
    created: float = 0
    is_stored: bool = False  # the class was read from a cluster or a dump, and not from a manifest

    @property
    def creates_volumes(self) -> bool:
        """Whether the class has a provisioner. Without one, a claim needs a volume that already exists."""
        return self.provisioner not in ("", "kubernetes.io/no-provisioner")


class PodAutoscaler(Struct, frozen=True):
    """A HorizontalPodAutoscaler."""

    target: tuple[str, str, str]  # the kind, namespace and name of the workload that it scales
    max_replicas: int | None  # None if the value is unknown


class BoundVolumes(Mapping[tuple[str, str], Volume]):
    """Maps a PersistentVolumeClaim's (namespace, name) to the volume that the claim is bound to.

    This is a view, not a copy, so it shows later changes to the cluster's claims and volumes.
    """

    def __init__(self, cluster: "Cluster") -> None:
        self.cluster = cluster
        self._claims, self._volumes = cluster.claims, cluster.persistent_volumes

    def __getitem__(self, claim: tuple[str, str]) -> Volume:
        return self._volumes.get(self._claims[claim].volume_name, Volume())

    def __iter__(self) -> Iterator[tuple[str, str]]:
        return iter(self._claims)

    def __len__(self) -> int:
        return len(self._claims)


class SourceError(Struct, frozen=True):
    """A mistake in an object's source that no decoded field shows, such as a repeated YAML key."""

    object: ObjectRef
    error: FieldError  # its message is a full sentence
    is_note: bool = False  # otherwise it is a warning


class Cluster(Struct, frozen=True, eq=False, kw_only=True):
    """Everything that was read about one cluster, from files or from its API server.

    Mappings of namespaced objects are keyed by (namespace, name), and the others by name. To ask questions about a
    cluster, wrap it in a `state.cluster.ClusterState`.
    """

    name: str = ""  # empty unless the inputs hold several clusters
    policy: Policy = Policy()
    # Where each policy entry is written, by a path such as ("gates", 0).
    policy_places: Mapping[FieldPath, FieldRef] = EMPTY
    platform: str = ""  # such as "eks" or "gke"; empty if unknown
    server_version: tuple[int, ...] = ()  # such as (1, 34); empty if no API server was asked
    stores_comparisons: bool = False  # its API server has accepted a toleration with the operator Gt or Lt
    nodes: tuple[Node, ...] = ()
    pools: tuple[Pool, ...] = ()  # the declared pools. Existing nodes name their pool in `Node.pool`
    is_complete: bool = False  # no node or pool is missing from the input
    is_mixed: bool = False  # the objects seem to come from several clusters, so a workload may never meet a given node
    is_guessed: bool = False  # taintwise told this cluster apart from the others, and no policy did
    # The sources, as `Origin.source_key` gives them, whose workloads may be meant for another cluster instead.
    unassigned: frozenset[tuple[str, str]] = frozenset()
    workloads: tuple[Workload, ...] = ()
    pods: tuple[Pod, ...] = ()  # every pod here is also in the `pods` of one workload
    disruption_budgets: Mapping[tuple[str, str], PodDisruptionBudget] = EMPTY
    namespaces: Mapping[str, Namespace] = EMPTY
    runtime_classes: Mapping[str, RuntimeClass] = EMPTY
    priority_classes: Mapping[str, PriorityClass] = EMPTY
    claims: Mapping[tuple[str, str], Claim] = EMPTY  # PersistentVolumeClaims
    persistent_volumes: Mapping[str, Volume] = EMPTY
    storage_classes: Mapping[str, StorageClass] = EMPTY
    attach_limits: Mapping[str, Mapping[str, int]] = EMPTY  # from CSINodes: by node name, and then by CSI driver
    resource_quotas: Mapping[tuple[str, str], ResourceQuota] = EMPTY
    limit_ranges: Mapping[tuple[str, str], LimitRange] = EMPTY
    local_queues: Mapping[tuple[str, str], LocalQueue] = EMPTY  # this and the next two are Kueue's
    cluster_queues: Mapping[str, ClusterQueue] = EMPTY
    resource_flavors: Mapping[str, ResourceFlavor] = EMPTY
    pod_autoscalers: Mapping[tuple[str, str], PodAutoscaler] = EMPTY
    autoscaler_statuses: Mapping[tuple[str, str], AutoscalerStatus] = EMPTY  # cluster-autoscaler's ConfigMaps
    device_classes: Mapping[str, DeviceClass] = EMPTY
    device_taint_rules: Mapping[str, DeviceTaintRule] = EMPTY
    resource_slices: Mapping[str, ResourceSlice] = EMPTY
    resource_claims: Mapping[tuple[str, str], ResourceClaim] = EMPTY  # DRA's claims for devices
    resource_claim_templates: Mapping[tuple[str, str], ResourceClaim] = EMPTY
    assumptions: tuple[Assumption, ...] = ()  # what the readers took on trust
    unread: tuple[Unread, ...] = ()  # input that may define a pod or a node, and was not checked
    releases: tuple[DeclaredRelease, ...] = ()  # what Flux, Argo CD, helmfile or Terraform installs
    source_errors: tuple[SourceError, ...] = ()

    @property
    def budgets(self) -> tuple[PodDisruptionBudget, ...]:
        """All the PodDisruptionBudgets."""
        return tuple(self.disruption_budgets.values())

    @property
    def volumes(self) -> BoundVolumes:
        """The volume of each PersistentVolumeClaim, by the claim's (namespace, name)."""
        return BoundVolumes(self)

    def is_unassigned(self, workload: Workload) -> bool:
        """Return whether the workload might be meant for another cluster instead of this cluster."""
        return not workload.managed_by and workload.origin.source_key in self.unassigned

    def hides(self, resource: str) -> bool:
        """Return whether RBAC kept some objects of a resource type, such as `nodes`, out of the input."""
        return any(
            assumption.kind == AssumptionKind.HIDDEN_KIND and resource in assumption.subjects
            for assumption in self.assumptions
        )

    def lists_all(self, resource: str) -> bool:
        """Return whether the input is known to have every object of a resource type, such as `nodes`.

        That is true only if the input comes from a live API server, and RBAC hid no objects of the type.
        """
        return any(node.origin.kind is OriginKind.LIVE for node in self.nodes) and not self.hides(resource)


class Inventory(Struct, frozen=True, kw_only=True):
    """Everything that was read from the inputs. This is usually one cluster."""

    clusters: tuple[Cluster, ...]
    passed_over: tuple[str, ...] = ()  # files in folders that were skipped because they are not Kubernetes objects
    errors: tuple[InputError, ...] = ()  # one for each broken file; the other files were still read
    roots: frozenset[Path] = frozenset()  # the folders that the inputs may refer to; `Boundary(*roots)` enforces this
    # If taintwise told the clusters apart by itself: builds the clusters as only the policy separates them.
    unsplit: Callable[[], tuple[Cluster, ...]] | None = None
    context: str = ""  # the kubeconfig context, if a live cluster was read
    input_names: tuple[str, ...] = ()  # the names of the files and folders that the user gave, without their paths

    def title(self, name: str = "") -> str:
        """Return a heading that names the clusters, such as "Cluster prod". `name` chooses one of the clusters.

        A live cluster is named after its kubeconfig context. A cluster with no name is described by its input files.
        """
        names = [name] if name else [cluster.name for cluster in self.clusters if cluster.name]
        if not names and self.context:
            names = [self.context]
        if names:
            return named("Cluster", names)
        return f"Cluster read from {join_words(self.input_names)}" if self.input_names else "Unnamed cluster"

    @property
    def unread(self) -> tuple[Unread, ...]:
        """The input that was not checked, from all the clusters, without duplicates."""
        unread: list[Unread] = []
        for cluster in self.clusters:
            unread.extend(cluster.unread)
        return tuple(dict.fromkeys(unread))

    def single(self, name: str = "") -> Cluster:
        """Return the cluster with this name or, if no name is given, the only cluster.

        Raises InputError if the choice is ambiguous. It also raises if any file was broken, because an answer about the
        cluster could then be wrong.
        """
        if self.errors:
            raise self.errors[0]
        clusters = self.clusters
        # A guess must not force the user to choose a cluster. The answer then says that clusters were mixed.
        if self.unsplit and not (name and any(cluster.name == name for cluster in clusters)):
            clusters = self.unsplit()
        chosen = [cluster for cluster in clusters if not name or cluster.name == name]
        if len(chosen) > 1:
            # The user is unlikely to mean a cluster that has nothing of their own, unless they name it.
            chosen = [cluster for cluster in chosen if not _has_only_platform_addons(cluster)]
        if len(chosen) != 1:
            names = ", ".join(cluster.name or "an unnamed cluster" for cluster in self.clusters)
            raise InputError(f"choose one of the input's clusters with --cluster-name: {names}")
        return chosen[0]


def _has_only_platform_addons(cluster: Cluster) -> bool:
    """Return whether the cluster has no nodes, and no workloads except the add-ons that its platform installs."""
    return not cluster.nodes and all(workload.managed_by for workload in cluster.workloads)
