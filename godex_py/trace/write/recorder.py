"""Writes records in the background. A request only ever appends to memory, so the trace cannot hurt it.

The writer works on *segments*: copies of a record that take its bodies and events so far with them. A running request
holds its bodies anyway, so they cost nothing, and most are written before it ends. The last segment, of the ended
request, waits in a queue and is charged to the `Backlog`. The writer takes one bounded batch at a time.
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
from godex_py.trace.record import Body, BodySide, TraceRecord
from godex_py.trace.write.backlog import LARGE_PAYLOAD_BYTES, Backlog, Charge
from godex_py.trace.write.losses import NO_ROOM, LossReporter
from godex_py.trace.write.writer import TraceWriter
from godex_py.util.secrets import Secrets

_FLUSH_INTERVAL_SECONDS = 0.4
_EARLY_FLUSH_BYTES = 12_000_000
# A running stream is written less often, so that a row holds more of its events. The interval grows with the number
# of running streams.
_MIN_STREAM_INTERVAL_MS = 2000
_MAX_STREAM_INTERVAL_MS = 6000
_INTERVAL_MS_PER_STREAM = 50
_BATCH_BYTES = 24_000_000  # what one batch takes from each queue, and from the running requests
_RECORD_OVERHEAD_BYTES = 4000  # the memory that a record takes besides its texts


class _TracedRecord(TraceRecord):
    """A record that will be written. It tells its recorder when it gets a body, and when it ends."""

    def __init__(self, recorder: "Recorder", client: str, key_name: str | None) -> None:
        self.charge = Charge(key_name or "")
        self.last_segment_ms: float | None = None  # counted from the start of the request
        self.body_bytes = 0  # the size of all its bodies, written or not
        self._recorder = recorder
        super().__init__(client, partial(recorder.reserve_events, self.charge), key_name)

    @property
    def unwritten_bytes(self) -> int:
        return self.payload_bytes + self.charge.sizes.get("running events", 0)

    def add_body(self, side: BodySide, document: dict[str, Any] | bytes, size: int) -> None:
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
    """Creates the record of each request, and has a worker thread write the records to the trace in batches."""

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
        self._losses = LossReporter(count_lost)
        self._running_records: dict[_TracedRecord, None] = {}  # an ordered set
        # Ended requests, by the size of their payload; a bare one has lost it. Each batch takes from every queue, so
        # small requests do not wait for large ones.
        self._bare_queue: deque[_TracedRecord] = deque()
        self._small_queue: deque[_TracedRecord] = deque()
        self._large_queue: deque[_TracedRecord] = deque()
        self._queues = (self._bare_queue, self._small_queue, self._large_queue)
        self._batch: list[_TracedRecord] = []  # a segment stays here until it is written or lost
        self._is_behind = False  # whether the last batch had no room for all that was due
        self._bytes_since_batch = 0
        self._wake_up: anyio.Event | None = None  # None unless the background task has been started
        self._is_stopping = False

    def begin(self, client: str, key_name: str | None = None) -> TraceRecord:
        """Create the record of a new request. With the trace disabled, it keeps no payloads and is never written."""
        if not self.settings.enabled:
            return TraceRecord(client, lambda size: False, key_name)
        record = _TracedRecord(self, client, key_name)
        self._running_records[record] = None
        return record

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        """Write in the background during the block, and write what is left at its end."""
        async with anyio.create_task_group() as tasks:
            if self.settings.enabled:
                self._wake_up = anyio.Event()
                await self._flush()  # creates the file, or says at once why it cannot
                tasks.start_soon(self._write_until_stopped)
            try:
                yield
            finally:
                self._is_stopping = True
                if self._wake_up:
                    self._wake_up.set()

    def reserve_events(self, charge: Charge, size: int) -> bool:
        """Reserve memory for more events of a running request, and return whether there was room."""
        if not self._backlog.reserve(charge, "running events", size):
            self._losses.add(1, NO_ROOM)
            return False
        self._count_new_bytes(size)
        return True

    def note_body(self, size: int) -> None:
        """Count a body that a running request has added to its record."""
        self._backlog.add_running(size)
        self._count_new_bytes(size)

    def note_end(self, record: _TracedRecord) -> None:
        """Have the record of an ended request queued for writing."""
        if self._wake_up:
            # Not at once: a request ends just before its last events are added and sent.
            asyncio.get_running_loop().call_soon(self._enqueue, record)

    def _count_new_bytes(self, size: int) -> None:
        """Count bytes that need writing, and wake the background task early once they are many."""
        self._bytes_since_batch += size
        if self._bytes_since_batch > _EARLY_FLUSH_BYTES and self._wake_up and not self._backlog.is_stalled:
            self._wake_up.set()

    def _enqueue(self, record: _TracedRecord) -> None:
        """Queue the last segment of an ended request. If the backlog is full, drop its payload or even all of it."""
        del self._running_records[record]
        self._backlog.add_running(-record.body_bytes)
        segment = self._take_segment(record)
        if not self._backlog.reserve(segment.charge, "rows", _size_without_payload(segment)):
            self._losses.add(segment.row_count, NO_ROOM)
        elif not self._backlog.reserve_payload(segment.charge, segment):
            self._losses.add(segment.drop_payload(NO_ROOM), NO_ROOM)
            self._bare_queue.append(segment)
        elif segment.payload_bytes > LARGE_PAYLOAD_BYTES:
            self._large_queue.append(segment)
        else:
            self._small_queue.append(segment)

    def _take_segment(self, record: _TracedRecord) -> _TracedRecord:
        segment = record.take_segment()
        record.last_segment_ms = record.elapsed_ms
        self._backlog.release(record.charge, "running events")
        return segment

    async def _write_until_stopped(self) -> None:
        with anyio.CancelScope(shield=True):
            while self._wake_up and not self._is_stopping:
                with anyio.move_on_after(_FLUSH_INTERVAL_SECONDS):
                    await self._wake_up.wait()
                self._wake_up = anyio.Event()
                if self._running_records or self._batch or any(self._queues) or self._writer.is_cap_check_due:
                    await self._flush()
                self._losses.log_if_due()
            await self._shut_down()

    async def _shut_down(self) -> None:
        """Record the running requests as cancelled, write all that the file accepts, and report the rest as lost."""
        for record in self._running_records:
            record.finish("cancelled")
        await asyncio.sleep(0)  # lets `_enqueue` run for them
        await self._flush()
        for segments in (self._batch, *self._queues):
            for segment in segments:
                self._losses.add(segment.row_count, "the gateway stopped before they were written")
        self._losses.log()
        await anyio.to_thread.run_sync(self._writer.close)

    async def _flush(self) -> None:
        """Write batches until nothing more is due, or the file accepts no more."""
        while True:
            is_retry = bool(self._batch)
            if not is_retry:
                self._batch = self._next_batch()
            await self._write_batch()
            may_have_more = is_retry or self._is_behind
            if self._backlog.is_stalled or not may_have_more:
                return
            self._losses.log_if_due()

    def _next_batch(self) -> list[_TracedRecord]:
        """Collect the next segments to write, and set `_is_behind` if some that are due do not fit."""
        self._bytes_since_batch = 0
        self._is_behind = False
        batch = []
        for queue in self._queues:
            batch += self._take_from_queue(queue)
        return batch + self._take_from_running()

    def _take_from_queue(self, queue: deque[_TracedRecord]) -> list[_TracedRecord]:
        segments = []
        room = _BATCH_BYTES
        while queue and room > 0:
            segment = queue.popleft()
            segments.append(segment)
            room -= _RECORD_OVERHEAD_BYTES + segment.payload_bytes
        if queue:
            self._is_behind = True
        return segments

    def _take_from_running(self) -> list[_TracedRecord]:
        """Take segments of the running requests that are due. Only large ones count against the batch's size."""
        segments = []
        room = _BATCH_BYTES
        for record in self._running_records:
            if not self._is_segment_due(record):
                continue
            if record.unwritten_bytes > LARGE_PAYLOAD_BYTES:
                if room <= 0:
                    self._is_behind = True
                    continue
                room -= record.unwritten_bytes
            segments.append(self._take_segment(record))
        return segments

    def _is_segment_due(self, record: _TracedRecord) -> bool:
        if record.status != "in_progress":  # it is about to be enqueued
            return False
        if record.last_segment_ms is None or record.unwritten_bytes > LARGE_PAYLOAD_BYTES:
            return True
        interval_ms = _INTERVAL_MS_PER_STREAM * len(self._running_records)
        interval_ms = min(max(interval_ms, _MIN_STREAM_INTERVAL_MS), _MAX_STREAM_INTERVAL_MS)
        return record.elapsed_ms - record.last_segment_ms > interval_ms

    async def _write_batch(self) -> None:
        """Have the writer write `_batch`. The segments that should be tried again stay in it."""
        small_count, large_count = len(self._small_queue), len(self._large_queue)  # more may come during the write
        result = await anyio.to_thread.run_sync(self._writer.write, self._batch)
        for cause, rows in result.lost_rows.items():
            self._losses.add(rows, cause)
        done, self._batch = self._batch[: result.done], self._batch[result.done :]
        for segment in done:
            if segment.status != "in_progress":
                self._backlog.release(segment.charge)
        self._backlog.is_stalled = bool(self._batch)
        if result.failure:
            self._drop_payloads(result.failure, small_count, large_count)

    def _drop_payloads(self, cause: str, small_count: int, large_count: int) -> None:
        """Drop the payloads of the batch, and of the first so many segments of the small and the large queue.

        A lock will go away, but a full disk or damage may stay. Only the rows that tell of the loss wait for that.
        """
        queued = [self._small_queue.popleft() for _ in range(small_count)]
        queued += [self._large_queue.popleft() for _ in range(large_count)]
        self._bare_queue.extend(queued)
        for segment in (*self._batch, *queued):
            self._losses.add(segment.drop_payload(cause), cause)
            if segment.status != "in_progress":
                self._backlog.release(segment.charge, "small payloads", "large payloads")


def _size_without_payload(record: TraceRecord) -> int:
    """The memory that a record takes without its bodies and events. A client can make any of these texts long."""
    texts = [record.thread, record.model, *(error.message for error in record.errors)]
    for decision in record.decisions:
        texts += (decision.subject, decision.reason)
    return _RECORD_OVERHEAD_BYTES + sum(len(text) for text in texts if text)
