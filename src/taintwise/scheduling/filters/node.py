"""The filters that do not depend on other pods: cordon, nodeName, taints, node affinity and volumes.

A *refusal* is a blocker (the reason why a pod cannot run on a node) with the nodes that it applies to. A pod's *shape*
is the part of its spec that scheduling reads.
"""

from collections.abc import Iterator, Mapping
from functools import lru_cache

from taintwise.model.cluster import BoundVolumes, Volume
from taintwise.model.selectors import NodeTerm
from taintwise.model.shapes import PodShape, PodTemplate
from taintwise.model.taints import NO_EXECUTE, Taint
from taintwise.scheduling.blockers import Blocker, BlockerCause, Filter, Refusal
from taintwise.scheduling.node_index import NodeIndex
from taintwise.scheduling.node_states import CORDONED, MEMORY_PRESSURE, PRESSURES
from taintwise.scheduling.tolerations import tolerates, untolerated
from taintwise.scheduling.volume_binding import bindings_of, usable_terms

_AFFINITY_REASON = "node(s) didn't match Pod's node affinity/selector"
_CORDON = Blocker(Filter.CORDON, "node(s) were unschedulable", "the node is cordoned", CORDONED)


@lru_cache(maxsize=4096)
def taint_blocker(taint: Taint) -> Blocker:
    """Return the blocker for a taint that the pod does not tolerate."""
    return Blocker(Filter.TAINTS, "node(s) had untolerated taint(s)", f"does not tolerate {taint}", taint)


@lru_cache(maxsize=4096)
def selector_blocker(key: str, value: str) -> Blocker:
    """Return the blocker for a label of the pod's nodeSelector that a node lacks."""
    return Blocker(Filter.NODE_AFFINITY, _AFFINITY_REASON, f"the pod's nodeSelector needs {key}={value}", subject=key)


@lru_cache(maxsize=4096)
def affinity_blocker(terms: tuple[NodeTerm, ...]) -> Blocker:
    """Return the blocker for a required node affinity that a node does not match."""
    return Blocker(Filter.NODE_AFFINITY, _AFFINITY_REASON, f"the pod's node affinity needs {_format_terms(terms)}")


def node_name_blocker(name: str) -> Blocker:
    """Return the blocker for every node other than the node in the pod's nodeName."""
    return Blocker(Filter.NODE_NAME, "node(s) didn't match the requested node name", f"the pod's nodeName is {name}")


def volume_blocker(claim: str, terms: tuple[NodeTerm, ...]) -> Blocker:
    """Return the blocker for a node that the volume of one of the pod's claims cannot be used from."""
    reason = "node(s) didn't match PersistentVolume's node affinity"
    return Blocker(Filter.VOLUMES, reason, f"the volume of claim {claim} needs {_format_terms(terms)}", subject=claim)


def _format_terms(terms: tuple[NodeTerm, ...]) -> str:
    """Format node affinity terms for a message, joined by "or"."""
    return " or ".join(map(str, terms)) or "a match in an empty list of terms"


def node_refusals(index: NodeIndex, shape: PodShape) -> Iterator[Refusal]:
    """Yield the refusals for a cordon, the pod's nodeName, taints, its nodeSelector and its node affinity."""
    if shape.node_name:
        # Such a pod skips the scheduler. The kubelet ignores cordons and NoSchedule taints, but checks for pressure.
        yield node_name_blocker(shape.node_name), index.all & ~index.named(shape.node_name)
        yield from _pressure_refusals(index, shape)
    elif index.cordoned and not tolerates(shape.tolerations, CORDONED):
        yield _CORDON, index.cordoned
    for taint in untolerated(shape.tolerations, index.by_taint):
        if not shape.node_name or taint.effect == NO_EXECUTE:
            yield taint_blocker(taint), index.by_taint[taint]
    for key, value in shape.node_selector.items():
        yield selector_blocker(key, value), index.all & ~index.by_label.get(key, {}).get(value, 0)
    if shape.node_terms is not None:
        yield affinity_blocker(shape.node_terms), index.all & ~index.matching_any(shape.node_terms)


def _pressure_refusals(index: NodeIndex, shape: PodShape) -> Iterator[Refusal]:
    """Yield the kubelet's refusals of a pod that skipped the scheduler, on nodes under pressure.

    Such a node admits only critical pods. If its only pressure is on memory, it also admits any pod that is not
    BestEffort or that tolerates the memory-pressure taint.
    """
    if shape.is_critical_to_kubelet:
        return
    bears_memory_pressure = not shape.best_effort or tolerates(shape.tolerations, MEMORY_PRESSURE)
    for taint in PRESSURES:
        if taint in index.by_taint and not (taint == MEMORY_PRESSURE and bears_memory_pressure):
            detail = f"is rejected by the kubelet, because the node has {taint.key}"
            blocker = Blocker(Filter.TAINTS, "node(s) were under pressure", detail, taint, cause=BlockerCause.KUBELET)
            yield blocker, index.by_taint[taint]


def bound_volumes(
    template: PodTemplate, volumes: Mapping[tuple[str, str], Volume]
) -> Iterator[tuple[str, tuple[NodeTerm, ...]]]:
    """Yield the name of each claim whose volume works only on some nodes, with the volume's node affinity."""
    for claim in template.claims:
        volume = volumes.get((template.namespace, claim))
        if volume and (terms := usable_terms(volume.node_terms)) is not None:
            yield claim, terms


def volume_demands(
    template: PodTemplate, volumes: Mapping[tuple[str, str], Volume]
) -> Iterator[tuple[Blocker, tuple[NodeTerm, ...]]]:
    """Yield what each of the pod's claims, bound or not, demands of a new node's labels. One term must match.

    Each item is the blocker to report if no term matches, and the node affinity terms.
    """
    for claim, terms in bound_volumes(template, volumes):
        yield volume_blocker(claim, terms), terms
    if isinstance(volumes, BoundVolumes):
        for binding in bindings_of(volumes.cluster, template):
            if unbound_terms := binding.node_terms:
                yield binding.blocker, unbound_terms


def volume_refusals(
    index: NodeIndex, template: PodTemplate, volumes: Mapping[tuple[str, str], Volume]
) -> Iterator[Refusal]:
    """Yield a refusal for the nodes that each of the pod's bound volumes cannot be used from."""
    for claim, terms in bound_volumes(template, volumes):
        yield volume_blocker(claim, terms), index.all & ~index.matching_any(terms)


def preselected_names(shape: PodShape) -> set[str] | None:
    """Return the node names that the pod's affinity limits it to, or None if it sets no such limit.

    If every term has `metadata.name In [...]`, the scheduler runs its filters only on those nodes.
    """
    names: set[str] = set()
    for term in shape.node_terms or ():
        fields = term.fields.requirements
        named = [set(field.values) for field in fields if (field.key, field.operator) == ("metadata.name", "In")]
        if not named:
            return None
        names |= set.intersection(*named)
    return names if shape.node_terms else None
