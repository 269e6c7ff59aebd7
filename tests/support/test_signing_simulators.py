"""The vendors' own SDKs read these simulators, and the simulators do refuse what the gateway's tests rely on."""

import json
from copy import deepcopy

import anthropic
import httpx
import openai
import pytest
from anthropic.types.beta import BetaRawMessageStreamEvent
from google import genai
from openai.types.responses import ResponseStreamEvent
from pydantic import TypeAdapter

from tests.support.items import PATCH_TOOL, asst, call, function, namespace, out, user
from tests.support.simulator import Call, Reply, Simulator, Thought
from tests.support.simulator.anthropic_rules import BINDING_BETA

OPUS, HAIKU, FLASH, OLD_FLASH = "claude-opus-5-6", "claude-haiku-4-5", "gemini-3.8-flash", "gemini-2.5-flash"
WORKING = Reply(
    "I will look around.", "First this.\n\nThen that.", [Call("shell", {"cmd": "echo 你好"}), Call("pwd", {})]
)
OBJECT = {"type": "object", "additionalProperties": False}


@pytest.fixture
def claude():
    with Simulator("anthropic") as simulator:
        yield simulator


@pytest.fixture
def gemini():
    with Simulator("google") as simulator:
        yield simulator


@pytest.fixture
def gpt():
    with Simulator("openai") as simulator:
        yield simulator


def ask(simulator, body, beta=""):
    """The answer to a request that is not streamed, or the words of its refusal."""
    body = dict(body)
    path = {"anthropic": "/v1/messages", "openai": "/v1/responses"}.get(simulator.vendor)
    headers = dict.fromkeys(("x-api-key", "x-goog-api-key"), simulator.key) | {"anthropic-beta": beta}
    headers |= {"authorization": f"Bearer {simulator.key}", "anthropic-version": "2023-06-01"}
    path = path or f"/v1beta/models/{body.pop('model')}:generateContent"
    answer = simulator.answer(path, headers, json.dumps(body).encode())
    return json.loads(answer.chunks[0]) if hasattr(answer, "chunks") else answer.body["error"]["message"]


def events_in(simulator, path, headers, body):
    text = httpx.post(simulator.url + path, json=body | {"stream": True}, headers=headers, trust_env=False).text
    return [json.loads(line[6:]) for line in text.splitlines() if line.startswith("data: ")]


# Anthropic

