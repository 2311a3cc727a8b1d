"""Adds nodes that are not in the input to a simulation, for pods that fit nowhere else.

There are two kinds. An *unseen* node exists already, in a pool that is declared in a file but has no Node objects in
the input. A *new* node is added by an autoscaler.
"""

import math
from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

from taintwise.commands.simulate.simulated_cluster import SimulatedCluster
from taintwise.model.findings import AssumptionKind
from taintwise.model.nodes import Node
from taintwise.model.pools import Autoscaler, Pool
from taintwise.model.shapes import PodTemplate
from taintwise.model.text import sentence
from taintwise.scheduling.filters.pool import Answer, PoolFit
from taintwise.state.fit import Situation, can_add_node, pools_to_ask
from taintwise.state.new_nodes import NewNode, add_node, copy_of, fit_on


class ExtraNode(NamedTuple):
    """A node that is not in the input, and that was chosen for a pod."""

    node: Node
    is_new: bool  # a pool has to grow first
    unknown_cause: str  # why it is not known whether the pod gets this node; empty if the pod does


class _Candidate(NamedTuple):
    """A node that nothing rules out for a pod. `ScaleUp._use` adds the node to the simulation if needed."""

    node: NewNode
    is_new: bool
    fit: PoolFit
    growth_unknown_cause: str  # why it is not known whether the pool adds the node

    @property
    def unknown_cause(self) -> str:
        """Return why it is not known whether the pod gets this node, or "" if the pod certainly does."""
        return self.fit.unknowns[0] if self.fit.unknowns else self.growth_unknown_cause


