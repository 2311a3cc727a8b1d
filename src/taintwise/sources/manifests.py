"""Reads one file into an ObjectSet.

A file that the user named must parse. A file that a scan found is treated more gently: if it is not a manifest, it is
skipped, or reported as unread when it may define pods or nodes. A named file may also be pasted text, such as the
output of `kubectl describe`.

*Unread* means that the file could not be checked, and that the report lists the file with the cause.
"""

import re
from collections.abc import Iterable
from pathlib import Path

from msgspec.structs import replace

from taintwise.decode.misspelt_kinds import READ_KINDS, find_misspelling
from taintwise.decode.objects.contents import ObjectSet
from taintwise.decode.objects.templates import PodTemplateCache
from taintwise.decode.objects.workloads import OWNER_KINDS, is_patch
from taintwise.decode.placeholders import RENDER_IT, without_placeholders
from taintwise.decode.pools.kindless import as_node_definition
from taintwise.formats.boundary import Boundary, OutsideError
from taintwise.formats.buffers import Buffer
from taintwise.formats.describe import is_describe_output
from taintwise.formats.documents import Document
from taintwise.formats.files import STDIN, STDIN_NAME, TERRAFORM_SUFFIXES, is_file, read_typed_path
from taintwise.formats.streams import decode_file, documents_in
from taintwise.formats.templated import has_placeholder, is_templated_at, is_ytt_template, with_plain_placeholders
from taintwise.formats.text import decode_leniently, is_blank
from taintwise.model.errors import InputError
from taintwise.model.origins import Location, OriginKind
from taintwise.model.unread import Unread, UnreadError, UnreadKind, empty_input
from taintwise.sources import foreign
from taintwise.sources.scan import Source
from taintwise.sources.scripts import is_script, unread_script
from taintwise.terraform import plan_documents

_SNIFFED_BYTES = 2**22
_DESCRIBE_SNIFFED_BYTES = 2**18
_MAX_PASTE_BYTES = 2**22
_OTHER_YAML_KEY = re.compile(r"^(?!tolerations:|taints:)[a-z][\w-]*:", re.MULTILINE)
_NAMED_FOR_NODES = re.compile(r"node|pool|cluster|infra|terraform", re.IGNORECASE)
_SCHEDULING_KINDS = OWNER_KINDS | {("", "Pod"), ("", "Node"), ("policy", "PodDisruptionBudget")}


def read_source(source: Source, templates: PodTemplateCache, boundary: Boundary) -> ObjectSet | None:
    """Return a file's objects, or None if the file has nothing to check. Raise UnreadError for an unread file."""
    name, kind = (STDIN_NAME, OriginKind.STDIN) if source.path == STDIN else (source.path, OriginKind.FILE)
    buffer = read_typed_path(source.path) if source.is_named else _read_found(Path(source.path), boundary)
    if source.is_named and is_blank(buffer):
        # A pasted log line looks like one of kubectl's warnings, and may still describe a pod.
        if _may_be_paste(source, buffer) and (pasted := _read_paste(buffer, name, templates)):
            return pasted
        raise blank_input_error(name, buffer)
    if (source.is_named or source.is_plain_text) and is_describe_output(leading_text(buffer, _DESCRIBE_SNIFFED_BYTES)):
        return _read_paste(buffer, name, templates)
    if source.is_plain_text:
        return None
    if not source.is_named and is_script(name):
        return _skip_or_raise(unread_script(name, leading_text(buffer)))
    if not source.is_named and (project := foreign.unread_project(name)):
        return _skip_or_raise(project)
    if not source.is_named and name.endswith(foreign.PROGRAM_SUFFIXES):
        return _skip_or_raise(foreign.unread_program(name, leading_text(buffer)))
    if not source.is_named and is_ytt_template(buffer[:_SNIFFED_BYTES]):
        return _skip_or_raise(foreign.unread_template(name, leading_text(buffer)))
    if not source.is_named and foreign.is_encrypted(buffer[:32]):
        return _skip_or_raise(foreign.unread_encrypted(name))
    return _read_objects(source, buffer, name, kind, templates)


