"""A small synchronous client over dicts. It shares no code with the product, so that it can judge the product."""

import http.client
import json
import queue
import select
import ssl
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple
from urllib.parse import urlencode

PATCH_TYPES = {
    "merge": "application/merge-patch+json",
    "strategic": "application/strategic-merge-patch+json",
    "json": "application/json-patch+json",
    "apply": "application/apply-patch+yaml",
}


class ApiError(Exception):
    """`status` is the HTTP code and `body` the whole Status object."""

    def __init__(self, status, body):
        self.status = status
        self.body = body if isinstance(body, dict) else {"message": body}
        self.reason = self.body.get("reason", "")
        self.message = self.body.get("message", "")
        super().__init__(f"{status} {self.reason}: {self.message}")


class Resource(NamedTuple):
    api_version: str
    kind: str
    plural: str
    namespaced: bool
    verbs: tuple

    def path(self, namespace=None, name=None, subresource=None):
        scope = f"namespaces/{namespace}" if self.namespaced and namespace else None
        return "/".join(filter(None, [_root(self.api_version), scope, self.plural, name, subresource]))


class Client:
    """Kinds are spelt as in manifests ("Pod"). The namespace is "default" unless given; `list` reads all of them."""

    def __init__(self, port, ca_file, token):
        self.headers = {"Authorization": f"Bearer {token}"}
        self._port = port
        self._tls = ssl.create_default_context(cafile=ca_file)
        self._idle = queue.LifoQueue()
        self._resources = []

    def create(self, manifest, *, dry_run=False, strict=True):
        """Return the object as stored. A Pod's `status`, which the server drops, is written afterwards."""
        namespace = manifest["metadata"].get("namespace") or "default"
        path = self.resource(manifest["kind"], manifest["apiVersion"]).path(namespace)
        made = self.request("POST", path, manifest, params=_write_options(dry_run, strict))
        if manifest["kind"] == "Pod" and manifest.get("status") and not dry_run:
            status = {"status": manifest["status"]}
            return self.patch("Pod", made["metadata"]["name"], status, namespace, subresource="status")
        return made

    def create_all(self, manifests, *, workers=8, **options):
        """Create concurrently, so in no set order, and return the objects in the order given."""
        with ThreadPoolExecutor(workers) as pool:
            return list(pool.map(lambda manifest: self.create(manifest, **options), manifests))

    def apply(self, manifest, *, dry_run=False, strict=True):
        """Create or update, by a forced server-side apply."""
        params = {"fieldManager": "tests", "force": "true", **_write_options(dry_run, strict)}
        return self.request("PATCH", self._path_of(manifest), manifest, params, {"Content-Type": PATCH_TYPES["apply"]})

    def replace(self, manifest, *, subresource=None):
        return self.request("PUT", self._path_of(manifest, subresource), manifest)

    def get(self, kind, name, namespace="default"):
        return self.request("GET", self.resource(kind).path(namespace, name))

    def find(self, kind, name, namespace="default"):
        """As `get`, but None if there is no such object."""
        return self.request("GET", self.resource(kind).path(namespace, name), tolerate=[404])

    def list(self, kind, namespace=None, *, labels=None, fields=None):
        """`labels` and `fields` are selectors in kubectl's syntax. Items get their apiVersion and kind."""
        resource = self.resource(kind)
        found = self.request("GET", resource.path(namespace), params={"labelSelector": labels, "fieldSelector": fields})
        return [{"apiVersion": resource.api_version, "kind": kind, **item} for item in found["items"]]

    def patch(self, kind, name, patch, namespace="default", *, subresource=None, how="merge"):
        """`how` is "merge", "strategic" or "json"."""
        path = self.resource(kind).path(namespace, name, subresource)
        return self.request("PATCH", path, patch, headers={"Content-Type": PATCH_TYPES[how]})

    def delete(self, kind, name, namespace="default", *, grace=None):
        """An object that is already gone is no error."""
        options = {"gracePeriodSeconds": grace, "propagationPolicy": "Background"}
        return self.request("DELETE", self.resource(kind).path(namespace, name), options, tolerate=[404])

    def request(self, method, path, body=None, params=None, headers=None, tolerate=()):
        """Return the decoded reply, or None for a status in `tolerate`."""
        response, data = self.exchange(method, path, body, params, headers)
        if response.status in tolerate:
            return None
        reply = json.loads(data) if "json" in response.getheader("Content-Type", "") else data.decode()
        if response.status >= 400:
            raise ApiError(response.status, reply)
        return reply

    def exchange(self, method, path, body=None, params=None, headers=None):
        """Return the `HTTPResponse`, for its status and headers (Warning, Retry-After), and the body's bytes."""
        query = urlencode({key: value for key, value in (params or {}).items() if value is not None})
        headers = {"Content-Type": "application/json", **self.headers, **(headers or {})}
        connection = self._idle_connection() or self.connect()
        try:
            data = None if body is None else json.dumps(body).encode()
            connection.request(method, f"{path}?{query}" if query else path, data, headers)
            response = connection.getresponse()
            data = response.read()
        except BaseException:
            connection.close()
            raise
        self._idle.put(connection)
        return response, data

    def connect(self, timeout=120):
        return http.client.HTTPSConnection("127.0.0.1", self._port, context=self._tls, timeout=timeout)

    def close(self):
        while connection := self._idle_connection():
            connection.close()

    def resource(self, kind, api_version=None):
        for discover in (False, True):
            for resource in self.discover() if discover else self._resources:
                if resource.kind == kind and api_version in (None, resource.api_version):
                    return resource
        raise LookupError(f"the API server does not serve {kind} {api_version or ''}")

    def discover(self):
        """Every served resource: the core group first, and each group's preferred version before its others."""
        groups = self.request("GET", "/apis")["groups"]
        versions = ["v1", *(version["groupVersion"] for group in groups for version in group["versions"])]
        self._resources = [
            Resource(version, found["kind"], found["name"], found["namespaced"], tuple(found["verbs"]))
            for version in versions
            for found in (self.request("GET", _root(version), tolerate=[404, 503]) or {}).get("resources", [])
            if "/" not in found["name"]
        ]
        return self._resources

    def _path_of(self, manifest, subresource=None):
        metadata = manifest["metadata"]
        resource = self.resource(manifest["kind"], manifest["apiVersion"])
        return resource.path(metadata.get("namespace") or "default", metadata["name"], subresource)

    def _idle_connection(self):
        while True:
            try:
                connection = self._idle.get_nowait()
            except queue.Empty:
                return None
            # An idle socket is readable only when the server has closed it.
            if connection.sock and not select.select([connection.sock], [], [], 0)[0]:
                return connection
            connection.close()


def _root(api_version):
    return f"/apis/{api_version}" if "/" in api_version else f"/api/{api_version}"


def _write_options(dry_run, strict):
    return {"dryRun": "All" if dry_run else None, "fieldValidation": "Strict" if strict else "Warn"}
