"""Turns YAML text into Documents, with one Document for each item of a List."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import Any

from taintwise.formats.documents import Document
from taintwise.formats.remembered import remembered
from taintwise.formats.text import without_chatter, without_inner_marks
from taintwise.formats.yaml_reader import SourceLines, YamlList, YamlLocator, read_yaml
from taintwise.model.errors import InputError
from taintwise.model.origins import FieldPath, Origin, OriginKind

_MOST_REMEMBERED_CHARACTERS = 2**18


def yaml_documents(text: str, file: str, kind: OriginKind = OriginKind.FILE) -> Iterator[Document]:
    """Yield every object in the text. A List gives its items, and empty documents are left out."""
    lines = SourceLines(file, text)
    for index, (value, line) in enumerate(_values_in(text, file)):
        yield from flattened(YamlLocator(lines, value, line), kind, index, ())


def _values_in(text: str, file: str) -> Iterable[tuple[Any, int]]:
    """Return each YAML document's value and first line. While the inputs are loaded, a short text is parsed once."""
    text = without_chatter(without_inner_marks(text))
    if len(text) <= _MOST_REMEMBERED_CHARACTERS:
        # Broken text is read again below, which gives the documents before the fault and names the file in the error.
        with suppress(InputError):
            return _all_values_in(text)
    return read_yaml(text, file)


@remembered
def _all_values_in(text: str) -> list[tuple[Any, int]]:
    return list(read_yaml(text, ""))


def flattened(locator: YamlLocator, kind: OriginKind, index: int, path: FieldPath) -> Iterator[Document]:
    """Yield the locator's value as a Document, or yield its items if the value is a List.

    `index` is the position of the YAML document in the file, and `path` is the value's path in that document.
    """
    value = locator.value
    document = Document.of_data(value, Origin(kind, locator.source.file, locator.line, index, path, locator))
    if isinstance(value, dict) and "items" in value and document.kind.endswith("List"):
        items = YamlList() if value["items"] is None else value["items"]
        if not isinstance(items, YamlList):
            raise document.error("items: expected a list", ("items",))
        for position, (item, line) in enumerate(zip(items, items.lines, strict=True)):
            for inner in flattened(YamlLocator(locator.source, item, line), kind, index, (*path, "items", position)):
                yield inner.as_item_of(document.api_version, document.kind)
    elif value is not None:
        yield document
