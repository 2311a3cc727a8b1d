"""Rule `misdeclared-startup-taint`: an autoscaler will treat a startup taint as a permanent taint.

For example, a Karpenter NodePool lists `node.cilium.io/agent-not-ready` under `taints` instead of `startupTaints`.
Karpenter then adds no node for a pod that does not tolerate that taint.
"""

from collections.abc import Iterator
from fnmatch import fnmatchcase

from taintwise.commands.check.rules.rule import Diagnostic, Rule
from taintwise.commands.common.advice import NODE_POOL_EDIT_REPLACES_NODES
from taintwise.model.findings import Severity
from taintwise.model.pools import Autoscaler, Pool
from taintwise.model.taints import Taint
from taintwise.model.workloads import ObjectRef
from taintwise.scheduling.node_states import CLOUD_UNINITIALIZED
from taintwise.state.cluster import ClusterState

_PREFIX = "startup-taint.cluster-autoscaler.kubernetes.io/"
_KNOWN_TO_THE_AUTOSCALER = (f"{_PREFIX}*", "ignore-taint.cluster-autoscaler.kubernetes.io/*", CLOUD_UNINITIALIZED.key)


def _check_pools(state: ClusterState) -> Iterator[tuple[ObjectRef, Diagnostic]]:
    """Yield a diagnostic for each startup taint that a pool's autoscaler does not know is temporary."""
    for pool in state.pools:
        for taint in state.classes.startup(pool.taints):
            problem = _message_and_hint(state, pool, taint) if taint.is_hard else None
            if problem:
                message, hint = problem
                place = pool.taint_places.get(taint, pool.place)
                diagnostic = Diagnostic(
                    Severity.WARNING, place, message, hint, pools=(pool.name,), causes=(str(taint),)
                )
                yield pool.ref, diagnostic


def _message_and_hint(state: ClusterState, pool: Pool, taint: Taint) -> tuple[str, str] | None:
    """Return the message and hint for a startup taint, or None if no autoscaler mistakes the taint."""
    opening = f"The taint {taint} is removed after a node has started, but"
    if pool.autoscaler is Autoscaler.KARPENTER:
        message = (
            f"{opening} the NodePool lists it under `taints`. Karpenter treats the taint as permanent, and adds no "
            "node for a pod that does not tolerate it."
        )
        return message, f"Move the taint to startupTaints. {NODE_POOL_EDIT_REPLACES_NODES}"
    declared = (*_KNOWN_TO_THE_AUTOSCALER, *state.policy.cluster.startup_taints)
    if pool.autoscaler is Autoscaler.NONE or any(fnmatchcase(taint.key, pattern) for pattern in declared):
        return None
    message = (
        f"{opening} cluster-autoscaler treats the taint as permanent. The autoscaler may not add a node to this pool "
        "for a Pending pod."
    )
    hint = (
        f"Use a key that starts with {_PREFIX}, or start the autoscaler with --startup-taint={taint.key} "
        "and list the key under cluster.startupTaints in the policy."
    )
    return message, hint


RULE = Rule(
    name="misdeclared-startup-taint",
    severity="warning",
    summary="An autoscaler will treat a startup taint as permanent, and may not add nodes to the pool.",
    on_cluster=_check_pools,
    needs_nodes=True,
)
