"""Resolves the objects that Flux's releases refer to: sources, ConfigMaps and Secrets."""

from pathlib import Path

from msgspec.structs import replace

from taintwise.decode.pools.fields import Field
from taintwise.formats.documents import Document, dig
from taintwise.formats.files import CHART_FILE
from taintwise.sources.cache.downloads import GitRevision, RemoteChart
from taintwise.sources.kustomize.build import lacks_a_file
from taintwise.sources.obstacles import Obstacle, ObstacleError
from taintwise.sources.releases.context import Context, chart_from_url
from taintwise.sources.releases.git_sources import looks_fixed
from taintwise.sources.releases.release import AbsentChart, ChartSource
from taintwise.sources.repository import Repository

_BOOTSTRAP_SOURCE = "flux-system"  # `flux bootstrap` gives this name to the repository itself


def referenced_object(reference: Document, namespace: str, context: Context) -> Document | None:
    """Return the input object that a reference such as `sourceRef` names, or None if its content is not known."""
    namespace = Field.at(reference, "namespace").raw_text() or namespace
    document = context.find(Field.at(reference, "kind").raw_text(), namespace, Field.at(reference, "name").raw_text())
    return None if document and document.kind == "ConfigMap" and lacks_a_file(document) else document


def describe_reference(reference: Document) -> str:
    """Return a reference as a message shows it, for example `GitRepository flux-system`."""
    return f"{Field.at(reference, 'kind').raw_text()} {Field.at(reference, 'name').raw_text()}"


def is_encrypted(document: Document) -> bool:
    """Return whether the object's values are secret: it is a Secret, or SOPS has encrypted it."""
    return document.kind == "Secret" or dig(document.data, "sops") is not None


def repository_of(reference: Document, path: str, namespace: str, context: Context) -> tuple[Repository, str]:
    """Return the repository that a `sourceRef` names, and the path to build in that repository.

    An OCI artifact or a bucket is not downloaded. Such a source is often built from the checked repository, so that
    repository is assumed if it has the path.
    """
    if Field.at(reference, "kind").raw_text() == "ExternalArtifact":
        generator = referenced_object(reference, namespace, context)
        if generator and generator.kind == "ArtifactGenerator":
            reference, path = _before_copying(generator, reference, path)
    if Field.at(reference, "kind").raw_text() == "GitRepository":
        source = _git_source(reference, namespace, context)
        if source is None:
            return context.repository, path
        return context.checkout(source, path, reference.origin.locate()), path
    is_bootstrap = Field.at(reference, "name").raw_text() == _BOOTSTRAP_SOURCE
    if is_bootstrap or (Path(path).parts and context.repository.root_for(path)):
        context.assume(
            f"{describe_reference(reference)} is not downloaded. taintwise assumes that this source has the same "
            "files as the checked folder."
        )
        return context.repository, path
    raise ObstacleError(Obstacle.SOURCE_NOT_SUPPORTED, describe_reference(reference))


def _before_copying(generator: Document, reference: Document, path: str) -> tuple[Document, str]:
    """Return the source and the path that an ArtifactGenerator copies an artifact from.

    Only an artifact whose copies come from one folder and keep its layout is followed.
    """
    artifacts = Field.at(generator, "spec", "artifacts").item_documents()
    name = Field.at(reference, "name").raw_text()
    matching = [artifact for artifact in artifacts if Field.at(artifact, "name").raw_text() == name]
    starts = set()
    for copy in Field.at(matching[0], "copy").item_documents():
        copied_from = Field.at(copy, "from").raw_text()
        copied_to = Field.at(copy, "to").raw_text().removeprefix("@artifact").rstrip("/")
        is_plain = copied_from.endswith(f"{copied_to}/**") and copy.data.keys() <= {"from", "to"}
        starts.add(copied_from.removesuffix(f"{copied_to}/**") if is_plain else "")
    # A start looks like `@repo/apps`: the alias of a source, and a folder in that source.
    start = starts.pop() if len(starts) == 1 else ""
    alias, _, folder = start.partition("/")
    for source in Field.at(generator, "spec", "sources").item_documents():
        if (
            f"@{Field.at(source, 'alias').raw_text()}" == alias
            and Field.at(source, "kind").raw_text() != "ExternalArtifact"
        ):
            return source, f"{folder}/{path}"
    raise ObstacleError(
        Obstacle.SOURCE_NOT_SUPPORTED, f"{describe_reference(reference)}, which combines files from several places"
    )


