"""The entry point of the `taintwise` program.

The command NAME is the function, or the typer group, called NAME in the module `taintwise.cli.NAME`.
"""

import gc
import sys
from importlib import import_module
from itertools import chain
from typing import Annotated, Any

import typer
from typer.core import TyperGroup

from taintwise import __version__
from taintwise.cli.console import EXIT_INTERRUPTED, EXIT_PIPE_CLOSED, complain, discard_output, emit, prepare_streams
from taintwise.cli.kubectl_syntax import KubectlStyleCommand
from taintwise.model.errors import InputError, TaintwiseError

_HELP_SECTIONS = {
    "Check and Fix Commands": ("check", "fix", "diff"),
    "Troubleshooting and Rehearsal Commands": ("explain", "simulate", "matrix", "snapshot"),
    "Cluster Management Commands": ("drain", "run", "status", "override"),
    "Setup and Reference Commands": ("init", "pull", "rules", "schema", "export"),
}
COMMANDS = tuple(chain.from_iterable(_HELP_SECTIONS.values()))


class _GroupedCommands(TyperGroup):
    """Lists the commands in --help under headings, as kubectl does."""

    def format_commands(self, ctx: Any, formatter: Any) -> None:
        """List the commands in `--help` under the heading of their group."""
        width = max(map(len, COMMANDS))
        for title, names in _HELP_SECTIONS.items():
            rows = [(name.ljust(width), self.commands[name].get_short_help_str(200)) for name in names]
            with formatter.section(title):
                formatter.write_dl(rows)


def _print_version(wanted: bool) -> None:
    if wanted:
        emit(f"taintwise {__version__}\n")
        raise typer.Exit


def _root(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Show the taintwise version and exit.")
    ] = False,
) -> None:
    """Check, explain, simulate, fix and enforce Kubernetes taints and tolerations.

    \b
    Exit codes:
      0  Success.
      1  There is a finding, a harmful outcome or a regression.
      2  The command line or an input file is not valid.
      3  The cluster or a download source is unreachable or refuses access.

    \b
    Examples:
      # Check a repository.
      taintwise check .
      # Read about a command.
      taintwise explain --help
    """


def build_app(commands: tuple[str, ...]) -> typer.Typer:
    """Import these commands, and return a typer application that has them."""
    app = typer.Typer(
        callback=_root,
        cls=_GroupedCommands if commands == COMMANDS else None,
        no_args_is_help=True,
        rich_markup_mode=None,
        pretty_exceptions_enable=False,
        context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
    )
    for name in commands:
        # Imported here, so that `taintwise --version` does not load the readers of files.
        from taintwise.cli.options import with_connection_flags

        module = import_module(f"taintwise.cli.{name}")
        command = getattr(module, name)
        if isinstance(command, typer.Typer):
            app.add_typer(command, name=name)
            continue
        short_help = command.__doc__.partition("\n")[0]
        app.command(name, cls=KubectlStyleCommand, short_help=short_help)(with_connection_flags(command))
    return app


def _commands_to_import(arguments: list[str]) -> tuple[str, ...]:
    """Return only the command that was asked for, if any: `check` runs in pre-commit, and must start at once."""
    first_argument = arguments[0] if arguments else ""
    if first_argument in COMMANDS:
        return (first_argument,)
    if first_argument == "--version":
        return ()
    return COMMANDS  # for the help, or to suggest a command after a typo


def main() -> None:
    """Run the command in `sys.argv`, and turn an error into a message and an exit code."""
    prepare_streams()
    chosen = _commands_to_import(sys.argv[1:])
    if "run" not in chosen:
        gc.disable()  # a short run makes millions of objects and almost no cycles
    try:
        build_app(chosen)()
    except TaintwiseError as error:
        complain(error)
        sys.exit(error.exit_code)
    except KeyboardInterrupt:
        sys.exit(EXIT_INTERRUPTED)
    except BrokenPipeError:
        discard_output()
        sys.exit(EXIT_PIPE_CLOSED)
    except MemoryError:
        pass  # reported below, because the traceback holds the memory until this block ends
    finally:
        gc.freeze()  # otherwise the interpreter searches every object for cycles when it exits
    # typer always ends by raising SystemExit, so only a MemoryError leads here.
    complain("out of memory")
    sys.exit(InputError.exit_code)
