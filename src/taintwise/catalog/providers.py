"""What a provider's node labels and machine names reveal, and which optional admission plugins it turns on."""

import re
from collections.abc import Mapping
from fnmatch import fnmatchcase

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


# Label domains that others than the pool's author fill in, so that a pool's definition cannot rule a label out.
_FOREIGN_DOMAINS = (
    *("*kubernetes.io", "*k8s.io", "*.amazonaws.com", "*.aws.com", "*.k8s.aws", "k8s.aws", "*.google.com"),
    *("*.gke.io", "*.azure.com", "*.digitalocean.com", "*.openshift.io", "*nvidia.com", "*amd.com", "*.intel.com"),
)
# But these are set by a pool's author, or by a provider exactly when the pool asks for what they name.
_DECLARED_LABELS = (
    *POOL_LABELS,
    *("node-role.kubernetes.io/*", "*node-restriction.kubernetes.io/*", "app.kubernetes.io/*", "sandbox.gke.io/*"),
    *("eks.amazonaws.com/compute-type", "eks.amazonaws.com/capacityType", "kubernetes.azure.com/scalesetpriority"),
    *("cloud.google.com/gke-spot", "cloud.google.com/gke-preemptible", "cloud.google.com/gke-accelerator"),
)
_ARM_MACHINES = re.compile(r"(a1|[a-z]+[0-9]+g[a-z-]*)\..+|(t2a|c4a|n4a|a4x)-.+|Standard_[A-Z]+[0-9]+[a-z]*p[a-z]*_.+")
_CLOUD_MACHINES = re.compile(r"[a-z]+[0-9][a-z0-9-]*\..+|[a-z]+[0-9][a-z]?-.+|Standard_.+|(s|c|g|gd|m|so|gpu)-.+")


def may_be_added_later(key: str) -> bool:
    """Whether a provider, a driver or an operator may put this label on nodes whose pool does not declare it."""
    domain, slash, _ = key.partition("/")
    is_foreign = bool(slash) and any(fnmatchcase(domain, pattern) for pattern in _FOREIGN_DOMAINS)
    return is_foreign and not any(fnmatchcase(key, pattern) for pattern in _DECLARED_LABELS)


def architecture_of(machine_type: str) -> str:
    """Going by how AWS, Google, Azure and DigitalOcean name their machines. Empty for any other name."""
    return "arm64" if _ARM_MACHINES.fullmatch(machine_type) else "amd64" * bool(_CLOUD_MACHINES.fullmatch(machine_type))
