"""Read Policy documents and merge them into one Policy.

Each document is decoded alone first, so that an error can name the file and line. The merged Policy is then validated
as a whole. The configuration of another tool, such as descheduler, is first converted to a Policy by `importers`.
"""

import re
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import msgspec
from msgspec import Struct, inspect

from taintwise.formats.boundary import Boundary, OutsideError
from taintwise.formats.buffers import Buffer
from taintwise.formats.documents import Document, dig, explain_validation_error
from taintwise.formats.files import read_typed_path
from taintwise.formats.streams import documents_in
from taintwise.formats.yaml_scalars import as_text
from taintwise.model.errors import InputError, did_you_mean
from taintwise.model.frozen import EMPTY
from taintwise.model.origins import FieldPath, FieldRef, format_field_path
from taintwise.model.policy import POLICY_GROUP, POLICY_VERSION, Policy
from taintwise.model.selectors import Selector
from taintwise.model.units import Duration, IntOrPercent
from taintwise.policy.validation import policy_problems

DEFAULT_POLICY_FILE = "taintwise.yaml"
_ENVELOPE = ("apiVersion", "kind", "metadata", "$schema", "status")
_TEXT_TYPES = (Duration, Selector, IntOrPercent)


class LoadedPolicy(Struct, frozen=True):
    """A merged Policy, with the source of each part and the warnings from loading."""

    policy: Policy = Policy()
    places: Mapping[FieldPath, FieldRef] = EMPTY  # where each section or list entry, such as ("gates", 0), is written
    warnings: tuple[str, ...] = ()

    def error(self, cause: str, path: FieldPath) -> InputError:
        """Return an error that points at the file and line of the merged Policy's field at `path`."""
        entry = path[:2] if path[:2] in self.places else path[:1]
        place = self.places[entry].below(*path[len(entry) :])
        location = place.origin.locate(place.path)
        return InputError(f"{format_field_path(place.path)}: {cause}", location.file, location.line)


def is_policy(document: Document) -> bool:
    """Decide whether the document is in taintwise's API group. The kind and version are checked later."""
    return document.group == POLICY_GROUP


def policy_documents(file: str | Path, boundary: Boundary | None = None) -> list[Document]:
    """Return the documents in a policy file. Raises InputError if the file is unreadable or empty.

    `boundary` limits the folders that taintwise is allowed to read. Pass None for a file that the user named.
    """
    path = Path(file)
    if boundary is not None:
        return _documents_in(boundary.read(path), file)
    if not path.is_symlink() or Boundary.around(path.parent).holds(path):
        return _documents_in(read_typed_path(str(file)), file)
    # A pull request can replace the named file with a link to a secret, which an error message must not quote.
    try:
        documents = _documents_in(read_typed_path(str(file)), file)
        merge_policies(documents)
    except InputError:
        cause = f"{OutsideError(path).unread.cause}, and its target is not a valid policy"
        raise InputError(f"{cause}. To see the error, pass the link's target as the policy file", str(file)) from None
    return documents


def _documents_in(buffer: Buffer, file: str | Path) -> list[Document]:
    """Parse a policy file. Objects that only accompany another tool's configuration, such as RBAC, are dropped."""
    documents = list(documents_in(buffer, str(file)))
    if not documents:
        raise InputError("the policy file is empty", str(file))
    if all(map(is_policy, documents)):
        return documents
    # Imported here, because most runs read only taintwise's own format.
    from taintwise.policy.importers import without_supporting_objects

    return without_supporting_objects(documents)


def load_policy(files: Iterable[str | Path]) -> LoadedPolicy:
    """Read the policy files that the user named, and merge them in order."""
    documents = []
    for file in files:
        documents += policy_documents(file)
    return merge_policies(documents)


def merge_policies(documents: Sequence[Document]) -> LoadedPolicy:
    """Merge documents into one validated Policy. Raise an `InputError` for the first problem.

    Top-level lists, such as `gates`, are concatenated. In a section such as `limits`, a later value replaces an earlier
    one.
    """
    merged: dict[str, Any] = {}
    places: dict[FieldPath, FieldRef] = {}
    warnings: list[str] = []
    for written in documents:
        document = _as_policy_document(written, warnings)
        sections = {key: value for key, value in document.data.items() if key not in _ENVELOPE and value is not None}
        _check_types(sections, document)
        if dig(merged, "evict", "profiles") and dig(sections, "evict", "profiles"):
            warnings.append(
                f"{document.origin.file}: the evict profiles in this file replace the profiles in "
                f"{places['evict',].origin.file}"
            )
        for key, value in sections.items():
            if isinstance(value, list):
                earlier = merged.setdefault(key, [])
                for position in range(len(value)):
                    places[key, len(earlier) + position] = document.place(key, position)
                earlier += value
            else:
                if isinstance(value, dict):
                    if key == "cluster" and "pools" in value:
                        # The pools are often in a file of their own, which `snapshot --pools` wrote.
                        places[key, "pools"] = document.place(key, "pools")
                    value = merged.get(key, {}) | value
                merged[key] = value
                places[key,] = document.place(key)
    loaded = LoadedPolicy(msgspec.convert(merged, Policy, dec_hook=_parse_text_type), places, tuple(warnings))
    for path, problem in policy_problems(loaded.policy):
        raise loaded.error(problem, path)
    return loaded


