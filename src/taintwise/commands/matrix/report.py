"""The output of `matrix`, as text and as JSON."""

from collections.abc import Iterator

from taintwise.commands.common.json_document import json_document
from taintwise.commands.common.terminal import Style, Verbatim, caveat_lines, paragraphs
from taintwise.commands.matrix.table import Cell, Column, Matrix, Row, Table
from taintwise.formats.safe_text import safe_to_show
from taintwise.scheduling.blockers import Filter
from taintwise.scheduling.filters.pool import Answer

_GAP = "  "
_COLOURS = {Answer.YES: "green", Answer.NO: "", Answer.UNKNOWN: "yellow"}
_FILTER_LABELS = {
    Filter.NODE_NAME: "nodeName",
    Filter.NODE_AFFINITY: "not selected",
    Filter.RESOURCES: "resources",
    Filter.VOLUMES: "volume",
    Filter.SPREAD: "topology",
    Filter.DEVICES: "devices",
    Filter.FEATURES: "feature",
}
_TextColumn = list[tuple[str, str]]  # the text and the colour of each line, from the heading down


def matrix_text(matrix: Matrix, style: Style) -> str:
    """Return the matrix as aligned text. On a terminal, the columns that do not fit continue in a table below."""
    blocks: list[list[str]] = []
    for table in matrix.tables:
        heading = [style.paint(f"Cluster {table.cluster}", "bold")] if table.cluster else []
        for columns in _split_to_fit(table, style.width):
            blocks.append([*heading, *_aligned_lines(columns, style)])
    return paragraphs(*blocks, caveat_lines(matrix, style), style=style)


def cell_text(cell: Cell, column: Column) -> str:
    """Return the short text of a cell, such as `yes: 2 of 3 nodes` or `no: dedicated=gpu`."""
    if cell.answer is Answer.YES and 0 < cell.nodes < column.nodes:
        return f"yes: {cell.nodes} of {column.nodes} nodes"
    if cell.answer is not Answer.NO:
        return cell.answer
    causes = [_FILTER_LABELS[failed] for failed in cell.filters if failed in _FILTER_LABELS]
    causes += [taint.pair for taint in cell.taints]
    causes += cell.device_taints
    return f"no: {', '.join(dict.fromkeys(causes)) or cell.reasons[0]}"


def row_title(row: Row) -> str:
    """Return the workload's name, with its component or the platform that manages it."""
    if row.component:
        return f"{row.object} ({row.component})"
    if row.managed_by:
        return f"{row.object} ({row.managed_by} add-on)"
    return str(row.object)


def _split_to_fit(table: Table, width: int | None) -> Iterator[list[_TextColumn]]:
    """Yield groups of columns that fit in the width. Each group starts with the names of the workloads."""
    titles = [("WORKLOAD", "bold")]
    titles += [(row_title(row), "") for row in table.rows]
    group = [titles]
    for position, column in enumerate(table.columns):
        texts = [(column.name, "bold")]
        for row in table.rows:
            cell = row.cells[position]
            texts.append((cell_text(cell, column), _COLOURS[cell.answer]))
        needed_width = sum(_width(earlier) + len(_GAP) for earlier in group) + _width(texts)
        if len(group) > 1 and width is not None and needed_width > width:
            yield group
            group = [titles]
        group.append(texts)
    yield group


def _width(column: _TextColumn) -> int:
    return max(len(safe_to_show(text)) for text, _ in column)


def _aligned_lines(columns: list[_TextColumn], style: Style) -> Iterator[str]:
    """Yield the table's lines, with each column padded to its widest cell."""
    widths = [_width(column) for column in columns]
    for cells in zip(*columns, strict=True):
        padded = []
        for (text, colour), width in zip(cells, widths, strict=True):
            # `ljust` would count the colour codes as part of the text.
            padded.append(style.paint(text, colour) + " " * (width - len(safe_to_show(text))))
        yield Verbatim(_GAP.join(padded).rstrip())


def matrix_json(matrix: Matrix) -> str:
    """Return the matrix as JSON. The pools and the workloads of all clusters are in one list each."""
    pools = []
    workloads = []
    for table in matrix.tables:
        pools += [_pool_fields(table, column) for column in table.columns]
        workloads += [_row_fields(table, row) for row in table.rows]
    return json_document({"pools": pools, "workloads": workloads}, matrix.assumptions, matrix.unread)


def _pool_fields(table: Table, column: Column) -> dict[str, object]:
    taints = list(map(str, column.taints))
    return {"name": column.name, "cluster": table.cluster or None, "taints": taints, "nodes": column.nodes}


def _row_fields(table: Table, row: Row) -> dict[str, object]:
    """Return the JSON object for one workload's row."""
    return {
        "object": str(row.object),
        "component": row.component or None,
        "cluster": table.cluster or None,
        "managedBy": row.managed_by or None,
        "file": row.location.file or None,
        "line": row.location.line or None,
        "cells": [_cell_fields(column, cell) for column, cell in zip(table.columns, row.cells, strict=True)],
    }


def _cell_fields(column: Column, cell: Cell) -> dict[str, object]:
    taints = list(map(str, cell.taints))
    return {"pool": column.name, "answer": cell.answer, "taints": taints, "reasons": cell.reasons, "nodes": cell.nodes}
