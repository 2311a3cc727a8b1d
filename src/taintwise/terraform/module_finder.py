"""Finds the folder that a `module` block calls: beside the caller, where `terraform init` put it, or in the cache."""

import os
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path

import msgspec
from msgspec import Struct

from taintwise.downloads.versions import is_ruled_out
from taintwise.formats.files import is_file, is_folder, read_buffer, real_path
from taintwise.model.errors import InputError
from taintwise.terraform.module_sources import RemoteModule, Settings, is_local
from taintwise.terraform.modules import Module, is_within

MAX_MODULE_DEPTH = 30
_MANIFEST = Path(".terraform", "modules", "modules.json")


class _Installed(Struct, rename="pascal"):
    key: str = ""
    source: str = ""
    version: str = ""
    dir: str = ""


class _Manifest(Struct, rename="pascal"):
    modules: list[_Installed] = []


class ModuleFinder:
    """For one root module."""

    def __init__(self, root: Path, settings: Settings) -> None:
        self._root = root
        self._settings = settings
        self._modules: dict[Path, Module] = {}
        self.scanned = {real_path(folder) for folder in (root, *settings.scanned)}
        # A root module is often checked by itself, and calls modules elsewhere in its repository.
        self._allowed = self.scanned | set(_repository_of(root))

    def module(self, folder: Path) -> Module:
        if folder not in self._modules:
            self._modules[folder] = Module(folder, self._settings.is_excluded)
        return self._modules[folder]

    def folder_of(self, caller: Path, key: str, call: RemoteModule) -> Path | None:
        """`key` is the names of the calls that lead to it, joined by dots. Raises InputError if it is out of reach."""
        if is_local(call.source):
            folder = Path(os.path.normpath(caller / call.source.replace("\\", "/")))
        elif call.is_understood:
            return None
        elif installed := self._installed_folder(key, call):
            folder = installed
        elif package := self._settings.find_module(call):
            self._allowed.add(real_path(package))
            folder = Path(os.path.normpath(package / call.folder))
        else:
            return None
        if not is_within(folder, self._allowed):
            raise InputError(f"{call.source} is outside the folder that is checked")
        if not is_folder(folder):
            raise InputError(f"there is no folder {folder}")
        return folder

    @cached_property
    def _installed(self) -> dict[str, _Installed]:
        path = self._root / _MANIFEST
        try:
            modules = msgspec.json.decode(read_buffer(str(path))[:], type=_Manifest).modules if is_file(path) else []
        except (InputError, msgspec.DecodeError):
            return {}
        return {each.key: each for each in modules}

    def _installed_folder(self, key: str, call: RemoteModule) -> Path | None:
        """Unless the call has changed since."""
        entry = self._installed.get(key)
        if entry is None or _identity(RemoteModule(entry.source)) != _identity(call):
            return None
        folder = Path(os.path.normpath(self._root / entry.dir))
        return folder if is_folder(folder) and not is_ruled_out(entry.version, call.version) else None

    def calls(self) -> Iterator[tuple[RemoteModule, Path | None]]:
        """Every call with a literal source, at any depth. What cannot be read calls nothing; evaluating says why."""
        waiting, seen = [(self._root, "")], {real_path(self._root)}
        for caller, prefix in waiting:
            try:
                module = self.module(caller)
            except InputError:
                continue
            for _, block in module.of_kind("module"):
                call = RemoteModule(str(block.literal("source") or ""), str(block.literal("version") or ""))
                key = prefix + block.labels[0]
                try:
                    folder = self.folder_of(caller, key, call) if call.source else None
                except InputError:
                    continue
                yield call, folder
                if folder and (is_local(call.source) or call.is_needed) and real_path(folder) not in seen:
                    seen.add(real_path(folder))
                    waiting.append((folder, f"{key}."))


def _repository_of(folder: Path) -> Iterator[Path]:
    """Its git work tree, else the working folder if that holds it."""
    real = real_path(folder)
    if top := next((each for each in (real, *real.parents) if os.path.lexists(each / ".git")), None):
        yield top
    elif (working := real_path(".")) in real.parents and working != working.parent:
        yield working


def _identity(call: RemoteModule) -> tuple[str, str, str]:
    """`init` records a source in its long form."""
    name = call.name.removeprefix("git::").rpartition("://")[2].replace(":", "/").removesuffix(".git")
    return name, call.folder, call.source.partition("?")[2]
