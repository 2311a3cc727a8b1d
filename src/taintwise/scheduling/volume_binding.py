"""Works out how each of a pod's PersistentVolumeClaims gets a volume, and so which nodes the pod can use.

A claim that is not bound gets its volume in one of two ways, which its StorageClass chooses:

- `Immediate`: the volume is bound or created with no regard to the pod. The scheduler waits until that has happened.
- `WaitForFirstConsumer`: the scheduler looks for a node that has a free volume, or for which one can be created.

This module does not look at nodes. `filters.volumes` compares its answers with nodes, and `filters.pool` with pools.
"""

from collections.abc import Iterator

from msgspec import Struct

from taintwise.model.claims import Claim, ClaimState
from taintwise.model.cluster import Cluster, StorageClass, Volume
from taintwise.model.selectors import NodeTerm
from taintwise.model.shapes import PodTemplate
from taintwise.scheduling.blockers import Blocker, BlockerCause, Filter

_UNBOUND_IMMEDIATE = "pod has unbound immediate PersistentVolumeClaims"
_NO_VOLUME = "node(s) didn't find available persistent volumes to bind"
_USABLE_ANYWHERE = "A claim that is not bound to a PersistentVolume in the input is assumed to work on any node."
_NO_CLASS = StorageClass(provisioner="", waits_for_pod=False)
NodeTerms = tuple[NodeTerm, ...]


class Binding(Struct, frozen=True):
    """How one claim that has no volume in the input would get a volume. With only the defaults, any node will do."""

    title: str  # the claim's name in messages, such as "claim data"
    claim: Claim = Claim()
    failure: Blocker | None = None  # why no node at all can take the pod now
    unknown: str = ""  # why the input does not show whether the claim gets a volume
    assumption: str = ""  # what is taken on trust if the claim counts as getting a volume
    free_volumes: tuple[Volume, ...] = ()  # the existing volumes that suit the claim, the smallest first
    can_provision: bool = True  # a new volume can be created for the claim
    topologies: NodeTerms | None = None  # the nodes for which a new volume can be created; None means all
    class_name: str = ""

    @property
    def node_terms(self) -> NodeTerms | None:
        """The nodes on which the claim can get a volume if it is the pod's only claim. None means all nodes."""
        choices = [usable_terms(volume.node_terms) for volume in self.free_volumes]
        if self.can_provision:
            choices.append(self.topologies)
        terms: list[NodeTerm] = []
        for choice in choices:
            if choice is None:
                return None
            terms += choice
        return tuple(terms)

    @property
    def blocker(self) -> Blocker:
        """The blocker for a node on which the claim gets no volume."""
        storage_class = f"StorageClass {self.class_name}" if self.class_name else "no StorageClass"
        if self.can_provision:
            places = " or ".join(map(str, self.topologies or ()))
            detail = f"the pod's {self.title} has {storage_class}, which creates volumes only for nodes with {places}"
            remedy = f"add the nodes' zone to the allowedTopologies of {storage_class}, or use another StorageClass"
        else:
            detail = f"the node can access no free PersistentVolume that matches its {self.title} ({storage_class})"
            remedy = f"create a PersistentVolume there with the class, size and access modes of its {self.title}"
        return Blocker(
            Filter.VOLUMES, _NO_VOLUME, detail, subject=self.claim.name, cause=BlockerCause.NO_VOLUME, remedy=remedy
        )


def usable_terms(terms: NodeTerms | None) -> NodeTerms | None:
    """Return a volume's node affinity as the scheduler applies it. None means that every node can use the volume."""
    # The scheduler tests a volume's affinity against labels only. A term with only matchFields matches any node.
    if terms is None or not all(term.is_empty or term.labels.requirements for term in terms):
        return None
    return tuple(NodeTerm(term.labels) for term in terms)


def class_name_of(cluster: Cluster, claim: Claim) -> str:
    """Return the name of the claim's StorageClass, or "" if the claim has none and the input has no default class."""
    if claim.storage_class is not None:
        return claim.storage_class
    # Of several default classes, the API server takes the newest.
    defaults = [(-entry.created, name) for name, entry in cluster.storage_classes.items() if entry.is_default]
    return min(defaults)[1] if defaults else ""


