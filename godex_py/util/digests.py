"""Fast, non-cryptographic digests, by which caches recognise bytes and lists of items that they have seen."""

from collections.abc import Sequence

from msgspec import Raw
from xxhash import xxh3_128_digest

DIGEST_SIZE = 16


def digest(data: bytes | Raw | memoryview) -> bytes:
    return xxh3_128_digest(data)


def short_digest(text: str) -> str:
    """A digest for people to read, long enough to tell apart the images or signatures of one thread."""
    return xxh3_128_digest(text.encode()).hex()[:12]


def item_digests(items: Sequence[bytes | Raw]) -> bytes:
    """The digests of the items, concatenated. The result for a list starts with the result for any of its prefixes."""
    return b"".join(map(xxh3_128_digest, items))
