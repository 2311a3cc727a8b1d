"""Read the tolerations in an operator's ConfigMap, such as OpenShift's `cluster-monitoring-config`.

Only the operator knows which pods get these tolerations. So the tolerations are linted, and the ConfigMap is listed as
not checked. The same goes for a custom resource that holds tolerations inside a string.
"""

from collections.abc import Iterator, Sequence
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from taintwise.decode.custom_resources.pod_specs import (
    ResourcePods,
    component_name,
    skip_if_templated,
    unchecked_pods,
    workload_at,
)
from taintwise.decode.custom_resources.unknown_kinds import (
    IGNORED_GROUPS,
    MAX_SEARCH_DEPTH,
    NOT_SEARCHED,
    find_pod_settings,
)
from taintwise.decode.objects.config_maps import has_toleration_list, keys_with_tolerations
from taintwise.decode.objects.templates import PodTemplateCache
from taintwise.decode.placeholders import object_name
from taintwise.formats.documents import Document, dig
from taintwise.formats.embedded_yaml import parse_embedded_yaml
from taintwise.model.errors import InputError
from taintwise.model.origins import FieldPath, Location, Origin, OriginKind
from taintwise.model.unread import Unread, UnreadKind
from taintwise.model.workloads import Replacement

# The Helm values of an Argo CD Application or a k3s HelmChart are checked with the release. A CRD only has examples.
_GROUPS_NOT_SEARCHED = (*IGNORED_GROUPS, "argoproj.io", "helm.cattle.io", "apiextensions.k8s.io")


class ParsedValueLocator(Struct, frozen=True):
    """Locates the fields of an object in which the text at one path was replaced by its parsed YAML."""

    holder: Origin
    text_path: FieldPath
    parsed: Origin

    def locate(self, path: FieldPath) -> Location:
        """Return the location of a field, either in the object itself or in the YAML text."""
        depth = len(self.text_path)
        if path[:depth] == self.text_path:
            return self.parsed.locate(path[depth:])
        return self.holder.locate(path)


def helm_values_names(documents: Sequence[Document]) -> set[str]:
    """Return the names of the ConfigMaps that hold a HelmRelease's values. These are checked with the release."""
    names = set()
    for document in documents:
        references = dig(document.data, "spec", "valuesFrom") if document.kind == "HelmRelease" else None
        for reference in references if isinstance(references, list) else ():
            if dig(reference, "kind") == "ConfigMap":
                names.add(str(dig(reference, "name")))
    return names


def pods_of_config_map(config_map: Document, templates: PodTemplateCache) -> list[ResourcePods]:
    """Return a workload for each list of tolerations that can be parsed, and one "not checked" entry."""
    keys = keys_with_tolerations(config_map)
    unread = Unread(
        kind=UnreadKind.CUSTOM_RESOURCE,
        location=config_map.origin.locate(("data", keys[0])),
        object=object_name(config_map),
        cause="a ConfigMap has tolerations, and taintwise cannot tell which pods get them",
        hint="To check the pods themselves, run taintwise on the live cluster.",
    )
    return _pods_in_texts(config_map, [("data", key) for key in keys], unread, templates)


def pods_in_text_fields(resource: Document, templates: PodTemplateCache) -> list[ResourcePods]:
    """Return the same as `pods_of_config_map`, for a custom resource that has tolerations inside a string.

    For example, a TektonConfig holds the content of a ConfigMap, with a pod template as YAML text.
    """
    # A live cluster shows the real pods.
    if resource.group.endswith(_GROUPS_NOT_SEARCHED) or resource.origin.kind is OriginKind.LIVE:
        return []
    paths = list(_texts_with_tolerations(resource.data, ())) if resource.may_contain(b"tolerations") else []
    if not paths:
        return []
    unread = Unread(
        kind=UnreadKind.CUSTOM_RESOURCE,
        location=resource.origin.locate(paths[0]),
        object=object_name(resource),
        cause="a text field has tolerations, and taintwise cannot tell which pods get them",
        hint="To check the pods themselves, run taintwise on the live cluster.",
    )
    return _pods_in_texts(resource, paths, unread, templates)


def _texts_with_tolerations(data: object, path: FieldPath) -> Iterator[FieldPath]:
    """Yield the path of each string that holds a list of tolerations."""
    if isinstance(data, str) and has_toleration_list(data):
        yield path
    elif isinstance(data, dict | list) and len(path) < MAX_SEARCH_DEPTH:
        for step, value in data.items() if isinstance(data, dict) else enumerate(data):
            if step not in NOT_SEARCHED:
                yield from _texts_with_tolerations(value, (*path, step))


def _pods_in_texts(
    holder: Document, paths: Sequence[FieldPath], unread: Unread, templates: PodTemplateCache
) -> list[ResourcePods]:
    """Return the "not checked" entry, and a workload for each list of tolerations in the texts at these paths."""
    all_pods = [unchecked_pods(holder, unread)]
    for path in paths:
        try:
            all_pods += _pods_in_text(holder, path, templates)
        except InputError:
            continue  # the text may be in any format, so invalid YAML is not a mistake
    return all_pods


def _with_replaced(data: Any, path: FieldPath, value: object) -> Any:
    """Return a copy of `data` that has `value` at a path that exists."""
    if not path:
        return value
    copy = data.copy()
    copy[path[0]] = _with_replaced(data[path[0]], path[1:], value)
    return copy


def _pods_in_text(holder: Document, text_path: FieldPath, templates: PodTemplateCache) -> list[ResourcePods]:
    """Parse the text at one path as YAML, and return a workload for each mapping that has tolerations."""
    all_pods = []
    for parsed in parse_embedded_yaml(holder.place(*text_path), dig(holder.data, *text_path)):
        # The kind TEMPLATE keeps `fix` from editing the file, since `fix` cannot edit inside a string.
        locator = ParsedValueLocator(holder.origin, text_path, parsed.origin)
        origin = replace(holder.origin, kind=OriginKind.TEMPLATE, locator=locator, path=())
        document = Document.of_data(_with_replaced(holder.data, text_path, parsed.data), origin)
        for path in find_pod_settings(parsed.data, text_path):
            workload = workload_at(document, path, "Deployment", templates, is_partial=True)
            component = component_name(document.data, path).removeprefix("data").lstrip(".")
            # The operator may read the text in a way of its own, so a finding is at most a warning.
            workload = replace(
                workload, component=component, replicas=0, replacement=Replacement.UNKNOWN, is_unverified=True
            )
            all_pods.append(skip_if_templated(document, ResourcePods(workload)))
    return all_pods
