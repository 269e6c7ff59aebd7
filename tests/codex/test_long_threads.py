"""The real Codex through compactions, an overflow, a sub-agent, a WebSocket and a web search."""

import json

import pytest

from tests.support.codex import SETUPS, Codex
from tests.support.items import chunk, piece, usage
from tests.support.searxng import searxng
from tests.support.served import eventually, serving
from tests.support.simulator import Call, Failure, Reply, Wire

MODEL = "deepseek-v4-pro"


@pytest.fixture(params=SETUPS)
def codex(request, served, tmp_path):
    yield Codex(served.gateway.url, request.param, tmp_path)
    assert served.deepseek.refused == []


def fills_the_window(call_id):
    """A reply with one call, whose reported usage makes Codex compact its thread."""
    arguments = json.dumps({"cmd": f"echo result-of-{call_id}"})
    return Wire(
        [
            piece(0, call_id, "exec_command", arguments),
            chunk("tool_calls"),
            usage(prompt_tokens=900_000, completion_tokens=9),
        ]
    )


def messages_json(request):
    return json.dumps(request["messages"])


def test_a_thread_passes_two_compactions_that_reuse_its_prefix(codex, served):
    served.deepseek.script(
        fills_the_window("a"), Reply("SUMMARY-ONE"), fills_the_window("b"), Reply("SUMMARY-TWO"), Reply("Done.")
    )
    assert codex.run("Work.", MODEL).answer == "Done."
    first, summary_one, second, summary_two, last = served.deepseek.requests
    for turn, summary in ((first, summary_one), (second, summary_two)):
        assert summary["tools"] == turn["tools"]
        assert summary["messages"][: len(turn["messages"])] == turn["messages"]
    assert "SUMMARY-ONE" in messages_json(second)
    assert "result-of-a" not in messages_json(second)
    assert "SUMMARY-TWO" in messages_json(last)


def test_an_overflow_leads_to_compaction_on_the_next_turn(codex, served):
    overflow = Failure(400, {"error": {"message": "This model's maximum context length is 1048576 tokens."}})
    served.deepseek.script(Reply(calls=[Call("exec_command", {"cmd": "seq 9000"})]), overflow)
    assert codex.run("Count.", MODEL).failure
    served.deepseek.script(overflow, Reply("SUMMARY"), Reply("Back on track."))
    assert codex.resume("Go on.", MODEL).answer == "Back on track."
    assert "SUMMARY" in messages_json(served.deepseek.requests[-1])


def test_a_sub_agent_gets_its_task(codex, served):
    def model(body):
        tools = [tool["function"]["name"] for tool in body["tools"]]
        results = [message for message in body["messages"] if message["role"] == "tool"]
        if "Delegate." not in messages_json(body):
            return Reply("There are three.")
        if not results:
            spawn = next(name for name in tools if name.endswith("spawn_agent"))
            return Reply(
                calls=[Call(spawn, {"task_name": "counter", "message": "Count the otters.", "fork_turns": "none"})]
            )
        if len(results) == 1:
            wait = next(name for name in tools if name.endswith("wait_agent"))
            return Reply(calls=[Call(wait, {})])
        return Reply("Done.")

    served.deepseek.script(*[model] * 6)
    assert codex.run("Delegate.").answer == "Done."
    (child,) = [request for request in served.deepseek.requests if "Delegate." not in messages_json(request)]
    assert "Count the otters." in child["messages"][-1]["content"]


def test_a_run_of_several_turns_stays_on_one_websocket(tmp_path):
    with serving(tmp_path / "gateway") as served:
        served.deepseek.script(
            *(Reply(calls=[Call("exec_command", {"cmd": f"echo {n}"})]) for n in range(3)), Reply("Done.")
        )
        assert Codex(served.gateway.url, "redirect", tmp_path).run("Work.", MODEL).answer == "Done."
    frames = [json.loads(body) for (body,) in served.gateway.query("SELECT payload FROM bodies WHERE side = 'client'")]
    assert {frame["type"] for frame in frames} == {"response.create"}
    # Only the connection that made an unstored response can continue it.
    assert [len(frame["input"]) for frame in frames[-3:] if frame["previous_response_id"]] == [1, 1, 1]
    assert served.gateway.query("SELECT DISTINCT status FROM requests") == [("completed",)]


@pytest.mark.parametrize("setup", SETUPS)
def test_a_search_result_reaches_the_answer_and_later_turns(setup, tmp_path):
    with (
        searxng("Otters hold hands.") as (address, queries),
        serving(tmp_path / "gateway", web_search={"provider": address}) as served,
    ):
        codex = Codex(served.gateway.url, setup, tmp_path)
        served.deepseek.script(
            Reply(reasoning="Look it up.", calls=[Call("web_search", {"query": "otters"})]),
            lambda body: Reply(body["messages"][-1]["content"].splitlines()[-1]),
        )
        turn = codex.run("What do otters do?", MODEL)
        assert turn.answer == "Otters hold hands."
        assert [item["query"] for item in turn.items("web_search")] == ["otters"]
        assert queries == [{"q": ["otters"], "format": ["json"]}]
        codex.resume("Thanks.", MODEL)
        _, answered, resumed = served.deepseek.requests
        assert resumed["messages"][: len(answered["messages"])] == answered["messages"]
        search_providers = "SELECT provider FROM attempts WHERE purpose = 'search'"
        assert eventually(lambda: served.gateway.query(search_providers)) == [("searxng",)]


@pytest.mark.parametrize("setup", SETUPS)
def test_an_outage_costs_at_most_six_upstream_requests(setup, tmp_path):
    with serving(tmp_path / "gateway", upstream={"retries": 2}) as served:
        codex = Codex(served.gateway.url, setup, tmp_path)
        served.deepseek.script(*[Failure(503, {"error": {"message": "Out to lunch."}})] * 40)
        assert "Out to lunch." in codex.run("Work.", MODEL).failure
        assert len(served.deepseek.requests) == 6
