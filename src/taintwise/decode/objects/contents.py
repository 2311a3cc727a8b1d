"""`ObjectSet` collects the decoded objects of one source, such as a file or a cluster, sorted by kind."""

from collections.abc import Hashable, Iterable
from dataclasses import dataclass, field, fields

from taintwise.decode.kinds import KINDS, ObjectKind, kind_of
from taintwise.decode.objects import wire
from taintwise.decode.objects.config_maps import keys_with_tolerations
from taintwise.decode.objects.events import EVENT_KINDS, PodEvent, read_event
from taintwise.decode.objects.metadata import name_of, namespace_of
from taintwise.decode.objects.nodes import read_node
from taintwise.decode.objects.pods import read_pod
from taintwise.decode.objects.resources import BadQuantityError
from taintwise.decode.objects.supporting import read_scaled_object
from taintwise.decode.objects.templates import PodTemplateCache
from taintwise.decode.objects.workloads import DeclaredWorkload, field_faults, read_workload
from taintwise.decode.repeated_keys import repeated_key_errors
from taintwise.formats.documents import Document, dig
from taintwise.model.claims import Claim, ClaimState
from taintwise.model.cluster import SourceError
from taintwise.model.findings import Assumption
from taintwise.model.nodes import Node
from taintwise.model.origins import FieldError, FieldPath, FieldRef, Origin
from taintwise.model.policy import POLICY_GROUP
from taintwise.model.releases import DeclaredRelease
from taintwise.model.shapes import PodShape
from taintwise.model.units import minor_version
from taintwise.model.unread import Unread
from taintwise.model.workloads import ObjectRef, Pod

ASSUMPTION_KIND = "SnapshotAssumption"
VERSION_KIND = "ServerVersion"
_BUILT_IN_GROUPS = frozenset(
    ["", "apps", "autoscaling", "batch", "extensions", "policy"]
    + [f"{name}.k8s.io" for name in ("admissionregistration", "apiextensions", "apiregistration", "coordination")]
    + [f"{name}.k8s.io" for name in ("discovery", "events", "networking", "rbac.authorization", "storage")]
)


