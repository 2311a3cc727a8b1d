"""The pages of docs/reference/ that follow from the code. `make reference` writes them."""

from manual.reference.chart_values import chart_values_page
from manual.reference.commands import commands_page
from manual.reference.metrics import metrics_page
from manual.reference.policy import policy_page
from support.cli import ROOT
from taintwise.commands.check.rule_reference import rule_markdown
from taintwise.commands.check.rules.registry import RULES

REFERENCE = ROOT / "docs" / "reference"
RULES_SOURCE = "src/taintwise/commands/check/rules"

_RULES_INTRODUCTION = """\
# Rules

`taintwise check` runs these rules. It reports at most one finding for each rule and top-level owner, such as a
Deployment. Some severities depend on the workload's [role](../policy.md#roles). A rule that needs nodes runs only if
the input has nodes or node pools.

Each page has a failing example and a corrected example. To try an example, save its files in an empty folder and run
`taintwise check .` there. A corrected example shows only the files that change. `taintwise rules RULE` prints the same
page in your terminal.

| Rule | What it finds | Severity | Needs nodes |
|---|---|---|---|
"""


def _rules_index():
    page = _RULES_INTRODUCTION
    for rule in RULES:
        needs_nodes = "yes" if rule.needs_nodes else "no"
        page += f"| [{rule.name}]({rule.name}.md) | {rule.summary} | {rule.severity} | {needs_nodes} |\n"
    return page


def _with_notice(page, source):
    """Put a comment below the page's title that says where to make changes."""
    title, _, body = page.partition("\n")
    return f"{title}\n\n<!-- Do not edit. Change {source}, and run `make reference`. -->\n{body}"


def generated():
    """Return the text of each page, by its path below docs/reference/."""
    pages = {
        "commands.md": _with_notice(commands_page(), "src/taintwise/cli"),
        "policy.md": _with_notice(policy_page(), "src/taintwise/model/policy*.py or tests/manual/reference/policy.py"),
        "chart-values.md": _with_notice(chart_values_page(), "the comments in charts/taintwise/values.yaml"),
        "metrics.md": _with_notice(metrics_page(), "metrics.py in src/taintwise/controller or src/taintwise/webhook"),
        "rules/index.md": _with_notice(_rules_index(), RULES_SOURCE),
    }
    for rule in RULES:
        pages[f"rules/{rule.name}.md"] = _with_notice(rule_markdown(rule), f"{RULES_SOURCE}/pages/{rule.name}.md")
    return pages


if __name__ == "__main__":
    pages = generated()
    (REFERENCE / "rules").mkdir(parents=True, exist_ok=True)
    for old_page in (REFERENCE / "rules").glob("*.md"):
        old_page.unlink()
    for name, text in pages.items():
        (REFERENCE / name).write_text(text)
