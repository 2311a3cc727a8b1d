"""Reads a kustomization file and everything that it refers to, to learn what a build would do before it runs."""

import os
import re
from collections.abc import Iterator
from enum import Enum, auto
from pathlib import Path
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from taintwise.decode.pools.fields import Field
from taintwise.formats.boundary import Boundary
from taintwise.formats.documents import Document, dig
from taintwise.formats.files import CHART_FILE, KUSTOMIZATION_FILES, is_file, is_folder, real_path
from taintwise.model.errors import InputError
from taintwise.model.origins import FieldPath, Location, Origin, OriginKind
from taintwise.sources.cache.store import DownloadCache
from taintwise.sources.kustomize.remotes import remote_download
from taintwise.sources.rendering.programs import inline_documents, source_documents
from taintwise.sources.repository import join_path

RESOURCE_FIELDS = ("resources", "bases", "components")
PATCH_FIELDS = ("patchesStrategicMerge", "patches", "patchesJson6902")  # in the order that they are applied
_PLUGIN_FIELDS = ("generators", "transformers", "validators")
_OTHER_FIELDS = (
    "crds",
    "configurations",
    "replacements",
    "configMapGenerator",
    "secretGenerator",
    "helmCharts",
    "openapi",
)
_MAY_BE_INLINE = frozenset({"patchesstrategicmerge", "paths", *_PLUGIN_FIELDS})
_GENERATOR_INPUTS = frozenset({"envs", "env", "files"})
_PATH_KEYS = frozenset(
    {"path", "paths", "files", "envs", "env", "valuesfile", "additionalvaluesfiles", "targetfilepath"}
)
# kustomize tries these forms as an address before it looks on disk.
_ADDRESS = re.compile(r"(?:git::)?(?:[a-z][a-z0-9+.-]*://|[a-z][\w.-]*@|github\.com[/:])|git::", re.IGNORECASE)
_HOST = re.compile(r"[\w-]+(?:\.[\w-]+)+[/:]")


class Remote(Enum):
    """The state of a reference that is an address."""

    PULLED = auto()
    NOT_PULLED = auto()
    NOT_SUPPORTED = auto()  # `pull` does not download it


class Reference(Struct, frozen=True):
    """A path or an address that a kustomization names, such as `../base`."""

    text: str
    path: Path
    document: Document  # the file that has the reference, and where in it
    at: FieldPath
    boundary: Boundary  # what `path` must be inside. A pulled base has a boundary of its own
    remote: Remote | None = None  # None for a local path

    @property
    def location(self) -> Location:
        return self.document.origin.locate(self.at)

    @property
    def field(self) -> str:
        """Return the top-level field that has the reference, in lower case."""
        return str(self.at[0]).casefold()

    @property
    def feeds_generator(self) -> bool:
        """Return whether a generator reads this file. Such a file often holds secrets and is not in git."""
        return not _GENERATOR_INPUTS.isdisjoint(str(step).casefold() for step in self.at)


class _EditedLocator(Struct, frozen=True):
    """Locates a list entry in the kustomization file, or in the Flux or Argo CD object that appended the entry."""

    original: Origin
    added: Origin
    original_lengths: dict[str, int]

    def locate(self, path: FieldPath) -> Location:
        """Return a field's line, in the kustomization file or in the release that added the entry."""
        match path:
            case (str(field), int(position), *rest) if position >= self.original_lengths.get(field, position + 1):
                return self.added.locate((field, position - self.original_lengths[field], *rest))
        return self.original.locate(path)


