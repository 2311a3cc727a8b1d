"""`taintwise check`: the flags, and the choice of report."""

from typing import Annotated, Literal

from typer import Argument, Exit, Option

from taintwise.cli.console import complain, emit, style_for
from taintwise.cli.options import Inputs, LabelSelector, OutputFile, exit_if_broken, taking_inputs
from taintwise.commands.check.ci_run import check_with_baseline
from taintwise.commands.check.report import check_json, check_text
from taintwise.commands.common.scope import Scope
from taintwise.commands.common.terminal import Style
from taintwise.model.cluster import Inventory
from taintwise.model.errors import InputError
from taintwise.model.findings import CheckResult, Severity

Format = Literal["text", "json", "sarif", "junit", "github", "markdown", "html"]


@taking_inputs
def check(
    inputs: Inputs,
    paths: Annotated[
        list[str] | None, Argument(metavar="PATH", help="The files and folders to check, or - for standard input.")
    ] = None,
    output: Annotated[Format, Option("--output", "-o", help="The output format.")] = "text",
    output_file: OutputFile = None,
    fail_on: Annotated[
        Literal["error", "warning", "note", "never"],
        Option(help="Exit with 1 if a finding has this severity or a higher severity."),
    ] = "error",
    baseline: Annotated[
        str | None, Option(metavar="FILE", help="Report only findings that are not in this baseline file.")
    ] = None,
    write_baseline: Annotated[
        bool, Option("--write-baseline", help="Save the current findings in the --baseline file.")
    ] = False,
    selector: LabelSelector = None,
) -> None:
    """Find taint and toleration mistakes in files or in a live cluster.

    With no PATH and no -f, the cluster of your kubeconfig is checked. Exits with 1 if a finding is an error, or has
    the severity of --fail-on.

    \b
    Examples:
      # Check a repository.
      taintwise check .
      # Check the live cluster, and fail on warnings too.
      taintwise check --fail-on warning
    """
    if write_baseline and not baseline:
        raise InputError("--write-baseline needs a file: add --baseline FILE")
    threshold = None if fail_on == "never" else Severity(fail_on)
    inventory = inputs.load(*(paths or ()))
    for error in inventory.errors:
        complain(error)
    check_run = check_with_baseline(
        inventory, namespace=inputs.namespace, selector=selector, baseline=baseline, update_baseline=write_baseline
    )
    result = check_run.result
    if check_run.error:
        complain(check_run.error)
    if check_run.has_report:
        style = style_for(output_file, inputs.verbose)
        emit(_report(output, result, inventory, inputs, selector, threshold, style), output_file)
    exit_if_broken(result.unread)
    if inventory.errors or check_run.error:
        raise Exit(InputError.exit_code)
    raise inputs.exit(threshold is not None and result.fails(threshold), result.unread)


def _report(
    output: Format,
    result: CheckResult,
    inventory: Inventory,
    inputs: Inputs,
    selector: str | None,
    threshold: Severity | None,
    style: Style,
) -> str:
    """Return the report in the chosen format. A format's module is imported only if it is used, for a fast start."""
    match output:
        case "text":
            return check_text(result, style)
        case "json":
            return check_json(result)
        case "sarif":
            from taintwise.commands.check.ci_reports.sarif import check_sarif

            return check_sarif(result)
        case "junit":
            from taintwise.commands.check.ci_reports.junit import check_junit

            return check_junit(result, threshold, inputs.fail_on_unread)
        case "github":
            from taintwise.commands.check.ci_reports.github import check_github

            return check_github(result, inputs.verbose)
        case "markdown":
            from taintwise.commands.check.ci_reports.markdown import check_markdown

            return check_markdown(result, inputs.verbose)
        case "html":
            from taintwise.commands.html.reports import check_html
            from taintwise.commands.matrix.table import tabulate

            return check_html(result, tabulate(inventory, Scope.parse(inputs.namespace, selector)))
