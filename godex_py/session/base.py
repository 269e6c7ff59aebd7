"""What every backend has in common: it keeps rows and pieces, and this class makes a `Store` of them."""

from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Awaitable, Callable, Collection, Iterable, Iterator, Mapping, Sequence
from functools import partial
from typing import TypeVar

import anyio
import msgspec

from godex_py.protocol.item_list import ItemList
from godex_py.session.ids import item_ids, origin_of
from godex_py.session.masking import Masker
from godex_py.session.offload import offload_if_large
from godex_py.session.pieces import Piece
from godex_py.session.rows import INPUT, Packer, Row, decode_shared
from godex_py.session.store import Link, Snapshot, store_fault, store_full
from godex_py.util.secrets import Secrets

SecretsByKeyName = Mapping[str | None, Secrets]
# A row's id, parent, status, input, output and shared, the last as JSON.
ChainRow = tuple[str, str | None, str, bytes, bytes, str | bytes | None]

_KEYS_AT_ONCE = 500
_ROWS_AT_ONCE = 16  # a row of format 1 can hold a whole thread
_ROW_BYTES = 200  # unpacking a row takes about as long as this much text

T = TypeVar("T")


class RowStore(ABC):
    """A backend stores a row together with the pieces that it lacks, and erases a piece with its last holder."""

    def __init__(self, max_bytes: float, secrets_of: SecretsByKeyName | None) -> None:
        self._max_bytes = max_bytes
        self._secrets_of = secrets_of or {}
        self._packers: dict[str, Packer] = {}

    async def check(self) -> None:
        await self._used_bytes()

    async def check_room(self, owner: str, items: ItemList) -> None:
        room = self._max_bytes - await self._used_bytes()
        if room > items.held_bytes:
            return
        if room > 0:  # it may still fit, as most of a resent history is stored already
            row, pieces = await offload_if_large(items.size, partial(self._pack_input, owner, items))
            new = await missing_pieces(row.roots, pieces, self._existing)
            if room > len(row.input) + sum(pieces[digest].size for digest in new):
                return
        raise store_full()

    async def save(self, snapshot: Snapshot) -> bool:
        size = len(snapshot.input) + len(snapshot.response)
        row, pieces = await offload_if_large(size, partial(self._packer(snapshot.owner).pack, snapshot))
        return await self._insert(row, pieces)

    async def get(self, owner: str, response_id: str) -> Snapshot | None:
        rows = await self._rows(owner, [response_id])
        if not rows:
            return None
        row, pieces = rows[0], await self._load(rows[0].roots, {})
        size = len(row.input) + len(row.output) + sum(piece.size for piece in pieces.values())
        return await offload_if_large(size, partial(self._packer(owner).unpack, row, pieces))

    async def ancestry(self, owner: str, response_id: str, limit: int) -> dict[str, Link]:
        rows = await self._chain_rows(owner, response_id, limit)
        shared_by_id = {row[0]: decode_shared(row[-1]) for row in rows if row[-1]}
        pieces = await self._load([shared[INPUT] for shared in shared_by_id.values() if INPUT in shared], {})
        link = self._packer(owner).link

        def unpack() -> dict[str, Link]:
            return {
                name: link(parent, status, given, output, shared_by_id.get(name), pieces)
                for name, parent, status, given, output, _ in rows
            }

        return await offload_if_large(sum(piece.size for piece in pieces.values()) + _ROW_BYTES * len(rows), unpack)

    async def find_items(self, owner: str, wanted: Collection[str]) -> dict[str, bytes]:
        """An id can be in the index of pieces, in the index of rows, or minted. The earliest find wins."""
        packer = self._packer(owner)
        finds: list[tuple[int, str, bytes]] = []  # each is a position, an id and an item
        holders: set[str] = set()
        minted: dict[str, list[int]] = defaultdict(list)
        for batch in batches(list(wanted), _KEYS_AT_ONCE):
            ids_by_key = packer.item_keys(batch)
            for key, position, text in await self._earliest_leaves(list(ids_by_key)):
                finds.append((position, ids_by_key[key], packer.unmask(text)))
            # A row of format 1 has its ids as they came.
            holders.update(await self._earliest_holders(owner, list({*batch, *map(packer.stored_id, batch)})))
            for response_id, position in filter(None, map(origin_of, batch)):
                minted[response_id].append(position)
            await anyio.lowlevel.checkpoint()

        pieces: dict[bytes, Piece] = {}

        def search(rows: list[Row]) -> None:
            for row in rows:
                held = [*packer.inline_items(row, wanted), *packer.minted_items(row, minted.get(row.id, ()), pieces)]
                finds.extend((row.position, item_id, item) for item_id, item in held if item_id in wanted)

        for batch in batches(list(holders.union(minted)), _ROWS_AT_ONCE):
            rows = await self._rows(owner, batch)
            await self._load([row.input_root for row in rows if row.input_root and row.id in minted], pieces)
            await anyio.to_thread.run_sync(search, rows)
        return {item_id: item for _, item_id, item in sorted(finds, reverse=True)}

    def _packer(self, owner: str) -> Packer:
        if owner not in self._packers:
            secrets = self._secrets_of.get(owner or None, Secrets())
            self._packers[owner] = Packer(owner, Masker(secrets, owner))
        return self._packers[owner]

    def _pack_input(self, owner: str, items: ItemList) -> tuple[Row, dict[bytes, Piece]]:
        """The stored form of a response that has this input and nothing else."""
        name = "unsaved"
        given, ids = msgspec.json.encode(items), item_ids(items, name)
        return self._packer(owner).pack(Snapshot(name, None, 0, "in_progress", given, b"[]", ids, b"{}", owner))

    async def _load(self, roots: Iterable[bytes], pieces: dict[bytes, Piece]) -> dict[bytes, Piece]:
        """Add these pieces and all below them to `pieces`, a level of the trees at a time."""
        level = set(roots)
        while wanted := [digest for digest in level if digest not in pieces]:
            level = set()
            for batch in batches(wanted, _KEYS_AT_ONCE):
                found = await self._pieces(batch)
                if len(found) < len(batch):
                    raise store_fault("a response was deleted while it was being read, or is damaged")
                pieces.update(found)
                level.update(*[piece.children for piece in found.values()])
        return pieces

    @abstractmethod
    async def _used_bytes(self) -> float:
        """How much of the size cap is taken."""

    @abstractmethod
    async def _insert(self, row: Row, pieces: Mapping[bytes, Piece]) -> bool:
        """Commit the row and the pieces that are new, unless its parent is gone."""

    @abstractmethod
    async def _rows(self, owner: str, response_ids: Sequence[str]) -> list[Row]:
        """Those of the rows that exist."""

    @abstractmethod
    async def _chain_rows(self, owner: str, response_id: str, limit: int) -> list[ChainRow]:
        """The row and its ancestors, up to `limit` of them."""

    @abstractmethod
    async def _pieces(self, digests: Sequence[bytes]) -> dict[bytes, Piece]:
        """Those of the pieces that exist."""

    @abstractmethod
    async def _existing(self, digests: Sequence[bytes]) -> Collection[bytes]:
        """Those of the digests that have a piece."""

    @abstractmethod
    async def _earliest_leaves(self, item_keys: Sequence[bytes]) -> list[tuple[bytes, int, bytes]]:
        """For each known key: the key, the position of the row that first stored an item under it, and that item."""

    @abstractmethod
    async def _earliest_holders(self, owner: str, ids: Sequence[str]) -> list[str]:
        """For each id that is among a row's `item_ids`, the id of the first such row."""


async def missing_pieces(
    roots: Iterable[bytes],
    pieces: Mapping[bytes, Piece],
    existing: Callable[[Sequence[bytes]], Awaitable[Collection[bytes]]],
) -> set[bytes]:
    """The digests that a store lacks. It is not asked about what lies below a piece that it has."""
    missing: set[bytes] = set()
    level = set(roots)
    while level:
        below: set[bytes] = set()
        for batch in batches(list(level), _KEYS_AT_ONCE):
            for digest in set(batch).difference(await existing(batch)):
                missing.add(digest)
                below.update(pieces[digest].children)
        level = below - missing
    return missing


def batches(values: Sequence[T], size: int) -> Iterator[Sequence[T]]:
    for start in range(0, len(values), size):
        yield values[start : start + size]
