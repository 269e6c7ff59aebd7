"""An httpx transport on aiohttp, which keeps connections for reuse.

A token costs less than half of what it does in httpx's own: a read takes all that has come, and sets no timer.
"""

import asyncio
import math
from typing import Self

import aiohttp
import anyio
import httpx

from godex_py.providers.http.send import Route, Send, open_session
from godex_py.providers.http.transport import HeaderWait, proxy_to
from godex_py.util.clock import clock, fail_after

_WATCH_SECONDS = 2
_CLOSING_SECONDS = 0.05
_CLOSED_BY_HOST = (aiohttp.ServerDisconnectedError, aiohttp.ClientOSError, aiohttp.ClientConnectionResetError)
# For a caller that puts a time limit of its own on the whole call.
_NO_TIMEOUT = {"connect": math.inf, "read": None}
_NO_HEADER_WAIT = HeaderWait(resend_after=math.inf, give_up_after=math.inf)


class Pool(httpx.AsyncBaseTransport):
    """The connections to all hosts. Each request takes the proxy that its own address calls for."""

    def __init__(self) -> None:
        self._kept = open_session(keeps_connections=True)
        self._fresh = open_session(keeps_connections=False)
        # Both go by origin, and origins come only from the settings.
        self._routes: dict[str, Route] = {}
        self._slow_origins: set[str] = set()

    async def handle_async_request(self, request: httpx.Request) -> httpx.Response:
        timeout = request.extensions.setdefault("timeout", _NO_TIMEOUT)
        origin = f"{request.url.scheme}://{request.url.netloc.decode()}"
        if origin not in self._routes:
            self._routes[origin] = await _find_route(request.url, timeout["connect"])
        sends: list[Send] = []
        response = None
        try:
            response = await self._response(request, origin, sends)
        finally:
            for send in sends:
                send.close(keep=response)
        return httpx.Response(response.status, headers=response.raw_headers, stream=_Body(response, timeout["read"]))

    async def aclose(self) -> None:
        await self._kept.close()
        await self._fresh.close()

    async def _response(self, request: httpx.Request, origin: str, sends: list[Send]) -> aiohttp.ClientResponse:
        """Send the request, and again if its connection may be dead. Each send is added to `sends`."""
        wait: HeaderWait = request.extensions.get("header_wait", _NO_HEADER_WAIT)

        def send_on(session: aiohttp.ClientSession) -> Send:
            sends.append(Send(session, self._routes[origin], request))
            return sends[-1]

        first = send_on(self._fresh if origin in self._slow_origins else self._kept)
        await _until_one_ends([first], wait.resend_after)
        if first.task.done() and first.is_on_kept_connection and isinstance(first.task.exception(), _CLOSED_BY_HOST):
            wait.on_closed_connection()
            first = send_on(self._fresh)
            await _until_one_ends([first], wait.resend_after)
        if first.task.done():
            return first.result()

        is_silence_suspect = first.is_on_kept_connection or not wait.headers_may_be_late
        if not is_silence_suspect or wait.resend_after >= wait.give_up_after:
            await _until_one_ends([first], wait.give_up_after)
            return first.result()

        # The first send stays open. If the host is only slow, its work so far is not thrown away.
        wait.on_silent_connection()
        second = send_on(self._fresh)
        response = await _first_response(first, second, wait.give_up_after - wait.resend_after)
        if response is first.response and wait.headers_may_be_late:
            self._slow_origins.add(origin)  # new connections are not suspect, so it never gets a second copy again
        return response


async def _find_route(url: httpx.URL, connect_seconds: float) -> Route:
    """In a thread: certificates are files, and the system's proxy rules may look up the host's name."""
    try:
        with fail_after(connect_seconds):
            return await anyio.to_thread.run_sync(lambda: Route(url, proxy_to(str(url))), abandon_on_cancel=True)
    except TimeoutError:
        raise httpx.ConnectTimeout("") from None


async def _until_one_ends(sends: list[Send], silent_seconds: float) -> bool:
    """Wait for one more of the sends to end. False if none is running, or all have been silent for so long."""
    running = [send.task for send in sends if not send.task.done()]
    while running and (seconds_left := silent_seconds - min(send.silent_seconds for send in sends)) > 0:
        ended, _ = await asyncio.wait(running, timeout=seconds_left, return_when=asyncio.FIRST_COMPLETED)
        if ended:
            return True
    return False


async def _first_response(first: Send, second: Send, silent_seconds: float) -> aiohttp.ClientResponse:
    """The response to whichever of two sends of one request is answered first.

    A host may turn the second away because it is busy with the first, so its error counts only if nothing else comes.
    """
    while await _until_one_ends([first, second], silent_seconds):
        if first.response:
            return first.response
        if second.response and second.response.status == 200:
            break
    return second.result()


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
        self._waiting_since = clock.now()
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
        left = self._stall_seconds - (0 if self._waiting_since is None else clock.now() - self._waiting_since)
        link, content = self._response.connection, self._response.content
        if self._waiting_since and link and link.closed and not content.is_eof():  # aiohttp tells no reader of that
            content.set_exception(httpx.ReadError("the reply is not valid HTTP"))
        elif left > 0:
            self._timer = asyncio.get_running_loop().call_later(
                min(max(left, 0.01), _WATCH_SECONDS), self._check_for_stall
            )
        else:
            content.set_exception(httpx.ReadTimeout(""))
