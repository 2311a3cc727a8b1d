"""Converts a workload resource of the Kubernetes provider, such as `kubernetes_deployment_v1`, to its manifest.

The provider's schema mirrors the Kubernetes API, with three differences: names are in snake case, every nested block is
a list, and a repeated block has a singular name. For example, `spec[0].toleration[1]` is `spec.tolerations[1]`. The
tables below list only the fields that affect scheduling.
"""

import re
from contextlib import suppress
from typing import Any, NamedTuple, cast

from msgspec.structs import replace

from taintwise.formats.documents import Document
from taintwise.formats.yaml_scalars import as_text
from taintwise.model.origins import FieldPath, Location
from taintwise.terraform.documents import WORKLOAD_TYPES, BlockSource


class _Repeated(NamedTuple):
    """A block that may be repeated, and becomes a list in the manifest."""

    fields: "_Fields"
    name: str = ""  # in the manifest, if that name is not the block's name in camel case


# A type stands for an attribute of that type. A dict stands for a block that can be written only once.
_Fields = dict[str, Any]

_REQUIRED = "required_during_scheduling_ignored_during_execution"
_PREFERRED = "preferred_during_scheduling_ignored_during_execution"
_METADATA = {"name": str, "generate_name": str, "namespace": str, "labels": dict, "annotations": dict}
_EXPRESSIONS = _Repeated({"key": str, "operator": str, "values": list})
_SELECTOR = {"match_labels": dict, "match_expressions": _EXPRESSIONS}
_NODE_TERM = {"match_expressions": _EXPRESSIONS, "match_fields": _EXPRESSIONS}
_POD_TERM = {"label_selector": _SELECTOR, "namespace_selector": _SELECTOR, "namespaces": list, "topology_key": str}
_AFFINITY = {
    "node_affinity": {
        _REQUIRED: {"node_selector_term": _Repeated(_NODE_TERM, "nodeSelectorTerms")},
        _PREFERRED: _Repeated({"weight": int, "preference": _NODE_TERM}),
    },
    "pod_affinity": {_REQUIRED: _Repeated(_POD_TERM)},
    "pod_anti_affinity": {_REQUIRED: _Repeated(_POD_TERM)},
}
_SPREAD = {
    "max_skew": int,
    "min_domains": int,
    "topology_key": str,
    "when_unsatisfiable": str,
    "label_selector": _SELECTOR,
    "match_label_keys": list,
    "node_affinity_policy": str,
    "node_taints_policy": str,
}
_RESOURCES = {"requests": dict, "limits": dict}
_PORT = {"container_port": int, "host_port": int, "host_ip": str, "protocol": str}
_CONTAINER = {"name": str, "restart_policy": str, "resources": _RESOURCES, "port": _Repeated(_PORT, "ports")}
_CLAIM_SPEC = {
    "access_modes": list,
    "resources": _RESOURCES,
    "selector": _SELECTOR,
    "storage_class_name": str,
    "volume_mode": str,
    "volume_name": str,
}
_VOLUME = {
    "name": str,
    "csi": {"driver": str},
    "empty_dir": {"medium": str},
    "ephemeral": {"volume_claim_template": {"spec": _CLAIM_SPEC}},
    "host_path": {"path": str},
    "persistent_volume_claim": {"claim_name": str},
}
_TOLERATION = {"key": str, "operator": str, "value": str, "effect": str, "toleration_seconds": int}
_POD_SPEC = {
    "affinity": _AFFINITY,
    "container": _Repeated(_CONTAINER, "containers"),
    "dns_policy": str,
    "host_network": bool,
    "init_container": _Repeated(_CONTAINER, "initContainers"),
    "node_name": str,
    "node_selector": dict,
    "priority_class_name": str,
    "restart_policy": str,
    "runtime_class_name": str,
    "scheduler_name": str,
    "termination_grace_period_seconds": int,
    "topology_spread_constraint": _Repeated(_SPREAD, "topologySpreadConstraints"),
    "volume": _Repeated(_VOLUME, "volumes"),
}
_POD = {"metadata": _METADATA, "spec": _POD_SPEC}
_JOB_SPEC = {"template": _POD, "parallelism": int, "completions": int, "backoff_limit": int}
_SPECS: dict[str, _Fields] = {
    "Pod": _POD_SPEC,
    "Deployment": {"template": _POD, "selector": _SELECTOR, "replicas": int, "strategy": {"type": str}},
    "DaemonSet": {"template": _POD, "selector": _SELECTOR},
    "StatefulSet": {
        "template": _POD,
        "selector": _SELECTOR,
        "replicas": int,
        "pod_management_policy": str,
        "volume_claim_template": _Repeated({"metadata": _METADATA, "spec": _CLAIM_SPEC}, "volumeClaimTemplates"),
    },
    "Job": _JOB_SPEC,
    "CronJob": {"suspend": bool, "job_template": {"metadata": _METADATA, "spec": _JOB_SPEC}},
}
# Every block is searched for these, so that a `toleration` block at the wrong depth is reported and not dropped.
_IN_EVERY_BLOCK = {"toleration": _Repeated(_TOLERATION, "tolerations")}
# A state has 0 for these attributes if they are not set.
_ZERO_IS_UNSET = frozenset({"min_domains", "host_port"})


