"""Packs a batch of events into one value, without what each of them repeats. The `events` view undoes it.

Each event follows its time and a space. The markers are bytes that UTF-8 never uses, so nothing needs escaping.
"""

from collections import Counter

from msgspec import Struct
from msgspec.structs import replace

from godex_py.protocol.moulds import NO_MOULD, Mould
from godex_py.protocol.secrets import Secrets
from godex_py.trace.record import Batch

NUL, SEPARATOR, ECHO, HEAD1, TAIL1, HEAD2, TAIL2 = (bytes([code]) for code in range(0xF9, 0x100))
_MARKERS = (Mould(HEAD1, TAIL1), Mould(HEAD2, TAIL2))  # two, as a reply is typically reasoning and then text
_WORTH_SHARING = 200  # bytes


class Packed(Struct):
    events: bytes
    moulds: tuple[bytes, ...]  # head1, tail1, head2, tail2
    has_echo: bool


def pack_events(batch: Batch, echo: bytes, secrets: Secrets) -> Packed:
    if batch.kind:
        batch = _as_utf8(batch)
    groups, uses = list(batch.groups()), Counter[Mould]()
    for _, events in groups:
        uses[events.mould] += len(events.middles)
    del uses[NO_MOULD]
    shared = [mould for mould, _ in uses.most_common(len(_MARKERS))]
    markers = dict(zip(shared, _MARKERS, strict=False))
    # The echo closes the response object, and that closes its event.
    ending = echo + b"}}" if len(echo) > _WORTH_SHARING and not batch.kind else None
    parts: list[bytes] = []
    for at_ms, events in groups:
        mould, middles = markers.get(events.mould, events.mould), events.middles
        if ending and middles[0].endswith(ending):
            middles[0] = middles[0][: -len(ending)] + ECHO + b"}}"
        before = _stamp(at_ms) + mould.head
        parts += before, (mould.tail + before).join(middles), mould.tail
    packed = secrets.mask_bytes(b"".join(parts)[1:]).replace(b"\0", NUL)
    ends = [secrets.mask_bytes(end) for mould in [*shared, NO_MOULD, NO_MOULD][:2] for end in (mould.head, mould.tail)]
    return Packed(packed, tuple(ends), ECHO in packed)


def pack_types(batch: Batch) -> Packed:
    """For a trace without payloads. A converted event names its type first."""
    parts = []
    for at_ms, events in batch.groups():
        start = events.mould.head or events.middles[0]
        named = b"" if batch.kind else start[: start.index(b'"', 9) + 1]
        parts.append((_stamp(at_ms) + named) * len(events.middles))
    return Packed(b"".join(parts)[1:], (b"",) * 4, False)


def _stamp(at_ms: float) -> bytes:
    return b"%b%.1f " % (SEPARATOR, at_ms)


def _as_utf8(batch: Batch) -> Batch:
    """A provider's bytes may be anything. Only its moulds are sure to be ASCII."""
    try:
        b" ".join(batch.middles).decode()
    except UnicodeDecodeError:
        return replace(batch, middles=[middle.decode(errors="backslashreplace").encode() for middle in batch.middles])
    return batch
