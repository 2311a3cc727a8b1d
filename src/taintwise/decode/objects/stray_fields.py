"""Find `tolerations` or `taints` that Kubernetes would not read, because the key is misspelt or at the wrong depth."""

import re
from collections.abc import Iterator
from functools import lru_cache

from taintwise.model.errors import closest_matches
from taintwise.model.origins import FieldError, FieldPath, FieldRef, format_field_path

# Mappings whose keys are the user's own, and large parts in which nobody puts a toleration.
_NOT_SEARCHED = frozenset(
    {"annotations", "labels", "matchLabels", "nodeSelector", "selector", "volumeAttributes", "options"}
    | {"limits", "requests", "env", "managedFields", "status"}
)
_HELM_CONTEXT_KEYS = frozenset({"Values", "Release", "Chart"})  # of `$` in a template
_MAX_SEARCH_DEPTH = 10
_CONTAINERS = (dict, list)
# A cheap first test, so that the slower fuzzy match runs only on keys that resemble "toleration" or "taint".
_SUSPECT = re.compile("t[a-z]?l+[a-z]{0,3}r|tai?n|tian", re.IGNORECASE)


@lru_cache(maxsize=4096)
def _intended_key(key: str) -> str | None:
    """Return `tolerations`, `tolerationSeconds` or `taints` if the key is that word or close to it."""
    close = closest_matches(key, ("tolerations", "tolerationSeconds", "taints"), 1, 0.8) if _SUSPECT.search(key) else []
    return close[0] if close else None


def stray_fields(data: object, expected: FieldRef) -> Iterator[FieldError]:
    """Yield an error for each misplaced or misspelt `tolerations` or `taints` key in the object `data`.

    `expected` is the correct place of the list, for example `spec.template.spec.tolerations` in a Deployment.
    """
    for path in _suspect_paths(data, (), expected.path):
        key, field = str(path[-1]), expected.path[-1]
        here = FieldRef(expected.origin, path)
        if key == "Values":
            # The lists below Values are only copies of the chart's values. Moving them would not correct the template.
            message = f"{format_field_path(path[:-1])} holds Helm's whole template context (Values, Release and Chart)"
            yield FieldError("unknown-field", here, message, "In the template, write `toYaml .` and not `toYaml $`.")
        elif _intended_key(key) != field:
            if _intended_key(key) == "tolerationSeconds":
                hint = f"Move the field into an entry of {format_field_path(expected.path)}."
            else:
                hint = "Nodes have taints, and pods have tolerations."
            yield FieldError("unknown-field", here, f"{key} is not a field here", hint)
        elif path[:-1] == expected.path[:-1]:
            yield FieldError("unknown-field", here, f"{key} is misspelt", f"Rename it to {field}.", expected.path)
        else:
            message = f"{format_field_path(path)} is at the wrong depth"
            yield FieldError(
                "unknown-field", here, message, f"Move the list to {format_field_path(expected.path)}.", expected.path
            )


def _suspect_paths(data: object, path: FieldPath, expected: FieldPath) -> Iterator[FieldPath]:
    """Yield the path of each key that looks like a toleration or taint field, except the expected path.

    If a template has printed Helm's whole context, yield only the path of that context's `Values`.
    """
    if isinstance(data, list):
        for position, entry in enumerate(data):
            if isinstance(entry, dict):
                yield from _suspect_paths(entry, (*path, position), expected)
    elif isinstance(data, dict) and data.keys() >= _HELM_CONTEXT_KEYS:
        yield (*path, "Values")
    elif isinstance(data, dict) and len(path) < _MAX_SEARCH_DEPTH:
        for key, value in data.items():
            if _intended_key(key):
                if (*path, key) != expected:
                    yield (*path, key)
            elif isinstance(value, _CONTAINERS) and key not in _NOT_SEARCHED:
                yield from _suspect_paths(value, (*path, key), expected)
