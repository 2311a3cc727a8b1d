"""Standard output and standard error."""

import os
import shutil
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from taintwise.model.errors import InputError, TaintwiseError
from taintwise.reports.terminal import Style, visible

if TYPE_CHECKING:
    from rich.progress import Progress, TaskID

_WIDEST = 120


def style_for(output_file: str | None = None, verbose: bool = False) -> Style:
    if output_file or not sys.stdout.isatty():
        return Style(verbose=verbose)
    colour = not os.environ.get("NO_COLOR") and os.environ.get("TERM") != "dumb"
    return Style(colour, min(shutil.get_terminal_size().columns, _WIDEST), verbose)


def emit(report: str, output_file: str | None = None) -> None:
    try:
        if output_file is None:
            print(report, end="", flush=True)
        else:
            Path(output_file).write_text(report, encoding="utf-8", errors="backslashreplace")
    except BrokenPipeError:
        raise
    except OSError as error:
        if output_file is None:
            discard_output()
        raise InputError(
            f"cannot write {output_file or 'the report'}: {(error.strerror or str(error)).lower()}"
        ) from None


def discard_output() -> None:
    """After a failed write, so that the flush at exit does not fail again."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def complain(problem: TaintwiseError | str) -> None:
    """One line on standard error. An error in a file starts with that file's name, as a compiler's does."""
    prefix = "" if isinstance(problem, InputError) and problem.file else "taintwise: "
    print(prefix + visible(str(problem)), file=sys.stderr)


@contextmanager
def listing_progress() -> Iterator[Callable[[str, int, int | None], None] | None]:
    """On a terminal, a bar for each kind that takes more than one page to list."""
    if not sys.stderr.isatty():
        yield None
        return
    with ExitStack() as stack:
        bars: list[Progress] = []
        tasks: dict[str, TaskID] = {}

        def advance(kind: str, count: int, total: int | None) -> None:
            if kind not in tasks and count == total:
                return
            if not bars:
                bars.append(stack.enter_context(_progress_bars()))
            if kind not in tasks:
                tasks[kind] = bars[0].add_task(kind)
            bars[0].update(tasks[kind], completed=count, total=total)

        yield advance


def _progress_bars() -> "Progress":
    from rich.console import Console
    from rich.progress import BarColumn, MofNCompleteColumn, Progress

    columns = ("Listing {task.description}", BarColumn(), MofNCompleteColumn())
    return Progress(*columns, console=Console(stderr=True), transient=True)
