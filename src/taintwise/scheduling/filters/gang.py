"""Recognises gang scheduling, in which all the pods of a group are placed together or not at all.

taintwise does not model gang scheduling, so the fit of such a pod is unknown.
"""

from taintwise.model.shapes import PodTemplate

GANG_NOT_MODELLED = "the pod is scheduled together with its pod group, and gang scheduling is not checked"
_COSCHEDULING_LABEL = "scheduling.x-k8s.io/pod-group"


def is_in_gang(template: PodTemplate) -> bool:
    """Return whether the pod is scheduled as part of a group. A pod with a nodeName skips the scheduler."""
    return (template.shape.is_in_gang or _COSCHEDULING_LABEL in template.labels) and not template.shape.node_name
