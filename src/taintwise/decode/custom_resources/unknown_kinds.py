"""Search for pod templates and tolerations in kinds that neither the catalog nor the policy describes."""

from collections.abc import Iterator
from typing import Any

from msgspec.structs import replace

from taintwise.decode.custom_resources.pod_specs import (
    ResourcePods,
    component_name,
    skip_if_templated,
    unchecked_pods,
    workload_at,
)
from taintwise.decode.objects.templates import PodTemplateCache
from taintwise.decode.placeholders import object_name
from taintwise.formats.documents import Document, dig
from taintwise.model.errors import InputError
from taintwise.model.findings import Assumption, AssumptionKind
from taintwise.model.origins import FieldPath
from taintwise.model.unread import Unread, UnreadKind
from taintwise.model.workloads import Replacement

# Objects in these groups hold patterns and patches for other objects, and run no pods.
IGNORED_GROUPS = (
    "kyverno.io",
    "gatekeeper.sh",
    "kustomize.config.k8s.io",
    "fluxcd.io",
    "taintwise.dev",
    "cluster.open-cluster-management.io",  # its tolerations are for the taints of clusters
)
NOT_SEARCHED = frozenset({"metadata", "status", "patch", "patches", "values", "valuesObject"})
MAX_SEARCH_DEPTH = 12
_DESCRIBE_IT = "Describe the kind's pods under customResources in the policy."


def pods_of_unknown_kind(document: Document, templates: PodTemplateCache) -> list[ResourcePods]:
    """Return the pods for everything in the document that looks like a pod template or has tolerations."""
    if document.group.endswith(IGNORED_GROUPS) or not document.may_contain(b"tolerations", b"containers"):
        return []
    data = document.data
    paths = list(find_pod_settings(data, ()))
    all_pods = []
    for path in paths:
        component = component_name(data, path) if len(paths) > 1 else ""
        all_pods.append(_read_pod_settings(document, path, component, templates))
    return all_pods


def find_pod_settings(data: Any, path: FieldPath) -> Iterator[FieldPath]:
    """Yield the path of each pod spec, and of each other mapping that holds tolerations."""
    if _is_template(path) and _is_pod_spec(dig(data, "spec")):
        yield (*path, "spec")
        return
    if isinstance(dig(data, "tolerations", 0), dict):
        yield path
    if isinstance(data, dict | list) and len(path) < MAX_SEARCH_DEPTH:
        for step, value in data.items() if isinstance(data, dict) else enumerate(data):
            if isinstance(value, dict | list) and step not in NOT_SEARCHED:
                yield from find_pod_settings(value, (*path, step))


def _is_template(path: FieldPath) -> bool:
    """Return whether the last key of the path names a template, as `podTemplate` or `templateSpec` does."""
    return bool(path) and str(path[-1]).lower().endswith(("template", "templatespec"))


def _is_pod_spec(spec: object) -> bool:
    """Return whether the value looks like a pod spec, because it lists containers or tolerations."""
    return isinstance(dig(spec, "containers", 0), dict) or isinstance(dig(spec, "tolerations", 0), dict)


def _read_pod_settings(
    document: Document, path: FieldPath, component: str, templates: PodTemplateCache
) -> ResourcePods:
    """Read the settings at `path`. A pod template is fully checked, but bare tolerations are only linted."""
    runs_as = _runs_as(document, path)
    is_template = path[-1:] == ("spec",) and _is_template(path[:-1])
    try:
        workload = workload_at(document, path, runs_as, templates, is_partial=not is_template)
    except InputError:  # not an error, because the kind's schema is unknown and may allow this value
        unread = _unread(
            document, path, "an object of an unknown kind seems to have a pod template, but the template is not valid"
        )
        return unchecked_pods(document, unread)
    if not is_template:
        # Without a count of replicas, the pods may be a node agent, which is allowed to tolerate every taint.
        has_replicas = dig(document.data, *path, "replicas") is not None
        replacement = workload.replacement if has_replicas else Replacement.UNKNOWN
        workload = replace(workload, component=component, replicas=0, replacement=replacement)
        unread = _unread(
            document,
            (*path, "tolerations"),
            (
                "the object's kind is unknown, so its tolerations are checked only for mistakes, and not against the "
                "nodes"
            ),
        )
        return skip_if_templated(document, ResourcePods(workload, unread=unread))
    # A template without an image is only merged into the operator's own template, which may tolerate more taints.
    has_image = bool(dig(document.data, *path, "containers", 0, "image"))
    assumption = Assumption(
        AssumptionKind.CUSTOM_RESOURCE,
        (
            f"taintwise assumes that a pod template in an unknown kind runs like a {runs_as}. If that is wrong, "
            "describe the kind under customResources in the policy."
        ),
    )
    return skip_if_templated(
        document, ResourcePods(replace(workload, component=component, is_unverified=not has_image), "", assumption)
    )


def _unread(document: Document, path: FieldPath, cause: str) -> Unread:
    """Return the report's "not checked" entry for the settings at `path`. `cause` says why."""
    location, name = document.origin.locate(path), object_name(document)
    return Unread(kind=UnreadKind.CUSTOM_RESOURCE, location=location, object=name, cause=cause, hint=_DESCRIBE_IT)


def _runs_as(document: Document, path: FieldPath) -> str:
    """Guess the kind that the pods run as, from the nearest key or `kind` above `path` that names a kind."""
    data = document.data
    for depth in range(len(path), -1, -1):
        words = f"{dig(data, *path[:depth], 'kind')} {path[depth - 1] if depth else ''}".lower()
        for kind in ("DaemonSet", "StatefulSet", "Deployment", "Job"):
            if kind.lower() in words:
                return kind
    return "Deployment"
