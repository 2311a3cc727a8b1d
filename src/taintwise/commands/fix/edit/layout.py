"""Adds, removes and moves the members of one collection, keeping its layout and every comment.

A *collection* is a YAML list or mapping. A *member* is a list entry, or a key with its value. A *block* collection is
laid out by indentation, and a *flow* collection uses brackets, as JSON does.
"""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from taintwise.commands.fix.edit.operations import EditError
from taintwise.commands.fix.edit.syntax import NodeKind, Syntax, match_end

_SPACE = re.compile(r"(?:\s+|#[^\r\n]*)*")
_REST_OF_LINE = re.compile(r"[^\r\n]*")
_COMMENT = re.compile(r"#[^\r\n]*")
_BREAK = re.compile(r"\r\n|\r|\n")

Order = Sequence[int | str]  # the position of a member that is kept, or the text of a new one


class Splice(NamedTuple):
    """A replacement of the characters from `start` up to `end` with `text`."""

    start: int
    end: int
    text: str


def line_start(text: str, position: int) -> int:
    """Return the offset at which the position's line starts."""
    after_feed = text.rfind("\n", 0, position) + 1
    return max(after_feed, text.rfind("\r", after_feed, position) + 1)


def line_end(text: str, position: int) -> int:
    """Return the offset of the line break that ends the position's line."""
    return match_end(_REST_OF_LINE, text, position)


def column(text: str, position: int) -> int:
    """Return how many characters come before the position on its line."""
    return position - line_start(text, position)


def indentation(text: str, position: int) -> str:
    """Return the white space at the start of the position's line."""
    before = text[line_start(text, position) : position]
    return before[: len(before) - len(before.lstrip())]


def line_break(text: str, position: int) -> str:
    """Return the line break that the text uses at this position: CRLF, CR or LF."""
    match = _BREAK.search(text, position) or _BREAK.search(text)
    return match[0] if match else "\n"


def lines_of(text: str) -> list[str]:
    """Split the text at each CRLF, CR or LF. The line breaks are not kept."""
    return _BREAK.split(text)


def shifted(written: str, columns: int) -> str:
    """Return the text with every line but the first indented by `columns` more. A negative number indents less."""
    first, *rest = lines_of(written)
    lines = [first]
    for line in rest:
        margin = max(len(line) - len(line.lstrip()) + columns, 0)
        lines.append((" " * margin + line.lstrip()).rstrip())
    return "\n".join(lines)


def indicator_before(text: str, node: Syntax) -> int:
    """Return the offset of the dash or colon that introduces a value in a block collection."""
    holder = node.parent
    assert holder is not None
    position = holder.children.index(node)
    return match_end(_SPACE, text, holder.children[position - 1].end if position else holder.body)


def member_spans(text: str, collection: Syntax) -> list[tuple[int, int]]:
    """Return the start and end of each member. A pair starts at its key, and a block list's entry at its dash."""
    if collection.kind is NodeKind.MAPPING:
        return [(key.start, max(key.end, value.end)) for key, value in collection.pairs]
    if not collection.is_block:
        return [(entry.start, entry.end) for entry in collection.children]
    after = [collection.body, *(entry.end for entry in collection.children)]
    return [(match_end(_SPACE, text, at), entry.end) for at, entry in zip(after, collection.children, strict=False)]


def comments(text: str, holder: Syntax, start: int, end: int) -> Iterator[re.Match[str]]:
    """Yield the comments between two offsets. A `#` inside a scalar does not start a comment."""
    for node in holder.descendants():
        if node.kind is NodeKind.SCALAR and start <= node.body and node.end <= end:
            yield from _COMMENT.finditer(text, start, node.body)
            start = node.end
    yield from _COMMENT.finditer(text, start, end)


def rearranged(text: str, collection: Syntax, order: Order, comments_moved: bool = False) -> list[Splice]:
    """Return the splices that give a collection the members in `order`.

    A new member's text is written as if it began in column 0, with LF between its lines. The comments of a removed
    member stay in the file, unless `comments_moved` says that they were already copied elsewhere.
    """
    if collection.is_block:
        return _in_block(text, collection, order, comments_moved)
    return _in_flow(text, collection, order)


def _with_removed(order: Order, count: int) -> Iterator[tuple[int | str, bool]]:
    """Yield every old and new member with whether it is kept.

    A removed member comes right after its old neighbour, so that its comments stay near their old place.
    """

    def removed_from(position: int) -> Iterator[tuple[int, bool]]:
        """Yield `(position, False)` for each removed member from this position on, up to the next kept member."""
        while position < count and position not in order:
            yield position, False
            position += 1

    yield from removed_from(0)
    for member in order:
        yield member, True
        if isinstance(member, int):
            yield from removed_from(member + 1)


def _in_block(text: str, collection: Syntax, order: Order, comments_moved: bool) -> list[Splice]:
    """Return the splices that rearrange a block collection. A member moves together with the comments above it."""
    spans = member_spans(text, collection)
    first = spans[0][0]
    newline, margin = line_break(text, first), " " * column(text, first)
    opening = text[line_start(text, first) : first]  # "- " where a mapping starts on its entry's line
    # The search for comments above the first member must not pass the key or dash that introduces the collection.
    floor = first if opening.strip() or not collection.parent else indicator_before(text, collection)
    top = _above_comments(text, floor, first)
    # The text of member n, with the comments above it, lies between ends[n] and ends[n + 1].
    ends = [top, *(line_end(text, end) for _, end in spans)]
    written = ""
    for member, is_kept in _with_removed(order, len(spans)):
        if isinstance(member, str):
            for line in member.split("\n"):
                written += newline + margin + line if line else newline
            continue
        start, end = spans[member][0], ends[member + 1]
        above = newline if ends[member] < 0 else text[ends[member] : line_start(text, start)]
        if is_kept:
            written += above + margin + text[start:end]
        else:
            written += re.sub(r"(\r\n|\r|\n)\Z", "", above)
            orphans = () if comments_moved else comments(text, collection, start, end)
            written += "".join(newline + margin + comment[0] for comment in orphans)
    if opening.strip():
        written = (text[top : line_start(text, first)] if top >= 0 else "") + opening + written.lstrip()
    splices = [Splice(max(top, 0), ends[-1], written if top >= 0 else written.removeprefix(newline))]
    return splices if order else _emptied(text, collection, splices[0])


