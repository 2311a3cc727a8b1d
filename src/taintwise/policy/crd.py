"""Generate the CustomResourceDefinition for the Policy.

The Policy's sections are at the top level of the object, as they are in a file, so there is no `spec`.
"""

from typing import Any

from taintwise.model.policy import POLICY_GROUP, POLICY_VERSION
from taintwise.policy.schema import Schema, sections_schema

_TEXT: Schema = {"type": "string"}
_GENERATION: Schema = {"type": "integer", "format": "int64"}
_CONDITION: Schema = {
    "type": "object",
    "required": ["type", "status", "reason", "message", "lastTransitionTime"],
    "properties": {
        "type": _TEXT,
        "status": _TEXT | {"enum": ["True", "False", "Unknown"]},
        "reason": _TEXT,
        "message": _TEXT,
        "lastTransitionTime": _TEXT | {"format": "date-time"},
        "observedGeneration": _GENERATION,
    },
}
_STATUS: Schema = {
    "type": "object",
    # Flux treats an object without a status as ready, so a new Policy must start with a status.
    "default": {"observedGeneration": -1},
    "properties": {
        "observedGeneration": _GENERATION,
        "conditions": {
            "type": "array",
            "items": _CONDITION,
            "x-kubernetes-list-type": "map",
            "x-kubernetes-list-map-keys": ["type"],
        },
        "inForce": {
            "type": "object",
            "description": "The last version that was accepted. It runs on while a later one is rejected.",
            "required": ["generation", "sections"],
            "properties": {
                "generation": _GENERATION,
                "sections": _TEXT | {"description": "As JSON."},
                "partial": {"type": "boolean", "description": "Only its limits and its pause still run."},
            },
        },
    },
}
_COLUMNS = (
    ("Accepted", "string", '.status.conditions[?(@.type=="Accepted")].status'),
    ("Ready", "string", '.status.conditions[?(@.type=="Ready")].status'),
    ("Message", "string", '.status.conditions[?(@.type=="Ready")].message'),
    ("Age", "date", ".metadata.creationTimestamp"),
)


def policy_crd() -> dict[str, Any]:
    """Return the CustomResourceDefinition as a manifest."""
    schema = _structural(sections_schema())
    envelope = {"apiVersion": _TEXT, "kind": _TEXT, "metadata": {"type": "object"}, "$schema": _TEXT}
    schema["properties"] = envelope | schema["properties"] | {"status": _STATUS}
    version = {
        "name": POLICY_VERSION.partition("/")[2],
        "served": True,
        "storage": True,
        "subresources": {"status": {}},
        "additionalPrinterColumns": [{"name": name, "type": kind, "jsonPath": path} for name, kind, path in _COLUMNS],
        "schema": {"openAPIV3Schema": schema},
    }
    names = {"kind": "Policy", "listKind": "PolicyList", "plural": "policies", "singular": "policy"}
    return {
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": f"policies.{POLICY_GROUP}"},
        "spec": {"group": POLICY_GROUP, "scope": "Cluster", "names": names, "versions": [version]},
    }


def _structural(schema: Schema) -> Schema:
    """Convert a JSON Schema to the *structural* schema that a CRD needs, in which each field has one type.

    Defaults are left out. Otherwise the API server would fill them in, and every Policy would state every limit.
    """
    if "anyOf" in schema:
        options = [option for option in schema["anyOf"] if option.get("type") != "null"]
        description = {"description": schema["description"]} if "description" in schema else {}
        if len(options) > 1:
            return {"x-kubernetes-int-or-string": True} | description
        result = _structural(options[0]) | description
        # The API server drops a null, and the default then applies. Keep the null if the default is another value.
        if "default" in schema:
            result["nullable"] = True
        return result
    result = {key: value for key, value in schema.items() if key not in ("default", "additionalProperties")}
    if "enum" in result:
        result["type"] = "string"
    elif isinstance(result["type"], list):
        types = result.pop("type")
        if "integer" in types:
            result["x-kubernetes-int-or-string"] = True
        else:
            result["x-kubernetes-preserve-unknown-fields"] = True
    if isinstance(schema.get("additionalProperties"), dict):  # a mapping with free keys, such as labels
        result["additionalProperties"] = _structural(schema["additionalProperties"])
    if "items" in result:
        result["items"] = _structural(result["items"])
    if "properties" in result:
        result["properties"] = {name: _structural(field) for name, field in result["properties"].items()}
    return result
