"""Finds the object that the user named, accepting the same spellings as kubectl."""

from collections.abc import Iterator
from typing import NamedTuple

from taintwise.model.cluster import Cluster
from taintwise.model.errors import InputError, closest_matches
from taintwise.model.nodes import Node
from taintwise.model.text import join_words, named
from taintwise.model.unread import unread_error_suffix
from taintwise.model.workloads import ObjectRef, Pod, Workload

_SHORT_NAMES = {
    "po": "pod",
    "no": "node",
    "deploy": "deployment",
    "ds": "daemonset",
    "sts": "statefulset",
    "rs": "replicaset",
    "rc": "replicationcontroller",
    "cj": "cronjob",
    "job": "job",
}
_MOST_COMPARED = 2000


class Subject(NamedTuple):
    """A pod or workload to explain."""

    ref: ObjectRef
    workload: Workload
    pod: Pod | None = None  # set when a pod was named


def pod_subject(workload: Workload, pod: Pod) -> Subject:
    """Return the subject for one pod of a workload."""
    return Subject(ObjectRef("Pod", pod.template.namespace, pod.name), workload, pod)


def find_target(cluster: Cluster, target: str, namespace: str | None) -> Node | list[Subject]:
    """Return the node or the subjects that `target` names, or raise InputError with suggestions.

    `target` is KIND/NAME or KIND/NAMESPACE/NAME. There are several subjects if the input has several pod templates for
    one object, for example in different files.
    """
    parts = target.split("/")
    if len(parts) not in (2, 3) or not all(parts):
        raise InputError(f"{target!r} does not name an object: write KIND/NAME, such as pod/web-0 or node/n1")
    written_kind, name = parts[0], parts[-1]
    if len(parts) == 3:
        namespace = parts[1]
    kind = _resolve_kind(cluster, written_kind)
    if kind == "node":
        by_name = {node.name: node for node in cluster.nodes}
        if name not in by_name:
            raise InputError(f"there is no node {name}{_suggestion(_similar_names(name, set(by_name)), 'nodes')}")
        return by_name[name]
    subjects = [
        subject for subject in _matching_subjects(cluster, kind, name) if namespace in (None, subject.ref.namespace)
    ]
    if not subjects:
        raise _not_found(cluster, kind, name, namespace)
    if len(namespaces := sorted({subject.ref.namespace for subject in subjects})) > 1:
        raise InputError(f"{kind}/{name} is in the namespaces {join_words(namespaces, most=8)}: choose one with -n")
    return subjects


def _resolve_kind(cluster: Cluster, written: str) -> str:
    """Return the lowercase kind for a spelling such as `deploy`, `Deployments` or `deployments.apps`.

    Raises InputError for an unknown kind.
    """
    word = written.lower().partition(".")[0]
    kinds = {*_SHORT_NAMES.values(), *(workload.ref.kind.lower() for workload in cluster.workloads)}
    spellings = {}
    for ending in ("es", "s", ""):
        for kind in kinds:
            spellings[kind + ending] = kind
    spellings |= _SHORT_NAMES
    if word not in spellings:
        hint = closest_matches(word, kinds) or sorted(kinds)
        raise InputError(
            f"{written} is not a kind of workload in the input; did you mean {join_words(hint, 'or', 12)}?"
        )
    return spellings[word]


def _matching_subjects(cluster: Cluster, kind: str, name: str) -> Iterator[Subject]:
    """Yield the pods or workloads that have this kind and name, in any namespace."""
    for workload in cluster.workloads:
        if kind == "pod":
            yield from (pod_subject(workload, pod) for pod in workload.pods if pod.name == name)
        elif any(ref.name == name for ref in _owners(workload, kind)):
            yield Subject(workload.ref, workload)


def _owners(workload: Workload, kind: str) -> set[ObjectRef]:
    """Return the objects of this kind that the workload is, or that own its pods.

    So a Deployment can also be found by the name of one of its ReplicaSets, and a CronJob by the name of a Job.
    """
    if workload.ref.kind.lower() == kind:
        return {workload.ref}
    return {pod.owner for pod in workload.pods if pod.owner and pod.owner.kind.lower() == kind}


def _not_found(cluster: Cluster, kind: str, name: str, namespace: str | None) -> InputError:
    """Build the error for a missing object, with suggestions from other namespaces, kinds and similar names."""
    known: set[tuple[str, str]] = set()  # the namespace and name of each object of this kind
    if kind == "pod":
        known = {(pod.template.namespace, pod.name) for pod in cluster.pods}
    else:
        for workload in cluster.workloads:
            known |= {(ref.namespace, ref.name) for ref in _owners(workload, kind)}
    message = f"there is no {kind} {name}"
    if namespace:
        message += f" in namespace {namespace}"

    other_namespaces = sorted(known_namespace for known_namespace, known_name in known if known_name == name)
    if other_namespaces:
        return InputError(f"{message}; that name exists in {named('namespace', other_namespaces)}")

    other_kinds = [workload.ref.kind.lower() for workload in cluster.workloads if workload.ref.name == name]
    hints = [f"{other_kind}/{name}" for other_kind in dict.fromkeys(other_kinds)]
    for similar in _similar_names(name, {known_name for _, known_name in known}):
        if not namespace or (namespace, similar) in known:
            hints.append(similar)
        else:
            its_namespace = max(known_namespace for known_namespace, known_name in known if known_name == similar)
            hints.append(f"{similar} -n {its_namespace}")
    return InputError(message + _suggestion(hints, f"{kind}s") + unread_error_suffix(cluster.unread))


def _similar_names(name: str, names: set[str]) -> list[str]:
    """Return names to suggest: those that start with `name`, or else those with the most similar spelling.

    Prefixes come first because a workload's name is the start of its pods' names.
    """
    if with_prefix := sorted(other for other in names if other.startswith(name)):
        return with_prefix[:3]
    # Comparing spellings is slow, so a large cluster's names are first ranked by the pairs of letters they share.
    letter_pairs = [name[start : start + 2] for start in range(len(name) - 1)]
    likely = sorted(names, key=lambda other: (-sum(map(other.__contains__, letter_pairs)), other))[:_MOST_COMPARED]
    return closest_matches(name, likely) or likely[:3]


def _suggestion(names: list[str], kinds: str) -> str:
    """Return the end of an error message: the suggested names, or that the input has no such objects."""
    return f"; did you mean {join_words(names, 'or')}?" if names else f"; the input has no {kinds}"