class Kustomization(Struct, frozen=True):
    """A folder with a kustomization file. `is_edited` is true if `document` differs from the file."""

    folder: Path
    file: Path
    document: Document | None  # None if it cannot be read
    boundary: Boundary  # what it may refer to
    is_edited: bool = False
    store: DownloadCache | None = None  # where remote bases and files are looked up

    @classmethod
    def at(cls, folder: Path, boundary: Boundary, store: DownloadCache | None = None) -> "Kustomization | None":
        """Return the kustomization in a folder, or None if the folder has no kustomization file."""
        file = kustomization_file(folder)
        if file is None:
            return None
        documents = source_documents(file, boundary)
        return cls(folder, file, documents[0] if documents else None, boundary, store=store)

    def inner(self, reference: Reference) -> "Kustomization | None":
        """Return the base or component that a reference names, or None if it names no kustomization."""
        return Kustomization.at(reference.path, reference.boundary, self.store)

    def with_fields(self, added: Document) -> "Kustomization":
        """Return a copy with fields added, as Flux and Argo CD add them before a build.

        Lists and mappings are extended, and other fields are replaced.
        """
        data = dict(self.document.data) if self.document and isinstance(self.document.data, dict) else {}
        original_lengths = {}
        for field, value in added.data.items():
            original = data.pop(self.spelling(field), None)
            original_lengths[field] = len(original) if isinstance(original, list) else 0
            if isinstance(original, dict) and isinstance(value, dict):
                value = {**original, **value}
            elif isinstance(original, list) and isinstance(value, list):
                value = [*original, *value]
            data[field] = value
        origin = self.document.origin if self.document else added.origin
        locator = _EditedLocator(origin, added.origin, original_lengths)
        return replace(self, document=Document.of_data(data, replace(origin, locator=locator)), is_edited=True)

    def get(self, field: str) -> Any:
        """Return a top-level field, in any letter case, or None."""
        return dig(self.document.data, self.spelling(field)) if self.document else None

    def spelling(self, field: str) -> str:
        """Return a field's name as the file spells it. kustomize ignores the letter case of field names."""
        return spelling_in(self.document.data if self.document else None, field)

    def references(self, *fields: str) -> list[Reference]:
        """Return the paths and addresses in these top-level fields."""
        if self.document is None or not isinstance(data := self.document.data, dict):
            return []
        references: list[Reference] = []
        for field in fields:
            for key, value in data.items():
                if key.casefold() == field.casefold():
                    references += _references(value, self, self.document, (key,))
        return [self._in_cache(reference) if reference.remote else reference for reference in references]

    def _in_cache(self, reference: Reference) -> Reference:
        """Return a remote reference with its path in the download cache, if it has been pulled."""
        wanted = remote_download(reference.text, may_be_folder=reference.field in (*RESOURCE_FIELDS, *_PLUGIN_FIELDS))
        if wanted is None or self.store is None:
            return reference
        download, path = wanted
        tree = self.store.find(download, reference.location)
        if tree is None:
            return replace(reference, remote=Remote.NOT_PULLED)
        return replace(reference, path=join_path(tree, path), boundary=Boundary(tree), remote=Remote.PULLED)

    def helm_charts(self) -> list[Document]:
        """Return the charts to render: the entries of `helmCharts`, and then the chart generators.

        Raise InputError if `helmCharts` is not a list of mappings.
        """
        charts: list[Document] = []
        entries = self.get("helmCharts")
        if entries and self.document:
            key = self.spelling("helmCharts")
            if not isinstance(entries, list) or not all(isinstance(entry, dict) for entry in entries):
                raise self.document.error("helmCharts must be a list of mappings", (key,))
            charts += Field.at(self.document, key).item_documents()
        for generators in self.chart_generators().values():
            charts += generators
        return charts

    def chart_generators(self) -> dict[int, list[Document]]:
        """Return the HelmChartInflationGenerator objects, by the position of their entry in `generators`.

        Such an object has the same fields as an entry of `helmCharts`. An entry of `generators` is left out if it is a
        folder, or if it also configures another generator.
        """
        entries = self.get("generators")
        if not isinstance(entries, list):
            return {}
        files = {reference.at: reference for reference in self.references("generators")}
        generators = {}
        for position, entry in enumerate(entries):
            if file := files.get((self.spelling("generators"), position)):
                documents = [] if file.remote else source_documents(file.path, file.boundary)
            else:
                documents = inline_documents(entry, str(self.file)) if isinstance(entry, str) else []
            if documents and all(map(is_chart_generator, documents)):
                generators[position] = documents
        return generators

    def values_references(self, chart: Document, field: str) -> list[Reference]:
        """Return the files that one field of a chart's entry names, such as `valuesFile`."""
        references = _references(field_of(chart.data, field), self, chart, (spelling_in(chart.data, field),))
        return [self._in_cache(reference) if reference.remote else reference for reference in references]

    def chart_folder(self, entry: Document) -> Path:
        """Return the folder in which kustomize looks for the chart of an entry of `helmCharts`, before it pulls."""
        name, version, repository = (str(field_of(entry.data, key) or "") for key in ("name", "version", "repo"))
        settings = entry.data if is_chart_generator(entry) else self.get("helmGlobals")
        home = Path(str(field_of(settings, "chartHome") or "charts"))
        if version and repository:
            home /= f"{name}-{version}"
        return join_path(self.folder, str(home / name).replace("\0", ""))

    def local_charts(self) -> list[Path]:
        """Return the folders of the charts in `helmCharts` that are on disk, inside the boundary or not."""
        try:
            folders = [self.chart_folder(entry) for entry in self.helm_charts()]
        except InputError:  # the build reports it
            return []
        return [folder for folder in folders if is_file(folder / CHART_FILE)]

    def all_references(self) -> list[Reference]:
        """Return every path and address that a build would read, including those in plugin configurations."""
        references = self.references(*RESOURCE_FIELDS, *PATCH_FIELDS, *_PLUGIN_FIELDS, *_OTHER_FIELDS)
        for plugin in self.plugins():
            references += _references(plugin.data, self, plugin, (), is_path=False)
        return references

    def plugin_folders(self) -> list[Reference]:
        """Return the generators, transformers and validators that are configured by a kustomization of their own."""
        return [reference for reference in self.references(*_PLUGIN_FIELDS) if is_folder(reference.path)]

    def plugins(self) -> list[Document]:
        """Return the configurations of the generators, transformers and validators: inline, in files or in folders."""
        references = self.references(*_PLUGIN_FIELDS)
        files = list(references)
        for reference in references:
            for kustomization in kustomizations_under(self.inner(reference)):
                files += kustomization.references(*RESOURCE_FIELDS)
        configurations = []
        for file in files:
            configurations += source_documents(file.path, file.boundary)
        for field in _PLUGIN_FIELDS:
            entries = self.get(field)
            if not isinstance(entries, list):
                continue
            for entry in entries:
                if isinstance(entry, str) and _is_inline(entry):
                    configurations += inline_documents(entry, str(self.file))
        return configurations


