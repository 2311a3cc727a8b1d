"""Defines a Release: what a deployment tool installs, in a form that is the same for every tool."""

import json
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from msgspec import Struct

from taintwise.formats.boundary import Boundary
from taintwise.formats.documents import Document, dig
from taintwise.model.errors import InputError
from taintwise.model.origins import FieldRef, Location
from taintwise.model.workloads import ObjectRef
from taintwise.sources.cache.downloads import RemoteChart
from taintwise.sources.helm.template import HelmOptions
from taintwise.sources.helm.values import Values
from taintwise.sources.kustomize.kustomizations import Kustomization
from taintwise.sources.repository import Repository

# Stands for a value that is not in the input. The readers of manifests know it as a placeholder.
UNKNOWN = "${unknown}"


class LocalChart(Struct, frozen=True):
    """A chart on disk."""

    path: Path  # a folder or an archive
    repository: Repository | None  # None if the user or a kustomization named the chart directly
    boundary: Boundary | None = None  # what the chart may read, if a kustomization names it


class AbsentChart(Struct, frozen=True):
    """A chart that cannot be found or pulled. The policy may still name a local copy."""

    name: str
    error: InputError
    version: str = ""


ChartSource = LocalChart | RemoteChart | AbsentChart


class Helm(Struct, frozen=True, kw_only=True):
    """The content of a release that installs a Helm chart."""

    chart: ChartSource
    values: Values
    options: HelmOptions
    values_place: FieldRef | None  # where the declaration sets values, or where the user would add them
    post_renderers: Sequence[Document] = ()
    chart_values_files: Sequence[str | Document] = ()  # file names in the chart, or layers; `values` come last
    files_replace_defaults: bool = False  # if true, values.yaml counts only when `chart_values_files` lists it
    may_lack_files: bool = False
    obstacle: InputError | None = None  # why the chart cannot be rendered; the values are still checked
    sets_missing_namespace: bool = True  # false if an object that states no namespace is left without one


class Kustomize(Struct, frozen=True, kw_only=True):
    """The content of a release that builds a kustomization."""

    top: Kustomization
    repository: Repository
    namespace: str = ""  # of the objects that state none
    post_build: Callable[[Document], Document] | None = None


class Manifests(Struct, frozen=True):
    """The content of a release that applies plain objects."""

    documents: Sequence[Document]
    namespace: str = ""


@dataclass(frozen=True, eq=False)
class Release:
    """One unit that a tool installs. `content` is an error if the declaration could not be read."""

    ref: ObjectRef
    place: FieldRef
    content: Helm | Kustomize | Manifests | InputError
    files: Sequence[Path] = ()  # files that are checked only as a part of this release
    unknown: Sequence[str] = ()  # missing inputs, such as a Secret, that could change where the pods run
    destination: str = ""  # the target cluster, if a tool deploys to several
    is_applied: Callable[[Document], bool] | None = None  # false for a rendered object that the tool skips
    replaces_earlier: bool = False  # its objects replace equal objects from earlier releases of the same declaration

    @property
    def location(self) -> Location:
        """Return the file and line that declare the release."""
        return self.place.origin.locate(self.place.path)


def ref_of(document: Document) -> ObjectRef:
    """Return a declaration's kind, namespace and name, with defaults for a missing namespace or name.

    Unlike `object_ref_of` for pools, this gives a namespace to every object and never raises, because references
    between releases are looked up by this value. The default name must also be valid as a Helm release's name.
    """
    namespace, name = (dig(document.data, "metadata", key) for key in ("namespace", "name"))
    return ObjectRef(document.kind, str(namespace or "default"), str(name or "unnamed"), document.group)


def non_empty_fields(fields: dict[str, Any], at: Document) -> Document:
    """Return a document of the non-empty fields. Each field is located at the line of the same field in `at`."""
    return Document.of_data({name: value for name, value in fields.items() if value}, at.origin)


def as_patches(strategic_merge: Iterable[object], json6902: Iterable[object]) -> list[dict[str, Any]]:
    """Convert strategic merge patches and JSON 6902 patches to entries of a kustomization's `patches`."""
    patches: list[dict[str, Any]] = [{"patch": json.dumps(patch)} for patch in strategic_merge]
    for entry in json6902:
        patches.append({"patch": json.dumps(dig(entry, "patch")), "target": dig(entry, "target")})
    return patches
