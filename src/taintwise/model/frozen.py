"""A mapping that can be part of an interned value."""

from typing import Any, TypeVar

Key = TypeVar("Key")
Value = TypeVar("Value")


class FrozenMap(dict[Key, Value]):
    """A hashable dict. It stays a dict so that lookups run at C speed; never change one after it is made."""

    __slots__ = ("_hash",)
    _hash: int

    def __hash__(self) -> int:  # type: ignore[override]
        try:
            return self._hash
        except AttributeError:
            self._hash = hash(frozenset(self.items()))
            return self._hash


Labels = FrozenMap[str, str]
EMPTY: FrozenMap[Any, Any] = FrozenMap()
