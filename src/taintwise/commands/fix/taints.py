"""Corrects misspelt taints in the manifests of nodes and pools, such as `effect: NO_SCHEDULE`.

This runs before the workloads are fixed, because their fixes depend on the corrected taints. A corrected taint starts
to keep pods away, so the whole cluster is checked again, and a correction that causes a new finding is not made.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress

from msgspec.structs import replace

from taintwise.commands.fix.edit.fields import correction_for
from taintwise.commands.fix.edit.operations import Change, EditError, Operation
from taintwise.commands.fix.edit.source_file import SourceFile
from taintwise.commands.fix.plan.verify import open_findings
from taintwise.commands.fix.result import Fix, Unfixed
from taintwise.commands.fix.workspace import Workspace
from taintwise.decode.objects.templates import PodTemplateCache
from taintwise.formats.streams import documents_in
from taintwise.model.cluster import Cluster
from taintwise.model.findings import Finding
from taintwise.model.nodes import Node
from taintwise.model.origins import FieldError, FieldPath, FieldRef, OriginKind
from taintwise.model.pools import Pool
from taintwise.model.workloads import ObjectRef
from taintwise.policy.reading import LoadedPolicy
from taintwise.scheduling.validation import taint_problems
from taintwise.sources.clusters import build_clusters
from taintwise.sources.manifests import decode_documents
from taintwise.state.cluster import ClusterState

# The operations on one object, each with its description for the user.
_Steps = dict[Operation, str]
# The steps for one file, by the object, the number of its document, and its path in that document.
_Corrections = dict[tuple[ObjectRef, int, FieldPath], _Steps]


def fix_taints(clusters: list[Cluster], workspace: Workspace) -> list[Cluster]:
    """Correct the taints in the workspace's files, and return the clusters with the corrected taints."""
    for file in _corrections_by_file(clusters, workspace):
        # If the file cannot be opened, its findings are listed later, with the other findings that have no fix.
        with suppress(EditError):
            clusters = _fix_file(clusters, workspace.open(file), workspace)
    return clusters


def _corrections_by_file(clusters: list[Cluster], workspace: Workspace) -> dict[str, _Corrections]:
    """Collect the corrections to the taints of nodes and pools, grouped by the file to edit."""
    corrections: defaultdict[str, _Corrections] = defaultdict(lambda: defaultdict(dict))
    for cluster in clusters:
        for ref, field_error in _taint_errors(cluster):
            origin = field_error.place.origin
            correction = correction_for(field_error)
            if origin.kind is OriginKind.FILE and correction and workspace.can_open(origin.file):
                description, operation = correction
                corrections[origin.file][ref, origin.document, origin.path][operation] = description
    return corrections


def _taint_errors(cluster: Cluster) -> Iterator[tuple[ObjectRef, FieldError]]:
    """Yield the field errors of each node and pool."""
    for node in cluster.nodes:
        # Wrong values come before wrong field names, because renaming a field changes the paths below it.
        for position, invalid in taint_problems(node.taints):
            place = FieldRef(node.origin, ("spec", "taints", position, invalid.field))
            yield node.ref, FieldError("invalid-taint", place, invalid.problem, invalid.hint, None, invalid.should_be)
        for field_error in node.field_errors:
            yield node.ref, field_error
    for pool in cluster.pools:
        for field_error in pool.field_errors:
            yield pool.ref, field_error


def _fix_file(clusters: list[Cluster], source: SourceFile, workspace: Workspace) -> list[Cluster]:
    """Make all the corrections in one file, or none of them. Return the clusters as they are afterwards.

    The fixes are added to `workspace`. No correction is made if an edit fails, if the corrections cause a new finding,
    or if the file is protected, for example by a signature.
    """
    applied = _apply_corrections(clusters, source, workspace)
    if applied is None:
        source.text = source.original
        return clusters
    corrected, steps_by_object = applied

    before, after = _findings_by_identity(clusters), _findings_by_identity(corrected)
    cleared = [finding for key, finding in before.items() if key not in after and finding.object in steps_by_object]
    caused = [finding for key, finding in after.items() if key not in before]
    if caused:
        source.text = source.original
        new = caused[0]
        reason = (
            "The taint was not corrected, "
            f"because that would cause a new {new.severity} ({new.rule}) on {new.object}: {new.message}"
        )
        workspace.unfixed += [Unfixed(finding, reason) for finding in cleared]
        return clusters
    if source.protection:
        # The file keeps its taints, so the workloads are planned for the cluster as it is now.
        source.text = source.original
        for finding in cleared:
            instructions = ". ".join(steps_by_object[finding.object].values())
            workspace.unfixed.append(Unfixed(finding, f"The file {source.protection}: {instructions}."))
        return clusters

    for ref, steps in steps_by_object.items():
        clears = tuple(finding for finding in cleared if finding.object == ref)
        workspace.fixes.append(Fix(object=ref, file=source.name, steps=tuple(steps.values()), clears=clears))
    return corrected


def _apply_corrections(
    clusters: list[Cluster], source: SourceFile, workspace: Workspace
) -> tuple[list[Cluster], dict[ObjectRef, _Steps]] | None:
    """Edit the file's text until no correction is left. Return the new clusters and the steps, or None on failure."""
    steps_by_object: defaultdict[ObjectRef, _Steps] = defaultdict(dict)
    # One correction can uncover the next, so the file is read again after each round.
    while corrections := _corrections_by_file(clusters, workspace).get(source.name):
        # A correction that was already made and is still needed did not help, and would repeat without end.
        if any(steps_by_object[ref].keys() & steps.keys() for (ref, _, _), steps in corrections.items()):
            return None
        changes = [Change(document, path, tuple(steps)) for (_, document, path), steps in corrections.items()]
        refused = source.apply(changes)
        if refused:
            return None
        for (ref, _, _), steps in corrections.items():
            steps_by_object[ref] |= steps
        clusters = [_with_edited_file(cluster, source) for cluster in clusters]
    return clusters, steps_by_object


def _with_edited_file(cluster: Cluster, source: SourceFile) -> Cluster:
    """Return the cluster with this file's nodes and pools read again from the edited text."""
    contents = decode_documents(documents_in(source.content, source.name), PodTemplateCache(), strict=False)
    reread_clusters = build_clusters(contents, LoadedPolicy(cluster.policy)) if contents else []
    edited_nodes: dict[str, Node] = {}
    edited_pools: dict[object, Pool] = {}
    for reread in reread_clusters:
        edited_nodes |= {node.name: node for node in reread.nodes}
        edited_pools |= {(pool.ref, pool.name): pool for pool in reread.pools}

    nodes, pools = list(cluster.nodes), list(cluster.pools)
    for position, node in enumerate(cluster.nodes):
        if node.origin.file == source.name:
            nodes[position] = edited_nodes.get(node.name, node)
    for position, pool in enumerate(cluster.pools):
        if pool.place.origin.file == source.name:
            pools[position] = edited_pools.get((pool.ref, pool.name), pool)
    return replace(cluster, nodes=tuple(nodes), pools=tuple(pools))


def _findings_by_identity(clusters: Iterable[Cluster]) -> dict[object, Finding]:
    """Return the clusters' warnings and errors, each under a key that an edit of the file does not change."""
    findings: dict[object, Finding] = {}
    for cluster in clusters:
        for finding in open_findings(ClusterState(cluster), cluster.workloads):
            findings[finding.rule, finding.object, finding.severity, finding.location.file] = finding
    return findings
