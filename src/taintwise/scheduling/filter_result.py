"""`FilterResult`: which nodes take one pod, why the others refuse it, and where the answer is unknown.

A `NodeSet` is a set of nodes, stored as the bits of an integer (see `node_index`).
"""

from collections import Counter, defaultdict
from collections.abc import Iterable
from itertools import groupby

from taintwise.model.shapes import PodTemplate
from taintwise.scheduling.blockers import LABEL_FILTERS, Blocker, BlockerCause, Filter, Refusal, UnknownNodes
from taintwise.scheduling.filters.node import preselected_names
from taintwise.scheduling.node_index import NodeIndex, NodeSet

_NO_LABELS = "the input does not show the node labels that the pod selects"
_REPORT_EVERY_REASON = (Filter.RESOURCES, Filter.VOLUMES)


class FilterResult:
    """The result of running every filter for one pod on every node.

    The real scheduler stops at a node's first failing filter. This result keeps all the failures, so that a user sees
    everything that must change. Its node sets are valid only until a node is added to the index or removed.

    Attributes:

    - `refusals`: each blocker with the nodes that it applies to, in the scheduler's order.
    - `feasible`: the nodes that no filter refuses. This includes nodes for which the answer is unknown.
    - `unknown_nodes`: each cause of an unknown answer, with the nodes that it applies to.
    - `undecided`: all the nodes in `unknown_nodes`. So `feasible & ~undecided` certainly take the pod.
    """

    __slots__ = ("_index", "feasible", "refusals", "template", "undecided", "unknown_nodes")

    def __init__(
        self,
        index: NodeIndex,
        template: PodTemplate,
        refusals: Iterable[Refusal],
        unknown_nodes: Iterable[UnknownNodes] = (),
    ) -> None:
        self._index = index
        self.template = template
        self.refusals = [(blocker, nodes) for blocker, nodes in refusals if nodes]
        self.unknown_nodes = [(cause, nodes) for cause, nodes in unknown_nodes if nodes]
        if index.with_unknown_labels:
            self._turn_label_refusals_into_unknowns(index.with_unknown_labels)
        self.feasible: NodeSet = self.feasible_ignoring()
        self.undecided: NodeSet = 0
        for _, nodes in self.unknown_nodes:
            self.undecided |= nodes

    def _turn_label_refusals_into_unknowns(self, with_unknown_labels: NodeSet) -> None:
        """Do not refuse a node because of its labels when the input does not show its labels."""
        refusals = []
        for blocker, nodes in self.refusals:
            is_about_labels = blocker.filter in LABEL_FILTERS and blocker.cause is not BlockerCause.CLAIM
            unknown = nodes & with_unknown_labels if is_about_labels else 0
            if unknown:
                self.unknown_nodes.append((_NO_LABELS, unknown))
            if still_refused := nodes & ~unknown:
                refusals.append((blocker, still_refused))
        self.refusals = refusals

    def feasible_ignoring(self, *ignored: Filter) -> NodeSet:
        """Return the nodes that would be feasible if the given filters were turned off."""
        refused = 0
        for blocker, nodes in self.refusals:
            if blocker.filter not in ignored:
                refused |= nodes
        return self._index.all & ~refused

    def blockers(self, nodes: NodeSet) -> list[Blocker]:
        """Return every blocker that keeps the pod off at least one of these nodes."""
        return list(dict.fromkeys(blocker for blocker, refused in self.refusals if refused & nodes))

    def unknowns(self, nodes: NodeSet) -> tuple[str, ...]:
        """Return every cause that makes the answer unknown for at least one of these nodes."""
        return tuple(dict.fromkeys(cause for cause, undecided in self.unknown_nodes if undecided & nodes))

    def groups(self, nodes: NodeSet) -> list[tuple[NodeSet, list[Blocker]]]:
        """Split these nodes into groups that get the same answer. Return each group with its blockers."""
        nodes_by_blocker: dict[Blocker, NodeSet] = {}
        for blocker, refused in self.refusals:
            nodes_by_blocker[blocker] = nodes_by_blocker.get(blocker, 0) | refused
        dividers = list(nodes_by_blocker.values())
        dividers += [undecided & self.feasible for _, undecided in self.unknown_nodes]

        # Each divider splits every group into the nodes outside it and the nodes inside it.
        groups = [nodes] if nodes else []
        for divider in dividers:
            halves = []
            for group in groups:
                halves += [group & ~divider, group & divider]
            groups = [half for half in halves if half]
        return [(group, self.blockers(group)) for group in groups]

    def scheduler_message(self) -> str:
        """Return the first sentence of the FailedScheduling event that kube-scheduler 1.34.3 would write.

        An example is "0/3 nodes are available: 3 Insufficient cpu." The result is empty if a node is feasible.
        """
        if self.feasible:
            return ""
        if not self._index.all:
            return "no nodes available to schedule pods"
        start = f"0/{self._index.all.bit_count()} nodes are available"
        names = preselected_names(self.template.shape)
        if names is not None and not names:
            return f"{start}: pod affinity terms conflict."
        # A claim that is missing or not bound stops the scheduler before it looks at any node.
        claim_blockers = [blocker for blocker, _ in self.refusals if blocker.cause is BlockerCause.CLAIM]
        if claim_blockers:
            return f"{start}: {claim_blockers[0].reason}."
        remaining = self._index.all if names is None else self._index.named(*names)
        counts: Counter[str] = Counter()
        counts["node(s) didn't satisfy plugin(s) [NodeAffinity]"] = (self._index.all & ~remaining).bit_count()
        # A node reports only its first failing filter, and most filters report only their first reason.
        for node_filter, refusals in groupby(self.refusals, key=lambda refusal: refusal[0].filter):
            nodes_by_reason: defaultdict[str, NodeSet] = defaultdict(int)
            reaching_filter = remaining
            for blocker, nodes in refusals:
                reporting = reaching_filter if node_filter in _REPORT_EVERY_REASON else remaining
                nodes_by_reason[blocker.reason] |= nodes & reporting
                remaining &= ~nodes
            for reason, nodes in nodes_by_reason.items():
                counts[reason] += nodes.bit_count()
        reasons = sorted(f"{count} {reason}" for reason, count in counts.items() if count)
        return f"{start}: {', '.join(reasons)}."
