"""`taintwise export`: the flags of `export crd`, `export drain-role` and `export admission`."""

from typing import Annotated, Literal

import typer
from typer import Option

from taintwise.cli.console import complain, emit, warn
from taintwise.commands.export import export_admission
from taintwise.formats.writing import to_yaml
from taintwise.model.errors import InputError
from taintwise.policy.cel.refusals import WebhookDifference

export = typer.Typer(
    help="Print manifests to apply to a cluster: the CRD, a ClusterRole, or admission policies.", no_args_is_help=True
)


@export.command()
def crd() -> None:
    """Print the CustomResourceDefinition for Policy objects.

    `taintwise run --watch-policies` needs this definition, policies.taintwise.dev.

    \b
    Examples:
      # Install the definition.
      taintwise export crd | kubectl apply -f -
    """
    from taintwise.policy.crd import policy_crd

    emit(to_yaml(policy_crd()))


@export.command("drain-role")
def drain_role() -> None:
    """Print a ClusterRole for the people who run taintwise drain.

    \b
    Examples:
      # Create the ClusterRole.
      taintwise export drain-role | kubectl apply -f -
    """
    from taintwise.commands.drain import permissions

    emit(to_yaml(permissions.drain_role()))


@export.command()
def admission(
    policy: Annotated[
        list[str] | None,
        Option(metavar="FILE", help="Read the policy from this file. Can be repeated. The default is taintwise.yaml."),
    ] = None,
    kubernetes_version: Annotated[
        str,
        Option(
            metavar="1.N", help="The cluster's Kubernetes version, which decides the API versions of the manifests."
        ),
    ] = "1.34",
    only: Annotated[
        Literal["restrict", "inject"] | None, Option(help="Export only this section of the policy.")
    ] = None,
    own_namespace: Annotated[
        str, Option(metavar="NAME", help="The namespace of taintwise's own pods, which are exempt.")
    ] = "",
    accept: Annotated[
        list[WebhookDifference] | None,
        Option(help="Export even though the result differs from the webhook in this way. Can be repeated."),
    ] = None,
) -> None:
    """Print the policy's restrict and inject as admission policies.

    The API server enforces admission policies itself, so you need no webhook.

    \b
    Examples:
      # Export the restrict section.
      taintwise export admission --only restrict --kubernetes-version 1.31
    """
    result = export_admission(
        policy or (), kubernetes_version=kubernetes_version, only=only, own_namespace=own_namespace, accept=accept or ()
    )
    for refusal in result.refusals:
        complain(refusal)
    if result.refusals:
        raise typer.Exit(InputError.exit_code)
    for warning in result.warnings:
        warn(warning)
    emit("---\n".join(to_yaml(manifest) for manifest in result.manifests))
