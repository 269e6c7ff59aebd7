"""One call to a provider over HTTP: a body goes up, and batches of neutral deltas come down."""

import logging
import re
from collections.abc import AsyncGenerator, Iterable
from contextlib import suppress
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
from godex_py.protocol.errors import ErrorKind, GatewayError, Stage
from godex_py.protocol.json_text import JSON_ERRORS, is_json_object
from godex_py.protocol.templates import EncodedEvents, TemplateLearner
from godex_py.providers.codecs.base import codec_of
from godex_py.providers.errors import classify, connection_error, provider_error, reported_error
from godex_py.providers.http.transport import HeaderWait, headers_for, read_bounded, reads_of
from godex_py.providers.registry.target import Target
from godex_py.util.clock import Suspension, clock, fail_after

_RETRY_DELAY = re.compile(r'"retryDelay": ?"([\d.]+)s"')  # as Google's APIs say it
_MARKUP = re.compile(r"<(script|style)\b.{0,20000}?</\1>|<[^<>]*>", re.DOTALL | re.IGNORECASE)
# The end of an upload may still be in the buffers of the system or a proxy, and a long prompt takes longer to read.
# So the wait for headers grows by its own length for each of these, up to about what such buffers hold.
_BYTES_PER_HEADER_WAIT = 2_000_000
_MOST_BUFFERED_BYTES = 4_000_000
_CATCHING_UP_SECONDS = 5  # events this soon after a suspension may have arrived during it
_log = logging.getLogger("godex")


class AttemptObserver(Protocol):
    """Is told what came over the wire."""

    http_status: int | None
    finish_reason: str | None

    def received(self, batch: list[EncodedEvents]) -> None: ...

    def received_body(self, body: bytes) -> None: ...


