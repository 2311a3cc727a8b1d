"""Trials: changes that are undone afterwards, at the cost of making them."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial


class UndoLog:
    def __init__(self) -> None:
        self._steps: list[Callable[[], object]] | None = None

    @property
    def is_in_trial(self) -> bool:
        return self._steps is not None

    def add(self, undo: Callable[..., object], *arguments: object) -> None:
        """Outside a trial, a change is for good."""
        if self._steps is not None:
            self._steps.append(partial(undo, *arguments))

    @contextmanager
    def trial(self) -> Iterator[None]:
        """Trials may nest."""
        steps: list[Callable[[], object]] = []
        outer, self._steps = self._steps, steps
        try:
            yield
        finally:
            self._steps = None  # or undoing would be logged too
            for step in reversed(steps):
                step()
            self._steps = outer
