"""What the DaemonSet controller and the built-in admission plugins do to a pod before it is stored.

A stored pod has more tolerations than its manifest. For example, almost every pod gets a 300-second toleration for the
not-ready and unreachable taints. The order of the list matters too, because eviction uses the first toleration that
matches. So this module makes the same changes as the API server, in the same order.

A pod's *shape* is the part of its spec that scheduling reads. A *refusal* is the text that says why the pod would be
rejected.
"""

from collections.abc import Iterable

from msgspec import Struct
from msgspec.structs import replace

from taintwise.catalog.providers import admission_plugins
from taintwise.model.cluster import Cluster, Namespace, PriorityClass, RuntimeClass
from taintwise.model.frozen import FrozenMap, Labels
from taintwise.model.quantities import is_extended_resource
from taintwise.model.quotas import LimitRange
from taintwise.model.shapes import CRITICAL_PRIORITY, PodShape, PodTemplate
from taintwise.model.taints import COMPARISONS, EQUAL, EXISTS, NO_EXECUTE, NO_SCHEDULE, Toleration, Tolerations
from taintwise.scheduling import node_states as states
from taintwise.scheduling.comparisons import supports_comparison_operators
from taintwise.scheduling.kueue import Assignment
from taintwise.scheduling.quotas import with_default_resources

_TIMED_BY_DEFAULT = (states.NOT_READY_EVICTS, states.UNREACHABLE_EVICTS)
_FOR_DAEMONS = (*_TIMED_BY_DEFAULT, states.DISK_PRESSURE, states.MEMORY_PRESSURE, states.PID_PRESSURE, states.CORDONED)
_SYSTEM_CLASSES = {
    "system-cluster-critical": PriorityClass(CRITICAL_PRIORITY),
    "system-node-critical": PriorityClass(CRITICAL_PRIORITY + 1000),
}


class Admitted(Struct, frozen=True):
    """The result of admission: the pod as it would be stored, or the reason why it is refused."""

    template: PodTemplate
    refusal: str = ""  # why the API server or Kueue would refuse the pod; empty if they accept the pod
    kueue: Assignment = Assignment()  # what Kueue does, if the workload is in one of its queues

    @property
    def refusal_clause(self) -> str:
        """Who rejects the pod and why, for a message: for example, "Kueue does not admit it: ..."."""
        if self.kueue.refusal:
            return f"Kueue does not admit it: {self.refusal}"
        return f"the API server refuses its pods: {self.refusal}"


def daemon_tolerations(host_network: bool) -> Tolerations:
    """Return the tolerations that the DaemonSet controller adds to each of its pods."""
    taints = list(_FOR_DAEMONS)
    if host_network:
        taints.append(states.NETWORK_UNAVAILABLE)
    return tuple(Toleration.of(taint) for taint in taints)


def with_daemon_tolerations(shape: PodShape) -> PodShape:
    """Return the shape with the DaemonSet controller's tolerations added.

    The controller picks nodes with this shape. That happens before admission, so tolerations from a RuntimeClass or
    from the policy's `inject` do not put a DaemonSet on more nodes.
    """
    tolerations = _add_or_update(list(shape.tolerations), daemon_tolerations(shape.host_network))
    return replace(shape, tolerations=tuple(tolerations))


