"""Turns the events of a response into Chat chunks. Text passes live, undecoded; the rest is read off the last event."""

from collections.abc import Callable
from typing import Any

import msgspec
from msgspec import Raw, Struct

from godex_py.bridge.events import delta_texts
from godex_py.protocol.moulds import Events
from godex_py.protocol.sse import DONE
from godex_py.server.chat.completion import PARAGRAPH, Manner, OutputItem, Response, Seams, chat_message

_TEXT_FIELDS = {
    b"response.output_text.delta": "content",
    b"response.reasoning_summary_text.delta": "reasoning_content",
}


class _ItemEvent(Struct):
    item: OutputItem


class _PartEvent(Struct):
    summary_index: int


class _ResponseEvent(Struct):
    response: Response


_ITEM_EVENT = msgspec.json.Decoder(_ItemEvent)
_PART_EVENT = msgspec.json.Decoder(_PartEvent)
_RESPONSE_EVENT = msgspec.json.Decoder(_ResponseEvent)


class ChunkWriter:
    """Encodes one response's events as the SSE frames of a Chat Completions stream."""

    def __init__(self, manner: Manner, error: Callable[[], dict[str, Any]]) -> None:
        self._manner = manner
        self._error = error
        self._seams = Seams()
        self._is_aside = False
        self._heading: dict[str, Any] = {}
        self._around_text: dict[str, tuple[bytes, bytes]] = {}

    def frames(self, batch: list[Events]) -> bytes:
        frames: list[bytes] = []
        for events in batch:
            if (field := _TEXT_FIELDS.get(events.type)) is None:
                frames += self._structure(events.type, events.middles[0])
            elif not self._is_aside:
                if self._seams.needs_break(field):
                    frames.append(self._chunk({field: PARAGRAPH}))
                before, after = self._around_text[field]
                frames += before, (after + before).join(delta_texts(events)), after
        # This is the keep-alive too. It is a real chunk, since a comment does not reset every client's idle timer.
        return b"".join(frames) or self._chunk({})

    def _structure(self, kind: bytes, data: bytes) -> list[bytes]:
        match kind:
            case b"response.created":
                return [self._begin(_RESPONSE_EVENT.decode(data).response)]
            case b"response.output_item.added":
                item = _ITEM_EVENT.decode(data).item
                self._is_aside = item.is_aside(self._manner)
                if item.type == "web_search_call":
                    self._seams.interrupt()
            case b"response.reasoning_summary_part.added" if _PART_EVENT.decode(data).summary_index:
                self._seams.interrupt("reasoning_content")
            case b"response.completed" | b"response.incomplete":
                return self._end(_RESPONSE_EVENT.decode(data).response)
            case b"response.failed":
                return [_frame(self._error())]
        return []

    def _begin(self, response: Response) -> bytes:
        self._heading = response.heading("chat.completion.chunk", self._manner)
        if self._manner.include_usage:
            self._heading["usage"] = None
        for field in set(_TEXT_FIELDS.values()):
            before, _, after = self._chunk({field: Raw(b"\0")}).partition(b"\0")  # JSON never holds that byte
            self._around_text[field] = before, after
        return self._chunk({"role": "assistant"})

    def _end(self, response: Response) -> list[bytes]:
        self._heading["model"] = response.model  # a fallback may have answered since the stream began
        message = chat_message(response, self._manner)
        deltas = [{name: value} for name, value in message.items() if name in ("reasoning_details", "function_call")]
        deltas += [{"tool_calls": [{"index": n, **call}]} for n, call in enumerate(message.get("tool_calls", ()))]
        frames = [*map(self._chunk, deltas), self._chunk({}, response.finish_reason(message))]
        if self._manner.include_usage:
            frames.append(_frame(self._heading | {"choices": [], "usage": response.chat_usage()}))
        return [*frames, DONE]

    def _chunk(self, delta: dict[str, Any], finish_reason: str | None = None) -> bytes:
        return _frame(self._heading | {"choices": [{"index": 0, "delta": delta, "finish_reason": finish_reason}]})


def _frame(document: dict[str, Any]) -> bytes:
    return b"data: %b\n\n" % msgspec.json.encode(document)
