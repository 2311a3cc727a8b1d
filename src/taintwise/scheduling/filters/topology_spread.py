"""The PodTopologySpread filter, for constraints with `whenUnsatisfiable: DoNotSchedule`.

A *domain* is a set of nodes that have the same value of the topology key, such as one zone. A pod may not go to a
domain that would then have over `maxSkew` more matching pods than the emptiest domain. For speed, only the domains that
have matching pods are visited.
"""

from collections import Counter
from collections.abc import Iterator

from taintwise.model.frozen import Labels
from taintwise.model.selectors import Requirement, Selector
from taintwise.model.shapes import PodTemplate, SpreadConstraint
from taintwise.scheduling.blockers import Blocker, Filter, Refusal
from taintwise.scheduling.node_index import NodeIndex, NodeSet
from taintwise.scheduling.node_usage import NodeUsage
from taintwise.scheduling.tolerations import untolerated

_REASON = "node(s) didn't match pod topology spread constraints"


def with_label_keys(selector: Selector, labels: Labels, keys: tuple[str, ...], operator: str = "In") -> Selector:
    """Narrow a selector by the pod's own values for these keys, as `matchLabelKeys` does.

    A key that the pod does not have is ignored. For `mismatchLabelKeys`, pass the operator NotIn.
    """
    if not keys:
        return selector
    return selector & Selector(Requirement(key, operator, (labels[key],)) for key in keys if key in labels)


def missing_topology_blocker(key: str) -> Blocker:
    """Return the blocker for a node that lacks the label that the pod spreads over."""
    detail = f"the pod's topology spread constraint needs the label {key}, which the node does not have"
    return Blocker(Filter.SPREAD, f"{_REASON} (missing required label)", detail, subject=key)


def counted_nodes(index: NodeIndex, template: PodTemplate, constraint: SpreadConstraint) -> NodeSet:
    """Return the nodes whose domains count for a constraint.

    By default this includes nodes with taints that the pod does not tolerate. So a tainted zone stays empty, and limits
    how many pods the other zones may have.
    """
    shape = template.shape
    nodes = index.selected(shape.node_selector, shape.node_terms) if constraint.honours_affinity else index.all
    # A node counts only if it has the topology keys of all the pod's constraints.
    for any_constraint in shape.spread:
        nodes &= index.with_label(any_constraint.topology_key)
    if constraint.honours_taints:
        for taint in untolerated(shape.tolerations, index.by_taint):
            nodes &= ~index.by_taint[taint]
    return nodes


def spread_refusals(index: NodeIndex, node_usage: NodeUsage, template: PodTemplate) -> Iterator[Refusal]:
    """Yield, for each constraint, the nodes that lack its topology key and the nodes in domains that are full."""
    for constraint in template.shape.spread:
        key = constraint.topology_key
        yield missing_topology_blocker(key), index.all & ~index.with_label(key)
        if constraint.selector is None:
            continue
        selector = with_label_keys(constraint.selector, template.labels, constraint.match_label_keys)
        counted = counted_nodes(index, template, constraint)
        counts = _count_by_domain(index, node_usage, template.namespace, selector, key, counted)
        domains = index.domain_count(key, counted)
        # The minimum is 0 if some domain has no matching pod, or if there are fewer domains than minDomains.
        fewest = 0
        if counts and len(counts) == domains and domains >= constraint.min_domains:
            fewest = min(counts.values())
        # `most` is the highest count that a domain may have before this pod is added.
        most = fewest + constraint.max_skew
        if selector.matches(template.labels):
            most -= 1
        crowded = sum(index.by_label[key][domain] for domain, count in counts.items() if count > most)
        if crowded:
            detail = f"the spread of its pods over {key} would exceed maxSkew {constraint.max_skew}"
            yield Blocker(Filter.SPREAD, _REASON, detail, subject=key), crowded


def _count_by_domain(
    index: NodeIndex, node_usage: NodeUsage, namespace: str, selector: Selector, key: str, counted: NodeSet
) -> Counter[str]:
    """Count the matching pods on the `counted` nodes, by domain. Terminating pods do not count."""
    counts: Counter[str] = Counter()
    # The scheduler counts no pod for an empty selector, although it matches them all.
    if not selector.requirements:
        return counts
    for other in node_usage.templates_matching(selector):
        if other.namespace == namespace:
            for position, placed in node_usage.placed[other].items():
                staying = placed - node_usage.terminating.get((other, position), 0)
                if staying and counted >> position & 1:
                    counts[index.nodes[position].labels[key]] += staying
    return counts
