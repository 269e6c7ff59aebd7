"""Reads a Chat Completions reply, streamed or whole, as neutral deltas."""

from collections.abc import Iterable, Iterator
from typing import Any

import msgspec
from msgspec import Struct

from godex_py.protocol.decisions import Decisions
from godex_py.protocol.deltas import Delta, ReasoningDelta, TextDelta, ToolCallDelta, Usage
from godex_py.protocol.json_text import to_json
from godex_py.providers.codecs.base import NO_TOKEN, BaseReplyReader, Token, count
from godex_py.providers.codecs.chat.details import Detail, Details, readable
from godex_py.providers.codecs.chat.reasoning import Increments, ThinkTags
from godex_py.providers.registry.descriptor import at_path
from godex_py.providers.registry.target import Target


class _Function(Struct, gc=False):
    name: str | None = None
    arguments: Any = None


class _Call(Struct, gc=False):
    index: int | None = None
    id: str | int | None = None
    function: _Function | None = None


class _Part(Struct, gc=False):
    text: str | None = None


class _Content(Struct, gc=False):
    content: str | list[_Part] | None = None
    refusal: str | None = None
    reasoning_content: str | None = None
    reasoning: str | None = None
    reasoning_details: list[Detail] | None = None
    tool_calls: list[_Call] | None = None
    function_call: _Function | None = None  # the form from before parallel calls


class _Choice(Struct, gc=False):
    delta: _Content | None = None
    message: _Content | None = None
    finish_reason: str | None = None


class _Chunk(Struct, gc=False):
    choices: list[_Choice] | None = None
    usage: Any = None


class _PlainContent(Struct, gc=False):
    content: str | None = None
    reasoning_content: str | None = None
    reasoning: str | None = None
    reasoning_details: None = None
    tool_calls: None = None
    function_call: None = None


class _PlainChoice(Struct, gc=False):
    delta: _PlainContent
    finish_reason: None = None


class _PlainChunk(Struct, gc=False):
    choices: tuple[_PlainChoice]
    usage: None = None


_decode_plain = msgspec.json.Decoder(_PlainChunk).decode
_decode_chunk = msgspec.json.Decoder(_Chunk).decode


class ReplyReader(BaseReplyReader):
    FINISHES = {
        "stop": "finished",
        "tool_calls": "finished",
        "function_call": "finished",
        "length": "max_output_tokens",
        "content_filter": "content_filter",
    }

    def __init__(self, target: Target, decisions: Decisions) -> None:
        super().__init__(target, decisions)
        self._tags = ThinkTags() if self._model.think_tags else None
        self._increments = Increments() if self._model.reasoning_may_repeat else None
        self._details = None if self._model.reasoning_may_repeat else Details()
        self._reasoning_source: str | None = None
        self._usage = Usage()
        self._streamed = self._has_calls = False
        self._plain_thought: type[ReasoningDelta] | None = None  # set once such tokens need no more looking at
        self._plain_text: type[TextDelta] | None = None

    def token(self, event: bytes) -> Token:
        if self._has_calls:  # then tokens are rare, and each chunk would be decoded twice
            return NO_TOKEN
        said = _decode_plain(event).choices[0].delta
        thought = said.reasoning_content or said.reasoning
        if said.content:
            return NO_TOKEN if thought else (self._plain_text, said.content)
        return (self._plain_thought, thought) if thought else NO_TOKEN

    def _any_event(self, event: bytes) -> Iterator[Delta]:
        event, chunk = self._decoded(event, _decode_chunk)
        choice = chunk.choices[0] if chunk.choices else _Choice()
        # After deltas, a whole message only sums them up.
        said = choice.delta or (None if self._streamed else choice.message) or _Content()
        thought = said.reasoning_content or said.reasoning
        if said.reasoning_details:
            thought = thought or readable(said.reasoning_details)
            if self._details:
                self._details.feed(said.reasoning_details)
        if thought:
            yield from self._field_reasoning(thought)
        text = said.content or said.refusal
        if text:
            yield from self._text(text if isinstance(text, str) else _joined(text))
        calls = said.tool_calls or (said.function_call and [_Call(0, None, said.function_call)])
        if calls:
            self._has_calls = True
            yield from _pieces(calls, whole=choice.delta is None)
        has_content = thought or text or calls
        if has_content and choice.delta:
            self._streamed = True
            if self._increments is None:
                self._plain_thought = ReasoningDelta if self._reasoning_source == "field" else None
                self._plain_text = TextDelta if self._tags is None or self._tags.answering else None
        # Usage and errors sit at paths that only the descriptor knows. Plain content has neither.
        if choice.finish_reason or chunk.usage or not has_content:
            yield from self._outcome(event, choice.finish_reason)

    def _field_reasoning(self, chunk: str) -> Iterator[Delta]:
        if self._takes_reasoning_from("field"):
            yield from map(ReasoningDelta, self._increments.feed(chunk) if self._increments else [chunk])

    def _text(self, text: str) -> Iterator[Delta]:
        if self._increments:
            yield from map(ReasoningDelta, self._increments.flush())
        if self._tags and not self._tags.answering:
            yield from self._without_repeats(self._tags.feed(text))
        elif text:
            yield TextDelta(text)

    def _without_repeats(self, inline: Iterable[TextDelta | ReasoningDelta]) -> Iterator[Delta]:
        return (delta for delta in inline if type(delta) is TextDelta or self._takes_reasoning_from("tags"))

    def _takes_reasoning_from(self, source: str) -> bool:
        self._reasoning_source = self._reasoning_source or source
        if self._reasoning_source != source:
            self._decisions.dropped("output.reasoning", "it came both in a field and in tags, and is passed on once")
        return self._reasoning_source == source

    def _outcome(self, event: bytes, finish_reason: str | None) -> Iterator[Delta]:
        document = msgspec.json.decode(event.decode(errors="replace"))
        yield from self._read_usage(document)
        self.finish_reason = finish_reason or self.finish_reason
        self._raise_if_error(document)
        if not finish_reason:
            return
        if self._increments:
            yield from map(ReasoningDelta, self._increments.flush())
            if self._increments.cumulative:
                self._decisions.repaired("output.reasoning", "each chunk repeated the earlier ones; sent once")
        if self._tags:
            yield from self._without_repeats(self._tags.flush())
        if self._details:
            yield from self._details.flush()
        yield self._stop(finish_reason, for_calls=finish_reason in ("tool_calls", "function_call"))

    def _read_usage(self, document: Any) -> Iterator[Usage]:
        counts = {}
        for name, paths in msgspec.structs.asdict(self._model.usage_paths).items():
            numbers = (count(at_path(document, path)) for path in paths)
            if (number := next((each for each in numbers if each is not None), None)) is not None:
                counts[name] = number
        if counts.get("input_tokens") or counts.get("output_tokens"):  # all zeros is a placeholder
            self._usage = msgspec.structs.replace(self._usage, **counts)
            yield self._usage


def _joined(parts: list[_Part]) -> str:
    return "".join(part.text or "" for part in parts)


def _pieces(calls: list[_Call], *, whole: bool) -> Iterator[ToolCallDelta]:
    for position, call in enumerate(calls):
        function = call.function or _Function()
        arguments = function.arguments
        text = arguments or "" if isinstance(arguments, str | None) else to_json(arguments)
        if call.id or function.name or text:
            yield ToolCallDelta(position if whole else call.index, str(call.id or ""), function.name or "", text)
