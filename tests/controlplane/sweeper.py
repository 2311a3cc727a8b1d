"""Removes what a test made, far faster than starting another control plane."""

from concurrent.futures import ThreadPoolExecutor

from controlplane.client import PATCH_TYPES
from controlplane.waiting import wait_until

METADATA_ONLY = {"Accept": "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1"}
AT_ONCE = {"gracePeriodSeconds": 0, "propagationPolicy": "Background"}
SERVERS_OWN = {"APIService", "FlowSchema", "IPAddress", "PriorityLevelConfiguration", "ServiceCIDR"}
# Admission first, since it can refuse the rest; owners before what they would make again. Other kinds come at `...`.
ORDER = [
    "MutatingWebhookConfiguration",
    "ValidatingWebhookConfiguration",
    "ValidatingAdmissionPolicyBinding",
    "MutatingAdmissionPolicyBinding",
    "CronJob",
    "Deployment",
    ...,
    "ControllerRevision",
    "Pod",
    "PersistentVolumeClaim",
    "PersistentVolume",
    "Node",
    "Lease",
    "Event",
    "CustomResourceDefinition",
    "Namespace",
]


class Sweeper:
    """Remembers the objects that exist now, and later deletes all others. It does not undo edits to the former."""

    def __init__(self, client):
        self._client = client
        by_kind = {}
        for resource in client.discover():
            if {"list", "delete"} <= set(resource.verbs) and resource.kind not in SERVERS_OWN:
                by_kind.setdefault(resource.kind, resource)
        self._resources = sorted(by_kind.values(), key=lambda r: ORDER.index(r.kind if r.kind in ORDER else ...))
        self._original = {resource: set(self._objects(resource)) for resource in self._resources}

    def sweep(self):
        with ThreadPoolExecutor(8) as pool:
            wait_until(lambda: not self._remove_all(pool), what="the test's objects are gone", interval=0.02)

    def _remove_all(self, pool):
        """Return how many objects there were. Controllers lag, so only a pass that finds none is the last."""
        found = 0
        for resource, objects in zip(self._resources, pool.map(self._objects, self._resources), strict=True):
            made = [metadata for key, metadata in objects.items() if key not in self._original[resource]]
            found += len(list(pool.map(self._remove, [resource] * len(made), made)))
        return found

    def _objects(self, resource):
        items = self._client.request("GET", resource.path(), headers=METADATA_ONLY)["items"] or []
        return {(item["metadata"].get("namespace"), item["metadata"]["name"]): item["metadata"] for item in items}

    def _remove(self, resource, metadata):
        path = resource.path(metadata.get("namespace"), metadata["name"])
        left = self._client.request("DELETE", path, AT_ONCE, tolerate=[404, 409])
        if not left or resource.kind == "CustomResourceDefinition":  # Its finalizer deletes the custom objects.
            return
        if left.get("metadata", {}).get("finalizers"):
            headers = {"Content-Type": PATCH_TYPES["merge"]}
            self._client.request("PATCH", path, {"metadata": {"finalizers": None}}, None, headers, [404, 409])
        if left["kind"] == "Namespace":
            self._client.request("PUT", f"{path}/finalize", {**left, "spec": {}}, tolerate=[404, 409])
