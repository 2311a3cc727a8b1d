"""Builds docs/reference/chart-values.md from the chart's values.yaml and its schema.

A value's description is the comment on the lines directly above its key. A mapping with no comment is a group, and each
of its keys is listed instead.
"""

import json

import yaml

from chart.release import CHART

_INTRODUCTION = """\
# Helm chart values

These are the values of the chart in `charts/taintwise`, which installs the controller and the webhook. Helm rejects a
value that is not listed here, except `global` and `enabled`, which a parent chart may pass. For the value `policy`,
see [Policy keys](policy.md).

| Value | Default | Meaning |
|---|---|---|
"""


def chart_values_page():
    text = (CHART / "values.yaml").read_text()
    schema = json.loads((CHART / "values.schema.json").read_text())
    rows = _rows(yaml.compose(text), yaml.safe_load(text), schema, text.splitlines(), "")
    return _INTRODUCTION + "\n".join(rows) + "\n"


def _rows(mapping_node, values, schema, lines, prefix):
    """Return a table row for each value in one mapping of values.yaml, at any depth."""
    # The schema also allows the two values that a parent chart passes to a dependency.
    differing = (set(values) ^ set(schema["properties"])) - {"global", "enabled"}
    assert not differing, f"values.yaml and its schema differ in {differing}"
    rows = []
    for key_node, value_node in mapping_node.value:
        key = key_node.value
        value, value_schema = values[key], schema["properties"][key]
        description = _comment_above(lines, key_node.start_mark.line)
        if not description:
            is_group = isinstance(value, dict) and "properties" in value_schema
            assert is_group, f"write a comment above {prefix}{key} in values.yaml"
            rows += _rows(value_node, value, value_schema, lines, f"{prefix}{key}.")
            continue
        if "enum" in value_schema:
            description += " One of " + ", ".join(f"`{choice}`" for choice in value_schema["enum"]) + "."
        rows.append(f"| `{prefix}{key}` | `{json.dumps(value)}` | {description} |")
    return rows


def _comment_above(lines, line_number):
    """Return the text of the comment that ends directly above this line, or an empty string."""
    parts = []
    for line in reversed(lines[:line_number]):
        if not line.lstrip().startswith("#"):
            break
        parts.insert(0, line.lstrip("# "))
    return " ".join(parts)
