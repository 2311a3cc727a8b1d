"""Read Karpenter's NodePool, and the older Provisioner that NodePool replaced."""

from collections.abc import Iterator

from msgspec.structs import replace

from taintwise.catalog.instance_types import naming_of
from taintwise.catalog.karpenter import (
    CAPACITY_TYPE_LABEL,
    CAPACITY_TYPES,
    EKS_AUTO_MODE,
    PROVIDERS,
    PROVISIONER_LABEL,
    Provider,
    provider_of,
)
from taintwise.catalog.providers import COMPUTE_TYPE_LABEL, KARPENTER_POOL_LABEL, architecture_of
from taintwise.decode.objects.stray_fields import stray_fields
from taintwise.decode.pools.builder import PoolBuilder
from taintwise.decode.pools.definitions import ClusterDefinition
from taintwise.decode.pools.fields import Field, first_unknown_cause, first_written, object_ref_of
from taintwise.decode.pools.karpenter_disruption import read_disruption
from taintwise.decode.pools.node_classes import read_known_amounts, read_node_class
from taintwise.model.frozen import FrozenMap
from taintwise.model.nodes import ARCH_LABEL, OS_LABEL, TYPE_LABEL, ZONE_LABEL
from taintwise.model.origins import OriginKind
from taintwise.model.pools import Autoscaler, KarpenterSettings, LabelValues, NodeClass
from taintwise.model.selectors import Requirement, label_number

# Karpenter has two operators that Kubernetes lacks. For example, `Gte 4` is read as `Gt 3`.
_AS_STRICT_COMPARISON = {"Gte": ("Gt", -1), "Lte": ("Lt", 1)}
_OPERATORS = ("In", "NotIn", "Exists", "DoesNotExist", "Gt", "Lt", *_AS_STRICT_COMPARISON)


def read(objects: list[Field]) -> Iterator[ClusterDefinition]:
    """Yield one definition for each NodePool or Provisioner."""
    classes = {}
    overlay_resources: list[str] = []
    for root in objects:
        ref = object_ref_of(root)
        if ref.kind.endswith("NodeClass"):
            classes[ref.kind, ref.name] = root
        elif ref.kind == "NodeOverlay":
            overlay_resources += root["spec", "capacity"].members()
    for root in objects:
        if root.document.kind in ("NodePool", "Provisioner"):
            yield ClusterDefinition(root, pools=[_pool(root, classes, tuple(overlay_resources))])


def make_auto_mode_pool(builder: PoolBuilder, architectures: tuple[str, ...]) -> None:
    """Make the pool one of the built-in NodePools of EKS Auto Mode.

    https://docs.aws.amazon.com/eks/latest/userguide/set-builtin-node-pools.html
    """
    requirements = (
        Requirement(CAPACITY_TYPE_LABEL, "In", ("on-demand",)),
        Requirement(ARCH_LABEL, "In", architectures),
        Requirement("eks.amazonaws.com/instance-category", "In", ("c", "m", "r")),
        Requirement("eks.amazonaws.com/instance-generation", "Gt", ("4",)),
    )
    _apply_settings(builder, KarpenterSettings(provider=EKS_AUTO_MODE.group, requirements=requirements))


def _pool(root: Field, classes: dict[tuple[str, str], Field], overlay_resources: tuple[str, ...]) -> PoolBuilder:
    """Read one NodePool or Provisioner. `classes` holds the node classes in the input, by kind and name."""
    builder, is_provisioner = PoolBuilder.of_object(root), root.document.kind == "Provisioner"
    spec = root["spec"] if is_provisioner else root["spec", "template", "spec"]
    if not is_provisioner:
        builder.disruption = read_disruption(root)
    builder.taints.read_entries(spec["taints"])
    builder.startup_taints.read_entries(spec["startupTaints"])
    builder.field_errors += stray_fields(root.value, spec["taints"].place)
    builder.limits |= read_known_amounts(
        root["spec", "limits", "resources"] if is_provisioner else root["spec", "limits"]
    )

    class_ref = spec["nodeClassRef"]
    provider = _provider(class_ref, spec["requirements"])
    labels = spec["labels"] if is_provisioner else root["spec", "template", "metadata", "labels"]
    settings = _read_requirements(builder, provider, spec["requirements"], labels)
    if is_provisioner:
        own_name = Requirement(PROVISIONER_LABEL, "In", (builder.name,))
        settings = replace(settings, requirements=(*settings.requirements, own_name))

    class_object = classes.get((class_ref["kind"].text("EC2NodeClass"), class_ref["name"].text()))
    replicas = root["spec", "replicas"].number()
    settings = replace(
        settings,
        node_class=NodeClass() if class_object is None else read_node_class(class_object),
        overlay_resources=overlay_resources,
        is_static=replicas is not None,
        not_in_use=_why_not_in_use(root, builder.name, class_object),
    )
    _apply_settings(builder, settings)
    # User data can hold secrets, so neither a snapshot nor the controller keeps it. A live read must agree with those.
    if class_object is not None and class_object.document.origin.kind is not OriginKind.LIVE:
        builder.read_user_data(class_object["spec", "userData"])

    if replicas is not None:
        builder.min_size = builder.max_size = replicas
    elif first_written(root["spec", "limits", "cpu"], root["spec", "limits", "nodes"]).text() == "0":
        builder.max_size = 0
    return builder


def _provider(class_ref: Field, requirements: Field) -> Provider:
    """Return the cloud provider that the node class belongs to, or else the provider that the requirements suggest."""
    if group := class_ref["group"].text() or class_ref["apiVersion"].text().partition("/")[0]:
        return provider_of(group)
    for provider in PROVIDERS:
        if class_ref["kind"].text() == provider.class_kind:
            return provider
    for entry in requirements.items():
        key, values = entry["key"].text(), [value.text() for value in entry["values"].items()]
        for provider in PROVIDERS:
            if key in provider.features or (key == TYPE_LABEL and values and naming_of(values[0]) is provider.naming):
                return provider
    return provider_of("")


