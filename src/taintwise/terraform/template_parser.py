"""Parses HCL's templates: quoted strings, heredocs and template files.

The parser first reads a flat list of pieces: text, `${...}` values and `%{...}` directives. It then nests the pieces
between directives such as `%{ if }` and `%{ endif }` into one expression.
"""

import re
from typing import TYPE_CHECKING

from taintwise.terraform.syntax import Expression, Place

if TYPE_CHECKING:
    from taintwise.terraform.parser import Parser

_OPENER = r"(?P<escaped>\$\$\{|%%\{)|(?P<open>[$%]\{~?)"
_IN_QUOTES = re.compile(rf'\\(?P<code>u[0-9a-fA-F]{{4}}|U[0-9a-fA-F]{{8}}|.)|{_OPENER}|(?P<stop>["\n]|\Z)', re.DOTALL)
_IN_LINES = re.compile(rf"{_OPENER}|(?P<stop>\n|\Z)")
_ESCAPES = {"n": "\n", "r": "\r", "t": "\t", '"': '"', "\\": "\\"}
_CLOSERS = ("else", "endif", "endfor")


class TemplateParser:
    """Parses one template, starting at the parser's offset.

    Each line of text is a separate piece, because the strip marker `~` removes white space from one line only.
    """

    def __init__(self, parser: "Parser") -> None:
        self._parser = parser
        self._start = parser.place
        self._pieces: list[Expression] = []  # text, values, and directives whose form is their keyword
        self._strips_next = False

    def quoted(self) -> Expression:
        """Parse a string whose opening quote was just read."""
        if self._read_line(_IN_QUOTES) != '"':
            raise self._start.error("this string is not closed")
        return self._finished()

    def bare(self) -> Expression:
        """Parse all the remaining text as a template."""
        while self._read_line(_IN_LINES):
            pass
        return self._finished()

    def heredoc(self, opener: str) -> Expression:
        """Parse a heredoc whose opener, such as `<<-EOT`, was just read."""
        parser, mark = self._parser, opener.removeprefix("<<").removeprefix("-").strip()
        closing = re.compile(rf"[ \t]*{re.escape(mark)}[ \t\r]*$", re.MULTILINE)
        while not (match := closing.match(parser.text, parser.offset)):
            if not self._read_line(_IN_LINES):
                raise self._start.error(f"this heredoc has no closing line {mark}")
        parser.offset = match.end()
        if opener.startswith("<<-"):
            self._unindent()
        return self._finished()

    def _read_line(self, pattern: re.Pattern[str]) -> str:
        """Add the pieces of one line. Return what ended the line: a newline, a quote, or "" at the end."""
        parser, texts = self._parser, []
        while match := pattern.search(parser.text, parser.offset):
            texts.append(parser.text[parser.offset : match.start()])
            parser.offset = match.end()
            if match.lastgroup in ("escaped", "code"):
                texts.append(match[0][1:] if match["escaped"] else self._unescaped(match["code"]))
                continue
            if match[0] == "\n":
                texts.append("\n")
            self._add_text("".join(texts))
            if not match["open"]:
                parser.line += match[0] == "\n"
                return match[0]
            texts = []
            self._add_sequence(match[0])
        return ""

    def _unescaped(self, code: str) -> str:
        """Return the character for the code after a backslash, such as `n` or `u00e9`."""
        if code in _ESCAPES:
            return _ESCAPES[code]
        if len(code) > 1 and ((point := int(code[1:], 16)) < 0xD800 or 0xDFFF < point <= 0x10FFFF):
            return chr(point)
        raise self._start.error("the backslash starts an invalid escape; write a backslash as \\\\")

    def _add_text(self, text: str) -> None:
        """Add literal text to the template, without its leading space if a `~}` came before."""
        if text:
            place = Place(self._parser.file, self._parser.line)
            self._pieces.append(Expression("text", place, text.lstrip() if self._strips_next else text))
            self._strips_next = False

    def _add_sequence(self, opener: str) -> None:
        """Parse the `${...}` or `%{...}` whose opener was just read, and add it as a piece."""
        parser = self._parser
        if opener.endswith("~") and self._pieces and self._pieces[-1].form == "text":
            self._pieces[-1].detail = self._pieces[-1].detail.rstrip()
        outer, parser.skips_newlines = parser.skips_newlines, True
        parser.advance()
        self._pieces.append(parser.expression() if opener.startswith("$") else self._directive())
        parser.require("}", "~}")
        parser.skips_newlines, self._strips_next = outer, parser.token == "~}"

    def _directive(self) -> Expression:
        """Parse the inside of `%{...}` into a temporary piece with a form such as `%if`."""
        parser, place = self._parser, self._parser.place
        parser.require("if", "for", *_CLOSERS)
        if parser.token == "for":
            loop, collection = parser.loop_head()
            return Expression("%for", place, loop, (collection,))
        keyword = parser.advance()
        return Expression(f"%{keyword}", place, None, (parser.expression(),) if keyword == "if" else ())

    def _unindent(self) -> None:
        """Remove the indentation that all lines of a `<<-` heredoc share."""
        starts = []  # the first piece of each line
        starts_line = True
        for piece in self._pieces:
            if starts_line:
                starts.append(piece)
            starts_line = piece.form == "text" and piece.detail.endswith("\n")
        # A line that starts with `${...}` has no indentation, so nothing is removed. Blank lines do not count.
        if all(piece.form == "text" for piece in starts):
            filled = [piece for piece in starts if piece.detail.strip() or not piece.detail.endswith("\n")]
            margin = min((len(piece.detail) - len(piece.detail.lstrip()) for piece in filled), default=0)
            for piece in filled:
                piece.detail = piece.detail[margin:]

    def _finished(self) -> Expression:
        """Combine the pieces into one expression."""
        pieces = self._pieces
        if len(pieces) == 1 and pieces[0].form != "text" and not pieces[0].form.startswith("%"):
            return pieces[0]  # "${x}" is x itself, whatever its type
        if all(piece.form == "text" and piece.place == self._start for piece in pieces):
            return Expression("literal", self._start, "".join(piece.detail for piece in pieces))
        pieces.reverse()
        return self._until("")[0]

    def _until(self, *closers: str) -> tuple[Expression, str]:
        """Consume pieces up to one of the closing directives. Return their template and that directive.

        The closer "" means the end of the template. Raise InputError if another directive, or the end, comes first.
        """
        parts, closer, place = [], "", self._start
        while self._pieces and not closer:
            piece = self._pieces.pop()
            if piece.form[1:] in _CLOSERS:
                closer, place = piece.form[1:], piece.place
            else:
                parts.append(self._nested(piece))
        if closer not in closers:
            raise place.error(
                f"%{{ {closer} }} has no matching opening directive" if closer else f"%{{ {closers[-1]} }} is missing"
            )
        return Expression("template", self._start, None, tuple(parts)), closer

    def _nested(self, piece: Expression) -> Expression:
        """Turn a `%for` or `%if` piece and its body into one expression. Return other pieces unchanged."""
        if piece.form == "%for":
            parts = (*piece.parts, Expression("literal", piece.place, True), self._until("endfor")[0])
            return Expression("repetition", piece.place, None, (Expression("for", piece.place, piece.detail, parts),))
        if piece.form == "%if":
            if_true, closer = self._until("else", "endif")
            if_false = self._until("endif")[0] if closer == "else" else Expression("literal", piece.place, "")
            return Expression("conditional", piece.place, None, (*piece.parts, if_true, if_false))
        return piece
