"""The trace loses nothing in a burst, and says so when it does lose something."""

import json
import sqlite3
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager

import pytest

from tests.cli.conftest import godex as godex
from tests.support.items import chunk, usage, user
from tests.support.served import eventually, serving
from tests.support.simulator import Wire

KEYS = {"alice": "token-of-alice", "bob": "token-of-bob"}
ALICE, BOB = ({"authorization": f"Bearer {token}"} for token in KEYS.values())
COMPLETE_TRACES = """
    SELECT id FROM requests WHERE status = 'completed'
    AND (SELECT count(*) FROM body_frames WHERE request_id = id) = 2
    AND EXISTS (SELECT 1 FROM events WHERE request_id = id AND type = 'response.completed')"""
MARKED_AS_INCOMPLETE = "SELECT request_id FROM decisions WHERE subject = 'trace' AND action = 'dropped'"


def history(name, kilobytes):
    """The items of a history of about this size, which differ from those of any other name."""
    return [user(f"{name}, item {number}: ".ljust(20_000, "x")) for number in range(kilobytes // 20)]


def send(served, items, headers=None):
    """Run a streamed turn, and return its request id."""
    reply = served.post(headers, input=items, store=False, stream=True)
    assert reply.status_code == 200
    return reply.headers["x-request-id"]


def request_ids(served, query):
    return {request_id for (request_id,) in served.gateway.query(query)}


def lost_rows(served):
    return served.http.get(served.gateway.url.replace("/v1", "/health")).json()["trace"]["lost_rows"]


@contextmanager
def trace_locked(served):
    """Hold the trace's write lock as another program would. The block begins once the gateway has noticed."""
    with closing(sqlite3.connect(served.gateway.home / "trace.db")) as trace:
        trace.execute("BEGIN IMMEDIATE")
        served.post(ALICE)
        assert eventually(lambda: "cannot be written" in served.gateway.output())
        yield


@pytest.mark.parametrize("is_known", [True, False], ids=["one known thread", "new threads"])
def test_forty_large_turns_at_once_are_all_traced_completely(tmp_path, is_known):
    turns = [[*history("known" if is_known else number, 2400), user(f"Turn {number}.")] for number in range(40)]
    with serving(tmp_path) as served, ThreadPoolExecutor(len(turns)) as clients:
        # The lock stands for a disk that is slow for a moment, so that the outcome is the same on any machine.
        with trace_locked(served):
            sent = list(clients.map(lambda items: send(served, items), turns))
        served.settled(41)
        assert lost_rows(served) == 0
    assert set(sent) <= request_ids(served, COMPLETE_TRACES)
    upstream = set(served.deepseek.raw_requests)
    for request_id, items in zip(sent, turns, strict=True):
        bodies = dict(served.gateway.query("SELECT side, payload FROM bodies WHERE request_id = ?", request_id))
        assert json.loads(bodies["client"])["input"] == items
        assert bodies["upstream"].encode() in upstream


def test_a_request_at_the_size_limit_has_both_its_bodies(tmp_path):
    with serving(tmp_path) as served:
        send(served, history("large", 66_000))
    assert served.gateway.query("SELECT length(payload) > 66e6 FROM bodies") == [(1,), (1,)]


def test_what_a_thread_repeats_takes_no_room_while_rows_wait(tmp_path):
    items = history("known", 1000)
    with serving(tmp_path, trace={"max_size_mb": 8}) as served, trace_locked(served):  # the cap also limits what waits
        sent = {send(served, [*items, user(f"Turn {number}.")]) for number in range(40)}
    assert sent <= request_ids(served, COMPLETE_TRACES)


def test_a_flood_behind_a_lock_costs_only_its_own_payloads_and_the_loss_is_reported(godex, tmp_path):
    with serving(tmp_path, server={"api_keys": KEYS}, trace={"max_size_mb": 24}) as served:
        with trace_locked(served):
            flood = [send(served, history(number, 1000), ALICE) for number in range(10)]
            others = {send(served, history("bob's", 1000), BOB), send(served, "a small one", ALICE)}
        served.settled(13)
        assert lost_rows(served) > 0
        assert eventually(lambda: "rows: too much was waiting" in served.gateway.output())
    assert others <= request_ids(served, COMPLETE_TRACES)
    assert request_ids(served, MARKED_AS_INCOMPLETE) == set(flood) - request_ids(served, COMPLETE_TRACES)
    assert "Its trace is incomplete" in godex("trace", "show", flood[-1]).out
    assert "is incomplete" in godex("trace", "replay", flood[-1]).error
    assert "is incomplete" in godex("trace", "export", flood[-1], "-o", "-").error


def test_events_of_a_running_stream_that_find_no_room_are_marked_as_lost(godex, tmp_path):
    with serving(tmp_path, trace={"max_size_mb": 4}) as served:
        with trace_locked(served):
            served.deepseek.script(
                Wire([*(usage(padding=f"{n}" * 200_000) for n in range(20)), chunk("stop", content="a")])
            )
            request_id = send(served, "hi")
        served.settled(2)
    assert request_ids(served, MARKED_AS_INCOMPLETE) == {request_id}
    assert "is incomplete" in godex("trace", "replay", request_id).error


@pytest.mark.skipif(sys.platform != "linux", reason="needs prlimit")
def test_a_request_that_met_a_full_disk_says_so_once_there_is_room(godex, tmp_path):
    import resource

    with serving(tmp_path) as served:
        pid = served.gateway.process.pid
        usual_limit = resource.prlimit(pid, resource.RLIMIT_FSIZE, (10_000, resource.RLIM_INFINITY))
        request_id = send(served, "hi")
        assert eventually(lambda: "The trace has lost" in served.gateway.output())
        resource.prlimit(pid, resource.RLIMIT_FSIZE, usual_limit)
        assert served.settled(1) == [request_id]
    assert godex("trace", "show", "--json").json["trace_loss"].endswith("disk I/O error")


def test_a_record_that_cannot_be_stored_does_not_take_others_with_it(tmp_path):
    with serving(tmp_path) as served:
        with closing(sqlite3.connect(tmp_path / "trace.db")) as trace:
            refusal = "WHEN new.thread = 'odd' BEGIN SELECT raise(ABORT, 'no'); END"
            trace.execute(f"CREATE TRIGGER refuse BEFORE INSERT ON requests {refusal}")
        with trace_locked(served):
            before, _, after = (send(served, "hi", {"thread-id": name}) for name in ("a", "odd", "b"))
    assert {before, after} <= request_ids(served, COMPLETE_TRACES)


def test_a_body_that_the_first_release_lost_is_not_called_a_regression(godex, tmp_path):
    with serving(tmp_path) as served:
        served.post()
    with closing(sqlite3.connect(tmp_path / "trace.db")) as trace, trace:
        trace.execute("DELETE FROM body_frames WHERE side = 'upstream'")
    assert "is incomplete" in godex("trace", "replay").error
