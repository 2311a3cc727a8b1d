"""Decides from a pool's definition whether its nodes would take a pod. The nodes may not exist yet.

There are three answers. The answer is *no* if any blocker certainly applies. It is *unknown* if nothing certainly
blocks the pod, but the definition leaves something open: for example, the pod needs a label whose value is a Terraform
variable. Otherwise the answer is *yes*.

This module compares labels and taints. `state.fit.can_add_node` adds the pool's size, devices and limits.
"""

from collections.abc import Iterable, Iterator, Mapping
from enum import StrEnum

from msgspec import Struct

from taintwise.model.cluster import Volume
from taintwise.model.frozen import EMPTY
from taintwise.model.pools import LabelValues, Pool
from taintwise.model.selectors import NodeTerm, Requirement, Selector
from taintwise.model.shapes import PodTemplate
from taintwise.model.taints import NO_EXECUTE, NO_SCHEDULE, Taint, Toleration
from taintwise.scheduling.blockers import Blocker, BlockerCause, Filter
from taintwise.scheduling.filters import node
from taintwise.scheduling.filters.gang import GANG_NOT_MODELLED, is_in_gang
from taintwise.scheduling.filters.topology_spread import missing_topology_blocker
from taintwise.scheduling.tolerations import covers, untolerated

NOT_IN_PROFILE = Blocker(
    Filter.NODE_AFFINITY,
    "no Fargate profile matched",
    "the Fargate profile does not select the pod",
    cause=BlockerCause.NO_FARGATE_PROFILE,
)


class Answer(StrEnum):
    """The three answers to a question. UNKNOWN means that the input does not decide it, and is neither yes nor no."""

    YES = "yes"
    NO = "no"
    UNKNOWN = "unknown"


class PoolFit(Struct, frozen=True):
    """Whether a pool's nodes would take one pod."""

    blockers: tuple[Blocker, ...] = ()  # the reasons why they certainly would not
    unknowns: tuple[str, ...] = ()  # the reasons why the answer is not certain
    # The `unknowns` that are not caused by taints or labels missing from the pool's definition.
    pod_unknowns: tuple[str, ...] = ()

    @classmethod
    def unknown(cls, *causes: str) -> "PoolFit":
        """Return the answer "unknown" for these causes, which concern the pod. With no cause, the answer is yes."""
        return cls((), causes, causes)

    def with_unknowns_of(self, *others: "PoolFit") -> "PoolFit":
        """Return a copy with the unknown causes of the other results added. Their blockers are not added."""
        unknowns, pod_unknowns = self.unknowns, self.pod_unknowns
        for other in others:
            unknowns += other.unknowns
            pod_unknowns += other.pod_unknowns
        return PoolFit(self.blockers, tuple(dict.fromkeys(unknowns)), tuple(dict.fromkeys(pod_unknowns)))

    @property
    def answer(self) -> Answer:
        """No if anything blocks the pod, unknown if anything is unknown, and otherwise yes."""
        if self.blockers:
            return Answer.NO
        return Answer.UNKNOWN if self.unknowns else Answer.YES

    @property
    def is_selected(self) -> bool:
        """Whether the pod's selector, affinity and volumes allow the pool. Taints or size may still block it."""
        return all(blocker.filter in (Filter.TAINTS, Filter.RESOURCES) for blocker in self.blockers)


class _UnknownMatch(Struct, frozen=True):
    """One reason why the answer is unknown."""

    text: str
    is_gap_in_definition: bool = False  # the pool may have taints or labels that its definition does not list


def pool_verdict(
    template: PodTemplate, pool: Pool, taints: Iterable[Taint], volumes: Mapping[tuple[str, str], Volume] = EMPTY
) -> PoolFit:
    """Return whether the pool's nodes would take the pod, judged by the labels and taints that the pool declares.

    `taints` are the pool's taints that the pod must tolerate. That is usually all of them except the startup taints.
    """
    blockers = [node.taint_blocker(taint) for taint in untolerated(template.shape.tolerations, taints)]
    if not pool.selects_pod(template):
        blockers.append(NOT_IN_PROFILE)

    unknowns = []
    if pool.unknown_taints and not _tolerates_anything(template):
        unknowns.append(_UnknownMatch(pool.unknown_taints, is_gap_in_definition=True))
    if pool.unknown_selection:
        unknowns.append(_UnknownMatch(pool.unknown_selection))

    for blocker, terms in _label_demands(template, volumes):
        outcomes = [_match_term(pool, term) for term in terms]
        if Answer.YES in outcomes:
            continue
        undecided = [outcome for outcome in outcomes if isinstance(outcome, _UnknownMatch)]
        if undecided:
            unknowns.append(undecided[0])
        else:
            blockers.append(blocker)
    unknowns += [_UnknownMatch(cause) for cause in _needs_beyond_labels(template, pool)]

    all_causes = dict.fromkeys(unknown.text for unknown in unknowns)
    pod_causes = dict.fromkeys(unknown.text for unknown in unknowns if not unknown.is_gap_in_definition)
    return PoolFit(tuple(blockers), tuple(all_causes), tuple(pod_causes))


