"""What taintwise keeps as JSON in annotations, where anyone may have edited it."""

from typing import TypeVar

import msgspec

Stored = TypeVar("Stored")


def decode_stored(text: str | None, kind: type[Stored]) -> Stored | None:
    """None if it is absent or damaged."""
    try:
        return msgspec.json.decode(text, type=kind) if text else None
    except (msgspec.DecodeError, RecursionError, UnicodeError):
        return None
