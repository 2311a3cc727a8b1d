"""Bare lists of tolerations or taints, in YAML or JSON, and nodes as jq prints them."""

import json
import re
from collections.abc import Iterator
from textwrap import dedent
from typing import Any, NamedTuple

from msgspec import Struct

from taintwise.formats.documents import Document, dig
from taintwise.formats.pasted.objects import UNNAMED, line_of, pasted, pasted_node
from taintwise.formats.yaml_reader import SourceLines, YamlLocator, read_yaml
from taintwise.model.origins import FieldPath, Location, Locator

_YAML_START = re.compile(
    r"( *+)(?:(tolerations|taints|startupTaints): *+(?:\[.*)?$|- \{?(?:key|operator|effect|value|tolerationSeconds):)"
)
_JSON_START = re.compile(r'^[ \t]*+(?:"(tolerations|taints)": *+)?(?=[\[{"]|null$)', re.MULTILINE)
_ENTRY_FIELDS = frozenset({"key", "operator", "value", "effect"})
_NAME_KEYS = ("name", "node", "nodeName", "Name")
_TOLERATIONS_AT: FieldPath = ("spec", "template", "spec", "tolerations")
_MOST_FAILURES = 64


class _Fragment(NamedTuple):
    value: Any
    locator: Locator
    label: str = ""  # the key above it
    is_json: bool = False


class _Below(Struct, frozen=True):
    """Finds the fields of a made-up object in the list that it was made from."""

    list_locator: Locator
    list_path: FieldPath

    def locate(self, path: FieldPath) -> Location:
        is_inside = path[: len(self.list_path)] == self.list_path
        return self.list_locator.locate(path[len(self.list_path) :] if is_inside else ())


def objects_in_fragments(lines: list[str], file: str) -> Iterator[Document]:
    fragments = list(_json_fragments(lines, file))
    if not any(_is_entries(each.value) or _nodes_of(each.value) for each in fragments):
        fragments = list(_yaml_fragments(lines, file))
    text = "\n".join(lines).lower()
    about = [word for word in ("tolerations", "taints") if word in text]
    name, made = "", list[Document]()
    for value, locator, label, is_json in fragments:
        fallback = name or f"{UNNAMED}-{len(made) + 1}"
        if _is_entries(value) and _are_tolerations(value, label or (about[0] if len(about) == 1 else ""), is_json):
            made.append(_deployment(f"pasted-{len(made) + 1}" if made else "pasted", value, locator))
        elif _is_entries(value) or (value is None and any(_is_entries(each.value) for each in fragments)):
            made += [pasted_node(fallback, value, _Below(locator, ("spec", "taints")))] * (about != ["tolerations"])
        for node in _nodes_of(value):
            own = next(filter(None, (*(node.get(key) for key in _NAME_KEYS), dig(node, "metadata", "name"))), "")
            labels = node.get("labels") or dig(node, "metadata", "labels")
            taints = node.get("taints") or node.get("Taints") or dig(node, "spec", "taints")
            made.append(
                pasted_node(str(own or name or f"{UNNAMED}-{len(made) + 1}"), taints, _Below(locator, ("",)), labels)
            )
        name = value if isinstance(value, str) else ""
    yield from made


def _is_entries(value: Any) -> bool:
    is_list = isinstance(value, list) and bool(value)
    return is_list and all(
        isinstance(each, dict) and not _ENTRY_FIELDS.isdisjoint(each) and "name" not in each for each in value
    )


def _are_tolerations(entries: list[dict[str, Any]], label: str, is_json: bool) -> bool:
    """They can look alike. People write tolerations in YAML, and query taints as JSON."""
    if any("operator" in each or "tolerationSeconds" in each for each in entries) and label != "taints":
        return True
    return label == "tolerations" or not (label or is_json or any("timeAdded" in each for each in entries))


def _nodes_of(value: Any) -> list[dict[str, Any]]:
    """Objects that jq made of nodes, or their specs."""
    marks = ("taints", "Taints", "podCIDR", "providerID")
    found = (each for each in (value if isinstance(value, list) else [value]) if isinstance(each, dict))
    return [each for each in found if any(key in each or dig(each, "spec", key) for key in marks)]


def _deployment(name: str, tolerations: Any, locator: Locator) -> Document:
    template = {"spec": {"tolerations": tolerations, "containers": [{}]}}
    data = {"apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": name}, "spec": {"template": template}}
    return pasted(data, _Below(locator, _TOLERATIONS_AT))


def _json_fragments(lines: list[str], file: str) -> Iterator[_Fragment]:
    text, decoder = "\n".join(lines), json.JSONDecoder()
    position, number, counted, failures = 0, 1, 0, 0
    while failures < _MOST_FAILURES and (start := _JSON_START.search(text, position)):
        number, counted = number + text.count("\n", counted, start.start()), start.start()
        try:
            value, position = decoder.raw_decode(text, start.end())
        except ValueError:
            position, failures = start.end() + 1, failures + 1
            continue
        label = start[1] or ""
        if isinstance(value, dict) and "tolerations" in value:
            value, label = value["tolerations"], "tolerations"
        yield _Fragment(value, line_of(file, lines, number), label, is_json=True)


def _yaml_fragments(lines: list[str], file: str) -> Iterator[_Fragment]:
    at = 0
    while at < len(lines):
        start, first = _YAML_START.match(lines[at]), at
        at += 1
        if start is None:
            continue
        block = [lines[first]]
        while at < len(lines) and (line := _continuation(lines[at], start[1])) is not None:
            block.append(line)
            at += 1
        if start[2] == "startupTaints":  # part of a pool, and on no node for long
            continue
        value, _ = next(read_yaml(dedent("\n".join(block)), file, first + 1))
        value = dig(value, start[2]) if start[2] else value
        locator = YamlLocator(SourceLines(file, "\n".join(lines[first:at]), first + 1), value, first + 1)
        yield _Fragment(value, locator, start[2] or "")


def _continuation(line: str, margin: str) -> str | None:
    """A web page may have lost the indentation of an entry's later fields."""
    if not line.strip() or line.startswith((f"{margin} ", f"{margin}- ", f"{margin}#")):
        return line
    return f"  {line}" if line.removeprefix(margin).partition(":")[0] in (*_ENTRY_FIELDS, "tolerationSeconds") else None
