"""The trace and the exports of format 1 can still be read in full. These fixtures are never written again."""

import hashlib
import json
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from tests.cli.conftest import godex as godex
from tests.support.served import serving

FIXTURES = Path(__file__).parents[2] / "fixtures" / "format-1"
SECOND_TURN = "req_a4c1ee72278ed941d00e9def"  # of the thread `files`, which shares pieces with the first
ANSWER = "There are two files: 说明.md and main.py."
A_CENTURY = 36_500  # days; the default age cap would erase the fixture's requests

# For each table and view: its columns in format 1, its rows, and their digest as the code that wrote them read them.
CONTENTS = {
    "requests": (20, 11, "d06e4cdaff8d8c49"),
    "attempts": (19, 13, "4de292e2bdab879d"),
    "bodies": (4, 24, "991346d53eb4212f"),
    "documents": (4, 26, "f887bb022dbe9627"),
    "settings": (2, 1, "887fcd695df3a63e"),
    "events": (7, 189, "f95a4ba1fccd9b5e"),
    "decisions": (5, 4, "9034fdcc9edeaa76"),
    "errors": (4, 1, "fd0e96b707f400ad"),
}


@pytest.fixture
def old_trace(tmp_path):
    return Path(shutil.copy(FIXTURES / "trace.db", tmp_path))


def rows_of(path, name):
    """Each row as text, without the columns that later formats add."""
    columns = CONTENTS[name][0]
    with closing(sqlite3.connect(path)) as trace:
        return sorted(json.dumps(row[:columns]) for row in trace.execute(f"SELECT * FROM {name}"))


def test_every_row_is_as_it_was_after_a_gateway_has_opened_the_file(old_trace, tmp_path):
    old_settings = rows_of(old_trace, "settings")
    with serving(tmp_path, trace={"max_age_days": A_CENTURY}):
        pass
    for name, (_, count, digest) in CONTENTS.items():
        rows = rows_of(old_trace, name)
        if name == "settings":  # the gateway has added its own
            rows = [row for row in rows if row in old_settings]
        assert len(rows) == count, name
        assert hashlib.sha256(json.dumps(rows).encode()).hexdigest()[:16] == digest, name


def test_the_commands_read_it_before_any_gateway_has_started(godex, old_trace):
    listed = godex("trace", "list", "--json").json
    assert {row["front"] for row in listed} == {"http", "websocket", "chat", "compact"}
    assert {row["key_name"] for row in listed} == {"alice", "bob"}
    assert godex("trace", "stats", "--json").json["total"]["requests"] == 11
    assert godex("trace", "cache", "files", "--json").json[0]["turns"] == 2
    assert ANSWER in godex("trace", "show", SECOND_TURN).out
    assert godex("trace", "replay", SECOND_TURN, "--json").json["differences"] == []

    shown = [godex("trace", "show", row["id"], "--bodies", "--events", "--json").json for row in listed]
    for name in ("attempts", "bodies", "events", "decisions", "errors"):
        assert sum(len(report[name]) for report in shown) == CONTENTS[name][1], name
    for row in listed:
        assert godex("trace", "export", row["id"], "-o", "-").json["outcome"]["status"] == row["status"]


def test_pruning_one_thread_leaves_the_pieces_that_another_shares(godex, old_trace):
    assert godex("trace", "prune", "--thread", "same-question").out.startswith("Erased 1 request.")
    assert godex("trace", "replay", SECOND_TURN, "--json").json["differences"] == []


def test_a_gateway_continues_a_thread_in_it(godex, old_trace, tmp_path):
    earlier = godex("trace", "export", SECOND_TURN, "--with-content", "-o", "-").json["request"]
    request = earlier | {"input": [*earlier["input"], {"role": "user", "content": "Thank you."}]}
    before = rows_of(old_trace, "documents")
    with serving(tmp_path, trace={"max_age_days": A_CENTURY}) as served:
        reply = served.http.post("/responses", json=request)
        ((body,),) = served.traced(reply, "SELECT payload FROM bodies WHERE request_id = ? AND side = 'client'")
    assert json.loads(body) == request
    assert set(before) < set(rows_of(old_trace, "documents"))


@pytest.mark.parametrize("name", ["export-with-content.json", "export-with-filler.json"])
def test_an_export_opens_with_every_field(godex, name):
    written = json.loads((FIXTURES / name).read_bytes())
    read = godex("trace", "export", FIXTURES / name, "--with-content", "-o", "-").json
    assert {field: read[field] for field in written} == written
