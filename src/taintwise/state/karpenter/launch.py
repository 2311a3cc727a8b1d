"""Decide whether Karpenter would launch a node of one NodePool for a pod."""

from collections import Counter
from collections.abc import Iterable, Mapping
from functools import lru_cache
from itertools import islice

from msgspec import Struct
from msgspec.structs import replace

from taintwise.catalog.karpenter import CAPACITY_TYPE_LABEL, provider_of
from taintwise.model.frozen import EMPTY, FrozenMap
from taintwise.model.nodes import HOSTNAME_LABEL, TYPE_LABEL, ZONE_LABEL, Node
from taintwise.model.pools import KarpenterSettings, LabelValues, Pool
from taintwise.model.selectors import Selector
from taintwise.model.shapes import PodShape, PodTemplate
from taintwise.model.text import plural
from taintwise.scheduling.blockers import Blocker, Filter
from taintwise.scheduling.filters.pool import Answer, PoolFit
from taintwise.scheduling.node_usage import POD_SLOTS, ports_conflict
from taintwise.state.cluster import ClusterState
from taintwise.state.karpenter import labels
from taintwise.state.karpenter.daemons import Overhead, overhead_of
from taintwise.state.karpenter.labels import NodePool, Requirements
from taintwise.state.karpenter.machines import Machine, Machines, by_feature, distinct_values, find_machines, machine_of
from taintwise.state.karpenter.room import Room, left_of_limits

# A pod's affinity terms and its volumes' terms multiply. Above this number of combinations, the rest are not tried.
_MOST_ALTERNATIVES = 256
# Only some instance types have these labels.
_OPTIONAL_FEATURES = ("gpu-", "accelerator-", "local-nvme")
_MISLED = PoolFit.unknown(
    "Karpenter may launch a node for an earlier term of the pod's affinity, which no node matches"
)


class _Option(Struct, frozen=True):
    """One way to satisfy a pod's labels: one term of its node affinity, with one term of each of its volumes."""

    fit: PoolFit  # the answer apart from the pod's requests
    on_type: Requirements = ()  # the pod's requirements on the instance type
    machines: Machines | None = None  # the types that meet the requirements; None if `fit` is the whole answer


class _Match(Struct, frozen=True):
    """The comparison of a pod with a NodePool, apart from the pod's requests."""

    fit: PoolFit
    options: list[_Option] = []  # empty if `fit` is the whole answer


