"""How the images, schemas, tools, efforts and other parameters of a request are encoded for each API."""

import json

import pytest
from pydantic import ValidationError

from tests.apis.hosts import (
    DEEPSEEK,
    DEEPSEEK_ON_MESSAGES,
    DEEPSEEK_ON_RESPONSES,
    FLASH,
    GPT,
    HAIKU,
    OLD_FLASH,
    OPUS,
    SHELL,
    SIGNING,
    SOL,
    SWITCHED,
    history_of,
    on,
)
from tests.apis.vendor_types import validate_anthropic, validate_gemini
from tests.support.events import outline
from tests.support.items import IMAGE, PATCH_TOOL, PNG, call, function, namespace, out, user
from tests.support.simulator import Call, Reply

PIXEL = PNG.partition(",")[2]
EFFORTS = ("none", "minimal", "low", "medium", "high", "xhigh", "max")


def closed_object(**properties):
    return {"type": "object", "properties": properties, "required": list(properties), "additionalProperties": False}


def schema_format(schema, strict=True):
    return {"format": {"type": "json_schema", "name": "answer", "schema": schema, "strict": strict}}


def native_schema(body):
    """The output schema in an upstream body of any API."""
    anthropic, openai = (body.get(name, {}).get("format", {}).get("schema") for name in ("output_config", "text"))
    return anthropic or openai or body.get("generationConfig", {}).get("responseJsonSchema")


@pytest.mark.parametrize("block", [{"type": "text"}, {"type": "text", "text": "Hi.", "signature": "a"}])
def test_the_vendors_types_do_refuse_a_wrong_body(block):
    body = {"model": "m", "max_tokens": 9, "stream": True, "messages": [{"role": "user", "content": [block]}]}
    with pytest.raises(ValidationError):
        validate_anthropic(body)
    with pytest.raises(ValidationError):
        validate_gemini({"contents": [{"role": "user", "parts": [block]}]})


@on(SIGNING)
def test_images_reach_the_model_from_a_message_and_from_a_result(apis, host, model):
    history = [user("Look.", IMAGE), call("a"), call("b"), out("a", [IMAGE]), out("b")]
    assert apis.post(model=model.name, input=history, tools=[SHELL]).status_code == 200
    with_image = [entry for entry in history_of(host.requests[0]) if PIXEL in json.dumps(entry)]
    is_result = any(kind in json.dumps(with_image[-1]) for kind in ("tool_result", "functionResponse", "call_output"))
    assert len(with_image) == 2
    assert is_result == (model is not OLD_FLASH)


@on(SIGNING)
@pytest.mark.parametrize("url", ["data:image/bmp;base64,Qk0=", "data:image/gif;base64,R0lG", "data:image/png,raw%00"])
def test_an_image_that_the_api_does_not_accept_does_not_kill_the_thread(apis, model, url):
    assert apis.post(model=model.name, input=[user("Look.", IMAGE | {"image_url": url})]).status_code == 200


@on(SIGNING)
def test_a_plain_schema_is_left_to_the_provider(apis, host, model):
    schema = closed_object(city={"type": "string"})
    host.script(Reply('{"city": "Oslo"}'))
    assert ("message", '{"city": "Oslo"}') in outline(apis.post(model=model.name, text=schema_format(schema)).json())
    assert native_schema(host.requests[0]) == schema


BEYOND_SOME_API = {
    "a bound": (closed_object(n={"type": "integer", "exclusiveMinimum": 5}), {"n": 1}, {"n": 6}),
    "a constant": (closed_object(n={"const": 6}), {"n": 1}, {"n": 6}),
    "an open object": ({"type": "object", "required": ["n"]}, {}, {"n": 6}),
    "a described reference": (
        closed_object(n={"$ref": "#/$defs/n", "description": "A count."}) | {"$defs": {"n": {"type": "integer"}}},
        {"n": "six"},
        {"n": 6},
    ),
}


@on([OPUS, HAIKU, FLASH, OLD_FLASH])
@pytest.mark.parametrize("case", BEYOND_SOME_API)
@pytest.mark.parametrize("tools", [[], [SHELL]], ids=["alone", "beside tools"])
def test_a_schema_beyond_the_subset_still_holds(apis, host, model, case, tools):
    schema, wrong, right = BEYOND_SOME_API[case]
    host.script(Reply(json.dumps(wrong)), Reply(json.dumps(right)))
    response = apis.post(model=model.name, text=schema_format(schema), tools=tools).json()
    assert [json.loads(text) for kind, text in outline(response) if kind == "message"] == [right]


@on(SIGNING)
def test_json_mode_works_though_the_prompt_does_not_name_it(apis, host, model):
    host.script(Reply('{"a": 1}'))
    response = apis.post(model=model.name, text={"format": {"type": "json_object"}}).json()
    assert ("message", '{"a": 1}') in outline(response)


