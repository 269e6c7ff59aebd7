"""Writes the events of one response: numbered without gaps, one item open at a time, one terminal event."""

from collections.abc import Callable, Sequence
from typing import Any, Literal

import msgspec
from msgspec import Raw, Struct

from godex_py.bridge.stream.echo import echo_prompt
from godex_py.bridge.tools.restore import FinishedItem
from godex_py.protocol.deltas import Usage
from godex_py.protocol.events import DeltaEventFactory, ResponseEvent, make_event

Status = Literal["in_progress", "completed", "incomplete", "failed", "cancelled"]
_encode = msgspec.json.Encoder().encode


class TextItemKind(Struct, frozen=True):
    """How one kind of streamed item is spelled. Both kinds go: added, part added, deltas, done, part done, done."""

    id_prefix: str
    item: dict[str, str]
    parts_field: str
    index_field: str
    part: Callable[[str], dict[str, Any]]
    part_event: str
    text_event: str
    text_extras: dict[str, Any]


REASONING = TextItemKind(
    id_prefix="rs",
    item={"type": "reasoning"},
    parts_field="summary",
    index_field="summary_index",
    part=lambda text: {"type": "summary_text", "text": text},
    part_event="reasoning_summary_part",
    text_event="reasoning_summary_text",
    text_extras={},
)
MESSAGE = TextItemKind(
    id_prefix="msg",
    item={"type": "message", "role": "assistant"},
    parts_field="content",
    index_field="content_index",
    part=lambda text: {"type": "output_text", "text": text, "annotations": [], "logprobs": []},
    part_event="content_part",
    text_event="output_text",
    text_extras={"logprobs": []},
)
_CALL_STREAMS = {
    "function_call": ("arguments", "function_call_arguments"),
    "custom_tool_call": ("input", "custom_tool_call_input"),
}


class _Open(Struct):
    prose: TextItemKind
    place: dict[str, Any]  # the fields that locate its open part
    deltas: DeltaEventFactory
    texts: list[str] = []
    earlier_parts: list[dict[str, Any]] = []


