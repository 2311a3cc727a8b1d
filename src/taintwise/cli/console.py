"""Write to standard output and standard error. Reports go to the first, and errors and warnings to the second."""

import os
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from io import TextIOWrapper
from pathlib import Path
from typing import TYPE_CHECKING, TextIO

from taintwise.commands.common.terminal import Style
from taintwise.commands.common.wrapping import wrap_line
from taintwise.formats.output_files import write_output
from taintwise.formats.safe_text import safe_to_show, without_ci_commands
from taintwise.model.errors import InputError, TaintwiseError
from taintwise.model.redaction import without_credentials

if TYPE_CHECKING:
    from rich.progress import Progress, TaskID

# A shell reports a process that a signal ended as 128 plus the number of the signal.
EXIT_INTERRUPTED = 130
EXIT_PIPE_CLOSED = 141

_MAX_LINE_WIDTH = 120
_DEFAULT_LINE_WIDTH = 80


def style_for(output_file: str | None = None, verbose: bool = False) -> Style:
    """Return the style of a text report. Only a terminal gets colour and wrapped lines."""
    if output_file or not sys.stdout.isatty():
        return Style(verbose=verbose)
    colour = not os.environ.get("NO_COLOR") and os.environ.get("TERM") != "dumb"
    return Style(colour, _line_width(sys.stdout), verbose)


def _line_width(terminal: TextIO) -> int:
    """Return the width at which lines are wrapped on this terminal. The variable COLUMNS overrides the real width."""
    # shutil.get_terminal_size measures only standard output, which may be a pipe while errors go to a terminal.
    columns = 0
    with suppress(OSError, ValueError):
        columns = os.get_terminal_size(terminal.fileno()).columns
    with suppress(KeyError, ValueError):
        columns = int(os.environ["COLUMNS"])
    return min(columns, _MAX_LINE_WIDTH) if columns > 0 else _DEFAULT_LINE_WIDTH


def _wrapped_for_stderr(message: str, lead: str) -> str:
    """Return `lead` and the message, wrapped if standard error is a terminal. The text of `lead` is never broken."""
    if not sys.stderr.isatty():
        return lead + message
    return "\n".join(wrap_line(message, _line_width(sys.stderr), lead, "  "))


class _GuardedStream(TextIOWrapper):
    """Standard error, cleaned of credentials and CI commands. Logs, usage errors and tracebacks all pass through it."""

    def write(self, text: str) -> int:
        """Write the text without credentials or CI commands."""
        if not isinstance(text, str):  # click writes bytes to find out whether a stream is binary
            return super().write(text)
        shown = without_credentials(text)
        # typer prints a usage error itself, and does not wrap it.
        if shown.startswith("Error: ") and self.isatty():
            shown = Style(width=_line_width(self)).fit(shown)
        try:
            super().write(without_ci_commands(shown))
            self.flush()
        except OSError:
            # There is nowhere left to report this, and the exit code must still say how the command ended.
            _redirect_to_null(self)
        return len(text)


def prepare_streams() -> None:
    """Make standard output and standard error safe to write any text to, even if they are closed."""
    if sys.stdout is None:
        sys.stdout = Path(os.devnull).open("w", encoding="utf-8")  # noqa: SIM115
    if sys.stderr is None:
        sys.stderr = Path(os.devnull).open("w", encoding="utf-8")  # noqa: SIM115
    if isinstance(sys.stdout, TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    if isinstance(sys.stderr, TextIOWrapper) and sys.stderr is sys.__stderr__:
        sys.stderr = _GuardedStream(sys.stderr.buffer, sys.stderr.encoding, "backslashreplace")


def emit(report: str, output_file: str | None = None) -> None:
    """Write a report to standard output, or to `output_file` if one is given."""
    if output_file is not None:
        write_output(Path(output_file), report)
        return
    try:
        print(without_ci_commands(report), end="", flush=True)
    except BrokenPipeError:
        raise
    except OSError as error:
        discard_output()
        raise InputError(f"cannot write the report: {(error.strerror or str(error)).lower()}") from None


def discard_output() -> None:
    """Send standard output nowhere after a failed write, so that the flush at exit does not fail again."""
    _redirect_to_null(sys.stdout)


def _redirect_to_null(stream: TextIO) -> None:
    os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())


def complain(problem: TaintwiseError | str) -> None:
    """Print a message on standard error. An error in a file starts with that file's name, as a compiler's does."""
    message = safe_to_show(str(problem))
    lead = "taintwise: "
    if isinstance(problem, InputError) and problem.file:
        # The file's name is the lead, so that a name with spaces is not broken.
        file = safe_to_show(problem.file)
        lead = file if message.startswith(file) else ""
        message = message.removeprefix(lead)
    print(_wrapped_for_stderr(message, lead), file=sys.stderr)


def warn(message: str) -> None:
    """Print a warning on standard error."""
    complain(f"warning: {message}")


@contextmanager
def listing_progress() -> Iterator[Callable[[str, int, int | None], None] | None]:
    """Yield a callback that draws a progress bar for each kind of object whose list has more than one page.

    Yield None if standard error is not a terminal.
    """
    if not sys.stderr.isatty():
        yield None
        return
    with ExitStack() as stack:
        bars: Progress | None = None
        task_by_kind: dict[str, TaskID] = {}

        def advance(kind: str, count: int, total: int | None) -> None:
            """Show that `count` objects of a kind have been listed so far."""
            nonlocal bars
            if kind not in task_by_kind and count == total:
                return  # the first page was the whole list
            if bars is None:
                bars = stack.enter_context(_new_progress_bars())
            if kind not in task_by_kind:
                task_by_kind[kind] = bars.add_task(kind)
            bars.update(task_by_kind[kind], completed=count, total=total)

        yield advance


def _new_progress_bars() -> "Progress":
    """Return an empty set of progress bars on standard error."""
    # Imported here, because rich is slow to import and most runs draw no bar.
    from rich.console import Console
    from rich.progress import BarColumn, MofNCompleteColumn, Progress

    columns = ("Listing {task.description}", BarColumn(), MofNCompleteColumn())
    return Progress(*columns, console=Console(stderr=True), transient=True)
