"""Adjusts a release's objects after rendering: their namespace, and the line that a finding points to."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from taintwise.formats.documents import Document, dig
from taintwise.model.origins import FieldPath, Location, Origin, OriginKind
from taintwise.sources.cache.store import DownloadCache
from taintwise.sources.helm.values import with_value
from taintwise.sources.kustomize.kustomizations import kustomization_file
from taintwise.sources.kustomize.source_map import KustomizeSourceMap
from taintwise.sources.releases.release import Release

_NAMESPACE = ("metadata", "namespace")
_WITHOUT_NAMESPACE = frozenset(
    {"Namespace", "Node", "PersistentVolume", "PriorityClass", "RuntimeClass", "StorageClass", "CSIDriver"}
    | {"NodePool", "Provisioner", "Installation"}
)
# A kind whose name starts with "Cluster" usually has no namespace. These kinds do, such as Cluster API's Cluster.
_NAMESPACED_CLUSTER_KINDS = frozenset(
    {"Cluster", "ClusterClass", "ClusterResourceSet", "ClusterServiceVersion", "ClusterLogging", "ClusterLogForwarder"}
)


def with_manifest_origin(document: Document) -> Document:
    """Give a built object the origin of its plain manifest, so that `fix` can edit that file.

    This applies only in a folder with no kustomization, and only if the release left the name and the spec unchanged.
    """
    source_map = document.origin.locator
    base = source_map.base if isinstance(source_map, KustomizeSourceMap) else None
    if base is None or kustomization_file(Path(base.origin.file).parent):
        return document
    is_same = all(dig(base.data, *at) == dig(document.data, *at) for at in (["spec"], ["metadata", "name"]))
    return document.with_origin(base.origin) if is_same else document


def with_default_namespace(documents: Sequence[Document], namespace: str) -> list[Document]:
    """Set the namespace of each namespaced object that has no namespace, as `kubectl apply -n` does."""
    if not namespace:
        return list(documents)
    placed = []
    for document in documents:
        is_cluster_scoped = document.kind in _WITHOUT_NAMESPACE or (
            document.kind.startswith("Cluster") and document.kind not in _NAMESPACED_CLUSTER_KINDS
        )
        if is_cluster_scoped or not document.kind or dig(document.data, *_NAMESPACE):
            placed.append(document)
        else:
            data = with_value(document.data, _NAMESPACE, namespace)
            placed.append(document.with_data(data))
    return placed


def relocate_if_pulled(document: Document, release: Release, store: DownloadCache) -> Document:
    """Point an object from the download cache at its release's line, because the user cannot edit the cache."""
    origin = document.origin
    if not store.holds(origin.file):
        return document
    at = release.location
    is_helm = origin.kind is OriginKind.HELM
    kind, locator = (
        (origin.kind, origin.locator) if is_helm else (OriginKind.TEMPLATE, _OutsideCacheLocator(origin, at, store))
    )
    moved = Origin(kind, at.file, at.line, origin.document, (), locator, at.file)
    return document.with_origin(moved)


@dataclass
class _OutsideCacheLocator:
    """Locates a field at its own line, or at `fallback` if that line is in the download cache."""

    origin: Origin
    fallback: Location
    store: DownloadCache

    def locate(self, path: FieldPath) -> Location:
        location = self.origin.locate(path)
        return self.fallback if self.store.holds(location.file) else location