class ScaleUp:
    """Finds unseen or new nodes for pods, and remembers the nodes that it has added to the simulation."""

    def __init__(self, cluster: SimulatedCluster) -> None:
        self.surged: Counter[str] = Counter()  # the surge nodes of pools with no nodes in the input
        self._cluster = cluster
        self._state = cluster.state
        self._added: dict[bool, list[NewNode]] = {False: [], True: []}  # by whether the pool had to grow
        # Later nodes of a pool are modelled on its first added node, so they are no more certain than that node.
        self._unknown_cause_by_pool: dict[str, str] = {}
        self._added_by_pool: Counter[str] = Counter()
        self._targets_by_pool = Counter(target.pool.name for target in cluster.targets.values() if target.pool)

    def find(self, template: PodTemplate) -> ExtraNode | None:
        """Return a node for the pod, or None if no pool has or can add such a node.

        A node that is certain to take the pod is preferred, and then an unseen node to a new node. The node is added to
        the simulated cluster if it is not there yet.
        """
        undecided: _Candidate | None = None
        for candidate in self._candidates(template):
            if earlier_cause := self._unknown_cause_by_pool.get(candidate.node.node.pool):
                candidate = candidate._replace(growth_unknown_cause=earlier_cause)
            if not candidate.unknown_cause:
                return self._use(candidate)
            undecided = undecided or candidate
        return self._use(undecided) if undecided else None

    def _candidates(self, template: PodTemplate) -> Iterator[_Candidate]:
        """Yield each node that nothing rules out for the pod: first the unseen nodes, and then the new nodes."""
        for is_new in (False, True):
            for added in self._added[is_new]:
                fit = fit_on(self._state, template, added)
                if not fit.blockers:
                    yield _Candidate(added, is_new, fit, "")
            for pool in pools_to_ask(self._state):
                if candidate := self._next_node(template, pool, is_new):
                    yield candidate

    def _use(self, candidate: _Candidate) -> ExtraNode:
        """Add the candidate to the simulation if it is not there yet, and record an assumption for each unknown."""
        node = candidate.node.node
        for cause in candidate.fit.unknowns:
            message = f"{sentence(cause)} The pods are assumed to fit this pool."
            self._cluster.assume(AssumptionKind.UNKNOWN_VALUE, message)
        if node.name not in self._state.nodes:
            self._unknown_cause_by_pool[node.pool] = candidate.unknown_cause
            self._add_pool_node(candidate.node, candidate.is_new)
        return ExtraNode(node, candidate.is_new, candidate.unknown_cause)

    def _next_node(self, template: PodTemplate, pool: Pool, is_new: bool) -> _Candidate | None:
        """Return one more node of the pool for the pod, or None if the pool has no such node.

        With `is_new`, this is a node that an autoscaler would add. Otherwise it is an unseen node.
        """
        if pool.is_observed:
            return self._next_node_of_observed_pool(template, pool) if is_new else None
        seen = self._state.initial.nodes_by_pool[pool.name].bit_count()
        added = self._added_by_pool[pool.name]
        unseen = 0 if seen else self._unseen_nodes(pool)
        if is_new:
            if unseen == math.inf:
                return None
            size = seen + self._targets_by_pool[pool.name] + max(int(unseen), added)
            name = f"new node {added + 1} of pool {pool.name}"
        elif added < unseen:
            size = None
            name = f"node {added + 1} of pool {pool.name}"
        else:
            return None
        situation = Situation(pool_size=size, lost_zone=self._cluster.lost_zone, node_name=name)
        scale_up = can_add_node(self._state, template, pool, situation)
        # A node that exists already does not need the pool to grow.
        if is_new and scale_up.growth.answer is Answer.NO:
            return None
        if scale_up.fit.blockers or scale_up.node is None:
            return None
        return _Candidate(scale_up.node, is_new, scale_up.fit, scale_up.growth.cause if is_new else "")

    def _next_node_of_observed_pool(self, template: PodTemplate, pool: Pool) -> _Candidate | None:
        """Return a node that cluster-autoscaler could add to a pool known only from its status ConfigMap, or None."""
        name = f"new node {self._added_by_pool[pool.name] + 1} of pool {pool.name}"
        situation = Situation(lost_zone=self._cluster.lost_zone, node_name=name)
        scale_up = can_add_node(self._state, template, pool, situation)
        if scale_up.answer is not Answer.NO and scale_up.node:
            return _Candidate(scale_up.node, True, scale_up.fit, scale_up.growth.cause)
        if scale_up.answer is Answer.UNKNOWN:
            message = f"{sentence(scale_up.cause)} Pool {pool.name} is assumed not to add nodes."
            self._cluster.assume(AssumptionKind.UNKNOWN_VALUE, message)
        return None

    def add_copy(self, model: Node, name: str) -> None:
        """Add a node that has the same labels, taints and size as `model`, such as a surge node."""
        self._register_node(copy_of(self._state, model, name))

    def _register_node(self, extra_node: NewNode) -> None:
        """Show the node to the scheduler and the controller."""
        self._state.put_node(extra_node.node.name, extra_node.node)
        add_node(self._state, extra_node)

    def _unseen_nodes(self, pool: Pool) -> float:
        """Return how many nodes, apart from the targets, to assume for a pool that has no nodes in the input.

        The count is infinite if the pool has no minimum size and no autoscaler.
        """
        stated: float | None = pool.min_size
        if stated is None:
            stated = math.inf if pool.autoscaler is Autoscaler.NONE else 0
        return max(stated - self._targets_by_pool[pool.name], 0) + self.surged[pool.name]

    def _add_pool_node(self, extra_node: NewNode, is_new: bool) -> None:
        """Add an unseen or new node to the simulation, and record what is assumed about that node."""
        cluster, pool = self._cluster, extra_node.node.pool
        self._register_node(extra_node)
        self._added[is_new].append(extra_node)
        self._added_by_pool[pool] += 1
        cluster.assumed |= cluster.scheduler.index.named(extra_node.node.name)
        if is_new:
            cluster.clock.note("The autoscaler adds {}.", extra_node.node.name)
            cluster.assume(
                AssumptionKind.UNKNOWN_VALUE,
                "The autoscaler is assumed to get each new node at once. The real downtime is longer, because a node "
                "needs time to start.",
            )
        else:
            cluster.assume(
                AssumptionKind.UNKNOWN_VALUE, f"Pool {pool} is assumed to have nodes that are not in the input."
            )
        if not extra_node.model:
            cluster.assume(
                AssumptionKind.UNKNOWN_VALUE,
                f"The node size of pool {pool} is not known. The nodes are assumed to be large enough.",
            )
