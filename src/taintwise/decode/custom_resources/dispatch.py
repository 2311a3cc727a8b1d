"""Choose how to read each custom resource, and add the resulting workloads to an `ObjectSet`."""

from dataclasses import replace

from taintwise.catalog.custom_resources import PodSpecPath, known_pod_specs
from taintwise.decode.custom_resources.calico import calico_pods, is_installation
from taintwise.decode.custom_resources.config_maps import helm_values_names, pods_in_text_fields, pods_of_config_map
from taintwise.decode.custom_resources.gpu_operator import gpu_operator_pods, stands_for_daemon_sets
from taintwise.decode.custom_resources.ownership import without_duplicates
from taintwise.decode.custom_resources.pod_specs import ResourcePods, pods_by_path
from taintwise.decode.custom_resources.unknown_kinds import pods_of_unknown_kind
from taintwise.decode.custom_resources.unread_taints import unread_taints
from taintwise.decode.custom_resources.unrendered import not_rendered
from taintwise.decode.objects.contents import ObjectSet
from taintwise.decode.objects.templates import PodTemplateCache
from taintwise.decode.objects.workloads import DeclaredWorkload
from taintwise.formats.documents import Document, dig
from taintwise.model.findings import Assumption
from taintwise.model.policy import Policy
from taintwise.model.text import join_words


def add_custom_workloads(contents: ObjectSet, documents: list[Document], policy: Policy) -> ObjectSet:
    """Return a copy of `contents` with the workloads that the custom resources in `documents` describe."""
    templates = PodTemplateCache()
    all_pods = []
    helm_values = helm_values_names(documents)
    for document in documents:
        if (document.group, document.kind) != ("", "ConfigMap"):
            all_pods += _pods_of(document, contents, policy, templates)
        elif str(dig(document.data, "metadata", "name")) not in helm_values:
            all_pods += pods_of_config_map(document, templates)
    all_pods = without_duplicates(all_pods, documents, contents)

    # Keep one entry for each document and cause. Going backwards makes the first such entry win.
    unread = {}
    for pods in reversed(all_pods):
        if pods.unread:
            unread[pods.workload.origin, pods.unread.cause] = pods.unread
    return replace(
        contents,
        declared=[*contents.declared, *(DeclaredWorkload(pods.workload) for pods in all_pods if pods.is_readable)],
        assumptions=[*contents.assumptions, *_grouped_assumptions(all_pods)],
        unread=[*contents.unread, *not_rendered(documents), *unread_taints(documents), *reversed(unread.values())],
    )


def _grouped_assumptions(all_pods: list[ResourcePods]) -> list[Assumption]:
    """Return each distinct assumption once, with the names of the workloads that it concerns."""
    refs_by_assumption: dict[Assumption, list[object]] = {}
    for pods in all_pods:
        if pods.assumption:
            refs_by_assumption.setdefault(pods.assumption, []).append(pods.workload.ref)
    return [
        Assumption(assumption.kind, f"{assumption.message} This applies to {join_words(dict.fromkeys(refs))}.")
        for assumption, refs in refs_by_assumption.items()
    ]


def _pods_of(
    document: Document, contents: ObjectSet, policy: Policy, templates: PodTemplateCache
) -> list[ResourcePods]:
    """Return the pods that one custom resource describes.

    The policy takes precedence over the catalog. So a user can correct the catalog, or silence a kind by giving no
    paths.
    """
    entries = [
        PodSpecPath(entry.group, (entry.kind,), entry.paths, runs_as=entry.runs_as)
        for entry in policy.custom_resources
        if (entry.group, entry.kind) == (document.group, document.kind)
    ]
    if not entries and is_installation(document):
        return calico_pods(document, contents, templates)
    if not entries and stands_for_daemon_sets(document, contents):
        return gpu_operator_pods(document, templates)
    entries = entries or known_pod_specs(document.group, document.kind)
    if entries:
        return pods_by_path(document, entries, templates)
    return pods_of_unknown_kind(document, templates) + pods_in_text_fields(document, templates)
