"""Terraform's type rules: equality, sets, the common type of several values, and conversion to a variable's `type`."""

import json
from collections.abc import Callable, Sequence
from itertools import chain, combinations, islice

from taintwise.terraform.syntax import Expression
from taintwise.terraform.values import (
    Attributes,
    Data,
    EvaluationError,
    ListValue,
    MapValue,
    NotKnownError,
    SetValue,
    Unknown,
    Value,
    as_bool,
    as_number,
    as_string,
    first_unknown,
    is_number,
    known_entries,
    known_items,
    partly_known,
)

_MOST_COMPARISONS = 200_000  # for a set with unknown parts, whose elements are compared in pairs
_PRIMITIVES: dict[str, Callable[[Value], Data]] = {"string": as_string, "number": as_number, "bool": as_bool}


def equal(one: Value, other: Value) -> bool | Unknown:
    """Return whether two values are equal, or an Unknown if the answer depends on an unknown part."""
    left, right = one.data, other.data
    for this, that in ((left, right), (right, left)):
        if isinstance(this, Unknown):
            if isinstance(that, str | None) and that in this.differs_from:
                return False
            if that is None and this.known is not None:
                return False  # a value with a known part cannot be null
            return this.without_known_part()
    if isinstance(left, dict) and isinstance(right, dict) and type(left) is type(right):
        return left.keys() == right.keys() and _all_equal([(left[key], right[key]) for key in left])
    if isinstance(left, list) and isinstance(right, list) and type(left) is type(right):
        if isinstance(left, SetValue) and (unknown := one.unknown or other.unknown):
            # Elements with unknown parts have no known order in a set, so they cannot be compared by position.
            return unknown.without_known_part() if len(left) == len(right) else False
        return len(left) == len(right) and _all_equal(list(zip(left, right, strict=True)))
    return not isinstance(left, list | dict) and is_number(left) == is_number(right) and left == right


def _all_equal(pairs: list[tuple[Value, Value]]) -> bool | Unknown:
    """Return whether every pair is equal. One unequal pair decides the answer, even if other pairs are unknown."""
    answers = [equal(*pair) for pair in pairs]
    if False in answers:
        return False
    return first_unknown(answers) or True


def fingerprint(value: Value) -> str:
    """Return a text that identifies the value. cty, Terraform's type library, sorts collections in a set by it."""
    data = value.data
    if isinstance(data, MapValue):
        return "{" + "".join(f"{json.dumps(key)}:{fingerprint(data[key])};" for key in sorted(data)) + "}"
    if isinstance(data, dict):
        return "<" + "".join(f"{fingerprint(data[key])};" for key in sorted(data)) + ">"
    if isinstance(data, list):
        elements = "".join(f"{fingerprint(item)};" for item in data)
        return f"<{elements}>" if type(data) is list else f"[{elements}]"
    if isinstance(data, Unknown):
        return "?"
    if data is None or isinstance(data, bool):
        return {None: "~", True: "T", False: "F"}[data]
    return json.dumps(data, ensure_ascii=False) if isinstance(data, str) else as_string(value)


def without_duplicates(items: Sequence[Value]) -> tuple[list[Value], Unknown | None]:
    """Return the elements that surely differ from each other, and the Unknown that says why there may be more."""
    unknown = first_unknown(item.unknown for item in items)
    is_small = len(items) * sum(item.size for item in items) <= _MOST_COMPARISONS
    if unknown and is_small and all(equal(*pair) is False for pair in combinations(items, 2)):
        return list(items), None
    first: dict[str, Value] = {}
    for item in items:
        if not item.unknown:
            first.setdefault(fingerprint(item), item)
    return list(first.values()), unknown


def set_of(items: Sequence[Value], rest: Unknown | None = None) -> Data:
    """Return a set of the items: converted to one type, without duplicates, and in Terraform's order."""

    def order(item: Value) -> tuple[int, object]:
        """Return the key by which Terraform sorts the members of a set."""
        data = item.data
        if data is None or isinstance(data, Unknown):
            return 2, 0
        if isinstance(data, list | dict):
            return 1, fingerprint(item)
        return 0, data

    distinct, unknown = without_duplicates(unify_types(items))
    return partly_known(SetValue(sorted(distinct, key=order)), rest or unknown)


def unify_types(values: Sequence[Value]) -> list[Value]:
    """Convert the values to one common type, as Terraform does in a list: `[1, "a"]` gives `["1", "a"]`.

    Raise EvaluationError if the values have no common type.
    """
    typed = [value for value in values if value.data is not None and not isinstance(value.data, Unknown)]
    if len(typed) < 2:
        return list(values)
    if all(isinstance(value.data, dict) for value in typed):
        unified_data = _unified_maps([value.data for value in typed if isinstance(value.data, dict)])
    elif all(isinstance(value.data, list) for value in typed):
        unified_data = _unified_lists([value.data for value in typed if isinstance(value.data, list)])
    elif any(isinstance(value.data, str) for value in typed):
        unified_data = [as_string(value) for value in typed]
    elif len({(is_number(value.data), isinstance(value.data, bool)) for value in typed}) == 1:
        return list(values)
    else:
        raise EvaluationError("the values have no common type")
    by_identity = {id(value): data for value, data in zip(typed, unified_data, strict=True)}
    return [Value(by_identity[id(value)], value.place) if id(value) in by_identity else value for value in values]


