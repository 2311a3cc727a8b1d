"""Read the pod settings at a known path in a custom resource, and return them as a workload.

The path leads either to a real pod spec, such as `spec.template.spec`, or to a mapping that has only some pod settings,
such as `tolerations`. The settings are *partial* if the operator joins them with settings from elsewhere.

An `Unread` is an entry in the report's "not checked" list. A template's `shape` holds its scheduling fields.
"""

from collections.abc import Iterator, Sequence
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from taintwise.catalog.custom_resources import PodSpecPath
from taintwise.decode.objects import wire
from taintwise.decode.objects.entries import toleration_faults
from taintwise.decode.objects.metadata import name_of, namespace_of, object_ref, read_annotations
from taintwise.decode.objects.resources import BadQuantityError
from taintwise.decode.objects.stray_fields import stray_fields
from taintwise.decode.objects.templates import PodTemplateCache
from taintwise.decode.objects.workloads import replacement_for
from taintwise.decode.placeholders import object_name, unread_template
from taintwise.formats.documents import Document, dig
from taintwise.formats.templated import has_placeholder
from taintwise.model.findings import Assumption, AssumptionKind
from taintwise.model.frozen import EMPTY, FrozenMap
from taintwise.model.origins import FieldError, FieldPath, OriginKind, format_field_path
from taintwise.model.shapes import PodShape, PodTemplate
from taintwise.model.unread import Unread, UnreadKind
from taintwise.model.workloads import Workload

# The only fields that are read outside a real pod spec. Other names may have another meaning there, and pod affinity
# depends on labels that the operator adds.
_PLACEMENT_FIELDS = ("tolerations", "nodeSelector", "priorityClassName", "hostNetwork", "runtimeClassName")
_STRUCTURAL_STEPS = frozenset({"spec", "template", "podTemplate", "pod", "affinity", "topology"})
_PARTIAL_ASSUMPTION = Assumption(
    AssumptionKind.NOT_MODELLED,
    (
        "An operator combines these tolerations with other settings, so taintwise did not check on which nodes "
        "the pods can be scheduled."
    ),
)
_MODES = {kind.lower(): kind for kind in ("Deployment", "StatefulSet", "DaemonSet")}


class ResourcePods(Struct, frozen=True):
    """The pods that one part of a custom resource describes."""

    workload: Workload
    makes: str = ""  # the name of the workload that the operator creates, if known
    assumption: Assumption | None = None
    unread: Unread | None = None
    is_readable: bool = True  # if False, the workload is not checked, and only `unread` is reported


def pods_by_path(document: Document, entries: Sequence[PodSpecPath], templates: PodTemplateCache) -> list[ResourcePods]:
    """Return the pods at each path that the catalog or the policy lists for this kind."""
    data = document.data
    paths = []
    for entry in entries:
        for pattern in entry.paths:
            steps = [step for step in pattern.replace("[]", ".[]").split(".") if step]
            for path in _expand_pattern(data, steps, ()):
                if _has_pods(entry, data, path):
                    paths.append((entry, path))
    if not paths:
        return _pods_without_settings(document, entries)
    all_pods = []
    for entry, path in paths:
        runs_as = _MODES.get(_mode(entry, data), entry.runs_as)
        workload = workload_at(document, path, runs_as, templates, entry.is_partial)
        workload = replace(
            workload,
            component=component_name(data, path) if len(paths) > 1 else "",
            advice=entry.advice,
            replicas=0 if entry.is_partial else workload.replicas,
        )
        makes = entry.makes.format(workload.ref.name)
        assumption = _PARTIAL_ASSUMPTION if entry.is_partial else None
        all_pods.append(skip_if_templated(document, ResourcePods(workload, makes, assumption)))
    return all_pods


def _pods_without_settings(document: Document, entries: Sequence[PodSpecPath]) -> list[ResourcePods]:
    """Return a "not checked" entry for a resource that has none of its paths, if its operator still runs pods."""
    data = document.data
    running = [entry for entry in entries if entry.paths]
    if any(_mode(entry, data) not in ("", *_MODES) for entry in running):  # such as a sidecar
        return []
    # A Rollout with a workloadRef takes its pods from a Deployment, and a live cluster shows the real pods.
    if not running or dig(data, "spec", "workloadRef") or document.origin.kind is OriginKind.LIVE:
        return []
    unread = Unread(
        kind=UnreadKind.CUSTOM_RESOURCE,
        location=document.origin.locate(),
        object=object_name(document),
        cause="the custom resource sets no tolerations, and only its operator decides where the pods can run",
        hint="Check the live cluster, or describe the kind under customResources in the policy.",
    )
    makes = running[0].makes.format(dig(data, "metadata", "name"))
    return [replace(unchecked_pods(document, unread), makes=makes)]


def unchecked_pods(document: Document, unread: Unread) -> ResourcePods:
    """Return the entry for a resource whose pods are only reported as not checked."""
    namespace, name = (str(dig(document.data, "metadata", key) or "") for key in ("namespace", "name"))
    workload = Workload(
        ref=object_ref(document.api_version, document.kind, namespace or "default", name),
        template=PodTemplate(namespace or "default", EMPTY, PodShape()),
        origin=document.origin,
    )
    return ResourcePods(workload, unread=unread, is_readable=False)


def _mode(entry: PodSpecPath, data: Any) -> str:
    """Return the resource's setting for how its pods run, such as `daemonset`. Return "" if there is none."""
    return str(dig(data, *entry.mode_path.split(".")) or "").lower() if entry.mode_path else ""


def _has_pods(entry: PodSpecPath, data: Any, path: FieldPath) -> bool:
    """Decide whether the resource runs pods of its own for the settings at `path`."""
    if _mode(entry, data) not in ("", *_MODES):  # such as a sidecar
        return False
    if entry.always_runs:
        return True
    if entry.is_partial:  # only the tolerations of partial settings can be checked
        return dig(data, *path, "tolerations") is not None
    return dig(data, *path) is not None


