"""Generate the Policy's JSON Schema, for editors, from the types that read the Policy.

msgspec's own generator is not used, because it cannot write the default of a type that is written as text, such as a
duration.
"""

from typing import Any

import msgspec
from msgspec import inspect

from taintwise.formats.writing import to_json
from taintwise.model.policy import POLICY_VERSION, Policy
from taintwise.model.selectors import Selector
from taintwise.model.units import DURATION_PATTERN, LIMIT_PATTERN, Duration, IntOrPercent

Schema = dict[str, Any]
_TEXT_TYPE_SCHEMAS: dict[type, Schema] = {
    Duration: {"type": ["string", "integer"], "pattern": f"^(?:{DURATION_PATTERN})$", "minimum": 0, "maximum": 0},
    IntOrPercent: {"type": ["string", "integer"], "pattern": f"^{LIMIT_PATTERN}$", "minimum": 0, "maximum": 10**9 - 1},
    Selector: {"type": ["string", "object"], "description": "A label selector, as for kubectl -l."},
}


def sections_schema() -> Schema:
    """Return the schema of the Policy's sections, without `apiVersion`, `kind` and `metadata`."""
    return _schema_of(inspect.type_info(Policy))


def policy_schema() -> str:
    """Return the schema of a whole policy file, as JSON text."""
    schema = sections_schema()
    envelope = {"apiVersion": {"const": POLICY_VERSION}, "kind": {"const": "Policy"}, "metadata": {"type": "object"}}
    schema["properties"] = envelope | {"$schema": {"type": "string"}} | schema["properties"]
    header = {"$schema": "https://json-schema.org/draft/2020-12/schema", "title": "taintwise Policy"}
    return to_json(header | schema | {"required": ["apiVersion", "kind"]})


def _schema_of(kind: inspect.Type) -> Schema:
    """Return the JSON Schema for one of the Policy's types."""
    match kind:
        case inspect.Metadata():
            # A field's own description replaces the description of its type.
            return _schema_of(kind.type) | (kind.extra_json_schema or {})
        case inspect.StructType():
            return _struct_schema(kind)
        case inspect.CustomType():
            return _TEXT_TYPE_SCHEMAS[kind.cls]
        case inspect.UnionType():
            return {"anyOf": [_schema_of(option) for option in kind.types]}
        case inspect.VarTupleType():
            return _without_none(type="array", items=_schema_of(kind.item_type), minItems=kind.min_length)
        case inspect.DictType():
            return {"type": "object", "additionalProperties": _schema_of(kind.value_type)}
        case inspect.LiteralType() | inspect.EnumType():
            return {"enum": list(kind.values if isinstance(kind, inspect.LiteralType) else kind.cls)}
        case inspect.StrType():
            return _without_none(
                type="string", pattern=kind.pattern, minLength=kind.min_length, maxLength=kind.max_length
            )
        case inspect.IntType():
            return _without_none(type="integer", minimum=kind.ge)
    return {"type": {inspect.BoolType: "boolean", inspect.NoneType: "null"}[type(kind)]}


def _struct_schema(kind: inspect.StructType) -> Schema:
    """Return the schema of one Struct. The Struct's docstring becomes the description that editors show."""
    properties = {}
    for field in kind.fields:
        default = None if field.default is msgspec.NODEFAULT else msgspec.to_builtins(field.default, enc_hook=str)
        has_useful_default = default not in (None, "", (), [], {})
        schema = _schema_of(field.type)
        if has_useful_default:
            schema = schema | {"default": default}
        properties[field.encode_name] = schema
    return _without_none(
        type="object",
        description=kind.cls.__doc__,
        properties=properties,
        required=[field.encode_name for field in kind.fields if field.required] or None,
        additionalProperties=False,
    )


def _without_none(**keywords: object) -> Schema:
    """Return a schema with these JSON Schema keywords, except those whose value is None."""
    return {name: value for name, value in keywords.items() if value is not None}
