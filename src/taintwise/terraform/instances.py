"""Resolves the references inside one instance of a module, such as `var.x`, `local.y` and `module.z.output`.

Each variable, local, argument and output is computed when something first needs it, and the result is kept. So no
dependency graph is needed, and code that has nothing to do with nodes or pods is never evaluated.
"""

import os
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import NamedTuple

from taintwise.model.errors import InputError
from taintwise.terraform.blocks import META_ARGUMENTS, Expansion, argument, arguments, expand
from taintwise.terraform.conversion import convert_to_type
from taintwise.terraform.data_sources import RENDERERS
from taintwise.terraform.documents import USE_A_PLAN
from taintwise.terraform.expressions import EvaluationScope, Results, evaluate, unknown_from_error
from taintwise.terraform.module_finder import MAX_MODULE_DEPTH, ModuleFinder
from taintwise.terraform.module_sources import RemoteModule
from taintwise.terraform.modules import Module
from taintwise.terraform.sensitive import SECRET_ARGUMENTS, is_marked_sensitive
from taintwise.terraform.syntax import Block, Expression, Place
from taintwise.terraform.values import Attributes, EvaluationError, NotKnownError, Unknown, Value, sensitive


class Caller(NamedTuple):
    """The inputs of a module instance, and the module instance that passes them. A root module has no such instance."""

    inputs: dict[str, Expression]
    scope: EvaluationScope  # the scope in which the inputs are evaluated
    instance: "Instance | None" = None


