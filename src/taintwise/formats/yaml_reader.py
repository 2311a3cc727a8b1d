"""Reads YAML as kubectl does, and records the line of every field.

Values are built from libyaml's events. PyYAML's composer is not used, because it recurses without a limit and refuses
an anchor that is defined twice. Mappings and lists become `YamlMap` and `YamlList`, which are a dict and a list that
also hold the line of each entry.
"""

import re
from collections.abc import Iterator
from functools import cached_property
from typing import Any, NamedTuple

import yaml
from msgspec import Struct

from taintwise.formats.limits import MAX_ALIASED_VALUES, MAX_DEPTH, TOO_DEEP, depth_of
from taintwise.formats.yaml_scalars import TYPED_STARTS, as_text, binary_scalar, plain_scalar
from taintwise.model.errors import InputError
from taintwise.model.origins import FieldPath, Location

_Loader = getattr(yaml, "CBaseLoader", yaml.BaseLoader)
_MERGE = object()  # stands for an unquoted `<<`, the merge key
_NO_KEY = object()  # means that the next value of a mapping is a key
_ENDS = (yaml.MappingEndEvent, yaml.SequenceEndEvent)
# Common mistakes, each with a pattern for the lines at the error, and a clearer message than libyaml's.
_PLAIN_CAUSES = (
    (r"(?:\A|\n) *\t.*\Z", "a tab is used for indentation"),
    (r"(?:\A|\n)```.*\Z", "the text has a Markdown fence; remove the lines that start with ```"),
    (
        r"(?m)(?:^ *-?|:)\xa0",
        "a no-break space (U+00A0) is used instead of a space, which happens in text copied from a web page",
    ),
    (r"(?m)^(?:<{7} |={7}$|>{7} )", "the file has the markers of a merge conflict"),
)
_IDENTITY = ("apiVersion", "kind", "metadata")
_CHARACTERS_IN_A_VALUE = 100  # for the limit on aliases, a long string counts as several values
_MOST_REPEATED_KEYS = 200  # that are recorded for one document
_TYPED_TAGS = frozenset(f"tag:yaml.org,2002:{name}" for name in ("int", "float", "bool", "null", "merge"))
_BINARY_TAG = "tag:yaml.org,2002:binary"


class RepeatedKey(NamedTuple):
    """A key that one mapping has twice, with different values."""

    path: FieldPath
    discarded: Any
    kept: Any


class YamlMap(dict[str, Any]):
    """A mapping that knows the line of each key."""

    __slots__ = ("lines", "repeated_keys", "spellings")

    def __init__(self) -> None:
        self.lines: dict[str, int] = {}
        self.spellings: dict[str, str] | None = None  # how its booleans and numbers were written
        self.repeated_keys: tuple[RepeatedKey, ...] = ()  # in this mapping, and at any depth below it


class YamlList(list[Any]):
    """A list that knows the line of each item."""

    __slots__ = ("lines",)

    def __init__(self) -> None:
        self.lines: list[int] = []


class SourceLines:
    """Gives the text of a line for a report. The text is split only on first use, since most files need no line."""

    def __init__(self, file: str, text: str, first_line: int = 1) -> None:
        self.file, self._text, self._first_line = file, text, first_line

    @cached_property
    def _lines(self) -> list[str]:
        return split_lines(self._text)

    def location(self, line: int) -> Location:
        """Return the location of a line, with the line's text."""
        position = line - self._first_line
        return Location(self.file, line, "".join(self._lines[position : position + 1]).strip())


class YamlLocator(Struct, eq=False, gc=False):
    """Finds the line of a field in a value that `read_yaml` built. `line` is where the value starts."""

    source: SourceLines
    value: Any
    line: int

    def locate(self, path: FieldPath) -> Location:
        """Return the location of a field, or else of its nearest parent."""
        value, line = self.value, self.line
        for step in path:
            try:
                line, value = value.lines[step], value[step]
            except (AttributeError, LookupError, TypeError):
                break
        return self.source.location(line)


def split_lines(text: str) -> list[str]:
    """Split text at every character that libyaml counts as a line break."""
    if "\r" in text or "\x85" in text or "\u2028" in text or "\u2029" in text:
        return re.split("\r\n|[\n\r\x85\u2028\u2029]", text)
    return text.split("\n")  # which is many times faster


def read_yaml(text: str, file: str, first_line: int = 1, *, has_aliases: bool = True) -> Iterator[tuple[Any, int]]:
    """Yield each document's value and first line. An empty document gives None. Raise InputError for bad YAML.

    With `has_aliases=False`, any alias is an error.
    """
    try:
        loader = _Loader(text)
        builder = _Builder(file, first_line, MAX_ALIASED_VALUES if has_aliases else 0)
        while (event := loader.get_event()) is not None:
            if isinstance(event, yaml.DocumentStartEvent):
                yield builder.build(loader)
    except yaml.MarkedYAMLError as error:
        cause, line = _syntax_error(error, text)
        raise InputError(cause, file, line and line + first_line - 1) from None
    except (yaml.YAMLError, UnicodeError):
        control = re.search("[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x84\x86-\x9f\ud800-\udfff\ufffe\uffff]", text)
        line = text.count("\n", 0, control.start() if control else 0) + first_line
        raise InputError("not YAML: the file has a control character, or is not text", file, line) from None


