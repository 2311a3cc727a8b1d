"""The NodeDeclaredFeatures filter, which is on by default from Kubernetes 1.36.

Some pod fields work only with a newer kubelet. Such a kubelet lists the feature in its node's
`status.declaredFeatures`, and the scheduler keeps the pod off the other nodes.
"""

from taintwise.model.shapes import PodShape
from taintwise.model.text import join_words
from taintwise.scheduling.blockers import Blocker, Filter, Refusal, UnknownNodes
from taintwise.scheduling.node_index import NodeIndex, NodeSet

_REASON = "node(s) didn't match Pod's required features"


def unknown_features(shape: PodShape) -> str:
    """Return why the answer is unknown for a node whose declared features are not in the input."""
    return f"the pod needs the node feature {join_words(shape.node_features)}, and the node's features are not known"


def assess_features(index: NodeIndex, shape: PodShape) -> tuple[list[Refusal], list[UnknownNodes]]:
    """Return a refusal for each feature that the pod needs, and the nodes whose features are unknown.

    A refusal is a blocker and the nodes that lack the feature. The unknown nodes come with the text that says why.
    """
    # If no node declares anything, the cluster may not have this filter, or the input may leave the field out.
    is_filter_on = any(node.declared_features for node in index.nodes.values())
    unknown: NodeSet = 0
    lacking = dict.fromkeys(shape.node_features, 0)
    for position, node in index.nodes.items():
        if node.is_assumed or not is_filter_on:
            unknown |= 1 << position
            continue
        for feature in lacking:
            if feature not in node.declared_features:
                lacking[feature] |= 1 << position
    refusals = []
    for feature, nodes in lacking.items():
        detail = f"the pod needs the feature {feature}, which the node does not declare"
        remedy = f"upgrade the kubelet and turn on its feature gate {feature}, or remove the field that needs it"
        refusals.append((Blocker(Filter.FEATURES, _REASON, detail, subject=feature, remedy=remedy), nodes))
    return refusals, [(unknown_features(shape), unknown)]
