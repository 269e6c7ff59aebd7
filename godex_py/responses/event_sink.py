"""Hands a turn's events to the trace and, if it streams, to the client."""

import time
from asyncio import CancelledError
from collections.abc import Awaitable, Callable

from godex_py.bridge.stream.writer import EventWriter
from godex_py.protocol.events import ResponseEvent
from godex_py.trace.event_buffer import EventBuffer

Send = Callable[[list[ResponseEvent]], Awaitable[None]]  # if it is cancelled, none of them has gone out


class EventSink:
    def __init__(self, writer: EventWriter, trace: EventBuffer, send: Send) -> None:
        self.is_streaming = False
        self.quiet_since = time.monotonic()
        self._writer = writer
        self._trace = trace
        self._send = send
        self._unsent: list[ResponseEvent] = []

    async def flush(self) -> None:
        if events := self._writer.drain():
            self._trace.add([event.encoded for event in events])
            if self.is_streaming:
                self.quiet_since = time.monotonic()
                if self._unsent:
                    events, self._unsent = self._unsent + events, []
                try:
                    await self._send(events)
                except CancelledError:  # by a shutdown, while the client was slow to read
                    self._unsent = events
                    raise
