"""Sessions in PostgreSQL, shared by several machines. Nothing is connected until a session is needed."""

import logging
from typing import Any, Self

import anyio
import msgspec
import psycopg
from psycopg.conninfo import conninfo_to_dict, make_conninfo
from psycopg_pool import AsyncConnectionPool, PoolTimeout

from godex_py.checking import ConfigError
from godex_py.protocol.prefixes import digest
from godex_py.protocol.secrets import MASK
from godex_py.session.store import Link, Snapshot, snapshot_from, store_fault

# Steps are only ever appended: a released one never changes.
MIGRATIONS = [
    """
    CREATE TABLE godex_responses (
        id text PRIMARY KEY, parent text, created_at bigint NOT NULL, status text NOT NULL,
        input bytea NOT NULL, output bytea NOT NULL, item_ids bytea NOT NULL, response bytea NOT NULL,
        owner text NOT NULL, item_digests bytea[] NOT NULL, position bigint GENERATED ALWAYS AS IDENTITY
    );
    CREATE INDEX ON godex_responses (created_at) INCLUDE (parent);
    CREATE INDEX ON godex_responses USING gin (item_digests) WITH (fastupdate = off)""",
]
_MIGRATING, _EXPIRING = 0x60DE_0001, 0x60DE_0002  # advisory locks
_CONNECTIONS = 10
_CONNECT_SECONDS = 3
_STATEMENT_SECONDS = 15

# Repeating it is harmless, as it must be when a connection breaks at the commit.
_SAVE = """
    INSERT INTO godex_responses
    SELECT %(id)s, %(parent)s::text, %(created_at)s, %(status)s, %(input)b, %(output)b, %(item_ids)b, %(response)b,
        %(owner)s, %(item_digests)b::bytea[]
    WHERE %(parent)s::text IS NULL
        OR EXISTS (SELECT FROM godex_responses WHERE id = %(parent)s AND owner = %(owner)s FOR KEY SHARE)
    ON CONFLICT (id) DO UPDATE SET status = excluded.status RETURNING 1"""
_GET = "SELECT id, parent, created_at, status, input, output, item_ids, response FROM godex_responses WHERE owner = %s"
# UNION ends a cycle. The subquery keeps each step to one lookup, where a join might scan the table each time.
_ANCESTRY = """
    WITH RECURSIVE chain(id) AS (
        SELECT %s::text UNION SELECT (SELECT parent FROM godex_responses WHERE id = chain.id) FROM chain
    )
    SELECT id, parent, status, input, output FROM godex_responses
    WHERE id = ANY (ARRAY(SELECT id FROM chain LIMIT %s)) AND owner = %s"""
_EXPIRED = """
    FROM godex_responses WHERE id = ANY (ARRAY(
        WITH RECURSIVE needed(id) AS (
            SELECT parent FROM godex_responses WHERE created_at >= %(before)s
            UNION SELECT (SELECT parent FROM godex_responses WHERE id = needed.id) FROM needed
        ) SELECT id FROM godex_responses WHERE created_at < %(before)s EXCEPT SELECT id FROM needed
    ))"""


class _Connection(psycopg.AsyncConnection[Any]):
    """The pool connects in the background, and would tell a waiting request only that it timed out."""

    last_failure: str | None = None

    @classmethod
    async def connect(cls, *arguments: Any, **options: Any) -> Self:
        try:
            connection = await super().connect(*arguments, **options)
        except psycopg.Error as error:
            cls.last_failure = _first_line(error)
            raise
        cls.last_failure = None
        return connection


