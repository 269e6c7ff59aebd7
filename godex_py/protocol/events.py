"""The events of a streamed Responses reply, as the kernel makes them and the fronts receive them.

Each event is encoded as JSON once, when it is made, because the client and the trace need the same bytes. Only the
code that writes those bytes reads `encoded`. Everything else uses the typed fields.
"""

from typing import Any

import msgspec
from msgspec import Struct

from godex_py.protocol.templates import EncodedEvents, Template

TERMINAL_TYPES = ("response.completed", "response.incomplete", "response.failed")

_encode = msgspec.json.Encoder().encode


class Event(Struct, gc=False):
    """One event that is not a text or reasoning delta, such as `response.output_item.added`."""

    type: str
    fields: dict[str, Any]  # all but the type and the sequence number
    encoded: EncodedEvents


class DeltaEvents(Struct, gc=False):
    """Consecutive text or reasoning delta events of one content part, one for each text."""

    type: str
    texts: list[str]
    encoded: EncodedEvents


ResponseEvent = Event | DeltaEvents


def make_event(event_type: str, sequence_number: int, fields: dict[str, Any]) -> Event:
    document = _encode({"type": event_type, "sequence_number": sequence_number, **fields})
    return Event(event_type, fields, EncodedEvents([document]))


class DeltaEventFactory:
    """Makes the delta events of one content part.

    Deltas are nearly all of a stream, so the fields that they have in common are encoded only once.
    """

    def __init__(self, event_type: str, common_fields: dict[str, Any]) -> None:
        self._type = event_type
        unclosed_object = _encode({"type": event_type, **common_fields})[:-1]
        self._template = Template(unclosed_object + b',"sequence_number":', b"}")

    def make(self, first_sequence_number: int, texts: list[str]) -> DeltaEvents:
        values = []
        for number, text in enumerate(texts, first_sequence_number):
            values.append(b'%d,"delta":%b' % (number, _encode(text)))
        return DeltaEvents(self._type, texts, EncodedEvents(values, self._template))


def json_documents(events: list[ResponseEvent]) -> list[bytes]:
    """The whole JSON text of each event."""
    return [document for event in events for document in event.encoded.documents()]
