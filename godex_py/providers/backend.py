"""One call to a provider over HTTP: a body goes up, and batches of neutral deltas come down."""

import re
import time
from collections.abc import AsyncGenerator, Iterable
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime
from typing import Protocol

import anyio
import httpx
import msgspec

from godex_py.config import Upstream
from godex_py.protocol import sse
from godex_py.protocol.decisions import Decisions
from godex_py.protocol.deltas import Delta
from godex_py.protocol.faults import Fault, Kind
from godex_py.protocol.jsontext import UNREADABLE, is_object
from godex_py.protocol.moulds import Events, MouldFinder
from godex_py.providers.codec import codec_of
from godex_py.providers.errors import classify, fault_of, reported_error
from godex_py.providers.target import Target
from godex_py.providers.transport import headers_for, read_bounded, reads_of

_RETRY_DELAY = re.compile(r'"retryDelay": ?"([\d.]+)s"')  # as Google's APIs say it
_MARKUP = re.compile(r"<(script|style)\b.{0,20000}?</\1>|<[^<>]*>", re.DOTALL | re.IGNORECASE)


class Witness(Protocol):
    """Is told what came over the wire."""

    http_status: int | None
    finish_reason: str | None

    def received(self, batch: list[Events]) -> None: ...

    def received_body(self, body: bytes) -> None: ...


class HttpCall:
    def __init__(self, target: Target, limits: Upstream, decisions: Decisions, witness: Witness) -> None:
        self._target = target
        self._limits = limits
        self._witness = witness
        codec = codec_of(target.model.api)
        self._url = codec.url(target)
        self._decisions = decisions
        self._framing = sse.Reader()
        self._moulds = MouldFinder()
        self._reader = codec.reader(target, decisions)

    async def deltas(self, transport: httpx.AsyncBaseTransport, body: bytes) -> AsyncGenerator[Iterable[Delta]]:
        """Yield all that one read held at a time. Closing this generator closes the upstream connection."""
        response = await self._send(transport, body)
        self._witness.http_status = response.status_code
        try:
            if response.status_code != 200:
                raise self._failure(response, await read_bounded(response, self._limits.max_event_mb * 1e6))
            broken: Fault | None = None
            last_event = time.monotonic()
            try:
                async for read in reads_of(response):
                    if events := self._framing.feed(read):
                        batch = self._moulds.group(events)
                        self._witness.received(batch)
                        yield self._reader.deltas(batch)
                        if self._reader.done:
                            return
                        last_event = time.monotonic()
                    elif time.monotonic() - last_event > self._limits.stall_seconds:  # nothing but comments
                        raise httpx.ReadTimeout("")
                    elif self._framing.held_bytes > self._limits.max_event_mb * 1e6:
                        cause = f"one event is larger than upstream.max_event_mb, {self._limits.max_event_mb:g} MB"
                        raise fault_of(self._target, Kind.UNAVAILABLE, "stream", cause)
            except httpx.RequestError as error:
                broken = self._link_fault(error)
            yield self._last_deltas(response, broken)
            # After a finish reason the reply is whole, and a broken link can have cost only its usage.
            if broken and not self._reader.finish_reason:
                raise broken
        finally:
            self._witness.finish_reason = self._reader.finish_reason
            with anyio.CancelScope(shield=True):
                await response.aclose()

    async def _send(self, transport: httpx.AsyncBaseTransport, body: bytes) -> httpx.Response:
        headers = headers_for(self._target)
        timeout = {"connect": self._limits.connect_seconds, "read": self._limits.stall_seconds}
        limits = {"timeout": timeout, "largest_event": self._limits.max_event_mb * 1e6}
        request = httpx.Request("POST", self._url, headers=headers, content=body, extensions=limits)
        try:
            # The read timeout covers only the body.
            with anyio.fail_after(self._limits.connect_seconds + self._limits.stall_seconds):
                response = await transport.handle_async_request(request)
        except Fault:
            raise
        except Exception as error:  # the transport maps only some of aiohttp's errors, and not a reply that is no HTTP
            raise self._link_fault(error) from None
        if request.extensions.get("sent_twice"):
            self._decisions.repaired("upstream", "the host had closed a kept connection; sent again on a new one")
        return response

    def _last_deltas(self, response: httpx.Response, broken: Fault | None) -> Iterable[Delta]:
        """What is left at the end: an event that no blank line closed, or a reply that was never a stream."""
        plain = self._framing.plain_body()
        last = self._framing.remainder() if plain is None else plain
        if plain:
            self._witness.received_body(plain)
        elif last:
            self._witness.received([Events([last])])
        text = last.decode(errors="replace")
        if is_object(text):
            return self._reader.deltas([Events([last])])
        if plain and not broken and text.lstrip().startswith("<"):
            cause = f"{self._where(response)}, a web page"
            raise fault_of(self._target, Kind.WRONG_ADDRESS, "upstream", cause, _readable(text))
        if plain and not broken and text.strip() and not text.lstrip().startswith(":"):
            raise fault_of(self._target, Kind.UNAVAILABLE, "upstream", f"{self._where(response)}, unreadable", text)
        return ()

    def _failure(self, response: httpx.Response, body: bytes) -> Fault:
        self._witness.received_body(body)
        text = body.decode(errors="replace").strip().removeprefix("data:")
        try:
            error = reported_error(self._target, msgspec.json.decode(text))
        except UNREADABLE:
            error = None
        codes, words = error or ([], _readable(text))
        fault = classify(self._target, "upstream", response.status_code, codes, words, self._where(response))
        if fault.kind in (Kind.THROTTLED, Kind.UNAVAILABLE):
            in_body = _RETRY_DELAY.search(text)
            fault.retry_after = _retry_after(response.headers.get("retry-after") or (in_body[1] if in_body else ""))
        return fault

    def _link_fault(self, error: Exception) -> Fault:
        cause, words = f"the connection to {self._url} failed", str(error) or type(error).__name__
        if isinstance(error, httpx.ReadTimeout | TimeoutError):
            cause = f"{self._url} was silent for {self._limits.stall_seconds:g} s, which is upstream.stall_seconds"
            fault = fault_of(
                self._target, Kind.UNAVAILABLE, "stream" if self._witness.http_status else "upstream", cause
            )
            fault.code = "upstream_stalled"
            return fault
        if isinstance(error, httpx.ConnectTimeout):
            words = f"no answer in {self._limits.connect_seconds:g} s, which is upstream.connect_seconds"
        if self._witness.http_status is None:
            fault = fault_of(
                self._target, Kind.UNAVAILABLE, "upstream", cause, words, "Check the network and base_url."
            )
        else:
            fault = fault_of(self._target, Kind.UNAVAILABLE, "stream", cause, words)
        fault.code = "connection_failed"
        return fault

    def _where(self, response: httpx.Response) -> str:
        return f"HTTP {response.status_code} from {self._url}"


def _readable(page: str) -> str:
    return _MARKUP.sub(" ", page[:50_000]) if page.lstrip().startswith("<") else page


def _retry_after(header: str) -> float | None:
    if re.fullmatch(r"\d{1,9}(\.\d+)?", header):
        return float(header)
    try:
        return max((parsedate_to_datetime(header) - datetime.now(UTC)).total_seconds(), 0)
    except (ValueError, TypeError):
        return None
