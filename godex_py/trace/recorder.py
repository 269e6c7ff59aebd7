"""Writes records in the background. A request only ever appends to memory, so the trace cannot hurt it."""

from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from pathlib import Path

import anyio

from godex_py.config import Trace
from godex_py.protocol.secrets import Secrets
from godex_py.trace.record import Record
from godex_py.trace.writer import Writer

_INTERVAL_SECONDS = 0.4
# A running stream is written less often, so that a row holds more of its events, and all the less when there are many.
_STREAM_INTERVAL_MS, _MS_A_STREAM, _LONGEST_INTERVAL_MS = 2000, 50, 6000
_FLUSH_BYTES = 12_000_000
_BACKLOG_BYTES = 64_000_000
_RECORD_BYTES = 2000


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
        self._count_lost = count_lost
        self._enabled = settings.enabled
        self._writer = Writer(path, settings, known_keys, gateway_settings)
        self._written_at: dict[Record, float | None] = {}  # the live records, and how far in each was last written
        self._waiting: list[Record] = []  # handed over, while another program holds the lock
        self._backlog = 0
        self._wake: anyio.Event | None = None
        self._stopping = False

    def begin(self, client: str, key_name: str | None = None) -> Record:
        if self._enabled and self._reserve(_RECORD_BYTES, 2 * _BACKLOG_BYTES):  # payloads give way first
            record = Record(client, self._reserve, key_name)
            self._written_at[record] = None
            return record
        return Record(client, lambda size: False, key_name)

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        async with anyio.create_task_group() as tasks:
            if self._enabled:
                await self._flush()  # creates the file, or says at once why it cannot
                tasks.start_soon(self._write_until_stopped)
            try:
                yield
            finally:
                self._stopping = True
                if self._wake:
                    self._wake.set()

    def _reserve(self, size: int, limit: int = _BACKLOG_BYTES) -> bool:
        if self._backlog > limit:
            self._count_lost(1)
            return False
        self._backlog += size
        if self._backlog > _FLUSH_BYTES and self._wake and not self._writer.is_locked_out:
            self._wake.set()
        return True

    async def _write_until_stopped(self) -> None:
        with anyio.CancelScope(shield=True):
            while not self._stopping:
                self._wake = anyio.Event()
                with anyio.move_on_after(_INTERVAL_SECONDS):
                    await self._wake.wait()
                if self._written_at or self._waiting or self._writer.has_chores:
                    await self._flush()
            for record in self._written_at:
                record.finish("cancelled")
            await self._flush()
            self._count_lost(len(self._waiting))
            await anyio.to_thread.run_sync(self._writer.close)

    async def _flush(self) -> None:
        everything = self._backlog > _FLUSH_BYTES
        interval = min(max(_STREAM_INTERVAL_MS, _MS_A_STREAM * len(self._written_at)), _LONGEST_INTERVAL_MS)
        for record, written_at in list(self._written_at.items()):
            if record.status != "in_progress":
                del self._written_at[record]
            elif self._writer.is_locked_out:
                continue
            elif written_at is None or everything or record.elapsed_ms - written_at > interval:
                self._written_at[record] = record.elapsed_ms
            else:
                continue
            self._waiting.append(record.hand_over())
        size = self._backlog
        self._count_lost(await anyio.to_thread.run_sync(self._writer.write, self._waiting, size))
        if not self._writer.is_locked_out:
            self._waiting, self._backlog = [], self._backlog - size
