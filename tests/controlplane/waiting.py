"""Polling, since a control plane converges in its own time."""

import inspect
import time


def wait_until(probe, timeout=60.0, what="", interval=0.1):
    """Return the first true value of `probe()`, or fail after `timeout` seconds."""
    deadline = time.monotonic() + timeout
    while True:
        started = time.monotonic()
        if value := probe():
            return value
        if started > deadline:
            raise AssertionError(f"still {value!r} after {timeout:g} s: {what or _describe(probe)}")
        # A costly probe waits longer, or it would starve the programs that it is waiting for.
        time.sleep(max(interval, min(2 * (time.monotonic() - started), 2)))


def stays(probe, seconds=2.0, what="", interval=0.1):
    """Fail if `probe()` is false at any time in the next `seconds`."""
    deadline = time.monotonic() + seconds
    while value := probe():
        if time.monotonic() > deadline:
            return
        time.sleep(interval)
    raise AssertionError(f"became {value!r}: {what or _describe(probe)}")


def _describe(probe):
    try:
        return inspect.getsource(probe).strip()
    except (OSError, TypeError):
        return repr(probe)
