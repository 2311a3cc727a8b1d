"""Formats the result of `diff` as text for a terminal, as Markdown for a pull-request comment, and as JSON."""

from collections.abc import Iterator, Sequence
from typing import TypeVar

from msgspec.structs import replace

from taintwise.commands.common.caveats import caveats, with_unread_count
from taintwise.commands.common.json_document import json_document
from taintwise.commands.common.markdown import bullet_lists, escaped, table, table_that_fits
from taintwise.commands.common.terminal import Style, caveat_lines, paragraphs
from taintwise.commands.diff.result import Aspect, Comparison, Difference, DiffResult, PoolChange
from taintwise.model.taints import Taint
from taintwise.model.text import join_words, plural

_INDENT = " " * 15  # the width of the column that names the aspect

Change = TypeVar("Change", Comparison, PoolChange)


def _merged(changes: Sequence[Change]) -> list[Change]:
    """Merge the changes that are equal in several clusters. The `cluster` of a merged change is like "dev and prod"."""
    clusters_by_change: dict[Change, list[str]] = {}
    for change in changes:
        clusters_by_change.setdefault(replace(change, cluster=""), []).append(change.cluster)
    merged = []
    for change, clusters in clusters_by_change.items():
        if len(clusters) == 1:
            cluster_text = clusters[0]
        else:
            cluster_text = join_words([name or "an unnamed cluster" for name in clusters], most=len(clusters))
        merged.append(replace(change, cluster=cluster_text))
    return merged


def diff_text(result: DiffResult, style: Style) -> str:
    """Return the report for a terminal: the changed pools, the changed workloads, and a summary."""
    blocks = [_pool_lines(change, style) for change in _merged(result.pools)]
    blocks += [_workload_lines(comparison, style) for comparison in _merged(result.changed)]
    return paragraphs(*blocks, caveat_lines(result, style), [style.paint(_summary(result), "bold")], style=style)


def _pool_lines(change: PoolChange, style: Style) -> Iterator[str]:
    """Yield the text lines for a changed pool: a title, the old and new taints, and the effect on the pool's nodes."""
    yield style.paint(_pool_title(change), "bold")
    if change.before != change.after:
        taints = f"{_taints_text(change.before)} -> {_taints_text(change.after)}"
        yield style.wrap(taints, "  taints".ljust(len(_INDENT)))
    if change.message:
        yield style.wrap(change.message, "  nodes".ljust(len(_INDENT)))


def _workload_lines(comparison: Comparison, style: Style) -> Iterator[str]:
    """Yield the lines of text for one changed workload."""
    yield style.paint(_workload_title(comparison), "bold")
    for difference in comparison.differences:
        line = f"  {difference.aspect:<13}" + style.paint(f"{difference.before} -> {difference.after}")
        if difference.regression:
            line += "  " + style.paint("regression", "red")
        yield line
        yield style.wrap(difference.message, _INDENT)


def _workload_title(comparison: Comparison) -> str:
    """Return a heading such as "Kafka data/events (zookeeper) in prod"."""
    title = comparison.object.title
    if comparison.component:
        title += f" ({comparison.component})"
    if comparison.cluster:
        title += f" in {comparison.cluster}"
    return title


def _pool_title(change: PoolChange) -> str:
    if change.cluster:
        return f"Pool {change.pool} in {change.cluster}"
    return f"Pool {change.pool}"


def _taints_text(taints: tuple[Taint, ...] | None) -> str:
    """Return a pool's taints on one side: "absent" if there is no such pool, and "none" if it has no taints."""
    if taints is None:
        return "absent"
    return ", ".join(str(taint) for taint in taints) or "none"


def _summary(result: DiffResult) -> str:
    """Return the summary line, such as "1 pool changed. 2 of 9 workloads changed, 1 with a regression."."""
    text = _workload_summary(result)
    pools = _merged(result.pools)
    if replaced := sum(change.replaces_nodes is True for change in pools):
        text = f"Karpenter replaces nodes in {plural(replaced, 'pool')}. {text}"
    if result.pools:
        text = f"{plural(len(pools), 'pool')} changed. {text}"
    return with_unread_count(text, result.unread)


