import json

import pytest

from godex_py.codex.profile import CODEX
from godex_py.protocol.errors import ErrorKind
from tests.support.events import outline
from tests.support.items import chunk, function, namespace, piece, usage
from tests.support.offline import play, streamed

SCHEMA = {
    "type": "object",
    "properties": {"n": {"$ref": "#/$defs/small"}, "day": {"type": "string", "format": "date"}},
    "$defs": {"small": {"type": "integer", "maximum": 9}},
    "required": ["n"],
    "additionalProperties": False,
}
FORMAT = {"format": {"type": "json_schema", "name": "s", "schema": SCHEMA, "strict": True}}
TOOLS = [function("a"), function("b")]
GOOD = '{"n": 1}'


def says(text="", *calls, finish="stop", reasoning=None):
    pieces = [piece(index, f"c{index}", *call) for index, call in enumerate(calls)]
    spent = usage(prompt_tokens=10, completion_tokens=3)
    return streamed(chunk(reasoning_content=reasoning), chunk(content=text), *pieces, chunk(finish), spent)


def trailing(request):
    return json.loads(request.content)["messages"][-1]["content"]


@pytest.mark.parametrize(
    "text", [GOOD, f"```json\n{GOOD}\n```", f"\n```\n{GOOD}```\n", f"```JSON {GOOD} ```", f"```` json\n{GOOD}\n````"]
)
def test_valid_json_passes_at_once_without_its_fence(text):
    played = play(answers=[says(text)], text=FORMAT)
    assert outline(played.response) == [("message", GOOD)]
    assert played.response["output"][0]["phase"] == "final_answer"


@pytest.mark.parametrize(
    ("bad", "named"),
    [
        ('{"n": 10}', "greater than the maximum of 9 at /n"),
        ('{"n": 1, "day": "soon"}', '"date" at /day'),
        ("{}", '"n" is a required property'),
        (f"Here it is: {GOOD}", "not valid JSON"),
        ('{"n": NaN}', "not valid JSON"),
        ("   ", "not valid JSON"),
    ],
)
def test_one_corrective_retry_names_the_fault_and_the_bad_text_is_never_sent(bad, named):
    played = play(answers=[says(bad, reasoning="First."), says(GOOD, reasoning="Second.")], text=FORMAT)
    assert outline(played.response) == [("reasoning", "First."), ("reasoning", "Second."), ("message", GOOD)]
    first, second = (json.loads(request.content)["messages"] for request in played.sent)
    assert second[:-1] == first[:-1]
    assert named in second[-1]["content"]
    assert ("output", "repaired") in played.changes


def test_a_second_bad_answer_fails_without_a_trace_of_its_text():
    played = play(answers=[says('{"n": "secret"}', reasoning="Hm.") for _ in range(2)], text=FORMAT)
    assert played.response["status"] == "failed"
    assert 'not of type "integer" at /n' in played.response["error"]["message"]
    assert "secret" not in json.dumps(played.events)


def test_the_fault_inside_a_union_is_named_and_a_deep_tree_of_unions_is_not_diagnosed():
    def node(op):
        return {"type": "object", "properties": {"op": {"const": op}, "arg": {"$ref": "#"}}, "required": ["op", "arg"]}

    tree = {
        "format": {"type": "json_schema", "name": "t", "schema": {"anyOf": [*map(node, "+-*/"), {"type": "integer"}]}}
    }
    deep = '{"op":"-","arg":' * 40 + "1.5" + "}" * 40
    played = play(answers=[says('{"op":"-"}'), says(deep)], text=tree)
    assert '"arg" is a required property' in trailing(played.sent[1])
    assert "do not match the schema. Try again" in played.error.message


def test_a_stray_call_does_not_get_round_the_schema():
    played = play(answers=[says("", ("answer", GOOD)), says(GOOD)], text=FORMAT, tools=[])
    assert outline(played.response) == [("message", GOOD)]
    assert f"call to answer) {GOOD}" in trailing(played.sent[1])


def test_json_object_means_an_object():
    error = play(answers=[says("[1]"), says("2")], text={"format": {"type": "json_object"}}).error
    assert (error.kind, error.stage) == (ErrorKind.BAD_OUTPUT, "output")


