"""Terraform's functions for lists and sets.

A function named like `_concat` implements the Terraform function of that name. Where possible, a partly known list
gives a partly known result: `rest` is the Unknown that says why there may be more elements.
"""

from collections.abc import Callable
from itertools import chain, islice, product
from math import prod

from taintwise.terraform.conversion import equal, fingerprint, set_of, unify_types, without_duplicates
from taintwise.terraform.values import (
    Attributes,
    Data,
    EvaluationError,
    ListValue,
    NotKnownError,
    SetValue,
    Unknown,
    Value,
    as_bool,
    as_integer,
    as_list,
    as_string,
    check_size,
    first_unknown,
    known_items,
    may_be_null,
    partly_known,
    require_known,
)


def _ordered_items(value: Value) -> list[Value]:
    """Return the elements of a list or a tuple. Raise EvaluationError for a set."""
    if isinstance(value.data, SetValue):
        raise EvaluationError("a set has no order")
    return as_list(value)


def _same_type_as(value: Value, items: list[Value]) -> list[Value]:
    """Return the items as a tuple if `value` is a tuple, and otherwise as a list."""
    return items if type(value.data) is list else ListValue(items)


def _all_known_items(lists: tuple[Value, ...]) -> tuple[list[Value], Unknown | None]:
    """Return the known elements of all the lists, and the first reason why there may be more."""
    items: list[Value] = []
    rest = None
    for value in lists:
        elements, more = known_items(value)
        items += elements
        rest = rest or more
    return items, rest


def _concat(*lists: Value) -> Data:
    """Join lists. The result is a list if all the arguments are lists, and otherwise a tuple."""
    items, rest = _all_known_items(lists)
    if any(isinstance(value.data, SetValue) for value in lists):
        raise EvaluationError("concat() does not accept a set")
    if all(isinstance(value.data, ListValue) for value in lists):
        items = ListValue(unify_types(items))
    return partly_known(items, rest)


def _flatten(value: Value) -> Data:
    """Replace nested lists with their elements, at any depth."""
    items, rest = known_items(value)
    flat = []
    stack = items[::-1]
    while stack:
        item = stack.pop()
        data = item.data
        # An unknown element may be a list of any length, unless its known part shows another type.
        may_be_list = isinstance(data, Unknown) and not isinstance(data.known, dict | str | Attributes)
        if isinstance(data, list) or may_be_list:
            items, more = known_items(item)
            stack += items[::-1]
            rest = rest or more
        else:
            flat.append(item)
    return partly_known(flat, rest)


def _compact(value: Value) -> Data:
    """Remove nulls and empty strings. An unknown element may be either, so it makes the length unknown."""
    items, rest = known_items(value)
    kept = ListValue()
    for item in items:
        if item.data not in (None, "") and not item.unknown:
            kept.append(Value(as_string(item), item.place))
    return partly_known(kept, rest or value.unknown)


def _distinct(value: Value) -> Data:
    """Remove duplicates from a list, and keep the order."""
    items, rest = known_items(value)
    kept, unknown = without_duplicates(unify_types(items))
    return partly_known(ListValue(kept), rest or unknown)


def _tolist(value: Value) -> Data:
    """Convert a collection to a list, whose elements all have one type."""
    if may_be_null(value):
        return value.data
    items, rest = known_items(value)
    return partly_known(ListValue(unify_types(items)), rest)


def _contains(value: Value, wanted: Value) -> Data:
    """Return whether the list has the element. One known match is enough, even if other elements are unknown."""
    items, rest = known_items(value)
    answers = [equal(item, wanted) for item in items]
    if True in answers:
        return True
    if unknown := first_unknown([rest, *answers]):
        raise NotKnownError(unknown)
    return False


def _index(value: Value, wanted: Value) -> int:
    """Return the position of the first element that equals `wanted`."""
    for position, item in enumerate(_ordered_items(value)):
        if as_bool(Value(equal(item, wanted), item.place)):
            return position
    raise EvaluationError("the list has no such element")


def _element(value: Value, position: Value) -> Value:
    """Return the element at a position. A position past the end wraps around."""
    if not (items := _ordered_items(value)):
        raise EvaluationError("the list is empty")
    return items[as_integer(position) % len(items)]


def _one(value: Value) -> Value | None:
    """Return the only element of a list, or null if the list is empty."""
    if len(items := as_list(value)) > 1:
        raise EvaluationError("the list has more than one element")
    return items[0] if items else None


def _slice(value: Value, start: Value, end: Value) -> Data:
    """Return the elements from `start` up to `end`, without the element at `end`."""
    items, first, last = _ordered_items(value), as_integer(start), as_integer(end)
    if not 0 <= first <= last <= len(items):
        raise EvaluationError("the slice is not within the list")
    return _same_type_as(value, items[first:last])