class Launcher:
    """Decides whether Karpenter can launch a node of one NodePool for a pod.

    The decision uses the NodePool's definition, the instance types of its nodes and the cluster's DaemonSets.
    """

    def __init__(
        self, node_pool: NodePool, of_nodes: tuple[Machine, ...], daemon_sets: Iterable[tuple[str, PodShape]]
    ) -> None:
        self.node_pool = node_pool
        self._of_nodes = of_nodes
        self._overhead = overhead_of(node_pool, daemon_sets)
        self._whole_limits = left_of_limits(node_pool.pool.limits, ())
        self._matches: dict[PodShape, _Match] = {}
        self._free_room: dict[tuple[Machine, str], float] = {}
        self._machines: dict[Requirements, Machines] = {}

    def fit(
        self,
        state: ClusterState,
        template: PodTemplate,
        counted_nodes: Iterable[Node] = (),
        promised: Mapping[str, int] = EMPTY,
        *,
        in_zone: Pool | None = None,
    ) -> PoolFit:
        """Return whether Karpenter can launch a node that takes the pod, apart from pod affinity and spread.

        `counted_nodes` are the nodes that count against the NodePool's limits. `in_zone` is a copy of the pool that
        offers only the zone in question.

        `promised` holds the requests of other pods that already wait for new nodes of this NodePool.
        """
        # Most workloads differ only in their requests, so they share the comparison of labels. A claim can be bound
        # later, and pods' own labels are too many to keep, so such pods do not share the comparison.
        if in_zone or template.claims or template.labels:
            match = self._match_labels(state, template, in_zone)
        else:
            key = _without_requests(template.shape)
            if key not in self._matches:
                self._matches[key] = self._match_labels(state, template, None)
            match = self._matches[key]
        if not match.options:
            return match.fit

        requests = {resource: amount for resource, amount in template.shape.requests.items() if amount}
        left = left_of_limits(self.node_pool.pool.limits, counted_nodes) if counted_nodes else self._whole_limits
        room = Room(self.node_pool, requests | {POD_SLOTS: 1}, self._overhead, left, promised, self._free_room)
        best = self._best_option(match.options, room)
        return best if best.blockers or not match.fit.unknowns else match.fit.with_unknowns_of(best)

    def zones_asked_for(self, state: ClusterState, template: PodTemplate) -> list[str]:
        """Return the zones that the pod or its volumes name, and that the NodePool's requirements allow."""
        stated = self.node_pool.requirements_on(ZONE_LABEL)
        zones = []
        alternatives = labels.alternatives(self.node_pool.provider, template, state.cluster.volumes)
        for wanted in islice(alternatives, _MOST_ALTERNATIVES):
            zones += LabelValues(stated + labels.by_key(wanted).get(ZONE_LABEL, ())).listed()
        return zones

    def _match_labels(self, state: ClusterState, template: PodTemplate, in_zone: Pool | None) -> _Match:
        """Compare the pod with the NodePool's labels, taints and used host ports. The pod's requests are ignored."""
        pool, shape = self.node_pool.pool, template.shape
        declared = state.match_labels_and_taints(template, in_zone or pool)
        # In an input with no nodes, the NodePool also stands for its existing nodes, and the pod may name such a node.
        if declared.blockers or (not state.cluster.nodes and _names_a_node(state, template)):
            return _Match(declared)
        if ignored := labels.why_pod_is_ignored(self.node_pool, shape):
            return _Match(ignored)
        ports = _port_fit(shape, self._overhead)
        if ports.blockers:
            return _Match(ports)

        alternatives = labels.alternatives(self.node_pool.provider, template, state.cluster.volumes)
        tried = list(islice(alternatives, _MOST_ALTERNATIVES + 1))
        if len(tried) > _MOST_ALTERNATIVES:
            return _Match(PoolFit.unknown("the pod's node affinity and volumes have too many combinations to try"))
        if not tried:
            return _Match(labels.refusal("the pod's node affinity has no term that a node can match"))
        options = []
        may_be_misled = False
        for wanted in tried:
            option = self._option_for(wanted)
            if may_be_misled:
                option = replace(option, fit=option.fit.with_unknowns_of(_MISLED))
            options.append(option)
            may_be_misled = may_be_misled or self._misleads_karpenter(wanted)

        # The options decide about the labels. What remains is what else is unknown, such as the pool's taints.
        for_any_node = replace(template, claims=()).with_shape(node_selector=EMPTY, node_terms=None, spread=())
        return _Match(state.match_labels_and_taints(for_any_node, pool).with_unknowns_of(ports), options)

    def _best_option(self, options: list[_Option], room: Room) -> PoolFit:
        """Return the best answer for any of the ways to satisfy the pod's labels."""
        fits = []
        for option in options:
            fit = option.fit
            if option.machines is not None:
                fit = self._size_fit(option.machines, option.on_type, room)
                fit = fit.with_unknowns_of(option.fit) if option.fit.unknowns else fit
            if fit.answer is Answer.YES:
                return fit
            fits.append(fit)
        for fit in fits:
            if not fit.blockers:
                return fit
        # A term whose labels can be met says more about what to change.
        return min(fits, key=lambda fit: fit.blockers[0].filter is not Filter.RESOURCES)

    def _misleads_karpenter(self, wanted: Requirements) -> bool:
        """Return whether Karpenter may launch a node for these requirements although that node does not meet them.

        Karpenter merges all requirements on one label into a single requirement, and that can lose a condition. For
        example, `In [a]` with `In [b]` becomes `DoesNotExist`, and `Exists` with `NotIn [a]` becomes `NotIn [a]`.
        """
        for key, on_key in labels.by_key(wanted).items():
            feature = self.node_pool.provider.feature_of(key)
            if self.node_pool.provider.is_well_known(key) and not feature.startswith(_OPTIONAL_FEATURES):
                continue
            if not LabelValues(on_key).samples() or _loses_exists(on_key):
                return True
        return False

    def _option_for(self, wanted: Requirements) -> _Option:
        """Return the instance types that have the wanted labels, or why there are none."""
        node_pool = self.node_pool
        label_fit = labels.label_fit(node_pool, wanted)
        if label_fit.blockers:
            return _Option(label_fit)
        on_type = tuple(requirement for requirement in wanted if node_pool.provider.feature_of(requirement.key))
        if cause := self._why_a_label_may_be_absent(on_type):
            return _Option(PoolFit.unknown(cause))
        machines = self._machines_for(on_type)
        if machines.possible:
            return _Option(label_fit, on_type, machines)
        if self._machines_for(()).possible:
            detail = f"no instance type has {Selector(on_type)} and meets the requirements of NodePool {node_pool.name}"
        else:
            detail = f"no instance type meets all the requirements of NodePool {node_pool.name}"
        return _Option(labels.refusal(detail))

    def _why_a_label_may_be_absent(self, wanted: Requirements) -> str:
        """Return why Karpenter may pick a type that lacks a label, such as a GPU's name, against the requirements."""
        provider = self.node_pool.provider
        of_pool, of_pod = by_feature(provider, self.node_pool.settings.requirements), by_feature(provider, wanted)
        for feature in (*of_pool, *of_pod):
            if not feature.startswith(_OPTIONAL_FEATURES):
                continue
            stated, asked = of_pool.get(feature, ()), of_pod.get(feature, ())
            is_read_as_absent = not LabelValues(stated).samples() and labels.accepted_by_all(asked, None)
            if is_read_as_absent or _loses_exists(stated + asked):
                return f"for {Selector(stated + asked)}, Karpenter may launch a node without that label"
        return ""

    def _machines_for(self, wanted: Requirements) -> Machines:
        """Return the NodePool's instance types that meet the wanted requirements. The result is cached."""
        if wanted not in self._machines:
            self._machines[wanted] = find_machines(self.node_pool, self._of_nodes, wanted)
        return self._machines[wanted]

    def _size_fit(self, machines: Machines, wanted: Requirements, room: Room) -> PoolFit:
        """Return whether enough of these instance types hold the pod: one, or as many as `minValues` demands."""
        name, min_values = self.node_pool.name, self.node_pool.settings.min_values
        fitting = []
        for machine in machines.known:
            if room.certainly_fits(machine):
                if not min_values:
                    return PoolFit()
                fitting.append(machine)
        unproven = [key for key, count in min_values.items() if self._known_value_count(key, fitting) < count]
        if fitting and not unproven:
            return PoolFit()

        possible = [machine for machine in machines.possible if room.may_fit(machine)]
        if not possible and not fitting:
            return room.refusal(machines.possible)
        for key in unproven:
            count, may_have_more = distinct_values(possible, self.node_pool.provider.feature_of(key))
            if count < min_values[key] and not may_have_more:
                return labels.refusal(
                    f"the pod allows only {plural(count, 'value')} of {key}, "
                    f"and NodePool {name} has minValues {min_values[key]}",
                    key,
                )
        if fitting:
            return PoolFit.unknown(
                f"too few instance types may fit the pod to meet the minValues of {unproven[0]} in NodePool {name}"
            )
        if machines.known:
            return PoolFit.unknown(room.why_unknown(machines.known))
        needs = f"with {Selector(wanted)}" if wanted else "that meets all its requirements"
        return PoolFit.unknown(
            f"NodePool {name} may have no instance type {needs}, because the input has no such node of the NodePool"
        )

    def _known_value_count(self, key: str, fitting: list[Machine]) -> int:
        """Return how many values of a label Karpenter certainly counts toward `minValues`."""
        provider = self.node_pool.provider
        if feature := provider.feature_of(key):
            return distinct_values(fitting, feature)[0]
        # Karpenter counts the values that the instance types offer, whatever the pod selects.
        if key == CAPACITY_TYPE_LABEL:
            return len(("on-demand", "spot"))
        return len(self.node_pool.known_values(key)) if provider.is_well_known(key) else 0


