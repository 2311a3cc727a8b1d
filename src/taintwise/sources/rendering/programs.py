"""Runs helm, kustomize or kubectl on a copy of the input files, and caches the output by the content of those files."""

import hashlib
import json
import os
import re
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from msgspec import Struct

from taintwise import __version__
from taintwise.formats.boundary import Boundary
from taintwise.formats.documents import Document
from taintwise.formats.files import real_path
from taintwise.formats.limits import (
    MAX_PROGRAM_MEMORY_BYTES,
    MAX_PROGRAM_OUTPUT_BYTES,
    MAX_RENDER_SECONDS,
    MAX_STAGED_BYTES,
)
from taintwise.formats.parsed_yaml import documents_as_json, documents_from_json
from taintwise.formats.streams import decode_file, documents_in
from taintwise.formats.yaml_documents import yaml_documents
from taintwise.model.errors import InputError
from taintwise.processes.guards import temporary_folder
from taintwise.processes.running import LimitError, ProcessLimits, ProcessResult, run_program
from taintwise.sources.cache.store import DownloadCache, digest_of
from taintwise.sources.obstacles import Obstacle, ObstacleError
from taintwise.sources.rendering.installation import InstalledProgram
from taintwise.sources.rendering.redaction import redact_output

_MOST_ERROR_CHARACTERS = 400
_CACHE_FORMAT = 2  # increase it after a change to the redaction, or to what the YAML reader returns
_GO_CRASH = re.compile(r"(?m)^(?:panic|fatal error): .*")
_GO_CRASH_EXIT_CODE = 2
# The errors that helm gives for a chart's templates, such as a `required` value that is missing. The same input always
# gives such an error again. Any other error may come from the machine, such as a full disk, and is not cached.
_TEMPLATE_ERROR = re.compile(
    r"execution error at \(|parse error at \(|YAML parse error on "
    r'|template: |\S+:[0-9]+:[0-9]+ executing "'  # an expression that fails, as helm 3 and helm 4 word it
)


class ProgramOutput(Struct, frozen=True):
    """What a program printed: its output if it succeeded, and its error otherwise."""

    text: str
    stderr: str = ""  # on one line; empty if the program succeeded


@dataclass
class StagedFiles:
    """The files to copy for a program, by relative path. Do not change them after `digest` has been read."""

    contents: dict[str, bytes] = field(default_factory=dict)
    links: dict[str, str] = field(default_factory=dict)  # each to another of these paths

    @cached_property
    def digest(self) -> str:
        """Return a hash of all paths, contents and links, for use in a cache key."""
        sums = {path: hashlib.sha256(content).hexdigest() for path, content in self.contents.items()}
        return digest_of(sorted(sums.items()), sorted(self.links.items()))

    def write(self, stage: Path) -> None:
        """Create the files and links in the folder `stage`."""
        for folder in {(stage / path).parent for path in (*self.contents, *self.links)}:
            folder.mkdir(parents=True, exist_ok=True)
        for path, content in self.contents.items():
            (stage / path).write_bytes(content)
        for path, target in self.links.items():
            if not os.path.lexists(stage / path):
                (stage / path).symlink_to(stage / target)


class Programs:
    """Runs helm, kustomize and kubectl. Threads may share an instance."""

    def __init__(self, store: DownloadCache) -> None:
        self.store = store
        self._found: dict[str, InstalledProgram | None] = {}
        self._lock = threading.Lock()

    def find(self, *names: str) -> InstalledProgram:
        """Return the first of these programs that is on PATH. Raise ObstacleError if none is."""
        with self._lock:
            for name in names:
                if name not in self._found:
                    with _as_input_error(name):
                        self._found[name] = InstalledProgram.find(name)
                if installation := self._found[name]:
                    return installation
        detail = f"neither {' nor '.join(names)} is on PATH" if names[1:] else f"{names[0]} is not on PATH"
        raise ObstacleError(Obstacle.PROGRAM_MISSING, detail)

    def render(self, names: tuple[str, ...], arguments: Sequence[str], *files: StagedFiles) -> ProgramOutput:
        """Run the first installed program of `names` in a temporary folder that holds only `files`.

        Paths in the arguments and in an error are relative to that folder. Secret values and CRDs are removed from the
        output. If the program exits with an error, the message is in the result's `stderr`. The output, or an error in
        a template, is cached, so the same input does not run the program again. Raise InputError if the program cannot
        start or exceeds a limit.
        """
        from taintwise.sources.cache.renderings import CachedRendering

        program = self.find(*names)
        name = Path(program.path).name
        file_digests = [part.digest for part in files]
        inputs_digest = digest_of(_CACHE_FORMAT, __version__, program.version, arguments, file_digests)
        cached = CachedRendering(self.store, inputs_digest)
        if (text := cached.read()) is not None:
            return ProgramOutput(text)
        cached_error = CachedRendering(self.store, digest_of("error", inputs_digest))
        if stderr := cached_error.read():
            return ProgramOutput("", stderr)
        with _as_input_error(name), temporary_folder() as scratch:
            stage = real_path(scratch)
            try:
                for part in files:
                    part.write(stage)
            except OSError as error:
                raise InputError(f"cannot copy the input files to a temporary folder: {error.strerror}") from None
            input_bytes = sum(len(content) for part in files for content in part.contents.values())
            outcome = _outcome(name, program.run(arguments, stage, input_bytes))
        if outcome.stderr:
            stderr = outcome.stderr.replace(f"{stage}{os.sep}", "")
            if _TEMPLATE_ERROR.match(stderr):
                cached_error.write(stderr)
            return ProgramOutput("", stderr)
        text = redact_output(outcome.text)
        cached.write(text)
        return ProgramOutput(text)

    def documents(self, text: str, reported_file: str) -> list[Document]:
        """Parse a program's output, as `rendered_documents` does. The result is cached by the text."""
        from taintwise.sources.cache.renderings import CachedRendering

        text_digest = hashlib.sha256(text.encode()).hexdigest()
        cached = CachedRendering(self.store, digest_of("documents", _CACHE_FORMAT, __version__, text_digest))
        if stored := cached.read():
            return documents_from_json(stored, text, reported_file)
        documents = list(rendered_documents(text, reported_file))
        cached.write(documents_as_json(documents))
        return documents


