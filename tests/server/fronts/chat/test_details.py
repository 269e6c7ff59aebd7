"""Signed reasoning goes out in a Chat message and comes back as the items that it was."""

import json

import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st

from godex_py.bridge.stream.writer import REASONING, EventWriter
from godex_py.protocol.decisions import Decisions
from godex_py.protocol.item_list import ItemList
from godex_py.protocol.sse import EventParser
from godex_py.server.fronts.chat.chunks import ChunkEncoder
from godex_py.server.fronts.chat.completion import ReplyOptions, build_completion
from godex_py.server.fronts.chat.messages import MessageReader
from godex_py.server.fronts.chat.recall import ReplyMemory
from godex_py.util.cache import BoundedCache, PrefixCache
from tests.support.items import call, thought


def signed(text, signature):
    return (thought(text) if text else {"type": "reasoning", "summary": []}) | {"encrypted_content": signature}


def said(text):
    parts = [{"type": "output_text", "text": text, "annotations": [], "logprobs": []}]
    return {"type": "message", "role": "assistant", "content": parts}


def reply_options():
    return ReplyOptions("chatcmpl-1", Decisions(), ReplyMemory(BoundedCache(0), ""))


def message_of(output):
    response = msgspec.Raw(msgspec.json.encode({"created_at": 0, "model": "m", "output": output}))
    whole = build_completion(response, reply_options())
    return json.loads(msgspec.json.encode(whole))["choices"][0]["message"]


def items_of(*messages, decisions=None):
    raw = [msgspec.Raw(json.dumps(message).encode()) for message in messages]
    reader = MessageReader(PrefixCache(0), reply_options().memory, 128)
    return json.loads(msgspec.json.encode(reader.items(ItemList(raw), Decisions() if decisions is None else decisions)))


def plain(text):
    return {"type": "message", "role": "assistant", "content": text}


TEXTS = st.text(min_size=1, max_size=6)
SIGNED = st.builds(signed, st.text(max_size=6), TEXTS)
SEARCH = {"type": "web_search_call", "action": {"type": "search", "query": "q"}}
ITEMS = SIGNED | st.builds(thought, TEXTS) | st.builds(said, TEXTS) | st.builds(call, TEXTS) | st.just(SEARCH)
OUTPUT = [signed("First.", "s1"), said("One"), signed("", "s2"), said("Two"), call("a"), signed("", "s3"), call("b")]


@given(st.lists(ITEMS, max_size=4), SIGNED, st.lists(ITEMS, max_size=4))
def test_any_order_of_items_is_rebuilt(before, one_signed, after):
    output = [item | {"id": f"item_{n}"} for n, item in enumerate([*before, one_signed, *after])]
    assert items_of(message_of(output)) == output


def test_unsigned_reasoning_needs_no_details():
    message = message_of([thought("Hm."), said("Hi.")])
    assert message == {"role": "assistant", "content": "Hi.", "refusal": None, "reasoning_content": "Hm."}


def test_the_parts_of_a_summary_are_paragraphs_in_both_forms():
    writer = EventWriter("token", 0)
    writer.settings["model"] = "m"
    for text in ("One.", "Two."):
        writer.open_part("rs_1")
        writer.write(REASONING, text)
    writer.close()
    frames = b"".join(ChunkEncoder(reply_options()).encode(writer.drain()))
    deltas = [json.loads(data)["choices"][0]["delta"] for data in EventParser().feed(frames)]
    streamed = "".join(delta.get("reasoning_content", "") for delta in deltas)
    assert streamed == message_of(writer.output)["reasoning_content"] == "One.\n\nTwo."


def test_details_are_enough_without_reasoning_content():
    assert items_of(message_of(OUTPUT) | {"reasoning_content": None}) == OUTPUT


def test_without_details_the_reasoning_is_unsigned():
    message = message_of(OUTPUT) | {"reasoning_details": None}
    assert items_of(message) == [thought("First."), plain("OneTwo"), call("a"), call("b")]


def test_the_clients_edits_stand():
    message = message_of(OUTPUT)
    message |= {"content": "Edited.", "tool_calls": message["tool_calls"][:1]}
    assert items_of(message) == [OUTPUT[0], plain("Edited."), OUTPUT[2], call("a"), OUTPUT[5]]


@pytest.mark.parametrize(
    "unreadable",
    [
        {"type": "reasoning.encrypted", "data": "gAAAA"},
        {"type": "reasoning.encrypted", "data": 'godex-py-chat:1:[{"kind":'},
        {"type": "reasoning.text", "signature": "abc"},
    ],
)
def test_of_other_details_only_the_text_is_kept(unreadable):
    decisions, details = Decisions(), [{"type": "reasoning.text", "text": "Hm."}, unreadable]
    message = {"role": "assistant", "content": "Hi.", "reasoning_details": details}
    assert items_of(message, decisions=decisions) == [thought("Hm."), plain("Hi.")]
    assert [(each.subject, each.action) for each in decisions] == [("messages.reasoning_details", "dropped")]


@pytest.mark.parametrize("no_text", [None, ""])
def test_a_summary_is_read_beside_a_text_that_is_null_or_empty(no_text):
    details = [{"type": "reasoning.summary", "text": no_text, "summary": "Hm."}]
    assert items_of({"role": "assistant", "content": "Hi.", "reasoning_details": details}) == [
        thought("Hm."),
        plain("Hi."),
    ]
