"""Walks a root module and the modules that it calls, and makes a Document of each block that defines nodes or pods."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from taintwise.formats.documents import Document
from taintwise.formats.files import real_path
from taintwise.model.errors import InputError
from taintwise.model.origins import Location
from taintwise.model.text import join_words
from taintwise.model.unread import Unread, UnreadError
from taintwise.terraform.blocks import BlockInstance, arguments
from taintwise.terraform.documents import (
    MODULE,
    RepeatedKey,
    assumption_document,
    is_read,
    unread_document,
    unread_module,
)
from taintwise.terraform.evaluated_blocks import EvaluatedBlock
from taintwise.terraform.expressions import EvaluationScope, Run, evaluate
from taintwise.terraform.functions.files import FileFunctions
from taintwise.terraform.instances import Caller, Instance
from taintwise.terraform.module_finder import ModuleFinder
from taintwise.terraform.module_sources import Settings
from taintwise.terraform.modules import BrokenFileError
from taintwise.terraform.sensitive import hide_secret_lines
from taintwise.terraform.syntax import Block
from taintwise.terraform.terragrunt.units import Unit, is_unit
from taintwise.terraform.values import NotKnownError, Unknown, Value, partly_known, to_plain
from taintwise.terraform.variables import RootInputs, root_inputs

_STEPS_PER_BLOCK = 100


def evaluate_root(folder: Path, var_files: Sequence[str], settings: Settings) -> list[Document]:
    """Return the Documents of a root module, followed by Documents that say what was not checked.

    Raise UnreadError if the root module itself cannot be read or parsed.
    """
    finder = ModuleFinder(folder, settings)
    try:
        unit = Unit(folder, finder) if is_unit(folder, finder) else None
        module = unit.module if unit else finder.module(folder)
    except InputError as error:
        raise UnreadError(_unread_source(error)) from None
    # This reads the called modules too, so that a syntax error shows even in a module whose count is 0.
    list(finder.calls())
    variables = root_inputs(module, var_files, finder, unit.variables if unit else None)
    inputs, unread_files, unused = variables.values, variables.unread, variables.unused_files
    run = Run(unit.files if unit else FileFunctions(folder, finder))
    walk = _Walk(str(folder))
    try:
        if unit:
            walk.visit_unit(unit, variables, EvaluationScope(run))
        walk.visit(Instance(module, "", Caller(inputs, EvaluationScope(run)), finder), "")
    except NotKnownError as error:
        walk.unread.append(unread_module(Location(str(folder), 1), error.unknown.cause))
    except RecursionError:
        walk.unread.append(unread_module(Location(str(folder), 1), "the module is nested too deeply"))
    code, data_files = list(finder.modules.values()), run.files.sources
    if unit:
        code, data_files = code + unit.loader.code, data_files + unit.loader.data_files()
    hide_secret_lines(code, inputs, data_files)
    for launch_template in walk.launch_templates:
        launch_template.user_data_files = [file.name for file in data_files]
    if unit and unit.never_applied and (walk.documents or walk.unread):
        walk.documents, walk.unread = [], [unit.never_applied]
    if walk.documents and unused:
        message = (
            f"The variables in {join_words(unused)} were not used. Pass the file that you deploy with as --var-file."
        )
        walk.documents.append(assumption_document(message, str(folder)))
    # Variables do not matter to a module that has no block of interest.
    unread = [entry for entry in unread_files if walk.documents or entry.is_broken]
    unread += dict.fromkeys(walk.unread)
    unread += map(_unread_source, finder.syntax_errors.values())
    return [*walk.documents, *(unread_document(entry, str(folder)) for entry in unread)]


def _unread_source(error: InputError) -> Unread:
    """Return the report's "not checked" entry for a module with a file that cannot be read or parsed."""
    detail = error.unread.cause if isinstance(error, UnreadError) else error.cause
    return unread_module(Location(error.file, error.line), detail, is_broken=isinstance(error, BrokenFileError))


