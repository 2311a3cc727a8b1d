"""Remembers answers while the inputs are loaded, so that the same work is not done twice.

For example, 15 environments may install one chart. Without this module, each of those releases would resolve the same
paths and parse the same values.yaml again. The answers are kept in memory, and only until the load ends. So the next
load sees every change to the files.
"""

from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import wraps
from typing import Any, TypeVar, TypeVarTuple

Arguments = TypeVarTuple("Arguments")
Answer = TypeVar("Answer")

# A context variable, so that two threads which each load a repository do not share answers.
_answers: ContextVar[dict[Hashable, Any] | None] = ContextVar("answers", default=None)


@contextmanager
def remembering() -> Iterator[None]:
    """Make every `remembered` function keep its answers until the block ends."""
    token = _answers.set({})
    try:
        yield
    finally:
        _answers.reset(token)


def remembered(function: Callable[[*Arguments], Answer]) -> Callable[[*Arguments], Answer]:
    """Decorate a function so that, inside `remembering`, the function runs only once for the same arguments.

    Callers share the answer, and must not change the answer. An exception is not remembered.
    """

    @wraps(function)
    def call(*arguments: *Arguments) -> Answer:
        answers = _answers.get()
        if answers is None:
            return function(*arguments)
        key = function, arguments
        if key not in answers:
            answers[key] = function(*arguments)
        answer: Answer = answers[key]
        return answer

    return call