def is_chart_generator(document: Document) -> bool:
    """Return whether a plugin's configuration is for kustomize's built-in generator that renders a Helm chart."""
    return (document.api_version, document.kind) == ("builtin", "HelmChartInflationGenerator")


def spelling_in(data: object, field: str) -> str:
    """Return a field's name as a mapping spells it. kustomize ignores the letter case of field names."""
    if isinstance(data, dict):
        for key in data:
            if key.casefold() == field.casefold():
                return str(key)
    return field


def field_of(data: object, field: str) -> Any:
    """Return a mapping's field, in any letter case, or None."""
    return dig(data, spelling_in(data, field))


def kustomization_file(folder: Path) -> Path | None:
    """Return the folder's kustomization file, under any name that kustomize accepts, or None."""
    for name in KUSTOMIZATION_FILES:
        if is_file(folder / name):
            return folder / name
    return None


def base_folders(folder: Path, boundary: Boundary) -> list[Path]:
    """Return the folders of the kustomizations and charts that a kustomization names, inside the boundary or not."""
    top = Kustomization.at(folder, boundary)
    if top is None:
        return []
    references = top.references(*RESOURCE_FIELDS, *_PLUGIN_FIELDS)
    return [reference.path for reference in references if kustomization_file(reference.path)] + top.local_charts()


def _is_inline(text: str) -> bool:
    """Return whether the text is an inline patch or configuration. kustomize takes any other text as a path."""
    documents = inline_documents(text, "") if ":" in text else []
    return bool(documents) and all(document.kind for document in documents)


def _references(
    data: Any, owner: Kustomization, document: Document, at: FieldPath, is_path: bool = True
) -> Iterator[Reference]:
    """Yield the references in a field's data. `is_path` says whether a string at this level is a path."""
    if isinstance(data, list):
        for position, entry in enumerate(data):
            yield from _references(entry, owner, document, (*at, position), is_path)
    elif isinstance(data, dict):
        for key, value in data.items():
            if key.casefold() == "valuesinline":  # a chart's values may have keys such as `path`
                continue
            yield from _references(value, owner, document, (*at, key), key.casefold() in _PATH_KEYS)
    elif is_path and isinstance(data, str) and data and "\0" not in data:
        steps = {str(step).casefold() for step in at}
        if not steps.isdisjoint(_MAY_BE_INLINE) and _is_inline(data):
            return
        text = data.split("=", 1)[-1] if "files" in steps else data  # a generator's `key=file`
        path = join_path(owner.folder, text)
        is_address = _ADDRESS.match(text) or (_HOST.match(text) and not os.path.lexists(path))
        yield Reference(text, path, document, at, owner.boundary, Remote.NOT_SUPPORTED if is_address else None)


def kustomizations_under(top: Kustomization | None) -> list[Kustomization]:
    """Return `top` and every kustomization that it leads to inside the boundary.

    If the references form a cycle, `top` is in the list twice.
    """
    kustomizations: list[Kustomization] = []
    pending, seen = [top], set[Path]()
    while pending:
        if (kustomization := pending.pop()) is None:
            continue
        kustomizations.append(kustomization)
        for reference in kustomization.references(*RESOURCE_FIELDS, *_PLUGIN_FIELDS):
            real = real_path(reference.path)
            if real not in seen and reference.boundary.is_folder(real):
                seen.add(real)
                pending.append(kustomization.inner(reference))
    return kustomizations


def parts_of(top: Kustomization | None) -> set[tuple[Path, OriginKind]]:
    """Return the files, bases, components and charts that are checked only through this kustomization."""
    parts = set()
    for kustomization in kustomizations_under(top):
        for reference in kustomization.all_references():
            parts.add(
                (real_path(reference.path), OriginKind.KUSTOMIZE if is_folder(reference.path) else OriginKind.FILE)
            )
        parts |= {(real_path(folder), OriginKind.HELM) for folder in kustomization.local_charts()}
    return parts
