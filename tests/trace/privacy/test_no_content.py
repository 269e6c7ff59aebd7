"""With `capture_payload: false`, a word that a client, a model or a provider has said is nowhere in the file."""

import json

import pytest

from tests.apis.hosts import FLASH, OPUS, SOL, gateway_in_front_of, simulators
from tests.support.items import PATCH_TOOL, chunk, data, function, message, namespace, user
from tests.support.simulator import Call, Edited, Failure, Reply, Wire

BEARER_TOKEN = "token-of-the-client"
WORD = "zebra"


def json_schema_format(**keywords):
    return {"text": {"format": {"type": "json_schema", "name": WORD, "schema": {"type": "object", **keywords}}}}


def failure(status, text, **more):
    return Failure(status, {"error": {"message": text, **more}})


def with_unknown_event(frames):
    return [*frames[:3], data({"type": f"response.{WORD}.delta", "output_index": 0, "delta": WORD}), *frames[3:]]


# By the place of the word: the request's fields, and what the provider answers.
TURNS = {
    "an answer's property": (json_schema_format(additionalProperties=False), [Reply(json.dumps({WORD: 1}))] * 2),
    "an answer's value": (json_schema_format(properties={"a": {"enum": [1]}}), [Reply(json.dumps({"a": WORD}))] * 2),
    "a schema's property": (json_schema_format(required=[WORD]), [Reply("{}")] * 2),
    "a broken schema": (json_schema_format(properties={WORD: {"type": WORD}}), []),
    "an invented tool": ({"tools": [function("shell")]}, [Reply(calls=[Call(WORD, {})])]),
    "a wrong tool": ({"tools": [function("shell")], "tool_choice": "required"}, [Reply(calls=[Call(WORD, {})])] * 2),
    "declared tools": ({"tools": [PATCH_TOOL | {"name": WORD}, namespace(WORD, function(f"{WORD} 1"))]}, []),
    "a type of tool": ({"tools": [{"type": WORD}]}, []),
    "a forced tool": ({"tool_choice": {"type": "function", "name": WORD}}, []),
    "an error": ({}, [failure(400, WORD, code=WORD)]),
    "an error that quotes another key": ({}, [failure(400, f"{WORD} {BEARER_TOKEN} {WORD}")]),
    "an error that is cut": ({}, [failure(500, f"{WORD}). Try again. " * 200)]),
    "an error in a stream": ({}, [Wire([chunk(content="a"), data({"error": {"message": WORD, "code": WORD}})])]),
    "an unreadable chunk": ({}, [Wire([data({"choices": WORD})])]),
    "a web page": ({}, [Wire([f"<p>{WORD}</p>".encode()], content_type="text/html")]),
    "a finish reason": ({}, [Wire([chunk(WORD, content="a")])]),
    "a block of Claude's": ({"model": OPUS.name}, [Reply(blocks=[{"type": WORD}, "a"])]),
    "a part of Gemini's": ({"model": FLASH.name}, [Reply(blocks=[{WORD: {}}, "a"])]),
    "an event of OpenAI's": ({"model": SOL.name}, [Edited(Reply("a"), with_unknown_event)]),
    "unknown fields": ({WORD: 1, f"input.{WORD}": 1, "reasoning": {WORD: 1}, "include": [WORD]}, []),
    "unknown items": ({"input": [{"type": WORD}, message(WORD, "a"), user({"type": WORD}) | {WORD: 1}]}, []),
    "an effort": ({"reasoning": {"effort": WORD}}, []),
    "a format": ({"text": {"format": {"type": WORD}}}, []),
    "a reference": ({"input": [{"type": "item_reference", "id": WORD}]}, []),
    "a previous response": ({"previous_response_id": WORD}, []),
    "a model of no provider": ({"model": f"zhipu/{WORD}"}, []),
}


@pytest.fixture(scope="module")
def gateway(tmp_path_factory):
    config = {"trace": {"capture_payload": False}, "server": {"api_keys": {"me": BEARER_TOKEN}}}
    with simulators() as vendors, gateway_in_front_of(vendors, tmp_path_factory.mktemp("home"), **config) as served:
        served.http.headers["authorization"] = f"Bearer {BEARER_TOKEN}"
        yield served


def rows_with_the_word(served, reply):
    found = []
    for table in ("attempts", "documents", "events", "decisions", "errors"):
        found += served.traced(reply, f"SELECT * FROM {table} WHERE request_id = ?")
    found += served.traced(reply, "SELECT * FROM requests WHERE id = ?")
    return [row for row in found if WORD in str(row)]


@pytest.mark.parametrize("turn", TURNS)
def test_a_turn_leaves_no_content(gateway, turn):
    fields, steps = TURNS[turn]
    for vendor in gateway.reset().vendors.values():
        vendor.script(*steps)
    assert rows_with_the_word(gateway, gateway.post(stream=True, **fields)) == []


@pytest.mark.parametrize(
    ("path", "request_parts"),
    [
        ("/chat/completions", {"json": {"messages": [{"role": "user", "content": "a", WORD: 1}], WORD: 1}}),
        ("/chat/completions", {"json": {"messages": [{"role": WORD, "content": [{"type": WORD}]}]}}),
        ("/responses", {"json": {}, "headers": {"origin": f"http://{WORD}.example"}}),
        ("/responses", {"json": {}, "headers": {"content-encoding": WORD}}),
        (f"/{WORD}", {"json": {}}),
    ],
    ids=["chat-fields", "chat-role", "origin", "encoding", "path"],
)
def test_an_odd_request_leaves_no_content(gateway, path, request_parts):
    assert rows_with_the_word(gateway, gateway.reset().http.post(path, **request_parts)) == []


def test_the_gateways_own_words_stay(gateway):
    gateway.reset().deepseek.script(failure(429, f"Slow down, {WORD}."))
    reply = gateway.post(seed=1, tools=[{"type": "shell"}])
    ((code, text),) = gateway.traced(reply, "SELECT code, message FROM errors WHERE request_id = ?")
    assert code == "rate_limit_exceeded"
    assert text.startswith(f"deepseek is limiting the request rate (HTTP 429 from {gateway.deepseek.url}")
    assert text.endswith(": [...]). Wait a moment.")
    decisions = gateway.traced(reply, "SELECT subject, reason FROM decisions WHERE request_id = ?")
    assert ("tools.shell", "the tool is offered to the model as a function") in decisions
