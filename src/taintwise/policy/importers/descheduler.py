"""Convert a descheduler policy that runs RemovePodsViolatingNodeTaints to the Policy's `evict` section.

The Structs below list the descheduler settings that taintwise supports. Any other setting or plugin raises an error
that names it, because ignoring a setting could evict pods that descheduler would keep.
"""

from collections.abc import Iterator
from typing import Any, Literal, TypeVar

from msgspec import field, inspect

from taintwise.formats.documents import Document
from taintwise.model.origins import FieldPath, format_field_path
from taintwise.model.policy_nodes import DEFAULT_PROTECTIONS
from taintwise.policy.importers.selectors import LabelSelector, Strict, selector_at

Args = TypeVar("Args")
_VERSION = "descheduler/v1alpha2"
_STRATEGY = "RemovePodsViolatingNodeTaints"
_EVICTOR = "DefaultEvictor"
_PLUGIN_BY_EXTENSION_POINT = {"deschedule": _STRATEGY, "filter": _EVICTOR, "preevictionfilter": _EVICTOR}


class _Namespaces(Strict):
    include: tuple[str, ...] = ()
    exclude: tuple[str, ...] = ()


class _StrategyArgs(Strict):
    """The arguments of descheduler's RemovePodsViolatingNodeTaints plugin."""

    namespaces: _Namespaces = field(default_factory=_Namespaces)
    label_selector: LabelSelector | None = None
    include_prefer_no_schedule: bool = False
    excluded_taints: tuple[str, ...] = ()
    included_taints: list[str] | None = None


class _Threshold(Strict):
    """The `priorityThreshold` of descheduler's DefaultEvictor: a priority value or a PriorityClass name."""

    value: int | None = None
    name: str = ""


class _Protections(Strict):
    """The `podProtections` of descheduler's DefaultEvictor."""

    extra_enabled: tuple[Literal["PodsWithPVC", "PodsWithoutPDB", "PodsWithResourceClaims"], ...] = ()
    default_disabled: tuple[
        Literal["DaemonSetPods", "FailedBarePods", "PodsWithLocalStorage", "SystemCriticalPods"], ...
    ] = ()


class _EvictorArgs(Strict):
    """The arguments of descheduler's DefaultEvictor plugin."""

    node_selector: str = ""
    label_selector: LabelSelector | None = None
    namespace_label_selector: LabelSelector | None = None
    priority_threshold: _Threshold = field(default_factory=_Threshold)
    node_fit: bool = False
    min_replicas: int = 0
    min_pod_age: str | None = None
    no_eviction_policy: Literal["", "Preferred", "Mandatory"] = ""
    pod_protections: _Protections = field(default_factory=_Protections)
    evict_local_storage_pods: bool = False
    evict_daemon_set_pods: bool = False
    evict_system_critical_pods: bool = False
    evict_failed_bare_pods: bool = False
    ignore_pvc_pods: bool = False
    ignore_pods_without_pdb: bool = field(default=False, name="ignorePodsWithoutPDB")


class _PluginConfig(Strict):
    name: str
    args: dict[str, Any] = field(default_factory=dict)


class _PluginSet(Strict):
    """The plugins that a profile enables and disables at one extension point, such as `deschedule`."""

    enabled: tuple[str, ...] = ()
    disabled: tuple[str, ...] = ()


class _Profile(Strict):
    name: str = ""
    plugin_config: tuple[_PluginConfig, ...] = ()
    plugins: dict[str, _PluginSet] = field(default_factory=dict)


class _Policy(Strict):
    """A DeschedulerPolicy."""

    api_version: str
    kind: str
    profiles: tuple[_Profile, ...] = ()
    node_selector: str = ""
    max_no_of_pods_to_evict_per_node: int | None = None
    max_no_of_pods_to_evict_per_namespace: int | None = None
    max_no_of_pods_to_evict_total: int | None = None
    eviction_failure_event_notification: bool = False  # accepted and ignored: it does not affect which pods are evicted


