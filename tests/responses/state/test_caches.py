"""What the translation cache keeps, as seen in which items have to be read again."""

import httpx
import pytest

from godex_py.bridge.history.repair import History
from tests.support.items import chunk, data, user
from tests.support.offline import make_gateway, play, streamed

OPENAI = {"credentials": {"api_key": "k"}, "endpoint": {"base_url": "http://127.0.0.1:9/openai"}}


@pytest.fixture
def items_read(monkeypatch):
    read, add = [], History.add
    monkeypatch.setattr(History, "add", lambda history, item: (read.append(item), add(history, item)))
    return read


def test_a_refused_signature_costs_no_other_thread_its_cache(items_read):
    gateway, thread = make_gateway(providers={"openai": OPENAI}), [user("One."), user("Two.")]
    play(chunk("stop", content="Yes."), input=thread, gateway=gateway)

    stale = {"type": "reasoning", "id": "rs_1", "summary": [], "encrypted_content": "stale"}
    refusal = httpx.Response(400, json={"error": {"code": "invalid_encrypted_content", "message": "No."}})
    said = {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": "Yes."}]}
    answer = streamed(data({"object": "response", "status": "completed", "output": [said]}))
    history = [user("Hi."), stale, said, user("Go on.")]
    recovered = play(answers=[refusal, answer], input=history, model="openai/gpt-5.5", gateway=gateway)
    assert [b"stale" in request.content for request in recovered.sent] == [True, False]

    items_read.clear()
    play(chunk("stop", content="Yes."), input=[*thread, user("Three.")], gateway=gateway)
    assert len(items_read) == 1
