"""A module's files, parsed, with its override files applied."""

from collections.abc import Callable, Iterator
from functools import lru_cache
from pathlib import Path

from taintwise.formats.files import is_file, read_buffer, real_path, unreadable
from taintwise.formats.streams import text_of
from taintwise.model.errors import InputError
from taintwise.terraform.json_syntax import json_configuration, json_variables
from taintwise.terraform.parser import Parser
from taintwise.terraform.syntax import Block, Expression, SourceFile

MAX_FILE_BYTES = 4 * 2**20
_SUFFIXES = (".tf", ".tf.json", ".tofu", ".tofu.json")
_PREFIXES = {"resource": (), "data": ("data",), "variable": ("var",), "module": ("module",), "output": ("output",)}


def is_within(path: Path, folders: set[Path]) -> bool:
    """The folders are real paths."""
    real = real_path(path)
    return not folders.isdisjoint((real, *real.parents))


def read_source_file(path: Path) -> SourceFile:
    buffer = read_buffer(str(path))
    if len(buffer) > MAX_FILE_BYTES:
        raise InputError(f"larger than {MAX_FILE_BYTES // 2**20} MiB", str(path))
    return SourceFile(str(path), text_of(buffer, str(path)))


def read_variables(path: Path) -> dict[str, Expression]:
    """Of a tfvars file."""
    file = read_source_file(path)
    return _parsed(file.name, file.text, holds_variables=True).body


@lru_cache(maxsize=4096)
def _parsed(name: str, text: str, holds_variables: bool = False) -> Block:
    file = SourceFile(name, text)
    try:
        if not name.endswith(".json"):
            return Parser(file, text).whole_file()
        return json_variables(file) if holds_variables else json_configuration(file)
    except RecursionError:
        raise InputError("nested too deeply", name) from None


class Module:
    """Its blocks by the address that refers to them: `var.x`, `module.x`, `output.x`, `type.x`, `data.type.x`."""

    def __init__(self, folder: Path, is_excluded: Callable[[Path], bool]) -> None:
        self.folder = folder
        self.blocks: dict[str, Block] = {}
        self.locals: dict[str, Expression] = {}
        for path in sorted(_source_files(folder), key=_is_override):
            if not is_excluded(path):
                file = read_source_file(path)
                self._add(_parsed(file.name, file.text), _is_override(path))

    def _add(self, file: Block, is_override: bool) -> None:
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
        return ((address, block) for address, block in self.blocks.items() if block.kind == kind and block.labels)


def _is_override(path: Path) -> bool:
    return f"_{path.name.removesuffix('.json').rpartition('.')[0]}".endswith("_override")


def _source_files(folder: Path) -> list[Path]:
    """As for OpenTofu, `x.tofu` takes the place of `x.tf`."""
    try:
        names = {path.name for path in folder.iterdir() if path.name.endswith(_SUFFIXES) and is_file(path)}
    except OSError as error:
        raise unreadable(str(folder), error) from None
    replaced = {".tf".join(name.rsplit(".tofu", 1)) for name in names if name.endswith(_SUFFIXES[2:])}
    return [folder / name for name in sorted(names - replaced) if not name.startswith(".")]
