"""`godex trace replay` and `export`."""

import json
from pathlib import Path

import pytest

from tests.support.items import IMAGE, PATCH_TOOL, call, chunk, function, out, thought, user
from tests.support.served import serving
from tests.support.simulator import Call, Failure, Reply, Wire

EXPORTS = sorted(
    path
    for path in (Path(__file__).parents[2] / "fixtures").rglob("*.json")
    if b'"godex-py trace export' in path.read_bytes()
)
SHELL = function("shell", parameters={"type": "object", "properties": {"cmd": {"type": "string"}}})
SCHEMA = {"format": {"type": "json_schema", "name": "a", "schema": {"type": "object", "required": ["cmd"]}}}
LEAK = '<｜DSML｜invoke name="shell"><｜DSML｜parameter name="cmd" string="true">zebra'
LEAK += "</｜DSML｜parameter></｜DSML｜invoke>"
OVERFLOW = "This model's maximum context length is 9 tokens; yours began with zebra 斑马."
# For each kind of turn: the request's extra fields, and the provider's replies. The animals mark private content.
TURNS = {
    "a call": ({}, [Reply("On zebra.", "zebra 斑马", [Call("shell", {"cmd": "zebra", "zebra": 31337})])]),
    "a patch": ({}, [Reply(calls=[Call("apply_patch", {"input": "*** Begin Patch\n+zebra\n*** End Patch"})])]),
    "leaked markup": ({}, [Wire([*(chunk(content=LEAK[n : n + 7]) for n in range(0, 119, 7)), chunk("stop")])]),
    "a correction": ({"text": SCHEMA}, [Reply("zebra"), Reply('{"cmd": "zebra"}')]),
    "a cut": ({}, [Wire([chunk(content="zebra"), 0.05], abort=True)]),
    "an overflow": ({}, [Failure(400, {"error": {"message": OVERFLOW}})]),
    "a cut within an event": ({}, [Wire([chunk(content="a"), b'data: {"choi', 0.05], abort=True)]),
    "an error that quotes the model": (
        {},
        [Failure(400, {"error": {"message": 'Bad call {"cmd":"okapi"}', "failed_generation": "okapi"}})],
    ),
    "a web page": ({}, [Wire([b"<html>zebra</html>"], content_type="text/html")]),
    "a refusal": ({"background": True}, []),
}


@pytest.mark.parametrize("path", EXPORTS, ids=lambda path: path.name)
def test_an_export_among_the_fixtures_replays_without_a_difference(godex, path):
    assert godex("trace", "replay", path, "--json").json["differences"] == []


@pytest.mark.parametrize("turn", TURNS)
def test_a_turn_replays_from_the_trace_and_from_an_export_that_holds_no_content(godex, traced, tmp_path, turn):
    fields, steps = TURNS[turn]
    traced.deepseek.script(*steps)
    history = [user("zebra 斑马 31337", IMAGE), thought("zebra"), call("a", arguments='{"cmd":"zebra"}')]
    history += [out("a", {"name": "zebra", "id": "zebra", "zebra": [31337]}), out("b", [{"id": "zebra", "n": 31337}])]
    history += [out("c", {"role": "zebra", "id": "zebra"}), {"type": "code_interpreter_call", "code": "zebra()"}]
    other_fields = {"instructions": "zebra", "metadata": {"zebra": "zebra"}, "user": "zebra", "odd": {"zebra": 31337}}
    traced.post({"thread-id": "zebra"}, input=history, tools=[SHELL, PATCH_TOOL], stream=True, **other_fields, **fields)
    traced.settled(1)
    calls = len(traced.deepseek.requests)
    assert godex("trace", "replay", "--json").json["differences"] == []

    assert "not replay exactly" not in godex("trace", "export", "-o", tmp_path / "bug.json").out
    exported = (tmp_path / "bug.json").read_text(encoding="utf-8")
    for private_text in ("zebra", "okapi", "斑", "31337,", "31337\n", "iVBOR", traced.deepseek.key):
        assert private_text not in exported
    assert godex("trace", "replay", tmp_path / "bug.json", "--json").json["differences"] == []
    assert len(traced.deepseek.requests) == calls


