"""`snapshot --pools`: write a cluster's node pools as a Policy that is small and stable enough to commit.

The result must not change when a node is replaced, cordoned or upgraded. So it has only permanent taints, and only the
labels that a pool's author chooses. For a label that a provider sets, such as the zone, `check` answers "unknown".
"""

from collections import Counter
from collections.abc import Iterator, Mapping
from itertools import product
from math import prod

from taintwise.catalog.providers import is_virtual_node, may_be_added_later
from taintwise.commands.common.caveats import unread_note
from taintwise.model.cluster import Cluster
from taintwise.model.errors import InputError
from taintwise.model.nodes import ARCH_LABEL, OS_LABEL
from taintwise.model.policy import POLICY_GROUP, ClusterSettings, Policy, PolicyPool
from taintwise.model.pools import Pool
from taintwise.model.taints import Taint
from taintwise.state.taint_classes import TaintClasses

_MOST_VARIANTS = 64
# Karpenter adds these two labels while a node starts.
_STARTUP_LABELS = frozenset({"karpenter.sh/initialized", "karpenter.sh/registered"})

# A pool's name, with one set of labels and taints that its nodes can have.
_Variant = tuple[str, tuple[tuple[str, str], ...], tuple[Taint, ...]]


def pools_policy(cluster: Cluster) -> tuple[Policy, list[str]]:
    """Return a policy that lists the cluster's pools, and a warning for each thing that the list leaves out.

    Nodes of one pool that differ in labels or taints give several entries, such as `general` and `general-2`.

    Raise InputError if there is no pool to list.
    """
    classes = TaintClasses(cluster.policy, cluster.pools)
    variants: set[_Variant] = set()
    warnings = []
    for unread in cluster.unread:
        if unread.may_define_nodes:
            warnings.append(f"Pools may be missing. {unread_note(unread)}")
    for node in cluster.nodes:
        if is_virtual_node(node.labels):
            warnings.append("Virtual nodes, such as Fargate nodes, are left out.")
        else:
            variants.add(_variant(node.pool, node.labels, classes.permanent(node.taints)))
    for pool in cluster.pools:
        # The pools of a policy are the last snapshot, which may be out of date.
        if pool.ref.group == POLICY_GROUP:
            continue
        if pool.is_observed or not pool.can_have_nodes or not pool.runs_daemons:
            continue
        label_sets = list(_label_sets(pool))
        if pool.unknown_taints or not label_sets:
            warnings.append(
                f"Pool {pool.name} is written only from its current nodes, "
                "because its definition has unknown taints or allows too many labels to list."
            )
            continue
        # The definition covers every node that the pool may have, so the result does not depend on today's nodes.
        variants = {variant for variant in variants if variant[0] != pool.name}
        variants.update(_variant(pool.name, labels, classes.permanent(pool.taints)) for labels in label_sets)
    if not variants:
        raise InputError("there are no pools to write, because the input has no nodes or pools")

    pools = []
    counts: Counter[str] = Counter()
    taken_names = {name for name, _, _ in variants}
    for name, labels, taints in sorted(variants):
        counts[name] += 1
        while counts[name] > 1 and f"{name}-{counts[name]}" in taken_names:
            counts[name] += 1
        unique_name = name if counts[name] == 1 else f"{name}-{counts[name]}"
        pools.append(PolicyPool(name=unique_name, labels=dict(labels), taints=taints))
    # Without the pools that were left out, a workload may seem to fit nowhere.
    settings = ClusterSettings(pools=tuple(pools), complete=False if warnings else None)
    return Policy(cluster=settings), list(dict.fromkeys(warnings))


def _is_stable(label_key: str) -> bool:
    """Return whether a label is worth writing: a pool's author chose the label, or it names the OS or architecture."""
    if label_key in (OS_LABEL, ARCH_LABEL):
        return True
    return label_key not in _STARTUP_LABELS and not may_be_added_later(label_key)


def _variant(name: str, labels: Mapping[str, str], taints: tuple[Taint, ...]) -> _Variant:
    """Return the pool's name, stable labels and taints in sorted form, so that equal nodes give one pool entry."""
    stable_labels = sorted((key, value) for key, value in labels.items() if _is_stable(key))
    return name, tuple(stable_labels), tuple(sorted(taints))


def _label_sets(pool: Pool) -> Iterator[dict[str, str]]:
    """Yield each combination of labels that a declared pool offers. Yield nothing if they cannot be listed."""
    choices = {}
    for key, values in pool.labels.items():
        listed = values.listed()
        # A pool in the policy that states no architecture may have either.
        if not _is_stable(key) or (key == ARCH_LABEL and len(listed) != 1):
            continue
        if not listed:
            return
        choices[key] = listed
    if prod(map(len, choices.values())) <= _MOST_VARIANTS:
        for combination in product(*choices.values()):
            yield dict(zip(choices, combination, strict=True))