@dataclass
class ObjectSet:
    """The decoded objects of one source, before pods are grouped under their workloads."""

    nodes: list[Node] = field(default_factory=list)
    declared: list[DeclaredWorkload] = field(default_factory=list)
    owned_pods: list[Pod] = field(default_factory=list)
    lone_pods: list[tuple[Pod, Origin, tuple[FieldError, ...]]] = field(default_factory=list)  # bare and static
    pod_origins: dict[ObjectRef, tuple[Pod, Origin]] = field(default_factory=dict)  # each owner's newest pod
    events: list[PodEvent] = field(default_factory=list)
    stored_shapes: list[PodShape] = field(default_factory=list)  # of the workloads that an API server has accepted
    server_versions: list[tuple[int, ...]] = field(default_factory=list)
    supporting: dict[tuple[ObjectKind, Hashable], object] = field(default_factory=dict)
    others: list[Document] = field(default_factory=list)  # custom kinds, which are read once the policy is known
    assumptions: list[Assumption] = field(default_factory=list)
    unread: list[Unread] = field(default_factory=list)
    releases: list[DeclaredRelease] = field(default_factory=list)
    source_errors: list[SourceError] = field(default_factory=list)
    used_value_lists: list[FieldRef] = field(default_factory=list)  # tolerations in values that a chart may read

    @classmethod
    def joined(cls, parts: Iterable["ObjectSet"]) -> "ObjectSet":
        """Return one set with the contents of all the parts. For a key that is in two parts, the later part wins.

        But a claim that exists wins over its manifest, because applying the manifest does not unbind the claim.
        """
        whole = cls()
        for part in parts:
            existing_claims = {}
            for key, value in part.supporting.items():
                if isinstance(value, Claim) and value.state is ClaimState.PLANNED and key in whole.supporting:
                    earlier = whole.supporting[key]
                    if isinstance(earlier, Claim) and earlier.state is not ClaimState.PLANNED:
                        existing_claims[key] = earlier
            for attribute in fields(cls):
                collection = getattr(whole, attribute.name)
                if isinstance(collection, list):
                    collection.extend(getattr(part, attribute.name))
                else:
                    collection.update(getattr(part, attribute.name))
            whole.supporting.update(existing_claims)
        return whole

    def add(self, document: Document, templates: PodTemplateCache) -> None:
        """Decode one document and store the result. Built-in kinds that do not affect scheduling are dropped.

        Raise InputError if the document is invalid. A repeated or misplaced key is only recorded, in `source_errors`.
        """
        try:
            self._add(document, templates)
        except BadQuantityError as error:
            raise document.error(error.cause, _path_of(document.data, error.text) or ()) from None
        for field_error in repeated_key_errors(document):
            self.source_errors.append(SourceError(self._ref_of(document), field_error))
        if document.kind == "HelmRelease" and dig(document.data, "spec", "tolerations"):
            message = "A HelmRelease has no field spec.tolerations, so these tolerations reach no pod."
            place, hint = document.place("spec", "tolerations"), "Move the tolerations under spec.values."
            misplaced = FieldError("unknown-field", place, message, hint)
            self.source_errors.append(SourceError(self._ref_of(document), misplaced))

    def _ref_of(self, document: Document) -> ObjectRef:
        """Return the reference to the document that was just added, with a workload's default namespace."""
        if self.declared and self.declared[-1].workload.origin is document.origin:
            return self.declared[-1].workload.ref
        namespace, name = (str(dig(document.data, "metadata", key) or "") for key in ("namespace", "name"))
        if document.kind == "Pod":
            namespace = namespace or "default"
        return ObjectRef(document.kind, namespace, name, document.group)

    def _add(self, document: Document, templates: PodTemplateCache) -> None:
        """Decode the document, and store the object in the collection for its kind."""
        kind = kind_of(document)
        if kind is None or kind.field == "pools":
            self._add_other(document)
        elif kind.field == "pods":
            self._add_pod(read_pod(document, templates), document)
        elif kind.field == "workloads":
            declared = read_workload(document, templates)
            self.declared.append(declared)
            if document.has_uid:
                self.stored_shapes.append(declared.workload.template.shape)
        elif kind.read:
            self.supporting[kind, kind.key(document)] = kind.read(document)
        else:
            self.nodes.append(read_node(document))

    def _add_pod(self, pod: Pod, document: Document) -> None:
        """Store a pod as a lone pod or an owned pod. For each owner, remember the newest pod and its origin."""
        if pod.owner is None or pod.is_static:
            self.lone_pods.append((pod, document.origin, field_faults(document, ("spec",))))
            return
        self.owned_pods.append(pod)
        newest = self.pod_origins.get(pod.owner)
        if newest is None or (pod.created or 0) > (newest[0].created or 0):
            self.pod_origins[pod.owner] = pod, document.origin

    def _add_other(self, document: Document) -> None:
        """Store a pool, a custom resource, an Event, or one of the items that `taintwise snapshot` adds."""
        if (document.group, document.kind) == (POLICY_GROUP, ASSUMPTION_KIND):
            self.assumptions.append(document.convert(document.data.get("assumption"), Assumption, ("assumption",)))
        elif (document.group, document.kind) == (POLICY_GROUP, VERSION_KIND):
            self.server_versions.append(minor_version(str(document.data.get("gitVersion"))))
        elif (document.group, document.kind) == ("keda.sh", "ScaledObject"):
            # KEDA creates a HorizontalPodAutoscaler for each ScaledObject. A cluster has that object, but files do not.
            kind = KINDS["HorizontalPodAutoscaler"]
            metadata = document.typed(wire.Object).metadata
            key = namespace_of(metadata), f"keda-hpa-{name_of(metadata)}"
            self.supporting[kind, key] = read_scaled_object(document)
        elif (document.group, document.kind) in EVENT_KINDS:
            if event := read_event(document):
                self.events.append(event)
        elif (document.group, document.kind) == ("", "ConfigMap"):
            if keys_with_tolerations(document):
                self.others.append(document)
        elif document.group not in _BUILT_IN_GROUPS:
            self.others.append(document)


def _path_of(data: object, text: str, path: FieldPath = ()) -> FieldPath | None:
    """Return the path of the first scalar in `data` that equals `text`, so that an error can name the line."""
    if not isinstance(data, dict | list):
        return path if str(data) == text else None
    children = data.items() if isinstance(data, dict) else enumerate(data)
    for step, value in children:
        if match := _path_of(value, text, (*path, step)):
            return match
    return None
