"""Fetching a provider's list of models: what is listed, paging, limits and failures."""

import anyio
import httpx
import pytest

from godex_py.protocol.errors import GatewayError
from godex_py.providers.codecs.base import codec_of
from godex_py.providers.model_list import MAX_BYTES, MAX_PAGES
from tests.support.offline import KEY, make_gateway


def list_models(spec, answer, base_url="http://host.invalid/v1"):
    """The ids from a host that gives this answer: a JSON page, or a function from a request to a response."""
    entry = {"spec": spec, "endpoint": {"base_url": base_url}, "credentials": {"api_key": KEY}}
    provider = make_gateway(providers={"acme": entry}).providers["acme"]
    transport = httpx.MockTransport(answer if callable(answer) else lambda _: httpx.Response(200, json=answer))
    return anyio.run(codec_of(provider.unlisted.api).list_models, provider, transport)


def test_only_models_that_write_text_are_listed():
    names = ["gpt-5.5", "text-embedding-3-small", "whisper-1", "gpt-4o-mini-tts", "watts-7b", 7, None]
    entries = [{"id": name} for name in names]
    entries += [{"id": f"org/{kind}", "architecture": {"output_modalities": [kind]}} for kind in ("text", "image")]
    assert list_models("openrouter", {"data": [*entries, "junk"]}) == ["gpt-5.5", "watts-7b", "org/text"]


def test_a_server_without_models_says_null():
    assert list_models("ollama", {"object": "list", "data": None}) == []


def test_an_openai_style_list_is_paged_by_its_last_id_and_keeps_the_query_of_the_base():
    requests = []

    def answer(request):
        requests.append(str(request.url))
        return httpx.Response(200, json={"data": [{"id": f"m&{len(requests)}"}], "has_more": len(requests) == 1})

    assert list_models("vllm", answer, "http://host.invalid/v1?v=2") == ["m&1", "m&2"]
    assert requests == ["http://host.invalid/v1/models?v=2", "http://host.invalid/v1/models?v=2&after=m%261"]


@pytest.mark.parametrize(
    ("spec", "page"),
    [("anthropic", {"data": [{"id": "m"}], "has_more": True}), ("google", {"models": [], "nextPageToken": "t"})],
)
def test_pages_without_end_are_a_failure(spec, page):
    requests = []

    def answer(request):
        requests.append(request)
        return httpx.Response(200, json=page)

    with pytest.raises(GatewayError, match=f"more than {MAX_PAGES} pages"):
        list_models(spec, answer)
    assert len(requests) == MAX_PAGES


def test_a_body_without_end_is_a_failure():
    async def endless():
        while True:
            yield b" " * (MAX_BYTES // 10)

    with pytest.raises(GatewayError, match="more than 16 MB"):
        list_models("vllm", lambda _: httpx.Response(200, content=endless()))


@pytest.mark.parametrize(
    ("status", "body", "pattern"),
    [
        (401, f'{{"error": {{"message": "{KEY} is revoked"}}}}', r"did not accept the API key.*\[masked\] is revoked"),
        (404, "", "has no list of models"),
        (302, "", "does not serve this request"),
        (200, "<html>Log in</html>", "is not a list of models.*Log in"),
        (200, '{"data": {"id": "m"}}', "is not a list of models"),
        (200, '{"error": {"message": "Insufficient Balance"}}', "no balance"),
    ],
)
def test_a_failure_is_never_an_empty_list(status, body, pattern):
    with pytest.raises(GatewayError, match=pattern):
        list_models("vllm", lambda _: httpx.Response(status, text=body))
