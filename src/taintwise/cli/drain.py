"""`taintwise drain`: the flags, and the order of the check, the rehearsal and the drain."""

import gc
from typing import Annotated, Literal

from typer import Argument, Exit, Option

from taintwise.cli.console import EXIT_INTERRUPTED, emit, style_for, warn
from taintwise.cli.drain_display import progress_display
from taintwise.cli.kubectl_syntax import FALSE_WORDS, TRUE_WORDS
from taintwise.cli.options import Context, Files, Inputs, Kubeconfig, Policies, Verbose, exit_if_broken
from taintwise.commands.common.action_report import actions_json, actions_text
from taintwise.commands.common.terminal import Style
from taintwise.commands.drain.access import Access
from taintwise.commands.drain.command import Drain, access_for
from taintwise.commands.drain.options import ACCEPTABLE_WORDS, DrainOptions
from taintwise.commands.drain.report import drain_json, ending_text, rehearsal_text
from taintwise.commands.drain.result import Rehearsal
from taintwise.model.cluster import Cluster
from taintwise.model.errors import InputError

_NO_DELETION = (
    "--disable-eviction is not supported, because it deletes pods without checking their PodDisruptionBudgets. "
    "If a PodDisruptionBudget blocks the drain, use --keep-available, or change the PodDisruptionBudget"
)


def drain(
    nodes: Annotated[list[str] | None, Argument(metavar="NODE", help="The names of the nodes to drain.")] = None,
    selector: Annotated[
        str | None, Option("--selector", "-l", metavar="LABELS", help="Drain the nodes with these labels.")
    ] = None,
    pool: Annotated[str | None, Option(metavar="NAME", help="Drain the nodes of this pool.")] = None,
    zone: Annotated[str | None, Option(metavar="NAME", help="Drain the nodes in this zone.")] = None,
    dry_run: Annotated[
        str,
        Option(
            metavar="[=client|server|none]",
            help="Only rehearse the drain, and change nothing. With =server, the API server also checks each eviction.",
            show_default=False,
        ),
    ] = "none",
    command: Annotated[
        str | None,
        Option(
            "--exec",
            metavar="COMMAND",
            help="Upgrade in place: drain each node, run this command with $TAINTWISE_NODE set to the node's name, "
            "and then uncordon the node.",
        ),
    ] = None,
    wait_for_jobs: Annotated[
        bool,
        Option(
            "--wait-for-jobs",
            help="Wait for the pods of Jobs to finish instead of evicting them. --timeout still applies.",
        ),
    ] = False,
    reason: Annotated[
        str,
        Option(
            metavar="TEXT",
            help="Why you are draining. The text is saved in the Events and on the node.",
            show_default=False,
        ),
    ] = "",
    keep_available: Annotated[
        bool, Option("--keep-available", help="Start a replacement before evicting a Deployment's only Ready pod.")
    ] = False,
    accept: Annotated[
        list[str] | None,
        Option(
            metavar="OUTCOME,...",
            help=f"Drain even if the rehearsal finds these outcomes: {', '.join(ACCEPTABLE_WORDS)}.",
        ),
    ] = None,
    max_unavailable: Annotated[
        str | None,
        Option(
            metavar="N|N%", help="How many nodes to drain at a time. The default is all the nodes, or 1 with --exec."
        ),
    ] = None,
    undo: Annotated[
        bool, Option("--undo", help="Remove the cordons and other changes that taintwise drain made on the nodes.")
    ] = False,
    ignore_daemonsets: Annotated[
        bool,
        Option("--ignore-daemonsets", help="Continue if the nodes have DaemonSet pods, and leave those pods running."),
    ] = False,
    delete_emptydir_data: Annotated[
        bool,
        Option(
            "--delete-emptydir-data",
            help="Also evict pods that use an emptyDir volume. The data in the volume is lost.",
        ),
    ] = False,
    force: Annotated[bool, Option("--force", help="Also evict pods that no controller would recreate.")] = False,
    grace_period: Annotated[
        int,
        Option(
            metavar="SECONDS",
            help="How long each pod gets to shut down. If negative, the pod's own grace period is used.",
        ),
    ] = -1,
    timeout: Annotated[
        str, Option(metavar="TIME", help="How long to wait for each node before giving up. 0s means no limit.")
    ] = "0s",
    pod_selector: Annotated[
        str, Option(metavar="LABELS", help="Evict only the pods with these labels.", show_default=False)
    ] = "",
    skip_wait_for_delete_timeout: Annotated[
        int,
        Option(
            metavar="SECONDS",
            help="Do not wait for a pod whose deletionTimestamp is older than this. 0 turns this off.",
        ),
    ] = 0,
    disable_eviction: Annotated[bool, Option("--disable-eviction", hidden=True)] = False,
    # kubectl takes a namespace for every command, and its drain ignores the namespace too.
    _namespace: Annotated[str | None, Option("--namespace", "-n", hidden=True)] = None,
    installation: Annotated[
        str | None,
        Option(
            metavar="NAMESPACE/NAME",
            help="The taintwise controller whose limits apply. Needed only if several controllers run in the cluster.",
        ),
    ] = None,
    output: Annotated[Literal["text", "json"], Option("--output", "-o", help="The output format.")] = "text",
    files: Files = None,
    policy: Policies = None,
    kubeconfig: Kubeconfig = None,
    context: Context = None,
    verbose: Verbose = False,
) -> None:
    """Rehearse a drain, and then drain the nodes if the rehearsal finds no harm.

    The flags of kubectl drain work here too. If a drain is interrupted, run the same command again to continue. To
    rehearse without a cluster, use --dry-run with -f and a dump of the cluster.

    \b
    Examples:
      # See what a drain would do.
      taintwise drain node-1 --ignore-daemonsets --dry-run
      # Drain a pool, two nodes at a time.
      taintwise drain --pool old --ignore-daemonsets --max-unavailable 2
    """
    if disable_eviction:
        raise InputError(_NO_DELETION)
    options = DrainOptions.parse(
        nodes or (),
        selector=selector,
        pool=pool,
        zone=zone,
        keep_available=keep_available,
        accept=accept or (),
        max_unavailable=max_unavailable,
        ignore_daemonsets=ignore_daemonsets,
        delete_emptydir_data=delete_emptydir_data,
        force=force,
        pod_selector=pod_selector,
        wait_for_jobs=wait_for_jobs,
        command=command,
        reason=reason,
        undo=undo,
        grace_period=grace_period,
        timeout=timeout,
        skip_wait_for_delete_timeout=skip_wait_for_delete_timeout,
    )
    dry_run_kind = _parse_dry_run(dry_run)
    is_dry_run = dry_run_kind != "none"
    if files and (undo or dry_run_kind != "client"):
        raise InputError("-f needs --dry-run and cannot be used with --undo, because a file is not a live cluster")

    access = None if files else access_for(options, kubeconfig, context)
    cluster = Inputs(files=files, policy=policy, kubeconfig=kubeconfig, context=context).load().single()
    node_drain = Drain(cluster, options)
    if access:
        node_drain.connect(access, installation)
        # A dry run can still show its result to a user who may only read.
        if not is_dry_run:
            _require_permissions(node_drain.access)
    is_json = output == "json"
    if undo:
        _undo(node_drain, is_dry_run=is_dry_run, is_json=is_json)
        return

    rehearsal = node_drain.rehearse()
    style = style_for(verbose=verbose)
    if not is_json:
        emit(rehearsal_text(rehearsal, style, is_dry_run=is_dry_run))
    if not (is_dry_run or rehearsal.is_refused):
        raise Exit(_carry_out(node_drain, rehearsal, style, is_json=is_json))
    if is_json:
        emit(drain_json(rehearsal))
    exit_if_broken(cluster.unread)
    if is_dry_run:
        _require_permissions(node_drain.access)
    if rehearsal.is_refused:
        raise Exit(1)
    if dry_run_kind == "server":
        node_drain.try_on_server(rehearsal)
    raise Exit(0)


