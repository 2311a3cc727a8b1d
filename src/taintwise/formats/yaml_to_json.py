"""One object's YAML as JSON, many times faster than `read_yaml` builds it, where the two surely agree.

rapidyaml's JSON knows no YAML 1.1 scalars, anchors or tags, so text that may hold any is declined. What kubectl prints
has none. It does take a few things that are not YAML, such as a quoted key on two lines.
"""

import msgspec
import re2
import ryml

from taintwise.formats.yaml_scalars import WORDS

_NODE = r"""(?:^ *|[-:] +|[\[{,] *|["']:)"""  # wherever one may start; inside a string it only costs time
_END = r"(?: *(?:\r?$|[,\]}]|:[\s,\]}\[{])| +#)"
_NOT_A_NUMBER = r"[-+]?\.?(?i:nan|inf|infinity)"
_EXPONENT = r"[eE][-+_]*[0-9_]+"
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
    rf"""{_NODE}[|>][-+]?[0-9]|\\ +\r?\n|\\\r?\n *\r?\n|["']{_NOT_A_NUMBER}["']:""",  # it misreads these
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
    """`text` is a document, or with `is_item` one entry of a block sequence. None unless it holds a mapping."""
    if not text.endswith(b"\n") or _is_declined(text):  # it would add that line break to a block scalar
        return None
    try:
        tree = ryml.parse_in_arena(text)
        node = tree.root_id()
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
