"""The SQLite backend. Reads have a connection of their own, so that they never wait for a commit."""

import math
import sqlite3
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

import aiosqlite
import anyio

from godex_py.session.base import ChainRow, RowStore, SecretsByOwner, batches
from godex_py.session.group_commit import GroupCommitter
from godex_py.session.pieces import DIGEST_SIZE, Piece
from godex_py.session.rows import Row, decode_shared, row_from_columns, row_to_columns
from godex_py.session.store import store_error, store_full_error
from godex_py.util.sqlite import DATABASE_ERRORS, open_database, query_integer

T = TypeVar("T")

# Step N brings a file to format N. Steps are only ever appended: a released one never changes.
MIGRATIONS = [
    [
        """CREATE TABLE responses (
            id TEXT PRIMARY KEY, parent TEXT, created_at INTEGER NOT NULL, status TEXT NOT NULL,
            input TEXT NOT NULL, output TEXT NOT NULL, item_ids TEXT NOT NULL, response TEXT NOT NULL,
            owner TEXT NOT NULL
        )""",
        "CREATE INDEX responses_by_age ON responses (created_at)",
        "CREATE INDEX responses_by_parent ON responses (parent) WHERE parent NOT NULL",
        """CREATE TABLE items (
            id TEXT NOT NULL, response_id TEXT NOT NULL REFERENCES responses ON DELETE CASCADE
        )""",
        "CREATE INDEX items_by_id ON items (id)",
        "CREATE INDEX items_by_response ON items (response_id)",
        """CREATE TRIGGER index_items AFTER INSERT ON responses BEGIN
            INSERT INTO items SELECT value, new.id FROM json_each(new.item_ids);
        END""",
    ],
    [
        # Every read of format 1 names this column. So an older process fails instead of missing the shared text.
        "ALTER TABLE responses RENAME COLUMN output TO output_items",
        "ALTER TABLE responses ADD COLUMN shared TEXT",
        # `holders` counts the references from rows and branches. `position` is the rowid of the first such row.
        """CREATE TABLE pieces (
            digest BLOB PRIMARY KEY, holders INTEGER NOT NULL, position INTEGER NOT NULL, item_key BLOB,
            children BLOB NOT NULL, text BLOB NOT NULL
        )""",
        "CREATE INDEX pieces_by_item ON pieces (item_key, position) WHERE item_key NOT NULL",
        # The `shared` of deleted rows, until their pieces are released. A trigger fills it, whichever program deletes.
        "CREATE TABLE unreleased (shared TEXT NOT NULL)",
        """CREATE TRIGGER note_unreleased AFTER DELETE ON responses WHEN old.shared != '{}' BEGIN
            INSERT INTO unreleased VALUES (old.shared);
        END""",
    ],
]
_SAVE = """
    INSERT INTO responses SELECT :id, :parent, :created_at, :status, CAST(:input AS TEXT), CAST(:output AS TEXT),
        CAST(:item_ids AS TEXT), CAST(:response AS TEXT), :owner, CAST(:shared AS TEXT)
    WHERE :parent IS NULL OR EXISTS (SELECT 1 FROM responses WHERE id = :parent AND owner = :owner)
    RETURNING rowid"""
# In these statements, {} stands for a list of keys.
_ROWS = """
    SELECT id, parent, created_at, status, CAST(input AS BLOB), CAST(output_items AS BLOB), item_ids,
        CAST(response AS BLOB), owner, shared, rowid
    FROM responses WHERE id IN ({}) AND owner = ?"""
_PIECES = "SELECT digest, text, children, item_key FROM pieces WHERE digest IN ({})"
_EXISTING_DIGESTS = "SELECT digest FROM pieces WHERE digest IN ({})"
# Beside min(), SQLite takes the other columns from the row that has the minimum.
_EARLIEST_LEAVES = "SELECT item_key, min(position), text FROM pieces WHERE item_key IN ({}) GROUP BY item_key"
_EARLIEST_ROW_IDS = """
    SELECT response_id, min(items.rowid) FROM items JOIN responses ON response_id = responses.id
    WHERE items.id IN ({}) AND owner = ? GROUP BY items.id"""
# UNION ends a cycle, since it drops the id that comes round again.
_ANCESTRY = """
    WITH RECURSIVE chain(id) AS (SELECT ? UNION SELECT parent FROM responses JOIN chain USING (id) LIMIT ?)
    SELECT id, parent, status, CAST(input AS BLOB), CAST(output_items AS BLOB), shared
    FROM chain JOIN responses USING (id) WHERE owner = ?"""
