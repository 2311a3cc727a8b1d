"""Finds the keys that a JSON object has twice. Like the YAML reader, kubectl and helm keep the last of the two."""

import json
from typing import Any

from taintwise.model.origins import FieldPath

Repeat = tuple[FieldPath, Any, Any]  # the key's path, the discarded value and the kept value
_MOST_REPEATS = 100


class _Object(dict[str, Any]):
    """A JSON object that remembers its own repeated keys."""

    def __init__(self, pairs: list[tuple[str, Any]]) -> None:
        self.repeats: list[tuple[str, Any, Any]] = []
        for key, value in pairs:
            if key in self and self[key] != value:
                self.repeats.append((key, self[key], value))
            self[key] = value


def repeated_json_keys(text: bytes) -> tuple[Repeat, ...]:
    """Return each key that one object has twice with different values, at any depth."""
    try:
        pending: list[tuple[FieldPath, Any]] = [((), json.loads(text, object_pairs_hook=_Object))]
    except (ValueError, RecursionError):
        return ()  # the reader of the object reports invalid JSON
    repeats: list[Repeat] = []
    while pending and len(repeats) < _MOST_REPEATS:
        path, value = pending.pop()
        if isinstance(value, _Object):
            repeats += [((*path, key), discarded, kept) for key, discarded, kept in value.repeats]
            pending += [((*path, key), entry) for key, entry in value.items()]
        elif isinstance(value, list):
            pending += [((*path, position), entry) for position, entry in enumerate(value)]
    return tuple(repeats[:_MOST_REPEATS])
