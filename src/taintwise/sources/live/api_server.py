"""Reads a cluster's objects from its API server: read-only, in pages, and all kinds concurrently."""

import asyncio
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress

import msgspec

from taintwise.catalog.cluster_autoscaler import STATUS_NAMESPACES
from taintwise.decode.kinds import DRA_GROUP, KINDS, KUEUE_GROUP
from taintwise.decode.objects.contents import VERSION_KIND
from taintwise.decode.objects.nodes import read_node
from taintwise.formats.documents import Document
from taintwise.kube.client import Client
from taintwise.kube.config.kubeconfig import ClientConfig
from taintwise.kube.discovery import served_resources, served_versions
from taintwise.kube.errors import ForbiddenError, NotFoundError, NotServedError
from taintwise.kube.pager import list_pages
from taintwise.kube.resources import NODES, Resource
from taintwise.kube.transport import HttpRequest
from taintwise.model.errors import ClusterError, InputError, did_you_mean
from taintwise.model.findings import Assumption, AssumptionKind
from taintwise.model.nodes import Node
from taintwise.model.policy import POLICY_VERSION
from taintwise.model.text import join_words

Progress = Callable[[str, int, int | None], None]  # a kind, how many are read, and how many there are if known

# Which versions of these kinds are served, if any, differs from cluster to cluster.
_OPTIONAL = {
    (kind.resource.group, name)
    for name, kind in KINDS.items()
    if kind.field == "pools" or kind.resource.group in (DRA_GROUP, KUEUE_GROUP)
}
_STATUS = KINDS["ConfigMap"]  # only cluster-autoscaler's status
_BUILT_IN = [
    kind.resource
    for name, kind in KINDS.items()
    if (kind.resource.group, name) not in _OPTIONAL and kind is not _STATUS
]
_API_GROUPS = Resource("", "v1", "API groups with node pools", "APIGroup", namespaced=False)


def read_live(
    target: ClientConfig,
    take: Callable[[Document], None],
    namespace: str | None = None,
    progress: Progress | None = None,
) -> list[Assumption]:
    """Pass each object of the kinds that taintwise uses to `take`, and return notes on what was not fully read.

    All namespaces are read, because their pods use room on the nodes. `namespace` is the fallback for a user who is not
    allowed to list a kind in all namespaces. Raise ClusterError if RBAC hides every built-in kind.
    """
    return asyncio.run(_Reader(take, namespace or target.namespace, progress).read(target))


