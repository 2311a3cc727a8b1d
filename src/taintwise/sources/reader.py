"""Reads sources: files, and the folders of charts, kustomizations and Terraform modules.

A source's *outcome* is what reading the source gave: its objects, an error, or None if it has no Kubernetes object. A
*boundary* is the set of folders from which files are allowed to be read.
"""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from contextvars import copy_context
from functools import cache, cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

from msgspec import Struct
from msgspec.structs import replace

from taintwise.decode.objects.contents import ObjectSet
from taintwise.decode.objects.templates import PodTemplateCache
from taintwise.formats.boundary import Boundary
from taintwise.formats.documents import Document
from taintwise.formats.files import is_file, read_typed_path, real_path
from taintwise.formats.limits import TOO_DEEP
from taintwise.formats.remembered import remembered
from taintwise.formats.streams import documents_in
from taintwise.model.errors import InputError
from taintwise.model.findings import Assumption, AssumptionKind
from taintwise.model.origins import Location, OriginKind
from taintwise.model.policy import ChartCopy, ClusterPaths
from taintwise.sources.cache.downloads import RemoteChart, module_download
from taintwise.sources.kubernetes_version import VersionFinder, version_in_sources
from taintwise.sources.manifests import decode_documents, gather_templated, leading_text, read_source
from taintwise.sources.scan import Source
from taintwise.terraform import RemoteModule, Settings, module_documents, used_paths

if TYPE_CHECKING:
    from taintwise.sources.cache.store import DownloadCache
    from taintwise.sources.helm.values import SetValue, Values
    from taintwise.sources.releases.renderer import Renderer

_MOST_PROCESSES = 12

Part = tuple[Path, OriginKind]  # a source, by its real path
Outcome = ObjectSet | InputError | None  # None if the source holds no Kubernetes object
Outcomes = dict[Source, Outcome]
Item = TypeVar("Item")
Result = TypeVar("Result")


class RenderOptions(Struct, frozen=True):
    """The values and variables with which charts and Terraform modules are evaluated."""

    values: tuple[str, ...] = ()
    set_values: tuple[str, ...] = ()
    var_files: tuple[str, ...] = ()
    kube_version: str = ""  # the cluster's Kubernetes version, if that is known

    @property
    def has_values(self) -> bool:
        return bool(self.values or self.set_values)

    def relevant_to(self, kind: OriginKind) -> "RenderOptions":
        """Return only the options that affect this kind of source, so that equal reads share a cache entry."""
        if kind is OriginKind.HELM:
            return RenderOptions(self.values, self.set_values, kube_version=self.kube_version)
        return RenderOptions(var_files=self.var_files if kind is OriginKind.TERRAFORM else ())


