"""Collects a request's events in memory, in the packed form in which the trace stores them.

A packed event is a separator, the time in milliseconds, a space, and the event's JSON. Two things that events repeat
are stored once for each batch, and replaced in the events by one-byte markers:

- The prefix and suffix of an event template; see `protocol/templates.py`.
- The echo, which is the part of the response object that repeats the request, such as its instructions and tools.

The separator and the markers are bytes that UTF-8 never uses, so nothing needs escaping. The `events` view in
`schema.py` undoes the packing.
"""

from collections.abc import Callable, Iterator
from time import perf_counter

from msgspec import Struct

from godex_py.protocol.templates import NO_TEMPLATE, EncodedEvents, Template

NUL = b"\xf9"  # stands for a zero byte in the file, as SQLite's text functions stop at one
SEPARATOR = b"\xfa"
ECHO = b"\xfb"
# The markers for the prefix and suffix of each template. A batch has two, as a reply is typically reasoning, then text.
_TEMPLATE_MARKERS = (Template(b"\xfc", b"\xfd"), Template(b"\xfe", b"\xff"))
_PART_MARKERS = tuple(part for markers in _TEMPLATE_MARKERS for part in (markers.prefix, markers.suffix))

MIN_SHARED_BYTES = 200  # a shorter text is repeated, as storing it once would save too little
_RESERVED_AHEAD_BYTES = 32_000
_TIMESTAMP = SEPARATOR + b"%.1f "
_TYPE_PREFIX = b'{"type":"'


class EventBatch(Struct, gc=False):
    """Consecutive packed events of one side and one attempt, which make one row of `event_batches`.

    The side is either raw (as the provider sent them) or converted (as the client got them).
    """

    attempt: int | None
    raw_type: str | None  # "chunk" or "body" for raw events; None for converted ones, which each name their own type
    first_seq: int  # the sequence number of the first event
    packed: bytes
    template_parts: tuple[bytes, ...]  # the prefix and suffix of the first template, and then those of the second
    echo: bytes

    def events(self) -> Iterator[tuple[bytes, bytes]]:
        """Unpack the batch. Yields the time in milliseconds and the whole text of each event."""
        text = self.packed
        for marker, part in zip(_PART_MARKERS, self.template_parts, strict=True):
            text = text.replace(marker, part)
        text = text.replace(ECHO, self.echo)
        for entry in text.split(SEPARATOR):
            at_ms, _, event = entry.partition(b" ")
            yield at_ms, event

    def without_payloads(self, filter_type: Callable[[bytes], bytes]) -> "EventBatch":
        """A copy with only the time of each event, and the type of a converted one as `filter_type` returns it."""
        entries = []
        for at_ms, event in self.events():
            remainder = b""
            if not self.raw_type:  # a converted event always begins with its type
                type_end = event.index(b'"', len(_TYPE_PREFIX))
                remainder = _TYPE_PREFIX + filter_type(event[len(_TYPE_PREFIX) : type_end]) + b'"'
            entries.append(b"%b %b" % (at_ms, remainder))
        no_templates = (b"",) * len(_PART_MARKERS)
        return EventBatch(self.attempt, self.raw_type, self.first_seq, SEPARATOR.join(entries), no_templates, b"")


class EventBuffer:
    """Packs one numbered sequence of events into batches: a request's converted events, or an attempt's raw ones."""

    def __init__(self, started: float, reserve: Callable[[int], bool]) -> None:
        """`started` is the request's start by `perf_counter`. `reserve` asks the recorder for so many more bytes."""
        self.has_gap = False  # whether events were dropped for lack of room
        self._started = started
        self._reserve = reserve
        self._batches: list[EventBatch] = []  # those that are closed
        self._attempt: int | None = None
        self._raw_type: str | None = None
        self._echo = b""
        self._next_seq = 0
        self._allowed_size = 0  # how far the open batch may grow before the recorder is asked for memory
        self._open_batch()

    def start_batch(self, attempt: int | None, raw_type: str | None = None, echo: bytes = b"") -> None:
        """Start a new batch, and set the attempt, the raw type and the echo of all events from now on."""
        self._close_batch()
        self._attempt = attempt
        self._raw_type = raw_type
        self._echo = echo if len(echo) > MIN_SHARED_BYTES else b""

    def add(self, groups: list[EncodedEvents]) -> None:
        """Append events that have arrived together.

        This runs twice for each token, so it packs each group with one `join` and leaves all else to rare calls.
        """
        timestamp = _TIMESTAMP % ((perf_counter() - self._started) * 1e3)
        for events in groups:
            values = events.values
            if events.template is NO_TEMPLATE:
                whole_events = map(self._replace_echo, values) if self._echo else values
                self._packed += timestamp + timestamp.join(whole_events)
            else:
                if events.template is not self._current_template:
                    self._switch_template(events.template)
                before, after = timestamp + self._current_markers.prefix, self._current_markers.suffix
                self._packed += before + (after + before).join(values) + after
            self._next_seq += len(values)
        if len(self._packed) > self._allowed_size:
            self._reserve_or_drop()

    def take(self) -> list[EventBatch]:
        """Remove and return all events so far."""
        self._close_batch()
        batches, self._batches = self._batches, []
        return batches

    def _replace_echo(self, event: bytes) -> bytes:
        """Put the marker in place of the echo, which is followed only by the closing braces of response and event."""
        if len(event) > len(self._echo) and event.endswith(self._echo, 0, -2):
            return event[: -len(self._echo) - 2] + ECHO + event[-2:]
        return event

    def _switch_template(self, template: Template) -> None:
        """Make the template the current one. That takes a new batch if this one has no markers left."""
        if template not in self._templates:
            if len(self._templates) == len(_TEMPLATE_MARKERS):
                self._close_batch()
            self._templates += (template,)
        self._current_template = template
        self._current_markers = _TEMPLATE_MARKERS[self._templates.index(template)]

    def _reserve_or_drop(self) -> None:
        """Reserve memory for the open batch to grow further, or drop that batch if the recorder has no room."""
        wanted_size = len(self._packed) + _RESERVED_AHEAD_BYTES
        if self._reserve(wanted_size - self._allowed_size):
            self._allowed_size = wanted_size
        else:
            self.has_gap = True
            self._open_batch()

    def _open_batch(self) -> None:
        self._first_seq = self._next_seq
        self._packed = bytearray()
        self._allowed_size = _RESERVED_AHEAD_BYTES
        self._templates: tuple[Template, ...] = ()
        self._current_template = self._current_markers = NO_TEMPLATE

    def _close_batch(self) -> None:
        if not self._packed:
            return
        self._reserve_or_drop()
        if not self._packed:  # it was dropped
            return
        first, second, *_ = (*self._templates, NO_TEMPLATE, NO_TEMPLATE)
        template_parts = (first.prefix, first.suffix, second.prefix, second.suffix)
        packed = bytes(memoryview(self._packed)[1:])  # without the first separator
        echo = self._echo if ECHO in packed else b""
        self._batches.append(EventBatch(self._attempt, self._raw_type, self._first_seq, packed, template_parts, echo))
        self._open_batch()


def escape_invalid_utf8(text: bytes) -> bytes:
    """Escape any bytes that are not valid UTF-8, and otherwise return the very same object.

    Clients and providers can send any byte, including one that would be mistaken for a marker.
    """
    try:
        text.decode()
    except UnicodeDecodeError:
        return text.decode(errors="backslashreplace").encode()
    return text
