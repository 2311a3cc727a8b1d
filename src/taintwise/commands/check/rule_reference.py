"""Formats the rule reference that `taintwise rules` prints. The Markdown form is docs/rules.md."""

from collections.abc import Sequence

from taintwise.commands.check.rules.rule import Rule
from taintwise.commands.common.json_document import json_document
from taintwise.commands.common.terminal import Style
from taintwise.model.findings import RESTRICT_RULE
from taintwise.model.workloads import WAIVER_PREFIX


def rules_text(rules: Sequence[Rule], style: Style) -> str:
    """Return a summary of each rule for the terminal. A single rule is described in full."""
    blocks = [f"{style.paint(rule.name, 'bold')} ({rule.severity})\n{style.wrap(rule.summary, '  ')}" for rule in rules]
    if len(rules) != 1:
        return "\n".join(blocks) + "\n"
    rule = rules[0]
    details = [rule.read_details()]
    if rule.needs_nodes:
        details.append("It needs nodes or pools in the input.")
    if rule.name == RESTRICT_RULE:
        details.append("Waive it with the policy's `ignore`.")
    else:
        details.append(f"Waive it with the annotation `{WAIVER_PREFIX}{rule.name}: REASON`, or the policy's `ignore`.")
    blocks += [style.wrap(text, "  ") for text in details]
    return "\n\n".join(blocks) + "\n"


def rules_json(rules: Sequence[Rule]) -> str:
    """Return the document that `rules -o json` prints."""
    listed = [
        {
            "rule": rule.name,
            "severity": rule.severity,
            "summary": rule.summary,
            "details": rule.read_details(),
            "needsNodes": rule.needs_nodes,
        }
        for rule in rules
    ]
    return json_document({"rules": listed}, ())


def rules_markdown(rules: Sequence[Rule]) -> str:
    """Return the manual's page of rules: a table, and then a section for each rule."""
    lines = ["# Rules", "", "<!-- Made by: taintwise rules -o markdown > docs/rules.md -->", ""]
    lines += [
        "There is one finding for each rule and top-level owner. Severities depend on [roles](policy.md#roles).",
        "",
    ]
    lines += ["| Rule | Severity | Needs nodes |", "|---|---|---|"]
    lines += [
        f"| [{rule.name}](#{rule.name}) | {rule.severity} | {'yes' if rule.needs_nodes else 'no'} |" for rule in rules
    ]
    for rule in rules:
        lines += ["", f"## {rule.name}", "", rule.summary, "", rule.read_details()]
    return "\n".join(lines) + "\n"
