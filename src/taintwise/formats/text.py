"""Decodes text as real tools leave it: in any common encoding, and with *chatter* above the content.

Chatter is the warnings that kubectl and helm print on stderr, which `2>&1` puts at the top of a file.
"""

import codecs
import re
from json import detect_encoding

from taintwise.formats.buffers import Buffer
from taintwise.model.errors import InputError

# Blank lines and chatter, at the start of the text.
_CHATTER = r"(?:[ \t]*\r?\n|(?:Warning: |WARNING: |[EWI][0-9]{4} [0-9:.]+ |Flag --|Pulled: |Digest: )[^\n]*\n)*+"
_CHATTER_BYTES = re.compile(_CHATTER.encode())
_CHATTER_TEXT = re.compile(_CHATTER)
_JSON_START = re.compile(rb'\s*+(?:\[\s*+)?\{\s*+["}/]')
_CONTENT_START = re.compile(rb"\s*+[a-z{#-]")
_CHUNK_BYTES = 2**20


def content_start(buffer: Buffer) -> int:
    """Return the offset at which the content starts, after a byte-order mark and chatter."""
    chatter = _CHATTER_BYTES.match(buffer, len(codecs.BOM_UTF8) if buffer[:3] == codecs.BOM_UTF8 else 0)
    return chatter.end() if chatter else 0


def is_blank(buffer: Buffer) -> bool:
    """Return whether there is only white space, a byte-order mark or a tool's warnings, as after a failed command."""
    if _CONTENT_START.match(buffer):  # spares decoding a large dump
        return False
    chunks = (buffer[start : start + _CHUNK_BYTES] for start in range(0, len(buffer), _CHUNK_BYTES))
    return not any(without_chatter(f"{decode_leniently(chunk)}\n").strip(" \t\r\n\f\v\ufeff") for chunk in chunks)


def json_start(buffer: Buffer) -> int | None:
    """Return the offset at which the JSON starts, or None if the buffer is not JSON in UTF-8."""
    start = content_start(buffer)
    return start if _JSON_START.match(buffer, start) else None


def refuse_binary(head: bytes, file: str) -> None:
    """Raise InputError if the first bytes of a file show that it is not text."""
    if head.startswith(b"\x1f\x8b"):
        raise InputError("this is a gzip archive; unpack it first", file)
    before, nul, _ = decode_leniently(head).partition("\0")
    if nul:
        raise InputError("not text: the file has a NUL byte", file, before.count("\n") + 1)


def decode_leniently(data: bytes) -> str:
    """Decode bytes for a first look at a file. An invalid byte is replaced, and is not an error."""
    return data.decode(detect_encoding(data), "replace")


def decode_text(data: bytes, file: str) -> str:
    """Decode UTF-8, UTF-16 or UTF-32. Raise InputError with the line of an invalid byte."""
    encoding = detect_encoding(data)
    try:
        return data.decode(encoding)
    except UnicodeDecodeError as error:
        line = data[: error.start].decode(encoding, "replace").count("\n") + 1
        cause = f"byte 0x{data[error.start]:02x} is not {encoding[:6].upper().rstrip('-')}; save the file as UTF-8"
        raise InputError(cause, file, line) from None


def without_inner_marks(text: str) -> str:
    """Remove the byte-order marks that joining several files leaves at the start of a line."""
    return text.replace("\n\ufeff", "\n")


def without_chatter(text: str) -> str:
    """Blank the warning lines at the top. Every other character keeps its line and its offset."""
    chatter = _CHATTER_TEXT.match(text)
    end = chatter.end() if chatter else 0
    if not text[:end].strip():
        return text
    return re.sub(r"[^\r\n]", " ", text[:end]) + text[end:]
