"""Formats findings as SARIF 2.1.0, the format that code scanning services read."""

import hashlib
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from urllib.parse import quote

from taintwise import __version__
from taintwise.commands.check.baselines import entry_of
from taintwise.commands.check.ci_reports.paths import has_file, repository_path
from taintwise.commands.check.report import stale_notices
from taintwise.commands.check.rules.registry import RULES
from taintwise.commands.common.caveats import UNREAD_TITLE, unread_note
from taintwise.commands.common.json_document import report_json
from taintwise.model.findings import CheckResult, Finding
from taintwise.model.origins import Location
from taintwise.model.unread import Unread

_SCHEMA = "https://docs.oasis-open.org/sarif/sarif/v2.1.0/errata01/os/schemas/sarif-schema-2.1.0.json"
_RULE_INDEX = {rule.name: position for position, rule in enumerate(RULES)}


def check_sarif(result: CheckResult) -> str:
    """Return the SARIF log, with a SARIF result for each finding.

    Input that was not checked, assumptions and input errors become SARIF notifications.
    """
    rules = [
        {
            "id": rule.name,
            "shortDescription": {"text": rule.summary},
            "fullDescription": {"text": rule.read_details()},
            "help": {
                "text": f"{rule.summary} {rule.read_details()}",
                "markdown": f"{rule.summary}\n\n{rule.read_details()}",
            },
        }
        for rule in RULES
    ]
    notes = (*(assumption.message for assumption in result.assumptions), *stale_notices(result))
    notifications = [_unread_notification(unread) for unread in result.unread]
    notifications += [{"level": "note", "message": _message(note)} for note in notes]
    notifications += [{"level": "error", "message": _message(error)} for error in result.input_errors]
    run = {
        "tool": {"driver": {"name": "taintwise", "version": __version__, "rules": rules}},
        "invocations": [{"executionSuccessful": not result.input_errors, "toolExecutionNotifications": notifications}],
        "results": list(_results(result)),
    }
    return report_json({"$schema": _SCHEMA, "version": "2.1.0", "runs": [run]})


def _message(text: str) -> dict[str, str]:
    """Return a SARIF message object whose text cannot become a link."""
    # In SARIF's plain text, [words](target) is a link.
    return {"text": text.replace("](", "] (")}


def _results(result: CheckResult) -> Iterator[dict[str, object]]:
    """Yield the SARIF result for each finding."""
    seen: Counter[tuple[str, ...]] = Counter()
    for finding in result.findings:
        entry = entry_of(finding, repository_path)
        # The fingerprint has no line number, so an alert stays the same when lines move. The count separates findings
        # that are otherwise identical.
        identity = (entry.rule, entry.object, entry.component, entry.file, *entry.causes)
        seen[identity] += 1
        fingerprint = hashlib.sha256(ascii((identity, seen[identity])).encode()).hexdigest()[:32]
        yield {
            "ruleId": finding.rule,
            "ruleIndex": _RULE_INDEX[finding.rule],
            "level": finding.severity,
            "message": _message(f"{finding.object}: {finding.message} {finding.hint}".rstrip()),
            "locations": [_finding_location(finding)],
            "partialFingerprints": {"taintwise/v1": fingerprint},
        }


def _unread_notification(unread: Unread) -> dict[str, object]:
    """Return the notification for a part of the input that was not checked."""
    places = [_physical_location(unread.location)] if unread.location.file else []
    return {"level": "warning", "message": _message(f"{UNREAD_TITLE}: {unread_note(unread)}"), "locations": places}


def _finding_location(finding: Finding) -> dict[str, object]:
    """Return a finding's SARIF location: its object, and its file if it has a file."""
    location: dict[str, object] = {
        "logicalLocations": [{"fullyQualifiedName": str(finding.object), "kind": "resource"}]
    }
    if has_file(finding):
        location |= _physical_location(finding.location)
    return location


def _physical_location(location: Location) -> dict[str, object]:
    """Return the SARIF form of a file and line."""
    path = repository_path(location.file)
    uri = Path(path).as_uri() if Path(path).is_absolute() else quote(path, errors="surrogateescape")
    region = {"region": {"startLine": location.line}} if location.line else {}
    return {"physicalLocation": {"artifactLocation": {"uri": uri}, **region}}
