"""Reads an Argo CD Application."""

import json
import os
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from taintwise.decode.pools.fields import Field
from taintwise.formats.boundary import has_wildcard
from taintwise.formats.documents import Document, dig
from taintwise.formats.embedded_yaml import parse_embedded_yaml
from taintwise.formats.files import CHART_FILE, is_file, is_folder, real_path
from taintwise.formats.streams import documents_in
from taintwise.formats.yaml_scalars import plain_scalar
from taintwise.model.errors import InputError
from taintwise.model.findings import Assumption, AssumptionKind
from taintwise.sources.cache.downloads import GitRevision, RemoteChart
from taintwise.sources.helm.template import HelmOptions
from taintwise.sources.helm.values import SetValue, Values, merge, with_value
from taintwise.sources.kustomize.kustomizations import Kustomization, kustomization_file
from taintwise.sources.obstacles import Obstacle, ObstacleError
from taintwise.sources.releases.argo.cluster_generator import IN_CLUSTER_NAME, IN_CLUSTER_SERVER
from taintwise.sources.releases.argo.globs import glob_matches, paths_matching
from taintwise.sources.releases.context import Context, chart_from_url
from taintwise.sources.releases.git_sources import argo_revision
from taintwise.sources.releases.release import (
    AbsentChart,
    ChartSource,
    Helm,
    Kustomize,
    LocalChart,
    Manifests,
    Release,
    non_empty_fields,
    ref_of,
)
from taintwise.sources.repository import Repository

_IN_CLUSTER = (IN_CLUSTER_NAME, IN_CLUSTER_SERVER)
_HOOK_ANNOTATION = "argocd.argoproj.io/hook"
_HOOKS_THAT_RUN = frozenset({"PreSync", "Sync", "PostSync", "SyncFail", "PreDelete", "PostDelete"})
# The helm-secrets plugin decrypts a values file that is named as `secrets://FILE` or `secrets+age-import://KEY?FILE`.
_ENCRYPTED_FILE = re.compile(r"secrets(?:\+[\w-]+)?://(?:.*\?)?(.*)")
_VARIABLE = re.compile(r"\$(?:\{(\w+)\}|(\w+)|(\$))")
# The words in the name of a plugin that only runs `kustomize build`, such as `kustomize-build-with-helm-v1.0`.
_KUSTOMIZE_PLUGIN_WORDS = frozenset({"kustomize", "build", "with", "enable", "enabled", "helm", "plugin", "cmp", "v"})


class _RepositoryFile(NamedTuple):
    """A file, and the repository through which the file must be read."""

    repository: Repository
    path: Path


class _ValuesEntry(NamedTuple):
    """One entry of `valueFiles`, such as `values-*.yaml`, with the files that the entry names."""

    name: str
    files: list[_RepositoryFile]
    is_in_remote_chart: bool = False  # if true, `files` is empty, because the chart is not at hand yet


def read_application(document: Document, context: Context) -> Iterator[Release]:
    """Yield one release for each source of an Application."""
    spec = Field.at(document, "spec").as_document()
    sources = Field.at(spec, "sources").item_documents() or [Field.at(spec, "source").as_document()]
    if sources[0].data is None and dig(spec.data, "sourceHydrator"):
        sources = [Field.at(spec, "sourceHydrator", "drySource").as_document()]
    cluster = Field.at(spec, "destination", "name").raw_text() or Field.at(spec, "destination", "server").raw_text()
    for source in sources:
        if _only_provides_values(source):
            continue
        reader = _SourceReader(document, _without_empty_options(source), sources, context)
        try:
            content: Helm | Kustomize | Manifests | InputError = reader.content()
        except InputError as error:
            content = error
        destination = "" if cluster.rstrip("/") in _IN_CLUSTER else cluster
        yield Release(
            ref_of(document),
            document.place(),
            content,
            reader.files,
            unknown=reader.unknown,
            destination=destination,
            is_applied=_is_applied,
            replaces_earlier=len(sources) > 1,
        )


