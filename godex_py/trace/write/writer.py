"""The recorder's blocking half: packs records, writes them and keeps the caps. It never raises."""

import logging
import sqlite3
import time
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from msgspec import Struct, field

from godex_py.config import Trace
from godex_py.trace.privacy.streamed_keys import mask_streamed_keys, may_have_streamed_a_key
from godex_py.trace.record import TraceRecord
from godex_py.trace.write.file import TraceFile, is_lock
from godex_py.trace.write.packing import Packer
from godex_py.util.secrets import Secrets

_LARGEST_LOG_BYTES = 64_000_000
_WARNING_SECONDS = 3600
_CAP_CHECK_SECONDS = 3600
_ROW_BYTES = 2000  # of a request in the file, without its payload


class WriteResult(Struct):
    """What became of a batch of records that the writer was given."""

    done: int = 0  # so many of the first records are written or lost; the others should come again
    lost_rows: Counter[str] = field(default_factory=Counter)  # by cause
    failure: str | None = None  # why the file takes not even a request's row, unless it is only locked


class TraceWriter:
    """The owner of the trace file in a gateway. It commits batches of records, and enforces the size and age caps."""

    def __init__(self, path: Path, settings: Trace, known_keys: Secrets, gateway_settings: bytes) -> None:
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

    def write(self, records: Sequence[TraceRecord]) -> WriteResult:
        error = self._try_to_commit(records)
        if error is None:
            self._do_chores()
            return WriteResult(done=len(records))
        if is_lock(error):
            return WriteResult()
        return self._write_singly(records)

    def close(self) -> None:
        file, self._file, self._packer = self._file, None, None
        if file:
            with suppress(Exception):
                file.close()

    def _write_singly(self, records: Sequence[TraceRecord]) -> WriteResult:
        """Save what can be saved of a batch that failed: one record that does not fit must not cost the others."""
        result = WriteResult()
        for record in records:
            error = self._try_to_commit([record])
            if error and not is_lock(error) and (rows := record.drop_payload(_cause(error))):
                result.lost_rows[_cause(error)] += rows
                error = self._try_to_commit([record])
            if error and _is_about_the_file(error):
                result.failure = None if is_lock(error) else _cause(error)
                break
            if error:
                result.lost_rows[_cause(error)] += record.row_count
            result.done += 1
        return result

    def _try_to_commit(self, records: Sequence[TraceRecord]) -> Exception | None:
        try:
            self._commit(records)
        except Exception as error:
            self._give_up(error)
            return error.with_traceback(None)  # which would keep the records alive
        return None

    def _commit(self, records: Sequence[TraceRecord]) -> None:
        if self._file and self._file.is_gone:
            self.close()
        file = self._file = self._file or TraceFile(self._path)
        file.empty_log(above=min(_LARGEST_LOG_BYTES, self._settings.max_size_mb * 1e6))
        sweeps = file.begin()
        if self._packer is None or self._packer[0] != sweeps:
            capture = self._settings.capture_payload
            self._packer = sweeps, Packer(self._known_keys, self._gateway_settings, capture_payload=capture)
        if running := [record.id for record in records if record.is_continued]:
            # The rest of a request that was erased while it ran must not bring it back.
            kept = file.known(running) | {record.id for record in records if not record.is_continued}
            records = [record for record in records if record.id in kept]
        packer = self._packer[1]
        for record in records:
            packer.pack(record)
            if pieces := packer.take_pieces():
                file.insert(pieces)
        file.insert(packer.take_rows())
        for record in records:
            if self._settings.capture_payload and may_have_streamed_a_key(record, self._known_keys):
                mask_streamed_keys(file, record.id, self._known_keys)
        file.commit()
        self._bytes_since_caps += sum(_ROW_BYTES + record.payload_bytes for record in records)

    def _do_chores(self) -> None:
        if self._file and self.has_chores:
            self._caps_due, self._bytes_since_caps = time.monotonic() + _CAP_CHECK_SECONDS, 0
            try:
                self._file.enforce_caps(self._settings)
            except Exception as error:
                self._give_up(error)

    def _give_up(self, error: Exception) -> None:
        """Close the file, which undoes the transaction, and warn."""
        self.close()
        if time.monotonic() > self._warning_due:
            self._warning_due = time.monotonic() + _WARNING_SECONDS
            message = "The trace %s cannot be written: %s. Requests go on; `godex doctor` says what to do."
            logging.getLogger("godex").warning(message, self._path, _cause(error))


def _is_about_the_file(error: Exception) -> bool:
    """And not about the record that was being written. Damage is a plain `DatabaseError`."""
    return isinstance(error, sqlite3.OperationalError | OSError) or type(error) is sqlite3.DatabaseError


def _cause(error: Exception) -> str:
    """The text of an error about a record is left out, as it may quote the record."""
    return str(error) if _is_about_the_file(error) else f"a record could not be stored ({type(error).__name__})"