def _chunklist(value: Value, size: Value) -> Data:
    """Split a list into lists of the given size. A size of 0 gives one list."""
    items = unify_types(as_list(value))
    if (length := as_integer(size)) < 0:
        raise EvaluationError("the size is negative")
    length = length or len(items) or 1
    return ListValue(
        Value(ListValue(items[start : start + length]), value.place) for start in range(0, len(items), length)
    )


def _coalesce(*values: Value) -> Value:
    """Return the first argument that is neither null nor an empty string."""
    for value in unify_types(values):
        if isinstance(value.data, Unknown) and not value.data.known:
            raise NotKnownError(value.data)
        if value.data not in (None, ""):
            return value
    raise EvaluationError("every argument is null or empty")


def _coalescelist(*values: Value) -> Value:
    """Return the first list that is not empty."""
    for value in values:
        if value.data is not None and (known_items(value)[0] or _ordered_items(value)):
            return value
    raise EvaluationError("every list is empty")


def _any_or_all(value: Value, deciding: bool) -> bool:
    """Implement `anytrue()` if `deciding` is True, and `alltrue()` if `deciding` is False.

    One element that equals `deciding` settles the answer, even if other elements are unknown. Null counts as false.
    """
    items, rest = known_items(value)
    for item in items:
        if item.unknown:
            continue
        is_true = item.data is not None and as_bool(item)
        if is_true is deciding:
            return deciding
    if unknown := rest or value.unknown:
        raise NotKnownError(unknown)
    return not deciding


def _setunion(*values: Value) -> Data:
    items, rest = _all_known_items(values)
    return set_of(items, rest)


def _filter_set(first: Value, others: tuple[Value, ...], keeps_common: bool) -> Data:
    """Return the elements of `first` that are in all the other sets, or without `keeps_common` in none of them."""
    require_known((first, *others))
    lists = [as_list(value) for value in (first, *others)]
    # The elements get one type before they are compared, so that 1 and "1" are the same element.
    items = iter(unify_types(list(chain.from_iterable(lists))))
    sets = []
    for elements in lists:
        sets.append({fingerprint(item): item for item in islice(items, len(elements))})
    kept = []
    for key, item in sets[0].items():
        if all((key in other) is keeps_common for other in sets[1:]):
            kept.append(item)
    return set_of(kept)


def _setproduct(*values: Value) -> Data:
    """Return every combination that has one element from each argument."""
    lists = [unify_types(as_list(value)) for value in values]
    if len(lists) < 2:
        raise EvaluationError("setproduct() needs two sets")
    check_size(prod(map(len, lists)) * len(lists))
    rows = [Value(list(row), values[0].place) for row in product(*lists)]
    check_size(sum(row.size for row in rows))
    return set_of(rows) if any(isinstance(value.data, SetValue) for value in values) else ListValue(rows)


def _matchkeys(values: Value, keys: Value, wanted: Value) -> Data:
    """Return the values whose key, at the same position in `keys`, is among the wanted keys."""
    require_known((keys, wanted))
    items, key_items = unify_types(as_list(values)), as_list(keys)
    if len(items) != len(key_items):
        raise EvaluationError("there must be as many keys as values")
    fingerprints = [fingerprint(key_value) for key_value in unify_types([*key_items, *as_list(wanted)])]
    sought = set(fingerprints[len(key_items) :])
    return ListValue(item for item, key in zip(items, fingerprints, strict=False) if key in sought)


def _sort(value: Value) -> Data:
    """Sort the elements as strings."""
    items = sorted(as_list(value), key=as_string)
    return ListValue(Value(as_string(item), item.place) for item in items)


FUNCTIONS: dict[str, Callable[..., object]] = {
    "alltrue": lambda value: _any_or_all(value, deciding=False),
    "anytrue": lambda value: _any_or_all(value, deciding=True),
    "chunklist": _chunklist,
    "coalesce": _coalesce,
    "coalescelist": _coalescelist,
    "compact": _compact,
    "concat": _concat,
    "contains": _contains,
    "distinct": _distinct,
    "element": _element,
    "flatten": _flatten,
    "index": _index,
    "matchkeys": _matchkeys,
    "nonsensitive": lambda value: value,
    "one": _one,
    "reverse": lambda value: _same_type_as(value, as_list(value)[::-1]),
    "setintersection": lambda first, *others: _filter_set(first, others, keeps_common=True),
    "setproduct": _setproduct,
    "setsubtract": lambda first, other: _filter_set(first, (other,), keeps_common=False),
    "setunion": _setunion,
    "slice": _slice,
    "sort": _sort,
    "tolist": _tolist,
    "toset": lambda value: value if may_be_null(value) else set_of(*known_items(value)),
}
