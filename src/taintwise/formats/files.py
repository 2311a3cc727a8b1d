"""Opens files and standard input, and refuses input that is too large."""

import mmap
import os
import stat
import sys
from itertools import chain
from pathlib import Path
from typing import BinaryIO

from taintwise.formats.buffers import Buffer
from taintwise.formats.limits import MAX_JSON_BYTES, MAX_TEXT_BYTES, TOO_LARGE_FOR_TEXT
from taintwise.formats.remembered import remembered
from taintwise.formats.text import json_start, refuse_binary
from taintwise.model.errors import InputError, did_you_mean

STDIN = "-"
STDIN_NAME = "<stdin>"
CHART_FILE = "Chart.yaml"
KUSTOMIZATION_FILES = ("kustomization.yaml", "kustomization.yml", "Kustomization")
TERRAFORM_SUFFIXES = (".tf", ".tofu", ".tf.json", ".tofu.json")
TERRAGRUNT_FILE = "terragrunt.hcl"
_MAP_FROM_BYTES = 2**22
_MOST_REUSED_STEPS = 32

# Unlike pathlib's methods, these never raise. They return False for a loop of links or a path without permission.
is_file, is_folder = os.path.isfile, os.path.isdir


def marks_folder(name: str) -> bool:
    """Return whether a file of this name makes its folder a chart, a kustomization or a Terraform module."""
    return name in (CHART_FILE, TERRAGRUNT_FILE) or name in KUSTOMIZATION_FILES or name.endswith(TERRAFORM_SUFFIXES)


def real_path(path: str | Path) -> Path:
    """Return the absolute path with all links resolved. A path with a NUL byte is returned unchanged."""
    name = real_name(str(path))
    return path if isinstance(path, Path) and name == str(path) else _as_path(name)


_as_path = remembered(Path)


@remembered
def real_name(path: str) -> str:
    """Return `real_path` as a string, which is several times faster to build and to compare than a Path."""
    if "\0" in path:
        return path
    folder, name = os.path.split(path)
    # A file that is not a link reuses its folder's answer, which saves a system call for each step of the path.
    # Windows has further kinds of links. The limit on steps keeps the recursion shallow.
    if os.name == "posix" and name not in ("", ".", "..") and path.count("/") < _MOST_REUSED_STEPS:
        in_real_folder = f"{real_name(folder).removesuffix('/')}/{name}"
        if not os.path.islink(in_real_folder):  # noqa: PTH114 (pathlib's method can raise)
            return in_real_folder
    return os.path.realpath(path)


def read_typed_path(file: str, suggests_names: bool = True) -> Buffer:
    """Read a path that the user typed, or standard input for `-`. Use `Boundary.read` for any other path.

    A large file is memory-mapped, so that the parts already decoded can be released. Raise InputError if the file
    cannot be read. With `suggests_names`, the error for a missing file suggests a similar name in the same folder.
    """
    if "\0" in file:
        raise InputError(f"{file!r} is not a valid file name")
    if file == STDIN and sys.stdin is None:
        raise InputError("standard input is closed", STDIN_NAME)
    try:
        if file == STDIN:
            return _read_stream(sys.stdin.buffer, STDIN_NAME)
        with Path(file).open("rb") as stream:
            return _read_stream(stream, file)
    except OSError as error:
        raise unreadable(STDIN_NAME if file == STDIN else file, error, suggests_names) from None


def unreadable(file: str, error: OSError, suggests_names: bool = True) -> InputError:
    """Return the error for a path that cannot be opened. For a missing file, suggest a similar name beside it."""
    cause, folder = (error.strerror or "cannot be read").lower(), Path(file).parent
    if suggests_names and isinstance(error, FileNotFoundError) and is_folder(folder) and os.access(folder, os.R_OK):
        cause += did_you_mean(Path(file).name, (entry.name for entry in folder.iterdir()), count=1)
    return InputError(cause, file)


def _read_stream(stream: BinaryIO, name: str) -> Buffer:
    """Return the content of an open file or pipe: as bytes if it is small, and memory-mapped if it is large."""
    try:
        status = os.fstat(stream.fileno())
        size = status.st_size if stat.S_ISREG(status.st_mode) else 0
    except OSError:  # a stream with no descriptor
        size = 0
    if 0 < size < _MAP_FROM_BYTES:
        return stream.read()
    head = stream.read(_MAP_FROM_BYTES)
    if len(head) < _MAP_FROM_BYTES:
        return head
    refuse_binary(head[:1024], name)
    is_json = json_start(head) is not None
    if size:
        _refuse_too_large(size, is_json, name)
        return mmap.mmap(stream.fileno(), 0, access=mmap.ACCESS_READ)
    import tempfile

    # A pipe goes through a temporary file once it is large, so that it costs no more memory than a file does.
    with tempfile.TemporaryFile() as spool:
        for chunk in chain([head], iter(lambda: stream.read(_MAP_FROM_BYTES), b"")):
            spool.write(chunk)
            _refuse_too_large(spool.tell(), is_json, name)
        spool.flush()
        return mmap.mmap(spool.fileno(), 0, access=mmap.ACCESS_READ)


def _refuse_too_large(size: int, is_json: bool, name: str) -> None:
    """Raise InputError if the input is larger than the limit for its format."""
    if is_json and size > MAX_JSON_BYTES:
        raise InputError(f"the input is larger than {MAX_JSON_BYTES // 2**30} GiB, which is the limit", name)
    if not is_json and size > MAX_TEXT_BYTES:
        raise InputError(TOO_LARGE_FOR_TEXT, name)