def _workload_summary(result: DiffResult) -> str:
    """Return the sentence that counts the changed and the regressed workloads."""
    if not result.changed:
        return f"No change in {plural(result.workloads, 'workload')}."
    # These are sets, so that a workload counts once even if it changes in several clusters.
    changed_workloads, regressed_workloads, stranded_workloads = set(), set(), set()
    for comparison, difference in _all_differences(result.changed):
        changed_workloads.add(comparison.workload_identity)
        if difference.regression:
            regressed_workloads.add(comparison.workload_identity)
        if difference.is_stranded:
            stranded_workloads.add(comparison.workload_identity)
    regressed, stranded = len(regressed_workloads), len(stranded_workloads)
    text = f"{len(changed_workloads):,} of {plural(result.workloads, 'workload')} changed, "
    text += f"{regressed:,} with a regression." if regressed else "with no regression."
    if stranded:
        text += f" {plural(stranded, 'workload')} can no longer run anywhere."
    return text


def _all_differences(comparisons: Sequence[Comparison]) -> Iterator[tuple[Comparison, Difference]]:
    """Yield every difference together with the workload's comparison that it belongs to."""
    for comparison in comparisons:
        for difference in comparison.differences:
            yield comparison, difference


def diff_markdown(result: DiffResult, verbose: bool) -> str:
    """Return the report as Markdown that fits in a pull-request comment."""
    lines = ["## taintwise diff", "", _summary(result)]
    pools = _merged(result.pools)
    if pools:
        lines.append("")
        lines += table(("Pool", "Taints before", "Taints after"), [_pool_row(change) for change in pools])
    for change in pools:
        if change.message:
            lines += ["", f"**{escaped(_pool_title(change))}:** {escaped(change.message)}"]
    differences = _all_differences(_merged(result.changed))
    rows = [_difference_row(comparison, difference) for comparison, difference in differences]
    lines += table_that_fits(("Workload", "Aspect", "Before", "After", "What happens now"), rows)
    lines += bullet_lists(caveats(result, verbose))
    return "\n".join(lines) + "\n"


def _pool_row(change: PoolChange) -> list[str]:
    cells = (_pool_title(change), _taints_text(change.before), _taints_text(change.after))
    return [escaped(cell) for cell in cells]


def _difference_row(comparison: Comparison, difference: Difference) -> list[str]:
    """Return the cells of one row in the Markdown table."""
    message = escaped(difference.message)
    if difference.regression:
        message = f"**Regression.** {message}"
    title = escaped(_workload_title(comparison))
    return [title, difference.aspect, escaped(difference.before), escaped(difference.after), message]


def diff_json(result: DiffResult) -> str:
    """Return the output of `diff -o json`. Each cluster has its own entries, so a program can filter by `cluster`."""
    differences = _all_differences(result.changed)
    body = {
        "changes": [_difference_fields(comparison, difference) for comparison, difference in differences],
        "pools": [_pool_fields(change) for change in result.pools],
    }
    return json_document(body, result.assumptions, result.unread)


def _difference_fields(comparison: Comparison, difference: Difference) -> dict[str, object]:
    """Return the JSON object for one difference."""
    fields: dict[str, object] = {
        "object": str(comparison.object),
        "component": comparison.component or None,
        "cluster": comparison.cluster or None,
        "aspect": difference.aspect,
        "before": difference.before,
        "after": difference.after,
        "regression": difference.regression,
        "message": difference.message,
    }
    if difference.aspect is Aspect.PLACEMENT:
        fields |= {"gainedPools": difference.gained.pools, "gainedNodes": difference.gained.nodes}
        fields |= {"lostPools": difference.lost.pools, "lostNodes": difference.lost.nodes}
    return fields


def _pool_fields(change: PoolChange) -> dict[str, object]:
    """Return the JSON object for one changed pool."""
    return {
        "pool": change.pool,
        "cluster": change.cluster or None,
        "before": _taint_strings(change.before),
        "after": _taint_strings(change.after),
        "replacesNodes": change.replaces_nodes,
        "message": change.message or None,
    }


def _taint_strings(taints: tuple[Taint, ...] | None) -> list[str] | None:
    if taints is None:
        return None
    return [str(taint) for taint in taints]
