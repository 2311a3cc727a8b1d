"""Merges Helm values as helm does, and remembers which line set each value."""

import json
import re
from collections.abc import Callable, Sequence
from functools import cached_property
from itertools import takewhile
from pathlib import Path
from typing import Any, Literal

from msgspec import Struct

from taintwise.formats.boundary import Boundary
from taintwise.formats.documents import Document, dig
from taintwise.formats.remembered import remembered
from taintwise.model.errors import InputError
from taintwise.model.origins import FieldPath, FieldRef, Location
from taintwise.sources.repository import file_documents

Flag = Literal["set", "set-string", "set-literal", "set-json"]
KeySearch = Callable[[object], list[FieldPath]]  # returns the paths of the keys that it looks for in some values

_KEY_STEP = re.compile(r"((?:\\.|[^.\[\\])+)|\[([0-9]{1,3})\]")
_ASSIGNMENT = re.compile(r"((?:\\.|[^=\\])*)=(\{(?:\\.|[^}\\])*\}|(?:\\.|[^,\\])*),?", re.DOTALL)


def values_file(file: Path, boundary: Boundary) -> list[Document]:
    """Return the documents of a values file."""
    return list(file_documents(file, boundary))


class SetValue(Struct, frozen=True):
    """One `--set KEY=VALUE`. The key and the value are escaped as on helm's command line."""

    key: str
    value: str
    place: FieldRef | None = None  # None if it comes from taintwise's command line
    flag: Flag = "set"

    @classmethod
    def all_in(cls, text: str) -> list["SetValue"]:
        """Parse the argument of one --set, such as `a=1,b={x,y}`."""
        assignments = [cls(key, value) for key, value in _ASSIGNMENT.findall(text)]
        if _ASSIGNMENT.sub("", text):
            raise InputError(f"--set {text}: write KEY=VALUE")
        return assignments

    @property
    def path(self) -> FieldPath:
        """Return the key as a path: `web.tolerations[0]` gives `("web", "tolerations", 0)`."""
        return _key_path(self.key)

    @property
    def typed(self) -> Any:
        """Return the value with the type that helm gives it. With --set, for example, `true` becomes a boolean."""
        if self.flag == "set-literal":
            return self.value
        if self.flag == "set-json":
            return json.loads(self.value)
        if self.value.startswith("{") and self.value.endswith("}"):
            return [self._scalar(item) for item in re.split(r"(?<!\\),", self.value[1:-1])]
        return self._scalar(self.value)

    def _scalar(self, text: str) -> Any:
        """Convert one value as helm does. Only --set recognises integers, booleans and null."""
        if self.flag == "set" and re.fullmatch("0|[-+]?[1-9][0-9]{0,17}", text):
            return int(text)
        words = {"true": True, "false": False, "null": None} if self.flag == "set" else {}
        return words.get(text.lower(), _unescaped(text))


@remembered
def _key_path(key: str) -> FieldPath:
    return tuple(_unescaped(name) if name else int(index) for name, index in _KEY_STEP.findall(key))


def _unescaped(text: str) -> str:
    return re.sub(r"\\(.)", r"\1", text, flags=re.DOTALL) if "\\" in text else text


