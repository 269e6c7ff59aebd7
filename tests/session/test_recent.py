"""Which histories a connection forgets at each of its two limits."""

from msgspec import Raw

from godex_py.protocol.item_list import ItemList
from godex_py.session.recent import RecentHistories


def history(size):
    return ItemList([Raw(b"1" * size)])


def remembered(recent, response_ids):
    return "".join(response_id for response_id in response_ids if recent.get(response_id))


def test_the_ninth_history_pushes_out_the_oldest_even_if_that_was_just_read():
    recent = RecentHistories(100)
    for response_id in "abcdefgh":
        recent.put(response_id, history(1))
    recent.get("a")
    recent.put("i", history(1))
    assert remembered(recent, "abcdefghi") == "bcdefghi"


def test_the_oldest_histories_go_until_the_rest_fit_the_budget():
    recent = RecentHistories(100)
    for response_id, size in [("a", 30), ("b", 30), ("c", 30), ("d", 70)]:
        recent.put(response_id, history(size))
    assert remembered(recent, "abcd") == "cd"


def test_a_history_past_the_budget_leaves_none():
    recent = RecentHistories(100)
    recent.put("a", history(1))
    recent.put("b", history(101))
    assert remembered(recent, "ab") == ""
