"""Most events of a stream differ from their neighbours only in a few bytes in the middle.

The rest is their mould. With that known, an event need not be parsed, encoded or traced whole.
"""

from msgspec import Struct

_SHORTEST_HEAD = len(b'{"type":"')
_LONGEST_SAMPLE = 2000  # bytes


class Mould(Struct, frozen=True, gc=False):
    head: bytes
    tail: bytes


NO_MOULD = Mould(b"", b"")


class Events(Struct, gc=False):
    """One or more events in a row. The data of each is its middle, within the mould."""

    middles: list[bytes]
    mould: Mould = NO_MOULD
    type: bytes = b""  # of our own events; a provider's name theirs in the data, if at all

    def whole(self) -> list[bytes]:
        head, tail = self.mould.head, self.mould.tail
        return [head + middle + tail for middle in self.middles]


class MouldFinder:
    """Learns a provider's moulds as its events come. One is taken once three events in a row share it."""

    def __init__(self) -> None:
        self._mould = self._guess = NO_MOULD
        self._head, self._tail, self._size = b"", b"", -1  # which nothing fits
        self._last_odd = b""

    def group(self, events: list[bytes]) -> list[Events]:
        groups: list[Events] = []
        middles: list[bytes] = []
        for event in events:
            # By `removeprefix`, which is several times quicker than `startswith` and a slice.
            middle = event.removeprefix(self._head).removesuffix(self._tail)
            if len(event) - len(middle) == self._size:
                if not middles:
                    groups.append(Events(middles, self._mould))
                middles.append(middle)
            else:
                groups.append(Events([event]))
                middles = []
                self._learn(event)
        return groups

    def _learn(self, event: bytes) -> None:
        earlier, self._guess, self._last_odd = self._guess, _shared_mould(self._last_odd, event), event
        if self._guess == earlier != NO_MOULD:
            self._mould, self._head, self._tail = earlier, earlier.head, earlier.tail
            self._size = len(self._head) + len(self._tail)


def _shared_mould(one: bytes, other: bytes) -> Mould:
    """How both begin and end, cut back to JSON punctuation: they may share some content by chance."""
    if max(len(one), len(other)) > _LONGEST_SAMPLE:
        return NO_MOULD
    head = b"".join(one[: _shared_length(one, other)].rpartition(b'":')[:2])
    if len(head) < _SHORTEST_HEAD:
        return NO_MOULD
    rest = one[len(head) :]
    shared = _shared_length(rest[::-1], other[len(head) :][::-1])
    tail = rest[len(rest) - shared :].partition(b'"')[2]
    # The trace stores a mould as it is, and SQL takes neither a NUL nor broken UTF-8.
    return Mould(head, tail) if (head + tail).isascii() and 0 not in head + tail else NO_MOULD


def _shared_length(one: bytes, other: bytes) -> int:
    size = min(len(one), len(other))
    differing_bits = (int.from_bytes(one[:size]) ^ int.from_bytes(other[:size])).bit_length()
    return size - (differing_bits + 7) // 8
