"""Formats text for a terminal.

All text from the input must go through `Style`, which escapes control characters and hides credentials.
"""

from collections.abc import Iterable, Iterator

from msgspec import Struct

from taintwise.commands.common.caveats import HasCaveats, caveats, file_and_line
from taintwise.commands.common.wrapping import without_colour, wrap_line
from taintwise.formats.safe_text import escape_control_characters, safe_to_show
from taintwise.model.origins import Location
from taintwise.model.redaction import without_credentials

_CODES = {"bold": "1", "dim": "2", "red": "1;31", "green": "1;32", "yellow": "1;33", "blue": "34", "cyan": "1;36"}


class Verbatim(str):
    """A line of a report that is never wrapped, such as a line of a patch or a row of a table."""

    __slots__ = ()


class Style(Struct, frozen=True):
    """How to print a report: with or without colour, how wide, and how much detail."""

    colour: bool = False
    width: int | None = None  # None when piped: one line for each statement suits grep
    verbose: bool = False  # list every unread entry and assumption, instead of grouping them

    def paint(self, text: str, look: str = "") -> str:
        """Return the text made safe to print, in a colour such as `red` or `bold` if colour is on."""
        return self.paint_patch(without_credentials(text), look)

    def paint_patch(self, text: str, look: str = "") -> str:
        """Return a line of a patch in colour, with control characters escaped.

        Unlike `paint`, this does not hide credentials, because a changed patch would not apply.
        """
        return (
            f"\x1b[{_CODES[look]}m{escape_control_characters(text)}\x1b[0m"
            if self.colour and look
            else escape_control_characters(text)
        )

    def wrap(self, text: str, lead: str = "") -> str:
        """Return the text wrapped to the width, after a prefix such as `  - `. The prefix `lead` is not escaped."""
        if self.width is None:
            return lead + safe_to_show(text)
        indent = " " * len(without_colour(lead))
        return "\n".join(wrap_line(safe_to_show(text), self.width, lead, indent))

    def fit(self, painted: str) -> str:
        """Wrap each line that is wider than the terminal, with a hanging indent. The text must be painted already."""
        if self.width is None or isinstance(painted, Verbatim):
            return painted
        lines = []
        for line in painted.split("\n"):
            text = line.lstrip(" ")
            margin = line.removesuffix(text)
            lines += wrap_line(text, self.width, margin, margin + "  ")
        return "\n".join(lines)


def paragraphs(*blocks: Iterable[str], style: Style) -> str:
    """Join blocks of lines into a report, with a blank line between blocks. Empty blocks are left out.

    On a terminal, every long line is wrapped, unless the line is `Verbatim`.
    """
    texts = ["\n".join(map(style.fit, block)) for block in blocks]
    return "\n\n".join(text for text in texts if text) + "\n"


def caveat_lines(result: HasCaveats, style: Style) -> Iterator[str]:
    """Yield the sections that list what was not checked and what was assumed."""
    for position, (title, notes) in enumerate(caveats(result, style.verbose).items()):
        if position > 0:
            yield ""
        yield style.paint(f"{title}:", "bold")
        yield from (style.wrap(note, "  - ") for note in notes)


def file_lines(location: Location, style: Style) -> Iterator[str]:
    """Yield the line that points at a location, such as `--> web.yaml:12`, if the location has a file."""
    if location.file:
        yield Verbatim(f"  {style.paint('-->', 'blue')} {style.paint(file_and_line(location))}")
