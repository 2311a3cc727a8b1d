"""Applies Terraform's operators, indexing and iteration to values."""

import operator
from collections.abc import Callable
from fractions import Fraction

from taintwise.terraform.conversion import equal
from taintwise.terraform.values import (
    TOO_LARGE,
    Attributes,
    Data,
    EvaluationError,
    NotKnownError,
    Number,
    SetValue,
    Unknown,
    Value,
    as_bool,
    as_integer,
    as_number,
    as_string,
    with_outputs,
)

_MOST_BITS = 512  # Terraform's precision
_ON_NUMBERS: dict[str, Callable[[Number, Number], Number]] = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "/": Fraction,
    "%": lambda left, right: left - right * int(Fraction(left, right)) if right else left,
    "<": operator.lt,
    ">": operator.gt,
    "<=": operator.le,
    ">=": operator.ge,
}


def unary(sign: str, operand: Value) -> Data:
    """Apply `!` or `-` to a value."""
    return not as_bool(operand) if sign == "!" else -as_number(operand)


def binary(sign: str, left: Value, right: Value) -> Data:
    """Apply a comparison or an arithmetic operator. Numbers are exact fractions, so nothing is rounded."""
    if sign in ("==", "!="):
        answer = equal(left, right)
        return answer if isinstance(answer, Unknown) else answer == (sign == "==")
    result = _ON_NUMBERS[sign](as_number(left), as_number(right))
    if max(result.numerator.bit_length(), result.denominator.bit_length()) > _MOST_BITS:
        raise NotKnownError(TOO_LARGE)
    return int(result) if isinstance(result, Fraction) and result.denominator == 1 else result


def step(parent: Value, key: Value) -> Value:
    """Return `parent.key` or `parent[key]`. Raise EvaluationError if the element surely does not exist."""
    data = parent.data
    if isinstance(data, Unknown):
        if isinstance(data.known, Attributes):
            return data.known.get(as_string(key))
        if isinstance(data.known, dict) and (element := data.known.get(as_string(key))):
            return element
        if isinstance(key.data, Unknown) or data.may_have(as_string(key)):
            return Value(Unknown(data.cause, data.referent), key.place)
        data = {}
    if isinstance(data, dict):
        if element := data.get(as_string(key)):
            return element
        raise EvaluationError(f"there is no key {as_string(key)}")
    if not isinstance(data, list) or isinstance(data, SetValue):
        raise EvaluationError("only a list or a map can be indexed")
    if not 0 <= (position := as_integer(key)) < len(data):
        raise EvaluationError(f"there is no element {position}")
    return data[position]


def pairs(collection: Value) -> tuple[list[tuple[Value, Value]], Unknown | None]:
    """Return the known keys and values of a collection in Terraform's order, and why there may be more."""
    data = with_outputs(collection).data
    rest = data if isinstance(data, Unknown) else None
    content = rest.known if rest else data
    if isinstance(content, dict):
        return [(Value(key, content[key].place), content[key]) for key in sorted(content)], rest
    if isinstance(content, SetValue):
        return [(item, item) for item in content], rest
    if isinstance(content, list):
        return [
            (Value(rest.without_known_part() if rest else index, item.place), item)
            for index, item in enumerate(content)
        ], rest
    if rest:
        return [], rest
    raise EvaluationError("a collection is needed, not null" if data is None else "a collection is needed")
