"""An httpx transport on aiohttp, which keeps connections for reuse.

A token costs less than half of what it does in httpx's own: a read takes all that has come, and sets no timer.
"""

import asyncio
import base64
import ssl
import time
from functools import cache, lru_cache
from types import SimpleNamespace
from typing import Self

import aiohttp
import httpx
import yarl

_IDLE_SECONDS = 30
_LONGEST_HEADER = 65_536
_WATCH_SECONDS = 2
_CLOSING_SECONDS = 0.05
_CLOSED_BY_HOST = (aiohttp.ServerDisconnectedError, aiohttp.ClientOSError, aiohttp.ClientConnectionResetError)


class Pool(httpx.AsyncBaseTransport):
    def __init__(self, proxy: str | None) -> None:
        through = httpx.Proxy(proxy) if proxy else None
        self._proxy = str(through.url) if through else None  # without its password, as errors quote it
        login = through and through.raw_auth and base64.b64encode(b":".join(through.raw_auth)).decode()
        self._proxy_login = {"proxy-authorization": f"Basic {login}"} if login else {}
        watch = aiohttp.TraceConfig()
        watch.on_connection_reuseconn.append(_note_reuse)
        # No cap on connections: a queue here would look like a stalled provider.
        self._kept = _session(aiohttp.TCPConnector(limit=0, keepalive_timeout=_IDLE_SECONDS), [watch])
        self._fresh = _session(aiohttp.TCPConnector(limit=0, force_close=True), [])

    async def handle_async_request(self, request: httpx.Request) -> httpx.Response:
        limits, link = request.extensions.get("timeout", {}), {"reused": False}
        try:
            try:
                response = await self._send(self._kept, request, link)
            except _CLOSED_BY_HOST:
                # A kept connection that the host has closed meanwhile fails before any answer, and is no error.
                if not link["reused"]:
                    raise
                request.extensions["sent_twice"] = True
                response = await self._send(self._fresh, request, link)
        except aiohttp.ConnectionTimeoutError:
            raise httpx.ConnectTimeout("") from None
        except aiohttp.ClientHttpProxyError as error:
            raise httpx.ProxyError(f"the proxy answered {error.status}") from None
        return httpx.Response(response.status, headers=response.raw_headers, stream=_Body(response, limits.get("read")))

    async def aclose(self) -> None:
        await self._kept.close()
        await self._fresh.close()

    async def _send(
        self, session: aiohttp.ClientSession, request: httpx.Request, link: dict[str, bool]
    ) -> aiohttp.ClientResponse:
        url = _url(str(request.url))
        is_tunnel = url.scheme == "https"
        headers = {name.decode(): value.decode() for name, value in request.headers.raw}
        return await session.request(
            request.method,
            url,
            headers=headers if is_tunnel else headers | self._proxy_login,
            proxy_headers=self._proxy_login if is_tunnel else None,
            data=request.content or None,
            allow_redirects=False,
            proxy=self._proxy,
            ssl=_certificates() if is_tunnel else True,
            timeout=aiohttp.ClientTimeout(connect=request.extensions.get("timeout", {}).get("connect")),
            trace_request_ctx=link,
        )


class _Body(httpx.AsyncByteStream):
    def __init__(self, response: aiohttp.ClientResponse, stall_seconds: float | None) -> None:
        self._response = response
        self._stall_seconds = stall_seconds or 0
        self._waiting_since: float | None = None  # the time that a slow client takes does not count
        self._timer: asyncio.TimerHandle | None = None
        if stall_seconds:
            self._check_for_stall()

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> bytes:
        self._waiting_since = time.monotonic()
        try:
            read = await self._response.content.readany()
        except (aiohttp.ClientError, aiohttp.http.HttpProcessingError, OSError) as error:
            raise httpx.ReadError(str(error)) from None
        self._waiting_since = None
        if not read:
            raise StopAsyncIteration
        return read

    async def aclose(self) -> None:
        if self._timer:
            self._timer.cancel()
        # Releasing closes the connection, unless the body has ended. That end often trails the last event.
        if not self._response.content.is_eof():
            asyncio.get_running_loop().call_later(_CLOSING_SECONDS, self._response.release)

    def _check_for_stall(self) -> None:
        left = self._stall_seconds - (0 if self._waiting_since is None else time.monotonic() - self._waiting_since)
        link, content = self._response.connection, self._response.content
        if self._waiting_since and link and link.closed and not content.is_eof():  # aiohttp tells no reader of that
            content.set_exception(httpx.ReadError("the reply is not valid HTTP"))
        elif left > 0:
            self._timer = asyncio.get_running_loop().call_later(
                min(max(left, 0.01), _WATCH_SECONDS), self._check_for_stall
            )
        else:
            content.set_exception(httpx.ReadTimeout(""))


def _session(connector: aiohttp.TCPConnector, watches: list[aiohttp.TraceConfig]) -> aiohttp.ClientSession:
    return aiohttp.ClientSession(
        connector=connector,
        cookie_jar=aiohttp.DummyCookieJar(),
        skip_auto_headers=("accept-encoding", "content-type"),
        auto_decompress=False,
        max_line_size=_LONGEST_HEADER,
        max_field_size=_LONGEST_HEADER,
        trace_configs=watches,
    )


async def _note_reuse(session: aiohttp.ClientSession, context: SimpleNamespace, details: object) -> None:
    context.trace_request_ctx["reused"] = True


@lru_cache(maxsize=256)
def _url(url: str) -> yarl.URL:
    return yarl.URL(url, encoded=True)


@cache
def _certificates() -> ssl.SSLContext:
    """Those of certifi, or of SSL_CERT_FILE. Loading them takes a while, so it waits for the first use."""
    try:
        return httpx.create_ssl_context()
    except OSError as error:
        raise httpx.ConnectError(f"the certificates in SSL_CERT_FILE or SSL_CERT_DIR cannot be read: {error}") from None
