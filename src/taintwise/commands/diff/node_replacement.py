"""Decides whether an edit of a NodePool makes Karpenter replace the pool's existing nodes.

Karpenter calls such a node *drifted*. Every node drifts if the hash of `spec.template` changes. The hash leaves out
`requirements`: a node drifts for those only if its own labels no longer meet them. Fields outside the template, such as
`limits`, `weight` and `disruption`, make no node drift.
"""

from collections.abc import Sequence

from taintwise.model.nodes import Node
from taintwise.model.pools import KarpenterSettings, LabelValues, Pool
from taintwise.model.text import join_words, named

_PACE = "The NodePool's disruption budgets limit how many nodes are replaced at a time."


def node_replacement(old: Pool, new: Pool, nodes: Sequence[Node]) -> tuple[bool | None, str] | None:
    """Return whether Karpenter replaces nodes (None if unknown) and a message, or None if no node drifts.

    `nodes` are the pool's existing nodes, if the input has any.
    """
    if old.disruption is None or new.disruption is None:
        return None
    changed = []
    unknown = []
    for field, digest in new.disruption.template_digests.items():
        old_digest = old.disruption.template_digests[field]
        if digest == old_digest:
            continue
        if digest is None or old_digest is None:
            unknown.append(field)
        else:
            changed.append(field)
    if changed:
        cause = f"the edit changes {join_words(changed, most=len(changed))} in the node template"
        return True, f"Karpenter replaces every node of pool {new.name}, because {cause} (drift). {_pace(new)}"
    by_requirements = _drift_by_requirements(old, new, nodes)
    if unknown and not (by_requirements and by_requirements[0]):
        return None, (
            f"Karpenter replaces every node of pool {new.name} if the edit changes {join_words(unknown, 'or')}. "
            "taintwise cannot tell, because a value is a placeholder."
        )
    return by_requirements


def _pace(pool: Pool) -> str:
    """Return a sentence on how fast Karpenter replaces drifted nodes, or that a disruption budget of 0 stops it."""
    for budget in pool.disruption.zero_budgets if pool.disruption else ():
        if "Drifted" in budget.reasons and not budget.schedule:
            return (
                "The NodePool has a disruption budget of 0 nodes, so the replacement starts only when you raise that "
                "limit."
            )
    return _PACE


def _drift_by_requirements(old: Pool, new: Pool, nodes: Sequence[Node]) -> tuple[bool | None, str] | None:
    """Return whether nodes drift because the new `requirements` reject their labels, and a message.

    The first value is None if the input has no nodes to test. The whole result is None if no node drifts.
    """
    narrowed = {}
    is_disjoint = False
    if old.karpenter is None or new.karpenter is None:
        return None
    for key in dict.fromkeys(requirement.key for requirement in new.karpenter.requirements):
        before, allowed = _values_of(old.karpenter, key), _values_of(new.karpenter, key)
        still_allowed = [_allows(allowed, value) for value in before.samples(allowed.requirements)]
        if not all(still_allowed):
            narrowed[key] = allowed
            is_disjoint = is_disjoint or not any(still_allowed)
    if not narrowed:
        return None

    requirement = f"the new requirements on {join_words(sorted(narrowed))}"
    if is_disjoint:
        cause = f"no existing node meets {requirement}"
        return True, f"Karpenter replaces every node of pool {new.name}, because {cause}. {_pace(new)}"
    if not nodes:
        return None, f"Karpenter replaces each node of pool {new.name} that does not meet {requirement} (drift)."
    drifted = []
    for node in nodes:
        if not all(_allows(allowed, node.labels.get(key)) for key, allowed in narrowed.items()):
            drifted.append(node.name)
    if not drifted:
        return None
    return True, f"Karpenter replaces {named('node', drifted)}, because of {requirement} (drift). {_pace(new)}"


def _values_of(settings: KarpenterSettings, key: str) -> LabelValues:
    """Return the values that the NodePool's `requirements` allow for one label key."""
    return LabelValues(tuple(requirement for requirement in settings.requirements if requirement.key == key))


def _allows(allowed: LabelValues, value: str | None) -> bool:
    """Return whether a label value meets every requirement. A `value` of None means that the node lacks the label."""
    return all(requirement.accepts(value) for requirement in allowed.requirements)
