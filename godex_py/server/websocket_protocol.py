"""Uvicorn's WebSocket protocol, without the costs that ASGI puts on each message."""

import struct
from typing import Any

from uvicorn.protocols.websockets.websockets_sansio_impl import WebSocketsSansIOProtocol
from websockets.frames import Frame

SEND_TEXTS = "websocket.send.texts"  # a message type of our own: `texts` holds UTF-8, and each is a frame
_WHOLE_TEXT = 0x81


class BatchingProtocol(WebSocketsSansIOProtocol):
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
