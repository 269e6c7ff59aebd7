"""`godex trace` list, tail, show, stats and prune, on the trace of a real gateway."""

import json
import sqlite3
import subprocess
from contextlib import closing, contextmanager
from datetime import datetime

import pytest

from tests.support.browser import trace_command
from tests.support.items import call, chunk, out, user
from tests.support.served import eventually
from tests.support.simulator import Failure, Reply, Wire


def request_ids(result):
    return [row["id"] for row in result.json]


@contextmanager
def tailing(home, *options):
    """Run `godex trace tail --json` in a process of its own."""
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen(**trace_command(home, "tail", "--json", *options), **pipes) as tail:
        try:
            yield tail
        finally:
            tail.kill()


def test_list_filters(godex, traced):
    traced.deepseek.script(Reply('He said "100%".'), Failure(400, {"error": {"message": "Bad role."}}))
    traced.post({"thread-id": "alpha"}, input=[user("天气 forecast")])
    traced.post({"thread-id": "alpha"}, input=[user("天气 forecast"), user("more")])
    traced.post({"thread-id": "beta"}, model="glm-5.3")
    first, failed, other = traced.settled(3)
    for options, expected in {
        (): [other, failed, first],
        ("-n", "1"): [other],
        ("--failed",): [failed],
        ("--model", "zhipu/glm-5.3"): [other],
        ("--thread", "al"): [failed, first],
        ("--since", "1h"): [other, failed, first],
        ("--since", "2999-01-01"): [],
        ("--text", "天气 FORE"): [failed, first],
        ("--text", '"100%"'): [first],
        ("--text", "1%0"): [],
        ("--text", "bad role"): [failed],
        ("--text", "' OR 1 --"): [],
    }.items():
        assert request_ids(godex("trace", "list", "--json", *options)) == expected, options
    assert "neither an age" in godex("trace", "list", "--since", "lately").error


def test_list_lines_up_a_chinese_model_name(godex, traced):
    traced.deepseek.script(*[Failure(400, {"error": {"message": "No such model."}})] * 2)
    traced.post(model="deepseek/深度求索")
    traced.post(model="deepseek/eight-ch")
    traced.settled(2)
    _, ascii_row, chinese_row = godex("trace", "list").out.splitlines()
    assert chinese_row.replace("深度求索", "eight-ch").index(" upstream: ") == ascii_row.index(" upstream: ")


def test_show_puts_the_outcome_first_and_accepts_any_form_of_id(godex, traced):
    traced.vendors["zhipu"].script(Failure(402, "Upgrading"))
    traced.deepseek.script(Failure(400, {"error": {"message": "Bad \x1b[2J role."}}))
    traced.post(model="chain", temperature=0.5)
    (request_id,) = traced.settled(1)
    shown = godex("trace", "show", "last", "--bodies", "--events").out
    assert shown.startswith(f"Failed: {request_id}\n  At stage upstream, upstream_refused: deepseek refused")
    positions = [
        shown.index(text) for text in ("role.", "chain -> deepseek", "temperature", "Upgrading", "Upstream body")
    ]
    assert positions == sorted(positions)
    assert "\x1b" not in shown
    for name in (request_id, request_id.replace("req_", "resp_"), request_id[:9], request_id[4:12]):
        assert godex("trace", "show", name, "--json").json["id"] == request_id
    traced.post()
    traced.settled(2)
    assert "Several requests" in godex("trace", "show", "req_").error
    assert "no request zzz" in godex("trace", "show", "zzz").error


def test_show_puts_each_read_beside_the_events_made_from_it(godex, traced):
    traced.deepseek.script(Wire([chunk(content="a"), 0.1, chunk(content="b"), 0.1, chunk("stop")]))
    traced.post(stream=True)
    traced.settled(1)
    rows = [line.split()[1:] for line in godex("trace", "show", "--events").out.splitlines()]
    assert ['{"content":', '"b"}', "response.output_text.delta", '"b"'] in rows


def test_show_points_out_a_call_repeated_with_the_same_result(godex, traced):
    items = [user("Build.")]
    for n in range(3):
        items += [call(f"a{n}", arguments='{"cmd":"make"}'), out(f"a{n}", f"Wall time: 0.{n} seconds\nNo rule")]
        items += [call(f"b{n}", arguments='{"cmd":"date"}'), out(f"b{n}", f"12:0{n}")]
    traced.post(input=items)
    traced.settled(1)
    (line,) = [line for line in godex("trace", "show").out.splitlines() if "Repeated" in line]
    assert line.endswith('shell {"cmd": "make"} got the same result 3 times')