class SourceReader:
    """Reads sources and caches each outcome, so that clusters with the same source and options share one read.

    The readers of folders are imported on first use.
    """

    def __init__(
        self, templates: PodTemplateCache, store: "DownloadCache | None" = None, may_run_helmfile: bool = False
    ) -> None:
        self._given_store, self.may_run_helmfile = store, may_run_helmfile
        self.chart_copies: Sequence[ChartCopy] = ()  # with paths from the working folder
        self.policy_clusters: Sequence[ClusterPaths] = ()  # in the order of the groups of sources
        self.is_excluded: Callable[[Path], bool] = lambda _: False
        self.boundary = Boundary()  # what the checked files may name; set before the first source is read
        self.deployed_parts: set[Part] = set()  # the sources that releases take in
        self._templates = templates
        self.set_arguments: tuple[str, ...] = ()  # each --set as it was typed
        self._outcomes: dict[tuple[Source, RenderOptions], Outcome] = {}
        # A pipe can be read only once, and several charts may want it.
        self._read_values = cache(read_typed_path)
        self._built: dict[Source, list[Document]] = {}  # of kustomizations
        self._parts: dict[Source, set[Part]] = {}

    def read(self, source: Source, arguments: RenderOptions) -> Outcome:
        """Return a source's outcome. An error is returned and not raised, so that the other sources are still read."""
        key = source, arguments.relevant_to(source.kind)
        if key not in self._outcomes:
            try:
                self._outcomes[key] = self._read(*key)
            except InputError as error:
                self._outcomes[key] = error.with_traceback(None)
            except RecursionError:
                self._outcomes[key] = InputError(TOO_DEEP, source.path)
            except MemoryError:
                pass  # its traceback still holds the memory
        if key not in self._outcomes:
            self._outcomes[key] = InputError(
                "taintwise ran out of memory; use JSON instead of YAML, because JSON needs less memory", source.path
            )
        return self._outcomes[key]

    def read_all(
        self, sources: Sequence[Source], arguments: RenderOptions, find_version: VersionFinder = version_in_sources
    ) -> Outcomes:
        """Read the sources of one cluster, running helm and kustomize in parallel.

        A local copy of a remote chart is skipped, because the copy is checked only through the release that installs
        it.
        """
        copies = {(real_path(copy.path), OriginKind.HELM) for copy in self.chart_copies}
        sources = [source for source in sources if not copies or source.key not in copies]
        charts = [source for source in sources if source.kind is OriginKind.HELM]
        kustomizations = [source for source in sources if source.kind is OriginKind.KUSTOMIZE]
        if charts or kustomizations:
            _ = self.renderer  # create the shared renderer before the threads start
        in_parallel(partial(self.read, arguments=arguments), kustomizations)
        if charts:
            # The other sources come first, since their Nodes and pools tell which version to render the charts for.
            others = [self.read(source, arguments) for source in sources if source.kind is not OriginKind.HELM]
            arguments = replace(arguments, kube_version=find_version(others))
            with suppress(InputError):  # each chart reports it
                self._values(arguments)
            in_parallel(partial(self.read, arguments=arguments), charts)
        return {source: self.read(source, arguments) for source in sources}

    def reread(self, source: Source) -> list[Document]:
        """Return a source's documents again, to find the ConfigMaps and Secrets that an ObjectSet does not keep."""
        from taintwise.sources.rendering.programs import source_documents

        if source.kind is OriginKind.KUSTOMIZE:
            return self._built.get(source, [])
        if source.kind is not OriginKind.FILE or not is_file(source.path):
            return []
        file = Path(source.path)
        if not re.search("ConfigMap|Secret", leading_text(self.boundary.read(file))):
            return []
        return source_documents(file, self.boundary)

    def set_values(self) -> "list[SetValue]":
        """Return the command line's `--set` values, parsed."""
        return self._values(RenderOptions(set_values=self.set_arguments)).assignments

    def is_given_values(self, source: Source) -> bool:
        """Return whether the source is a chart that was rendered with --values or --set."""
        is_chart = source.kind is OriginKind.HELM
        return is_chart and any(earlier == source and options.has_values for earlier, options in self._outcomes)

    @cached_property
    def store(self) -> "DownloadCache":
        """Return the download cache, which is opened on first use."""
        from taintwise.sources.cache.store import DownloadCache

        return self._given_store or DownloadCache()

    @cached_property
    def renderer(self) -> "Renderer":
        """Return the renderer that all sources share, which is created on first use."""
        from taintwise.sources.releases.renderer import Renderer

        return Renderer(self.store, self.chart_copies)

    def failed_pull_notes(self) -> list[Assumption]:
        """Return a note for each repository or module that was read from an old copy because its last pull failed.

        A chart gets no note here, because its release has its own note.
        """
        store: DownloadCache | None = self.__dict__.get("store")  # most runs never open the cache
        notes = []
        for download in store.outdated if store else ():
            if not isinstance(download, RemoteChart):
                message = f"The last `taintwise pull` of {download} failed, so an earlier copy was checked."
                notes.append(Assumption(AssumptionKind.FAILED_PULL, message))
        return sorted(notes)

    def gather(self, documents: Iterable[Document]) -> ObjectSet | None:
        """Decode rendered documents, except those that come from an excluded file."""
        return gather_templated(list(self.included(documents)), self._templates)

    def parts_of(self, source: Source) -> set[Part]:
        """Return the other sources that this source uses, such as bases, subcharts and called modules."""
        if source not in self._parts:
            try:
                self._parts[source] = _parts_of(source, self._terraform_settings, self._boundary_of)
            except InputError:  # `read` reports the same error
                self._parts[source] = set()
        return self._parts[source]

    def checked_as_parts(self) -> set[Path]:
        """Return the real paths that were checked as part of another source or of a release."""
        paths = {path for path, _ in self.deployed_parts.union(*self._parts.values())}
        return paths | {real_path(copy.path) for copy in self.chart_copies}

    def _read(self, source: Source, arguments: RenderOptions) -> ObjectSet | None:
        """Read one source according to its kind. Raise InputError if the source cannot be read."""
        folder = Path(source.path)
        if source.kind is OriginKind.TERRAFORM:
            documents = module_documents(folder, arguments.var_files, self._terraform_settings)
            return ObjectSet(others=documents) if documents else None
        if source.kind is OriginKind.HELM:
            from taintwise.sources.helm.charts import chart_at
            from taintwise.sources.standalone_charts import read_chart

            values = self._values(arguments) if arguments.has_values else None
            return read_chart(
                chart_at(folder, self._boundary_of(source)),
                values,
                arguments.kube_version,
                self.renderer,
                lambda documents: decode_documents(self.included(documents), self._templates),
            )
        if source.kind is OriginKind.KUSTOMIZE:
            from taintwise.sources.releases.rendered import kustomization_objects

            rendering = self.renderer.render_kustomization(folder, self._boundary_of(source))
            self._built[source] = rendering.documents
            return kustomization_objects(rendering, self.gather)
        return read_source(source, self._templates, self.boundary)

    def _boundary_of(self, source: Source) -> Boundary:
        """Return what a chart or a kustomization may read when it is checked by itself."""
        from taintwise.sources.helm.charts import subchart_folders
        from taintwise.sources.kustomize.kustomizations import base_folders
        from taintwise.sources.standalone import standalone_boundary

        used_folders = subchart_folders if source.kind is OriginKind.HELM else base_folders
        return standalone_boundary(Path(source.path), source.is_named, self.boundary, used_folders)

    @property
    def _terraform_settings(self) -> Settings:
        """Return the settings that tell the Terraform reader which files to read and where pulled modules are."""
        return Settings(self.boundary, self.is_excluded, self._pulled_module)

    def _pulled_module(self, module: RemoteModule) -> Path | None:
        """Return the cached folder of a remote Terraform module, or None if it is not needed or not pulled."""
        is_wanted = module.is_needed
        download = module_download(module.package, module.version) if is_wanted else None
        return self.store.find(download, Location()) if download else None

    def _values(self, arguments: RenderOptions) -> "Values":
        """Return the Helm values that --values and --set give."""
        from taintwise.sources.helm.values import SetValue, Values

        layers: list[Document] = []
        for file in arguments.values:
            layers += documents_in(self._read_values(file), file)
        assignments = []
        for text in arguments.set_values:
            assignments += SetValue.all_in(text)
        return Values(layers, assignments)

    def included(self, documents: Iterable[Document]) -> Iterator[Document]:
        """Yield the documents that do not come from an excluded file."""
        return (document for document in documents if not self._is_excluded_file(document.origin.file))

    @remembered
    def _is_excluded_file(self, file: str) -> bool:
        return self.is_excluded(Path(file))


