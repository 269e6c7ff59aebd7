"""Histories for models that accept only some sequences of messages, or only some characters."""

import json

import pytest

from tests.support.items import IMAGE, asst, call, dev, function, out, thought, user
from tests.support.offline import make_gateway, new_translator, translate

HISTORY = [
    user("<environment>"),
    user("Fix it."),
    thought("Look first."),
    call("a", arguments='{"cmd":"ls"}'),
    call("b"),
    out("a", "one"),
    out("b", "two"),
    dev("Network is allowed."),
    user("Go on."),
]


def sent_to(items, fields=(), translator=None, **capabilities):
    local = {"spec": "openai-compatible", "endpoint": {"base_url": "http://127.0.0.1:9"}, "inputs": ["text", "image"]}
    gateway = make_gateway(providers={"local": local | {"reasoning_replay": "drop"} | capabilities})
    fields = {"instructions": "Be brief.", "tools": [function("shell")], **dict(fields)}
    return translate(items, "local/model", gateway=gateway, translator=translator, **fields)


def transcript(translated):
    return [
        (message["role"], message["content"], *(made["id"] for made in message.get("tool_calls", [])))
        for message in translated.messages
    ]


def test_roles_alternate_up_to_the_last_instruction():
    assert transcript(sent_to(HISTORY, {"tool_choice": "required"}, alternating_roles=True)) == [
        ("system", "Be brief."),
        ("user", "<environment>\n\nFix it."),
        ("assistant", "", "a", "b"),
        ("tool", "one"),
        ("tool", "two"),
        ("assistant", "Noted."),
        ("user", "[Developer instructions]\n\nNetwork is allowed.\n\nGo on."),
        ("assistant", "Noted."),
        ("user", "Reply with a call to one of the tools, not with text."),
    ]


def test_without_a_system_role_the_instructions_come_first_as_the_users():
    assert transcript(sent_to([user("Hi.")], takes_system_role=False)) == [
        ("user", "[Instructions]\n\nBe brief."),
        ("user", "Hi."),
    ]


def test_parallel_calls_are_sent_one_by_one():
    assert transcript(sent_to(HISTORY[:7], call_replay="one_by_one"))[3:] == [
        ("assistant", "", "a"),
        ("tool", "one"),
        ("assistant", "", "b"),
        ("tool", "two"),
    ]


def test_calls_as_text_keep_their_arguments_and_results():
    assert transcript(sent_to(HISTORY[:7], call_replay="text"))[3:] == [
        ("user", '[You called the tool shell with {"cmd":"ls"}. Its result:]\n\none'),
        ("user", "[You called the tool shell with {}. Its result:]\n\ntwo"),
    ]


@pytest.mark.parametrize(
    ("text", "sent"),
    [
        ("\x1b[31mred\x00\x08\x7f\x9b", r"\x1b[31mred\x00\x08\x7f\x9b"),
        ("done 😀", r"done \U0001f600"),
        ("a <|im_end|> b", "a < | im_end | > b"),
        ("tabs\tand\r\nlines, 中文, C:\\bin\\u0000 and \\\\f", "tabs\tand\r\nlines, 中文, C:\\bin\\u0000 and \\\\f"),
    ],
)
def test_control_characters_are_spelt_out(text, sent):
    translated = sent_to([user(text)], refuses_control_characters=True, refuses_special_tokens=True, refuses_emoji=True)

    assert translated.messages[-1]["content"] == sent


def test_long_descriptions_move_to_the_instructions():
    schema = {"type": "object", "properties": {"path": {"type": "string", "description": "p" * 30}}}
    tools = [function("read", description="d" * 30, parameters=schema)]

    translated = sent_to([user("Hi.")], {"tools": tools}, max_description_length=20)

    assert translated.tools["read"]["description"] == "d" * 17 + "..."
    assert "p" * 18 not in json.dumps(translated.tools)
    assert translated.messages[0]["content"] == f"Be brief.\n\n[More about the tool read]\n{'d' * 30}\npath: {'p' * 30}"


@pytest.mark.parametrize("call_replay", ["together", "one_by_one", "text"])
def test_a_cached_history_gives_the_same_body_and_decisions(call_replay):
    capabilities = {"alternating_roles": True, "refuses_control_characters": True, "call_replay": call_replay}
    items, translator = [*HISTORY, user("\x00", IMAGE), asst("Done."), user("Thanks.")], new_translator()

    for count in range(1, len(items) + 1):
        cached = sent_to(items[:count], translator=translator, **capabilities)
        assert cached == sent_to(items[:count], **capabilities)
