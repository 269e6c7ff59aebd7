"""The logic that all session backends share. A backend only keeps rows and pieces; `RowStore` makes a `Store` of it."""

from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Awaitable, Callable, Collection, Iterable, Iterator, Mapping, Sequence
from functools import partial
from typing import TypeVar

import anyio
import msgspec

from godex_py.protocol.item_list import ItemList
from godex_py.session.ids import item_ids, parse_minted_id
from godex_py.session.masking import Masker
from godex_py.session.offload import offload_if_large
from godex_py.session.pieces import Piece
from godex_py.session.rows import INPUT, Packer, Row, decode_shared
from godex_py.session.store import Link, Snapshot, store_error, store_full_error
from godex_py.util.secrets import Secrets

# The keys to mask in each owner's responses. None stands for the owner "", that of a gateway without API keys.
SecretsByOwner = Mapping[str | None, Secrets]
# The fields of a `Row` that a history needs: id, parent, status, input, output and shared, the last as JSON.
ChainRow = tuple[str, str | None, str, bytes, bytes, str | bytes | None]
# One stored version of an item: the position of the row that stored it, the item's id, and its JSON text.
_ItemVersion = tuple[int, str, bytes]

_KEYS_PER_QUERY = 500
_ROWS_PER_QUERY = 16  # few, because a row of format 1 can hold a whole thread
_ROW_COST_BYTES = 200  # unpacking a row takes about as long as unpacking this much text

T = TypeVar("T")


