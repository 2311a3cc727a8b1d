"""JSON of any size, taken one object at a time so that a dump is never whole in memory."""

import re
from collections.abc import Iterator
from functools import lru_cache

import msgspec

from taintwise.formats.buffers import Buffer, ForwardReader
from taintwise.formats.limits import MAX_OBJECT_BYTES, TOO_DEEP
from taintwise.model.errors import InputError
from taintwise.model.origins import FieldPath, Location

_SKIP_VALUE = msgspec.json.Decoder(msgspec.Raw)
_TOKEN = re.compile(rb"[^ \t\r\n]|\Z")
_NEXT_OBJECT = re.compile(rb",[ \t\r\n]*(?=\{)")
_PLAIN_KEY = re.compile(rb'[ \t\r\n]*"(\w{1,64})":')
_BYTE_OFFSET = re.compile(r" \(byte ([0-9]+)\)")
_NOT_A_KEY = {b"}": "a comma comes before the closing brace", b"/": "comments are not allowed"}
_READ_AHEAD_AFTER = 2**23  # bytes of one array
_EXCERPT_BYTES = 160


class JsonCursor(ForwardReader):
    """Walks forwards through JSON. It steps over values at msgspec's speed, without building them."""

    def __init__(self, buffer: Buffer, file: str, start: int = 0, first_line: int = 1) -> None:
        super().__init__(buffer, first_line)
        self.position = start
        self._view = memoryview(buffer)
        self._file = file

    def peek(self) -> bytes:
        """Move to the next token and return its first byte, or nothing at the end."""
        token = _TOKEN.search(self._buffer, self.position)
        assert token is not None
        self.position = token.start()
        return token[0]

    def line(self) -> int:
        """The line of the next token."""
        self.peek()
        return self.line_at(self.position)

    def take(self) -> bytes:
        """The next value's text."""
        self.peek()
        return self._take_here()

    def _take_here(self) -> bytes:
        start, self.position = self.position, self._end_of_value()
        if self.position - start > MAX_OBJECT_BYTES:
            raise self._error(f"one value is larger than {MAX_OBJECT_BYTES // 2**20} MiB", start)
        text = self.between(start, self.position)
        if self._counted == start:
            self._counted = self.position
            if b"\n" in text:  # looking is many times quicker than counting
                self._line += text.count(b"\n")
        return text

    def skip(self, text: bytes) -> bool:
        is_next = self._buffer[self.position : self.position + len(text)] == text
        self.position += len(text) * is_next
        return is_next

    def since(self, start: int) -> bytes:
        return self._buffer[start : self.position]

    def members(self) -> Iterator[str]:
        """Enter an object and stop before each value, which the caller must take or enter."""
        for _ in self._entries(b"}"):
            yield self._take_key()

    def _take_key(self) -> str:
        if plain := _PLAIN_KEY.match(self._buffer, self.position):
            self.position = plain.end()
            return plain[1].decode()
        if self.peek() != b'"':
            cause = _NOT_A_KEY.get(self.peek(), "expected a key in double quotes")
            raise self._error(f"not JSON: {cause}", self.position)
        try:
            key = msgspec.json.decode(self.take(), type=str)
        except (msgspec.DecodeError, UnicodeError):
            raise self._error("not JSON: a key is not valid UTF-8", self.position) from None
        self._expect(b":")
        return key

    def elements(self) -> Iterator[int]:
        """Enter an array and stop before each element, which the caller must take or enter."""
        return self._entries(b"]")

    def texts(self) -> Iterator[tuple[int, bytes]]:
        """Take an array, as the line and the text of each element."""
        start = self.position
        for _ in self.elements():
            yield self.line(), self._take_here()
            for line, text in self._following_objects():
                yield line, text
                if self.position - start > _READ_AHEAD_AFTER:
                    yield from self._found_ahead()
                    start = self.position

    def _following_objects(self) -> Iterator[tuple[int, bytes]]:
        while self._counted == self.position and (gap := _NEXT_OBJECT.match(self._buffer, self.position)):
            self._line += gap[0].count(b"\n")
            self._counted = self.position = gap.end()
            yield self._line, self._take_here()

    def _found_ahead(self) -> Iterator[tuple[int, bytes]]:
        """As `_following_objects`, while another process finds where each ends."""
        from taintwise.formats.read_ahead import read_ahead

        spans = (
            (line, self.position - len(text), self.position, self._line) for line, text in self._following_objects()
        )
        for line, start, end, last_line in read_ahead(spans):
            self._counted = self.position = end
            self._line = last_line
            yield line, self.between(start, end)

    def _entries(self, closer: bytes) -> Iterator[int]:
        self.peek()
        self.position += 1
        count = 0
        while self.peek() != closer:
            if count:
                self._expect(b",")
            yield count
            count += 1
        self.position += 1

    def _expect(self, token: bytes) -> None:
        found = self.peek()
        if found != token:
            cause = f"expected {token.decode()!r}" if found else "the file ends in the middle of a value"
            raise self._error(f"not JSON: {cause}", self.position)
        self.position += 1

    def _end_of_value(self) -> int:
        try:
            return self.position + len(_SKIP_VALUE.decode(self._view[self.position :]))
        except msgspec.DecodeError as error:
            message = str(error)
        except RecursionError:
            raise self._error(TOO_DEEP, self.position) from None
        # msgspec has no call for "one value and its end", but its complaint about what follows gives the place.
        offset = _BYTE_OFFSET.search(message)
        if offset is None:
            raise self._error("not JSON: the file ends in the middle of a value", len(self._buffer) - 1)
        if "trailing characters" in message:
            return self.position + int(offset[1]) - 1
        cause = message[: offset.start()].removeprefix("JSON is malformed: ")
        raise self._error(f"not JSON: {cause}", self.position + int(offset[1]))

    def _error(self, cause: str, offset: int) -> InputError:
        return InputError(cause, self._file, self.line_at(offset))


class JsonLocator(msgspec.Struct, eq=False, gc=False):
    _file: str
    _text: bytes
    _line: int

    def locate(self, path: FieldPath) -> Location:
        offset = 0
        for step in path:
            found = _children(self._text, self._file, offset).get(step)
            if found is None:
                break
            offset = found
        line_start = self._text.rfind(b"\n", 0, offset) + 1
        # In JSON that is all on one line, the value says more than the start of the line does.
        start = line_start if line_start and offset - line_start < _EXCERPT_BYTES else offset
        excerpt = self._text[start : start + _EXCERPT_BYTES].partition(b"\n")[0].decode(errors="replace")
        return Location(self._file, self._line + self._text.count(b"\n", 0, offset), excerpt.strip())


@lru_cache(maxsize=64)
def _children(text: bytes, file: str, offset: int) -> dict[str | int, int]:
    """Where each member or element starts. It is kept, since a Terraform plan is asked once for each resource."""
    cursor, found = JsonCursor(text, file, offset), dict[str | int, int]()
    opener = cursor.peek()
    for name in cursor.members() if opener == b"{" else cursor.elements() if opener == b"[" else ():
        cursor.peek()
        found[name] = cursor.position
        cursor.take()
    return found
