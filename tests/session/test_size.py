"""How much space a client's stored responses take, and the cap on that space."""

import random
import sqlite3
from contextlib import closing

import psycopg
import pytest

from tests.support.items import chunk, function, user
from tests.support.served import eventually, serving
from tests.support.simulator import Wire

NO_TRACE = {"trace": {"enabled": False}}


@pytest.fixture(params=["sqlite", "postgres"])
def database(request):
    if request.param == "sqlite":
        return {"backend": "sqlite"}
    return {"backend": "postgres", "url": request.getfixturevalue("postgres").new_database()}


def noise(seed, length):
    """Text that a database cannot compress much."""
    return random.Random(seed).randbytes(length // 2).hex()


def stored_bytes(database, home):
    if database["backend"] == "sqlite":
        with closing(sqlite3.connect(home / "sessions.db")) as db:
            return db.execute("SELECT page_count * page_size FROM pragma_page_count, pragma_page_size").fetchone()[0]
    with psycopg.connect(database["url"]) as db:
        return db.execute("SELECT sum(pg_total_relation_size(relid)) FROM pg_stat_user_tables").fetchone()[0]


def resend_history(served, turns, change=lambda history, turn: history):
    """Each turn adds about 1 kB to the thread, beside 20 kB of instructions and tools. Returns the responses' ids."""
    fixed = {"instructions": noise("instructions", 10_000), "tools": [function("f", description=noise("f", 10_000))]}
    history, stored_ids = [], []
    for turn in range(turns):
        history = change([*history, user(noise(turn, 800))], turn)
        served.deepseek.reset()
        served.deepseek.script(Wire([chunk("stop", content=f"Answer {turn}.")]))
        response = served.post(input=history, **fixed).json()
        history = history + response["output"]
        stored_ids.append(response["id"])
    return stored_ids


CHANGES = {
    "whole": lambda history, turn: history,
    "trimmed": lambda history, turn: history[-101:],
    "edited": lambda history, turn: [user(f"It is turn {turn}."), *history[1:]],
    "forked": lambda history, turn: history[:-3] + history[-1:] if turn % 3 == 0 else history,
}


@pytest.mark.parametrize("change", CHANGES)
def test_a_resent_history_is_stored_once(database, tmp_path, change):
    with serving(tmp_path, session=database, **NO_TRACE) as served:
        served.post()
        before = stored_bytes(database, tmp_path)
        resend_history(served, 100, CHANGES[change])
        assert stored_bytes(database, tmp_path) - before < 100 * 12_000


def test_a_resent_history_is_held_once_in_memory(tmp_path):
    with serving(tmp_path, session={"backend": "memory", "max_memory_mb": 1}, **NO_TRACE) as served:
        first = resend_history(served, 100)[0]
        assert served.http.get(f"/responses/{first}").status_code == 200


def fill(served):
    """Store responses of 100 kB until one is refused. Returns their ids and the refusal."""
    stored_ids = []
    while (reply := served.post(input=noise(len(stored_ids), 100_000))).is_success and len(stored_ids) < 20:
        stored_ids.append(reply.json()["id"])
    return stored_ids, reply


def test_a_full_store_refuses_before_the_provider_is_called_and_drops_nothing(database, tmp_path):
    with serving(tmp_path, session=database | {"max_size_mb": 1}) as served:
        stored_ids, refused = fill(served)
        assert len(stored_ids) in (8, 9)
        assert len(served.deepseek.requests) == len(stored_ids)
        assert refused.status_code == 507
        assert refused.headers["x-should-retry"] == "false"
        assert refused.json()["error"]["code"] == "session_store_full"
        assert "session.max_size_mb" in refused.json()["error"]["message"]
        assert {served.http.get(f"/responses/{response_id}").status_code for response_id in stored_ids} == {200}
        assert served.post(previous_response_id=stored_ids[0], store=False).status_code == 200


def test_what_is_stored_already_needs_no_room(database, tmp_path):
    history = [user(noise(number, 70_000)) for number in range(10)]
    with serving(tmp_path, session=database | {"max_size_mb": 1}) as served:
        assert served.post(input=history).status_code == 200
        assert served.post(input=[*history, user("Go on.")]).status_code == 200


def test_answers_alone_can_fill_the_store(database, tmp_path):
    with serving(tmp_path, session=database | {"max_size_mb": 0.1}) as served:
        served.deepseek.script(Wire([chunk("stop", content=noise(0, 150_000))]))
        assert served.post().status_code == 200
        assert served.post().status_code == 507


def test_deleting_brings_the_room_back(database, tmp_path):
    with serving(tmp_path, session=database | {"max_size_mb": 1}) as served:
        stored_ids, _ = fill(served)
        served.http.delete(f"/responses/{stored_ids[0]}")
        assert served.post(input=noise("new", 100_000)).status_code == 200
        assert served.post(input=noise("newer", 100_000)).status_code == 507


def test_expiry_brings_the_room_back(database, tmp_path):
    with serving(tmp_path, session=database | {"max_size_mb": 1, "retention_days": 3 / 86_400}) as served:
        assert served.post(input=noise(1, 700_000)).status_code == 200
        assert eventually(lambda: served.post(input=noise(2, 700_000)).is_success)


def test_text_leaves_the_file_with_the_last_response_that_holds_it(tmp_path):
    history = [user("A private matter."), *[user(str(number)) for number in range(20)]]

    def on_disk():
        return b"".join(path.read_bytes() for path in tmp_path.glob("sessions.db*"))

    with serving(tmp_path) as served:
        served.post(input=history[1:])
        response_ids = [served.post(input=history, instructions="A private rule. " * 99).json()["id"] for _ in range(2)]
        served.http.delete(f"/responses/{response_ids[0]}")
        assert "A private matter." in served.http.get(f"/responses/{response_ids[1]}/input_items?order=asc").text
        served.http.delete(f"/responses/{response_ids[1]}")
        assert b"A private" not in on_disk()
