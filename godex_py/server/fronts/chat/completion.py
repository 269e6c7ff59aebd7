"""Folds a finished response into one Chat message. A stream ends with the same fold, so the two cannot differ."""

from typing import Any

import msgspec
from msgspec import Raw, Struct

from godex_py.protocol.items import part_texts
from godex_py.protocol.json_text import NULL
from godex_py.server.fronts.chat.details import Step, write_details
from godex_py.server.fronts.chat.recall import ReplyMemory, SeenReply
from godex_py.server.fronts.chat.tools import members, text_of
from godex_py.trace.record import TraceRecord

PARAGRAPH = "\n\n"
_CALLS = {"function_call": ("function", "arguments"), "custom_tool_call": ("custom", "input")}
_CUT_SHORT = {"max_output_tokens": "length", "content_filter": "content_filter"}


class Manner(Struct):
    """What the request said about the form of its reply, and where that reply is to be remembered."""

    record: TraceRecord
    memory: ReplyMemory
    conversation: bytes = b""  # the digest of the request's messages
    legacy_calls: bool = False
    json_only: bool = False
    include_usage: bool = False


class OutputItem(Struct):
    """Loosely typed, as a native provider's own items pass through the pipeline."""

    type: Any = None
    phase: Any = None
    content: Any = None
    summary: Any = None
    encrypted_content: Any = None

    def is_aside(self, manner: Manner) -> bool:
        """Under a `response_format`, SDKs parse all content as JSON, even a remark beside a call."""
        return manner.json_only and self.type == "message" and self.phase == "commentary"


class _Usage(Struct):
    input_tokens: int
    output_tokens: int
    total_tokens: int
    input_tokens_details: Raw
    output_tokens_details: Raw


class _Incomplete(Struct):
    reason: str


class Response(Struct):
    """The fields of a Responses API response from which a Chat completion is built."""

    created_at: int
    model: str
    output: list[Raw]
    usage: _Usage | None = None
    incomplete_details: _Incomplete | None = None

    def heading(self, kind: str, manner: Manner) -> dict[str, Any]:
        identity = f"chatcmpl-{manner.record.id_suffix}"
        return {"id": identity, "object": kind, "created": self.created_at, "model": self.model}

    def finish_reason(self, message: dict[str, Any]) -> str:
        if self.incomplete_details:
            return _CUT_SHORT.get(self.incomplete_details.reason, "length")
        return next((name for name in ("tool_calls", "function_call") if name in message), "stop")

    def chat_usage(self) -> dict[str, Any] | None:
        if (usage := self.usage) is None:
            return None
        return {
            "prompt_tokens": usage.input_tokens,
            "completion_tokens": usage.output_tokens,
            "total_tokens": usage.total_tokens,
            "prompt_tokens_details": usage.input_tokens_details,
            "completion_tokens_details": usage.output_tokens_details,
        }


class Seams:
    """Text starts afresh after a web search, and with each part of a summary. It gets a paragraph break there."""

    def __init__(self) -> None:
        self._goes_on: dict[str, bool] = {}

    def interrupt(self, only: str | None = None) -> None:
        self._goes_on |= {field: False for field in self._goes_on if only in (None, field)}

    def needs_break(self, field: str) -> bool:
        goes_on, self._goes_on[field] = self._goes_on.get(field, True), True
        return not goes_on


_RESPONSE = msgspec.json.Decoder(Response)
_ITEM = msgspec.json.Decoder(OutputItem)


def completion(raw: Raw, manner: Manner) -> dict[str, Any]:
    response = _RESPONSE.decode(raw)
    message = chat_message(response, manner)
    choice = {"index": 0, "message": message, "logprobs": None, "finish_reason": response.finish_reason(message)}
    return response.heading("chat.completion", manner) | {"choices": [choice], "usage": response.chat_usage()}


def chat_message(response: Response, manner: Manner) -> dict[str, Any]:
    texts = {"content": "", "refusal": "", "reasoning_content": ""}
    seams = Seams()

    def say(field: str, text: str) -> None:
        if text:
            texts[field] += PARAGRAPH + text if seams.needs_break(field) else text

    calls: list[dict[str, Any]] = []
    seen_calls: list[tuple[str, str, str]] = []
    layout: list[Step] = []
    needs_layout = False
    for raw in response.output:
        item, fields = _ITEM.decode(raw), members(raw)
        if item.type in _CALLS:
            kind, field = _CALLS[item.type]
            call_id = text_of(fields.pop("call_id", NULL))
            name, arguments = fields.pop("name", NULL), fields.pop(field, NULL)
            calls.append({"id": call_id, "type": kind, kind: {"name": name, field: arguments}})
            seen_calls.append((call_id or "", text_of(name) or "", text_of(arguments) or ""))
            layout.append(Step("call", fields))
        elif item.type == "message" and not item.is_aside(manner):
            say("content", text := "".join(part_texts(item.content, "text")))
            say("refusal", "".join(part_texts(item.content, "refusal")))
            end = len(texts["content"])
            layout.append(Step("text", fields | {"content": NULL}, (end - len(text), end)))
        else:
            layout.append(Step("whole", fields))
            needs_layout = needs_layout or item.type != "reasoning" or bool(item.encrypted_content)
            if item.type == "reasoning":
                for index, text in enumerate(part_texts(item.summary or item.content, "text")):
                    if index:
                        seams.interrupt("reasoning_content")
                    say("reasoning_content", text)
            elif item.type == "web_search_call":
                seams.interrupt()
            elif item.type == "message":
                reason = "content must be JSON, so a remark beside a call is kept in reasoning_details"
                manner.record.decisions.degraded("messages.content", reason)

    message: dict[str, Any] = {"role": "assistant", "content": None if calls else "", "refusal": None}
    message |= {field: text for field, text in texts.items() if text}
    if needs_layout:
        message["reasoning_details"] = write_details(layout)
    if calls:
        reply = SeenReply(manner.conversation, texts["content"], texts["reasoning_content"], seen_calls)
        manner.memory.remember(reply, layout if needs_layout else [])
        message |= {"function_call": calls[0]["function"]} if manner.legacy_calls else {"tool_calls": calls}
    return message
