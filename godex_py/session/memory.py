"""Sessions that last as long as the process, within a budget of bytes. No key is masked, as nothing is written."""

import itertools
import math
from collections import Counter, OrderedDict
from collections.abc import Iterable, Mapping, Sequence

import anyio
import msgspec
from msgspec.structs import replace

from godex_py.protocol.errors import refusal
from godex_py.session.base import ChainRow, RowStore
from godex_py.session.pieces import Piece
from godex_py.session.rows import Row


def _size(row: Row) -> int:
    return len(row.input) + len(row.output) + len(row.response) + 200 * len(row.item_ids) + 500


class _SharedPieces:
    """Pieces by digest, each kept for as long as a row or a branch holds it."""

    def __init__(self) -> None:
        self.size = 0
        self.by_digest: dict[bytes, Piece] = {}
        self.by_item_key: dict[bytes, dict[bytes, int]] = {}  # the position of each digest, oldest first
        self._holders: Counter[bytes] = Counter()

    def hold(self, digests: Iterable[bytes], pieces: Mapping[bytes, Piece], position: int) -> None:
        for digest in digests:
            self._holders[digest] += 1
            if digest not in self.by_digest:
                piece = self.by_digest[digest] = pieces[digest]
                self.size += piece.size
                if piece.item_key:
                    self.by_item_key.setdefault(piece.item_key, {})[digest] = position
                self.hold(piece.children, pieces, position)

    def release(self, digests: Iterable[bytes]) -> None:
        for digest in digests:
            self._holders[digest] -= 1
            if not self._holders[digest]:
                del self._holders[digest]
                piece = self.by_digest.pop(digest)
                self.size -= piece.size
                if piece.item_key:
                    del self.by_item_key[piece.item_key][digest]
                    if not self.by_item_key[piece.item_key]:
                        del self.by_item_key[piece.item_key]
                self.release(piece.children)

    def size_below(self, roots: Iterable[bytes]) -> int:
        """The size of these pieces and all below them, each counted once."""
        seen: set[bytes] = set()
        level = set(roots)
        while level:
            seen |= level
            level = {child for digest in level for child in self.by_digest[digest].children} - seen
        return sum(self.by_digest[digest].size for digest in seen)


class MemoryStore(RowStore):
    """It is never full: it makes room by dropping the oldest conversations."""

    def __init__(self, budget_bytes: float) -> None:
        super().__init__(max_bytes=math.inf, secrets_of=None)
        self._budget = budget_bytes
        self._rows_by_id: dict[str, Row] = {}
        self._rows_size = 0
        self._positions = itertools.count()
        self._shared = _SharedPieces()
        self._children: Counter[str | None] = Counter()
        self._childless: OrderedDict[str, None] = OrderedDict()  # only these may go, and the first goes first
        self._holders: dict[str, dict[str, None]] = {}  # by item id, the rows that hold it, oldest first

    async def delete(self, owner: str, response_id: str) -> bool:
        if not await self._rows(owner, [response_id]):
            return False
        self._remove(response_id)
        return True

    async def expire(self, before: float) -> None:
        for row in reversed([*self._rows_by_id.values()]):  # children before their parents
            if row.created_at < before and row.id in self._childless:
                self._remove(row.id)
                await anyio.lowlevel.checkpoint()

    async def close(self) -> None:
        pass

    async def _used_bytes(self) -> float:
        return self._size()

    async def _insert(self, row: Row, pieces: Mapping[bytes, Piece]) -> bool:
        if row.parent is not None and not await self._rows(row.owner, [row.parent]):
            return False
        row = self._rows_by_id[row.id] = replace(row, position=next(self._positions))
        self._rows_size += _size(row)
        self._shared.hold(row.roots, pieces, row.position)
        self._children[row.parent] += 1
        self._childless.pop(row.parent or "", None)
        self._childless[row.id] = None
        for item_id in row.item_ids:
            self._holders.setdefault(item_id, {})[row.id] = None
        if self._size() > self._budget:
            self._make_room(row)
        return True

    async def _rows(self, owner: str, response_ids: Sequence[str]) -> list[Row]:
        return [row for row in map(self._rows_by_id.get, response_ids) if row and row.owner == owner]

    async def _chain_rows(self, owner: str, response_id: str, limit: int) -> list[ChainRow]:
        return [
            (row.id, row.parent, row.status, row.input, row.output, msgspec.json.encode(row.shared))
            for row in self._chain(response_id, limit)
            if row.owner == owner
        ]

    async def _pieces(self, digests: Sequence[bytes]) -> dict[bytes, Piece]:
        return {digest: self._shared.by_digest[digest] for digest in await self._existing(digests)}

    async def _existing(self, digests: Sequence[bytes]) -> list[bytes]:
        return [digest for digest in digests if digest in self._shared.by_digest]

    async def _earliest_leaves(self, item_keys: Sequence[bytes]) -> list[tuple[bytes, int, bytes]]:
        found = []
        for item_key in item_keys:
            if versions := self._shared.by_item_key.get(item_key):
                digest, position = next(iter(versions.items()))
                found.append((item_key, position, self._shared.by_digest[digest].text))
        return found

    async def _earliest_holders(self, owner: str, ids: Sequence[str]) -> list[str]:
        found = []
        for item_id in ids:
            for response_id in self._holders.get(item_id, ()):
                if self._rows_by_id[response_id].owner == owner:
                    found.append(response_id)
                    break
        return found

    def _size(self) -> int:
        return self._rows_size + self._shared.size

    def _chain(self, response_id: str, limit: int) -> list[Row]:
        chain: list[Row] = []
        while len(chain) < limit and (row := self._rows_by_id.get(response_id)):
            chain.append(row)
            response_id = row.parent or ""
        return chain

    def _make_room(self, newest: Row) -> None:
        # Decided first, so that a chain which cannot fit costs nobody else their sessions.
        chain = self._chain(newest.id, len(self._rows_by_id))
        shared_size = self._shared.size_below(root for row in chain for root in row.roots)
        if sum(map(_size, chain)) + shared_size > self._budget:
            self._remove(newest.id)
            message = "This conversation is larger than session.max_memory_mb. Raise that, or use the sqlite backend."
            raise refusal("session", "session_too_large", message)
        while self._size() > self._budget:
            self._remove(next(iter(self._childless)))

    def _remove(self, response_id: str) -> None:
        row = self._rows_by_id.pop(response_id)
        self._rows_size -= _size(row)
        self._shared.release(row.roots)
        self._childless.pop(response_id, None)
        for item_id in row.item_ids:
            del self._holders[item_id][response_id]
            if not self._holders[item_id]:
                del self._holders[item_id]
        self._children[row.parent] -= 1
        if not self._children[row.parent]:
            del self._children[row.parent]
            if row.parent in self._rows_by_id:
                self._childless[row.parent] = None
                self._childless.move_to_end(row.parent, last=False)  # it is older than the child that just went
