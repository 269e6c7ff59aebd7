"""Spells a plan as a Chat Completions request."""

from collections.abc import Sequence
from typing import Any

from msgspec import Raw, Struct
from msgspec.structs import asdict

from godex_py.bridge.messages import (
    AssistantMessage,
    Message,
    SystemMessage,
    TextOrMedia,
    ToolCall,
    ToolResult,
    UserMessage,
)
from godex_py.bridge.planning.plan import Plan
from godex_py.bridge.tools.name_map import Function
from godex_py.providers.codecs.base import completed, encode, with_instructions
from godex_py.providers.codecs.chat.details import restored
from godex_py.providers.registry.descriptor import Model
from godex_py.providers.registry.target import Target


class Options(Struct):
    seed: int | None = None
    top_k: int | None = None
    presence_penalty: float | None = None
    frequency_penalty: float | None = None


def encode_messages(model: Model, messages: Sequence[Message]) -> Raw:
    return Raw(b",".join([encode(_message(model, message)) for message in messages]))


def body(target: Target, plan: Plan) -> dict[str, Any]:
    model, messages = target.model, with_instructions(target, plan)
    fields: dict[str, Any] = {
        "model": target.model_id,
        "messages": [plan.system, *messages] if plan.system else messages,
        "stream": True,
        "stream_options": {"include_usage": True} if model.ask_for_usage else None,
    }
    if plan.functions:
        fields["tools"] = [*(Raw(encode(_tool(function))) for function in plan.functions), *plan.untouched_tools]
        fields |= {"tool_choice": _tool_choice(plan), "parallel_tool_calls": plan.parallel_tool_calls}
    fields |= {
        "response_format": _format(plan),
        "temperature": plan.temperature,
        "top_p": plan.top_p,
        "stop": plan.sent_stops or None,
        model.token_limit_field: plan.output_limit,
        model.user_field: plan.user,
        **asdict(model.options),
    }
    return completed(fields, model, plan)


def _message(model: Model, message: Message) -> dict[str, Any] | Raw:
    if isinstance(message, ToolResult):
        return {"role": "tool", "tool_call_id": message.call.id, "content": message.text}
    if isinstance(message, AssistantMessage):
        return _assistant(model, message)
    if isinstance(message, UserMessage):
        texts = [piece for piece in message.pieces if isinstance(piece, str)]
        # A plain string is the one form that every text model takes.
        is_text = len(texts) == len(message.pieces)
        return {"role": "user", "content": "\n\n".join(texts) if is_text else [*map(_part, message.pieces)]}
    return {"role": "system", "content": message.text} if isinstance(message, SystemMessage) else message.item


def _assistant(model: Model, message: AssistantMessage) -> dict[str, Any]:
    spelled: dict[str, Any] = {"role": "assistant", "content": ""}
    signed = []
    for block in message.blocks:
        if isinstance(block, ToolCall):
            function = {"name": block.name, "arguments": block.arguments}
            spelled.setdefault("tool_calls", []).append({"id": block.id, "type": "function", "function": function})
        elif block.kind == "text":
            spelled["content"] += block.text
        elif block.kind == "redacted":
            signed += restored(block.signature)
        elif model.reasoning_field == "reasoning_details":
            spelled["reasoning_details"] = [model.reasoning_detail_fields | {"text": block.text}]
        else:
            spelled[model.reasoning_field] = block.text
    return spelled | {"reasoning_details": signed} if signed else spelled


def _part(piece: TextOrMedia) -> dict[str, Any]:
    if isinstance(piece, str):
        return {"type": "text", "text": piece}
    kind = f"{piece.kind}_url"
    return {"type": kind, kind: {"url": piece.url} | ({"detail": piece.detail} if piece.detail else {})}


def _tool(function: Function) -> dict[str, Any]:
    spelled = {"name": function.name, "description": function.description, "parameters": function.parameters}
    return {"type": "function", "function": spelled | ({"strict": True} if function.strict else {})}


def _tool_choice(plan: Plan) -> Any:
    choice = plan.tool_choice
    if choice.mode == "named":
        return {"type": "function", "function": {"name": choice.name}}
    return None if choice.mode == "auto" else choice.mode


def _format(plan: Plan) -> dict[str, Any] | None:
    if plan.format is None or plan.format.type == "json_object":
        return {"type": "json_object"} if plan.format else None
    given = plan.format
    schema = {"name": given.name or "response", "schema": given.schema, "strict": bool(given.strict)}
    return {
        "type": "json_schema",
        "json_schema": schema | ({"description": given.description} if given.description else {}),
    }