class Admission:
    """Applies one cluster's built-in admission plugins to pods. Admitting a pod twice changes nothing more."""

    def __init__(self, cluster: Cluster) -> None:
        settings = cluster.policy.cluster
        self.plugins = admission_plugins(cluster.platform, settings.admission_plugins)
        self.comparisons = (
            supports_comparison_operators(cluster) is not False
        )  # if unknown, Gt and Lt are assumed to work
        self.defaults = tuple(Toleration.of(taint, settings.default_toleration_seconds) for taint in _TIMED_BY_DEFAULT)
        self._cluster = cluster
        self._reads_namespaces = not {"PodNodeSelector", "PodTolerationRestriction"}.isdisjoint(self.plugins)
        self._limit_ranges: dict[str, list[LimitRange]] = {}
        for (namespace, _), limit_range in sorted(cluster.limit_ranges.items(), key=lambda entry: entry[0]):
            self._limit_ranges.setdefault(namespace, []).append(limit_range)
        self._shapes: dict[tuple[PodShape, bool, Namespace | None], tuple[PodShape, str]] = {}

    def admit(self, template: PodTemplate, daemon: bool = False) -> Admitted:
        """Return the pod as the API server would store it. Set `daemon` for a pod of a DaemonSet."""
        namespace = self._cluster.namespaces.get(template.namespace) if self._reads_namespaces else None
        shape = template.shape
        for limit_range in self._limit_ranges.get(template.namespace, ()):
            shape = with_default_resources(shape, limit_range)
        key = (shape, daemon, namespace)
        if key not in self._shapes:
            self._shapes[key] = self._admit_shape(*key)
        shape, refusal = self._shapes[key]
        return Admitted(replace(template, shape=shape), refusal)

    def for_daemon_set(self, template: PodTemplate) -> Admitted:
        """Admit a DaemonSet's pod, but keep only the tolerations that the DaemonSet controller sees.

        The controller adds and removes pods according to the template, so a toleration from admission gains no node.
        """
        admitted = self.admit(template, daemon=True)
        tolerations = self._drop_unsupported(with_daemon_tolerations(template.shape).tolerations)
        return replace(admitted, template=admitted.template.with_shape(tolerations=tolerations, is_for_daemon_set=True))

    def default_tolerations_for(self, template: PodTemplate, daemon: bool = False) -> Tolerations:
        """Return the tolerations that the control plane would add to this pod if the pod had none."""
        return self.admit(template.with_tolerations(()), daemon).template.shape.tolerations

    def _admit_shape(self, shape: PodShape, daemon: bool, namespace: Namespace | None) -> tuple[PodShape, str]:
        """Run the plugins in the API server's order. Return the new shape, and the first refusal or ""."""
        if daemon:
            shape = with_daemon_tolerations(shape)
        tolerations = list(shape.tolerations)
        refusal = ""

        if namespace and "PodNodeSelector" in self.plugins:
            shape, refusal = _with_selector(shape, namespace.node_selector, f"namespace {namespace.name}")

        # The DefaultTolerationSeconds plugin is always on.
        tolerations += [default for default in self.defaults if not _suppresses(tolerations, default)]

        if "PodTolerationRestriction" in self.plugins:
            tolerations = _with_namespace_defaults(tolerations, shape, namespace)

        if "ExtendedResourceToleration" in self.plugins:
            resources = sorted(filter(is_extended_resource, shape.requests))
            tolerations = _add_or_update(tolerations, (Toleration(name, EXISTS, "", NO_SCHEDULE) for name in resources))

        if runtime := self._cluster.runtime_classes.get(shape.runtime_class):
            if runtime.tolerations or runtime.node_selector:
                tolerations = _merge([*tolerations, *runtime.tolerations])
            if not refusal:
                shape, refusal = _with_runtime(shape, runtime)

        # The whitelist is checked last, so it also applies to the tolerations that other plugins added.
        if "PodTolerationRestriction" in self.plugins:
            refusal = refusal or _whitelist_refusal(tolerations, namespace)
        return replace(self.with_priority(shape), tolerations=self._drop_unsupported(tolerations)), refusal

    def with_priority(self, shape: PodShape) -> PodShape:
        """Return the shape with the priority of its PriorityClass, or of the default class if it names none.

        The shape is unchanged if it already has a priority, or if the class is not in the input.
        """
        classes = self._cluster.priority_classes
        if shape.priority_class:
            chosen = classes.get(shape.priority_class) or _SYSTEM_CLASSES.get(shape.priority_class)
        else:
            # If several classes are marked as the default, the lowest wins.
            defaults = [candidate for candidate in classes.values() if candidate.is_default]
            chosen = min(defaults, key=lambda candidate: candidate.value, default=None)
        if chosen is None or shape.priority is not None:
            return shape
        return replace(shape, priority=chosen.value, never_preempts=chosen.never_preempts or shape.never_preempts)

    def _drop_unsupported(self, tolerations: Iterable[Toleration]) -> Tolerations:
        """Remove the tolerations that use Gt or Lt, if the cluster does not support those operators."""
        return tuple(entry for entry in tolerations if self.comparisons or entry.operator not in COMPARISONS)


