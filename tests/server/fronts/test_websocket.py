"""`/v1/responses` as a WebSocket, against a real server."""

import json

import pytest

from tests.support.events import outline
from tests.support.items import chunk, dev, function, out
from tests.support.served import Socket, eventually, serving
from tests.support.simulator import Call, Failure, Reply, Wire


@pytest.fixture
def socket(served):
    opened = Socket(served)
    with opened.link:
        yield opened


def said(served):
    return [message["content"] for message in served.deepseek.requests[-1]["messages"]]


def test_a_warm_up_and_its_continuations_are_one_history(served, socket):
    served.deepseek.script(Reply(calls=[Call("shell", {}, "a")]), Reply("Done."))
    warm = socket.ask(input=[dev("Be brief.")], generate=False)
    assert (warm["status"], warm["output"], served.deepseek.requests) == ("completed", [], [])
    first = socket.ask(input="List.", previous_response_id=warm["id"], tools=[function("shell")])
    second = socket.ask(input=[out("a", "a.py")], previous_response_id=first["id"], tools=[function("shell")])
    assert (said(served), outline(second)) == (["Be brief.", "List.", "", "a.py"], [("message", "Done.")])
    assert eventually(
        lambda: served.gateway.query("SELECT status FROM requests WHERE response_id = ?", second["id"])
    ) == [("completed",)]


def test_another_connection_does_not_know_an_unstored_response(served, socket):
    other = Socket(served, originator="codex_exec")
    with other.link:
        error = other.ask(previous_response_id=socket.ask()["id"])
    assert (error["status"], error["error"]["code"]) == (400, "previous_response_not_found")


@pytest.mark.parametrize("cause", ["provider", "unknown call"])
def test_a_failed_continuation_forgets_its_parent(served, socket, cause):
    parent = socket.ask()["id"]
    served.deepseek.script(*[Failure(400, "no")] * (cause == "provider"))
    assert (
        socket.ask(previous_response_id=parent, input="go" if cause == "provider" else [out("nobody")])["status"] == 400
    )
    assert socket.ask(previous_response_id=parent)["error"]["code"] == "previous_response_not_found"
    assert socket.ask()["status"] == "completed"


def test_stored_and_unstored_responses_continue_each_other(served, socket):
    stored = served.post(input="1").json()["id"]
    unstored = socket.ask(input="2", previous_response_id=stored)["id"]
    served.post(input="4", previous_response_id=socket.ask(input="3", previous_response_id=unstored, store=True)["id"])
    assert said(served)[::2] == ["1", "2", "3", "4"]


@pytest.mark.parametrize(
    "frame", ["{", '{"type":"response.cancel"}', b"\xff", '{"type":"response.create","background":true}']
)
def test_a_bad_frame_gets_an_error_frame_and_the_connection_lives(socket, frame):
    socket.link.send(frame)
    assert socket.outcome()["status"] == 400
    assert socket.ask()["status"] == "completed"


def test_frames_sent_at_once_are_answered_in_order(served, socket):
    served.deepseek.script(*map(Reply, "abcd"))
    for _ in range(4):
        socket.send()
    assert [outline(socket.outcome())[0][1] for _ in range(4)] == list("abcd")


def test_closing_the_socket_cancels_the_call(served, socket):
    served.deepseek.script(Wire([chunk(content="Hal"), 25.0]))
    socket.send()
    response_id = json.loads(socket.link.recv(20))["response"]["id"]
    socket.link.close()
    assert eventually(lambda: served.deepseek.disconnects) == 1
    assert eventually(
        lambda: served.gateway.query(
            "SELECT 1 FROM requests WHERE response_id = ? AND status = 'cancelled'", response_id
        )
    )


def test_a_connection_remembers_no_more_than_one_request_may_hold(tmp_path):
    with serving(tmp_path, server={"max_request_mb": 0.1}) as served:
        socket = Socket(served)
        with socket.link:
            first = socket.ask(input="x" * 60_000)
            second = socket.ask(input="y" * 60_000, previous_response_id=first["id"])
            assert socket.ask(previous_response_id=second["id"])["error"]["code"] == "previous_response_not_found"


def test_a_continuation_that_cannot_even_be_read_forgets_its_parent_too(served):
    socket = Socket(served)
    with socket.link:
        parent = socket.ask()["id"]
        assert socket.ask(previous_response_id=parent, temperature="hot")["status"] == 400
        assert socket.ask(previous_response_id=parent)["error"]["code"] == "previous_response_not_found"


@pytest.mark.parametrize("length", [1, 200, 70_000])
def test_events_of_every_frame_size_arrive_whole(served, socket, length):
    served.deepseek.script(Wire([chunk(content="天" * length) + chunk("stop")]))
    assert outline(socket.ask()) == [("message", "天" * length)]


def test_a_frame_that_is_not_utf8_gets_an_error_and_the_connection_goes_on(served, socket):
    socket.link.send(b'{"type":"response.create","input":"\xff"}', text=True)
    assert socket.outcome()["error"]["code"] == "invalid_json"
    assert socket.ask()["status"] == "completed"
