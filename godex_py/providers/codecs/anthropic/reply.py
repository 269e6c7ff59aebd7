"""Reads a Messages reply, streamed or whole, as neutral deltas."""

from collections.abc import Iterator
from typing import Any, Literal

import msgspec
from msgspec import Struct

from godex_py.protocol.decisions import Decisions
from godex_py.protocol.deltas import Delta, ReasoningDelta, Signature, TextDelta, ToolCallDelta, Usage
from godex_py.protocol.json_text import to_json
from godex_py.providers.codecs.base import NO_TOKEN, BaseReplyReader, Token, count
from godex_py.providers.registry.descriptor import at_path
from godex_py.providers.registry.target import Target

_INPUTS = ("input_tokens", "cache_read_input_tokens", "cache_creation_input_tokens")
_THINKING = "output_tokens_details.thinking_tokens"


class _Words(Struct, gc=False):
    text: str = ""
    thinking: str = ""
    signature: None = None


class _TokenEvent(Struct, gc=False):
    type: Literal["content_block_delta"]
    delta: _Words


_decode_token = msgspec.json.Decoder(_TokenEvent).decode


class ReplyReader(BaseReplyReader):
    FINISHES = {
        "end_turn": "finished",
        "stop_sequence": "finished",
        "tool_use": "finished",
        "max_tokens": "max_output_tokens",
        "model_context_window_exceeded": "max_output_tokens",  # the input fitted, and the output did not
        "refusal": "content_filter",
    }

    def __init__(self, target: Target, decisions: Decisions) -> None:
        super().__init__(target, decisions)
        self._counts: dict[str, int] = {}
        self._signature: list[str] = []
        self._calls: set[int] = set()
        self._opening_inputs: dict[int, Any] = {}  # by block: what a call has if no delta follows
        self._is_unknown = False  # the open block is of a kind that is dropped

    def token(self, event: bytes) -> Token:
        if self._is_unknown:
            return NO_TOKEN
        delta = _decode_token(event).delta
        return (
            (TextDelta, delta.text) if delta.text else (ReasoningDelta, delta.thinking) if delta.thinking else NO_TOKEN
        )

    def read(self, event: dict[str, Any]) -> Iterator[Delta]:
        index = count(event.get("index")) or 0
        match event.get("type"):
            case "content_block_delta":
                yield from self._content(event.get("delta"), index)
            case "content_block_start":
                yield from self._start(event.get("content_block"), index)
            case "content_block_stop":
                yield from self._end([index])
            case "message_start":
                yield from self._outcome(event.get("message"), None)
            case "message_delta":
                yield from self._outcome(event, at_path(event, "delta.stop_reason"))
            case "message_stop":
                self.done = True
            case "message":
                for index, block in enumerate(event["content"] if isinstance(event.get("content"), list) else ()):
                    yield from self._start(block, index)
                    yield from self._end([index])
                yield from self._outcome(event, event.get("stop_reason"))
            case _:
                self._raise_if_error(event)

    def _start(self, block: Any, index: int) -> Iterator[Delta]:
        match block:
            case {"type": "tool_use", "name": str(name)}:
                self._calls.add(index)
                self._opening_inputs[index] = block.get("input")
                yield ToolCallDelta(index, str(block.get("id") or ""), name)
            case {"type": "redacted_thinking", "data": str(data)}:
                yield Signature("redacted", data)
            case {"type": "text" | "thinking"}:
                yield from self._content(block, index)
            case {"type": str(kind)}:
                self._is_unknown = True
                self._decisions.dropped(f"output.{kind[:60]}", "Responses has no such item")

    def _content(self, part: Any, index: int) -> Iterator[Delta]:
        if self._is_unknown or not isinstance(part, dict):
            return
        if isinstance(text := part.get("text"), str) and text:
            yield TextDelta(text)
        elif isinstance(text := part.get("thinking"), str) and text:
            yield ReasoningDelta(text)
        elif isinstance(text := part.get("partial_json"), str) and text and index in self._calls:
            self._opening_inputs.pop(index, None)
            yield ToolCallDelta(index, arguments=text)
        if isinstance(signature := part.get("signature"), str) and signature:
            self._signature.append(signature)

    def _end(self, blocks: list[int]) -> Iterator[Delta]:
        if self._signature:
            yield Signature("thought", "".join(self._signature))
        for index in blocks:
            if (given := self._opening_inputs.pop(index, None)) is not None:
                yield ToolCallDelta(index, arguments=to_json(given))
        self._signature, self._is_unknown = [], False

    def _outcome(self, message: Any, stop_reason: Any) -> Iterator[Delta]:
        if at_path(message, "input_transformations"):
            self._decisions.dropped("input.reasoning", "the provider left out thinking signed for another prefix")
        counts = {name: count(at_path(message, f"usage.{name}")) for name in (*_INPUTS, "output_tokens", _THINKING)}
        self._counts |= {name: number for name, number in counts.items() if number is not None}  # they are cumulative
        if any(self._counts.values()):
            fresh, cached, written = map(self._counts.get, _INPUTS)
            total = None if fresh is None else fresh + (cached or 0) + (written or 0)
            yield Usage(total, cached, self._counts.get("output_tokens"), self._counts.get(_THINKING), written)
        if stop_reason:
            yield from self._end([*self._opening_inputs])
            yield self._stop(str(stop_reason), for_calls=stop_reason == "tool_use")