def _unified_maps(maps: list[dict[str, Value]]) -> list[Data]:
    """Convert maps to one type. Objects with the same keys stay objects, and are converted key by key."""
    if all(type(mapping) is dict and mapping.keys() == maps[0].keys() for mapping in maps):
        objects: list[dict[str, Value]] = [{} for _ in maps]
        for key in maps[0]:
            column = unify_types([mapping[key] for mapping in maps])
            for result, value in zip(objects, column, strict=True):
                result[key] = value
        return list(objects)
    items = iter(unify_types([item for mapping in maps for item in mapping.values()]))
    results: list[Data] = []
    for mapping in maps:
        results.append(MapValue({key: next(items) for key in mapping}))
    return results


def _unified_lists(lists: list[list[Value]]) -> list[Data]:
    """Convert lists to one type. Tuples of the same length stay tuples, and are converted position by position."""
    results: list[Data] = []
    if all(type(elements) is list and len(elements) == len(lists[0]) for elements in lists):
        columns = [unify_types(column) for column in zip(*lists, strict=True)]
        for row in range(len(lists)):
            results.append([column[row] for column in columns])
        return results
    kinds = {type(elements) for elements in lists}
    becomes_set = SetValue in kinds and ListValue not in kinds
    # All the elements of all the lists get one type. They are then handed back to their lists in the same order.
    items = iter(unify_types(list(chain.from_iterable(lists))))
    for elements in lists:
        converted_elements = list(islice(items, len(elements)))
        results.append(set_of(converted_elements) if becomes_set else ListValue(converted_elements))
    return results


def common_part(one: Value, other: Value, unknown_cause: Unknown) -> Value:
    """Return what is known about a value that is one of two values. Only the parts that both share stay known."""
    left, right = one.data, other.data
    if one is other or equal(one, other) is True:
        return one
    if isinstance(left, dict) and isinstance(right, dict):
        common = type(left)({key: common_part(left[key], right[key], unknown_cause) for key in left if key in right})
        others = frozenset(left.keys() ^ right.keys())
        return Value(unknown_cause.with_known_part(common, others) if others else common, one.place)
    return Value(unknown_cause.without_known_part(), one.place)


def convert_to_type(value: Value, kind: Expression, constant: Callable[[Expression], Value]) -> Value:
    """Convert a value to a type constraint, such as `list(object({key = string}))`.

    `constant` evaluates the default of an `optional` attribute.

    Raise EvaluationError if the value does not fit the type, and NotKnownError if an unknown part prevents the
    conversion.
    """
    name = kind.detail[0] if kind.form == "call" else kind.detail
    data = value.data
    if data is None or name == "any" or (isinstance(data, Unknown) and (data.known is None or name in _PRIMITIVES)):
        return value
    element_type = kind.parts[0] if kind.parts else Expression("name", kind.place, "any")
    if name in _PRIMITIVES:
        result = _PRIMITIVES[name](value)
    elif name == "object":
        result = {
            key.detail: _converted_attribute(value, key.detail, part_type, constant)
            for key, part_type in element_type.entries()
        }
    elif name == "map":
        entries, rest = known_entries(value)
        items = _converted_elements(list(entries.values()), element_type, constant)
        result = partly_known(MapValue(zip(entries, items, strict=True)), rest)
    elif name in ("list", "set"):
        items, rest = known_items(value)
        items = _converted_elements(items, element_type, constant)
        result = set_of(items, rest) if name == "set" else partly_known(ListValue(items), rest)
    elif name == "tuple" and isinstance(data, list) and len(data) == len(element_type.parts):
        result = [
            convert_to_type(item, part_type, constant) for item, part_type in zip(data, element_type.parts, strict=True)
        ]
    elif value.unknown:
        raise NotKnownError(value.unknown)
    else:
        raise EvaluationError(f"the value is not of type {name}")
    return Value(result, value.place)


def _converted_elements(items: list[Value], kind: Expression, constant: Callable[[Expression], Value]) -> list[Value]:
    """Convert the elements of a collection. With `any` in the type, the elements also get one common type."""
    items = [convert_to_type(item, kind, constant) for item in items]
    return unify_types(items) if _mentions_any(kind) else items


def _mentions_any(kind: Expression) -> bool:
    """Return whether a type constraint has the keyword `any` at any depth."""
    return (kind.form, kind.detail) == ("name", "any") or any(map(_mentions_any, kind.parts))


def _converted_attribute(value: Value, name: str, kind: Expression, constant: Callable[[Expression], Value]) -> Value:
    """Return one attribute of an object, converted to its type. A missing `optional` attribute gets its default."""
    known = value.data.known if isinstance(value.data, Unknown) else None
    if isinstance(known, Attributes) and known.names is None:
        given: Value | None = known.get(name)
    else:
        entries, rest = known_entries(value)
        given = entries.get(name)
        if given is None and rest and rest.may_have(name):
            given = Value(rest.without_known_part(), value.place)
    if kind.form == "call" and kind.detail[0] == "optional" and kind.parts:
        kind, *default = kind.parts
        if given is None or given.data is None:
            given = constant(default[0]) if default else Value(None, value.place)
    if given is None:
        raise EvaluationError(f"the attribute {name} is required")
    return convert_to_type(given, kind, constant)
