"""Rule `eviction-loop`: a taint evicts a pod, and the replacement can be scheduled on the same node again.

For example, a node has `spot=true:NoExecute`, and a pod tolerates that taint with `tolerationSeconds: 60`. The
scheduler ignores the seconds, so a pod can be placed there and evicted every minute, without end.
"""

from collections.abc import Iterator

from taintwise.commands.check.causes import in_pools
from taintwise.commands.check.rules.rule import (
    BY_ROLE,
    Diagnostic,
    Rule,
    describe_groups,
    pool_names,
    severity_by_role,
    toleration_place,
)
from taintwise.model.findings import Severity
from taintwise.model.taints import NO_EXECUTE
from taintwise.model.workloads import Replacement, Role, Workload
from taintwise.scheduling.node_states import FAILURES, NOT_READY, UNREACHABLE
from taintwise.scheduling.taint_eviction import eviction_delay
from taintwise.scheduling.tolerations import untolerated
from taintwise.state.cluster import ClusterState


def _check_workload(state: ClusterState, workload: Workload) -> Iterator[Diagnostic]:
    """Yield the eviction loops of a workload whose pods are replaced after an eviction."""
    if workload.replacement in (Replacement.NEVER, Replacement.STATIC):
        return
    yield from _loops_on_failed_nodes(state, workload)
    if state.cached(_has_evicting_taints):
        yield from _loops_on_tainted_nodes(state, workload)


def _loops_on_failed_nodes(state: ClusterState, workload: Workload) -> Iterator[Diagnostic]:
    """Yield the loops that would start if a node became not ready or unreachable."""
    tolerations = state.admitted(workload).shape.tolerations
    for failure, taints in FAILURES.items():
        no_schedule, no_execute = taints[0], taints[1]
        delay = eviction_delay(tolerations, taints)
        # An unreachable kubelet never finishes the old pod, so an owner that waits for that never makes a new pod.
        never_replaced = no_schedule == UNREACHABLE and workload.replacement is not Replacement.AT_ONCE
        if delay is None or never_replaced or untolerated(tolerations, taints):
            continue
        message = (
            f"If a node is {failure}, the pod is evicted after {delay} s. Its replacement can be scheduled on the "
            "same node, and is then evicted again."
        )
        place = toleration_place(workload, no_schedule)
        if no_schedule == NOT_READY and state.role(workload) is Role.BOOTSTRAP:
            hint = "Keep this toleration: the pod needs it to be scheduled on a booting node."
            yield Diagnostic(Severity.NOTE, place, message, hint)
        elif workload.is_agent:
            hint = "Remove tolerationSeconds. A node agent's pod cannot move to another node."
            yield Diagnostic(Severity.WARNING, toleration_place(workload, no_execute), message, hint)
        else:
            yield Diagnostic(severity_by_role(state, workload), place, message, f"Stop tolerating {no_schedule}.")


def _has_evicting_taints(state: ClusterState) -> bool:
    """Return whether any node or pool has a permanent NoExecute taint."""
    return any(taint.effect == NO_EXECUTE for taint in state.initial.dedicated_taints)


def _loops_on_tainted_nodes(state: ClusterState, workload: Workload) -> Iterator[Diagnostic]:
    """Yield the loops that the permanent NoExecute taints of the selected nodes and pools cause."""
    template = state.admitted(workload)
    shape = template.shape
    for group, nodes in state.selected_groups(template, certain_only=True):
        delay = eviction_delay(shape.tolerations, group.dedicated)
        skips_scheduler = bool(shape.node_name) and not workload.is_agent
        if delay is None or (untolerated(shape.tolerations, group.dedicated) and not skips_scheduler):
            continue
        # Report the taint that evicts the pod first.
        taint = next(taint for taint in group.dedicated if eviction_delay(shape.tolerations, [taint]) == delay)
        if untolerated(shape.tolerations, [taint]):
            place = workload.place("nodeName")
            hint = "Tolerate the taint, or replace nodeName with a nodeSelector."
            message = (
                f"nodeName puts each new pod on node {shape.node_name}, where the taint {taint} evicts the pod "
                "immediately."
            )
        else:
            place = toleration_place(workload, taint)
            hint = "To keep the pod there, remove tolerationSeconds. To keep the pod away, remove the toleration."
            location = describe_groups(state, [(group, nodes)])
            message = (
                f"On {location}, the taint {taint} evicts the pod after {delay} s. Its replacement can be scheduled "
                "on the same node, and is then evicted again."
            )
        yield Diagnostic(
            severity_by_role(state, workload),
            place,
            message,
            hint,
            nodes,
            pool_names([group]),
            causes=in_pools([taint], pool_names([group])),
        )


RULE = Rule(
    name="eviction-loop",
    severity=BY_ROLE,
    summary="A taint evicts a pod, and the pod's replacement can be scheduled on the same node again.",
    on_workload=_check_workload,
)