def _with_namespace_defaults(
    tolerations: list[Toleration], shape: PodShape, namespace: Namespace | None
) -> list[Toleration]:
    """Add what PodTolerationRestriction adds: the namespace's defaults, and memory-pressure unless BestEffort."""
    additions = list(namespace.default_tolerations) if namespace else []
    if not shape.best_effort:
        additions.append(Toleration.of(states.MEMORY_PRESSURE))
    if not additions:
        return tolerations
    return _merge(tolerations + additions)


def _suppresses(tolerations: Iterable[Toleration], default: Toleration) -> bool:
    """Return whether one of the pod's tolerations stops DefaultTolerationSeconds from adding this default."""
    # The plugin ignores the operator and the value, so even a toleration that matches nothing can stop it.
    return any(entry.key in ("", default.key) and entry.effect in ("", NO_EXECUTE) for entry in tolerations)


def _add_or_update(tolerations: list[Toleration], additions: Iterable[Toleration]) -> list[Toleration]:
    """Add each toleration. An existing toleration that differs only in its tolerationSeconds is replaced in place."""
    updated = list(tolerations)
    for addition in additions:
        is_present = False
        for position, existing in enumerate(updated):
            if replace(existing, seconds=None) == addition:
                updated[position] = addition
                is_present = True
        if not is_present:
            updated.append(addition)
    return updated


def _is_superset(wide: Toleration, narrow: Toleration) -> bool:
    """Return whether the API server considers `wide` to include `narrow`.

    This test is stricter about spelling than `tolerations.covers`: for example, `narrow` must write out Equal.
    """
    if wide == narrow:
        return True
    if (wide.key != narrow.key and not wide.is_blanket) or wide.effect not in ("", narrow.effect):
        return False
    is_timed = wide.effect == NO_EXECUTE and wide.seconds is not None
    if is_timed and (narrow.seconds is None or narrow.seconds > (wide.seconds or 0)):
        return False
    if wide.operator in ("", EQUAL):
        return narrow.operator == EQUAL and narrow.value == wide.value
    return wide.operator == EXISTS


def _merge(tolerations: list[Toleration]) -> list[Toleration]:
    """Drop each toleration that another one includes, as the API server does when it merges two lists."""
    merged: list[Toleration] = []
    for position, entry in enumerate(tolerations):
        later = (other for other in tolerations[position + 1 :] if other != entry)
        if not any(_is_superset(other, entry) for other in (*merged, *later)):
            merged.append(entry)
    return merged


def _with_selector(shape: PodShape, selector: Labels, owner: str) -> tuple[PodShape, str]:
    """Add the node selector of a namespace or a RuntimeClass. Return the shape, and a refusal if they clash.

    The refusal is "" if the selector agrees with the pod's nodeSelector. `owner` names the selector's source.
    """
    for key, value in selector.items():
        if shape.node_selector.get(key, value) != value:
            return shape, f"the pod's nodeSelector has {key}={shape.node_selector[key]}, but {owner} needs {value}"
    return replace(shape, node_selector=FrozenMap(shape.node_selector | selector)), ""


def _with_runtime(shape: PodShape, runtime: RuntimeClass) -> tuple[PodShape, str]:
    """Add a RuntimeClass's node selector and overhead. Return the shape, and a refusal or ""."""
    shape, refusal = _with_selector(shape, runtime.node_selector, runtime.name)
    if refusal:
        return shape, refusal
    requests = dict(shape.requests)
    if not shape.has_overhead:
        for resource, amount in runtime.overhead.items():
            requests[resource] = requests.get(resource, 0) + amount
    return replace(shape, requests=FrozenMap(requests), has_overhead=True), ""


def _whitelist_refusal(tolerations: Iterable[Toleration], namespace: Namespace | None) -> str:
    """Return why the namespace's toleration whitelist refuses the pod, or "" if it does not."""
    if namespace is None or not namespace.toleration_whitelist:
        return ""
    for entry in tolerations:
        if not any(_is_superset(allowed, entry) for allowed in namespace.toleration_whitelist):
            return f"the toleration whitelist of namespace {namespace.name} does not allow {entry}"
    return ""
