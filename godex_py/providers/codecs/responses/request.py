"""Spells a plan as a stateless Responses request."""

from collections.abc import Iterator, Sequence
from typing import Any, Literal

from msgspec import Raw, Struct
from msgspec.structs import asdict

from godex_py.bridge.messages import (
    AssistantMessage,
    Message,
    SystemMessage,
    TextBlock,
    TextOrMedia,
    ToolCall,
    ToolResult,
    UserMessage,
    Verbatim,
)
from godex_py.bridge.planning.plan import Plan
from godex_py.protocol.items import item_header
from godex_py.providers.codecs.base import completed, encode, given, with_instructions
from godex_py.providers.registry.descriptor import Model
from godex_py.providers.registry.target import Target

_CIPHERTEXT = "reasoning.encrypted_content"


class Options(Struct):
    service_tier: Literal["auto", "default", "flex", "priority"] | None = None
    reasoning_summary: Literal["auto", "concise", "detailed"] | None = None


def encode_messages(model: Model, messages: Sequence[Message]) -> Raw:
    return Raw(b",".join([encode(item) for message in messages for item in _items(message)]))


def body(target: Target, plan: Plan) -> dict[str, Any]:
    model, choice, sent_format = target.model, plan.tool_choice, plan.format
    functions = [Raw(encode({"type": "function", **asdict(function)})) for function in plan.functions]
    tools = [*plan.untouched_tools, *functions]
    named = {"type": "function", "name": choice.name} if choice.mode == "named" else choice.mode
    name = {"name": sent_format.name or "response"} if sent_format and sent_format.schema is not None else {}
    fields = {
        "model": target.model_id,
        "instructions": plan.system,
        "tools": tools or None,
        "tool_choice": named if functions and choice.mode != "auto" else None,
        "parallel_tool_calls": plan.parallel_tool_calls,
        "input": with_instructions(target, plan),
        "text": sent_format and {"format": given(asdict(sent_format) | name)},
        "reasoning": model.options.reasoning_summary and {"summary": model.options.reasoning_summary},
        "temperature": plan.temperature,
        "top_p": plan.top_p,
        "max_output_tokens": plan.output_limit,
        "safety_identifier": plan.user,
        "service_tier": model.options.service_tier,
        "stream": True,
        "store": False,
    }
    fields = completed(fields, model, plan)
    if "ciphertext" in model.native and _CIPHERTEXT not in fields.get("include", ()):
        fields["include"] = [*fields.get("include", ()), _CIPHERTEXT]
    return fields


def _items(message: Message) -> Iterator[Any]:
    match message:
        case Verbatim():
            yield message.item
        case SystemMessage():
            yield message.text
        case UserMessage():
            yield {"type": "message", "role": "user", "content": [*map(_part, message.pieces)]}
        case AssistantMessage():
            yield from map(_block, message.blocks)
        case ToolResult():
            yield _result(message)


def _block(block: TextBlock | ToolCall) -> dict[str, Any]:
    if isinstance(block, ToolCall):
        return {"type": "function_call", "call_id": block.id, "name": block.name, "arguments": block.arguments}
    if block.kind == "text":
        return {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": block.text}]}
    return {"type": "reasoning", "summary": [], "content": [{"type": "reasoning_text", "text": block.text}]}


def _result(result: ToolResult) -> dict[str, Any]:
    """In the form that answers its call, which may have gone up as any kind of item."""
    kind = result.call.item and item_header(result.call.item).type
    answer: dict[str, Any] = {
        "output": [_part(result.text), *map(_part, result.media)] if result.media else result.text
    }
    match kind:
        case "tool_search_call":
            kind, answer = "tool_search", {"execution": "client", "status": "completed", "tools": []}
        case "apply_patch_call":
            answer |= {"status": "failed" if result.is_error else "completed"}
        case "shell_call":
            outcome = {"type": "exit", "exit_code": int(result.is_error)}
            answer = {"output": [{"stdout": result.text, "stderr": "", "outcome": outcome}]}
        case "custom_tool_call":
            pass
        case _:
            kind = "function_call"
    return {"type": f"{kind}_output", "call_id": result.call.id, **answer}


def _part(piece: TextOrMedia) -> dict[str, Any]:
    if isinstance(piece, str):
        return {"type": "input_text", "text": piece}
    return given({"type": f"input_{piece.kind}", f"{piece.kind}_url": piece.url, "detail": piece.detail})