ASKING = {"role": "user", "content": "Where am I?"}
SHELL = {"name": "shell", "input_schema": OBJECT}
USING = {"type": "tool_use", "id": "a", "name": "shell", "input": {}}
RESULT = {"type": "tool_result", "tool_use_id": "a", "content": "/home"}
TEXT = {"type": "text", "text": "Look."}
PICTURE = {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": "AAAA"}}
BUDGET = {"type": "enabled", "budget_tokens": 1024}
DROPPING = {"type": "adaptive", "block_binding": {"prefix_mismatch_behavior": "drop_block"}}


def messages(*turns, model=OPUS, **fields):
    """The turns alternate, starting with the assistant's after a question."""
    said = [{"role": ("assistant", "user")[n % 2], "content": blocks} for n, blocks in enumerate(turns)]
    return {"model": model, "max_tokens": 2000, "messages": [ASKING, *said], "tools": [SHELL]} | fields


def formatted(**schema):
    return messages(output_config={"format": {"type": "json_schema", "schema": OBJECT | schema}})


def results_for(blocks):
    return [RESULT | {"tool_use_id": block["id"]} for block in blocks if block["type"] == "tool_use"]


def test_the_anthropic_sdk_reads_the_stream_and_the_pages(claude):
    blocks = [Thought("First this."), Thought(redacted=True), "Looking.", *WORKING.calls, Thought("And."), "Done."]
    claude.script(Reply(blocks=blocks), Reply(blocks=blocks))
    body = messages(thinking={"type": "adaptive", "display": "summarized"}, cache_control={"type": "ephemeral"})
    with anthropic.Anthropic(base_url=claude.url, api_key=claude.key, max_retries=0) as sdk:
        with sdk.messages.stream(**body) as stream:
            message = stream.get_final_message()
        models = [anthropic.types.ModelInfo.model_validate(model.to_dict()) for model in sdk.models.list()]
    thinking, redacted, text, shell, pwd, later, _ = message.content
    assert [thinking.signature, redacted.data, later.signature] == [signature.token for signature in claude.issued]
    assert (thinking.thinking, text.text, shell.input, pwd.input) == (
        "First this.",
        "Looking.",
        {"cmd": "echo 你好"},
        {},
    )
    assert (message.usage.input_tokens, message.usage.cache_read_input_tokens) == (100, 768)
    assert ([model.id for model in models], len(claude.listings)) == ([OPUS, HAIKU], 2)
    for event in events_in(claude, "/v1/messages", {"x-api-key": claude.key, "anthropic-version": "2023-06-01"}, body):
        if event["type"] != "ping":
            TypeAdapter(BetaRawMessageStreamEvent).validate_python(event)


ANTHROPIC_REFUSALS = [
    ("unknown field store", messages(store=False)),
    ("max_tokens must be", messages(model=HAIKU, max_tokens=64_001)),
    ("prefill", messages([TEXT])),
    ("non-whitespace", messages([TEXT | {"text": " \n"}], [TEXT])),
    ("non-empty content", messages([], [TEXT])),
    ("Unexpected role system", messages(model=HAIKU, messages=[ASKING, ASKING | {"role": "system"}])),
    ("a system message goes between", messages(messages=[ASKING, ASKING | {"role": "system"}, ASKING])),
    ("should match pattern", messages([USING | {"id": "a.b"}], [RESULT | {"tool_use_id": "a.b"}])),
    ("valid dictionary", messages([USING | {"input": "{}"}], [RESULT])),
    ("without `tool_result`", messages([USING], [TEXT, RESULT])),
    ("unexpected `tool_use_id`", messages([TEXT], [RESULT])),
    ("must be unique", messages([USING], [RESULT], [USING], [RESULT])),
    ("must be text", messages([USING], [RESULT | {"is_error": True, "content": [PICTURE]}])),
    ("union at the top", messages(tools=[SHELL | {"input_schema": OBJECT | {"anyOf": []}}])),
    ("Too many strict", messages(tools=[SHELL | {"name": f"t{n}", "strict": True} for n in range(21)])),
    ("['minimum']", formatted(properties={"n": {"minimum": 1}})),
    ("set to false", formatted(properties={"n": {"type": "object"}})),
    ("too many optional", formatted(properties={str(n): {} for n in range(17)})),
    ("forces tool use", messages(model=HAIKU, thinking=BUDGET, tool_choice={"type": "any"})),
    ("thinking.type.enabled", messages(thinking=BUDGET)),
    ("thinking.type.disabled", messages(thinking={"type": "disabled"})),
    ("thinking.type.adaptive", messages(model=HAIKU, thinking={"type": "adaptive"})),
    ("greater than", messages(model=HAIKU, thinking=BUDGET, max_tokens=1024)),
    ("this effort", messages(model=HAIKU, output_config={"effort": "low"})),
    ("unknown field block_binding", messages(thinking=DROPPING)),
    ("`temperature`", messages(temperature=0.5)),
    ("maximum of 4", messages(system=[TEXT | {"cache_control": {"type": "ephemeral"}}] * 5)),
    ("Invalid `signature`", messages([{"type": "thinking", "thinking": "So.", "signature": ""}, TEXT], [TEXT])),
    ("prompt is too long", messages(model=HAIKU, system="a word " * 120_000)),
]


@pytest.mark.parametrize(("words", "body"), ANTHROPIC_REFUSALS, ids=[words for words, _ in ANTHROPIC_REFUSALS])
def test_anthropic_refuses(words, body):
    assert words in ask(Simulator("anthropic"), body)


def test_anthropic_takes_back_only_its_own_thinking_in_place_and_after_the_same_prefix(claude):
    claude.script(WORKING)
    thinking, *rest = blocks = ask(claude, messages())["content"]
    results = results_for(blocks)
    assert thinking["thinking"] == ""
    marked = [SHELL | {"cache_control": {"type": "ephemeral"}}]
    assert ask(claude, messages(blocks, results, tools=marked))["stop_reason"] == "end_turn"
    assert "cannot be modified" in ask(claude, messages([thinking | {"thinking": "So."}, *rest], results))
    assert "cannot be modified" in ask(claude, messages(rest, results))
    assert "Invalid `signature`" in ask(claude, messages(blocks, results, model=HAIKU))
    assert "different conversation" in ask(claude, messages(blocks, results, system="New."))
    answer = ask(claude, messages(blocks, results, system="New.", thinking=DROPPING), BINDING_BETA)
    assert [change["path"] for change in answer["input_transformations"]] == ["messages.1.content.0"]
    assert claude.dropped == [thinking["signature"]]


# Gemini

CALLING = {"functionCall": {"name": "shell", "args": {}}}
SKIPPING = CALLING | {"thoughtSignature": "skip_thought_signature_validator"}
ANSWERING = {"functionResponse": {"name": "shell", "response": {"output": "/home"}}}
WORDS = {"text": "Look."}


def contents(*turns, model=FLASH, declared=None, **config):
    said = [{"role": ("user", "model")[n % 2], "parts": parts} for n, parts in enumerate([[WORDS], *turns])]
    tools = [{"functionDeclarations": [{"name": "shell"} | (declared or {})]}]
    return {"model": model, "contents": said, "tools": tools, "generationConfig": config}


def test_the_gemini_sdk_reads_the_stream_and_the_pages_and_its_chat_is_accepted(gemini):
    gemini.script(WORKING, Reply("At home."))
    options = {"base_url": gemini.url.removesuffix("/v1beta"), "api_version": "v1beta"}
    with genai.Client(api_key=gemini.key, vertexai=False, http_options=options) as sdk:
        config = {"thinking_config": {"include_thoughts": True, "thinking_level": "LOW"}}
        chunks = list(sdk.models.generate_content_stream(model=FLASH, contents="Where am I?", config=config))
        parts = [part for chunk in chunks for part in chunk.parts if part.text != ""]
        calls = [part.function_call for part in parts if part.function_call]
        results = [{"function_response": {"id": call.id, "name": call.name, "response": {}}} for call in calls]
        history = ["Where am I?", {"role": "model", "parts": parts}, {"role": "user", "parts": results}]
        last = sdk.models.generate_content(model=FLASH, contents=history)
        names = [model.name for model in sdk.models.list()]
    assert "".join(part.text for part in parts if part.thought) == WORKING.reasoning
    assert [(call.name, call.args) for call in calls] == [("shell", {"cmd": "echo 你好"}), ("pwd", {})]
    assert [part.function_call for part in parts if part.thought_signature] == calls[:1]
    assert (chunks[-1].candidates[0].finish_reason, chunks[-1].usage_metadata.thoughts_token_count) == ("STOP", 5)
    assert last.text == "At home."
    assert last.parts[-1].text == ""
    assert last.parts[-1].thought_signature
    assert (names[:2], len(gemini.listings)) == ([f"models/{FLASH}", f"models/{OLD_FLASH}"], 3)


WITH_IMAGE = {"functionResponse": ANSWERING["functionResponse"] | {"parts": []}}
GEMINI_REFUSALS = [
    ("missing a thought_signature", contents([CALLING], [ANSWERING])),
    ("Corrupted", contents([CALLING | {"thoughtSignature": "AAAA"}], [ANSWERING])),
    ("must match", contents([SKIPPING, CALLING], [ANSWERING])),
    ("must match", contents([WORDS], [ANSWERING])),
    ("ends with a user", contents([WORDS])),
    ("is empty", contents([{"text": ""}], [WORDS])),
    ("Multimodal", contents([CALLING], [WITH_IMAGE], model=OLD_FLASH)),
    ("Invalid function name", contents(declared={"name": "1st"})),
    ("['const']", contents(declared={"parameters": {"properties": {"a": {"const": 1}}}})),
    ("describe an object", contents(declared={"parametersJsonSchema": {}})),
    ("needs the type", contents(responseJsonSchema=OBJECT)),
    ("siblings", contents(responseMimeType="application/json", responseJsonSchema={"$ref": "#", "title": "A"})),
    ("unknown field thinkingBudget", contents(thinkingConfig={"thinkingBudget": 0})),
    ("unknown field thinkingLevel", contents(model=OLD_FLASH, thinkingConfig={"thinkingLevel": "LOW"})),
    ("from 0 to 24576", contents(model=OLD_FLASH, thinkingConfig={"thinkingBudget": 24_577})),
]


@pytest.mark.parametrize(("words", "body"), GEMINI_REFUSALS, ids=[words for words, _ in GEMINI_REFUSALS])
def test_gemini_refuses(words, body):
    assert words in ask(Simulator("google"), body)


def test_gemini_takes_a_signature_back_only_on_its_own_part_and_model(gemini):
    gemini.script(Reply("Hi."))
    said, last = ask(gemini, contents())["candidates"][0]["content"]["parts"]
    assert "candidates" in ask(gemini, contents([said, last], [WORDS], [SKIPPING], [ANSWERING]))
    assert "candidates" in ask(gemini, contents([CALLING], [ANSWERING], [said], [WORDS]))
    assert "Corrupted" in ask(gemini, contents([last | said], [WORDS]))
    assert "Corrupted" in ask(gemini, contents([said, last], [WORDS], model=OLD_FLASH))


# Responses


def responses(*items, **fields):
    stateless = {"store": False, "include": ["reasoning.encrypted_content"], "reasoning": {"summary": "auto"}}
    return {"model": "gpt-6.2-sol", "input": [user("Where am I?"), *items], **stateless} | fields


def test_the_openai_sdk_reads_the_stream_and_the_list(gpt):
    search = {
        "type": "web_search_call",
        "id": "ws_1",
        "status": "completed",
        "action": {"type": "search", "query": "a"},
    }
    calls = [Call("apply_patch", {"input": "*** Begin Patch"}), Call("read", {}, namespace="files")]
    gpt.script(*[Reply(blocks=[Thought(WORKING.reasoning), search, "Looking.", *calls])] * 2)
    body = responses(tools=[PATCH_TOOL, namespace("files", function("read"))])
    with openai.OpenAI(base_url=gpt.url, api_key=gpt.key, max_retries=0) as sdk:
        with sdk.responses.stream(**body) as stream:
            reasoning, _, message, patch, read = stream.get_final_response().output
        assert [model.id for model in sdk.models.list()] == ["gpt-6.2-sol", "gpt-5.5"]
    assert [part.text for part in reasoning.summary] == ["First this.", "Then that."]
    assert reasoning.encrypted_content == gpt.issued[0].token
    assert (message.phase, patch.input, read.namespace) == ("commentary", "*** Begin Patch", "files")
    for event in events_in(gpt, "/responses", {"authorization": f"Bearer {gpt.key}"}, body):
        TypeAdapter(ResponseStreamEvent).validate_python(event)


RESPONSES_REFUSALS = [
    ("unknown field max_tokens", responses(max_tokens=99)),
    ("begins with 'fc_'", responses(call("a", id="ctc_1"), out("a"))),
    ("at most 64", responses(asst("Hi.") | {"id": "msg_" + "a" * 61})),
    ("No tool output", responses(call("a"))),
    ("No tool call", responses(call("a"), out("a") | {"type": "custom_tool_call_output"})),
    ("not persisted", responses({"type": "reasoning", "id": "rs_1", "summary": []}, asst("Hi."))),
    ("not be verified", responses({"type": "compaction", "encrypted_content": "AAAA"})),
    ("Invalid value: 'input_text'", responses(user("Hi.") | {"role": "assistant"})),
    ("max_output_tokens", responses(max_output_tokens=15)),
    ("prompt_cache_key", responses(prompt_cache_key="a" * 65)),
    ("not an effort", responses(model="gpt-5.5", reasoning={"effort": "max"})),
    ("'temperature'", responses(temperature=0.5)),
    ("to be false", responses(tools=[function("shell", strict=True)])),
]


@pytest.mark.parametrize(("words", "body"), RESPONSES_REFUSALS, ids=[words for words, _ in RESPONSES_REFUSALS])
def test_openai_refuses(words, body):
    assert words in ask(Simulator("openai"), body)


def test_openai_ties_reasoning_to_its_model_its_neighbour_and_its_prefix(gpt):
    gpt.script(Reply(reasoning="So.", calls=[Call("shell", {}, "a")]), Reply("Home.", "Well."))
    reasoning, calling = ask(gpt, responses())["output"]
    thread = [reasoning, calling, out("a"), *ask(gpt, responses(reasoning, calling, out("a")))["output"], user("And?")]
    assert ask(gpt, responses(*thread))["input_transformations"] == []
    assert "not be verified" in ask(gpt, responses(*thread, model="gpt-5.5"))
    assert "not be verified" in ask(Simulator("openai"), responses(*thread))
    assert "required following item" in ask(gpt, responses(reasoning, user("And?")))
    assert "required 'reasoning' item" in ask(gpt, responses(calling, out("a")))
    edited = deepcopy(thread)
    del edited[1]["status"]
    assert [change["id"] for change in ask(gpt, responses(*edited))["input_transformations"]] == [thread[3]["id"]]
