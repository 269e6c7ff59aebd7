"""Recognises a list of items that extends one seen before, as each request of a thread does."""

from collections.abc import Sequence
from typing import Generic, TypeVar

from msgspec import Raw
from xxhash import xxh3_128_digest

from godex_py.protocol.bounded import BoundedCache

DIGEST_SIZE = 16
_LOOK_BACK = 64  # more new items than one turn adds; past it, work is only repeated

T = TypeVar("T")


def digest(data: bytes | Raw | memoryview) -> bytes:
    return xxh3_128_digest(data)


def fingerprint(items: Sequence[bytes | Raw]) -> bytes:
    """One digest per item, joined: a prefix of the items has a prefix of the fingerprint."""
    return b"".join(map(xxh3_128_digest, items))


class PrefixCache(Generic[T]):
    """Values by fingerprint."""

    def __init__(self, budget_bytes: int) -> None:
        self._values: BoundedCache[bytes, T] = BoundedCache(budget_bytes)

    def take(self, owner: str, prints: bytes) -> tuple[int, T | None]:
        """Remove the value of the longest known prefix, and return it after that prefix's item count."""
        count = len(prints) // DIGEST_SIZE
        view = memoryview(prints)
        for length in range(count, max(count - _LOOK_BACK, 0), -1):
            if (value := self._values.pop(owner, digest(view[: length * DIGEST_SIZE]))) is not None:
                return length, value
        return 0, None

    def put(self, owner: str, prints: bytes, value: T, size: int) -> None:
        self._values.put(owner, digest(prints), value, size)
