"""`diff` for a terminal."""

from collections.abc import Iterator

from taintwise.model.taints import Taint
from taintwise.model.text import plural
from taintwise.reports.caveats import with_unread
from taintwise.reports.terminal import Style, caveat_lines, paragraphs
from taintwise.results.diff import Comparison, DiffResult, PoolChange

_INDENT = " " * 13


def diff_text(result: DiffResult, style: Style) -> str:
    return paragraphs(
        *(_pool_lines(change, style) for change in result.pools),
        *(_lines(comparison, style) for comparison in result.changed),
        caveat_lines(result, style),
        [style.paint(summary(result), "bold")],
    )


def title(comparison: Comparison) -> str:
    component = f" ({comparison.component})" if comparison.component else ""
    return comparison.object.title + component + f" in {comparison.cluster}" * bool(comparison.cluster)


def pool_title(change: PoolChange) -> str:
    return f"Pool {change.pool}" + f" in {change.cluster}" * bool(change.cluster)


def taints_text(taints: tuple[Taint, ...] | None) -> str:
    return "absent" if taints is None else ", ".join(map(str, taints)) or "none"


def _pool_lines(change: PoolChange, style: Style) -> Iterator[str]:
    yield style.paint(pool_title(change), "bold")
    yield style.wrap(f"{taints_text(change.before)} -> {taints_text(change.after)}", "  taints".ljust(len(_INDENT)))


def _lines(comparison: Comparison, style: Style) -> Iterator[str]:
    yield style.paint(title(comparison), "bold")
    for each in comparison.differences:
        mark = f"  {style.paint('regression', 'red')}" if each.regression else ""
        yield f"  {each.aspect:<11}{style.paint(f'{each.before} -> {each.after}')}{mark}"
        yield style.wrap(each.message, _INDENT)


def summary(result: DiffResult) -> str:
    pools = f"{plural(len(result.pools), 'pool')} changed. " if result.pools else ""
    return with_unread(pools + _tally(result), result.unread)


def _tally(result: DiffResult) -> str:
    if not result.changed:
        return f"No change in {plural(result.workloads, 'workload')}."
    regressed = sum(each.has_regressed for each in result.changed)
    stranded = sum(difference.is_stranded for each in result.changed for difference in each.differences)
    text = f"{len(result.changed):,} of {plural(result.workloads, 'workload')} changed, "
    text += f"{regressed:,} for the worse." if regressed else "with no regression."
    return text + f" This strands {plural(stranded, 'workload')}." * bool(stranded)
