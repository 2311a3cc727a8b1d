"""Evaluates Terragrunt's configuration files: `locals`, `include`, `inputs`, `terraform` and `generate`."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

from taintwise.model.errors import InputError
from taintwise.terraform.blocks import arguments
from taintwise.terraform.documents import USE_A_PLAN
from taintwise.terraform.expressions import EvaluationScope, Results, Run, evaluate
from taintwise.terraform.functions.files import FileFunctions, spelled_like
from taintwise.terraform.module_finder import ModuleFinder
from taintwise.terraform.modules import BrokenFileError, Module, parse_file
from taintwise.terraform.syntax import Block, Expression, Place, TerraformFile
from taintwise.terraform.terragrunt.functions import TerragruntFunctions
from taintwise.terraform.terragrunt.merging import merge_deeply, merge_shallowly
from taintwise.terraform.values import (
    Attributes,
    EvaluationError,
    NotKnownError,
    Unknown,
    Value,
    as_bool,
    as_string,
    known_entries,
)

_STEPS_PER_FILE = 1_000
_STRATEGIES = {"shallow": merge_shallowly, "deep": merge_deeply}


class Loader:
    """Reads the configuration files that one unit needs. All the files share one limit on steps."""

    def __init__(self, unit_folder: Path, finder: ModuleFinder) -> None:
        self.unit_folder = unit_folder
        self.finder = finder
        self.run = Run(FileFunctions(unit_folder, finder))
        self.code: list[Module] = []  # the files that were read, in the form that `sensitive` can search
        self.configurations: dict[tuple[Path, Configuration | None], Configuration] = {}

    def load(self, path: Path, included_by: "Configuration | None" = None) -> "Configuration":
        """Return the configuration in a file. Raise NotKnownError if the file cannot be read or parsed."""
        path = spelled_like(self.unit_folder, path)
        if (path, included_by) not in self.configurations:
            if self.finder.is_excluded(path):
                raise NotKnownError(f"{path} is excluded; stop excluding the file, or {USE_A_PLAN}")
            if path.suffix == ".json":
                raise NotKnownError(f"{path} is in JSON syntax, which taintwise cannot read; {USE_A_PLAN}")
            self.run.spend(_STEPS_PER_FILE)
            try:
                file = parse_file(path, self.finder.boundary)
            except InputError as error:
                if isinstance(error, BrokenFileError):
                    self.finder.syntax_errors[path] = error
                raise NotKnownError(f"{path} cannot be read ({error.cause})") from None
            self.configurations[path, included_by] = Configuration(path, file, self, included_by)
        return self.configurations[path, included_by]

    def data_files(self) -> list[TerraformFile]:
        """Return the files that functions such as `file()` have read."""
        files = []
        for configuration in self.configurations.values():
            files += configuration.scope.run.files.sources
        return files


class Configuration:
    """One configuration file. Each value is computed when it is first needed.

    An included file is evaluated again for each file that includes it, because functions such as
    `path_relative_to_include()` then give other results.
    """

    def __init__(self, path: Path, file: Block, loader: Loader, included_by: "Configuration | None") -> None:
        self.path, self.file, self.loader, self.included_by = path, file, loader, included_by
        self.include_blocks = {"".join(block.labels): block for block in file.nested("include")}
        self._code = Module(path.parent, {path.name: file})
        self._code.blocks["terragrunt"] = file
        loader.code.append(self._code)
        # Unlike Terragrunt's own functions, `file()` starts at the folder of the file that calls it.
        files = FileFunctions(path.parent, loader.finder)
        files.functions |= TerragruntFunctions(self).by_name()
        self.scope = EvaluationScope(Run(files, steps_from=loader.run), self)
        self._results = Results(self.scope.run, f"in {path}, ")

    def resolve(self, name: Expression) -> Value:
        """Return the value of the first name in a reference, such as `local` in `local.region`."""
        if name.detail == "local":
            return self._object("local", self._local, name.place)
        if name.detail == "include":
            # The only `include` block may have no label. Its locals are then `include.locals`.
            if list(self.include_blocks) == [""]:
                return self._exposed("")
            return self._object("include", self._exposed, name.place)
        # A dependency's `mock_outputs` and a feature's `default` are not what a real run must use.
        cause = f"a value from `{name.detail}` is known only when Terragrunt runs; {USE_A_PLAN}"
        return Value(Unknown(cause), name.place)

    def _object(self, name: str, get: Callable[[str], Value], place: Place) -> Value:
        """Return an object whose attributes are computed when they are used."""
        return Value(Unknown(f"{name} is used as a whole in {self.path}; {USE_A_PLAN}", known=Attributes(get)), place)

    def _local(self, name: str) -> Value:
        """Return the value of `local.NAME`."""
        if name not in self._code.locals:
            raise NotKnownError(f"{self.path} has no local.{name}; correct the reference")
        return self._results.compute_once((f"local.{name}",), partial(evaluate, self._code.locals[name], self.scope))

    def included(self, label: str) -> "Configuration":
        """Return the configuration that an `include` block names. Raise NotKnownError if it cannot be read."""
        if self.included_by:
            raise NotKnownError(f"{self.path} is included and has an include block, which Terragrunt refuses")

        def load() -> Configuration:
            """Load the file that the `include` block names. Raise NotKnownError if the block has no path."""
            name = self._include_setting(label, "path", "")
            if not name:
                raise NotKnownError(f"an include block of {self.path} has no path; add the path")
            return self.loader.load(self.path.parent / name, included_by=self)

        return self._results.compute_once((f"include.{label}",), load)

    def _include_setting(self, label: str, name: str, default: str) -> str:
        """Return an attribute of an `include` block as a string. Raise NotKnownError if that is not possible."""
        expression = self.include_blocks[label].body.get(name)
        try:
            return str(as_string(evaluate(expression, self.scope))) if expression else default
        except EvaluationError as error:
            raise NotKnownError(f"the {name} of an include block in {self.path} is wrong: {error}") from None

    def _exposed(self, label: str) -> Value:
        """Return the value of `include.LABEL`, which exists only if the block has `expose = true`."""
        expose = self.include_blocks[label].body.get("expose") if label in self.include_blocks else None
        if expose is None or not as_bool(evaluate(expose, self.scope)):
            raise NotKnownError(f"{self.path} uses include.{label}, which is not exposed; set expose = true")
        return self.included(label).as_value()

    def as_value(self) -> Value:
        """Return the object that `read_terragrunt_config()` or an exposed `include` gives for this file."""
        return self._object(self.path.name, self._attribute, self.file.place)

    def _attribute(self, name: str) -> Value:
        """Return one attribute of the object that `as_value` gives."""
        place = self.file.place
        if name == "locals":
            return Value({local: self._local(local) for local in self._code.locals} or None, place)
        if name == "inputs" and "inputs" not in self.file.body and not self.include_blocks:
            return Value(None, place)
        if name in ("inputs", "generate"):
            return self.merged(name)
        unknown = Unknown(f"taintwise does not read {name} in {self.path}; {USE_A_PLAN}")
        if name == "terraform":
            entries, _ = known_entries(self.merged("terraform"))
            return Value(unknown.with_known_part(entries), place)
        return Value(unknown, place)

    def merged(self, section: str) -> Value:
        """Return a section as a map, merged with the same section of each included file.

        The sections are `inputs`, `terraform` (only its `source`), `generate`, `exclude` and `extra_arguments`.
        """
        return self._results.compute_once((section,), partial(self._merge_includes, section))

    def _merge_includes(self, section: str) -> Value:
        """Merge the included files into a section. The file itself wins, and then the last `include` block."""
        result = self._own(section)
        for label in reversed(self.include_blocks):
            strategy = "deep"  # if the strategy is unknown, this strategy leaves more unknown
            try:
                strategy = self._include_setting(label, "merge_strategy", "shallow")
                if strategy == "no_merge":
                    continue
                if strategy not in _STRATEGIES:
                    raise NotKnownError(f'{self.path} has a merge_strategy other than "shallow", "deep" or "no_merge"')
                inherited = self.included(label).merged(section)
            except NotKnownError as error:
                inherited = Value(error.unknown, self.include_blocks[label].place)
            # A block with a label replaces the included block with the same label, whatever the strategy is.
            merge = _STRATEGIES.get(strategy, merge_deeply) if section == "inputs" else merge_shallowly
            self.scope.run.spend_on(inherited, result)
            result = merge(inherited, result)
        return result

    def _own(self, section: str) -> Value:
        """Return a section as a map, as this file alone writes it."""
        entries: dict[str, Value] = {}
        if section == "terraform":
            for block in self.file.nested("terraform"):
                if "source" in block.body:
                    entries["source"] = evaluate(block.body["source"], self.scope)
        elif section == "extra_arguments":
            for block in self.file.nested("terraform"):
                entries |= self._labeled_blocks(block, section)
        elif (expression := self.file.body.get(section)) and expression.form != "blocks":
            value = evaluate(expression, self.scope)
            if isinstance(value.data, dict | Unknown):
                return value
            if value.data is not None:
                return Value(Unknown(f"{section} in {self.path} must be a map"), value.place)
        else:
            entries = self._labeled_blocks(self.file, section)
        return Value(entries, self.file.place)

    def _labeled_blocks(self, parent: Block, kind: str) -> dict[str, Value]:
        """Evaluate the nested blocks of one type, and return their arguments by the block's label."""
        return {"".join(block.labels): arguments(block, self.scope) for block in parent.nested(kind)}
