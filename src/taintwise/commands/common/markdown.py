"""Builds Markdown for pull-request comments. Text from the input is escaped, so it cannot add links or markup."""

import re
from bisect import bisect_right
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import accumulate

from taintwise.formats.safe_text import safe_to_show
from taintwise.model.text import plural

_MOST_CHARACTERS = 55_000  # GitHub refuses a comment of more than 65,536
_MARKUP = re.compile(r"[\\`*_\[\]<>|~&!#$]")
# GitHub turns these into mentions, links and emoji even when they are escaped; a zero-width space stops it.
_AUTOLINKED = re.compile(r"@|(?<=www)(?=\.)|:(?=//)|:(?=\w+:)")


def escaped(text: str) -> str:
    """Return the text escaped so that GitHub shows it literally."""
    return _AUTOLINKED.sub(r"\g<0>&#8203;", _MARKUP.sub(r"\\\g<0>", safe_to_show(text)))


def table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> list[str]:
    """Return the lines of a table. The caller must escape the cells."""
    return [f"| {' | '.join(cells)} |" for cells in (header, ["---"] * len(header), *rows)]


def table_that_fits(header: Sequence[str], rows: Sequence[Sequence[str]]) -> Iterator[str]:
    """Yield a blank line and a table with as many rows as fit in a comment, and then the number of other rows."""
    row_lengths = [sum(len(cell) + len(" | ") for cell in row) for row in rows]
    shown = bisect_right(list(accumulate(row_lengths)), _MOST_CHARACTERS)
    if shown:
        yield from ["", *table(header, rows[:shown])]
    if shown < len(rows):
        yield from ["", f"{plural(len(rows) - shown, 'more row')} did not fit in a comment; `-o text` lists every row."]


def bullet_lists(sections: Mapping[str, Sequence[str]]) -> Iterator[str]:
    """Yield a bold title and a bullet list for each section that is not empty."""
    for title, texts in sections.items():
        if texts:
            yield from ["", f"**{title}**", ""]
            for text in texts:
                yield f"- {escaped(text)}"
