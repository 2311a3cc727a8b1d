"""Expands an Argo CD ApplicationSet into Applications.

Each generator gives *parameter sets*, and each parameter set fills in the template once.
"""

from collections.abc import Iterator
from pathlib import Path, PurePosixPath
from typing import Any

from taintwise.decode.pools.fields import Field
from taintwise.formats.documents import Document, dig
from taintwise.formats.embedded_yaml import parse_embedded_yaml
from taintwise.formats.label_selectors import LabelSelector, read_selector
from taintwise.formats.yaml_reader import read_yaml
from taintwise.formats.yaml_scalars import as_text
from taintwise.model.errors import InputError
from taintwise.model.selectors import Selector
from taintwise.sources.helm.values import merge, with_value
from taintwise.sources.obstacles import Obstacle, ObstacleError
from taintwise.sources.releases.argo.cluster_generator import (
    depends_on_cluster,
    matching_clusters,
    own_cluster,
    policy_clusters,
)
from taintwise.sources.releases.argo.globs import GlobDialect, glob_matches, paths_matching
from taintwise.sources.releases.argo.templates import ApplicationSetTemplates, Parameters, normalize_name
from taintwise.sources.releases.context import Context
from taintwise.sources.releases.git_sources import argo_revision
from taintwise.sources.releases.release import Manifests, Release, ref_of
from taintwise.sources.repository import Repository

MAX_APPLICATIONS = 5_000


def read_application_set(document: Document, context: Context) -> Iterator[Release]:
    """Yield one release for each generator, so that a generator that fails does not hide the others."""
    spec = Field.at(document, "spec").as_document()
    templates = ApplicationSetTemplates(
        context.programs, dig(spec.data, "goTemplate") is True, Field.at(spec, "goTemplateOptions").raw_texts()
    )
    generators = _Generators(context, templates, spec)
    for generator in Field.at(spec, "generators").item_documents():
        try:
            content: Manifests | InputError = Manifests(list(generators.applications(document, generator)))
        except InputError as error:
            content = error
        yield Release(ref_of(document), document.place(), content, generators.files)


def _kind(generator: Document) -> str:
    """Return a generator's kind, such as `list` or `git`, which is its only key besides `selector`."""
    for key in Field.of(generator).raw_mapping():
        if key != "selector":
            return key
    return "empty"


