"""`taintwise pull`: the flags, the progress lines and the exit code."""

from typing import Annotated, Literal

from typer import Argument, Exit, Option

from taintwise.cli.console import complain, emit, style_for
from taintwise.cli.options import (
    Exclude,
    Files,
    Policies,
    RunHelmfile,
    SetValues,
    ValuesFiles,
    VarFiles,
    Verbose,
    exit_if_broken,
)
from taintwise.commands import pull as api
from taintwise.commands.pull import Pulled, PullStatus, pull_json, pull_summary, pulled_line
from taintwise.model.errors import InputError, SourceError


def pull(
    paths: Annotated[
        list[str] | None,
        Argument(metavar="PATH", help="The files and folders to read. The default is the current folder."),
    ] = None,
    files: Files = None,
    revision: Annotated[
        list[str] | None,
        Option(
            metavar="REV",
            help="Also download what the files need at this git revision, for taintwise diff. Can be repeated.",
        ),
    ] = None,
    policy: Policies = None,
    exclude: Exclude = None,
    values: ValuesFiles = None,
    set_values: SetValues = None,
    var_file: VarFiles = None,
    run_helmfile: RunHelmfile = False,
    output: Annotated[Literal["text", "json"], Option("--output", "-o", help="The output format.")] = "text",
    verbose: Verbose = False,
) -> None:
    """Download the Helm charts, git repositories and Terraform modules that your files use.

    Downloads are saved in $TAINTWISE_CACHE, or else in your user's cache folder. No other command downloads anything.

    \b
    Examples:
      # Download what this repository needs.
      taintwise pull
      # Also download what the main branch needs, before a diff.
      taintwise pull --revision origin/main
    """
    style = style_for(verbose=verbose)

    def print_download(download: Pulled) -> None:
        emit(pulled_line(download, style))

    result = api.pull(
        *(paths or ()),
        *(files or ()),
        revisions=revision or (),
        policy=policy or (),
        exclude=exclude or (),
        values=values or (),
        set_values=set_values or (),
        var_files=var_file or (),
        run_helmfile=run_helmfile,
        progress=print_download if output == "text" else None,
    )
    for error in result.errors:
        complain(error)
    emit(pull_summary(result, style) if output == "text" else pull_json(result))
    if result.count(PullStatus.FAILED):
        raise Exit(SourceError.exit_code)
    exit_if_broken(result.unread)
    if result.errors or result.count(PullStatus.INVALID):
        raise Exit(InputError.exit_code)
    raise Exit(0)