def run_trusted(command: Sequence[str], folder: Path) -> ProgramOutput:
    """Run a program that the user allowed to do anything, as with --run-helmfile. It has limits, but no sandbox."""
    name = Path(command[0]).name
    # The user's kubeconfig is hidden, so that the result is the same for everyone.
    environment = {**os.environ, "KUBECONFIG": os.devnull}
    limits = ProcessLimits(
        seconds=MAX_RENDER_SECONDS, memory_bytes=MAX_PROGRAM_MEMORY_BYTES, output_bytes=MAX_PROGRAM_OUTPUT_BYTES
    )
    with _as_input_error(name):
        return _outcome(name, run_program(command, folder, environment, limits, may_prompt=True))


@contextmanager
def _as_input_error(program: str) -> Iterator[None]:
    """Convert a failure to start a program, or an exceeded limit, to an InputError."""
    try:
        yield
    except LimitError as error:
        raise InputError(str(error)) from None
    except (OSError, ValueError) as error:
        raise InputError(f"cannot run {program}: {error}") from None


def _outcome(program: str, finished: ProcessResult) -> ProgramOutput:
    """Decode a finished program's output, or reduce its error output to one line."""
    if finished.exit_code:
        stderr = finished.stderr.decode(errors="replace")
        if finished.exit_code == _GO_CRASH_EXIT_CODE and (crash := _GO_CRASH.search(stderr)):
            return ProgramOutput("", f"{program} crashed with {crash[0]}")  # the stack trace is of no use to the user
        return ProgramOutput("", _one_line(stderr) or f"exit code {finished.exit_code}")
    try:
        return ProgramOutput(decode_file(finished.stdout, program))
    except InputError as error:
        raise InputError(f"the output of {program} cannot be read: {error.cause}") from None


def _one_line(stderr: str) -> str:
    """Reduce error output to one line, without leading warnings or helm's advice to use --debug."""
    start = re.search("(?im)^error: ", stderr)  # warnings come first
    return " ".join(stderr[start.end() if start else 0 :].partition("Use --debug flag")[0].split())


def shorten_error(stderr: str) -> str:
    """Keep only the end of a long error. Go programs put the root cause last."""
    return stderr if len(stderr) <= _MOST_ERROR_CHARACTERS else "..." + stderr[-_MOST_ERROR_CHARACTERS:]


def rendered_documents(text: str, reported_file: str) -> Iterator[Document]:
    """Parse a program's output. An error names `reported_file`, since the user never sees the output."""
    try:
        yield from yaml_documents(text, reported_file)
    except InputError as error:  # its line is one of the output, which the user does not have
        raise InputError(f"the rendered output cannot be read: {error.cause}", reported_file) from None


def read_for_staging(file: Path, boundary: Boundary) -> bytes:
    """Return the content of a file that is passed on to helm or kustomize, and so need not be text."""
    return boundary.read_binary(file, MAX_STAGED_BYTES)


def source_documents(file: Path, boundary: Boundary) -> list[Document]:
    """Return a file's YAML or JSON documents, or an empty list if the file is absent, broken or outside `boundary`.

    Use this only to find a line or a reference, because no error is reported.
    """
    try:
        return list(documents_in(boundary.read(file), str(file))) if boundary.is_file(file) else []
    except InputError:
        return []


def inline_documents(text: str, file: str) -> list[Document]:
    """Parse YAML in a string, only to find a line or a reference. Broken YAML gives nothing."""
    try:
        return list(yaml_documents(text, file))
    except InputError:
        return []


def as_yaml(data: object) -> bytes:
    """Serialise data as JSON that a YAML parser reads correctly.

    JSON is valid YAML, except for escaped surrogate pairs and for some characters that YAML needs escaped.
    """
    text = json.dumps(data, ensure_ascii=False) + "\n"  # helm drops an unfinished last line of 4,096 bytes
    if not text.isascii() or "\x7f" in text:
        text = re.sub("[\x7f-\x9f\u2028\u2029\ufeff]", lambda match: f"\\u{ord(match[0]):04x}", text)
    return text.encode(errors="replace")