# The pages in use, without those of an empty file: the schema, the map of pages, and one for each table and index.
_USED_BYTES = """
    SELECT (page_count - freelist_count - 2 - (SELECT count(*) FROM sqlite_master WHERE rootpage)) * page_size
    FROM pragma_page_count, pragma_freelist_count, pragma_page_size"""
_OLD_IDS = "SELECT id FROM responses WHERE created_at < ? ORDER BY rowid DESC"  # children before their parents
_ERASE_IF_CHILDLESS = "DELETE FROM responses WHERE id = ?1 AND NOT EXISTS (SELECT 1 FROM responses WHERE parent = ?1)"
_ERASE_BATCH_SIZE = 200
_LOCK_SECONDS = 5
_TRIES_TO_EMPTY_THE_LOG = 10


class SqliteStore(RowStore):
    """The session store that keeps its rows in a SQLite file.

    The file is created by the first save, so a client that stores nothing leaves none.
    """

    def __init__(self, path: Path, max_bytes: float = math.inf, secrets_by_owner: SecretsByOwner | None = None) -> None:
        super().__init__(max_bytes, secrets_by_owner)
        self._path = path
        self._reader: aiosqlite.Connection | None = None
        self._writer: GroupCommitter | None = None
        self._reader_lock = anyio.Lock()

    async def delete(self, owner: str, response_id: str) -> bool:
        if not await self._select("SELECT 1 FROM responses WHERE id = ? AND owner = ?", (response_id, owner)):
            return False
        deleted = await self._commit(partial(_erase, "DELETE FROM responses WHERE id = ?", [(response_id,)]))
        await self._empty_log()
        return deleted > 0

    async def expire(self, before: float) -> None:
        """Delete the expired responses a few at a time, so that other workers never wait long for the lock."""
        old = await self._select(_OLD_IDS, (before,))
        if not (old or await self._select("SELECT 1 FROM unreleased LIMIT 1", ())):
            return
        # Without old rows, one empty batch still releases the pieces of rows that another program has deleted.
        old_batches = list(batches(old, _ERASE_BATCH_SIZE)) if old else [[]]
        for batch in old_batches:
            await self._commit(partial(_erase, _ERASE_IF_CHILDLESS, batch))
            await self._between_commits(_shrink_file)
            await anyio.sleep(0.01)
        await self._empty_log()

    async def close(self) -> None:
        if self._reader:
            await self._reader.close()
        if self._writer:
            await self._writer.close()
        self._reader = self._writer = None

    async def _used_bytes(self) -> float:
        rows = await self._select(_USED_BYTES, ())
        return rows[0][0] if rows else 0

    async def _insert(self, row: Row, pieces: Mapping[bytes, Piece]) -> bool:
        def insert(db: sqlite3.Connection) -> bool:
            if query_integer(db, _USED_BYTES) >= self._max_bytes:
                raise store_full_error()
            inserted = db.execute(_SAVE, row_to_columns(row)).fetchall()
            if inserted:
                _hold(db, row.roots, pieces, position=inserted[0][0])
            return bool(inserted)

        return await self._commit(insert)

    async def _read_rows(self, owner: str, response_ids: Sequence[str]) -> list[Row]:
        return [row_from_columns(columns) for columns in await self._select_by_keys(_ROWS, response_ids, owner)]

    async def _read_chain(self, owner: str, response_id: str, limit: int) -> list[ChainRow]:
        return await self._select(_ANCESTRY, (response_id, limit, owner))

    async def _read_pieces(self, digests: Sequence[bytes]) -> dict[bytes, Piece]:
        rows = await self._select_by_keys(_PIECES, digests)
        return {digest: Piece(text, _split_digests(children), item_key) for digest, text, children, item_key in rows}

    async def _existing_digests(self, digests: Sequence[bytes]) -> list[bytes]:
        return [digest for (digest,) in await self._select_by_keys(_EXISTING_DIGESTS, digests)]

    async def _earliest_leaves(self, item_keys: Sequence[bytes]) -> list[tuple[bytes, int, bytes]]:
        return await self._select_by_keys(_EARLIEST_LEAVES, item_keys)

    async def _earliest_row_ids(self, owner: str, ids: Sequence[str]) -> list[str]:
        return [response_id for response_id, _ in await self._select_by_keys(_EARLIEST_ROW_IDS, ids, owner)]

    async def _select_by_keys(self, statement: str, keys: Sequence[Any], *other_values: Any) -> list[Any]:
        """Run a query in which `{}` stands for the list of keys. The other values are bound after those."""
        placeholders = ",".join("?" * len(keys))
        return await self._select(statement.format(placeholders), (*keys, *other_values))

    async def _select(self, statement: str, values: Sequence[Any]) -> list[Any]:
        """Run a query. If the file does not exist yet, there are no rows, and it is not created."""
        with self._as_store_error():
            if not (self._reader or self._path.exists()):
                return []
            db = self._reader or await self._open_reader()
            return list(await db.execute_fetchall(statement, values))

    async def _commit(self, change: Callable[[sqlite3.Connection], T]) -> T:
        with self._as_store_error():
            return await self._open_writer().commit(change)

    async def _between_commits(self, work: Callable[[sqlite3.Connection], T]) -> T:
        with self._as_store_error():
            return await self._open_writer().between_commits(work)

    async def _empty_log(self) -> None:
        """Empty the write-ahead log, which still holds erased text. That works only while nobody reads, so retry."""
        await self._between_commits(_shrink_file)
        for _ in range(_TRIES_TO_EMPTY_THE_LOG):
            if await self._between_commits(_try_to_empty_log):
                return

    @contextmanager
    def _as_store_error(self) -> Iterator[None]:
        try:
            yield
        except (*DATABASE_ERRORS, OSError) as error:
            raise store_error(f"{self._path.name}: {error}") from None

    def _connect(self) -> sqlite3.Connection:
        db = open_database(self._path, MIGRATIONS, lock_seconds=_LOCK_SECONDS)
        db.executescript("PRAGMA secure_delete = ON; PRAGMA cache_size = -16000")
        return db

    def _open_writer(self) -> GroupCommitter:
        if self._writer is None:
            self._writer = GroupCommitter(self._connect)
        return self._writer

    async def _open_reader(self) -> aiosqlite.Connection:
        async with self._reader_lock:
            # Shielded: a client that leaves now would otherwise abandon a connection that holds the lock.
            with anyio.CancelScope(shield=True):
                if self._reader is None:
                    self._reader = await aiosqlite.Connection(self._connect, iter_chunk_size=64)
        assert self._reader
        return self._reader


