"""The remedy for each reason in a message of the scheduler or an autoscaler, and how near that reason is to a fit.

A *refusal* is one such reason, for example "3 Insufficient cpu". A *step* is a change that clears a refusal.
"""

import re
from enum import IntEnum

from taintwise.catalog.taints import TaintClass
from taintwise.commands.explain.candidates import Candidate
from taintwise.commands.explain.remedies import Cost, Remedies, Step
from taintwise.commands.explain.room import device_plugin_advice
from taintwise.model.quantities import format_amount, is_extended_resource
from taintwise.model.scheduling_reports import ReportedCause, ReportedRefusal, Reporter
from taintwise.model.taints import Taint
from taintwise.state.cluster import ClusterState


class Nearness(IntEnum):
    """How near a group of nodes is to accepting the pod. Lower is nearer.

    The scheduler reports the first filter that each node fails, and tests taints and labels first. So a node that is
    refused for another reason has the right taints and labels, and is one of the nodes that were meant for the pod.
    """

    MISTAKE = 0  # the pod or the pool was clearly meant to match
    HAS_ROOM = 1  # the node has passed the tests for taints, labels and room
    MEANT_FOR_POD = 2  # the node is full, or is unavailable for now
    OTHER_NODES = 3  # the node is reserved for other pods, or the pod does not select it


_LIST_TAINTS = "kubectl get nodes -o custom-columns=NAME:.metadata.name,TAINTS:.spec.taints"
_AUTOSCALER_STATUS = "kubectl get configmap cluster-autoscaler-status -n kube-system -o yaml"
_UNDEFINED_LABEL = re.compile(r'label "?([\w./-]+)"? does not have known values')
# The remedies that depend on a reason's words. The first pattern that matches wins.
_STEP_BY_WORDS = {
    r"unbound .*PersistentVolumeClaims": Step(
        Cost.FIX_MISTAKE,
        "get the pod's PersistentVolumeClaim bound. kubectl describe pvc shows why the claim is Pending: usually its "
        "StorageClass does not exist, no StorageClass is the default, or the provisioner is not running",
    ),
    r"persistentvolumeclaim .* (?:not found|being deleted)": Step(
        Cost.FIX_MISTAKE, "create that PersistentVolumeClaim in the pod's namespace, or use another claim"
    ),
    r"volume node affinity|PersistentVolume's node affinity|volume zone|VolumeZoneConflict": Step(
        Cost.MAKE_ROOM,
        "the pod's PersistentVolume is tied to another zone or node, which kubectl describe pv shows as Node "
        "Affinity. Provide a node there that accepts the pod, or move the data to a new volume. A StorageClass with "
        "volumeBindingMode: WaitForFirstConsumer prevents this for new volumes",
    ),
    r"persistent volumes to bind|free storage": Step(
        Cost.MAKE_ROOM,
        "provide a PersistentVolume that matches the pod's claim and that this node can use, or give the claim a "
        "StorageClass that can create such a volume there (see kubectl describe pvc)",
    ),
    r"max volume count|MaxVolumeCount": Step(
        Cost.MAKE_ROOM, "add a node, or use a machine type that can attach more volumes"
    ),
    r"missing required label": Step(
        Cost.FIX_MISTAKE, "give the nodes the label that the topology spread constraint uses as its topologyKey"
    ),
    r"pod affinity rules": Step(
        Cost.LOOSEN,
        "check that the pod that the podAffinity requires is running on a node with room, or relax that rule",
    ),
    r"Too many pods|Insufficient pods": Step(
        Cost.MAKE_ROOM,
        "add a node, or raise the limit of pods per node (the kubelet's maxPods, which on EKS depends on the "
        "instance type). Smaller requests do not help",
    ),
    r"max cluster .*limit|cluster node count": Step(
        Cost.MAKE_ROOM, "raise the autoscaler's limit for the whole cluster, which is named in the message"
    ),
    r"exceed limits|limits have been exhausted": Step(Cost.MAKE_ROOM, "raise spec.limits in the NodePool"),
    r"^no instance type": Step(
        Cost.MAKE_ROOM, "allow more instance types, zones or capacity types in the NodePool, or request less"
    ),
}
_STEP_BY_CAUSE = {
    ReportedCause.TAINT: Step(
        Cost.TOLERATE,
        f"run {_LIST_TAINTS} to see which taint it is. Tolerate a taint that reserves the node only if the pod "
        "belongs there. A taint such as not-ready or disk-pressure means that the node needs repair",
    ),
    ReportedCause.RESOURCES: Step(Cost.MAKE_ROOM, "lower the pod's requests, or add a node"),
    ReportedCause.POOL_LIMIT: Step(Cost.MAKE_ROOM, "raise the node group's maximum size"),
    ReportedCause.BACKOFF: Step(
        Cost.WAIT,
        "find out why the cloud provider added no node, such as an exhausted quota or a machine type that is out of "
        f"stock ({_AUTOSCALER_STATUS}). cluster-autoscaler tries again by itself",
    ),
    ReportedCause.PORTS: Step(
        Cost.MAKE_ROOM,
        "another pod there uses the same host port, so add a node, run fewer replicas, stop that pod, or use another "
        "port",
    ),
    ReportedCause.VOLUMES: Step(Cost.MAKE_ROOM, "run kubectl describe pvc to see what the pod's volumes need"),
    ReportedCause.DEVICES: Step(
        Cost.MAKE_ROOM, "run kubectl describe resourceclaim to see which devices the pod needs"
    ),
    ReportedCause.NO_NODES: Step(
        Cost.MAKE_ROOM, "add a node. If kubectl get nodes lacks a machine that exists, read its kubelet's log"
    ),
    ReportedCause.SPREAD: Step(
        Cost.LOOSEN,
        "add a node in the emptiest zone, or relax the topology spread constraint. With nodeTaintsPolicy: Honor, the "
        "constraint does not count tainted nodes",
    ),
    ReportedCause.POD_AFFINITY: Step(
        Cost.LOOSEN,
        "add a node, run fewer replicas, or change the pod anti-affinity from required to preferred. If this happens "
        "during a rollout, set maxUnavailable above 0",
    ),
}
_AFTER_ROOM = (ReportedCause.VOLUMES, ReportedCause.SPREAD, ReportedCause.POD_AFFINITY, ReportedCause.DEVICES)


