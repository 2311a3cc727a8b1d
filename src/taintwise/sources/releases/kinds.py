"""Lists the kinds of object that declare a release, and the function that reads each kind.

Every run imports this module. A reader is slow to import, so the table holds small functions that import a reader only
when an object of its kind is found.
"""

from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING

from taintwise.formats.documents import Document
from taintwise.terraform.documents import RELEASE_TYPES, TERRAFORM_GROUP

if TYPE_CHECKING:
    from taintwise.sources.releases.context import Context
    from taintwise.sources.releases.release import Release

ReleaseReader = Callable[[Document, "Context"], Iterator["Release"]]


def _flux_helm_release() -> ReleaseReader:
    from taintwise.sources.releases.flux.helm_release import read_helm_release

    return read_helm_release


def _flux_kustomization() -> ReleaseReader:
    from taintwise.sources.releases.flux.kustomization import read_kustomization

    return read_kustomization


def _argo_application() -> ReleaseReader:
    from taintwise.sources.releases.argo.application import read_application

    return read_application


def _argo_application_set() -> ReleaseReader:
    from taintwise.sources.releases.argo.application_set import read_application_set

    return read_application_set


def _k3s_helm_chart() -> ReleaseReader:
    from taintwise.sources.releases.k3s import read_helm_chart

    return read_helm_chart


def _terraform_block() -> ReleaseReader:
    from taintwise.sources.releases.terraform import read_terraform_block

    return read_terraform_block


# By API group and kind.
_READER_IMPORTS: dict[tuple[str, str], Callable[[], ReleaseReader]] = {
    ("helm.toolkit.fluxcd.io", "HelmRelease"): _flux_helm_release,
    ("kustomize.toolkit.fluxcd.io", "Kustomization"): _flux_kustomization,
    ("argoproj.io", "Application"): _argo_application,
    ("argoproj.io", "ApplicationSet"): _argo_application_set,
    ("helm.cattle.io", "HelmChart"): _k3s_helm_chart,
    **{(TERRAFORM_GROUP, resource_type): _terraform_block for resource_type in RELEASE_TYPES},
}


def declares_release(document: Document) -> bool:
    """Return whether the object tells a deployment tool to install something, as a Flux HelmRelease does."""
    return (document.group, document.kind) in _READER_IMPORTS


def reader_of(document: Document) -> ReleaseReader:
    """Import and return the reader for an object that declares a release."""
    import_reader = _READER_IMPORTS[document.group, document.kind]
    return import_reader()