class Values:
    """The values of a release: *layers*, such as values files, and *assignments*, such as --set.

    A later layer overrides an earlier layer, and an assignment overrides every layer.
    """

    def __init__(self, layers: Sequence[Document] = (), assignments: Sequence[SetValue] = ()) -> None:
        self.layers = [layer for layer in layers if layer.data is not None]
        self.assignments = list(assignments)
        for layer in self.layers:
            if not isinstance(layer.data, dict):
                raise layer.error("Helm values must be a mapping")

    @cached_property
    def merged(self) -> dict[str, Any]:
        """Return the values that the chart receives, without the chart's defaults."""
        values: dict[str, Any] = {}
        for layer in self.layers:
            values = merge(values, layer.data)
        for assignment in self.assignments:
            values = with_value(values, assignment.path, assignment.typed)
        return values

    def find_keys(self, search: KeySearch) -> list[FieldPath]:
        """Return the keys that `search` finds in these values, and that are set in `merged`.

        Each layer is searched by itself, and only once for all the releases that share the layer.
        """
        keys: list[FieldPath] = []
        for layer in self.layers:
            keys += _keys_in_layer(search, layer)
        for assignment in self.assignments:
            keys += _keys_in_assignment(search, assignment.key, assignment.value, assignment.flag)
        # A later layer may have removed a key, or replaced the mapping that held the key.
        return [key for key in dict.fromkeys(keys) if dig(self.merged, *key) is not None]

    def locate(self, path: FieldPath) -> Location:
        """Return the line that set the value at this path, or an empty location if no file did."""
        place = self._place_of(path)
        return place.origin.locate(place.path) if place else Location()

    def _place_of(self, path: FieldPath) -> FieldRef | None:
        """Return where the effective value, or else its nearest parent, is set.

        Return None if nothing sets the value, or if the value comes from --set on taintwise's command line.
        """
        for depth in range(len(path), 0, -1):
            wanted = path[:depth]
            if exact := [
                assignment for assignment in self.assignments if assignment.path == wanted[: len(assignment.path)]
            ]:
                return exact[-1].place
            # A list is replaced whole, so an entry is looked for only in the layer that gave the list.
            whole = _up_to_list(wanted)
            layers = [layer for layer in self.layers if dig(layer.data, *whole) is not None]
            if layers and dig(layers[-1].data, *wanted) is not None:
                return layers[-1].place(*wanted)
            if inside := [assignment for assignment in self.assignments if assignment.path[:depth] == wanted]:
                return inside[0].place
        return None

    def overridden(self, overrides: dict[FieldPath, Any]) -> "Values":
        """Return these values with some keys replaced.

        helm replaces a list as a whole, so the added layer repeats the whole list around a changed entry.
        """
        if not overrides:
            return self
        changed = self.merged
        for path, value in overrides.items():
            changed = with_value(changed, path, value)
        keys = list(map(_up_to_list, overrides))
        layer: dict[str, Any] = {}
        for key in keys:
            layer = with_value(layer, key, dig(changed, *key))
        # An assignment would override the new layer, so assignments to these keys are dropped.
        kept = []
        for assignment in self.assignments:
            if not any(assignment.path[: len(key)] == key for key in keys):
                kept.append(assignment)
        return Values([*self.layers, Document.of_data(layer)], kept)


@remembered
def _keys_in_layer(search: KeySearch, layer: Document) -> list[FieldPath]:
    return search(layer.data)


@remembered
def _keys_in_assignment(search: KeySearch, key: str, value: str, flag: Flag) -> list[FieldPath]:
    assignment = SetValue(key, value, flag=flag)
    return search(with_value({}, assignment.path, assignment.typed))


def _up_to_list(path: FieldPath) -> FieldPath:
    """Return the path up to its first list index."""
    return tuple(takewhile(lambda step: isinstance(step, str), path))


def merge(base: dict[str, Any], over: dict[str, Any]) -> dict[str, Any]:
    """Return `base` overridden by `over`. Mappings are merged at every level, and any other value is replaced."""
    merged = {**base, **over}
    for key, value in over.items():
        if isinstance(value, dict) and isinstance(base.get(key), dict):
            merged[key] = merge(base[key], value)
    return merged


def with_value(holder: Any, path: FieldPath, value: Any) -> Any:
    """Return a copy of `holder` with a value set at a path. Missing mappings and lists on the path are created."""
    if not path:
        return value
    step = path[0]
    inner = with_value(dig(holder, path[0]), path[1:], value)
    if isinstance(step, str):
        return {**(holder if isinstance(holder, dict) else {}), step: inner}
    entries = holder if isinstance(holder, list) else []
    padding = [None] * (step - len(entries))
    return [*entries[:step], *padding, inner, *entries[step + 1 :]]


def keys_ending_in(field: str, data: object) -> list[FieldPath]:
    """Return the paths of the keys that end in a field's name. `controller.extraTolerations` matches `tolerations`."""
    ending = field.lower()
    paths: list[FieldPath] = []

    def search(holder: object, path: FieldPath) -> None:
        if isinstance(holder, dict):
            for key, value in holder.items():
                if isinstance(key, str) and key.lower().endswith(ending):
                    paths.append((*path, key))
                elif value and not isinstance(value, str):
                    search(value, (*path, key))
        elif isinstance(holder, list):
            for position, value in enumerate(holder):
                search(value, (*path, position))

    search(data, ())
    return paths


def map_strings(data: Any, change: Callable[[str], Any]) -> Any:
    """Return a copy of the data in which `change` has been applied to every string and every key."""
    if isinstance(data, dict):
        return {str(change(key)): map_strings(value, change) for key, value in data.items()}
    if isinstance(data, list):
        return [map_strings(value, change) for value in data]
    return change(data) if isinstance(data, str) else data
