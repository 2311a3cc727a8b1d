"""Convert node-readiness-controller's NodeReadinessRule to one gate, with the rule's own name and taint."""

from typing import Any, Literal

from taintwise.formats.documents import Document, dig
from taintwise.model.taints import NO_EXECUTE
from taintwise.policy.importers.selectors import LabelSelector, Strict, selector_at

_GROUP = "readiness.node.x-k8s.io"
_Status = Literal["True", "False", "Unknown"]


class _Condition(Strict):
    type: str
    required_status: _Status
    default_status: _Status = "Unknown"


class _Taint(Strict):
    """The taint of a NodeReadinessRule."""

    key: str
    effect: str
    value: str = ""
    time_added: str = ""


class _Spec(Strict):
    """The spec of a NodeReadinessRule."""

    conditions: tuple[_Condition, ...]
    enforcement_mode: Literal["bootstrap-only", "continuous"]
    taint: _Taint
    node_selector: LabelSelector | None = None
    condition_policy: Literal["allOf", "anyOf"] = "allOf"
    dry_run: bool = False


def recognises(document: Document) -> bool:
    """Decide whether the document is a NodeReadinessRule."""
    return (document.group, document.kind) == (_GROUP, "NodeReadinessRule")


def convert(document: Document, warnings: list[str]) -> dict[str, Any]:
    """Return the Policy's `gates` section for the rule, and append the differences in behaviour to `warnings`."""
    data, name = document.data, dig(document.data, "metadata", "name")
    spec = document.convert(data.get("spec") or {}, _Spec, ("spec",))
    if not (name and spec.conditions):
        raise document.error("a NodeReadinessRule needs metadata.name and at least one of spec.conditions")
    is_continuous = spec.enforcement_mode == "continuous"
    prefix = f"{document.origin.file}: rule {name}"
    if not is_continuous:
        warnings.append(f"{prefix} is bootstrap-only, but taintwise adds the taint again each time the node reboots")
    elif spec.taint.effect == NO_EXECUTE:
        warnings.append(
            f"{prefix} has a NoExecute taint. On a node that already runs pods, "
            "taintwise adds NoExecute only after evictAfter, and only within the policy's limits"
        )
    gate = {
        "name": name,
        "taint": {"key": spec.taint.key, "value": spec.taint.value, "effect": spec.taint.effect},
        "conditions": [{"type": condition.type, "status": condition.required_status} for condition in spec.conditions],
        "conditionPolicy": spec.condition_policy,
        "mayBeAbsent": [
            condition.type for condition in spec.conditions if condition.default_status == condition.required_status
        ],
        "nodeSelector": selector_at(document, ("spec", "nodeSelector")),
        "mode": "continuous" if is_continuous else "startup",
        "requireNodeReady": False,
        "stableFor": "0s",
        "dryRun": spec.dry_run,
    }
    return {"gates": [gate]}