@on([OPUS, FLASH])
def test_awkward_tools_are_declared_in_a_form_that_the_api_accepts(apis, host, model):
    tools = [
        function(
            "either", parameters={"anyOf": [closed_object(a={"const": "x"}), closed_object(b={"type": "string"})]}
        ),
        function("bare", parameters=None),
        function("3d.render"),
        function("bounded", parameters=closed_object(n={"type": "integer", "minimum": 1}), strict=True),
        namespace("a_long_name" * 6, function("read")),
        PATCH_TOOL,
    ]

    def call_the_third(body):
        declared = body["tools"][0].get("functionDeclarations") or body["tools"]
        return Reply(calls=[Call(declared[2]["name"], {})])

    host.script(call_the_third)
    response = apis.post(model=model.name, tools=tools).json()
    assert [(item["name"], item["arguments"]) for item in response["output"] if "name" in item] == [("3d.render", "{}")]
    assert (b'"const"' in host.raw_requests[0]) == (model is OPUS)


FORCED = [
    (HAIKU, "none", "tool_choice", {"type": "tool", "name": "shell"}),
    (HAIKU, "high", "tool_choice", None),
    (OPUS, "high", "tool_choice", None),
    (FLASH, "high", "toolConfig", {"functionCallingConfig": {"mode": "ANY", "allowedFunctionNames": ["shell"]}}),
    (SOL, "high", "tool_choice", {"type": "function", "name": "shell"}),
]


@pytest.mark.parametrize(("model", "effort", "field", "sent"), FORCED)
def test_a_tool_is_forced_by_the_provider_where_it_can_and_else_by_a_check(apis, host, model, effort, field, sent):
    replies = [Reply(reasoning="Fine.", calls=[Call("shell", {})])]
    if not sent:  # the provider does not force the call, so the model may first answer without one
        replies.insert(0, Reply("No need.", "Hm."))
    host.script(*replies)
    fields = {"tool_choice": {"type": "function", "name": "shell"}, "reasoning": {"effort": effort}}
    response = apis.post(model=model.name, tools=[function("other"), SHELL], **fields).json()
    assert [item["type"] for item in response["output"] if item["type"] != "reasoning"] == ["function_call"]
    assert host.requests[0].get(field) == sent


def reasoning_depth(body):
    """The effort in an upstream body of any API, or else its budget for thinking."""
    gemini = body.get("generationConfig", {}).get("thinkingConfig", {})
    effort = (body.get("output_config") or body.get("reasoning") or {}).get("effort") or gemini.get("thinkingLevel")
    if effort:
        return effort.lower()
    return body.get("thinking", {}).get("budget_tokens") or gemini.get("thinkingBudget", 0)


DEPTHS = {
    OPUS: ["low", "low", "low", "medium", "high", "xhigh", "max"],
    HAIKU: [0, 1024, 2048, 8192, 16384, 16384, 16384],
    FLASH: ["low", "low", "low", "medium", "high", "high", "high"],
    OLD_FLASH: [0, 2048, 2048, 8192, 24576, 24576, 24576],
    SOL: ["low", "low", "low", "medium", "high", "xhigh", "max"],
    GPT: ["none", "low", "low", "medium", "high", "xhigh", "xhigh"],
}


@on(DEPTHS)
def test_each_effort_becomes_the_nearest_that_the_model_has(apis, host, model):
    for effort in EFFORTS:
        apis.post(model=model.name, reasoning={"effort": effort}, temperature=1.5, top_p=0.9)
    assert [reasoning_depth(body) for body in host.requests] == DEPTHS[model]


@on([*SIGNING, *SWITCHED])
@pytest.mark.parametrize("limit", [1, 1024, 1500, 10_000_000])
def test_any_output_limit_fits_beside_thinking(apis, model, limit):
    assert apis.post(model=model.name, max_output_tokens=limit, reasoning={"effort": "high"}).status_code == 200


@on([*SIGNING, *SWITCHED])
def test_the_usual_small_parameters_are_accepted(apis, model):
    small = {"user": "u" * 300, "prompt_cache_key": "k" * 99, "metadata": {"a": "b"}, "temperature": 0.2}
    assert apis.post(model=model.name, parallel_tool_calls=False, tool_choice="none", **small).status_code == 200


def test_anthropic_gets_a_cache_mark_after_the_tools_the_system_prompt_and_the_history(apis):
    apis.post(model=OPUS.name, tools=[function("other"), SHELL], instructions="Be brief.", input=[user("A.", "B.")])
    [body] = apis.vendors["anthropic"].requests
    lists = body["tools"], body["system"], body["messages"][0]["content"][-1:]
    assert [["cache_control" in block for block in blocks] for blocks in lists] == [[False, True], [True], [True]]


def test_one_line_switches_a_model_to_another_api_and_leaves_its_sibling_on_chat(apis):
    for model in (DEEPSEEK, DEEPSEEK_ON_RESPONSES, DEEPSEEK_ON_MESSAGES):
        apis.deepseek.script(Reply("Hi.", "Greet."))
        assert outline(apis.post(model=model.name).json()) == [("reasoning", "Greet."), ("message", "Hi.")]
    assert apis.deepseek.paths == ["/chat/completions", "/responses", "/anthropic/v1/messages"]
