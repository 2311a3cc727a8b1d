"""Parses HCL's native syntax, as defined by hclsyntax/spec.md in HashiCorp's hcl repository.

This is a recursive descent parser that holds one current token. A method that parses a construct starts at the
construct's first token, and stops at the token after the construct. Strings with `${...}` go to `TemplateParser`, which
shares this parser's offset. `advance` runs for every token, so keep it fast.
"""

import re
from fractions import Fraction

from taintwise.terraform.syntax import Block, Expression, Loop, Place, TerraformFile
from taintwise.terraform.template_parser import TemplateParser

# Skips white space and comments, and then matches one token. The name of the group that matches is the token's kind.
# `plain` is a whole string without escapes or interpolation, and `quote` is the opening quote of any other string.
_TOKEN = re.compile(
    r"(?:[ \t\r\ufeff]++|(?:\#|//)[^\r\n]*+|/\*.*?\*/)*+"
    r"(?:(?P<name>[^\W\d][\w-]*+(?:::[\w-]++)*+)|(?P<newline>\n)|(?P<plain>\"[^\"\\\n$%]*+\")|(?P<quote>\")"
    r"|(?P<number>[0-9]++(?:\.[0-9]++)?(?:[eE][+-]?[0-9]++)?)|(?P<heredoc><<-?[\w-]++\r?\n)"
    r"|(?P<sign>=>|\.\.\.|[=!<>]=|&&|\|\||~\}|/\*|.)|(?P<end>\Z))",
    re.DOTALL,
)
# The binary operators, from the lowest precedence to the highest.
_LEVELS = (("||",), ("&&",), ("==", "!="), ("<", ">", "<=", ">="), ("+", "-"), ("*", "/", "%"))
_PRECEDENCE = {operator: level for level, operators in enumerate(_LEVELS, 1) for operator in operators}
_HEREDOC_WITH_SPACES = re.compile(r"<<-?[\w-]++[ \t]++\r?\n")
_TOKEN_DESCRIPTIONS = {
    "newline": "the end of the line",
    "end": "the end of the file",
    "name": "a name",
    "plain": "a string",
    "quote": "a string",
    "heredoc": "a string",
    "number": "a number",
}
_KEYWORDS = {"true": True, "false": False, "null": None}
_NUMBER = re.compile(r"[+-]?(?:[0-9]{1,200}\.?[0-9]{0,200}|\.[0-9]{1,200})(?:[eE][+-]?[0-9]{1,3})?")


def parse_number(text: str) -> int | Fraction | None:
    """Return the exact number that a text such as `1.5e3` spells, or None if the text is not a number."""
    if not _NUMBER.fullmatch(text):
        return None
    number = int(text) if text.isdigit() else Fraction(text)
    return int(number) if number.denominator == 1 else number


