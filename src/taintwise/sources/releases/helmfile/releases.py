"""Converts the entries of a helmfile's `releases` to Release values."""

import json
import os
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from msgspec.structs import replace

from taintwise.decode.pools.fields import Field
from taintwise.formats.boundary import has_wildcard
from taintwise.formats.documents import Document, dig
from taintwise.formats.files import CHART_FILE, is_file, is_folder
from taintwise.formats.limits import MAX_RELEASE_LEVELS
from taintwise.formats.yaml_scalars import as_text
from taintwise.model.errors import InputError
from taintwise.model.origins import Location
from taintwise.model.unread import UnreadError
from taintwise.model.workloads import ObjectRef
from taintwise.sources.cache.downloads import GitRevision, RemoteChart
from taintwise.sources.helm.template import HelmOptions
from taintwise.sources.helm.values import Flag, SetValue, Values, map_strings
from taintwise.sources.kustomize.kustomizations import Kustomization
from taintwise.sources.obstacles import Obstacle, ObstacleError
from taintwise.sources.releases.context import Context, chart_from_url
from taintwise.sources.releases.helmfile.program import built_values, document_at_line
from taintwise.sources.releases.helmfile.states import TEMPLATE_SUFFIX, State, read_states
from taintwise.sources.releases.release import (
    UNKNOWN,
    AbsentChart,
    ChartSource,
    Helm,
    Kustomize,
    LocalChart,
    Manifests,
    Release,
    as_patches,
    non_empty_fields,
)

KIND = "Release"
_OWN_FIELD = re.compile(r"(\{\{\s*`)?\{\{-?\s*\.Release\.(Name|Namespace|Chart)\s*-?\}\}(?(1)`\s*\}\})")
_SECRET_REFERENCE = re.compile(r"(?:secret)?ref\+\w+://.*")
_SET_ARGUMENT = re.compile(r"(?<!\S)--(set|set-string)[= ](\S+)")
_NOT_READ = ("hooks", "needs", "labels", "secrets")


class _Parent(NamedTuple):
    """What an entry of `helmfiles` passes to the helmfile that it includes."""

    values: list[dict[str, Any]]
    selectors: list[str]
    depth: int


_NO_PARENT = _Parent([], [], 0)


def read_helmfile(file: Path, context: Context, parent: _Parent = _NO_PARENT) -> Iterator[Release]:
    """Yield the installed releases of a helmfile, and a failed release for each include that is not checked."""
    for state in read_states(file, context):
        state.parent_values = parent.values
        # `helmfile build` has already given a state for each included file.
        if not state.is_built:
            yield from _read_includes(file, state, context, parent)
        for written in state.releases():
            if not _is_selected(written, state, parent.selectors):
                continue
            reader = _ReleaseReader(_with_release_fields(written), state, context, files=list(state.files))
            try:
                content: Helm | Kustomize | Manifests | InputError | None = reader.content()
            except InputError as error:
                content = error
            if content is not None:
                ref = ObjectRef(KIND, reader.namespace, Field.at(reader.release, "name").raw_text() or "unnamed")
                cluster = (
                    Field.at(reader.release, "kubeContext").raw_text()
                    or Field.of(state.last("helmDefaults", "kubeContext")).raw_text()
                )
                yield Release(ref, written.place(), content, reader.files, reader.unknown, cluster)


def _read_includes(file: Path, state: State, context: Context, parent: _Parent) -> Iterator[Release]:
    """Yield the releases of the included helmfiles, if an include sets `values` or `selectors`.

    Otherwise the included files are checked as inputs by themselves, which gives the same releases.
    """
    includes = state.entries("helmfiles")
    has_settings = any(dig(entry.data, key) for entry in includes for key in ("values", "selectors"))
    ref = ObjectRef("Helmfile", "", file.name)
    for entry in includes:
        path = entry.data if isinstance(entry.data, str) else Field.at(entry, "path").raw_text()
        if obstacle := _obstacle_to_including(path, state.folder, context):
            yield Release(ref, entry.place(), obstacle)
        elif has_settings or parent.selectors:
            if parent.depth >= MAX_RELEASE_LEVELS:
                raise entry.error("the helmfiles include each other in a cycle")
            has_own_selectors = dig(entry.data, "selectors") is not None
            selectors = Field.at(entry, "selectors").raw_texts() if has_own_selectors else parent.selectors
            for included in context.repository.boundary.glob(state.folder, path):
                # This empty release keeps the included file from being checked again without the parent's settings.
                yield Release(ref, entry.place(), Manifests([]), [included])
                try:
                    values = state.read_values(Field.at(entry, "values").item_documents(), context)
                    yield from read_helmfile(included, context, _Parent(values, selectors, parent.depth + 1))
                except UnreadError as error:
                    yield Release(ObjectRef("Helmfile", "", included.name), entry.place(), error)


