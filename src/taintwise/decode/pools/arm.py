"""Read AKS clusters from an Azure Resource Manager (ARM) template or request body, or from `az aks` output."""

import re
from collections.abc import Iterator
from typing import Any

from taintwise.decode.pools import aks
from taintwise.decode.pools.builder import PoolBuilder, unknown_pool
from taintwise.decode.pools.definitions import ClusterDefinition
from taintwise.decode.pools.fields import Field, name_of
from taintwise.decode.pools.kindless import AKS_TYPE, arm_type
from taintwise.formats.documents import dig

_REFERENCE = re.compile(r"\[(parameters|variables)\('([\w-]+)'\)\]")
_MAX_REFERENCE_DEPTH = 8


def read(objects: list[Field]) -> Iterator[ClusterDefinition]:
    """Yield each AKS cluster, and each agent pool that is a resource of its own."""
    for template in objects:
        root = Field(template.document, _resolve_expressions(template.value, template.value))
        resources = _all_resources(root)
        for resource in resources:
            if _type_of(resource) == AKS_TYPE:
                yield _cluster(resource)
        for resource in resources:
            if _type_of(resource) in (f"{AKS_TYPE}/agentpools", "agentpools"):
                # The name of a child resource has the form "cluster/pool".
                pool = _pool(resource["name"].text().rpartition("/")[2], _properties(resource))
                pool.mark_all_unknown(resource["condition"].unknown_cause)
                if resource["condition"].flag(default=True) is not False:
                    yield ClusterDefinition(resource, platform="aks", pools=[pool])


def _all_resources(root: Field) -> list[Field]:
    """Return the document itself (the output of `az`), its resources, and the resources nested in a cluster."""
    top_level = root["resources"].elements()
    resources = [root, *top_level]
    for resource in top_level:
        if _type_of(resource) == AKS_TYPE:
            resources += resource["resources"].elements()
    return resources


def _resolve_expressions(value: Any, template: Any, depth: int = 0) -> Any:
    """Return a copy of `value` in which ARM expressions, such as `[parameters('size')]`, are replaced.

    A parameter becomes its default, and a variable becomes its value. Any other expression becomes a `${...}`
    placeholder, which makes the field unknown. `depth` counts the references that have been followed.
    """
    if isinstance(value, dict):
        return {key: _resolve_expressions(member, template, depth) for key, member in value.items()}
    if isinstance(value, list):
        return [_resolve_expressions(item, template, depth) for item in value]
    if not (isinstance(value, str) and value.startswith("[") and value.endswith("]")):
        return value
    reference = _REFERENCE.fullmatch(value)
    if reference and depth < _MAX_REFERENCE_DEPTH:
        section, name = reference.groups()
        target = dig(template, section, name)
        if section == "parameters":
            target = dig(target, "defaultValue")
        # Follow only strings deeply. Collections that refer to other collections could grow exponentially.
        if target is not None and (depth < 2 or isinstance(target, str)):
            return _resolve_expressions(target, template, depth + 1)
    return "${" + " ".join(value[1:-1].split()) + "}"


def _type_of(resource: Field) -> str:
    return arm_type(resource.value)


def _properties(resource: Field) -> Field:
    """Return a resource's settings. A template nests them under `properties`, and `az` does not."""
    return resource["properties"] or resource


def _cluster(resource: Field) -> ClusterDefinition:
    """Read a managed cluster, with the pools in its `agentPoolProfiles`."""
    settings = _properties(resource)
    cluster = ClusterDefinition(resource, resource["name"].text() or "aks", "aks", is_whole=True)
    profiles = settings["agentPoolProfiles"]
    cause = profiles.unknown_cause
    if not cause and settings["copy"]:
        cause = "the pools are created in a copy loop; check the output of az aks show instead"
    if cause:
        cluster.pools.append(unknown_pool("agentPoolProfiles", profiles, cause))
    cluster.pools += [_pool(profile["name"].text(), profile) for profile in profiles.items()]
    cluster.add_provisioning(settings["nodeProvisioningProfile", "mode"], "AKS")
    return cluster


def _pool(name: str, settings: Field) -> PoolBuilder:
    """Read one agent pool. `name` is empty if the pool's name is unknown."""
    display_name = name or name_of(settings["name"]) or f"agentPool@{settings.where}"
    builder = PoolBuilder(display_name, settings, "AgentPool")
    builder.taints.read_strings(settings["nodeTaints"])
    builder.startup_taints.read_strings(settings["nodeInitializationTaints"])
    mode = settings["mode"].text().lower()
    aks.refuse_system_taints(builder, mode)
    aks.add_spot_taint(builder, settings["scaleSetPriority"])
    aks.label_nodes(builder, name, mode, settings["scaleSetPriority"].text("Regular"))
    builder.set_machine_types(settings["vmSize"].text())
    builder.set_os(settings["osType"])
    builder.read_labels(settings["nodeLabels"])
    bounds = (settings["minCount"].number(), settings["maxCount"].number())
    builder.set_fixed_or_scaled_size(settings["enableAutoScaling"].flag(), settings["count"].number(), bounds)
    return builder
