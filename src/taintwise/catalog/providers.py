"""What a provider's node labels reveal, and which optional admission plugins it turns on."""

from collections.abc import Mapping

# Karpenter's comes first: its nodes may also carry the cloud's label.
POOL_LABELS = (
    "karpenter.sh/nodepool",
    "eks.amazonaws.com/nodegroup",
    "alpha.eksctl.io/nodegroup-name",
    "cloud.google.com/gke-nodepool",
    "kubernetes.azure.com/agentpool",
    "agentpool",
    "doks.digitalocean.com/node-pool",
    "kops.k8s.io/instancegroup",
)
_PLATFORM_LABELS = {
    "eks.amazonaws.com/nodegroup": "eks",
    "eks.amazonaws.com/compute-type": "eks",
    "alpha.eksctl.io/cluster-name": "eks",
    "cloud.google.com/gke-nodepool": "gke",
    "kubernetes.azure.com/agentpool": "aks",
    "doks.digitalocean.com/node-pool": "doks",
}
# AKS's change log confirms it. For EKS and GKE it is widely reported, and assuming it errs towards silence.
_EXTENDED_RESOURCE_PLATFORMS = ("aks", "eks", "gke")


def pool_from_labels(labels: Mapping[str, str]) -> str:
    return next((labels[key] for key in POOL_LABELS if labels.get(key)), "")


def platform_from_labels(labels: Mapping[str, str]) -> str:
    return next((platform for key, platform in _PLATFORM_LABELS.items() if key in labels), "")


def default_admission_plugins(platform: str) -> tuple[str, ...]:
    return ("ExtendedResourceToleration",) if platform in _EXTENDED_RESOURCE_PLATFORMS else ()


def is_virtual_node(labels: Mapping[str, str]) -> bool:
    """Whether the node stands for a serverless service, which runs no DaemonSets."""
    return labels.get("eks.amazonaws.com/compute-type") == "fargate" or labels.get("type") == "virtual-kubelet"
