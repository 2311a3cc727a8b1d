"""Evaluates HCL expressions.

`evaluate` picks a function from `_FORMS` by the form of the expression. A part that cannot be computed becomes an
Unknown, and the parts beside it stay known. An error also becomes an Unknown, except inside `try` and `can`, which must
see the error. All work is counted in steps, so that a hostile module cannot keep taintwise busy.
"""

from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import NamedTuple, Protocol, TypeVar

from taintwise.terraform import operators
from taintwise.terraform.conversion import common_part, unify_types
from taintwise.terraform.documents import USE_A_PLAN
from taintwise.terraform.functions import CONSTANT_COST, FUNCTIONS
from taintwise.terraform.functions.files import FileFunctions
from taintwise.terraform.syntax import Expression, Loop
from taintwise.terraform.text import concatenate
from taintwise.terraform.values import (
    Attributes,
    Data,
    EvaluationError,
    ListValue,
    NotKnownError,
    Unknown,
    Value,
    as_bool,
    as_list,
    as_map,
    as_string,
    from_plain,
    known_items,
    partly_known,
    sensitive,
)

MAX_STEPS = 1_000_000  # for one root module
_TOO_LONG = f"evaluating the module takes more than {MAX_STEPS:,} steps; {USE_A_PLAN}"
_ELEMENTS_PER_STEP = 4

Result = TypeVar("Result")


