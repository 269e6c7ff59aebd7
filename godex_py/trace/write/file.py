"""The trace file: opening and upgrading it, adding rows, and keeping it within its caps."""

import os
import sqlite3
import time
from datetime import UTC, datetime, timedelta
from itertools import chain
from pathlib import Path

from godex_py.config import Trace
from godex_py.protocol.json_text import to_json
from godex_py.trace.event_buffer import ECHO, EventBatch
from godex_py.trace.query.reader import TraceReader
from godex_py.trace.schema import MIGRATIONS, as_stored
from godex_py.trace.write.packing import Rows
from godex_py.util.sqlite import database_files, one_number, open_database, open_in_place, primary_code

_ROWS_AT_ONCE = 1500  # SQLite takes 32,766 parameters
_CHANGING = (
    "response_id thread model provider upstream_model status first_token_ms total_ms"
    " input_tokens cached_tokens output_tokens reasoning_tokens cache_write_tokens cost_usd front"
)
# Parents before children. A request is updated and never replaced, which would delete its children.
_INSERTS = {
    "requests": "INSERT INTO requests VALUES {} ON CONFLICT DO UPDATE SET "
    + ", ".join(f"{column} = excluded.{column}" for column in _CHANGING.split(" ")),
    "attempts": "INSERT OR REPLACE INTO attempts VALUES {}",
    "settings": "INSERT OR IGNORE INTO settings VALUES {}",
    "pieces": "INSERT OR IGNORE INTO pieces VALUES {}",
    "links": "INSERT OR IGNORE INTO links VALUES {}",
    **{table: f"INSERT INTO {table} VALUES {{}}" for table in ("decisions", "errors", "body_frames", "event_batches")},
}
_PLACES = {"pieces": "(?, CAST(? AS TEXT))"}  # they come as UTF-8 already
_SWEEP = [
    """WITH RECURSIVE live(digest) AS (
        SELECT link1 FROM body_frames UNION SELECT link2 FROM body_frames UNION SELECT link3 FROM body_frames
        UNION SELECT parent FROM links JOIN live USING (digest)
    ) DELETE FROM links WHERE digest NOT IN (SELECT digest FROM live WHERE digest NOT NULL)""",
    """DELETE FROM pieces WHERE digest NOT IN (
        SELECT each.value FROM links, json_each(links.pieces) AS each
        UNION SELECT echo FROM event_batches WHERE echo NOT NULL
    )""",
    "DELETE FROM settings WHERE id NOT IN (SELECT settings FROM requests WHERE settings NOT NULL)",
    "UPDATE sweeps SET count = count + 1",
]


class _LogPinnedError(sqlite3.OperationalError):
    """The write-ahead log is large, and cannot be emptied while a reader needs it."""


def is_lock(error: Exception) -> bool:
    """Whether another program is in the way, so that the same write can succeed later."""
    return isinstance(error, _LogPinnedError) or primary_code(error) == sqlite3.SQLITE_BUSY


