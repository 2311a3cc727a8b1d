"""A manifest on disk, as text that can be edited and then written back in its own encoding."""

import codecs
from collections.abc import Sequence
from functools import cached_property
from json import detect_encoding
from pathlib import Path
from typing import Any

from taintwise.commands.fix.edit.dialects import JSON, YAML
from taintwise.commands.fix.edit.editor import edit
from taintwise.commands.fix.edit.operations import Change, EditError
from taintwise.commands.fix.edit.seals import why_sealed
from taintwise.formats.atomic_write import WriteError
from taintwise.formats.boundary import Boundary
from taintwise.formats.documents import Document, dig
from taintwise.formats.files import real_path
from taintwise.formats.streams import documents_in
from taintwise.formats.text import json_start, without_chatter
from taintwise.model.errors import InputError
from taintwise.model.origins import Origin
from taintwise.sources.cache.store import cache_folder

MAX_EDITED_BYTES = 16 * 2**20
FILE_CHANGED = "the file changed after taintwise read it. Run fix again"
_BYTE_ORDER_MARK = "\ufeff"


class SourceFile:
    """A file that `fix` reads again in order to edit it. Raises EditError if that fails."""

    def __init__(self, name: str, boundary: Boundary) -> None:
        self.name, self._boundary = name, boundary
        try:
            self._bytes = bytes(boundary.read(Path(name)))
        except InputError as error:
            raise EditError(f"the file cannot be read: {error.cause}") from error
        self._codec = _codec_of(self._bytes)
        try:
            self.original = self.text = self._bytes.decode(self._codec)
            self._dialect = JSON if _is_json(self._head_and_body()[1]) else YAML
            self._values = self._dialect.values(self._head_and_body()[1])
        except (UnicodeError, InputError):
            raise EditError(FILE_CHANGED) from None

    @cached_property
    def protection(self) -> str:
        """Why the file must not be edited, or "" if editing is allowed.

        A file is protected if it is outside the repository, in .git, in the download cache, encrypted or signed. The
        text continues a sentence that starts with "the file".
        """
        path = Path(self.name)
        if not self._boundary.may_write(path):
            return (
                "is outside the repository or inside .git, possibly through a symbolic link. Make the change yourself"
            )
        if real_path(path).is_relative_to(real_path(cache_folder())):
            return (
                "belongs to a chart or module that taintwise pull downloaded. "
                "Make the change in your own values or patches"
            )
        return why_sealed(path, self._bytes, self.original, self._values, self._boundary)

    def original_documents(self) -> list[Document]:
        """Return the file's documents as they were before any edit."""
        return list(documents_in(self._bytes, self.name))

    @property
    def content(self) -> bytes:
        """The edited text, in the file's own encoding."""
        return self.text.encode(self._codec)

    def object_at(self, origin: Origin) -> Any:
        """Return the object at this place in the file, as it was before any edit."""
        return dig(self._values, origin.document, *origin.path)

    def apply(self, changes: Sequence[Change]) -> dict[Change, str]:
        """Edit the text in memory, and return the changes that were refused, each with the reason."""
        head, body = self._head_and_body()
        edited = edit(body, changes, self._dialect)
        self.text = head + edited.text
        return edited.refused

    def write(self) -> None:
        """Save the edited text. Raises EditError if the file is protected, has changed, or cannot be written."""
        if self.protection:
            raise EditError(f"the file {self.protection}")
        try:
            is_written = self._boundary.replace(Path(self.name), self._bytes, self.content)
        except WriteError as error:
            raise EditError(str(error)) from error
        if not is_written:
            raise EditError(FILE_CHANGED)

    def _head_and_body(self) -> tuple[str, str]:
        """Split the text into a head and the documents. The head is a byte order mark and any warnings from kubectl."""
        body = self.text.removeprefix(_BYTE_ORDER_MARK)
        blanked = without_chatter(body)
        if blanked != body:
            body = blanked[blanked.rfind("\n", 0, len(blanked) - len(blanked.lstrip())) + 1 :]
        return self.text[: len(self.text) - len(body)], body


def _codec_of(content: bytes) -> str:
    """Return the file's codec. It keeps a byte order mark as a character, so encoding gives the same bytes back."""
    encoding = detect_encoding(content).removesuffix("-sig")
    if encoding in ("utf-16", "utf-32"):
        return encoding + ("-le" if content.startswith(codecs.BOM_UTF16_LE) else "-be")
    return encoding


def _is_json(text: str) -> bool:
    """Return whether the text is JSON. It is parsed to be sure, because YAML in flow style can start like JSON."""
    try:
        return json_start(text.encode()) is not None and bool(JSON.values(text))
    except InputError:
        return False
