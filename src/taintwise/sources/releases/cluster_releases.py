"""Renders the releases of one cluster, including the releases that other releases declare.

A *root* is a source that declares a release, such as a file with a Flux Kustomization. A *part* is a source that a
release uses, such as a chart or a folder of manifests. A part is *covered* once a release has rendered it, and is then
checked only in its rendered form. If the release cannot be rendered, the part is checked as written.

A source's *outcome* is what reading it gave: its objects, an error, or None if it holds no Kubernetes object.
"""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from taintwise.decode.objects.contents import ObjectSet
from taintwise.formats.documents import Document, dig
from taintwise.formats.files import STDIN, is_folder, real_path
from taintwise.formats.limits import MAX_RELEASE_LEVELS, MAX_RELEASES, TOO_DEEP
from taintwise.model.errors import InputError
from taintwise.model.findings import Assumption, AssumptionKind
from taintwise.model.origins import FieldRef, Location, Origin, OriginKind
from taintwise.model.policy import ClusterPaths
from taintwise.model.text import join_words
from taintwise.model.unread import UnreadError
from taintwise.model.workloads import ObjectRef
from taintwise.sources.obstacles import Obstacle, ObstacleError
from taintwise.sources.reader import Outcomes, Part, SourceReader, in_parallel
from taintwise.sources.releases.context import Context
from taintwise.sources.releases.kinds import declares_release, reader_of
from taintwise.sources.releases.references import FoundIn, References
from taintwise.sources.releases.release import Release, ref_of
from taintwise.sources.releases.rendered import mark_overridable, mark_uncertain, release_objects
from taintwise.sources.releases.renderer import Rendering
from taintwise.sources.repository import Repository
from taintwise.sources.scan import Source


@dataclass(eq=False)
class _Declaration:
    """An object or a helmfile that declares releases, with the releases that were last read from it."""

    document: Document | None  # None for a helmfile, where the whole root file is the declaration
    found_in: FoundIn
    ancestors: tuple[ObjectRef, ...] = ()
    releases: list[Release] = field(default_factory=list)
    open_references: int | None = None  # references that a later rendering may still change; None until read

    @property
    def is_helm_release(self) -> bool:
        return self.document is not None and self.document.kind == "HelmRelease"

    @property
    def order(self) -> tuple[bool, int]:
        """Return the sort key for rendering. Kustomizations go first, as they may create a HelmRelease's inputs."""
        return self.is_helm_release, self.open_references or 0


