"""The InterPodAffinity filter: required pod affinity and anti-affinity.

A *domain* is a set of nodes that have the same value of a term's topology key, such as one zone. The filter checks
three things: the pod's affinity, the pod's anti-affinity, and the anti-affinity of the pods already placed.

A *refusal* is a blocker (the reason why a pod cannot run on a node) with the nodes that it applies to.
"""

from collections.abc import Iterable, Iterator, Mapping

from taintwise.model.cluster import Namespace
from taintwise.model.selectors import Selector
from taintwise.model.shapes import PodShape, PodTemplate, PodTerm
from taintwise.scheduling.blockers import Blocker, BlockerCause, Filter, Refusal
from taintwise.scheduling.filters.topology_spread import with_label_keys
from taintwise.scheduling.node_index import NodeIndex, NodeSet
from taintwise.scheduling.node_usage import NodeUsage


def has_excluding_namespace_selector(shape: PodShape) -> bool:
    """Return whether the pod has a namespaceSelector that only excludes namespaces, as `NotIn` does.

    kube-scheduler 1.34.3 wrongly matches every namespace with such a selector (kubernetes/kubernetes#141526).
    """
    selectors = (term.namespace_selector for term in shape.affinity + shape.anti_affinity)
    return any(selector and selector.requirements and selector.matches({}) for selector in selectors)


class PodAffinity:
    """Checks a pod's affinity and anti-affinity against the pods that are on the nodes."""

    def __init__(self, index: NodeIndex, node_usage: NodeUsage, namespaces: Mapping[str, Namespace]) -> None:
        self._index = index
        self._node_usage = node_usage
        self._namespaces = namespaces

    def refusals(self, template: PodTemplate) -> Iterator[Refusal]:
        """Yield the refusals from the pod's affinity and anti-affinity, and from other pods' anti-affinity."""
        if template.shape.affinity:
            yield from self._affinity_refusals(template)
        for term in template.shape.anti_affinity:
            if near := self._domains_of(self._placed_matches(template, term), term.topology_key):
                selector = _effective_selector(template, term)
                detail = f"the pod's anti-affinity forbids the same {term.topology_key} as pods that match {selector}"
                yield _blocker("didn't match pod anti-affinity rules", detail, term), near
        repellers = self._node_usage.possible_repellers(template)
        for other, term in sorted(repellers, key=lambda entry: entry[1].topology_key):
            if self.matches(other, term, template):
                detail = f"a pod in the same {term.topology_key} has anti-affinity to pods that match {term.selector}"
                blocker = _blocker(
                    "didn't satisfy existing pods anti-affinity rules", detail, term, BlockerCause.REPELLED
                )
                yield blocker, self._domains_of([other], term.topology_key)

    def _affinity_refusals(self, template: PodTemplate) -> Iterator[Refusal]:
        """Yield, for each affinity term, the nodes whose domain has no pod that matches all the terms."""
        terms = template.shape.affinity

        def matches_all(other: PodTemplate) -> bool:
            return all(self.matches(template, term, other) for term in terms)

        wanted = list(filter(matches_all, self._placed_matches(template, terms[0])))
        near = [self._domains_of(wanted, term.topology_key) for term in terms]
        # If pods have affinity to each other, the first of them may go to any node that has the topology keys.
        is_first = not any(near) and matches_all(template)
        for term, nodes in zip(terms, near, strict=True):
            allowed = self._index.with_label(term.topology_key) if is_first else nodes
            selector = _effective_selector(template, term)
            detail = f"the required pod affinity needs the same {term.topology_key} as a pod that matches {selector}"
            yield _blocker("didn't match pod affinity rules", detail, term), self._index.all & ~allowed

    def _placed_matches(self, owner: PodTemplate, term: PodTerm) -> list[PodTemplate]:
        """Return the templates of the placed pods that a term of the pod `owner` selects."""
        selector = _effective_selector(owner, term)
        candidates = () if selector is None else self._node_usage.templates_matching(selector)
        return [other for other in candidates if self._covers_namespace(owner, term, other.namespace)]

    def matches(self, owner: PodTemplate, term: PodTerm, other: PodTemplate) -> bool:
        """Return whether a term of the pod `owner` selects the pod `other`, by its labels and namespace."""
        selector = _effective_selector(owner, term)
        if selector is None or not selector.matches(other.labels):
            return False
        return self._covers_namespace(owner, term, other.namespace)

    def _covers_namespace(self, owner: PodTemplate, term: PodTerm, name: str) -> bool:
        """Return whether a term of the pod `owner` applies to pods in the namespace `name`."""
        if term.namespace_selector is None:
            return name in (term.namespaces or (owner.namespace,))
        # The API server gives this label to every namespace, so it is known even if the Namespace is not in the input.
        labels = {"kubernetes.io/metadata.name": name}
        if namespace := self._namespaces.get(name):
            labels.update(namespace.labels)
        return name in term.namespaces or term.namespace_selector.matches(labels)

    def _domains_of(self, templates: Iterable[PodTemplate], key: str) -> NodeSet:
        """Return all the nodes in the domains where these pods run. `key` is the topology key."""
        nodes, placed = self._index.nodes, self._node_usage.placed
        domains = {nodes[position].labels.get(key) for template in templates for position in placed[template]}
        return sum(self._index.by_label[key][domain] for domain in domains if domain is not None)


def _effective_selector(owner: PodTemplate, term: PodTerm) -> Selector | None:
    """Return the term's selector, with its matchLabelKeys and mismatchLabelKeys applied."""
    if term.selector is None:
        return None
    selector = with_label_keys(term.selector, owner.labels, term.match_label_keys)
    return with_label_keys(selector, owner.labels, term.mismatch_label_keys, "NotIn")


def _blocker(reason: str, detail: str, term: PodTerm, cause: BlockerCause = BlockerCause.USUAL) -> Blocker:
    """Build this filter's blocker. `reason` is the scheduler's event text after "node(s) "."""
    return Blocker(Filter.POD_AFFINITY, f"node(s) {reason}", detail, subject=term.topology_key, cause=cause)
