"""Builds docs/reference/policy.md from the Policy's JSON Schema, with an example for each section."""

import json

from taintwise.model.taints import Taint, Toleration
from taintwise.policy.schema import sections_schema

_INTRODUCTION = """\
# Policy keys

The policy is usually the file `taintwise.yaml`. Every section is optional, and an unknown key is an error. A policy
starts with `apiVersion` and `kind`, as in this example. The other examples leave out those two lines.

```yaml
apiVersion: taintwise.dev/v1alpha1
kind: Policy
cluster:
  platform: eks
```

## Types

| Type | How to write it |
|---|---|
| duration | A number with a unit, such as `30s`, `5m` or `1h30m`. |
| limit | A number of nodes, a percentage, or the lower of both: `3`, `10%` or `10% up to 3`. |
| selector | A label selector as for `kubectl -l`, such as `pool=gpu,zone!=a`, or a mapping of labels. |
| taint | A mapping with `key`, `value` and `effect`, as on a Node. |
| toleration | A mapping with `key`, `operator`, `value`, `effect` and `tolerationSeconds`, as in a pod. |

In a key's name, `[]` means each item of a list.
"""

EXAMPLES = {
    "cluster": """
cluster:
  platform: eks
  pools:
    - name: gpu
      labels: {pool: gpu}
      taints: [{key: dedicated, value: gpu, effect: NoSchedule}]
""",
    "clusters": """
clusters:
  - {name: staging, paths: [apps, clusters/staging]}
  - {name: prod, paths: [apps, clusters/prod]}
""",
    "exclude": """
exclude: [hack/, "*.draft.yaml"]
""",
    "charts": """
charts:
  - {name: redis, path: third-party/redis}
""",
    "customResources": """
customResources:
  - group: example.com
    kind: Database
    paths: [spec.primary, "spec.replicas[]"]
    runsAs: StatefulSet
""",
    "roles": """
roles:
  - match: {namespace: infra, name: network-operator}
    role: bootstrap
""",
    "ignore": """
ignore:
  - rule: agent-gap
    match: {name: log-shipper}
    reason: GPU nodes ship their own logs
""",
    "gates": """
gates:
  - name: logging
    taint: {key: example.com/logging-not-ready, effect: NoSchedule}
    daemonSets: [monitoring/log-shipper]
""",
    "problems": """
problems:
  - name: kernel-deadlock
    when: [{type: KernelDeadlock, for: 30s}]
    taint: {key: example.com/kernel-deadlock, effect: NoSchedule}
    cordon: true
    drain: true
""",
    "evict": """
evict:
  taints: [example.com/retiring]
  keepAvailable: true
""",
    "limits": """
limits:
  maxDisruptedNodes: 10% up to 3
  windows:
    - {schedule: "0 22 * * 1-5", duration: 6h, timeZone: Europe/Berlin}
""",
    "paused": """
paused: true
""",
    "inject": """
inject:
  - match: {namespace: ml}
    tolerations: [{key: dedicated, value: gpu, effect: NoSchedule}]
""",
    "restrict": """
restrict:
  - taint: {key: dedicated, value: gpu}
    allow: [{namespace: ml}, {role: agent}]
    action: deny
""",
}


def policy_page():
    blocks = [_INTRODUCTION.rstrip()]
    for name, schema in sections_schema()["properties"].items():
        blocks += [f"## {name}", schema["description"], f"```yaml{EXAMPLES[name]}```"]
        rows = _rows(schema, "")
        if rows:
            blocks.append("\n".join(["| Key | Type | Default | Meaning |", "|---|---|---|---|", *rows]))
        else:
            blocks.append(f"Type: {_type_name(schema)}.")
    return "\n\n".join(blocks) + "\n"


def _rows(schema, prefix):
    """Return a table row for each key below this schema, at any depth."""
    schema = _without_null(schema)
    if "items" in schema:
        return _rows(schema["items"], f"{prefix.removesuffix('.')}[]." if prefix else "")
    if _kubernetes_type(schema):
        return []
    rows = []
    required = schema.get("required", ())
    fields = schema.get("properties", {})
    for name in sorted(fields, key=lambda name: name not in required):
        field = fields[name]
        assert field.get("description"), f"the policy key {prefix}{name} has no description"
        default = "required" if name in required else _default(field)
        rows.append(f"| `{prefix}{name}` | {_type_name(field)} | {default} | {field['description']} |")
        rows += _rows(field, f"{prefix}{name}.")
    return rows


def _without_null(schema):
    """Return the schema of `X` for the schema of `X | None`, and any other schema unchanged."""
    options = [option for option in schema.get("anyOf", ()) if option.get("type") != "null"]
    return options[0] if len(options) == 1 else schema


def _kubernetes_type(schema):
    """Return `taint` or `toleration` if the schema has the keys of that type, and otherwise None."""
    for struct in (Taint, Toleration):
        if tuple(schema.get("properties", ())) == struct.__struct_encode_fields__:
            return struct.__name__.lower()
    return None


def _type_name(schema):
    """Describe a schema's type in the words of the table of types."""
    schema = _without_null(schema)
    if "anyOf" in schema:
        return " or ".join(_type_name(option) for option in schema["anyOf"] if option["type"] != "null")
    if "enum" in schema:
        return ", ".join(f"`{value}`" for value in schema["enum"])
    if "items" in schema:
        item_type = _type_name(schema["items"])
        return f"list of {item_type}" if "enum" in schema["items"] else f"list of {item_type}s"
    if schema["type"] == ["string", "object"]:
        return "selector"
    if schema["type"] == ["string", "integer"]:
        return "limit" if "%" in schema["pattern"] else "duration"
    if schema["type"] == "object":
        return _kubernetes_type(schema) or "mapping"
    return schema["type"]


def _default(schema):
    if "default" not in schema:
        return ""
    default = schema["default"]
    if isinstance(default, list | tuple):
        return ", ".join(f"`{value}`" for value in default)
    return f"`{default if isinstance(default, str) else json.dumps(default)}`"
