"""Turns a Terragrunt unit into what Terraform would see: a root module, and values for its variables.

Terragrunt copies the module that `terraform.source` names into a working folder, copies the unit's own files over that
copy, and adds the files of `generate` blocks. It then runs Terraform there, with `inputs` as TF_VAR_ variables.
"""

import os
import re
from pathlib import Path
from urllib.parse import parse_qs

from taintwise.formats.files import TERRAFORM_SUFFIXES, TERRAGRUNT_FILE, real_path
from taintwise.model.errors import InputError
from taintwise.model.origins import Location
from taintwise.model.unread import Unread, UnreadKind
from taintwise.terraform.documents import USE_A_PLAN, unread_module
from taintwise.terraform.expressions import EvaluationScope, evaluate
from taintwise.terraform.functions.files import FileFunctions
from taintwise.terraform.module_finder import ModuleFinder
from taintwise.terraform.module_sources import RemoteModule, is_local, split_source
from taintwise.terraform.modules import BrokenFileError, Module, files_in, is_override, parse_module_files
from taintwise.terraform.parser import Parser
from taintwise.terraform.syntax import Block, Place
from taintwise.terraform.terragrunt.configuration import Loader
from taintwise.terraform.text import outline
from taintwise.terraform.values import (
    EvaluationError,
    NotKnownError,
    Unknown,
    Value,
    as_bool,
    as_list,
    as_map,
    as_string,
    known_entries,
    to_plain,
)
from taintwise.terraform.variables import TerragruntVariables, values_in

# Most generated files only configure providers and backends, which define no nodes and no pods.
_BLOCK_THAT_MATTERS = re.compile(r'^\s*"?(?:resource|module|variable|locals)\b', re.MULTILINE)
_ACTIONS_WITH_APPLY = ("apply", "all", "all_except_output")  # in an `exclude` block


def is_unit(folder: Path, finder: ModuleFinder) -> bool:
    """Return whether the folder has a terragrunt.hcl that the user has not excluded."""
    path = folder / TERRAGRUNT_FILE
    return finder.boundary.is_file(path) and not finder.is_excluded(path)


