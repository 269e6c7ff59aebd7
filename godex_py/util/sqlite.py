"""Opens the gateway's SQLite files: private, shareable between processes, and migrated to the current format."""

import random
import sqlite3
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from godex_py.util.files import ensure_private_file

# SQLite's message about a damaged schema quotes its bytes, which Python may then fail to decode.
DATABASE_ERRORS = (sqlite3.Error, UnicodeDecodeError)
# Pages are large because rows are, and each page costs system calls of its own.
_PRAGMAS = """
    PRAGMA page_size = 16384; PRAGMA wal_autocheckpoint = 256;
    PRAGMA auto_vacuum = INCREMENTAL; PRAGMA journal_mode = WAL; PRAGMA journal_size_limit = 16000000;
    PRAGMA synchronous = NORMAL; PRAGMA foreign_keys = ON
"""
_IN_PLACE_PRAGMAS = """
    PRAGMA locking_mode = EXCLUSIVE; PRAGMA journal_mode = MEMORY; PRAGMA temp_store = MEMORY; PRAGMA foreign_keys = ON
"""


def open_database(path: Path, migrations: Sequence[Sequence[str]], *, lock_seconds: float) -> sqlite3.Connection:
    """Open or create a database, and run the migrations that it lacks. Each migration is a list of statements.

    `lock_seconds` is how long to wait for another process's lock. This function blocks, as does the connection,
    so both belong off the event loop.
    """
    db = sqlite3.connect(
        ensure_private_file(path),
        isolation_level=None,
        timeout=lock_seconds,
        check_same_thread=False,
        cached_statements=0,  # a cached statement keeps a copy of its last parameters, which here are megabytes
    )
    try:
        _set_pragmas(db)
        _migrate(db, migrations)
    except BaseException:
        db.close()
        raise
    return db


def open_in_place(path: Path, *, lock_seconds: float) -> sqlite3.Connection:
    """Open an existing database so that changing it needs no free disk space. Nobody else may have it open.

    The journal is kept in memory, so a crash in the middle of a change can damage the file. The next `open_database`
    brings the write-ahead log back.
    """
    db = sqlite3.connect(path, isolation_level=None, timeout=lock_seconds)
    try:
        db.executescript(_IN_PLACE_PRAGMAS)
    except BaseException:
        db.close()
        raise
    return db


def database_files(path: Path) -> tuple[Path, Path, Path]:
    """The database itself, its write-ahead log, and the index of that log."""
    path = path.resolve()
    return path, path.with_name(f"{path.name}-wal"), path.with_name(f"{path.name}-shm")


def _migrate(db: sqlite3.Connection, migrations: Sequence[Sequence[str]]) -> None:
    # The version is read under the write lock, as two gateways may start at once.
    db.execute("BEGIN IMMEDIATE")
    version = query_integer(db, "PRAGMA user_version")
    if version > len(migrations):
        raise sqlite3.DatabaseError(f"it has format {version}, from a newer godex-py; upgrade, or move it away")
    for migration in migrations[version:]:
        for statement in migration:
            db.execute(statement)
    if version < len(migrations):
        db.execute(f"PRAGMA user_version = {len(migrations)}")
    db.commit()


def _set_pragmas(db: sqlite3.Connection) -> None:
    # Switching a new file to WAL does not wait for a lock, though another gateway may be doing just that.
    for _ in range(3):
        with suppress(sqlite3.OperationalError):
            db.executescript(_PRAGMAS)
            return
        time.sleep(random.uniform(0.02, 0.1))
    db.executescript(_PRAGMAS)


def primary_code(error: Exception) -> int:
    """SQLite's result code without its extended part, such as `SQLITE_IOERR`. Zero for any other error."""
    if isinstance(error, UnicodeDecodeError):
        return sqlite3.SQLITE_CORRUPT
    return getattr(error, "sqlite_errorcode", 0) & 0xFF


def query_integer(db: sqlite3.Connection, query: str) -> int:
    """Run a query whose whole result is one integer."""
    ((number,),) = db.execute(query).fetchall()
    return int(number)