def blank_input_error(name: str, buffer: Buffer) -> UnreadError:
    """Return the error for a named input that is empty, or that has only log lines and warnings."""
    error = empty_input(name)
    if not leading_text(buffer).replace("\ufeff", "").strip():
        return error
    # A failed kubectl and a pasted log look the same, so the hint covers both.
    cause = "this input has only log lines or warnings, and taintwise does not recognise any of them"
    hint = (
        "If a command produced this input, the command's real output was empty, so check that the command succeeded. "
        "To diagnose a pod, pass the output of kubectl get nodes,pods -A -o yaml."
    )
    return UnreadError(replace(error.unread, cause=cause, hint=hint))


def _read_found(path: Path, boundary: Boundary) -> Buffer:
    """Read a file that a scan found. Raise UnreadError if it is outside the boundary, or is not a regular file."""
    # The name is all that is known of a file that cannot be read.
    may_define_nodes = path.name.endswith(TERRAFORM_SUFFIXES) or _NAMED_FOR_NODES.search(path.name) is not None
    if not boundary.holds(path):
        raise UnreadError(replace(OutsideError(path).unread, may_define_nodes=may_define_nodes))
    if not is_file(path):
        unread = Unread(
            kind=UnreadKind.FILE,
            location=Location(str(path)),
            cause="the path is a broken link, a named pipe or a device, and not a regular file",
            hint="Replace the path with a regular file, or leave the path out with --exclude.",
            may_define_nodes=may_define_nodes,
        )
        raise UnreadError(unread)
    return boundary.read(path)


def _read_objects(
    source: Source, buffer: Buffer, name: str, kind: OriginKind, templates: PodTemplateCache
) -> ObjectSet | None:
    """Read a file as YAML or JSON. If that gives no object, try it as pasted text or as another tool's file."""
    is_template = name.endswith(foreign.TEMPLATE_SUFFIXES)
    try:
        contents = _read_manifest(buffer, name, kind, templates, strict=source.is_named)
    except InputError as error:
        if _may_be_paste(source, buffer) and (pasted := _read_paste(buffer, name, templates)):
            return pasted
        if source.is_named or (not is_template and foreign.looks_like_manifest(leading_text(buffer))):
            if isinstance(error, UnreadError) and not source.is_named:
                return _skip_or_raise(foreign.unread_template(name, leading_text(buffer), error.line))
            raise
        contents = None
    if contents and len(contents.unread) == 1 and contents == ObjectSet(unread=contents.unread):
        raise UnreadError(contents.unread[0])
    if contents is None and _may_be_paste(source, buffer):  # the YAML reader skips log lines as kubectl warnings
        return _read_paste(buffer, name, templates)
    if contents is not None or source.is_named:
        return contents
    text = leading_text(buffer)
    unread = foreign.unread_template(name, text) if is_template else foreign.unread_data(name, text)
    # A CI workflow, an Ansible playbook or a cloud-init template holds shell commands too.
    return _skip_or_raise(unread or unread_script(name, text))


def _skip_or_raise(unread: Unread | None) -> ObjectSet | None:
    """Raise UnreadError if there is an entry to report. Otherwise return None, which skips the file."""
    if unread:
        raise UnreadError(unread)
    return None


def _read_manifest(
    buffer: Buffer, name: str, kind: OriginKind, templates: PodTemplateCache, strict: bool
) -> ObjectSet | None:
    """Parse a manifest. If template syntax breaks the YAML, parse again with placeholders in its place.

    For `strict`, see `decode_documents`.
    """
    try:
        return gather_templated(documents_in(buffer, name, kind), templates, strict)
    except InputError as error:
        if error.excerpt or isinstance(error, UnreadError) or not is_templated_at(leading_text(buffer), error.line):
            raise
    text = decode_file(buffer, name)
    try:
        documents = list(documents_in(with_plain_placeholders(text).encode(), name, OriginKind.TEMPLATE))
    except InputError as error:
        raise unrendered_template_error(error) if is_templated_at(text, error.line) else error from None
    if not any(document.kind for document in documents):  # a directive made one long string of it
        raise unrendered_template_error(InputError("", name))
    return gather_templated(documents, templates, strict)


def gather_templated(
    documents: Iterable[Document], templates: PodTemplateCache, strict: bool = True
) -> ObjectSet | None:
    """Decode documents into an ObjectSet, or return None if they hold no Kubernetes object.

    Unlike `decode_documents`, raise UnreadError for a fault on a line with a placeholder such as `${NAME}`, so that the
    file is reported as an unrendered template.
    """
    try:
        return decode_documents(documents, templates, strict)
    except InputError as error:
        raise unrendered_template_error(error) if has_placeholder(error.excerpt) else error from None


