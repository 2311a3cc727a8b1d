"""Expands a block by its `count` or `for_each`, and evaluates its arguments and nested blocks."""

import json
from typing import NamedTuple

from msgspec.structs import replace

from taintwise.terraform.documents import USE_A_PLAN
from taintwise.terraform.expressions import EvaluationScope, evaluate, unknown_from_error
from taintwise.terraform.operators import pairs
from taintwise.terraform.syntax import Block, Expression, Place
from taintwise.terraform.values import (
    EvaluationError,
    ListValue,
    NotKnownError,
    SetValue,
    Unknown,
    Value,
    as_bool,
    as_integer,
    as_string,
    partly_known,
)

MAX_INSTANCES = 5_000  # of one block
META_ARGUMENTS = frozenset({"count", "for_each", "depends_on", "provider", "providers", "lifecycle", "provisioner"})
_STEPS_PER_INSTANCE = 20
_TOO_MANY = f"the block has more than {MAX_INSTANCES:,} instances; {USE_A_PLAN}"


class BlockInstance(NamedTuple):
    """One instance of a block: its key, and the scope in which `each` or `count` has that instance's value."""

    key: str | int | None
    scope: EvaluationScope

    @property
    def suffix(self) -> str:
        """The end of the instance's address, such as `[0]` or `["gpu"]`. Empty for a block that is not repeated."""
        return "" if self.key is None else f"[{json.dumps(self.key, ensure_ascii=False)}]"


class Expansion(NamedTuple):
    """The instances that a block expands to."""

    meta_argument: str  # `count`, `for_each`, or empty
    instances: list[BlockInstance]  # those that are sure to exist
    rest: Unknown | None = None  # why there may be more
    stand_in: BlockInstance | None = None  # represents the further instances, with `each` and `count` unknown

    def value(self, objects: list[Value], place: Place) -> Value:
        """Return what a reference to the block gives: a map for `for_each`, a list for `count`, or one object."""
        if self.meta_argument == "for_each":
            keys = (str(instance.key) for instance in self.instances)
            return Value(partly_known(dict(zip(keys, objects, strict=True)), self.rest), place)
        if self.meta_argument:
            return Value(partly_known(objects, self.rest), place)
        return objects[0] if objects else Value(self.rest and self.rest.without_known_part(), place)


def _iterator(key: Value, value: Value) -> Value:
    """Return the object that `each`, or the iterator of a `dynamic` block, stands for."""
    return Value({"key": key, "value": value}, key.place)


def _limited_pairs(collection: Value) -> tuple[list[tuple[Value, Value]], Unknown | None]:
    """Return the known keys and values to repeat a block for, and the Unknown that says why there might be more.

    Raise NotKnownError if there are more than MAX_INSTANCES.
    """
    known_pairs, rest = pairs(collection)
    if len(known_pairs) > MAX_INSTANCES:
        raise NotKnownError(_TOO_MANY)
    return known_pairs, rest


def _instances_by_count(count: Value, scope: EvaluationScope) -> list[BlockInstance]:
    """Return the instances for a `count`."""
    number = as_integer(count)
    if number > MAX_INSTANCES:
        raise NotKnownError(_TOO_MANY)
    instances = []
    for index in range(number):
        count_object = Value({"index": Value(index, count.place)}, count.place)
        instances.append(BlockInstance(index, scope.with_names({"count": count_object})))
    return instances


def _instances_by_key(collection: Value, scope: EvaluationScope) -> tuple[list[BlockInstance], Unknown | None]:
    """Return the known instances for a `for_each`, and the Unknown that says why there may be more."""
    if isinstance(collection.data, list) and collection.data and not isinstance(collection.data, SetValue):
        raise EvaluationError("for_each needs a map or a set")
    known_pairs, rest = _limited_pairs(collection)
    instances = []
    for key, value in known_pairs:
        if key.unknown:
            rest = rest or key.unknown
        else:
            instances.append(BlockInstance(str(as_string(key)), scope.with_names({"each": _iterator(key, value)})))
    return instances, rest


