"""Reads a Responses stream, and holds it to the lifecycle and to the official SDK's types."""

import json

from openai.types.responses import ResponseStreamEvent
from pydantic import TypeAdapter

TERMINAL = {"response.completed", "response.incomplete", "response.failed"}
# Codex acts on these codes, though the SDK's list of error codes lacks them.
CODES_BEYOND_THE_SDK = {"context_length_exceeded", "insufficient_quota"}
_EVENT_TYPES = {
    variant.model_fields["type"].annotation.__args__[0]: TypeAdapter(variant)
    for variant in ResponseStreamEvent.__origin__.__args__
}


def read_stream(body):
    *frames, done, rest = body.decode().split("\n\n")
    assert (done, rest) == ("data: [DONE]", "")
    events = []
    for frame in frames:
        name, data = frame.split("\n")
        events.append(json.loads(data.removeprefix("data: ")))
        assert name == f"event: {events[-1]['type']}"
    return assert_well_formed(events)


def assert_well_formed(events):
    assert [event["sequence_number"] for event in events] == list(range(len(events)))
    assert [event["type"] for event in events[:2]] == ["response.created", "response.in_progress"]
    assert [event for event in events if event["type"] in TERMINAL] == events[-1:]
    assert len({event["response"]["id"] for event in events if "response" in event}) == 1

    finished, open_item, streamed = [], None, ""
    for event in events:
        _assert_sdk_reads(event)
        if event["type"] == "response.output_item.added":
            assert open_item is None
            open_item, streamed = event["item"]["id"], ""
        if "output_index" in event:
            assert (event.get("item_id") or event["item"]["id"], event["output_index"]) == (open_item, len(finished))
        streamed += event.get("delta", "")
        if event["type"] == "response.output_item.done":
            assert text_of(event["item"]) == streamed
            finished.append(event["item"])
            open_item = None
    response = events[-1]["response"]
    assert open_item is None or response["status"] == "failed"
    assert response["output"][: len(finished)] == finished
    assert len(response["output"]) == len(finished) + (open_item is not None)
    return events


def text_of(item):
    parts = item.get("summary") or item.get("content") or []
    whole = item.get("input") or (item["arguments"] if item["type"] == "function_call" else "")
    return whole or "".join(part["text"] for part in parts)


def outline(response):
    return [(item["type"], text_of(item)) for item in response["output"]]


def _assert_sdk_reads(event):
    error = event.get("response", {}).get("error")
    if error and error["code"] in CODES_BEYOND_THE_SDK:
        event = event | {"response": event["response"] | {"error": error | {"code": "server_error"}}}
    _EVENT_TYPES[event["type"]].validate_python(event)
