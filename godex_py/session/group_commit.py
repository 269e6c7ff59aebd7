"""Durable writes to a SQLite file. Changes that arrive during one commit share the next, and its wait for the disk."""

import asyncio
import sqlite3
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, TypeVar

T = TypeVar("T")
_Change = tuple[Callable[[sqlite3.Connection], Any], Future[Any]]

# On macOS a plain fsync leaves the data in the drive's cache. Other systems ignore fullfsync.
_WAIT_FOR_THE_DISK = "PRAGMA synchronous = FULL; PRAGMA fullfsync = ON"


class GroupCommitter:
    """A connection and the one thread that uses it. The first change opens the connection."""

    def __init__(self, connect: Callable[[], sqlite3.Connection]) -> None:
        self._connect = connect
        self._db: sqlite3.Connection | None = None
        self._thread = ThreadPoolExecutor(1, thread_name_prefix="sessions")
        self._waiting: deque[_Change] = deque()

    async def commit(self, change: Callable[[sqlite3.Connection], T]) -> T:
        """Make a change, and return its result once it is on the disk. One that raises is undone, and only that one."""
        outcome: Future[T] = Future()
        self._waiting.append((change, outcome))
        self._thread.submit(self._commit_waiting)
        return await asyncio.wrap_future(outcome)

    async def between_commits(self, work: Callable[[sqlite3.Connection], T]) -> T:
        """Run what cannot be part of a transaction."""
        return await asyncio.wrap_future(self._thread.submit(lambda: work(self._connection())))

    async def close(self) -> None:
        await asyncio.wrap_future(self._thread.submit(self._disconnect))
        self._thread.shutdown(wait=False)

    def _commit_waiting(self) -> None:
        waiting = [self._waiting.popleft() for _ in range(len(self._waiting))]
        changes = [(change, outcome) for change, outcome in waiting if outcome.set_running_or_notify_cancel()]
        if not changes:
            return
        try:
            made = self._in_one_transaction(changes)
        except Exception as error:
            for _, outcome in changes:
                if not outcome.done():
                    outcome.set_exception(error)
        else:
            for outcome, result in made:
                outcome.set_result(result)

    def _in_one_transaction(self, changes: list[_Change]) -> list[tuple[Future[Any], Any]]:
        made = []
        with self._connection() as db:  # commits, or rolls back
            db.execute("BEGIN IMMEDIATE")
            for change, outcome in changes:
                db.execute("SAVEPOINT change")
                try:
                    made.append((outcome, change(db)))
                except Exception as error:
                    if not db.in_transaction:  # an error such as a full disk has undone the others too
                        raise
                    db.execute("ROLLBACK TO change")
                    outcome.set_exception(error)
                db.execute("RELEASE change")
        return made

    def _connection(self) -> sqlite3.Connection:
        if self._db is None:
            db = self._connect()
            db.executescript(_WAIT_FOR_THE_DISK)
            self._db = db
        return self._db

    def _disconnect(self) -> None:
        if self._db:
            self._db.close()
