"""Prepare objects that contain placeholders, such as `${REPLICAS}`, so that the rest of the object can be checked.

What happens depends on the field that holds the placeholder:

- An *essential* field, such as a taint or a toleration's key: the object is not checked at all.
- A *placement* field, such as `nodeSelector`: the field is removed, and only the rules that need no nodes apply.
- An *amount*, such as `replicas` or a CPU request: the field is removed, and the report states an assumption.
- A whole *collection*, such as `labels: ${LABELS}`: the field is removed.

Any other placeholder stays in the object as ordinary text.
"""

from collections.abc import Iterator
from copy import deepcopy
from functools import lru_cache
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from taintwise.formats.documents import Document, dig
from taintwise.formats.templated import has_placeholder
from taintwise.model.findings import Assumption, AssumptionKind
from taintwise.model.origins import FieldPath, format_field_path
from taintwise.model.text import join_words
from taintwise.model.unread import Unread, UnreadKind
from taintwise.model.workloads import REPLICAS

RENDER_IT = "Render the template, and check the rendered manifests."
_TAINTS = frozenset({"taints", "startupTaints"})
_STRUCTURE = frozenset({"apiVersion", "kind", "metadata", "spec", "template", "jobTemplate", "containers"})
_PLACEMENT = frozenset(
    {"nodeName", "nodeSelector", "affinity", "topologySpreadConstraints", "runtimeClassName", "schedulerName"}
    | {"priorityClassName", "hostNetwork"}  # these two decide the workload's role
)
_AMOUNTS = frozenset(
    {"replicas", "parallelism", "suspend", "priority", "terminationGracePeriodSeconds", "minAvailable"}
    | {"maxUnavailable", "resources", "requests", "limits", "ports", "containerPort", "hostPort"}
    | {"backoffLimit", "backoffLimitPerIndex", "completions"}
)
_COLLECTIONS = frozenset({"labels", "annotations", "matchLabels", "volumes", "initContainers", "finalizers"})
# Fields that are not searched. A label and its selector hold the same placeholder, so they still match each other. The
# other fields do not affect where this object's pods run.
_NOT_SEARCHED = frozenset(
    {"labelSelector", "preferredDuringSchedulingIgnoredDuringExecution", "env", "args", "command", "data", "status"}
    | {"values", "valuesObject", "patches", "volumeClaimTemplates"}
)
# The toleration fields in which a placeholder is not essential, and the value that replaces the placeholder.
_TOLERATION_STAND_INS = {"value": "unknown", "tolerationSeconds": 300}
_MAX_DEPTH = 16
# Most keys and values recur in every workload.
_has_placeholder = lru_cache(maxsize=4096)(has_placeholder)


class Resolved(Struct, frozen=True):
    """A document with its placeholders removed, and what the report must say about the removal."""

    document: Document | None  # None if the object cannot be checked at all
    unread: tuple[Unread, ...] = ()
    assumptions: tuple[Assumption, ...] = ()


def without_placeholders(document: Document) -> Resolved:
    """Return a workload, pod or node without the placeholders that would make the checks wrong.

    The given document is not changed. If a placeholder is in an essential field, the result has no document, only a
    "not checked" entry.
    """
    data = document.data
    paths = list(_find_placeholders(data, ()))
    for path in paths:
        if _is_essential(path):
            return Resolved(None, (unread_template(document, path),))
    placement = [path for path in paths if "tolerations" in path or _PLACEMENT.intersection(path)]
    amounts = [path for path in paths if path not in placement and _AMOUNTS.intersection(path[-2:])]
    collections = [path for path in paths if path[-1] in _COLLECTIONS]
    if not (placement or amounts or collections):
        return Resolved(document)
    data = deepcopy(data)
    for path in reversed(paths):
        if path in placement or path in amounts or path in collections:
            _remove_placeholder(data, path)
    unknown_fields = list(placement)
    if REPLICAS in amounts:
        unknown_fields.append(REPLICAS)
    origin = replace(document.origin, unknown_fields=tuple(unknown_fields))

    unread: tuple[Unread, ...] = ()
    if placement:
        cause = "a placeholder decides where the pods run, so the workload was not checked against the nodes"
        unread = (replace(unread_template(document, placement[0]), cause=cause),)
    assumptions: tuple[Assumption, ...] = ()
    if amounts:
        fields = join_words(_amount_name(path) for path in amounts)
        message = (
            f"{object_name(document)} is checked without {fields}, because a placeholder is used instead of a value."
        )
        assumptions = (Assumption(AssumptionKind.UNKNOWN_VALUE, message),)
    return Resolved(document.with_data(data, origin), unread, assumptions)


def _amount_name(path: FieldPath) -> str:
    """Return a short name for an amount field, such as `replicas` or `requests.cpu`."""
    is_resource = len(path) > 1 and path[-2] in ("requests", "limits")
    return format_field_path(path[-2:] if is_resource else path[-1:])


def unread_template(document: Document, path: FieldPath) -> Unread:
    """Return the "not checked" entry for an object that has an essential placeholder at `path`."""
    return Unread(
        kind=UnreadKind.TEMPLATE,
        location=document.origin.locate(path),
        object=object_name(document),
        cause="a field that every rule needs has a placeholder instead of a value",
        detail=format_field_path(path),
        hint=RENDER_IT,
        may_define_nodes=document.kind == "Node" or bool(_TAINTS.intersection(path)),
    )


def object_name(document: Document) -> str:
    """Return `Kind/namespace/name` or `Kind/name`. This also works for a document that cannot be decoded."""
    name, namespace = (dig(document.data, "metadata", key) for key in ("name", "namespace"))
    is_namespaced = namespace or (document.kind != "Node" and "." not in document.group)
    if is_namespaced:
        return f"{document.kind}/{namespace or 'default'}/{name or 'unnamed'}"
    return f"{document.kind}/{name or 'unnamed'}"


def _find_placeholders(data: Any, path: FieldPath) -> Iterator[FieldPath]:
    """Yield the path of each key and each string value that holds a placeholder."""
    for step, value in data.items() if isinstance(data, dict) else enumerate(data):
        if isinstance(step, str) and _has_placeholder(step):
            yield (*path, step)
        elif step in _NOT_SEARCHED and not (step == "values" and "nodeAffinity" in path):
            continue
        elif isinstance(value, str):
            if _has_placeholder(value):
                yield (*path, step)
        elif isinstance(value, dict | list) and len(path) + 1 < _MAX_DEPTH:
            yield from _find_placeholders(value, (*path, step))


def _is_essential(path: FieldPath) -> bool:
    """Decide whether a placeholder at this path makes it impossible to check the object."""
    if "tolerations" in path:
        return path[-1] not in _TOLERATION_STAND_INS
    return _STRUCTURE.issuperset(path) or bool(_TAINTS.intersection(path))


def _remove_placeholder(data: Any, path: FieldPath) -> None:
    """Delete the field at `path` from `data`. In a toleration, replace the value with a stand-in instead."""
    if "tolerations" in path:
        dig(data, *path[:-1])[path[-1]] = _TOLERATION_STAND_INS[str(path[-1])]
        return
    # Remove a placement field whole, because a part of an affinity would select the wrong nodes.
    end = len(path) - 1
    for position, step in enumerate(path):
        if step in _PLACEMENT:
            end = position
            break
    if dig(data, *path[: end + 1]) is not None:
        del dig(data, *path[:end])[path[end]]
