"""Finds the broken charts and kustomizations that nothing deploys, such as an old overlay or a folder of templates.

Such a folder is listed as not checked, and does not make the exit code 2. That is decided only if the repository's Argo
CD or Flux objects show what is deployed. In case of doubt, the folder still counts as broken input.
"""

import json
import re
from collections.abc import Iterable, Sequence
from pathlib import Path

from taintwise.decode.objects.contents import ObjectSet
from taintwise.formats.documents import Document
from taintwise.formats.files import STDIN, is_folder, real_path
from taintwise.formats.text import decode_leniently
from taintwise.model.errors import InputError
from taintwise.model.origins import Location, OriginKind
from taintwise.model.unread import Unread, UnreadError, UnreadKind
from taintwise.sources.obstacles import Obstacle, ObstacleError
from taintwise.sources.reader import Outcome, Outcomes, Part, SourceReader
from taintwise.sources.releases.renderer import Rendering
from taintwise.sources.repository import Repository
from taintwise.sources.scan import Source

_GITOPS_GROUPS = ("argoproj.io", "toolkit.fluxcd.io")
_DECLARES_RELEASE = re.compile(r"""apiVersion["']?:\s*["']?(?:argoproj\.io|(?:kustomize|helm)\.toolkit\.fluxcd\.io)/""")
_TERRAFORM_APPLICATION = re.compile(r'resource\s+"argocd_application(?:_set)?"')
# As in `"path": "apps/${APP}"`, where another tool fills in the variable.
_PATH_WITH_VARIABLE = re.compile(r'"path": "[^"]*(?:\$|\{\{)')
# A release that fails for one of these reasons has still said which path it deploys.
_PATH_IS_KNOWN = (Obstacle.GIT_NOT_PULLED, Obstacle.PATH_MISSING, Obstacle.PLUGIN, Obstacle.OUTSIDE)


def with_undeployed_folders(
    clusters: list[Outcomes],
    as_read: list[Outcomes],
    renderings: Iterable[tuple[Rendering, Document | None]],
    reader: SourceReader,
    paths: Sequence[str],
) -> list[Outcomes]:
    """Return the clusters' outcomes, with a "not checked" entry in place of the error of each undeployed folder.

    `as_read` holds the outcomes from before the releases were rendered. Each rendering comes with its declaration.
    """
    broken = []
    for outcomes in clusters:
        broken += [source for source, outcome in outcomes.items() if _is_broken_folder(source, outcome)]
    # In a part of a repository, an Application in another part may deploy the folder.
    top = _whole_repository(paths) if broken else None
    if top is None:
        return clusters
    deployments = _Deployments(top, reader)
    for rendering, declaration in renderings:
        deployments.add_release(rendering, declaration)
    for outcomes in as_read:
        for source, outcome in outcomes.items():
            if source.kind in (OriginKind.HELM, OriginKind.KUSTOMIZE) and isinstance(outcome, InputError):
                deployments.add_unread_folder(source)
            elif source.kind is OriginKind.FILE and not isinstance(outcome, ObjectSet):
                deployments.add_unread_file(Path(source.path))
            elif source.kind is OriginKind.TERRAFORM:
                deployments.add_terraform_folder(Path(source.path))
    undeployed = {source for source in broken if not deployments.may_deploy(source)}

    results = []
    for outcomes in clusters:
        result = dict(outcomes)
        for source in undeployed.intersection(outcomes):
            if isinstance(error := outcomes[source], InputError):
                result[source] = _undeployed_error(source, error)
        results.append(result)
    return results


def _is_broken_folder(source: Source, outcome: Outcome) -> bool:
    """Return whether a scan found this chart or kustomization, and the folder has a fault of its own."""
    is_folder_source = source.kind in (OriginKind.HELM, OriginKind.KUSTOMIZE) and not source.is_named
    return is_folder_source and isinstance(outcome, InputError) and not isinstance(outcome, UnreadError)


def _whole_repository(paths: Sequence[str]) -> Path | None:
    """Return the repository's top folder if the user named that folder, and None otherwise."""
    for path in paths:
        if path != STDIN and is_folder(path) and real_path(path) == real_path(Repository(Path(path)).top):
            return real_path(path)
    return None


