"""Objects that only say where manifests are, of tools whose releases are not rendered. The report must say so."""

from collections.abc import Iterator, Sequence

from taintwise.formats.documents import Document, dig
from taintwise.model.origins import OriginKind
from taintwise.model.unread import Unread, UnreadKind

_REFERRING = {
    ("helm.fluxcd.io", "HelmRelease"): "a HelmRelease of Flux 1",
    ("fluxcd.controlplane.io", "ResourceSet"): "a Flux Operator ResourceSet",
    ("helm.crossplane.io", "Release"): "a Crossplane Release",
    ("fleet.cattle.io", "GitRepo"): "a Fleet GitRepo",
    ("kappctrl.k14s.io", "App"): "a kapp-controller App",
}


def not_rendered(documents: Sequence[Document]) -> Iterator[Unread]:
    for document in documents:
        noun = _REFERRING.get((document.group, document.kind))
        if noun and document.origin.kind is not OriginKind.LIVE:  # a cluster has the result as well
            namespace, name = (dig(document.data, "metadata", key) for key in ("namespace", "name"))
            yield Unread(
                kind=UnreadKind.RELEASE,
                location=document.origin.locate(),
                cause=f"what {noun} deploys is not rendered",
                hint="Render it and add it, or check the live cluster.",
                object=f"{document.kind}/{namespace or 'default'}/{name}",
            )
