"""Uvicorn's WebSocket protocol, without the costs that ASGI puts on each message, and with a `ClientWatch`."""

import struct
from typing import Any

from uvicorn.protocols.websockets.websockets_sansio_impl import WebSocketsSansIOProtocol
from websockets.frames import CloseCode, Frame

from godex_py.protocol.errors import GatewayError
from godex_py.server.process.slow_clients import Awaited, WatchedProtocol
from godex_py.trace.record import TraceRecord

SEND_TEXTS = "websocket.send.texts"  # a message type of our own: `texts` holds UTF-8, and each is a frame
_WHOLE_TEXT = 0x81


class BatchingProtocol(WatchedProtocol, WebSocketsSansIOProtocol):
    """One WebSocket connection, which can send many frames in one write."""

    def awaited(self) -> Awaited | None:
        """Only the rest of a message that has begun. Between messages a client may be silent for any time."""
        is_within_message = self.frames or self.conn.reader.buffer
        return "upload" if is_within_message and not self.read_paused else None

    def refuse(self, error: GatewayError, record: TraceRecord) -> None:
        self.conn.fail(CloseCode.POLICY_VIOLATION, f"The upload outlasted server.client_seconds (request {record.id}).")
        self.close_sent = True
        self.frames = []
        self.transport.write(b"".join(self.conn.data_to_send()))
        self.transport.close()

    def send_receive_event_to_app(self) -> None:
        self.watch.restart_receiving()
        super().send_receive_event_to_app()

    def handle_text(self, event: Frame) -> None:
        """A request stays in bytes. Decoding it, only to encode it again, would cost more than the rest of a turn."""
        self.handle_bytes(event)

    async def send(self, message: Any) -> None:
        if message["type"] != SEND_TEXTS:
            await super().send(message)
            return
        await self.writable.wait()
        if self.close_sent or self.transport.is_closing():
            raise ConnectionResetError
        self.transport.write(b"".join([_header(len(text)) + text for text in message["texts"]]))


def _header(length: int) -> bytes:
    if length < 126:
        return struct.pack("!BB", _WHOLE_TEXT, length)
    if length < 2**16:
        return struct.pack("!BBH", _WHOLE_TEXT, 126, length)
    return struct.pack("!BBQ", _WHOLE_TEXT, 127, length)
