"""The events of a streamed Responses reply, as the kernel makes them and the fronts receive them.

A reply with reasoning, text and a tool call gives these, each with the prefix "response.":

    created, in_progress                       field `response`
    output_item.added                          field `item`: reasoning
      reasoning_summary_part.added             field `summary_index`
      reasoning_summary_text.delta ...         as `DeltaEvents`
      reasoning_summary_text.done, reasoning_summary_part.done
    output_item.done                           the whole item
    output_item.added                          a message
      content_part.added
      output_text.delta ...                    as `DeltaEvents`
      output_text.done, content_part.done
    output_item.done
    output_item.added                          a tool call; calls come last, and only if the reply ended cleanly
      function_call_arguments.delta, .done     all the arguments at once; custom_tool_call_input for a custom tool
    output_item.done
    completed, incomplete or failed            exactly one; its `response` has the whole output and the usage

`response` is encoded JSON (`Raw`), and `item` is a dict. `in_progress` comes again as a keep-alive, and `failed` may
come while an item is open. A web search is an item too. A reasoning item, even one without text, may end with
`encrypted_content`, which the client must send back on later turns.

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
        numbered_texts = enumerate(map(_encode, texts), first_sequence_number)  # this runs for every token
        values = [b'%d,"delta":%b' % number_and_text for number_and_text in numbered_texts]
        return DeltaEvents(self._type, texts, EncodedEvents(values, self._template))


def json_documents(events: list[ResponseEvent]) -> list[bytes]:
    """The whole JSON text of each event."""
    return [document for event in events for document in event.encoded.documents()]
