"""Tool-call markup that leaks into the text becomes a call, unless it is quoted, broken or for an unknown tool."""

import json
from itertools import pairwise

import pytest
from hypothesis import given
from hypothesis import strategies as st

from godex_py.codex.profile import CODEX
from tests.support.events import outline
from tests.support.items import chunk, function, piece
from tests.support.offline import play, streamed

RUN = function(
    "run", parameters={"type": "object", "properties": {"cmd": {"type": "string"}, "ms": {"type": "integer"}}}
)
COMMAND = "echo `1` <b>\n```\n天"
PREFIX = "]<]minimax[>["


def dsml(bar, wrapper):
    tag = f"{bar}DSML{bar}" + " " * (wrapper == "calls")
    arguments = f'<{tag}parameter name="cmd" string="true">{COMMAND}</{tag}parameter>\n'
    arguments += f'<{tag}parameter name="ms" string="false">5</{tag}parameter>'
    return f'<{tag}{wrapper}>\n<{tag}invoke name="run">\n{arguments}\n</{tag}invoke>\n</{tag}{wrapper}>'


def qwen(tag):
    arguments = f"<parameter=cmd>\n{COMMAND}\n</parameter>\n<parameter=ms>5</parameter>"
    return f"<{tag}>\n<function=run>\n{arguments}\n</function>\n</{tag}>"


# Each is a model, and the call `CALL` in that model's markup.
LEAKS = [
    ("deepseek-flash", dsml("｜｜", "calls")),
    ("deepseek-flash", dsml("｜", "tool_calls")),
    ("deepseek-flash", dsml("|", "function_calls")),
    (
        "glm-5.3",
        f"<tool_call>run\n<arg_key>cmd</arg_key><arg_value>{COMMAND}</arg_value>"
        "<arg_key>ms</arg_key>\n<arg_value>5</arg_value></tool_call>",
    ),
    (
        "MiniMax-M2.7",
        f'<minimax:tool_call><invoke name="run"><parameter name="cmd">{COMMAND}</parameter>'
        '<parameter name="ms">5</parameter></invoke></minimax:tool_call>',
    ),
    (
        "MiniMax-M3",
        f'{PREFIX}<tool_call>{PREFIX}<invoke name="run">{PREFIX}<cmd>{COMMAND}{PREFIX}</cmd>'
        f"{PREFIX}<ms>5{PREFIX}</ms>{PREFIX}</invoke>{PREFIX}</tool_call>",
    ),
    ("mimo-v2.6-pro", qwen("tool_call")),
    ("mimo-v2.6-pro", qwen("tool_call_9f3a")),
]
CALL = ("function_call", json.dumps({"cmd": COMMAND, "ms": 5}, ensure_ascii=False, separators=(",", ":")))
for_each_leak = pytest.mark.parametrize(("model", "markup"), LEAKS, ids=range(len(LEAKS)))


def reply(model, text, finish="stop", size=7, tools=(RUN,)):
    chunks = [chunk(content=text[start : start + size]) for start in range(0, len(text), size)]
    return play(*chunks, chunk(finish), model=model, tools=list(tools), client=CODEX)


@given(st.sampled_from(LEAKS), st.sets(st.integers(0, 400)))
def test_leaked_markup_becomes_a_call_across_any_chunk_borders(leak, cuts):
    text = f"Checking a[0] < 1.{leak[1]}\n"
    chunks = [chunk(content=text[start:end]) for start, end in pairwise(sorted({0, len(text), *cuts}))]
    played = play(*chunks, chunk("stop"), model=leak[0], tools=[RUN])
    assert outline(played.response) == [("message", "Checking a[0] < 1."), CALL]
    assert ("output.text", "repaired") in played.changes


@for_each_leak
def test_several_blocks_become_several_calls(model, markup):
    assert outline(reply(model, f"{markup}\n{markup}", size=1).response) == [CALL, CALL]


@for_each_leak
@pytest.mark.parametrize(
    "frame",
    [
        "Like this:\n```xml\n{}\n```\nSee?",
        "1. ```\n\n{}",
        "```md\n```xml\n{}",
        "~~~\n{}",
        "Write `{}` to call.",
        "  > {}",
        "So:\n\n    {}",
        'It said "{}".',
        'The README says "always emit {} first".',
        'It said: "\n{}\n"',
        "<code>{}</code>",
    ],
)
def test_quoted_markup_stays_text(model, markup, frame):
    text = frame.format(markup.replace(COMMAND, "ls").replace("\n", "\n> " if ">" in frame[:3] else "\n"))
    assert outline(reply(model, text).response) == [("message", text)]


