"""Programs on the `openai` package's chat client, against each vendor."""

import json

import openai
import pytest
from openai.types.chat import ChatCompletion, ChatCompletionChunk
from pydantic import BaseModel

from tests.support.items import PNG
from tests.support.simulator import MODELS, VENDORS, VISION_MODEL, Call, Reply

HI = [{"role": "user", "content": "hi"}]
LOOKUP = {"name": "lookup", "parameters": {"type": "object", "properties": {"city": {"type": "string"}}}}
TOOLS = [{"type": "function", "function": LOOKUP}, {"type": "function", "function": {"name": "clock"}}]
OSLO = '{"city": "Oslo", "celsius": 3}'


class Weather(BaseModel):
    city: str
    celsius: int


class Lookup(BaseModel):
    city: str


@pytest.fixture(params=VENDORS)
def vendor(served, request):
    yield served.vendors[request.param]
    assert served.vendors[request.param].refused == []


@pytest.fixture
def model(vendor):
    return f"{vendor.vendor}/{MODELS[vendor.vendor][0]}"


@pytest.fixture(params=["plain", "streamed"])
def ask(served, model, request):
    def choice(messages=HI, **fields):
        fields = {"model": model, "messages": messages} | fields
        if request.param == "streamed":
            with served.sdk.chat.completions.stream(**fields) as stream:
                return stream.get_final_completion().choices[0]
        create = (
            served.sdk.chat.completions.parse if "response_format" in fields else served.sdk.chat.completions.create
        )
        return create(**fields).choices[0]

    return choice


def test_both_forms_fit_the_sdks_types_and_agree(served, vendor, model):
    vendor.script(*[Reply('Héllo "世界"\n', "Think.", [Call("lookup", {"city": "Oslo"}, "call_1")])] * 2)
    request = {"model": model, "messages": HI, "tools": TOOLS}
    whole = ChatCompletion.model_validate(served.http.post("/chat/completions", json=request).json(), strict=True)
    request |= {"stream": True, "stream_options": {"include_usage": True}}
    *frames, done, _ = served.http.post("/chat/completions", json=request).text.split("\n\n")
    *chunks, last = [ChatCompletionChunk.model_validate_json(f.removeprefix("data: "), strict=True) for f in frames]
    deltas, message = [chunk.choices[0].delta for chunk in chunks], whole.choices[0].message

    assert (deltas[0].role, done, whole.model, last.model) == ("assistant", "data: [DONE]", model, model)
    assert "".join(delta.content or "" for delta in deltas) == message.content == 'Héllo "世界"\n'
    assert "".join(getattr(d, "reasoning_content", "") for d in deltas) == message.reasoning_content == "Think."
    assert [call.to_dict() for delta in deltas for call in delta.tool_calls or ()] == [
        {"index": 0, **message.tool_calls[0].to_dict()}
    ]
    assert [chunk.choices[0].finish_reason for chunk in chunks] == [None] * (len(chunks) - 1) + ["tool_calls"]
    assert (last.choices, last.usage) == ([], whole.usage)
    assert whole.usage.total_tokens == whole.usage.prompt_tokens + whole.usage.completion_tokens > 0


def test_a_tool_loop_returns_reasoning_and_extends_the_prefix(vendor, ask):
    calls = [Call("lookup", {"city": "Oslo"}), Call("clock", {})]
    vendor.script(Reply(reasoning="Plan.", calls=calls), Reply("Cold.", "Sum up."), Reply("Bye."))
    messages = [{"role": "system", "content": "Be brief."}, {"role": "developer", "content": "Be kind."}, *HI]
    first = ask(messages, tools=[{"type": "function", "function": t["function"] | {"strict": True}} for t in TOOLS])
    assert (first.finish_reason, first.message.content) == ("tool_calls", None)
    results = [{"role": "tool", "tool_call_id": c.id, "content": c.function.name} for c in first.message.tool_calls]
    messages += [first.message, *results]
    second = ask(messages)
    assert (second.finish_reason, second.message.content) == ("stop", "Cold.")
    ask([*messages, second.message, *HI])

    _, answered, thanked = (request["messages"] for request in vendor.requests)
    assert [message["role"] for message in answered] == ["system", "user", "assistant", "tool", "tool"]
    assert [answered[n]["content"] for n in (0, 3, 4)] == ["Be brief.\n\nBe kind.", "lookup", "clock"]
    assert "Plan." in json.dumps(answered[2])
    assert thanked[:5] == answered


def test_parse_survives_a_remark_beside_a_call_and_a_wrong_answer(vendor, ask):
    vendor.script(Reply("Looking.", "Plan.", [Call("Lookup", {"city": "Oslo"})]), Reply("Cold."), Reply(OSLO))
    settings = {"tools": [openai.pydantic_function_tool(Lookup)], "response_format": Weather}
    first = ask(**settings).message
    assert (first.content, first.tool_calls[0].function.parsed_arguments) == (None, Lookup(city="Oslo"))
    result = {"role": "tool", "tool_call_id": first.tool_calls[0].id, "content": "3 degrees"}
    assert ask([*HI, first, result], **settings).message.parsed == Weather(city="Oslo", celsius=3)
    assert "Looking." in vendor.requests[1]["messages"][1]["content"]