def recognises(document: Document) -> bool:
    """Decide whether the document is a descheduler policy, of any version."""
    return document.group == "descheduler"


def convert(document: Document, warnings: list[str]) -> dict[str, Any]:
    """Return the Policy's `evict` section, with one profile for each profile that enables the strategy.

    Raises InputError for an unsupported version or setting, or if no profile enables the strategy.
    """
    if document.api_version != _VERSION:
        raise document.error(f"taintwise reads only {_VERSION} policies", ("apiVersion",))
    policy = _decode_strictly(document, document.data, _Policy, ())
    profiles = []
    for position, profile in enumerate(policy.profiles):
        path = ("profiles", position)
        if _runs_strategy(document, profile, path):
            profiles.append(_without_empty(_convert_profile(document, profile, path)))
    if not profiles:
        raise document.error(f"no profile enables {_STRATEGY}", ("profiles",))
    caps = {
        "perNode": policy.max_no_of_pods_to_evict_per_node,
        "perNamespace": policy.max_no_of_pods_to_evict_per_namespace,
        "total": policy.max_no_of_pods_to_evict_total,
    }
    # Turn off taintwise's additional safety checks, so that the same pods are evicted as with descheduler.
    own_checks_off = {"requireFit": False, "maxPerOwner": None, "ignoreLimits": True}
    stated = _without_empty({"nodeSelector": policy.node_selector, "profiles": profiles, "caps": _without_empty(caps)})
    return {"evict": stated | own_checks_off}


def _without_empty(fields: dict[str, Any]) -> dict[str, Any]:
    """Return the fields whose value is not None, "" or {}. Empty lists, False and 0 are kept."""
    return {key: value for key, value in fields.items() if value not in (None, "", {})}


def _decode_strictly(document: Document, data: object, wanted_type: type[Args], data_path: FieldPath) -> Args:
    """Decode `data`, and raise an error that names the first key that taintwise does not support."""
    for path in _unknown_keys(data, inspect.type_info(wanted_type), data_path):
        raise document.error(f"{path[-1]} (in {format_field_path(path[:-1]) or document.kind}) is not supported", path)
    return document.convert(data, wanted_type, data_path)


def _unknown_keys(data: object, wanted_type: inspect.Type, path: FieldPath) -> Iterator[FieldPath]:
    """Yield the path of each key in `data` that the type does not declare. A key whose value is null is allowed."""
    match wanted_type, data:
        case inspect.StructType(forbid_unknown_fields=True) as struct, dict(mapping):
            known = {member.encode_name: member.type for member in struct.fields}
            for key, value in mapping.items():
                if key in known:
                    yield from _unknown_keys(value, known[key], (*path, key))
                elif value is not None:
                    yield (*path, key)
        case inspect.UnionType(types=options), _:
            for option in options:
                yield from _unknown_keys(data, option, path)
        case inspect.VarTupleType(item_type=inner), list(items):
            for position, item in enumerate(items):
                yield from _unknown_keys(item, inner, (*path, position))
        case inspect.DictType(value_type=inner), dict(mapping):
            for key, value in mapping.items():
                yield from _unknown_keys(value, inner, (*path, key))


def _runs_strategy(document: Document, profile: _Profile, profile_path: FieldPath) -> bool:
    """Return whether the profile enables RemovePodsViolatingNodeTaints.

    Raise an error if the profile enables an unsupported plugin, or disables any plugin.
    """
    runs = False
    for point, plugins in profile.plugins.items():
        for position, name in enumerate(plugins.enabled):
            if name != _PLUGIN_BY_EXTENSION_POINT.get(point.lower()):
                path = (*profile_path, "plugins", point, "enabled", position)
                cause = f"{name} is not supported under {point}; taintwise runs only {_STRATEGY}, under deschedule"
                raise document.error(f"{format_field_path(path)}: {cause}", path)
            runs = runs or name == _STRATEGY
        if plugins.disabled:
            path = (*profile_path, "plugins", point, "disabled")
            raise document.error(f"{format_field_path(path)}: disabling {plugins.disabled[0]} is not supported", path)
    return runs


