"""Create workloads for a platform's add-ons, such as CoreDNS on EKS.

The platform installs its add-ons, so the user's files have no manifests for them. The add-ons still need a node to run
on. The workloads made here come from the catalog, and are used only when the input lacks the real workload.
"""

from collections.abc import Iterator, Sequence
from typing import Any

import msgspec

from taintwise.catalog.addons import Addon, addons_of, advice_for_addon, tolerations_of
from taintwise.decode.objects import wire
from taintwise.decode.objects.templates import read_shape
from taintwise.decode.pools.definitions import ClusterDefinition
from taintwise.decode.pools.fields import Field
from taintwise.formats.documents import dig
from taintwise.formats.yaml_reader import read_yaml
from taintwise.model.errors import InputError
from taintwise.model.findings import Assumption, AssumptionKind
from taintwise.model.frozen import FrozenMap
from taintwise.model.origins import FieldPath, Location, Origin, OriginKind
from taintwise.model.shapes import PodShape, PodTemplate
from taintwise.model.workloads import ObjectRef, Workload

_NAMESPACE = "kube-system"


class _FixedLocator(msgspec.Struct, frozen=True):
    """Gives every field the location of the cluster's definition, because an add-on has no manifest."""

    location: Location

    def locate(self, path: FieldPath) -> Location:
        return self.location


def addon_workloads(
    platform: str, location: Location, definition: ClusterDefinition | None, real: Sequence[Workload]
) -> Iterator[Workload | Assumption]:
    """Yield a workload for each installed add-on that is not in `real`, and the assumptions that were made.

    `real` holds the workloads from the input. `location` is the file and line to report for the add-ons.
    """
    system_workloads = [workload for workload in real if workload.ref.namespace == _NAMESPACE and not workload.is_agent]
    origin = Origin(OriginKind.CATALOG, location.file, location.line, locator=_FixedLocator(location))
    for addon in addons_of(platform):
        if _is_installed(addon, definition) and not any(
            _is_real_addon(addon, workload) for workload in system_workloads
        ):
            yield from _configured_workload(addon, origin, definition)


def _is_installed(addon: Addon, definition: ClusterDefinition | None) -> bool:
    """Decide whether the cluster has the add-on, either by default or because the definition asks for it."""
    if definition is None:
        return not addon.is_optional
    is_default = not addon.is_optional and addon.name not in definition.disabled_addons
    return is_default or bool(addon.installed_as and addon.installed_as in definition.addons)


def _is_real_addon(addon: Addon, real: Workload) -> bool:
    """Decide whether a workload from the input is this add-on."""
    if addon.is_dns and addon.labels.items() <= real.template.labels.items():
        return True
    return real.ref.name.partition("-v")[0] == addon.name  # GKE ends some names with a version


def _configured_workload(
    addon: Addon, origin: Origin, definition: ClusterDefinition | None
) -> Iterator[Workload | Assumption]:
    """Yield the add-on's workload with the user's configuration applied.

    If Terraform's configuration for the add-on is unknown, yield only an assumption that says so.
    """
    shape = PodShape(tolerations=tolerations_of(addon), node_selector=FrozenMap(addon.node_selector))
    field = definition.addons.get(addon.installed_as) if definition and addon.installed_as else None
    values: dict[str, Any] = {}
    if field is not None and field.source and field.unknown_cause:
        message = (
            f"{addon.name} is not checked, because its configuration ({field.where}) is not known: "
            f"{field.unknown_cause}."
        )
        yield Assumption(AssumptionKind.UNKNOWN_VALUE, message)
        return
    if field is not None and field.value:
        values = _read_configuration(field, addon.values_key)
        shape = _apply_configuration(shape, values, field)
    is_patched = definition is not None and bool({addon.name, addon.installed_as} & definition.patched_addons)
    if is_patched:
        message = (
            f"{addon.name} is checked with its defaults, but the input may change the add-on in a way that taintwise "
            "cannot read."
        )
        yield Assumption(
            AssumptionKind.UNKNOWN_VALUE, f"{message} To be sure, add the add-on's Deployment to the input."
        )
    yield Workload(
        ref=ObjectRef("Deployment", _NAMESPACE, addon.name, "apps"),
        template=PodTemplate(_NAMESPACE, FrozenMap(addon.labels), shape),
        replicas=0 if values.get("replicaCount") == 0 else 1,
        origin=origin,
        managed_by=addon.platform,
        is_unverified=is_patched or not addon.may_cause_error,
        advice=advice_for_addon(addon),
    )


def _read_configuration(field: Field, key: str) -> dict[str, Any]:
    """Parse an add-on's configuration, which is JSON or YAML in a string.

    If `key` is not empty, return only the mapping under that key.
    """
    if not isinstance(field.value, str):
        raise field.error("expected a string of JSON or YAML")
    try:
        values, _ = next(iter(read_yaml(field.value.replace("\t", " "), "")), (None, None))
    except InputError as error:
        raise field.error(error.cause) from None
    section = dig(values, key) if key else values
    if section is not None and not isinstance(section, dict):
        raise field.error("expected a mapping inside this string")
    return section or {}


def _apply_configuration(shape: PodShape, values: dict[str, Any], field: Field) -> PodShape:
    """Return the pod's scheduling settings (`shape`) with the configured tolerations, selector and affinity.

    As in the Helm chart behind the add-on, a list replaces the default list, and a mapping adds to the default mapping.
    """
    settings = {key: values.get(key) for key in ("tolerations", "nodeSelector", "affinity")}
    given = read_shape(field.document.convert(settings, wire.PodSpec, field.path))
    return msgspec.structs.replace(
        shape,
        tolerations=shape.tolerations if settings["tolerations"] is None else given.tolerations,
        node_selector=FrozenMap(shape.node_selector | given.node_selector),
        node_terms=given.node_terms,
    )