def test_retries_a_fallback_and_a_stored_parent_replay(godex, tmp_path):
    chain = {"aliases": {"chain": ["zhipu/glm-5.3", "deepseek/deepseek-v4-pro"]}}
    with serving(tmp_path, models=chain, upstream={"retries": 1}) as served:
        served.vendors["zhipu"].script(Failure(503, "Busy"), Failure(429, "Slow", {"retry-after": "900"}))
        parent = served.post(model="chain").json()
        served.post(model="chain", previous_response_id=parent["id"], input="And?")
        served.post(previous_response_id="resp_unknown")
        served.http.post("/responses", content=b"{broken")
        served.http.post("/responses/compact", json={"model": "chain", "input": "hi"})
        for request_id in served.settled(5):
            assert godex("trace", "replay", request_id, "--json").json["differences"] == []


def test_a_difference_is_shown_with_its_path(godex, traced, tmp_path):
    traced.post(input=f"My key is {traced.deepseek.key}, and other-secret-value.")
    traced.settled(1)
    path = tmp_path / "bug.json"
    godex("trace", "export", "--with-content", "-o", path, OTHER_API_KEY="other-secret-value")
    recording = json.loads(path.read_bytes())
    assert recording["request"]["input"] == "My key is [masked], and [masked]."
    recording["calls"][0]["body"]["max_tokens"] = 7
    path.write_text(json.dumps(recording, indent=1).replace("\n", "\r\n"), encoding="utf-8-sig")
    replayed = godex("trace", "replay", path)
    assert replayed.error == 1
    assert replayed.out.split() == ["upstream[0].body.max_tokens", "recorded", "7", "today", "131072"]
    path.write_text("{}", encoding="utf-8")
    assert "is not a trace export" in godex("trace", "replay", path).error


def test_a_reason_may_be_reworded_but_a_decision_may_not_change(godex, traced, tmp_path):
    traced.post(input=[user("hi"), out("lost")])
    traced.settled(1)
    path = tmp_path / "old.json"
    godex("trace", "export", "-o", path)
    export = json.loads(path.read_bytes())
    (decision,) = export["outcome"]["decisions"]

    decision["reason"] = "as an earlier release put it"
    path.write_text(json.dumps(export), encoding="utf-8")
    assert godex("trace", "replay", path, "--json").json["differences"] == []

    decision["count"] = 2
    path.write_text(json.dumps(export), encoding="utf-8")
    (difference,) = godex("trace", "replay", path, "--json").json["differences"]
    assert difference == {"path": "decisions.repaired input.output", "old": "2", "new": "1"}


def test_another_model_is_asked_and_its_answer_compared(godex, traced):
    traced.deepseek.script(Reply("Hi."), Reply("Same.\nOld."))
    traced.vendors["zhipu"].script(Reply("Same.\nNew.", calls=[Call("shell", {"cmd": "rm"})]))
    traced.post(previous_response_id=traced.post().json()["id"], tools=[SHELL, {"type": "web_search"}])
    traced.settled(2)
    lines = godex("trace", "replay", "last", "--model", "glm-5.3").out.splitlines()
    assert lines[2:6] == [" message: Same.", "-Old.", "+New.", '+function_call: shell {"cmd":"rm"}']
    (sent,) = traced.vendors["zhipu"].requests
    assert [message["content"] for message in sent["messages"]] == ["hi", "Hi.", "hi"]
    assert [tool["function"]["name"] for tool in sent["tools"]] == ["shell"]


def test_without_payloads_replay_says_why_it_cannot(godex, tmp_path):
    with serving(tmp_path, trace={"capture_payload": False}) as served:
        served.post()
        served.settled(1)
    assert godex("trace", "show", "--bodies", "--events").out.startswith("Completed")
    assert "trace.capture_payload" in godex("trace", "replay").error
