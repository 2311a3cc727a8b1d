"""`Blocker`: the reason why a pod cannot run on a node. Every "no" from a filter comes with a blocker."""

from enum import StrEnum

from msgspec import Struct

from taintwise.model.taints import Taint
from taintwise.scheduling.node_index import NodeSet


class Filter(StrEnum):
    """The scheduler's filter plugins that taintwise models, in the order that the scheduler runs them."""

    CORDON = "NodeUnschedulable"
    NODE_NAME = "NodeName"
    TAINTS = "TaintToleration"
    NODE_AFFINITY = "NodeAffinity"
    PORTS = "NodePorts"
    RESOURCES = "NodeResourcesFit"
    VOLUME_LIMITS = "NodeVolumeLimits"
    VOLUMES = "VolumeBinding"
    SPREAD = "PodTopologySpread"
    POD_AFFINITY = "InterPodAffinity"
    DEVICES = "DynamicResources"
    FEATURES = "NodeDeclaredFeatures"


# The filters whose answer depends on a node's labels.
LABEL_FILTERS = (Filter.NODE_AFFINITY, Filter.VOLUMES, Filter.SPREAD, Filter.POD_AFFINITY)


class BlockerCause(StrEnum):
    """Tells apart the ways in which one filter can refuse a pod, where they need different fixes."""

    USUAL = "usual"
    REPELLED = "repelled"  # another pod's anti-affinity keeps this pod away
    KUBELET = "kubelet"  # the kubelet refuses a pod that skipped the scheduler
    DEVICE_TAINT = "device-taint"  # a taint on a DRA device, and not on the node
    CLAIM = "claim"  # a PersistentVolumeClaim is missing or not bound, which keeps the pod off every node
    NO_VOLUME = "no-volume"  # no volume can be found or created on the node for a claim that waits for its pod
    NO_FARGATE_PROFILE = "no-fargate-profile"  # the Fargate profile does not select the pod
    NODE_POOL = "node-pool"  # Karpenter launches no node for the labels that the pod asks for
    POOL_LIMIT = "pool-limit"  # a new node would exceed a Karpenter NodePool's `spec.limits`


class Blocker(Struct, frozen=True, cache_hash=True):
    """One reason why a pod cannot run on a node, such as one taint that the pod does not tolerate."""

    filter: Filter  # the filter that refuses the pod
    reason: str  # the text that kube-scheduler 1.34.3 puts in a FailedScheduling event
    detail: str  # taintwise's own explanation, which names the taint, label or resource
    taint: Taint | None = None  # the taint at fault, if any
    subject: str = ""  # the label key, resource, claim or topology key concerned
    cause: BlockerCause = BlockerCause.USUAL
    remedy: str = ""  # a clause that says what to change, if only the filter has the facts for that

    @property
    def clause(self) -> str:
        """The detail as a full clause, such as "the pod does not tolerate gpu:NoSchedule"."""
        return f"the pod {self.detail}" if self.filter is Filter.TAINTS else self.detail


Refusal = tuple[Blocker, NodeSet]  # a blocker, and the nodes that it applies to
UnknownNodes = tuple[str, NodeSet]  # why the answer is unknown, and the nodes for which it is unknown
