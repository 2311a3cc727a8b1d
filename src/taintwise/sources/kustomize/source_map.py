"""Traces a field that kustomize rendered back to the base or the patch that wrote it.

The kustomizations are replayed only as far as names go, to learn which patches reach which object. A line is given
only if the value there is the one that was rendered; otherwise the answer is the start of the object.
"""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

from msgspec import Struct

from taintwise.formats.boundary import Boundary
from taintwise.formats.documents import Document, dig
from taintwise.formats.embedded_yaml import EmbeddedYamlLocator
from taintwise.formats.files import is_folder, real_path
from taintwise.formats.text import decode_leniently
from taintwise.model.errors import InputError
from taintwise.model.origins import FieldPath, FieldRef, Location, OriginKind
from taintwise.model.selectors import Selector
from taintwise.sources.kustomize.kustomizations import (
    PATCH_FIELDS,
    RESOURCE_FIELDS,
    Kustomization,
    kustomizations_under,
)
from taintwise.sources.rendering.programs import inline_documents, read_for_staging, source_documents


class _Patch(Struct, frozen=True):
    """One patch of a kustomization, with its `target` selector if it has one."""

    document: Document
    target: Any
    listed_in: Path  # the kustomization file
    at: FieldPath  # its entry in that file, such as ("patches", 0)
    written_at: FieldRef | None = None  # its key in the kustomization, if it is written in place

    @property
    def only_name(self) -> str:
        """Return the one object name that the patch can match, or an empty string if it can match several."""
        if not isinstance(self.target, dict):
            return _metadata(self.document, "name")
        name = str(self.target.get("name") or "")
        return name if re.fullmatch(r"[\w-]+", name) else ""

    def locate(self, path: FieldPath) -> Location:
        """Return the file and line of a field of the patch, also if the patch is inline in a kustomization."""
        origin = self.document.origin
        return EmbeddedYamlLocator(self.written_at, origin).locate(path) if self.written_at else origin.locate(path)


@dataclass
class _Resource:
    """An object as written in a base, with the names and the patches that it collects on the way to the top."""

    document: Document
    names: list[str]  # as written, and after each prefix or suffix
    namespace: str
    patches: list[_Patch] = field(default_factory=list)
    pulled_at: Location | None = None  # the user's line that names the remote base or file with this object


class Overlay:
    """An index from each built object's kind and name to its base and its patches."""

    def __init__(
        self,
        top: Kustomization,
        given: Sequence[Document] = (),
        chart_objects: Mapping[Path, list[Document]] | None = None,
    ) -> None:
        """Replay the kustomizations under `top`. `given` are further resources, such as helm's output.

        `chart_objects` holds what each kustomization's `helmCharts` rendered, by the kustomization's real folder.
        """
        self.start = top.document.origin.locate() if top.document and top.is_edited else Location(str(top.file), 1)
        self._by_name: defaultdict[tuple[str, str], list[_Resource]] = defaultdict(list)
        resources = list(map(_resource, given))
        _accumulate(top, resources, (), chart_objects or {})
        for resource in resources:
            self._by_name[resource.document.kind, resource.names[-1]].append(resource)
        self._top = top
        self.boundary = top.boundary

    def outside_cache(self, location: Location, resource: _Resource) -> Location:
        """Return the location or, if it is in a remote base that the user cannot edit, the line that names the base."""
        store = self._top.store
        if store is None or not store.holds(location.file) or store.holds(str(self._top.file)):
            return location
        return resource.pulled_at or self.start

    @cached_property
    def generator_files(self) -> dict[bytes, Path]:
        """Return the files that configMapGenerators read, by content. If two files are equal, the first is kept."""
        files: dict[bytes, Path] = {}
        for kustomization in kustomizations_under(self._top):
            for reference in kustomization.references("configMapGenerator"):
                if self.boundary.is_file(reference.path):
                    files.setdefault(read_for_staging(reference.path, self.boundary), reference.path)
        return files

    def has_match(self, kustomization: Kustomization, at: FieldPath) -> bool:
        """Return whether the patch at this place, such as `("patches", 0)`, matches an object as it is written."""
        for resources in self._by_name.values():
            for resource in resources:
                if any(patch.at == at and patch.listed_in == kustomization.file for patch in resource.patches):
                    return True
        return False

    def resource_of(self, rendered: Document) -> _Resource | None:
        """Return the resource that a built object came from, or None unless exactly one resource matches."""
        candidates = self._by_name[rendered.kind, _metadata(rendered, "name")]
        if len(candidates) > 1:
            candidates = [resource for resource in candidates if resource.namespace == _metadata(rendered, "namespace")]
        return candidates[0] if len(candidates) == 1 else None


