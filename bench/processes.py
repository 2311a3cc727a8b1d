"""What a running process uses."""

import os
import time
from pathlib import Path

from controlplane import wait_until


def share_of_a_core(process, seconds):
    before = _cpu_seconds(process)
    time.sleep(seconds)
    return (_cpu_seconds(process) - before) / seconds


def _cpu_seconds(process):
    user, system = Path(f"/proc/{process.pid}/stat").read_text().rpartition(")")[2].split()[11:13]
    return (int(user) + int(system)) / os.sysconf("SC_CLK_TCK")


def wait_until_idle(process):
    """An API server goes on collecting garbage, and filling its caches, on the cores that the next run needs."""
    wait_until(lambda: share_of_a_core(process, 1) < 0.1, timeout=600)


def megabytes(process, field="VmRSS"):
    """Its resident size, or with VmHWM the peak of that."""
    lines = (line.split() for line in Path(f"/proc/{process.pid}/status").read_text().splitlines())
    return next(int(words[1]) for words in lines if words[0] == f"{field}:") * 1024 / 1e6
