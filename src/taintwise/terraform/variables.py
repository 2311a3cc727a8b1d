"""Collects the values of a root module's variables from Terragrunt, the environment and tfvars files."""

import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from taintwise.formats.boundary import Boundary, OutsideError
from taintwise.formats.files import real_path
from taintwise.model.errors import InputError
from taintwise.model.origins import Location
from taintwise.model.unread import Unread, UnreadKind
from taintwise.terraform.functions import FUNCTIONS
from taintwise.terraform.module_finder import ModuleFinder
from taintwise.terraform.modules import BrokenFileError, Module, files_in, read_variables
from taintwise.terraform.parser import Parser
from taintwise.terraform.sensitive import public_literals, without_secrets
from taintwise.terraform.syntax import Block, Expression, Place
from taintwise.terraform.values import (
    EvaluationError,
    NotKnownError,
    Unknown,
    Value,
    from_plain,
    known_entries,
    partly_known,
)

_PREFIX = "TF_VAR_"
_SUFFIXES = (".tfvars", ".tfvars.json")
_AUTOMATIC = ("terraform.tfvars", "terraform.tfvars.json")
_SAMPLE = re.compile("example|sample|template")
_FOLDERS_OF_VARIABLES = ("config", "env", "environments", "envs", "tfvars", "variables", "vars")
_DEEPEST_SET = 3  # folders below one of those, or below the root module


class RootInputs(NamedTuple):
    """The values of a root module's variables, and the tfvars files that did not contribute to them."""

    values: dict[str, Expression]
    unread: list[Unread]  # the tfvars files that could not be read
    unused_files: list[Path]  # the tfvars files that the user might have passed with --var-file
    rest: Unknown | None = None  # why variables that the module does not declare may have further values


class TerragruntVariables(NamedTuple):
    """What a Terragrunt unit adds to the variables of its root module. Each map may be partly unknown."""

    folder: Path  # the unit's folder, which may have tfvars files
    inputs: Value  # every other source of values wins over this map
    overrides: list[Value]  # the maps from `extra_arguments`, which win over automatic tfvars files


class OptionalFiles(NamedTuple):
    """The tfvars files that Terraform reads only with `-var-file`."""

    readable: dict[Path, dict[str, Expression]]
    unread: list[Unread]


def root_inputs(
    module: Module, var_files: Sequence[str], finder: ModuleFinder, terragrunt: TerragruntVariables | None = None
) -> RootInputs:
    """Collect the values of the root module's variables. A later source wins, as in Terraform.

    `var_files` are trusted, so they are allowed outside the repository. The loader vets those that a policy names.
    """
    declared = {block.labels[0]: block for _, block in module.of_kind("variable")}
    inputs: dict[str, Expression] = {}
    rest = None
    if terragrunt:
        rest = _apply(_as_terraform_reads(terragrunt.inputs, declared), inputs, declared)
        for name in inputs.keys() - declared.keys():
            if _PREFIX + name in os.environ:
                cause = (
                    f"{_PREFIX}{name} replaces Terragrunt's input; unset the environment variable, or pass --var-file"
                )
                inputs[name] = Expression("literal", inputs[name].place, Unknown(cause))
    if in_environment := [name for name in declared if _PREFIX + name in os.environ]:
        public = public_literals(finder.modules.values())
        inputs |= {name: _from_environment(name, declared[name], public) for name in in_environment}
    unread = []
    for path in _automatic_files(module, finder, terragrunt):
        try:
            inputs |= values_in(path, finder.boundary)
        except InputError as error:
            unread.append(_unread_file(path, error))
            rest = Unknown(f"{path} may set the variable, but cannot be read; decrypt or exclude that file")
            _make_unknown(rest, inputs, declared)
    if terragrunt:
        _allow_for_null_inputs(terragrunt.inputs, inputs)
        for override in terragrunt.overrides:
            rest = _apply(override, inputs, declared) or rest
    for name in var_files:
        inputs |= values_in(Path(name), Boundary(Path(name)))
    terragrunt_chooses_files = terragrunt and (terragrunt.overrides or terragrunt.folder != module.folder)
    if var_files or not declared or terragrunt_chooses_files:
        return RootInputs(inputs, unread, [], rest)
    optional = optional_var_files(module, finder)
    _allow_for_choices(inputs, declared, optional.readable)
    return RootInputs(inputs, unread + optional.unread, list(optional.readable), rest)


def _automatic_files(module: Module, finder: ModuleFinder, terragrunt: TerragruntVariables | None) -> list[Path]:
    """Return the tfvars files that Terraform reads by itself. A unit's file replaces the module's file of that name."""
    paths = _variable_files(module.folder, finder.boundary, is_automatic=True)
    if terragrunt:
        paths += _variable_files(terragrunt.folder, finder.boundary, is_automatic=True)
    by_name = {path.name: path for path in paths if not finder.is_excluded(path)}
    return sorted(by_name.values(), key=lambda path: (path.name not in _AUTOMATIC, path.name))


