from typing import Annotated, Literal

from typer import Option

from taintwise.api import tabulating
from taintwise.cli.console import emit, style_for
from taintwise.cli.options import ClusterName, Inputs, LabelSelector, OutputFile, taking_inputs
from taintwise.reports.matrix_json import matrix_json
from taintwise.reports.matrix_text import matrix_text


@taking_inputs
def matrix(
    inputs: Inputs,
    output: Annotated[Literal["text", "json"], Option("--output", "-o")] = "text",
    output_file: OutputFile = None,
    selector: LabelSelector = None,
    cluster_name: ClusterName = "",
) -> None:
    """Show which pools each workload may run on, and which taint keeps it off the others."""
    found = tabulating.matrix(inputs.load(), namespace=inputs.namespace, selector=selector, cluster_name=cluster_name)
    emit(matrix_json(found) if output == "json" else matrix_text(found, style_for(output_file)), output_file)