def bindings_of(cluster: Cluster, template: PodTemplate) -> Iterator[Binding]:
    """Yield a binding for each of the pod's claims, except the claims that are bound to a volume in the input."""
    namespace = template.namespace
    for name in dict.fromkeys(template.claims):
        title = f"claim {name}"
        claim = cluster.claims.get((namespace, name))
        if claim is None and cluster.lists_all("persistentvolumeclaims"):
            remedy = f"create the PersistentVolumeClaim {name} in namespace {namespace}, or use another claim"
            yield _failed(
                title, Claim(name=name), "does not exist", remedy, f'persistentvolumeclaim "{name}" not found'
            )
        elif claim is None:
            yield Binding(title, assumption=_USABLE_ANYWHERE)
        elif claim.state is not ClaimState.BOUND or claim.volume_name not in cluster.persistent_volumes:
            yield _binding(cluster, title, claim, (namespace, name))
    for claim in template.shape.claim_templates:
        yield _binding(cluster, f"claim template {claim.name}" if claim.name else "ephemeral volume", claim, None)


def scheduler_order(failure: Blocker) -> tuple[bool, bool]:
    """Sort key for failed claims. The scheduler reports a missing claim first, and an unbound claim last."""
    return not failure.reason.endswith("not found"), failure.reason == _UNBOUND_IMMEDIATE


def _failed(title: str, claim: Claim, problem: str, remedy: str, reason: str = _UNBOUND_IMMEDIATE) -> Binding:
    """Return the binding of a claim that keeps the pod off every node.

    `problem` completes "the pod's claim data ...". `reason` is the text of the scheduler's event.
    """
    detail = f"the pod's {title} {problem}"
    blocker = Blocker(Filter.VOLUMES, reason, detail, subject=claim.name, cause=BlockerCause.CLAIM, remedy=remedy)
    return Binding(title, claim, failure=blocker)


def _binding(cluster: Cluster, title: str, claim: Claim, key: tuple[str, str] | None) -> Binding:
    """Return the binding of one claim. `key` is the claim's (namespace, name), or None for a template."""
    if claim.state is ClaimState.BOUND or claim.has_unknown_class:
        return Binding(title, claim, assumption=_USABLE_ANYWHERE)
    if claim.state is ClaimState.TERMINATING:
        remedy = f"stop the pods that still use {title}, and create the claim again after it is deleted"
        return _failed(
            title, claim, "is being deleted", remedy, f'persistentvolumeclaim "{claim.name}" is being deleted'
        )
    if claim.state is ClaimState.LOST:
        reason = f'persistentvolumeclaim "{claim.name}" bound to non-existent persistentvolume "{claim.volume_name}"'
        remedy = f"restore PersistentVolume {claim.volume_name}, or create {title} again with a new volume"
        return _failed(title, claim, f"has lost its volume {claim.volume_name}", remedy, reason)
    if claim.volume_name:
        remedy = f"check that PersistentVolume {claim.volume_name} exists, is free, and matches {title}"
        return _failed(title, claim, f"is not yet bound to the volume {claim.volume_name} that it names", remedy)

    class_name = class_name_of(cluster, claim)
    storage_class = cluster.storage_classes.get(class_name)
    if storage_class is None and claim.storage_class != "" and not _has_all_classes(cluster, claim):
        return _with_unseen_class(cluster, title, claim, class_name, key)
    if storage_class is not None and storage_class.waits_for_pod is None:
        unknown = (
            f"the pod's {title} is not bound, and the input lacks the volumeBindingMode of StorageClass {class_name}"
        )
        if claim.state is ClaimState.PLANNED:
            return Binding(title, claim, assumption=_USABLE_ANYWHERE)
        return Binding(title, claim, unknown=unknown)
    return _with_known_class(cluster, title, claim, class_name, key)


def _has_all_classes(cluster: Cluster, claim: Claim) -> bool:
    """Return whether the input has every StorageClass, so that a class missing from the input does not exist.

    A dump of a cluster has all its classes or none. A repository may define some classes, and use the platform's too.
    """
    if cluster.lists_all("storageclasses"):
        return True
    return any(entry.is_stored or claim.state is ClaimState.PENDING for entry in cluster.storage_classes.values())


def _with_unseen_class(
    cluster: Cluster, title: str, claim: Claim, class_name: str, key: tuple[str, str] | None
) -> Binding:
    """Return the binding of a claim whose StorageClass is not in the input, but might exist in the cluster."""
    if claim.state is ClaimState.PLANNED:
        # Static volumes often use a class name for which no StorageClass exists.
        free_volumes = _free_volumes(cluster, claim, class_name, key) if class_name else ()
        if free_volumes or not (class_name and cluster.storage_classes):
            return Binding(title, claim, assumption=_USABLE_ANYWHERE)
    which = f"the pod's StorageClass {class_name}" if class_name else "the default StorageClass"
    return Binding(title, claim, unknown=f"the pod's {title} is not bound, and {which} is not in the input")