class TraceFile:
    """All of it blocks."""

    def __init__(self, path: Path, lock_seconds: float = 2, *, in_place: bool = False) -> None:
        """`in_place` is for deleting on a full disk; see `open_in_place`."""
        self._path = path
        _, self._log, _ = database_files(path)
        if in_place:
            self._db = open_in_place(path, lock_seconds=lock_seconds)
        else:
            self._db = open_database(path, MIGRATIONS, lock_seconds=lock_seconds)
        self._opened = path.stat()

    def close(self) -> None:
        self._db.close()

    def reader(self) -> TraceReader:
        return TraceReader(self._db)

    @property
    def is_gone(self) -> bool:
        """The file has been deleted or replaced, and what is written now would be lost."""
        try:
            return not os.path.samestat(self._opened, self._path.stat())
        except FileNotFoundError:
            return True

    def empty_log(self, *, above: float) -> None:
        """A reader in the middle of a query pins the write-ahead log, which would then grow without bound."""
        if self._log.exists() and self._log.stat().st_size > above and self._checkpoint_fails():
            raise _LogPinnedError("another program is holding a read of it open")

    def _checkpoint_fails(self, pause: float = 0) -> bool:
        ((busy, _, _),) = self._db.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchall()
        time.sleep(pause * busy)
        return bool(busy)

    def begin(self) -> int:
        """Start writing. Returns a number that changes whenever anyone has swept shared pieces away."""
        self._db.execute("BEGIN IMMEDIATE")
        return one_number(self._db, "SELECT count FROM sweeps")

    def known(self, request_ids: list[str]) -> set[str]:
        query = "SELECT group_concat(id) FROM requests WHERE id IN (SELECT value FROM json_each(?))"
        return set((self._db.execute(query, (to_json(request_ids),)).fetchall()[0][0] or "").split(","))

    def insert(self, rows: Rows) -> None:
        for table, statement in _INSERTS.items():
            # Many rows a statement: on a busy gateway each step waits for the interpreter lock.
            for start in range(0, len(every := rows.get(table, ())), _ROWS_AT_ONCE):
                values = every[start : start + _ROWS_AT_ONCE]
                places = _PLACES.get(table) or f"({','.join('?' * len(values[0]))})"
                self._db.execute(statement.format(",".join([places] * len(values))), [*chain.from_iterable(values)])

    def batches(self, request_id: str) -> dict[int, EventBatch]:
        """A request's stored events by row number, in their order. The marker of the echo is left in its place."""
        query = """
            SELECT rowid, attempt, kind, first_seq, events, head1, tail1, head2, tail2
            FROM event_batches WHERE request_id = ? ORDER BY first_seq"""
        return {
            row: EventBatch(attempt, kind, first_seq, packed, tuple(ends), ECHO)
            for row, attempt, kind, first_seq, packed, *ends in self._db.execute(query, (request_id,))
        }

    def replace_events(self, row: int, packed: bytes) -> None:
        self._db.execute("UPDATE event_batches SET events = ? WHERE rowid = ?", (packed, row))

    def commit(self) -> None:
        self._db.commit()

    def enforce_caps(self, caps: Trace) -> None:
        age = timedelta(days=min(caps.max_age_days, 36_500))
        if self._delete("started_at < ?", as_stored(datetime.now(UTC) - age)):
            self._shrink()
        oldest_tenth = (
            "id IN (SELECT id FROM requests ORDER BY started_at LIMIT (SELECT count(*) / 10 + 1 FROM requests))"
        )
        size = "SELECT page_count * page_size FROM pragma_page_count, pragma_page_size"
        while one_number(self._db, size) > caps.max_size_mb * 1e6 and self._delete(oldest_tenth):
            self._shrink()

    def delete(self, *, before: str | None, thread: str | None) -> int:
        """Delete the requests that meet the given conditions, and return how many they were."""
        return self._delete("(?1 IS NULL OR started_at < ?1) AND (?2 IS NULL OR thread = ?2)", before, thread)

    def rewrite(self) -> None:
        """Leave no byte of what was deleted in the file or its log."""
        self._shrink()
        self._db.execute("VACUUM")  # deleted text lingers in half-empty pages
        if all(self._checkpoint_fails(pause=0.2) for _ in range(5)):  # a busy gateway is in the way only for moments
            self.empty_log(above=0)

    def _delete(self, condition: str, *parameters: str | None) -> int:
        self.begin()
        deleted = (self._db.execute(f"DELETE FROM requests WHERE {condition}", parameters)).rowcount
        for statement in _SWEEP if deleted else ():
            self._db.execute(statement)
        self._db.commit()
        return deleted

    def _shrink(self) -> None:
        self._db.executescript("PRAGMA incremental_vacuum; PRAGMA wal_checkpoint(TRUNCATE)")
