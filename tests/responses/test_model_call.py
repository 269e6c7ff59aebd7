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


def new_context(client, *replies):
    replies = iter(replies)
    gateway = replace(make_gateway(), transports=SingleTransport(httpx.MockTransport(lambda request: next(replies))))
    return Turn(gateway, ResponsesFront(headers={}, client=client)).context


def call(context, model, *, joins_response):
    request = decode_request(json.dumps({"model": model, "input": "hi"}).encode(), Decisions())
    (target,) = context.gateway.router.route(model, Decisions())
    translate = context.translate_for_answer if joins_response else context.translate
    translation = translate(request, target)
    return anyio.run(lambda: call_model(context, translation, "answer", ReplyMode.LIVE, joins_response=joins_response))


def test_a_call_that_is_not_the_answer_is_traced_and_leaves_the_response_alone():
    context = new_context(SDK, reply("A cat.", 7))
    assert call(context, "glm-5.3", joins_response=False).text == "A cat."
    assert [attempt.provider for attempt in context.record.attempts] == ["zhipu"]
    assert not context.writer.started
    assert context.record.provider is None
    assert context.record.first_token_ms is None


@pytest.mark.parametrize(("client", "input_tokens"), [(SDK, 107), (CODEX, 100)], ids=["sdk", "codex"])
def test_its_usage_is_in_the_sum_but_not_in_the_size_of_the_context(client, input_tokens):
    context = new_context(client, reply("Hello.", 100), reply("A cat.", 7))
    call(context, "deepseek-v4-pro", joins_response=True)
    call(context, "glm-5.3", joins_response=False)
    assert context.usage.input_tokens == input_tokens
    assert context.record.usage.input_tokens == 107
    assert [part["text"] for part in context.writer.final_output([])[-1]["content"]] == ["Hello."]
