"""Renders a Release into the objects that it installs, in the same way for every deployment tool."""

import dataclasses
import posixpath
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from msgspec.structs import replace

from taintwise.formats.boundary import Boundary
from taintwise.formats.documents import Document
from taintwise.formats.files import is_folder, real_path
from taintwise.formats.streams import documents_in
from taintwise.model.cluster import SourceError
from taintwise.model.errors import InputError
from taintwise.model.findings import Assumption, AssumptionKind
from taintwise.model.origins import FieldPath, FieldRef, Origin, OriginKind
from taintwise.model.policy import ChartCopy
from taintwise.model.releases import UnrenderedSelector, UnrenderedTaints, UnusedValue
from taintwise.model.text import join_words
from taintwise.model.unread import Unread
from taintwise.model.workloads import ObjectRef
from taintwise.sources.cache.downloads import RemoteChart
from taintwise.sources.cache.store import DownloadCache
from taintwise.sources.helm.chart_files import BuiltChart, MissingDependency
from taintwise.sources.helm.charts import Chart
from taintwise.sources.helm.installed_chart import InstalledChart
from taintwise.sources.helm.misshapen_values import misshapen_tolerations
from taintwise.sources.helm.template import HelmError, HelmOptions
from taintwise.sources.helm.unrendered_values import lists_outside_subcharts, taint_lists
from taintwise.sources.helm.value_lists import (
    WrittenList,
    is_under,
    node_selectors,
    toleration_lists,
    unused_values,
    with_umbrella_values,
)
from taintwise.sources.helm.values import SetValue, Values, values_file
from taintwise.sources.kustomize.build import ChartObjects, build_kustomization, check_buildable
from taintwise.sources.kustomize.kustomizations import Kustomization, kustomization_file, parts_of
from taintwise.sources.kustomize.unmatched_patches import unmatched_patches
from taintwise.sources.obstacles import Obstacle, ObstacleError, with_default_location
from taintwise.sources.releases.charts import ChartFinder
from taintwise.sources.releases.kustomize_charts import chart_releases, kustomizations_with_charts, marked_as_generated
from taintwise.sources.releases.objects import relocate_if_pulled, with_default_namespace, with_manifest_origin
from taintwise.sources.releases.release import UNKNOWN, ChartSource, Helm, Kustomize, LocalChart, Manifests, Release
from taintwise.sources.rendering.programs import Programs

Part = tuple[Path, OriginKind]
_FLUX_GROUP = "kustomize.toolkit.fluxcd.io"


@dataclass(eq=False)
class Rendering:
    """The result of rendering one release: its objects or an error, and what was learned about its values."""

    release: Release
    documents: list[Document] = field(default_factory=list)
    error: InputError | None = None
    left_out: list[Unread] = field(default_factory=list)  # the dependencies and remote bases that are missing
    unused: list[UnusedValue] = field(default_factory=list)
    unrendered: list[WrittenList] = field(
        default_factory=list
    )  # tolerations in the values of a chart that was not rendered
    unrendered_selectors: list[UnrenderedSelector] = field(default_factory=list)
    unrendered_taints: list[UnrenderedTaints] = field(default_factory=list)
    mistakes: list[SourceError] = field(default_factory=list)  # patches and values whose tolerations reach no pod
    assumptions: list[Assumption] = field(default_factory=list)
    chart_values: list[Document] = field(default_factory=list)  # values.yaml, if the chart is the user's own
    charts: list[Path] = field(default_factory=list)
    uses_set_values: bool = False  # it rendered only with the command line's --set
    helm_charts: list["Rendering"] = field(default_factory=list)  # the entries of a kustomization's `helmCharts`