def skip_if_templated(document: Document, pods: ResourcePods) -> ResourcePods:
    """Return `pods` unchanged or, if a placeholder affects where the pods run, marked as not checked.

    A placeholder in a string is valid YAML, but an answer that depends on the placeholder would be wrong.
    """
    shape = pods.workload.template.shape
    texts: dict[str, list[str]] = {"tolerations": [], "nodeSelector": [], "affinity": []}
    for toleration in shape.tolerations:
        texts["tolerations"] += (toleration.key, toleration.operator, toleration.value, toleration.effect)
    for key, value in shape.node_selector.items():
        texts["nodeSelector"] += (key, value)
    for term in shape.node_terms or ():
        for requirement in term.labels.requirements:
            texts["affinity"] += requirement.values

    for field, field_texts in texts.items():
        if any(map(has_placeholder, field_texts)):
            unread = unread_template(document, pods.workload.place(field).path)
            return ResourcePods(pods.workload, pods.makes, unread=unread, is_readable=False)
    return pods


def _expand_pattern(data: Any, steps: list[str], path: FieldPath) -> Iterator[FieldPath]:
    """Yield each path that the pattern `steps` matches below `path`. The step `[]` means every list item."""
    if "[]" not in steps:
        yield (*path, *steps)
        return
    list_step = steps.index("[]")
    entries = dig(data, *path, *steps[:list_step])
    for position in range(len(entries) if isinstance(entries, list) else 0):
        yield from _expand_pattern(data, steps[list_step + 1 :], (*path, *steps[:list_step], position))


def component_name(data: Any, path: FieldPath) -> str:
    """Return a short name for the pods at `path`, such as `kafka` for `spec.kafka.template.pod`.

    A list item that has a `name` or a `groupName` is called by that name.
    """
    steps: list[str | int] = []
    for depth, step in enumerate(path, 1):
        name = dig(data, *path[:depth], "name") or dig(data, *path[:depth], "groupName")
        if isinstance(step, int) and isinstance(name, str):
            steps = [name]
        elif step not in _STRUCTURAL_STEPS:
            steps.append(step)
    return format_field_path(tuple(steps))


def workload_at(
    document: Document, path: FieldPath, runs_as: str, templates: PodTemplateCache, is_partial: bool = False
) -> Workload:
    """Read the pod settings at `path` as a workload. `runs_as` is the kind it behaves like, such as DaemonSet.

    With `is_partial`, only the tolerations are read, unless `path` is a real pod spec. Raise InputError if a field has
    the wrong type or a resource quantity is invalid.
    """
    data = document.data
    metadata = document.typed(wire.Object).metadata
    holder = document.convert(dig(data, *path) or {}, dict[str, Any], path)
    is_pod_spec = len(path) > 2 and path[-1] == "spec"
    pod = document.convert(dig(data, *path[:-1]) or {}, wire.Object, path[:-1]) if is_pod_spec else wire.Object()
    spec = document.convert(holder if is_pod_spec else _placement_settings(holder, is_partial), wire.PodSpec, path)
    try:
        template = templates.of(namespace_of(metadata), pod.metadata.labels, spec)
    except BadQuantityError as error:
        raise document.error(error.cause, path) from None
    return Workload(
        ref=object_ref(document.api_version, document.kind, namespace_of(metadata), name_of(metadata)),
        template=template,
        replacement=replacement_for(runs_as),
        replicas=_replicas(data, path),
        labels=FrozenMap(metadata.labels),
        annotations=FrozenMap(read_annotations(pod.metadata) | read_annotations(metadata)),
        origin=document.origin,
        spec_path=path,
        field_errors=tuple(_faults(document, path, is_pod_spec)),
    )


def _placement_settings(holder: dict[str, Any], is_partial: bool) -> dict[str, Any]:
    """Return a pod spec with the scheduling fields of `holder`, a mapping that is not a real pod spec.

    With `is_partial`, only the tolerations are taken.
    """
    if is_partial:  # a partial nodeSelector may have a format of its own, and would not be used
        return {"tolerations": holder.get("tolerations")}
    affinity = dig(holder, "affinity", "nodeAffinity") or holder.get("nodeAffinity")
    return {name: holder.get(name) for name in _PLACEMENT_FIELDS} | {"affinity": {"nodeAffinity": affinity}}


def _replicas(data: Any, path: FieldPath) -> int:
    """Return the nearest `replicas` or `instances` at or above the pod settings, or 1 if there is none."""
    for depth in range(len(path), 0, -1):
        for name in ("replicas", "instances"):
            count = dig(data, *path[:depth], name)
            if type(count) is int and 0 <= count < 2**31:
                # A group that scales up from zero still needs somewhere to run.
                if count == 0 and dig(data, *path[:depth], "maxReplicas"):
                    return 1
                return count
    return 1


def _faults(document: Document, path: FieldPath, is_pod_spec: bool) -> Iterator[FieldError]:
    """Yield the mistakes in the tolerations at `path`. With `is_pod_spec`, also yield the misplaced fields."""
    data, place = document.data, document.place(*path, "tolerations")
    yield from toleration_faults(dig(data, *place.path), place)
    # Stray fields can be recognised only inside a pod template, whose schema is known.
    if is_pod_spec:
        # Rebuild a document that holds only the template, at the same path, so that nothing else is searched.
        pod = dig(data, *path[:-1])
        for step in reversed(path[:-1]):
            if isinstance(step, str):
                pod = {step: pod}
            else:
                pod = [None] * step + [pod]
        yield from stray_fields(pod, place)
