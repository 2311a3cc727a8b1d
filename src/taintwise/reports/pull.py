"""What `pull` did, for a person and as JSON."""

from taintwise.model.text import listing, plural
from taintwise.reports.caveats import file_and_line, with_unread
from taintwise.reports.json_document import json_document
from taintwise.reports.terminal import Style, caveat_lines, paragraphs
from taintwise.results.pull import Pulled, PullResult, PullStatus

_COUNTED = {
    PullStatus.PULLED: "pulled",
    PullStatus.CACHED: "already in the cache",
    PullStatus.FAILED: "failed",
    PullStatus.INVALID: "not taken",
}


def pulled_line(pulled: Pulled, style: Style) -> str:
    place = f" ({file_and_line(pulled.location)})" if pulled.location.file else ""
    problem = f"{place}: {pulled.reason}" if pulled.reason else ""
    label = style.paint(f"{pulled.status:7}", "red" if pulled.reason else "green")
    return f"{label} {style.paint(pulled.source + problem)}\n"


def pull_summary(result: PullResult, style: Style) -> str:
    counts = [f"{count:,} {words}" for status, words in _COUNTED.items() if (count := result.count(status))]
    text = f"{plural(len(result.downloads), 'source')}: {listing(counts)}. The cache is {result.cache}."
    summary = with_unread(text if counts else "The input names nothing to pull.", result.unread)
    return "\n" * bool(counts) + paragraphs(caveat_lines(result, style), [style.paint(summary, "bold")])


def pull_json(result: PullResult) -> str:
    downloads = [
        {
            "source": each.source,
            "status": each.status,
            "file": each.location.file or None,
            "line": each.location.line or None,
            "reason": each.reason or None,
        }
        for each in result.downloads
    ]
    return json_document({"cache": result.cache, "downloads": downloads}, result.assumptions, result.unread)
