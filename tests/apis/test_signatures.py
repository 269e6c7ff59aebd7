"""A signature returns whole to the model that issued it, by whichever way the history is kept, and to no other."""

import json
from functools import partial
from itertools import permutations

import pytest

from tests.apis.hosts import (
    DEEPSEEK,
    FLASH,
    GPT,
    HAIKU,
    OLD_FLASH,
    ONE_PER_API,
    OPUS,
    SHELL,
    SIGNING,
    SOL,
    SWITCHED,
    THINKING,
    Thread,
    assert_extends,
    gateway_in_front_of,
    issued_to,
    on,
    signatures_in,
)
from tests.support.events import outline
from tests.support.items import asst, call, dev, out, thought, user
from tests.support.searxng import searxng
from tests.support.served import Socket
from tests.support.simulator import Call, Reply, Thought

CALLING = Reply("Looking.", "First this.\n\nThen that.", [Call("shell", {"cmd": "ls"}), Call("shell", {"cmd": "pwd"})])
ANSWERING = Reply("At home.", "So.")


def results_of(response):
    """A result item for each call in the response."""
    return [out(item["call_id"]) for item in response["output"] if item["type"] == "function_call"]


@pytest.mark.parametrize(
    ("first", "second"),
    [*permutations([DEEPSEEK, *ONE_PER_API], 2), (OPUS, HAIKU), (OLD_FLASH, FLASH), (FLASH, OLD_FLASH), (SOL, GPT)],
    ids=lambda model: model.id,
)
def test_another_model_can_take_over_in_the_middle_of_a_tool_loop(apis, thread, first, second):
    for model in (first, second, first, second):
        host = apis.vendors[model.vendor]
        own_signatures = issued_to(model, host)
        host.script(CALLING)
        new_items = thread.results() or [user("Where am I?")]
        assert thread.send(model, *new_items)["status"] == "completed"
        assert signatures_in(host.requests[-1], apis.vendors.values()) == own_signatures
        assert host.dropped == []
        assert b"godex-py:" not in host.raw_requests[-1]


@on([*SIGNING, *SWITCHED])
def test_a_stored_chain_keeps_its_signatures_and_its_prefix(apis, host, model):
    host.script(CALLING, ANSWERING)
    fields = {"model": model.name, "tools": [SHELL], "instructions": "Be brief.", "reasoning": {"effort": "high"}}
    calling = apis.post(input="Where am I?", **fields).json()
    answer = apis.post(input=results_of(calling), previous_response_id=calling["id"], **fields).json()
    apis.post(input="Sure?", previous_response_id=answer["id"], **fields)
    first, second, third = host.requests
    assert_extends(second, first)
    assert_extends(third, second)
    assert signatures_in(third, [host]) == issued_to(model, host)[:2]
    assert host.dropped == []


@on(ONE_PER_API)
def test_a_websocket_keeps_its_signatures(apis, host, model):
    host.script(CALLING, ANSWERING)
    socket, fields = Socket(apis), {"model": model.name, "tools": [SHELL], **THINKING}
    with socket.link:
        calling = socket.ask(**fields)
        answer = socket.ask(input=results_of(calling), previous_response_id=calling["id"], **fields)
    assert ("message", "At home.") in outline(answer)
    assert signatures_in(host.requests[-1], [host]) == issued_to(model, host)[:1]


@on(ONE_PER_API)
def test_a_corrective_retry_leaves_a_thread_that_can_go_on(thread, host, model):
    # No simulated model can be held to this pattern, so the gateway has to check the reply itself.
    schema = {"type": "object", "properties": {"n": {"type": "integer", "multipleOf": 7}}, "required": ["n"]}
    host.script(Reply('{"n": 8}', "Guess."), Reply('{"n": 14}', "Count."), CALLING, ANSWERING)
    checked = thread.send(
        model, user("A number."), text={"format": {"type": "json_schema", "name": "n", "schema": schema}}
    )
    assert [text for kind, text in outline(checked) if kind == "message"] == ['{"n": 14}']
    thread.send(model, user("Where am I?"))
    assert thread.send(model, *thread.results())["status"] == "completed"
    refused, corrected, later, _ = issued_to(model, host)
    sent = signatures_in(host.requests[-1], [host])
    assert refused not in sent
    assert later in sent
    assert set(host.dropped) <= {corrected}


