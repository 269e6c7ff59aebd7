"""Turns the events of a response into the chunks of a Chat Completions stream.

Text and reasoning are passed on as they arrive. Tool calls, the finish reason and usage come from the terminal event.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import msgspec

from godex_py.protocol.events import DeltaEvents, Event, ResponseEvent
from godex_py.protocol.sse import DONE, TextFrameEncoder, encode_frame
from godex_py.server.fronts.chat.completion import PARAGRAPH, Manner, OutputItem, Response, Seams, chat_message

# The field of a Chat delta that carries each kind of text.
_TEXT_FIELDS = {
    "response.output_text.delta": "content",
    "response.reasoning_summary_text.delta": "reasoning_content",
}
_decode_response = msgspec.json.Decoder(Response).decode


class ChunkWriter:
    """Encodes one response's events as the SSE frames of a Chat Completions stream."""

    def __init__(self, manner: Manner, error_body: Callable[[], dict[str, Any]]) -> None:
        """`error_body` gives the last frame of a response that has failed."""
        self._manner = manner
        self._error_body = error_body
        self._seams = Seams()
        self._is_aside = False
        self._common_fields: dict[str, Any] = {}  # of every chunk
        self._text_encoders: dict[str, TextFrameEncoder] = {}

    def frames(self, events: list[ResponseEvent]) -> bytes:
        frames: list[bytes] = []
        for event in events:
            if not isinstance(event, DeltaEvents):
                frames += self._frames_for(event)
            elif not self._is_aside:
                field = _TEXT_FIELDS[event.type]
                if self._seams.needs_break(field):
                    frames.append(self._text_encoders[field].encode([PARAGRAPH]))
                frames.append(self._text_encoders[field].encode(event.texts))
        if not frames:
            # An empty chunk is the keep-alive, because an SSE comment does not reset every client's idle timer.
            return encode_frame(self._chunk({}))
        return b"".join(frames)

    def _frames_for(self, event: Event) -> list[bytes]:
        match event.type:
            case "response.created":
                return [self._first_frame(_decode_response(event.fields["response"]))]
            case "response.output_item.added":
                item = OutputItem(event.fields["item"].get("type"), event.fields["item"].get("phase"))
                self._is_aside = item.is_aside(self._manner)
                if item.type == "web_search_call":
                    self._seams.interrupt()
            case "response.reasoning_summary_part.added" if event.fields["summary_index"] > 0:
                self._seams.interrupt("reasoning_content")
            case "response.completed" | "response.incomplete":
                return self._last_frames(_decode_response(event.fields["response"]))
            case "response.failed":
                return [encode_frame(self._error_body())]
        return []

    def _first_frame(self, response: Response) -> bytes:
        self._common_fields = response.heading("chat.completion.chunk", self._manner)
        if self._manner.include_usage:
            self._common_fields["usage"] = None
        for field in _TEXT_FIELDS.values():
            self._text_encoders[field] = TextFrameEncoder(partial(self._text_chunk, field))
        return encode_frame(self._chunk({"role": "assistant"}))

    def _last_frames(self, response: Response) -> list[bytes]:
        self._common_fields["model"] = response.model  # a fallback may have answered since the stream began
        message = chat_message(response, self._manner)
        chunks = []
        for name in ("reasoning_details", "function_call"):
            if name in message:
                chunks.append(self._chunk({name: message[name]}))
        for index, call in enumerate(message.get("tool_calls", ())):
            chunks.append(self._chunk({"tool_calls": [{"index": index, **call}]}))
        chunks.append(self._chunk({}, response.finish_reason(message)))
        if self._manner.include_usage:
            chunks.append(self._common_fields | {"choices": [], "usage": response.chat_usage()})
        return [*map(encode_frame, chunks), DONE]

    def _text_chunk(self, field: str, text: str) -> dict[str, Any]:
        return self._chunk({field: text})

    def _chunk(self, delta: dict[str, Any], finish_reason: str | None = None) -> dict[str, Any]:
        return self._common_fields | {"choices": [{"index": 0, "delta": delta, "finish_reason": finish_reason}]}
