"""The memory budget for what waits to be written to the trace.

The budget is divided into shares, one for each API key and kind of data. A share may grow while it is smaller than
what is still free, so none can take more than about half. One key's load thus leaves room for the other keys, large
payloads leave room for small ones, and all payloads leave room for the requests' own rows.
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
_PRESSURE_BYTES = 32_000_000
_ITEM_BYTES, _REFERENCE_BYTES = 200, 8  # of memory: for an item beside its text, and for a place in a list


class Charge(Struct):
    """What one record has taken from the budget."""

    owner: str
    sizes: dict[ShareKind, int] = {}
    digests: list[bytes] = []  # of the items that it was the first to bring


class Backlog:
    """The account of the bytes that wait for the trace's writer, which decides whether more may wait."""

    def __init__(self, file_cap_bytes: float) -> None:
        self.is_stalled = False  # the file takes nothing at present
        self._file_cap_bytes = file_cap_bytes
        self._total = 0
        self._running_bytes = 0  # of the bodies of running requests
        self._burst_bytes = 0  # the most of that since the backlog was last small
        self._shares: Counter[tuple[str, ShareKind]] = Counter()
        self._items: dict[str, dict[bytes, Any]] = defaultdict(dict)  # by owner, then by digest

    @property
    def is_under_pressure(self) -> bool:
        return self.is_stalled or self._total > _PRESSURE_BYTES

    @property
    def _budget(self) -> float:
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
        """Add to the charge, if its share has room."""
        used = self._shares[charge.owner, kind]
        if used >= self._budget - self._total and used + size > _GUARANTEED_BYTES:
            return False
        charge.sizes[kind] = charge.sizes.get(kind, 0) + size
        self._shares[charge.owner, kind] += size
        self._total += size
        return True

    def reserve_payload(self, charge: Charge, record: TraceRecord) -> bool:
        """Charge for the bodies and events of a record that has been handed over, if there is room.

        Each turn of a thread repeats all earlier items. Under pressure the waiting records therefore share one copy
        of each item, and only new bytes count. Otherwise that work is saved, as the record is about to be written.
        """
        if not self.is_under_pressure:
            return self.reserve(charge, _kind_of(record.payload_bytes), record.payload_bytes)
        known = self._items[charge.owner]
        sharing = _ItemSharing(known)
        for body in record.bodies:
            body.document = sharing.document(body.document)
        for batch in record.batches:
            batch.echo = sharing.echo(batch.echo)
        size = sharing.new_bytes + sum(len(batch.packed) for batch in record.batches)
        if not self.reserve(charge, _kind_of(size), size):
            return False
        known.update(sharing.new_items)
        charge.digests += sharing.new_items
        return True

    def release(self, charge: Charge, *kinds: ShareKind) -> None:
        """Give back those parts of the charge, or all of it."""
        for kind in kinds or [*charge.sizes]:
            size = charge.sizes.pop(kind, 0)
            self._shares[charge.owner, kind] -= size
            self._total -= size
        while charge.digests:
            del self._items[charge.owner][charge.digests.pop()]


class _ItemSharing:
    """Rebuilds a record's documents from the items that are waiting already, and from copies of the others.

    Copies are needed because an item is a view of its request's whole body, and would keep that alive.
    """

    def __init__(self, known: dict[bytes, Any]) -> None:
        self.new_items: dict[bytes, Any] = {}
        self.new_bytes = 0
        self._known = known

    def document(self, document: dict[str, Any] | bytes) -> dict[str, Any] | bytes:
        if isinstance(document, bytes):
            self.new_bytes += len(document)
            return document
        self.new_bytes += sum(len(name) + _ITEM_BYTES for name in document)
        return {name: self._field(value) for name, value in document.items()}

    def echo(self, echo: bytes) -> bytes:
        shared: bytes = self._shared(b"echo " + digest(echo), echo)
        return shared

    def _field(self, value: Any) -> Any:
        if isinstance(value, list) and value and isinstance(value[0], Raw):
            self.new_bytes += _REFERENCE_BYTES * len(value)
            return [self._shared(digest(item), item) for item in value]
        encoded = value if isinstance(value, Raw) else Raw(msgspec.json.encode(value))
        return self._shared(digest(encoded), encoded)

    def _shared(self, key: bytes, item: Raw | bytes) -> Any:
        if key in self._known:
            return self._known[key]
        if key not in self.new_items:
            self.new_items[key] = item.copy() if isinstance(item, Raw) else item
            self.new_bytes += len(item) + _ITEM_BYTES
        return self.new_items[key]


def _kind_of(size: int) -> ShareKind:
    return "large payloads" if size > LARGE_PAYLOAD_BYTES else "small payloads"