def test_thinking_that_the_provider_dropped_is_a_recorded_decision(apis, thread):
    apis.vendors["anthropic"].script(ANSWERING)
    thread.send(OPUS, user("Where am I?"))
    reply = apis.post(model=OPUS.name, input=[*thread.items, user("Sure?")], instructions="New rules.")
    dropped = "SELECT subject FROM decisions WHERE request_id = ? AND action = 'dropped'"
    assert len(apis.vendors["anthropic"].dropped) == 1
    assert apis.traced(reply, dropped) == [("input.reasoning",)]


@on(ONE_PER_API)
def test_a_thread_outlives_signatures_that_the_provider_no_longer_accepts(thread, host, model):
    host.script(CALLING)
    thread.send(model, user("Where am I?"))
    host.reset()  # as after a change of key or organisation
    host.script(ANSWERING)
    assert ("message", "At home.") in outline(thread.send(model, *thread.results()))
    assert len(host.refused) == 1
    host.refused.clear()


@on([OPUS, FLASH])
def test_an_edited_answer_or_reasoning_does_not_kill_the_thread(thread, host, model):
    host.script(ANSWERING)
    thread.send(model, user("Where am I?"))
    thread.items = json.loads(json.dumps(thread.items).replace("At home.", "Out.").replace('"So."', '"Hm."'))
    assert thread.send(model, user("Sure?"))["status"] == "completed"


@on(SIGNING)
def test_a_reply_cut_short_can_be_continued(thread, host, model):
    finish = {"anthropic": "max_tokens", "google": "MAX_TOKENS", "openai": "max_output_tokens"}[model.vendor]
    host.script(
        Reply(reasoning="On and on", finish=finish),
        Reply(blocks=[Thought("So."), "Well,", Thought("On and on")], finish=finish),
        Reply("Starting.", "So.", [Call("shell", {"cmd": "rm"})], finish=finish),
    )
    for _ in range(3):
        cut = thread.send(model, user("Go on."))
        assert cut["incomplete_details"] == {"reason": "max_output_tokens"}
        assert thread.results() == []
    assert thread.send(model, user("Go on."))["status"] == "completed"


BROKEN_HISTORIES = {
    "odd call ids": [call("a.b"), call("a:b"), out("a:b"), out("a.b"), call("x" * 99), out("x" * 99)],
    "a reused call id": [call("a"), out("a"), call("a"), out("a")],
    "a call without a result": [call("a"), call("b"), out("b"), user("Stop.")],
    "a result without a call": [out("a"), asst("Hm."), out("b")],
    "a message before the result": [call("a"), dev("Hurry."), out("a", " ")],
    "two turns of the model": [asst("One."), thought("Well."), asst("Two."), call("a"), out("a", "")],
    "arguments that are no object": [call("a", arguments="[1"), call("b", arguments="[]"), out("a"), out("b")],
    "an odd tool name": [call("a", name="1 files.read"), out("a")],
    "blank text": [asst(" "), user("\n", "Go."), asst("\ud83d"), user("")],
    "reasoning with nothing after it": [thought("Well.") | {"id": "rs_1"}, user("Stop.")],
    "ids of another kind": [asst("Hm.") | {"id": "item_1"}, call("a", id="ctc_1"), out("a")],
    "one id twice": [asst("Hm.") | {"id": "msg_1"}, user("And?"), asst("Hm.") | {"id": "msg_1"}, user("And?")],
    "the model has the last word": [asst("It is")],
}


@on([*SIGNING, *SWITCHED])
@pytest.mark.parametrize("history", BROKEN_HISTORIES)
def test_any_history_is_repaired_into_one_that_the_api_accepts(apis, model, history):
    request = {"model": model.name, "input": [user("Go."), *BROKEN_HISTORIES[history]], "tools": [SHELL], **THINKING}
    assert apis.http.post(
        "/responses", content=json.dumps(request), headers={"content-type": "application/json"}
    ).is_success


@on(SIGNING)
def test_a_compacted_thread_goes_on_with_its_summary(apis, thread, host, model):
    host.script(CALLING, Reply("SUMMARY", "Sum up."), ANSWERING)
    thread.send(model, user("Where am I?"))
    [compaction] = thread.send(model, *thread.results(), {"type": "compaction_trigger"})["output"]
    assert_extends(host.requests[1], host.requests[0])
    assert signatures_in(host.requests[1], [host]) == issued_to(model, host)[:1]
    for target in (model, DEEPSEEK):
        apis.post(model=target.name, input=[user("Where am I?"), compaction, user("Go on.")])
        assert b"SUMMARY" in apis.vendors[target.vendor].raw_requests[-1]