class Unit:
    """A folder with a terragrunt.hcl. Creating a Unit raises InputError if the unit's root module cannot be built."""

    def __init__(self, folder: Path, finder: ModuleFinder) -> None:
        self.folder = folder
        self.loader = Loader(folder, finder)
        self.unread: list[Unread] = []
        self.missing_source: RemoteModule | None = None  # the source, if its files are not here or are not needed
        self._finder = finder
        self._overrides: list[Value] = []
        try:
            self._configuration = self.loader.load(folder / TERRAGRUNT_FILE)
            self.place = self._configuration.file.place  # moves to `source`, if the unit has a source
            inputs = self._configuration.merged("inputs")
            source_folder = self._find_source()
            self.files = FileFunctions(source_folder, finder, overlay=folder if source_folder != folder else None)
            self.module = self._root_module(source_folder)
            self._read_extra_arguments()
            self.never_applied = self._why_never_applied()
        except (NotKnownError, EvaluationError, RecursionError) as error:
            cause = error.unknown.cause if isinstance(error, NotKnownError) else str(error)
            syntax_error = next(iter(finder.syntax_errors.values()), None)
            raise syntax_error or InputError(cause, str(folder / TERRAGRUNT_FILE), 1) from None
        self.variables = TerragruntVariables(folder, inputs, self._overrides)
        finder.start_at(self.module)

    def used_paths(self) -> set[Path]:
        """Return the real paths of the module and the configuration files that are checked through this unit."""
        paths = {self.module.folder}
        for configuration in self.loader.configurations.values():
            path = configuration.path
            if path.name != TERRAGRUNT_FILE:
                paths.add(path)
                continue
            # A shared file may be named terragrunt.hcl too. Its folder is then no unit, unless it has Terraform code.
            only_holds_values = not configuration.file.body.keys() & {"terraform", "include"}
            has_code = files_in(path.parent, TERRAFORM_SUFFIXES, self._finder.boundary)
            if (configuration.included_by or only_holds_values) and not has_code:
                paths.add(path.parent)
        return {real_path(path) for path in paths}

    def _why_never_applied(self) -> Unread | None:
        """Return the "not checked" entry for a unit that Terragrunt refuses to apply, or None for any other unit.

        A unit whose condition is unknown may be applied, so that unit is checked.
        """
        # Only the unit's own `skip` counts. Older versions of Terragrunt do not inherit `skip`, and many repositories
        # set it in the root file that every unit includes.
        skip = self._configuration.file.body.get("skip")
        if skip and _is_true(evaluate(skip, self._configuration.scope)):
            return _unread_unit(skip.place, "the unit has skip = true")
        blocks, _ = known_entries(self._configuration.merged("exclude"))
        if "" not in blocks:
            return None
        settings, _ = known_entries(blocks[""])
        actions = to_plain(settings["actions"]) if "actions" in settings else None
        stops_apply = isinstance(actions, list) and any(action in actions for action in _ACTIONS_WITH_APPLY)
        # Without `no_run`, only `run --all` leaves the unit out. `terragrunt apply` in the unit's folder still works.
        if stops_apply and _is_true(settings.get("if")) and _is_true(settings.get("no_run")):
            return _unread_unit(self.place, "the unit's exclude block has no_run = true")
        return None

    def _report(self, detail: str) -> None:
        """Record that a part of the unit is not checked."""
        self.unread.append(unread_module(Location(str(self.folder / TERRAGRUNT_FILE), 1), detail))

    def _find_source(self) -> Path:
        """Return the folder of the module that `terraform.source` names, or else the unit's own folder."""
        settings, rest = known_entries(self._configuration.merged("terraform"))
        source = settings.get("source")
        if source is None or source.data is None:
            if files_in(self.folder, TERRAFORM_SUFFIXES, self._finder.boundary):
                return self.folder
            if rest:
                raise NotKnownError(rest)
            if self._configuration.merged("inputs").data:
                self._report("the unit has inputs, but no terraform.source and no .tf files")
            return self.folder
        # Several units can share an included `source`, so only the unit's own file identifies the unit.
        if source.place.file is self.place.file:
            self.place = source.place
        call = _module_call(str(as_string(source)), self.folder)
        try:
            folder = self._finder.folder_of(self.folder, "", call)
        except InputError as error:
            raise NotKnownError(error.cause) from None
        if folder is None:
            self.missing_source = call
        return folder or self.folder

    def _root_module(self, source_folder: Path) -> Module:
        """Return the module that Terraform sees. A file of the unit replaces the source's file of the same name."""
        files: dict[str, Block] = {}
        for folder in (source_folder, self.folder):
            files |= parse_module_files(folder, self._finder.boundary, self._finder.is_excluded)
        generated, rest = known_entries(self._configuration.merged("generate"))
        if rest:
            self._report(rest.cause)
        for label, block in generated.items():
            try:
                self._generate(as_map(block), files)
            except NotKnownError as error:
                self._report(f'the file of generate "{label}" is not read: {error.unknown.cause}')
            except (EvaluationError, InputError, KeyError):
                self._report(f'generate "{label}" lacks a path or contents, or its contents are not HCL')
        if self.missing_source and any(is_override(name) and _has_resources(files[name]) for name in files):
            raise NotKnownError(f"an override file changes {self.missing_source.name}, whose code is not read")
        return Module(source_folder, files)

    def _generate(self, settings: dict[str, Value], files: dict[str, Block]) -> None:
        """Add the file that a `generate` block writes to the module's files."""
        name, contents = os.path.normpath(as_string(settings["path"])), settings["contents"]
        if "disable" in settings and as_bool(settings["disable"]):
            return
        if name in files and "if_exists" in settings and as_string(settings["if_exists"]) == "skip":
            return
        if name.endswith((".tfvars", ".tfvars.json")):
            cause = f"the generated file {name} may set any variable; {USE_A_PLAN}"
            self._overrides.append(Value(Unknown(cause), contents.place))
        if not name.endswith(TERRAFORM_SUFFIXES) or Path(name).name != name:
            return
        if name.endswith(".json"):
            raise NotKnownError("the file is in JSON syntax")
        files.pop(name, None)
        text = outline(contents)
        has_unknown_line = any(line.strip() in text.holes for line in text.split("\n"))
        if has_unknown_line or _BLOCK_THAT_MATTERS.search(text):
            start = text.places[0] if text.places else contents.place
            files[name] = Parser(start.file, str(as_string(contents)), start.line).whole_file()

    def _read_extra_arguments(self) -> None:
        """Collect the variables that `extra_arguments` blocks give to `terraform apply`."""
        # If an included file cannot be read, `_root_module` has already reported that.
        blocks, _ = known_entries(self._configuration.merged("extra_arguments"))
        for label, block in blocks.items():
            settings = as_map(block)
            commands = settings.get("commands")
            if commands and not commands.unknown and "apply" not in (to_plain(commands) or ()):
                continue
            try:
                for path in self._variable_files(settings):
                    scope = EvaluationScope(self.loader.run)
                    values = values_in(path, self._finder.boundary)
                    entries = {name: evaluate(value, scope) for name, value in values.items()}
                    self._overrides.append(Value(entries, block.place))
            except (NotKnownError, EvaluationError, InputError) as error:
                if isinstance(error, BrokenFileError):
                    self._finder.syntax_errors[Path(error.file)] = error
                cause = f'extra_arguments "{label}" may set any variable, and cannot be evaluated; {USE_A_PLAN}'
                self._overrides.append(Value(Unknown(cause), block.place))

    def _variable_files(self, settings: dict[str, Value]) -> list[Path]:
        """Return the tfvars files of an `extra_arguments` block, in the order in which Terraform gets them.

        Raise NotKnownError if the block may set a variable in another way.
        """
        if "env_vars" in settings and _variable_names(settings["env_vars"]):
            raise NotKnownError("env_vars sets a variable")
        paths = []
        for setting in ("arguments", "required_var_files", "optional_var_files"):
            for item in as_list(settings[setting]) if setting in settings else ():
                name = str(as_string(item))
                if setting == "arguments":
                    option, _, name = name.lstrip("-").partition("=")
                    if not option.startswith("var"):
                        continue
                    if option != "var-file" or not name:
                        raise NotKnownError("-var sets a variable")
                path = self.files.allowed_path(Value(name, item.place))
                if setting != "optional_var_files" or self._finder.boundary.is_file(path):
                    paths.append(path)
        return paths