def policy_manifest(policy: Policy) -> dict[str, Any]:
    """Return the Policy as a document that loads to the same Policy. Default values are left out."""
    return {"apiVersion": POLICY_VERSION, "kind": "Policy", **msgspec.to_builtins(policy, enc_hook=str)}


def _as_policy_document(document: Document, warnings: list[str]) -> Document:
    """Return the document as a Policy document, converted from another tool's format if necessary.

    The conversion appends to `warnings`. Raises InputError if the format or the version is not supported.
    """
    if not is_policy(document):
        from taintwise.policy.importers import convert

        converted = convert(document, warnings)
        if converted is None:
            raise document.error(
                f"this document is not a policy. A policy needs apiVersion: {POLICY_VERSION} and kind: Policy"
            )
        native = Document.of_data({"apiVersion": POLICY_VERSION, "kind": "Policy", **converted}, document.origin)
        try:
            merge_policies([native])
        except InputError as error:  # the error names Policy keys, which the user's file does not have
            raise document.error(f"this configuration converts to an invalid Policy: {error.cause}") from None
        return native
    if (document.api_version, document.kind) != (POLICY_VERSION, "Policy"):
        cause = f"this version of taintwise reads only apiVersion: {POLICY_VERSION} with kind: Policy"
        raise document.error(cause, ("kind" if document.api_version == POLICY_VERSION else "apiVersion",))
    return document


def _parse_text_type(wanted: type, value: object) -> object:
    """Parse a duration, a selector or a limit for msgspec, which expects a ValueError for an invalid value."""
    assert issubclass(wanted, _TEXT_TYPES)
    if wanted is Selector and (value is None or (isinstance(value, dict) and None in value.values())):
        raise ValueError("a value is missing. Add the value, or remove the key")
    if wanted is Selector and isinstance(value, dict):
        value = ",".join(f"{key}={as_text(label)}" for key, label in value.items())
    try:
        if wanted is IntOrPercent:
            return IntOrPercent.parse_limit(as_text(value))
        return wanted.parse(as_text(value))
    except InputError as error:
        raise ValueError(error.cause) from None


def _check_types(sections: dict[str, Any], document: Document) -> None:
    """Decode one document's sections, and raise an error with the line and a suggestion if that fails."""
    try:
        msgspec.convert(sections, Policy, dec_hook=_parse_text_type)
    except msgspec.ValidationError as error:
        cause, path = explain_validation_error(error, sections)
        expected = _type_at(path)
        if (unknown := re.fullmatch("object contains unknown field (.*)", cause, re.DOTALL)) and expected:
            keys = [field.encode_name for field in getattr(expected, "fields", ())]
            suggestion = did_you_mean(unknown[1], keys, count=1) or f"; the valid keys here are {', '.join(keys)}"
            cause, path = f"unknown key{suggestion}", (*path, unknown[1])
        elif choices := _allowed_values(expected):
            cause = f"{cause.replace('invalid enum value', 'unknown value')}; use one of {', '.join(choices)}"
        cause = cause.replace("object missing required field", "needs the key")
        raise document.error(f"{format_field_path(path)}: {cause}", path) from None


def _allowed_values(expected: inspect.Type | None) -> list[str]:
    """Return the values of a Literal or an Enum type, or an empty list for any other type."""
    if isinstance(expected, inspect.LiteralType):
        return [str(value) for value in expected.values]
    if isinstance(expected, inspect.EnumType):
        return [str(member.value) for member in expected.cls]
    return []


def _type_at(path: FieldPath) -> inspect.Type | None:
    """Return the type that the Policy expects at `path`, or None if the Policy has no such field."""
    current: Any = inspect.type_info(Policy)
    for step in path:
        if isinstance(step, int):
            current = getattr(current, "item_type", None)
        else:
            field_types = {field.encode_name: field.type for field in getattr(current, "fields", ())}
            current = field_types.get(step)
        if isinstance(current, inspect.Metadata):  # a type with a description
            current = current.type
        if isinstance(current, inspect.UnionType):
            current = current.types[0]
    return current if isinstance(current, inspect.Type) else None
