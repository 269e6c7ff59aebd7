"""The reply is cut at the client's stop sequences, whether or not the provider supports them."""

from itertools import pairwise

from hypothesis import given
from hypothesis import strategies as st

from tests.support.events import outline
from tests.support.items import chunk, piece
from tests.support.offline import play, translate


@given(st.sets(st.integers(0, 22)))
def test_text_ends_before_the_first_stop_sequence_wherever_the_chunks_end(cuts):
    text = "One. EN Two. END Three"
    chunks = [chunk(content=text[start:end]) for start, end in pairwise(sorted({0, len(text), *cuts}))]
    played = play(*chunks, piece(0, "a", "shell", "{}"), chunk("length"), stop=["END", "Three"], model="glm-5.3")
    assert played.response["status"] == "completed"
    assert outline(played.response) == [("message", "One. EN Two. ")]


def test_what_only_began_like_a_stop_sequence_is_not_lost():
    assert outline(play(chunk("stop", content="The EN"), stop="END").response) == [("message", "The EN")]


def test_stop_sequences_are_sent_where_the_model_accepts_them():
    assert translate(stop=["END"]).body["stop"] == ["END"]
    lacking = translate(model="glm-5.3", stop=["END"])
    assert "stop" not in lacking.body
    assert ("stop", "degraded") in lacking.changes


def test_a_stop_sequence_does_not_make_an_empty_reply_a_success():
    assert play(chunk("stop"), stop="END", model="glm-5.3").error.code == "empty_reply"


def test_a_stop_sequence_past_the_limit_is_refused():
    error = play(stop=["END", "x" * 1001]).error
    assert error.message == "Invalid stop[1]: Expected `str` of length <= 1000."
