"""Hands a turn's events to the trace and, if it streams, to the client."""

import time
from asyncio import CancelledError
from collections.abc import Awaitable, Callable

from godex_py.bridge.events import EventWriter
from godex_py.protocol.moulds import Events
from godex_py.trace.event_packing import Lane

Send = Callable[[list[Events]], Awaitable[None]]  # if it is cancelled, none of them has gone out


class Outlet:
    def __init__(self, writer: EventWriter, trace: Lane, send: Send) -> None:
        self.is_streaming = False
        self.quiet_since = time.monotonic()
        self._writer = writer
        self._trace = trace
        self._send = send
        self._unsent: list[Events] = []

    async def flush(self) -> None:
        if events := self._writer.drain():
            self._trace.add(events)
            if self.is_streaming:
                self.quiet_since = time.monotonic()
                if self._unsent:
                    events, self._unsent = self._unsent + events, []
                try:
                    await self._send(events)
                except CancelledError:  # by a shutdown, while the client was slow to read
                    self._unsent = events
                    raise