def _metadata(document: Document, key: str) -> str:
    return str(dig(document.data, "metadata", key) or "")


def _resource(document: Document) -> _Resource:
    """Return the record of an object as written, before any patch, name prefix or name suffix."""
    return _Resource(document, [_metadata(document, "name")], _metadata(document, "namespace"))


def _accumulate(
    kustomization: Kustomization,
    resources: list[_Resource],
    ancestors: tuple[Path, ...],
    chart_objects: Mapping[Path, list[Document]],
) -> None:
    """Add a kustomization's resources to `resources`, and record its patches, name affixes and namespace."""
    ancestors = (*ancestors, real_path(kustomization.folder))
    resources += map(_resource, chart_objects.get(ancestors[-1], ()))
    for reference in kustomization.references(*RESOURCE_FIELDS):
        earlier_count = len(resources)
        if not is_folder(reference.path):
            resources += map(_resource, source_documents(reference.path, reference.boundary))
        elif (inner := kustomization.inner(reference)) and real_path(reference.path) not in ancestors:
            # A component changes all the resources before it. A base changes only its own resources.
            inner_resources = resources if inner.get("kind") == "Component" else []
            _accumulate(inner, inner_resources, ancestors, chart_objects)
            if inner_resources is not resources:
                resources += inner_resources
        if reference.remote:
            for resource in resources[earlier_count:]:
                resource.pulled_at = reference.location
    patches = defaultdict(list)
    for position, patch in enumerate(patches_of(kustomization)):
        patches[patch.only_name].append((position, patch))
    prefix, suffix = (str(kustomization.get(name) or "") for name in ("namePrefix", "nameSuffix"))
    for resource in resources:
        resource.names.append(prefix + resource.names[-1] + suffix)
        candidates = dict(patches[""])
        for name in resource.names:
            candidates.update(patches[name])
        resource.patches += [patch for _, patch in sorted(candidates.items()) if _applies_to(patch, resource)]
        resource.namespace = str(kustomization.get("namespace") or resource.namespace)


def patches_of(kustomization: Kustomization) -> Iterator[_Patch]:
    """Yield a kustomization's patches in the order in which kustomize applies them."""
    for name in PATCH_FIELDS:
        entries = kustomization.get(name)
        files = {reference.at[1:2]: reference for reference in kustomization.references(name)}
        for position, entry in enumerate(entries if isinstance(entries, list) else ()):
            target, entry_at = dig(entry, "target"), (kustomization.spelling(name), position)
            text = entry if isinstance(entry, str) else dig(entry, "patch")
            if (position,) in files:
                for document in _patch_documents(files[position,].path, files[position,].boundary):
                    yield _Patch(document, target, kustomization.file, entry_at)
            elif isinstance(text, str) and kustomization.document:
                at = kustomization.document.place(kustomization.spelling(name), position, "patch")
                for document in inline_documents(text, at.origin.file):
                    yield _Patch(document, target, kustomization.file, entry_at, at)


def _patch_documents(file: Path, boundary: Boundary) -> list[Document]:
    """Read a patch file as YAML even if it is JSON, so that a list of operations stays one document."""
    try:
        return inline_documents(decode_leniently(boundary.read(file)[:]), str(file))
    except InputError:
        return []


