"""Reads a provider's own Responses reply as neutral deltas. What is native comes whole as well, to be passed on."""

from collections.abc import Iterator
from typing import Any

import msgspec
from msgspec import Struct

from godex_py.protocol.decisions import Decisions
from godex_py.protocol.deltas import Delta, NativeItem, PartStart, ReasoningDelta, TextDelta, ToolCallDelta, Usage
from godex_py.protocol.errors import ErrorKind
from godex_py.protocol.json_text import to_json
from godex_py.providers.codecs.base import NO_TOKEN, BaseReplyReader, Token, count
from godex_py.providers.errors import provider_error
from godex_py.providers.registry.descriptor import at_path
from godex_py.providers.registry.target import Target

_STREAMS: dict[Any, type[TextDelta | ReasoningDelta]] = {
    "response.output_text.delta": TextDelta,
    "response.refusal.delta": TextDelta,
    "response.reasoning_summary_text.delta": ReasoningDelta,
    "response.reasoning_text.delta": ReasoningDelta,
    "response.reasoning.delta": ReasoningDelta,
}
_COUNTS = (
    "input_tokens",
    "input_tokens_details.cached_tokens",
    "output_tokens",
    "output_tokens_details.reasoning_tokens",
    "input_tokens_details.cache_write_tokens",
)


class _TokenEvent(Struct, gc=False):
    type: str
    delta: str = ""
    item_id: str | None = None
    content_index: int | None = None
    summary_index: int | None = None


_decode_token = msgspec.json.Decoder(_TokenEvent).decode


class ReplyReader(BaseReplyReader):
    FINISHES = {
        "completed": "finished",
        "max_output_tokens": "max_output_tokens",
        "content_filter": "content_filter",
    }

    def __init__(self, target: Target, decisions: Decisions) -> None:
        super().__init__(target, decisions)
        self._keeps_ids = "ids" in self._model.native
        self._part: tuple[Any, ...] = ()  # that the last text belonged to
        self._streamed: set[type] = set()  # the kinds of open item whose text has come in deltas
        self._call_ids: set[str] = set()
        self._open_calls = 0
        self._finished = 0
        self._unsealed: Any = None  # the id of reasoning that ended without ciphertext, while only calls follow it
        self._is_unpaired = False  # that reasoning has no text either, so the next message's id would be refused

    def token(self, event: bytes) -> Token:
        said = _decode_token(event)
        stream = _STREAMS.get(said.type)
        is_plain = (
            said.delta
            and stream in self._streamed
            and (said.item_id, stream, said.content_index, said.summary_index) == self._part
        )
        return (stream, said.delta) if is_plain else NO_TOKEN

    def read(self, event: dict[str, Any]) -> Iterator[Delta]:
        kind = str(event.get("type"))
        if stream := _STREAMS.get(kind):
            self._streamed.add(stream)
            part = (event.get("item_id"), stream, event.get("content_index"), event.get("summary_index"))
            yield from self._words(stream, part, event.get("delta"))
        elif kind == "response.output_item.added":
            self._open_calls += bool(at_path(event, "item.call_id"))
        elif kind == "response.output_item.done" and isinstance(item := event.get("item"), dict):
            self._open_calls = max(self._open_calls - bool(item.get("call_id")), 0)
            yield from self._item(item)
        elif kind in ("response.completed", "response.incomplete", "response.failed"):
            yield from self._outcome(event.get("response"), kind.removeprefix("response."))
        elif event.get("object") == "response":
            yield from self._outcome(event, str(event.get("status")))
        elif kind == "error":
            self._raise_if_error(event if event.get("error") else {"error": event})
        elif not kind.startswith("response."):
            self._raise_if_error(event)

    def _words(self, stream: type[TextDelta | ReasoningDelta], part: tuple[Any, ...], text: Any) -> Iterator[Delta]:
        if not (text and isinstance(text, str)):
            return
        if part != self._part:
            if self._keeps_ids and isinstance(part[0], str) and not self._is_unpaired:
                yield PartStart(part[0])
            elif stream in self._part:
                text = f"\n\n{text}"
            self._part = part
        yield stream(text)

    def _item(self, item: dict[str, Any]) -> Iterator[Delta]:
        kind, native = item.get("type"), self._model.native
        self._finished += 1
        stream = TextDelta if kind == "message" else ReasoningDelta if kind == "reasoning" else None
        if stream and stream not in self._streamed:
            parts = item.get("summary") or item.get("content")
            for index, part in enumerate(parts if isinstance(parts, list) else [parts]):
                yield from self._words(
                    stream, (item.get("id"), stream, index), at_path(part, "text") or at_path(part, "refusal")
                )
        self._streamed -= {stream}
        if call_id := item.get("call_id"):
            self._call_ids.add(str(call_id))
            self._open_calls += item.get("status") == "incomplete"
        keeps_id = self._keeps_ids and not self._is_unpaired
        if not item.get("call_id"):
            self._unsealed = item.get("id") if kind == "reasoning" and not item.get("encrypted_content") else None
            self._is_unpaired = bool(self._unsealed and not (item.get("summary") or item.get("content")))
        if kind == "reasoning":
            yield from [NativeItem(item)] if "ciphertext" in native and item.get("encrypted_content") else ()
        elif kind == "message":
            yield from [NativeItem(item)] if keeps_id and item.get("id") else ()
        elif kind == "function_call" and not (
            self._keeps_ids and item.get("call_id") and isinstance(item.get("arguments"), str)
        ):
            arguments = item.get("arguments") or ""
            names = (str(item.get(name) or "") for name in ("call_id", "name"))
            yield ToolCallDelta(
                -self._finished,
                next(names),
                next(names),
                arguments if isinstance(arguments, str) else to_json(arguments),
            )
        elif (
            kind == "function_call"
            or {"tools", "unknown_items"} & {*native}
            or str(kind).startswith(self._model.hosted_tools)
        ):
            yield NativeItem(item)
        else:
            self._decisions.dropped(f"output.{str(kind)[:60]}", "the descriptor does not list such items as native")

    def _late_ciphertext(self, output: list[Any]) -> Iterator[Delta]:
        """Azure may give it only at the end. Calls are held until then, so the reasoning before them is still open."""
        for item in output if "ciphertext" in self._model.native else ():
            if at_path(item, "id") == self._unsealed and item.get("encrypted_content"):
                yield NativeItem(item)

    def _outcome(self, response: Any, status: str) -> Iterator[Delta]:
        self.done, output = True, at_path(response, "output")
        if at_path(response, "input_transformations"):
            self._decisions.dropped("input.reasoning", "the provider left out reasoning that followed an edit")
        items = [item for item in output if isinstance(item, dict)] if isinstance(output, list) else []
        if self._finished and self._unsealed:
            yield from self._late_ciphertext(items)
        if self._finished:  # otherwise all items come only here
            items = [item for item in items if item.get("call_id") and str(item["call_id"]) not in self._call_ids]
        for item in () if self._open_calls else items:
            yield from self._item(item)
        usage = Usage(*(count(at_path(response, f"usage.{path}")) for path in _COUNTS))
        if usage.input_tokens or usage.output_tokens:
            yield usage
        self._raise_if_error(response)
        if status == "completed" and self._open_calls:
            raise provider_error(
                self._target, ErrorKind.UNAVAILABLE, "stream", "it began a tool call and never finished it"
            )
        reason = at_path(response, "incomplete_details.reason") or "max_output_tokens"
        yield self._stop(str(reason) if status == "incomplete" else status)
