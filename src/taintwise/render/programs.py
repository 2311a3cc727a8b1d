"""Runs helm, kustomize or kubectl on a copy of the files that it needs, and keeps what it prints by their content."""

import hashlib
import json
import os
import re
import shutil
import subprocess
import tempfile
import threading
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from msgspec import Struct

from taintwise.downloads.store import Store, digest_of
from taintwise.formats.documents import Document
from taintwise.formats.files import is_file, read_buffer, real_path
from taintwise.formats.limits import MAX_RENDER_SECONDS
from taintwise.formats.streams import documents_in, text_of
from taintwise.formats.yaml_documents import yaml_documents
from taintwise.model.errors import InputError
from taintwise.render.obstacles import Obstacle, ObstacleError
from taintwise.render.redaction import redacted

_MOST_ERROR_CHARACTERS = 400
_CACHE_FORMAT = 1
_VERSION_ARGUMENTS = {"helm": ["version", "--short"], "kustomize": ["version"], "kubectl": ["version", "--client"]}
# No plugin is found, and no git repository is reached.
_CONFINED = {"HELM_NO_PLUGINS": "1", "HELM_PLUGINS": os.devnull, "GIT_ALLOW_PROTOCOL": "none"}
_CONFINED |= {"GOGC": "400"}  # such a short run spends a quarter of its time collecting garbage


class Outcome(Struct, frozen=True):
    text: str
    stderr: str = ""  # on one line; empty if the program succeeded


@dataclass
class Files:
    """What a program is shown, by relative path. It is complete before `digest` is first read."""

    contents: dict[str, bytes] = field(default_factory=dict)
    links: dict[str, str] = field(default_factory=dict)  # each to another of these paths

    @cached_property
    def digest(self) -> str:
        sums = {path: hashlib.sha256(content).hexdigest() for path, content in self.contents.items()}
        return digest_of(sorted(sums.items()), sorted(self.links.items()))

    def write(self, stage: Path) -> None:
        for folder in {(stage / path).parent for path in (*self.contents, *self.links)}:
            folder.mkdir(parents=True, exist_ok=True)
        for path, content in self.contents.items():
            (stage / path).write_bytes(content)
        for path, target in self.links.items():
            if not os.path.lexists(stage / path):
                (stage / path).symlink_to(stage / target)


class Programs:
    """Threads may share one."""

    def __init__(self, store: Store) -> None:
        self.store = store
        self._found: dict[tuple[str, ...], tuple[str, str]] = {}
        self._lock = threading.Lock()

    def find(self, *names: str) -> str:
        """The first of them that is on PATH."""
        return self._path_and_version(names)[0]

    def render(self, names: tuple[str, ...], arguments: Sequence[str], *files: Files) -> Outcome:
        """Paths in the arguments, and in an error, are those of `files`."""
        program, version = self._path_and_version(names)
        key = digest_of(_CACHE_FORMAT, version, arguments, [each.digest for each in files])
        if (text := self.store.rendering(key)) is not None:
            return Outcome(text)
        with tempfile.TemporaryDirectory(prefix="taintwise-") as scratch:
            stage = real_path(scratch)
            try:
                for each in files:
                    each.write(stage)
            except OSError as error:
                raise InputError(f"cannot copy its files: {error.strerror}") from None
            outcome = run([program, *arguments], stage, _CONFINED)
        if outcome.stderr:
            return Outcome("", outcome.stderr.replace(f"{stage}{os.sep}", ""))
        text = redacted(outcome.text)
        self.store.keep_rendering(key, text)
        return Outcome(text)

    def _path_and_version(self, names: tuple[str, ...]) -> tuple[str, str]:
        with self._lock:
            if names not in self._found:
                name = next(filter(shutil.which, names), None)
                if name is None:
                    detail = f"neither {' nor '.join(names)} is on PATH" if names[1:] else f"{names[0]} is not on PATH"
                    raise ObstacleError(Obstacle.PROGRAM_MISSING, detail)
                path = str(Path(shutil.which(name) or name).absolute())
                self._found[names] = path, run([path, *_VERSION_ARGUMENTS[name]], None, _CONFINED).text
            return self._found[names]


def run(command: Sequence[str], folder: Path | None, environment: Mapping[str, str]) -> Outcome:
    """No shell is involved, and the user's kubeconfig is hidden, so that the result is the same for everyone."""
    name = Path(command[0]).name
    with tempfile.NamedTemporaryFile(prefix="taintwise-") as output:
        try:
            done = subprocess.run(
                command,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=subprocess.PIPE,
                cwd=folder,
                env={**os.environ, "KUBECONFIG": os.devnull, **environment},
                timeout=MAX_RENDER_SECONDS,
                check=False,
            )
        except subprocess.TimeoutExpired:
            raise InputError(f"{name} did not finish in {MAX_RENDER_SECONDS} seconds") from None
        except (OSError, ValueError) as error:
            raise InputError(f"cannot run {name}: {error}") from None
        if done.returncode:
            return Outcome("", _one_line(done.stderr.decode(errors="replace")) or f"exit code {done.returncode}")
        try:
            return Outcome(text_of(read_buffer(output.name), name))
        except InputError as error:
            raise InputError(f"what {name} prints cannot be read: {error.cause}") from None


def _one_line(stderr: str) -> str:
    start = re.search("(?im)^error: ", stderr)  # warnings come first
    return " ".join(stderr[start.end() if start else 0 :].partition("Use --debug flag")[0].split())


def shortened(stderr: str) -> str:
    """Errors are wrapped from the outside in, so the cause is at the end."""
    return stderr if len(stderr) <= _MOST_ERROR_CHARACTERS else "..." + stderr[-_MOST_ERROR_CHARACTERS:]


def rendered_documents(text: str, reported_file: str) -> Iterator[Document]:
    try:
        yield from yaml_documents(text, reported_file)
    except InputError as error:  # its line is one of the output, which the user does not have
        raise InputError(f"what it renders cannot be read: {error.cause}", reported_file) from None


def source_documents(file: Path) -> list[Document]:
    """Of a file that is read only to find a line or a reference. The program that renders it says if it is broken."""
    try:
        return list(documents_in(read_buffer(str(file)), str(file))) if is_file(file) else []
    except InputError:
        return []


def inline_documents(text: str, file: str) -> list[Document]:
    """As `source_documents`, of YAML that is written in a string."""
    try:
        return list(yaml_documents(text, file))
    except InputError:
        return []


def as_yaml(data: object) -> bytes:
    """JSON is YAML, but for surrogate pairs, and for the characters that YAML wants escaped."""
    text = json.dumps(data, ensure_ascii=False) + "\n"  # helm drops an unfinished last line of 4,096 bytes
    return re.sub("[\x7f-\x9f\u2028\u2029\ufeff]", lambda it: f"\\u{ord(it[0]):04x}", text).encode(errors="replace")