def _above_comments(text: str, floor: int, first: int) -> int:
    """Return the end of the line above the first member and its comments, or -1 if they start the file.

    `first` is the offset of the first member. The search upwards stops at the offset `floor`.
    """
    start = line_start(text, first)
    while start:
        end = start - (2 if text[start - 2 : start] == "\r\n" else 1)
        start = line_start(text, end)
        if start <= floor or not text[start:end].lstrip().startswith("#"):
            return end
    return -1


def _emptied(text: str, collection: Syntax, removal: Splice) -> list[Splice]:
    """Return the splices that replace a block collection with `[]` or `{}`, since a block cannot be empty.

    Raises EditError if the collection is the document's root, or has an anchor or a tag.
    """
    if collection.parent is None or collection.start != collection.body:
        raise EditError("the edit would leave an empty list or mapping where taintwise cannot write [] or {}")
    brackets, after = " []" if collection.kind is NodeKind.SEQUENCE else " {}", indicator_before(text, collection) + 1
    if after <= removal.start:
        return [Splice(after, after, brackets), removal]
    return [Splice(after, removal.end, (brackets + removal.text[after - removal.start :]).rstrip())]


def _in_flow(text: str, collection: Syntax, order: Order) -> list[Splice]:
    """Return the splice that rearranges a flow collection, with its commas, spacing and comments."""
    spans = member_spans(text, collection)
    if text[collection.body] not in "[{":
        raise EditError("taintwise cannot edit a mapping without braces inside [ ], such as [key: gpu]")
    inside, closing = collection.body + 1, collection.end - 1
    edges = [inside]
    for span in spans:
        edges += span
    edges.append(closing)
    # gaps[n] stands before member n, and the last gap stands before the closing bracket.
    gaps = [_split_gap(text[start:end]) for start, end in zip(edges[::2], edges[1::2], strict=True)]
    newline = line_break(text, inside)
    margin = indentation(text, spans[-1][0] if spans else inside)
    between = _separator(text, collection, gaps, newline + margin)
    written, remaining = gaps[0].beside, len(order)
    # After a comment, the next member or the closing bracket must start on a new line.
    in_comment = "#" in written
    for member, is_kept in _with_removed(order, len(spans)):
        if not is_kept:
            assert isinstance(member, int)
            orphaned_comments = _COMMENT.findall(gaps[member].above)
            orphaned_comments += [comment[0] for comment in comments(text, collection, *spans[member])]
            orphaned_comments += _COMMENT.findall(gaps[member + 1].beside)
            written += "".join(newline + margin + comment for comment in orphaned_comments)
            in_comment = in_comment or bool(orphaned_comments)
            continue
        is_first = remaining == len(order)
        remaining -= 1
        if isinstance(member, int) and (_BREAK.match(gaps[member].above) or (member > 0 and not is_first)):
            above = gaps[member].above
        elif is_first:
            above = _leading_space(gaps[0].above if spans else "")
        else:
            above = between
        body = member.replace("\n", newline + margin) if isinstance(member, str) else text[slice(*spans[member])]
        beside = gaps[member + 1].beside if isinstance(member, int) else ""
        if in_comment and not _BREAK.match(above):
            above = newline + margin + " "
        comma = "," if remaining or gaps[-1].has_comma else ""
        written += above + body + comma + beside
        in_comment = "#" in beside
    last = gaps[-1].above if spans or "#" in gaps[-1].above else ""
    if in_comment and not _BREAK.match(last):
        last = newline + margin + " "
    return [Splice(inside, closing, written + last)]


class _Gap(NamedTuple):
    """The text between two members of a flow collection, or between a member and a bracket."""

    has_comma: bool
    beside: str  # the rest of the line of the member before
    above: str  # all else, from the first line break on


def _split_gap(gap: str) -> _Gap:
    """Take the comma out of a gap, and split the rest at the first line break."""
    comma = match_end(_SPACE, gap, 0)
    has_comma = gap[comma : comma + 1] == ","
    gap = gap[:comma] + gap[comma + 1 :] if has_comma else gap
    match = _BREAK.search(gap)
    beside, above = (gap[: match.start()], gap[match.start() :]) if match else ("", gap)
    return _Gap(has_comma, " " + beside if beside.startswith("#") else beside, above)


def _leading_space(above: str) -> str:
    """Return the white space before a member, without the comments and blank lines in it."""
    match = _BREAK.match(above)
    return match[0] + lines_of(above)[-1] if match else above


def _separator(text: str, collection: Syntax, gaps: list[_Gap], next_line: str) -> str:
    """Return the white space to write before a new member, copied from the existing members where possible."""
    if len(gaps) > 2:
        return _leading_space(gaps[-2].above)
    if len(gaps) == 2 and _BREAK.match(gaps[0].above):
        return next_line
    return "" if is_compact(text, collection) else " "


def is_compact(text: str, node: Syntax) -> bool:
    """Return whether the node stands in JSON that is written without spaces, such as `{"a":1}`."""
    holder: Syntax | None = node
    while holder is not None and not holder.pairs:
        holder = holder.parent
    return holder is not None and text[holder.children[0].end : holder.children[1].start] == ":"
