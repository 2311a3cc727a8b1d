"""Formats the rules' pages for `taintwise rules`. The manual's docs/reference/rules/ has the same pages."""

from collections.abc import Sequence

from taintwise.commands.check.rules.rule import Rule
from taintwise.commands.common.json_document import json_document
from taintwise.commands.common.terminal import Style, Verbatim, paragraphs
from taintwise.model.findings import RESTRICT_RULE
from taintwise.model.workloads import WAIVER_PREFIX

_FENCE = "```"


def rule_markdown(rule: Rule) -> str:
    """Return the rule's whole page as Markdown: the summary, the severity, the rule's own text, and how to waive it."""
    facts = [f"- Severity: {rule.severity}."]
    if rule.needs_nodes:
        facts.append("- The rule runs only if the input has nodes or node pools.")
    waiver = "Add an entry to the `ignore` section of the policy."
    if rule.name != RESTRICT_RULE:
        waiver += f" For a workload, you can instead add the annotation `{WAIVER_PREFIX}{rule.name}: REASON`."
    blocks = [f"# {rule.name}", rule.summary, "\n".join(facts), rule.read_page().strip()]
    blocks += ["## How to waive a finding", waiver]
    return "\n\n".join(blocks) + "\n"


def rules_markdown(rules: Sequence[Rule]) -> str:
    """Return the rules' pages, one after another."""
    return "\n".join(rule_markdown(rule) for rule in rules)


def rules_text(rules: Sequence[Rule], style: Style) -> str:
    """Return a list of the rules for the terminal, with each rule's severity and summary."""
    lines = []
    for rule in rules:
        lines.append(f"{style.paint(rule.name, 'bold')} ({rule.severity})")
        lines.append(style.wrap(rule.summary, "  "))
    return paragraphs(
        lines, [style.wrap("To read about a rule and see examples, run: taintwise rules RULE")], style=style
    )


def rule_text(rule: Rule, style: Style) -> str:
    """Return the rule's whole page for the terminal, with wrapped paragraphs and indented examples."""
    blocks: list[list[str]] = []
    # Splitting at the fences gives prose and code in turn.
    for position, part in enumerate(rule_markdown(rule).split(_FENCE)):
        is_code = position % 2 == 1
        if is_code:
            _language, *code_lines = part.splitlines()
            blocks.append([Verbatim(f"    {style.paint(line, 'cyan')}") for line in code_lines])
            continue
        for paragraph in part.strip().split("\n\n"):
            blocks.append(_paragraph_lines(paragraph, style))
    return paragraphs(*blocks, style=style)


def _paragraph_lines(paragraph: str, style: Style) -> list[str]:
    """Format one Markdown heading, list or paragraph for the terminal."""
    if paragraph.startswith("#"):
        return [style.paint(paragraph.lstrip("# "), "bold")]
    if paragraph.startswith("- "):
        items = paragraph.removeprefix("- ").split("\n- ")
        return [style.wrap(" ".join(item.split()), "  - ") for item in items]
    return [style.wrap(" ".join(paragraph.split()), "  ")]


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
