"""Spells a plan as a Messages request."""

from collections.abc import Sequence
from typing import Any, Literal

import msgspec
from msgspec import Raw, Struct

from godex_py.bridge.messages import (
    AssistantMessage,
    Media,
    Message,
    SystemMessage,
    TextBlock,
    TextOrMedia,
    ToolCall,
    ToolResult,
    UserMessage,
)
from godex_py.bridge.planning.plan import Plan
from godex_py.bridge.tools.name_map import Function
from godex_py.providers.codecs.base import completed, encode, given, inline_media
from godex_py.providers.registry.descriptor import Model
from godex_py.providers.registry.target import Target

_BINDING_BETA = "thinking-binding-controls-2026-08-01"
_CHOICES = {"auto": "auto", "none": "none", "required": "any", "named": "tool"}


class Options(Struct):
    cache: Literal["5m", "1h", "none"] = "5m"
    betas: list[str] = []
    service_tier: Literal["auto", "standard_only"] | None = None


class _Spelled(Struct):
    role: str
    content: list[dict[str, Raw]]


def headers(target: Target) -> dict[str, str]:
    model = target.model
    binds = any("block_binding" in fields.get("thinking", ()) for fields in model.efforts.values())
    betas = [*model.options.betas, model.headers.get("anthropic-beta", ""), _BINDING_BETA if binds else ""]
    fields = {"x-api-key": target.provider.api_key, "anthropic-version": "2023-06-01"}
    return given(fields | {"anthropic-beta": ",".join(filter(None, betas)) or None})


def encode_messages(model: Model, messages: Sequence[Message]) -> Raw:
    spelled: list[Any] = []
    for message in messages:
        match message:
            case SystemMessage():
                return Raw(encode(message.text))
            case AssistantMessage():
                spelled.append({"role": "assistant", "content": [*map(_block, message.blocks)]})
            case UserMessage() | ToolResult():
                # All results of a turn go first in one user message.
                if not spelled or spelled[-1]["role"] != "user":
                    spelled.append({"role": "user", "content": []})
                spelled[-1]["content"] += (
                    map(_piece, message.pieces) if isinstance(message, UserMessage) else [_result(message)]
                )
    return Raw(encode(spelled)[1:-1])


def body(target: Target, plan: Plan) -> dict[str, Any]:
    """Three cache marks: after the tools, after the system prompt, and at the end of the history."""
    model, options = target.model, target.model.options
    mark = (
        {}
        if options.cache == "none"
        else {"cache_control": {"type": "ephemeral"} | ({"ttl": "1h"} if options.cache == "1h" else {})}
    )
    messages = [*plan.messages[:-1], _marked(plan.messages[-1], mark)]
    if plan.instructions:
        messages.append(encode_messages(model, [UserMessage([*plan.instructions])]))
    tools = [*map(_tool, plan.functions)]
    for last in tools[-1:]:
        last |= mark
    fields = {
        "model": target.model_id,
        "max_tokens": plan.output_limit,
        "stream": True,
        "tools": [*plan.untouched_tools, *(Raw(encode(tool)) for tool in tools)] or None,
        "tool_choice": _tool_choice(plan),
        "system": [Raw(encode({"type": "text", "text": plan.system} | mark))] if plan.system else None,
        "messages": messages,
        "thinking": {"budget_tokens": plan.thinking_budget} if plan.thinking_budget else None,
        "output_config": plan.format and {"format": {"type": "json_schema", "schema": plan.format.schema}},
        "temperature": plan.temperature,
        "top_p": plan.top_p,
        "stop_sequences": plan.sent_stops or None,
        "metadata": {"user_id": plan.user} if plan.user else None,
        "service_tier": options.service_tier,
    }
    return completed(fields, model, plan)


def _marked(slot: Raw, mark: dict[str, Any]) -> Raw:
    messages = msgspec.json.decode(b"[%b]" % bytes(slot), type=list[_Spelled])
    last = messages[-1].content[-1]
    if b"thinking" not in bytes(last["type"]):
        last |= mark
    return Raw(encode(messages)[1:-1])


def _block(block: TextBlock | ToolCall) -> dict[str, Any]:
    if isinstance(block, ToolCall):
        return {"type": "tool_use", "id": block.id, "name": block.name, "input": Raw(block.arguments)}
    if block.kind == "redacted":
        return {"type": "redacted_thinking", "data": block.signature}
    if block.kind == "thought":
        return {"type": "thinking", "thinking": block.text, "signature": block.signature or ""}
    return _piece(block.text)


def _result(result: ToolResult) -> dict[str, Any]:
    content = [_piece(result.text), *map(_piece, result.media)] if result.media else result.text
    return given(
        {"type": "tool_result", "tool_use_id": result.call.id, "content": content, "is_error": result.is_error or None}
    )


def _piece(piece: TextOrMedia) -> dict[str, Any]:
    if not isinstance(piece, Media):
        return {"type": "text", "text": piece}
    if inline := inline_media(piece.url):
        return {"type": piece.kind, "source": {"type": "base64", "media_type": inline[0], "data": inline[1]}}
    return {"type": piece.kind, "source": {"type": "url", "url": piece.url}}


def _tool(function: Function) -> dict[str, Any]:
    spelled = {"name": function.name, "description": function.description, "input_schema": function.parameters}
    return spelled | ({"strict": True} if function.strict else {})


def _tool_choice(plan: Plan) -> dict[str, Any] | None:
    choice = plan.tool_choice
    is_single = plan.parallel_tool_calls is False and choice.mode != "none"
    if not plan.functions or (choice.mode == "auto" and not is_single):
        return None
    return given({"type": _CHOICES[choice.mode], "name": choice.name, "disable_parallel_tool_use": is_single or None})
