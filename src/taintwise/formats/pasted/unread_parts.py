"""Lists the parts of a paste that were not understood or that show too little, each with the command to run instead.

Each part becomes an `Unread` entry, which the report lists as "not checked".
"""

import re
from collections.abc import Iterator

from taintwise.formats.pasted import NODES_COMMAND
from taintwise.formats.pasted.listings import BudgetRow, DaemonSetRow, NodeRow, PodRow, is_known_row
from taintwise.model.origins import Location
from taintwise.model.text import join_words
from taintwise.model.unread import Unread, UnreadKind

_HEADER = re.compile(r"[\s>`]*+(?:NAMESPACE ++)?NAME(?: ++[A-Z][A-Z()%/_-]*+)++`*")
_WARNING_EVENT = re.compile(r"(?<![\w\[])Warning {1,40}+([A-Z][A-Za-z]++) {2}")
# A pod with one of these statuses needs no comment of its own: it is healthy, or it is explained as a Pending pod.
_UNREMARKABLE = ("Running", "Completed", "Succeeded", "Pending")
_LONGEST_QUOTE = 300


def unread_part(file: str, line: int, cause: str, hint: str, detail: str = "") -> Unread:
    """Return the "not checked" entry for one part of a paste."""
    return Unread(kind=UnreadKind.FILE, location=Location(file, line), cause=cause, detail=detail, hint=hint)


def unread_pod_rows(rows: list[PodRow], file: str) -> Iterator[Unread]:
    """Yield an entry for the pods of a table that are not Pending, and an entry for each unhealthy status."""
    by_status: dict[str, list[PodRow]] = {}
    for row in rows:
        if row.status not in _UNREMARKABLE or (row.status == "Pending" and row.node):
            by_status.setdefault(row.status, []).append(row)
    for status, similar in by_status.items():
        detail = f"{join_words(row.name for row in similar)} ({status})"
        cause = "the table does not show why a pod is not running"
        yield unread_part(file, similar[0].line, cause, "Run kubectl describe pod for each pod.", detail)
    if others := [row for row in rows if row.status != "Pending"]:
        cause = "a table of pods shows no tolerations, so only the Pending pods are read"
        yield unread_part(
            file, others[0].line, cause, "To check the other pods, pass the output of kubectl get pods -A -o yaml."
        )


def unread_node_rows(rows: list[NodeRow], file: str) -> Iterator[Unread]:
    """Yield an entry for the nodes that are known only from `kubectl get nodes`."""
    if not rows:
        return
    names: list[str] = []
    for row in rows:
        if not row.is_ready:
            names.insert(0, f"{row.name} (NotReady)")
        elif row.is_cordoned:
            names.insert(0, f"{row.name} (cordoned)")
        else:
            names.append(row.name)
    cause = "a table of nodes shows no taints and no conditions"
    yield unread_part(file, rows[0].line, cause, f"Pass the output of {NODES_COMMAND} instead.", join_words(names))


def unread_budget_rows(rows: list[BudgetRow], file: str) -> Iterator[Unread]:
    """Yield an entry for each PodDisruptionBudget (PDB) that blocks a drain now, and one entry for all other PDBs."""
    command = "kubectl get pdb,deployments,statefulsets,pods -A -o yaml | taintwise check -"
    for row in rows:
        if not row.allowed_disruptions:
            cause = "a PodDisruptionBudget allows 0 disruptions, so a drain cannot evict the pods that it covers"
            hint = f"Run more ready replicas, or relax the PDB. To see which pods the PDB covers, run: {command}"
            yield unread_part(file, row.line, cause, hint, f"{row.name} has {row.setting}")
    if others := [row for row in rows if row.allowed_disruptions]:
        cause = "a table of PodDisruptionBudgets does not show which pods they cover"
        yield unread_part(file, others[0].line, cause, f"Run {command}", join_words(row.name for row in others))


def unread_daemon_set_rows(rows: list[DaemonSetRow], file: str) -> Iterator[Unread]:
    """Yield an entry for each DaemonSet that wants no pod, and one entry for all other DaemonSets."""
    command = "kubectl get nodes,daemonsets -A -o yaml | taintwise explain"
    for row in rows:
        if row.desired_pods:
            continue
        wanted = f"has the labels {row.node_selector}" if row.node_selector else "matches its node affinity"
        cause = "a DaemonSet has DESIRED 0, so its pods run on no node"
        hint = (
            f"Either no node {wanted}, or each such node has a taint that the DaemonSet does not tolerate. To find "
            f"the cause, run: {command} ds/{row.name} -f -"
        )
        yield unread_part(file, row.line, cause, hint, row.name)
    if others := [row for row in rows if row.desired_pods]:
        cause = "a table of DaemonSets does not show which nodes have no pod of a DaemonSet"
        hint = f"Run {command} ds/NAME -f -"
        yield unread_part(file, others[0].line, cause, hint, join_words(row.name for row in others))


def has_table(lines: list[str]) -> bool:
    """Return whether a line is the header of a table that `kubectl get` printed."""
    return any(_HEADER.fullmatch(line) for line in lines)


def has_warning_event(lines: list[str]) -> bool:
    """Return whether a line is a row of kubectl's table of events, with the type Warning."""
    return any(_WARNING_EVENT.search(line) for line in lines)


def unread_lines(lines: list[str], used_lines: set[int], file: str) -> Iterator[Unread]:
    """Yield an entry for each table of another kind, and for each kind of Warning event that was not understood.

    `used_lines` has the numbers of the lines that gave an object or an event.
    """
    reasons = set()
    for number, line in enumerate(lines, 1):
        if _HEADER.fullmatch(line):
            following = range(number + 1, min(number + 3, len(lines)) + 1)
            if not any(row in used_lines or is_known_row(lines[row - 1]) for row in following):
                hint = "Run the same kubectl get command with -o yaml."
                yield unread_part(
                    file, number, "taintwise cannot read this kind of table", hint, " ".join(line.split())
                )
        elif number not in used_lines and (warning := _WARNING_EVENT.search(line)) and warning[1] not in reasons:
            reasons.add(warning[1])
            quote = " ".join(line[warning.start(1) :].split())[:_LONGEST_QUOTE].rstrip(".")
            hint = "The event may show the cause. Run kubectl describe on the object that the event is about."
            yield unread_part(file, number, "taintwise does not analyse this kind of Warning event", hint, quote)
    for number, line in enumerate(lines, 1):
        if line.startswith("apiVersion:"):
            hint = "Put the manifest in a Markdown code fence (```), or in a separate file."
            yield unread_part(file, number, "a manifest is mixed with pasted output", hint)
            break
