from typing import Annotated, Literal

from typer import Argument, Exit, Option

from taintwise.api import checking
from taintwise.cli.console import complain, emit, style_for
from taintwise.cli.options import Inputs, LabelSelector, OutputFile, taking_inputs
from taintwise.model.errors import InputError
from taintwise.model.findings import Severity
from taintwise.reports.check_json import check_json
from taintwise.reports.check_text import check_text


@taking_inputs
def check(
    inputs: Inputs,
    paths: Annotated[list[str] | None, Argument(metavar="[PATH]...", help="Files, folders, or -.")] = None,
    output: Annotated[Literal["text", "json"], Option("--output", "-o")] = "text",
    output_file: OutputFile = None,
    fail_on: Annotated[
        Literal["error", "warning", "note", "never"], Option(help="Exit 1 at this severity or above.")
    ] = "error",
    selector: LabelSelector = None,
) -> None:
    """Find taint and toleration faults in files, or with no paths in the live cluster."""
    inventory = inputs.load(*paths or ())
    for error in inventory.errors:
        complain(error)
    result = checking.check(inventory, namespace=inputs.namespace, selector=selector)
    if result.workloads or result.nodes or result.pools or not inventory.errors:
        emit(check_json(result) if output == "json" else check_text(result, style_for(output_file)), output_file)
    if inventory.errors:
        raise Exit(InputError.exit_code)
    raise Exit(int(fail_on != "never" and result.fails(Severity(fail_on))))