class Instance:
    """One instance of a module. A module call with `count = 2` has two instances."""

    def __init__(self, module: Module, prefix: str, caller: Caller, finder: ModuleFinder, key: str = "") -> None:
        self.module = module
        self.prefix = prefix  # starts every address in this instance, for example `module.eks[0].`
        self._run = caller.scope.run
        self.scope = EvaluationScope(self._run, self)
        self._caller = caller
        self._finder = finder
        self._key = key  # the prefix, as `terraform init` records it
        self._compute_once = Results(self._run, prefix).compute_once
        self._callees: dict[str, Module | None] = {}

    def _with_callers(self) -> Iterator["Instance"]:
        """Yield this instance, then its caller, and so on up to the root module."""
        instance: Instance | None = self
        while instance:
            yield instance
            instance = instance._caller.instance

    def resolve(self, name: Expression) -> Value:
        """Return the value of the first name in a reference, such as `var` in `var.region`."""
        return self._namespace(name.detail, name.place)

    def _namespace(self, prefix: str, place: Place) -> Value:
        """Return a value for a prefix such as `var`, whose members are looked up when they are used."""
        members = Attributes(lambda name: self._member(prefix, name, place))
        return Value(Unknown(f"{prefix} is not a value; correct the reference", known=members), place)

    def _member(self, prefix: str, name: str, place: Place) -> Value:
        """Return the value of `prefix.name`, for example of `local.taints`."""
        address = f"{prefix}.{name}"
        if prefix == "local" and name in self.module.locals:
            return self._compute_once((address,), lambda: evaluate(self.module.locals[name], self.scope))
        if prefix == "data":
            return self._namespace(address, place)
        if prefix == "path" or address == "terraform.workspace":
            return Value(self._path_or_workspace(name), place)
        if (block := self.module.blocks.get(address)) is None:
            # A wrapper such as Terragrunt may generate the `variable` blocks of a root module.
            if prefix == "var" and self._caller.instance is None and name in self._caller.inputs:
                return self._compute_once((address,), partial(evaluate, self._caller.inputs[name], self._caller.scope))
            return Value(self._computed(address), place)
        compute = self._variable if prefix == "var" else self._block_value
        return self._compute_once((address,), partial(compute, address, block))

    def _path_or_workspace(self, name: str) -> str | Unknown:
        """Return `path.module`, `path.root`, `path.cwd` or `terraform.workspace`."""
        *_, root = self._with_callers()
        if name == "workspace":
            return os.environ.get("TF_WORKSPACE") or Unknown("the workspace is not known; set TF_WORKSPACE")
        if name == "cwd":
            return root.module.folder.absolute().as_posix()
        if name == "module":
            return Path(os.path.relpath(self.module.folder, root.module.folder)).as_posix()
        return "."

    def _computed(self, address: str, attribute: str = "") -> Unknown:
        """Return the Unknown for a value that only Terraform can know, such as the ID of a resource."""
        subject = f"{self.prefix}{address}.{attribute}".rstrip(".")
        return Unknown(f"{subject} is known only to Terraform; {USE_A_PLAN}", referent=subject)

    def _variable(self, address: str, block: Block) -> Value:
        """Return the caller's input for a variable, or else its default, converted to the variable's type."""
        if is_marked_sensitive(block):
            return Value(sensitive(self.prefix + address), block.place)
        given = self._caller.inputs.get(block.labels[0])
        default = block.body.get("default")
        # A default cannot refer to anything, so it is evaluated in an empty scope.
        constant = partial(evaluate, scope=EvaluationScope(self._run))
        value = evaluate(given, self._caller.scope) if given else None
        if default and (value is None or (value.data is None and block.literal("nullable") is False)):
            value = constant(default)
        if value is None:
            remedy = f"set the variable in {self.prefix[:-1]}" if self.prefix else "pass --var-file"
            return Value(Unknown(f"{address} has no value; {remedy}"), block.place)
        if (kind := block.body.get("type")) is None:
            return value
        self._run.spend_on(value)
        try:
            return convert_to_type(value, kind, constant)
        except EvaluationError as error:
            return Value(unknown_from_error(given or kind, f"{address} has the wrong type ({error})"), value.place)

    def expansion(self, address: str) -> Expansion:
        """Return the instances of the block at this address."""
        return self._compute_once((address, "instances"), lambda: expand(self.module.blocks[address], self.scope))

    def _block_value(self, address: str, block: Block) -> Value:
        """Return the value of a resource, a data source or a module call, with all its instances."""
        expansion = self.expansion(address)
        objects = []
        for instance in expansion.instances:
            if block.kind == "module":
                objects.append(self._outputs(address, instance.suffix, instance.scope))
            else:
                objects.append(self._resource(address + instance.suffix, block, instance.scope))
        return expansion.value(objects, block.place)

    def _resource(self, address: str, block: Block, scope: EvaluationScope) -> Value:
        """Return a resource whose attributes are evaluated on demand. An attribute that is not set is unknown."""

        def get(name: str) -> Value:
            """Return one attribute of the resource."""
            unset = self._computed(address, name)
            if name == "rendered" and block.kind == "data" and (render := RENDERERS.get(block.labels[0])):
                return self._compute_once((f"{address}.{name}",), lambda: render(arguments(block, scope), scope, unset))
            if name in SECRET_ARGUMENTS:
                return Value(sensitive(f"{self.prefix}{address}.{name}"), block.place)
            value = self._compute_once(
                (f"{address}.{name}",), lambda: argument(block, name, scope, unset_attributes=unset)
            )
            if isinstance(value.data, Unknown) and value.data.known is None:
                return Value(Unknown(value.data.cause, unset.referent), value.place)
            # The provider may fill in an argument or a nested block that the configuration leaves out.
            if value.data is None or (block.nested(name) and not value.data):
                return Value(unset, block.place)
            return value

        computed = self._computed(address)
        return Value(Unknown(computed.cause, computed.referent, Attributes(get)), block.place)

    def call(self, address: str) -> RemoteModule:
        """Return the source and version that a `module` block asks for. Each is empty if it is unknown.

        Both are evaluated, because OpenTofu lets them use variables.
        """
        block = self.module.blocks[address]
        source, version = (argument(block, name, self.scope).data for name in ("source", "version"))
        return RemoteModule(*(str(data) if isinstance(data, str) else "" for data in (source, version)))

    def callee(self, address: str) -> Module | None:
        """Return the module that a `module` block calls, or None if the module's source is not available.

        Raise InputError if the source should be available and cannot be read.
        """
        if address not in self._callees:
            call, callers = self.call(address), list(self._with_callers())
            key = self._key + address.removeprefix("module.")
            folder = self._finder.folder_of(self.module.folder, key, call) if call.source else None
            if folder and (
                len(callers) > MAX_MODULE_DEPTH or any(caller.module.folder == folder for caller in callers)
            ):
                raise InputError("the module calls itself, or modules are nested too deeply")
            self._callees[address] = self._finder.module(folder) if folder else None
        return self._callees[address]

    def child(self, address: str, suffix: str, scope: EvaluationScope, module: Module) -> "Instance":
        """Return the instance of a called module. `suffix` is the instance key, such as `[0]`."""
        inputs = {
            name: expression
            for name, expression in self.module.blocks[address].body.items()
            if name not in META_ARGUMENTS
        }
        prefix, key = f"{self.prefix}{address}{suffix}.", f"{self._key}{address.removeprefix('module.')}."
        make = partial(Instance, module, prefix, Caller(inputs, scope, self), self._finder, key)
        return self._compute_once((address + suffix, "child"), make)

    def _outputs(self, address: str, suffix: str, scope: EvaluationScope) -> Value:
        """Return the outputs of a called module. They are all unknown if the module cannot be read."""
        place, computed = self.module.blocks[address].place, self._computed(address + suffix)
        try:
            module = self.callee(address)
        except InputError:
            module = None
        if module is None:
            outputs = Attributes(lambda name: Value(self._computed(address + suffix, name), place))
        else:
            names = tuple(block.labels[0] for _, block in module.of_kind("output"))
            outputs = Attributes(self.child(address, suffix, scope, module)._output, names)
        return Value(Unknown(computed.cause, computed.referent, outputs), place)

    def _output(self, name: str) -> Value:
        """Return the value of one of this module's outputs."""
        if (block := self.module.blocks.get(f"output.{name}")) is None:
            raise NotKnownError(f"{self.prefix[:-1]} has no output {name} in the files that are read")
        if is_marked_sensitive(block):
            return Value(sensitive(f"{self.prefix}{name}"), block.place)
        return self._compute_once((f"output.{name}",), lambda: argument(block, "value", self.scope))
