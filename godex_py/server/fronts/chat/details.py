"""`reasoning_details`: what a Chat message cannot say about the items it was made from.

A signature holds only for its own reasoning text in its own place, and a Chat message flattens both. So the reply's
layout travels in one entry: its items in order, less the text and calls that the message has anyway. All is inside
`data`, which survives clients that keep only the members OpenRouter defines. Clients store these, so later releases
must read this form.
"""

from typing import Any, Literal

import msgspec
from msgspec import Raw, Struct

from godex_py.protocol.decisions import Decisions
from godex_py.protocol.json_text import JSON_ERRORS, NULL
from godex_py.server.fronts.chat.tools import members, text_of

Item = dict[str, Any]

_PREFIX = "godex-py-chat:1:"


class Step(Struct, omit_defaults=True, gc=False):
    kind: Literal["text", "call", "whole"]
    item: dict[str, Raw] = {}  # all of a whole item; of the others, what the message does not hold
    span: tuple[int, int] = (0, 0)  # of a text, in the characters of `content`


decode_layout = msgspec.json.Decoder(list[Step]).decode


def write_details(layout: list[Step]) -> list[dict[str, Any]]:
    data = _PREFIX + msgspec.json.encode(layout).decode()
    return [{"type": "reasoning.encrypted", "format": "unknown", "index": 0, "data": data}]


def read_details(details: list[Raw], decisions: Decisions) -> tuple[list[Step], list[Raw]]:
    """Our layout, and the readable texts in the entries of other gateways."""
    layout: list[Step] = []
    texts = []
    for detail in map(members, details):
        if steps := _opened(detail.get("data", NULL)):
            layout += steps
            continue
        if text := detail.get("text") or detail.get("summary"):
            texts.append(text)
        if detail.get("data", NULL) != NULL or detail.get("signature", NULL) != NULL:
            decisions.dropped("messages.reasoning_details", "it is damaged, or only its issuer can read it")
    return layout, texts


def rebuilt(layout: list[Step], said: list[Item], calls: list[Item]) -> list[Item]:
    """The items in their first order. The client may have edited its text and calls, and its version stands."""
    spans = [step.span for step in layout if step.kind == "text"]
    content = said[0]["content"] if said else None
    if len(spans) == 1 and isinstance(content, Raw):
        texts, said = [content], said[1:]
    elif isinstance(content, Raw) and (pieces := _cut(text_of(content), spans)):
        texts, said = pieces, said[1:]
    else:
        texts = []

    items: list[Item] = []
    texts_left, calls_left = iter(texts), iter(calls)
    for step in layout:
        if step.kind == "whole":
            items.append(step.item)
            continue
        if step.kind == "text" and (text := next(texts_left, None)) is not None:
            parts = [{"type": "output_text", "text": text, "annotations": [], "logprobs": []}]
            items.append({**step.item, "type": "message", "role": "assistant", "content": parts})
        elif not texts:
            items, said = items + said, []
        if step.kind == "call" and (call := next(calls_left, None)):
            items.append(step.item | call)
    return [*items, *said, *calls_left]


def _opened(data: Raw) -> list[Step]:
    text = text_of(data) or ""
    try:
        return decode_layout(text.removeprefix(_PREFIX)) if text.startswith(_PREFIX) else []
    except JSON_ERRORS:
        return []


def _cut(content: str | None, spans: list[tuple[int, int]]) -> list[Any]:
    """No pieces if the spans no longer fit, which would lose or repeat some of the text."""
    if content is None or not spans or spans[-1][1] != len(content):
        return []
    reached = 0
    for start, end in spans:
        if not reached <= start <= end or content[reached:start].strip():
            return []
        reached = end
    return [content[start:end] for start, end in spans]
