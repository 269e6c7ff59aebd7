"""A cache that is bounded by the size of what it holds, and kept apart for each API key."""

from collections import OrderedDict
from typing import Generic, TypeVar

from godex_py.util.digests import DIGEST_SIZE, digest

_LOOK_BACK = 64  # more new items than one turn adds; past it, work is only repeated

K = TypeVar("K")
V = TypeVar("V")


class BoundedCache(Generic[K, V]):
    """A least-recently-used map with a budget in bytes.

    Every entry has an owner, the name of an API key, and only that owner can find it. Most keys here are fast
    digests or ids that clients choose, so without that one client could read or replace another's entry.
    """

    def __init__(self, budget: int) -> None:
        self._budget = budget
        self._used = 0
        self._entries: OrderedDict[tuple[str, K], tuple[V, int]] = OrderedDict()

    def get(self, owner: str, key: K) -> V | None:
        if (entry := self._entries.get((owner, key))) is None:
            return None
        self._entries.move_to_end((owner, key))
        return entry[0]

    def newest_first(self, owner: str) -> list[K]:
        return [key for its_owner, key in reversed(self._entries) if its_owner == owner]

    def pop(self, owner: str, key: K) -> V | None:
        if (entry := self._entries.pop((owner, key), None)) is None:
            return None
        self._used -= entry[1]
        return entry[0]

    def put(self, owner: str, key: K, value: V, size: int) -> None:
        """Store the value, unless it alone is past the budget: that would only push out everything else."""
        self.pop(owner, key)
        if size > self._budget:
            return
        self._entries[owner, key] = value, size
        self._used += size
        while self._used > self._budget:
            _, (_, freed) = self._entries.popitem(last=False)
            self._used -= freed


class PrefixCache(Generic[V]):
    """Values by fingerprint."""

    def __init__(self, budget_bytes: int) -> None:
        self._values: BoundedCache[bytes, V] = BoundedCache(budget_bytes)

    def take(self, owner: str, digests: bytes) -> tuple[int, V | None]:
        """Remove the value of the longest known prefix, and return it after that prefix's item count."""
        count = len(digests) // DIGEST_SIZE
        view = memoryview(digests)
        for length in range(count, max(count - _LOOK_BACK, 0), -1):
            if (value := self._values.pop(owner, digest(view[: length * DIGEST_SIZE]))) is not None:
                return length, value
        return 0, None

    def put(self, owner: str, digests: bytes, value: V, size: int) -> None:
        self._values.put(owner, digest(digests), value, size)
