"""The objects in a YAML text, with Lists flattened."""

from collections.abc import Iterator

from taintwise.formats.documents import Document
from taintwise.formats.text import without_chatter, without_inner_marks
from taintwise.formats.yaml_reader import SourceLines, YamlList, YamlLocator, read_yaml
from taintwise.model.origins import FieldPath, Origin, OriginKind


def yaml_documents(text: str, file: str, kind: OriginKind = OriginKind.FILE) -> Iterator[Document]:
    lines = SourceLines(file, text)
    for index, (value, line) in enumerate(read_yaml(without_chatter(without_inner_marks(text)), file)):
        yield from flattened(YamlLocator(lines, value, line), kind, index, ())


def flattened(found: YamlLocator, kind: OriginKind, index: int, path: FieldPath) -> Iterator[Document]:
    """`found` is at this path in the file's document of this index."""
    value = found.value
    document = Document.of_data(value, Origin(kind, found.source.file, found.line, index, path, found))
    if isinstance(value, dict) and "items" in value and document.kind.endswith("List"):
        items = YamlList() if value["items"] is None else value["items"]
        if not isinstance(items, YamlList):
            raise document.error("items: expected a list", ("items",))
        for position, (item, line) in enumerate(zip(items, items.lines, strict=True)):
            for inner in flattened(YamlLocator(found.source, item, line), kind, index, (*path, "items", position)):
                yield inner.as_item_of(document.api_version, document.kind)
    elif value is not None:
        yield document
