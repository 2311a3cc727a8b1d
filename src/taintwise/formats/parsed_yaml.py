"""Stores parsed YAML as JSON, which is many times faster to read again than the YAML text.

The JSON has each object's data and first line. It does not have the lines of the fields, which few reports need. So the
YAML text is parsed again when the line of a field is asked for.
"""

from collections.abc import Callable, Iterator, Sequence
from functools import cache
from typing import Any

import msgspec

from taintwise.formats.documents import Document, dig
from taintwise.formats.yaml_documents import yaml_documents
from taintwise.formats.yaml_reader import RepeatedKey, YamlMap
from taintwise.formats.yaml_scalars import as_text
from taintwise.model.origins import FieldPath, Location, Origin, OriginKind


class _MappingDetails(msgspec.Struct, array_like=True):
    """What a report may say about one YAML mapping, and plain JSON would lose."""

    path: FieldPath  # of the mapping in its object
    spellings: dict[str, str]  # such as `yes` for true, or `010` for 8
    repeated_keys: tuple[RepeatedKey, ...]


class _StoredObject(msgspec.Struct, array_like=True):
    """One Document in the JSON. `line`, `document` and `path` are the fields of the Document's Origin."""

    api_version: str
    kind: str
    line: int
    document: int
    path: FieldPath
    data: Any
    details: list[_MappingDetails]


class _LateLocator(msgspec.Struct, eq=False):
    """Finds the line of a field by parsing the YAML text. `position` is the object's position among all objects."""

    parse: Callable[[], list[Document]]
    position: int

    def locate(self, path: FieldPath) -> Location:
        return self.parse()[self.position].origin.locate(path)


def documents_as_json(documents: Sequence[Document]) -> str:
    """Return the result of `yaml_documents` as JSON."""
    stored = []
    for document in documents:
        origin, data = document.origin, document.data
        details = list(_details_in(data, ()))
        stored.append(
            _StoredObject(document.api_version, document.kind, origin.line, origin.document, origin.path, data, details)
        )
    return msgspec.json.encode(stored).decode()


def documents_from_json(json: str, text: str, file: str) -> list[Document]:
    """Return the same objects as `yaml_documents(text, file)`, from the JSON that `documents_as_json` made of them."""
    parse = cache(lambda: list(yaml_documents(text, file)))
    documents = []
    for position, stored in enumerate(msgspec.json.decode(json, type=list[_StoredObject])):
        origin = Origin(OriginKind.FILE, file, stored.line, stored.document, stored.path, _LateLocator(parse, position))
        documents.append(Document(stored.api_version, stored.kind, origin, None, _data_with_details(stored)))
    return documents


def _details_in(data: object, path: FieldPath) -> Iterator[_MappingDetails]:
    """Yield the details of each mapping that has a repeated key, or a value that JSON spells differently."""
    if isinstance(data, YamlMap):
        spellings = {key: text for key, text in (data.spellings or {}).items() if text != as_text(data[key])}
        if spellings or data.repeated_keys:
            yield _MappingDetails(path, spellings, data.repeated_keys)
    if isinstance(data, dict | list):
        for step, value in data.items() if isinstance(data, dict) else enumerate(data):
            if not isinstance(value, str):
                yield from _details_in(value, (*path, step))


def _data_with_details(stored: _StoredObject) -> Any:
    """Return the object's data, in which each mapping that has details is a YamlMap again."""
    data = stored.data
    for details in stored.details:
        mapping = YamlMap()
        mapping.update(dig(data, *details.path))
        mapping.spellings, mapping.repeated_keys = details.spellings, details.repeated_keys
        if details.path:
            dig(data, *details.path[:-1])[details.path[-1]] = mapping
        else:
            data = mapping
    return data
