"""Decide which pods a rule's `spare` list protects from eviction."""

from collections.abc import Iterable

from taintwise.catalog.owners import OwnerBehaviour, known_owner
from taintwise.model.policy_nodes import Spared
from taintwise.model.workloads import Pod
from taintwise.reconcile.reasons import Reason, ReasonCode
from taintwise.scheduling.do_not_disrupt import DO_NOT_DISRUPT, protection_ends_at
from taintwise.state.after_eviction import why_it_belongs_to_node

PREFER_NO_EVICTION = "descheduler.alpha.kubernetes.io/prefer-no-eviction"
_SAFE_TO_EVICT = "cluster-autoscaler.kubernetes.io/safe-to-evict"
_KARPENTER_KEYS = (DO_NOT_DISRUPT, "karpenter.sh/do-not-evict")


def spared_because(pod: Pod, spare: Iterable[Spared], now: float) -> Reason | None:
    """Return why the pod must not be evicted, or None. A static pod is always spared."""
    if pod.is_static:
        return ReasonCode.STATIC()
    for kind in spare:
        if detail := _why_kind_matches(pod, kind, now):
            return ReasonCode.SPARED(kind, detail)
    return None


def _why_kind_matches(pod: Pod, kind: Spared, now: float) -> str:
    """Return why the pod belongs to this entry of `spare`, or an empty string if it does not."""
    match kind:
        case "agents":
            return why_it_belongs_to_node(pod)
        case "bare" if pod.owner is None:
            return "the pod has no owner to recreate it"
        case "bare" if pod.owner and (owner := known_owner(pod.owner)) and owner.behaviour is OwnerBehaviour.RUNS_ONCE:
            return f"a {pod.owner.kind} runs its pod only once"
        case "critical" if pod.template.shape.is_critical_to_kubelet:
            return "the pod has a system-critical priority"
        case "annotated" if key := protecting_annotation(pod, now):
            return f"the pod has the annotation {key}"
        case "localStorage" if pod.template.shape.has_local_storage:
            return "the pod has an emptyDir or hostPath volume"
        case "pvc" if pod.template.claims:
            return "the pod has a PersistentVolumeClaim"
        case "statefulSets" if pod.owner and pod.owner.kind == "StatefulSet":
            return "the pod belongs to a StatefulSet"
    return ""


def protecting_annotation(pod: Pod, now: float | None = None) -> str:
    """Return the key of an annotation by which the pod asks not to be evicted, or an empty string.

    Karpenter's annotation can be a duration. Without `now`, such a duration is taken not to have run out.
    """
    if pod.annotations.get(_SAFE_TO_EVICT, "").lower() == "false":
        return _SAFE_TO_EVICT
    if PREFER_NO_EVICTION in pod.annotations:
        return PREFER_NO_EVICTION
    end = protection_ends_at(pod)
    has_run_out = now is not None and end is not None and now >= end
    for key in _KARPENTER_KEYS:
        if key == DO_NOT_DISRUPT and has_run_out:
            continue
        if pod.annotations.get(key, "false").lower() != "false":
            return key
    return ""
