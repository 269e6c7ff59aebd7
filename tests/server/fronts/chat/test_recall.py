"""What the gateway recalls for a Chat client that does not send `reasoning_details` back."""

import json
from uuid import uuid4

import pytest

from tests.support.searxng import searxng
from tests.support.served import serving
from tests.support.simulator import Call, Reply

SAVE = Call("save", {}, id="save:0")  # as some hosts number their calls
FOUND = "High tide is at noon."


@pytest.fixture(scope="module")
def searching_server(tmp_path_factory):
    with searxng(FOUND) as (url, _), serving(tmp_path_factory.mktemp("recall"), web_search={"provider": url}) as served:
        yield served


@pytest.fixture
def served(searching_server):
    return searching_server.reset()


def ask(served, messages):
    tools = [{"type": "function", "function": {"name": "save"}}]
    request = {"model": "deepseek-v4-pro", "messages": messages, "tools": tools, "web_search_options": {}}
    return served.http.post("/chat/completions", json=request)


def tool_step(served, messages, *replies):
    """Run one step. Returns the messages, then the model's call as clients rebuild it, and then its result."""
    served.deepseek.script(*replies)
    message = ask(served, messages).json()["choices"][0]["message"]
    rebuilt = {name: message[name] for name in ("role", "content", "reasoning_content", "tool_calls")}
    return [*messages, rebuilt, {"role": "tool", "tool_call_id": message["tool_calls"][0]["id"], "content": "ok"}]


def search_then_save(reasoning):
    """Two upstream replies that the gateway joins into one, which only a layout can restore."""
    return Reply(reasoning=reasoning, calls=[Call("web_search", {"query": "tides"})]), Reply("", "Save it.", [SAVE])


def first_messages(system="Be brief."):
    """The start of a conversation that no other test has."""
    return [{"role": "system", "content": system}, {"role": "user", "content": f"Save the tides for {uuid4()}."}]


def next_prompt(served, messages):
    """The upstream request that these messages lead to, as JSON text."""
    ask(served, messages)
    return json.dumps(served.deepseek.requests[-1])


def test_a_turn_is_recalled_whole_as_a_recorded_decision(served):
    reply = ask(served, tool_step(served, first_messages(), *search_then_save("Look it up.")))
    assert FOUND in json.dumps(served.deepseek.requests[-1])
    decisions = served.traced(reply, "SELECT subject, action FROM decisions WHERE request_id = ?")
    assert ("messages.reasoning_details", "repaired") in decisions


@pytest.mark.parametrize("other", ["another question", "another system prompt", "the very same messages"])
@pytest.mark.parametrize("searcher_is_first", [True, False])
def test_nothing_crosses_to_another_conversation_with_the_same_call_id(served, other, searcher_is_first):
    theirs = first_messages()
    mine = {
        "another question": first_messages(),
        "another system prompt": [first_messages("Be kind.")[0], theirs[1]],
        "the very same messages": theirs,
    }[other]
    if searcher_is_first:
        tool_step(served, theirs, *search_then_save("Their secret."))
    mine = tool_step(served, mine, Reply("", "My own thought.", [SAVE]))
    if not searcher_is_first:
        tool_step(served, theirs, *search_then_save("Their secret."))
    prompt = next_prompt(served, mine)
    assert "My own thought." in prompt
    assert "Their secret." not in prompt
    assert FOUND not in prompt


def test_a_reply_from_another_gateway_to_the_same_messages_is_not_taken_for_ours(served):
    *messages, theirs, result = tool_step(served, first_messages(), *search_then_save("Their secret."))
    call = theirs["tool_calls"][0] | {"function": {"name": "save", "arguments": '{"mine": 1}'}}
    assert FOUND not in next_prompt(served, [*messages, {"role": "assistant", "tool_calls": [call]}, result])
    assert FOUND not in next_prompt(served, [*messages, theirs | {"reasoning_content": "My own thought."}, result])


def test_a_reply_that_was_asked_for_twice_is_told_from_the_first_by_its_reasoning(served):
    messages = first_messages()
    tool_step(served, messages, *search_then_save("First try."))
    *_, second, result = tool_step(served, messages, *search_then_save("Second try."))
    prompt = next_prompt(served, [*messages, second, result])
    assert FOUND in prompt
    assert "First try." not in prompt

    reply = ask(served, [*messages, second | {"reasoning_content": None}, result])
    assert "messages.reasoning_details=dropped" in reply.headers["x-godex-decisions"]


def test_arguments_that_the_client_has_encoded_anew_are_the_same_call(served):
    search, _ = search_then_save("Look it up.")
    *messages, message, result = tool_step(
        served, first_messages(), search, Reply("", "Save.", [Call("save", '{"a":1,"b":2}')])
    )
    message["tool_calls"][0]["function"]["arguments"] = '{"b": 2, "a": 1}'
    assert FOUND in next_prompt(served, [*messages, message, result])


def test_each_step_of_one_conversation_keeps_its_own_reasoning(served):
    messages = tool_step(served, first_messages(), *search_then_save("First look."))
    messages = tool_step(served, messages, *search_then_save("Second look."))
    prompt = next_prompt(served, messages)
    assert prompt.index("First look.") < prompt.index("Second look.")
    assert prompt.count(FOUND) == 2


def test_a_cache_mark_that_has_moved_on_is_no_other_conversation(served):
    system, question = first_messages()
    part = {"type": "text", "text": question["content"], "cache_control": {"type": "ephemeral"}}
    messages = tool_step(served, [system, question | {"content": [part]}], *search_then_save("Look it up."))
    assert FOUND in next_prompt(served, [system, question, *messages[2:]])
