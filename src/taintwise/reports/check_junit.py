"""Findings as JUnit XML. A test fails only if its finding fails the command; a lesser one is skipped."""

from xml.etree.ElementTree import Element, SubElement, indent, tostring

from taintwise.model.findings import CheckResult, Finding, Severity
from taintwise.reports.check_text import stale_notices, summary
from taintwise.reports.ci_paths import has_file, repository_path
from taintwise.reports.terminal import visible


def check_junit(result: CheckResult, threshold: Severity | None) -> str:
    failing = [threshold is not None and finding.severity.rank <= threshold.rank for finding in result.findings]
    counts = {"tests": len(failing) or 1, "failures": sum(failing), "errors": 0, "skipped": failing.count(False)}
    attributes = {"name": "taintwise"} | {name: str(count) for name, count in counts.items()}
    root = Element("testsuites", attributes)
    suite = SubElement(root, "testsuite", attributes)
    for finding, fails in zip(result.findings, failing, strict=True):
        _add_case(suite, finding, fails)
    if not result.findings:  # many CI systems take a report with no tests for a broken one
        SubElement(suite, "testcase", classname="taintwise", name="no findings")
    notes = (*(assumption.message for assumption in result.assumptions), *stale_notices(result), summary(result))
    SubElement(suite, "system-out").text = "\n".join(map(visible, notes))
    indent(root)
    document: bytes = tostring(root, encoding="us-ascii", xml_declaration=True)
    return document.decode() + "\n"


def _add_case(suite: Element, finding: Finding, fails: bool) -> None:
    # `visible` also takes out the characters that XML cannot hold at all.
    case = SubElement(suite, "testcase", classname=visible(str(finding.object)), name=finding.rule)
    lines = [finding.message, finding.hint]
    if has_file(finding):
        file = repository_path(finding.location.file)
        case.attrib |= {"file": visible(file), "line": str(finding.location.line)}
        lines.insert(0, f"{file}:{finding.location.line}")
    verdict = SubElement(case, "failure" if fails else "skipped", message=visible(finding.message))
    verdict.attrib |= {"type": finding.severity.value} if fails else {}
    verdict.text = "\n".join(map(visible, filter(None, lines)))
