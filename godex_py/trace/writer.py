"""The recorder's blocking half: packs records, writes them and keeps the caps. It never raises."""

import logging
import sqlite3
import time
from contextlib import suppress
from pathlib import Path

from godex_py.config import Trace
from godex_py.protocol.secrets import Secrets
from godex_py.trace.file import TraceFile
from godex_py.trace.packing import Packer
from godex_py.trace.record import Record

_LARGEST_LOG_BYTES = 64_000_000
_WARNING_SECONDS = 3600
_CAP_CHECK_SECONDS = 3600


class Writer:
    def __init__(self, path: Path, settings: Trace, known_keys: Secrets, gateway_settings: bytes) -> None:
        self.is_locked_out = False  # the last records were neither written nor lost, and should come again
        self._path = path
        self._settings = settings
        self._known_keys = known_keys
        self._gateway_settings = gateway_settings
        self._file: TraceFile | None = None
        self._packer: tuple[int, Packer] | None = None  # and the sweep count that it is valid for
        self._warning_due = self._caps_due = 0.0
        self._bytes_since_caps = 0

    @property
    def has_chores(self) -> bool:
        return time.monotonic() > self._caps_due or self._bytes_since_caps > self._settings.max_size_mb * 1e6 / 20

    def write(self, records: list[Record], size: int) -> int:
        """Return how many rows are lost."""
        self.is_locked_out = False
        try:
            file = self._commit(records)
            records, self._bytes_since_caps = [], self._bytes_since_caps + size
            if self.has_chores:
                self._caps_due, self._bytes_since_caps = time.monotonic() + _CAP_CHECK_SECONDS, 0
                file.enforce_caps(self._settings)
        except Exception as error:
            self._warn(error)
            self.close()
            # A lock will go; damage will not.
            self.is_locked_out = bool(records) and getattr(error, "sqlite_errorcode", None) == sqlite3.SQLITE_BUSY
            if not self.is_locked_out:
                return self._row_count(records)
        return 0

    def close(self) -> None:
        file, self._file, self._packer = self._file, None, None
        if file:
            with suppress(Exception):
                file.close()

    def _commit(self, records: list[Record]) -> TraceFile:
        if self._file and self._file.is_gone:
            self.close()
        file = self._file = self._file or TraceFile(self._path)
        file.empty_log(above=min(_LARGEST_LOG_BYTES, self._settings.max_size_mb * 1e6))
        sweeps = file.begin()
        if self._packer is None or self._packer[0] != sweeps:
            capture = self._settings.capture_payload
            self._packer = sweeps, Packer(self._known_keys, self._gateway_settings, capture_payload=capture)
        if sweeps and (running := [record.id for record in records if record.is_continued]):
            # The rest of a request that was erased while it ran must not bring it back.
            kept = file.known(running) | {record.id for record in records if not record.is_continued}
            records = [record for record in records if record.id in kept]
        packer = self._packer[1]
        for record in records:
            packer.pack(record)
            if pieces := packer.take_pieces():
                file.insert(pieces)
        file.insert(packer.take_rows())
        file.commit()
        return file

    def _row_count(self, records: list[Record]) -> int:
        packer = Packer(self._known_keys, b"", capture_payload=False)
        for record in records:
            packer.pack(record)
        return sum(len(rows) for table, rows in packer.take_rows().items() if table != "settings")

    def _warn(self, error: Exception) -> None:
        if time.monotonic() > self._warning_due:
            self._warning_due = time.monotonic() + _WARNING_SECONDS
            message = "The trace %s cannot be written: %s. Requests go on; /health counts lost rows."
            logging.getLogger("godex").warning(message, self._path, error)
