"""Formats the result of `check` as terminal text and as JSON.

In the text, a finding reads like a compiler error: where the problem is, what will happen, and what to do. The formats
for CI systems are in `ci_reports`.
"""

from collections.abc import Iterator

import msgspec

from taintwise.commands.common.caveats import with_unread_count
from taintwise.commands.common.json_document import json_document
from taintwise.commands.common.terminal import Style, Verbatim, caveat_lines, file_lines, paragraphs
from taintwise.model.findings import CheckResult, Finding, Severity
from taintwise.model.text import join_words, plural

_SEVERITY_COLORS = {Severity.ERROR: "red", Severity.WARNING: "yellow", Severity.NOTE: "cyan"}
_LONGEST_EXCERPT = 110


def check_text(result: CheckResult, style: Style) -> str:
    """Format a CheckResult for a terminal: findings, stale baseline entries, what was not checked, and a summary."""
    return paragraphs(
        *(_finding_lines(finding, style) for finding in result.findings),
        map(style.wrap, stale_notices(result)),
        caveat_lines(result, style),
        [style.paint(check_summary(result), "bold")],
        style=style,
    )


def _finding_lines(finding: Finding, style: Style) -> Iterator[str]:
    """Yield the lines of one finding: a heading, the source line, the message and the hint."""
    label = style.paint(f"{finding.severity}[{finding.rule}]", _SEVERITY_COLORS[finding.severity])
    clusters = f" in {join_words(finding.clusters)}" if finding.clusters else ""
    yield f"{label} {style.paint(finding.object.title + clusters, 'bold')}"
    location = finding.location
    yield from file_lines(location, style)
    if location.text:
        excerpt = location.text[:_LONGEST_EXCERPT]
        if len(location.text) > _LONGEST_EXCERPT:
            excerpt += "..."
        yield Verbatim(f"   {style.paint('|', 'blue')} {style.paint(excerpt)}")
    yield style.wrap(finding.message, "   = ")
    if finding.pods and finding.object.kind != "Pod":
        yield style.wrap(f"Pods: {join_words(pod.partition('/')[2] for pod in finding.pods)}", "   = ")
    if finding.release and finding.release != str(finding.object):
        yield style.wrap(f"Installed by {finding.release.replace('/', ' ', 1)}.", "   = ")
    if finding.hint:
        yield style.wrap(finding.hint, "   = ")


def stale_notices(result: CheckResult) -> Iterator[str]:
    """Yield a sentence for each baseline entry whose finding no longer occurs."""
    for entry in result.stale:
        place = f" in {entry.file}" if entry.file else ""
        finding = f"{entry.rule} on {entry.object}{place}"
        yield f"The finding {finding} no longer occurs. You can remove it from the baseline."


def check_summary(result: CheckResult) -> str:
    """Return the report's last line, such as `1 error and 2 warnings in 5 workloads (1 waived).`"""
    finding_counts = [plural(result.count(severity), severity) for severity in Severity if result.count(severity)]
    if finding_counts:
        text = join_words(finding_counts)
    elif result.baselined:
        text = "No new findings"
    else:
        text = "No findings"

    checked = ((result.workloads, "workload"), (result.nodes, "node"), (result.pools, "pool"))
    checked_counts = join_words(plural(count, noun) for count, noun in checked if count)
    text += f" in {checked_counts or 'the input that could be read'}"

    hidden_counts = []
    if result.waived:
        hidden_counts.append(f"{result.waived:,} waived")
    if result.baselined:
        hidden_counts.append(f"{result.baselined:,} in the baseline")
    if hidden_counts:
        text += f" ({', '.join(hidden_counts)})"
    text = with_unread_count(f"{text}.", result.unread)
    if result.input_errors:
        text += f" {plural(len(result.input_errors), 'broken input')} could not be checked."
    return text


def finding_fields(finding: Finding) -> dict[str, object]:
    """Return the JSON object for one finding."""
    return {
        "rule": finding.rule,
        "severity": finding.severity,
        "object": str(finding.object),
        "message": finding.message,
        "hint": finding.hint,
        "file": finding.location.file or None,
        "line": finding.location.line or None,
        "pods": finding.pods,
        "nodes": finding.nodes,
        "pools": finding.pools,
        "clusters": finding.clusters,
        "release": finding.release or None,
    }


def check_json(result: CheckResult) -> str:
    """Return the document that `check -o json` prints."""
    counts = {f"{severity}s": result.count(severity) for severity in Severity} | {
        "waived": result.waived,
        "baselined": result.baselined,
        "workloads": result.workloads,
        "nodes": result.nodes,
        "pools": result.pools,
        "releases": result.releases,
        "unread": len(result.unread),
        "filesPassedOver": result.passed_over,
    }
    body = {
        "findings": [finding_fields(finding) for finding in result.findings],
        "staleBaselineEntries": msgspec.to_builtins(result.stale),
        "inputErrors": list(result.input_errors),
        "summary": counts,
    }
    return json_document(body, result.assumptions, result.unread)
