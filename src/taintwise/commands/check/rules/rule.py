"""Defines what a rule is and what it reports, with helpers that the rules share."""

import re
from collections.abc import Callable, Iterable, Iterator

from msgspec import Struct

from taintwise.commands.check.causes import error_cause
from taintwise.model.findings import Severity
from taintwise.model.origins import FieldRef, OriginKind
from taintwise.model.taints import Taint
from taintwise.model.text import named
from taintwise.model.workloads import ObjectRef, Role, Workload
from taintwise.scheduling.node_index import NodeSet
from taintwise.scheduling.tolerations import first_match
from taintwise.state.cluster import ClusterState
from taintwise.state.initial import NodeGroup


class Diagnostic(Struct, frozen=True):
    """One problem that a rule reports. A rule's diagnostics for one object are merged into one finding."""

    severity: Severity
    place: FieldRef  # the field at fault
    message: str  # what will happen
    hint: str  # what to do
    nodes: NodeSet = 0
    pools: tuple[str, ...] = ()
    pods: tuple[str, ...] | None = None  # the affected pods; None means all of the workload's pods
    # What a baseline records (see check/causes.py). If this is empty, the field at `place` is the cause.
    causes: tuple[str, ...] = ()


WorkloadCheck = Callable[[ClusterState, Workload], Iterable[Diagnostic]]


class Rule(Struct, frozen=True, kw_only=True):
    """A rule's name and summary, and the functions that find its diagnostics.

    The rest of the rule's documentation is the file `pages/NAME.md` in this package.

    `on_workload` is called once for each workload. `on_cluster` is called once for each cluster, and yields pairs of an
    object and a diagnostic. A rule may have both.
    """

    name: str
    severity: str  # text for the rule reference; each diagnostic has its own severity
    summary: str
    on_workload: WorkloadCheck | None = None
    on_cluster: Callable[[ClusterState], Iterable[tuple[Workload | ObjectRef, Diagnostic]]] | None = None
    on_reports: WorkloadCheck | None = None  # replaces `on_workload` if the nodes or the placement are unknown
    needs_nodes: bool = False  # skip the rule if the input has no nodes or pools
    for_managed: bool = False  # also check a platform's add-ons, which the user cannot edit

    def read_page(self) -> str:
        """Return the rule's Markdown page, which starts at its first section."""
        # Imported here, because `check` must start at once and rarely needs a page.
        from importlib import resources

        return resources.files(__package__).joinpath("pages", f"{self.name}.md").read_text(encoding="utf-8")

    def read_details(self) -> str:
        """Return the sections of the page that come before the examples, as paragraphs without headings."""
        explanation = self.read_page().partition("## Failing example")[0]
        paragraphs = []
        for paragraph in explanation.strip().split("\n\n"):
            if not paragraph.startswith("#"):
                # Join the lines of a paragraph, but keep each item of a list on a line of its own.
                paragraphs.append(re.sub(r"\n(?!- ) *", " ", paragraph))
        return "\n\n".join(paragraphs)


BY_ROLE = "warning; error for a critical or bootstrap workload"


def severity_by_role(state: ClusterState, workload: Workload) -> Severity:
    """Return ERROR for a `critical` or `bootstrap` workload, and WARNING for any other workload."""
    return Severity.ERROR if state.role(workload) in (Role.CRITICAL, Role.BOOTSTRAP) else Severity.WARNING


def source_diagnostics(rule: str, state: ClusterState) -> Iterator[tuple[Workload | ObjectRef, Diagnostic]]:
    """Yield the object and a diagnostic for each mistake of this rule that was found while files were read.

    An example is a duplicate YAML key. The object is the workload if the cluster has a workload of that name, and
    otherwise a reference.
    """
    seen = set()
    for source_error in state.cluster.source_errors:
        ref, error = source_error.object, source_error.error
        if error.rule != rule:
            continue
        # A release's inline values are read twice: as part of the object, and as Helm values.
        location = error.place.origin.locate(error.place.path)
        if (ref, location, error.hint) in seen:
            continue
        seen.add((ref, location, error.hint))
        namesakes = [workload for workload in state.cluster.workloads if workload.ref == ref]
        in_same_file = [workload for workload in namesakes if workload.origin.file == error.place.origin.file]
        subject = next(iter(in_same_file + namesakes), ref)
        severity = Severity.NOTE if source_error.is_note else Severity.WARNING
        cause = error_cause(error, subject if isinstance(subject, Workload) else None)
        yield subject, Diagnostic(severity, error.place, error.message, error.hint, causes=(cause,))


def toleration_place(workload: Workload, taint: Taint) -> FieldRef:
    """Return the location of the first toleration that matches the taint.

    If the workload has no such toleration, for example because admission adds it, return the location of the list.
    """
    position = first_match(workload.template.shape.tolerations, taint)
    return workload.place("tolerations") if position is None else workload.place("tolerations", position)


def with_fix_command(advice: str, workload: Workload) -> str:
    """Return the advice as a sentence, with the `taintwise fix` command if the workload is in a manifest file."""
    origin = workload.origin
    if origin.kind is OriginKind.FILE and not workload.is_admitted:
        # A command that named only this file would leave out the nodes and pools, and could find nothing to fix.
        return f"{advice}. `taintwise fix --write` on the same input can usually make this change."
    return f"{advice}."


def pool_names(groups: Iterable[NodeGroup]) -> tuple[str, ...]:
    """Return the sorted, distinct pool names of the node groups."""
    return tuple(sorted({group.pool_name for group in groups}))


def describe_nodes_and_pools(state: ClusterState, nodes: NodeSet, declared_pools: Iterable[str] = ()) -> str:
    """Name nodes and pools for a message, such as `nodes a and b`, `pool c`, or both."""
    pools = sorted(set(declared_pools))
    parts = []
    if nodes:
        parts.append(named("node", state.initial.index.names(nodes)))
    if pools:
        parts.append(named("pool", pools))
    return " and ".join(parts)


def describe_groups(state: ClusterState, groups: list[tuple[NodeGroup, NodeSet]]) -> str:
    """Name the nodes and declared pools of these node groups for a message."""
    return describe_nodes_and_pools(
        state, sum(nodes for _, nodes in groups), (group.pool_name for group, _ in groups if group.pool)
    )
