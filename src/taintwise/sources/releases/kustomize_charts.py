"""Reads each entry of a kustomization's `helmCharts`, and each HelmChartInflationGenerator, as a Helm release.

kustomize would pull the chart and run helm itself. taintwise renders the chart in its own sandbox instead, and hands
the objects to kustomize as resources.
"""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from taintwise.decode.pools.fields import Field
from taintwise.formats.documents import Document, dig
from taintwise.formats.files import is_file, is_folder, real_path
from taintwise.model.errors import InputError
from taintwise.model.workloads import ObjectRef
from taintwise.sources.cache.downloads import RemoteChart
from taintwise.sources.helm.template import HelmOptions, hook_events
from taintwise.sources.helm.values import Values, values_file, with_value
from taintwise.sources.kustomize.kustomizations import (
    RESOURCE_FIELDS,
    Kustomization,
    field_of,
    is_chart_generator,
    kustomizations_under,
    spelling_in,
)
from taintwise.sources.obstacles import Obstacle, ObstacleError
from taintwise.sources.releases.release import AbsentChart, ChartSource, Helm, LocalChart, Release

# kustomize 5.8 puts this annotation on a chart's objects, and then leaves their namespace as helm wrote it.
_HELM_GENERATED = ("metadata", "annotations", "internal.config.kubernetes.io/helm-generated")
_GENERATED_NAME = "release-name"  # what `helm template --generate-name` calls a release
_ANY_PRERELEASE = ">0.0.0-0"  # what `helm pull --devel` asks for


def kustomizations_with_charts(top: Kustomization) -> Iterator[tuple[Kustomization, list[str]]]:
    """Yield each kustomization that has `helmCharts`, with the namespaces that its charts inherit.

    A base that two overlays use may inherit two namespaces. An empty string stands for no namespace.
    """
    with_charts = [kustomization for kustomization in kustomizations_under(top) if kustomization.helm_charts()]
    if not with_charts:
        return
    namespaces: dict[Path, list[str]] = {}
    pending = [(top, "")]
    while pending:
        kustomization, inherited = pending.pop()
        namespace = str(kustomization.get("namespace") or inherited)
        known = namespaces.setdefault(real_path(kustomization.folder), [])
        if namespace in known:
            continue
        known.append(namespace)
        for reference in kustomization.references(*RESOURCE_FIELDS):
            if reference.boundary.is_folder(reference.path) and (inner := kustomization.inner(reference)):
                pending.append((inner, namespace))
    for kustomization in with_charts:
        yield kustomization, namespaces.get(real_path(kustomization.folder), [""])


def chart_releases(kustomization: Kustomization, inherited_namespace: str) -> Iterator[Release]:
    """Yield a release for each entry of `helmCharts`. The content of a faulty entry is its error."""
    for entry in kustomization.helm_charts():
        # kustomize passes its own namespace to the entries of `helmCharts`, but not to a generator.
        fallback = "" if is_chart_generator(entry) else inherited_namespace
        namespace = _text(entry, "namespace") or fallback or "default"
        ref = ObjectRef("HelmChart", namespace, _text(entry, "releaseName") or _text(entry, "name") or "unnamed")
        content: Helm | InputError
        try:
            content = _helm(kustomization, entry, namespace)
        except InputError as error:
            content = error
        skips_hooks = field_of(entry.data, "skipHooks") is True
        yield Release(ref, entry.place(), content, is_applied=_is_not_hook if skips_hooks else None)


def marked_as_generated(document: Document) -> Document:
    """Return a chart's object with the annotation that kustomize gives to the charts that it renders itself."""
    return Document.of_data(with_value(document.data, _HELM_GENERATED, "true"), document.origin)


def _is_not_hook(document: Document) -> bool:
    return not hook_events(document)


def _text(entry: Document, field: str) -> str:
    return str(field_of(entry.data, field) or "")