def _hold(db: sqlite3.Connection, digests: Sequence[bytes], pieces: Mapping[bytes, Piece], position: int) -> None:
    """Add a reference to each piece. A new one is stored, and refers to its children in turn."""
    for digest, count in Counter(digests).items():
        is_stored = db.execute("UPDATE pieces SET holders = holders + ? WHERE digest = ?", (count, digest)).rowcount
        if not is_stored:
            piece = pieces[digest]
            values = (digest, count, position, piece.item_key, b"".join(piece.children), piece.text)
            db.execute("INSERT INTO pieces VALUES (?, ?, ?, ?, ?, ?)", values)
            _hold(db, piece.children, pieces, position)


def _release(db: sqlite3.Connection, digests: Sequence[bytes]) -> None:
    """Remove a reference to each piece. One that has none left is erased, and releases its children in turn."""
    release = "UPDATE pieces SET holders = holders - ? WHERE digest = ? RETURNING holders, children"
    for digest, count in Counter(digests).items():
        for holders, children in db.execute(release, (count, digest)).fetchall():
            if holders == 0:
                db.execute("DELETE FROM pieces WHERE digest = ?", (digest,))
                _release(db, _split_digests(children))


def _erase(statement: str, ids: Sequence[tuple[str]], db: sqlite3.Connection) -> int:
    """Run a DELETE for each id, erase the pieces that only deleted rows referred to, and return the number of rows."""
    deleted = db.executemany(statement, ids).rowcount
    unreleased = db.execute("DELETE FROM unreleased RETURNING shared").fetchall()
    _release(db, [digest for (shared,) in unreleased for digest in decode_shared(shared).values()])
    return deleted


def _shrink_file(db: sqlite3.Connection) -> None:
    db.executescript("PRAGMA incremental_vacuum")


def _try_to_empty_log(db: sqlite3.Connection) -> bool:
    db.execute("PRAGMA busy_timeout = 50")  # a checkpoint waits with the write lock held, which stops other workers
    try:
        [(is_busy, _, _)] = db.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchall()
    finally:
        db.execute(f"PRAGMA busy_timeout = {_LOCK_SECONDS * 1000}")
    return not is_busy


def _split_digests(children: bytes) -> tuple[bytes, ...]:
    """The digests in a `children` column, which holds them concatenated."""
    return tuple(children[start : start + DIGEST_SIZE] for start in range(0, len(children), DIGEST_SIZE))
