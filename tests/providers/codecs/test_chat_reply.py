"""Reading Chat Completions streams: vendors' samples, cut anywhere, and the awkward forms of reasoning."""

import json
import re
from itertools import pairwise
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from godex_py.codex.profile import CODEX
from tests.support.events import outline, text_of
from tests.support.items import chunk
from tests.support.offline import play

STREAMS = Path(__file__).parents[3] / "fixtures" / "streams"
RECORDINGS = sorted(path for path in STREAMS.iterdir() if not path.name.endswith(".expected.json"))
MINIMAX, STOP = "minimax/MiniMax-M3", chunk("stop")


def expected_of(path):
    return json.loads(path.with_suffix(".expected.json").read_bytes())


def replay(path, *reads):
    return play(*reads, model=expected_of(path)["model"], client=CODEX)


def token_counts(usage):
    if usage is None:
        return None
    return {
        "input_tokens": usage["input_tokens"],
        "cached_tokens": usage["input_tokens_details"]["cached_tokens"],
        "output_tokens": usage["output_tokens"],
    }


def without_ids_and_times(played):
    return re.sub(r'_at": \d+', "", json.dumps(played.events).replace(played.record.id.removeprefix("req_"), ""))


@pytest.mark.parametrize("path", RECORDINGS, ids=lambda path: path.stem)
def test_each_vendor_stream_gives_what_a_client_should_get(path):
    response = replay(path, path.read_bytes()).response

    def items(kind):
        return [item for item in response["output"] if item["type"] == kind]

    assert expected_of(path) == {
        "model": response["model"],
        "status": response["status"],
        "reasoning": "".join(map(text_of, items("reasoning"))),
        "text": "".join(map(text_of, items("message"))),
        "calls": [{"name": item["name"], "arguments": item["arguments"]} for item in items("function_call")],
        "usage": token_counts(response["usage"]),
    }


@given(st.sampled_from(RECORDINGS), st.sampled_from([b"\n", b"\r\n", b"\r"]), st.lists(st.integers(1, 300), min_size=1))
def test_any_cutting_into_reads_gives_the_same_events(path, line_end, sizes):
    rest, reads = path.read_bytes().replace(b"\n", line_end), []
    while rest:
        size = sizes[len(reads) % len(sizes)]
        reads.append(rest[:size])
        rest = rest[size:]
    assert without_ids_and_times(replay(path, *reads)) == without_ids_and_times(replay(path, path.read_bytes()))


@given(st.sampled_from(RECORDINGS), st.data())
def test_any_truncation_ends_exactly_once_and_runs_no_cut_call(path, data):
    wire = path.read_bytes()
    cut = wire[: data.draw(st.integers(0, len(wire)))]
    response = replay(path, cut).response  # `play` itself checks that every stream ends exactly once
    if not re.search(rb'"finish_reason": ?"', cut):
        assert response["status"] == "failed"
    assert response["status"] == "completed" or "function_call" not in dict(outline(response))


@given(st.lists(st.integers(0, 60), max_size=8))
def test_think_tags_are_found_across_any_chunk_borders(cuts):
    text = "\n<think>\nif a <b: </thin</think>\n\nUse <think> tags</think>."
    borders = sorted({0, len(text), *cuts})
    chunks = [chunk(content=text[start:end]) for start, end in pairwise(borders)]
    assert outline(play(*chunks, STOP, model=MINIMAX).response) == [
        ("reasoning", "if a <b: </thin"),
        ("message", "Use <think> tags</think>."),
    ]


def test_a_think_block_that_never_closes_is_all_reasoning():
    played = play(chunk(content="<think>plan </thi"), chunk("length"), model=MINIMAX)
    assert outline(played.response) == [("reasoning", "plan </thi")]


def test_text_that_only_looks_like_a_tag_stays_text():
    assert outline(play(chunk(content="<th"), STOP, model=MINIMAX).response) == [("message", "<th")]
    assert outline(play(chunk(content="<think>x</think>"), STOP).response) == [("message", "<think>x</think>")]


def test_reasoning_sent_in_a_field_and_in_tags_is_shown_once():
    reads = chunk(reasoning_content="plan", content="<think>plan"), chunk(content="</think>Done"), STOP
    assert outline(play(*reads, model=MINIMAX).response) == [("reasoning", "plan"), ("message", "Done")]


@pytest.mark.parametrize(
    ("chunks", "whole"),
    [
        (["a", "and", " so"], "aand so"),
        (["a", "and"], "aand"),
        (["ha", "ha", "ha"], "hahaha"),
        (["I", "I see", "I see it"], "I see it"),
        (
            ["The user wants a list", "The user wants a list.", "The user wants a list. Go."],
            "The user wants a list. Go.",
        ),
    ],
)
def test_cumulative_reasoning_is_told_from_increments(chunks, whole):
    reads = [chunk(reasoning_details=[{"text": text}]) for text in chunks]
    assert outline(play(*reads, chunk(content="ok"), STOP, model=MINIMAX).response)[0] == ("reasoning", whole)


def test_an_emoji_cut_between_two_chunks_is_joined():
    halves = [b'data: {"choices":[{"delta":{"content":"%b"}}]}\n\n' % half for half in (rb"a\ud83d", rb"\ude42b")]
    assert outline(play(*halves, STOP).response) == [("message", "a🙂b")]


def test_every_legal_framing_is_read():
    wire = (
        b'\xef\xbb\xbfdata:{"choices":[{"delta":\ndata: {"content":"a"}}]}\n\n\n: ping\nevent: x\nid: 1\n'
        + STOP.strip()
    )
    assert outline(play(wire).response) == [("message", "a")]
