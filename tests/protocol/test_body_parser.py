"""The cache of body prefixes saves work and stays within its budget, but never changes a parse's result."""

import json

from hypothesis import given, settings
from hypothesis import strategies as st

from godex_py.protocol.decisions import Decisions
from godex_py.protocol.errors import GatewayError
from godex_py.protocol.request import REQUEST_PARSER
from godex_py.util.cache import BoundedCache
from tests.support.items import user

LONG_ITEM = json.dumps(user("A thread must be this long to be remembered. " * 800))
later_items = st.sampled_from([
    LONG_ITEM, json.dumps(user("again " * 60)), '{"id":"msg_1"}', '"the items that were cut out"',
    '"\\ud83d"', "1", "[]",
])  # fmt: skip
commas = st.sampled_from([",", ", ", "\n,\t"])
beginnings = st.sampled_from(['{"input":[', '{"model":"m", "input": [ ', f'{{"metadata":[{LONG_ITEM}],"input":['])
endings = st.sampled_from([
    "]}", ' ],"stream":true}', '],"unusual":1}', '],"input":[2]}', '],"input":"text"}', f'],"tools":[{LONG_ITEM}]}}',
    "4]}", ",]}", "]", "]}x", '],"input":["the items that were cut out"]}',
])  # fmt: skip
turn_lists = st.lists(st.tuples(st.integers(0, 6), endings), min_size=2)  # of (item count, ending)


def split(cache, body):
    """Everything that parsing the body gives, or the message of its error."""
    decisions = Decisions()
    try:
        document = REQUEST_PARSER.parse(body.encode(), decisions, cache, "")
    except GatewayError as error:
        return error.message
    items = document.items
    return document.fields, list(items), items.digests, items.size, items.may_have_references, list(decisions)


@settings(max_examples=400)
@given(beginnings, commas, st.lists(later_items, max_size=6), turn_lists)
def test_a_cached_prefix_changes_no_result(beginning, comma, later, turns):
    cache = BoundedCache(200_000)
    for count, ending in turns:
        body = beginning + comma.join([LONG_ITEM, *later[:count]]) + ending
        assert split(cache, body) == split(BoundedCache(0), body)


def items_of(body, cache, owner=""):
    return REQUEST_PARSER.parse(body.encode(), Decisions(), cache, owner).items


def test_a_longer_thread_shares_the_items_of_its_prefix():
    cache = BoundedCache(200_000)
    first, second = (items_of(f'{{"input":[{LONG_ITEM}{more}]}}', cache) for more in ("", ',"go"'))
    assert second[0] is first[0]
    assert bytes(second[1]) == b'"go"'


def test_many_small_items_count_for_the_memory_that_they_take():
    cache, body = BoundedCache(200_000), f'{{"input":["first",{"0," * 40_000}"last"]}}'
    first, second = (items_of(body, cache) for _ in range(2))
    assert second[0] is not first[0]


def test_a_thread_past_the_budget_leaves_the_others_in_the_cache():
    cache, body = BoundedCache(200_000), f'{{"input":[{LONG_ITEM}]}}'
    before = items_of(body, cache)
    items_of(json.dumps({"input": [user("A huge one. " * 30_000)]}), cache)
    assert items_of(body, cache)[0] is before[0]