def workload_manifest(resource: Document) -> Document:
    """Return the manifest that a workload resource creates.

    An unknown value is None in the manifest. The manifest's locator is a BlockSource, which gives the cause.
    """
    api_version, kind = WORKLOAD_TYPES[resource.kind]
    source = _ManifestSource(cast(BlockSource, resource.origin.locator))
    manifest = {"apiVersion": api_version, "kind": kind}
    manifest |= source.convert(resource.data, {"metadata": _METADATA, "spec": _SPECS[kind]}, (), ())
    return Document.of_data(manifest, replace(resource.origin, locator=source))


class _ManifestSource(BlockSource):
    """Builds a manifest from a resource, and then answers questions about the manifest's fields from the resource."""

    def __init__(self, resource: BlockSource) -> None:
        self.address = resource.address
        self._resource = resource
        self._resource_paths: dict[FieldPath, FieldPath] = {(): ()}  # by the path in the manifest

    def convert(self, block: object, fields: _Fields, block_path: FieldPath, path: FieldPath) -> dict[str, Any]:
        """Return one block as a mapping of the manifest.

        `block_path` is the block's path in the resource, and `path` is the mapping's path in the manifest.
        """
        self._resource_paths[path] = block_path
        converted: dict[str, Any] = {}
        if not isinstance(block, dict):  # a plan has null for an empty block, such as `empty_dir {}`
            return converted
        for name, field in (fields | _IN_EVERY_BLOCK).items():
            value, value_path = block.get(name), (*block_path, name)
            key = field.name if isinstance(field, _Repeated) and field.name else _camel_case(name)
            if value in (None, "", [], {}) or (value == 0 and name in _ZERO_IS_UNSET):
                if self._resource.unknown_cause(value_path):
                    converted[key] = None
                    self._resource_paths[(*path, key)] = value_path
                continue
            self._resource_paths[(*path, key)] = value_path
            if isinstance(field, type):
                converted[key] = _as_type(value, field)
                continue
            # Terraform's JSON syntax allows one object in place of a list with one block.
            nested = [(value, value_path)]
            if isinstance(value, list):
                nested = [(entry, (*value_path, position)) for position, entry in enumerate(value)]
            if isinstance(field, _Repeated):
                converted[key] = []
                for position, (entry, entry_path) in enumerate(nested):
                    converted[key].append(self.convert(entry, field.fields, entry_path, (*path, key, position)))
            else:
                entry, entry_path = nested[0]
                converted[key] = self.convert(entry, field, entry_path, (*path, key))
        return converted

    def _resource_path(self, path: FieldPath) -> FieldPath:
        """Translate a path in the manifest to the path of the same value in the resource."""
        length = len(path)
        while path[:length] not in self._resource_paths:
            length -= 1
        return self._resource_paths[path[:length]] + path[length:]

    def locate(self, path: FieldPath) -> Location:
        return self._resource.locate(self._resource_path(path))

    def unknown_cause(self, path: FieldPath) -> str:
        return self._resource.unknown_cause(self._resource_path(path))

    def references(self, path: FieldPath) -> list[str]:
        return self._resource.references(self._resource_path(path))


def _camel_case(name: str) -> str:
    """Return the Kubernetes name of a provider's attribute: `node_name` is `nodeName`, and `host_ip` is `hostIP`."""
    return re.sub(r"_(ip$|[a-z])", lambda match: match[1].upper(), name)


def _as_type(value: Any, expected: type) -> Any:
    """Convert an attribute as Terraform does. For example, `replicas = "3"` is 3, and the label value `true` is text.

    A value that cannot be converted is returned as it is, so that the manifest's reader reports the wrong type.
    """
    if expected is dict and isinstance(value, dict):
        return {key: _as_type(entry, str) for key, entry in value.items()}
    if expected is list and isinstance(value, list):
        return [_as_type(entry, str) for entry in value]
    if expected is str and isinstance(value, int | float):
        return as_text(value)
    if expected is bool and value in ("true", "false"):
        return value == "true"
    if expected is int and isinstance(value, str):
        with suppress(ValueError):
            return int(value)
    return value