def test_the_legacy_function_form(vendor, ask):
    vendor.script(Reply(reasoning="Plan.", calls=[Call("lookup", {"city": "Oslo"})]))
    first = ask(functions=[LOOKUP], function_call={"name": "lookup"})
    assert (first.finish_reason, first.message.tool_calls) == ("function_call", None)
    assert json.loads(first.message.function_call.arguments) == {"city": "Oslo"}
    ask([*HI, first.message, {"role": "function", "name": "lookup", "content": "3 degrees"}], functions=[LOOKUP])
    _, called, result, *_ = vendor.requests[1]["messages"]
    assert (result["tool_call_id"], result["content"]) == (called["tool_calls"][0]["id"], "3 degrees")


def test_a_custom_tool_among_the_allowed_ones(served, vendor, model):
    grammar = {"type": "grammar", "grammar": {"syntax": "regex", "definition": "SELECT .*"}}
    sql = {"type": "custom", "custom": {"name": "sql"}}
    choice = {"type": "allowed_tools", "allowed_tools": {"mode": "required", "tools": [sql]}}
    settings = {"model": model, "tools": [*TOOLS, {"type": "custom", "custom": {"name": "sql", "format": grammar}}]}
    vendor.script(Reply("No."), Reply(reasoning="Plan.", calls=[Call("sql", {"input": "SELECT 1"}, "call_1")]))
    message = served.sdk.chat.completions.create(messages=HI, tool_choice=choice, **settings).choices[0].message
    assert message.tool_calls[0].custom.to_dict() == {"name": "sql", "input": "SELECT 1"}
    (offered,) = vendor.requests[0]["tools"]
    assert "SELECT .*" in offered["function"]["description"]

    result = {"role": "tool", "tool_call_id": "call_1", "content": [{"type": "text", "text": "1"}]}
    served.sdk.chat.completions.create(messages=[*HI, message, result], **settings)
    _, called, answered = vendor.requests[2]["messages"]
    assert (called["tool_calls"][0]["function"]["arguments"], answered["content"]) == ('{"input":"SELECT 1"}', "1")


def test_an_image_and_a_file_reach_the_model(served, vendor):
    parts = [
        {"type": "text", "text": "Look."},
        {"type": "image_url", "image_url": {"url": PNG}},
        {"type": "file", "file": {"filename": "a.txt", "file_data": "data:text/plain;base64,b3R0ZXI="}},
    ]
    served.sdk.chat.completions.create(model=VISION_MODEL[vendor.vendor], messages=[{"role": "user", "content": parts}])
    assert vendor.requests[0]["messages"][0]["content"] == [*parts[:2], {"type": "text", "text": "[File a.txt]\notter"}]


def test_a_reply_cut_by_the_limit_has_no_call(vendor, ask):
    vendor.script(Reply("Hal", calls=[Call("lookup", '{"ci')], finish="length"))
    try:
        choice = ask(max_tokens=7)
    except openai.LengthFinishReasonError as error:  # the stream helper's way of saying it
        choice = error.completion.choices[0]
    assert (choice.finish_reason, choice.message.content, choice.message.tool_calls) == ("length", "Hal", None)
    assert vendor.requests[0].get("max_tokens", vendor.requests[0].get("max_completion_tokens")) == 7


@pytest.mark.parametrize("stop", ["END", ["never", "END"]])
def test_text_ends_before_a_stop_sequence(vendor, ask, stop):
    vendor.script(Reply("One two END three"))
    choice = ask(stop=stop)
    assert (choice.finish_reason, choice.message.content) == ("stop", "One two ")


def test_an_odd_history_is_repaired(vendor, ask):
    broken = {"function": {"name": "lookup", "arguments": {"city": "Oslo"}}}
    messages = [
        {"role": "tool", "tool_call_id": "gone", "content": {"orphan": 1}},
        {"role": "assistant", "content": None},
        {"role": "assistant", "tool_calls": [broken, None, {"id": 7, "function": {"name": "clock", "arguments": "{"}}]},
        {"role": "function", "name": "clock", "content": "noon"},
        {"role": "critic", "content": [{"type": "input_audio", "input_audio": {}}, "loose", {"type": "image_url"}]},
        *["bare", None, 3, [], {}],
    ]
    assert ask(messages).finish_reason == "stop"
    sent = json.dumps(vendor.requests[0]["messages"])
    assert [word for word in ("orphan", "Oslo", "noon", "critic", "loose", "bare") if word not in sent] == []
