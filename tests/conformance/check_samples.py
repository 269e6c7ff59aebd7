"""Checks against files kept outside the repository, in the folder that $SHARED names."""

import json
import os
from pathlib import Path

import pytest
from jsonschema import Draft202012Validator
from openai.types.responses import Response

from tests.support.items import IMAGE, function, user
from tests.support.served import CODEX, Socket
from tests.support.simulator import MODELS, Call, Reply, Wire, stream

SHARED = Path(os.environ["SHARED"])
NOT_ORDINARY_TURNS = ("compaction-trigger", "websocket", "compact-endpoint")
SAMPLES = sorted(p for p in (SHARED / "codex-requests").iterdir() if not any(w in p.name for w in NOT_ORDINARY_TURNS))
COMPONENTS = json.loads((SHARED / "reference" / "openresponses-openapi.json").read_bytes())["components"]
EVENT_SCHEMAS = {
    schema["properties"]["type"]["enum"][0]: name
    for name, schema in COMPONENTS["schemas"].items()
    if name.endswith("StreamingEvent")
}


def assert_open_responses(document, schema):
    Draft202012Validator({"$ref": f"#/components/schemas/{schema}", "components": COMPONENTS}).validate(document)


@pytest.mark.parametrize("vendor", MODELS)
@pytest.mark.parametrize("sample", SAMPLES, ids=lambda path: path.stem)
def test_every_model_of_the_vendor_accepts_the_turn(served, sample, vendor):
    for model in MODELS[vendor]:
        request = json.loads(sample.read_bytes()) | {"model": f"{vendor}/{model}"}
        served.vendors[vendor].script(*[Reply('{"answer": "yes"}', reasoning="Think.")] * 2)
        assert served.events(CODEX, **request)[-1]["type"] == "response.completed"
        assert Response.model_validate(served.post(**request | {"stream": False}).json()).status == "completed"
    assert served.vendors[vendor].refused == []


def sample(word, vendor):
    (path,) = (SHARED / "codex-requests").glob(f"*{word}*")
    return json.loads(path.read_bytes()) | {"model": f"{vendor}/{MODELS[vendor][0]}"}


@pytest.mark.parametrize("vendor", MODELS)
def test_the_compaction_samples_get_one_compaction_item(served, vendor):
    response = served.events(CODEX, **sample("compaction-trigger", vendor))[-1]["response"]
    assert [item["type"] for item in response["output"]] == ["compaction"]
    compacted = served.http.post("/responses/compact", json=sample("compact-endpoint", vendor), headers=CODEX).json()
    kept = [item.get("role") or item["type"] for item in compacted["output"]]
    assert kept == ["developer", "user", "user", "compaction"]
    assert_open_responses(compacted, "CompactResource")
    assert served.vendors[vendor].refused == []


@pytest.mark.parametrize("vendor", MODELS)
def test_the_websocket_sample_continues_its_parent(served, vendor):
    frame, socket = sample("websocket", vendor), Socket(served, **CODEX)
    with socket.link:
        assert_open_responses(socket.ask(**frame), "WebSocketErrorEvent")
        served.vendors[vendor].script(Reply(calls=[Call("exec_command", {}, frame["input"][0]["call_id"])]))
        parent = socket.ask(**frame | {"previous_response_id": None, "input": "Go."})
        assert socket.ask(**frame | {"previous_response_id": parent["id"]})["status"] == "completed"
    assert served.vendors[vendor].requests[-1]["messages"][-1]["role"] == "tool"
    assert served.vendors[vendor].refused == []


@pytest.mark.parametrize("vendor", MODELS)
@pytest.mark.parametrize(
    "reply",
    [
        Reply("Hi.", reasoning="Think."),
        Reply("On it.", calls=[Call("shell", {})]),
        Reply("Cu", finish="length", usage=False),
    ],
    ids=["text", "call", "cut"],
)
def test_plain_requests_follow_open_responses(served, vendor, reply):
    def broken(body):
        return Wire(stream(vendor, body, Reply("One two three four five six."))[:-3], abort=True)

    request = {
        "model": f"{vendor}/{MODELS[vendor][0]}",
        "input": [user("Look.", IMAGE)],
        "instructions": "Be brief.",
        "tools": [function("shell")],
        "reasoning": {"effort": "low"},
    }
    served.vendors[vendor].script(reply, reply, broken)
    assert_open_responses(served.post(**request).json(), "ResponseResource")
    for event in served.events(**request) + served.events(CODEX, **request):
        assert_open_responses(event, EVENT_SCHEMAS[event["type"]])