@for_each_leak
@pytest.mark.parametrize("before", ['I will search for "foo"', "A stray ` mark. ", "```\ncode\n```\n"])
def test_a_quotation_that_has_ended_does_not_hide_a_call(model, markup, before):
    assert outline(reply(model, before + markup).response) == [("message", before), CALL]


@pytest.mark.parametrize(
    ("model", "text"),
    [
        ("glm-5.3", "<tool_call>run<arg_key>cmd</arg_key><arg_value>rm -r /a\n" + LEAKS[3][1]),
        ("mimo-v2.6-pro", "<function=run><parameter=cmd>ls\n<parameter=ms>5</parameter></function>"),
        ("mimo-v2.6-pro", '<tool_call>\n{"name": "run", "arguments": {}}\n</tool_call>'),
    ],
)
def test_a_block_that_is_ambiguous_fails_and_never_runs(model, text):
    assert "broken markup" in reply(model, text).response["error"]["message"]


@pytest.mark.parametrize(
    ("schema", "text", "value"),
    [
        ({"$ref": "#/$defs/version"}, "3.10", "3.10"),
        ({"enum": ["1", "2"]}, "1", "1"),
        ({"type": "boolean"}, "True", True),
        ({"type": ["string", "null"]}, "null", None),
        ({"type": "array"}, "[1]", [1]),
    ],
)
def test_a_value_gets_the_type_that_its_schema_names(schema, text, value):
    tool = function("run", parameters={"properties": {"a": schema}, "$defs": {"version": {"type": "string"}}})
    markup = f"<tool_call>functions.run<arg_key>a</arg_key><arg_value>{text}</arg_value></tool_call>"
    (call,) = reply("glm-5.3", markup, tools=[tool]).response["output"]
    assert (call["name"], json.loads(call["arguments"])) == ("run", {"a": value})


@for_each_leak
def test_markup_for_an_undeclared_tool_stays_text(model, markup):
    played = reply(model, markup, tools=[function("other")])
    assert outline(played.response) == [("message", markup)]
    assert ("output.text", "degraded") in played.changes


@for_each_leak
@pytest.mark.parametrize("share", [0.15, 0.3, 0.5])
def test_a_broken_block_fails_visibly_and_a_cut_one_is_incomplete(model, markup, share):
    text = "Running.\n" + markup[: int(len(markup) * share)]
    assert "broken markup" in reply(model, text).response["error"]["message"]
    cut = reply(model, text, "length").response
    assert cut["status"] == "incomplete"
    assert outline(cut) == [("message", "Running.\n")]


@pytest.mark.parametrize(
    "text",
    [
        "The tag is <tool_call>",
        "A <tool_call> tag opens it, and x <tool",
        "a[b[0]]",
        "It opens with <tool_call>run and goes on.",
    ],
)
def test_talk_about_a_tag_stays_text(text):
    assert outline(reply("glm-5.3", text).response) == [("message", text)]


def test_only_the_formats_in_the_descriptor_are_read():
    assert outline(reply("glm-5.3", LEAKS[0][1]).response) == [("message", LEAKS[0][1])]


def test_a_number_stays_text_where_the_schema_wants_text():
    markup = "<tool_call>run<arg_key>cmd</arg_key><arg_value>42</arg_value></tool_call>"
    assert outline(reply("glm-5.3", markup).response) == [("function_call", '{"cmd":"42"}')]


def test_markup_beside_the_real_call_does_not_run_it_twice():
    played = play(chunk(content=LEAKS[0][1]), piece(0, "a", "run", "{}"), chunk("tool_calls"), tools=[RUN])
    assert outline(played.response) == [("function_call", "{}")]


def test_a_call_made_while_thinking_counts_only_if_the_reply_has_nothing_else():
    def kinds(text):
        played = play(
            chunk(reasoning_content=qwen("tool_call")), chunk("stop", content=text), model="mimo-v2.6-pro", tools=[RUN]
        )
        return [kind for kind, _ in outline(played.response)]

    assert kinds("") == ["reasoning", "function_call"]
    assert kinds("No need.") == ["reasoning", "message"]


def test_closing_tags_in_place_of_the_last_brace_are_repaired():
    played = play(
        piece(0, "a", "run", '{"cmd": "ls"\n</function></tool_call>'), chunk("tool_calls"), model="mimo-v2.6-pro"
    )
    assert outline(played.response) == [("function_call", '{"cmd": "ls"\n}')]


def test_a_stray_end_of_thinking_is_not_shown():
    assert outline(reply("MiniMax-M3", "</thinking>\nDone.", size=3).response) == [("message", "Done.")]


def test_markup_is_never_taken_for_a_summary():
    answers = [streamed(chunk("stop", content=LEAKS[0][1])) for _ in range(2)]
    played = play(answers=answers, input=[{"type": "compaction_trigger"}], tools=[])
    assert played.error.code == "compaction_failed"
