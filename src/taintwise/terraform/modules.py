"""Reads and parses the files of one module, and applies its override files."""

import re
from collections.abc import Callable, Iterator
from functools import lru_cache
from itertools import pairwise
from pathlib import Path

from taintwise.formats.boundary import Boundary
from taintwise.formats.streams import decode_file
from taintwise.model.errors import InputError
from taintwise.terraform.json_syntax import json_configuration, json_variables
from taintwise.terraform.parser import Parser
from taintwise.terraform.syntax import Block, Expression, TerraformFile

MAX_FILE_BYTES = 4 * 2**20
_GIT_CRYPT = b"\0GITCRYPT"
_SUFFIXES = (".tf", ".tf.json", ".tofu", ".tofu.json")
_PREFIXES = {"resource": (), "data": ("data",), "variable": ("var",), "module": ("module",), "output": ("output",)}

# git-crypt's files are binary, so `read_source_file` refuses them before the parser runs.
_ENCRYPTED_OR_ELSEWHERE = re.compile(
    r"\A\s*(?:\$ANSIBLE_VAULT|-----BEGIN (?:PGP MESSAGE|AGE ENCRYPTED)|age-encryption\.org/|U2FsdGVk"
    r"|version https://git-lfs)|\A\s*\{\s*\"data\":\s*\"ENC\[AES256_GCM,|^\W*sops_?\W*mac\W+ENC\[AES256_GCM,",
    re.MULTILINE,
)
_STRING_OR_COMMENT = re.compile(r'"(?:[^"\\]|\\.)*+(?:"|$)|(?<!\{)#.*|//.*')
# Jinja, Go templates, ERB, envsubst, Azure Pipelines and the token replacers of CI systems.
# `{{ a = 1 }}` and `${var.x}` are typing mistakes in HCL, so they do not match.
_TEMPLATE_TAG = re.compile(r"\{\{(?!\s*[\w-]+\s*=)|\{[%#]|<%|\$\{\w+(?:\}|:?-)|\$\(?[A-Z_]{2}|@@?\w+@|%\w+%")
_TAG_WITH_A_STRING = re.compile(r'\{\{[^{}"=]{0,200}"[^{}]{0,200}\}\}|<%=[^%"]{0,200}"')


class BrokenFileError(InputError):
    """A Terraform file has a syntax error."""


def _explain_parse_error(file: TerraformFile, error: InputError) -> InputError:
    """Return the error to raise for a file that the parser refused.

    A real syntax error gives BrokenFileError, and taintwise exits with 2. An encrypted file or a template is not meant
    to be plain HCL, so such a file is only reported as not checked.
    """
    if _ENCRYPTED_OR_ELSEWHERE.search(file.text):
        return InputError("the file is encrypted, or stored outside git", file.name)
    # Only the line of the error counts: a sound Terraform file often has Helm templates in its strings.
    line = "".join(file.lines[error.line - 1 : error.line])
    if _TEMPLATE_TAG.search(_STRING_OR_COMMENT.sub("", line)) or _TAG_WITH_A_STRING.search(line):
        return InputError("the file is a template that another tool must render first", file.name, error.line)
    return BrokenFileError(error.cause, file.name, error.line)


def files_in(folder: Path, suffixes: tuple[str, ...], boundary: Boundary) -> list[Path]:
    """Return a folder's files with these suffixes. A link that leads outside is kept, so that reading it fails."""
    paths = [path for path in boundary.entries(folder) if path.name.endswith(suffixes)]
    return [path for path in paths if boundary.is_file(path) or not boundary.holds(path)]


def read_source_file(path: Path, boundary: Boundary) -> TerraformFile:
    """Return a file's text. Raise InputError if the file is encrypted, too large or cannot be read."""
    buffer = boundary.read(path)
    if buffer[: len(_GIT_CRYPT)] == _GIT_CRYPT:
        raise InputError("the file is encrypted with git-crypt", str(path))
    if len(buffer) > MAX_FILE_BYTES:
        raise InputError(f"the file is larger than {MAX_FILE_BYTES // 2**20} MiB, which is the limit", str(path))
    return TerraformFile(str(path), decode_file(buffer, str(path)))