class Parser:
    """Parses `text`, which is a whole file, or a string of the file that starts at `line`."""

    def __init__(self, file: TerraformFile, text: str, line: int = 1) -> None:
        self.file, self.text, self.offset, self.line = file, text, 0, line
        self.kind = self.token = ""
        self.place = Place(file, line)
        self.skips_newlines = False  # true inside brackets, except in the braces of an object or a block

    def advance(self) -> str:
        """Move to the next token, and return the token that was current."""
        passed = self.token
        while match := _TOKEN.match(self.text, self.offset):
            self.kind = kind = match.lastgroup or ""
            self.line += self.text.count("\n", self.offset, match.start(kind))
            self.token, self.offset = match[kind], match.end()
            if self.place.line != self.line:
                self.place = Place(self.file, self.line)
            self.line += kind in ("newline", "heredoc")
            if kind != "newline" or not self.skips_newlines:
                break
        return passed

    def require(self, *tokens: str) -> None:
        """Raise InputError unless the current token is one of these. The token is not consumed."""
        if self.token not in tokens:
            raise self._unexpected(" or ".join(tokens))

    def _unexpected(self, wanted: str) -> Exception:
        """Return the syntax error for the current token."""
        # These two mistakes cannot be seen in an editor, so the message must name them.
        if self.token == "\xa0":
            return self.place.error(
                "a no-break space (U+00A0) is used instead of a space, which happens in text copied from a web page"
            )
        if self.token == "<" and _HEREDOC_WITH_SPACES.match(self.text, self.offset - 1):
            return self.place.error(
                "the line that starts a heredoc, such as <<EOT, ends with a space; remove the space"
            )
        # The token is described and not quoted, because it may be part of a secret.
        description = _TOKEN_DESCRIPTIONS.get(self.kind) or repr(self.token)
        return self.place.error(f"expected {wanted}, found {description}")

    def _take(self, token: str) -> bool:
        """Consume the current token if it is the given token, and return whether it was."""
        if is_there := self.token == token:
            self.advance()
        return is_there

    def _expect(self, token: str) -> None:
        """Consume the given token, or raise InputError."""
        self.require(token)
        self.advance()

    def _name(self) -> str:
        """Consume a name and return it, or raise InputError."""
        if self.kind != "name":
            raise self._unexpected("a name")
        return self.advance()

    def _open(self, skips_newlines: bool) -> bool:
        """Consume an opening bracket and set how newlines are treated. Return the old setting for `_close`."""
        outer, self.skips_newlines = self.skips_newlines, skips_newlines
        self.advance()
        return outer

    def _close(self, closer: str, outer: bool) -> None:
        """Restore the outer treatment of newlines, and consume the closing bracket."""
        self.skips_newlines = outer
        self._expect(closer)

    def _skip_newlines(self) -> None:
        while self.kind == "newline":
            self.advance()

    def whole_file(self) -> Block:
        """Parse the text as a file. Return a block without a kind that holds the file's content."""
        self.advance()
        return self._body(Block("", (), Place(self.file, 1), {}), "")

    def whole_expression(self) -> Expression:
        """Parse the text as exactly one expression."""
        self._open(skips_newlines=True)
        expression = self.expression()
        if self.kind != "end":
            raise self._unexpected("the end of the expression")
        return expression

    def whole_template(self) -> Expression:
        """Parse the text as a template without quotes, such as a file for `templatefile()`."""
        return TemplateParser(self).bare()

    def _body(self, block: Block, closer: str) -> Block:
        """Parse attributes and nested blocks into `block`, up to the closing token."""
        self._skip_newlines()
        while self.token != closer:
            if self.kind == "end":
                raise block.place.error("this block is not closed")
            place, name = self.place, self._name()
            if not self._take("="):
                block.add(self._block(name, place))
            elif name in block.body:
                raise place.error(f"{name} is set twice")
            else:
                block.body[name] = self.expression()
            if self.kind not in ("newline", "end") and self.token != closer:
                raise self._unexpected("the end of the line")
            self._skip_newlines()
        return block

    def _block(self, kind: str, place: Place) -> Block:
        """Parse the labels and the body of a block whose kind was just consumed."""
        labels = []
        while self.kind in ("name", "plain", "quote"):
            labels.append(self.advance() if self.kind == "name" else str(self._term().detail))
        self.require("{", "=")
        self._expect("{")
        block = self._body(Block(kind, tuple(labels), place, {}), "}")
        self.advance()
        return block

    def expression(self) -> Expression:
        """Parse one expression, including a conditional such as `a ? b : c`."""
        first = self._operation(1)
        if not self._take("?"):
            return first
        if_true = self.expression()
        self._expect(":")
        return Expression("conditional", first.place, None, (first, if_true, self.expression()))

    def _operation(self, lowest: int) -> Expression:
        """Parse binary operators whose precedence is at least `lowest`."""
        left = self._operand()
        while (level := _PRECEDENCE.get(self.token, 0)) >= lowest:
            left = Expression("operation", left.place, self.advance(), (left, self._operation(level + 1)))
        return left

    def _operand(self) -> Expression:
        """Parse a term with its unary operators, attributes and indexes, such as `!var.flags[0]`."""
        if self.token in ("!", "-"):
            return Expression("operation", self.place, self.advance(), (self._operand(),))
        return self._steps(self._term())

    def _steps(self, value: Expression, openers: tuple[str, ...] = (".", "[")) -> Expression:
        """Parse the attributes, indexes and splats that follow a value, such as `.pools[*].name`."""
        while self.token in openers:
            is_dot = self.token == "."
            outer = self._open(self.skips_newlines or not is_dot)
            if self._take("*"):
                key = None
            elif is_dot:
                key = self._dotted_key()
            else:
                key = self.expression()
            if not is_dot:
                self._close("]", outer)
            if key:
                value = Expression("step", value.place, None, (value, key))
            else:
                # After the old `.*`, an index applies to the list of results.
                element_steps = self._steps(Expression("name", value.place, "*"), (".",) if is_dot else (".", "["))
                value = Expression("splat", value.place, None, (value, element_steps))
        return value

    def _dotted_key(self) -> Expression:
        """Parse the key after a dot: a name, or an index in the old form `list.0`."""
        return self._term() if self.kind == "number" else Expression("literal", self.place, self._name())

    def _term(self) -> Expression:
        """Parse a literal, a name, a function call, a template or anything in brackets."""
        place = self.place
        match self.kind, self.token:
            case "plain", _:
                return Expression("literal", place, self.advance()[1:-1])
            case "name", _:
                return self._named(place, self.advance())
            case "number", text if (number := parse_number(text)) is not None:
                self.advance()
                return Expression("literal", place, number)
            case "quote" | "heredoc", opener:
                template = TemplateParser(self)
                expression = template.quoted() if opener == '"' else template.heredoc(opener)
                self.advance()
                return expression
            case _, "(" | "[" | "{":
                return self._bracketed(place, self.token)
        raise self._unexpected("a value")

    def _named(self, place: Place, name: str) -> Expression:
        """Parse a term whose name was just consumed: a keyword, a reference or a function call."""
        if self.token != "(":
            is_keyword = name in _KEYWORDS
            return Expression("literal" if is_keyword else "name", place, _KEYWORDS.get(name, name))
        outer = self._open(skips_newlines=True)
        arguments = self._items(")")
        call = Expression("call", place, (name, self._take("...")), arguments)
        self._close(")", outer)
        return call

    def _bracketed(self, place: Place, opener: str) -> Expression:
        """Parse an expression in parentheses, a tuple, an object or a `for` expression."""
        outer = self._open(skips_newlines=True)
        if opener == "(":
            expression = self.expression()
        elif self.token == "for":
            expression = self._for(place, has_keys=opener == "{")
        elif opener == "[":
            expression = Expression("tuple", place, None, self._items("]"))
        else:
            expression = self._object(place)
        self._close({"(": ")", "[": "]", "{": "}"}[opener], outer)
        return expression

    def _items(self, closer: str) -> tuple[Expression, ...]:
        """Parse expressions that are separated by commas, up to the closing bracket."""
        items = []
        while self.token != closer:
            items.append(self.expression())
            if not self._take(","):
                break
        return tuple(items)

    def _object(self, place: Place) -> Expression:
        """Parse the entries of an object. A key that is a bare name is a string, not a reference."""
        parts: list[Expression] = []
        self.skips_newlines = False
        while self.token != "}":
            word = self.token if self.kind == "name" else ""
            key = self.expression()
            if word and not key.parts:
                key = Expression("literal", key.place, word)
            self.require("=", ":")
            self.advance()
            parts += (key, self.expression())
            if not self._take(",") and self.kind != "newline":
                break
            self._skip_newlines()
        return Expression("object", place, None, tuple(parts))

    def loop_head(self) -> tuple[Loop, Expression]:
        """Parse `for key, value in collection`, and return the loop's variables and the collection."""
        self.advance()
        first = self._name()
        loop = Loop(first, self._name()) if self._take(",") else Loop("", first)
        self._expect("in")
        return loop, self.expression()

    def _for(self, place: Place, has_keys: bool) -> Expression:
        """Parse a `for` expression. `has_keys` is true for the form that builds an object."""
        loop, collection = self.loop_head()
        self._expect(":")
        results = [self.expression()]
        if has_keys:
            self._expect("=>")
            results.insert(0, self.expression())
            loop = loop._replace(is_grouped=self._take("..."))
        condition = self.expression() if self._take("if") else Expression("literal", place, True)
        return Expression("for", place, loop, (collection, condition, *results))