def _allow_for_null_inputs(terragrunt_inputs: Value, inputs: dict[str, Expression]) -> None:
    """Make a variable unknown if Terragrunt's input is null and another source sets the variable too.

    Which value wins depends on Terragrunt's version: newer versions write null inputs to an automatic tfvars file.
    """
    entries, _ = known_entries(terragrunt_inputs)
    for name, value in entries.items():
        if value.data is None and inputs[name].place != value.place:
            cause = f"Terragrunt's input {name} is null, and another source sets {name} too; remove one of the two"
            inputs[name] = Expression("literal", value.place, Unknown(cause))


def _make_unknown(unknown: Unknown, inputs: dict[str, Expression], declared: dict[str, Block]) -> None:
    """Replace the input of each variable that the unknown part of a map may set."""
    for name, source in (inputs | declared).items():
        if unknown.may_have(name):
            inputs[name] = Expression("literal", source.place, unknown.without_known_part())


def _apply(values: Value, inputs: dict[str, Expression], declared: dict[str, Block]) -> Unknown | None:
    """Put a map of values into `inputs`. Return the Unknown that says why the map may have more keys."""
    entries, rest = known_entries(values)
    if rest:
        _make_unknown(rest, inputs, declared)
    for name, value in entries.items():
        # The parts are never evaluated. They tell `hide_secret_lines` which lines spell a sensitive variable's value.
        parts = tuple(Expression("literal", place) for place in _places_in(value))
        inputs[name] = Expression("literal", value.place, value.data, parts)
    return rest


def _places_in(value: Value) -> set[Place]:
    """Return the lines on which a value and all its elements are written."""
    content = value.data.known if isinstance(value.data, Unknown) else value.data
    places = {value.place, *getattr(content, "places", ())}
    if isinstance(content, list | dict):
        for element in content.values() if isinstance(content, dict) else content:
            places |= _places_in(element)
    return places


def _as_terraform_reads(terragrunt_inputs: Value, declared: dict[str, Block]) -> Value:
    """Return Terragrunt's inputs as they arrive in Terraform.

    Terragrunt passes each input as the text of a TF_VAR_ variable, in JSON unless the input is a string. So a list
    arrives as a string in a variable without a `type`, and a string is parsed for a variable whose type is a list.
    """
    entries, rest = known_entries(terragrunt_inputs)
    arrived = {}
    for name, value in entries.items():
        arrived[name] = _as_json_data(value)
        if name not in declared or value.data is None:
            continue
        if isinstance(value.data, str):
            if _is_parsed(declared[name]):
                arrived[name] = _parse_string_input(name, value.data, value.place)
        elif "type" not in declared[name].body:
            try:
                arrived[name] = from_plain(FUNCTIONS["jsonencode"](value), value.place)
            except NotKnownError as error:
                arrived[name] = Value(error.unknown, value.place)
            if isinstance(value.data, Unknown):  # it may be a string, which is not encoded
                arrived[name] = Value(value.data.without_known_part(), value.place)
    return Value(partly_known(arrived, rest), terragrunt_inputs.place)


def _as_json_data(value: Value) -> Value:
    """Return the value with each list or set as a tuple and each map as an object, as after a trip through JSON."""
    if isinstance(value.data, list):
        return Value([_as_json_data(item) for item in value.data], value.place)
    if isinstance(value.data, dict):
        return Value({key: _as_json_data(item) for key, item in value.data.items()}, value.place)
    return value


def _parse_string_input(name: str, text: str, place: Place) -> Value:
    """Return the data in a string input, such as the result of `jsonencode()`."""
    try:
        return from_plain(FUNCTIONS["jsondecode"](Value(text, place)), place)
    except (EvaluationError, NotKnownError, ValueError):
        return Value(Unknown(f"the input {name} is a string that is not JSON; give a list or a map"), place)


def _is_parsed(variable: Block) -> bool:
    """Return whether Terraform parses the text of this variable's TF_VAR_, which depends on the variable's type."""
    kind = variable.body.get("type")
    return kind is not None and kind.detail not in ("string", "number", "bool")


def _unread_file(path: Path, error: InputError) -> Unread:
    """Return the "not checked" entry for a tfvars file that cannot be read."""
    if isinstance(error, OutsideError):
        return error.unread
    return Unread(
        kind=UnreadKind.FILE,
        location=Location(str(path), error.line or 1),
        cause="the tfvars file is encrypted or cannot be parsed",
        detail=error.cause,
        hint="Decrypt or correct the file, or leave the file out with --exclude.",
        is_broken=isinstance(error, BrokenFileError),
    )