def _is_applied(document: Document) -> bool:
    """Return whether Argo CD applies an object. It does not if the object's only hook type is `Skip`."""
    annotation = str(dig(document.data, "metadata", "annotations", _HOOK_ANNOTATION) or "")
    hooks = {hook.strip() for hook in annotation.split(",")}
    return "Skip" not in hooks or not hooks.isdisjoint(_HOOKS_THAT_RUN)


def _without_empty_options(source: Document) -> Document:
    """Drop a `helm`, `kustomize` or `directory` that sets nothing, such as `directory: {recurse: false}`.

    Argo CD does the same, and then chooses the tool by the files in the folder.
    """
    data = source.data
    for tool in ("helm", "kustomize", "directory"):
        if dig(data, tool) is not None and _sets_nothing(data[tool]):
            data = with_value(data, (tool,), None)
    return source if data is source.data else Document.of_data(data, source.origin)


def _sets_nothing(value: object) -> bool:
    """Return whether a value is empty or false, or is a mapping of only such values."""
    return all(map(_sets_nothing, value.values())) if isinstance(value, dict) and value else not value


def _only_provides_values(source: Document) -> bool:
    """Return whether a source installs nothing, and exists so that other sources can take values files from it."""
    if not Field.at(source, "ref").raw_text():
        return False
    return not (Field.at(source, "path").raw_text() or Field.at(source, "chart").raw_text())


