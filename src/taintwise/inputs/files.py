"""Opens files and standard input, within the limits."""

import mmap
import os
import stat
import sys
from pathlib import Path
from typing import BinaryIO

from taintwise.inputs.formats.json_reader import Buffer
from taintwise.inputs.limits import MAX_JSON_BYTES, MAX_TEXT_BYTES
from taintwise.model.errors import InputError, did_you_mean

STDIN = "-"
STDIN_NAME = "<stdin>"
_MAP_FROM_BYTES = 2**22

# Unlike pathlib's, these answer for a link that leads to itself and for a path that may not be read.
is_file, is_folder = os.path.isfile, os.path.isdir


def real_path(path: str | Path) -> Path:
    return Path(os.path.realpath(path))


def read_buffer(file: str) -> Buffer:
    """A large file is mapped and not read, so that the parts already decoded can be let go."""
    if file == STDIN:
        return _read_stream(sys.stdin.buffer, STDIN_NAME)
    try:
        with Path(file).open("rb") as stream:
            return _read_stream(stream, file)
    except OSError as error:
        raise unreadable(file, error) from None


def unreadable(file: str, error: OSError) -> InputError:
    cause, folder = (error.strerror or "cannot be read").lower(), Path(file).parent
    if isinstance(error, FileNotFoundError) and is_folder(folder) and os.access(folder, os.R_OK):
        cause += did_you_mean(Path(file).name, (entry.name for entry in folder.iterdir()), count=1)
    return InputError(cause, file)


def _read_stream(stream: BinaryIO, name: str) -> Buffer:
    try:
        status = os.fstat(stream.fileno())
        size = status.st_size if stat.S_ISREG(status.st_mode) else 0
    except OSError:  # a stream with no descriptor
        size = 0
    if size > MAX_JSON_BYTES:
        raise InputError(f"larger than {MAX_JSON_BYTES // 2**30} GiB", name)
    if size >= _MAP_FROM_BYTES:
        return mmap.mmap(stream.fileno(), 0, access=mmap.ACCESS_READ)
    return stream.read() if size else _spool(stream, name)


def _spool(stream: BinaryIO, name: str) -> Buffer:
    """A pipe goes through a temporary file once it is large, so that it costs no more memory than a file does."""
    chunk = stream.read(_MAP_FROM_BYTES)
    if len(chunk) < _MAP_FROM_BYTES:
        return chunk
    import tempfile

    most = MAX_JSON_BYTES if chunk.lstrip().startswith(b"{") else MAX_TEXT_BYTES
    with tempfile.TemporaryFile() as spool:
        while chunk:
            spool.write(chunk)
            if spool.tell() > most:
                raise InputError(f"larger than {most // 2**30} GiB", name)
            chunk = stream.read(_MAP_FROM_BYTES)
        spool.flush()
        return mmap.mmap(spool.fileno(), 0, access=mmap.ACCESS_READ)
