"""A client that keeps the gateway waiting is dropped. One that is only slow, or idle between turns, is not."""

import json
import socket
import time
from contextlib import suppress
from http.client import HTTPResponse

import pytest

from tests.support.items import chunk
from tests.support.served import Socket, eventually, serving
from tests.support.simulator import Wire

LIMIT = 1
FLOOD = [chunk(content="x" * 10_000) * 10] * 100  # more than the system's buffers hold
POST = b"POST /v1/responses HTTP/1.1\r\nhost: 127.0.0.1\r\n"
UPGRADE = (
    b"GET /v1/responses HTTP/1.1\r\nhost: 127.0.0.1\r\nconnection: upgrade\r\nupgrade: websocket\r\n"
    b"sec-websocket-version: 13\r\nsec-websocket-key: AAAAAAAAAAAAAAAAAAAAAA==\r\n\r\n"
)


@pytest.fixture(scope="module")
def impatient(tmp_path_factory):
    with serving(
        tmp_path_factory.mktemp("home"), server={"client_seconds": LIMIT, "max_concurrent": {"*": 1}}
    ) as served:
        yield served
        assert "Traceback" not in served.gateway.output()


@pytest.fixture
def served(impatient):
    return impatient.reset()


@pytest.fixture
def link(served):
    with socket.socket() as link:
        link.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 16_000)
        link.settimeout(20)
        link.connect(("127.0.0.1", served.gateway.port))
        yield link


@pytest.fixture
def drop(served):
    """Waits for this test's drop to be in the trace and the log, and returns its request's status and its message."""
    sql = "SELECT id, status, message FROM errors JOIN requests ON id = request_id WHERE code = 'client_timeout'"
    earlier = set(served.gateway.query(sql))

    def wait():
        ((request_id, status, message),) = eventually(
            lambda: [row for row in served.gateway.query(sql) if row not in earlier and row[1] != "in_progress"]
        )
        assert [line for line in served.gateway.output().splitlines() if request_id in line and message in line]
        return status, message

    return wait


def post(**fields):
    body = json.dumps({"input": "hi", "store": False} | fields).encode()
    return POST + b"content-length: %d\r\n\r\n%b" % (len(body), body)


def frame(payload, first_byte=0x81):
    """A client's short WebSocket frame, masked with zeros."""
    return bytes([first_byte, 0x80 | len(payload)]) + bytes(4) + payload


def upgrade(link):
    link.sendall(UPGRADE)
    assert link.recv(4096).startswith(b"HTTP/1.1 101")


def reply_on(link):
    reply = HTTPResponse(link)
    reply.begin()
    return reply


def read_to_the_end(link):
    received = b""
    with suppress(ConnectionResetError):
        while read := link.recv(1_000_000):
            received += read
    return received


def trickle(link, byte=b"x"):
    """A byte at a time, until the gateway has closed the connection."""
    with pytest.raises(OSError):
        for _ in range(200):
            link.sendall(byte)
            time.sleep(0.1)


@pytest.mark.parametrize("front", ["sse", "websocket"])
def test_a_client_that_stops_reading_a_stream_loses_its_place_and_its_upstream(served, link, drop, front):
    served.deepseek.script(Wire([*FLOOD, 25.0]))
    if front == "sse":
        link.sendall(post(stream=True))
    else:
        upgrade(link)
        link.sendall(frame(b'{"type": "response.create", "input": "hi", "store": false}'))
    assert drop() == ("cancelled", "The client read nothing for 1 s, which is server.client_seconds, and was dropped.")
    assert eventually(lambda: served.deepseek.disconnects) == 1
    assert served.post().status_code == 200
    assert len(read_to_the_end(link)) < 1_000_000


def test_a_client_that_stops_reading_a_plain_reply_is_dropped(served, link, drop):
    served.deepseek.script(Wire([*FLOOD, chunk("stop")]))
    link.sendall(post())
    request_id = reply_on(link).headers["x-request-id"]
    assert drop()[1].endswith(f"It did not get all of the reply to {request_id}.")
    assert len(read_to_the_end(link)) < 1_000_000


@pytest.mark.parametrize("stream", [False, True])
def test_a_slow_but_steady_reader_gets_its_whole_reply(served, link, stream):
    served.deepseek.script(Wire([*FLOOD, chunk("stop")]))
    link.sendall(post(stream=stream))
    reply = reply_on(link)
    for _ in range(30):
        reply.read(10_000)
        time.sleep(LIMIT / 10)
    assert reply.read().endswith(b"[DONE]\n\n" if stream else b"}")


@pytest.mark.parametrize(
    ("beginning", "words"),
    [(POST + b"x-more: ", "did not finish its headers"), (POST + b"content-length: 9999\r\n\r\n{", "upload stopped")],
    ids=["headers", "body"],
)
class TestAnUnfinishedRequest:
    def test_gets_a_408(self, link, drop, beginning, words):
        link.sendall(beginning)
        reply = reply_on(link)
        assert reply.status == 408
        assert words in json.load(reply)["error"]["message"]
        assert words in drop()[1]

    def test_is_not_kept_open_by_a_trickle_even_after_a_whole_one(self, link, drop, beginning, words):
        link.sendall(post())
        reply_on(link).read()
        link.sendall(beginning)
        trickle(link)
        assert words in drop()[1]


def test_a_trickle_is_dropped_also_when_its_request_has_been_refused(link, drop):
    link.sendall(POST + b"content-length: 999999999\r\n\r\n")
    assert reply_on(link).status == 413
    trickle(link)
    assert "upload stopped" in drop()[1]


def test_blank_lines_do_not_keep_a_connection_open(link):
    trickle(link, b"\r\n")


def test_a_connection_that_is_never_used_is_closed(link):
    assert link.recv(1) == b""


def test_headers_without_end_are_cut_off(link):
    link.sendall(POST)
    with pytest.raises(ConnectionError):
        link.sendall((b"x-more: " + b"x" * 1000 + b"\r\n") * 20_000)


@pytest.mark.parametrize("beginning", [frame(b"x" * 100)[:50], frame(b"{", first_byte=0x01)], ids=["frame", "message"])
def test_an_unfinished_websocket_message_is_dropped(link, drop, beginning):
    upgrade(link)
    link.sendall(beginning)
    assert b"server.client_seconds" in read_to_the_end(link)
    assert "upload stopped" in drop()[1]


def test_a_slow_but_steady_upload_is_answered(link):
    request = post(input="x" * 25_000)
    for start in range(0, len(request), 1000):
        link.sendall(request[start : start + 1000])
        time.sleep(LIMIT / 10)
    assert reply_on(link).status == 200


def test_a_client_may_wait_for_the_model_and_be_idle_between_turns(served, link):
    served.deepseek.script(Wire([2.0 * LIMIT, chunk("stop", content="ok")]))
    websocket = Socket(served)
    with websocket.link:
        link.sendall(post())
        assert json.load(reply_on(link))["status"] == "completed"
        assert websocket.ask()["status"] == "completed"
        time.sleep(2 * LIMIT)
        assert websocket.ask()["status"] == "completed"
        link.sendall(post())
        assert reply_on(link).status == 200
