"""Reads one source. A file that the user named must parse; in a folder, what is not a manifest is passed over."""

from collections.abc import Iterable

from taintwise.inputs.discovery import Source
from taintwise.inputs.files import STDIN, STDIN_NAME, read_buffer
from taintwise.inputs.formats.documents import Document
from taintwise.inputs.formats.json_reader import Buffer
from taintwise.inputs.formats.streams import documents_in
from taintwise.inputs.formats.text import encoding_of
from taintwise.inputs.objects.contents import Contents
from taintwise.inputs.objects.templates import Templates
from taintwise.inputs.objects.workloads import OWNER_KINDS, is_patch
from taintwise.inputs.unrendered import is_due_to_templating, is_ytt_template, looks_like_manifest, refuse_placeholders
from taintwise.model.errors import InputError
from taintwise.model.origins import OriginKind

_SNIFFED_BYTES = 2**22
_READ_KINDS = frozenset({"Pod", "Node", "PodDisruptionBudget"} | {kind for _, kind in OWNER_KINDS})


def read_source(source: Source, templates: Templates) -> Contents | None:
    """None if it is passed over."""
    name, kind = (STDIN_NAME, OriginKind.STDIN) if source.path == STDIN else (source.path, OriginKind.FILE)
    buffer = read_buffer(source.path)
    if not source.is_named and is_ytt_template(buffer[:_SNIFFED_BYTES]):
        return None
    try:
        return gather(documents_in(buffer, name, kind), templates, strict=source.is_named)
    except InputError as error:
        head = _head(buffer)
        is_template = is_due_to_templating(error, head)
        if not source.is_named and (is_template or not looks_like_manifest(head)):
            return None
        if is_template:
            raise InputError("this is an unrendered template; render it first", error.file, error.line) from None
        raise


def _head(buffer: Buffer) -> str:
    return buffer[:_SNIFFED_BYTES].decode(encoding_of(buffer[:4]), "replace")


def gather(documents: Iterable[Document], templates: Templates, strict: bool = True) -> Contents | None:
    """None if there is no Kubernetes object. Unless `strict`, fragments of objects do not count as such."""
    contents, found = Contents(), False
    stray: Document | None = None
    for document in documents:
        if not (document.kind and document.api_version):
            if document.kind in _READ_KINDS and (strict or "spec" in document.data):
                raise document.error(f"this {document.kind} has no apiVersion")
            stray = stray or document
            continue
        declared = len(contents.declared)
        contents.add(document, templates)
        if len(contents.declared) > declared and not contents.declared[-1].created:
            refuse_placeholders(document, contents.declared[-1].workload)
            if not strict and is_patch(document, contents.declared[-1].workload):
                contents.declared.pop()
                continue
        found = True
    if stray is not None:
        _refuse_stray(stray, strict and not found)
    return contents if found else None


def _refuse_stray(document: Document, is_alone: bool) -> None:
    if document.api_version and isinstance(document.data, dict) and {"metadata", "spec"} <= document.data.keys():
        raise document.error("this object has no kind")
    if is_alone:
        raise document.error("not a Kubernetes object: it has no apiVersion and kind")
