"""Find the repeated YAML or JSON keys that discard tolerations, taints or a node selector.

kubectl and helm keep the last of two equal keys. So a second `tolerations:` replaces the first list, and a forgotten
`-` makes one toleration out of two.
"""

from collections.abc import Iterator

from taintwise.formats.documents import Document, dig
from taintwise.model.origins import FieldError, FieldPath, FieldRef, format_field_path

_PLACEMENT_KEY_ENDINGS = ("tolerations", "taints", "nodeselector", "nodeaffinity")


def repeated_key_errors(document: Document) -> Iterator[FieldError]:
    """Yield an error for each repeated key in the document that loses a placement setting."""
    for path, discarded, kept in document.repeated_keys:
        key = format_field_path(path)
        if any(map(_is_placement_key, path[:-1])):
            message = f"{key} is written twice, so the first value is discarded."
            is_list_entry = len(path) > 1 and isinstance(path[-2], int)
            hint = "Keep only the value that you mean."
            if is_list_entry and document.origin.file.endswith(".json"):
                hint = "Give each entry of the list its own braces."
            elif is_list_entry:
                hint = "Start each entry of the list with `-`."
        elif lost := next(_lost_settings(path[-1:], discarded, kept), None):
            message = (
                f"{key} is written twice. The second value replaces the first value, so the {lost[-1]} setting in "
                "the first value is lost."
            )
            hint = f"Merge both values under one {path[-1]} key."
        else:
            continue
        yield FieldError("duplicate-key", document.place(*path), message, hint)


def repeated_hcl_key_error(name: str, discarded: object, kept: object, place: FieldRef) -> FieldError | None:
    """Return the error for a repeated key in an HCL object, or None if no placement setting is lost."""
    lost = next(_lost_settings((name,), discarded, kept), None)
    if lost is None:
        return None
    message = f"{name} is written twice in one object, so Terraform discards the {lost[-1]} of the first value."
    return FieldError("duplicate-key", place, message, f"Join the two values under one {name} key.")


def _is_placement_key(step: str | int) -> bool:
    """Return whether a key names tolerations, taints, a node selector or a node affinity, as `gpuTolerations` does."""
    return isinstance(step, str) and step.lower().endswith(_PLACEMENT_KEY_ENDINGS)


def _lost_settings(path: FieldPath, discarded: object, kept: object) -> Iterator[FieldPath]:
    """Yield the path of each placement setting that the discarded value has, and the kept value lacks."""
    if _is_placement_key(path[-1]):
        if discarded and not _contains(kept, discarded):
            yield path
    elif isinstance(discarded, dict):
        for key, value in discarded.items():
            yield from _lost_settings((*path, key), value, dig(kept, key))
    elif isinstance(discarded, list):
        for position, value in enumerate(discarded):
            yield from _lost_settings((*path, position), value, dig(kept, position))


def _contains(kept: object, discarded: object) -> bool:
    """Return whether the kept list or mapping has every entry of the discarded list or mapping."""
    if isinstance(kept, list) and isinstance(discarded, list):
        return all(entry in kept for entry in discarded)
    if isinstance(kept, dict) and isinstance(discarded, dict):
        return all(kept.get(key) == value for key, value in discarded.items())
    return kept == discarded
