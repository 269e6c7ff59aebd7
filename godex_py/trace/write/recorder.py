"""Writes records in the background. A request only ever appends to memory, so the trace cannot hurt it.

A running request holds its bodies anyway, so they cost nothing, and most are written before it ends. What is left of
an ended request waits in a queue and is charged to the `Backlog`. The writer takes one bounded batch at a time.
"""

import asyncio
from collections import deque
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from functools import partial
from pathlib import Path
from typing import Any

import anyio

from godex_py.bridge.stream.writer import Status
from godex_py.config import Trace
from godex_py.trace.record import Body, TraceRecord
from godex_py.trace.write.backlog import LARGE_PAYLOAD_BYTES, Backlog, Charge
from godex_py.trace.write.losses import NO_ROOM, Losses
from godex_py.trace.write.writer import TraceWriter
from godex_py.util.secrets import Secrets

_INTERVAL_SECONDS = 0.4
# A running stream is written less often, so that a row holds more of its events, and all the less when there are many.
_STREAM_INTERVAL_MS, _MS_A_STREAM, _LONGEST_INTERVAL_MS = 2000, 50, 6000
_FLUSH_BYTES = 12_000_000
_BATCH_BYTES = 24_000_000
_RECORD_BYTES = 4000  # of memory, beside its texts


class _TracedRecord(TraceRecord):
    """A record that will be written. It tells its recorder when it gets a body, and when it ends."""

    def __init__(self, recorder: "Recorder", client: str, key_name: str | None) -> None:
        self.charge = Charge(key_name or "")
        self.written_at_ms: float | None = None
        self.body_bytes = 0  # of all its bodies, written or not
        self._recorder = recorder
        super().__init__(client, partial(recorder.reserve_events, self.charge), key_name)

    @property
    def unwritten_bytes(self) -> int:
        return self.payload_bytes + self.charge.sizes.get("running events", 0)

    def body(self, side: str, document: dict[str, Any] | bytes, size: int) -> None:
        if not self._recorder.settings.capture_payload:
            document, size = b"", 0
        self.bodies.append(Body(len(self.attempts) or None, side, document, size))
        self.body_bytes += size
        self._recorder.note_body(size)

    def finish(self, status: Status) -> None:
        was_running = self.status == "in_progress"
        super().finish(status)
        if was_running:
            self._recorder.note_end(self)


