"""Checks the state folder and its files, changing none of them, and the session database."""

import os
import shlex
import sqlite3
import tempfile
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path

from godex_py.doctor.findings import Finding, ok, problem, warning
from godex_py.protocol.errors import GatewayError
from godex_py.responses.gateway import Gateway
from godex_py.session import sqlite as sessions
from godex_py.trace import schema as trace
from godex_py.util.sqlite import DATABASE_ERRORS, database_files, primary_code

_NEWEST_FORMATS = {"trace.db": len(trace.MIGRATIONS), "sessions.db": len(sessions.MIGRATIONS)}
_PROBE_BYTES = 1_000_000  # about what a turn needs, with the write-ahead log
_FIXES_FOR_DAMAGE = {
    "trace.db": "`godex trace prune --all` replaces it by an empty one.",
    "sessions.db": "Stop the gateway and move the file away; a new one is made.",
}
_ELSEWHERE = "Set GODEX_HOME to a folder that you can write."


def check_state(home: Path) -> list[Finding]:
    try:
        nearest = next(folder for folder in (home, *home.absolute().parents) if folder.exists())
        if not (nearest.is_dir() and os.access(nearest, os.W_OK | os.X_OK)):
            return [problem("state", f"{nearest} is no folder that you can write", _ELSEWHERE)]
        if nearest != home:
            return [ok("state", f"{home} will be created at the first start")]
        return [*_faults(home)] or [ok("state", f"{home} is private and in order")]
    except OSError as error:
        return [problem("state", f"{error.filename}: {error.strerror}", _ELSEWHERE)]


async def check_sessions(gateway: Gateway) -> list[Finding]:
    if gateway.config.session.backend != "postgres":
        return []
    try:
        await gateway.sessions.check()
    except GatewayError as error:
        return [problem("state", error.message.partition(" Try again")[0], "Check session.url and the server.")]
    finally:
        await gateway.sessions.close()
    return [ok("state", "PostgreSQL answers, and has the tables")]


def _faults(home: Path) -> Iterator[Finding]:
    for path in (home, home / "godex.yaml", *(home / name for name in _NEWEST_FORMATS)):
        if os.name == "posix" and path.exists() and path.stat().st_mode & 0o077:
            yield warning("state", f"{path} is open to other users", f"chmod go= {shlex.quote(str(path))}")
    if obstacle := _why_nothing_fits(home):
        fix = "Free space on its disk. `godex trace prune --all` gives back that of the trace."
        yield problem("state", f"the trace and sessions cannot be written in {home}: {obstacle}", fix)
        return  # without room, a sound database fails to open too
    for name, newest in _NEWEST_FORMATS.items():
        if (home / name).exists():
            yield from _database_faults(home / name, newest)


def _why_nothing_fits(home: Path) -> str | None:
    """Found by writing, since a quota or a lack of inodes does not show in the disk's free space."""
    try:
        with tempfile.TemporaryFile(dir=home) as probe:
            probe.write(os.urandom(_PROBE_BYTES))
            probe.flush()
    except OSError as error:
        return error.strerror
    return None


def _database_faults(path: Path, newest: int) -> Iterator[Finding]:
    for file in database_files(path):
        if file.exists() and not os.access(file, os.R_OK | os.W_OK):
            yield problem("state", f"{file} cannot be written", "Make yourself its owner, with the right to write.")
            return
    try:
        with closing(sqlite3.connect(path, isolation_level=None, timeout=3)) as database:
            (version,) = database.execute("PRAGMA user_version").fetchone()
            if version > newest:
                yield problem("state", f"{path} is from a newer godex-py", "Upgrade godex-py, or move the file away.")
            elif database.execute("PRAGMA quick_check(1)").fetchall() != [("ok",)]:
                yield problem("state", f"{path} is damaged", _FIXES_FOR_DAMAGE[path.name])
            else:
                database.execute("BEGIN IMMEDIATE")
                database.execute(f"PRAGMA user_version = {version}")  # a write, which closing undoes
    except DATABASE_ERRORS as error:
        if primary_code(error) == sqlite3.SQLITE_BUSY:
            yield warning("state", f"{path} is locked", "Close the program that is changing it, such as sqlite3.")
        else:
            yield problem("state", f"{path}: {error}", _FIXES_FOR_DAMAGE[path.name])
