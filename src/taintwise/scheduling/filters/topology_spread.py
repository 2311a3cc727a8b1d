"""Hard topology spread. Only the domains that hold matching pods are visited."""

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
    """Apply `matchLabelKeys`. A key that the pod lacks is ignored."""
    if not keys:
        return selector
    return selector & Selector(Requirement(key, operator, (labels[key],)) for key in keys if key in labels)


def missing_topology_blocker(key: str) -> Blocker:
    detail = f"it spreads over {key}, and the node lacks that label"
    return Blocker(Filter.SPREAD, f"{_REASON} (missing required label)", detail, subject=key)


def counted_nodes(index: NodeIndex, template: PodTemplate, constraint: SpreadConstraint) -> NodeSet:
    """The nodes whose domains the constraint balances. By default that includes nodes that taints keep the pod off."""
    shape = template.shape
    nodes = index.selected(shape.node_selector, shape.node_terms) if constraint.honours_affinity else index.all
    for each in shape.spread:
        nodes &= index.with_label(each.topology_key)
    if constraint.honours_taints:
        for taint in untolerated(shape.tolerations, index.by_taint):
            nodes &= ~index.by_taint[taint]
    return nodes


def spread_refusals(index: NodeIndex, node_usage: NodeUsage, template: PodTemplate) -> Iterator[Refusal]:
    for constraint in template.shape.spread:
        key = constraint.topology_key
        yield missing_topology_blocker(key), index.all & ~index.with_label(key)
        if constraint.selector is None:
            continue
        selector = with_label_keys(constraint.selector, template.labels, constraint.match_label_keys)
        counted = counted_nodes(index, template, constraint)
        counts = _count_by_domain(index, node_usage, template.namespace, selector, key, counted)
        domains = index.domain_count(key, counted)
        fewest = min(counts.values()) if counts and len(counts) == domains >= constraint.min_domains else 0
        most = fewest + constraint.max_skew - selector.matches(template.labels)
        crowded = sum(index.by_label[key][domain] for domain, count in counts.items() if count > most)
        if crowded:
            detail = f"it would skew the spread over {key} by more than {constraint.max_skew}"
            yield Blocker(Filter.SPREAD, _REASON, detail, subject=key), crowded


def _count_by_domain(
    index: NodeIndex, node_usage: NodeUsage, namespace: str, selector: Selector, key: str, counted: NodeSet
) -> Counter[str]:
    counts: Counter[str] = Counter()
    # The scheduler counts no pod for an empty selector, although it matches them all.
    for other in node_usage.templates_matching(selector) if selector.requirements else ():
        if other.namespace == namespace:
            for position, placed in node_usage.placed[other].items():
                staying = placed - node_usage.terminating.get((other, position), 0)
                if staying and counted >> position & 1:
                    counts[index.nodes[position].labels[key]] += staying
    return counts
