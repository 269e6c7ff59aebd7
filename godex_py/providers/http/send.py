"""Sends one request on one aiohttp connection, and shows how far it has come."""

import asyncio
import base64
import socket
import ssl
import threading
from collections.abc import AsyncIterator
from contextlib import suppress
from contextvars import ContextVar
from functools import cache, lru_cache
from typing import Any
from weakref import WeakSet

import aiohttp
import httpx
import yarl
from aiohttp.connector import Connection

from godex_py.util.clock import clock, fail_after

_IDLE_SECONDS = 30
_LONGEST_HEADER = 65_536
_LARGEST_SINGLE_WRITE = 1_000_000
_PIECE_BYTES = 256_000
# A silent connection is probed after 30 s, and is dead after three unanswered probes 10 s apart.
# TCP_KEEPALIVE is macOS's name for TCP_KEEPIDLE.
_KEEP_ALIVE_OPTIONS = {"TCP_KEEPIDLE": 30, "TCP_KEEPALIVE": 30, "TCP_KEEPINTVL": 10, "TCP_KEEPCNT": 3}
_loading_certificates = threading.Lock()
_current_send: ContextVar["Send"] = ContextVar("current_send")  # aiohttp has no way to pass it to the connector


class Route:
    """How a host is reached: through which proxy, and with which certificates. Making one may read files."""

    def __init__(self, url: httpx.URL, proxy: str | None) -> None:
        through = httpx.Proxy(proxy) if proxy else None
        self.proxy = str(through.url) if through else None  # without its password, as errors quote it
        self.proxy_login: dict[str, str] = {}
        if through and through.raw_auth:
            login = base64.b64encode(b":".join(through.raw_auth)).decode()
            self.proxy_login["proxy-authorization"] = f"Basic {login}"
        self.certificates: ssl.SSLContext | None = None
        if url.scheme == "https":
            with _loading_certificates:  # so that a burst of first requests loads them once
                self.certificates = _certificates()


class Send:
    """A request on its way, in a task that ends with the headers of the reply."""

    def __init__(self, session: aiohttp.ClientSession, route: Route, request: httpx.Request) -> None:
        self.connect_seconds: float = request.extensions["timeout"]["connect"]
        self.is_on_kept_connection = False
        self._last_progress: float | None = None
        self.task = asyncio.create_task(self._run(session, route, request))

    @property
    def silent_seconds(self) -> float:
        """The time since the host last took a part of the request. Connecting has a limit of its own."""
        return 0 if self._last_progress is None else clock.now() - self._last_progress

    @property
    def response(self) -> aiohttp.ClientResponse | None:
        if self.task.done() and not self.task.cancelled() and not self.task.exception():
            return self.task.result()
        return None

    def result(self) -> aiohttp.ClientResponse:
        """The response, once the wait for it is over. Without one, this raises the reason."""
        if not self.task.done():
            raise httpx.ReadTimeout("")
        return self.task.result()

    def note_progress(self) -> None:
        self._last_progress = clock.now()

    def close(self, keep: aiohttp.ClientResponse | None) -> None:
        """Close the connection, unless `keep` is its response."""
        self.task.cancel()
        if (response := self.response) and response is not keep:
            response.close()
        del self.task  # its traceback leads back here, and that cycle would hold the body until a collection

    async def _run(
        self, session: aiohttp.ClientSession, route: Route, request: httpx.Request
    ) -> aiohttp.ClientResponse:
        _current_send.set(self)
        is_tunnel = route.certificates is not None
        headers = {name.decode(): value.decode() for name, value in request.headers.raw}
        body = request.content
        try:
            return await session.request(
                request.method,
                _url(str(request.url)),
                headers=headers if is_tunnel else headers | route.proxy_login,
                proxy_headers=route.proxy_login if is_tunnel else None,
                data=self._in_pieces(body) if len(body) > _LARGEST_SINGLE_WRITE else body or None,
                allow_redirects=False,
                proxy=route.proxy,
                ssl=route.certificates or True,
            )
        except aiohttp.ConnectionTimeoutError:
            raise httpx.ConnectTimeout("") from None
        except aiohttp.ClientHttpProxyError as error:
            raise httpx.ProxyError(f"the proxy answered {error.status}") from None
        finally:
            self.note_progress()  # so that one which never connected is silent from now on

    async def _in_pieces(self, body: bytes) -> AsyncIterator[memoryview]:
        """aiohttp asks for a piece when the one before has left, which tells a slow upload from a stuck one."""
        for start in range(0, len(body), _PIECE_BYTES):
            yield memoryview(body)[start : start + _PIECE_BYTES]
            self.note_progress()


class _Connector(aiohttp.TCPConnector):
    """Limits the time to connect, and tells each `Send` what connection it got."""

    def __init__(self, **options: Any) -> None:
        # No cap on connections: a queue here would look like a stalled provider.
        super().__init__(limit=0, socket_factory=_socket_with_keep_alive, **options)
        self._used_before: WeakSet[object] = WeakSet()

    async def connect(self, *arguments: Any, **options: Any) -> Connection:
        send = _current_send.get()
        with fail_after(send.connect_seconds):
            connection = await super().connect(*arguments, **options)
        send.is_on_kept_connection = connection.protocol in self._used_before
        send.note_progress()
        self._used_before.add(connection.protocol)
        return connection


def open_session(*, keeps_connections: bool) -> aiohttp.ClientSession:
    return aiohttp.ClientSession(
        connector=_Connector(keepalive_timeout=_IDLE_SECONDS) if keeps_connections else _Connector(force_close=True),
        timeout=aiohttp.ClientTimeout(),  # none, as aiohttp's own would run on while the gateway is suspended
        cookie_jar=aiohttp.DummyCookieJar(),
        skip_auto_headers=("accept-encoding", "content-type"),
        auto_decompress=False,
        max_line_size=_LONGEST_HEADER,
        max_field_size=_LONGEST_HEADER,
    )


def _socket_with_keep_alive(address: aiohttp.AddrInfoType) -> socket.socket:
    """TCP keep-alive finds a dead link while a model thinks, and keeps a NAT from forgetting a live one."""
    family, kind, protocol, _, _ = address
    new_socket = socket.socket(family, kind, protocol)
    new_socket.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
    for name, value in _KEEP_ALIVE_OPTIONS.items():
        with suppress(AttributeError, OSError):  # no system has all of them
            new_socket.setsockopt(socket.IPPROTO_TCP, getattr(socket, name), value)
    return new_socket


@lru_cache(maxsize=256)
def _url(url: str) -> yarl.URL:
    return yarl.URL(url, encoded=True)


@cache
def _certificates() -> ssl.SSLContext:
    """Those of certifi, or of SSL_CERT_FILE. Loading them takes a while, so it waits for the first use."""
    try:
        return httpx.create_ssl_context()
    except OSError as error:
        problem = f"the certificates in SSL_CERT_FILE or SSL_CERT_DIR cannot be read: {error}"
        raise httpx.ConnectError(problem) from error
