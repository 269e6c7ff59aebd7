"""Server-sent events (SSE): encodes the streams that clients get, and parses those that providers send.

A frame is one event on the wire: an optional `event:` line, its `data:` lines, and a blank line.
"""

import re
from codecs import BOM_UTF8
from collections.abc import Callable
from typing import Any

import msgspec
from msgspec import Raw

from godex_py.protocol.events import ResponseEvent

DONE = b"data: [DONE]\n\n"  # the last frame of a Chat Completions or Responses stream
_LINE_FEED, _CARRIAGE_RETURN = b"\n\r"  # as numbers, which are searched for faster
_NAME_LINE = re.compile(rb"\n\nevent:.*(?=\ndata: )")
_encode = msgspec.json.Encoder().encode


def encode_events(events: list[ResponseEvent]) -> bytes:
    """Encode Responses events as frames, each named after the type of its event."""
    parts: list[bytes] = []
    for event in events:
        # One `ResponseEvent` can stand for many frames, which differ only in the value between `before` and `after`.
        encoded = event.encoded
        before = b"event: %b\ndata: %b" % (event.type.encode(), encoded.template.prefix)
        after = encoded.template.suffix + b"\n\n"
        parts += before, (after + before).join(encoded.values), after
    return b"".join(parts)


def encode_frame(document: Any) -> bytes:
    """Encode a JSON value as the data of a frame that has no name."""
    return b"data: %b\n\n" % _encode(document)


class TextFrameEncoder:
    """Encodes many frames that differ only in one text. It is `encode_frame(document_for(text))`, but faster."""

    def __init__(self, document_for: Callable[[Any], Any]) -> None:
        placeholder = b"\0"  # JSON never holds this byte
        self._before, _, self._after = encode_frame(document_for(Raw(placeholder))).partition(placeholder)

    def encode(self, texts: list[str]) -> bytes:
        """Encode one frame for each of one or more texts."""
        return self._before + (self._after + self._before).join(map(_encode, texts)) + self._after


class EventParser:
    """Parses one response body as it arrives, and returns the data of each event. Event names are ignored.

    It works on bytes and holds back an event until it is whole, so a read from the network may end anywhere.
    """

    def __init__(self) -> None:
        self._unfinished = bytearray()  # the start of an event whose blank line has not come yet
        self._after_carriage_return = False  # the last read ended in CR, which may be half of a CRLF
        # All of the body so far, in case it is plain JSON and not a stream. None from the first event on.
        self._body: bytearray | None = bytearray()

    @property
    def held_bytes(self) -> int:
        """How much is buffered: the unfinished event or, before the first event, the whole body."""
        return len(self._unfinished if self._body is None else self._body)

    def feed(self, read: bytes) -> list[bytes]:
        """Take the next bytes of the body, and return the data of the events that they complete."""
        # This runs for each token, so the usual read (whole events, one line of data each) calls no other method.
        as_it_came = read
        if self._after_carriage_return or _CARRIAGE_RETURN in read:
            read = self._normalize_line_ends(read)
        if self._unfinished or not read.endswith(b"\n\n"):
            read = self._take_whole_frames(read)
        if read.startswith(b"event:"):
            read = _NAME_LINE.sub(b"\n", b"\n\n" + read)[2:]  # removes the names

        # Split as if every frame were "data: ...\n\n" (6 bytes before the data, 2 after), then check that it was so.
        lines = read[6:-2].split(b"\n\ndata: ")
        events = [*map(bytes.strip, lines)]
        if read.startswith(b"data: ") and all(events) and _LINE_FEED not in b"".join(lines):
            self._body = None
            return events
        if self._body is not None:
            self._body += as_it_came
        return self._parse_frames(read)

    def remainder(self) -> bytes:
        """Once the body has ended: the data of a last event that no blank line closed, or nothing."""
        return self._frame_data(bytes(self._unfinished))

    def plain_body(self) -> bytes | None:
        """Once the body has ended: all of it if it held no event, else None."""
        if self._body is None or self.remainder():
            return None
        return bytes(self._body)

    def _normalize_line_ends(self, read: bytes) -> bytes:
        """Turn CRLF and CR into LF, even where a CRLF is split between two reads."""
        if not read:
            return read
        if self._after_carriage_return:
            read = read.removeprefix(b"\n")
        self._after_carriage_return = read.endswith(b"\r")
        return read.replace(b"\r\n", b"\n").replace(b"\r", b"\n")

    def _take_whole_frames(self, read: bytes) -> bytes:
        """Add the read to the buffer, then remove and return everything up to the buffer's last blank line."""
        # Search only the new bytes, so that one huge event costs linear time.
        search_start = max(len(self._unfinished) - 1, 0)
        self._unfinished += read
        blank_line = self._unfinished.rfind(b"\n\n", search_start)
        if blank_line < 0:
            return b""
        frames = bytes(self._unfinished[: blank_line + 2])
        del self._unfinished[: blank_line + 2]
        return frames

    def _parse_frames(self, frames: bytes) -> list[bytes]:
        """The general, slower parser: it also handles comments, other fields and data of several lines."""
        events = []
        for frame in frames.split(b"\n\n"):
            if data := self._frame_data(frame):
                events.append(data)
                self._body = None
        return events

    def _frame_data(self, frame: bytes) -> bytes:
        """The `data:` lines of a frame, joined."""
        if self._body is None and frame.lstrip().startswith(b"{"):
            return frame.strip()  # some hosts break off a stream with an error that is bare JSON
        data_lines = []
        for line in frame.removeprefix(BOM_UTF8).split(b"\n"):
            name, _, value = line.partition(b":")
            if name == b"data":
                data_lines.append(value.removeprefix(b" "))
        return b"\n".join(data_lines).strip()
