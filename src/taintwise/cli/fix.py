"""`taintwise fix`: the flags, and the choice of report."""

from typing import Annotated, Literal

from typer import Argument, Option

from taintwise.cli.console import complain, emit, style_for
from taintwise.cli.options import Inputs, LabelSelector, OutputFile, taking_inputs
from taintwise.commands.fix import command as api
from taintwise.commands.fix.report import fix_json, fix_patches, fix_text
from taintwise.model.connection import connection_flags


@taking_inputs
def fix(
    inputs: Inputs,
    paths: Annotated[
        list[str] | None, Argument(metavar="PATH", help="The files and folders to fix, or - for standard input.")
    ] = None,
    write: Annotated[bool, Option("--write", help="Edit the files, instead of only printing the diff.")] = False,
    allow_pool: Annotated[
        list[str] | None,
        Option(
            metavar="NAME",
            help="Add tolerations for this dedicated pool to the workloads that its taints keep out. Can be repeated.",
        ),
    ] = None,
    assume_no_other_taints: Annotated[
        bool,
        Option(
            "--assume-no-other-taints",
            help="Narrow a toleration that matches every taint, even if the input has no nodes or pools. Only "
            "tolerations for control-plane and boot taints are kept.",
        ),
    ] = False,
    toleration_seconds: Annotated[
        int | None,
        Option(
            metavar="N",
            help="How many seconds a pod may stay on a failed node. With this flag, implicit-eviction-timeout is "
            "fixed too.",
        ),
    ] = None,
    output: Annotated[Literal["text", "json", "patch"], Option("--output", "-o", help="The output format.")] = "text",
    output_file: OutputFile = None,
    selector: LabelSelector = None,
) -> None:
    """Print the smallest change that fixes the findings, as a diff.

    A cluster is never changed. Exits with 1 while an error remains, even if its fix was printed.

    \b
    Examples:
      # See the proposed changes.
      taintwise fix .
      # Edit the files, using the nodes of the live cluster.
      taintwise fix apps/ --cluster --write
    """
    result = api.fix(
        inputs.load(*(paths or ())),
        write=write,
        allow_pools=allow_pool or (),
        assume_no_other_taints=assume_no_other_taints,
        toleration_seconds=toleration_seconds,
        namespace=inputs.namespace,
        selector=selector,
    )
    # A printed kubectl command must reach the cluster that was read, which may not be the current context.
    kubectl_flags = []
    if inputs.kubeconfig:
        kubectl_flags.append(f"--kubeconfig={inputs.kubeconfig}")
    if inputs.context:
        kubectl_flags.append(f"--context={inputs.context}")
    kubectl_flags += connection_flags().impersonation_arguments()
    if output == "json":
        report = fix_json(result, kubectl_flags)
    elif output == "patch":
        report = fix_patches(result, kubectl_flags)
    else:
        report = fix_text(result, style_for(output_file, inputs.verbose), kubectl_flags)
    emit(report, output_file)
    if write and any(entry.is_broken for entry in result.unread):
        complain("no file was changed, because an input is broken")
    raise inputs.exit(result.errors_remain, result.unread)
