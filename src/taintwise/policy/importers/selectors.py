"""Read a LabelSelector in another tool's configuration strictly, because ignoring a typo would select too much."""

from typing import Literal

from msgspec import Struct

from taintwise.formats import label_selectors
from taintwise.formats.documents import Document, dig
from taintwise.formats.label_selectors import read_selector
from taintwise.model.origins import FieldPath, format_field_path


class Strict(Struct, rename="camel", forbid_unknown_fields=True):
    """The base of the importers' types: keys are in camelCase, and an unknown key is an error."""


class _Expression(Strict):
    key: str
    operator: Literal["In", "NotIn", "Exists", "DoesNotExist"]
    values: tuple[str, ...] = ()


class LabelSelector(Strict):
    """A Kubernetes LabelSelector that rejects unknown keys and operators."""

    match_labels: dict[str, str] = {}
    match_expressions: tuple[_Expression, ...] = ()


def selector_at(document: Document, path: FieldPath) -> str:
    """Return the selector at `path` in kubectl's syntax, such as `app=web`.

    The caller must already have decoded the value as a `LabelSelector`, which validates the keys.
    """
    written = dig(document.data, *path) or {}
    for key, value in (written.get("matchLabels") or {}).items():
        if value is None:  # decoding would drop this label, which would widen the selector
            label_path = (*path, "matchLabels", key)
            raise document.error(
                f"{format_field_path(label_path)}: a value is missing. Add the value, or remove the key", label_path
            )
    return str(read_selector(document.convert(written, label_selectors.LabelSelector, path)))