def _is_selected(release: Document, state: State, selectors: list[str]) -> bool:
    """Return whether a release matches any selector, such as `tier=web,name!=old`. An empty list matches all."""
    labels = {key: Field.at(release, key).raw_text() for key in ("name", "namespace")}
    labels["chart"] = Field.at(release, "chart").raw_text().rpartition("/")[2]
    written = Field.at(release, "labels").raw_mapping() | Field.of(state.last("commonLabels")).raw_mapping()
    labels |= {key: as_text(value) for key, value in written.items()}

    def matches(term: str) -> bool:
        """Return whether the release's labels satisfy one term, such as `tier=web` or `name!=old`."""
        key, _, value = term.strip().partition("=")
        return labels.get(key[:-1]) != value if key.endswith("!") else labels.get(key) == value

    return not selectors or any(all(map(matches, selector.split(","))) for selector in selectors)


def _obstacle_to_including(path: str, folder: Path, context: Context) -> ObstacleError | None:
    """Return why an entry of `helmfiles` is not checked, or None if its files are inputs by themselves."""
    if "://" in path or "::" in path:
        return ObstacleError(Obstacle.REMOTE_FILE)
    if not context.repository.holds(folder / path):
        return ObstacleError(Obstacle.OUTSIDE, path)
    files = context.repository.boundary.glob(folder, path)
    if files and all(map(context.is_input, files)):
        return None
    return ObstacleError(Obstacle.HELMFILE_NOT_INPUT, path)


def _with_release_fields(release: Document) -> Document:
    """Fill in `{{ .Release.Name }}`, `.Namespace` and `.Chart`, which even a plain helmfile may use."""

    def filled(text: str) -> str:
        return _OWN_FIELD.sub(lambda match: Field.at(release, match[2].lower()).raw_text(), text)

    data = map_strings(release.data, filled)
    # helmfile fills in the names of values files, but passes inline values to the chart as they are.
    if isinstance(values := release.data.get("values"), list):
        data["values"] = [filled(entry) if isinstance(entry, str) else entry for entry in values]
    return Document.of_data(data, release.origin)


