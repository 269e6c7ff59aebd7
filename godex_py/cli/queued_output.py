"""An output stream that never makes its writer wait.

A terminal stopped by Ctrl-S, a pipe that nobody reads and a slow disk all block a write. In a gateway that write
would be on the event loop, and stop every request.
"""

import io
import os
import select
import threading
import time
from collections.abc import Callable, Iterator
from queue import SimpleQueue
from typing import TextIO

_MOST_QUEUED_CHARACTERS = 1_000_000
_ATOMIC_WRITE_BYTES = getattr(select, "PIPE_BUF", 4096)  # other workers' lines cannot get inside a write this small
_PAUSE_SECONDS = 0.01
_STUCK_SECONDS = 1
_LONGEST_DRAIN_SECONDS = 10


class QueuedOutput(io.TextIOBase):
    """Stands in for standard output or error. A thread does the writing, and what overflows its queue is lost."""

    def __init__(
        self, stream: TextIO | None, on_loss: Callable[[int], None], on_recovery: Callable[[int], None]
    ) -> None:
        """`on_loss` gets each number of lost lines at once, and `on_recovery` their sum when writing works again.

        `stream` is None if the process was started with it closed.
        """
        # Unbuffered, since a thread that is stuck holding a buffer's lock would stop Python from exiting.
        self._file = io.FileIO(os.devnull, "w") if stream is None else open(stream.fileno(), "wb", 0, closefd=False)  # noqa: SIM115
        self._encoding = "utf-8" if stream is None else stream.encoding
        self._on_loss = on_loss
        self._on_recovery = on_recovery
        self._queue: SimpleQueue[str] = SimpleQueue()
        self._counting = threading.RLock()  # reentrant, as a finaliser may write in the middle of a write
        self._queued_characters = 0
        self._unreported_lines = 0
        threading.Thread(target=self._write_forever, name="log", daemon=True).start()

    def write(self, text: str) -> int:
        with self._counting:
            if self._queued_characters > _MOST_QUEUED_CHARACTERS:
                self._count_lost(text)
            else:
                self._queued_characters += len(text)
                self._queue.put(text)
        return len(text)

    def drain(self) -> None:
        """Wait until all is written, for as long as the reader keeps reading. This is for the end of the process."""
        started = moved = time.monotonic()
        left = self._queued_characters
        while self._queued_characters:
            now = time.monotonic()
            if self._queued_characters != left:
                left, moved = self._queued_characters, now
            if now - moved > _STUCK_SECONDS or now - started > _LONGEST_DRAIN_SECONDS:
                return
            time.sleep(_PAUSE_SECONDS)

    def _write_forever(self) -> None:
        while True:
            texts = [self._queue.get()]
            texts += [self._queue.get() for _ in range(self._queue.qsize())]
            for text in _joined_for_atomic_writes(texts):
                self._write_out(text)
            time.sleep(_PAUSE_SECONDS)  # under load, one waking then serves many lines

    def _write_out(self, text: str) -> None:
        try:
            self._write_all(text.replace("\n", os.linesep).encode(self._encoding, "backslashreplace"))
        except OSError:  # the reader has left, or the disk is full
            self._count_lost(text)
        else:
            self._report_losses()
        with self._counting:
            self._queued_characters -= len(text)

    def _write_all(self, data: bytes) -> None:
        while data:
            written = self._file.write(data)
            if written is None:  # whoever started this process has made the descriptor non-blocking
                time.sleep(_PAUSE_SECONDS)
            else:
                data = data[written:]

    def _count_lost(self, text: str) -> None:
        with self._counting:
            lines = text.count("\n")
            self._unreported_lines += lines
            self._on_loss(lines)

    def _report_losses(self) -> None:
        """The report is a line too, so it waits until the queue has room."""
        if self._unreported_lines and self._queued_characters < _MOST_QUEUED_CHARACTERS / 2:
            with self._counting:
                lines, self._unreported_lines = self._unreported_lines, 0
            self._on_recovery(lines)


def _joined_for_atomic_writes(texts: list[str]) -> Iterator[str]:
    """Join neighbouring texts for as long as they fit into one atomic write."""
    joined, size = "", 0
    for text in texts:
        text_size = len(text.encode(errors="backslashreplace"))
        if joined and size + text_size > _ATOMIC_WRITE_BYTES:
            yield joined
            joined, size = "", 0
        joined += text
        size += text_size
    yield joined
