"""Builds an Inventory from paths: finds the sources, reads the policy, and builds each cluster.

The policy and the sources depend on each other. The policy says which paths to exclude and how to render charts, but a
Policy object may itself be one of the inputs. So the policy is merged twice: after the plain files are read, and again
after the charts and kustomizations are rendered.

A source's *outcome* is what reading the source gave: its objects, an error, or None. *Unread* input could not be
checked, and the report lists it with the cause. A *group* holds the sources of one cluster.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cache, partial
from pathlib import Path

from msgspec import structs

from taintwise.decode.objects.contents import ObjectSet
from taintwise.formats.boundary import Boundary
from taintwise.formats.documents import Document
from taintwise.formats.files import real_path
from taintwise.formats.remembered import remembering
from taintwise.formats.templated import has_placeholder
from taintwise.model.cluster import Cluster, Inventory
from taintwise.model.errors import InputError
from taintwise.model.findings import Assumption, AssumptionKind
from taintwise.model.origins import Location, OriginKind
from taintwise.model.text import join_words
from taintwise.model.unread import Unread, UnreadError, UnreadKind
from taintwise.policy.reading import LoadedPolicy, is_policy
from taintwise.sources import scripts
from taintwise.sources.across_releases import keep_lists_that_another_release_uses, probe_own_charts
from taintwise.sources.clusters import build_clusters
from taintwise.sources.discovery import Variant, left_out_note, read_variants, unused_test_clusters
from taintwise.sources.groups import BoundaryOf, ClusterSources, group_sources, listed_paths
from taintwise.sources.guessed_clusters import FilledGroup, guess_groups, with_guesses, with_note_on_guess
from taintwise.sources.ignore import exclusion_test
from taintwise.sources.kubernetes_version import VersionFinder, kubernetes_version
from taintwise.sources.manifests import unrendered_template_error
from taintwise.sources.policy_files import PolicySources
from taintwise.sources.reader import Outcome, Outcomes, RenderOptions, SourceReader
from taintwise.sources.releases.detection import with_rendered_releases
from taintwise.sources.scan import Scan, Source, find_sources
from taintwise.sources.skipped import skipped_notes, skipped_unread
from taintwise.terraform.documents import BlockSource


@remembering()
def build_inventory(
    paths: Sequence[str],
    live: ObjectSet | None,
    policies: PolicySources,
    exclude: Sequence[str],
    arguments: RenderOptions,
    reader: SourceReader,
) -> Inventory:
    """Read the paths, and return the clusters that they describe. `live` is added to every cluster."""
    reader.boundary = Boundary.of_typed_paths(paths)
    boundary_of = partial(policies.boundary_of, checked=reader.boundary)
    scan, policy, file_outcomes = _scan_and_find_policy(paths, exclude, policies, arguments, reader, boundary_of)

    reader.is_excluded = exclusion_test(paths, (*exclude, *policy.policy.exclude))
    reader.policy_clusters = policy.policy.clusters
    reader.set_arguments = arguments.set_values
    reader.chart_copies = policies.chart_copies(policy, reader.boundary)
    groups = group_sources(scan.sources, policy, arguments, reader, boundary_of)
    _allow_option_files(reader, groups)

    version_finders = [partial(kubernetes_version, _stated_version(policy, group), live) for group in groups]
    outcomes = []
    for group, find_version in zip(groups, version_finders, strict=True):
        outcomes.append(reader.read_all(group.sources, group.arguments, find_version))
    rendered = [outcome for source, outcome in _all_outcomes(outcomes) if source.kind is not OriginKind.FILE]
    policy = policies.with_input_policies([*file_outcomes, *rendered])
    # A live cluster is one cluster, whatever the paths suggest.
    may_guess = not policy.policy.clusters and live is None
    variants = read_variants(outcomes[0], reader, fewest_sets=2) if may_guess and not arguments.var_files else []
    outcomes, variants = _with_releases(outcomes, variants, version_finders, reader, paths)
    keep_lists_that_another_release_uses([*outcomes, *({variant.source: variant.outcome} for variant in variants)])
    probe_own_charts(outcomes)

    # A linter's kind cluster that no entry of the policy lists must not become a cluster by itself.
    has_listed_cluster = bool(_groups_with_content(groups[:-1], outcomes[:-1]))
    test_clusters = unused_test_clusters(outcomes[-1]) if has_listed_cluster else []
    for source in test_clusters:
        del outcomes[-1][source]

    filled_groups = _groups_with_content(groups, outcomes)
    errors = scan.errors
    passed_over, unread = _sort_out_unchecked(outcomes, errors, has_live_cluster=live is not None)
    notes = [*policies.notes(policy), *_unused_option_notes(arguments, scan.sources)]
    if len(groups) > 1 and filled_groups:
        notes += _cluster_entry_notes(groups, outcomes[-1])
    notes += map(left_out_note, test_clusters)
    notes += reader.failed_pull_notes()
    notes += skipped_notes(scan, reader.boundary)
    unread = _without_policy_links(unread, policies)
    unread = _without_checked_user_data(unread, outcomes)
    shared_unread = [
        *policies.unread,
        *_broken_unclaimed_inputs(outcomes[-1], unread),
        *skipped_unread(scan, reader.boundary, reader.checked_as_parts()),
    ]

    def build(
        groups_to_build: list[FilledGroup], found_errors: list[InputError], may_split: bool
    ) -> tuple[Cluster, ...]:
        """Build the clusters of these groups. Broken custom resources are added to `found_errors`.

        `may_split` allows a group that defines several clusters to be divided into those clusters.
        """
        clusters: list[Cluster] = []
        for group, group_outcomes in groups_to_build:
            # A chart that needs values is unread by default, but a guessed cluster may have given it a values file.
            unread_sources = [
                unread[source]
                for source, outcome in group_outcomes.items()
                if source in unread and not isinstance(outcome, ObjectSet)
            ]
            group_unread = list(dict.fromkeys([*unread_sources, *group.unread, *shared_unread]))
            candidates = (live, *group_outcomes.values(), ObjectSet(assumptions=notes, unread=group_unread))
            contents = ObjectSet.joined([objects for objects in candidates if isinstance(objects, ObjectSet)])
            built = _build_skipping_broken_files(contents, policy, group.name, found_errors, may_split)
            clusters += [with_guesses(cluster, group, group_outcomes) for cluster in built]
        return _without_empty_rest(clusters)

    # Even an input with no content gives a cluster, which carries the notes.
    stated_groups = filled_groups or [(groups[-1], outcomes[-1])]
    guessed_groups, guess_notes = (
        guess_groups(outcomes[0], variants, paths, arguments, reader, version_finders[0]) if may_guess else ([], [])
    )
    clusters = build(guessed_groups or stated_groups, errors, may_split=live is None)
    unsplit = None
    if any(cluster.is_guessed for cluster in clusters):
        clusters = with_note_on_guess(clusters, guess_notes)
        unsplit = cache(lambda: build(stated_groups, [], may_split=False))
    distinct_errors = {str(error): error for error in errors}
    return Inventory(
        clusters=clusters,
        passed_over=passed_over,
        errors=tuple(distinct_errors.values()),
        roots=reader.boundary.roots,
        unsplit=unsplit,
    )


def _with_releases(
    outcomes: list[Outcomes],
    variants: list[Variant],
    version_finders: Sequence[VersionFinder],
    reader: SourceReader,
    paths: Sequence[str],
) -> tuple[list[Outcomes], list[Variant]]:
    """Return the outcomes and the variants of root modules, each with the objects that its releases install.

    A variant is a Terraform root module that was evaluated with one set of tfvars files.
    """
    variant_outcomes = [{variant.source: variant.outcome} for variant in variants]
    finders = [version_finders[-1]] * len(variants) + list(version_finders)
    rendered = with_rendered_releases([*variant_outcomes, *outcomes], finders, reader, paths)
    rendered_variants = []
    for variant, own_outcomes in zip(variants, rendered, strict=False):
        rendered_variants.append(variant._replace(outcome=own_outcomes.get(variant.source)))
    return rendered[len(variants) :], rendered_variants


def _scan_and_find_policy(
    paths: Sequence[str],
    exclude: Sequence[str],
    policies: PolicySources,
    arguments: RenderOptions,
    reader: SourceReader,
    boundary_of: BoundaryOf,
) -> tuple[Scan, LoadedPolicy, list[Outcome]]:
    """Return the scan, the policy with every Policy found in a plain file, and the outcomes of the plain files."""

    def scan_with(policy: LoadedPolicy) -> Scan:
        patterns = (*exclude, *policy.policy.exclude)
        return find_sources(paths, patterns, reader.boundary, listed_paths(policy, boundary_of))

    scan = scan_with(policies.base_policy)
    # Files are read before any folder is rendered, because a Policy in a file may say how to render the folder.
    file_outcomes = [reader.read(source, arguments) for source in scan.sources if source.kind is OriginKind.FILE]
    policy = policies.with_input_policies(file_outcomes)
    if policy is not policies.base_policy:
        scan = scan_with(policy)
    return scan, policy, file_outcomes


def _allow_option_files(reader: SourceReader, groups: list[ClusterSources]) -> None:
    """Let the reader also read the values files, tfvars files and chart copies, by widening `reader.boundary`.

    This is safe because the user typed each path, or a policy that is allowed to name the path did so.
    """
    files: list[str] = []
    for group in groups:
        files += group.arguments.values
        files += group.arguments.var_files
    files += [copy.path for copy in reader.chart_copies]
    reader.boundary = reader.boundary.including(*map(Path, files))


def _all_outcomes(outcomes: list[Outcomes]) -> Iterator[tuple[Source, Outcome]]:
    for group_outcomes in outcomes:
        yield from group_outcomes.items()


def _groups_with_content(groups: list[ClusterSources], outcomes: list[Outcomes]) -> list[FilledGroup]:
    """Return the groups that have objects or unread input to report, each with its outcomes."""
    filled_groups = []
    for group, group_outcomes in zip(groups, outcomes, strict=True):
        if group.unread or any(map(_has_content, group_outcomes.values())):
            filled_groups.append((group, group_outcomes))
    return filled_groups


def _without_policy_links(unread: dict[Source, Unread], policies: PolicySources) -> dict[Source, Unread]:
    """Return `unread` without the symbolic links that are already reported as an unread policy file."""
    policy_links = {real_path(entry.location.file) for entry in policies.unread}
    return {source: entry for source, entry in unread.items() if source.key[0] not in policy_links}


def _without_checked_user_data(unread: dict[Source, Unread], outcomes: list[Outcomes]) -> dict[Source, Unread]:
    """Return `unread` without the scripts whose taints were read as the user data of a Terraform launch template."""
    user_data_files: set[Path] = set()
    for source, outcome in _all_outcomes(outcomes):
        if source.kind is OriginKind.TERRAFORM and isinstance(outcome, ObjectSet):
            for document in outcome.others:
                if isinstance(document.origin.locator, BlockSource):
                    user_data_files.update(map(real_path, document.origin.locator.user_data_files))
    still_unread = {}
    for source, entry in unread.items():
        if entry.cause != scripts.CAUSE or real_path(source.path) not in user_data_files:
            still_unread[source] = entry
    return still_unread


def _broken_unclaimed_inputs(unclaimed: Outcomes, unread: dict[Source, Unread]) -> list[Unread]:
    """Return the broken inputs that no cluster lists. An empty file, say, may have been meant for any cluster."""
    return [unread[source] for source in unclaimed if source in unread and unread[source].is_broken]


def _stated_version(policy: LoadedPolicy, group: ClusterSources) -> str:
    """Return the Kubernetes version that the policy gives for a cluster, or an empty string."""
    for entry in policy.policy.clusters:
        if entry.name == group.name and entry.kubernetes_version:
            return entry.kubernetes_version
    return policy.policy.cluster.kubernetes_version or ""


def _without_empty_rest(clusters: list[Cluster]) -> tuple[Cluster, ...]:
    """Drop the last, unnamed cluster if it has no workload, node or pool.

    That cluster holds the files that no entry of the policy lists. Its notes move to the last named cluster.
    """
    *named, rest = clusters
    if not named or rest.name or rest.workloads or rest.nodes or rest.pools:
        return tuple(clusters)
    assumptions = tuple(dict.fromkeys((*named[-1].assumptions, *rest.assumptions)))
    unread = tuple(dict.fromkeys((*named[-1].unread, *rest.unread)))
    return (*named[:-1], structs.replace(named[-1], assumptions=assumptions, unread=unread))


def _has_content(outcome: object) -> bool:
    """Return whether an outcome has objects, or unread input to report."""
    return isinstance(outcome, UnreadError) or _has_objects(outcome)


def _has_objects(outcome: object) -> bool:
    """Return whether an outcome holds anything besides taintwise Policy objects."""
    if not isinstance(outcome, ObjectSet):
        return False
    return replace(outcome, others=[document for document in outcome.others if not is_policy(document)]) != ObjectSet()


def _has_pods_or_nodes(outcome: object) -> bool:
    """Return whether reading a source gave any workload, pod, node, release or pool."""
    if not isinstance(outcome, ObjectSet):
        return False
    objects = outcome.declared or outcome.lone_pods or outcome.owned_pods or outcome.nodes or outcome.releases
    return bool(objects) or _has_pools(outcome.others)


def _sort_out_unchecked(
    outcomes: list[Outcomes], errors: list[InputError], has_live_cluster: bool
) -> tuple[tuple[str, ...], dict[Source, Unread]]:
    """Return the paths that gave no objects, and the sources to report as unread. Add other failures to `errors`."""
    has_objects = has_live_cluster or any(_has_objects(outcome) for _, outcome in _all_outcomes(outcomes))
    # If an unread source is all that there is to report, its cause becomes the run's error.
    is_only_input = not has_objects and sum(_has_content(outcome) for _, outcome in _all_outcomes(outcomes)) == 1
    passed_over, unread = [], {}
    for source, outcome in _all_outcomes(outcomes):
        is_named = source.is_named and source.kind is not OriginKind.TERRAFORM
        if has_objects and not source.is_named:
            outcome = _as_unread_if_broken_folder(source, outcome)
        # Broken input already exits with 2. As an error, it would keep most commands from reporting the rest.
        if isinstance(outcome, UnreadError) and not is_only_input and (outcome.unread.is_broken or not is_named):
            unread[source] = outcome.unread
            passed_over.append(source.path)
        elif isinstance(outcome, InputError):
            errors.append(outcome)
        elif outcome is None and (source.is_yaml_or_json or source.kind is not OriginKind.FILE):
            passed_over.append(source.path)
    return tuple(dict.fromkeys(passed_over)), unread


def _as_unread_if_broken_folder(source: Source, outcome: Outcome) -> Outcome:
    """Turn the error of a chart, a kustomization or a Terraform module into broken input, with a hint.

    Repositories keep old folders that nothing deploys. Such a folder must not stop `diff` or `matrix` from reporting.
    """
    if source.kind is OriginKind.FILE or not isinstance(outcome, InputError) or isinstance(outcome, UnreadError):
        return outcome
    is_module = source.kind is OriginKind.TERRAFORM
    unread = Unread(
        kind=UnreadKind.MODULE if is_module else UnreadKind.RELEASE,
        location=Location(outcome.file or source.path, outcome.line),
        cause="the folder is broken",
        detail=outcome.cause,
        hint=(
            "Correct the error. If nothing deploys the folder, leave the folder out with --exclude, or with "
            "`exclude` in the policy."
        ),
        may_define_nodes=is_module,
        is_broken=True,
    )
    return UnreadError(unread)


def _unused_option_notes(arguments: RenderOptions, sources: list[Source]) -> Iterator[Assumption]:
    """Yield a note for `--values`, `--set` or `--var-file` if the input has nothing that uses the option."""
    kinds = {source.kind for source in sources}
    if (arguments.values or arguments.set_values) and OriginKind.HELM not in kinds:
        yield Assumption(
            AssumptionKind.UNUSED_OPTION, "--values and --set have no effect, because the input has no Helm chart."
        )
    if arguments.var_files and OriginKind.TERRAFORM not in kinds:
        yield Assumption(
            AssumptionKind.UNUSED_OPTION, "--var-file has no effect, because the input has no Terraform module."
        )


def _cluster_entry_notes(groups: list[ClusterSources], unclaimed: Outcomes) -> Iterator[Assumption]:
    """Yield notes on paths that the policy's `clusters` list but that are missing, and on paths that no entry lists."""
    for group in groups:
        if group.missing:
            yield Assumption(
                AssumptionKind.CLUSTERS,
                f"taintwise cannot find {join_words(group.missing)}, which the policy lists for cluster {group.name}.",
            )
    if paths := [source.path for source, outcome in unclaimed.items() if _has_pods_or_nodes(outcome)]:
        message = (
            f"No entry of the policy's `clusters` lists {join_words(paths)}, so taintwise checks that input as a "
            "separate cluster."
        )
        yield Assumption(AssumptionKind.CLUSTERS, message)


def _build_skipping_broken_files(
    contents: ObjectSet, policy: LoadedPolicy, name: str, errors: list[InputError], may_split: bool
) -> list[Cluster]:
    """Build a group's clusters, and add to `errors` each file with a broken custom resource.

    Custom resources are first decoded here. A file with a broken one is left out, and the other files are still
    checked.
    """
    while True:
        try:
            return build_clusters(contents, policy, name, may_split)
        except InputError as error:
            broken = [document for document in contents.others if error.file and document.origin.file == error.file]
            if not broken:
                raise
            if has_placeholder(error.excerpt):
                unread = structs.replace(unrendered_template_error(error).unread, may_define_nodes=_has_pools(broken))
                contents = replace(contents, unread=[*contents.unread, unread])
            else:
                errors.append(error)
            contents = replace(
                contents, others=[document for document in contents.others if document.origin.file != error.file]
            )


def _has_pools(documents: list[Document]) -> bool:
    from taintwise.decode.pools.readers import is_pool_kind

    return any(map(is_pool_kind, documents))
