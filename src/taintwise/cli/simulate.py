"""`taintwise simulate`: the flags, and the choice of report."""

from typing import Annotated, Any, Literal

from typer import Argument, Option

from taintwise.cli.console import emit, style_for
from taintwise.cli.options import ClusterName, Inputs, OutputFile, taking_inputs
from taintwise.commands.common.terminal import Style
from taintwise.commands.html.reports import ranking_html, simulation_html
from taintwise.commands.simulate import command as api
from taintwise.commands.simulate.events import DEFAULT_DOWN_FOR, EventKind
from taintwise.commands.simulate.report import ranking_json, ranking_text, simulation_json, simulation_text
from taintwise.commands.simulate.result import Ranking, Simulation

Format = Literal["text", "json", "html"]


@taking_inputs
def simulate(
    inputs: Inputs,
    event: Annotated[str, Argument(metavar="EVENT", help=f"The event to simulate: {', '.join(EventKind)}.")],
    nodes: Annotated[
        list[str] | None,
        Argument(
            metavar="NODE",
            help="The nodes where the event happens. For the event condition, give TYPE[=STATUS] before the nodes.",
        ),
    ] = None,
    selector: Annotated[
        str | None,
        Option("--selector", "-l", metavar="LABELS", help="Simulate the event on the nodes with these labels."),
    ] = None,
    pool: Annotated[str | None, Option(metavar="NAME", help="Simulate the event on the nodes of this pool.")] = None,
    zone: Annotated[str | None, Option(metavar="NAME", help="Simulate the event on the nodes in this zone.")] = None,
    one_at_a_time: Annotated[
        bool, Option("--each", help="Simulate the event on each node separately, and rank the nodes by the harm done.")
    ] = False,
    taint: Annotated[
        list[str] | None,
        Option(
            metavar="KEY=VALUE:EFFECT",
            help="The taint to add or remove, for the events taint and untaint. Can be repeated.",
        ),
    ] = None,
    resource: Annotated[
        api.Pressure | None, Option(help="The resource that runs out, for the event pressure. The default is memory.")
    ] = None,
    max_unavailable: Annotated[
        str | None,
        Option(
            metavar="N|N%",
            help="Simulate the drain as a rolling upgrade, with this many nodes out of service at a time.",
        ),
    ] = None,
    surge: Annotated[
        str | None, Option(metavar="N|N%", help="Simulate the drain as a rolling upgrade, with this many extra nodes.")
    ] = None,
    down_for: Annotated[
        str | None,
        Option(metavar="DURATION", help=f"How long a reboot or an upgrade takes. The default is {DEFAULT_DOWN_FOR}."),
    ] = None,
    output: Annotated[Format, Option("--output", "-o", help="The output format.")] = "text",
    output_file: OutputFile = None,
    cluster_name: ClusterName = "",
) -> None:
    """Show what a drain, a node failure, a taint or a boot would do to each pod, and when.

    Nothing is changed. With no -f, the cluster of your kubeconfig is read. Exits with 1 if the event would harm a
    workload.

    \b
    Examples:
      # See what happens if a zone fails.
      taintwise simulate fail --zone eu-west-1a
      # Try a rolling upgrade of a pool.
      taintwise simulate drain --pool workers --max-unavailable 1
    """
    condition = nodes.pop(0) if event == EventKind.CONDITION and nodes else None
    options: dict[str, Any] = {
        "condition": condition,
        "selector": selector,
        "pool": pool,
        "zone": zone,
        "taints": taint,
        "resource": resource,
        "max_unavailable": max_unavailable,
        "surge": surge,
        "down_for": down_for,
        "namespace": inputs.namespace,
        "cluster_name": cluster_name,
    }
    # Reject a wrong event or flag now, before the inputs are read, which can take long.
    api.parse_event(event, taint, resource, max_unavailable, surge, down_for, condition)
    inventory = inputs.load()
    style = style_for(output_file, inputs.verbose)
    if one_at_a_time:
        ranking = api.simulate_each(inventory, event, *(nodes or ()), **options)
        emit(_ranking_report(ranking, output, style), output_file)
        raise inputs.exit(ranking.is_harmful, ranking.unread)
    simulation = api.simulate(inventory, event, *(nodes or ()), **options)
    emit(_simulation_report(simulation, output, style), output_file)
    raise inputs.exit(simulation.is_harmful, simulation.unread)


def _simulation_report(simulation: Simulation, output: Format, style: Style) -> str:
    """Return one simulation in the chosen format."""
    if output == "json":
        return simulation_json(simulation)
    if output == "html":
        return simulation_html(simulation)
    return simulation_text(simulation, style)


def _ranking_report(ranking: Ranking, output: Format, style: Style) -> str:
    """Return the ranking of nodes from `--each` in the chosen format."""
    if output == "json":
        return ranking_json(ranking)
    if output == "html":
        return ranking_html(ranking)
    return ranking_text(ranking, style)
