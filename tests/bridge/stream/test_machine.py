"""An upstream reply becomes well-formed events, however it is cut, labelled or ended."""

import httpx
import pytest

from godex_py.codex.profile import CODEX
from tests.support.events import outline
from tests.support.items import chunk, data, piece, usage
from tests.support.offline import play

STOP, CALLS, DONE = chunk("stop"), chunk("tool_calls"), b"data: [DONE]\n\n"


def event_types(played):
    return [event["type"].removeprefix("response.") for event in played.events]


def test_the_whole_lifecycle_of_reasoning_text_and_a_call():
    played = play(chunk(reasoning_content="hm"), chunk(content="Hi"), piece(0, "a", "shell", "{}"), CALLS, DONE)
    assert event_types(played) == [
        *("created", "in_progress"),
        *("output_item.added", "reasoning_summary_part.added", "reasoning_summary_text.delta"),
        *("reasoning_summary_text.done", "reasoning_summary_part.done", "output_item.done"),
        *("output_item.added", "content_part.added", "output_text.delta"),
        *("output_text.done", "content_part.done", "output_item.done"),
        *("output_item.added", "function_call_arguments.delta", "function_call_arguments.done", "output_item.done"),
        "completed",
    ]


def test_items_can_be_replayed_to_openai():
    output = play(chunk(reasoning_content="hm"), chunk(content="Hi"), piece(0, "a", "shell"), CALLS).response["output"]
    assert [item["id"].split("_")[0] for item in output] == ["rs", "msg", "fc"]
    assert max(len(item["id"]) for item in output) <= 64
    assert not {"content", "encrypted_content"} & output[0].keys()


def test_only_the_last_text_of_a_turn_without_calls_is_the_final_answer():
    def phases(*reads):
        return [item["phase"] for item in play(*reads).response["output"] if item["type"] == "message"]

    assert phases(chunk(content="a"), chunk(reasoning_content="b"), chunk(content="c"), STOP) == [
        "commentary",
        "final_answer",
    ]
    assert phases(piece(0, "a", "shell"), chunk(content="Running."), STOP) == ["commentary"]


def test_blank_lines_before_a_call_are_no_message_but_those_before_text_are_kept():
    assert outline(play(chunk(content="\n\n"), piece(0, "a", "shell"), CALLS).response) == [("function_call", "{}")]
    assert outline(play(chunk(content="  "), chunk(content="x = 1"), STOP).response) == [("message", "  x = 1")]


@pytest.mark.parametrize(
    "pieces",
    [
        [(0, "a", "f", "{"), (0, "", "", '"x":1}'), (1, "b", "g", "{}")],
        [(0, "a", None, '{"x"'), (0, None, "f", ":1}"), (1, "b", "g", "{}")],
        [(0, "a", "f", '{"x":1}'), (0, "b", "g", "{}")],
        [(None, "a", "f", '{"x":'), (None, None, None, "1}"), (None, "b", "g", "{}")],
        [(0, "a", "f", '{"x":'), (1, "b", "g", "{"), (0, None, None, "1}"), (1, None, None, "}")],
        [(0, "a", "f", '{"x":'), (0, "a", "f", "1}"), (1, "b", "g", ""), (None, None, None, "{}")],
        [(0, "a", "f", '{"x":'), (0, "b", "g", "{"), (0, "a", None, "1}"), (0, "b", None, "}")],
        [(0, "a", "f", '{"x":'), (0, None, None, "1}"), (0, "a", "f", '{"x":1}'), (1, "b", "g", "{}")],
        [(0, "a", "f", '{"x":1}'), (0, "a", "f", ""), (1, "b", "g", "{}"), (1, "b", "g", "{}")],
        [(0, "a", "f", "{}"), (0, None, None, '{"x":1}'), (1, "b", "g", "{}")],
        [(0, "a", "f", '{"x":'), (0, "fresh", None, "1}"), (1, "b", "g", {})],
    ],
)
def test_call_fragments_are_gathered_however_they_are_labelled(pieces):
    output = play(*(piece(*fields) for fields in pieces), CALLS).response["output"]
    assert [(item["call_id"], item["name"], item["arguments"]) for item in output] == [
        ("a", "f", '{"x":1}'),
        ("b", "g", "{}"),
    ]


@pytest.mark.parametrize("labels", [[(0, None), (1, None)], [(0, "same"), (1, "same")], [(None, None), (None, None)]])
def test_missing_and_repeated_call_ids_are_made_unique(labels):
    output = play(*(piece(index, id, "shell", "{}") for index, id in labels), CALLS).response["output"]
    assert [item["arguments"] for item in output] == ["{}", "{}"]
    assert len({item["call_id"] for item in output} - {""}) == 2


def test_calls_without_ids_on_one_index_stay_apart_and_a_name_may_come_in_pieces():
    pieces = [
        (0, None, "she"),
        (0, None, "ll"),
        (0, None, None, '{"n":1}'),
        (0, None, "shell"),
        (0, None, None, '{"n":2}'),
    ]
    output = play(*(piece(*fields) for fields in pieces), CALLS).response["output"]
    assert [(item["name"], item["arguments"]) for item in output] == [("shell", '{"n":1}'), ("shell", '{"n":2}')]