class Renderer:
    """Renders releases with helm and kustomize. Threads may share an instance."""

    def __init__(self, store: DownloadCache, copies: Sequence[ChartCopy]) -> None:
        self.programs, self._charts = Programs(store), ChartFinder(store, copies)

    def parts_of(self, release: Release) -> set[Part]:
        """Return the files and folders that are checked only through this release."""
        content = release.content
        parts = set(map(_part, release.files))
        if isinstance(content, Kustomize):
            parts.add((real_path(content.top.folder), OriginKind.KUSTOMIZE))
            parts |= parts_of(content.top)
        elif isinstance(content, Helm):
            chart = content.chart
            folder = chart.path if isinstance(chart, LocalChart) else self._charts.copy_of(chart)
            if folder:
                parts.add((real_path(folder), OriginKind.HELM))
        return parts

    def render_or_retry(self, release: Release, kube_version: str, set_values: Sequence[SetValue]) -> Rendering:
        """Render a release. If its chart fails, try again with the `--set` values from the command line.

        For example, a chart may need `lookup`, and so a live cluster, unless a certain value is set.
        """
        rendering, content = self.render(release, kube_version), release.content
        if not (rendering.error and set_values and isinstance(content, Helm)):
            return rendering
        values = Values(content.values.layers, [*content.values.assignments, *set_values])
        retried = self.render(dataclasses.replace(release, content=replace(content, values=values)), kube_version)
        if retried.error:
            return rendering
        retried.uses_set_values = True
        message = f"{release.ref} does not render with its own values, so it was checked with --set."
        retried.assumptions.append(Assumption(AssumptionKind.UNKNOWN_VALUE, message))
        return retried

    def render(self, release: Release, kube_version: str = "", standalone: Chart | None = None) -> Rendering:
        """Render a release for a cluster. `kube_version` is the cluster's Kubernetes version, if that is known.

        A failure is not raised, but stored in the result's `error`. `standalone` is the chart, if no release installs
        it.
        """
        rendering, content = Rendering(release), release.content
        try:
            if isinstance(content, Helm):
                documents = self._helm(content, rendering, kube_version, standalone)
                namespace = content.options.namespace if content.sets_missing_namespace else ""
                rendering.documents = with_default_namespace(documents, namespace)
            elif isinstance(content, Kustomize):
                documents = self._kustomize(content, rendering, kube_version)
                rendering.documents = with_default_namespace(documents, content.namespace)
            elif isinstance(content, Manifests):
                rendering.documents = with_default_namespace(content.documents, content.namespace)
            else:
                raise content
        except InputError as error:
            rendering.error = error.with_traceback(None)
            if isinstance(content, Helm):
                rendering.unrendered = toleration_lists(content.values)
                rendering.unrendered_selectors = node_selectors(content.values)
                rendering.unrendered_taints = taint_lists(content.values)
                rendering.mistakes = [
                    SourceError(release.ref, fault) for fault in misshapen_tolerations(content.values)
                ]
        except OSError as error:
            rendering.error = InputError(str(error))
        if release.is_applied:
            rendering.documents = list(filter(release.is_applied, rendering.documents))
        rendering.documents = [
            relocate_if_pulled(document, release, self.programs.store) for document in rendering.documents
        ]
        return rendering

    def render_chart(self, chart: Chart, values: Values, kube_version: str = "") -> Rendering:
        """Render a chart that no release installs, including the chart's tests."""
        options = HelmOptions(name=chart.release, has_tests=True)
        content = Helm(chart=LocalChart(chart.folder, None), values=values, options=options, values_place=None)
        place = FieldRef(Origin(OriginKind.FILE, chart.file, 1))
        return self.render(Release(ObjectRef("Chart", "", chart.name), place, content), kube_version, standalone=chart)

    def render_kustomization(self, folder: Path, boundary: Boundary) -> Rendering:
        """Build a kustomization that no release installs. Raise InputError if that fails."""
        top = Kustomization.at(folder, boundary)
        assert top is not None
        place = FieldRef(Origin(OriginKind.FILE, str(top.file), 1))
        rendering = Rendering(Release(ObjectRef("Kustomization", "", str(folder)), place, Manifests(())))
        if top.document and top.document.group == _FLUX_GROUP:  # a Flux object in a file named kustomization.yaml
            rendering.documents = list(documents_in(boundary.read(top.file), str(top.file)))
            return rendering
        try:
            if top.get("kind") == "Component":
                raise ObstacleError(Obstacle.COMPONENT)
            rendering.documents = self._build(top, rendering, kube_version="", may_load_any=False)
        except InputError as error:
            raise with_default_location(error, rendering.release.location) from None
        return rendering

    def _helm(self, content: Helm, rendering: Rendering, kube_version: str, standalone: Chart | None) -> list[Document]:
        """Return a Helm release's objects, and record its missing dependencies and unused values in `rendering`."""
        release = rendering.release
        try:
            if standalone:
                built = self._charts.built_standalone(standalone)
            else:
                built = self._charts.built(content.chart, release.location)
        except InputError as error:
            raise content.obstacle or error from None
        rendering.charts = list(built.folders)
        rendering.chart_values = list(built.chart.values) if built.is_editable else []
        rendering.assumptions += self._version_notes(content.chart, built)
        if content.obstacle:
            raise content.obstacle
        in_chart = _files_in_chart(built, content)
        built = built.without_values_file if in_chart and content.files_replace_defaults else built
        values = Values([*in_chart, *content.values.layers], content.values.assignments)
        # A version that the release itself states is what Argo CD or helmfile passes to helm.
        kube_version = content.options.kube_version or kube_version
        options = replace(content.options, may_lack_secrets=bool(release.unknown), kube_version=kube_version)
        installed = InstalledChart(self.programs, built, values, options, content.values_place, content.post_renderers)
        missing = [
            dependency if built.is_editable else replace(dependency, location=release.location)
            for dependency in built.missing(values.merged)
        ]
        try:
            documents = installed.documents()
        except HelmError as error:
            raise _true_cause(error, missing, release, values) from None
        missing_keys = [dependency.key for dependency in missing]
        name = str(release.ref)
        rendering.left_out = [
            dependency.obstacle.unread(dependency.location, dependency.title, name) for dependency in missing
        ]
        if missing:
            _record_subchart_values(rendering, with_umbrella_values(built, values), missing_keys)
        if release.unknown:
            rendering.unused = list(lists_outside_subcharts(built, values))
        else:
            rendering.unused = list(unused_values(installed, documents, missing_keys))
        wanted = "" if isinstance(content.chart, LocalChart) else content.chart.version.removeprefix("v")
        if self._charts.copy_of(content.chart) and _is_other_version(wanted, built.chart.version):
            message = f"The policy's copy of {built.chart.name} is version {built.chart.version}, not {wanted}."
            rendering.assumptions.append(Assumption(AssumptionKind.CHART_VERSION, message))
        return documents

    def _version_notes(self, source: ChartSource, built: BuiltChart) -> list[Assumption]:
        """Return a note for the chart, and for each dependency, that says which version its version range gave."""
        versions = list(built.remote_dependencies)
        if isinstance(source, RemoteChart):
            versions.insert(0, (source, built.chart.version))
        notes = []
        for remote, version in versions:
            if remote.is_pinned:
                continue
            message = f"The chart {remote} resolved to version {version}."
            if remote in self.programs.store.outdated:
                message += " The last `taintwise pull` of this chart failed, so a newer version may exist."
            notes.append(Assumption(AssumptionKind.CHART_VERSION, message))
        return notes

    def _kustomize(self, content: Kustomize, rendering: Rendering, kube_version: str) -> list[Document]:
        """Build a kustomization, and apply Flux's variable substitution if the release has any."""
        documents = self._build(content.top, rendering, kube_version, may_load_any=True)
        if rendering.helm_charts and rendering.release.ref.group == _FLUX_GROUP:
            message = (
                f"{rendering.release.ref} is checked with its helmCharts, although Flux does not enable helmCharts."
            )
            rendering.assumptions.append(Assumption(AssumptionKind.NOT_MODELLED, message))
        if content.post_build:
            documents = [content.post_build(document) for document in documents]
        if kustomization_file(content.top.folder):
            return documents
        return [with_manifest_origin(document) for document in documents]

    def _build(self, top: Kustomization, rendering: Rendering, kube_version: str, may_load_any: bool) -> list[Document]:
        """Return a kustomization's objects, and record its charts and its missing remote bases in `rendering`.

        With `may_load_any`, the kustomization is allowed to load files from outside its own folder, as under Flux.
        """
        top = replace(top, store=self.programs.store)
        not_pulled = check_buildable(self.programs, top)
        charts = ChartObjects()
        for kustomization, namespaces in kustomizations_with_charts(top):
            objects = charts.by_folder[real_path(kustomization.folder)] = []
            for release in chart_releases(kustomization, namespaces[0]):
                chart = self.render(release, kube_version)
                rendering.helm_charts.append(chart)
                rendering.charts += chart.charts
                charts.first_error = charts.first_error or chart.error
                # A chart is rendered once. If overlays give it several namespaces, kustomize has to set each one.
                objects += map(marked_as_generated, chart.documents) if len(namespaces) == 1 else chart.documents
        documents = build_kustomization(self.programs, top, charts, not_pulled, may_load_any)
        rendering.left_out = [Obstacle.REMOTE_NOT_PULLED.unread(reference.location) for reference in not_pulled]
        is_chart_incomplete = any(
            chart.error or chart.left_out or chart.release.unknown for chart in rendering.helm_charts
        )
        if not (not_pulled or is_chart_incomplete):
            rendering.mistakes += unmatched_patches(self.programs, top, charts, may_load_any)
        return documents