class _Walk:
    """Visits module instances, and collects their Documents and the modules that could not be evaluated."""

    def __init__(self, root: str) -> None:
        self.documents: list[Document] = []
        self.unread: list[Unread] = []
        self.launch_templates: list[EvaluatedBlock] = []
        self._root = root

    def visit(self, instance: Instance, existence_unknown_cause: str) -> None:
        """Collect the Documents of a module instance and of the modules that it calls.

        `existence_unknown_cause` says why it is unknown whether the instance exists. It is empty if that is known.
        """
        for address, block in instance.module.blocks.items():
            if block.kind == "module":
                self._visit_call(instance, address, existence_unknown_cause)
            elif block.kind == "resource" and block.labels and is_read(block.labels[0]):
                for block_instance, unknown_cause in _instances(instance, address, existence_unknown_cause):
                    self._add(block.labels[0], instance.prefix + address, block, block_instance, unknown_cause)

    def visit_unit(self, unit: Unit, variables: RootInputs, scope: EvaluationScope) -> None:
        """Record the parts of a Terragrunt unit that could not be checked.

        If the source of the unit's module is not available, add a Document that describes the unit as a module call.
        """
        call = unit.missing_source
        if call and call.is_irrelevant:
            return
        self.unread += unit.unread
        if call:
            entries = {name: evaluate(expression, scope) for name, expression in variables.values.items()}
            entries["source"] = Value(call.source, unit.place)
            entries["version"] = Value(call.version or None, unit.place)
            value = Value(partly_known(entries, variables.rest), unit.place)
            scope.run.spend_on(value)
            source = EvaluatedBlock(f"module.{real_path(unit.folder).name}", value, self._root)
            source.repeated_keys = self._new_repeated_keys(scope.run)
            self.documents.append(source.document(MODULE, to_plain(value) or {}, self._root))

    def _visit_call(self, instance: Instance, address: str, existence_unknown_cause: str) -> None:
        """Visit each instance of a module call. If the module's source is not here, record the call itself."""
        block, call = instance.module.blocks[address], instance.call(address)
        if call.is_irrelevant:
            return
        for block_instance, unknown_cause in _instances(instance, address, existence_unknown_cause):
            try:
                module = instance.callee(address)
            except BrokenFileError:
                return  # the finder keeps the error, so that it is reported once
            except InputError as error:
                detail = str(error) if error.file else error.cause
                self.unread.append(unread_module(block.place.location, detail, instance.prefix + address))
                return
            if module:
                self.visit(instance.child(address, block_instance.suffix, block_instance.scope, module), unknown_cause)
            else:
                self._add(MODULE, instance.prefix + address, block, block_instance, unknown_cause)

    def _add(
        self, kind: str, address: str, block: Block, block_instance: BlockInstance, existence_unknown_cause: str
    ) -> None:
        """Evaluate one instance of a block, and add its Document."""
        value = arguments(block, block_instance.scope)
        block_instance.scope.run.spend_on(value)
        if isinstance(value.data, Unknown):
            raise NotKnownError(value.data)
        source = EvaluatedBlock(address + block_instance.suffix, value, self._root, existence_unknown_cause)
        source.repeated_keys = self._new_repeated_keys(block_instance.scope.run)
        if kind == "aws_launch_template":
            self.launch_templates.append(source)
        self.documents.append(source.document(kind, to_plain(value), self._root))

    def _new_repeated_keys(self, run: Run) -> list[RepeatedKey]:
        """Return the repeated keys that were found since the previous block was added."""
        repeated_keys = []
        for name, discarded, kept in run.take_repeated_keys():
            origin = EvaluatedBlock("", name, self._root).document("", {}, self._root).origin
            repeated_keys.append(RepeatedKey(str(name.data), to_plain(discarded), to_plain(kept), origin))
        return repeated_keys


def _instances(instance: Instance, address: str, inherited: str) -> Iterator[tuple[BlockInstance, str]]:
    """Yield each instance of a block, with the reason why it is unknown whether the instance exists, or with "".

    `inherited` is that reason for the enclosing module. If `count` or `for_each` is unknown, one more instance stands
    in for all the instances that might exist.
    """
    expansion = instance.expansion(address)
    for block_instance in expansion.instances:
        instance.scope.run.spend(_STEPS_PER_BLOCK)
        yield block_instance, inherited
    if expansion.stand_in and expansion.rest:
        instance.scope.run.spend(_STEPS_PER_BLOCK)
        yield expansion.stand_in, inherited or f"{instance.prefix}{address} cannot be expanded: {expansion.rest.cause}"
