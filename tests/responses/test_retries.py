"""When a failed request is sent again, and to which target."""

from dataclasses import replace

import anyio
import httpx
import pytest

from godex_py.codex.profile import CODEX
from godex_py.config import Models, Upstream
from godex_py.protocol.errors import ErrorKind
from godex_py.responses.state.target_health import TargetHealth
from tests.support.items import chunk
from tests.support.offline import make_gateway, play, streamed

CHAIN = Models({"coder": ["zhipu/glm-5.3", "deepseek/deepseek-flash"]})


@pytest.fixture(autouse=True)
def waits(monkeypatch):
    slept = []

    async def sleep(seconds):
        slept.append(seconds)

    monkeypatch.setattr(anyio, "sleep", sleep)
    return slept


def ok():
    return streamed(chunk("stop", content="ok"))


def fails(status, **headers):
    return streamed(b"{}", status=status, headers=headers)


def tried(*answers, model="coder", gateway=None, **fields):
    """The providers that were called, and how the response ended."""
    gateway = gateway or make_gateway(models=CHAIN, upstream=Upstream())
    played = play(answers=list(answers), model=model, gateway=gateway, **fields)
    outcome = played.error.kind if played.error else played.response["status"]
    return " ".join(attempt.provider for attempt in played.record.attempts), outcome


@pytest.mark.parametrize(
    "first",
    [
        lambda: fails(503),
        lambda: fails(429),
        lambda: httpx.ConnectError("no"),
        lambda: streamed(chunk("stop")),
        streamed,
    ],
)
def test_a_transient_error_is_retried(first):
    assert tried(first(), ok()) == ("zhipu zhipu", "completed")


def test_retries_are_bounded_with_growing_jittered_waits_and_then_the_chain_goes_on(waits):
    assert tried(*[fails(503) for _ in range(6)]) == (
        "zhipu zhipu zhipu deepseek deepseek deepseek",
        ErrorKind.UNAVAILABLE,
    )
    assert 0.25 <= waits[0] <= 0.5 <= waits[1] <= 1
    assert waits[0] != waits[2]


def test_retry_after_is_honoured_unless_it_is_too_long_to_wait(waits):
    assert tried(fails(429, **{"retry-after": "3"}), fails(429, **{"retry-after": "900"}), ok()) == (
        "zhipu zhipu deepseek",
        "completed",
    )
    assert [int(wait) for wait in waits] == [3]


@pytest.mark.parametrize(
    "first", [lambda: fails(401), lambda: fails(402), lambda: fails(400), lambda: httpx.ReadTimeout("")]
)
def test_a_bad_key_a_spent_balance_a_refusal_and_a_stall_go_straight_to_the_next_target(first):
    assert tried(first(), ok()) == ("zhipu deepseek", "completed")


def test_codex_gets_the_chain_but_no_repeat_as_it_retries_by_itself():
    assert tried(fails(503), fails(503), client=CODEX) == ("zhipu deepseek", "failed")


def test_nothing_is_tried_again_after_output_or_an_overflow():
    assert tried(streamed(chunk(reasoning_content="Hm"))) == ("zhipu", "failed")
    assert tried(fails(413), stream=False) == ("zhipu", ErrorKind.OVERFLOW)


def test_each_target_gets_a_plan_of_its_own():
    played = play(
        answers=[fails(503), ok()], model="coder", gateway=make_gateway(models=CHAIN), reasoning={"effort": "none"}
    )
    assert [b'"disabled"' in request.content for request in played.sent] == [False, True]
    assert played.changes == {("model", "degraded")}


def test_a_failing_target_has_a_cooldown_and_threads_stay_with_their_cache():
    now = [0]
    gateway = replace(make_gateway(models=CHAIN), health=TargetHealth(60, clock=lambda: now[0]))

    def turn(thread, *answers):
        return tried(*answers, gateway=gateway, prompt_cache_key=thread)[0]

    assert turn("old", ok()) == "zhipu"
    assert turn("moved", fails(503), ok()) == "zhipu deepseek"
    assert turn("new", ok()) == "deepseek"
    assert turn("desperate", fails(503), fails(503)) == "deepseek zhipu"
    assert turn("old", ok()) == "zhipu"
    now[0] = 61
    assert (turn("newer", ok()), turn("moved", ok())) == ("zhipu", "deepseek")


def test_a_thread_leaves_the_target_that_fails_it_in_mid_reply():
    gateway = make_gateway(models=CHAIN)
    answers = [ok(), streamed(chunk(content="Hal")), ok()]
    turns = [tried(answer, gateway=gateway, prompt_cache_key="t", client=CODEX) for answer in answers]
    assert turns == [("zhipu", "completed"), ("zhipu", "failed"), ("deepseek", "completed")]


def test_when_all_fail_the_client_gets_the_transient_error():
    error = play(answers=[fails(503), fails(402)], model="coder", gateway=make_gateway(models=CHAIN)).error
    assert error.kind is ErrorKind.UNAVAILABLE
    assert error.message.endswith("Also failed: deepseek/deepseek-flash with insufficient_quota.")
