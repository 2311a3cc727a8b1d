"""The next step for a drain that a controller's limits or pause would never let finish."""

from taintwise.reconcile.reasons import Reason, ReasonCode

_GO_ON = "To continue anyway: --accept limits"
_REMEDIES = {
    ReasonCode.SLOTS_HELD: f"Fix or remove the nodes that use up the limit (see taintwise status). {_GO_ON}",
    ReasonCode.PAUSED: f"Remove `paused: true` from the controller's policy. {_GO_ON}",
    ReasonCode.CLUSTER_PAUSED: f"Wait until the pause expires, or run taintwise override clear. {_GO_ON}",
    ReasonCode.OVERRIDDEN: "Wait until the override expires, or end the override: taintwise override clear {node}",
    ReasonCode.OUTSIDE_WINDOW: f"Wait for the maintenance window. {_GO_ON}",
    ReasonCode.WAVE: "An earlier node of this drain is blocked. Fix the cause on that node first.",
}


def remedy_for_hold(reason: Reason, node: str) -> str:
    """Return what the user can do about the reason that holds this node back."""
    return _REMEDIES.get(reason.code, f"Raise the limit in the controller's policy. {_GO_ON}").format(node=node)