def launcher_for(state: ClusterState, template: PodTemplate, pool: Pool, *, as_read: bool = False) -> Launcher | None:
    """Return the launcher of a NodePool, or None if the pool does not launch nodes to suit this pod.

    Karpenter launches no node for a DaemonSet's pod, and none at all for the pods of a NodePool with `spec.replicas`.

    With `as_read`, only the nodes and DaemonSets as they were read count, which is faster.
    """
    if pool.karpenter is None or pool.karpenter.is_static or template.shape.is_for_daemon_set:
        return None
    if as_read:
        return state.cached(_launcher_as_read, pool)
    nodes = (*state.initial.members.get(pool.name, ()), *state.members(pool.name))
    return _launcher_of(state, pool, pool.karpenter, nodes)


def promised_on_new_nodes(state: ClusterState, pool: Pool) -> Counter[str]:
    """Return the requests of the pods that a simulation has put on the NodePool's new nodes.

    Such a node has no size, so its pods count against the NodePool's limits in place of the node.
    """
    promised: Counter[str] = Counter()
    for node in state.members(pool.name) if pool.limits else ():
        if node.is_assumed and node.allocatable is None:
            scheduler = state.scheduler_with_pods
            if (position := scheduler.index.position(node.name)) is not None:
                promised.update(scheduler.node_usage.requested(position))
    return promised


