"""Pieces: text that several responses share, stored once under its SHA-256 digest.

A list of items is a Merkle tree. Each item is a leaf, and a branch lists the digests of about eight children. Where a
branch ends depends on its children's digests and not on their positions (content-defined chunking). So a list that was
extended, trimmed or edited shares all of its tree with the earlier one, except the few branches above the change.

Every digest includes the owner's name, so nothing is shared between keys.
"""

import hashlib
from collections.abc import Iterator, Mapping

from msgspec import Struct

DIGEST_SIZE = 32
_FEWEST_CHILDREN, _USUAL_CHILDREN, _MOST_CHILDREN = 2, 8, 32
_OVERHEAD_BYTES = 200  # roughly, for its digest, its row and their indexes


class Piece(Struct, frozen=True, gc=False):
    """A leaf, which has text, or a branch, which has children."""

    text: bytes = b""
    children: tuple[bytes, ...] = ()
    item_key: bytes | None = None  # finds an item by the id that it came with

    @property
    def size(self) -> int:
        return len(self.text) + DIGEST_SIZE * len(self.children) + _OVERHEAD_BYTES


class PieceBuilder:
    """Makes the pieces of one response, and collects them by digest."""

    def __init__(self, owner: str) -> None:
        self.pieces: dict[bytes, Piece] = {}
        self._scope = hashlib.sha256(owner.encode()).digest()

    def item_key(self, item_id: str) -> bytes:
        return self._digest(b"key", item_id.encode())

    def leaf(self, text: bytes, item_id: str | None = None) -> bytes:
        """Add a leaf, and return its digest."""
        if item_id is None:
            digest = self._digest(b"text", text)
            self.pieces[digest] = Piece(text)
        else:
            item_key = self.item_key(item_id)
            digest = self._digest(b"item" + item_key, text)
            self.pieces[digest] = Piece(text, (), item_key)
        return digest

    def tree(self, level: list[bytes]) -> bytes:
        """Add the branches above one or more leaves, and return the digest of the root."""
        while len(level) > 1:
            level = [self._branch(children) for children in _chunks(level)]
        return level[0]

    def _branch(self, children: list[bytes]) -> bytes:
        if len(children) == 1:
            return children[0]
        digest = self._digest(b"branch", b"".join(children))
        self.pieces[digest] = Piece(children=tuple(children))
        return digest

    def _digest(self, kind: bytes, content: bytes) -> bytes:
        digest = hashlib.sha256(self._scope + kind)
        digest.update(content)
        return digest.digest()


def _chunks(digests: list[bytes]) -> Iterator[list[bytes]]:
    chunk: list[bytes] = []
    for digest in digests:
        chunk.append(digest)
        is_boundary = digest[0] % _USUAL_CHILDREN == 0 and len(chunk) >= _FEWEST_CHILDREN
        if is_boundary or len(chunk) == _MOST_CHILDREN:
            yield chunk
            chunk = []
    if chunk:
        yield chunk


def leaves(root: bytes, pieces: Mapping[bytes, Piece]) -> list[Piece]:
    """The leaves of a tree, in order."""
    found, pending = [], [root]
    while pending:
        piece = pieces[pending.pop()]
        if piece.children:
            pending += reversed(piece.children)
        else:
            found.append(piece)
    return found