class ClusterReleases:
    """Finds and renders the releases of one cluster.

    `cluster_outcomes` holds the cluster's sources. `shared_outcomes` holds the sources that no cluster claims, which
    are searched only for the objects that a release refers to.
    """

    def __init__(
        self,
        cluster_outcomes: Outcomes,
        shared_outcomes: Outcomes,
        helmfiles: set[Source],
        reader: SourceReader,
        paths: Sequence[str],
        kube_version: str,
        policy_clusters: Sequence[ClusterPaths],
    ) -> None:
        self._policy_clusters = policy_clusters
        self._outcomes, self._reader = cluster_outcomes, reader
        self._render = partial(
            reader.renderer.render_or_retry, kube_version=kube_version, set_values=reader.set_values()
        )
        self._folders = [Repository(Path(path)) for path in paths if path != STDIN and is_folder(path)]
        self._references = References(partial(self._documents_as_written, shared_outcomes | cluster_outcomes))
        self._roots: dict[Source, list[_Declaration]] = {}
        for source in cluster_outcomes:
            if declarations := self._find_declarations(source, source in helmfiles):
                self._roots[source] = declarations
        self._renderings: dict[Source, list[tuple[Rendering, Document | None]]] = {}
        self._parts: dict[Release, set[Part]] = {}
        self._release_count = 0
        self._inputs = {source.key[0] for source in (*shared_outcomes, *cluster_outcomes, *helmfiles)}
        self._assumptions: list[Assumption] = []
        self._seen: dict[tuple[ObjectRef, Location], list[object]] = {}

    def render(self, covered: set[Part]) -> Outcomes:
        """Render the releases, and return the cluster's outcomes with the rendered objects in place of the parts.

        `covered` holds the parts that other clusters' releases use. This cluster's parts are added to the set.
        """
        waiting = [source for source in self._roots if source.key not in covered]
        for source in waiting:
            for declaration in self._roots[source]:
                self._read_releases(declaration)
        parts_by_root: dict[Source, set[Part]] = {}
        user_counts = Counter[Part]()  # how many roots use each part
        while waiting:
            roots = self._outermost_roots(waiting)
            self._render_recursively(roots)
            for source in roots:
                parts_by_root[source] = self._parts_rendered_under(source)
                user_counts.update(parts_by_root[source])
            waiting = [source for source in waiting if source not in parts_by_root and source.key not in user_counts]
        # A release deep under one root may turn out to use another root. That other root must not count twice.
        for source in reversed(parts_by_root):
            uses_by_itself = int(source.key in parts_by_root[source])
            if user_counts[source.key] > uses_by_itself:
                user_counts.subtract(parts_by_root[source])
                del self._renderings[source]
        covered.update(part for part, count in user_counts.items() if count)
        return self._combine_outcomes(covered)

    def _outermost_roots(self, roots: list[Source]) -> list[Source]:
        """Return the roots that no other root uses. If the roots use each other in a cycle, return the first root."""
        used_by_others: set[Part] = set()
        for source in roots:
            used_by_others |= self._parts_of(self._releases_in(source)) - {source.key}
        return [source for source in roots if source.key not in used_by_others] or roots[:1]

    def _find_declarations(self, source: Source, is_helmfile: bool) -> list[_Declaration]:
        """Return the objects in a source that declare releases. A helmfile is one declaration."""
        if is_helmfile:
            return [_Declaration(None, FoundIn(source))]
        outcome = self._outcomes[source]
        if not isinstance(outcome, ObjectSet):
            return []
        return [_Declaration(document, FoundIn(source)) for document in outcome.others if declares_release(document)]

    def _releases_in(self, source: Source) -> list[Release]:
        return [release for declaration in self._roots[source] for release in declaration.releases]

    def _parts_of(self, releases: Sequence[Release]) -> set[Part]:
        """Return all the parts that these releases use."""
        parts: set[Part] = set()
        for release in releases:
            if release not in self._parts:
                self._parts[release] = self._reader.renderer.parts_of(release)
            parts |= self._parts[release]
        return parts

    def _parts_rendered_under(self, root: Source) -> set[Part]:
        """Return the parts that were rendered successfully under a root, including subcharts."""
        parts: set[Part] = set()
        for rendering, _ in self._renderings[root]:
            if not rendering.error:
                parts |= self._parts_of([rendering.release])
                parts.update((real_path(folder), OriginKind.HELM) for folder in rendering.charts)
        return parts

    def _render_recursively(self, roots: list[Source]) -> None:
        """Render the releases of these roots in rounds, until no rendering declares a further release."""
        pending: list[_Declaration] = []
        for source in roots:
            pending += self._roots[source]
            self._renderings[source] = []
        while pending:
            ready, pending = self._next_round(pending)
            declarations, releases = [], []
            for declaration in ready:
                for release in declaration.releases:
                    declarations.append(declaration)
                    releases.append(self._count_against_limits(declaration, release))
            rendered = list(zip(declarations, in_parallel(self._render, releases), strict=True))
            _drop_replaced_objects(rendered)
            for declaration, rendering in rendered:
                pending += self._store_rendering(rendering, declaration)

    def _next_round(self, pending: list[_Declaration]) -> tuple[list[_Declaration], list[_Declaration]]:
        """Read the pending declarations, and split them into those to render now and those that must wait."""
        only_helm_releases = all(declaration.is_helm_release for declaration in pending)
        for declaration in pending:
            # The last round may have rendered a ConfigMap or a source that the declaration refers to.
            if declaration.open_references != 0 and (only_helm_releases or not declaration.is_helm_release):
                self._read_releases(declaration)
        if only_helm_releases:
            return pending, []
        first_order = min(declaration.order for declaration in pending)
        ready = [declaration for declaration in pending if declaration.order == first_order]
        waiting = [declaration for declaration in pending if declaration.order != first_order]
        return ready, waiting

    def _count_against_limits(self, declaration: _Declaration, release: Release) -> Release:
        """Count the release and return it. Past a limit, return a release that only reports the limit."""
        self._release_count += 1
        if self._release_count <= MAX_RELEASES and len(declaration.ancestors) < MAX_RELEASE_LEVELS:
            return release
        detail = f"the limit is {MAX_RELEASES:,} releases, {MAX_RELEASE_LEVELS} levels deep"
        return Release(release.ref, release.place, ObstacleError(Obstacle.TOO_MANY, detail))

    def _store_rendering(self, rendering: Rendering, declaration: _Declaration) -> Iterator[_Declaration]:
        """Store a rendering, and yield the declarations among its objects.

        A release that manages itself, as flux-system does, is followed only once.
        """
        rendering.documents = list(self._reader.included(rendering.documents))
        if rendering.release.unknown or (declaration.document and declaration.document.origin.may_be_overridden):
            rendering.documents = list(map(mark_overridable, rendering.documents))
        found_in = FoundIn(declaration.found_in.root, rendering)
        ancestors = (*declaration.ancestors, rendering.release.ref)
        self._renderings[found_in.root].append((rendering, declaration.document))
        self._references.add(rendering.documents, found_in)
        for document in filter(declares_release, rendering.documents):
            if ref_of(document) not in ancestors:
                yield _Declaration(document, found_in, ancestors)

    def _read_releases(self, declaration: _Declaration) -> None:
        """Read the releases from a Flux, Argo CD, helmfile, k3s or Terraform declaration, and store them in it.

        An error is stored as a release that failed.
        """
        document, root = declaration.document, declaration.found_in.root
        open_references = []

        def find(kind: str, namespace: str, name: str) -> Document | None:
            """Return the object that the declaration refers to, and note if a later rendering may change the answer."""
            assert document is not None
            referenced, is_final = self._references.find(kind, namespace, name, document, declaration.found_in)
            if not is_final:
                open_references.append(name)
            return referenced

        context = Context(
            self._repository(root),
            self._reader.renderer.programs,
            find,
            self._reader.may_run_helmfile,
            self._is_scanned_or_excluded,
            self._assumptions,
            self._references.argo_cluster_secrets,
            self._policy_clusters,
        )
        try:
            if document:
                declaration.releases = list(reader_of(document)(document, context))
            else:
                from taintwise.sources.releases.helmfile.releases import read_helmfile

                declaration.releases = list(read_helmfile(Path(root.path), context))
        except (InputError, OSError, RecursionError) as error:
            ref = ref_of(document) if document else ObjectRef("Helmfile", "", Path(root.path).name)
            place = document.place() if document else FieldRef(Origin(OriginKind.FILE, root.path, 1))
            cause = TOO_DEEP if isinstance(error, RecursionError) else str(error)
            declaration.releases = [Release(ref, place, error if isinstance(error, InputError) else InputError(cause))]
        declaration.open_references = len(open_references)

    def _is_scanned_or_excluded(self, file: Path) -> bool:
        """Return whether the run reads this file as a source, or the user has excluded the file."""
        return real_path(file) in self._inputs or self._reader.is_excluded(file)

    def _repository(self, source: Source) -> Repository:
        """Return the outermost folder that the user named and that holds the source.

        For a file that the user named, the file's folder is used. Outside git, that file may refer to anything in the
        working folder, if the file is itself inside the working folder.
        """
        path = source.key[0]
        holders = [repository for repository in self._folders if path.is_relative_to(real_path(repository.folder))]
        if holders:
            return min(holders, key=lambda repository: len(real_path(repository.folder).parts))
        is_here = source.path == STDIN or path.is_relative_to(real_path("."))
        return Repository(Path(source.path).parent, within=Path() if is_here else None)

    def _documents_as_written(self, outcomes: Outcomes, is_core: bool) -> Iterator[tuple[Source, Document]]:
        """Yield the sources' unrendered documents: ConfigMaps and Secrets if `is_core`, or else custom resources."""
        for source, outcome in outcomes.items():
            if isinstance(outcome, ObjectSet):
                documents = self._reader.reread(source) if is_core else outcome.others
                for document in documents:
                    yield source, document

    def _installed_objects(self, source: Source, destinations: list[str]) -> Iterator[ObjectSet]:
        """Yield the objects of each release under a root. A release that renders the same twice is yielded once.

        If `destinations` names several clusters, the objects are marked as uncertain, and get a note.
        """
        for rendering, declaration in self._renderings.get(source, ()):
            release = rendering.release
            objects = [document.data for document in rendering.documents]
            tolerations = [written.entries for written in rendering.unrendered]
            taints = [written.taints for written in rendering.unrendered_taints]
            result = objects, tolerations, taints, str(rendering.error)
            earlier_results = self._seen.setdefault((release.ref, release.place.origin.locate()), [])
            if result in earlier_results:
                continue
            earlier_results.append(result)
            contents = release_objects(rendering, declaration, self._reader.gather)
            if len(destinations) > 1:
                contents = _for_several_clusters(destinations, contents)
            yield contents

    def _combine_outcomes(self, covered: set[Part]) -> Outcomes:
        """Return each source's final outcome: its objects as written, unless covered, and what its releases install."""
        failed = self._parts_of_failures(lambda error: True)
        blocked = self._parts_of_failures(lambda error: isinstance(error, UnreadError))
        covered = covered | self._parts_of_failures(_reaches_outside)
        destinations = self._destinations()
        outcomes: Outcomes = {}
        notes = list(dict.fromkeys(self._assumptions))
        for source, outcome in self._outcomes.items():
            object_sets = list(self._installed_objects(source, destinations))
            is_kept, source_notes = self._decide_standalone_check(source, covered)
            notes += source_notes
            if is_kept and isinstance(outcome, ObjectSet):
                # The release that failed might have patched these objects.
                object_sets.insert(0, mark_uncertain(outcome) if source.key in failed else outcome)
            if object_sets or self._is_helmfile(source):
                outcomes[source] = ObjectSet.joined(object_sets)
            elif is_kept and not _is_reported_by_release(source, outcome, failed, blocked):
                outcomes[source] = outcome
        if notes:
            self._add_to_first_root(outcomes, notes)
        return outcomes

    def renderings_with_declarations(self) -> Iterator[tuple[Rendering, Document | None]]:
        """Yield each rendering with the object that declares its release, which is None for a helmfile."""
        for renderings in self._renderings.values():
            yield from renderings

    def _all_renderings(self) -> Iterator[Rendering]:
        for rendering, _ in self.renderings_with_declarations():
            yield rendering

    def _parts_of_failures(self, matches: Callable[[InputError], bool]) -> set[Part]:
        """Return the parts of the releases that failed with a matching error."""
        releases = []
        for rendering in self._all_renderings():
            if rendering.error and matches(rendering.error):
                releases.append(rendering.release)
        return self._parts_of(releases)

    def _destinations(self) -> list[str]:
        """Return the names of the clusters that the rendered releases are deployed to."""
        releases = [rendering.release for rendering in self._all_renderings() if not rendering.error]
        return sorted({release.destination or "the local cluster" for release in releases})

    def _decide_standalone_check(self, source: Source, covered: set[Part]) -> tuple[bool, list[Assumption]]:
        """Return whether the source is checked by itself, apart from any release, and notes for the report.

        A chart that only its releases render does not get `--values`, and a note says so.
        """
        if source.key not in covered:
            return True, []
        if not self._reader.is_given_values(source):
            return False, []
        if source.is_named:
            return True, []
        if any(rendering.uses_set_values for rendering in self._all_renderings()):
            return False, []
        message = (
            f"--values and --set do not apply to {source.path}, because that chart gets its values from the Helm "
            "releases that install it."
        )
        return False, [Assumption(AssumptionKind.UNUSED_OPTION, message)]

    def _is_helmfile(self, source: Source) -> bool:
        """Return whether the source was recognised as a helmfile when the declarations were collected."""
        return source in self._roots and self._roots[source][0].document is None

    def _add_to_first_root(self, outcomes: Outcomes, notes: list[Assumption]) -> None:
        """Add the notes to the first root that has objects, so that the report shows each note once."""
        for source in self._renderings:
            outcome = outcomes.get(source)
            if isinstance(outcome, ObjectSet):
                outcomes[source] = ObjectSet.joined([outcome, ObjectSet(assumptions=notes)])
                return


