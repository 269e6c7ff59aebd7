"""The repair of lone halves of UTF-16 surrogate pairs."""

import json

from hypothesis import given
from hypothesis import strategies as st

from godex_py.protocol.json_text import without_lone_surrogates

ESCAPES = st.sampled_from([r"\ud83d", r"\uDE00", r"\\", r"\"", "ud83d", r"\u0041", "é"])


@given(st.lists(ESCAPES, max_size=8))
def test_only_halves_that_stand_alone_are_replaced(escapes):
    document = f'"{"".join(escapes)}"'
    expected = json.loads(document).encode("utf-16", "surrogatepass").decode("utf-16", "replace")
    assert json.loads(without_lone_surrogates(document.encode())) == expected


def test_no_pair_is_split_in_a_long_document():
    pairs = r"\ud83d\ude00" * 300_000
    assert without_lone_surrogates(rf'"\ud83d{pairs}"'.encode()) == rf'"\ufffd{pairs}"'.encode()
