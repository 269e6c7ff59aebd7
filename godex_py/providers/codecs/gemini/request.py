"""Spells a plan as a generateContent request."""

import mimetypes
from collections.abc import Sequence
from functools import lru_cache
from typing import Any, Literal
from urllib.parse import quote

import httpx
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
from godex_py.providers.codecs.base import completed, encode, given, inline_media, with_instructions
from godex_py.providers.registry.descriptor import Model
from godex_py.providers.registry.target import Target

_MODES = {"none": "NONE", "required": "ANY", "named": "ANY"}


class Options(Struct):
    function_ids: bool = True  # models before Gemini 3 take none
    seed: int | None = None
    media_resolution: Literal["low", "medium", "high"] | None = None
    safety: dict[str, Literal["BLOCK_LOW_AND_ABOVE", "BLOCK_MEDIUM_AND_ABOVE", "BLOCK_ONLY_HIGH", "BLOCK_NONE"]] = {}


@lru_cache(maxsize=256)
def url(base_url: str, model_id: str) -> httpx.URL:
    """The model's name comes from the client, so it is quoted into one step of the path."""
    base, _, query = base_url.partition("?")
    step = quote(model_id.removeprefix("models/")[:500], safe="")
    return httpx.URL(f"{base}/models/{step}:streamGenerateContent?{query}{'&' * bool(query)}alt=sse")


def encode_messages(model: Model, messages: Sequence[Message]) -> Raw:
    spelled: list[Any] = []
    results: list[Any] = []  # of one step, which share one content
    for message in messages:
        match message:
            case SystemMessage():
                spelled.append({"parts": [{"text": message.text}]})
            case UserMessage():
                spelled.append({"role": "user", "parts": [*map(_piece, message.pieces)]})
            case AssistantMessage():
                spelled.append({"role": "model", "parts": [_block(block, model.options) for block in message.blocks]})
            case ToolResult():
                if not results:
                    spelled.append({"role": "user", "parts": results})
                results.append({"functionResponse": _result(message, model.options)})
    return Raw(encode(spelled)[1:-1])


def body(target: Target, plan: Plan) -> dict[str, Any]:
    options, choice = target.model.options, plan.tool_choice
    declarations = [
        {"name": function.name, "description": function.description, "parametersJsonSchema": function.parameters}
        for function in plan.functions
    ]
    calling = given({"mode": _MODES.get(choice.mode), "allowedFunctionNames": choice.name and [choice.name]})
    generation = {
        "maxOutputTokens": plan.output_limit,
        "temperature": plan.temperature,
        "topP": plan.top_p,
        "stopSequences": plan.sent_stops or None,
        "responseMimeType": plan.format and "application/json",
        "responseJsonSchema": plan.format and plan.format.schema,
        "seed": options.seed,
        "mediaResolution": options.media_resolution and f"MEDIA_RESOLUTION_{options.media_resolution.upper()}",
    }
    fields = {
        "tools": [Raw(encode({"functionDeclarations": declarations}))] if declarations else None,
        "toolConfig": {"functionCallingConfig": calling} if declarations and calling else None,
        "systemInstruction": plan.system,
        "contents": with_instructions(target, plan),
        "generationConfig": given(generation) or None,
        "safetySettings": [{"category": kind, "threshold": level} for kind, level in options.safety.items()] or None,
    }
    return completed(fields, target.model, plan)


def _block(block: TextBlock | ToolCall, options: Options) -> dict[str, Any]:
    if isinstance(block, ToolCall):
        call = {"id": block.id if options.function_ids else None, "name": block.name, "args": Raw(block.arguments)}
        return given({"functionCall": given(call), "thoughtSignature": block.signature})
    return given({"text": block.text, "thought": block.kind == "thought" or None, "thoughtSignature": block.signature})


def _result(result: ToolResult, options: Options) -> dict[str, Any]:
    return given(
        {
            "id": result.call.id if options.function_ids else None,
            "name": result.call.name,
            "response": {"error" if result.is_error else "output": result.text},
            "parts": [*map(_piece, result.media)] or None,
        }
    )


def _piece(piece: TextOrMedia) -> dict[str, Any]:
    if not isinstance(piece, Media):
        return {"text": piece}
    if inline := inline_media(piece.url):
        return {"inlineData": {"mimeType": inline[0], "data": inline[1]}}
    return {"fileData": given({"mimeType": mimetypes.guess_type(piece.url)[0], "fileUri": piece.url})}