def _helm(kustomization: Kustomization, entry: Document, namespace: str) -> Helm:
    """Return the chart, the values and the options of one chart's entry."""
    if not _text(entry, "name"):
        raise entry.error("the entry names no chart")
    release_name = _text(entry, "releaseName") or _text(entry, "nameTemplate") or _GENERATED_NAME
    api_versions = field_of(entry.data, "apiVersions")
    options = HelmOptions(
        name=release_name,
        namespace=namespace,
        has_tests=field_of(entry.data, "skipTests") is not True,
        kube_version=_text(entry, "kubeVersion"),
        api_versions=tuple(map(str, api_versions)) if isinstance(api_versions, list) else (),
    )
    in_file = _values_in_files(kustomization, entry, "valuesFile")
    additional = _values_in_files(kustomization, entry, "additionalValuesFiles")
    inline = Field.at(entry, spelling_in(entry.data, "valuesInline")).as_document()
    merge_mode = _text(entry, "valuesMerge") or "override"
    if merge_mode not in ("override", "merge", "replace"):
        raise entry.error("valuesMerge must be override, merge or replace")

    chart_values_files: list[str | Document] = []
    if not inline.data:
        layers = in_file
    elif merge_mode == "replace":
        layers = [inline]
    elif merge_mode == "override":
        layers = _merged_by_kustomize(in_file[:1], inline)
    elif in_file:
        layers = _merged_by_kustomize([inline], in_file[0])
    else:
        # Without a valuesFile, the chart's own values.yaml takes its place, and so wins over the inline values.
        layers, chart_values_files = [], [inline, "values.yaml"]
    values = Values([*layers, *additional])
    return Helm(
        chart=_chart(kustomization, entry),
        values=values,
        options=options,
        values_place=(values.layers[-1] if values.layers else entry).place(),
        chart_values_files=chart_values_files,
        may_lack_files=True,
        obstacle=ObstacleError(Obstacle.UNKNOWN_VALUE, "the nameTemplate") if "{{" in release_name else None,
        sets_missing_namespace=False,
    )


def _chart(kustomization: Kustomization, entry: Document) -> ChartSource:
    """Return an entry's chart. A chart that is on disk wins over the entry's `repo`."""
    name, version, folder = _text(entry, "name"), _text(entry, "version"), kustomization.chart_folder(entry)
    is_inside = kustomization.boundary.holds(folder)
    if is_inside and is_folder(folder):
        return LocalChart(folder, None, kustomization.boundary)
    if repository := _text(entry, "repo"):
        if not version and field_of(entry.data, "devel") is True:
            version = _ANY_PRERELEASE
        return RemoteChart(repository, name, version)
    return AbsentChart(name, ObstacleError(Obstacle.PATH_MISSING if is_inside else Obstacle.OUTSIDE, str(folder)))


def _values_in_files(kustomization: Kustomization, entry: Document, field: str) -> list[Document]:
    """Return the documents of the values files that one field of a chart's entry names."""
    documents = []
    for reference in kustomization.values_references(entry, field):
        if not is_file(reference.boundary.require(reference.path)):
            raise ObstacleError(Obstacle.PATH_MISSING, str(reference.path))
        for document in values_file(reference.path, reference.boundary):
            if reference.remote:  # the user cannot edit the cache, so a finding points at the address
                at = reference.location
                document = Document.of_data(
                    document.data, replace(document.origin, file=at.file, line=at.line, locator=None)
                )
            documents.append(document)
    return documents


def _merged_by_kustomize(weaker: list[Document], stronger: Document) -> list[Document]:
    """Return layers that give helm what kustomize's own merge of the values would give.

    The merge differs from helm's in one way: a null in the stronger layer removes the key before helm runs. So the
    chart's default comes back, where helm itself would remove the default too.
    """
    layers = []
    for layer in (*weaker, stronger):
        layers.append(layer.with_data(_without_keys_set_to_null(layer.data, stronger.data)))
    return layers


def _without_keys_set_to_null(values: Any, stronger: Any) -> Any:
    """Return a copy of `values` without the keys that are null in `stronger`, at any level."""
    if not isinstance(values, dict) or not isinstance(stronger, dict):
        return values
    kept = {}
    for key, value in values.items():
        if key not in stronger or stronger[key] is not None:
            kept[key] = _without_keys_set_to_null(value, dig(stronger, key))
    return kept
