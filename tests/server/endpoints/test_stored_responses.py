"""Stored responses and `previous_response_id`, against a real server."""

import json
import sqlite3
import threading
from contextlib import closing, suppress

import httpx

from tests.support.items import chunk, function
from tests.support.served import eventually, serving
from tests.support.simulator import Call, Reply, Wire


def sent_contents(simulator):
    """The content of response_id message in the latest upstream request."""
    return [message["content"] for message in simulator.requests[-1]["messages"]]


def test_a_chain_can_change_provider_and_does_not_inherit_instructions(served):
    served.deepseek.script(Reply("One.", reasoning="Why."))
    first = served.post(input="1", instructions="Be French.").json()
    second = served.post(input="2", model="glm-5.3", previous_response_id=first["id"])
    assert sent_contents(served.vendors["zhipu"]) == ["1", "One.", "2"]
    assert served.vendors["zhipu"].requests[0]["messages"][1]["reasoning_content"] == "Why."
    assert second.json()["previous_response_id"] == first["id"]
    assert served.traced(second, "SELECT thread FROM requests WHERE id = ?") == [(first["id"],)]


def test_an_incomplete_response_can_be_continued(served):
    served.deepseek.script(Reply("Once upon", finish="length"))
    served.post(input="Go on.", previous_response_id=served.post(input="A story.").json()["id"])
    assert sent_contents(served.deepseek) == ["A story.", "Once upon", "Go on."]


def test_a_failed_or_cancelled_stream_can_be_continued_without_its_half_answer(served):
    served.deepseek.script(Wire([chunk(content="Hal")]), Wire([chunk(content="Hal"), 25.0]))
    failed = served.events(input="1")[-1]["response"]
    assert served.http.get(f"/responses/{failed['id']}").json() == failed
    with served.http.stream(
        "POST", "/responses", json={"input": "2", "stream": True, "previous_response_id": failed["id"]}
    ) as reply:
        first_data = next(line for line in reply.iter_lines() if line.startswith("data:"))
        cancelled_id = json.loads(first_data.removeprefix("data:"))["response"]["id"]
    assert eventually(lambda: served.http.get(f"/responses/{cancelled_id}").json().get("status")) == "cancelled"
    served.post(input="3", previous_response_id=cancelled_id)
    assert sent_contents(served.deepseek) == ["1", "2", "3"]


def test_a_referenced_item_outlives_the_response_that_it_came_from(served):
    served.deepseek.script(Reply("Blue."))
    first = served.post().json()
    second = served.post(
        input=[{"role": "user", "content": "?"}, {"type": "item_reference", "id": first["output"][0]["id"]}]
    )
    served.http.delete(f"/responses/{first['id']}")
    served.post(input="Sure?", previous_response_id=second.json()["id"])
    assert sent_contents(served.deepseek)[1].startswith("Blue.")


def test_an_unknown_parent_is_an_error_and_nothing_is_sent(served):
    unstored = served.post(store=False).json()
    error = served.post(previous_response_id=unstored["id"]).json()["error"]
    assert error["code"] == "previous_response_not_found"
    assert error["param"] == "previous_response_id"
    assert unstored["store"] is False
    assert len(served.deepseek.requests) == 1


def test_store_false_leaves_no_file_and_the_memory_backend_none_either(tmp_path):
    with serving(tmp_path) as served:
        assert served.post(store=False).status_code == 200
    with serving(tmp_path, session={"backend": "memory"}) as served:
        served.post(input="2", previous_response_id=served.post(input="1").json()["id"])
        assert sent_contents(served.deepseek)[::2] == ["1", "2"]
    assert list(tmp_path.glob("sessions*")) == []


def test_a_response_that_cannot_be_stored_fails_and_releases_no_call(tmp_path):
    with serving(tmp_path) as served:
        served.post()
        with closing(sqlite3.connect(tmp_path / "sessions.db")) as db:
            db.execute("CREATE TRIGGER full BEFORE INSERT ON responses BEGIN SELECT raise(FAIL, 'disk is full'); END")
        served.deepseek.script(Reply("Running.", calls=[Call("shell", {})]))
        response = served.events(tools=[function("shell")])[-1]["response"]
        assert response["status"] == "failed"
        assert [item["type"] for item in response["output"]] == ["message"]
        assert "disk is full" in response["error"]["message"]
        assert served.post().status_code == 503
        assert served.post(store=False).status_code == 200


def test_every_response_whose_end_was_seen_survives_a_kill(tmp_path):
    seen = []

    def converse(served):
        previous = None
        with suppress(httpx.TransportError):
            for _ in range(2000):
                previous = served.events(previous_response_id=previous)[-1]["response"]["id"]
                seen.append(previous)

    with serving(tmp_path) as served:
        clients = [threading.Thread(target=converse, args=[served]) for _ in range(3)]
        for client in clients:
            client.start()
        assert eventually(lambda: len(seen) > 20)
        served.gateway.process.kill()
        for client in clients:
            client.join()
    with serving(tmp_path) as served:
        assert {served.post(previous_response_id=response_id).status_code for response_id in seen} == {200}


def test_old_sessions_are_removed_at_start(tmp_path):
    with serving(tmp_path) as served:
        old = served.post().json()["id"]
    with closing(sqlite3.connect(tmp_path / "sessions.db")) as db, db:
        db.execute("UPDATE responses SET created_at = created_at - 31 * 86400")
    with serving(tmp_path) as served:
        assert eventually(lambda: served.http.get(f"/responses/{old}").status_code == 404)