def _allow_for_choices(
    inputs: dict[str, Expression], declared: dict[str, Block], choices: dict[Path, dict[str, Expression]]
) -> None:
    """Make each input unknown where an optional tfvars file would change it, since any such file may be in use."""
    for path in choices:
        if _SAMPLE.search(path.name):
            continue
        for name, value in choices[path].items():
            if name in declared and (usual := inputs.get(name) or declared[name].body.get("default")):
                unknown = Unknown(
                    f"{path} changes var.{name} if you deploy with that file; pass --var-file, or run taintwise init"
                )
                # A conditional with an unknown condition keeps exactly the parts that both values share.
                is_used = Expression("literal", value.place, unknown)
                inputs[name] = Expression("conditional", usual.place, None, (is_used, usual, value))


def values_in(path: Path, boundary: Boundary) -> dict[str, Expression]:
    """Return the values in a tfvars file. Raise InputError if SOPS has encrypted the file."""
    values = read_variables(path, boundary)
    if (sops := values.get("sops")) and any(key.detail == "mac" for key, _ in sops.entries()):
        raise InputError("the file is encrypted with SOPS", str(path))
    return values


def _from_environment(name: str, variable: Block, public: frozenset[Any]) -> Expression:
    """Return TF_VAR_name without its secrets. It is a string, unless the variable's type says otherwise."""
    text = os.environ[_PREFIX + name]
    value = Expression("literal", variable.place, text)
    try:
        if _is_parsed(variable):
            value = Parser(variable.place.file, text, variable.place.line).whole_expression()
        return without_secrets(value, _PREFIX + name, public)
    except (InputError, RecursionError):
        return Expression(
            "literal", variable.place, Unknown(f"{_PREFIX}{name} is not HCL; correct the environment variable")
        )


def _variable_files(folder: Path, boundary: Boundary, is_automatic: bool) -> list[Path]:
    """Return a folder's tfvars files of one kind.

    With `is_automatic`, these are the files that Terraform reads by itself, in Terraform's order. Otherwise they are
    the files that need `-var-file`.
    """
    paths = files_in(folder, _SUFFIXES, boundary)
    paths = [path for path in paths if (path.name in _AUTOMATIC or ".auto.tfvars" in path.name) == is_automatic]
    return sorted(paths, key=lambda path: path.name not in _AUTOMATIC)


def optional_var_files(module: Module, finder: ModuleFinder) -> OptionalFiles:
    """Find the tfvars files for this module that Terraform reads only when told to.

    A file in or below the module's folder must set one of its variables. A file in a folder of variables nearby must
    set no other variables, or be named after the module's folder.
    """
    files = OptionalFiles({}, [])
    for top in (module.folder, *_folders_nearby(module.folder, finder.boundary)):
        for path in _variable_files_below(top, module.folder, finder.boundary):
            belongs_to_module = top == module.folder or path.name.partition(".")[0] == real_path(module.folder).name
            try:
                values = {} if finder.is_excluded(path) else values_in(path, finder.boundary)
            except InputError as error:
                if belongs_to_module and not _SAMPLE.search(path.name):
                    files.unread.append(_unread_file(path, error))
                continue
            declared = [f"var.{name}" in module.blocks for name in values]
            if any(declared) and (belongs_to_module or all(declared)):
                files.readable[path] = values
    return files


def _folders_nearby(root: Path, boundary: Boundary) -> Iterator[Path]:
    """Yield the folders with names such as `envs` or `vars` that are one or two levels above a root module."""
    for steps in ("..", "../.."):
        for name in _FOLDERS_OF_VARIABLES:
            folder = Path(os.path.normpath(root / steps / name))
            if boundary.is_folder(folder) and not real_path(root).is_relative_to(real_path(folder)):
                yield folder


def _variable_files_below(top: Path, root: Path, boundary: Boundary) -> Iterator[Path]:
    """Yield the optional tfvars files in and below a folder, except the files of other modules."""
    for folder, subfolders, files in boundary.walk(top):
        is_another_module = folder != root and any(name.endswith((".tf", ".tofu")) for name in files)
        is_last = (is_another_module and folder != top) or len(folder.relative_to(top).parts) == _DEEPEST_SET
        subfolders[:] = [] if is_last else [name for name in subfolders if not name.startswith(".")]
        if not is_another_module:
            yield from _variable_files(folder, boundary, is_automatic=False)
            # Terraform reads `terraform.tfvars` by itself only in the root module's folder.
            if folder != root:
                yield from _variable_files(folder, boundary, is_automatic=True)