def _applies_to(patch: _Patch, resource: _Resource) -> bool:
    """Return whether a patch applies to a resource: by its `target`, or else by its own kind and name."""
    base = resource.document
    if not isinstance(patch.target, dict):
        is_here = _metadata(patch.document, "namespace") in ("", resource.namespace, _metadata(base, "namespace"))
        return is_here and patch.document.kind == base.kind and _metadata(patch.document, "name") in resource.names
    names = {"kind": [base.kind], "name": resource.names, "namespace": [resource.namespace or "default"]}
    names |= {"group": [base.group], "version": [base.api_version.rpartition("/")[2]]}
    try:
        for key, facts in (("labelSelector", "labels"), ("annotationSelector", "annotations")):
            stated = dig(base.data, "metadata", facts)
            stated = {name: str(value) for name, value in stated.items()} if isinstance(stated, dict) else {}
            if not Selector.parse(str(patch.target.get(key) or "")).matches(stated):
                return False
        for key, values in names.items():
            pattern = str(patch.target.get(key) or ".*")
            if not any(re.fullmatch(pattern, value) for value in values):
                return False
        return True
    except (InputError, re.error):
        return False


class KustomizeSourceMap:
    """Locates the fields of one built object in its base or its patches."""

    def __init__(self, overlay: Overlay, rendered: Document) -> None:
        self._overlay = overlay
        self.boundary = overlay.boundary
        self._data, self._resource = rendered.data, overlay.resource_of(rendered)
        self.start = overlay.start
        if self._resource:
            origin = self._resource.document.origin
            self.start = overlay.outside_cache(Location(origin.file, origin.line), self._resource)
        self.base = self._resource.document if self._resource else None

    def generated_from(self, key: str) -> Path | None:
        """Return the file that a generator put under this key of a ConfigMap, or None."""
        return self._overlay.generator_files.get(str(dig(self._data, "data", key)).encode())

    def locate(self, path: FieldPath) -> Location:
        """Return the line of the last patch that set the field's value, or else the line in the base."""
        if self._resource is None:
            return self.start
        return self._overlay.outside_cache(self._written_at(self._resource, path), self._resource)

    def _written_at(self, resource: _Resource, path: FieldPath) -> Location:
        """Return the line that wrote a field of the resource, which may be in the download cache."""
        base = resource.document
        if base.origin.kind is OriginKind.HELM and dig(self._data, *path) is None:
            return base.origin.locate(path)  # the chart knows where in the values an absent field belongs
        while path and dig(self._data, *path) is None:
            path = path[:-1]
        # A toleration is followed as a whole, since the same `effect` stands in many.
        whole = path[: path.index("tolerations") + 2] if "tolerations" in path else path
        for unit in dict.fromkeys([whole, path]):
            wanted = dig(self._data, *unit)
            for patch in reversed(resource.patches):
                for root, value, at in _edits(patch.document.data):
                    if (inner := _place_of(wanted, unit, root, value)) is not None:
                        return patch.locate((*at, *inner, *path[len(unit) :]))
            if (inner := _place_of(wanted, unit, (), base.data)) is not None:
                return base.origin.locate((*inner, *path[len(unit) :]))
        # A mapping is merged from several sources, and the base's line is where it begins.
        is_merged = isinstance(dig(self._data, *path), dict) and "tolerations" not in path
        return base.origin.locate(path if is_merged else ())


def _edits(patch: Any) -> Iterator[tuple[FieldPath, Any, FieldPath]]:
    """Yield a patch's edits, last first: the path that is set, the value, and the value's path in the patch."""
    if not isinstance(patch, list):
        yield (), patch, ()
        return
    for position, operation in reversed(list(enumerate(patch))):
        if dig(operation, "op") in ("add", "replace"):
            steps = (step.replace("~1", "/").replace("~0", "~") for step in str(operation.get("path")).split("/")[1:])
            root = tuple(0 if re.fullmatch("-|[0-9]+", step) else step for step in steps)
            yield root, operation.get("value"), (position, "value")


def _place_of(wanted: Any, unit: FieldPath, root: FieldPath, value: Any) -> FieldPath | None:
    """Return the path of `wanted` inside a value that an edit put at `root`, or None if it is not there.

    `unit` is the path of `wanted` in the built object. List positions may differ, because other edits can move entries.
    """
    if [step if isinstance(step, str) else 0 for step in unit[: len(root)]] != list(root):
        return None
    inner = unit[len(root) :]
    if dig(value, *inner) == wanted:
        return inner
    entries = dig(value, *inner[:-1])
    if inner and isinstance(inner[-1], int) and isinstance(entries, list) and wanted in entries:
        return (*inner[:-1], entries.index(wanted))
    return None
