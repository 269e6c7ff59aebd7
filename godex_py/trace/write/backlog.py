"""The memory budget for what waits to be written to the trace.

The budget is divided into shares, one for each owner and kind of data. A share may grow while it is smaller than
what is still free, so none can take more than about half. One owner's load thus leaves room for the other owners, large
payloads (bodies and events) leave room for small ones, and all payloads leave room for the requests' own rows.
"""

from collections import Counter, defaultdict
from typing import Any, Literal

import msgspec
from msgspec import Raw, Struct

from godex_py.trace.record import TraceRecord
from godex_py.util.digests import digest

ShareKind = Literal["rows", "running events", "small payloads", "large payloads"]

LARGE_PAYLOAD_BYTES = 256_000
_BUDGET_BYTES = 640_000_000
_GUARANTEED_BYTES = 2_000_000  # for each share, however little is free
_PRESSURE_BYTES = 32_000_000  # a backlog above this size is under pressure
_ITEM_OVERHEAD_BYTES = 200  # the memory that an item takes besides its text
_REFERENCE_BYTES = 8  # the memory of a slot in a list


class Charge(Struct):
    """What one record has taken from the budget."""

    owner: str
    sizes: dict[ShareKind, int] = {}
    digests: list[bytes] = []  # of the shared items that this record was the first to bring


class Backlog:
    """Counts the bytes that wait for the trace's writer, and decides whether more may wait."""

    def __init__(self, file_cap_bytes: float) -> None:
        self.is_stalled = False  # whether the file accepts no writes at present
        self._file_cap_bytes = file_cap_bytes
        self._total_bytes = 0
        self._running_bytes = 0  # the size of the bodies of all running requests
        self._burst_bytes = 0  # the peak of `_running_bytes` since the backlog was last free of pressure
        self._share_bytes: Counter[tuple[str, ShareKind]] = Counter()
        # The items that waiting records share, by owner and then by digest. This is no cache that evicts by itself:
        # an entry is paid for by a charge, and leaves exactly when that is released.
        self._shared_items: dict[str, dict[bytes, Any]] = defaultdict(dict)

    @property
    def is_under_pressure(self) -> bool:
        """Whether a new record is likely to wait for long."""
        return self.is_stalled or self._total_bytes > _PRESSURE_BYTES

    @property
    def _budget_bytes(self) -> float:
        if self.is_stalled:
            return min(_BUDGET_BYTES, self._file_cap_bytes)
        # Requests that ran at the same time were in memory together, so they may also wait together, in one share.
        return _BUDGET_BYTES + 2 * self._burst_bytes

    def add_running(self, size: int) -> None:
        """Count a body of a running request, or with a negative size the bodies of one that has ended."""
        self._running_bytes += size
        if self._running_bytes > self._burst_bytes or not self.is_under_pressure:
            self._burst_bytes = self._running_bytes

    def reserve(self, charge: Charge, kind: ShareKind, size: int) -> bool:
        """Add so many bytes to the charge if its share has room, and return whether it had."""
        used_bytes = self._share_bytes[charge.owner, kind]
        free_bytes = self._budget_bytes - self._total_bytes
        if used_bytes >= free_bytes and used_bytes + size > _GUARANTEED_BYTES:
            return False
        charge.sizes[kind] = charge.sizes.get(kind, 0) + size
        self._share_bytes[charge.owner, kind] += size
        self._total_bytes += size
        return True

    def reserve_payload(self, charge: Charge, record: TraceRecord) -> bool:
        """Charge for the bodies and events of a record's segment if there is room, and return whether there was.

        Each turn of a thread repeats all earlier items. Under pressure the waiting records therefore share one copy
        of each item, and only new bytes count. Otherwise that work is saved, as the record is about to be written.
        """
        if not self.is_under_pressure:
            return self.reserve(charge, _payload_kind(record.payload_bytes), record.payload_bytes)
        shared_items = self._shared_items[charge.owner]
        deduplicator = _Deduplicator(shared_items)
        for body in record.bodies:
            body.document = deduplicator.share_document(body.document)
        for batch in record.batches:
            batch.echo = deduplicator.share_echo(batch.echo)
        size = deduplicator.new_bytes + sum(len(batch.packed) for batch in record.batches)
        if not self.reserve(charge, _payload_kind(size), size):
            return False
        shared_items.update(deduplicator.new_items)
        charge.digests.extend(deduplicator.new_items)
        return True

    def release(self, charge: Charge, *kinds: ShareKind) -> None:
        """Give back the named kinds of the charge, or all if none is named, and stop sharing the items it brought."""
        for kind in kinds or list(charge.sizes):
            size = charge.sizes.pop(kind, 0)
            self._share_bytes[charge.owner, kind] -= size
            self._total_bytes -= size
        while charge.digests:
            del self._shared_items[charge.owner][charge.digests.pop()]


class _Deduplicator:
    """Rebuilds one record's documents from the items that are waiting already, and from copies of the others.

    Copies are needed because an item is a view of its request's whole body, and would keep that alive.
    """

    def __init__(self, shared_items: dict[bytes, Any]) -> None:
        self.new_items: dict[bytes, Any] = {}  # by digest
        self.new_bytes = 0  # the memory that the record adds to the backlog
        self._shared_items = shared_items

    def share_document(self, document: dict[str, Any] | bytes) -> dict[str, Any] | bytes:
        if isinstance(document, bytes):
            self.new_bytes += len(document)
            return document
        self.new_bytes += sum(len(name) + _ITEM_OVERHEAD_BYTES for name in document)
        return {name: self._share_field(value) for name, value in document.items()}

    def share_echo(self, echo: bytes) -> bytes:
        shared: bytes = self._share_item(b"echo " + digest(echo), echo)
        return shared

    def _share_field(self, value: Any) -> Any:
        if isinstance(value, list) and value and isinstance(value[0], Raw):
            self.new_bytes += _REFERENCE_BYTES * len(value)
            return [self._share_item(digest(item), item) for item in value]
        encoded = value if isinstance(value, Raw) else Raw(msgspec.json.encode(value))
        return self._share_item(digest(encoded), encoded)

    def _share_item(self, key: bytes, item: Raw | bytes) -> Any:
        if key in self._shared_items:
            return self._shared_items[key]
        if key not in self.new_items:
            self.new_items[key] = item.copy() if isinstance(item, Raw) else item
            self.new_bytes += len(item) + _ITEM_OVERHEAD_BYTES
        return self.new_items[key]


def _payload_kind(size: int) -> ShareKind:
    return "large payloads" if size > LARGE_PAYLOAD_BYTES else "small payloads"
