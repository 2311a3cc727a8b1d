"""Compare the labels that a pod asks for with the labels that a NodePool can give a new node."""

from collections.abc import Iterable, Iterator, Mapping
from itertools import product

from msgspec import Struct

from taintwise.catalog.karpenter import CAPACITY_TYPE_LABEL, CAPACITY_TYPES, PROVISIONER_LABEL, Provider, provider_of
from taintwise.catalog.providers import KARPENTER_POOL_LABEL
from taintwise.model.cluster import Volume
from taintwise.model.frozen import Labels
from taintwise.model.nodes import HOSTNAME_LABEL, OS_LABEL, REGION_LABEL, ZONE_LABEL
from taintwise.model.pools import KarpenterSettings, LabelValues, Pool
from taintwise.model.selectors import NodeTerm, Requirement, Selector
from taintwise.model.shapes import PodShape, PodTemplate
from taintwise.scheduling.blockers import Blocker, BlockerCause, Filter
from taintwise.scheduling.filters.node import volume_demands
from taintwise.scheduling.filters.pool import PoolFit

Requirements = tuple[Requirement, ...]

# Every node has these labels.
_ALWAYS_SET = (OS_LABEL, ZONE_LABEL, REGION_LABEL, CAPACITY_TYPE_LABEL)


class NodePool(Struct, frozen=True, cache_hash=True):
    """A Karpenter pool, with what its nodes show about the labels that a new node can have."""

    pool: Pool
    settings: KarpenterSettings
    node_labels: tuple[Labels, ...] = ()  # the well-known labels of its nodes, with no repeats

    @property
    def name(self) -> str:
        """The name of the NodePool."""
        return self.pool.name

    @property
    def provider(self) -> Provider:
        """The cloud provider that launches the nodes."""
        return provider_of(self.settings.provider)

    def requirements_on(self, key: str) -> Requirements:
        """Return the NodePool's own requirements on one label."""
        return tuple(requirement for requirement in self.settings.requirements if requirement.key == key)

    def known_values(self, key: str) -> list[str | None]:
        """Return the values of a well-known label that the NodePool certainly offers. None means "not set"."""
        stated = self.requirements_on(key)
        values: list[str | None] = []
        for labels in self.node_labels:
            if key in labels or key not in _ALWAYS_SET:
                values.append(labels.get(key))
        if key == CAPACITY_TYPE_LABEL:
            # Reserved capacity also needs a reservation with room, which a requirement does not prove.
            values += ["on-demand", "spot"]
        else:
            for requirement in stated:
                values += requirement.values if requirement.operator == "In" else ()
        if key == OS_LABEL and not values:
            values.append("linux")
        if only_values := self.only_values(key):
            values = list(only_values)
        return [value for value in dict.fromkeys(values) if accepted_by_all(stated, value)]

    def only_values(self, key: str) -> tuple[str, ...]:
        """Return the values to which the node class limits a label, or nothing if the input shows no such limit."""
        node_class = self.settings.node_class
        if key == OS_LABEL and node_class.operating_system:
            return (node_class.operating_system,)
        return node_class.zones if key == ZONE_LABEL else ()


def accepted_by_all(requirements: Iterable[Requirement], value: str | None) -> bool:
    """Return whether a label with this value meets every requirement. Pass None for a label that is not set."""
    return all(requirement.accepts(value) for requirement in requirements)


def by_key(requirements: Iterable[Requirement]) -> dict[str, Requirements]:
    """Group requirements by their label."""
    grouped: dict[str, Requirements] = {}
    for requirement in requirements:
        grouped[requirement.key] = (*grouped.get(requirement.key, ()), requirement)
    return grouped


def refusal(detail: str, key: str = "") -> PoolFit:
    """Return the answer "no", for a pod whose labels Karpenter cannot give to a new node."""
    blocker = Blocker(
        Filter.NODE_AFFINITY, "incompatible requirements", detail, subject=key, cause=BlockerCause.NODE_POOL
    )
    return PoolFit((blocker,))


def why_pod_is_ignored(node_pool: NodePool, shape: PodShape) -> PoolFit | None:
    """Return the answer "no" with its reason if Karpenter ignores the pod, and otherwise None.

    One unsupported node affinity term is enough, even if another term could be met.
    """
    provider = node_pool.provider
    requirements = list(Selector.equal_to(shape.node_selector).requirements)
    for term in shape.node_terms or ():
        if term.fields.requirements:
            return refusal("Karpenter ignores a pod whose node affinity has matchFields")
        requirements += term.labels.requirements

    for requirement in requirements:
        key = provider.current_name(requirement.key)
        is_of_provisioner = key == PROVISIONER_LABEL and node_pool.requirements_on(key)
        if key == HOSTNAME_LABEL or (provider.is_reserved(key) and not is_of_provisioner):
            return refusal(f"Karpenter ignores a pod that selects on the label {key}", key)
        is_capacity_list = key == CAPACITY_TYPE_LABEL and requirement.operator == "In"
        if is_capacity_list and set(requirement.values).isdisjoint(CAPACITY_TYPES):
            return refusal(
                f"Karpenter ignores a pod that asks for {requirement}, which is not a valid capacity type", key
            )

    # Karpenter's own Deployment stays off Karpenter's nodes in this way. Only the first term counts here.
    first_term = next(node_selections(provider, shape), ())
    on_pool_label = by_key(first_term).get(KARPENTER_POOL_LABEL, ())
    if on_pool_label and not any(LabelValues(on_pool_label).samples()):
        return refusal(f"Karpenter ignores a pod that asks for a node without {KARPENTER_POOL_LABEL}")
    return None


