"""Decides whether a workload may take part in a node's boot, and which boot taints it must then tolerate.

A healthy cluster shows no boot taints, and a manifest rarely says that a boot waits for it. `check` reports a deadlock
only when it is certain. `fix` and `diff` have the opposite duty: they must not let a toleration go unless it is safe.
Both use this module, so `diff` accepts what `fix` writes.
"""

import re
from collections.abc import Iterable
from enum import Enum, auto

from msgspec import Struct

from taintwise.catalog.components import likely_component
from taintwise.catalog.taints import CONTROL_PLANE_KEYS, TaintClass
from taintwise.commands.common.cold_start import removed_boot_taint_keys
from taintwise.model.shapes import PodShape
from taintwise.model.taints import NO_EXECUTE, NO_SCHEDULE, Taint, Tolerations
from taintwise.model.workloads import ROLE_ANNOTATION, Role, Workload
from taintwise.scheduling.node_states import CLOUD_UNINITIALIZED, NETWORK_UNAVAILABLE, NOT_READY
from taintwise.scheduling.taint_eviction import eviction_delay
from taintwise.scheduling.tolerations import tolerates
from taintwise.state.cluster import ClusterState
from taintwise.state.roles import RoleSource

_BOOT_SOFTWARE = re.compile(
    r"\b(cni|cilium|calico|tigera|flannel|weave|antrea|multus|ovn|kube-router|kube-proxy|kube-vip"
    r"|ccm|cloud-controller|cloud-provider|bootstrap)\b"
)


class BootStage(Enum):
    """How strongly a node's boot depends on a workload."""

    NONE = auto()  # nothing suggests that a boot waits for the workload
    AFTER_NETWORK = auto()  # a cluster add-on that needs the pod network, such as CoreDNS
    SUSPECTED = auto()  # a boot may wait for the workload, but its role does not say so
    BOOTSTRAP = auto()  # the workload has the role `bootstrap`


class BootPart(Struct, frozen=True):
    """How strongly a node's boot depends on one workload, and the evidence for that."""

    stage: BootStage
    evidence: str = ""  # a clause, such as "it uses the host network"


def boot_part(state: ClusterState, workload: Workload) -> BootPart:
    """Return how strongly a node's boot depends on the workload, with the evidence."""
    role = state.role(workload)
    if role is Role.BOOTSTRAP:
        return BootPart(BootStage.BOOTSTRAP, "its role is bootstrap")
    is_excused = is_declared_outside_boot(state, workload)
    if not is_excused and (evidence := _early_boot_evidence(state, workload)):
        return BootPart(BootStage.SUSPECTED, evidence)
    is_addon = role is Role.CRITICAL or workload.ref.namespace == "kube-system"
    if not is_excused and (is_addon or _selects_control_plane(workload.template.shape)):
        return BootPart(BootStage.AFTER_NETWORK, "it looks like a cluster add-on")
    if removed_boot_taint_keys(state, workload):
        return BootPart(BootStage.AFTER_NETWORK, "it removes a startup taint")
    return BootPart(BootStage.NONE)


def is_declared_outside_boot(state: ClusterState, workload: Workload) -> bool:
    """Return whether the user has said that no boot waits for the workload."""
    if workload.annotations.get(ROLE_ANNOTATION) in (Role.APP, Role.CRITICAL):
        return True
    # A policy often gives `critical` to all of kube-system, which says nothing about the CNI installer there.
    assignment = state.admission_chain.role(workload)
    return assignment.role is Role.APP and assignment.source is RoleSource.DECLARED


