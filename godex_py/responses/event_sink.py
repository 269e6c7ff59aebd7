"""Delivers a response's events to the trace and, if it is streamed, to the client."""

import time
from asyncio import CancelledError
from collections.abc import Awaitable, Callable

from godex_py.bridge.stream.writer import EventWriter
from godex_py.protocol.events import ResponseEvent
from godex_py.trace.event_buffer import EventBuffer

# Sends events to the client. If the call is cancelled, none of them has been sent.
SendEvents = Callable[[list[ResponseEvent]], Awaitable[None]]


class EventSink:
    """The destination of one response's events. They collect in `writer`, and leave at each `flush`."""

    def __init__(self, writer: EventWriter, trace: EventBuffer | None = None) -> None:
        self.writer = writer
        self.quiet_since = time.monotonic()  # when the client last got an event
        self._trace = trace
        self._send: SendEvents | None = None
        self._unsent: list[ResponseEvent] = []

    @property
    def is_streaming(self) -> bool:
        return self._send is not None

    def stream_to(self, send: SendEvents | None) -> None:
        """Send the events to a client from now on, or with None to nobody."""
        self._send = send

    async def flush(self) -> None:
        """Deliver the events that have been written. This runs for every read from the provider."""
        events = self.writer.drain()
        if not events:
            return
        if self._trace is not None:
            self._trace.add([event.encoded for event in events])
        if self._send is None:
            return
        self.quiet_since = time.monotonic()
        if self._unsent:
            events, self._unsent = self._unsent + events, []
        try:
            await self._send(events)
        except CancelledError:
            # A shutdown came while the client was slow to read. These events go out with the terminal one.
            self._unsent = events
            raise
