"""Sets findings against a baseline."""

from collections import defaultdict
from collections.abc import Callable, Iterable

from msgspec.structs import replace

from taintwise.model.findings import BaselineEntry, CheckResult, Finding, Severity

FileNamer = Callable[[str], str]  # spells a finding's file as the baseline does


def entry_of(finding: Finding, name_file: FileNamer) -> BaselineEntry:
    component = finding.workload.component if finding.workload else ""
    return BaselineEntry(name_file(finding.source_file), str(finding.object), finding.rule, finding.severity, component)


def _identity(entry: BaselineEntry) -> BaselineEntry:
    return replace(entry, severity=Severity.NOTE)


def without_known(result: CheckResult, baseline: Iterable[BaselineEntry], name_file: FileNamer) -> CheckResult:
    """Each entry excuses one finding, and not one that has become more severe."""
    unused = defaultdict(list)
    for entry in sorted(baseline, key=lambda entry: entry.severity.rank):
        unused[_identity(entry)].append(entry)
    new = []
    for finding in result.findings:
        entries = unused[_identity(entry_of(finding, name_file))]
        if not entries or entries.pop(0).severity.rank > finding.severity.rank:
            new.append(finding)
    gone = sorted(entry for entries in unused.values() for entry in entries)
    return replace(result, findings=tuple(new), baselined=len(result.findings) - len(new), stale=tuple(gone))
