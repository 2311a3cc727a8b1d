"""Reads what Terraform installs: `helm_release`, manifests, and workloads such as `kubernetes_deployment_v1`.

The blocks come from an evaluated module or from a plan. Functions that take an `unknown` list add to it each input
whose value is not known and could change where pods run.
"""

import json
import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any, cast

from taintwise.decode.pools.fields import Field
from taintwise.formats.documents import Document, dig
from taintwise.formats.embedded_yaml import parse_embedded_yaml
from taintwise.formats.files import is_folder
from taintwise.formats.yaml_scalars import as_text, plain_scalar
from taintwise.model.errors import InputError
from taintwise.model.origins import FieldPath, format_field_path
from taintwise.model.workloads import ObjectRef
from taintwise.sources.cache.downloads import RemoteChart
from taintwise.sources.helm.source_map import PLACEMENT_FIELDS
from taintwise.sources.helm.template import HelmOptions
from taintwise.sources.helm.values import Flag, SetValue, Values
from taintwise.sources.obstacles import Obstacle, ObstacleError
from taintwise.sources.releases.context import Context, chart_from_url
from taintwise.sources.releases.release import (
    UNKNOWN,
    AbsentChart,
    ChartSource,
    Helm,
    LocalChart,
    Manifests,
    Release,
)
from taintwise.terraform.documents import IS_SENSITIVE, WORKLOAD_TYPES, BlockSource
from taintwise.terraform.workloads import workload_manifest

_GIVE_IT = "Pass the variable with --var-file, or check a plan (the output of terraform show -json)."
_KEEP_APART = "Mark only the secret itself as sensitive, and not the whole value."
_PLACEMENT = (*PLACEMENT_FIELDS, "taints", "startupTaints", "requirements")


def _block(document: Document) -> BlockSource:
    """Return the Terraform block behind a document, which knows why a value is unknown."""
    return cast(BlockSource, document.origin.locator)


def read_terraform_block(document: Document, context: Context) -> Iterator[Release]:
    """Yield the release of one Terraform resource."""
    block, unknown = _block(document), list[str]()
    if block.existence_unknown_cause:
        unknown.append(f"knowing whether the resource exists ({block.existence_unknown_cause})")
    content: Helm | Manifests | InputError
    try:
        content = _helm(document, context, unknown) if document.kind == "helm_release" else _objects(document, unknown)
    except InputError as error:
        content = error
    files = _files_of(content, document.origin.file)
    yield Release(ObjectRef(document.kind, "", _name_of(document)), document.place(), content, files, unknown)


def _files_of(content: Helm | Manifests | InputError, block_file: str) -> list[Path]:
    """Return the other files that the block read with `file` or `templatefile`."""
    documents = content.values.layers if isinstance(content, Helm) else getattr(content, "documents", ())
    files: set[str] = set()
    for document in documents:
        if isinstance(document.data, dict):
            files.update(document.origin.locate((key,)).file for key in document.data)
    return [Path(file) for file in files - {block_file}]


def _not_known(document: Document, *path: str | int) -> ObstacleError:
    """Return the error for an argument whose value is unknown, with a hint that fits the cause."""
    unknown_cause = _block(document).unknown_cause(path)
    hint = _KEEP_APART if unknown_cause.endswith(IS_SENSITIVE) else _GIVE_IT
    return ObstacleError(Obstacle.UNKNOWN_VALUE, f"{format_field_path(path)} ({unknown_cause})", hint=hint)


def _objects(document: Document, unknown: list[str]) -> Manifests:
    """Return the objects of a `kubernetes_manifest`, a `kubectl_manifest` or a workload resource."""
    if document.kind in WORKLOAD_TYPES:
        return _workload(document, unknown)
    if document.kind == "kubernetes_manifest":
        if not isinstance(dig(document.data, "manifest"), dict):
            raise _not_known(document, "manifest")
        manifest = _block(document).part(("manifest",))
        documents = [
            _with_placeholders(manifest, unknown) if manifest else Field.at(document, "manifest").as_document()
        ]
    elif (decoded := decoded_argument(document, ("yaml_body",), unknown)) is None:
        raise _not_known(document, "yaml_body")
    else:
        documents = decoded
    return Manifests(documents, Field.at(document, "override_namespace").raw_text())


def _workload(document: Document, unknown: list[str]) -> Manifests:
    """Return the object of a workload resource, such as `kubernetes_deployment_v1`."""
    manifest = _with_placeholders(workload_manifest(document), unknown)
    metadata = manifest.data.get("metadata")
    if isinstance(metadata, dict) and metadata.get("name") == UNKNOWN:
        # Two workloads whose names are both unknown must not be taken for one workload.
        metadata["name"] = re.sub(r"[^a-z0-9]+", "-", _name_of(document).lower()).strip("-")
    return Manifests([manifest])


def _name_of(document: Document) -> str:
    """Return a resource's address without its type, such as `module.shop.web[0]`."""
    return _block(document).address.replace(f"{document.kind}.", "", 1)


