"""Runs a program under limits on time, memory and output. The program ends when taintwise ends."""

import os
import signal
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import IO

from msgspec import Struct

from taintwise.processes.guards import guard
from taintwise.processes.sandbox import Sandbox

# Outside Linux, each measurement of memory has to start `ps`.
_SECONDS_BETWEEN_CHECKS = 0.025 if sys.platform == "linux" else 0.2
_GO_OUT_OF_MEMORY = (b"fatal error: runtime: out of memory", b"fatal error: out of memory")
_interrupted = threading.Event()
_started_count = 0


class ProcessLimits(Struct, frozen=True, kw_only=True):
    """The most time, memory and output that one program is allowed. `output_bytes` counts stdout and stderr."""

    seconds: float
    memory_bytes: int
    output_bytes: int


class ProcessResult(Struct, frozen=True):
    """The result of a program that ended by itself, with any exit code."""

    exit_code: int
    stdout: bytes
    stderr: bytes


class LimitError(Exception):
    """A program was stopped at a limit. The message names the program and the limit."""


def run_program(
    command: Sequence[str],
    folder: Path,
    environment: Mapping[str, str],
    limits: ProcessLimits,
    sandbox: Sandbox | None = None,
    may_prompt: bool = False,
) -> ProcessResult:
    """Run a command in a folder, with exactly this environment. Raise LimitError, or OSError if it cannot start.

    With `may_prompt`, the program keeps the user's terminal, so that ssh can ask for a passphrase.
    """
    global _started_count
    _started_count += 1
    name = Path(command[0]).name
    with ExitStack() as stack:
        stdout = stack.enter_context(tempfile.TemporaryFile())
        stderr = stack.enter_context(tempfile.TemporaryFile())
        # The program joins its guard's process group, so one signal also ends whatever the program has started.
        # But only the terminal's own process group may read from the terminal.
        group = None if may_prompt and _has_terminal() else stack.enter_context(guard("kill -s KILL 0"))

        def start() -> "subprocess.Popen[bytes]":
            """Start the program, inside the sandbox if there is a sandbox."""
            return subprocess.Popen(
                sandbox.enter(command, folder) if sandbox else command,
                stdin=subprocess.DEVNULL,
                stdout=stdout,
                stderr=stderr,
                cwd=folder,
                env=environment,
                process_group=group,
            )

        # The sandbox restricts a thread permanently, so each program gets a new thread.
        thread = stack.enter_context(ThreadPoolExecutor(1))
        if group is not None:
            stack.callback(_kill_group, group)
        process = thread.submit(start).result()
        stack.callback(process.kill)
        if group is None:
            stack.enter_context(guard('kill -s KILL "$1"', str(process.pid)))
        _watch(name, process.pid, thread.submit(process.wait), [stdout, stderr], limits)
        stdout.seek(0)
        stderr.seek(0)
        finished = ProcessResult(process.returncode, stdout.read(), stderr.read())
    # The system refuses one huge allocation outright, before the memory can be measured.
    if finished.exit_code and any(message in finished.stderr for message in _GO_OUT_OF_MEMORY):
        raise _memory_error(name, limits)
    return finished


def started_program_count() -> int:
    """Return how many programs `run_program` has started in this process."""
    return _started_count


@contextmanager
def worker_threads(count: int) -> Iterator[ThreadPoolExecutor]:
    """Yield a pool for work that runs programs. Ctrl-C, which Python gives only to the main thread, stops them all."""
    pool = ThreadPoolExecutor(count)
    try:
        yield pool
    except (KeyboardInterrupt, SystemExit):
        _interrupted.set()
        try:
            pool.shutdown(cancel_futures=True)
        finally:
            _interrupted.clear()
        raise
    finally:
        pool.shutdown(cancel_futures=True)


def _watch(name: str, pid: int, exit_code: Future[int], outputs: list[IO[bytes]], limits: ProcessLimits) -> None:
    """Wait until the program ends. Raise LimitError as soon as the program passes a limit."""
    deadline = time.monotonic() + limits.seconds
    while True:
        has_ended = bool(wait([exit_code], _SECONDS_BETWEEN_CHECKS).done)
        if _interrupted.is_set():
            raise KeyboardInterrupt
        if sum(os.fstat(output.fileno()).st_size for output in outputs) > limits.output_bytes:
            raise LimitError(f"{name} was stopped, because it printed more than {limits.output_bytes // 2**20} MiB")
        if has_ended:
            return
        if time.monotonic() > deadline:
            raise LimitError(f"{name} was stopped, because it did not finish in {limits.seconds} seconds")
        if _memory_in_use(pid) > limits.memory_bytes:
            raise _memory_error(name, limits)


def _memory_error(name: str, limits: ProcessLimits) -> LimitError:
    return LimitError(f"{name} was stopped, because it needed more than {limits.memory_bytes // 2**20} MiB of memory")


def _memory_in_use(pid: int) -> int:
    """Return the resident memory of a process, in bytes. On Linux, the processes that it started count too."""
    total = 0
    with suppress(OSError, ValueError):  # the process may have just ended
        if sys.platform == "linux":
            total = int(Path(f"/proc/{pid}/statm").read_bytes().split()[1]) * os.sysconf("SC_PAGE_SIZE")
            for task in Path(f"/proc/{pid}/task").iterdir():
                for child in (task / "children").read_bytes().split():
                    total += _memory_in_use(int(child))
        else:
            listed = subprocess.run(["/bin/ps", "-o", "rss=", "-p", str(pid)], capture_output=True, check=False)
            total = int(listed.stdout) * 1024
    return total


def _kill_group(group: int) -> None:
    """Send SIGKILL to a process group. Do nothing if the group is gone or cannot be signalled."""
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(group, signal.SIGKILL)


def _has_terminal() -> bool:
    """Return whether this process has a controlling terminal."""
    try:
        os.close(os.open("/dev/tty", os.O_RDONLY))
    except OSError:
        return False
    return True