def node_selections(provider: Provider, shape: PodShape) -> Iterator[Requirements]:
    """Yield the pod's nodeSelector together with each term of its node affinity, in the order that Karpenter tries."""
    selector = Selector.equal_to(shape.node_selector)
    for term in (NodeTerm(),) if shape.node_terms is None else shape.node_terms:
        if shape.node_terms is None or not term.is_empty:
            yield _with_current_names(provider, (selector & term.labels).requirements)


def alternatives(
    provider: Provider, template: PodTemplate, volumes: Mapping[tuple[str, str], Volume]
) -> Iterator[Requirements]:
    """Yield each set of requirements that is enough for the pod: one term of its affinity and of each volume."""
    choices = [list(node_selections(provider, template.shape))]
    for _, terms in volume_demands(template, volumes):
        choices.append([term.labels.requirements for term in terms if not term.is_empty])
    # A node must have the topology key of each spread constraint.
    spread_keys = {constraint.topology_key for constraint in template.shape.spread} - {HOSTNAME_LABEL}
    choices.append([tuple(Requirement(key, "Exists") for key in sorted(spread_keys))])
    for combination in product(*choices):
        yield _with_current_names(provider, sum(combination, ()))


def _with_current_names(provider: Provider, requirements: Iterable[Requirement]) -> Requirements:
    """Return the requirements with each old label key replaced by its current name, and without duplicates."""
    renamed = []
    for requirement in requirements:
        renamed.append(Requirement(provider.current_name(requirement.key), requirement.operator, requirement.values))
    return tuple(dict.fromkeys(renamed))


def label_fit(node_pool: NodePool, wanted: Requirements) -> PoolFit:
    """Return whether a new node can have the wanted labels. Labels that depend on the instance type are left out."""
    provider, wanted_by_key = node_pool.provider, by_key(wanted)
    unknowns: list[str] = []
    for key in dict.fromkeys((*wanted_by_key, *by_key(node_pool.settings.requirements))):
        on_key = wanted_by_key.get(key, ())
        if on_key and key in node_pool.settings.unknown_keys:
            fit = PoolFit.unknown(node_pool.pool.labels[key].unknown)
        elif provider.feature_of(key):
            continue
        elif provider.is_well_known(key):
            fit = _well_known_label_fit(node_pool, key, on_key)
        elif on_key:
            fit = _custom_label_fit(node_pool, key, on_key)
        else:
            continue
        if fit.blockers:
            return fit
        unknowns += fit.unknowns
    return PoolFit.unknown(*unknowns)


def _well_known_label_fit(node_pool: NodePool, key: str, wanted: Requirements) -> PoolFit:
    """Compare a label whose value comes from the cloud, such as the zone or the capacity type."""
    stated = node_pool.requirements_on(key)
    offered = stated
    if only_values := node_pool.only_values(key):
        offered += (Requirement(key, "In", only_values),)
    elif key == CAPACITY_TYPE_LABEL:
        offered += (Requirement(key, "In", CAPACITY_TYPES),)
    elif key in _ALWAYS_SET:
        offered += (Requirement(key, "Exists"),)

    if not LabelValues(offered).samples():
        return refusal(f"NodePool {node_pool.name} and its node class allow no value of {key}", key)
    if not LabelValues(offered + wanted).samples():
        return refusal(f"the pod needs {Selector(wanted)}, which NodePool {node_pool.name} does not offer", key)
    if any(accepted_by_all(wanted, value) for value in node_pool.known_values(key)):
        return PoolFit()
    # If the pod takes whatever the NodePool offers, then it does not matter which values those are.
    takes_any_value = all(accepted_by_all(wanted, value) for value in LabelValues(offered).samples(wanted))
    if takes_any_value and key != CAPACITY_TYPE_LABEL:
        return PoolFit()
    return PoolFit.unknown(
        f"it is not known whether NodePool {node_pool.name} can launch a node with {Selector(wanted or stated)}, "
        "because its requirements do not list that value, and the input has no such node of the NodePool"
    )


def _custom_label_fit(node_pool: NodePool, key: str, wanted: Requirements) -> PoolFit:
    """Compare a label that is not well known. Karpenter gives such a label any value that the NodePool allows."""
    if stated := node_pool.requirements_on(key):
        if LabelValues(stated + wanted).samples():
            return PoolFit()
        # Karpenter still launches for a NodePool that contradicts itself here, unless the pod needs the label.
        if not LabelValues(stated).samples() and accepted_by_all(wanted, None):
            return PoolFit.unknown(f"NodePool {node_pool.name} has conflicting requirements for the label {key}")
        return refusal(f"the pod needs {Selector(wanted)}, which NodePool {node_pool.name} does not offer", key)

    if node_pool.pool.unknown_labels:
        return PoolFit(unknowns=(node_pool.pool.unknown_labels,))
    if accepted_by_all(wanted, None):
        return PoolFit()
    if node_pool.provider.may_be_well_known(key):
        return PoolFit.unknown(
            f"it is not known whether NodePool {node_pool.name} can launch a node with the label {key}"
        )
    return refusal(
        f"the pod needs the label {key}, and Karpenter launches a node only for labels that are well known or that "
        f"NodePool {node_pool.name} sets",
        key,
    )
