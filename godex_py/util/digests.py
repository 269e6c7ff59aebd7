"""Recognises a list of items that extends one seen before, as each request of a thread does."""

from collections.abc import Sequence

from msgspec import Raw
from xxhash import xxh3_128_digest

DIGEST_SIZE = 16


def digest(data: bytes | Raw | memoryview) -> bytes:
    return xxh3_128_digest(data)


def item_digests(items: Sequence[bytes | Raw]) -> bytes:
    """One digest per item, joined: a prefix of the items has a prefix of the fingerprint."""
    return b"".join(map(xxh3_128_digest, items))
