"""The values of a root module's variables, from where Terraform takes them."""

import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from taintwise.formats.files import is_file, is_folder, real_path
from taintwise.model.errors import InputError
from taintwise.model.origins import Location
from taintwise.model.unread import Unread, UnreadKind
from taintwise.terraform.module_sources import Settings
from taintwise.terraform.modules import Module, is_within, read_variables
from taintwise.terraform.parser import Parser
from taintwise.terraform.syntax import Block, Expression
from taintwise.terraform.values import Unknown

_PREFIX = "TF_VAR_"
_SUFFIXES = (".tfvars", ".tfvars.json")
_AUTOMATIC = ("terraform.tfvars", "terraform.tfvars.json")
_SAMPLE = re.compile("example|sample|template")
_FOLDERS_OF_VARIABLES = ("config", "env", "environments", "envs", "tfvars", "variables", "vars")
_DEEPEST_SET = 3  # folders below one of those, or below the root module


def root_inputs(
    module: Module, var_files: Sequence[str], settings: Settings
) -> tuple[dict[str, Expression], list[Unread]]:
    """A file that is only found, and cannot be read, may set any variable."""
    declared = {block.labels[0]: block for _, block in module.of_kind("variable")}
    inputs = {name: _from_environment(name, each) for name, each in declared.items() if _PREFIX + name in os.environ}
    unread = []
    for path in _variable_files(module.folder, is_automatic=True):
        try:
            inputs |= {} if settings.is_excluded(path) else _values_in(path)
        except InputError as error:
            unknown = Unknown(f"{path} may set it, and cannot be read; decrypt or exclude that file")
            inputs |= {name: Expression("literal", block.place, unknown) for name, block in declared.items()}
            cause, hint = "its variables are encrypted or cannot be parsed", "Decrypt it, correct it or exclude it."
            location = Location(str(path), error.line or 1)
            unread.append(Unread(kind=UnreadKind.FILE, location=location, cause=cause, detail=error.cause, hint=hint))
    for name in var_files:
        inputs |= _values_in(Path(name))
    if not var_files and declared:
        _allow_for_choices(inputs, declared, list(optional_var_files(module, settings)))
    return inputs, unread


def _allow_for_choices(inputs: dict[str, Expression], declared: dict[str, Block], choices: list[Path]) -> None:
    """Any of these files may be the one that is used, so only what they leave the same is known."""
    for path in (each for each in choices if not _SAMPLE.search(each.name)):
        for name, value in _values_in(path).items():
            if name in declared and (usual := inputs.get(name) or declared[name].body.get("default")):
                unknown = Unknown(f"{path} changes var.{name} if it is used; pass --var-file, or run taintwise init")
                is_used = Expression("literal", value.place, unknown)
                inputs[name] = Expression("conditional", usual.place, None, (is_used, usual, value))


def _values_in(path: Path) -> dict[str, Expression]:
    values = read_variables(path)
    if (sops := values.get("sops")) and any(key.detail == "mac" for key, _ in sops.entries()):
        raise InputError("it is encrypted with SOPS", str(path))
    return values


def _from_environment(name: str, variable: Block) -> Expression:
    """It is a string, unless the variable's type says otherwise."""
    text, kind = os.environ[_PREFIX + name], variable.body.get("type")
    if kind is None or kind.detail in ("string", "number", "bool"):
        return Expression("literal", variable.place, text)
    try:
        return Parser(variable.place.file, text, variable.place.line).whole_expression()
    except (InputError, RecursionError):
        return Expression("literal", variable.place, Unknown(f"{_PREFIX}{name} is not HCL; correct it"))


def _variable_files(folder: Path, is_automatic: bool) -> list[Path]:
    """In the order in which Terraform reads them."""
    paths = [path for path in sorted(folder.glob("*.tfvars*")) if path.name.endswith(_SUFFIXES) and is_file(path)]
    paths = [path for path in paths if (path.name in _AUTOMATIC or ".auto.tfvars" in path.name) == is_automatic]
    return sorted(paths, key=lambda path: path.name not in _AUTOMATIC)


def optional_var_files(module: Module, settings: Settings) -> Iterator[Path]:
    """Those that Terraform reads only when told to, and that are for this module.

    One in or below its folder must set one of its variables. One in a folder of variables nearby must set no others,
    or be named after the module's folder.
    """
    for top in (module.folder, *_folders_nearby(module.folder, settings)):
        for path in _variable_files_below(top, module.folder):
            try:
                names = {} if settings.is_excluded(path) else _values_in(path)
            except InputError:
                continue
            declared = [f"var.{name}" in module.blocks for name in names]
            is_own = top == module.folder or path.name.partition(".")[0] == real_path(module.folder).name
            if any(declared) and (is_own or all(declared)):
                yield path


def _folders_nearby(root: Path, settings: Settings) -> Iterator[Path]:
    scanned = {real_path(folder) for folder in settings.scanned}
    for above in (Path(os.path.normpath(root / steps)) for steps in ("..", "../..")):
        folders = [above / name for name in _FOLDERS_OF_VARIABLES] if is_within(above, scanned) else []
        yield from (each for each in folders if is_folder(each) and not is_within(root, {real_path(each)}))


def _variable_files_below(top: Path, root: Path) -> Iterator[Path]:
    for name, folders, files in os.walk(top):
        folder = Path(name)
        is_another_module = folder != root and any(each.endswith((".tf", ".tofu")) for each in files)
        is_last = (is_another_module and folder != top) or len(folder.relative_to(top).parts) == _DEEPEST_SET
        folders[:] = [] if is_last else sorted(each for each in folders if not each.startswith("."))
        if not is_another_module:
            yield from _variable_files(folder, is_automatic=False)
            yield from () if folder == root else _variable_files(folder, is_automatic=True)