@on(ONE_PER_API)
def test_codex_can_ask_for_its_own_summary_of_a_signed_tool_loop(thread, host, model):
    host.script(CALLING, Reply("SUMMARY", "Sum up."))
    thread.send(model, user("Where am I?"))
    kind = {"x-codex-turn-metadata": json.dumps({"request_kind": "compaction"})}
    summary = thread.send(model, *thread.results(), user("Sum up."), tools=[], client_metadata=kind)
    assert ("message", "SUMMARY") in outline(summary)


def test_the_gateways_own_web_search_keeps_the_signatures_of_each_round(apis, tmp_path):
    searching = Reply("Searching.", "Look it up.", [Call("web_search", {"query": "otters"})])
    with (
        searxng("Otters hold hands.") as (address, _),
        gateway_in_front_of(apis.vendors, tmp_path, web_search={"provider": address}) as served,
    ):
        for model in (OPUS, FLASH):
            host, thread = apis.vendors[model.vendor], Thread(served, tools=[{"type": "web_search"}])
            host.script(searching, searching, ANSWERING)
            thread.send(model, user("What do otters do?"))
            thread.send(model, user("Thanks."))
            assert_extends(host.requests[-1], host.requests[-2])
            assert signatures_in(host.requests[-1], [host]) == issued_to(model, host)[:3]
            assert host.dropped == []


@on(ONE_PER_API)
def test_new_signatures_return_after_old_ones_were_refused(thread, host, model):
    calling = Reply(reasoning="So.", calls=[Call("shell", {})])
    host.script(calling)
    thread.send(model, user("Go."))
    host.reset()
    host.script(calling)
    thread.send(model, *thread.results())
    host.refused.clear()
    thread.send(model, *thread.results())
    assert signatures_in(host.requests[-1], [host]) == issued_to(model, host)[:1]


@on([OPUS, HAIKU])
def test_text_between_calls_comes_back_in_its_place(thread, host, model):
    shell = Call("shell", {})
    host.script(Reply(blocks=[Thought("So."), "One.", shell, "Two.", Thought("And."), shell]))
    thread.send(model, user("Go."))
    thread.send(model, *thread.results())
    kinds = [block["type"] for block in host.requests[-1]["messages"][1]["content"]]
    assert kinds == ["thinking", "text", "tool_use", "text", "thinking", "tool_use"]


@on([FLASH])
def test_two_signed_answers_in_a_row_keep_their_own_signatures(thread, host, model):
    host.script(Reply("First answer."), Reply("Second."))
    for items in ([user("Go.")], [], [user("More.")]):
        thread.send(model, *items)
    parts = host.requests[-1]["contents"][1]["parts"]
    assert [part["text"] for part in parts] == ["First answer.", "", "Second.", ""]


@on([OPUS, HAIKU, FLASH, GPT])
def test_a_chat_client_that_keeps_only_content_and_calls_still_returns_the_signatures(apis, host, model):
    host.script(CALLING)
    tools, messages = [{"type": "function", "function": {"name": "shell"}}], [{"role": "user", "content": "Go."}]
    ask = partial(apis.sdk.chat.completions.create, model=model.name, tools=tools, reasoning_effort="high")
    answer = ask(messages=messages).choices[0].message
    messages.append({"role": "assistant", "content": answer.content, "tool_calls": answer.tool_calls})
    results = [{"role": "tool", "tool_call_id": tool_call.id, "content": "ok"} for tool_call in answer.tool_calls]
    ask(messages=messages + results)
    assert signatures_in(host.requests[-1], [host]) == issued_to(model, host)[:1]


@on([GPT])
def test_a_native_history_that_lost_its_reasoning_goes_on_without_ids(thread, host, model):
    host.script(CALLING)
    thread.send(model, user("Go."))
    thread.items = [item for item in thread.items if item["type"] != "reasoning"]
    assert thread.send(model, *thread.results())["status"] == "completed"
    assert len(host.refused) == 1
    host.refused.clear()


@on([GPT])
def test_loose_items_and_another_bridges_reasoning_are_repaired_for_a_native_model_too(thread, model):
    foreign = {"type": "reasoning", "content": [{"type": "reasoning_text", "text": "Hm."}], "encrypted_content": "x"}
    loose = [{"role": "assistant", "content": [{"type": "input_text", "text": "So."}]}, call("a", arguments=None)]
    assert thread.send(model, user("Go."), foreign, *loose, out("a", None))["status"] == "completed"
