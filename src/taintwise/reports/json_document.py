"""The envelope that every `-o json` document shares."""

import json
from collections.abc import Iterable, Mapping

import msgspec

from taintwise.model.findings import Assumption

JSON_VERSION = 1


def json_document(body: Mapping[str, object], assumptions: Iterable[Assumption]) -> str:
    listed = [{"kind": each.kind, "message": each.message} for each in assumptions]
    return to_json({"version": JSON_VERSION, **body, "assumptions": listed})


def to_json(value: object) -> str:
    """ASCII, so that it is safe in any terminal. The standard encoder is fast only when it does not indent."""
    return msgspec.json.format(json.dumps(value), indent=2) + "\n"
