"""Recognises a ConfigMap that holds tolerations. Some operators take their pods' settings from a ConfigMap."""

import re

from taintwise.formats.documents import Document, dig

# A list with at least one entry, on a line that is not a comment. This finds YAML, JSON, TOML and templates.
_TOLERATION_LIST = re.compile(
    r"""^[^#\n]*?tolerations["']?[ \t]*[:=]\s*(?:#.*\n\s*)*(?:\[\s*[{"']|-\s|\{\{)""", re.IGNORECASE | re.MULTILINE
)
_EMPTY_VALUES = ("", "[]", "null")


def has_toleration_list(text: str) -> bool:
    """Return whether a text, such as a configuration file, holds a list of tolerations."""
    return "tolerations" in text.lower() and _TOLERATION_LIST.search(text) is not None


def keys_with_tolerations(config_map: Document) -> list[str]:
    """Return the keys of a ConfigMap whose text has tolerations.

    The key itself may say so, as Rook's `CSI_PLUGIN_TOLERATIONS` does.
    """
    entries = dig(config_map.data, "data")
    if not isinstance(entries, dict):
        return []
    keys = []
    for key, text in entries.items():
        if not isinstance(text, str) or text.strip() in _EMPTY_VALUES:
            continue
        is_named_so = str(key).lower().endswith(("toleration", "tolerations"))
        if is_named_so or has_toleration_list(text):
            keys.append(key)
    return keys
