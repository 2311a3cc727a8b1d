"""`taintwise matrix`: the flags, and the choice of report."""

from typing import Annotated, Literal

from typer import Option

from taintwise.cli.console import emit, style_for
from taintwise.cli.options import ClusterName, Inputs, LabelSelector, OutputFile, taking_inputs
from taintwise.commands.html.reports import matrix_html
from taintwise.commands.matrix import command as api
from taintwise.commands.matrix.report import matrix_json, matrix_text


@taking_inputs
def matrix(
    inputs: Inputs,
    output: Annotated[Literal["text", "json", "html"], Option("--output", "-o", help="The output format.")] = "text",
    output_file: OutputFile = None,
    selector: LabelSelector = None,
    cluster_name: ClusterName = "",
) -> None:
    """Show which pools each workload can run on, and which taints keep it off the others.

    With no -f, the cluster of your kubeconfig is read.

    \b
    Examples:
      # Show the table for a repository.
      taintwise matrix -f .
      # Save the table for the live cluster as a web page.
      taintwise matrix -o html --output-file matrix.html
    """
    result = api.matrix(inputs.load(), namespace=inputs.namespace, selector=selector, cluster_name=cluster_name)
    if output == "json":
        report = matrix_json(result)
    elif output == "html":
        report = matrix_html(result)
    else:
        report = matrix_text(result, style_for(output_file, inputs.verbose))
    emit(report, output_file)
    raise inputs.exit(has_failed=False, unread=result.unread)
