"""A reply is checked against the output schema, the tool choice and strict tools, and is retried once."""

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


def model_reply(text="", *calls, finish="stop", reasoning=None):
    """An upstream reply with this text and these calls, each a name and its arguments."""
    pieces = [piece(index, f"c{index}", *call) for index, call in enumerate(calls)]
    counts = usage(prompt_tokens=10, completion_tokens=3)
    return streamed(chunk(reasoning_content=reasoning), chunk(content=text), *pieces, chunk(finish), counts)


def last_message(request):
    return json.loads(request.content)["messages"][-1]["content"]


@pytest.mark.parametrize(
    "text", [GOOD, f"```json\n{GOOD}\n```", f"\n```\n{GOOD}```\n", f"```JSON {GOOD} ```", f"```` json\n{GOOD}\n````"]
)
def test_valid_json_passes_at_once_without_its_fence(text):
    played = play(answers=[model_reply(text)], text=FORMAT)
    assert outline(played.response) == [("message", GOOD)]
    assert played.response["output"][0]["phase"] == "final_answer"


@pytest.mark.parametrize(
    ("bad", "expected"),
    [
        ('{"n": 10}', "greater than the maximum of 9 at /n"),
        ('{"n": 1, "day": "soon"}', '"date" at /day'),
        ("{}", '"n" is a required property'),
        (f"Here it is: {GOOD}", "not valid JSON"),
        ('{"n": NaN}', "not valid JSON"),
        ("   ", "not valid JSON"),
    ],
)
def test_one_corrective_retry_names_the_violation_and_the_bad_text_is_never_sent(bad, expected):
    played = play(answers=[model_reply(bad, reasoning="First."), model_reply(GOOD, reasoning="Second.")], text=FORMAT)
    assert outline(played.response) == [("reasoning", "First."), ("reasoning", "Second."), ("message", GOOD)]
    first, second = (json.loads(request.content)["messages"] for request in played.sent)
    assert second[:-1] == first[:-1]
    assert expected in second[-1]["content"]
    assert ("output", "repaired") in played.changes


def test_a_second_bad_answer_fails_without_a_trace_of_its_text():
    played = play(answers=[model_reply('{"n": "secret"}', reasoning="Hm.") for _ in range(2)], text=FORMAT)
    assert played.response["status"] == "failed"
    assert 'not of type "integer" at /n' in played.response["error"]["message"]
    assert "secret" not in json.dumps(played.events)


def test_the_violation_inside_a_union_is_named_and_a_deep_tree_of_unions_is_not_diagnosed():
    def node(op):
        return {"type": "object", "properties": {"op": {"const": op}, "arg": {"$ref": "#"}}, "required": ["op", "arg"]}

    tree = {
        "format": {"type": "json_schema", "name": "t", "schema": {"anyOf": [*map(node, "+-*/"), {"type": "integer"}]}}
    }
    deep = '{"op":"-","arg":' * 40 + "1.5" + "}" * 40
    played = play(answers=[model_reply('{"op":"-"}'), model_reply(deep)], text=tree)
    assert '"arg" is a required property' in last_message(played.sent[1])
    assert "do not match the schema. Try again" in played.error.message


def test_a_stray_call_does_not_get_round_the_schema():
    played = play(answers=[model_reply("", ("answer", GOOD)), model_reply(GOOD)], text=FORMAT, tools=[])
    assert outline(played.response) == [("message", GOOD)]
    assert f"call to answer) {GOOD}" in last_message(played.sent[1])


def test_json_object_means_an_object():
    error = play(answers=[model_reply("[1]"), model_reply("2")], text={"format": {"type": "json_object"}}).error
    assert (error.kind, error.stage) == (ErrorKind.BAD_OUTPUT, "output")


def test_cut_json_is_incomplete_and_withheld():
    response = play(answers=[model_reply('{"n": ', finish="length")], text=FORMAT).response
    assert response["status"] == "incomplete"
    assert response["output"] == []


def test_a_schema_does_not_bind_a_turn_that_calls_tools():
    played = play(answers=[model_reply("Let me look.", ("shell", "{}"))], text=FORMAT)
    assert outline(played.response) == [("message", "Let me look."), ("function_call", "{}")]
    assert played.events[2]["item"]["phase"] == "commentary"


def test_usage_is_the_sum_except_for_codex():
    def input_tokens(**more):
        return play(answers=[model_reply("no"), model_reply(GOOD)], text=FORMAT, **more).response["usage"][
            "input_tokens"
        ]

    assert input_tokens() == 20
    assert input_tokens(client=CODEX) == 10


@pytest.mark.parametrize(
    ("schema", "expected"),
    [
        ({"type": "strin"}, "at /type"),
        ({"$ref": "#/$defs/absent"}, "does not exist"),
        ({"properties": {"a": {"$ref": "http://127.0.0.1:9/schema.json"}}}, "fetches none"),
        ({"properties": {"a": {"$ref": "file:///absent/schema.json"}}}, "fetches none"),
    ],
)
def test_an_unusable_schema_is_refused_before_any_call(schema, expected):
    played = play(text={"format": {"type": "json_schema", "name": "s", "schema": schema}})
    assert played.error.kind == ErrorKind.REFUSED
    assert expected in played.error.message
    assert played.sent == []


@pytest.mark.parametrize(
    ("fields", "bad_calls", "expected"),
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
def test_a_constraint_on_calls_is_met_by_a_retry_or_the_response_fails(fields, bad_calls, expected):
    def bad():
        return model_reply("" if bad_calls else "Just prose.", *bad_calls)

    fields = {"tools": TOOLS} | fields
    retried = play(answers=[bad(), model_reply("", ("a", GOOD))], **fields)
    assert outline(retried.response) == [("function_call", GOOD)]
    assert expected in last_message(retried.sent[1])
    failed = play(answers=[bad(), bad()], **fields)
    assert (failed.error.kind, failed.error.stage) == (ErrorKind.BAD_OUTPUT, "tools")
    assert len(failed.sent) == 2


def test_a_call_despite_none_is_asked_for_again():
    played = play(
        answers=[model_reply("", ("shell", "{}")), model_reply("Fine.")], tool_choice="none", model="zhipu/glm-5.3"
    )
    assert outline(played.response) == [("message", "Fine.")]


def test_text_streams_live_beside_strict_tools_and_is_not_repeated_by_a_retry():
    strict = [function("a", parameters=SCHEMA, strict=True)]
    live = play(chunk(content="One "), chunk(content="two."), chunk("stop"), tools=strict)
    assert [event["delta"] for event in live.events if "delta" in event] == ["One ", "two."]
    retried = play(
        answers=[model_reply("Calling.", ("a", "{}")), model_reply("Calling again.", ("a", GOOD))], tools=strict
    )
    assert outline(retried.response) == [("message", "Calling."), ("function_call", GOOD)]


def test_codex_gets_all_its_calls_with_no_retry_and_no_instruction():
    strict = [function("a", parameters=SCHEMA, strict=True)]
    played = play(
        answers=[model_reply("", ("a", "{}"), ("a", "{}"))], tools=strict, parallel_tool_calls=False, client=CODEX
    )
    assert len(played.response["output"]) == 2
    assert last_message(played.sent[0]) == "hi"
