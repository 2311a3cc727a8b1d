"""Where a kind of object is served."""

from typing import NamedTuple
from urllib.parse import quote


class Resource(NamedTuple):
    group: str
    version: str
    plural: str
    kind: str
    namespaced: bool

    @property
    def api_version(self) -> str:
        return f"{self.group}/{self.version}" if self.group else self.version

    def path(self, namespace: str | None = None, name: str | None = None, subresource: str | None = None) -> str:
        """Without a namespace, the path covers them all."""
        if name == "":
            raise ValueError(f"an empty name would address all {self.plural}")
        scope = ["namespaces", namespace] if self.namespaced and namespace else []
        parts = [quote(part, safe="") for part in (*scope, self.plural, name, subresource) if part]
        return "/".join([group_path(self.group, self.version), *parts])

    def __str__(self) -> str:
        return f"{self.plural}.{self.group}" if self.group else self.plural


def group_path(group: str, version: str) -> str:
    return f"/apis/{group}/{version}" if group else f"/api/{version}"


NODES = Resource("", "v1", "nodes", "Node", namespaced=False)
PODS = Resource("", "v1", "pods", "Pod", namespaced=True)
LEASES = Resource("coordination.k8s.io", "v1", "leases", "Lease", namespaced=True)