def _why_not_in_use(root: Field, name: str, class_object: Field | None) -> str:
    """Return why Karpenter skips the NodePool, or "" if it does not. A manifest has no status, and counts as Ready."""
    subject = f"{root.document.kind} {name}"
    if root["metadata", "deletionTimestamp"].value:
        return f"{subject} is being deleted"
    if class_object is not None and class_object["metadata", "deletionTimestamp"].value:
        return f"the node class of {subject} is being deleted"
    conditions = root["status", "conditions"].items()
    for condition in conditions:
        if condition["type"].text() != "Ready":
            continue
        if condition["status"].text().lower() == "true":
            return ""
        # The Ready condition only sums up the other conditions, whose reasons are more exact.
        failed = [other for other in conditions if other is not condition and other["status"].text().lower() == "false"]
        reason = (*failed, condition)[0]["reason"].text()
        return f"{subject} is not Ready ({reason})" if reason else f"{subject} is not Ready"
    if root["metadata", "uid"].value and root.document.kind == "NodePool":
        return f"{subject} is not Ready (Karpenter has not reported its status)"
    return ""


def _read_requirements(builder: PoolBuilder, provider: Provider, entries: Field, labels: Field) -> KarpenterSettings:
    """Read the NodePool's requirements and labels. A label is a requirement with one value.

    The labels, and the reason for anything unknown, are also recorded in `builder`.
    """
    requirements = []
    min_values: dict[str, int] = {}
    builder.mark_labels_unknown(entries.unknown_cause)
    for entry in entries.items():
        key = provider.current_name(entry["key"].text())
        if not (cause := first_unknown_cause(entry.descendants())):
            requirements.append(_requirement(key, entry))
            if count := entry["minValues"].number():
                min_values[key] = max(count, min_values.get(key, 0))
        elif key:
            builder.mark_label_unknown(key, cause)
        else:
            builder.label_unknown_cause = cause
    has_unknown_requirements = bool(builder.label_unknown_cause)

    builder.read_labels(labels)
    unknown_keys = []
    for key, values in builder.labels.items():
        if values.unknown:
            unknown_keys.append(key)
        else:
            requirements += [replace(rule, key=provider.current_name(key)) for rule in values.requirements]
    return KarpenterSettings(
        provider=provider.group,
        requirements=tuple(requirements),
        min_values=FrozenMap(min_values),
        unknown_keys=tuple(unknown_keys),
        has_unknown_requirements=has_unknown_requirements,
    )


def _apply_settings(builder: PoolBuilder, settings: KarpenterSettings) -> None:
    """Mark the pool as Karpenter's, and record the values that each label can have on its nodes."""
    provider = provider_of(settings.provider)
    builder.is_on_demand = True
    builder.autoscaler, builder.min_size = Autoscaler.KARPENTER, 0
    requirements = [*settings.requirements, Requirement(KARPENTER_POOL_LABEL, "In", (builder.name,))]
    if provider is EKS_AUTO_MODE:
        requirements.append(Requirement(COMPUTE_TYPE_LABEL, "In", ("auto",)))
        settings = replace(settings, node_class=replace(settings.node_class, operating_system="linux"))
    builder.karpenter = replace(settings, requirements=tuple(requirements))

    # Add what the NodePool does not state, but what is true of all its nodes.
    node_class = settings.node_class
    systems = (node_class.operating_system,) if node_class.operating_system else ("linux", "windows")
    requirements += [Requirement(OS_LABEL, "In", systems), Requirement(CAPACITY_TYPE_LABEL, "In", CAPACITY_TYPES)]
    requirements += [
        Requirement(key, "In", ("true",)) for key in ("karpenter.sh/registered", "karpenter.sh/initialized")
    ]
    if node_class.zones:
        requirements.append(Requirement(ZONE_LABEL, "In", node_class.zones))
    for requirement in settings.requirements:
        if requirement.key == TYPE_LABEL and requirement.operator == "In":
            architectures = tuple(dict.fromkeys(map(architecture_of, requirement.values)))
            if all(architectures):
                requirements.append(Requirement(ARCH_LABEL, "In", architectures))

    for key in dict.fromkeys(requirement.key for requirement in requirements):
        if key in settings.unknown_keys:
            continue
        values = LabelValues(tuple(requirement for requirement in requirements if requirement.key == key))
        if values.samples() or (provider.is_well_known(key) and not provider.feature_of(key)):
            builder.labels[key] = values
        else:
            # `state.karpenter` decides what Karpenter makes of a contradiction, which depends on the label.
            builder.mark_label_unknown(key, "the NodePool's requirements and labels contradict each other")
    for key in (*provider.features, *provider.other_labels, *provider.zone_labels):
        cause = f"it is not known whether pool {builder.name} can create a node with the label {key}"
        builder.labels.setdefault(key, LabelValues((), cause))


def _requirement(key: str, entry: Field) -> Requirement:
    """Convert one entry of `requirements` to Kubernetes' own operators."""
    operator, values = entry["operator"].text(), tuple(item.text() for item in entry["values"].items())
    if operator not in _OPERATORS:
        raise entry["operator"].error(f"expected one of {', '.join(_OPERATORS)}")
    if operator in _AS_STRICT_COMPARISON and values and (bound := label_number(values[0])) is not None:
        operator, step = _AS_STRICT_COMPARISON[operator]
        values = (str(bound + step),)
    return Requirement(key, operator, values)