def _early_boot_evidence(state: ClusterState, workload: Workload) -> str:
    """Return a clause on why the workload might have to run before the node is Ready, or an empty string."""
    component = likely_component(workload)
    if removed_boot_taint_keys(state, workload) or (component and component.removes):
        return "it removes a taint from new nodes"
    if named := _named_boot_taints(state, workload.template.shape.tolerations):
        return f"it has a toleration for the boot taint {named[0].key}"
    if workload.template.shape.host_network:
        return "it uses the host network, so it can start before the CNI"
    if software := _BOOT_SOFTWARE.search(f"{workload.ref.name} {workload.ref.namespace} {workload.component}"):
        return f'its name or namespace contains "{software[0]}"'
    if workload.ref.namespace == "kube-system" and workload.ref.kind in ("Job", "Pod"):
        return f"it is a {workload.ref.kind} in kube-system, which may install a part of the cluster"
    return ""


def _named_boot_taints(state: ClusterState, tolerations: Tolerations) -> list[Taint]:
    """Return the boot taints that these tolerations name by key."""
    taints = []
    for entry in tolerations:
        if entry.key and state.classes.of(Taint(entry.key)) is TaintClass.STARTUP:
            taints.append(Taint(entry.key, entry.value, entry.effect or NO_SCHEDULE))
        elif entry.key == NETWORK_UNAVAILABLE.key:
            taints.append(NETWORK_UNAVAILABLE)
        elif entry.key == NOT_READY.key and entry.effect == NO_SCHEDULE:
            # Without an effect, this entry is usually written to delay eviction, and not for a boot.
            taints.append(NOT_READY)
    return taints


def _selects_control_plane(shape: PodShape) -> bool:
    """Return whether the pod's nodeSelector or node affinity asks for a control-plane node."""
    keys = set(shape.node_selector)
    for term in shape.node_terms or ():
        keys.update(rule.key for rule in term.labels.requirements if rule.operator in ("In", "Exists"))
    return not keys.isdisjoint(CONTROL_PLANE_KEYS)


def boot_taints(state: ClusterState, workload: Workload) -> list[Taint]:
    """Return the taints of a booting node that the workload might need to tolerate, as far as the input shows."""
    stage = boot_part(state, workload).stage
    if stage is BootStage.NONE:
        return []
    # A pod that needs the pod network cannot start on a node that is not Ready, whatever it tolerates.
    taints = [] if stage is BootStage.AFTER_NETWORK else [NOT_READY]
    taints += [NETWORK_UNAVAILABLE, CLOUD_UNINITIALIZED]
    taints += state.cached(_startup_taints_in_input)
    taints += _named_boot_taints(state, workload.template.shape.tolerations)
    return list(dict.fromkeys(taints))


def _startup_taints_in_input(state: ClusterState) -> list[Taint]:
    """Return the startup taints of the input's nodes, pools and policy, and those that its workloads remove."""
    taints = [taint for group in state.initial.node_groups for taint in group.startup]
    keys = {gate.taint.key for gate in state.policy.gates}
    keys.update(key for key in state.policy.cluster.startup_taints if not set(key) & set("*?["))
    for workload in state.cluster.workloads:
        keys.update(removed_boot_taint_keys(state, workload))
    return taints + startup_taints_with_keys(state, keys)


def startup_taints_with_keys(state: ClusterState, keys: Iterable[str]) -> list[Taint]:
    """Return a NoSchedule and a NoExecute taint for each startup taint key, since each cluster chooses the effect.

    Other keys, and the cloud provider's `uninitialized` key, are skipped.
    """
    taints = []
    for key in sorted(keys):
        if key != CLOUD_UNINITIALIZED.key and state.classes.of(Taint(key)) is TaintClass.STARTUP:
            taints += [Taint(key, "", NO_SCHEDULE), Taint(key, "", NO_EXECUTE)]
    return taints


def no_longer_tolerated(before: Tolerations, after: Tolerations, taints: Iterable[Taint]) -> list[Taint]:
    """Return the taints that a change stops tolerating, or that begin to evict the pod after a timeout."""
    lost = []
    for taint in taints:
        if not tolerates(before, taint):
            continue
        gets_timeout = eviction_delay(before, [taint]) is None and eviction_delay(after, [taint]) is not None
        if gets_timeout or not tolerates(after, taint):
            lost.append(taint)
    return lost
