"""`taintwise status`: the flags, and the choice of report."""

import gc
from typing import Annotated, Literal

from typer import Argument, Option

from taintwise.cli.console import emit, style_for, warn
from taintwise.cli.options import Context, Installation, Kubeconfig
from taintwise.commands.status.report import status_json, status_text
from taintwise.commands.status.result import Status
from taintwise.model.errors import ClusterError
from taintwise.model.units import timestamp


def status(
    nodes: Annotated[
        list[str] | None,
        Argument(
            metavar="NODE",
            help="The nodes to show. The default is every node that a gate, a problem or another rule currently "
            "affects.",
        ),
    ] = None,
    watch: Annotated[bool, Option("--watch", "-w", help="Print the status again whenever it changes.")] = False,
    output: Annotated[Literal["text", "json"], Option("--output", "-o", help="The output format.")] = "text",
    verbose: Annotated[
        bool, Option("--verbose", "-v", help="List every node, instead of shortening long lists.")
    ] = False,
    installation: Installation = None,
    kubeconfig: Kubeconfig = None,
    context: Context = None,
) -> None:
    """Show what the controller is doing, and what each node is waiting for.

    This command changes nothing.

    \b
    Examples:
      # Show the controller and the nodes that it affects.
      taintwise status
      # Follow one node.
      taintwise status worker-7 --watch
    """
    # Imported here, so that `taintwise --help` loads no HTTP stack.
    from taintwise.commands.status import command as api

    node_names = nodes or []
    style = style_for(verbose=verbose or bool(nodes))
    warnings_since_last_report: set[str] = set()

    def show(result: Status) -> None:
        """Print one status report. With `--watch`, the time comes first."""
        warnings_since_last_report.clear()
        if output == "json":
            emit(status_json(result))
        else:
            heading = f"--- {timestamp(result.now)}\n" if watch else ""
            emit(heading + status_text(result, style))

    def warn_once(error: ClusterError) -> None:
        if str(error) not in warnings_since_last_report:
            warnings_since_last_report.add(str(error))
            warn(str(error))

    if watch:
        gc.enable()  # `main` turned the garbage collector off for a short run
        api.watch_status(node_names, show, warn_once, kubeconfig=kubeconfig, context=context, installation=installation)
    else:
        show(api.status(*node_names, kubeconfig=kubeconfig, context=context, installation=installation))