class HttpCall:
    """A request to a provider's HTTP API, and the reading of its reply."""

    def __init__(self, target: Target, limits: Upstream, decisions: Decisions, observer: AttemptObserver) -> None:
        self._target = target
        self._limits = limits
        self._witness = observer
        codec = codec_of(target.model.api)
        self._url = codec.url(target)
        self._decisions = decisions
        self._framing = sse.EventParser()
        self._moulds = TemplateLearner()
        self._reader = codec.reader(target, decisions)
        self._earlier_suspension = clock.last_suspension()
        self._last_event = clock.now()

    async def deltas(self, transport: httpx.AsyncBaseTransport, body: bytes) -> AsyncGenerator[Iterable[Delta]]:
        """Yield all that one read held at a time. Closing this generator closes the upstream connection."""
        response = await self._send(transport, body)
        self._witness.http_status = response.status_code
        try:
            if response.status_code != 200:
                raise self._failure(response, await self._error_body(response))
            broken: GatewayError | None = None
            self._last_event = clock.now()
            try:
                async for read in reads_of(response):
                    if events := self._framing.feed(read):
                        batch = self._moulds.group(events)
                        self._witness.received(batch)
                        yield self._reader.deltas(batch)
                        if self._reader.done:
                            return
                        self._last_event = clock.now()
                    elif clock.now() - self._last_event > self._limits.stall_seconds:  # nothing but comments
                        raise httpx.ReadTimeout("")
                    elif self._framing.held_bytes > self._limits.max_event_mb * 1e6:
                        cause = f"one event is larger than upstream.max_event_mb, {self._limits.max_event_mb:g} MB"
                        raise provider_error(self._target, ErrorKind.UNAVAILABLE, "stream", cause)
            except httpx.RequestError as error:
                broken = self._link_fault(error)
            yield self._last_deltas(response, broken)
            # After a finish reason the reply is whole, and a broken link can have cost only its usage.
            if broken and not self._reader.finish_reason:
                raise broken
            if not (self._reader.finish_reason or self._reader.done) and self._suspension():
                raise self._link_fault(httpx.ReadError("the reply ended early"))
        finally:
            self._witness.finish_reason = self._reader.finish_reason
            with anyio.CancelScope(shield=True):
                await response.aclose()

    async def _send(self, transport: httpx.AsyncBaseTransport, body: bytes) -> httpx.Response:
        wait = self._header_wait(len(body))
        limits = {
            "timeout": {"connect": self._limits.connect_seconds, "read": self._limits.stall_seconds},
            "header_wait": wait,
            "largest_event": self._limits.max_event_mb * 1e6,
        }
        request = httpx.Request("POST", self._url, headers=headers_for(self._target), content=body, extensions=limits)
        try:
            return await transport.handle_async_request(request)
        except GatewayError:
            raise
        except Exception as error:  # the transport maps only some of aiohttp's errors, and not a reply that is no HTTP
            raise self._link_fault(error, wait) from None

    async def _error_body(self, response: httpx.Response) -> bytes:
        """No model is thinking any more, so it gets only the short wait. The status says enough without it."""
        with suppress(TimeoutError), fail_after(self._limits.header_seconds):
            return await read_bounded(response, self._limits.max_event_mb * 1e6)
        return b""

    def _header_wait(self, body_size: int) -> HeaderWait:
        limits, may_be_late = self._limits, self._target.model.late_headers
        resend_after = limits.header_seconds * (1 + min(body_size, _MOST_BUFFERED_BYTES) / _BYTES_PER_HEADER_WAIT)
        give_up_after = limits.stall_seconds
        if not may_be_late:
            give_up_after = min(2 * resend_after + limits.header_seconds, limits.stall_seconds)
        return HeaderWait(
            resend_after=min(resend_after, give_up_after),
            give_up_after=give_up_after,
            headers_may_be_late=may_be_late,
            on_closed_connection=self._note_closed_connection,
            on_silent_connection=self._note_silent_connection,
        )

    # Replay knows these two decisions by their last words, and does not expect to see them again.
    def _note_closed_connection(self) -> None:
        self._decisions.repaired("upstream", "the host had closed a kept connection; sent again on a new one")

    def _note_silent_connection(self) -> None:
        reason = "the connection was silent for upstream.header_seconds; sent again on a new one"
        self._decisions.repaired("upstream", reason)
        name = self._target.provider.name
        _log.warning("%s has not replied yet, so the request is sent again on a new connection.", name)

    def _last_deltas(self, response: httpx.Response, broken: GatewayError | None) -> Iterable[Delta]:
        """What is left at the end: an event that no blank line closed, or a reply that was never a stream."""
        plain = self._framing.plain_body()
        last = self._framing.remainder() if plain is None else plain
        if plain:
            self._witness.received_body(plain)
        elif last:
            self._witness.received([EncodedEvents([last])])
        text = last.decode(errors="replace")
        if is_json_object(text):
            return self._reader.deltas([EncodedEvents([last])])
        if plain and not broken and text.lstrip().startswith("<"):
            cause = f"{self._where(response)}, a web page"
            raise provider_error(self._target, ErrorKind.WRONG_ADDRESS, "upstream", cause, _readable(text))
        if plain and not broken and text.strip() and not text.lstrip().startswith(":"):
            raise provider_error(
                self._target, ErrorKind.UNAVAILABLE, "upstream", f"{self._where(response)}, unreadable", text
            )
        return ()

    def _failure(self, response: httpx.Response, body: bytes) -> GatewayError:
        self._witness.received_body(body)
        text = body.decode(errors="replace").strip().removeprefix("data:")
        try:
            error = reported_error(self._target, msgspec.json.decode(text))
        except JSON_ERRORS:
            error = None
        codes, words = error or ([], _readable(text))
        fault = classify(self._target, "upstream", response.status_code, codes, words, self._where(response))
        if fault.kind in (ErrorKind.THROTTLED, ErrorKind.UNAVAILABLE):
            in_body = _RETRY_DELAY.search(text)
            fault.retry_after = _retry_after(response.headers.get("retry-after") or (in_body[1] if in_body else ""))
        return fault

    def _link_fault(self, error: Exception, header_wait: HeaderWait | None = None) -> GatewayError:
        """The fault for a connection that failed or stayed silent. `header_wait` is given if no headers have come."""
        stage: Stage = "upstream" if header_wait else "stream"
        if suspension := self._suspension():
            message = (
                f"The gateway was suspended for {suspension.seconds:.0f} s (by sleep, Ctrl-Z or SIGSTOP), "
                f"and lost its connection to {self._target.provider.name}. Try again."
            )
            return GatewayError(ErrorKind.UNAVAILABLE, stage, "connection_failed", message)
        if isinstance(error, httpx.ReadTimeout):
            return self._stall_fault(stage, header_wait)
        if isinstance(error, httpx.ConnectTimeout):
            error = TimeoutError(f"no answer in {self._limits.connect_seconds:g} s, which is upstream.connect_seconds")
        fix = "Check the network and base_url." if header_wait else None
        fault = connection_error(self._target, stage, self._url, error, fix)
        fault.code = "connection_failed"
        return fault

    def _stall_fault(self, stage: Stage, header_wait: HeaderWait | None) -> GatewayError:
        cause = f"{self._url} was silent for {self._limits.stall_seconds:g} s, which is upstream.stall_seconds"
        fix = None
        if header_wait and header_wait.give_up_after < self._limits.stall_seconds:
            cause = f"{self._url} was silent for {header_wait.give_up_after:.0f} s, also on a second connection"
            fix = (
                "Try again, or use another provider. If this host sends nothing until its first token, "
                f"set providers.{self._target.provider.name}.late_headers to true, or raise upstream.header_seconds."
            )
        error = provider_error(self._target, ErrorKind.UNAVAILABLE, stage, cause, fix=fix)
        error.code = "upstream_stalled"
        return error

    def _suspension(self) -> Suspension | None:
        """A suspension of the gateway during this call, unless the reply has since shown that the link survived it."""
        suspension = clock.last_suspension()
        if suspension is None or suspension is self._earlier_suspension:
            return None
        return suspension if self._last_event < suspension.at + _CATCHING_UP_SECONDS else None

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
