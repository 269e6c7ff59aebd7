"""A call to a model need not be the turn's answer."""

import json
from dataclasses import replace

import anyio
import httpx
import pytest

from godex_py.codex.profile import CODEX
from godex_py.protocol.client import SDK
from godex_py.protocol.decisions import Decisions
from godex_py.protocol.request import decode_request
from godex_py.responses.model_call import ReplyMode, call_model
from godex_py.responses.state.transports import SingleTransport
from godex_py.responses.turn import Turn
from godex_py.server.fronts.responses import ResponsesFront
from tests.support.items import chunk, data
from tests.support.offline import make_gateway


def reply(text, input_tokens):
    usage = data({"choices": [], "usage": {"prompt_tokens": input_tokens, "completion_tokens": 1}})
    return httpx.Response(200, content=chunk(reasoning_content="Hm.") + chunk("stop", content=text) + usage)


def begin_turn(client, *replies):
    replies = iter(replies)
    gateway = replace(make_gateway(), transports=SingleTransport(httpx.MockTransport(lambda request: next(replies))))
    return Turn(gateway, ResponsesFront(headers={}, client=client)).context


def call(turn, model, *, is_answer):
    request = decode_request(json.dumps({"model": model, "input": "hi"}).encode(), Decisions())
    (target,) = turn.gateway.router.route(model, Decisions())
    translate = turn.translate_for_answer if is_answer else turn.translate
    translation = translate(request, target)
    return anyio.run(lambda: call_model(turn, translation, "answer", ReplyMode.LIVE, is_answer=is_answer))


def test_a_call_that_is_not_the_answer_is_traced_and_leaves_the_response_alone():
    turn = begin_turn(SDK, reply("A cat.", 7))
    assert call(turn, "glm-5.3", is_answer=False).text == "A cat."
    assert [attempt.provider for attempt in turn.record.attempts] == ["zhipu"]
    assert not turn.writer.started
    assert turn.record.provider is None
    assert turn.record.first_token_ms is None


@pytest.mark.parametrize(("client", "input_tokens"), [(SDK, 107), (CODEX, 100)], ids=["sdk", "codex"])
def test_its_usage_is_in_the_sum_but_not_in_the_size_of_the_context(client, input_tokens):
    turn = begin_turn(client, reply("Hello.", 100), reply("A cat.", 7))
    call(turn, "deepseek-v4-pro", is_answer=True)
    call(turn, "glm-5.3", is_answer=False)
    assert turn.usage.input_tokens == input_tokens
    assert turn.record.usage.input_tokens == 107
    assert [part["text"] for part in turn.writer.final_output([])[-1]["content"]] == ["Hello."]