def _is_true(value: Value | None) -> bool:
    """Return whether a setting is known to be true. Terragrunt also accepts the string "true"."""
    return value is not None and (value.data is True or value.data == "true")


def _unread_unit(place: Place, detail: str) -> Unread:
    """Return the "not checked" entry for a unit that Terragrunt does not apply."""
    return Unread(
        kind=UnreadKind.MODULE,
        location=Location(place.file.name, place.line),
        cause="Terragrunt does not apply this unit",
        detail=detail,
        hint="If nothing that the unit created still exists, leave the unit out with --exclude.",
        may_define_nodes=True,  # the pools from an earlier apply are not destroyed
    )


def _variable_names(environment: Value) -> list[str]:
    """Return the names in `env_vars` that can set a Terraform variable."""
    return [name for name in as_map(environment) if name.startswith(("TF_VAR_", "TF_CLI_ARGS"))]


def _has_resources(file: Block) -> bool:
    """Return whether the file has a `resource`, `module`, `variable` or `locals` block."""
    return bool(file.body.keys() & {"resource", "module", "variable", "locals"})


def _module_call(source: str, unit_folder: Path) -> RemoteModule:
    """Translate `terraform.source` into the source and the version that a `module` block would have.

    For example, `tfr:///terraform-aws-modules/eks/aws?version=20.28.0` names a module in the default registry.
    """
    if is_local(source) or Path(source).is_absolute():
        return RemoteModule("./" + os.path.relpath(unit_folder / source.partition("?")[0], unit_folder))
    version = ""
    if source.startswith("tfr://"):
        source, _, query = source.removeprefix("tfr://").lstrip("/").partition("?")
        version = parse_qs(query).get("version", [""])[0]
    package, folder = split_source(source)
    # Terragrunt's users write `//.` or `//` for the top folder of a package.
    return RemoteModule(package if folder in ("", ".") else source, version)