@dataclass
class _SourceReader:
    """Reads one source of an Application. `siblings` are all its sources, and `files` collects the files read."""

    application: Document
    source: Document
    siblings: list[Document]
    context: Context
    files: list[Path] = field(default_factory=list)
    unknown: list[str] = field(default_factory=list)  # the values files that are encrypted

    @property
    def namespace(self) -> str:
        """Return the Application's destination namespace, or an empty string if it has none."""
        return Field.at(self.application, "spec", "destination", "namespace").raw_text()

    def content(self) -> Helm | Kustomize | Manifests:
        """Decide, as Argo CD does, whether the source is a chart, a kustomization or a folder of manifests.

        Raise ObstacleError if the source cannot be rendered, for example because it needs a plugin.
        """
        source = self.source
        url, path, version = (Field.at(source, key).raw_text() for key in ("repoURL", "path", "targetRevision"))
        if not url:
            raise source.error("the source has no repoURL")
        if dig(source.data, "plugin") is not None:
            return self._with_plugin(path)
        if name := Field.at(source, "chart").raw_text():
            return self._helm(RemoteChart(url if "://" in url else f"oci://{url}", name, version))
        if url.startswith("oci://"):
            return self._helm(chart_from_url(url, version))
        at = source.origin.locate()
        if dig(source.data, "helm") is not None:
            return self._helm(self.context.chart_in_git(_revision(source), path, at))
        try:
            repository = self.context.checkout(_revision(source), path, at)
        except ObstacleError as error:
            if dig(source.data, "kustomize") or dig(source.data, "directory"):
                raise
            return self._helm(AbsentChart(Path(path).name, error))
        return self._in_folder(repository.at(path), repository)

    def _with_plugin(self, path: str) -> Kustomize:
        """Return the kustomization of a source whose plugin, by its name, only runs `kustomize build`.

        Raise ObstacleError for any other plugin. No plugin is ever run.
        """
        name = Field.at(self.source, "plugin", "name").raw_text()
        words = set(re.findall("[a-z]+", name.lower()))
        has_settings = dig(self.source.data, "plugin", "env") or dig(self.source.data, "plugin", "parameters")
        if "kustomize" in words and words <= _KUSTOMIZE_PLUGIN_WORDS and not has_settings:
            repository = self.context.checkout(_revision(self.source), path, self.source.origin.locate())
            folder = repository.at(path)
            top = Kustomization.at(folder, repository.boundary)
            # Beside a Chart.yaml, such a plugin runs `helm template` first, to write a file for the kustomization.
            if top and not is_file(folder / CHART_FILE):
                message = f"The Argo CD plugin {name} is assumed to run only `kustomize build --enable-helm`."
                self.context.assumptions.append(Assumption(AssumptionKind.NOT_MODELLED, message))
                return Kustomize(top=top, repository=repository, namespace=self.namespace)
        with suppress(InputError):
            # The plugin's input files are not manifests, so they must not be checked as written.
            folder = self.context.repository.at(path)
            if Path(path).parts:
                self.files.append(folder)
        raise ObstacleError(Obstacle.PLUGIN, f"the Argo CD plugin {name}".strip())

    def _in_folder(self, folder: Path, repository: Repository) -> Helm | Kustomize | Manifests:
        """Return the content of a source by the files in its folder, such as Chart.yaml or kustomization.yaml."""
        # In a folder that has both, Argo CD builds the kustomization.
        is_chart = is_file(folder / CHART_FILE) and not kustomization_file(folder)
        if is_chart and dig(self.source.data, "directory") is None:
            return self._helm(LocalChart(folder, repository))
        self._apply_override_files(folder, repository)
        if (top := Kustomization.at(folder, repository.boundary)) and not dig(self.source.data, "directory"):
            fields = _kustomize_fields(Field.at(self.source, "kustomize").as_document(), folder)
            return Kustomize(top=top.with_fields(fields), repository=repository, namespace=self.namespace)
        return Manifests(list(self._directory(folder, repository)), self.namespace)

    def _apply_override_files(self, folder: Path, repository: Repository) -> None:
        """Merge the `.argocd-source*.yaml` files into the source. Argo CD's image updater writes such files."""
        for name in (".argocd-source.yaml", f".argocd-source-{ref_of(self.application).name}.yaml"):
            if not os.path.lexists(folder / name):
                continue
            for document in repository.documents(repository.existing(folder, name)):
                overrides = Field.of(document).raw_mapping()
                self.source = Document.of_data(merge(self.source.data, overrides), self.source.origin)

    def _directory(self, folder: Path, repository: Repository) -> Iterator[Document]:
        """Yield the objects in a folder of plain manifests, following `recurse`, `include` and `exclude`."""
        options = Field.at(self.source, "directory").as_document()
        include = Field.at(options, "include").raw_text()
        exclude = Field.at(options, "exclude").raw_text()
        for file in repository.boundary.glob(folder, "**/*" if dig(options.data, "recurse") else "*"):
            name = file.relative_to(folder).as_posix()
            is_chosen = (not include or glob_matches(include, name)) and not (exclude and glob_matches(exclude, name))
            if (
                not is_chosen
                or file.suffix not in (".yaml", ".yml", ".json", ".jsonnet")
                or repository.boundary.is_folder(file)
            ):
                continue
            if file.suffix == ".jsonnet":
                raise ObstacleError(Obstacle.PLUGIN, f"{file} is Jsonnet")
            buffer = repository.boundary.read(repository.existing(folder, name))
            self.files.append(file)
            if buffer.find(b"+argocd:skip-file-rendering") < 0:
                yield from (
                    document for document in documents_in(buffer, str(file)) if document.kind and document.api_version
                )

    def _helm(self, chart: ChartSource) -> Helm:
        """Return the chart, values and options of a Helm source.

        The error of an unreadable values file is not raised. It is stored in `Helm.obstacle`, so that the other values
        are still checked.
        """
        if isinstance(chart, LocalChart) and chart.repository:
            self._apply_override_files(chart.path, chart.repository)
        helm = Field.at(self.source, "helm").as_document()
        layers: list[Document] = []
        in_chart: list[str | Document] = []
        assignments: list[SetValue] = []
        obstacle = None
        try:
            for entry in self._values_files(helm, chart):
                for file in entry.files:
                    layers += file.repository.documents(file.path)
                if entry.is_in_remote_chart:
                    # The file is read later, with the chart. The earlier layers must stay before the file.
                    in_chart += [*layers, entry.name]
                    layers = []
            assignments = list(self._assignments(helm, chart))
        except InputError as error:
            obstacle = error
        inline = "valuesObject" if dig(helm.data, "valuesObject") is not None else "values"
        if isinstance(text := dig(helm.data, inline), str):
            layers += parse_embedded_yaml(helm.place(inline), text)
        else:
            layers.append(Field.at(helm, inline).as_document())
        options = HelmOptions(
            name=Field.at(helm, "releaseName").raw_text() or ref_of(self.application).name,
            namespace=Field.at(helm, "namespace").raw_text() or self.namespace or "default",
            kube_version=Field.at(helm, "kubeVersion").raw_text(),
            api_versions=tuple(Field.at(helm, "apiVersions").raw_texts()),
        )
        return Helm(
            chart=chart,
            values=Values(layers, assignments),
            options=options,
            values_place=helm.place(inline) if dig(helm.data, inline) else self.source.place(),
            chart_values_files=in_chart,
            may_lack_files=dig(helm.data, "ignoreMissingValueFiles") is True,
            obstacle=obstacle,
        )

    def _values_files(self, helm: Document, chart: ChartSource) -> Iterator[_ValuesEntry]:
        """Yield each entry of `valueFiles` with the files that the entry adds.

        As in Argo CD, a file is used only once, and a pattern leaves out the files that another entry names.
        """
        entries: list[_ValuesEntry] = []
        for name in dict.fromkeys(Field.at(helm, "valueFiles").raw_texts()):
            if encrypted := _ENCRYPTED_FILE.fullmatch(name):
                self.unknown.append(f"the encrypted values file {encrypted[1]}")
            elif isinstance(chart, LocalChart) or name.startswith("$") or "://" in name:
                try:
                    entries.append(_ValuesEntry(name, self._files_at(name, chart, helm)))
                except InputError:
                    yield from entries  # the earlier files' tolerations are still checked
                    raise
            else:
                entries.append(_ValuesEntry(name, [], is_in_remote_chart=True))
        named: set[Path] = set()
        for entry in entries:
            if not has_wildcard(entry.name):
                named.update(real_path(file.path) for file in entry.files)
        used: set[Path] = set()
        for entry in entries:
            left_out = used | named if has_wildcard(entry.name) else used
            files = [file for file in entry.files if real_path(file.path) not in left_out]
            used.update(real_path(file.path) for file in files)
            yield entry._replace(files=files)

    def _assignments(self, helm: Document, chart: ChartSource) -> Iterator[SetValue]:
        """Yield `parameters` and `fileParameters` as helm flags."""
        parameters = Field.at(helm, "parameters").item_documents()
        # helm applies every --set before any --set-string.
        for parameter in sorted(parameters, key=lambda parameter: dig(parameter.data, "forceString") is True):
            value = self._expanded(Field.at(parameter, "value").raw_text())
            escaped = value if value.startswith("{") and value.endswith("}") else re.sub(r"(?<!\\),", r"\\,", value)
            is_text = dig(parameter.data, "forceString") is True
            yield SetValue(
                Field.at(parameter, "name").raw_text(), escaped, parameter.place(), "set-string" if is_text else "set"
            )
        for parameter in Field.at(helm, "fileParameters").item_documents():
            for repository, file in self._files_at(Field.at(parameter, "path").raw_text(), chart, helm):
                text = json.dumps(repository.text(file))
                yield SetValue(Field.at(parameter, "name").raw_text(), text, parameter.place(), "set-json")

    def _files_at(self, name: str, chart: ChartSource, helm: Document) -> list[_RepositoryFile]:
        """Return the files that a name or a pattern such as `values-*.yaml` refers to, each with its repository.

        A name is relative to the chart. With a leading `/` it is relative to the top of the repository, and with
        `$ref/` to the top of the source that has this `ref`.
        """
        first, _, rest = name.partition("/")
        other = self._sibling_named(first)
        if "://" in name:
            raise ObstacleError(Obstacle.REMOTE_FILE, "a values file")
        if other:
            name = self._expanded(rest)
            repository = self.context.checkout(_revision(other), name.partition("/")[0], other.origin.locate())
            start = repository.root_for(name) or repository.root_for(name.partition("/")[0]) or repository.folder
        elif isinstance(chart, LocalChart) and chart.repository:
            repository, name = chart.repository, self._expanded(name)
            top = repository.root_for(Field.at(self.source, "path").raw_text()) or repository.folder
            start, name = top if name.startswith("/") else chart.path, name.lstrip("/")
        else:
            raise ObstacleError(Obstacle.PATH_MISSING, name)
        try:
            names = paths_matching(start, name, repository) if has_wildcard(name) else []
            files = [repository.existing(start, match) for match in names or [name]]
        except ObstacleError as error:
            if error.obstacle is Obstacle.PATH_MISSING and dig(helm.data, "ignoreMissingValueFiles") is True:
                return []
            raise
        self.files += files
        return [_RepositoryFile(repository, file) for file in files]

    def _sibling_named(self, variable: str) -> Document | None:
        """Return the source that a variable such as `$values` names by its `ref`, or None."""
        for sibling in self.siblings:
            ref = Field.at(sibling, "ref").raw_text()
            if ref and variable == f"${ref}":
                return sibling
        return None

    def _expanded(self, text: str) -> str:
        """Replace Argo CD's build variables, such as `$ARGOCD_APP_NAME`. `$$` stands for `$`."""
        known = {
            "ARGOCD_APP_NAME": ref_of(self.application).name,
            "ARGOCD_APP_NAMESPACE": self.namespace,
            "ARGOCD_APP_PROJECT_NAME": Field.at(self.application, "spec", "project").raw_text(),
            "ARGOCD_APP_SOURCE_PATH": Field.at(self.source, "path").raw_text(),
            "ARGOCD_APP_SOURCE_REPO_URL": Field.at(self.source, "repoURL").raw_text(),
            "ARGOCD_APP_SOURCE_TARGET_REVISION": Field.at(self.source, "targetRevision").raw_text(),
        }

        def value(match: re.Match[str]) -> str:
            name = match[1] or match[2] or ""
            return match[3] or known.get(name, "unknown" if name.startswith("ARGOCD_APP_REVISION") else "")

        return _VARIABLE.sub(value, text)


