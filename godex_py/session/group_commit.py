"""Durable writes to a SQLite file. Changes that arrive during one commit share the next, and its wait for the disk."""

import asyncio
import sqlite3
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, TypeVar

T = TypeVar("T")
# A function that makes a change, and the future that receives its result.
_Change = tuple[Callable[[sqlite3.Connection], Any], Future[Any]]

# On macOS a plain fsync leaves the data in the drive's cache. Other systems ignore fullfsync.
_WAIT_FOR_THE_DISK = "PRAGMA synchronous = FULL; PRAGMA fullfsync = ON"


class GroupCommitter:
    """Commits changes in groups, on one connection and in one thread. The first use opens the connection."""

    def __init__(self, connect: Callable[[], sqlite3.Connection]) -> None:
        self._connect = connect
        self._db: sqlite3.Connection | None = None
        self._thread = ThreadPoolExecutor(1, thread_name_prefix="sessions")
        self._waiting: deque[_Change] = deque()

    async def commit(self, change: Callable[[sqlite3.Connection], T]) -> T:
        """Make a change, and return its result once it is on the disk.

        A change that raises is undone without affecting the others in its group.
        """
        future: Future[T] = Future()
        self._waiting.append((change, future))
        self._thread.submit(self._commit_waiting)
        return await asyncio.wrap_future(future)

    async def between_commits(self, work: Callable[[sqlite3.Connection], T]) -> T:
        """Run work that cannot be part of a transaction, such as a checkpoint."""
        return await asyncio.wrap_future(self._thread.submit(lambda: work(self._connection())))

    async def close(self) -> None:
        await asyncio.wrap_future(self._thread.submit(self._disconnect))
        self._thread.shutdown(wait=False)

    def _commit_waiting(self) -> None:
        """Commit all the changes that are waiting and were not cancelled. An earlier call may have taken them all."""
        waiting = [self._waiting.popleft() for _ in range(len(self._waiting))]
        changes = [(change, future) for change, future in waiting if future.set_running_or_notify_cancel()]
        if not changes:
            return
        try:
            succeeded = self._run_transaction(changes)
        except Exception as error:
            for _, future in changes:
                if not future.done():
                    future.set_exception(error)
        else:
            for future, result in succeeded:
                future.set_result(result)

    def _run_transaction(self, changes: list[_Change]) -> list[tuple[Future[Any], Any]]:
        """Make the changes and commit. Return the future and the result of each change that succeeded."""
        succeeded = []
        with self._connection() as db:  # commits, or rolls back
            db.execute("BEGIN IMMEDIATE")
            for change, future in changes:
                db.execute("SAVEPOINT change")
                try:
                    succeeded.append((future, change(db)))
                except Exception as error:
                    if not db.in_transaction:  # an error such as a full disk has undone the others too
                        raise
                    db.execute("ROLLBACK TO change")
                    future.set_exception(error)
                db.execute("RELEASE change")
        return succeeded

    def _connection(self) -> sqlite3.Connection:
        if self._db is None:
            db = self._connect()
            db.executescript(_WAIT_FOR_THE_DISK)
            self._db = db
        return self._db

    def _disconnect(self) -> None:
        if self._db:
            self._db.close()
