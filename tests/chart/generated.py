"""The parts of the chart that follow from the package. `make chart` writes them."""

import json
from importlib import resources

from chart.release import CHART
from taintwise.commands.drain.permissions import drain_role
from taintwise.formats.writing import to_yaml
from taintwise.model.policy import POLICY_VERSION
from taintwise.policy.crd import policy_crd
from taintwise.policy.schema import sections_schema

# Helm matches with Go's regexp, which has no lookahead, and whose \s is ASCII alone.
_SPACES = "".join(each for each in map(chr, range(0x3001)) if each.isspace())
_GAP, _WORD = f"[{_SPACES}]", "[A-Za-z0-9._/-]"
_TEST = rf"{_GAP}*(==|!=|=|>|<){_GAP}*{_WORD}*|{_GAP}+(in|notin){_GAP}*\([^()]*\)"
_CLAUSE = rf"{_GAP}*(!{_GAP}*{_WORD}+|{_WORD}+({_TEST})?){_GAP}*"


def _selector_pattern():
    """For _policy.tpl, since a schema's message would print the whole pattern."""
    return f"^({_GAP}*|{_CLAUSE}(,{_CLAUSE})*)$"


def _for_helm(schema):
    """Helm reports every branch of an anyOf, so a field that may be null lists its types."""
    made = {key: value for key, value in schema.items() if key not in ("default", "anyOf")}
    if "anyOf" in schema:
        first, *others = map(_for_helm, schema["anyOf"])
        if "description" in schema:
            first["description"] = schema["description"]
        if "enum" in first:
            return first | {"enum": [*first["enum"], None]}
        return first | {"type": [*_types(first), *(name for each in others for name in _types(each))]}
    if "items" in made:
        made["items"] = _for_helm(made["items"])
    if "properties" in made:
        made["properties"] = {name: _for_helm(each) for name, each in made["properties"].items()}
    return made


def _types(schema):
    return schema["type"] if isinstance(schema["type"], list) else [schema["type"]]


def _policy_values():
    schema = _for_helm(sections_schema())
    envelope = {
        "apiVersion": {"const": POLICY_VERSION},
        "kind": {"const": "Policy"},
        "metadata": {"type": ["object", "null"]},
        "$schema": {"type": "string"},
        "status": {"type": "object"},
    }
    sections = {name: each | {"type": sorted({*_types(each), "null"})} for name, each in schema["properties"].items()}
    return {"description": "Written by `make chart`."} | schema | {"properties": envelope | sections}


def _selector_paths(schema, path=""):
    if schema.get("type", [])[:2] == ["string", "object"]:
        yield path
    if "items" in schema:
        yield from _selector_paths(schema["items"], path)
    for name, each in schema.get("properties", {}).items():
        yield from _selector_paths(each, f"{path}.{name}".lstrip("."))


def _laid_out(value, indent=""):
    """JSON with whatever fits on one line."""
    if len(indent + (flat := json.dumps(value))) <= 100 or not isinstance(value, dict):
        return flat
    lines = (f"{indent}  {json.dumps(key)}: {_laid_out(each, indent + '  ')}" for key, each in value.items())
    return "{\n" + ",\n".join(lines) + f"\n{indent}}}"


def generated():
    values = json.loads((CHART / "values.schema.json").read_text())
    values["properties"]["policy"] = policy = _policy_values()
    selectors = {"fields": sorted(_selector_paths(policy)), "pattern": _selector_pattern()}
    zones = sorted(resources.files("tzdata").joinpath("zones").read_text().split())
    return {
        "values.schema.json": _laid_out(values) + "\n",
        "files/crd.yaml": to_yaml(policy_crd()),
        "files/drain-rules.yaml": to_yaml({"rules": drain_role()["rules"]}),
        "files/selectors.json": _laid_out(selectors) + "\n",
        "files/time-zones.txt": "\n".join(zones) + "\n",
    }


if __name__ == "__main__":
    for name, text in generated().items():
        (CHART / name).write_text(text)