def read_variables(path: Path, boundary: Boundary) -> dict[str, Expression]:
    """Return the values in a tfvars file, by the variable's name.

    Raise InputError if the file cannot be read or parsed. A line that holds several variables is marked as hidden, so
    that reports do not quote the line.
    """
    file = read_source_file(path, boundary)
    values = _parsed(file.name, file.text, holds_variables=True).body
    # In JSON, variables can share a line. The neighbour may be a secret for another module, so the line is not quoted.
    for previous, value in pairwise(values.values()):
        if value.place.line == _last_line(previous):
            value.place.file.hidden_lines.add(value.place.line)
    return values


def parse_file(path: Path, boundary: Boundary) -> Block:
    """Return the blocks and attributes of a source file. Raise InputError if it cannot be read or parsed."""
    file = read_source_file(path, boundary)
    return _parsed(file.name, file.text)


def parse_module_files(folder: Path, boundary: Boundary, is_excluded: Callable[[Path], bool]) -> dict[str, Block]:
    """Parse the source files of the module in a folder, and return them by file name."""
    return {path.name: parse_file(path, boundary) for path in _source_files(folder, boundary) if not is_excluded(path)}


def _last_line(value: Expression) -> int:
    """Return the line on which the last nested part of an expression starts."""
    while value.parts:
        value = value.parts[-1]
    return value.place.line


@lru_cache(maxsize=4096)
def _parsed(name: str, text: str, holds_variables: bool = False) -> Block:
    """Parse a file as HCL or JSON. The result is cached, because many root modules can call the same module."""
    file = TerraformFile(name, text)
    try:
        if not name.endswith(".json"):
            return Parser(file, text).whole_file()
        return json_variables(file) if holds_variables else json_configuration(file)
    except InputError as error:
        raise _explain_parse_error(file, error) from None
    except RecursionError:
        raise InputError("nested too deeply", name) from None


class Module:
    """A module's locals and blocks. Blocks are kept by address: `var.x`, `module.x`, `output.x`, `type.x`,
    `data.type.x`.
    """

    def __init__(self, folder: Path, files: dict[str, Block]) -> None:
        self.folder = folder
        self.blocks: dict[str, Block] = {}
        self.locals: dict[str, Expression] = {}
        for name in sorted(sorted(files), key=is_override):
            self._add(files[name], is_override(name))

    def _add(self, file: Block, is_override: bool) -> None:
        """Add the blocks of one file. A block in an override file replaces only the arguments that it sets."""
        for block in file.nested("locals"):
            self.locals |= block.body
        for kind, prefix in _PREFIXES.items():
            for block in file.nested(kind):
                address = ".".join((*prefix, *block.labels))
                if is_override and (base := self.blocks.get(address)):
                    self.blocks[address] = Block(kind, base.labels, base.place, base.body | block.body)
                else:
                    self.blocks[address] = block

    def of_kind(self, kind: str) -> Iterator[tuple[str, Block]]:
        """Yield the address and the block of each block of one kind, such as `variable`."""
        return ((address, block) for address, block in self.blocks.items() if block.kind == kind and block.labels)


def is_override(name: str) -> bool:
    """Return whether the file is an override file, such as `override.tf` or `dev_override.tf.json`."""
    stem = name.removesuffix(".json").rpartition(".")[0]
    return stem == "override" or stem.endswith("_override")


def _source_files(folder: Path, boundary: Boundary) -> list[Path]:
    """Return a module's source files, sorted. As in OpenTofu, `x.tofu` replaces `x.tf`."""
    names = {path.name for path in files_in(folder, _SUFFIXES, boundary)}
    replaced = set()
    for name in names:
        if name.endswith((".tofu", ".tofu.json")):
            stem, _, json_suffix = name.rpartition(".tofu")
            replaced.add(f"{stem}.tf{json_suffix}")
    return [folder / name for name in sorted(names - replaced) if not name.startswith(".")]
