"""Sends one request on one aiohttp connection, and tracks its progress so that the pool can tell when it is stuck."""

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

_IDLE_SECONDS = 30  # how long an unused connection is kept
_LONGEST_HEADER = 65_536  # bytes
_LARGEST_SINGLE_WRITE = 1_000_000  # bytes; a larger body is uploaded in pieces
_PIECE_BYTES = 256_000
# A silent connection is probed after 30 s, and is dead after three unanswered probes 10 s apart.
# TCP_KEEPALIVE is macOS's name for TCP_KEEPIDLE.
_KEEP_ALIVE_OPTIONS = {"TCP_KEEPIDLE": 30, "TCP_KEEPALIVE": 30, "TCP_KEEPINTVL": 10, "TCP_KEEPCNT": 3}
_loading_certificates = threading.Lock()
# The send that the current task runs. aiohttp has no other way to pass it to the connector.
_current_send: ContextVar["Send"] = ContextVar("current_send")


class Route:
    """How a host is reached: through which proxy, and with which certificates. Making one may read files."""

    def __init__(self, url: httpx.URL, proxy_address: str | None) -> None:
        proxy = httpx.Proxy(proxy_address) if proxy_address else None
        self.proxy_url = str(proxy.url) if proxy else None  # without the password, because errors quote it
        self.proxy_login: dict[str, str] = {}  # the header that holds the proxy's user name and password
        if proxy and proxy.raw_auth:
            login = base64.b64encode(b":".join(proxy.raw_auth)).decode()
            self.proxy_login["proxy-authorization"] = f"Basic {login}"
        self.certificates: ssl.SSLContext | None = None  # None for plain HTTP
        if url.scheme == "https":
            with _loading_certificates:  # so that a burst of first requests loads them once
                self.certificates = _load_certificates()


class Send:
    """One transmission of a request. It runs in its own task, which ends when the headers of the reply have come."""

    def __init__(self, session: aiohttp.ClientSession, route: Route, request: httpx.Request) -> None:
        self.connect_seconds: float = request.extensions["timeout"]["connect"]
        self.is_on_kept_connection = False  # an earlier request has used its connection
        self._last_progress_at: float | None = None
        self.task = asyncio.create_task(self._run(session, route, request))

    @property
    def silent_seconds(self) -> float:
        """The time since the host last accepted a part of the request. It is 0 while connecting, which has a limit."""
        if self._last_progress_at is None:
            return 0
        return clock.now() - self._last_progress_at

    @property
    def response(self) -> aiohttp.ClientResponse | None:
        """The response, or None if the send is still running or has failed."""
        if self.task.done() and not self.task.cancelled() and not self.task.exception():
            return self.task.result()
        return None

    def result(self) -> aiohttp.ClientResponse:
        """The response, for a caller that will wait no longer. Raises the send's error, or a timeout if it runs on."""
        if not self.task.done():
            raise httpx.ReadTimeout("")
        return self.task.result()

    def note_progress(self) -> None:
        self._last_progress_at = clock.now()

    def close(self, keep: aiohttp.ClientResponse | None) -> None:
        """Cancel the send and close its connection, unless `keep` is its response."""
        self.task.cancel()
        response = self.response
        if response and response is not keep:
            response.close()
        # The task's traceback refers to this object. That cycle would keep the body alive until a garbage collection.
        del self.task

    async def _run(
        self, session: aiohttp.ClientSession, route: Route, request: httpx.Request
    ) -> aiohttp.ClientResponse:
        _current_send.set(self)
        # HTTPS goes through a proxy in a tunnel. The login then belongs in the request that opens the tunnel.
        is_tunnel = route.certificates is not None
        headers = {name.decode(): value.decode() for name, value in request.headers.raw}
        try:
            return await session.request(
                request.method,
                _parse_url(str(request.url)),
                headers=headers if is_tunnel else headers | route.proxy_login,
                proxy_headers=route.proxy_login if is_tunnel else None,
                data=self._payload(request.content),
                allow_redirects=False,
                proxy=route.proxy_url,
                ssl=route.certificates or True,
            )
        except aiohttp.ConnectionTimeoutError:
            raise httpx.ConnectTimeout("") from None
        except aiohttp.ClientHttpProxyError as error:
            raise httpx.ProxyError(f"the proxy answered {error.status}") from None
        finally:
            self.note_progress()  # so that a send which never connected counts as silent from now on

    def _payload(self, body: bytes) -> bytes | AsyncIterator[memoryview] | None:
        if len(body) > _LARGEST_SINGLE_WRITE:
            return self._upload_in_pieces(body)
        return body or None

    async def _upload_in_pieces(self, body: bytes) -> AsyncIterator[memoryview]:
        """Yield a body piece by piece, and note the progress that tells a slow upload from a stuck one.

        aiohttp asks for the next piece only when the one before has been sent.
        """
        for start in range(0, len(body), _PIECE_BYTES):
            yield memoryview(body)[start : start + _PIECE_BYTES]
            self.note_progress()


class _Connector(aiohttp.TCPConnector):
    """An aiohttp connector that limits the time to connect, and tells each `Send` whether its connection is reused."""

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
    """Open an aiohttp session for `Send`. It keeps no cookies, and leaves bodies and their headers as they are."""
    connector = _Connector(keepalive_timeout=_IDLE_SECONDS) if keeps_connections else _Connector(force_close=True)
    return aiohttp.ClientSession(
        connector=connector,
        timeout=aiohttp.ClientTimeout(),  # no limits, because aiohttp's would run on while the gateway is suspended
        cookie_jar=aiohttp.DummyCookieJar(),
        skip_auto_headers=("accept-encoding", "content-type"),
        auto_decompress=False,
        max_line_size=_LONGEST_HEADER,
        max_field_size=_LONGEST_HEADER,
    )


def _socket_with_keep_alive(address: aiohttp.AddrInfoType) -> socket.socket:
    """Make a socket with TCP keep-alive on.

    Keep-alive detects a dead connection while a model thinks, and keeps a NAT from forgetting a live one.
    """
    family, kind, protocol, _, _ = address
    new_socket = socket.socket(family, kind, protocol)
    new_socket.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
    for name, value in _KEEP_ALIVE_OPTIONS.items():
        with suppress(AttributeError, OSError):  # no system has all of them
            new_socket.setsockopt(socket.IPPROTO_TCP, getattr(socket, name), value)
    return new_socket


@lru_cache(maxsize=256)
def _parse_url(url: str) -> yarl.URL:
    return yarl.URL(url, encoded=True)


@cache
def _load_certificates() -> ssl.SSLContext:
    """The trusted certificates, from SSL_CERT_FILE or else certifi. Loading is slow, so it waits for the first use."""
    try:
        return httpx.create_ssl_context()
    except OSError as error:
        problem = f"the certificates in SSL_CERT_FILE or SSL_CERT_DIR cannot be read: {error}"
        raise httpx.ConnectError(problem) from error
