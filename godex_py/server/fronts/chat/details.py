"""Writes and reads `reasoning_details`, in which a Chat message carries the layout of the reply that it was made from.

A reply is a list of items, and a Chat message flattens them into one text, one reasoning text and a list of calls. But
a signature holds only for its own reasoning text in its own place. The layout has what is needed to restore the items:
each of them in order, without the text and calls that the message has anyway.

The layout travels in one entry, and wholly inside its `data`, which survives clients that keep only the members that
OpenRouter defines. Clients store these entries, so later releases must read this form.
"""

from typing import Any, Literal

import msgspec
from msgspec import Raw, Struct

from godex_py.protocol.decisions import Decisions
from godex_py.protocol.json_text import JSON_ERRORS, NULL, members_or_empty, string_or_none

Item = dict[str, Any]  # a Responses item, whose values may still be undecoded

_LAYOUT_PREFIX = "godex-py-chat:1:"
_NO_TEXT = (NULL, Raw(b'""'))


class LayoutStep(Struct, omit_defaults=True, gc=False):
    """One item of a reply, as its layout has it. Clients store the names and values of these fields.

    A `text` is a message item whose text is in the Chat message's `content`, and a `call` is one of the message's
    calls. Any other item, such as reasoning, is kept `whole`.
    """

    kind: Literal["text", "call", "whole"]
    item: dict[str, Raw] = {}  # the item's fields, except those that the Chat message holds
    span: tuple[int, int] = (0, 0)  # where a text starts and ends in `content`, in characters


decode_layout = msgspec.json.Decoder(list[LayoutStep]).decode


def write_details(layout: list[LayoutStep]) -> list[dict[str, Any]]:
    """The `reasoning_details` that carry this layout."""
    data = _LAYOUT_PREFIX + msgspec.json.encode(layout).decode()
    return [{"type": "reasoning.encrypted", "format": "unknown", "index": 0, "data": data}]


def read_details(details: list[Raw], decisions: Decisions) -> tuple[list[LayoutStep], list[Raw]]:
    """Read a message's `reasoning_details`. Returns our layout, and the reasoning texts in other gateways' entries."""
    layout: list[LayoutStep] = []
    texts = []
    for detail in map(members_or_empty, details):
        data = detail.get("data", NULL)
        if steps := _parse_layout(data):
            layout += steps
            continue
        text = detail.get("text", NULL)
        if text in _NO_TEXT:
            text = detail.get("summary", NULL)
        if text not in _NO_TEXT:
            texts.append(text)
        if data != NULL or detail.get("signature", NULL) != NULL:
            decisions.dropped(
                "messages.reasoning_details", "the entry is damaged, or can be read only by the provider that issued it"
            )
    return layout, texts


def rebuild_items(layout: list[LayoutStep], message_items: list[Item], calls: list[Item]) -> list[Item]:
    """Restore a reply's items in their original order, from its layout and the Chat message's content and calls.

    The client may have edited the content and the calls, and its version stands. Content that no longer fits the
    layout goes, undivided, where the first text or call was. Whatever has no place in the layout comes last.
    """
    texts = _split_content(message_items[0]["content"], layout) if message_items else []
    unplaced_messages = message_items[1:] if texts else message_items
    remaining_texts = iter(texts)
    remaining_calls = iter(calls)

    items: list[Item] = []
    for step in layout:
        if step.kind == "whole":
            items.append(step.item)
            continue
        if not texts:
            items += unplaced_messages
            unplaced_messages = []
        elif step.kind == "text":
            part = {"type": "output_text", "text": next(remaining_texts), "annotations": [], "logprobs": []}
            items.append({**step.item, "type": "message", "role": "assistant", "content": [part]})
        if step.kind == "call" and (call := next(remaining_calls, None)):
            items.append(step.item | call)
    return [*items, *unplaced_messages, *remaining_calls]


def _parse_layout(data: Raw) -> list[LayoutStep]:
    """The layout in an entry's `data`. It is empty if the entry is damaged or not ours."""
    text = string_or_none(data) or ""
    if not text.startswith(_LAYOUT_PREFIX):
        return []
    try:
        return decode_layout(text.removeprefix(_LAYOUT_PREFIX))
    except JSON_ERRORS:
        return []


def _split_content(content: Any, layout: list[LayoutStep]) -> list[Any]:
    """One text for each `text` step of the layout, or none at all if the content cannot be divided so."""
    if not isinstance(content, Raw):  # a list of parts
        return []
    spans = [step.span for step in layout if step.kind == "text"]
    if len(spans) == 1:
        return [content]
    text = string_or_none(content)
    if text is None or not _spans_cover(text, spans):
        return []
    return [text[start:end] for start, end in spans]


def _spans_cover(text: str, spans: list[tuple[int, int]]) -> bool:
    """Whether cutting the text at these spans repeats none of it, and loses only white space."""
    if not spans or spans[-1][1] != len(text):
        return False
    previous_end = 0
    for start, end in spans:
        if not previous_end <= start <= end or text[previous_end:start].strip():
            return False
        previous_end = end
    return True
