"""Rule `shadowed-toleration`: a toleration's `tolerationSeconds` never applies.

For example, `{operator: Exists}` is listed before a toleration for `node.kubernetes.io/unreachable` with 30 seconds.
Kubernetes uses the first toleration that matches, so the pod is never evicted.
"""

from collections.abc import Callable, Iterator

from msgspec.structs import replace

from taintwise.commands.check.causes import toleration_cause
from taintwise.commands.check.rules.rule import Diagnostic, Rule
from taintwise.model.findings import Severity
from taintwise.model.origins import FieldRef
from taintwise.model.taints import NO_EXECUTE, Tolerations
from taintwise.model.workloads import ObjectRef, Replacement, Workload
from taintwise.scheduling.admission import daemon_tolerations
from taintwise.scheduling.tolerations import covers
from taintwise.state.cluster import ClusterState


def shadowed_positions(tolerations: Tolerations) -> Iterator[tuple[int, int]]:
    """Yield the position of each toleration whose seconds never apply, and of the earlier toleration that is used."""
    for position, entry in enumerate(tolerations):
        if entry.seconds is None or entry.effect != NO_EXECUTE:
            continue
        for earlier in range(position):
            if covers(tolerations[earlier], entry):
                if tolerations[earlier].seconds != entry.seconds:
                    yield position, earlier
                break  # only the first match counts


def _check_list(tolerations: Tolerations, place: Callable[[int], FieldRef]) -> Iterator[Diagnostic]:
    """Yield a diagnostic for each shadowed toleration. `place` returns the location of a list position."""
    for position, earlier in shadowed_positions(tolerations):
        entry = tolerations[position]
        winner = tolerations[earlier]
        stay = "permanently" if winner.seconds is None else f"for {winner.seconds} s"
        message = (
            f"tolerationSeconds: {entry.seconds} has no effect, because the earlier toleration {winner} matches "
            f"first. The pod stays on the tainted node {stay}."
        )
        seconds_field = place(position).below("tolerationSeconds")
        hint = f"Move the toleration with tolerationSeconds: {entry.seconds} above the other toleration."
        yield Diagnostic(Severity.WARNING, seconds_field, message, hint, causes=(toleration_cause(entry),))


def _check_helm_values(state: ClusterState) -> Iterator[tuple[ObjectRef, Diagnostic]]:
    """Check the toleration lists in the Helm values of releases whose chart could not be rendered."""
    for release in state.cluster.releases:
        for written in release.unrendered:
            places = [written.place.below(position) for position in written.tolerations]
            for diagnostic in _check_list(tuple(written.tolerations.values()), places.__getitem__):
                yield release.ref, diagnostic


def _check_workload(state: ClusterState, workload: Workload) -> Iterator[Diagnostic]:
    """Yield a diagnostic for each of the workload's tolerations whose `tolerationSeconds` never applies.

    Either an earlier toleration matches first, or the DaemonSet controller overwrites the toleration.
    """
    shape = workload.template.shape
    yield from _check_list(shape.tolerations, workload.place("tolerations").below)
    if workload.replacement is Replacement.SAME_NODE:
        for position, entry in enumerate(shape.tolerations):
            if entry.seconds is not None and replace(entry, seconds=None) in daemon_tolerations(shape.host_network):
                message = (
                    f"tolerationSeconds: {entry.seconds} has no effect, because the DaemonSet controller replaces "
                    "this toleration with a permanent toleration."
                )
                place = workload.place("tolerations", position, "tolerationSeconds")
                hint = "Remove the toleration. A DaemonSet's pod is meant to stay on its node."
                yield Diagnostic(Severity.WARNING, place, message, hint)


RULE = Rule(
    name="shadowed-toleration",
    severity="warning",
    summary="A toleration's `tolerationSeconds` never applies, because an earlier toleration matches first.",
    on_workload=_check_workload,
    on_cluster=_check_helm_values,
)
