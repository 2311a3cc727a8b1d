"""Group pods under their top owner. For example, a pod's ReplicaSet leads to the pod's Deployment.

The input often lacks some of the owners: a dump may hold only pods, or pods and Deployments without ReplicaSets. A
missing owner is then inferred from names and labels. A workload that is not in the input is built from its newest
child.
"""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator

from msgspec.structs import replace

from taintwise.catalog.owners import OwnerBehaviour, known_owner
from taintwise.decode.objects.contents import ObjectSet
from taintwise.decode.objects.pods import unpinned
from taintwise.decode.objects.workloads import DeclaredWorkload, replacement_for
from taintwise.model.frozen import FrozenMap
from taintwise.model.jobs import JobRetries
from taintwise.model.origins import OriginKind
from taintwise.model.workloads import DETACHED_ANNOTATION, HASH_LABEL, ObjectRef, Pod, Replacement, Workload

# A ReplicaSet's name is its owner's name plus the value of one of these pod labels.
_HASH_LABELS = {HASH_LABEL: ("Deployment", "apps"), "rollouts-pod-template-hash": ("Rollout", "argoproj.io")}
# A CronJob names each Job after itself, plus the scheduled time as a number.
_SCHEDULED_JOB = re.compile(r"(.+)-[0-9]{8,10}")
_REPLACEMENT_BY_BEHAVIOUR = {
    OwnerBehaviour.RUNS_ONCE: Replacement.NEVER,
    OwnerBehaviour.BELONGS_TO_NODE: Replacement.NODE_BOUND,
}


def group_pods_by_workload(contents: ObjectSet, as_stored: Callable[[Pod], Pod]) -> list[Workload]:
    """Return the top-level workloads, each with its pods.

    `as_stored` applies admission to a pod from a manifest, and returns the pod that the API server would store.
    """
    tops, parents, current_children = _split_by_owner(_prefer_files(contents.declared))
    pods_by_owner = defaultdict(list)
    for pod in _distinct(contents.owned_pods):
        assert pod.owner is not None
        pods_by_owner[pod.owner].append(as_stored(pod))
    known = {workload.ref for workload in tops}
    pods: defaultdict[ObjectRef, list[Pod]] = defaultdict(list)
    newest: dict[ObjectRef, ObjectRef] = {}  # for each top owner, the direct owner of its newest pod
    for owner, owned_pods in pods_by_owner.items():
        top = owner if owner in known else parents.get(owner) or guess_parent(owner, owned_pods[0], known)
        pods[top] += owned_pods
        newest[top] = max(owner, newest.get(top, owner), key=lambda ref: contents.pod_origins[ref][0].created or 0)
    # For an owner that is not in the input, its current child (such as a ReplicaSet) supplies the pod template.
    for ref, child in current_children.items():
        if ref not in known:
            tops.append(replace(child.workload, ref=ref))

    jobs_by_cron_job = _jobs_by_owner(contents.declared)
    workloads = []
    for workload in tops:
        if workload.ref in jobs_by_cron_job:
            workload = replace(workload, jobs=FrozenMap(workload.jobs | jobs_by_cron_job[workload.ref]))
        if workload.ref in pods:
            workload = replace(workload, pods=tuple(pods.pop(workload.ref)))
        workloads.append(workload)
    # The pods that remain have no owner in the input at all.
    for ref, owned_pods in pods.items():
        workloads.append(_workload_from_pods(ref, owned_pods, contents, newest[ref]))
    workloads += _lone_pod_workloads(contents, as_stored)
    return workloads


def _jobs_by_owner(declared: list[DeclaredWorkload]) -> dict[ObjectRef, dict[str, JobRetries]]:
    """Return the retries of each CronJob's Jobs. Each Job counts its own failures, so these cannot be merged."""
    jobs: dict[ObjectRef, dict[str, JobRetries]] = {}
    for entry in declared:
        if entry.owner and entry.owner.kind == "CronJob":
            jobs.setdefault(entry.owner, {}).update(entry.workload.jobs)
    return jobs


def _prefer_files(declared: list[DeclaredWorkload]) -> list[DeclaredWorkload]:
    """Drop the live cluster's version of each workload that is also in a file."""
    in_files = {entry.workload.ref for entry in declared if entry.workload.origin.kind is not OriginKind.LIVE}
    kept = []
    for entry in declared:
        is_live = entry.workload.origin.kind is OriginKind.LIVE
        if not is_live or entry.workload.ref not in in_files:
            kept.append(entry)
    return kept


