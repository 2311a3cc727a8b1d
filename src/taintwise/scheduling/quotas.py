"""The LimitRanger and ResourceQuota admission plugins: default requests, and whether a namespace has room for a pod.

A pod that a quota refuses is never created. So no pod is Pending, and the workload only has too few replicas.

A pod's *shape* is the part of its spec that scheduling reads, including its requests and limits.
"""

from collections import Counter
from collections.abc import Iterable, Iterator

from msgspec import Struct
from msgspec.structs import replace

from taintwise.model.cluster import Cluster
from taintwise.model.frozen import FrozenMap
from taintwise.model.pod_resources import whole_amounts
from taintwise.model.quantities import format_amount
from taintwise.model.quotas import LimitRange, ResourceQuota
from taintwise.model.selectors import Requirement
from taintwise.model.shapes import PodShape, PodTemplate
from taintwise.model.text import join_words
from taintwise.scheduling.volume_binding import class_name_of

_ONE = 1000  # one object, in thousandths
# If a quota limits one of these, every container must state a value.
_MUST_BE_STATED = ("cpu", "memory", "requests.cpu", "requests.memory", "limits.cpu", "limits.memory")


class QuotaRefusal(Struct, frozen=True):
    """Why a ResourceQuota refuses a pod."""

    cause: str
    remedy: str
    is_certain: bool = True  # False if a LimitRange that is not in the input could change the answer


def with_default_resources(shape: PodShape, limit_range: LimitRange) -> PodShape:
    """Return the shape with a LimitRange's defaults in each container that sets no value of its own."""
    old = shape.resources
    containers = []
    for container in old.containers:
        requests = FrozenMap(limit_range.requests | container.requests)
        containers.append(
            replace(container, requests=requests, limits=FrozenMap(limit_range.limits | container.limits))
        )
    new = replace(old, containers=tuple(containers))
    if new == old:
        return shape
    # `shape.requests` may include an overhead, so only the difference is added.
    totals = Counter(shape.requests)
    totals.update(whole_amounts(new.total_requests()))
    totals.subtract(whole_amounts(old.total_requests()))
    is_best_effort = shape.best_effort and not (totals["cpu"] or totals["memory"])
    return replace(shape, resources=new, requests=FrozenMap(totals), best_effort=is_best_effort)


def quota_refusal(
    cluster: Cluster, template: PodTemplate, others: Iterable[PodTemplate], replaced: PodTemplate | None = None
) -> QuotaRefusal | None:
    """Return why a ResourceQuota refuses this admitted pod, or None if every quota has room.

    `others` are the namespace's pods that have not finished. They are counted only for a quota that has no status.
    `replaced` is one of those pods that is gone before the new pod is created.
    """
    quotas = []
    for (namespace, name), quota in cluster.resource_quotas.items():
        if namespace == template.namespace and _is_in_scope(cluster, quota, template.shape):
            quotas.append((name, quota))
    if not quotas:
        return None
    quotas.sort(key=lambda entry: entry[0])
    for name, quota in quotas:
        if missing := _unstated(quota, template.shape):
            return _unstated_refusal(cluster, template.namespace, name, missing)

    pods = list(others) if any(quota.used is None for _, quota in quotas) else []
    wanted = _usage(template.shape) + _storage_usage(cluster, template.shape)
    for name, quota in quotas:
        used = Counter(quota.used) if quota.used is not None else _total_usage(cluster, quota, pods)
        if replaced is not None:
            used -= _total_usage(cluster, quota, [replaced])
        exceeded = [key for key, hard in sorted(quota.hard.items()) if wanted[key] and used[key] + wanted[key] > hard]
        if exceeded:
            figures = []
            for key in exceeded:
                needed, in_use, hard = (_format(key, values[key]) for values in (wanted, used, quota.hard))
                figures.append(f"{key} (it needs {needed}, and {in_use} of {hard} is in use)")
            return QuotaRefusal(
                f"the pod would exceed ResourceQuota {name} in {join_words(figures)}",
                f"Raise {join_words(exceeded)} in ResourceQuota {name}, request less, or free some of the quota in "
                f"namespace {template.namespace}. More nodes do not help.",
            )
    return None


def _unstated_refusal(cluster: Cluster, namespace: str, name: str, missing: list[str]) -> QuotaRefusal:
    """Return the refusal for a pod that does not set the requests or limits that ResourceQuota `name` requires."""
    fields = join_words(missing)
    cause = f"ResourceQuota {name} requires every container to set {fields}"
    is_certain = cluster.lists_all("limitranges") or any(key[0] == namespace for key in cluster.limit_ranges)
    if not is_certain:
        cause += ", and the input has no LimitRange that gives a default"
    remedy = f"Set {fields} in each container and init container, or add a LimitRange to namespace {namespace}."
    return QuotaRefusal(cause, remedy, is_certain)