class Run:
    """The state that all expressions of one root module share."""

    def __init__(self, files: FileFunctions, steps_from: "Run | None" = None) -> None:
        self.files = files
        self._counter = steps_from or self  # the files of a Terragrunt unit each have a Run, and share one limit
        self.steps_left = MAX_STEPS
        self.repeating_keys: set[Expression] = set()
        self.repeated_keys: list[tuple[Value, Value, Value]] = []
        self.last_unknown: Unknown | None = None  # the last Unknown that was met since the innermost `try` began

    def spend(self, steps: int) -> None:
        """Count steps of work. Raise NotKnownError once the root module has used up its steps."""
        self._counter.steps_left -= steps
        if self._counter.steps_left < 0:
            raise NotKnownError(_TOO_LONG)

    def note_repeated_key(self, key: Expression, name: str, discarded: Value, kept: Value) -> None:
        """Record that an object repeats a key. A key in a loop is recorded only once."""
        if key not in self._counter.repeating_keys:
            self._counter.repeating_keys.add(key)
            self._counter.repeated_keys.append((Value(name, key.place), discarded, kept))

    def take_repeated_keys(self) -> list[tuple[Value, Value, Value]]:
        """Return the name, the discarded value and the kept value of each key recorded since the last call."""
        repeated_keys, self._counter.repeated_keys = self._counter.repeated_keys, []
        return repeated_keys

    def spend_on(self, *values: Value) -> None:
        """Count the steps for work that visits every element of the values."""
        self.spend(sum(value.size for value in values) // _ELEMENTS_PER_STEP)


class Results:
    """Keeps values that are computed on demand, such as locals. `prefix` starts the message about a cycle."""

    def __init__(self, run: Run, prefix: str) -> None:
        self._run = run
        self._prefix = prefix
        self._results: dict[object, object] = {}

    def compute_once(self, key: tuple[object, ...], work: Callable[[], Result]) -> Result:
        """Return the result of `work`, which runs only once for each key. Raise NotKnownError for a cycle."""
        if key not in self._results:
            # None marks work in progress. Finding None again means that the value refers to itself.
            self._results[key] = None
            earlier_unknown = self._run.last_unknown
            try:
                self._results[key] = work()
            except BaseException:
                del self._results[key]
                raise
            finally:
                self._run.last_unknown = earlier_unknown
        if (result := self._results[key]) is None:
            raise NotKnownError(f"{self._prefix}{key[0]} refers to itself; remove the circular reference")
        return result  # type: ignore[return-value]


class Declarations(Protocol):
    """Looks up the names that a module declares."""

    def resolve(self, name: Expression) -> Value:
        """Return the value of the first name in a reference, such as `var`, `local` or a resource type."""


class EvaluationScope(NamedTuple):
    """The names that an expression can use: the module's declarations, and loop variables in `names`."""

    run: Run
    declarations: Declarations | None = None
    names: Mapping[str, Value] = {}
    raises: bool = False  # inside `try` or `can`. Elsewhere an error only makes its own expression unknown

    def with_names(self, names: Mapping[str, Value]) -> "EvaluationScope":
        """Return a copy of the scope with more names, such as the variables of a `for`."""
        return EvaluationScope(self.run, self.declarations, {**self.names, **names}, self.raises)

    def with_errors_raised(self) -> "EvaluationScope":
        """Return a copy of the scope in which an EvaluationError is raised to the caller."""
        return EvaluationScope(self.run, self.declarations, self.names, True)


def evaluate(expression: Expression, scope: EvaluationScope) -> Value:
    """Return the value of an expression. Raise EvaluationError only if `scope.raises` is set."""
    if expression.form in ("literal", "text"):
        return Value(expression.detail, expression.place)
    try:
        scope.run.spend(1)
        result = _FORMS[expression.form](expression, scope)
    except NotKnownError as error:
        result = error.unknown
    except EvaluationError as error:
        if scope.raises:
            raise
        result = unknown_from_error(expression, error)
    except ZeroDivisionError:
        result = unknown_from_error(expression, "the expression divides by zero")
    except RecursionError:
        result = Unknown(f"an expression is nested too deeply to evaluate; {USE_A_PLAN}")
    value = result if isinstance(result, Value) else Value(result, expression.place)
    if isinstance(value.data, Unknown) and value.data.known is None:
        scope.run.last_unknown = value.data
    return value


def unknown_from_error(expression: Expression, cause: object) -> Unknown:
    """Return the Unknown that replaces an expression with an error."""
    file, line = expression.place
    return Unknown(f"{file.name}:{line} cannot be evaluated, because {cause}; correct the expression, or {USE_A_PLAN}")


def _evaluate_name(expression: Expression, scope: EvaluationScope) -> Value:
    """Return the value of a loop variable, or of a reference such as `var.region`."""
    if value := scope.names.get(expression.detail):
        return value
    if scope.declarations is None:
        raise NotKnownError(unknown_from_error(expression, f"{expression.detail} is not defined here"))
    return scope.declarations.resolve(expression)


def _evaluate_step(expression: Expression, scope: EvaluationScope) -> Value:
    """Evaluate `parent.key` or `parent[key]`."""
    parent, key = expression.parts
    return operators.step(evaluate(parent, scope), evaluate(key, scope))


def _evaluate_splat(expression: Expression, scope: EvaluationScope) -> Data:
    """Evaluate `items[*].name`. Null counts as an empty list, and any other single value as a list of one."""
    source = evaluate(expression.parts[0], scope)
    data = source.data
    content = data.known if isinstance(data, Unknown) else data
    if content is None:
        return data.without_known_part() if isinstance(data, Unknown) else []
    items, rest = known_items(source) if isinstance(content, list) else ([source], None)
    results = [evaluate(expression.parts[1], scope.with_names({"*": item})) for item in items]
    # A list or a set gives a list. A tuple or a single value gives a tuple.
    if isinstance(content, list) and type(content) is not list:
        results = ListValue(results)
    return partly_known(results, rest)


def _evaluate_object(expression: Expression, scope: EvaluationScope) -> Data:
    """Evaluate an object such as `{ key = value }`."""
    entries: dict[str, Value] = {}
    rest = None
    for key, value in expression.entries():
        name = evaluate(key, scope)
        if isinstance(name.data, Unknown):  # an unknown key may replace any earlier entry
            rest = name.data
            scope.run.spend(len(entries))
            entries = dict.fromkeys(entries, Value(rest.without_known_part(), key.place))
        else:
            entry_name, entry = str(as_string(name)), evaluate(value, scope)
            # A partly unknown second value might still hold all that the first value has.
            if entry_name in entries and not entry.unknown:
                scope.run.note_repeated_key(key, entry_name, entries[entry_name], entry)
            entries[entry_name] = entry
    return partly_known(entries, rest)


def _evaluate_operation(expression: Expression, scope: EvaluationScope) -> Data:
    """Evaluate a unary or binary operator."""
    sign = expression.detail
    if sign in ("&&", "||"):
        return _evaluate_logic(expression, scope, deciding=sign == "||")
    operands = [evaluate(part, scope) for part in expression.parts]
    if len(operands) == 1:
        return operators.unary(sign, *operands)
    scope.run.spend_on(min(operands, key=lambda operand: operand.size))
    return operators.binary(sign, *operands)


def _evaluate_logic(expression: Expression, scope: EvaluationScope, deciding: bool) -> Data:
    """Evaluate `&&` or `||`. An operand that equals `deciding` settles the result, even if the other is unknown."""
    result: Data = not deciding
    for part in expression.parts:
        operand = evaluate(part, scope)
        if isinstance(operand.data, Unknown):
            result = result if isinstance(result, Unknown) else operand.data.without_known_part()
        elif as_bool(operand) is deciding:
            return deciding
    return result


def _evaluate_conditional(expression: Expression, scope: EvaluationScope) -> Value:
    """Evaluate `condition ? a : b`. With an unknown condition, keep what both results have in common."""
    condition = evaluate(expression.parts[0], scope)
    first, second = expression.parts[1:]
    if isinstance(condition.data, Unknown):
        lenient_scope = scope._replace(raises=False)
        results = evaluate(first, lenient_scope), evaluate(second, lenient_scope)
        scope.run.spend_on(*results)
        return common_part(*results, condition.data)
    taken, other = (first, second) if as_bool(condition) else (second, first)
    result, earlier_unknown = evaluate(taken, scope), scope.run.last_unknown
    if result.data is not None and not isinstance(result.data, str | Unknown):
        # The other result decides the type: `["b", "a"]` beside a set is a set.
        with suppress(EvaluationError):
            results = result, evaluate(other, scope.with_errors_raised())
            scope.run.spend_on(*results)
            result = unify_types(results)[0]
        scope.run.last_unknown = earlier_unknown
    return result


def _evaluate_for(expression: Expression, scope: EvaluationScope) -> Data:
    """Evaluate a `for` expression. An element whose condition or key is unknown makes the result partly unknown."""
    loop: Loop = expression.detail
    collection, condition, result, *key = expression.parts
    pairs, rest = operators.pairs(evaluate(collection, scope))
    scope.run.spend(len(pairs))
    items: list[Value] = []  # the result of `[for ...]`
    groups: dict[str, list[Value]] = {}  # the result of `{for ...}`, by key
    for pair in pairs:
        scope.run.spend(1)
        element_scope = scope.with_names(dict(zip(loop[:2], pair, strict=True)))
        try:
            if not as_bool(evaluate(condition, element_scope)):
                continue
            if key:
                name = str(as_string(evaluate(key[0], element_scope)))
                groups.setdefault(name, []).append(evaluate(result, element_scope))
            else:
                items.append(evaluate(result, element_scope))
        except NotKnownError as error:
            rest = rest or error.unknown
    if not key:
        return partly_known(items, rest)
    if loop.is_grouped:
        return partly_known(
            {name: Value(partly_known(group, rest), group[0].place) for name, group in groups.items()}, rest
        )
    if repeated := [name for name, group in groups.items() if len(group) > 1]:
        raise EvaluationError(f"two elements have the key {repeated[0]}")
    return partly_known({name: group[0] for name, group in groups.items()}, rest)


def _join(parts: list[Value], scope: EvaluationScope) -> Data:
    """Concatenate the parts of a template, and count the work."""
    scope.run.spend_on(*parts)
    return concatenate(parts)


def _try(arguments: tuple[Expression, ...], scope: EvaluationScope) -> Value:
    """Evaluate `try()`: return the first argument that does not fail.

    An argument that was computed from an unknown value may still fail in Terraform, so its result is unknown too.
    """
    outer_unknown = scope.run.last_unknown
    for argument in arguments:
        scope.run.last_unknown = None
        try:
            value = evaluate(argument, scope.with_errors_raised())
        except EvaluationError:
            continue
        finally:
            inner_unknown, scope.run.last_unknown = scope.run.last_unknown, outer_unknown
        return (
            Value(inner_unknown.without_known_part(), value.place)
            if inner_unknown and value.data is not inner_unknown
            else value
        )
    raise EvaluationError("every argument of try() fails")


def _can(arguments: tuple[Expression, ...], scope: EvaluationScope) -> Data:
    """Evaluate `can()`: return whether the argument has no error, or an Unknown if that cannot be decided."""
    try:
        data = _try(arguments, scope).data
    except EvaluationError:
        return False
    return data.without_known_part() if isinstance(data, Unknown) and not isinstance(data.known, Attributes) else True


def render_template(template: Value, variables: Value, scope: EvaluationScope) -> Value:
    """Render a template that can use only the given variables, as `templatefile()` does."""
    scope.run.spend_on(template)
    return evaluate(
        scope.run.files.template(template), EvaluationScope(scope.run, None, as_map(variables), scope.raises)
    )


def _evaluate_call(expression: Expression, scope: EvaluationScope) -> Value | Data:
    """Evaluate a function call. A function that taintwise does not implement gives an Unknown."""
    full_name, expands_last_argument = expression.detail
    name = full_name.removeprefix("core::")
    if name == "try":
        return _try(expression.parts, scope)
    if name == "can":
        return _can(expression.parts, scope)
    if name == "sensitive":
        return sensitive(f"the value at {expression.place.file.name}:{expression.place.line}")
    function = FUNCTIONS.get(name) or scope.run.files.functions.get(name)
    if function is None and name not in ("templatefile", "templatestring"):
        return Unknown(f"{name}() is known only to Terraform; {USE_A_PLAN}")
    arguments = [evaluate(part, scope) for part in expression.parts]
    if expands_last_argument and arguments:
        arguments[-1:] = as_list(arguments[-1])
    if name not in CONSTANT_COST:
        scope.run.spend_on(*arguments)
    try:
        if function is None:
            source, variables = arguments
            template = scope.run.files.content(source) if name == "templatefile" else source
            return render_template(template, variables, scope)
        result = from_plain(function(*arguments), expression.place)
    except (TypeError, ValueError, OverflowError):  # a use that is not implemented, or one that Terraform refuses
        return Unknown(f"{name}() could not be evaluated; {USE_A_PLAN}")
    if name not in CONSTANT_COST:
        scope.run.spend_on(result)
    return result


_FORMS: dict[str, Callable[[Expression, EvaluationScope], Value | Data]] = {
    "name": _evaluate_name,
    "step": _evaluate_step,
    "splat": _evaluate_splat,
    "tuple": lambda expression, scope: [evaluate(part, scope) for part in expression.parts],
    "object": _evaluate_object,
    "call": _evaluate_call,
    "operation": _evaluate_operation,
    "conditional": _evaluate_conditional,
    "for": _evaluate_for,
    "template": lambda expression, scope: _join([evaluate(part, scope) for part in expression.parts], scope),
    "repetition": lambda expression, scope: _join(as_list(evaluate(expression.parts[0], scope)), scope),
}
