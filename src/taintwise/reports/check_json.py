"""Findings as JSON."""

from taintwise.model.findings import CheckResult, Finding, Severity
from taintwise.reports.json_document import json_document


def finding_fields(finding: Finding) -> dict[str, object]:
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
    }


def check_json(result: CheckResult) -> str:
    summary = {f"{severity}s": result.count(severity) for severity in Severity} | {
        "waived": result.waived,
        "workloads": result.workloads,
        "nodes": result.nodes,
        "pools": result.pools,
        "filesPassedOver": result.passed_over,
    }
    return json_document(
        {"findings": list(map(finding_fields, result.findings)), "summary": summary}, result.assumptions
    )