def test_stats_leave_out_what_is_unknown_and_count_it(godex, traced):
    traced.deepseek.script(Reply("a"), Reply("b"), Wire([chunk("stop", content="c")]), Failure(500, ""))
    for _ in range(4):
        traced.post()
    traced.post(model="glm-5.3", background=True)
    traced.settled(5)
    report = godex("trace", "stats", "--by", "model", "--model", "deepseek", "--json").json
    (group,) = report["groups"]
    assert group["model"] == "deepseek/deepseek-v4-pro"
    assert group["requests"] == 4
    assert group["failures"] == 1
    assert group["input_tokens"] == 1800
    assert group["without_usage"] == 2
    assert group["cache_hit_rate"] == pytest.approx(768 / 900)
    assert [(group["cost_usd"],)] == traced.gateway.query("SELECT sum(cost_usd) FROM requests")
    total = godex("trace", "stats").out.splitlines()[-1]
    assert total.startswith("Total")
    assert total.endswith("2 without usage, 2 without cost")


def test_tail_prints_each_request_once_when_it_ends(traced, tmp_path):
    before = traced.post().headers["x-request-id"]
    traced.settled(1)
    with tailing(tmp_path) as tail:
        assert json.loads(tail.stdout.readline())["id"] == before
        traced.deepseek.script(Wire([chunk(content="a"), 1.2, chunk("stop")]))
        later = [traced.post().headers["x-request-id"] for _ in range(2)]
        rows = [json.loads(tail.stdout.readline()) for _ in later]
    assert [(row["id"], row["status"]) for row in rows] == [(request_id, "completed") for request_id in later]


def test_tail_says_what_it_waits_for(traced, tmp_path):
    with tailing(tmp_path, "--thread", "later") as tail:
        assert tail.stderr.readline() == "The trace has no thread later. Waiting.\n"
        traced.post({"thread-id": "other"})
        awaited = traced.post({"thread-id": "later"}).headers["x-request-id"]
        assert json.loads(tail.stdout.readline())["id"] == awaited


def test_a_tail_that_nobody_reads_does_not_hold_the_file(godex, traced, tmp_path):
    with closing(sqlite3.connect(tmp_path / "trace.db")) as db, db:
        insert = "INSERT INTO requests (id, started_at, status) VALUES (?, '2999-01-01T00:00:00Z', 'failed')"
        db.executemany(insert, [(f"req_{n}",) for n in range(1000)])  # more than a pipe holds
    with tailing(tmp_path, "-n", "1000") as tail:
        assert tail.stdout.readline()
        assert godex("trace", "prune", "--all").error is None


def test_show_says_since_when_the_request_of_a_killed_gateway_has_been_silent(godex, traced):
    traced.deepseek.script(Wire([0.3, chunk(content="Hal"), 20.0]))
    with traced.http.stream("POST", "/responses", json={"input": "hi", "stream": True}):
        assert eventually(lambda: traced.gateway.query("SELECT 1 FROM events WHERE payload LIKE '%Hal%'"))
        traced.gateway.crash_and_restart()
    ((at_ms,),) = traced.gateway.query("SELECT max(at_ms) FROM events")
    report = godex("trace", "show", "--json").json
    active_time = datetime.fromisoformat(report["silent_since"]) - datetime.fromisoformat(report["started_at"])
    assert active_time.total_seconds() * 1000 == pytest.approx(at_ms, abs=1)
    assert "Nothing has been recorded since" in godex("trace", "show").out


def test_pruned_content_is_gone_from_the_files_of_a_running_gateway(godex, traced, tmp_path):
    def stored():
        return b"".join(path.read_bytes() for path in tmp_path.glob("trace.db*"))

    for thread in ("private", "kept"):
        traced.deepseek.script(Reply(f"{thread}-answer"))
        traced.post({"thread-id": thread}, input=[user("shared"), user(f"{thread}-question")], store=False)
    traced.settled(2)
    assert "say what to erase" in godex("trace", "prune").error
    assert "say what to erase" in godex("trace", "prune", "--thread", "").error
    assert "give its whole id" in godex("trace", "prune", "--thread", "priv").error
    assert godex("trace", "prune", "--older-than", "1d").out.startswith("Erased 0 requests")
    assert godex("trace", "prune", "--thread", "private").out.startswith("Erased 1 request.")
    assert b"private" not in stored()
    assert "shared" in godex("trace", "show", "--bodies").out
    godex("trace", "prune", "--all")
    assert b"kept" not in stored()
    traced.post(input=[user("shared"), user("kept-question")])
    traced.settled(1)
    assert godex("trace", "replay").error is None


def test_a_request_that_is_pruned_while_it_runs_does_not_come_back(godex, traced):
    traced.deepseek.script(Wire([chunk(content="Hal"), 20.0]))
    with traced.http.stream("POST", "/responses", json={"input": "hi", "stream": True}):
        assert eventually(lambda: godex("trace", "list", "--json").json)
        godex("trace", "prune", "--all")
    assert eventually(lambda: traced.deepseek.disconnects)
    later = traced.post().headers["x-request-id"]
    assert eventually(lambda: later in traced.settled(1))
    assert traced.settled(1) == [later]


def test_a_missing_or_damaged_trace_is_named(godex, tmp_path):
    assert "no trace at" in godex("trace", "list").error
    (tmp_path / "trace.db").write_bytes(b"not a database" * 100)
    assert "trace.db cannot be read" in godex("trace", "stats").error