class _Generators:
    """Runs the generators of one ApplicationSet. `files` collects the files that git generators read."""

    def __init__(self, context: Context, templates: ApplicationSetTemplates, spec: Document) -> None:
        self._context, self._templates, self._spec = context, templates, spec
        self.files: list[Path] = []
        self._stand_in_count = 0  # how often one cluster has stood for clusters that are not known

    def applications(self, owner: Document, generator: Document) -> Iterator[Document]:
        """Yield the Applications that one generator of the ApplicationSet `owner` makes."""
        template = Field.at(owner, "spec", "template").as_document()
        parameter_sets = self._parameters(generator)
        written = merge(
            Field.of(template).raw_mapping(),
            _without_blanks(Field.at(generator, _kind(generator), "template").raw_mapping()),
        )
        patch = Field.at(owner, "spec", "templatePatch").raw_text()
        for data, filled_patch in self._templates.filled([written, patch], parameter_sets):
            for patch_document in parse_embedded_yaml(owner.place("spec", "templatePatch"), filled_patch):
                data = merge(data, Field.of(patch_document).raw_mapping())
            header = {"apiVersion": owner.api_version, "kind": "Application"}
            data = merge(data, {**header, "metadata": {"namespace": ref_of(owner).namespace}})
            yield Document.of_data(data, template.origin)

    def _parameters(self, generator: Document) -> list[Parameters]:
        """Return a generator's parameter sets that match its selector."""
        kind = _kind(generator)
        readers = {
            "list": self._list,
            "git": self._git,
            "clusters": self._clusters,
            "matrix": self._matrix,
            "merge": self._merge,
        }
        if kind not in readers:
            raise ObstacleError(Obstacle.LIVE_GENERATOR, kind)
        selector = _selector(generator)
        return [
            parameters
            for parameters in readers[kind](Field.at(generator, kind).as_document())
            if selector.matches(_flat(parameters))
        ]

    def _as_given(self, parameters: Parameters) -> Parameters:
        """Return parameters in the form that the template reads: nested for Go templates, and flat otherwise."""
        return parameters if self._templates.is_go else _flat(parameters)

    def _list(self, generator: Document) -> list[Parameters]:
        """Run a list generator."""
        yaml_lists = parse_embedded_yaml(
            generator.place("elementsYaml"), Field.at(generator, "elementsYaml").raw_text()
        )
        elements = Field.at(generator, "elements").item_documents()
        for yaml_list in yaml_lists:
            elements += Field.of(yaml_list).item_documents()
        return [self._as_given(Field.of(element).raw_mapping()) for element in elements]

    def _git(self, generator: Document) -> list[Parameters]:
        """Run a git generator, which matches either `directories` or `files`."""
        are_folders = bool(dig(generator.data, "directories"))
        matched = self._matching_paths(generator, are_folders)
        parameter_sets: list[Parameters] = []
        for name in sorted(matched):
            repository, path = matched[name]
            parameter_sets += self._parameters_of_path(name, repository, path, are_folders, generator)
        return self._with_values(generator, parameter_sets)

    def _clusters(self, generator: Document) -> list[Parameters]:
        """Run a clusters generator on the cluster Secrets in the input.

        Without a matching Secret, the policy's clusters are used. If those do not help either, one cluster stands for
        all, provided that the ApplicationSet installs the same in each.
        """
        selector, spec = _selector(generator), Field.of(self._spec).raw_mapping()
        in_secrets = matching_clusters(self._context.argo_cluster_secrets(), selector)
        clusters = in_secrets or policy_clusters(self._context.policy_clusters, selector, spec)
        if clusters is None:
            if depends_on_cluster(spec):
                raise _unknown_clusters_error()
            self._stand_in_count += 1
            clusters = [own_cluster()]
        parameter_sets = self._with_values(generator, [self._as_given(cluster) for cluster in clusters])
        return [{"clusters": parameter_sets}] if dig(generator.data, "flatList") is True else parameter_sets

    def _with_values(self, generator: Document, parameter_sets: list[Parameters]) -> list[Parameters]:
        """Add the generator's own `values` to each parameter set. Without any, a set keeps its own key `values`."""
        own_values = Field.at(generator, "values").raw_mapping()
        if not own_values:
            return parameter_sets
        filled_values = self._templates.filled(own_values, parameter_sets)
        results = []
        for parameters, values in zip(parameter_sets, filled_values, strict=True):
            results.append(parameters | self._as_given({"values": values}))
        return results

    def _matching_paths(self, generator: Document, are_folders: bool) -> dict[str, tuple[Repository, Path]]:
        """Return the paths that a git generator matches, by their name in the repository."""
        entries = Field.at(generator, "directories" if are_folders else "files").item_documents()
        wanted = [Field.at(entry, "path").raw_text() for entry in entries if not dig(entry.data, "exclude")]
        excluded = [Field.at(entry, "path").raw_text() for entry in entries if dig(entry.data, "exclude")]
        source = argo_revision(Field.at(generator, "repoURL").raw_text(), Field.at(generator, "revision").raw_text())
        dialect = GlobDialect.DIRECTORIES if are_folders else GlobDialect.FILES
        checked = self._context.repository
        matched = {}
        for pattern in wanted:
            # One concrete path is needed to decide whether the source means the checked repository.
            sample = pattern.removeprefix("./").partition("/")[0]
            if "*" in sample:
                local_names = paths_matching(checked.folder, pattern, checked, dialect)
                sample = local_names[0] if local_names else ""
            repository = self._context.checkout(source, sample, generator.origin.locate())
            root = repository.root_for(sample) or repository.folder
            for name in paths_matching(root, pattern, repository, dialect):
                if not any(glob_matches(exclusion, name, dialect) for exclusion in excluded):
                    matched[name] = repository, repository.existing(root, name)
        return matched

    def _parameters_of_path(
        self, name: str, repository: Repository, file: Path, is_folder: bool, generator: Document
    ) -> Iterator[Parameters]:
        """Yield the parameter sets of one matched path. A file gives one set for each mapping that it holds."""
        folder = PurePosixPath(name) if is_folder else PurePosixPath(name).parent
        names = {"basename": folder.name} | ({} if is_folder else {"filename": file.name})
        names |= {f"{key}Normalized": normalize_name(value) for key, value in names.items()}
        prefix = Field.at(generator, "pathParamPrefix").raw_text()
        path_parameters: Parameters
        if self._templates.is_go:
            path_parameters = {"path": {"path": str(folder), "segments": list(folder.parts), **names}}
        else:
            path_parameters = {"path": str(folder), **{f"path.{key}": value for key, value in names.items()}}
            path_parameters |= {f"path[{position}]": segment for position, segment in enumerate(folder.parts)}
        documents: list[Document] = []
        if not is_folder:
            self.files.append(file)
            documents = list(repository.documents(file))
        # A folder or an empty file gives one set. A file that holds an empty list gives no set.
        contents: list[Parameters] = [] if documents or _holds_empty_list(repository, file) else [{}]
        for document in documents:
            entries = Field.of(document).item_documents() if isinstance(document.data, list) else [document]
            contents += [Field.of(entry).raw_mapping() for entry in entries]
        for content in contents:
            yield self._as_given(content | ({prefix: path_parameters} if prefix else path_parameters))

    def _matrix(self, generator: Document) -> list[Parameters]:
        """Run a matrix generator, which combines every set of its first generator with every set of its second."""
        inner = Field.at(generator, "generators").item_documents()
        if len(inner) != 2:
            raise generator.error("a matrix generator needs exactly two generators")
        combined = []
        for first in self._parameters(inner[0]):
            # The second generator may use the first one's parameters. Its `values` may use both, and are filled last.
            kind = _kind(inner[1])
            values_template = {
                key: value for key, value in Field.at(inner[1], kind).raw_mapping().items() if key == "values"
            }
            [data] = self._templates.filled(with_value(inner[1].data, (kind, "values"), None), [first])
            seconds = self._parameters(Document.of_data(data, inner[1].origin))
            parameter_sets = [merge(second, first) for second in seconds]
            values = self._templates.filled(values_template, parameter_sets)
            for parameters, filled_values in zip(parameter_sets, values, strict=True):
                combined.append(merge(self._as_given(filled_values), parameters))
            if len(combined) > MAX_APPLICATIONS:
                raise ObstacleError(Obstacle.TOO_MANY, f"{MAX_APPLICATIONS:,} Applications")
        return combined

    def _merge(self, generator: Document) -> list[Parameters]:
        """Run a merge generator: a later generator's set overrides the first generator's set with equal merge keys."""
        merge_keys = Field.at(generator, "mergeKeys").raw_texts()
        earlier_stand_ins = self._stand_in_count
        results = [self._parameters(inner) for inner in Field.at(generator, "generators").item_documents()]
        # Overrides for single clusters make the result depend on the cluster, so one cluster cannot stand for all.
        if self._stand_in_count > earlier_stand_ins and any(results[1:]):
            raise _unknown_clusters_error()
        merged: dict[tuple[str | None, ...], Parameters] = {}
        for position, parameter_sets in enumerate(results):
            for parameters in parameter_sets:
                flat = _flat(parameters)
                identity = tuple(flat.get(key) for key in merge_keys)
                if position == 0:
                    merged[identity] = parameters
                elif identity in merged:
                    merged[identity] = merge(merged[identity], parameters)
        return list(merged.values())