def _with_known_class(
    cluster: Cluster, title: str, claim: Claim, class_name: str, key: tuple[str, str] | None
) -> Binding:
    """Return the binding of a claim whose StorageClass is in the input, or is known not to exist."""
    storage_class = cluster.storage_classes.get(class_name, _NO_CLASS)
    free_volumes = _free_volumes(cluster, claim, class_name, key)
    can_provision = storage_class.creates_volumes
    if not storage_class.waits_for_pod:
        # A manifest's claim is bound soon after it is created, provided that something can give it a volume.
        is_hopeless = not (can_provision or free_volumes) and (
            _has_all_volumes(cluster, class_name) or (bool(class_name) and storage_class is _NO_CLASS)
        )
        if claim.state is ClaimState.PENDING or is_hopeless:
            return _failed(title, claim, *_why_not_bound(cluster, title, claim, class_name))
        # An existing volume is always preferred to a new volume.
        can_provision = can_provision and not free_volumes
    elif claim.selected_node:
        unknown = (
            f"the pod's {title} waits for {storage_class.provisioner} to create a volume "
            f"for node {claim.selected_node}; "
            f"kubectl describe pvc {claim.name} shows why"
        )
        return Binding(title, claim, unknown=unknown)

    if not can_provision and not _has_all_volumes(cluster, class_name):
        unknown = (
            f"the pod's {title} needs an existing PersistentVolume, and the input does not show which volumes are free"
        )
        return Binding(title, claim, unknown=unknown)
    assumption = ""
    if can_provision:
        assumption = (
            f"The provisioner {storage_class.provisioner} is assumed to create a volume that the pod can access."
        )
    topologies = storage_class.allowed_topologies
    return Binding(title, claim, None, "", assumption, free_volumes, can_provision, topologies, class_name)


def _why_not_bound(cluster: Cluster, title: str, claim: Claim, class_name: str) -> tuple[str, str]:
    """Return the problem and the remedy for a claim that must be bound before the pod can be scheduled."""
    storage_class = cluster.storage_classes.get(class_name)
    create_volume = f"create a PersistentVolume that matches {title}"
    if storage_class is None and class_name:
        problem = f"is not bound, and its StorageClass {class_name} does not exist"
        return problem, f"create StorageClass {class_name}, or create {title} again with a class that exists"
    if storage_class is None and claim.storage_class is None:
        problem = "is not bound: it names no StorageClass, and no class is the default"
        return problem, f"mark a StorageClass as the default, set storageClassName, or {create_volume}"
    if storage_class is None or not storage_class.creates_volumes:
        return "is not bound, and no provisioner creates a volume for the claim", create_volume
    problem = f"is not bound: {storage_class.provisioner} has not created its volume (StorageClass {class_name})"
    return problem, f"run kubectl describe pvc {claim.name}, and check that {storage_class.provisioner} is running"


def _has_all_volumes(cluster: Cluster, class_name: str) -> bool:
    """Return whether the input shows the PersistentVolumes of this class. An older snapshot lacks their sizes."""
    if cluster.lists_all("persistentvolumes"):
        return True
    return any(volume.size and volume.storage_class == class_name for volume in cluster.persistent_volumes.values())


def _free_volumes(cluster: Cluster, claim: Claim, class_name: str, key: tuple[str, str] | None) -> tuple[Volume, ...]:
    """Return the existing volumes that the claim can be bound to, the smallest first."""
    suitable = []
    for volume in cluster.persistent_volumes.values():
        if volume.storage_class != class_name or volume.is_retired:
            continue
        if not volume.size or volume.size < claim.size or volume.is_block != claim.is_block:
            continue
        if key is not None and volume.reserved_for == key:
            return (volume,)
        has_labels = claim.selector is None or claim.selector.matches(volume.labels)
        if volume.is_available and has_labels and set(claim.access_modes) <= set(volume.access_modes):
            suitable.append(volume)
    return tuple(sorted(suitable, key=lambda volume: (volume.size, volume.name)))


def csi_volumes(cluster: Cluster, template: PodTemplate) -> Iterator[tuple[str, object]]:
    """Yield the CSI driver of each of the pod's volumes, with a key that is equal where two pods share a volume.

    The key is None for a volume that each pod gets for itself.
    """
    claims: list[tuple[Claim, object]] = [(claim, None) for claim in template.shape.claim_templates]
    for name in template.claims:
        if claim := cluster.claims.get((template.namespace, name)):
            claims.append((claim, (template.namespace, name)))
    for claim, key in claims:
        if volume := cluster.persistent_volumes.get(claim.volume_name):
            yield volume.csi_driver, volume.name
        elif storage_class := cluster.storage_classes.get(class_name_of(cluster, claim)):
            yield storage_class.provisioner, key
