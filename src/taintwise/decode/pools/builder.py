"""`PoolBuilder` collects the taints, labels and size of one node pool while a reader works through the source.

A pool describes nodes that may not exist yet, so a label holds the values that a node *may* have (`LabelValues`). A
value that cannot be resolved is recorded as unknown, never as absent.

An *unknown cause* is a text that says why something is unknown. The empty string means "known". `mark_all_unknown` and
`mark_labels_unknown` ignore an empty cause, so a reader can pass `field.unknown_cause` without testing it first.
"""

import re
from collections.abc import Iterable, Iterator

from taintwise.catalog.providers import architecture_of, may_be_added_later
from taintwise.catalog.taints import CONTROL_PLANE_KEYS
from taintwise.decode.pools.fields import Field, first_unknown_cause, object_ref_of
from taintwise.decode.pools.kubelet_flags import find_kubelet_flags
from taintwise.decode.pools.taint_lists import TaintList
from taintwise.formats.templated import has_placeholder
from taintwise.model.frozen import FrozenMap
from taintwise.model.node_disruption import NodeDisruption
from taintwise.model.nodes import (
    ARCH_LABEL,
    HOSTNAME_LABEL,
    OLD_LABEL_NAMES,
    OS_LABEL,
    REGION_LABEL,
    TYPE_LABEL,
    ZONE_LABEL,
)
from taintwise.model.origins import FieldError
from taintwise.model.pools import Autoscaler, KarpenterSettings, LabelValues, NodeTemplate, PodSelector, Pool
from taintwise.model.selectors import Requirement
from taintwise.model.taints import NO_SCHEDULE, Taint
from taintwise.model.workloads import ObjectRef

_CLOUD_LABELS = (TYPE_LABEL, ZONE_LABEL, REGION_LABEL)
_MENTIONS_TAINTS = re.compile("(?<![a-z])taints?|Taint|TAINT")
_MENTIONS_LABELS = re.compile("node[-_]?labels", re.IGNORECASE)