def decoded_argument(document: Document, path: FieldPath, unknown: list[str]) -> list[Document] | None:
    """Return the documents in an argument that holds YAML text, or None if the text is unknown."""
    if (documents := _block(document).decoded(path)) is not None:
        return [_with_placeholders(decoded, unknown) for decoded in documents]
    text = dig(document.data, *path)
    return parse_embedded_yaml(document.place(*path), text) if isinstance(text, str) else None


def _with_placeholders(document: Document, unknown: list[str]) -> Document:
    """Return a copy with the UNKNOWN placeholder for each unknown value and each partly unknown placement field."""
    block = _block(document)

    def filled(data: Any, path: FieldPath) -> Any:
        """Return a copy of the data in which Terraform's unknown values are marked."""
        unknown_cause = block.unknown_cause(path)
        if unknown_cause and (data is None or any(step in _PLACEMENT for step in path)):
            return UNKNOWN
        if unknown_cause and isinstance(data, dict):
            unknown.append(f"some keys of {format_field_path(path) or 'a mapping'} ({unknown_cause})")
        if isinstance(data, dict):
            return {key: filled(value, (*path, key)) for key, value in data.items()}
        return [filled(value, (*path, at)) for at, value in enumerate(data)] if isinstance(data, list) else data

    return document.with_data(filled(document.data, ()))


def _helm(document: Document, context: Context, unknown: list[str]) -> Helm:
    """Return the content of a `helm_release`."""
    block, layers = _block(document), list[Document]()
    for position in range(len(Field.at(document, "values").item_documents())):
        decoded = decoded_argument(document, ("values", position), unknown)
        layers += decoded or []
        if decoded is None and (unknown_cause := block.unknown_cause(("values", position))):
            unknown.append(f"values[{position}] ({unknown_cause})")
    for key in ("values", "set", "set_list"):
        if unknown_cause := block.unknown_cause((key,)):
            unknown.append(f"{key} ({unknown_cause})")
    # An unknown name or namespace does not change where pods run. The block's label is a name that the user knows.
    label = re.sub(r"\[.*", "", block.address.rpartition("helm_release.")[2]).lower().replace("_", "-")
    options = HelmOptions(
        name=Field.at(document, "name").raw_text() or label,
        namespace=Field.at(document, "namespace").raw_text() or "default",
    )
    is_post_rendered = bool(dig(document.data, "postrender"))
    return Helm(
        chart=_chart(document, context),
        values=Values(layers, list(_assignments(document, unknown))),
        options=options,
        values_place=document.place(),
        obstacle=ObstacleError(Obstacle.PLUGIN, "the Helm release has a post-renderer") if is_post_rendered else None,
    )


def _assignments(document: Document, unknown: list[str]) -> Iterator[SetValue]:
    """Yield the `set` blocks as helm flags. A sensitive or unknown value becomes the UNKNOWN placeholder."""
    block = _block(document)
    for key in ("set", "set_list", "set_sensitive", "set_wo"):
        for position, entry in enumerate(item.data for item in Field.at(document, key).item_documents()):
            name = dig(entry, "name")
            value = dig(entry, "value")
            place = document.place(key, position, "value")
            items = value if isinstance(value, list) else [value]
            if not isinstance(name, str):
                unknown.append(f"{key}[{position}] ({block.unknown_cause((key, position, 'name'))})")
            elif key in ("set_sensitive", "set_wo") or block.unknown_cause((key, position, "value")):
                yield SetValue(name, json.dumps([UNKNOWN] if key == "set_list" else UNKNOWN), place, "set-json")
            elif dig(entry, "type") == "literal":
                yield SetValue(name, json.dumps(plain_scalar(as_text(value))), place, "set-json")
            else:
                text = ",".join(as_text(item) for item in items if item is not None)
                flag: Flag = "set-string" if dig(entry, "type") == "string" else "set"
                yield SetValue(name, f"{{{text}}}" if key == "set_list" else text, place, flag)


def _chart(document: Document, context: Context) -> ChartSource:
    """Return the chart that `chart`, `repository` and `version` name."""
    name, repository, version = (Field.at(document, key).raw_text() for key in ("chart", "repository", "version"))
    for key in ("chart", "repository", "version"):
        if _block(document).unknown_cause((key,)) and (key != "version" or repository):
            return AbsentChart(Path(name).name, _not_known(document, key))
    if repository.startswith("oci://") or name.startswith("oci://"):
        return chart_from_url(f"{repository.rstrip('/')}/{name}".lstrip("/"), version)
    if "://" in repository:
        return RemoteChart(repository, name, version)
    if "://" in name:
        return AbsentChart(Path(name).name, ObstacleError(Obstacle.SOURCE_NOT_SUPPORTED, "an archive"), version)
    root = Path(document.origin.root)
    folder = root if is_folder(root) else root.parent
    path = f"{repository}/{name}" if repository else name
    if path.count("/") == 1 and not path.startswith((".", "/")) and not os.path.lexists(folder / path):
        return RemoteChart(f"@{path.partition('/')[0]}", path.partition("/")[2], version)  # from `helm repo add`
    try:
        owner = context.owner_of(folder / path)
        return LocalChart(owner.existing(folder, path), owner)
    except InputError as error:
        return AbsentChart(Path(name).name, error)