class EventWriter:
    def __init__(self, id_suffix: str, created_at: int) -> None:
        self.id_suffix = id_suffix
        self.response_id = f"resp_{id_suffix}"
        self.output: list[dict[str, Any]] = []
        self.identity = {"id": self.response_id, "object": "response", "created_at": created_at}
        self.settings: dict[str, Any] = {}
        self.echoed_prompt = echo_prompt(None, [])
        self._events: list[ResponseEvent] = []
        self._sequence = 0
        self._open: _Open | None = None
        self._next_id: str | None = None  # the provider's own, for the item that opens next

    @property
    def started(self) -> bool:
        return self._sequence > 0

    @property
    def has_output(self) -> bool:
        return bool(self.output or self._open)

    @property
    def is_open(self) -> bool:
        return self._open is not None

    @property
    def open_thought(self) -> str:
        return "".join(self._open.texts) if self._open and self._open.prose is REASONING else ""

    def drain(self) -> list[ResponseEvent]:
        events, self._events = self._events, []
        return events

    def keep_alive(self) -> None:
        """A real event, since a comment does not reset a client's idle timer."""
        if self.started:
            self._emit("in_progress", {"response": self.snapshot("in_progress")})
        else:
            self._start()

    def write(self, prose: TextItemKind, text: str) -> None:
        if self._open is None or self._open.prose is not prose:
            self._begin(prose)
        self.write_all([text])

    def write_all(self, texts: list[str]) -> None:
        """One delta for each, to the open item."""
        item = self._open
        assert item
        item.texts += texts
        self._events.append(item.deltas.make(self._sequence, texts))
        self._sequence += len(texts)

    def message(self, text: str, phase: str) -> None:
        """A text that was held back. Its phase is known from the start, and SDKs parse it by that."""
        self._begin(MESSAGE, phase)
        self.write(MESSAGE, text)
        self.close(phase=phase)

    def close(self, status: Status = "completed", phase: str | None = "commentary", **fields: Any) -> None:
        """Close the open item, if there is one. Text is commentary unless the caller knows it to be the last."""
        if self._open:
            self._close(self._open, self._item(self._open, status, phase) | fields)

    def attach_envelope(self, content: str, *, on_open_reasoning: bool) -> None:
        """Put an envelope on the reasoning that is open, or on an item of its own."""
        if on_open_reasoning and self._open and self._open.prose is REASONING:
            self.close(encrypted_content=content)
        else:
            self.item(FinishedItem("rs", {"type": "reasoning", "summary": [], "encrypted_content": content}))

    def open_part(self, item_id: str) -> None:
        item = self._open
        if item is None or item.place["item_id"] != item_id:
            self.close()
            self._next_id = item_id
        elif item.texts:
            item.earlier_parts.append(self._end_part(item))
            self._open = self._begin_part(item.prose, item.place, item.earlier_parts)

    def close_as(self, prose: TextItemKind, done: dict[str, Any]) -> bool:
        """End an item in the provider's own words, unless it has ended already."""
        if any(item.get("id") == done.get("id") for item in self.output):
            return False
        if self._open and self._open.prose is prose:
            self._close(self._open, {"id": self._open.place["item_id"]} | done)
        elif done.get("encrypted_content"):
            self.item(FinishedItem(prose.id_prefix, done))
        self._next_id = None
        return True

    def _close(self, item: _Open, done: dict[str, Any]) -> None:
        self._open = None
        self.output.append(done)
        self._end_part(item)
        self._emit("output_item.done", {"output_index": item.place["output_index"], "item": done})

    def _end_part(self, item: _Open) -> dict[str, Any]:
        prose, part = item.prose, item.prose.part("".join(item.texts))
        self._emit(f"{prose.text_event}.done", {**item.place, "text": part["text"], **prose.text_extras})
        self._emit(f"{prose.part_event}.done", {**item.place, "part": part})
        return part

    def item(self, call: FinishedItem) -> None:
        place = self._next_place(call.id_prefix)
        done = self._whole_item(call, len(self.output))
        place["item_id"] = done["id"]
        field, event = _CALL_STREAMS.get(done.get("type", ""), (None, None))
        added = done | {"status": "in_progress"} | ({field: ""} if field else {})
        self._emit("output_item.added", {"output_index": place["output_index"], "item": added})
        if field:
            self._emit(f"{event}.delta", {**place, "delta": done.get(field, "")})
            self._emit(f"{event}.done", {**place, "name": done.get("name"), field: done.get(field, "")})
        self._emit("output_item.done", {"output_index": place["output_index"], "item": done})
        self.output.append(done)

    def begin_search(self, query: str) -> None:
        place = self._next_place("ws")
        self._emit(
            "output_item.added", {"output_index": place["output_index"], "item": self._search(query, "in_progress", [])}
        )
        self._emit("web_search_call.in_progress", place)
        self._emit("web_search_call.searching", place)

    def end_search(self, query: str, urls: list[str] | None) -> None:
        """`urls` is None if the search failed."""
        place = self._next_place("ws")
        done = self._search(query, "failed" if urls is None else "completed", urls or [])
        self._emit("web_search_call.completed", place)
        self._emit("output_item.done", {"output_index": place["output_index"], "item": done})
        self.output.append(done)

    def end(self, status: Status, response: Raw) -> None:
        self._start()
        self._emit(status, {"response": response})

    def snapshot(
        self, status: Status, usage: Usage | None = None, calls: Sequence[FinishedItem] = (), **outcome: Any
    ) -> Raw:
        output = [] if status == "in_progress" else self.final_output(calls)  # a keep-alive stays small
        unset = {"completed_at": None, "error": None, "incomplete_details": None}
        state = {"status": status, **unset, **outcome, "output": output, "usage": usage and usage_object(usage)}
        return Raw(b"%b,%b}" % (_encode(self.identity | state | self.settings)[:-1], self.echoed_prompt))

    def final_output(self, calls: Sequence[FinishedItem]) -> list[dict[str, Any]]:
        """The output as it will be once these calls are written, or as it is if the response ends here."""
        output = [*self.output, *([self._item(self._open, "incomplete", None)] if self._open else [])]
        return output + [self._whole_item(call, index) for index, call in enumerate(calls, len(output))]

    def _whole_item(self, call: FinishedItem, index: int) -> dict[str, Any]:
        if "id" in call.fields:  # the provider's own item
            return call.fields
        return {"id": self._item_id(call.id_prefix, index), **call.fields, "status": "completed"}

    def _search(self, query: str, status: str, urls: list[str]) -> dict[str, Any]:
        action = {"type": "search", "query": query, "sources": [{"type": "url", "url": url} for url in urls]}
        return {
            "id": self._item_id("ws", len(self.output)),
            "type": "web_search_call",
            "status": status,
            "action": action,
        }

    def _item_id(self, prefix: str, index: int) -> str:
        return f"{prefix}_{self.id_suffix}{index:02x}"

    def _start(self) -> None:
        if not self.started:
            response = self.snapshot("in_progress")
            self._emit("created", {"response": response})
            self._emit("in_progress", {"response": response})

    def _next_place(self, id_prefix: str) -> dict[str, Any]:
        self._start()
        self.close()
        return {"item_id": self._item_id(id_prefix, len(self.output)), "output_index": len(self.output)}

    def _begin(self, prose: TextItemKind, phase: str | None = None) -> _Open:
        place = self._next_place(prose.id_prefix)
        if self._next_id:
            place["item_id"], self._next_id = self._next_id, None
        added: dict[str, Any] = {"id": place["item_id"], **prose.item, "status": "in_progress", prose.parts_field: []}
        if phase:
            added["phase"] = phase
        self._emit("output_item.added", {"output_index": place["output_index"], "item": added})
        self._open = self._begin_part(prose, place, [])
        return self._open

    def _begin_part(self, prose: TextItemKind, place: dict[str, Any], earlier: list[dict[str, Any]]) -> _Open:
        place = place | {prose.index_field: len(earlier)}
        self._emit(f"{prose.part_event}.added", {**place, "part": prose.part("")})
        deltas = DeltaEventFactory(f"response.{prose.text_event}.delta", place | prose.text_extras)
        return _Open(prose, place, deltas, earlier_parts=earlier)

    def _item(self, item: _Open, status: Status, phase: str | None) -> dict[str, Any]:
        parts = {item.prose.parts_field: [*item.earlier_parts, item.prose.part("".join(item.texts))]}
        phased = {"phase": phase} if phase and item.prose is MESSAGE else {}
        return {"id": item.place["item_id"], **item.prose.item, "status": status, **parts, **phased}

    def _emit(self, name: str, members: dict[str, Any]) -> None:
        self._events.append(make_event(f"response.{name}", self._sequence, members))
        self._sequence += 1


def usage_object(usage: Usage) -> dict[str, Any]:
    """Clients' types demand every number, so one that the provider left out is 0 here."""
    input_tokens, output_tokens = usage.input_tokens or 0, usage.output_tokens or 0
    return {
        "input_tokens": input_tokens,
        "input_tokens_details": {
            "cached_tokens": usage.cached_tokens or 0,
            "cache_write_tokens": usage.cache_write_tokens or 0,
        },
        "output_tokens": output_tokens,
        "output_tokens_details": {"reasoning_tokens": usage.reasoning_tokens or 0},
        "total_tokens": input_tokens + output_tokens,
    }
