"""Gives a release's reader access to the repository, the other input objects and the download cache."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from taintwise.formats.documents import Document
from taintwise.formats.files import CHART_FILE, real_path
from taintwise.model.errors import InputError
from taintwise.model.findings import Assumption, AssumptionKind
from taintwise.model.origins import Location
from taintwise.model.policy import ClusterPaths
from taintwise.sources.cache.downloads import GitRevision, RemoteChart
from taintwise.sources.obstacles import Obstacle, ObstacleError
from taintwise.sources.releases.git_sources import is_fixed, is_same_repository, repository_name
from taintwise.sources.releases.release import AbsentChart, ChartSource, LocalChart
from taintwise.sources.rendering.programs import Programs
from taintwise.sources.repository import Repository

_USUAL_BRANCHES = ("HEAD", "main", "master")


@dataclass(frozen=True)
class Context:
    """Everything that the reader of a declaration, such as a Flux HelmRelease, needs besides the declaration."""

    repository: Repository
    programs: Programs
    find: Callable[[str, str, str], Document | None]  # an object of the input, by its kind, namespace and name
    may_run_helmfile: bool = False
    is_input: Callable[[Path], bool] = lambda _: False  # whether the run reads this file as a source
    assumptions: list[Assumption] = field(default_factory=list)  # about which files a source means
    argo_cluster_secrets: Callable[[], list[Document]] = list  # the Secrets that register clusters with Argo CD
    policy_clusters: Sequence[ClusterPaths] = ()  # the policy's clusters that the declaration may deploy to

    def checkout(self, source: GitRevision, path: str, named_at: Location, marker: str = "") -> Repository:
        """Return the repository that holds the files of a git source. Nothing is checked out or downloaded.

        That is the repository being checked if the source follows one of its branches, and otherwise the copy that
        `taintwise pull` cached. Raise ObstacleError if there is no such copy. Any guess is added to `assumptions`.

        Without git remotes, the checked repository is recognised by its folder's name or by having `path`. `marker` is
        a file that `path` must then hold, such as Chart.yaml.
        """
        is_on_branch = not is_fixed(source.revision, self.repository.work_tree)
        if is_on_branch and self._is_this_repository(source.url, Path(path.lstrip("/"), marker)):
            if not self.repository.work_tree.remotes:
                self.assume(f"The checked folder has no git remote, so taintwise assumes that the folder is {source}.")
            elif source.revision.removeprefix("refs/heads/") not in _USUAL_BRANCHES:
                self.assume(f"taintwise assumes that {source} is a branch with the same files as the checked folder.")
            return self.repository
        if tree := self.programs.store.find(source, named_at):
            return Repository(tree, is_pulled=True)
        raise ObstacleError(Obstacle.GIT_NOT_PULLED, str(source))

    def _is_this_repository(self, url: str, wanted: Path) -> bool:
        """Decide whether a git URL means the checked repository.

        The git remotes decide. Without remotes, the folder's name must match, or the `wanted` path must exist.
        """
        if remotes := self.repository.work_tree.remotes:
            return any(is_same_repository(url, remote) for remote in remotes)
        if repository_name(url) == self.repository.top.name.lower():
            return True
        return bool(wanted.parts) and self.repository.root_for(str(wanted)) is not None

    def assume(self, message: str) -> None:
        """Record an assumption about which files a git source means."""
        self.assumptions.append(Assumption(AssumptionKind.GIT_SOURCE, message))

    def owner_of(self, path: Path) -> Repository:
        """Return the repository that holds a path. A pulled Terraform module, for example, may contain a chart."""
        trees = real_path(self.programs.store.folder / "trees")
        real = real_path(path)
        if real.parent.is_relative_to(trees):
            return Repository(trees / real.relative_to(trees).parts[0], is_pulled=True)
        return self.repository

    def chart_in_git(self, source: GitRevision | None, path: str, named_at: Location) -> ChartSource:
        """Return the chart at a path of a git source. A `source` of None means the checked repository.

        If the chart cannot be found, return an AbsentChart with the error.
        """
        try:
            marker = "" if path.endswith(".tgz") else CHART_FILE
            repository = self.checkout(source, path, named_at, marker) if source else self.repository
            return LocalChart(repository.at(path), repository)
        except InputError as error:
            return AbsentChart(Path(path).name, error)


def chart_from_url(url: str, version: str, is_plain_http: bool = False) -> RemoteChart:
    """Parse a chart's full address, such as `oci://ghcr.io/shop/web:1.2.0` or `oci://ghcr.io/shop/web@sha256:...`."""
    repository, _, last = url.rstrip("/").rpartition("/")
    name, _, digest = last.partition("@")
    name, _, tag = name.partition(":")
    return RemoteChart(repository, name, digest or version or tag, is_plain_http)
