"""A stored response is on the disk before its client sees the end."""

import re
import shutil
import sqlite3
import subprocess
import sys
import threading
from contextlib import closing

import anyio
import pytest

from godex_py.session.group_commit import GroupCommitter

# A program that saves one response after another, then many at once. It prints a word after each save.
SAVING_PROGRAM = """
import os, sys, anyio
from pathlib import Path
from godex_py.session.sqlite import SqliteStore
from godex_py.session.store import Snapshot

async def main():
    store = SqliteStore(Path(sys.argv[1]))

    async def save(name, word):
        await store.save(Snapshot(name, None, 1, "completed", b"[]", b"[]", [], b"{}"))
        os.write(1, word)

    await save("first", b"opened")
    for number in range(5):
        await save(f"alone{number}", b"alone")
    async with anyio.create_task_group() as clients:
        for number in range(100):
            clients.start_soon(save, f"together{number}", b"together")
    await store.close()

anyio.run(main)
"""


@pytest.fixture(scope="module")
def system_calls(tmp_path_factory):
    """In order, `sync` for each finished sync of the log, and the word that was printed after each save."""
    if not shutil.which("strace") or subprocess.run(["strace", "true"], capture_output=True).returncode:
        pytest.skip("needs strace")
    folder = tmp_path_factory.mktemp("durability")
    strace = ["strace", "-f", "-y", "-z", "-e", "trace=fsync,fdatasync,write", "-o", folder / "calls"]
    subprocess.run(
        [*strace, sys.executable, "-c", SAVING_PROGRAM, folder / "sessions.db"], check=True, capture_output=True
    )
    calls = re.findall(r'(sync)\(\d+<.*-wal>|write\(1<.*"(\w+)"', (folder / "calls").read_text(encoding="utf-8"))
    names = [sync or word for sync, word in calls]
    return names[names.index("opened") + 1 :]


def test_each_save_returns_only_after_a_sync(system_calls):
    assert system_calls[:11] == ["sync", "alone"] * 5 + ["sync"]


def test_simultaneous_saves_share_their_syncs(system_calls):
    assert system_calls.count("together") == 100
    assert 1 <= system_calls[10:].count("sync") <= 30


@pytest.fixture
async def committer(tmp_path):
    opened = GroupCommitter(lambda: sqlite3.connect(tmp_path / "notes.db", isolation_level=None))
    await opened.commit(lambda db: db.execute("CREATE TABLE notes (text UNIQUE)").close())
    yield opened
    await opened.close()


@pytest.mark.anyio
async def test_macos_is_asked_to_empty_the_cache_of_the_drive(committer):
    assert await committer.commit(lambda db: db.execute("PRAGMA fullfsync").fetchall()) == [(1,)]


async def commit_together(committer, statements):
    """Submit the statements so that they share one transaction, and return those that were reported as committed."""
    committed, all_waiting = [], threading.Event()

    async def commit(statement):
        try:
            await committer.commit(lambda db: db.execute(statement).close())
            committed.append(statement)
        except sqlite3.Error:
            pass

    async with anyio.create_task_group() as tasks:
        tasks.start_soon(committer.between_commits, lambda db: all_waiting.wait())
        for statement in statements:
            tasks.start_soon(commit, statement)
        await anyio.wait_all_tasks_blocked()
        all_waiting.set()
    return committed


def notes(folder):
    with closing(sqlite3.connect(folder / "notes.db")) as db:
        return [text for (text,) in db.execute("SELECT text FROM notes ORDER BY text")]


@pytest.mark.anyio
async def test_a_change_that_fails_is_undone_alone(committer, tmp_path):
    first, last = "INSERT INTO notes VALUES ('a')", "INSERT INTO notes VALUES ('c')"
    half_done = "INSERT OR FAIL INTO notes VALUES ('b'), ('a')"
    assert sorted(await commit_together(committer, [first, half_done, last])) == [first, last]
    assert notes(tmp_path) == ["a", "c"]


@pytest.mark.anyio
async def test_no_change_is_reported_done_when_its_transaction_is_lost(committer, tmp_path):
    statements = ["INSERT INTO notes VALUES ('a')", "INSERT OR ROLLBACK INTO notes VALUES ('a')"]
    assert await commit_together(committer, statements) == []
    assert notes(tmp_path) == []
