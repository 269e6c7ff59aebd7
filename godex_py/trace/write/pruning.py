"""Erases requests from the trace for good, also where the disk is full or the file is damaged.

SQLite needs free space even to delete. Where there is none, everything is erased by removing the file, and a
selection by changing the file in place.
"""

import os
import sqlite3
from contextlib import closing, suppress
from pathlib import Path

from godex_py.trace.query.reader import TraceError, no_trace
from godex_py.trace.write.file import TraceFile, is_lock
from godex_py.util.sqlite import DATABASE_ERRORS, database_files, primary_code

_LOCK_SECONDS = 10
# A full disk is reported as any of these, by which of SQLite's files it stops.
_NO_ROOM = (sqlite3.SQLITE_FULL, sqlite3.SQLITE_IOERR, sqlite3.SQLITE_CANTOPEN)
# A missing table is a plain error. A file that may be written is read-only to SQLite if its header is damaged.
_DAMAGE = (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB, sqlite3.SQLITE_ERROR, sqlite3.SQLITE_READONLY)
_ERASE_ALL = "`godex trace prune --all`"
_REWRITE = "`godex trace prune --older-than 2000-01-01`"  # which erases no more, but rewrites the file


def erase_all(path: Path) -> int | None:
    """Returns how many requests there were, or None if the file had to be removed unread."""
    _check_access(path)
    erasure = _Erasure(None, None)
    try:
        erasure.run(TraceFile(path, lock_seconds=_LOCK_SECONDS))
    except DATABASE_ERRORS as error:
        if primary_code(error) not in (*_NO_ROOM, *_DAMAGE):
            raise erasure.failure(path, error) from None
        _start_anew(path)
    return erasure.count


def erase_some(path: Path, before: str | None, thread: str | None) -> int:
    """Erase the requests that meet both conditions, and return how many they were."""
    _check_access(path)
    erasure = _Erasure(before, thread)
    try:
        try:
            erasure.run(TraceFile(path, lock_seconds=_LOCK_SECONDS))
        except DATABASE_ERRORS as error:
            if primary_code(error) not in _NO_ROOM:
                raise
            erasure.lacks_room = True
            erasure.run(TraceFile(path, in_place=True))
    except DATABASE_ERRORS as error:
        raise erasure.failure(path, error) from None
    return erasure.count or 0


class _Erasure:
    """Deletes rows and then rewrites the file. After a failure it can go on where it stopped."""

    def __init__(self, before: str | None, thread: str | None) -> None:
        self.count: int | None = None  # once the rows are deleted
        self.lacks_room = False
        self._before = before
        self._thread = thread

    def run(self, file: TraceFile) -> None:
        with closing(file):
            if self.count is None:
                thread = self._thread and _whole_id(file, self._thread)
                self.count = file.delete(before=self._before, thread=thread)
            file.rewrite()

    def failure(self, path: Path, error: Exception) -> TraceError:
        """What has happened, and what to do about it."""
        state, again = f"Nothing was erased from {path}", "this command again"
        if self.count is not None:
            state, again = f"The requests are deleted, but {path} may still hold some of their text", _REWRITE
        if self.lacks_room:
            database, log, _ = database_files(path)
            usual, in_place = 2 * _megabytes(database, log), _megabytes(log)
            remedy = f"Free {usual} MB, or stop the gateway and free {in_place} MB, and run {again}"
            return TraceError(f"{state}, as the disk is full. {remedy}. {_ERASE_ALL} needs neither.")
        if is_lock(error):
            return TraceError(
                f"{state}: {error}. Close the program that has it open, such as sqlite3, and run {again}."
            )
        if primary_code(error) in _DAMAGE:
            return TraceError(f"{state}, as it is damaged: {error}. {_ERASE_ALL} replaces it by an empty one.")
        return TraceError(f"{state}: {error}.")


def _whole_id(file: TraceFile, name: str) -> str:
    thread = file.reader().thread(name)
    if thread != name and thread.startswith(name):  # job-1 is not job-10
        raise TraceError(f"there is no thread {name}; to erase {thread}, give its whole id")
    return thread


def _check_access(path: Path) -> None:
    if not path.exists():
        raise no_trace(path)
    if not (os.access(path, os.R_OK | os.W_OK) and os.access(path.resolve().parent, os.W_OK)):
        raise TraceError(f"{path} cannot be written. Get the right to write it and its folder, and run this again.")


def _start_anew(path: Path) -> None:
    """Replace the file by an empty trace. A running gateway notices that at its next write."""
    database, log, index = database_files(path)
    try:
        index.unlink(missing_ok=True)  # never truncated: a gateway has it mapped into its memory
        for file in (log, database):
            with suppress(FileNotFoundError):
                os.truncate(file, 0)  # or its space stays taken while a gateway has it open
                file.unlink()
    except OSError as error:
        advice = f"Stop the gateway, and delete {database}, {log.name} and {index.name}."
        raise TraceError(f"{error.filename} cannot be removed: {error.strerror}. {advice}") from None
    with suppress(sqlite3.Error, OSError):  # if the disk is still full, the gateway makes it later
        TraceFile(database).close()


def _megabytes(*files: Path) -> int:
    """Their size, with a little to spare."""
    return sum(file.stat().st_size for file in files if file.exists()) // 1_000_000 + 2