class _Reader:
    """Lists every kind, and records the kinds that could not be read completely."""

    def __init__(self, take: Callable[[Document], None], namespace: str, progress: Progress | None) -> None:
        self._take = take
        self._namespace = namespace
        self._progress = progress
        self._hidden: list[Resource] = []  # RBAC forbids listing these
        self._narrowed: list[Resource] = []  # RBAC allows these only in one namespace
        self._shifting: set[Resource] = set()  # the pages of these lists are from different times

    async def read(self, target: ClientConfig) -> list[Assumption]:
        """Read all kinds concurrently, and return the assumptions that were needed."""
        async with Client(target) as client:
            try:
                async with asyncio.TaskGroup() as group:
                    for resource in _BUILT_IN:
                        group.create_task(self._read_kind(client, resource))
                    group.create_task(self._read_optional(client))
                    group.create_task(self._read_version(client))
                    group.create_task(self._read_autoscaler_status(client))
            except ExceptionGroup as failures:
                raise failures.exceptions[0] from None
        if set(_BUILT_IN) <= set(self._hidden):
            raise ClusterError("the cluster does not let this user list nodes, pods or any workload")
        return self._assumptions()

    def _assumptions(self) -> list[Assumption]:
        """Return notes on the kinds that RBAC hid, that RBAC limited to one namespace, or that changed while listed."""
        notes = (
            (
                AssumptionKind.HIDDEN_KIND,
                self._hidden,
                "RBAC does not let this user list {}, so taintwise assumes that there are none.",
            ),
            (
                AssumptionKind.HIDDEN_KIND,
                self._narrowed,
                f"RBAC lets this user list {{}} only in namespace {self._namespace}.",
            ),
            (
                AssumptionKind.CHANGED_WHILE_READ,
                self._shifting,
                "Listing {} took so long that the objects may have changed while taintwise read them.",
            ),
        )
        assumptions = []
        for kind, resources, text in notes:
            names = tuple(sorted(resource.plural for resource in resources))
            if names:
                assumptions.append(Assumption(kind, text.format(join_words(names, most=len(KINDS))), names))
        return assumptions

    async def _read_version(self, client: Client) -> None:
        """Pass the API server's `/version` to `take` as a document. Do nothing if it is forbidden or missing."""
        with suppress(ForbiddenError, NotFoundError):  # the kubelets' versions then stand in
            self._take(Document.of_api(await client.send(HttpRequest("GET", "/version")), POLICY_VERSION, VERSION_KIND))

    async def _read_autoscaler_status(self, client: Client) -> None:
        """Read cluster-autoscaler's status by its name. Without the status, no group is taken to grow."""
        for namespace in STATUS_NAMESPACES:
            with suppress(ForbiddenError, NotServedError):
                # A list, and not a get, needs the same right as the controller's watch.
                pages = list_pages(client, _STATUS.resource, namespace=namespace, fields=_STATUS.field_selector)
                async for page in pages:
                    for item in page.items:
                        self._take(Document.of_api(item, "v1", "ConfigMap"))

    async def _read_optional(self, client: Client) -> None:
        """Read the pool, device and queue kinds that this cluster serves, each in its preferred API version."""
        try:
            versions = await served_versions(client)
            groups = {group for group, _ in _OPTIONAL}
            served: list[Resource] = []
            for group in sorted(groups & versions.keys()):
                # The preferred version is read last, so that it overrides the others below.
                for version in reversed(versions[group]):
                    served += await served_resources(client, group, version)
        except ForbiddenError:
            self._hidden.append(_API_GROUPS)
            return
        preferred = {(resource.group, resource.kind): resource for resource in served}
        for kind in sorted(preferred.keys() & _OPTIONAL):
            await self._read_kind(client, preferred[kind])

    async def _read_kind(self, client: Client, resource: Resource) -> None:
        """List one kind in all namespaces, or else in the fallback namespace, or else record the kind as hidden."""
        for namespace in (None, self._namespace) if resource.namespaced else (None,):
            try:
                await self._list(client, resource, namespace)
            except NotServedError:
                return
            except ForbiddenError:
                continue
            if namespace:
                self._narrowed.append(resource)
            return
        self._hidden.append(resource)

    async def _list(self, client: Client, resource: Resource, namespace: str | None) -> None:
        """Pass each object of one kind to `take`, page by page, and report progress."""
        count = 0
        async for page in list_pages(client, resource, namespace=namespace):
            for item in page.items:
                self._take(Document.of_api(item, resource.api_version, resource.kind))
            count += len(page.items)
            if not page.consistent:
                self._shifting.add(resource)
            if self._progress:
                self._progress(resource.plural, count, None if page.remaining is None else count + page.remaining)


async def list_nodes(client: Client) -> dict[str, Node]:
    """Return the cluster's nodes by name."""
    nodes = {}
    async for page in list_pages(client, NODES):
        for item in page.items:
            name, node = decode_named_node(item)
            nodes[name] = node
    return nodes


def existing_node_names(written: Iterable[str], nodes: Mapping[str, Node]) -> list[str]:
    """Return the node names without duplicates or kubectl's `node/` prefix. Raise InputError for an unknown name."""
    names = list(dict.fromkeys(name.removeprefix("node/").removeprefix("nodes/") for name in written))
    for name in names:
        if name not in nodes:
            raise InputError(f"the cluster has no node {name}{did_you_mean(name, nodes)}")
    return names


def decode_named_node(item: bytes | msgspec.Raw) -> tuple[str, Node]:
    """Decode a Node from the API server's JSON, and return its name with the node."""
    node = read_node(Document.of_api(item, "v1", "Node"))
    return node.name, node
