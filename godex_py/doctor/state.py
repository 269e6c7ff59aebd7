"""Checks the state folder and its files, changing none of them, and the session database."""

import os
import shlex
import sqlite3
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path

from godex_py.doctor.findings import Finding, ok, problem, warning
from godex_py.protocol.faults import Fault
from godex_py.responses.gateway import Gateway
from godex_py.session import sqlite as sessions
from godex_py.trace import schema as trace

_NEWEST_FORMATS = {"trace.db": len(trace.MIGRATIONS), "sessions.db": len(sessions.MIGRATIONS)}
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
    except Fault as fault:
        return [problem("state", fault.message.partition(" Try again")[0], "Check session.url and the server.")]
    finally:
        await gateway.sessions.close()
    return [ok("state", "PostgreSQL answers, and has the tables")]


def _faults(home: Path) -> Iterator[Finding]:
    for path in (home, home / "godex.yaml", *(home / name for name in _NEWEST_FORMATS)):
        if os.name == "posix" and path.exists() and path.stat().st_mode & 0o077:
            yield warning("state", f"{path} is open to other users", f"chmod go= {shlex.quote(str(path))}")
    for name, newest in _NEWEST_FORMATS.items():
        if (home / name).exists():
            yield from _database_faults(home / name, newest)


def _database_faults(path: Path, newest: int) -> Iterator[Finding]:
    if not os.access(path, os.R_OK | os.W_OK):
        yield problem("state", f"{path} cannot be written", "Make yourself its owner, with the right to write.")
        return
    try:
        with closing(sqlite3.connect(path)) as database:
            database.execute("SELECT count(*) FROM sqlite_master")
            (version,) = database.execute("PRAGMA user_version").fetchone()
    except sqlite3.Error as error:
        yield problem("state", f"{path}: {error}", "Stop the gateway and move the file away; a new one is made.")
        return
    if version > newest:
        yield problem("state", f"{path} is from a newer godex-py", "Upgrade godex-py, or move the file away.")