class Recorder:
    def __init__(
        self,
        path: Path,
        settings: Trace,
        known_keys: Secrets,
        gateway_settings: bytes,
        count_lost: Callable[[int], None],
    ) -> None:
        """`gateway_settings` are stored once, so that a request can be replayed as it was configured."""
        self.settings = settings
        self._writer = TraceWriter(path, settings, known_keys, gateway_settings)
        self._backlog = Backlog(settings.max_size_mb * 1e6)
        self._losses = Losses(count_lost)
        self._running: dict[_TracedRecord, None] = {}  # an ordered set
        # Ended requests, by their payload. Each batch takes from every queue, so small ones do not wait for large ones.
        self._bare: deque[_TracedRecord] = deque()
        self._small: deque[_TracedRecord] = deque()
        self._large: deque[_TracedRecord] = deque()
        self._batch: list[_TracedRecord] = []  # it stays until it is written
        self._is_behind = False  # the last batch could not take all that was due
        self._arrived_bytes = 0  # since the last batch
        self._wake: anyio.Event | None = None
        self._stopping = False

    def begin(self, client: str, key_name: str | None = None) -> TraceRecord:
        if not self.settings.enabled:
            return TraceRecord(client, lambda size: False, key_name)
        record = _TracedRecord(self, client, key_name)
        self._running[record] = None
        return record

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        async with anyio.create_task_group() as tasks:
            if self.settings.enabled:
                self._wake = anyio.Event()
                await self._flush()  # creates the file, or says at once why it cannot
                tasks.start_soon(self._write_until_stopped)
            try:
                yield
            finally:
                self._stopping = True
                if self._wake:
                    self._wake.set()

    def reserve_events(self, charge: Charge, size: int) -> bool:
        """Whether a running request may keep so many more bytes of events."""
        if not self._backlog.reserve(charge, "running events", size):
            self._losses.add(1, NO_ROOM)
            return False
        self._note_arrival(size)
        return True

    def note_body(self, size: int) -> None:
        self._backlog.add_running(size)
        self._note_arrival(size)

    def note_end(self, record: _TracedRecord) -> None:
        if self._wake:
            # Not at once: a request ends just before its last events are added and sent.
            asyncio.get_running_loop().call_soon(self._enqueue, record)

    def _note_arrival(self, size: int) -> None:
        """Wake the writer early once much has come."""
        self._arrived_bytes += size
        if self._arrived_bytes > _FLUSH_BYTES and self._wake and not self._backlog.is_stalled:
            self._wake.set()

    def _enqueue(self, live: _TracedRecord) -> None:
        del self._running[live]
        self._backlog.add_running(-live.body_bytes)
        record = self._hand_over(live)
        if not self._backlog.reserve(record.charge, "rows", _row_bytes(record)):
            self._losses.add(record.row_count, NO_ROOM)
        elif not self._backlog.reserve_payload(record.charge, record):
            self._losses.add(record.drop_payload(NO_ROOM), NO_ROOM)
            self._bare.append(record)
        elif record.payload_bytes > LARGE_PAYLOAD_BYTES:
            self._large.append(record)
        else:
            self._small.append(record)

    def _hand_over(self, live: _TracedRecord) -> _TracedRecord:
        record = live.hand_over()
        live.written_at_ms = live.elapsed_ms
        self._backlog.release(live.charge, "running events")
        return record

    async def _write_until_stopped(self) -> None:
        with anyio.CancelScope(shield=True):
            while self._wake and not self._stopping:
                with anyio.move_on_after(_INTERVAL_SECONDS):
                    await self._wake.wait()
                self._wake = anyio.Event()
                if self._running or self._has_waiting or self._writer.has_chores:
                    await self._flush()
                self._losses.log_when_due()
            await self._close()

    @property
    def _has_waiting(self) -> bool:
        return bool(self._batch or self._bare or self._small or self._large)

    async def _close(self) -> None:
        for record in self._running:
            record.finish("cancelled")
        await asyncio.sleep(0)  # they are enqueued
        await self._flush()
        for record in (*self._batch, *self._bare, *self._small, *self._large):
            self._losses.add(record.row_count, "the gateway stopped before they were written")
        self._losses.log()
        await anyio.to_thread.run_sync(self._writer.close)

    async def _flush(self) -> None:
        """Write all that is due, until the file takes no more."""
        while True:
            is_retry = bool(self._batch)
            if not is_retry:
                self._batch = self._next_batch()
            await self._write_batch()
            if self._backlog.is_stalled or not (is_retry or self._is_behind):
                return
            self._losses.log_when_due()

    def _next_batch(self) -> list[_TracedRecord]:
        self._arrived_bytes, self._is_behind = 0, False
        batch = []
        for queue in (self._bare, self._small, self._large):
            room = _BATCH_BYTES
            while queue and room > 0:
                batch.append(queue.popleft())
                room -= _RECORD_BYTES + batch[-1].payload_bytes
            if queue:
                self._is_behind = True
        room = _BATCH_BYTES
        for live in filter(self._is_due, self._running):
            if live.unwritten_bytes > LARGE_PAYLOAD_BYTES:
                if room <= 0:
                    self._is_behind = True
                    continue
                room -= live.unwritten_bytes
            batch.append(self._hand_over(live))
        return batch

    def _is_due(self, live: _TracedRecord) -> bool:
        if live.status != "in_progress":  # it is about to be enqueued
            return False
        if live.written_at_ms is None or live.unwritten_bytes > LARGE_PAYLOAD_BYTES:
            return True
        interval = min(max(_STREAM_INTERVAL_MS, _MS_A_STREAM * len(self._running)), _LONGEST_INTERVAL_MS)
        return live.elapsed_ms - live.written_at_ms > interval

    async def _write_batch(self) -> None:
        queued = [(self._small, len(self._small)), (self._large, len(self._large))]
        result = await anyio.to_thread.run_sync(self._writer.write, self._batch)
        for cause, rows in result.lost_rows.items():
            self._losses.add(rows, cause)
        done, self._batch = self._batch[: result.done], self._batch[result.done :]
        for record in done:
            if record.status != "in_progress":
                self._backlog.release(record.charge)
        self._backlog.is_stalled = bool(self._batch)
        if result.failure:
            # A lock will go, but a full disk or damage may stay. Only the rows that tell of the loss wait for that.
            failed = [queue.popleft() for queue, count in queued for _ in range(count)]
            self._bare += failed
            for record in (*self._batch, *failed):
                self._losses.add(record.drop_payload(result.failure), result.failure)
                if record.status != "in_progress":
                    self._backlog.release(record.charge, "small payloads", "large payloads")


def _row_bytes(record: TraceRecord) -> int:
    """The memory that a record takes without its payload. A client can make any of these texts long."""
    texts = [record.thread, record.model, *(error.message for error in record.errors)]
    for decision in record.decisions:
        texts += (decision.subject, decision.reason)
    return _RECORD_BYTES + sum(len(text) for text in texts if text)
