"""Turn the results of `check`, `matrix` and `simulate` into the data that the page's script draws."""

from taintwise.commands.check import report as check_report
from taintwise.commands.common.caveats import with_unread_count
from taintwise.commands.html.page import html_page
from taintwise.commands.matrix.report import cell_text, row_title
from taintwise.commands.matrix.table import Cell, Column, Matrix
from taintwise.commands.simulate import report as simulate_report
from taintwise.commands.simulate.result import (
    PERMANENTLY,
    Impact,
    NodeImpact,
    Outcome,
    Ranking,
    Simulation,
    group_impacts,
)
from taintwise.model.findings import CheckResult, Finding
from taintwise.model.text import join_words, plural, sentence
from taintwise.model.units import Duration
from taintwise.scheduling.filters.pool import Answer


def check_html(result: CheckResult, matrix: Matrix) -> str:
    """Return a page with the findings, and the matrix of workloads by pools."""
    sections = _grid_section(matrix)
    if result.findings:
        sections["findings"] = [_finding_fields(finding) for finding in result.findings]
    summary = " ".join([check_report.check_summary(result), *check_report.stale_notices(result)])
    return html_page("taintwise check", matrix.cluster_title, summary, sections, result)


def matrix_html(matrix: Matrix) -> str:
    """Return a page with the matrix of workloads by pools."""
    workloads = plural(sum(len(table.rows) for table in matrix.tables), "workload")
    pools = plural(sum(len(table.columns) for table in matrix.tables), "pool")
    summary = f"Checked {workloads} against {pools}, as if all nodes were empty and healthy."
    return html_page(
        "taintwise matrix",
        matrix.cluster_title,
        with_unread_count(summary, matrix.unread),
        _grid_section(matrix),
        matrix,
    )


def simulation_html(simulation: Simulation) -> str:
    """Return a page with the timeline, and a bar for the outage of each affected workload."""
    times = [entry.at for entry in simulation.timeline]
    rows = []
    for impact in simulation.impacts():
        if impact.outcome is not Outcome.STAYS:
            start, end = _outage_times(impact)
            times += [moment for moment in (start, end) if moment is not None]
            rows.append(_impact_fields(impact, start, end))
    # The time axis is a quarter longer than the last event, so that an outage with no end has room to be drawn.
    horizon = max(round(max(times, default=0) * 1.25), 60)
    sections = {
        "timeline": [{"at": str(Duration(entry.at)), "event": entry.event} for entry in simulation.timeline],
        "impacts": {"horizon": horizon, "scale": str(Duration(horizon)), "rows": rows},
    }
    title = simulate_report.title(simulation.event, simulation.targets)
    return html_page(
        title,
        simulation.cluster_title,
        with_unread_count(simulate_report.summary(simulation), simulation.unread),
        sections,
        simulation,
    )


def ranking_html(ranking: Ranking) -> str:
    """Return a page with the result of `simulate --each`."""
    title = simulate_report.title(ranking.event, ["each node in turn"])
    sections = {"ranking": [_ranking_row(node) for node in ranking.nodes]}
    return html_page(
        title,
        ranking.cluster_title,
        with_unread_count(simulate_report.ranking_summary(ranking), ranking.unread),
        sections,
        ranking,
    )


def _finding_fields(finding: Finding) -> dict[str, object]:
    """Return the data that the page's script needs to show one finding."""
    location = finding.location
    return {
        "severity": finding.severity,
        "rule": finding.rule,
        "object": str(finding.object),
        "file": location.file,
        "line": location.line,
        "excerpt": location.text,
        "message": finding.message,
        "hint": finding.hint,
    }


def _grid_section(matrix: Matrix) -> dict[str, object]:
    """Return the page's `grid` section, or no section if the matrix has no rows."""
    # Most cells repeat, so each distinct cell is stored once, and the rows refer to it by number.
    cell_numbers: dict[tuple[Cell, Column], int] = {}
    clusters = []
    rows = []
    for cluster_number, table in enumerate(matrix.tables):
        clusters.append({"name": table.cluster, "pools": [_pool_fields(column) for column in table.columns]})
        for row in table.rows:
            numbers = []
            for cell_and_column in zip(row.cells, table.columns, strict=True):
                numbers.append(cell_numbers.setdefault(cell_and_column, len(cell_numbers)))
            rows.append({"group": cluster_number, "name": row_title(row), "cells": numbers})
    if not rows:
        return {}
    cells = [_cell_fields(cell, column) for cell, column in cell_numbers]
    return {"grid": {"clusters": clusters, "cells": cells, "rows": rows}}


def _pool_fields(column: Column) -> dict[str, object]:
    return {"name": column.name, "taints": [str(taint) for taint in column.taints] or ["no taints"]}


def _cell_fields(cell: Cell, column: Column) -> dict[str, str]:
    return {"answer": cell.answer, "label": cell_text(cell, column), "reason": sentence(_cell_reason(cell, column))}


def _cell_reason(cell: Cell, column: Column) -> str:
    """Return the reason for a cell's answer, such as "the workload tolerates dedicated=gpu:NoSchedule"."""
    if cell.answer is not Answer.YES:
        return "; ".join(cell.reasons)
    hard_taints = [taint for taint in column.taints if taint.is_hard]
    if hard_taints and cell.nodes >= column.nodes:
        return f"the workload tolerates {join_words(hard_taints)}"
    if column.nodes:
        return f"the workload fits on {cell.nodes} of the pool's {plural(column.nodes, 'node')}"
    return "the workload fits on a new node of this pool"


def _outage_times(impact: Impact) -> tuple[float | None, float | None]:
    """Return when the workload's first pod stops serving, and when its last pod is back. None means never."""
    starts = []
    ends = []
    for pod in impact.pods:
        if pod.down_at is not None:
            starts.append(pod.down_at)
            ends.append(pod.down_at + pod.down_for)
    if not starts:
        return None, None
    if max(ends) == PERMANENTLY:
        return min(starts), None
    return min(starts), max(ends)


def _impact_fields(impact: Impact, start: float | None, end: float | None) -> dict[str, object]:
    """Return the data that the page's script needs to draw one workload on the timeline."""
    until = "onwards, permanently" if end is None else f"to {Duration(end)}"
    return {
        "outcome": impact.outcome,
        "harmful": impact.outcome.is_harmful,
        "workload": str(impact.workload),
        "reason": impact.pods[0].reason,
        "pods": f"{len(impact.pods):,} of {impact.replicas:,}",
        "from": start,
        "until": end,
        "outage": "No downtime" if start is None else f"From {Duration(start)} {until}",
    }


def _ranking_row(node: NodeImpact) -> list[str]:
    """Return the cells of one row: the node, the harmed workloads, the outages, and the number of displaced pods."""
    harmed = [f"{impact.workload} ({len(impact.pods)} {impact.outcome})" for impact in group_impacts(node.harmed)]
    return [node.node, join_words(harmed) or "none", join_words(node.outages) or "none", f"{node.displaced:,}"]
