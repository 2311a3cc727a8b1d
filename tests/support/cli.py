"""Runs the command line as a user does: in a process of its own."""

import contextlib
import json
import os
import pty
import subprocess
import sys
import termios
from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).parents[2]
TAINTWISE = (sys.executable, "-m", "taintwise")


class Done(NamedTuple):
    code: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)


def taintwise(*arguments, stdin="", cwd=None, env=None):
    command = [*TAINTWISE, *map(str, arguments)]
    environment = os.environ | (env or {})
    done = subprocess.run(
        command, input=stdin, cwd=cwd, env=environment, capture_output=True, encoding="utf-8", check=False
    )
    assert "Traceback" not in done.stderr, done.stderr
    return Done(done.returncode, done.stdout, done.stderr)


def on_a_terminal(*arguments, stdout=None, **env):
    """Return what the command shows on a terminal of 80 columns."""
    reader, writer = pty.openpty()
    termios.tcsetwinsize(writer, (24, 80))
    environment = {key: value for key, value in os.environ.items() if key not in ("NO_COLOR", "COLUMNS")}
    environment |= {"TERM": "xterm"} | env
    with subprocess.Popen([*TAINTWISE, *map(str, arguments)], stdout=stdout or writer, stderr=writer, env=environment):
        os.close(writer)
        output = b""
        with contextlib.suppress(OSError):  # Linux reports the other side's end as an error
            while chunk := os.read(reader, 65536):
                output += chunk
    os.close(reader)
    return output.decode()
