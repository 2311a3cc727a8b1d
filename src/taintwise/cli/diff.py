"""`taintwise diff`: the flags, and the choice of report."""

from dataclasses import replace
from typing import Annotated, Literal

from typer import Argument, Option

from taintwise.cli.console import emit, style_for
from taintwise.cli.options import Inputs, LabelSelector, OutputFile, taking_inputs
from taintwise.commands.diff import command as api
from taintwise.commands.diff.loading import load_versions
from taintwise.commands.diff.report import diff_json, diff_markdown, diff_text
from taintwise.model.cluster import Inventory


@taking_inputs
def diff(
    inputs: Inputs,
    old: Annotated[
        str,
        Argument(metavar="OLD", help="The version before the change: a file, a folder, a git revision, or REV:PATH."),
    ],
    new: Annotated[str, Argument(metavar="NEW", help="The version after the change, in any of the same forms.")],
    output: Annotated[
        Literal["text", "json", "markdown"], Option("--output", "-o", help="The output format.")
    ] = "text",
    output_file: OutputFile = None,
    selector: LabelSelector = None,
) -> None:
    """Show how a change affects scheduling, drains, node failures and boots.

    Use -f for files that both versions share, such as the nodes. Exits with 1 if the change makes something worse.

    \b
    Examples:
      # Compare the working folder with the main branch.
      taintwise diff origin/main .
      # Compare two manifests on the same nodes.
      taintwise diff old.yaml new.yaml -f nodes.yaml
    """

    def load(paths: list[str], version_policy: list[str]) -> Inventory:
        return replace(inputs, files=paths, policy=inputs.policy or version_policy).load()

    old_inventory, new_inventory = load_versions(old, new, inputs.files or (), load)
    result = api.diff(old_inventory, new_inventory, namespace=inputs.namespace, selector=selector)
    if output == "json":
        report = diff_json(result)
    elif output == "markdown":
        report = diff_markdown(result, inputs.verbose)
    else:
        report = diff_text(result, style_for(output_file, inputs.verbose))
    emit(report, output_file)
    raise inputs.exit(result.has_regressed, result.unread)
