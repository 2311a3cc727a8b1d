"""Runs an iterator in a forked copy of this process, so that other cores share the reading of a large file."""

import os
import pickle
import signal
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from itertools import cycle, islice
from typing import NoReturn, TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")

_BATCH = 256
_MOST_PROCESSES = 3  # more would only wait for the one that takes their results


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def map_ahead(work: Callable[[Item], Result], items: Sequence[Item]) -> Iterator[Result]:
    """As `map`, with the items dealt to other processes in turn. What they leave undone is done here."""
    count = min(usable_cores(), _MOST_PROCESSES, len(items) // _BATCH) or 1
    shares = [read_ahead((work(item),) for item in items[first::count]) for first in range(count)]
    for item, share in zip(items, cycle(shares), strict=False):
        yield (next(share, None) or (work(item),))[0]


def read_ahead(items: Iterator[Item]) -> Iterator[Item]:
    """Some of the first items: maybe all, maybe none. Here `items` is not advanced, and none of its errors is raised.

    So the caller goes on from the last one by itself, and meets any error itself.
    """
    # Another thread may hold a lock, which the copy would never see released.
    if not hasattr(os, "fork") or threading.active_count() > 1:
        return
    with suppress(OSError):
        yield from _from_child(items)


def _from_child(items: Iterator[Item]) -> Iterator[Item]:
    source, sink = os.pipe()
    child = None
    try:
        with os.fdopen(source, "rb") as received:
            try:
                if (child := os.fork()) == 0:
                    _send(items, source, sink)
            finally:
                os.close(sink)
            with suppress(EOFError, pickle.UnpicklingError):
                while True:
                    yield from pickle.load(received)
    finally:
        if child:
            os.kill(child, signal.SIGKILL)  # a later copy may hold its pipe open
            os.waitpid(child, 0)


def _send(items: Iterator[Item], source: int, sink: int) -> NoReturn:
    try:
        os.close(source)
        os.dup2(os.open(os.devnull, os.O_WRONLY), 2)  # what a library prints there is no news for the user
        with os.fdopen(sink, "wb") as sent:
            while batch := list(islice(items, _BATCH)):
                pickle.dump(batch, sent)
    finally:
        os._exit(0)
