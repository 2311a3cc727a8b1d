"""Reads the output of `terraform show -json` for a plan or a state.

In a plan, an unknown value looks like an absent value. Only the separate tree `after_unknown` tells them apart.
"""

import json
import re
from collections.abc import Iterator
from typing import Any

from msgspec import Struct

from taintwise.formats.documents import Document, dig
from taintwise.model.origins import FieldPath, Location, format_field_path
from taintwise.terraform.documents import IS_SENSITIVE, BlockSource, is_read
from taintwise.terraform.plan_secrets import PlanSecrets

_INDEX = re.compile(r'\[(?:"(?:[^"\\]|\\.)*"|[0-9]+)\]')
# Left out of the configuration, these are unknown in a plan only because the provider fills in its default.
_PROVIDER_FILLED = frozenset(
    {"node_pool", "node_config", "cluster_autoscaling", "addons_config", "guest_accelerator", "enable_autopilot"}
    | {"machine_type", "image_type", "labels", "node_labels", "instance_types", "ami_type", "capacity_type"}
    | {"compute_config", "node_provisioning_profile", "configuration_values", "launch_template", "tag"}
    | {"bootstrap_self_managed_addons", "mixed_instances_policy"}
    | {"node_name", "scheduler_name", "replicas", "selector", "strategy", "resources", "requests", "limits"}
    | {"storage_class_name", "volume_mode", "volume_name", "pod_management_policy"}
)


class _Resource(Struct):
    """One resource in the output of `terraform show -json`."""

    address: str
    type: str
    mode: str = "managed"
    values: Any = None
    sensitive_values: Any = None


class _Module(Struct):
    """A module in the output of `terraform show -json`, with its resources and the modules that it calls."""

    resources: list[_Resource] = []
    child_modules: list["_Module"] = []


class _Tree(Struct):
    """The `planned_values` of a plan, or the `values` of a state."""

    root_module: _Module | None = None


class _ChangeMarks(Struct):
    """Two trees in the shape of a resource's values, with `true` at each unknown or sensitive value."""

    after_unknown: Any = None
    after_sensitive: Any = None


class _Change(Struct):
    """One entry of a plan's `resource_changes`. `deposed` is set for an old object that has been replaced."""

    address: str
    deposed: str = ""
    change: _ChangeMarks | None = None


class _ShowOutput(Struct):
    """The top level of `terraform show -json`. A plan has `planned_values`, and a state has `values`."""

    planned_values: _Tree | None = None
    values: _Tree | None = None
    resource_changes: list[_Change] = []
    configuration: Any = None
    variables: Any = None


class _PlannedBlock(BlockSource):
    """The BlockSource of a resource in a plan or a state. `at` is the resource's path in the JSON."""

    def __init__(self, address: str, plan: Document, at: FieldPath, unknown: Any, expressions: Any) -> None:
        self.address = address
        self._plan = plan
        self._at = at
        self._unknown = unknown
        self._expressions = expressions
        self.values: dict[str, Any] = {}  # without the sensitive parts
        self.sensitive_paths: set[FieldPath] = set()

    def locate(self, path: FieldPath) -> Location:
        """Return a field's line in the plan file."""
        location = self._plan.origin.locate((*self._at, "values", *path) if path else (*self._at, "address"))
        # A plan holds every secret in plain text, often on one line. Quote a line only if it shows just this value.
        key, value = (path[-1], dig(self.values, *path)) if path else ("address", self.address)
        is_harmless = location.text.rstrip(",") == f'"{key}": {json.dumps(value)}'
        return location if is_harmless else Location(location.file, location.line)

    def unknown_cause(self, path: FieldPath) -> str:
        """Return why the value is unknown: it or a parent is sensitive, or is known only after apply."""
        for length in range(1, len(path) + 1):
            known_later = path[:length]
            if known_later in self.sensitive_paths:
                return f"{format_field_path(known_later)} {IS_SENSITIVE}"
            if dig(self._unknown, *known_later) is True:
                if known_later[-1] in _PROVIDER_FILLED and not dig(self._expressions, *known_later):
                    return ""
                return (
                    f"{format_field_path(known_later)} is known only after apply; check the Terraform state after "
                    "you apply"
                )
        return ""

    def references(self, path: FieldPath) -> list[str]:
        references = dig(self._expressions, *path, "references")
        prefix = "".join(re.findall(rf"module\.[\w-]+(?:{_INDEX.pattern})?\.", self.address))
        return [f"{prefix}{reference}" for reference in references] if isinstance(references, list) else []


def read_plan(plan: Document) -> list[Document]:
    """Return a Document for each resource of a plan or a state that defines nodes or pods, without its secrets."""
    shown = plan.typed(_ShowOutput)
    name, tree = ("planned_values", shown.planned_values) if shown.planned_values else ("values", shown.values)
    changes = {entry.address: entry.change for entry in shown.resource_changes if not entry.deposed}
    root_module = dig(shown.configuration, "root_module")
    secrets = PlanSecrets(shown.variables, dig(root_module, "variables"))
    documents, configured = [], dict(_expressions(root_module, ""))
    for resource, at in _resources(tree.root_module if tree else None, (name, "root_module")):
        if resource.mode != "data" and is_read(resource.type):
            change = changes.get(resource.address) or _ChangeMarks()
            expressions = configured.get(_INDEX.sub("", resource.address))
            address = _INDEX.sub(secrets.hidden_key, resource.address)
            source = _PlannedBlock(address, plan, at, change.after_unknown, expressions)
            values = resource.values if isinstance(resource.values, dict) else {}
            marks = [resource.sensitive_values, change.after_sensitive]
            source.values, source.sensitive_paths = secrets.removed_from(values, marks)
            _add_unknown_keys(source.values, change.after_unknown)
            documents.append(source.document(resource.type, source.values, plan.origin.file))
    return documents


def _add_unknown_keys(value: Any, unknown: Any) -> None:
    """Add the keys that the plan omits because their values are unknown, so that a map does not look empty."""
    if isinstance(value, dict) and isinstance(unknown, dict):
        for key, inner in unknown.items():
            if inner is True:
                value.setdefault(key, None)
            _add_unknown_keys(value.get(key), inner)
    elif isinstance(value, list) and isinstance(unknown, list):
        for item, inner in zip(value, unknown, strict=False):
            _add_unknown_keys(item, inner)


def _resources(module: _Module | None, at: FieldPath) -> Iterator[tuple[_Resource, FieldPath]]:
    """Yield each resource of a module and of its child modules, with the resource's path in the JSON."""
    if module is not None:
        yield from ((resource, (*at, "resources", position)) for position, resource in enumerate(module.resources))
        for position, child in enumerate(module.child_modules):
            yield from _resources(child, (*at, "child_modules", position))


def _expressions(module: Any, prefix: str) -> Iterator[tuple[str, Any]]:
    """Yield each configured resource's address, without instance keys, and the expressions of its arguments."""
    resources = dig(module, "resources")
    if isinstance(resources, list):
        for resource in resources:
            yield f"{prefix}{dig(resource, 'address')}", dig(resource, "expressions")
    calls = dig(module, "module_calls")
    if isinstance(calls, dict):
        for name, call in calls.items():
            yield from _expressions(dig(call, "module"), f"{prefix}module.{name}.")