def test_cut_json_is_incomplete_and_withheld():
    response = play(answers=[says('{"n": ', finish="length")], text=FORMAT).response
    assert (response["status"], response["output"]) == ("incomplete", [])


def test_a_schema_does_not_bind_a_turn_that_calls_tools():
    played = play(answers=[says("Let me look.", ("shell", "{}"))], text=FORMAT)
    assert outline(played.response) == [("message", "Let me look."), ("function_call", "{}")]
    assert played.events[2]["item"]["phase"] == "commentary"


def test_usage_is_the_sum_except_for_codex():
    def input_tokens(**more):
        return play(answers=[says("no"), says(GOOD)], text=FORMAT, **more).response["usage"]["input_tokens"]

    assert (input_tokens(), input_tokens(client=CODEX)) == (20, 10)


@pytest.mark.parametrize(
    ("schema", "words"),
    [
        ({"type": "strin"}, "at /type"),
        ({"$ref": "#/$defs/absent"}, "does not exist"),
        ({"properties": {"a": {"$ref": "http://127.0.0.1:9/schema.json"}}}, "fetches none"),
        ({"properties": {"a": {"$ref": "file:///absent/schema.json"}}}, "fetches none"),
    ],
)
def test_an_unusable_schema_is_refused_before_any_call(schema, words):
    played = play(text={"format": {"type": "json_schema", "name": "s", "schema": schema}})
    assert played.error.kind == ErrorKind.REFUSED
    assert words in played.error.message
    assert played.sent == []


@pytest.mark.parametrize(
    ("fields", "bad_calls", "named"),
    [
        ({"tool_choice": "required"}, [], "made no tool call"),
        ({"tool_choice": "required"}, [("invented", "{}")], "only a, b may be called"),
        ({"tool_choice": {"type": "function", "name": "a"}}, [("b", "{}")], "only a may be called"),
        ({"tool_choice": {"type": "allowed_tools", "mode": "auto", "tools": TOOLS[:1]}}, [("b", "{}")], "only a may"),
        ({"parallel_tool_calls": False}, [("a", "{}"), ("b", "{}")], "only one is allowed"),
        ({"tools": [namespace("n", function("a", parameters=SCHEMA, strict=True))]}, [("a", '{"n": 10}')], "at /n"),
        ({"tools": [function("a", parameters=SCHEMA, strict=True)]}, [("a", '{"n":')], "not valid JSON"),
    ],
)
def test_a_promise_about_calls_is_kept_by_a_retry_or_the_response_fails(fields, bad_calls, named):
    def bad():
        return says("" if bad_calls else "Just prose.", *bad_calls)

    fields = {"tools": TOOLS} | fields
    mended = play(answers=[bad(), says("", ("a", GOOD))], **fields)
    assert outline(mended.response) == [("function_call", GOOD)]
    assert named in trailing(mended.sent[1])
    failed = play(answers=[bad(), bad()], **fields)
    assert (failed.error.kind, failed.error.stage, len(failed.sent)) == (ErrorKind.BAD_OUTPUT, "tools", 2)


def test_a_call_despite_none_is_asked_for_again():
    played = play(answers=[says("", ("shell", "{}")), says("Fine.")], tool_choice="none", model="zhipu/glm-5.3")
    assert outline(played.response) == [("message", "Fine.")]


def test_text_streams_live_beside_strict_tools_and_is_not_repeated_by_a_retry():
    strict = [function("a", parameters=SCHEMA, strict=True)]
    live = play(chunk(content="One "), chunk(content="two."), chunk("stop"), tools=strict)
    assert [event["delta"] for event in live.events if "delta" in event] == ["One ", "two."]
    retried = play(answers=[says("Calling.", ("a", "{}")), says("Calling again.", ("a", GOOD))], tools=strict)
    assert outline(retried.response) == [("message", "Calling."), ("function_call", GOOD)]


def test_codex_gets_all_its_calls_with_no_retry_and_no_instruction():
    strict = [function("a", parameters=SCHEMA, strict=True)]
    played = play(answers=[says("", ("a", "{}"), ("a", "{}"))], tools=strict, parallel_tool_calls=False, client=CODEX)
    assert len(played.response["output"]) == 2
    assert trailing(played.sent[0]) == "hi"