def unrendered_template_error(error: InputError) -> UnreadError:
    """Return an error that reports the place of `error` as an unrendered template."""
    location = Location(error.file, error.line)
    cause = "this is an unrendered template"
    return UnreadError(Unread(kind=UnreadKind.TEMPLATE, location=location, cause=cause, hint=RENDER_IT))


def _read_paste(buffer: Buffer, name: str, templates: PodTemplateCache) -> ObjectSet | None:
    """Read pasted text, such as `kubectl describe` output. Return None if no part of it is in a known form."""
    from taintwise.formats.pasted.reader import read_paste

    paste = read_paste(decode_file(buffer, name), name)
    contents = decode_documents(paste.documents, templates)
    if not paste.is_recognised and not is_describe_output(leading_text(buffer, _DESCRIBE_SNIFFED_BYTES)):
        return None
    return ObjectSet.joined([contents or ObjectSet(), ObjectSet(assumptions=paste.assumptions, unread=paste.unread)])


def _may_be_paste(source: Source, buffer: Buffer) -> bool:
    """Return whether a file that the user named could be pasted text, and not a broken manifest or Helm values."""
    if not source.is_named or len(buffer) > _MAX_PASTE_BYTES:
        return False
    head = leading_text(buffer)
    if source.path.lower().endswith((".yaml", ".yml")) and _OTHER_YAML_KEY.search(head):
        return False
    return head.startswith("```") or "\n```" in head or not foreign.looks_like_manifest(head)


def leading_text(buffer: Buffer, size: int = _SNIFFED_BYTES) -> str:
    """Return the start of a file as text, for guessing the file's format."""
    return decode_leniently(buffer[:size])


def decode_documents(
    documents: Iterable[Document], templates: PodTemplateCache, strict: bool = True
) -> ObjectSet | None:
    """Decode documents into an ObjectSet, or return None if they hold no Kubernetes object.

    Unless `strict` is set, a fragment such as a Kustomize patch does not count as an object.
    """
    contents, has_objects = ObjectSet(), False
    stray: Document | None = None
    for written in documents:
        document = as_node_definition(written) or written
        if not (document.kind and document.api_version):
            if (planned := plan_documents(document)) is not None:
                contents.others += planned
                has_objects = True
                continue
            if document.kind in READ_KINDS and (strict or "spec" in document.data):
                raise document.error(f"this {document.kind} has no apiVersion")
            stray = stray or document
            continue
        if misspelt := find_misspelling(document.api_version, document.kind):
            field, message = misspelt
            raise document.error(message, (field,))
        if not _add(contents, document, templates, strict):
            continue
        has_objects = True
    if stray is not None:
        _refuse_stray(stray, strict and not has_objects)
    return contents if has_objects else None


def _add(contents: ObjectSet, document: Document, templates: PodTemplateCache, strict: bool) -> bool:
    """Add one object to `contents`. Return False, and add nothing, if the object is only a patch."""
    if (document.group, document.kind) not in _SCHEDULING_KINDS or document.has_uid:
        contents.add(document, templates)
        return True
    resolved = without_placeholders(document)
    declared = len(contents.declared)
    if resolved.document:
        contents.add(resolved.document, templates)
    added = contents.declared[declared:]
    if added and not (strict or added[0].created) and is_patch(document, added[0].workload):
        contents.declared.pop()
        return False
    contents.unread += resolved.unread
    contents.assumptions += resolved.assumptions
    return True


def _refuse_stray(document: Document, is_alone: bool) -> None:
    """Raise InputError for a document without apiVersion or kind, if the document looks like a broken object.

    With `is_alone`, which says that the input has no real object, always raise InputError.
    """
    if document.api_version and isinstance(document.data, dict) and {"metadata", "spec"} <= document.data.keys():
        raise document.error("this object has no kind")
    if document.api_version and isinstance(document.data, dict) and "items" in document.data:
        raise document.error("this list has no kind. kubectl prints the kind last, so the file may have been cut short")
    if is_alone and isinstance(document.data, str) and document.data.startswith(("NAME ", "NAMESPACE ")):
        raise document.error("this is kubectl's table, which shows no taints or tolerations; add -o yaml or -o json")
    if is_alone:
        raise document.error("not a Kubernetes object: it has no apiVersion and kind")
