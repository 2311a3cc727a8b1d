"""The flags that several commands share, and the exit codes that follow from their inputs."""

import functools
import inspect
from collections.abc import Callable, Sequence
from dataclasses import dataclass, fields
from typing import Annotated, Any

from typer import Exit, Option

from taintwise.cli.console import complain, listing_progress
from taintwise.model.cluster import Inventory
from taintwise.model.connection import DEFAULT_PAGE_SIZE, ConnectionFlags, using_connection_flags
from taintwise.model.errors import InputError
from taintwise.model.text import plural
from taintwise.model.unread import Unread, UnreadError
from taintwise.sources.load import load

Files = Annotated[
    list[str] | None,
    Option(
        "--filename", "-f", metavar="PATH", help="Read this file or folder, or - for standard input. Can be repeated."
    ),
]
Kubeconfig = Annotated[
    str | None, Option("--kubeconfig", metavar="FILE", help="Use this kubeconfig file to reach the cluster.")
]
Context = Annotated[str | None, Option("--context", metavar="NAME", help="Use this context of the kubeconfig.")]
Namespace = Annotated[
    str | None,
    Option("--namespace", "-n", metavar="NAME", help="Look only at this namespace. The default is all namespaces."),
]
LabelSelector = Annotated[
    str | None,
    Option("--selector", "-l", metavar="LABELS", help="Look only at workloads with these labels, such as app=web."),
]
Policies = Annotated[
    list[str] | None,
    Option(
        "--policy",
        metavar="FILE",
        help="Read the policy from this file. Can be repeated. The default is taintwise.yaml, or else the policy"
        " of the controller in the cluster.",
    ),
]
Installation = Annotated[
    str | None,
    Option(
        metavar="NAMESPACE/NAME",
        help="The taintwise controller to use. Needed only if several controllers run in the cluster.",
    ),
]
ClusterName = Annotated[
    str, Option(metavar="NAME", help="The cluster to use, if the files define several clusters.", show_default=False)
]
OutputFile = Annotated[str | None, Option(metavar="FILE", help="Write to this file instead of standard output.")]
Exclude = Annotated[
    list[str] | None,
    Option(metavar="PATTERN", help="Skip the paths that match this .gitignore pattern. Can be repeated."),
]
ValuesFiles = Annotated[
    list[str] | None, Option(metavar="FILE", help="Render Helm charts with this values file. Can be repeated.")
]
SetValues = Annotated[
    list[str] | None, Option("--set", metavar="KEY=VALUE", help="Set a Helm value, like helm --set. Can be repeated.")
]
VarFiles = Annotated[
    list[str] | None, Option(metavar="FILE", help="Read Terraform variables from this file. Can be repeated.")
]
Verbose = Annotated[bool, Option("--verbose", "-v", help="List everything that was not checked, and every assumption.")]
RunHelmfile = Annotated[
    bool,
    Option(
        "--run-helmfile",
        help="Run helmfile to render its templates. Templates can run commands, so use this only for files that "
        "you trust.",
    ),
]


def exit_if_broken(unread: Sequence[Unread]) -> None:
    """Exit 2 if an input is broken, with one line on standard error for each cause. Call it after the report."""
    by_reason: dict[str, list[Unread]] = {}
    for entry in unread:
        if entry.is_broken:
            by_reason.setdefault(entry.reason, []).append(entry)
    for first, *others in by_reason.values():
        error = UnreadError(first)
        more = f" The same problem affects {plural(len(others), 'other input')}." if others else ""
        complain(InputError(error.cause + more, error.file, error.line))
    if by_reason:
        raise Exit(InputError.exit_code)


