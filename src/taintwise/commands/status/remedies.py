"""What a person can do about each thing that the controller waits for."""

from shlex import quote

from taintwise.commands.common.advice import out_of_service_advice
from taintwise.model.controller_status import Wait
from taintwise.reconcile.reasons import ReasonCode

_OPEN_THE_NODE = "To allow pods on the node until then: taintwise override open {node}"
_CONDITION = f"Check the component that reports the condition: kubectl describe node {{node}}. {_OPEN_THE_NODE}"
_LIMIT = "Fix or remove a node that counts against the limit, or raise the limit. An override cannot lift the limit."
_RUN_CHECK = "To see what to change, run: taintwise check"
_EXPLAIN_PENDING = "Find out why the replacement pod is not Ready: taintwise explain --pending"
_STOP_PODS_RETURNING = (
    "The replacement pods come back to this node, because they tolerate the taint or set nodeName. Fix that, "
    "and then run: taintwise override retry {node}"
)
_REMEDIES = {
    ReasonCode.AGENT_MISSING: (
        f"Find out what keeps the pod off the node: taintwise explain node/{{node}}. {_OPEN_THE_NODE}"
    ),
    ReasonCode.AGENT_NOT_READY: f"Check the pod: kubectl describe pod {{pod}}. {_OPEN_THE_NODE}",
    ReasonCode.AGENT_NOT_RESTARTED: (
        "If the kubelet is running and the pod still does not start, restart the pod: kubectl delete pod {pod}"
    ),
    ReasonCode.CONDITION_DIFFERS: _CONDITION,
    ReasonCode.NOT_REPORTED: _CONDITION,
    ReasonCode.NODE_NOT_READY: "Check the machine and its kubelet: kubectl describe node {node}",
    ReasonCode.MAY_BE_REBOOTING: "Check the machine and its kubelet: kubectl describe node {node}",
    ReasonCode.FROZEN: "Install the DaemonSet, or remove the DaemonSet from the gate in the policy.",
    ReasonCode.NOT_WRITTEN: _RUN_CHECK,
    ReasonCode.CONDITION: "Fix or replace the node. If the condition is wrong, run: taintwise override open {node}",
    ReasonCode.DRAIN_FAILED: (
        "Fix what blocks the eviction of those pods, and then run: taintwise override retry {node}"
    ),
    ReasonCode.TERMINATING: (
        "If the pod is still Terminating after its grace period, check its finalizers: kubectl describe pod {pod}"
    ),
    ReasonCode.DRAIN_CORDON: (
        "Ask that user whether the work on the node is finished, because an upgrade with --exec may have failed here. "
        "To put the node back in service: taintwise drain --undo {node}"
    ),
    ReasonCode.LIMIT: _LIMIT,
    ReasonCode.POOL_LIMIT: _LIMIT,
    ReasonCode.HOURLY_LIMIT: (
        "Wait until earlier disruptions are over an hour old, or raise the limit. An override cannot lift the limit."
    ),
    ReasonCode.OUTSIDE_WINDOW: (
        "Wait for the next maintenance window, or change limits.windows. An override cannot open a window."
    ),
    ReasonCode.PAUSED: "Set paused: false in the policy.",
    ReasonCode.CLUSTER_PAUSED: "To end the pause: taintwise override clear",
    ReasonCode.REFUSED: "Fix the cause of the API server's refusal, and then run: taintwise override retry {node}",
    ReasonCode.BLOCKED: (
        "If the eviction stays blocked, add a replica, fix an unhealthy replica, or relax the PodDisruptionBudget. "
        "Then run: taintwise override retry {node}"
    ),
    ReasonCode.DETACHED: _EXPLAIN_PENDING,
    ReasonCode.OUT_OF_REPLICA_SET: (
        "If neither a drain nor a controller is running, "
        "put the pod back in its ReplicaSet: taintwise drain --undo {node}"
    ),
    ReasonCode.ONE_COPY: (
        "Add a replica if the workload allows that, or evict the pod yourself when downtime is acceptable."
    ),
    ReasonCode.MAX_PER_OWNER: _EXPLAIN_PENDING,
    ReasonCode.AWAITS_REPLACEMENT: _EXPLAIN_PENDING,
    ReasonCode.BACKED_OFF: _STOP_PODS_RETURNING,
    ReasonCode.GIVEN_UP: _STOP_PODS_RETURNING,
    ReasonCode.NOWHERE_TO_GO: "Add capacity for the pod. To see why no node fits, run: taintwise explain pod/{pod}",
    ReasonCode.FIT_UNKNOWN: "Move the pod yourself, or set requireFit: false in the policy.",
}


def remedy_for(wait: Wait, node: str) -> str:
    """Return what to do about a wait, or an empty string if only time has to pass."""
    # A newer controller may report a code that this version does not know.
    codes = [ReasonCode[name] for name in (wait.code, wait.cause) if name in ReasonCode.__members__]
    if ReasonCode.ON_DEAD_NODE in codes:
        return out_of_service_advice(node)
    pod_key = wait.pods[0] if wait.pods else "NAMESPACE/POD"
    namespace, _, pod_name = pod_key.partition("/")
    for code in codes:
        if code in _REMEDIES:
            return _REMEDIES[code].format(node=quote(node), pod=f"{quote(pod_name)} -n {quote(namespace)}")
    return ""