def _launcher_as_read(state: ClusterState, pool: Pool) -> Launcher | None:
    """Return the NodePool's launcher for the nodes as they were read, or None if this is not a Karpenter pool."""
    if pool.karpenter is None:
        return None
    return _launcher_of(state, pool, pool.karpenter, state.initial.members.get(pool.name, ()))


def _launcher_of(state: ClusterState, pool: Pool, settings: KarpenterSettings, nodes: Iterable[Node]) -> Launcher:
    """Return the launcher for these nodes. Nodes that show nothing new reuse the launcher and its cached answers."""
    provider = provider_of(settings.provider)
    # A large pool has only a few kinds of node, and one node of each kind shows everything.
    by_kind = {}
    for node in nodes:
        if not node.is_assumed:
            by_kind[
                node.labels.get(TYPE_LABEL) or node.allocatable, node.zone, node.labels.get(CAPACITY_TYPE_LABEL)
            ] = node
    node_labels, machines = [], []
    for node in by_kind.values():
        well_known = {key: value for key, value in node.labels.items() if provider.is_well_known(key)}
        node_labels.append(FrozenMap(well_known))
        machines.append(machine_of(provider, node))
    daemon_sets = tuple((name, state.admitted(workload).shape) for name, workload in state.daemon_sets.items())
    node_pool = NodePool(pool, settings, tuple(dict.fromkeys(node_labels)))
    return state.cached(_new_launcher, node_pool, tuple(dict.fromkeys(machines)), daemon_sets)


def _new_launcher(
    state: ClusterState, node_pool: NodePool, machines: tuple[Machine, ...], daemons: tuple[tuple[str, PodShape], ...]
) -> Launcher:
    """Create a Launcher. `state` is unused, but `ClusterState.cached` passes it to every function that it caches."""
    return Launcher(node_pool, machines, daemons)


@lru_cache(maxsize=1)  # each pool is asked about the same pod in turn
def _without_requests(shape: PodShape) -> PodShape:
    return replace(shape, requests=EMPTY)


def _names_a_node(state: ClusterState, template: PodTemplate) -> bool:
    """Return whether the pod or one of its volumes asks for particular nodes by name."""
    if any(term.fields.requirements for term in template.shape.node_terms or ()):
        return True
    for wanted in islice(labels.alternatives(provider_of(""), template, state.cluster.volumes), _MOST_ALTERNATIVES):
        if any(requirement.key == HOSTNAME_LABEL and requirement.operator == "In" for requirement in wanted):
            return True
    return False


def _loses_exists(requirements: Requirements) -> bool:
    """Return whether the requirements need the label to be set, while Karpenter merges them into a plain NotIn."""
    operators = {requirement.operator for requirement in requirements}
    return "NotIn" in operators and "In" not in operators and not operators.isdisjoint(("Exists", "Gt", "Lt"))


def _port_fit(shape: PodShape, overhead: Overhead) -> PoolFit:
    """Return whether the pod's host ports are free on a new node, where the DaemonSets start first."""
    unknowns = []
    for port in shape.host_ports:
        for used in overhead.ports:
            if not ports_conflict(port, used.port):
                continue
            if used.is_certain:
                detail = f"DaemonSet {used.daemon_set} uses host port {port} on a new node"
                return PoolFit((Blocker(Filter.PORTS, "checking host port usage", detail),))
            unknowns.append(f"DaemonSet {used.daemon_set} may use host port {port} on a new node")
    return PoolFit.unknown(*unknowns)