def _drop_replaced_objects(rendered: list[tuple[_Declaration, Rendering]]) -> None:
    """Remove each object that a later source of the same Argo CD Application also gives. The last one is applied."""
    later: set[tuple[_Declaration, ObjectRef]] = set()
    for declaration, rendering in reversed(rendered):
        if later:
            rendering.documents = [
                document for document in rendering.documents if (declaration, ref_of(document)) not in later
            ]
        if rendering.release.replaces_earlier:
            # Objects with only a generateName are all created, so they replace nothing.
            named = [document for document in rendering.documents if dig(document.data, "metadata", "name")]
            later.update((declaration, ref_of(document)) for document in named)


def _reaches_outside(error: InputError | None) -> bool:
    """Return whether a release failed because it names a path outside the repository."""
    return isinstance(error, ObstacleError) and error.obstacle is Obstacle.OUTSIDE


def _is_reported_by_release(source: Source, outcome: object, failed: set[Part], blocked: set[Part]) -> bool:
    """Return whether the source's own error can be left out, because a release that uses it reports the cause.

    `failed` holds the parts of all releases that were not rendered. `blocked` holds the parts of those that taintwise
    cannot render by design, for example because they need a plugin.
    """
    if outcome is None or isinstance(outcome, UnreadError):
        return source.key in failed
    return source.kind is OriginKind.KUSTOMIZE and source.key in blocked


def _for_several_clusters(destinations: list[str], contents: ObjectSet) -> ObjectSet:
    """Mark a release's objects as uncertain, because the checked nodes may belong to another cluster."""
    contents = mark_uncertain(contents)
    message = (
        f"The releases are deployed to several clusters ({join_words(destinations)}), but are all checked against "
        "the same nodes."
    )
    contents.assumptions.append(Assumption(AssumptionKind.CLUSTERS, message))
    return contents