def _record_subchart_values(rendering: Rendering, values: Values, missing_keys: Sequence[FieldPath]) -> None:
    """Store in `rendering` the tolerations, node selectors and taints that go to the subcharts that are missing."""
    rendering.unrendered = [
        written for written in toleration_lists(values) if is_under(written.place.path, missing_keys)
    ]
    rendering.unrendered_selectors = [
        selector for selector in node_selectors(values) if is_under(selector.place.path, missing_keys)
    ]
    for error in misshapen_tolerations(values):
        if is_under(error.place.path, missing_keys):
            rendering.mistakes.append(SourceError(rendering.release.ref, error))
    rendering.unrendered_taints = [
        written for written in taint_lists(values) if is_under(written.place.path, missing_keys)
    ]


def _part(path: Path) -> Part:
    """Return the key of the source at a path: the real path, and KUSTOMIZE for a folder or FILE for a file."""
    return real_path(path), OriginKind.KUSTOMIZE if is_folder(path) else OriginKind.FILE


def _is_other_version(wanted: str, found: str) -> bool:
    """Return whether `wanted` is an exact version, and differs from the version that was found."""
    return bool(re.fullmatch(r"\d+\.\d+\.\d+\S*", wanted)) and wanted != found.removeprefix("v")


def _true_cause(error: HelmError, missing: list[MissingDependency], release: Release, values: Values) -> InputError:
    """Return the likely cause of a helm failure: a missing dependency, an unknown value, or else helm's own error."""
    if missing:  # its templates or its default values may be what is lacking
        return ObstacleError(
            missing[0].obstacle, join_words(dependency.title for dependency in missing), missing[0].location
        )
    if not error.is_broken and (release.unknown or UNKNOWN in str(values.merged)):
        return ObstacleError(
            Obstacle.UNKNOWN_VALUE, f"without {join_words(release.unknown) or 'that value'}, {error.cause}"
        )
    return error


def _files_in_chart(built: BuiltChart, content: Helm) -> list[Document]:
    """Read the values files that a release names inside its chart.

    For a chart in git, Flux gives these paths from the top of the repository.
    """
    chart, documents = content.chart, []
    for name in content.chart_values_files:
        if isinstance(name, Document):
            documents.append(name)
            continue
        if isinstance(chart, LocalChart) and chart.repository and chart.repository.root_for(name):
            documents += values_file(chart.repository.at(name), chart.repository.boundary)
        elif (text := built.contents.get(posixpath.normpath(name))) is not None:
            documents += [Document.of_data(layer.data) for layer in documents_in(text, name)]  # no origin
        elif not content.may_lack_files:
            raise ObstacleError(Obstacle.PATH_MISSING, f"{name}, in the chart")
    return documents