def _revision(source: Document) -> GitRevision:
    """Return the git repository and revision that a source's `repoURL` and `targetRevision` name."""
    return argo_revision(Field.at(source, "repoURL").raw_text(), Field.at(source, "targetRevision").raw_text())


def _kustomize_fields(options: Document, folder: Path) -> Document:
    """Return the fields that a source's `kustomize` options add to the kustomization."""
    components = Field.at(options, "components").raw_texts()
    if dig(options.data, "ignoreMissingComponents"):
        components = [entry for entry in components if is_folder(folder / entry)]
    labels = Field.at(options, "commonLabels").raw_mapping()
    has_selectors = not dig(options.data, "labelWithoutSelector")
    in_templates = dig(options.data, "labelIncludeTemplates") is True
    copied_fields = ("namePrefix", "nameSuffix", "namespace", "commonAnnotations", "patches")
    fields = {
        **{name: dig(options.data, name) for name in copied_fields},
        "components": components,
        "labels": labels and [{"pairs": labels, "includeSelectors": has_selectors, "includeTemplates": in_templates}],
        "replicas": [
            {"name": Field.at(entry, "name").raw_text(), "count": plain_scalar(Field.at(entry, "count").raw_text())}
            for entry in Field.at(options, "replicas").item_documents()
        ],
    }
    return non_empty_fields(fields, options)
