"""`snapshot`: save the fields of a cluster's objects that affect scheduling, without images, env values or secrets.

A snapshot is meant to be kept, or attached to a bug report. It is a Kubernetes List, which every command can read.
"""

import json
from collections.abc import Callable, Iterable
from os import fspath
from pathlib import Path
from typing import Any

import msgspec

from taintwise.commands.common.json_document import JSON_VERSION
from taintwise.decode.snapshots import assumption_item, scheduling_facts
from taintwise.formats.documents import Document, dig
from taintwise.formats.files import STDIN, STDIN_NAME, read_typed_path
from taintwise.formats.streams import documents_in
from taintwise.formats.text import is_blank
from taintwise.formats.writing import to_yaml
from taintwise.model.errors import InputError
from taintwise.model.findings import Assumption, AssumptionKind
from taintwise.model.origins import OriginKind
from taintwise.model.results import Result
from taintwise.sources.load import PathName, input_paths
from taintwise.sources.manifests import blank_input_error
from taintwise.sources.scan import kind_marked_by


class Snapshot(Result, frozen=True):
    """A cluster's objects, reduced to the fields that affect scheduling."""

    items: list[dict[str, Any]]  # ends with one item for each assumption, which the other commands read back
    assumptions: list[Assumption]


def snapshot(
    paths: PathName | Iterable[PathName] | None = None,
    *,
    kubeconfig: PathName | None = None,
    context: str | None = None,
    namespace: str | None = None,
    progress: Callable[[str, int, int | None], None] | None = None,
) -> Snapshot:
    """Return a snapshot of the dumps in `paths`, or of the kubeconfig's cluster if `paths` is None.

    With `namespace`, the objects of other namespaces are left out. An empty list of paths raises InputError.

    An input with no objects to keep also raises InputError.
    """
    items: list[dict[str, Any]] = []
    assumptions: list[Assumption] = []

    def add_object(document: Document) -> None:
        """Add the object's scheduling fields to `items`, unless it has none or is in another namespace."""
        facts = scheduling_facts(document)
        if facts and (namespace is None or dig(facts, "metadata", "namespace") in (None, namespace)):
            items.append(facts)

    if paths is None:
        # Imported here, so that a snapshot of files loads no HTTP stack.
        from taintwise.kube.config.kubeconfig import load_client_config
        from taintwise.sources.live.api_server import read_live

        target = load_client_config(fspath(kubeconfig) if kubeconfig else None, context)
        assumptions += read_live(target, add_object, namespace, progress)
    else:
        for path in input_paths(paths):
            for document in _read_dump(path):
                add_object(document)
    if not items:
        raise InputError("there is nothing to save, because the input has no workloads or nodes")
    if namespace:
        message = (
            f"The snapshot has only the pods of namespace {namespace}, "
            "so nodes may seem to have more free resources than they really have."
        )
        assumptions.append(Assumption(AssumptionKind.HIDDEN_KIND, message))
    items.sort(key=_kind_namespace_and_name)
    items.extend(assumption_item(assumption) for assumption in assumptions)
    return Snapshot(items, assumptions)


def _read_dump(path: str) -> Iterable[Document]:
    """Return the objects in a file. Raise InputError for an empty file, a folder, or a source such as a Helm chart."""
    if Path(path).is_dir() or kind_marked_by(Path(path).name) is not OriginKind.FILE:
        raise InputError(
            "snapshot cannot read a folder, a Helm chart, a kustomization or Terraform. "
            "Pass files with the output of kubectl get, or use a live cluster",
            path,
        )
    content = read_typed_path(path)
    if is_blank(content):
        raise blank_input_error(STDIN_NAME if path == STDIN else path, content)
    return documents_in(content, path)


def _kind_namespace_and_name(item: dict[str, Any]) -> tuple[Any, ...]:
    return item["kind"], dig(item, "metadata", "namespace") or "", dig(item, "metadata", "name") or ""


def _list_header(result: Snapshot) -> dict[str, Any]:
    """Return every field of the List but `items`."""
    return {
        "apiVersion": "v1",
        "kind": "List",
        "version": JSON_VERSION,
        "assumptions": msgspec.to_builtins(result.assumptions),
    }


def snapshot_json(result: Snapshot) -> str:
    """Return the snapshot as JSON with one object on each line, so that `diff` can compare two snapshots."""
    open_header = json.dumps(_list_header(result)).removesuffix("}")
    lines = ",\n".join(json.dumps(item, separators=(",", ":")) for item in result.items)
    return f'{open_header}, "items": [\n{lines}\n]}}\n'


def snapshot_yaml(result: Snapshot) -> str:
    """Return the snapshot as YAML."""
    return to_yaml(_list_header(result) | {"items": result.items})