@dataclass(frozen=True)
class Inputs:
    """The flags that say what a command reads. A command gets them all with the decorator `taking_inputs`."""

    files: Files = None
    policy: Policies = None
    cluster: Annotated[
        bool, Option("--cluster", help="Read the live cluster too, as if the files were applied to it.")
    ] = False
    kubeconfig: Kubeconfig = None
    context: Context = None
    installation: Installation = None
    namespace: Namespace = None
    exclude: Exclude = None
    values: ValuesFiles = None
    set_values: SetValues = None
    var_file: VarFiles = None
    verbose: Verbose = False
    fail_on_unread: Annotated[bool, Option("--fail-on-unread", help="Exit with 1 if any input was not checked.")] = (
        False
    )
    run_helmfile: RunHelmfile = False

    def exit(self, has_failed: bool, unread: Sequence[Unread]) -> Exit:
        """Return the exit for the command to raise. If an input is broken, say so and exit 2 at once."""
        exit_if_broken(unread)
        if has_failed or (self.fail_on_unread and unread):
            return Exit(1)
        return Exit(0)

    def load(self, *more_paths: str) -> Inventory:
        """Read `more_paths` and the files of -f. With no paths at all, read the live cluster."""
        with listing_progress() as progress:
            return load(
                *more_paths,
                *(self.files or ()),
                policy=self.policy or (),
                cluster=self.cluster,
                kubeconfig=self.kubeconfig,
                context=self.context,
                installation=self.installation,
                namespace=self.namespace,
                exclude=self.exclude or (),
                values=self.values or (),
                set_values=self.set_values or (),
                var_files=self.var_file or (),
                progress=progress,
                run_helmfile=self.run_helmfile,
            )


@dataclass(frozen=True)
class _ConnectionOptions:
    """kubectl's flags for the requests to a cluster. Every command that has --kubeconfig has these flags too."""

    as_user: Annotated[str | None, Option("--as", metavar="USER", help="Impersonate this user, like kubectl --as.")] = (
        None
    )
    as_group: Annotated[
        list[str] | None, Option(metavar="GROUP", help="Impersonate this group. Needs --as. Can be repeated.")
    ] = None
    as_uid: Annotated[str | None, Option(metavar="UID", help="Impersonate this UID. Needs --as.")] = None
    request_timeout: Annotated[
        str | None, Option(metavar="TIME", help="How long to wait for the API server to reply. The default is 60s.")
    ] = None
    chunk_size: Annotated[
        int, Option(metavar="N", min=0, help="How many objects to request in each page of a list. 0 turns paging off.")
    ] = DEFAULT_PAGE_SIZE

    def parse(self) -> ConnectionFlags:
        """Return the parsed flags, or raise InputError."""
        return ConnectionFlags.parse(
            as_user=self.as_user or "",
            as_groups=self.as_group or (),
            as_uid=self.as_uid or "",
            request_timeout=self.request_timeout or "0",
            page_size=self.chunk_size,
        )


def taking_inputs(command: Callable[..., None]) -> Callable[..., None]:
    """Decorate a command so that each field of `Inputs` is a flag, and is passed in the parameter `inputs`."""

    def call(inputs: Inputs, options: dict[str, Any]) -> None:
        command(inputs=inputs, **options)

    return _with_flags_of(Inputs, command, call)


def with_connection_flags(command: Callable[..., None]) -> Callable[..., None]:
    """Add --as and the other connection flags to a command, if that command can reach a cluster."""
    if "kubeconfig" not in inspect.signature(command).parameters:
        return command

    def call(connection: _ConnectionOptions, options: dict[str, Any]) -> None:
        with using_connection_flags(connection.parse()):
            command(**options)

    return _with_flags_of(_ConnectionOptions, command, call)


def _with_flags_of(
    group: type, command: Callable[..., None], call: Callable[[Any, dict[str, Any]], None]
) -> Callable[..., None]:
    """Return a command that has the flags of `command`, and one more flag for each field of the dataclass `group`.

    The new command passes the filled-in dataclass and the other flags' values to `call`.
    """
    command_parameters = [
        parameter for parameter in inspect.signature(command).parameters.values() if parameter.annotation is not group
    ]
    group_parameters = [
        inspect.Parameter(field.name, inspect.Parameter.KEYWORD_ONLY, default=field.default, annotation=field.type)
        for field in fields(group)
    ]

    @functools.wraps(command)
    def wrapper(**options: Any) -> None:
        group_values = {parameter.name: options.pop(parameter.name) for parameter in group_parameters}
        call(group(**group_values), options)

    # typer builds the flags from a function's signature and annotations.
    parameters = [*command_parameters, *group_parameters]
    wrapper.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    wrapper.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return wrapper
