"""Uvicorn's HTTP protocol, with limits on how slowly a client may send and how large its headers may be.

Uvicorn has no such settings, and an ASGI app sees a request only once its headers are whole. So this subclasses one of
uvicorn's internal classes, and pyproject.toml caps uvicorn's version.
"""

from typing import Any

from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

from godex_py.protocol.errors import GatewayError
from godex_py.server.endpoints.replies import error_reply
from godex_py.server.fronts.responses import ResponsesFront
from godex_py.server.process.slow_clients import Awaited, WatchedProtocol
from godex_py.trace.record import TraceRecord

_LARGEST_HEADERS = 1_000_000
_LAST_READ_SECONDS = 0.5


class WatchedHttpProtocol(WatchedProtocol, HttpToolsProtocol):
    """One HTTP connection. It tells its `ClientWatch` how far a request has come."""

    def __init__(self, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options)
        self._arriving: Awaited | None = None  # the part of a request that has begun and not ended
        self._header_bytes = 0

    def awaited(self) -> Awaited | None:
        is_answering = self.cycle is not None and not self.cycle.response_complete
        if self.flow.read_paused or self.pipeline:
            return None
        if is_answering:
            return "upload" if self._arriving == "upload" else None
        if self.timeout_keep_alive_task:  # between requests, uvicorn's own limit holds
            return None
        return self._arriving or "request"

    def refuse(self, error: GatewayError, record: TraceRecord) -> None:
        has_begun_reply = self._arriving == "upload" and self.cycle.response_started
        if not has_begun_reply:
            reply = error_reply(ResponsesFront(headers={}), error, record)
            headers = [*reply.raw_headers, (b"connection", b"close")]
            head = b"HTTP/1.1 408 Request Timeout\r\n" + b"".join(b"%b: %b\r\n" % header for header in headers)
            self.transport.write(head + b"\r\n" + reply.body)
        self.transport.close()

    def data_received(self, data: bytes) -> None:
        super().data_received(data)
        if self._arriving == "headers" and not self.transport.is_closing():
            self._header_bytes += len(data)
            if self._header_bytes > _LARGEST_HEADERS:  # the parser would gather them without end
                self.logger.warning("A client sent more than 1 MB of headers, and was dropped.")
                self.send_400_response("The headers are too large.")

    def on_message_begin(self) -> None:
        self._arriving, self._header_bytes = "headers", 0
        self.watch.restart_receiving()
        super().on_message_begin()

    def on_headers_complete(self) -> None:
        self._arriving = "upload"
        self.watch.restart_receiving()
        super().on_headers_complete()

    def on_message_complete(self) -> None:
        self._arriving = None
        super().on_message_complete()

    def timeout_keep_alive_handler(self) -> None:
        """Read once more before closing: if the gateway was suspended, a request may be waiting."""
        self.timeout_keep_alive_task = self.loop.call_later(_LAST_READ_SECONDS, super().timeout_keep_alive_handler)
