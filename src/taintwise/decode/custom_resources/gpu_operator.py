"""Read the NVIDIA GPU Operator's ClusterPolicy as the DaemonSets that the operator runs on every GPU node.

The driver, the container toolkit and the device plugin all get `spec.daemonsets.tolerations`. On a GPU node with a
taint that this list does not tolerate, none of them runs, and the node never advertises a GPU.

The facts are from NVIDIA/gpu-operator: controllers/object_controls.go, controllers/state_manager.go and assets/.
"""

from msgspec.structs import replace

from taintwise.decode.custom_resources.pod_specs import ResourcePods, skip_if_templated, workload_at
from taintwise.decode.objects.contents import ObjectSet
from taintwise.decode.objects.templates import PodTemplateCache
from taintwise.formats.documents import Document, dig
from taintwise.model.origins import OriginKind
from taintwise.model.selectors import NodeTerm, Selector
from taintwise.model.taints import EXISTS, NO_SCHEDULE, Toleration

_PATH = ("spec", "daemonsets")
_DEFAULT_TOLERATIONS = (Toleration("nvidia.com/gpu", EXISTS, "", NO_SCHEDULE),)
# The operator finds GPU nodes by Node Feature Discovery's labels for NVIDIA's PCI devices, and adds its own label.
_GPU_LABELS = (
    "nvidia.com/gpu.present",
    *(f"feature.node.kubernetes.io/pci-{device}.present" for device in ("10de", "0300_10de", "0302_10de")),
)
_GPU_NODES = tuple(
    NodeTerm(Selector.parse(f"{label}=true,nvidia.com/gpu.deploy.operands!=false")) for label in _GPU_LABELS
)
_ADVICE = (
    "The GPU Operator gives spec.daemonsets.tolerations to its driver, toolkit and device plugin. That list "
    "replaces the default, so keep nvidia.com/gpu in the list."
)


def stands_for_daemon_sets(document: Document, contents: ObjectSet) -> bool:
    """Return whether the document is a ClusterPolicy whose real DaemonSets are not in the input."""
    if (document.group, document.kind) != ("nvidia.com", "ClusterPolicy"):
        return False
    owners = (declared.owner for declared in contents.declared)
    return not any(owner and (owner.group, owner.kind) == (document.group, document.kind) for owner in owners)


def gpu_operator_pods(document: Document, templates: PodTemplateCache) -> list[ResourcePods]:
    """Return one workload for all of the operator's DaemonSets, which share their tolerations."""
    workload = workload_at(document, _PATH, "DaemonSet", templates, is_partial=True)
    priority_class = str(dig(document.data, *_PATH, "priorityClassName") or "system-node-critical")
    template = workload.template.with_shape(node_terms=_GPU_NODES, priority_class=priority_class)
    origin = workload.origin
    if not template.shape.tolerations:
        template = template.with_tolerations(_DEFAULT_TOLERATIONS)
        # The default is not written in the file, so `fix` must not edit the list: a new entry would replace it.
        origin = replace(origin, kind=OriginKind.CATALOG, locator=origin)
    workload = replace(workload, template=template, origin=origin, advice=_ADVICE)
    return [skip_if_templated(document, ResourcePods(workload))]
