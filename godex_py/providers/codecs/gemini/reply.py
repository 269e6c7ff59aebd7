"""Reads a generateContent reply as neutral deltas. A chunk and a whole reply have the same shape."""

from collections.abc import Iterator
from typing import Any

import msgspec
from msgspec import Struct

from godex_py.protocol.decisions import Decisions
from godex_py.protocol.deltas import Delta, ReasoningDelta, Signature, TextDelta, ToolCallDelta, Usage
from godex_py.protocol.errors import ErrorKind
from godex_py.protocol.json_text import to_json
from godex_py.providers.codecs.base import NO_TOKEN, BaseReplyReader, Token, count
from godex_py.providers.errors import provider_error
from godex_py.providers.registry.descriptor import at_path
from godex_py.providers.registry.target import Target

_FILTERS = ("SAFETY", "RECITATION", "BLOCKLIST", "PROHIBITED_CONTENT", "SPII", "MODEL_ARMOR", "IMAGE_SAFETY")
_COUNTS = ("promptTokenCount", "cachedContentTokenCount", "candidatesTokenCount", "thoughtsTokenCount")


class _Part(Struct, gc=False, forbid_unknown_fields=True):
    text: str
    thought: bool = False


class _Content(Struct, gc=False):
    parts: tuple[_Part]


class _Candidate(Struct, gc=False):
    content: _Content
    finishReason: None = None


class _TokenChunk(Struct, gc=False):
    candidates: tuple[_Candidate]
    usageMetadata: Any = None


_decode_token = msgspec.json.Decoder(_TokenChunk).decode


class ReplyReader(BaseReplyReader):
    FINISHES = {
        "STOP": "finished",  # also after calls
        "MAX_TOKENS": "max_output_tokens",
        "CONTINUATION": "max_output_tokens",
        **dict.fromkeys((*_FILTERS, "IMAGE_PROHIBITED_CONTENT", "IMAGE_RECITATION"), "content_filter"),
    }

    def __init__(self, target: Target, decisions: Decisions) -> None:
        super().__init__(target, decisions)
        self._calls = 0
        self._counts: Any = None  # the last chunk's win

    def token(self, event: bytes) -> Token:
        chunk = _decode_token(event)
        (part,) = chunk.candidates[0].content.parts
        self._counts = chunk.usageMetadata or self._counts
        return (ReasoningDelta if part.thought else TextDelta, part.text) if part.text else NO_TOKEN

    def read(self, event: dict[str, Any]) -> Iterator[Delta]:
        candidates = event.get("candidates")
        candidate = candidates[0] if isinstance(candidates, list) and candidates else None
        match candidate:
            case {"content": {"parts": list(parts)}}:
                for part in parts:
                    yield from self._part(part) if isinstance(part, dict) else ()
        if isinstance(counts := event.get("usageMetadata") or self._counts, dict) and counts.get("promptTokenCount"):
            prompt, cached, answer, thoughts = (count(counts.get(name)) for name in _COUNTS)
            # The API leaves out a count that is zero.
            yield Usage(prompt, cached or 0, (answer or 0) + (thoughts or 0), thoughts)
        if not isinstance(candidate, dict):
            self._raise_if_error(event)
            if reason := at_path(event, "promptFeedback.blockReason"):
                raise provider_error(self._target, ErrorKind.FILTERED, "upstream", "the prompt", str(reason))
        elif reason := candidate.get("finishReason"):
            yield self._stop(str(reason))

    def _part(self, part: dict[str, Any]) -> Iterator[Delta]:
        signature, text = str(part.get("thoughtSignature") or ""), str(part.get("text") or "")
        if isinstance(call := part.get("functionCall"), dict):
            self._calls += 1
            yield ToolCallDelta(
                self._calls, str(call.get("id") or ""), str(call.get("name") or ""), to_json(call.get("args") or {})
            )
            signed = Signature("call", signature)
        elif part.get("thought"):
            yield from [ReasoningDelta(text)] if text else ()
            signed = Signature("thought", signature)
        else:
            yield from [TextDelta(text)] if text else ()
            signed = Signature("text", signature, len(text))
            for kind in part.keys() - {"text", "thought", "thoughtSignature"}:
                self._decisions.dropped(f"output.{kind[:60]}", "Responses has no such item")
        if signature:
            yield signed
