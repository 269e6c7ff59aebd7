"""Standalone web search APIs: a vendor's, as its descriptor spells it, or a SearXNG server."""

from typing import Any

import httpx
import msgspec
from msgspec import Struct

from godex_py.protocol.json_text import JSON_ERRORS
from godex_py.providers.codecs.base import bearer
from godex_py.providers.errors import classify, connection_error, reported_error
from godex_py.providers.http.call import AttemptObserver
from godex_py.providers.http.transport import headers_for, read_bounded
from godex_py.providers.registry.descriptor import Model, SearchApi, at_path, load_descriptor
from godex_py.providers.registry.target import Provider, Target
from godex_py.util.clock import fail_after

_SECONDS = 30
_LARGEST_BODY = 8_000_000
_SEARXNG = SearchApi(path="/search", method="GET", query_field="q", extra={"format": "json"})
# For each field of a hit, the names that hosts give it.
_HIT_FIELDS = (("title",), ("url", "link"), ("snippet", "content"), ("date", "publish_date", "publishedDate"))


class Hit(Struct):
    title: str
    url: str
    snippet: str
    date: str


def searxng(address: str) -> Provider:
    base_url = address.rstrip("/").removesuffix(_SEARXNG.path)
    model = Model(search=_SEARXNG)
    return Provider(
        name="searxng", spec="openai-compatible", base_url=base_url, api_key=None, key_source=None,
        default_model=None, models={}, unlisted=model,
    )  # fmt: skip


class SearchCall:
    """One query to a provider's web search API."""

    def __init__(self, target: Target, api: SearchApi, query: str) -> None:
        self._target = target
        self._api = api
        self.fields = {api.query_field: query[: api.longest_query], **api.extra}
        # Always on the host of base_url, so that a query goes to nobody whom the user has not named.
        base = httpx.URL(target.provider.base_url)
        known = [httpx.URL(each.base_url).path for each in load_descriptor(target.provider.spec).endpoints.values()]
        root = min((base.path.removesuffix(path) for path in [*known, "/v1"]), key=len)
        self.url = base.copy_with(path=root.rstrip("/") + api.path)

    async def hits(self, transport: httpx.AsyncBaseTransport, observer: AttemptObserver) -> list[Hit]:
        status, body = await self._fetch(transport)
        observer.http_status = status
        observer.received_body(body)
        try:
            document = msgspec.json.decode(body)
        except JSON_ERRORS:
            document = None
        results = at_path(document, self._api.results)
        error = reported_error(self._target, document)
        if error or status != 200 or not isinstance(results, list):
            codes, words = error or ([], body[:2000].decode(errors="replace"))
            raise classify(self._target, "tools", status, codes, words, f"HTTP {status} from {self.url}")
        hits = [Hit(*(_first(result, names) for names in _HIT_FIELDS)) for result in results]
        return [hit for hit in hits if hit.url or hit.snippet]

    async def _fetch(self, transport: httpx.AsyncBaseTransport) -> tuple[int, bytes]:
        where: dict[str, Any] = (
            {"params": self.fields} if self._api.method == "GET" else {"content": msgspec.json.encode(self.fields)}
        )
        request = httpx.Request(
            self._api.method, self.url, headers=headers_for(self._target) | bearer(self._target), **where
        )
        try:
            with fail_after(_SECONDS):
                response = await transport.handle_async_request(request)
                return response.status_code, await read_bounded(response, _LARGEST_BODY)
        except Exception as error:
            raise connection_error(self._target, "tools", self.url, error) from None


def _first(result: Any, names: tuple[str, ...]) -> str:
    return next((value for name in names if isinstance(value := at_path(result, name), str) and value), "")
