"""Responses that the first release stored can still be read in full: the answers are compared with that release's."""

import json
import re
import shutil
import sqlite3
import subprocess
from contextlib import closing
from pathlib import Path

import anyio
import psycopg
import pytest

from godex_py.session.postgres import PostgresStore
from tests.formats.stored_sessions import HEADERS, observe, prompt, serving_sessions
from tests.support.items import user
from tests.support.postgres import PROGRAMS
from tests.support.served import eventually

FIXTURES = Path(__file__).parents[2] / "fixtures" / "format-1"
ANN, BOB = HEADERS.values()


def run_psql(url, script):
    command = [PROGRAMS / "psql", "--no-psqlrc", "--set=ON_ERROR_STOP=1", url]
    subprocess.run(command, input=script.encode(), check=True, capture_output=True)


@pytest.fixture(params=["sqlite", "postgres"])
def settings(request, tmp_path):
    """The session settings of a gateway in `tmp_path` whose store is a copy of the fixture."""
    if request.param == "sqlite":
        shutil.copyfile(FIXTURES / "sessions.db", tmp_path / "sessions.db")
        return {"backend": "sqlite"}
    url = request.getfixturevalue("postgres").new_database()
    dump = (FIXTURES / "sessions-postgres.sql").read_text(encoding="utf-8")
    run_psql(url, re.sub(r"(?m)^\\(un)?restrict .*", "", dump))  # an older psql lacks these two commands
    return {"backend": "postgres", "url": url}


@pytest.fixture
def released(settings):
    """The answers that the first release gave for the same store."""
    return json.loads((FIXTURES / f"sessions-{settings['backend']}.answers.json").read_text(encoding="utf-8"))


def status_of(served, response_id):
    return served.http.get(f"/responses/{response_id}", headers=ANN).status_code


def test_each_key_sees_what_it_saw_before(settings, released, tmp_path):
    with serving_sessions(tmp_path, **settings) as served:
        seen = observe(served, released["ids"])
    assert seen["responses"] == released["responses"]
    assert seen["input_items"] == released["input_items"]
    assert seen["continuations"] == released["continuations"]
    assert seen["references"] == released["references"]


def test_a_new_response_continues_an_old_one_and_leaves_its_items_first(settings, released, tmp_path):
    edited = [user("A third wording.") | {"id": "msg_note"}, *[user(f"More {number}") for number in range(30)]]
    with serving_sessions(tmp_path, **settings) as served:
        child = served.post(ANN, input=edited, previous_response_id=released["ids"]["result"]).json()["id"]
        continued = prompt(served, "ann", previous_response_id=child)
        referenced = prompt(served, "ann", input=[{"id": "msg_note"}])
    old_history = released["continuations"]["result, to ann"][:-1]
    assert continued[: len(old_history)] == old_history
    assert "More 29" in json.dumps(continued)
    assert referenced == [{"role": "user", "content": "The first wording."}]


def test_an_old_response_is_deleted_by_its_owner_only(settings, released, tmp_path):
    ids = released["ids"]
    with serving_sessions(tmp_path, **settings) as served:
        assert served.http.delete(f"/responses/{ids['root']}", headers=BOB).status_code == 404
        assert served.http.delete(f"/responses/{ids['root']}", headers=ANN).status_code == 200
        assert status_of(served, ids["root"]) == 404
        assert prompt(served, "ann", previous_response_id=ids["fork"]) == "previous_response_not_found"
        assert prompt(served, "ann", input=[{"id": "msg_note"}]) == [{"role": "user", "content": "A second wording."}]


def test_old_responses_expire_except_the_ancestors_of_a_new_one(settings, released, tmp_path):
    ids = released["ids"]
    if settings["backend"] == "sqlite":
        with closing(sqlite3.connect(tmp_path / "sessions.db")) as db, db:
            db.execute("UPDATE responses SET created_at = 0")
    else:
        run_psql(settings["url"], "UPDATE godex_responses SET created_at = 0")
    with serving_sessions(tmp_path, **settings) as served:
        served.post(ANN, previous_response_id=ids["fork"])
    with serving_sessions(tmp_path, **settings, retention_days=30) as served:
        assert eventually(lambda: status_of(served, ids["call"]) == 404)
        assert [name for name in ids if status_of(served, ids[name]) == 200] == ["root", "fork"]


@pytest.mark.parametrize("settings", ["postgres"], indirect=True)
def test_a_node_that_serves_no_request_expires_responses_and_leaves_the_format_to_older_nodes(settings):
    async def check_and_expire():
        store = PostgresStore(settings["url"])
        await store.check()
        await store.expire(before=2**40)
        await store.close()

    anyio.run(check_and_expire)
    with psycopg.connect(settings["url"]) as db:
        assert db.execute("SELECT version FROM godex_format").fetchall() == [(1,)]
        assert db.execute("SELECT output FROM godex_responses").fetchall() == []
