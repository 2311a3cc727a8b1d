"""Lists everything in a cluster that has tolerations or selects nodes, so that rules can compare them with each other.

A repository without node pools still says a lot about its taints: for example, five workloads that select `pool: kafka`
all tolerate `pool=kafka:NoSchedule`. The evidence comes from workloads, and from the values of Helm releases whose
chart could not be rendered.
"""

from collections.abc import Iterator, Mapping

from msgspec import Struct

from taintwise.model.origins import FieldRef, OriginKind
from taintwise.model.releases import DeclaredRelease, UnrenderedSelector
from taintwise.model.shapes import PodShape
from taintwise.model.taints import Toleration, Tolerations
from taintwise.model.workloads import ObjectRef, Workload
from taintwise.state.cluster import ClusterState

Label = tuple[str, str]  # a node label's key and value


class TolerationUser(Struct, frozen=True, eq=False, kw_only=True):
    """A workload, or one part of an unrendered release's values, with its tolerations and the labels it requires."""

    subject: Workload | ObjectRef  # what a finding is reported for
    source: str  # the release or chart, or else the workload; the workloads of one chart are not independent evidence
    place: FieldRef  # the list of tolerations, or the node selector in a release's values
    written: Mapping[int, Toleration]  # the entries of the list at `place`, by position
    effective: Tolerations  # all tolerations that the pods may have, including those that admission adds
    labels: tuple[Label, ...] = ()  # the labels that a node must have; empty if they are not known


def toleration_users(state: ClusterState) -> list[TolerationUser]:
    """Return the cluster's workloads and unrendered values that have tolerations or require a node label."""
    users = []
    for workload in state.cluster.workloads:
        shape = workload.template.shape
        if workload.managed_by or workload.has_unknown_placement:
            continue
        if not (shape.tolerations or shape.node_selector or shape.node_terms):
            continue
        origin = workload.origin
        is_from_chart = origin.kind is OriginKind.HELM
        users.append(
            TolerationUser(
                subject=workload,
                source=(origin.release or origin.root) if is_from_chart else str(workload.ref),
                place=workload.place("tolerations"),
                written=dict(enumerate(shape.tolerations)),
                effective=state.admitted(workload).shape.tolerations,
                labels=_required_labels(shape),
            )
        )
    for release in state.cluster.releases:
        users += _users_in_values(release)
    return users


def _required_labels(shape: PodShape) -> tuple[Label, ...]:
    """Return the labels that the node selector requires, and those for which node affinity leaves no choice."""
    labels = list(shape.node_selector.items())
    if shape.node_terms and len(shape.node_terms) == 1:
        for requirement in shape.node_terms[0].labels.requirements:
            if requirement.operator == "In" and len(requirement.values) == 1:
                labels.append((requirement.key, requirement.values[0]))
            elif requirement.operator == "Exists":
                labels.append((requirement.key, ""))
    return tuple(dict.fromkeys(labels))


def _users_in_values(release: DeclaredRelease) -> Iterator[TolerationUser]:
    """Yield each list of tolerations and each node selector in the values of a chart that was not rendered."""
    ref, source = release.ref, str(release.ref)
    for written in release.unrendered:
        entries = written.tolerations
        yield TolerationUser(
            subject=ref, source=source, place=written.place, written=entries, effective=tuple(entries.values())
        )
    for selector in release.unrendered_selectors:
        tolerations = _tolerations_for(selector, release)
        if tolerations is not None:
            labels = tuple(selector.labels.items())
            yield TolerationUser(
                subject=ref, source=source, place=selector.place, written={}, effective=tolerations, labels=labels
            )


def _tolerations_for(selector: UnrenderedSelector, release: DeclaredRelease) -> Tolerations | None:
    """Return every toleration that the chart may give to the pods with this selector, or None if that is unknown.

    For `web.nodeSelector`, those are the lists under `web`, at the top level and under `global`, but not those under
    `worker`.
    """
    section = selector.place.path[:-1]
    tolerations: list[Toleration] = []
    for written in release.unrendered:
        list_section = written.place.path[:-1]
        is_nested = all(one == other for one, other in zip(section, list_section, strict=False))
        if is_nested or "global" in (*section, *list_section):
            if written.has_placeholder:
                return None
            tolerations += written.tolerations.values()
    return tuple(tolerations)