def _syntax_error(error: yaml.MarkedYAMLError, text: str) -> tuple[str, int]:
    """Return the message and the line for an error of libyaml. The line is 0 if no single line is at fault."""
    lines = split_lines(text.rstrip())
    marks = [mark for mark in (error.problem_mark, error.context_mark) if mark is not None]
    # A quote or a bracket that is never closed is noticed only at the end; the fault is where it opens.
    lines_in_text = [mark.line + 1 for mark in marks if mark.line < len(lines)]
    line = lines_in_text[0] if lines_in_text else len(lines)
    cause = " ".join(part for part in (error.problem, error.context) if part)
    if "maximum nesting depth" in cause:  # libyaml looks ahead, so it may meet its own limit first
        return TOO_DEEP, line
    if text.startswith(("//", "/*")):
        return "not JSON: comments are not allowed", 1
    nearby = "\n".join(lines[max(line - 2, 0) : line])
    for pattern, clearer_cause in _PLAIN_CAUSES:
        if re.search(pattern, nearby):
            cause = clearer_cause
            break
    return f"not YAML: {cause}", line


class _Builder:
    """Builds the documents of one file from libyaml's events, without recursion."""

    def __init__(self, file: str, first_line: int, most_aliased: int) -> None:
        self._file, self._first_line, self._most_aliased = file, first_line, most_aliased
        self._anchors: dict[str, tuple[Any, int]] = {}  # the value, and how many values it holds
        self._repeated: dict[object, int] = {}  # the line at which apiVersion, kind or metadata appears again
        self._aliased = 0  # how many values the aliases have added to the file so far
        self._merged_keys: set[tuple[int, str]] = set()  # the keys that `<<` gave, each with its mapping's id
        self._repeat_count = 0

    def build(self, loader: Any) -> tuple[Any, int]:
        """Consume the events of one document, and return its value and first line.

        The loop runs once for every key and value, so the common cases are inline, and attributes are copied into local
        variables. `parent` is the collection that is being filled, and `key` is the key that waits for its value.
        `stack` saves both for each outer collection. `count` is the number of values so far, which gives the size of
        each anchor.
        """
        self._anchors, self._repeated = {}, {}
        self._merged_keys, self._repeat_count = set(), 0
        root = YamlList()
        parent: Any = root
        stack: list[tuple[Any, Any, int, str | None, int, int]] = []
        key: Any = _NO_KEY
        key_line = count = 0
        next_event, first_line, scalar_event = loader.get_event, self._first_line, yaml.ScalarEvent
        while not root:
            event = next_event()
            kind, line, spelling = type(event), event.start_mark.line + first_line, None
            if kind is scalar_event:
                value = spelling = event.value
                if event.tag or event.anchor or (event.implicit[0] and value[:1] in TYPED_STARTS):
                    value = self._scalar(event)
                count += 1 + len(spelling) // _CHARACTERS_IN_A_VALUE
            elif kind is yaml.AliasEvent:
                value, size = self._alias(event.anchor, line, len(stack))
                count += size
            elif kind is yaml.MappingStartEvent or kind is yaml.SequenceStartEvent:
                if len(stack) >= MAX_DEPTH:
                    raise InputError(TOO_DEEP, self._file, line)
                self._anchors.pop(event.anchor, None)
                stack.append((parent, key, key_line, event.anchor, line, count))
                parent = YamlMap() if kind is yaml.MappingStartEvent else YamlList()
                key, count = _NO_KEY, count + 1
                continue
            else:
                # A collection has ended, and is now a value for its own parent.
                value = parent
                parent, key, key_line, anchor, line, count_before = stack.pop()
                if anchor and anchor not in self._anchors:  # a later anchor of the same name, inside it, wins
                    self._anchors[anchor] = value, count - count_before
            # Store the finished value: as a list item, as a key, or as the value of the waiting key.
            if type(parent) is YamlList:
                parent.append("<<" if value is _MERGE else value)
                parent.lines.append(line)
            elif key is _NO_KEY:
                key, key_line = value, line
            elif type(key) is str and (value is spelling or kind in _ENDS) and key not in parent:  # the usual case
                parent[key], parent.lines[key], key = value, key_line, _NO_KEY
            else:
                if key is _MERGE or (type(key) is str and key in parent):
                    self._record_repeats(parent, key, value, stack)
                self._put(parent, key, key_line, value, spelling, is_top=len(stack) == 1)
                key = _NO_KEY
        return root[0], root.lines[0]

    def _scalar(self, event: Any) -> object:
        """Return a scalar with the type that kubectl gives it, and record the scalar's anchor."""
        value = event.value
        # Without a tag, only an unquoted scalar can be something other than a string.
        may_have_type = event.tag in _TYPED_TAGS if event.tag else event.implicit[0]
        if may_have_type:
            value = _MERGE if value == "<<" else plain_scalar(value)
        elif event.tag == _BINARY_TAG:
            value = binary_scalar(value)
        if event.anchor:
            self._anchors[event.anchor] = value, 1 + len(event.value) // _CHARACTERS_IN_A_VALUE
        return value

    def _alias(self, anchor: str, line: int, depth: int) -> tuple[Any, int]:
        """Return the value and the size of an anchor. Raise InputError if the alias passes a limit."""
        if anchor not in self._anchors:
            # The name is not shown, because it may be an unquoted password that starts with `*`.
            cause = (
                "not YAML: an alias (*name) has no complete anchor (&name) before it; if a value starts with *, put "
                "the value in quotes"
            )
            raise InputError(cause, self._file, line)
        self._aliased += self._anchors[anchor][1]
        if self._aliased > self._most_aliased:
            raise InputError(f"the YAML aliases expand to more than {MAX_ALIASED_VALUES:,} values", self._file, line)
        if depth + depth_of(self._anchors[anchor][0]) > MAX_DEPTH:
            raise InputError(TOO_DEEP, self._file, line)
        return self._anchors[anchor]

    def _refuse_second_object(self, top: Any, key: object, line: int) -> None:
        """Raise InputError if apiVersion, kind and metadata all appear twice in one document.

        That means two objects without `---` between them. The last of two equal keys wins, so the first object would be
        lost without notice.
        """
        if key in _IDENTITY and key in top:
            self._repeated.setdefault(key, line)
            if len(self._repeated) == len(_IDENTITY):
                cause = "a second object starts here; add a line with --- between the two objects"
                raise InputError(cause, self._file, min(self._repeated.values()))

    def _record_repeats(self, mapping: YamlMap, key: Any, value: Any, stack: list[Any]) -> None:
        """Record the written values that this key, or this merge, is about to replace.

        To override a key that `<<` gave is what a merge is for, so that is not recorded.
        """
        new_values = {key: value}
        if key is _MERGE:
            new_values = {}
            for source in reversed(value) if isinstance(value, list) else [value]:
                new_values |= source if isinstance(source, dict) else {}
        for name, new_value in new_values.items():
            was_merged = (id(mapping), name) in self._merged_keys
            if key is _MERGE:
                self._merged_keys.add((id(mapping), name))
            else:
                self._merged_keys.discard((id(mapping), name))
            if was_merged or name not in mapping or self._repeat_count >= _MOST_REPEATED_KEYS:
                continue
            self._repeat_count += 1
            if mapping[name] == new_value:
                continue
            # Any mapping above may become a Document, such as a List's item or a release's values.
            repeat = RepeatedKey((name,), mapping[name], new_value)
            mapping.repeated_keys += (repeat,)
            for outer, outer_key, *_ in reversed(stack):
                step = len(outer) if type(outer) is YamlList else str(outer_key)
                repeat = repeat._replace(path=(step, *repeat.path))
                if type(outer) is YamlMap:
                    outer.repeated_keys += (repeat,)

    def _put(self, mapping: Any, key: Any, line: int, value: Any, spelling: str | None, is_top: bool) -> None:
        """Set a key in the uncommon cases: a merge, a repeated key, or a key or value that is not a string."""
        if is_top:
            self._refuse_second_object(mapping, key, line)
        if key is _MERGE:
            self._merge(mapping, value, line)
            return
        if type(key) is not str:
            if isinstance(key, dict | list):
                raise InputError("not YAML that kubectl reads: a key is a mapping or a list", self._file, line)
            key = as_text(key)
        mapping[key] = "<<" if value is _MERGE else value
        mapping.lines[key] = line
        if spelling is not None and type(value) is not str:
            mapping.spellings = mapping.spellings or {}
            mapping.spellings[key] = spelling

    def _merge(self, mapping: YamlMap, value: object, line: int) -> None:
        """Apply a merge key, as in `<<: *defaults`."""
        # In kubectl a merge overwrites the keys above it, and of several mappings the first wins.
        for source in reversed(value) if isinstance(value, list) else [value]:
            if not isinstance(source, YamlMap):
                raise InputError("not YAML: << needs a mapping, or a list of mappings", self._file, line)
            mapping.update(source)
            mapping.lines.update(source.lines)
            mapping.spellings = (mapping.spellings or {}) | (source.spellings or {}) or None
