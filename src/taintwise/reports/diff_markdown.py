"""`diff` as Markdown, for a pull-request comment."""

from taintwise.reports.caveats import caveats
from taintwise.reports.diff_text import pool_title, summary, taints_text, title
from taintwise.reports.markdown import bullet_lists, escaped, table, table_that_fits
from taintwise.results.diff import Comparison, Difference, DiffResult


def diff_markdown(result: DiffResult, verbose: bool) -> str:
    rows = [_row(each, difference) for each in result.changed for difference in each.differences]
    lines = ["## taintwise diff", "", summary(result)]
    if result.pools:
        pools = [(pool_title(each), taints_text(each.before), taints_text(each.after)) for each in result.pools]
        lines += ["", *table(("Pool", "Taints before", "Taints after"), [list(map(escaped, row)) for row in pools])]
    lines += table_that_fits(("Workload", "Aspect", "Before", "After", "What happens now"), rows)
    lines += bullet_lists(caveats(result, verbose))
    return "\n".join(lines) + "\n"


def _row(comparison: Comparison, difference: Difference) -> tuple[str, ...]:
    message = "**Regression.** " * difference.regression + escaped(difference.message)
    return escaped(title(comparison)), difference.aspect, escaped(difference.before), escaped(difference.after), message
