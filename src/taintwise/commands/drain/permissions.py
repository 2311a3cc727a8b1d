"""The permissions that a drain needs: one list, from which both the check at the start and the ClusterRole follow.

The list itself follows from the table of kinds and from the drain's watches, so a new kind needs no change here.
"""

from collections import defaultdict
from collections.abc import Iterable
from typing import Any

from taintwise.controller import watches
from taintwise.decode.kinds import KINDS, ObjectKind
from taintwise.kube.access import Permission
from taintwise.kube.resources import LEASES
from taintwise.model.text import join_words
from taintwise.reconcile.drain.request import DrainRequest

LIST_LEASES = Permission("list", LEASES.group, LEASES.plural)  # to find a controller's limits and pause
CREATE_EVENTS = Permission("create", "", "events")
_CORDON = (Permission("get", "", "nodes"), Permission("patch", "", "nodes"))
_EVICT = Permission("create", "", "pods/eviction")
_DETACH = (Permission("get", "", "pods"), Permission("patch", "", "pods"))
# The permissions for which the drain's own nodes, or the namespaces of those nodes' pods, are enough.
FOR_CHANGES = (*_CORDON, _EVICT, *_DETACH, CREATE_EVENTS)
# What happens without each resource that a drain can do without.
WITHOUT_OPTIONAL = {
    "events": "the drain records no Events for its evictions",
    "configmaps": "the drain does not expect cluster-autoscaler to add a node",
}


def is_optional(permission: Permission) -> bool:
    """Return whether a drain is still safe without the permission. For example, a drain needs no Events."""
    return permission.resource in WITHOUT_OPTIONAL


def _on_kind(verb: str, kind: ObjectKind) -> Permission:
    """Return the permission to use this verb on a kind of object, such as `list` on pods."""
    return Permission(verb, kind.resource.group, kind.resource.plural, name=kind.only_name)


def _for_rehearsal() -> list[Permission]:
    """Return the permissions to list every kind. A kind that could not be read would make the rehearsal wrong."""
    return [_on_kind("list", kind) for kind in KINDS.values()]


def _for_watches() -> list[Permission]:
    """Return the `list` and `watch` permissions for each kind that a drain watches."""
    permissions = []
    for watch in watches.for_drain():
        permissions += [_on_kind(verb, KINDS[watch.kind]) for verb in ("list", "watch")]
    return permissions


def needed_for(request: DrainRequest) -> list[Permission]:
    """Return the permissions that this drain, or this undo, needs."""
    if request.phase == "undo":
        return sorted({*_for_watches(), *_CORDON, CREATE_EVENTS})
    permissions = {*_for_rehearsal(), *_for_watches(), *_CORDON, _EVICT, CREATE_EVENTS}
    if not request.ignores_limits:
        permissions.add(LIST_LEASES)
    if request.keep_available:
        permissions.update(_DETACH)
    return sorted(permissions)


def describe(permissions: Iterable[Permission]) -> str:
    """List permissions by verb, for example "list on leases.coordination.k8s.io; patch on nodes (n1)"."""
    places: dict[str, dict[str, list[str]]] = defaultdict(dict)  # by verb and resource
    for permission in sorted(permissions):
        resource = f"{permission.resource}.{permission.group}" if permission.group else permission.resource
        resource_places = places[permission.verb].setdefault(resource, [])
        if permission.namespace:
            resource_places.append(f"in {permission.namespace}")
        elif permission.name:
            resource_places.append(permission.name)
    phrases = []
    for verb, by_resource in places.items():
        names = [f"{name} ({join_words(where, most=10)})" if where else name for name, where in by_resource.items()]
        phrases.append(f"{verb} on {join_words(names, most=len(names))}")
    return "; ".join(phrases)


def drain_role(name: str = "taintwise-drain") -> dict[str, Any]:
    """Return a ClusterRole that allows a drain with any flags, and nothing else."""
    widest_request = DrainRequest(nodes=frozenset(), started=0, keep_available=True)
    verbs_by_resource: dict[tuple[str, str, str], list[str]] = defaultdict(list)
    for permission in needed_for(widest_request):
        verbs_by_resource[permission.group, permission.resource, permission.name].append(permission.verb)
    # The resources of one group that need the same verbs share a rule.
    resources_by_rule: dict[tuple[str, str, tuple[str, ...]], list[str]] = defaultdict(list)
    for (group, resource, object_name), verbs in sorted(verbs_by_resource.items()):
        resources_by_rule[group, object_name, tuple(verbs)].append(resource)
    rules = []
    for (group, object_name, rule_verbs), resources in resources_by_rule.items():
        rule = {"apiGroups": [group], "resources": resources, "verbs": list(rule_verbs)}
        if object_name:
            rule["resourceNames"] = [object_name]
        rules.append(rule)
    return {
        "apiVersion": "rbac.authorization.k8s.io/v1",
        "kind": "ClusterRole",
        "metadata": {"name": name},
        "rules": rules,
    }
