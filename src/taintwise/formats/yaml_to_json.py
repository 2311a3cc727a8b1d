"""Converts one object from YAML to JSON with rapidyaml, which is many times faster than `read_yaml`.

The result must equal what `read_yaml` gives. rapidyaml's JSON output does not handle YAML 1.1 scalars, anchors or tags,
so this module declines any text that may contain them. kubectl's own output contains none of them. One difference
remains: rapidyaml accepts a few things that are not YAML, such as a quoted key on two lines.
"""

import msgspec
import re2
import ryml

from taintwise.formats.yaml_scalars import WORDS

_NODE = r"""(?:^ *|[-:] +|[\[{,] *|["']:)"""  # where a YAML node may start. A false match only costs time
_END = r"(?: *(?:\r?$|[,\]}]|:[\s,\]}\[{])| +#)"
_NOT_A_NUMBER = r"[-+]?\.?(?i:nan|inf|infinity)"
_EXPONENT = r"[eE][-+_]*[0-9_]+"
# Unquoted scalars that kubectl and JSON read differently, such as `yes`, `0x1f` and `1_000`.
_ODD_SCALARS = [
    *(word for word in WORDS if word not in ("", "true", "false", "null")),
    "<<",
    _NOT_A_NUMBER,
    r"[-+]?_*0_*(?:[xX][0-9a-fA-F_]+|[oO][0-7_]+|[bB][-+01_]+)",
    rf"[-+]?(?:[0-9_]+\.[0-9_]*|\.[0-9_]+)(?:{_EXPONENT})?|[-+]?[0-9_]+{_EXPONENT}",
    r"\+[0-9_]+|-?0[0-9_]+|-0|-?[0-9]*_[0-9_]*|-?[0-9]{19,}",
]
_DECLINED = [
    rf"{_NODE}(?:{'|'.join(_ODD_SCALARS)}){_END}",
    rf"{_NODE}(?:[&*][\w-]|!|\?|:\s|:$)",  # anchors, aliases, tags and explicit keys
    r"""(?:\A|[-:])\s+(?:#.*\s+)*[\[{][\s\[{]*[^\s\[{"\]}]""",  # flow style, unless it starts as JSON does
    rf"""{_NODE}[|>][-+]?[0-9]|\\ +\r?\n|\\\r?\n *\r?\n|["']{_NOT_A_NUMBER}["']:""",  # rapidyaml misreads these
    rf"{_NODE}[|>][-+]? *#",  # a comment after a block scalar's header, which rapidyaml may read as the header
    r"\n *\r?\n\s*[,\]}]",  # in flow style, rapidyaml adds an empty line to the plain scalar before that line
    r"^ *[@`%]|[-:] +[@`%\]},]|^ *[\]},].*:\s",  # no plain scalar may start so
    r"^ {60}|(?:- +){30}|^\.\.\.",  # deeper than rapidyaml writes; the end of a document
    r"\t|\r[^\n]|\xc2\x85|\xe2\x80[\xa8\xa9]|\xef\xbb\xbf",
    r"^(?:- |  )?kind:(?s:.*)^(?:- |  )?kind:",  # it may be two objects
]
_OPTIONS = re2.Options()
_OPTIONS.encoding, _OPTIONS.never_capture = re2.Options.Encoding.LATIN1, True
_is_declined = re2.compile(f"(?m){'|'.join(_DECLINED)}".encode(), _OPTIONS).search
_TREE_ERRORS = (ryml.ExceptionBasic, RuntimeError)


def to_json(text: bytes, *, is_item: bool) -> bytes | None:
    """Return a YAML mapping as compact JSON, or None if the caller must parse the text with `read_yaml` instead.

    `text` is one document or, with `is_item`, one entry of a block sequence.
    """
    if not text.endswith(b"\n") or _is_declined(text):  # rapidyaml would add a missing newline to a block scalar
        return None
    try:
        tree = ryml.parse_in_arena(text)
        node = tree.root_id()
        # Go down to the mapping: one level for a leading `---`, and one level for the dash of an item.
        for _ in range(tree.is_stream(node) + is_item):
            if tree.num_children(node) != 1:
                return None
            node = tree.first_child(node)
        if not tree.is_map(node):
            return None
        json: bytes = ryml.emit_json_in_place(tree, bytearray(4 * len(text) + 64), node)
        return msgspec.json.format(json, indent=-1)
    except (msgspec.DecodeError, IndexError, *_TREE_ERRORS):
        return None
