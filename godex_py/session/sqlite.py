"""Sessions in a SQLite file. Every change is one statement, so requests can share the connection."""

import sqlite3
from functools import partial
from pathlib import Path
from typing import Any

import aiosqlite
import anyio
import msgspec

from godex_py.database import open_database
from godex_py.protocol.jsontext import as_text
from godex_py.session.store import Link, Snapshot, snapshot_from, store_fault

# Steps are only ever appended: a released one never changes.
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
]
_SAVE = """
    INSERT INTO responses SELECT :id, :parent, :created_at, :status,
        CAST(:input AS TEXT), CAST(:output AS TEXT), :item_ids, CAST(:response AS TEXT), :owner
    WHERE :parent IS NULL OR EXISTS (SELECT 1 FROM responses WHERE id = :parent AND owner = :owner)
    RETURNING 1"""
_GET = """
    SELECT responses.id, parent, created_at, status, CAST(input AS BLOB), CAST(output AS BLOB), item_ids,
        CAST(response AS BLOB)
    FROM responses"""
_BY_ID = f"{_GET} WHERE id = ? AND owner = ?"
_HOLDER = f"""
    {_GET} JOIN items ON response_id = responses.id WHERE items.id = ? AND owner = ? ORDER BY items.rowid LIMIT 1"""
# UNION ends a cycle, since it drops the id that comes round again.
_ANCESTRY = """
    WITH RECURSIVE chain(id) AS (SELECT ? UNION SELECT parent FROM responses JOIN chain USING (id) LIMIT ?)
    SELECT id, parent, status, CAST(input AS BLOB), CAST(output AS BLOB) FROM chain JOIN responses USING (id)
    WHERE owner = ?"""
_OLD = "SELECT id FROM responses WHERE created_at < ? ORDER BY rowid DESC"  # children before their parents
_ERASE_LEAF = "DELETE FROM responses WHERE id = ?1 AND NOT EXISTS (SELECT 1 FROM responses WHERE parent = ?1)"
# Waiting for a reader would hold the write lock, and so stop every other worker.
_EMPTY_LOG = "PRAGMA busy_timeout = 50; PRAGMA wal_checkpoint(TRUNCATE); PRAGMA busy_timeout = 5000"
_ERASED_AT_ONCE = 200


class SqliteStore:
    """The file is made by the first save, so a client that stores nothing leaves none."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._db: aiosqlite.Connection | None = None
        self._opening = anyio.Lock()

    async def check(self) -> None:
        pass

    async def save(self, snapshot: Snapshot) -> bool:
        values = msgspec.structs.asdict(snapshot) | {"item_ids": as_text(snapshot.item_ids)}
        return bool(await self._rows(_SAVE, values, create=True))

    async def get(self, owner: str, response_id: str) -> Snapshot | None:
        return await self._snapshot(_BY_ID, response_id, owner)

    async def holder(self, owner: str, item_id: str) -> Snapshot | None:
        return await self._snapshot(_HOLDER, item_id, owner)

    async def ancestry(self, owner: str, response_id: str, limit: int) -> dict[str, Link]:
        return {row[0]: Link(*row[1:]) for row in await self._rows(_ANCESTRY, (response_id, limit, owner))}

    async def delete(self, owner: str, response_id: str) -> bool:
        erase = "DELETE FROM responses WHERE id = ? AND owner = ? RETURNING 1"
        if (deleted := bool(await self._rows(erase, (response_id, owner)))) and self._db:
            await self._db.executescript(_EMPTY_LOG)  # or the log would still hold the text
        return deleted

    async def expire(self, before: float) -> None:
        """A few at a time, so that other workers never wait long."""
        old = await self._rows(_OLD, (before,))
        for start in range(0, len(old), _ERASED_AT_ONCE):
            assert self._db
            await self._db.executemany(_ERASE_LEAF, old[start : start + _ERASED_AT_ONCE])
            await self._db.executescript("PRAGMA incremental_vacuum")
            await anyio.sleep(0.01)

    async def close(self) -> None:
        if self._db:
            await self._db.close()
            self._db = None

    async def _snapshot(self, query: str, key: str, owner: str) -> Snapshot | None:
        rows = await self._rows(query, (key, owner))
        return snapshot_from(rows[0], owner) if rows else None

    async def _rows(self, statement: str, values: Any, *, create: bool = False) -> list[Any]:
        try:
            if not (self._db or create or self._path.exists()):
                return []
            db = self._db or await self._open()
            return list(await db.execute_fetchall(statement, values))
        except (sqlite3.Error, OSError) as error:
            raise store_fault(f"{self._path.name}: {error}") from None

    async def _open(self) -> aiosqlite.Connection:
        async with self._opening:
            # Shielded: a client that leaves now would otherwise abandon a connection that holds the lock.
            with anyio.CancelScope(shield=True):
                if self._db is None:
                    opening = partial(open_database, self._path, MIGRATIONS, lock_seconds=5)
                    self._db = await aiosqlite.Connection(opening, iter_chunk_size=64)
                    await self._db.executescript("PRAGMA secure_delete = ON; PRAGMA cache_size = -32000")
        assert self._db
        return self._db
