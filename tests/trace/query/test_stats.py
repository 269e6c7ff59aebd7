"""`godex trace stats`: whose tokens are whose, and what period a total covers."""

import sqlite3
from contextlib import closing
from datetime import UTC, datetime, timedelta

import pytest

from godex_py.trace.schema import format_timestamp
from tests.cli.conftest import godex as godex
from tests.cli.conftest import traced as traced
from tests.support.items import function
from tests.support.simulator import Call, Failure, Reply

ADDITIVE_COLUMNS = ("requests", "failures", "input_tokens", "cached_tokens", "output_tokens", "cost_usd")
OUTAGE = Failure(500, {"error": {"message": "Out of tea"}})


@pytest.fixture
def after_fallback(traced):
    """Zhipu answers without the call that is required, and fails its correction. DeepSeek then answers."""
    traced.vendors["zhipu"].script(Reply("No call."), OUTAGE)
    traced.deepseek.script(Reply(calls=[Call("shell", {})]))
    traced.post(model="chain", tools=[function("shell")], tool_choice="required")
    traced.post()
    traced.settled(2)
    return traced


def spent_on(served, provider):
    """The input tokens, output tokens and cost of all attempts on a provider."""
    query = "SELECT sum(input_tokens), sum(output_tokens), sum(cost_usd) FROM attempts WHERE provider = ?"
    (sums,) = served.gateway.query(query, provider)
    assert sums[0] > 0
    return pytest.approx(sums)


def tokens_and_cost(row):
    return row["input_tokens"], row["output_tokens"], row["cost_usd"]


def edit_trace(served, statement, *parameters):
    with closing(sqlite3.connect(served.gateway.home / "trace.db")) as trace, trace:
        trace.execute(statement, parameters)


def test_each_attempt_is_booked_to_its_own_model(after_fallback, godex):
    groups = {row["model"]: row for row in godex("trace", "stats", "--by", "model", "--json").json["groups"]}
    assert tokens_and_cost(groups["zhipu/glm-5.3"]) == spent_on(after_fallback, "zhipu")
    assert tokens_and_cost(groups["deepseek/deepseek-v4-pro"]) == spent_on(after_fallback, "deepseek")


@pytest.mark.parametrize("is_priced", [True, False])
def test_every_grouping_adds_up_to_the_total(after_fallback, godex, is_priced):
    if not is_priced:
        edit_trace(after_fallback, "UPDATE attempts SET cost_usd = NULL WHERE provider = 'zhipu'")
        edit_trace(after_fallback, "UPDATE requests SET cost_usd = NULL WHERE model = 'chain'")
    for by in ("model", "day", "thread", "key"):
        stats = godex("trace", "stats", "--by", by, "--json").json
        sums = {name: sum(row[name] or 0 for row in stats["groups"]) for name in ADDITIVE_COLUMNS}
        assert sums == pytest.approx({name: stats["total"][name] for name in ADDITIVE_COLUMNS})
    assert stats["total"]["requests"] == 2
    assert stats["total"]["without_cost"] == (0 if is_priced else 1)
    ((cost_of_attempts,),) = after_fallback.gateway.query("SELECT sum(cost_usd) FROM attempts")
    assert cost_of_attempts == pytest.approx(stats["total"]["cost_usd"])


def test_a_filter_by_model_agrees_with_the_grouping(after_fallback, godex):
    def total(model):
        return godex("trace", "stats", "--model", model, "--json").json["total"]

    assert tokens_and_cost(total("glm-5.3")) == spent_on(after_fallback, "zhipu")
    assert tokens_and_cost(total("deepseek")) == spent_on(after_fallback, "deepseek")
    whole_request = after_fallback.gateway.query("SELECT input_tokens FROM requests WHERE model = 'chain'")
    assert [(total("chain")["input_tokens"],)] == whole_request


def test_a_total_that_reaches_before_the_trace_says_where_that_begins(traced, godex):
    traced.post()
    traced.settled(1)
    beginning = datetime.now(UTC) - timedelta(days=3)
    edit_trace(traced, "UPDATE requests SET started_at = ?", format_timestamp(beginning))
    sentence = f"The trace begins at {beginning.astimezone():%Y-%m-%d %H:%M:%S}"

    assert sentence in godex("trace", "stats").out
    assert sentence in godex("trace", "stats", "--since", "30d", "--model", "another").out
    assert "begins" not in godex("trace", "stats", "--since", "2d").out
    assert godex("trace", "stats", "--since", "30d", "--json").json["trace_begins_at"] == format_timestamp(beginning)


def test_a_list_by_model_has_the_requests_that_spent_tokens_on_it(after_fallback, godex):
    assert [row["model"] for row in godex("trace", "list", "--model", "glm-5.3", "--json").json] == ["chain"]