def chart_of(template: Document, namespace: str, context: Context) -> ChartSource:
    """Return the chart that a HelmChart spec names. A HelmRelease has such a spec in `spec.chart.spec`."""
    name = Field.at(template, "chart").raw_text()
    version = Field.at(template, "version").raw_text()
    reference = Field.at(template, "sourceRef").as_document()
    kind = Field.at(reference, "kind").raw_text()
    if not name:
        raise template.error("the Helm release names no chart")
    if kind == "GitRepository":
        return context.chart_in_git(_git_source(reference, namespace, context), name, template.origin.locate())
    if kind != "HelmRepository":
        if kind == "Bucket" and context.repository.root_for(f"{name}/{CHART_FILE}"):
            context.assume(
                f"{describe_reference(reference)} is not downloaded. taintwise assumes that this source has the same "
                "files as the checked folder."
            )
            return context.chart_in_git(None, name, template.origin.locate())
        return AbsentChart(
            Path(name).name, ObstacleError(Obstacle.SOURCE_NOT_SUPPORTED, describe_reference(reference)), version
        )
    if (source := referenced_object(reference, namespace, context)) is None:
        return AbsentChart(name, ObstacleError(Obstacle.SOURCE_MISSING, describe_reference(reference)), version)
    is_plain_http = dig(source.data, "spec", "insecure") is True
    url = Field.at(source, "spec", "url").raw_text()
    return RemoteChart(url, name, "" if version == "*" else version, is_plain_http)


def oci_chart(source: Document) -> RemoteChart:
    """Return the chart of an OCIRepository. A digest overrides a semver range, and a range overrides a tag."""
    ref = Field.at(source, "spec", "ref").as_document()
    version = (
        Field.at(ref, "digest").raw_text()
        or Field.at(ref, "semver").raw_text()
        or Field.at(ref, "tag").raw_text()
        or "latest"
    )
    url = Field.at(source, "spec", "url").raw_text()
    chart = chart_from_url(url, version, dig(source.data, "spec", "insecure") is True)
    is_range = version == Field.at(ref, "semver").raw_text()
    return replace(chart, tag_filter=Field.at(ref, "semverFilter").raw_text()) if is_range else chart


def _git_source(reference: Document, namespace: str, context: Context) -> GitRevision | None:
    """Return the revision that a GitRepository follows, or None if it means the checked repository.

    The definition of the bootstrap source is often kept outside the checked files.
    """
    is_bootstrap = Field.at(reference, "name").raw_text() == _BOOTSTRAP_SOURCE
    source = referenced_object(reference, namespace, context)
    if source is None:
        if not is_bootstrap:
            context.assume(
                f"{describe_reference(reference)} is not in the input. taintwise assumes that this source has the "
                "same files as the checked folder."
            )
        return None
    name = _revision(source)
    is_range = name == Field.at(source, "spec", "ref", "semver").raw_text()
    revision = GitRevision(Field.at(source, "spec", "url").raw_text(), name, is_range)
    # The source that `flux bootstrap` made is this repository, unless a git remote or a tag shows otherwise.
    if is_bootstrap and not (context.repository.work_tree.remotes or looks_fixed(revision.revision)):
        return None
    return revision


def _revision(source: Document) -> str:
    """Return a GitRepository's revision.

    A tag that looks like a branch, or a branch that looks like a tag, gets its full name, such as `refs/tags/stable`.
    """
    commit, name, semver, tag, branch = (
        Field.at(source, "spec", "ref", key).raw_text() for key in ("commit", "name", "semver", "tag", "branch")
    )
    if commit or name or semver:
        return commit or name or semver
    if tag:
        return tag if looks_fixed(tag) else f"refs/tags/{tag}"
    return f"refs/heads/{branch}" if looks_fixed(branch) else branch or "master"
