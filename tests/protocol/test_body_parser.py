import json

from hypothesis import given, settings
from hypothesis import strategies as st

from godex_py.protocol.decisions import Decisions
from godex_py.protocol.errors import GatewayError
from godex_py.protocol.request import REQUEST_PARSER
from godex_py.util.cache import BoundedCache
from tests.support.items import user

OPENING = json.dumps(user("A thread must be this long to be remembered. " * 800))
items = st.sampled_from([
    OPENING, json.dumps(user("again " * 60)), '{"id":"msg_1"}', '"the items that were cut out"', '"\\ud83d"', "1", "[]",
])  # fmt: skip
commas = st.sampled_from([",", ", ", "\n,\t"])
beginnings = st.sampled_from(['{"input":[', '{"model":"m", "input": [ ', f'{{"metadata":[{OPENING}],"input":['])
endings = st.sampled_from([
    "]}", ' ],"stream":true}', '],"unusual":1}', '],"input":[2]}', '],"input":"text"}', f'],"tools":[{OPENING}]}}',
    "4]}", ",]}", "]", "]}x", '],"input":["the items that were cut out"]}',
])  # fmt: skip


def split(openings, body):
    decisions = Decisions()
    try:
        document = REQUEST_PARSER.parse(body.encode(), decisions, openings, "")
    except GatewayError as error:
        return error.message
    listed = document.items
    return document.fields, [*listed], listed.digests, listed.size, listed.may_refer, [*decisions]


@settings(max_examples=400)
@given(beginnings, commas, st.lists(items, max_size=6), st.lists(st.tuples(st.integers(0, 6), endings), min_size=2))
def test_a_remembered_opening_changes_no_result(beginning, comma, later, turns):
    remembering = BoundedCache(200_000)
    for count, ending in turns:
        body = beginning + comma.join([OPENING, *later[:count]]) + ending
        assert split(remembering, body) == split(BoundedCache(0), body)


def items_of(body, openings, owner=""):
    return REQUEST_PARSER.parse(body.encode(), Decisions(), openings, owner).items


def test_a_longer_thread_shares_the_items_of_its_opening():
    openings = BoundedCache(200_000)
    first, second = (items_of(f'{{"input":[{OPENING}{more}]}}', openings) for more in ("", ',"go"'))
    assert second[0] is first[0]
    assert bytes(second[1]) == b'"go"'


def test_many_small_items_count_for_the_memory_that_they_take():
    openings, body = BoundedCache(200_000), f'{{"input":["first",{"0," * 40_000}"last"]}}'
    first, second = (items_of(body, openings) for _ in range(2))
    assert second[0] is not first[0]


def test_a_thread_past_the_budget_leaves_the_others_in_the_cache():
    openings, body = BoundedCache(200_000), f'{{"input":[{OPENING}]}}'
    before = items_of(body, openings)
    items_of(json.dumps({"input": [user("A huge one. " * 30_000)]}), openings)
    assert items_of(body, openings)[0] is before[0]
