"""Server-sent events, as bytes. Nothing is decoded before an event is whole, so a read may end anywhere."""

import re
from collections.abc import Callable
from typing import Any

import msgspec
from msgspec import Raw

from godex_py.protocol.events import ResponseEvent

DONE = b"data: [DONE]\n\n"
_LINE_FEED, _CARRIAGE_RETURN = b"\n\r"  # as numbers, which are searched for faster
_NAME_LINE = re.compile(rb"\n\nevent:.*(?=\ndata: )")
_encode = msgspec.json.Encoder().encode


def encode_events(events: list[ResponseEvent]) -> bytes:
    """The frames of a Responses stream. Each has its event's type as its name."""
    parts: list[bytes] = []
    for event in events:
        encoded = event.encoded
        before = b"event: %b\ndata: %b" % (event.type.encode(), encoded.template.prefix)
        after = encoded.template.suffix + b"\n\n"
        parts += before, (after + before).join(encoded.values), after
    return b"".join(parts)


def encode_frame(document: Any) -> bytes:
    """A frame with no name, whose data is this JSON value."""
    return b"data: %b\n\n" % _encode(document)


class TextFrameEncoder:
    """Encodes many frames that differ only in one text. It is `encode_frame(document_for(text))`, but faster."""

    def __init__(self, document_for: Callable[[Any], Any]) -> None:
        placeholder = b"\0"  # JSON never holds this byte
        self._before, _, self._after = encode_frame(document_for(Raw(placeholder))).partition(placeholder)

    def encode(self, texts: list[str]) -> bytes:
        return self._before + (self._after + self._before).join(map(_encode, texts)) + self._after


class EventParser:
    """Takes the reads of one body and returns the data of each event in them."""

    def __init__(self) -> None:
        self._unfinished = bytearray()
        self._after_carriage_return = False
        self._body: bytearray | None = bytearray()  # kept until the first event, in case this is no stream

    @property
    def held_bytes(self) -> int:
        return len(self._unfinished if self._body is None else self._body)

    def feed(self, read: bytes) -> list[bytes]:
        if self._body is not None:
            self._body += read
        if self._after_carriage_return or _CARRIAGE_RETURN in read:
            read = self._with_line_feeds(read)
        if self._unfinished or not read.endswith(b"\n\n"):
            read = self._finished_part(read)
        if read.startswith(b"event:"):
            read = _NAME_LINE.sub(b"\n", b"\n\n" + read)[2:]
        # Usually each event is one line of data.
        lines = read[6:-2].split(b"\n\ndata: ")
        events = [*map(bytes.strip, lines)]
        if read.startswith(b"data: ") and all(events) and _LINE_FEED not in b"".join(lines):
            self._body = None
            return events
        events = []
        for block in read.split(b"\n\n"):
            if data := self._data(block):
                events.append(data)
                self._body = None
        return events

    def remainder(self) -> bytes:
        """At the end: the data of a last event that no blank line closed."""
        return self._data(bytes(self._unfinished))

    def plain_body(self) -> bytes | None:
        """At the end: the whole body if it held no event, else None."""
        return None if self._body is None or self.remainder() else bytes(self._body)

    def _finished_part(self, read: bytes) -> bytes:
        # Search only the new bytes, so that one huge event costs linear time.
        searched = max(len(self._unfinished) - 1, 0)
        self._unfinished += read
        if (end := self._unfinished.rfind(b"\n\n", searched)) < 0:
            return b""
        finished = bytes(self._unfinished[: end + 2])
        del self._unfinished[: end + 2]
        return finished

    def _data(self, block: bytes) -> bytes:
        """Some hosts break off a stream with an error that is bare JSON."""
        return block.strip() if self._body is None and block.lstrip().startswith(b"{") else _data_of(block)

    def _with_line_feeds(self, read: bytes) -> bytes:
        if not read:
            return read
        if self._after_carriage_return:
            read = read.removeprefix(b"\n")
        self._after_carriage_return = read.endswith(b"\r")
        return read.replace(b"\r\n", b"\n").replace(b"\r", b"\n")


def _data_of(block: bytes) -> bytes:
    fields = (line.partition(b":") for line in block.removeprefix(b"\xef\xbb\xbf").split(b"\n"))
    return b"\n".join(value.removeprefix(b" ") for name, _, value in fields if name == b"data").strip()