@dataclass
class _ReleaseReader:
    """Reads one release. `files` collects the files read, and `unknown` the secrets that were not read."""

    release: Document
    state: State
    context: Context
    files: list[Path]
    unknown: list[str] = field(default_factory=list)

    @property
    def namespace(self) -> str:
        """Return the release's namespace. A namespace at the top of the helmfile overrides the release's own."""
        return (
            Field.of(self.state.last("namespace")).raw_text()
            or Field.at(self.release, "namespace").raw_text()
            or "default"
        )

    def content(self) -> Helm | Kustomize | Manifests | None:
        """Return what the release installs, or None if the release is turned off."""
        release = self.release
        if dig(release.data, "installed") is False or not self._meets_condition():
            return None
        for key, value in release.data.items():
            if key not in _NOT_READ and self._is_template(key, value):
                raise ObstacleError(Obstacle.TEMPLATED_HELMFILE, f"the field {key}")
        for key in ("postRenderer", "transformers", "dependencies"):
            if dig(release.data, key) or self.state.last("helmDefaults", key).data:
                raise ObstacleError(Obstacle.PLUGIN, f"the release has {key}")
        chart = self._chart()
        if isinstance(chart, LocalChart) and is_folder(chart.path) and not is_file(chart.path / CHART_FILE):
            return self._without_chart(chart.path)
        return self._helm(chart)

    def _helm(self, chart: ChartSource) -> Helm:
        """Return the chart, values and options of a Helm release, and add its `secrets` to `unknown`.

        The error of the first unreadable values file is not raised. It is stored in `Helm.obstacle`, so that the other
        values are still checked.
        """
        release = self.release
        self.unknown += [
            f"the secrets in {Field.of(entry).raw_text()}"
            for entry in Field.at(release, "secrets").item_documents()
            if entry.data
        ]
        layers = list[Document]()
        assignments = list[SetValue]()
        obstacle = None
        for entry in Field.at(release, "values").item_documents():
            try:
                layers += self._documents(entry, Field.at(release, "valuesPathPrefix").raw_text())
            except InputError as error:
                obstacle = obstacle or error
        for key in ("set", "setString"):
            for entry in Field.at(release, key).item_documents():
                if assignment := self._assignment(entry, key):
                    assignments.append(assignment)
        assignments += self._default_assignments()
        apis = [*self.state.entries("apiVersions"), *Field.at(release, "apiVersions").item_documents()]
        options = HelmOptions(
            name=Field.at(release, "name").raw_text(),
            namespace=self.namespace,
            kube_version=Field.at(release, "kubeVersion").raw_text()
            or Field.of(self.state.last("kubeVersion")).raw_text(),
            api_versions=tuple(Field.of(api).raw_text() for api in apis),
        )
        return Helm(
            chart=chart,
            values=Values(layers, assignments),
            options=options,
            values_place=release.place(),
            post_renderers=[non_empty_fields({"patches": patches}, release)] if (patches := self._patches()) else [],
            obstacle=obstacle,
        )

    def _default_assignments(self) -> list[SetValue]:
        """Return each `--set` and `--set-string` in `helmDefaults.args`, which helmfile adds to every release."""
        arguments = self.state.last("helmDefaults", "args")
        assignments = []
        for flag, text in _SET_ARGUMENT.findall(" ".join(Field.of(arguments).raw_texts())):
            assignments += [replace(value, place=arguments.place(), flag=flag) for value in SetValue.all_in(text)]
        return assignments

    def _is_template(self, key: str, value: object) -> bool:
        """Return whether a field of the release is a template that only helmfile can fill in."""
        if self.state.is_built:
            return False
        if key == "values" and isinstance(value, list):
            # helmfile fills in the names of values files, but leaves templates in inline values to the chart.
            value = [entry for entry in value if isinstance(entry, str)]
        return key.endswith("Template") or "{{" in str(value)

    def _meets_condition(self) -> bool:
        """Evaluate the release's `condition`, such as `monitoring.enabled`, against the environment's values.

        Raise ObstacleError if the environment does not set that value.
        """
        condition = Field.at(self.release, "condition").raw_text()
        if condition.lower() in ("", "true", "false"):
            return condition.lower() != "false"
        value = dig(self.state.values(self.context), *condition.split("."))
        if value is None:
            raise ObstacleError(Obstacle.UNKNOWN_VALUE, f"the default environment does not set {condition}")
        return value is True

    def _chart(self) -> ChartSource:
        """Return the chart that the release names: an OCI or git address, `repository/chart`, or a local path."""
        name = Field.at(self.release, "chart").raw_text() or Field.at(self.release, "directory").raw_text()
        version = Field.at(self.release, "version").raw_text()
        if not name:
            raise self.release.error("the Helm release names no chart")
        if name.startswith("oci://"):
            return chart_from_url(name, version)
        if git_address := re.fullmatch(r"git::(.+?\.git|\w+://[^@]+?)(?:@|//)([^?]*)(?:\?ref=([^&]*).*)?", name):
            source = GitRevision(git_address[1], git_address[3] or "HEAD")
            return self.context.chart_in_git(source, git_address[2], self.release.origin.locate())
        alias, _, rest = name.partition("/")
        for repository in self.state.entries("repositories"):
            if Field.at(repository, "name").raw_text() == alias and rest:
                url = Field.at(repository, "url").raw_text()
                is_plain_http = dig(repository.data, "plainHttp") is True
                if dig(repository.data, "oci") or url.startswith("oci://"):
                    return chart_from_url(
                        f"oci://{url.removeprefix('oci://').rstrip('/')}/{rest}", version, is_plain_http
                    )
                return RemoteChart(url, rest, version)
        if "://" in name:
            return AbsentChart(Path(name).name, ObstacleError(Obstacle.SOURCE_NOT_SUPPORTED, "an archive"), version)
        if rest and not name.startswith((".", "/")) and not os.path.lexists(self.state.folder / name):
            return RemoteChart(f"@{alias}", rest, version)  # a repository from `helm repo add`
        try:
            return LocalChart(self._existing(name), self.context.repository)
        except InputError as error:
            return AbsentChart(Path(name).name, error)

    def _without_chart(self, folder: Path) -> Kustomize | Manifests:
        """Return the content of a local folder that is not a chart: a kustomization, or plain manifests."""
        repository = self.context.repository
        if any(dig(self.release.data, key) for key in ("values", "jsonPatches", "strategicMergePatches")):
            raise ObstacleError(Obstacle.PLUGIN, "helmfile converts this folder to a chart")
        if top := Kustomization.at(folder, repository.boundary):
            return Kustomize(top=top, repository=repository, namespace=self.namespace)
        files = []
        for file in repository.boundary.glob(folder, "**/*.y*ml"):
            files.append(repository.existing(folder, str(file.relative_to(folder))))
        self.files += files
        documents = []
        for file in files:
            documents += repository.documents(file)
        return Manifests(documents, self.namespace)

    def _existing(self, name: str) -> Path:
        """Resolve a path from the helmfile's folder. Raise ObstacleError if it is missing or outside the repository."""
        return self.context.repository.existing(self.state.folder, name)

    def _documents(self, entry: Document, prefix: str = "") -> list[Document]:
        """Return an entry's inline data or the file that it names. A secret reference (`ref+vault://`) is unknown."""
        documents = self._in_file(prefix + entry.data) if isinstance(entry.data, str) else [entry]
        hide_secrets = partial(_SECRET_REFERENCE.sub, UNKNOWN)
        return [document.with_data(map_strings(document.data, hide_secrets)) for document in documents]

    def _in_file(self, name: str) -> list[Document]:
        """Read a values or patch file. A missing file gives nothing if `missingFileHandler` allows that."""
        if "://" in name:
            raise ObstacleError(Obstacle.REMOTE_FILE, "a values file")
        if has_wildcard(name):
            matches = self.context.repository.boundary.glob(self.state.folder, name)
            if len(matches) > 1:
                raise self.release.error(f"the pattern {name} matches several files, which helmfile refuses")
            name = os.path.relpath(matches[0], self.state.folder) if matches else name
        handler = (
            Field.at(self.release, "missingFileHandler").raw_text()
            or Field.of(self.state.last("missingFileHandler")).raw_text()
        )
        if handler not in ("", "Error") and not os.path.lexists(self.state.folder / name):
            return []
        file = self._existing(name)
        self.files.append(file)
        if file.suffix != TEMPLATE_SUFFIX or "{{" not in self.context.repository.text(file):
            return self.context.repository.documents(file)
        if not self.context.may_run_helmfile:
            raise ObstacleError(Obstacle.TEMPLATED_HELMFILE, str(file))
        given = self.state.values(self.context)
        return [
            document_at_line(built_values(file, self.release.data, given, self.state.folder), Location(str(file), 1))
        ]

    def _assignment(self, entry: Document, key: str) -> SetValue | None:
        """Convert an entry of `set` or `setString` to a helm flag. Return None if the entry has no value."""
        name = _escaped(Field.at(entry, "name").raw_text())
        flag: Flag = "set" if key == "set" else "set-string"
        if value := _SECRET_REFERENCE.sub(UNKNOWN, Field.at(entry, "value").raw_text()):
            return SetValue(name, _escaped(value), entry.place(), flag)
        if file := Field.at(entry, "file").raw_text():
            text = self.context.repository.text(self._existing(file))
            return SetValue(name, json.dumps(text), entry.place(), "set-json")
        items = [_escaped(Field.of(item).raw_text()) for item in Field.at(entry, "values").item_documents()]
        return SetValue(name, f"{{{','.join(items)}}}", entry.place(), flag) if items else None

    def _patches(self) -> list[dict[str, Any]]:
        """Return the release's patches as entries of a kustomization's `patches`."""
        return as_patches(self._mappings_in("strategicMergePatches"), self._mappings_in("jsonPatches"))

    def _mappings_in(self, key: str) -> list[dict[str, Any]]:
        """Return the values that the release's list under `key` gives, whether inline or in files."""
        mappings = []
        for entry in Field.at(self.release, key).item_documents():
            mappings += [Field.of(document).raw_mapping() for document in self._documents(entry)]
        return mappings


def _escaped(text: str) -> str:
    """Escape the characters that are special in helm's --set."""
    return re.sub("([{},])", r"\\\1", text)
