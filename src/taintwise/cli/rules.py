"""`taintwise rules`: the flags, and the choice of report."""

from typing import Annotated, Literal

from typer import Argument, Option

from taintwise.cli.console import emit, style_for
from taintwise.commands.check.rule_reference import rule_text, rules_json, rules_markdown, rules_text
from taintwise.commands.check.rules.registry import RULES, rule_named


def rules(
    rule: Annotated[str | None, Argument(metavar="RULE", help="Show this rule's whole page, with examples.")] = None,
    output: Annotated[
        Literal["text", "json", "markdown"], Option("--output", "-o", help="The output format.")
    ] = "text",
) -> None:
    """List the rules of check, or show one rule with examples.

    \b
    Examples:
      # List all the rules.
      taintwise rules
      # Read about one rule.
      taintwise rules never-fails-over
    """
    chosen = RULES if rule is None else (rule_named(rule),)
    if output == "json":
        emit(rules_json(chosen))
    elif output == "markdown":
        emit(rules_markdown(chosen))
    elif rule is None:
        emit(rules_text(chosen, style_for()))
    else:
        emit(rule_text(chosen[0], style_for()))