def _undeployed_error(source: Source, error: InputError) -> UnreadError:
    """Return the "not checked" entry for a broken folder that nothing deploys."""
    unread = Unread(
        kind=UnreadKind.RELEASE,
        location=Location(error.file or source.path, error.line),
        cause="the folder is broken, and no Argo CD or Flux object deploys it",
        detail=error.cause,
        hint="Correct the error, or list the folder under `exclude` in the policy.",
    )
    return UnreadError(unread)


class _Deployments:
    """Collects what is known about the folders that a repository deploys."""

    def __init__(self, top: Path, reader: SourceReader) -> None:
        self._top, self._reader = top, reader
        self._uses_gitops = False  # Argo CD or Flux deploys at least one chart or kustomization of the repository
        self._used: set[Part] = set()
        self._incomplete: list[str] = []  # the text of each declaration whose release was not rendered
        self._unknown_paths: list[str] = []  # the text of each declaration whose paths could not be worked out

    def add_release(self, rendering: Rendering, declaration: Document | None) -> None:
        """Record the folders that one release uses, or the declaration's text if those folders are not known."""
        release, error = rendering.release, rendering.error
        parts = self._reader.renderer.parts_of(release)
        self._used |= parts
        if not error and release.ref.group.endswith(_GITOPS_GROUPS):
            self._uses_gitops |= any(path.is_relative_to(self._top) for path, _ in parts)
        if not (error or rendering.left_out):
            return
        text = json.dumps(declaration.data, default=str, ensure_ascii=False) if declaration else ""
        self._incomplete.append(text)
        is_path_known = isinstance(error, ObstacleError) and error.obstacle in _PATH_IS_KNOWN
        # An Argo CD source without a `path` installs a chart from a chart repository.
        lacks_path = release.ref.group == "argoproj.io" and '"path":' not in text and "templatePatch" not in text
        may_hide_path = isinstance(release.content, InputError) and not (is_path_known or lacks_path)
        if may_hide_path or _PATH_WITH_VARIABLE.search(text):
            self._unknown_paths.append(text)

    def add_unread_folder(self, source: Source) -> None:
        """Record the Argo CD and Flux objects in a folder that was not rendered, such as a bootstrap overlay."""
        boundary = self._reader.boundary
        files = {path for path, kind in self._reader.parts_of(source) if kind is OriginKind.FILE}
        files.update(boundary.glob(Path(source.path), "**/*.y*ml"))
        for file in files:
            text = self._text_of(file)
            if _DECLARES_RELEASE.search(text):
                self._used.add(source.key)  # someone may apply this folder by hand
                self._unknown_paths.append(text)

    def add_unread_file(self, file: Path) -> None:
        """Record the Argo CD and Flux objects in a file that is not a plain manifest, such as a Jinja template."""
        text = self._text_of(file)
        if _DECLARES_RELEASE.search(text):
            self._unknown_paths.append(text)

    def add_terraform_folder(self, folder: Path) -> None:
        """Record the `argocd_application` resources of a Terraform module, which taintwise does not read."""
        for file in self._reader.boundary.glob(folder, "*.tf"):
            text = self._text_of(file)
            if _TERRAFORM_APPLICATION.search(text):
                self._unknown_paths.append(text)

    def _text_of(self, file: Path) -> str:
        """Return a file's text, or an empty string if the file cannot be read."""
        boundary = self._reader.boundary
        try:
            return decode_leniently(bytes(boundary.read(file))) if boundary.is_file(file) else ""
        except InputError:
            return ""

    def may_deploy(self, source: Source) -> bool:
        """Return False only if the declarations show that no release deploys the folder."""
        folder = source.key[0]
        if not self._uses_gitops or source.key in self._used or self._top not in folder.parents:
            return True
        relative = folder.relative_to(self._top)
        if any(relative.as_posix() in text for text in self._incomplete):
            return True
        # A path such as `apps/{{name}}` may be any folder under apps, and `{{path}}` may be any folder at all.
        top_names = {entry.name for entry in self._reader.boundary.entries(self._top)}
        for text in self._unknown_paths:
            named = top_names.intersection(re.findall(r"""["'\s](?:\./|/)?([\w.-]+)/""", text))
            if not named or relative.parts[0] in named:
                return True
        return False
