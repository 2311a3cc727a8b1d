"""Start a pod's replacement before the pod is evicted.

The pod is *detached*: it loses its `pod-template-hash` label. That takes the pod out of its ReplicaSet's selector,
so the ReplicaSet starts another pod. The pod still matches its Service and its PodDisruptionBudget, and keeps
serving. The Deployment is never written, so an autoscaler or a GitOps tool has nothing to revert.

Invariants:

- A detached pod always has a controller, its Deployment, so nothing adopts the pod (see `controller.detaching`).
- An annotation on the pod holds everything that any later process needs to finish or undo the detachment.
- A pod stays detached only while a process is working towards its eviction. Every plan of a node checks that last
  (see `reattachment`), so no early return in a rule can leave a pod behind.
"""

from taintwise.model.frozen import FrozenMap, Labels
from taintwise.model.stored import decode_stored
from taintwise.model.workloads import DETACHED_ANNOTATION, HASH_LABEL, Detachment, ObjectRef, Pod
from taintwise.reconcile.drain.request import DRAIN_RULE
from taintwise.reconcile.reasons import Reason, ReasonCode
from taintwise.state.cluster import ClusterState


def detachment_of(pod: Pod) -> Detachment | None:
    """Return the detachment that is stored on the pod, or None if the pod is not detached."""
    if (text := pod.annotations.get(DETACHED_ANNOTATION)) is None:
        return None
    # A pod with a damaged annotation is still out of its ReplicaSet, so treat it as an expired detachment.
    return decode_stored(text, Detachment) or Detachment(rule=DRAIN_RULE, ready=1, until=0)


def labels_when_attached(pod: Pod) -> Labels:
    """Return the pod's labels. For a detached pod, add the `pod-template-hash` label that the pod has lost."""
    detachment = detachment_of(pod)
    if detachment is None or pod.owner is None:
        return pod.template.labels
    return FrozenMap(pod.template.labels | {HASH_LABEL: template_hash_of(detachment.replica_set or pod.owner.name)})


def template_hash_of(replica_set: str) -> str:
    """Return the `pod-template-hash` of a ReplicaSet's pods. A Deployment names a ReplicaSet DEPLOYMENT-HASH."""
    return replica_set.rpartition("-")[2]


def is_service(pod: Pod, owner: ObjectRef) -> bool:
    """Decide whether the pod's owner keeps replicas Ready. Bare pods, DaemonSets and Jobs do not count."""
    return pod.owner is not None and not pod.is_daemon and owner.kind not in ("Job", "CronJob")


def why_cannot_run_twice(state: ClusterState, pod: Pod, owner: ObjectRef) -> Reason | None:
    """Return why the pod and its replacement cannot run at the same time, or None if they can."""
    workload = state.workloads.get(owner)
    if owner.kind == "StatefulSet":
        return ReasonCode.ONE_COPY("a StatefulSet never runs two pods with the same name")
    if (owner.kind, owner.group) != ("Deployment", "apps") or workload is None or workload.is_admitted:
        return ReasonCode.ONE_COPY(f"that works only for a known Deployment, and the owner is {owner.title}")
    if workload.is_recreated:
        return ReasonCode.ONE_COPY("the Deployment's strategy is Recreate")
    for name in pod.template.claims:
        claim = state.cluster.claims.get((pod.template.namespace, name))
        if claim is None or not claim.access_modes:
            return ReasonCode.ONE_COPY(f"the access mode of PersistentVolumeClaim {name} is not known")
        if not {"ReadWriteMany", "ReadOnlyMany"} & set(claim.access_modes):
            return ReasonCode.ONE_COPY(f"PersistentVolumeClaim {name} is {claim.access_modes[0]}")
    return None
