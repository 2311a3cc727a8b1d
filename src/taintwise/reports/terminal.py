"""Text for a terminal. Whatever came from the input goes through `Style`, which keeps it from acting as a command."""

import re
import textwrap
from collections.abc import Iterable, Iterator

from msgspec import Struct

from taintwise.model.origins import Location
from taintwise.reports.caveats import Qualified, caveats, file_and_line

_CODES = {"bold": "1", "dim": "2", "red": "1;31", "green": "1;32", "yellow": "1;33", "blue": "34", "cyan": "1;36"}
# Control characters, line separators, the marks that reorder text, and lone surrogates from undecodable file names.
_UNSAFE = re.compile("[\x00-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]")


def visible(text: str) -> str:
    """The text on one line, with what a terminal would obey written as an escape."""
    return _UNSAFE.sub(lambda found: found[0].encode("unicode_escape").decode(), text)


class Style(Struct, frozen=True):
    colour: bool = False
    width: int | None = None  # None when piped: one line for each statement suits grep
    verbose: bool = False  # every unread entry and assumption, and not their groups

    def paint(self, text: str, look: str = "") -> str:
        return f"\x1b[{_CODES[look]}m{visible(text)}\x1b[0m" if self.colour and look else visible(text)

    def wrap(self, text: str, lead: str = "") -> str:
        """`lead` is our own text, and later lines are indented to its width."""
        if self.width is None:
            return lead + visible(text)
        lines = textwrap.wrap(
            visible(text), max(self.width - len(lead), 40), break_long_words=False, break_on_hyphens=False
        )
        return lead + f"\n{' ' * len(lead)}".join(lines)


def paragraphs(*blocks: Iterable[str]) -> str:
    """Each block is some lines. A blank line parts those that are not empty."""
    return "\n\n".join(filter(None, map("\n".join, blocks))) + "\n"


def caveat_lines(result: Qualified, style: Style) -> Iterator[str]:
    for position, (title, notes) in enumerate(caveats(result, style.verbose).items()):
        yield from [""] * position
        yield style.paint(f"{title}:", "bold")
        yield from (style.wrap(note, "  - ") for note in notes)


def file_lines(location: Location, style: Style) -> Iterator[str]:
    if location.file:
        yield f"  {style.paint('-->', 'blue')} {style.paint(file_and_line(location))}"
