"""The time and peak memory of a command."""

import math
import os
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

import msgspec

from bench.rows import WrongAnswerError

TAINTWISE = (sys.executable, "-m", "taintwise")
# An installed package has its bytecode, and a checkout has it only if Python may write it.
_ENVIRONMENT = {"KUBECONFIG": os.devnull, "PYTHONDONTWRITEBYTECODE": ""}
# A child's peak memory starts at its parent's, so a tiny process stands between the benchmark and the command.
_LAUNCHER = """
import os, sys, time
start = time.perf_counter()
_, status, usage = os.wait4(os.posix_spawnp(sys.argv[2], sys.argv[2:], os.environ), 0)
seconds = time.perf_counter() - start
with open(sys.argv[1], "w") as report:
    print(seconds, usage.ru_maxrss, file=report)
sys.exit(os.waitstatus_to_exitcode(status))
"""


class Cost(NamedTuple):
    seconds: float
    megabytes: float


def run(*command, exit_code=0, judge=None):
    """`judge` is given the command's JSON output."""
    with tempfile.TemporaryDirectory(prefix="bench-") as name:
        report, output = Path(name, "cost"), Path(name, "output")
        with output.open("wb") as stdout:
            done = subprocess.run(
                [sys.executable, "-S", "-c", _LAUNCHER, report, *command],
                stdout=stdout,
                stderr=subprocess.PIPE,
                env=os.environ | _ENVIRONMENT,
                text=True,
                check=False,
            )
        if done.returncode != exit_code:
            raise WrongAnswerError(f"{' '.join(map(str, command))} exited {done.returncode}:\n{done.stderr[-2000:]}")
        if judge:
            judge(msgspec.json.decode(output.read_bytes()))
        seconds, kibibytes = map(float, report.read_text().split())
    return Cost(seconds, kibibytes * 1024 / 1e6)


def side_by_side(rounds, *trials):
    """The median cost of each trial. They take turns, so that a busy moment does not fall on one alone."""
    costs = zip(*([trial() for trial in trials] for _ in range(rounds)), strict=True)
    return [Cost(*map(statistics.median, zip(*own, strict=True))) for own in costs]


def p99(samples):
    return sorted(samples)[math.ceil(0.99 * len(samples)) - 1]
