"""Report objects that point to manifests which taintwise cannot render, such as a Fleet GitRepo."""

from collections.abc import Iterator, Sequence

from taintwise.formats.documents import Document, dig
from taintwise.model.origins import OriginKind
from taintwise.model.unread import Unread, UnreadKind

_UNRENDERED_KINDS = {
    ("helm.fluxcd.io", "HelmRelease"): "a HelmRelease of Flux 1",
    ("fluxcd.controlplane.io", "ResourceSet"): "a Flux Operator ResourceSet",
    ("helm.crossplane.io", "Release"): "a Crossplane Release",
    ("fleet.cattle.io", "GitRepo"): "a Fleet GitRepo",
    ("kappctrl.k14s.io", "App"): "a kapp-controller App",
}


def not_rendered(documents: Sequence[Document]) -> Iterator[Unread]:
    """Yield a "not checked" entry for each object in a file that deploys manifests which taintwise cannot render."""
    for document in documents:
        noun = _UNRENDERED_KINDS.get((document.group, document.kind))
        # A live cluster also holds the objects that were deployed, so nothing is missing there.
        if noun and document.origin.kind is not OriginKind.LIVE:
            namespace, name = (dig(document.data, "metadata", key) for key in ("namespace", "name"))
            yield Unread(
                kind=UnreadKind.RELEASE,
                location=document.origin.locate(),
                cause=f"taintwise cannot render the manifests that {noun} deploys",
                hint="Render the manifests yourself and add them to the input, or check the live cluster.",
                object=f"{document.kind}/{namespace or 'default'}/{name}",
            )
