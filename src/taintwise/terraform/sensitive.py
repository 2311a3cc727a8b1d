"""Keeps secret values out of everything that taintwise prints or stores.

A secret never enters the evaluation. It becomes an Unknown at the place where it would enter, so no function, key,
error message, helm run or cache entry can contain it, and `nonsensitive()` has nothing to reveal. Secrets enter at:

- a variable or an output with `sensitive = true` or `ephemeral = true`, and a call of `sensitive()`;
- a `TF_VAR_name` of the environment, marked or not, because a pull request can remove the mark.

Reports also quote source lines. `hide_secret_lines` finds the lines that spell a secret, so that none is quoted.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from taintwise.terraform.modules import Module
from taintwise.terraform.syntax import Block, Expression, TerraformFile
from taintwise.terraform.values import Unknown

_MARKS = ("sensitive", "ephemeral")
SECRET_ARGUMENTS = ("set_sensitive", "set_wo", "repository_password")  # of a helm_release
_FILE_FUNCTIONS = ("file", "filebase64", "templatefile")
_LARGEST_HARMLESS_NUMBER = 999  # enough for a node count, and too short for a PIN


def is_marked_sensitive(block: Block) -> bool:
    """Return whether a variable or an output is sensitive. A mark that is not a literal counts as true."""
    for name in _MARKS:
        mark = block.body.get(name)
        if mark and not (mark.form == "literal" and mark.detail in (False, "false", None)):
            return True
    return False


def public_literals(modules: Iterable[Module]) -> frozenset[Any]:
    """Return the strings and numbers that the modules' own code spells out. Whoever reads the code knows them."""
    literals: set[Any] = {"", None, "true", "false"}
    for module in modules:
        for expression in _expressions_in(module):
            if expression.form == "literal":
                literals.add(expression.detail)
    return frozenset(literals)


def without_secrets(value: Expression, variable: str, public: frozenset[Any]) -> Expression:
    """Return the value of an environment variable, with each part that may be a secret replaced by an Unknown.

    For example, `prod` is kept if the code has the string "prod", as in `var.stage == "prod"`. Only whole values are
    compared, so a pull request cannot find a secret one character at a time.
    """
    if value.form in ("tuple", "object"):
        parts = tuple(without_secrets(part, variable, public) for part in value.parts)
        return Expression(value.form, value.place, None, parts)
    cause = (
        f"{variable} may hold a secret, so taintwise does not read it; if the value is not secret, pass the value "
        "with --var-file"
    )
    if value.form != "literal":
        return Expression("literal", value.place, Unknown(cause))
    if value.detail in public or _is_small_number(value.detail):
        return value
    # A comparison with a string of the code still has a sure answer: the two differ.
    differs_from = public if isinstance(value.detail, str) else frozenset()
    return Expression("literal", value.place, Unknown(cause, differs_from=differs_from))


def _is_small_number(data: object) -> bool:
    """Return whether the data is an integer up to 999, or a string of up to three digits. Neither counts as secret."""
    if isinstance(data, str):
        return data.isascii() and data.isdigit() and len(data) <= len(str(_LARGEST_HARMLESS_NUMBER))
    return isinstance(data, int) and data <= _LARGEST_HARMLESS_NUMBER


def hide_secret_lines(
    modules: Sequence[Module], root_inputs: dict[str, Expression], data_files: Iterable[TerraformFile]
) -> None:
    """Mark the lines that spell a sensitive value, or anything that one is computed from, as not to be quoted.

    This follows references in the code and evaluates nothing, because a secret that no pool uses may still share a
    line with a taint. Names are matched across all modules. That may hide a harmless line, which costs only the quote.
    """
    pending = [secret for module in modules for secret in _secrets_of(module)]
    if not pending:
        return
    definitions = _definitions(modules, root_inputs)
    reads_a_file = False
    while pending:
        for expression in _nested(pending.pop()):
            expression.place.file.hidden_lines.add(expression.place.line)
            pending += definitions.pop(_name_referred_to(expression), [])
            reads_a_file |= _function_called(expression) in _FILE_FUNCTIONS
    # The file's name is not evaluated here, so any file that a function has read may be the secret.
    if reads_a_file:
        for file in data_files:
            file.hidden_lines.update(range(1, len(file.lines) + 1))


def _secrets_of(module: Module) -> Iterator[Expression]:
    """Yield the expressions that the module declares to be sensitive."""
    for _, variable in module.of_kind("variable"):
        if is_marked_sensitive(variable):
            yield _reference_to(variable)
    for _, output in module.of_kind("output"):
        if is_marked_sensitive(output) and "value" in output.body:
            yield output.body["value"]
    for _, resource in module.of_kind("resource"):
        yield from (resource.body[name] for name in SECRET_ARGUMENTS if name in resource.body)
    for expression in _expressions_in(module):
        if _function_called(expression) == "sensitive":
            yield from expression.parts


def _reference_to(variable: Block) -> Expression:
    """Return the expression `var.NAME` for a variable block."""
    parts = (Expression("name", variable.place, "var"), Expression("literal", variable.place, variable.labels[0]))
    return Expression("step", variable.place, None, parts)


def _definitions(modules: Sequence[Module], root_inputs: dict[str, Expression]) -> dict[str, list[Expression]]:
    """Return the expressions that may give its value to each `var.x`, `local.x` and `output.x`."""
    definitions = defaultdict(list)
    for name, value in root_inputs.items():
        definitions[f"var.{name}"].append(value)
    for module in modules:
        for name, value in module.locals.items():
            definitions[f"local.{name}"].append(value)
        for address, block in module.blocks.items():
            if block.kind == "module":
                for name, value in block.body.items():
                    definitions[f"var.{name}"].append(value)
            elif block.kind in ("variable", "output"):
                definitions[address] += [block.body[name] for name in ("default", "value") if name in block.body]
            # `each.value` comes from the `for_each` of its block.
            if "for_each" in block.body:
                definitions["each.value"].append(block.body["for_each"])
    return definitions


def _name_referred_to(expression: Expression) -> str:
    """Return `var.x` for `var.x`, and `output.x` for `module.m.x`. Return an empty string for anything else."""
    if expression.form != "step" or expression.parts[1].form != "literal":
        return ""
    parent, key = expression.parts
    if parent.form == "name":
        return f"{parent.detail}.{key.detail}"
    while parent.form == "step":
        parent = parent.parts[0]
    return f"output.{key.detail}" if (parent.form, parent.detail) == ("name", "module") else ""


def _function_called(expression: Expression) -> str:
    """Return the name of the function that an expression calls, or "" if it is not a call."""
    return str(expression.detail[0]).removeprefix("core::") if expression.form == "call" else ""


def _expressions_in(module: Module) -> Iterator[Expression]:
    """Yield every expression in the module's locals and blocks, including nested expressions."""
    for value in module.locals.values():
        yield from _nested(value)
    for block in module.blocks.values():
        for value in block.body.values():
            yield from _nested(value)


def _nested(outermost: Expression) -> Iterator[Expression]:
    """Yield an expression and every expression inside it, including those of nested blocks."""
    pending = [outermost]
    while pending:
        expression = pending.pop()
        yield expression
        pending += expression.parts
        if expression.form == "blocks":
            for block in expression.detail:
                pending += block.body.values()