class PostgresStore:
    def __init__(self, url: str) -> None:
        try:
            conninfo_to_dict(url)
        except psycopg.Error:  # its message would quote the password
            raise ConfigError("session.url", "expected an address such as postgresql://user@host/database") from None
        logging.getLogger("psycopg").setLevel(logging.ERROR)  # each failed request says the same, once
        self._pool = AsyncConnectionPool(
            url,
            connection_class=_Connection,
            kwargs={
                "autocommit": True,
                "client_encoding": "utf8",  # or a database made in the C locale would return text as bytes
                "prepare_threshold": None,  # so that it also works behind a pooler
                "connect_timeout": _CONNECT_SECONDS,
            },
            min_size=0,
            max_size=_CONNECTIONS,
            timeout=_CONNECT_SECONDS,
            reconnect_timeout=1,  # then the next request tries again, which heals sooner than a growing pause
            open=False,
        )
        self._is_migrated = self._is_well = False

    async def check(self) -> None:
        if not self._is_well:
            await self._rows("SELECT", ())

    async def save(self, snapshot: Snapshot) -> bool:
        # Digests, because an index cannot hold every id that a client can send.
        ids = {
            "item_ids": msgspec.json.encode(snapshot.item_ids),
            "item_digests": [digest(i.encode()) for i in snapshot.item_ids],
        }
        return bool(await self._rows(_SAVE, msgspec.structs.asdict(snapshot) | ids))

    async def get(self, owner: str, response_id: str) -> Snapshot | None:
        return await self._snapshot("id = %s", owner, _storable(response_id))

    async def holder(self, owner: str, item_id: str) -> Snapshot | None:
        return await self._snapshot("item_digests @> %b ORDER BY position LIMIT 1", owner, [digest(item_id.encode())])

    async def ancestry(self, owner: str, response_id: str, limit: int) -> dict[str, Link]:
        return {row[0]: Link(*row[1:]) for row in await self._rows(_ANCESTRY, (_storable(response_id), limit, owner))}

    async def delete(self, owner: str, response_id: str) -> bool:
        erase = "DELETE FROM godex_responses WHERE id = %s AND owner = %s RETURNING 1"
        return bool(await self._rows(erase, (_storable(response_id), owner)))

    async def expire(self, before: float) -> None:
        values = {"before": int(before)}
        if not await self._rows("SELECT 1 FROM godex_responses WHERE created_at < %(before)s LIMIT 1", values):
            return
        async with self._pool.connection() as db, db.transaction():
            got_the_lock = await db.execute("SELECT WHERE pg_try_advisory_xact_lock(%s)", (_EXPIRING,))
            if await got_the_lock.fetchall():
                # Locking first waits for any child that is being saved, which the second statement then sees.
                await db.execute(f"SELECT count(*) FROM (SELECT {_EXPIRED} FOR UPDATE) AS locked", values)
                await db.execute(f"DELETE {_EXPIRED}", values)

    async def close(self) -> None:
        await self._pool.close(timeout=1)

    async def _snapshot(self, condition: str, owner: str, key: Any) -> Snapshot | None:
        rows = await self._rows(f"{_GET} AND {condition}", (owner, key))
        return snapshot_from(rows[0], owner) if rows else None

    async def _rows(self, statement: str, values: Any) -> list[Any]:
        try:
            with anyio.fail_after(_STATEMENT_SECONDS):
                await self._pool.open()
                try:
                    return await self._run(statement, values)
                except PoolTimeout:
                    raise
                except psycopg.OperationalError:
                    await self._pool.drain()  # after a restart of the server, every kept connection is dead
                    return await self._run(statement, values)
        except (PoolTimeout, TimeoutError):
            self._is_well = False
            why = _Connection.last_failure or "it is busy or frozen"
            raise store_fault(f"PostgreSQL does not answer ({why})") from None
        except psycopg.Error as error:
            self._is_well = False
            raise store_fault(f"PostgreSQL: {_first_line(error)}") from None

    async def _run(self, statement: str, values: Any) -> list[Any]:
        async with self._pool.connection() as db:
            if not self._is_migrated:
                await _migrate(db)
                self._is_migrated = True
            rows = await (await db.execute(statement, values, binary=True)).fetchall()
        self._is_well = True
        return rows


async def _migrate(db: _Connection) -> None:
    async with db.transaction():
        await db.execute("SELECT pg_advisory_xact_lock(%s)", (_MIGRATING,))  # several nodes may start at once
        await db.execute("CREATE TABLE IF NOT EXISTS godex_format (version integer PRIMARY KEY)")
        [(version,)] = await (await db.execute("SELECT coalesce(max(version), 0) FROM godex_format")).fetchall()
        if version > len(MIGRATIONS):
            raise psycopg.DataError(f"the tables have format {version}, from a newer godex-py; upgrade this node")
        for number, step in enumerate(MIGRATIONS[version:], version + 1):
            await db.execute(step)
            await db.execute("INSERT INTO godex_format VALUES (%s)", (number,))


def without_password(url: str) -> str:
    return make_conninfo(url, password=MASK) if conninfo_to_dict(url).get("password") else url


def _storable(text: str) -> str:
    return text.replace("\0", "\ufffd")


def _first_line(error: Exception) -> str:
    return str(error).partition("\n")[0]
