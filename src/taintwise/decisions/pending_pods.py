"""`inject` for pods that exist already: a toleration can be added to a stored pod, and the scheduler tries again."""

from collections.abc import Iterable

from msgspec.structs import replace

from taintwise.decisions.actions import Action, Verb
from taintwise.decisions.inject import injected
from taintwise.decisions.live_cluster import LiveCluster
from taintwise.decisions.roles import assign_role
from taintwise.decisions.sparing import is_daemon
from taintwise.model.policy import Inject, Policy
from taintwise.model.taints import Tolerations
from taintwise.model.wording import listing
from taintwise.model.workloads import ObjectRef, Pod, Replacement, Workload

INJECT_RULE = "inject"


def missing_tolerations(
    entries: Iterable[Inject], policy: Policy, cluster: LiveCluster, pod: Pod, owner: ObjectRef
) -> Tolerations:
    if not pod.awaits_node:
        return ()
    replacement = Replacement.SAME_NODE if is_daemon(pod) else Replacement.AT_ONCE
    known = cluster.workloads.get(owner)
    alone = Workload(ref=owner, template=pod.template, replacement=replacement, annotations=pod.annotations)
    workload = replace(known, template=pod.template) if known else alone
    return injected(entries, workload, assign_role(workload, policy).role, pod.template.shape.tolerations)


def tolerate(pod: Pod, added: Tolerations) -> Action:
    return Action(verb=Verb.TOLERATE, rule=INJECT_RULE, pod=pod.key, reason=f"it is Pending without {listing(added)}")