def _distinct(pods: Iterable[Pod]) -> Iterable[Pod]:
    """Return the pods without duplicates, so that a pod that is in two dumps counts once."""
    return {(pod.template.namespace, pod.name): pod for pod in pods}.values()


def _split_by_owner(
    declared: list[DeclaredWorkload],
) -> tuple[list[Workload], dict[ObjectRef, ObjectRef], dict[ObjectRef, DeclaredWorkload]]:
    """Return the top-level workloads, the owner of each other workload, and each owner's current child.

    The current child is the newest ReplicaSet or Job. A child with replicas is preferred to a child without replicas.
    """
    tops: list[Workload] = []
    parents: dict[ObjectRef, ObjectRef] = {}
    current_children: dict[ObjectRef, DeclaredWorkload] = {}
    for entry in declared:
        workload, owner = entry.workload, entry.owner
        if owner is None:
            tops.append(workload)
        elif workload.ref.kind in ("ReplicaSet", "ReplicationController") or owner.kind == "CronJob":
            parents[workload.ref] = owner
            current_children[owner] = max(
                entry,
                current_children.get(owner, entry),
                key=lambda child: (child.workload.replicas > 0, child.created),
            )
        else:
            # Each Deployment of an operator has its own template, so each is checked separately.
            advice = (
                f"{owner.kind} {owner.name} manages this workload and will undo a direct edit, so make the change in "
                f"that {owner.kind}."
            )
            tops.append(replace(workload, advice=advice))
    return tops, parents, current_children


def top_owner(pod: Pod) -> ObjectRef:
    """Return the pod's top owner, inferred from the pod alone. A bare or static pod is its own top owner."""
    if pod.owner is None or pod.is_static:
        return ObjectRef("Pod", pod.template.namespace, pod.name)
    return guess_parent(pod.owner, pod, set())


def guess_parent(owner: ObjectRef, pod: Pod, known: set[ObjectRef]) -> ObjectRef:
    """Infer the Deployment, Rollout or CronJob that owns `owner`. Return `owner` itself if there is none.

    `known` holds the workloads that are in the input.
    """
    stem, _, suffix = owner.name.rpartition("-")
    if owner.kind == "ReplicaSet":
        for label, (kind, group) in _HASH_LABELS.items():
            parent = ObjectRef(kind, owner.namespace, stem, group)
            if stem and (
                pod.template.labels.get(label) == suffix or parent in known or DETACHED_ANNOTATION in pod.annotations
            ):
                return parent
    if (owner.kind, owner.group) == ("Job", "batch") and _SCHEDULED_JOB.fullmatch(owner.name):
        return ObjectRef("CronJob", owner.namespace, stem, "batch")
    return owner


def _workload_from_pods(ref: ObjectRef, pods: list[Pod], contents: ObjectSet, newest_owner: ObjectRef) -> Workload:
    """Build a workload that is not in the input, with its newest pod as the template."""
    pod, origin = contents.pod_origins[newest_owner]
    replacement = replacement_for(ref.kind)
    if entry := known_owner(ref):
        replacement = _REPLACEMENT_BY_BEHAVIOUR.get(entry.behaviour, replacement)
    return Workload(
        ref=ref,
        template=unpinned(pod.template) if replacement is Replacement.SAME_NODE else pod.template,
        replacement=replacement,
        replicas=sum(not (member.is_finished or member.terminating) for member in pods),
        pods=tuple(pods),
        annotations=pod.annotations,
        is_admitted=True,
        origin=origin,
        spec_path=("spec",),
    )


def _lone_pod_workloads(contents: ObjectSet, as_stored: Callable[[Pod], Pod]) -> Iterator[Workload]:
    """Yield a workload for each bare pod and each static pod."""
    # A pod from a cluster counts once, even if it is in two dumps. Manifests with the same name are checked separately.
    distinct = {}
    for entry in contents.lone_pods:
        pod = entry[0]
        distinct[pod.key if pod.phase else id(entry)] = entry
    for pod, origin, field_errors in distinct.values():
        yield Workload(
            ref=ObjectRef("Pod", pod.template.namespace, pod.name),
            template=pod.template,
            replacement=Replacement.STATIC if pod.is_static else Replacement.NEVER,
            replicas=0 if pod.is_finished else 1,
            pods=(as_stored(pod),),
            annotations=pod.annotations,
            is_admitted=bool(pod.uid or pod.phase),
            origin=origin,
            spec_path=("spec",),
            field_errors=field_errors,
        )
