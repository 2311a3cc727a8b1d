"""Terraform's functions for numbers, and the conversions between strings, numbers and booleans."""

import math
from collections.abc import Callable
from fractions import Fraction

from taintwise.terraform.values import (
    Data,
    EvaluationError,
    ListValue,
    Number,
    Value,
    as_bool,
    as_integer,
    as_list,
    as_number,
    as_string,
    from_plain,
)

_LONGEST_RANGE = 1024  # Terraform's own limit


def _range(*values: Value) -> Data:
    """Implement `range(end)`, `range(start, end)` and `range(start, end, step)`."""
    numbers = [as_number(value) for value in values]
    if len(numbers) == 1:
        numbers.insert(0, 0)
    start, end = numbers[:2]
    default_step = -1 if end < start else 1
    step = numbers[2] if len(numbers) > 2 else default_step
    if not step or not 0 <= (length := Fraction(end - start, step)) <= _LONGEST_RANGE:
        raise EvaluationError("range() does not reach its end")
    return ListValue(from_plain(start + index * step, values[0].place) for index in range(math.ceil(length)))


def _at_least_one_number(*values: Value) -> list[Number]:
    """Return the values as numbers. Raise EvaluationError if there are no values."""
    if not values:
        raise EvaluationError("the function needs at least one number")
    return [as_number(value) for value in values]


def _parseint(text: Value, base: Value) -> int:
    """Parse a whole number in the given base. Python alone would also accept spaces, `_` and `0x`."""
    digits, radix = as_string(text), as_integer(base)
    allowed = set("0123456789abcdefghijklmnopqrstuvwxyz"[:radix])
    if radix <= 36 and (not digits or not set(digits.lower().removeprefix("-").removeprefix("+")) <= allowed):
        raise EvaluationError("the argument of parseint() is not a number in the given base")
    return int(digits, radix)


def _nullable(convert: Callable[[Value], Data]) -> Callable[[Value], object]:
    """Return a Terraform function that applies a conversion, and leaves null as null."""
    return lambda value: Value(None if value.data is None else convert(value), value.place)


def _pow(base: Value, power: Value) -> Fraction:
    """Evaluate Terraform's `pow`. Raise ValueError above 2**53, where the result could differ from Terraform's."""
    result = math.pow(as_number(base), as_number(power))
    if abs(result) > 2**53:
        raise ValueError("Go and Python round a large power differently")
    return Fraction(str(result))


FUNCTIONS: dict[str, Callable[..., object]] = {
    "abs": lambda value: abs(as_number(value)),
    "ceil": lambda value: math.ceil(as_number(value)),
    "floor": lambda value: math.floor(as_number(value)),
    "max": lambda *values: max(_at_least_one_number(*values)),
    "min": lambda *values: min(_at_least_one_number(*values)),
    "parseint": _parseint,
    "pow": _pow,
    "range": _range,
    "signum": lambda value: max(-1, min(1, as_integer(value))),
    "sum": lambda value: sum(_at_least_one_number(*as_list(value))),
    "tobool": _nullable(as_bool),
    "tonumber": _nullable(as_number),
    "tostring": _nullable(as_string),
}