def _needs_beyond_labels(template: PodTemplate, pool: Pool) -> Iterator[str]:
    """Yield a cause for each need of the pod that a pool's labels and taints cannot decide."""
    shape = template.shape
    if shape.node_name:
        yield f"the input does not show whether node {shape.node_name} is in pool {pool.name}"
    if is_in_gang(template):
        yield GANG_NOT_MODELLED
    if shape.resource_claims:
        yield f"the input does not show whether pool {pool.name} has the DRA devices that the pod claims"


def _tolerates_anything(template: PodTemplate) -> bool:
    """Return whether the pod tolerates every NoSchedule and NoExecute taint, so that unknown taints do not matter."""
    for effect in (NO_SCHEDULE, NO_EXECUTE):
        blanket = Toleration(operator="Exists", effect=effect)
        if not any(covers(toleration, blanket) for toleration in template.shape.tolerations):
            return False
    return True


def _label_demands(
    template: PodTemplate, volumes: Mapping[tuple[str, str], Volume]
) -> Iterator[tuple[Blocker, list[NodeTerm]]]:
    """Yield each demand that the pod makes on a node's labels, as a blocker and a list of terms.

    The demand is met if any one of the terms matches. Otherwise the blocker applies.
    """
    shape = template.shape
    for key, value in shape.node_selector.items():
        yield node.selector_blocker(key, value), [NodeTerm(Selector.equal_to({key: value}))]
    if shape.node_terms is not None:
        # One node must satisfy the selector and a term together, so a shared key narrows the term.
        terms = []
        for term in shape.node_terms:
            keys = {requirement.key for requirement in term.labels.requirements}
            shared = Selector.equal_to({key: value for key, value in shape.node_selector.items() if key in keys})
            terms.append(NodeTerm(term.labels & shared, term.fields))
        yield node.affinity_blocker(shape.node_terms), terms
    for blocker, volume_terms in node.volume_demands(template, volumes):
        yield blocker, list(volume_terms)
    for constraint in shape.spread:
        key = constraint.topology_key
        yield missing_topology_blocker(key), [NodeTerm(Selector([Requirement(key, "Exists")]))]


def _match_term(pool: Pool, term: NodeTerm) -> Answer | _UnknownMatch:
    """Return YES or NO for whether the pool can make a node that matches the term, or else why that is unknown."""
    if term.is_empty:
        return Answer.NO
    unknown = None
    if any(field.operator == "In" for field in term.fields.requirements):
        unknown = _UnknownMatch(f"the names of the nodes in pool {pool.name} are not known")

    for key in dict.fromkeys(requirement.key for requirement in term.labels.requirements):
        wanted = [requirement for requirement in term.labels.requirements if requirement.key == key]
        offered = _offered_values(pool, key)
        passes = [_accepted_by_all(wanted, value) for value in offered.samples(wanted)]
        if not any(passes):
            return Answer.NO
        # Some values pass. That is enough if the pool offers a choice, but not if the real value is unknown.
        if offered.unknown and not all(passes) and unknown is None:
            unknown = _UnknownMatch(offered.unknown, is_gap_in_definition=key not in pool.labels)
    return unknown or Answer.YES


def _offered_values(pool: Pool, key: str) -> LabelValues:
    """Return the values that a label can have on the pool's nodes, whether or not the pool declares the label."""
    if key in pool.labels:
        return pool.labels[key]
    if pool.unknown_labels:
        return LabelValues((), pool.unknown_labels)  # any value, or absent
    return LabelValues((Requirement(key, "DoesNotExist"),))


def _accepted_by_all(requirements: Iterable[Requirement], value: str | None) -> bool:
    """Return whether a label value meets every requirement. None stands for a label that is absent."""
    return all(requirement.accepts(value) for requirement in requirements)