def _repetition_of(block: Block) -> tuple[str, Expression | None]:
    """Return the meta-argument that repeats the block, and the expression that decides the number of instances."""
    for name in ("for_each", "count"):
        if name in block.body:
            return name, block.body[name]
    # OpenTofu's `enabled` is a count of 0 or 1 that leaves the address as it is.
    for lifecycle in block.nested("lifecycle"):
        if "enabled" in lifecycle.body:
            return "", lifecycle.body["enabled"]
    return "", None


def expand(block: Block, scope: EvaluationScope) -> Expansion:
    """Return the instances of a resource or a module call."""
    meta_argument, expression = _repetition_of(block)
    if expression is None:
        return Expansion("", [BlockInstance(None, scope)])
    instances, rest = list[BlockInstance](), None
    try:
        value = evaluate(expression, scope)
        if meta_argument == "for_each":
            instances, rest = _instances_by_key(value, scope)
        elif meta_argument:
            instances = _instances_by_count(value, scope)
        elif as_bool(value):
            instances = [BlockInstance(None, scope)]
        scope.run.spend(len(instances) * _STEPS_PER_INSTANCE)
    except NotKnownError as error:
        instances, rest = [], error.unknown
    except EvaluationError as error:
        rest = unknown_from_error(expression, error)
    if rest is None:
        return Expansion(meta_argument, instances)
    unknown = Value(rest.without_known_part(), expression.place)
    return Expansion(
        meta_argument, instances, rest, BlockInstance(None, scope.with_names({"each": unknown, "count": unknown}))
    )


def arguments(block: Block, scope: EvaluationScope) -> Value:
    """Evaluate every argument of a resource or a module call. Nested blocks become lists, as in a plan."""
    return Value({name: argument(block, name, scope) for name in block.body if name not in META_ARGUMENTS}, block.place)


def argument(block: Block, name: str, scope: EvaluationScope, unset_attributes: Unknown | None = None) -> Value:
    """Evaluate one argument, or the nested blocks of one type. An argument that is not set is null.

    `unset_attributes` is the Unknown for the attributes that a nested block omits, which the provider may fill in.
    """
    if (expression := block.body.get(name)) is None:
        return Value(None, block.place)
    if expression.form != "blocks":
        return evaluate(expression, scope)
    items, rest = ListValue(), None
    for nested in block.nested(name):
        contents, unknown_blocks = (
            _expand_dynamic(nested, scope) if nested.kind == "dynamic" else ([(nested, scope)], None)
        )
        rest = rest or unknown_blocks
        for content, content_scope in contents:
            entries = {key: argument(content, key, content_scope, unset_attributes) for key in content.body}
            if unset_attributes:
                entries = {key: value for key, value in entries.items() if value.data is not None}
            items.append(
                Value(
                    replace(unset_attributes, known=entries) if unset_attributes else entries,
                    _place_of(nested, content, content_scope),
                )
            )
    return Value(partly_known(items, rest), expression.place)


def _iterator_name(dynamic: Block) -> str:
    """Return the name of a `dynamic` block's loop variable: its `iterator`, or else its label."""
    iterator = dynamic.body.get("iterator")
    return str(iterator.detail) if iterator else "".join(dynamic.labels)


def _place_of(nested: Block, content: Block, scope: EvaluationScope) -> Place:
    """Return the place of a nested block. A `dynamic` block points to the object that it was generated from."""
    iterator = scope.names[_iterator_name(nested)].data if nested.kind == "dynamic" else None
    element = iterator.get("value") if isinstance(iterator, dict) else None
    return element.place if element and isinstance(element.data, dict) else content.place


def _expand_dynamic(
    dynamic: Block, scope: EvaluationScope
) -> tuple[list[tuple[Block, EvaluationScope]], Unknown | None]:
    """Return the `content` of a `dynamic` block with a scope for each element, and why there may be more."""
    collection = dynamic.body.get("for_each") or Expression("literal", dynamic.place)
    try:
        known_pairs, rest = _limited_pairs(evaluate(collection, scope))
        scope.run.spend(len(known_pairs) * _STEPS_PER_INSTANCE)
    except NotKnownError as error:
        return [], error.unknown
    except EvaluationError as error:
        return [], unknown_from_error(collection, error)
    scopes = [scope.with_names({_iterator_name(dynamic): _iterator(*pair)}) for pair in known_pairs]
    contents = dynamic.nested("content")
    if not contents:
        return [], rest
    return [(contents[0], element_scope) for element_scope in scopes], rest