class PoolBuilder:
    """The facts about one node pool that have been read so far. `pool()` returns the finished `Pool`."""

    def __init__(self, name: str, field: Field, kind: str = "", namespace: str = "") -> None:
        self.name = name
        self.field = field
        self.ref = ObjectRef(kind or field.document.kind, namespace, name, field.document.group)
        self.taints = TaintList()
        self.startup_taints = TaintList()
        self.labels: dict[str, LabelValues] = {}
        self.label_unknown_cause = ""
        self.min_size: int | None = None
        self.max_size: int | None = None
        self.limits: dict[str, int] = {}
        self.autoscaler = Autoscaler.NONE
        self.karpenter: KarpenterSettings | None = None
        self.node_template: NodeTemplate | None = None
        self.disruption: NodeDisruption | None = None
        self.is_on_demand = False  # True if nodes are created to suit pending pods, as with Karpenter
        self.runs_daemons = True
        self.pod_selectors: tuple[PodSelector, ...] | None = None
        self.field_errors: list[FieldError] = []
        # A Terraform block with an unknown `count` or `for_each` may not exist at all.
        self.mark_all_unknown(field.source.existence_unknown_cause if field.source else "")

    @classmethod
    def of_object(cls, root: Field) -> "PoolBuilder":
        """Start a pool that has the name and namespace of a Kubernetes object, such as a NodePool."""
        ref = object_ref_of(root)
        return cls(ref.name, root, namespace=ref.namespace)

    def mark_all_unknown(self, cause: str) -> None:
        """Record that the pool may have more taints and more labels than were read."""
        self.taints.mark_unknown(cause)
        self.mark_labels_unknown(cause)

    def mark_labels_unknown(self, cause: str) -> None:
        """Record that the pool may have more labels than were read. The first cause is kept."""
        self.label_unknown_cause = self.label_unknown_cause or cause

    def mark_label_unknown(self, key: str, cause: str) -> None:
        """Record that the value of one label is unknown."""
        self.labels[key] = LabelValues((), f"the label {key} of pool {self.name} is not known: {cause}")

    def set_exact_label(self, key: str, value: str = "") -> None:
        """Record that every node has this label value. An empty value is a real value here."""
        self.labels[key] = LabelValues.one_of(key, value)

    def set_label(self, key: str, *values: str) -> None:
        """Record that every node has the label, with one of these values.

        With no values, or with an empty value among them, the nodes have the label but its value is unknown.
        """
        if not values or not all(values):
            self.labels[key] = LabelValues.anything(key, self._unstated_label_cause(key))
        else:
            self.labels[key] = LabelValues.one_of(key, *dict.fromkeys(values), unknown=self._unstated_label_cause(key))

    def set_label_if(self, condition: bool | None, key: str, value: str = "true") -> None:
        """Set the label if `condition` is True. If `condition` is None, record that the label is unknown."""
        if condition:
            self.set_label(key, value)
        elif condition is None:
            self.labels[key] = LabelValues((), self._unstated_label_cause(key))

    def _unstated_label_cause(self, key: str) -> str:
        """Say why a label's value is unknown. Return "" for an on-demand pool, which picks a value to suit."""
        if self.is_on_demand:
            return ""
        return f"pool {self.name} does not state the value of the node label {key}; add the nodes with --cluster"

    def read_labels(self, field: Field) -> None:
        """Read a mapping of node labels."""
        self.mark_labels_unknown(field.unknown_cause)
        for key, value in field.members().items():
            if has_placeholder(key) and value.unknown_cause:
                self.mark_labels_unknown(value.unknown_cause)  # it may become any label
            elif cause := value.unknown_cause:
                self.mark_label_unknown(key, cause)
            elif value.value is not None:
                self.set_exact_label(key, value.text())

    def read_label_pairs(self, field: Field) -> None:
        """Read labels in the kubelet's syntax, such as `a=b,c=d`."""
        self.mark_labels_unknown(field.unknown_cause)
        self.set_label_pairs(field.text().split(","))

    def set_label_pairs(self, pairs: Iterable[str]) -> None:
        """Set a label for each `key=value` text."""
        for pair in pairs:
            if pair.strip():
                key, _, value = pair.strip().partition("=")
                self.set_exact_label(key, value)

    def mark_control_plane(self, is_tainted: bool) -> None:
        """Add the control-plane label and, if `is_tainted`, the control-plane taint."""
        self.set_exact_label(CONTROL_PLANE_KEYS[0])
        if is_tainted:
            self.taints.add_provider_taint(Taint(CONTROL_PLANE_KEYS[0], "", NO_SCHEDULE))

    def set_single_node(self, hostname: str) -> None:
        """Record that the pool is one node with this hostname. Do nothing if the hostname is empty."""
        if hostname:
            self.set_label(HOSTNAME_LABEL, hostname)
            self.set_size(1, 1)

    def set_machine_types(self, *types: str) -> None:
        """Set the instance-type label, and the architecture label if the types imply an architecture."""
        self.set_label(TYPE_LABEL, *types)
        architectures = [architecture_of(machine_type) for machine_type in types]
        if architectures and all(architectures):
            self.set_label(ARCH_LABEL, *architectures)

    def set_os(self, name: Field) -> None:
        """Set the OS label from the name of an image or an OS. A name without "windows" in it means Linux."""
        if name.unknown_cause:
            self.set_label(OS_LABEL, "linux", "windows")
        elif "windows" in name.text().lower():
            self.set_label(OS_LABEL, "windows")
        else:
            self.set_label(OS_LABEL, "linux")

    def read_user_data(self, *fields: Field) -> None:
        """Read taints and labels from fields that hold startup scripts, or collections of scripts."""
        for field in fields:
            self.read_startup_script("\n".join(_texts(field.value)), field)
            if field.source:  # a manifest that Terraform installs
                self.mark_all_unknown(first_unknown_cause(field.descendants()))

    def read_startup_script(self, script: str, field: Field, is_used: bool = True) -> None:
        """Read the kubelet's taint and label flags from a startup script.

        Only flags with literal values are read. Any other mention of taints or labels makes those unknown. Pass
        `is_used=False` if the nodes may not run the script: then even a literal flag counts only as a mention.
        """
        if is_used:
            taints, labels, script = find_kubelet_flags(script)
            self.taints.read_flag(field, taints)
            self.set_label_pairs(labels)
        remedy = "declare them in the pool's own settings instead, or add the nodes with --cluster"
        if _MENTIONS_TAINTS.search(script):
            self.taints.mark_unknown(f"the pool's user data ({field.where}) mentions taints; {remedy}")
        if _MENTIONS_LABELS.search(script):
            self.mark_labels_unknown(f"the pool's user data ({field.where}) mentions labels; {remedy}")

    def set_size(self, smallest: int | None, largest: int | None, can_scale: bool | None = True) -> None:
        """Set the minimum and maximum number of nodes. None means that no bound is known.

        The pool counts as scaled by cluster-autoscaler if `can_scale` is true, unless both bounds are the same number.
        """
        self.min_size, self.max_size = smallest, largest
        if can_scale and (largest is None or smallest != largest):
            self.autoscaler = Autoscaler.CLUSTER_AUTOSCALER

    def set_fixed_or_scaled_size(
        self, is_scaled: bool | None, count: int | None, bounds: tuple[int | None, int | None]
    ) -> None:
        """Set the size to `bounds` if autoscaling is on, and to `count` if it is off. None leaves the size unknown."""
        if is_scaled is None:
            return
        if is_scaled:
            self.set_size(*bounds)
        else:
            self.set_size(count, count, can_scale=False)

    def pool(self, asked_labels: Iterable[str] = ()) -> Pool:
        """Build the finished `Pool`.

        `asked_labels` are the label keys that workloads select on. If something may add such a label to the nodes
        later, the label is recorded as unknown, so that it is not wrongly treated as absent.
        """
        self._add_usual_labels()
        possible = {}
        for key in sorted(set(asked_labels)):
            if may_be_added_later(key) and key not in self.labels:
                possible[key] = LabelValues((), self._unstated_label_cause(key) or self._on_demand_label_cause(key))
        unknown_taints, unknown_labels = self._describe_unknowns()
        return Pool(
            name=self.name,
            ref=self.ref,
            place=self.field.place,
            labels=FrozenMap(self.labels | possible),
            unknown_labels=unknown_labels,
            taints=self.taints.effective,
            startup_taints=self.startup_taints.effective,
            taint_places=FrozenMap(self.taints.places),
            unknown_taints=unknown_taints,
            min_size=self.min_size,
            max_size=self.max_size,
            limits=FrozenMap(self.limits),
            autoscaler=self.autoscaler,
            karpenter=self.karpenter,
            node_template=self.node_template,
            disruption=self.disruption,
            runs_daemons=self.runs_daemons,
            pod_selectors=self.pod_selectors,
            field_errors=(*self.field_errors, *self.taints.field_errors(), *self.startup_taints.field_errors()),
        )

    def _describe_unknowns(self) -> tuple[str, str]:
        """Return one message about unknown taints and one about unknown labels. A message is "" if all are known."""
        taint_cause = self.taints.unknown_cause or self.startup_taints.unknown_cause
        label_cause = self.label_unknown_cause

        def describe(subject: str, cause: str) -> str:
            """Return the message that the pool's `subject`, such as "taints", is unknown, or "" without a cause."""
            if not cause:
                return ""
            return f"the {subject} of pool {self.name} ({self.field.where}) are not all known: {cause}"

        if taint_cause == label_cause:
            message = describe("taints and labels", taint_cause)
            return message, message
        return describe("taints", taint_cause), describe("labels", label_cause)

    def _on_demand_label_cause(self, key: str) -> str:
        """Return the reason why a label is unknown for a pool that creates nodes to suit pending pods."""
        return f"it is not known whether pool {self.name} can create a node with the label {key}"

    def _add_usual_labels(self) -> None:
        """Add the labels that the kubelet and the cloud provider put on every node, unless they are set."""
        usual = {OS_LABEL: ("linux",), ARCH_LABEL: ("amd64", "arm64")} | dict.fromkeys(_CLOUD_LABELS, ())
        for key in usual.keys() - self.labels.keys():
            self.set_label(key, *usual[key])
        hostname_cause = f"the names of the nodes in pool {self.name} are not known"
        self.labels.setdefault(HOSTNAME_LABEL, LabelValues.anything(HOSTNAME_LABEL, hostname_cause))
        for old, new in OLD_LABEL_NAMES.items():
            requirements = tuple(Requirement(old, rule.operator, rule.values) for rule in self.labels[new].requirements)
            self.labels.setdefault(old, LabelValues(requirements, self.labels[new].unknown))


def _texts(value: object) -> Iterator[str]:
    """Yield every string in a value, at any depth. The keys of a mapping count too."""
    if isinstance(value, dict):
        yield from _texts([*value.keys(), *value.values()])
    elif isinstance(value, list):
        for item in value:
            yield from _texts(item)
    elif isinstance(value, str):
        yield value


def on_demand_pool(name: str, field: Field, provider: str) -> PoolBuilder:
    """Return a pool that represents the nodes that a provider creates by itself, as GKE Autopilot does.

    These nodes can get whatever labels a pending pod selects.
    """
    builder = PoolBuilder(name, field)
    builder.is_on_demand = True
    builder.mark_labels_unknown(f"{provider} creates nodes to match Pending pods")
    builder.set_size(0, None)
    return builder


def unknown_pool(name: str, field: Field, cause: str) -> PoolBuilder:
    """Return a pool with unknown taints and labels, to represent pools that may exist but cannot be read."""
    builder = PoolBuilder(name, field)
    builder.mark_all_unknown(cause)
    builder.set_label(OS_LABEL, "linux", "windows")
    return builder
