"""What lies nearest in a tree of folders or modules: the best guess at what belongs together."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Generic, TypeVar

Item = TypeVar("Item")


class PathIndex(Generic[Item]):
    def __init__(self, entries: Iterable[tuple[Sequence[str], Item]]) -> None:
        self._by_prefix: dict[tuple[str, ...], list[Item]] = defaultdict(list)
        for path, item in entries:
            for length in range(len(path) + 1):
                self._by_prefix[tuple(path[:length])].append(item)

    def nearest(self, path: Sequence[str]) -> list[Item]:
        """The items whose paths share the longest start with this one."""
        prefixes = (tuple(path[:length]) for length in range(len(path), -1, -1))
        return next(filter(None, map(self._by_prefix.get, prefixes)), [])
