"""Read Calico's Installation. The Tigera operator gives each component default tolerations that no manifest shows."""

import re

from msgspec import Struct
from msgspec.structs import replace

from taintwise.catalog.custom_resources import calico_defaults
from taintwise.decode.custom_resources.pod_specs import ResourcePods, skip_if_templated, workload_at
from taintwise.decode.objects.contents import ObjectSet
from taintwise.decode.objects.entries import read_tolerations, toleration_faults
from taintwise.decode.objects.templates import PodTemplateCache
from taintwise.formats.documents import Document, dig
from taintwise.model.findings import Assumption, AssumptionKind
from taintwise.model.frozen import FrozenMap
from taintwise.model.origins import FieldPath, Location, Origin, OriginKind, format_field_path
from taintwise.model.taints import Tolerations
from taintwise.model.workloads import Workload

_CONTROL_PLANE_TOLERATIONS = ("spec", "controlPlaneTolerations")
_TYPHA, _CONTROLLERS = "calico-typha", "calico-kube-controllers"
_OPERATOR_IMAGE = re.compile(r"/operator:v([0-9]{1,4})\.([0-9]{1,4})\b")


class _Component(Struct, frozen=True):
    """One workload that the operator creates."""

    name: str
    field: str  # the key in the Installation's spec that overrides this component's settings
    runs_as: str
    host_network: bool
    always_runs: bool = True  # if False, the component is checked only when the Installation has `field`


_COMPONENTS = (
    _Component(_TYPHA, "typhaDeployment", "Deployment", True),
    _Component("calico-node", "calicoNodeDaemonSet", "DaemonSet", True),
    _Component(_CONTROLLERS, "calicoKubeControllersDeployment", "Deployment", False),
    _Component("csi-node-driver", "csiNodeDriverDaemonSet", "DaemonSet", False, always_runs=False),
    _Component("calico-node-windows", "calicoNodeWindowsDaemonSet", "DaemonSet", True, always_runs=False),
)


class _SharedTolerations(Struct, frozen=True):
    """A locator that points a component's tolerations at `controlPlaneTolerations`, where they are written."""

    origin: Origin

    def locate(self, path: FieldPath) -> Location:
        """Return a field's line. Tolerations are traced to the Installation's controlPlaneTolerations."""
        if "tolerations" in path:
            inside_list = path[path.index("tolerations") + 1 :]
            path = (*_CONTROL_PLANE_TOLERATIONS, *inside_list)
        return self.origin.locate(path)


def is_installation(document: Document) -> bool:
    """Decide whether the document is the Tigera operator's Installation."""
    return (document.group, document.kind) == ("operator.tigera.io", "Installation")


def calico_pods(document: Document, contents: ObjectSet, templates: PodTemplateCache) -> list[ResourcePods]:
    """Return the pods of each Calico component that the Installation creates."""
    pods = []
    for component in _COMPONENTS:
        if component.always_runs or dig(document.data, "spec", component.field):
            pods.append(skip_if_templated(document, _read_component(document, component, contents, templates)))
    return pods


def _read_component(
    document: Document, component: _Component, contents: ObjectSet, templates: PodTemplateCache
) -> ResourcePods:
    """Read one component. If the Installation sets no tolerations for it, use the operator's defaults."""
    path = ("spec", component.field, "spec", "template", "spec")
    workload = _with_operator_settings(workload_at(document, path, component.runs_as, templates), component, document)
    if dig(document.data, *path, "tolerations") is not None:
        return ResourcePods(workload, component.name)
    shared = () if workload.is_agent else read_tolerations(dig(document.data, *_CONTROL_PLANE_TOLERATIONS))
    tolerations, assumption = _default_tolerations(component, shared, contents)
    origin = document.origin
    field_errors = toleration_faults(
        dig(document.data, *_CONTROL_PLANE_TOLERATIONS), document.place(*_CONTROL_PLANE_TOLERATIONS)
    )
    workload = replace(
        workload,
        template=workload.template.with_tolerations(tolerations),
        origin=replace(origin, kind=OriginKind.CATALOG, locator=_SharedTolerations(origin) if shared else origin),
        # Several components use controlPlaneTolerations. Report its faults on only one of them.
        field_errors=(*workload.field_errors, *(field_errors if component.name == _CONTROLLERS else ())),
        is_unverified=assumption is not None,
        advice=(
            f"Set {format_field_path(path)}.tolerations in the Installation. That list replaces the operator's "
            "default tolerations."
        ),
    )
    return ResourcePods(workload, component.name, assumption)


def _with_operator_settings(workload: Workload, component: _Component, document: Document) -> Workload:
    """Add the namespace, labels, priority class and other settings that the operator always sets."""
    shape, selector = workload.template.shape, dict[str, str]()
    if component.name == _CONTROLLERS:
        path = ("spec", "controlPlaneNodeSelector")
        selector = document.convert(dig(document.data, *path) or {}, dict[str, str], path)
    elif component.name.endswith("-windows"):
        selector = {"kubernetes.io/os": "windows"}
    template = workload.template.with_shape(
        host_network=component.host_network,
        priority_class="system-node-critical" if workload.is_agent else "system-cluster-critical",
        node_selector=FrozenMap(selector | shape.node_selector),
    )
    labels = FrozenMap(template.labels | {"k8s-app": component.name})
    return replace(
        workload,
        ref=replace(workload.ref, namespace=""),
        template=replace(template, namespace="calico-system", labels=labels),
        component=component.name,
        replicas=2 if component.name == _TYPHA else 1,  # the operator runs more of Typha as the cluster grows
    )


def _default_tolerations(
    component: _Component, shared: Tolerations, contents: ObjectSet
) -> tuple[Tolerations, Assumption | None]:
    """Return the tolerations that the operator gives a component, and the assumption made, if any.

    `shared` is the Installation's `controlPlaneTolerations`.
    """
    defaults = calico_defaults()
    if component.name == _CONTROLLERS:
        return shared + defaults.control_plane, None
    if component.name != _TYPHA or shared:
        return shared or defaults.everything, None
    if version := _operator_version(contents):
        return defaults.typha if version >= defaults.narrowed_in else defaults.everything, None
    message = (
        "taintwise assumes that Typha tolerates every taint, as it does before version {}.{} of the Tigera "
        "operator. To be sure, add the operator's Deployment to the input."
    )
    return defaults.everything, Assumption(AssumptionKind.UNKNOWN_VALUE, message.format(*defaults.narrowed_in))


def _operator_version(contents: ObjectSet) -> tuple[int, int] | None:
    """Return the operator's major and minor version, or None if the input does not show the version.

    The model keeps no images, so the version comes from the image's source line in the operator's manifest.
    """
    for declared in contents.declared:
        if declared.workload.ref.name == "tigera-operator":
            place = declared.workload.place("containers", 0, "image")
            if image := _OPERATOR_IMAGE.search(place.origin.locate(place.path).text):
                return int(image[1]), int(image[2])
    return None
