"""Where the input has both a custom resource and what its operator made of it, the latter is the truth."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from taintwise.decode.custom_resources.pod_specs import Found
from taintwise.decode.objects import wire
from taintwise.decode.objects.contents import ObjectSet
from taintwise.decode.objects.metadata import name_of, namespace_of, object_ref
from taintwise.decode.objects.owners import guess_parent
from taintwise.formats.documents import Document
from taintwise.model.errors import InputError
from taintwise.model.origins import Origin, OriginKind
from taintwise.model.shapes import PodTemplate
from taintwise.model.workloads import ObjectRef

_Made = tuple[PodTemplate, Origin]


def without_duplicates(found: list[Found], documents: Sequence[Document], contents: ObjectSet) -> list[Found]:
    if not found:
        return found
    owners = _owners(documents)
    by_ancestor: defaultdict[ObjectRef, list[_Made]] = defaultdict(list)
    by_name: defaultdict[tuple[str, str], list[_Made]] = defaultdict(list)
    for ref, owner, made in _made(found, contents):
        if ref.group == "apps":
            by_name[ref.namespace, ref.name].append(made)
        for ancestor in _ancestors([owner] if owner else owners.get(ref, []), owners):
            by_ancestor[ancestor].append(made)

    def is_duplicate(each: Found) -> bool:
        workload = each.workload
        made = by_name[workload.template.namespace, each.makes] if each.makes else []
        # A cluster-scoped resource makes its workloads in several namespaces, and one may be in the input alone.
        made = made or (by_ancestor[workload.ref] if workload.ref.namespace else [])
        if workload.origin.kind is OriginKind.LIVE or any(origin.kind is not OriginKind.LIVE for _, origin in made):
            return bool(made)
        # A file that is laid over a cluster is judged if it would change something.
        return any(_placement(template) == _placement(workload.template) for template, _ in made)

    return [each for each in found if not is_duplicate(each)]


def _made(found: list[Found], contents: ObjectSet) -> Iterator[tuple[ObjectRef, ObjectRef | None, _Made]]:
    """Everything that is judged as a workload of its own, with its owner if that is known."""
    for each in contents.declared:
        if each.workload.ref.kind not in ("ReplicaSet", "ReplicationController"):  # those roll up to their owner
            yield each.workload.ref, each.owner, (each.workload.template, each.workload.origin)
    for owner, (pod, origin) in contents.pod_origins.items():
        yield guess_parent(owner, pod, set()), None, (pod.template, origin)
    for own in found:
        yield own.workload.ref, None, (own.workload.template, own.workload.origin)


def _owners(documents: Sequence[Document]) -> dict[ObjectRef, list[ObjectRef]]:
    """Of each custom resource. Some operators do not mark themselves as the controller, so any owner counts."""
    owners = {}
    for document in documents:
        try:
            metadata = document.typed(wire.Object).metadata
        except InputError:  # some tool's own file, with no owners
            continue
        namespace = namespace_of(metadata)
        owners[object_ref(document.api_version, document.kind, namespace, name_of(metadata))] = [
            object_ref(each.api_version, each.kind, namespace, each.name) for each in metadata.owner_references
        ]
    return owners


def _ancestors(parents: list[ObjectRef], owners: dict[ObjectRef, list[ObjectRef]]) -> set[ObjectRef]:
    seen, pending = set(), list(parents)
    while pending:
        if (key := pending.pop()) not in seen:
            seen.add(key)
            pending += owners.get(key, ())
    return seen


def _placement(template: PodTemplate) -> object:
    return template.shape.tolerations, template.shape.node_selector, template.shape.node_terms
