"""`taintwise snapshot`: the flags, and the choice of format."""

from typing import Annotated, Literal

from typer import Option

from taintwise.cli.console import complain, emit, listing_progress
from taintwise.cli.options import Context, Files, Kubeconfig, Namespace, OutputFile, exit_if_broken
from taintwise.commands import snapshot as api
from taintwise.commands.snapshot import snapshot_json, snapshot_yaml
from taintwise.commands.snapshot_pools import pools_policy
from taintwise.formats.writing import to_yaml
from taintwise.policy.reading import policy_manifest
from taintwise.sources.load import load


def snapshot(
    files: Files = None,
    output: Annotated[
        Literal["json", "yaml"], Option("--output", "-o", help="The output format. --pools always writes YAML.")
    ] = "json",
    output_file: OutputFile = None,
    kubeconfig: Kubeconfig = None,
    context: Context = None,
    namespace: Namespace = None,
    pools: Annotated[
        bool, Option("--pools", help="Save only the node pools, as a policy that you can commit.")
    ] = False,
) -> None:
    """Save a cluster's objects to a file, with no secrets.

    Only the fields that affect scheduling are kept. Other commands can read the file in place of the cluster.

    \b
    Examples:
      # Save the live cluster.
      taintwise snapshot --output-file prod.json
      # Save only the node pools.
      taintwise snapshot --pools --output-file pools.yaml
    """
    if pools:
        with listing_progress() as progress:
            inventory = load(
                *(files or ()), kubeconfig=kubeconfig, context=context, namespace=namespace, progress=progress
            )
        cluster = inventory.single()
        # The broken input may define pools, and a list without those pools must not replace a committed list.
        exit_if_broken(cluster.unread)
        policy, warnings = pools_policy(cluster)
        for warning in warnings:
            complain(warning)
        emit(to_yaml(policy_manifest(policy)), output_file)
        return
    with listing_progress() as progress:
        result = api.snapshot(
            files or None, kubeconfig=kubeconfig, context=context, namespace=namespace, progress=progress
        )
    for assumption in result.assumptions:
        complain(assumption.message)
    emit(snapshot_yaml(result) if output == "yaml" else snapshot_json(result), output_file)
