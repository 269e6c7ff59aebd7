"""A cache that is bounded by the size of what it holds."""

from collections import OrderedDict
from collections.abc import Iterator
from typing import Generic, TypeVar

K = TypeVar("K")
V = TypeVar("V")


class BoundedCache(Generic[K, V]):
    """Past the budget, the least recently stored go first."""

    def __init__(self, budget: int) -> None:
        self._room = budget
        self._entries: OrderedDict[K, tuple[V, int]] = OrderedDict()

    def __getitem__(self, key: K) -> V:
        return self._entries[key][0]

    def newest_first(self) -> Iterator[K]:
        return reversed(self._entries)

    def pop(self, key: K) -> V | None:
        if (entry := self._entries.pop(key, None)) is None:
            return None
        self._room += entry[1]
        return entry[0]

    def put(self, key: K, value: V, size: int) -> None:
        self.pop(key)
        self._entries[key] = value, size
        self._room -= size
        while self._room < 0:
            self._room += self._entries.popitem(last=False)[1][1]