def _plugin_args(
    document: Document, profile: _Profile, profile_path: FieldPath, plugin: str, wanted_type: type[Args]
) -> tuple[Args, FieldPath]:
    """Return a plugin's arguments and their path.

    If the profile does not configure the plugin, return the defaults and the profile's path, which holds no arguments.
    """
    for position, config in enumerate(profile.plugin_config):
        if config.name == plugin:
            args = {key: value for key, value in config.args.items() if key not in ("apiVersion", "kind")}
            path = (*profile_path, "pluginConfig", position, "args")
            return _decode_strictly(document, args, wanted_type, path), path
    return wanted_type(), profile_path


def _convert_profile(document: Document, profile: _Profile, profile_path: FieldPath) -> dict[str, Any]:
    """Return one entry of `evict.profiles`, from the arguments of the strategy and of the DefaultEvictor."""
    strategy, strategy_path = _plugin_args(document, profile, profile_path, _STRATEGY, _StrategyArgs)
    evictor, evictor_path = _plugin_args(document, profile, profile_path, _EVICTOR, _EvictorArgs)
    threshold = evictor.priority_threshold
    exclusive = {
        "includedTaints and excludedTaints": strategy.included_taints and strategy.excluded_taints,
        "namespaces.include and namespaces.exclude": strategy.namespaces.include and strategy.namespaces.exclude,
        "priorityThreshold's name and value": threshold.name and threshold.value is not None,
    }
    for names, are_both_set in exclusive.items():
        if are_both_set:
            raise document.error(
                f"{format_field_path(profile_path)}: set only one of {names}", (*profile_path, "pluginConfig")
            )
    protections = _protections(evictor)
    if evictor.no_eviction_policy == "Mandatory":
        protections.append("PodsPreferringNoEviction")
    return {
        "name": profile.name or f"profile-{profile_path[-1]}",
        "includedTaints": strategy.included_taints,
        "excludedTaints": strategy.excluded_taints,
        "includePreferNoSchedule": strategy.include_prefer_no_schedule,
        "namespaces": strategy.namespaces.include,
        "excludedNamespaces": strategy.namespaces.exclude,
        "labels": selector_at(document, (*strategy_path, "labelSelector")),
        "evictableLabels": selector_at(document, (*evictor_path, "labelSelector")),
        "namespaceLabels": selector_at(document, (*evictor_path, "namespaceLabelSelector")),
        "protect": protections,
        "priorityThreshold": threshold.name or threshold.value,
        "minReplicas": evictor.min_replicas,
        "minPodAge": evictor.min_pod_age,
        "nodeFit": evictor.node_fit,
        "fitNodeSelector": evictor.node_selector,
    }


def _protections(evictor: _EvictorArgs) -> list[str]:
    """Return the classes of pods that must not be evicted. `podProtections` overrides the older switches."""
    stated = evictor.pod_protections
    if stated.default_disabled or stated.extra_enabled:
        defaults = [protection for protection in DEFAULT_PROTECTIONS if protection not in stated.default_disabled]
        return [*defaults, *stated.extra_enabled]
    switches = {
        "DaemonSetPods": not evictor.evict_daemon_set_pods,
        "FailedBarePods": not evictor.evict_failed_bare_pods,
        "PodsWithLocalStorage": not evictor.evict_local_storage_pods,
        "SystemCriticalPods": not evictor.evict_system_critical_pods,
        "PodsWithPVC": evictor.ignore_pvc_pods,
        "PodsWithoutPDB": evictor.ignore_pods_without_pdb,
    }
    return [protection for protection, is_on in switches.items() if is_on]