def in_parallel(work: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
    """Call `work` on every item, and return the results in order. Use threads once the work starts to run programs.

    Threads help only while the work waits for a program such as helm. If the cache has every rendering, threads only
    compete for the interpreter, and make the run slower.
    """
    if len(items) < 2:
        return list(map(work, items))
    from taintwise.formats.read_ahead import usable_cores
    from taintwise.processes.running import started_program_count, worker_threads

    results: list[Result] = []
    count_at_start = started_program_count()
    # One program does not show that the cache is empty, because every run asks helm for its version.
    while len(results) < len(items) and started_program_count() <= count_at_start + 1:
        results.append(work(items[len(results)]))
    with worker_threads(min(usable_cores() + 1, _MOST_PROCESSES)) as pool:
        # Each call gets this thread's context, which holds the answers of the `remembered` functions.
        calls = [pool.submit(copy_context().run, work, item) for item in items[len(results) :]]
        return results + [call.result() for call in calls]


def _parts_of(source: Source, settings: Settings, boundary_of: Callable[[Source], Boundary]) -> set[Part]:
    """Return the called modules, included files, subcharts or bases of a source that is a folder."""
    folder = Path(source.path)
    if source.kind is OriginKind.TERRAFORM:
        return {(path, OriginKind.FILE if is_file(path) else source.kind) for path in used_paths(folder, settings)}
    if source.kind is OriginKind.HELM:
        from taintwise.sources.helm.charts import local_dependencies

        return {(real_path(chart), source.kind) for chart in local_dependencies(folder, boundary_of(source))}
    from taintwise.sources.kustomize.kustomizations import Kustomization, parts_of

    return parts_of(Kustomization.at(folder, boundary_of(source)))