class RowStore(ABC):
    """The base class of the backends, which implements most of `Store` on the abstract methods at its end.

    A backend stores a row together with those of its pieces that are new. It erases a piece when the last row or
    branch that refers to the piece is erased.
    """

    def __init__(self, max_bytes: float, secrets_by_owner: SecretsByOwner | None) -> None:
        self._max_bytes = max_bytes
        self._secrets_by_owner = secrets_by_owner or {}
        self._packers: dict[str, Packer] = {}  # by owner

    async def check(self) -> None:
        await self._used_bytes()

    async def check_room(self, owner: str, items: ItemList) -> None:
        room = self._max_bytes - await self._used_bytes()
        if room > items.held_bytes:
            return
        if room > 0:  # the input may still fit, as most of a resent history is stored already
            row, pieces = await offload_if_large(items.size, partial(self._pack_input, owner, items))
            new_digests = await missing_pieces(row.roots, pieces, self._existing_digests)
            if room > len(row.input) + sum(pieces[digest].size for digest in new_digests):
                return
        raise store_full_error()

    async def save(self, snapshot: Snapshot) -> bool:
        size = len(snapshot.input) + len(snapshot.response)
        row, pieces = await offload_if_large(size, partial(self._packer(snapshot.owner).pack, snapshot))
        return await self._insert(row, pieces)

    async def get(self, owner: str, response_id: str) -> Snapshot | None:
        rows = await self._read_rows(owner, [response_id])
        if not rows:
            return None
        row = rows[0]
        pieces = await self._load_trees(row.roots, {})
        size = len(row.input) + len(row.output) + sum(piece.size for piece in pieces.values())
        return await offload_if_large(size, partial(self._packer(owner).unpack, row, pieces))

    async def ancestry(self, owner: str, response_id: str, limit: int) -> dict[str, Link]:
        rows = await self._read_chain(owner, response_id, limit)
        shared_by_id = {row_id: decode_shared(shared) for row_id, _, _, _, _, shared in rows if shared}
        input_roots = [shared[INPUT] for shared in shared_by_id.values() if INPUT in shared]
        pieces = await self._load_trees(input_roots, {})
        unpack_link = self._packer(owner).unpack_link

        def unpack_all() -> dict[str, Link]:
            return {
                row_id: unpack_link(parent, status, input_json, output_json, shared_by_id.get(row_id), pieces)
                for row_id, parent, status, input_json, output_json, _ in rows
            }

        size = sum(piece.size for piece in pieces.values()) + _ROW_COST_BYTES * len(rows)
        return await offload_if_large(size, unpack_all)

    async def find_items(self, owner: str, wanted: Collection[str]) -> dict[str, bytes]:
        """Look for each id in three places, and return the version of the item that was stored first.

        An item may be a piece that is indexed by its id, be inline in a row whose `item_ids` are indexed, or have a
        minted id, which itself names the row and the position.
        """
        packer = self._packer(owner)
        versions: list[_ItemVersion] = []
        row_ids: set[str] = set()
        minted_positions: dict[str, list[int]] = defaultdict(list)  # by row id
        for batch in batches(list(wanted), _KEYS_PER_QUERY):
            ids_by_key = packer.ids_by_item_key(batch)
            for item_key, position, text in await self._earliest_leaves(list(ids_by_key)):
                versions.append((position, ids_by_key[item_key], packer.unmask(text)))

            # Rows store their item ids masked, except that a row of format 1 has them as they came.
            stored_ids = {*batch, *map(packer.mask_id, batch)}
            row_ids.update(await self._earliest_row_ids(owner, list(stored_ids)))

            for item_id in batch:
                if origin := parse_minted_id(item_id):
                    row_id, position = origin
                    minted_positions[row_id].append(position)
            await anyio.lowlevel.checkpoint()

        versions += await self._search_rows(owner, list(row_ids.union(minted_positions)), wanted, minted_positions)
        latest_first = sorted(versions, reverse=True)  # so that an earlier version replaces a later one
        return {item_id: item for _, item_id, item in latest_first}

    async def _search_rows(
        self, owner: str, row_ids: Sequence[str], wanted: Collection[str], minted_positions: Mapping[str, list[int]]
    ) -> list[_ItemVersion]:
        """The wanted items that are inline in these rows, or stand at the minted positions of their shared inputs."""
        packer = self._packer(owner)
        versions: list[_ItemVersion] = []
        pieces: dict[bytes, Piece] = {}

        def search(rows: list[Row]) -> None:
            for row in rows:
                inline = packer.inline_items(row, wanted)
                minted = packer.minted_items(row, minted_positions.get(row.id, ()), pieces)
                for item_id, item in [*inline, *minted]:
                    if item_id in wanted:
                        versions.append((row.position, item_id, item))

        for batch in batches(row_ids, _ROWS_PER_QUERY):
            rows = await self._read_rows(owner, batch)
            input_roots = [row.input_root for row in rows if row.input_root and row.id in minted_positions]
            await self._load_trees(input_roots, pieces)
            await anyio.to_thread.run_sync(search, rows)
        return versions

    def _packer(self, owner: str) -> Packer:
        if owner not in self._packers:
            secrets = self._secrets_by_owner.get(owner or None, Secrets())
            self._packers[owner] = Packer(owner, Masker(secrets, owner))
        return self._packers[owner]

    def _pack_input(self, owner: str, items: ItemList) -> tuple[Row, dict[bytes, Piece]]:
        """The stored form of a response that has this input and nothing else."""
        response_id = "unsaved"
        snapshot = Snapshot(
            id=response_id,
            parent=None,
            created_at=0,
            status="in_progress",
            input=msgspec.json.encode(items),
            output=b"[]",
            item_ids=item_ids(items, response_id),
            response=b"{}",
            owner=owner,
        )
        return self._packer(owner).pack(snapshot)

    async def _load_trees(self, roots: Iterable[bytes], pieces: dict[bytes, Piece]) -> dict[bytes, Piece]:
        """Add the roots and all pieces below them to `pieces`, and return it. The trees are read level by level."""
        level = set(roots)
        while unread := [digest for digest in level if digest not in pieces]:
            level = set()
            for batch in batches(unread, _KEYS_PER_QUERY):
                found = await self._read_pieces(batch)
                if len(found) < len(batch):
                    raise store_error("a response was deleted while it was being read, or is damaged")
                pieces.update(found)
                level.update(*[piece.children for piece in found.values()])
        return pieces

    @abstractmethod
    async def _used_bytes(self) -> float:
        """How much of the size cap is in use."""

    @abstractmethod
    async def _insert(self, row: Row, pieces: Mapping[bytes, Piece]) -> bool:
        """Commit the row and the pieces that are new. If the row's parent is gone, store nothing and return False."""

    @abstractmethod
    async def _read_rows(self, owner: str, response_ids: Sequence[str]) -> list[Row]:
        """The owner's rows with these ids. An unknown id is skipped."""

    @abstractmethod
    async def _read_chain(self, owner: str, response_id: str, limit: int) -> list[ChainRow]:
        """The owner's row with this id and its ancestors, in any order, and at most `limit` rows in all."""

    @abstractmethod
    async def _read_pieces(self, digests: Sequence[bytes]) -> dict[bytes, Piece]:
        """The pieces with these digests. An unknown digest is skipped."""

    @abstractmethod
    async def _existing_digests(self, digests: Sequence[bytes]) -> Collection[bytes]:
        """Which of these digests belong to a stored piece."""

    @abstractmethod
    async def _earliest_leaves(self, item_keys: Sequence[bytes]) -> list[tuple[bytes, int, bytes]]:
        """For each known key: the key, the position of the row that first stored an item under it, and that item."""

    @abstractmethod
    async def _earliest_row_ids(self, owner: str, ids: Sequence[str]) -> list[str]:
        """For each item id that is among the `item_ids` of any of the owner's rows, the id of the first such row."""


async def missing_pieces(
    roots: Iterable[bytes],
    pieces: Mapping[bytes, Piece],
    existing_digests: Callable[[Sequence[bytes]], Awaitable[Collection[bytes]]],
) -> set[bytes]:
    """The digests of the pieces in these trees that a store lacks. `existing_digests` asks the store.

    A store that has a piece also has everything below it, so those pieces are not asked about.
    """
    missing: set[bytes] = set()
    level = set(roots)
    while level:
        below: set[bytes] = set()
        for batch in batches(list(level), _KEYS_PER_QUERY):
            for digest in set(batch).difference(await existing_digests(batch)):
                missing.add(digest)
                below.update(pieces[digest].children)
        level = below - missing
    return missing


def batches(values: Sequence[T], size: int) -> Iterator[Sequence[T]]:
    """Consecutive slices of at most `size` values."""
    for start in range(0, len(values), size):
        yield values[start : start + size]
