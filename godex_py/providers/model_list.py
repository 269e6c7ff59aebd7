"""Asks a host for its models, in the way of its API. What is read is bounded, whatever the host sends."""

import re
from collections.abc import Callable
from typing import Any

import httpx

from godex_py.protocol.errors import ErrorKind, GatewayError
from godex_py.protocol.json_text import JSON_ERRORS
from godex_py.providers.codecs.base import decode_object, joined
from godex_py.providers.errors import classify, connection_error, provider_error, reported_error
from godex_py.providers.http.transport import headers_for, read_bounded
from godex_py.providers.registry.descriptor import at_path
from godex_py.providers.registry.target import Provider, Target

MOST_PAGES = 20
MOST_BYTES = 16_000_000  # of all pages together
_FIX = "Check that it is running, and base_url."
_NO_SUCH_ROUTE = (404, 405, 501)
# Most lists say nothing of what a model is for, so its name has to.
_WRITES_NO_TEXT = re.compile(
    r"embed|rerank|whisper|moderation|dall-e|transcribe|realtime|gpt-image|\b(tts|asr|sora)\b", re.IGNORECASE
)

Page = dict[str, Any]
NextQuery = Callable[[Page], dict[str, str] | None]


async def list_openai_style(provider: Provider, transport: httpx.AsyncBaseTransport) -> list[str]:
    entries = await _entries(provider, transport, "/models", {}, "data", _after("after"))
    return _ids(
        [entry.get("id") for entry in entries if "text" in _listed(entry, "architecture.output_modalities", "text")]
    )


async def list_anthropic(provider: Provider, transport: httpx.AsyncBaseTransport) -> list[str]:
    entries = await _entries(provider, transport, "/v1/models", {"limit": "1000"}, "data", _after("after_id"))
    return _ids([entry.get("id") for entry in entries])


async def list_gemini(provider: Provider, transport: httpx.AsyncBaseTransport) -> list[str]:
    def next_query(page: Page) -> dict[str, str] | None:
        return {"pageToken": str(token)} if (token := page.get("nextPageToken")) else None

    entries = await _entries(provider, transport, "/models", {"pageSize": "1000"}, "models", next_query)
    method = "generateContent"
    names = [entry.get("name") for entry in entries if method in _listed(entry, "supportedGenerationMethods", method)]
    return [name.removeprefix("models/") for name in _ids(names)]


def _listed(entry: dict[str, Any], path: str, assumed: str) -> list[Any]:
    return found if isinstance(found := at_path(entry, path), list) else [assumed]


def _ids(given: list[Any]) -> list[str]:
    return [name for name in given if isinstance(name, str) and not _WRITES_NO_TEXT.search(name)]


def _after(parameter: str) -> NextQuery:
    def next_query(page: Page) -> dict[str, str] | None:
        if not (page.get("has_more") and page["data"]):
            return None
        return {parameter: str(page.get("last_id") or at_path(page["data"][-1], "id"))}

    return next_query


async def _entries(
    provider: Provider,
    transport: httpx.AsyncBaseTransport,
    path: str,
    query: dict[str, str],
    field: str,
    next_query: NextQuery,
) -> list[dict[str, Any]]:
    target, room = Target(provider, ""), MOST_BYTES
    url, headers = joined(target.base_url, path), headers_for(target) | {"accept": "application/json"}
    entries: list[dict[str, Any]] = []
    for _ in range(MOST_PAGES):
        request = httpx.Request("GET", url.copy_merge_params(query), headers=headers)
        try:
            response = await transport.handle_async_request(request)
        except Exception as error:  # the transport maps only some of aiohttp's errors
            raise connection_error(target, "upstream", url, error, _FIX) from None
        body = await read_bounded(response, room)
        if (room := room - len(body)) < 0:
            raise _no_list(target, f"{url} sends more than {MOST_BYTES / 1e6:g} MB")
        page = _page(target, url, response.status_code, body, field)
        entries += [entry for entry in page[field] or () if isinstance(entry, dict)]
        if (cursor := next_query(page)) is None:
            return entries
        query = query | cursor
    raise _no_list(target, f"{url} has more than {MOST_PAGES} pages")


def _page(target: Target, url: httpx.URL, status: int, body: bytes, field: str) -> Page:
    where = f"HTTP {status} from {url}"
    if status in _NO_SUCH_ROUTE:
        message = f"{target.provider.name} has no list of models ({where})."
        raise GatewayError(ErrorKind.WRONG_ADDRESS, "upstream", "upstream_not_found", message)
    try:
        page = decode_object(body)
    except JSON_ERRORS:
        page = {}
    if (error := reported_error(target, page)) or status != 200:
        raise classify(target, "upstream", status, *(error or ([], body.decode(errors="replace"))), where)
    if field not in page or not isinstance(page[field], list | None):  # Ollama says null for none
        raise _no_list(target, f"{where} is no list of models", body.decode(errors="replace"))
    return page


def _no_list(target: Target, cause: str, words: str | None = None) -> GatewayError:
    return provider_error(target, ErrorKind.UNAVAILABLE, "upstream", cause, words, _FIX)
