"""Packs events as they come, without what each of them repeats. The `events` view undoes it.

Each event follows a separator, its time and a space. The markers are bytes that UTF-8 never uses, so nothing needs
escaping.
"""

from collections.abc import Callable, Iterator
from time import perf_counter

from msgspec import Struct

from godex_py.protocol.templates import NO_TEMPLATE, EncodedEvents, Template

NUL, SEPARATOR, ECHO, HEAD1, TAIL1, HEAD2, TAIL2 = (bytes([code]) for code in range(0xF9, 0x100))
_MARKERS = (Template(HEAD1, TAIL1), Template(HEAD2, TAIL2))  # two, as a reply is typically reasoning and then text
_STAMP = SEPARATOR + b"%.1f "
_TYPE_START = b'{"type":"'
WORTH_SHARING = 200  # bytes
_RESERVED_AT_ONCE = 32_000  # bytes


class EventBatch(Struct, gc=False):
    """Consecutive events of one side and attempt, which make one row."""

    attempt: int | None
    kind: str | None  # the type of raw events; converted ones name their own
    first_seq: int
    packed: bytes
    ends: tuple[bytes, ...]  # what HEAD1, TAIL1, HEAD2 and TAIL2 stand for
    echo: bytes

    def events(self) -> Iterator[tuple[bytes, bytes]]:
        """Each whole again, after its time."""
        text = self.packed
        for marker, meaning in zip((HEAD1, TAIL1, HEAD2, TAIL2, ECHO), (*self.ends, self.echo), strict=True):
            text = text.replace(marker, meaning)
        for entry in text.split(SEPARATOR):
            yield entry.partition(b" ")[::2]

    def without_payloads(self, kept_type: Callable[[bytes], bytes]) -> "EventBatch":
        """A converted event names its type first. Only that stays of it, as `kept_type` gives it."""
        entries = []
        for at_ms, event in self.events():
            opening = b""
            if not self.kind:
                opening = _TYPE_START + kept_type(event[len(_TYPE_START) : event.index(b'"', len(_TYPE_START))]) + b'"'
            entries.append(b"%b %b" % (at_ms, opening))
        return EventBatch(self.attempt, self.kind, self.first_seq, SEPARATOR.join(entries), (b"",) * 4, b"")


class EventBuffer:
    """Events that are numbered together: a request's converted ones, or the raw ones of one attempt."""

    def __init__(self, started: float, reserve: Callable[[int], bool]) -> None:
        self.has_gap = False  # events were dropped for lack of room
        self._started = started
        self._reserve = reserve  # whether the recorder has room for so many more bytes
        self._batches: list[EventBatch] = []
        self._attempt: int | None = None
        self._kind: str | None = None
        self._echo = b""
        self._seq = self._next_check = 0
        self._open()

    def label(self, attempt: int | None, kind: str | None = None, echo: bytes = b"") -> None:
        """Of the events that follow. `echo` is the part of the response object that they repeat."""
        self._close()
        self._attempt, self._kind, self._echo = attempt, kind, echo if len(echo) > WORTH_SHARING else b""

    def add(self, groups: list[EncodedEvents]) -> None:
        """This runs twice for each token."""
        stamp = _STAMP % ((perf_counter() - self._started) * 1e3)
        for events in groups:
            values = events.values
            if events.template is NO_TEMPLATE:
                self._packed += stamp + stamp.join(map(self._without_echo, values) if self._echo else values)
            else:
                if events.template is not self._mould:
                    self._turn_to(events.template)
                before, after = stamp + self._marker.prefix, self._marker.suffix
                self._packed += before + (after + before).join(values) + after
            self._seq += len(values)
        if len(self._packed) > self._next_check:
            self._make_room()

    def take(self) -> list[EventBatch]:
        self._close()
        batches, self._batches = self._batches, []
        return batches

    def _without_echo(self, event: bytes) -> bytes:
        """The echo closes the response object, and that closes its event."""
        if len(event) > len(self._echo) and event.endswith(self._echo, 0, -2):
            return event[: -len(self._echo) - 2] + ECHO + event[-2:]
        return event

    def _turn_to(self, template: Template) -> None:
        if template not in self._moulds:
            if len(self._moulds) == len(_MARKERS):
                self._close()
            self._moulds += (template,)
        self._mould, self._marker = template, _MARKERS[self._moulds.index(template)]

    def _make_room(self) -> None:
        if self._reserve(len(self._packed) + _RESERVED_AT_ONCE - self._next_check):
            self._next_check = len(self._packed) + _RESERVED_AT_ONCE
        else:
            self.has_gap = True
            self._open()

    def _open(self) -> None:
        self._first_seq, self._packed = self._seq, bytearray()
        self._next_check = _RESERVED_AT_ONCE
        self._moulds: tuple[Template, ...] = ()
        self._mould = self._marker = NO_TEMPLATE

    def _close(self) -> None:
        if self._packed:
            self._make_room()
        if self._packed:
            one, other = (*self._moulds, NO_TEMPLATE, NO_TEMPLATE)[:2]
            ends, packed = (one.prefix, one.suffix, other.prefix, other.suffix), bytes(memoryview(self._packed)[1:])
            echo = self._echo if ECHO in packed else b""
            self._batches.append(EventBatch(self._attempt, self._kind, self._first_seq, packed, ends, echo))
            self._open()


def as_utf8(text: bytes) -> bytes:
    """What clients and providers send may hold any byte, a marker too."""
    try:
        text.decode()
    except UnicodeDecodeError:
        return text.decode(errors="backslashreplace").encode()
    return text
