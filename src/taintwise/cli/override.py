"""`taintwise override`: the flags, and the choice of report."""

from typing import Annotated, Literal

from typer import Argument, Option

from taintwise.cli.console import emit, style_for, warn
from taintwise.cli.options import Context, Installation, Kubeconfig
from taintwise.commands.status.report import override_text, overrides_json
from taintwise.model.units import Duration


def override(
    verb: Annotated[
        Literal["hold", "open", "retry", "pause", "clear"],
        Argument(metavar="VERB", help="What to do: hold, open, retry, pause or clear."),
    ],
    nodes: Annotated[
        list[str] | None,
        Argument(
            metavar="NODE",
            help="The names of the nodes. For pause and clear, leave out the names to mean the whole cluster.",
        ),
    ] = None,
    duration: Annotated[
        str | None, Option("--for", metavar="TIME", help="How long the override lasts. The default is 1h.")
    ] = None,
    reason: Annotated[
        str,
        Option(
            metavar="TEXT",
            help="Why you are overriding. The text is shown by taintwise status and in Events.",
            show_default=False,
        ),
    ] = "",
    output: Annotated[Literal["text", "json"], Option("--output", "-o", help="The output format.")] = "text",
    installation: Installation = None,
    kubeconfig: Kubeconfig = None,
    context: Context = None,
) -> None:
    """Temporarily override what the controller does to some nodes.

    \b
    hold   Keep new pods off the nodes, and evict no pod from them.
    open   Remove taintwise's taints and cordon, even if not ready.
    retry  Start a failed drain again, and reset the backoff delays.
    pause  Start no new disruption on the nodes, or in the cluster.
    clear  End the nodes' override, or the pause of the cluster.

    The policy's limits still apply during an override.

    \b
    Examples:
      # Let pods onto a node whose gate is stuck.
      taintwise override open worker-7 --for 30m --reason "broken probe"
      # Pause all disruption for two hours.
      taintwise override pause --for 2h
    """
    # Imported here, so that `taintwise --help` loads no HTTP stack.
    from taintwise.commands.status.override import OverrideRequest, OverrideRun

    request = OverrideRequest(
        verb=verb,
        nodes=nodes or (),
        duration=None if duration is None else Duration.parse(duration),
        reason=reason,
        installation=installation,
    )
    run = OverrideRun(request)
    try:
        if output == "json":
            run.apply(kubeconfig, context)
        else:
            run.apply(kubeconfig, context, on_change=lambda change: emit(override_text(change, style_for())))
    finally:
        # The changes that were made before a failure are in force, so they are reported too.
        if output == "json" and run.changes:
            emit(overrides_json(run.changes))
        for warning in run.warnings:
            warn(warning)
