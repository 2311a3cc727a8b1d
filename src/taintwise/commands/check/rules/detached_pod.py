"""Rule `detached-pod`: a pod that taintwise took out of its ReplicaSet has not been evicted or put back.

For example, `taintwise drain --keep-available` was killed while it waited for the pod's replacement.
"""

import shlex
from collections.abc import Iterator

from taintwise.commands.check.rules.rule import Diagnostic, Rule
from taintwise.model.findings import Severity
from taintwise.model.origins import FieldRef
from taintwise.model.workloads import Workload
from taintwise.reconcile.drain.request import DRAIN_RULE
from taintwise.reconcile.eviction.keep_available import detachment_of
from taintwise.state.cluster import ClusterState


def _check_workload(state: ClusterState, workload: Workload) -> Iterator[Diagnostic]:
    """Yield a diagnostic for each of the workload's pods that is detached."""
    for pod in workload.pods:
        detachment = detachment_of(pod)
        if detachment is None or pod.terminating:
            continue
        if detachment.rule == DRAIN_RULE:
            actor = "taintwise drain"
            hint = (
                "If that drain is no longer running, run it again to finish it. To put the pod back instead, run: "
                f"taintwise drain --undo {shlex.quote(pod.node)}"
            )
        else:
            actor = f"The controller's rule {detachment.rule}"
            hint = (
                "A running controller evicts the pod or puts it back. If no controller is running, run: taintwise "
                "run --cleanup"
            )
        message = (
            f"{actor} has taken pod {pod.key} on node {pod.node} out of its ReplicaSet. "
            "The pod still runs and serves traffic, but a rollout will not replace it."
        )
        yield Diagnostic(
            Severity.WARNING, FieldRef(workload.origin, ()), message, hint, pods=(pod.key,), causes=(pod.key,)
        )


RULE = Rule(
    name="detached-pod",
    severity="warning",
    summary="A pod that `--keep-available` or `keepAvailable` took out of its ReplicaSet is still running.",
    on_workload=_check_workload,
    for_managed=True,
)