def _parse_dry_run(value: str) -> str:
    """Return client, server or none. Like kubectl, this also takes true and false."""
    if value in TRUE_WORDS:
        return "client"
    if value in FALSE_WORDS:
        return "none"
    if value not in ("client", "server", "none"):
        raise InputError(f"--dry-run={value} is not valid: write --dry-run, or --dry-run=client, server or none")
    return value


def _require_permissions(access: Access | None) -> None:
    """Raise ClusterError if the drain cannot work with the user's permissions. Warn of any other missing permission."""
    if access and not access.can_drain:
        raise access.error()
    if access and access.missing:
        warn(access.warning())


def _carry_out(node_drain: Drain, rehearsal: Rehearsal, style: Style, *, is_json: bool) -> int:
    """Run the real drain, report how it ended, and return the exit code."""
    # `main` turned the garbage collector off for a short run, but a drain may last for hours.
    gc.freeze()
    gc.enable()
    with progress_display(node_drain.now, is_quiet=is_json) as listener:
        result = node_drain.carry_out(rehearsal, listener)
    emit(drain_json(rehearsal, result) if is_json else ending_text(result, style))
    if result.failure:
        raise result.failure
    if result.is_complete:
        return 0
    return EXIT_INTERRUPTED if result.is_interrupted else 1


def _undo(node_drain: Drain, *, is_dry_run: bool, is_json: bool) -> None:
    with progress_display(node_drain.now, is_quiet=True) as listener:
        result = node_drain.undo(listener, dry_run=is_dry_run)
    if is_json:
        emit(actions_json(result.actions, Cluster()))
    else:
        emit(actions_text(result.actions, Cluster(), style_for()))
    if result.failure:
        raise result.failure
    if is_dry_run:
        _require_permissions(node_drain.access)
