"""Rolls pods up to their top owner, even when the objects in between are not in the input."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator

from msgspec.structs import replace

from taintwise.decode.objects.contents import ObjectSet
from taintwise.decode.objects.pods import unpinned
from taintwise.decode.objects.workloads import Declared, replacement_for
from taintwise.model.origins import OriginKind
from taintwise.model.workloads import DETACHED_ANNOTATION, HASH_LABEL, ObjectRef, Pod, Replacement, Workload

_HASH_LABELS = {HASH_LABEL: ("Deployment", "apps"), "rollouts-pod-template-hash": ("Rollout", "argoproj.io")}
_SCHEDULED_JOB = re.compile(r"(.+)-[0-9]{8,10}")


def roll_up(contents: ObjectSet, as_stored: Callable[[Pod], Pod]) -> list[Workload]:
    """`as_stored` puts a pod that was written by hand through admission."""
    tops, parents, stand_ins = _sort_out(_overlaid(contents.declared))
    pods_by_owner = defaultdict(list)
    for pod in _distinct(contents.owned_pods):
        assert pod.owner is not None
        pods_by_owner[pod.owner].append(as_stored(pod))
    known = {workload.ref for workload in tops}
    pods: defaultdict[ObjectRef, list[Pod]] = defaultdict(list)
    newest: dict[ObjectRef, ObjectRef] = {}
    for owner, own_pods in pods_by_owner.items():
        top = owner if owner in known else parents.get(owner) or guess_parent(owner, own_pods[0], known)
        pods[top] += own_pods
        newest[top] = max(owner, newest.get(top, owner), key=lambda ref: contents.pod_origins[ref][0].created or 0)
    tops += [replace(each.workload, ref=ref) for ref, each in stand_ins.items() if ref not in known]
    workloads = [replace(top, pods=tuple(pods.pop(top.ref))) if top.ref in pods else top for top in tops]
    workloads += [_from_pods(ref, own_pods, contents, newest[ref]) for ref, own_pods in pods.items()]
    return workloads + list(_lone(contents, as_stored))


def _overlaid(declared: list[Declared]) -> list[Declared]:
    """A file's version of an object takes the place of the cluster's."""
    in_files = {each.workload.ref for each in declared if each.workload.origin.kind is not OriginKind.LIVE}
    return [d for d in declared if d.workload.origin.kind is not OriginKind.LIVE or d.workload.ref not in in_files]


def _distinct(pods: Iterable[Pod]) -> Iterable[Pod]:
    """A pod that is in two dumps counts once."""
    return {(pod.template.namespace, pod.name): pod for pod in pods}.values()


def _sort_out(declared: list[Declared]) -> tuple[list[Workload], dict[ObjectRef, ObjectRef], dict[ObjectRef, Declared]]:
    """The top-level workloads; the owner of each of the others; and each such owner's most current child."""
    tops: list[Workload] = []
    parents: dict[ObjectRef, ObjectRef] = {}
    stand_ins: dict[ObjectRef, Declared] = {}
    for each in declared:
        workload, owner = each.workload, each.owner
        if owner is None:
            tops.append(workload)
        elif workload.ref.kind in ("ReplicaSet", "ReplicationController") or owner.kind == "CronJob":
            parents[workload.ref] = owner
            stand_ins[owner] = max(each, stand_ins.get(owner, each), key=lambda d: (d.workload.replicas > 0, d.created))
        else:
            # An operator's Deployments each have a template of their own, so they are judged one by one.
            advice = f"{owner.kind} {owner.name} manages it and will undo an edit, so make the change there."
            tops.append(replace(workload, advice=advice))
    return tops, parents, stand_ins


def top_owner(pod: Pod) -> ObjectRef:
    """Going by the pod alone."""
    if pod.owner is None or pod.is_static:
        return ObjectRef("Pod", pod.template.namespace, pod.name)
    return guess_parent(pod.owner, pod, set())


def guess_parent(owner: ObjectRef, pod: Pod, known: set[ObjectRef]) -> ObjectRef:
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


def _from_pods(ref: ObjectRef, pods: list[Pod], contents: ObjectSet, newest_owner: ObjectRef) -> Workload:
    pod, origin = contents.pod_origins[newest_owner]
    replacement = replacement_for(ref.kind)
    return Workload(
        ref=ref,
        template=unpinned(pod.template) if replacement is Replacement.SAME_NODE else pod.template,
        replacement=replacement,
        replicas=sum(not (each.is_finished or each.terminating) for each in pods),
        pods=tuple(pods),
        annotations=pod.annotations,
        is_admitted=True,
        origin=origin,
        spec_path=("spec",),
    )


def _lone(contents: ObjectSet, as_stored: Callable[[Pod], Pod]) -> Iterator[Workload]:
    # Pods from a cluster count once each; manifests of one name are judged separately.
    distinct = {entry[0].key if entry[0].phase else id(entry): entry for entry in contents.lone_pods}
    for pod, origin, faults in distinct.values():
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
            faults=faults,
        )