def _unknown_clusters_error() -> ObstacleError:
    """Return the error for an ApplicationSet whose result depends on clusters that are not in the input."""
    hint = (
        "Add the cluster Secrets without their credentials, list the clusters and their labels in the policy, or add "
        "the output of `argocd appset generate`."
    )
    return ObstacleError(Obstacle.LIVE_GENERATOR, "clusters", hint=hint)


def _holds_empty_list(repository: Repository, path: Path) -> bool:
    """Return whether the path is a file whose whole content is `[]`."""
    if not repository.boundary.is_file(path):
        return False
    return any(data == [] for data, _ in read_yaml(repository.text(path), str(path)))


def _selector(holder: Document) -> Selector:
    """Return the label selector under `selector`. An absent selector matches everything."""
    written = holder.convert(dig(holder.data, "selector") or {}, LabelSelector, ("selector",))
    return read_selector(written) or Selector(())


def _flat(data: Any, prefix: str = "") -> dict[str, str]:
    """Flatten nested parameters to keys such as `cluster.name`, which templates use when `goTemplate` is off."""
    if not isinstance(data, dict | list):
        return {prefix[:-1]: as_text(data)}
    entries = data.items() if isinstance(data, dict) else enumerate(data)
    flat: dict[str, str] = {}
    for key, value in entries:
        flat |= _flat(value, f"{prefix}{key}.")
    return flat


def _without_blanks(data: dict[str, Any]) -> dict[str, Any]:
    """Drop empty fields. A generator's template must list required fields, and leaves unset ones empty."""
    return {key: _without_blanks(value) if isinstance(value, dict) else value for key, value in data.items() if value}
