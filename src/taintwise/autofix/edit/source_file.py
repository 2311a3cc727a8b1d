"""A manifest on disk, as text that can be edited and then written back in its own encoding."""

import codecs
from collections.abc import Sequence
from json import detect_encoding
from pathlib import Path
from typing import Any

from taintwise.autofix.edit.atomic_write import replace_file
from taintwise.autofix.edit.dialects import JSON, YAML
from taintwise.autofix.edit.editor import edit
from taintwise.autofix.edit.operations import Change, EditError
from taintwise.formats.documents import dig
from taintwise.formats.files import is_file
from taintwise.formats.text import json_start, without_chatter
from taintwise.model.errors import InputError
from taintwise.model.origins import Origin

MAX_EDITED_BYTES = 16 * 2**20
CHANGED = "the file changed after it was read; run fix again"
_MARK = "\ufeff"


def can_edit(name: str) -> bool:
    """A pipe cannot be read again, and a file above the limit is a dump that nobody applies."""
    return is_file(name) and Path(name).stat().st_size <= MAX_EDITED_BYTES


class SourceFile:
    """Raises EditError if the file cannot be read again."""

    def __init__(self, name: str) -> None:
        self.name = name
        self._bytes = _read(Path(name))
        self._codec = _codec_of(self._bytes)
        try:
            self.original = self.text = self._bytes.decode(self._codec)
            self._dialect = JSON if _is_json(self._parts()[1]) else YAML
            self._values = self._dialect.values(self._parts()[1])
        except (UnicodeError, InputError):
            raise EditError(CHANGED) from None

    @property
    def content(self) -> bytes:
        return self.text.encode(self._codec)

    def object_at(self, origin: Origin) -> Any:
        """As it was read, before any edit."""
        return dig(self._values, origin.document, *origin.path)

    def apply(self, changes: Sequence[Change]) -> dict[Change, str]:
        """Edit the text in memory. Returns the changes that were refused, each with the reason."""
        head, body = self._parts()
        edited = edit(body, changes, self._dialect)
        self.text = head + edited.text
        return edited.refused

    def write(self) -> None:
        if not replace_file(Path(self.name), self._bytes, self.content):
            raise EditError(CHANGED)

    def _parts(self) -> tuple[str, str]:
        """The byte order mark and any warnings from kubectl, and then the documents."""
        body = self.text.removeprefix(_MARK)
        blanked = without_chatter(body)
        if blanked != body:
            body = blanked[blanked.rfind("\n", 0, len(blanked) - len(blanked.lstrip())) + 1 :]
        return self.text[: len(self.text) - len(body)], body


def _read(path: Path) -> bytes:
    try:
        return path.read_bytes()
    except OSError as error:
        raise EditError(f"the file cannot be read: {error.strerror}") from error


def _codec_of(content: bytes) -> str:
    """One that keeps the byte order mark as a character, so that encoding gives the same bytes back."""
    encoding = detect_encoding(content).removesuffix("-sig")
    if encoding in ("utf-16", "utf-32"):
        return encoding + ("-le" if content.startswith(codecs.BOM_UTF16_LE) else "-be")
    return encoding


def _is_json(text: str) -> bool:
    """YAML in flow style can start like JSON."""
    try:
        return json_start(text.encode()) is not None and bool(JSON.values(text))
    except InputError:
        return False