def _unstated(quota: ResourceQuota, shape: PodShape) -> list[str]:
    """Return the requests and limits that the quota requires, and that some container does not set."""
    resources = shape.resources
    if resources.pod_requests or resources.pod_limits:
        return []
    missing = set()
    for key in quota.hard.keys() & _MUST_BE_STATED:
        section, _, resource = key.rpartition(".")
        for container in resources.containers:
            if resource not in (container.limits if section == "limits" else container.requests):
                missing.add(f"{section or 'requests'}.{resource}")
    return sorted(missing)


def _is_in_scope(cluster: Cluster, quota: ResourceQuota, shape: PodShape) -> bool:
    """Return whether the pod matches every scope of the ResourceQuota, so that the quota applies to the pod."""
    return all(_matches_scope(cluster, scope, shape) for scope in quota.scopes)


def _matches_scope(cluster: Cluster, scope: Requirement, shape: PodShape) -> bool:
    """Return whether the pod matches one scope of a ResourceQuota, such as `BestEffort` or `PriorityClass`."""
    match scope.key:
        case "Terminating" | "NotTerminating":
            return shape.has_deadline == (scope.key == "Terminating")
        case "BestEffort" | "NotBestEffort":
            return shape.best_effort == (scope.key == "BestEffort")
        case "PriorityClass":
            defaults = [(entry.value, name) for name, entry in cluster.priority_classes.items() if entry.is_default]
            return scope.accepts(shape.priority_class or (min(defaults)[1] if defaults else None))
        case "CrossNamespacePodAffinity":
            terms = shape.affinity + shape.anti_affinity
            return any(term.namespaces or term.namespace_selector is not None for term in terms)
    return False  # a scope for other objects, such as VolumeAttributesClass


def _total_usage(cluster: Cluster, quota: ResourceQuota, pods: Iterable[PodTemplate]) -> Counter[str]:
    """Return how much of the quota these pods use, in thousandths. Pods outside the quota's scopes do not count."""
    total: Counter[str] = Counter()
    for pod in pods:
        if _is_in_scope(cluster, quota, pod.shape):
            total.update(_usage(pod.shape) + _storage_usage(cluster, pod.shape))
    return total


def _usage(shape: PodShape) -> Counter[str]:
    """Return how much quota one pod uses, in thousandths, by quota key such as `requests.cpu` or `pods`."""
    usage = Counter({"pods": _ONE, "count/pods": _ONE})
    without_overhead = whole_amounts(shape.resources.total_requests())
    limits = shape.resources.total_limits()
    for resource, amount in shape.requests.items():
        scale = 1 if resource == "cpu" else _ONE
        usage[f"requests.{resource}"] = amount * scale
        # An extended resource can be limited only as `requests.NAME`.
        if "/" not in resource:
            usage[resource] = amount * scale
        if limits.get(resource) and resource in ("cpu", "memory", "ephemeral-storage"):
            overhead = amount - without_overhead.get(resource, 0)
            usage[f"limits.{resource}"] = limits[resource] + overhead * scale
    return usage


def _storage_usage(cluster: Cluster, shape: PodShape) -> Counter[str]:
    """Return how much quota a new pod's own PersistentVolumeClaims use, in thousandths, by quota key."""
    usage: Counter[str] = Counter()
    for claim in shape.claim_templates:
        usage["count/persistentvolumeclaims"] += _ONE
        for prefix in _storage_prefixes(class_name_of(cluster, claim)):
            usage[f"{prefix}persistentvolumeclaims"] += _ONE
            usage[f"{prefix}requests.storage"] += claim.size * _ONE
    return usage


def _storage_prefixes(class_name: str) -> Iterator[str]:
    """Yield the prefixes of the quota keys that a claim counts under: "" for all claims, then its StorageClass's."""
    yield ""
    if class_name:
        yield f"{class_name}.storageclass.storage.k8s.io/"


def _format(key: str, thousandths: int) -> str:
    """Format a quota's value as a manifest would write it."""
    if key in ("cpu", "requests.cpu", "limits.cpu"):
        return format_amount("cpu", thousandths)
    is_bytes = key.endswith(("memory", "storage")) or "hugepages-" in key
    return format_amount(key, thousandths // _ONE) if is_bytes else str(thousandths // _ONE)