def test_a_closing_summary_of_the_deltas_is_not_repeated():
    summary = data({"choices": [{"message": {"content": "Hi"}, "finish_reason": "stop"}]})
    assert outline(play(chunk(content="Hi"), summary).response) == [("message", "Hi")]


def test_a_call_that_was_announced_and_never_sent_fails_the_turn():
    assert "sent none" in play(chunk(content="I will edit"), CALLS).response["error"]["message"]
    legacy = chunk("function_call", function_call={"name": "shell", "arguments": "{}"})
    assert outline(play(legacy).response) == [("function_call", "{}")]


def test_padding_around_the_stop_changes_nothing():
    response = play(chunk(content="Answer"), chunk(reasoning_content="\n"), STOP, chunk(content="\n")).response
    assert outline(response) == [("message", "Answer")]
    assert response["output"][0]["phase"] == "final_answer"


@pytest.mark.parametrize(
    ("model", "finish", "counts", "outcome"),
    [
        ("xiaomi/mimo-v2.6-pro", "length", (1_048_000, 0), "failed"),
        ("xiaomi/mimo-v2.6-pro", "length", (1_048_000, 9), "incomplete"),
        ("xiaomi/mimo-v2.6-pro", "length", (900, 0), "incomplete"),
        ("zhipu/glm-5.1", "stop", (200_001, 9), "failed"),
    ],
)
def test_a_silent_overflow_is_recognised_from_usage(model, finish, counts, outcome):
    response = play(chunk(finish), usage(prompt_tokens=counts[0], completion_tokens=counts[1]), model=model).response
    assert response["status"] == outcome
    if outcome == "failed":
        assert response["error"]["code"] == "context_length_exceeded"


def test_a_call_without_a_name_fails_the_turn():
    assert play(piece(0, "a", None, "{}"), CALLS).error.stage == "tools"


@pytest.mark.parametrize(("finish", "reason"), [("length", "max_output_tokens"), ("content_filter", "content_filter")])
def test_a_cut_call_is_never_emitted_even_if_its_json_is_whole(finish, reason):
    played = play(piece(0, "a", "shell", '{"cmd":"ls"}'), chunk(finish), STOP)
    assert event_types(played) == ["created", "in_progress", "incomplete"]
    assert played.response["incomplete_details"] == {"reason": reason}
    assert ("output.call", "dropped") in played.changes


@pytest.mark.parametrize("ending", [[], [DONE], [httpx.ReadError("reset")], [b'data: {"choices":[{"del']])
def test_a_stream_that_ends_before_its_finish_reason_fails(ending):
    response = play(chunk(content="Hal"), piece(0, "a", "shell", "{}"), *ending).response
    assert response["status"] == "failed"
    assert outline(response) == [("message", "Hal")]


@pytest.mark.parametrize(
    "ending", [[], [httpx.ReadError("reset")], [b'data: {"usage":{"pro'], [DONE + b"data: junk\n\n"]]
)
def test_a_stream_that_ends_after_its_finish_reason_is_complete(ending):
    response = play(chunk(content="Whole."), STOP, *ending).response
    assert response["status"] == "completed"
    assert response["usage"] is None


def test_half_an_answer_does_not_finish_for_codex_which_would_keep_it():
    assert "output_item.done" in event_types(play(chunk(content="Hal")))
    assert "output_item.done" not in event_types(play(chunk(content="Hal"), client=CODEX))


@pytest.mark.parametrize("reads", [[STOP], [chunk(reasoning_content="Hm."), chunk(content="\n"), STOP]])
def test_a_reply_with_nothing_to_see_is_a_failure_worth_retrying(reads):
    error = play(*reads, client=CODEX).response["error"]
    assert error["code"] == "server_error"
    assert "neither text nor a tool call" in error["message"]


def test_usage_after_the_finish_has_every_counter_on_the_wire_but_stays_unknown_in_the_trace():
    played = play(chunk(content="x"), STOP, usage(prompt_tokens=9, completion_tokens=2.0, completion_tokens_details={}))
    assert played.response["usage"] == {
        "input_tokens": 9,
        "input_tokens_details": {"cached_tokens": 0, "cache_write_tokens": 0},
        "output_tokens": 2,
        "output_tokens_details": {"reasoning_tokens": 0},
        "total_tokens": 11,
    }
    assert (played.record.usage.cached_tokens, played.record.usage.reasoning_tokens) == (None, None)


def test_placeholder_usage_does_not_replace_the_real_one():
    real = usage(prompt_tokens=9, completion_tokens=2, prompt_cache_hit_tokens=4)
    response = play(chunk(content="x"), real, STOP, usage(prompt_tokens=0, completion_tokens=None)).response
    assert response["usage"]["input_tokens_details"]["cached_tokens"] == 4


def test_an_error_chunk_fails_the_turn_with_the_message_of_the_provider():
    response = play(chunk(content="Hal") + data({"error": {"message": "GPU on fire"}}) + STOP).response
    assert outline(response) == [("message", "Hal")]
    assert "GPU on fire" in response["error"]["message"]