def _karpenter_device_step(resource: str) -> Step:
    """Return the step for a pod that requests an extended resource, such as a GPU, and fits no instance type."""
    return Step(
        Cost.MAKE_ROOM,
        f"the pod requests {resource}, so allow an instance type that has this resource and is large enough. "
        "Karpenter does not know a resource that only a device plugin adds: declare that resource in a NodeOverlay "
        "(alpha), remove the request, or use nodes that Karpenter does not manage",
    )


class ReportedSteps:
    """Chooses the steps that clear the reported refusals of one pod."""

    def __init__(self, state: ClusterState, candidate: Candidate) -> None:
        self._state = state
        self._remedies = Remedies(state, candidate)
        self._shape = candidate.template.shape

    def steps(self, reporter: Reporter, refusal: ReportedRefusal) -> list[Step]:
        """Return the steps that would clear one refusal."""
        if refusal.taints:
            return list(dict.fromkeys(self._taint_step(reporter, taint) for taint in refusal.taints))
        if reporter is Reporter.KARPENTER and refusal.resource:
            return [_karpenter_device_step(refusal.resource)]
        for pattern, step in _STEP_BY_WORDS.items():
            if re.search(pattern, refusal.text, re.IGNORECASE):
                return [step]
        if refusal.resource:
            return [self._resource_step(reporter, refusal.resource)]
        if refusal.cause is ReportedCause.NODE_AFFINITY:
            return [self._selector_step(reporter, refusal)]
        if refusal.cause is ReportedCause.OTHER:
            return [Step(Cost.MAKE_ROOM, f'a toleration does not help, so investigate "{refusal.text}"')]
        return [_STEP_BY_CAUSE[refusal.cause]]

    def nearness(self, refusal: ReportedRefusal, steps: list[Step]) -> Nearness:
        """Return how near the refusal's nodes are to accepting the pod. `steps` are the steps that clear it."""
        if all(step.cost is Cost.FIX_MISTAKE for step in steps):
            return Nearness.MISTAKE
        # Like a selector, pod affinity chooses the nodes. The pod was meant for the nodes that it does match.
        if "pod affinity rules" in refusal.text:
            return Nearness.OTHER_NODES
        if refusal.cause in _AFTER_ROOM:
            return Nearness.HAS_ROOM
        if refusal.taints:
            is_reserved = bool(self._state.classes.permanent(refusal.taints))
            return Nearness.OTHER_NODES if is_reserved else Nearness.MEANT_FOR_POD
        if refusal.cause in (ReportedCause.TAINT, ReportedCause.NODE_AFFINITY):
            return Nearness.OTHER_NODES
        return Nearness.MEANT_FOR_POD

    def _taint_step(self, reporter: Reporter, taint: Taint) -> Step:
        """Return the step for a taint. An autoscaler reports the taints of a node that does not exist yet."""
        if reporter is Reporter.SCHEDULER or self._state.classes.of(taint) is not TaintClass.STARTUP:
            return self._remedies.taint_step(taint)
        if reporter is Reporter.KARPENTER:
            change = f"move {taint.key} from the NodePool's taints to its startupTaints"
        else:
            change = (
                f"cluster-autoscaler treats the startup taint {taint.key} in the node group's template as permanent, "
                f"so start cluster-autoscaler with --startup-taint={taint.key}"
            )
        return Step(Cost.FIX_MISTAKE, f"{change} (do not tolerate this taint)")

    def _resource_step(self, reporter: Reporter, resource: str) -> Step:
        """Return the step for "Insufficient cpu" and the like."""
        amount = self._shape.requests.get(resource)
        request_less = f"request less {resource}"
        if amount:
            request_less += f" than {format_amount(resource, amount)}"
        if reporter is not Reporter.SCHEDULER:
            text = f"a new node would be too small, so use a larger machine type or {request_less}"
            if is_extended_resource(resource) or resource == "ephemeral-storage":
                text += f". A node group with no nodes must declare {resource} in its node template"
            return Step(Cost.MAKE_ROOM, text)
        if is_extended_resource(resource):
            return Step(
                Cost.MAKE_ROOM,
                f"see whether kubectl describe node lists {resource} under Allocatable. If a node has the device but "
                f"does not advertise it, {device_plugin_advice(resource)}. If all the devices are in use, free a "
                "device or add a node",
            )
        return Step(
            Cost.MAKE_ROOM,
            f"{request_less}, or add a node or use larger nodes. The scheduler counts requests, not usage: see "
            "Allocated resources in kubectl describe node",
        )

    def _selector_step(self, reporter: Reporter, refusal: ReportedRefusal) -> Step:
        """Return the step for nodes or pools whose labels do not match."""
        if label := _UNDEFINED_LABEL.search(refusal.text):
            text = f"add the label {label[1]} to the NodePool's template, or remove it from the pod's node selection"
            return Step(Cost.RESELECT, text)
        selector = ",".join(f"{key}={value}" for key, value in self._shape.node_selector.items())
        compare = f"compare the pod's nodeSelector{f' ({selector})' if selector else ''} and node affinity with"
        if reporter is Reporter.SCHEDULER:
            return Step(Cost.RESELECT, f"{compare} kubectl get nodes --show-labels, and fix the pod or label a node")
        if reporter is Reporter.KARPENTER:
            return Step(Cost.RESELECT, f"{compare} the NodePool's requirements and labels")
        return Step(
            Cost.RESELECT,
            f"{compare} the node group's labels. A node group with no nodes must declare its labels in its node "
            "template",
        )
