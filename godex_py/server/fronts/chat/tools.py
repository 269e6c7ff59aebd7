"""Converts Chat's nested tools and `tool_choice` to the flat Responses form.

Chat has `{"type": "function", "function": {"name": "f"}}` where Responses has `{"type": "function", "name": "f"}`.
"""

from typing import Any

import msgspec
from msgspec import Raw, Struct

from godex_py.protocol.json_text import NULL, decode_members

_STRING_DECODER = msgspec.json.Decoder(str)


class Named(Struct):
    """A reference to a tool by its name. The legacy `function_call` parameter has this form too."""

    name: str


class _AllowedTools(Struct):
    """The part of a `tool_choice` that limits the model to some of the declared tools."""

    tools: list["Choice"]
    mode: str = "auto"


class Choice(Struct):
    """A Chat `tool_choice` that is an object: it names one tool, or lists the allowed ones."""

    type: str = "function"
    name: str | None = None  # some clients send the flat form
    function: Named | None = None
    custom: Named | None = None
    allowed_tools: _AllowedTools | None = None


def members(value: Raw) -> dict[str, Raw]:
    """The members of a JSON object, with their values undecoded. Any other JSON value has none."""
    try:
        return decode_members(value)
    except msgspec.ValidationError:
        return {}


def text_of(value: Raw) -> str | None:
    """The text of a JSON string, or None for any other JSON value."""
    try:
        return _STRING_DECODER.decode(value)
    except msgspec.ValidationError:
        return None


def declaration(tool: Raw) -> Any:
    """Convert a function or custom tool. A tool of another shape is returned unchanged, for the pipeline to judge."""
    fields = members(tool)
    if "function" in fields:
        return function_declaration(fields["function"])
    if "custom" not in fields:
        return tool
    custom: dict[str, Any] = members(fields["custom"])
    input_format = members(custom.get("format", NULL))
    if grammar := members(input_format.get("grammar", NULL)):
        custom["format"] = {**grammar, "type": "grammar"}
    return {**custom, "type": "custom"}


def function_declaration(function: Raw) -> dict[str, Any]:
    """Convert a tool's `function` object, or an entry of the legacy `functions` parameter."""
    # Chat's default for `strict` is written out, since OpenAI's Responses API has the opposite one.
    return {"strict": False, **members(function), "type": "function"}


def tool_choice(choice: str | Named | Choice | None) -> Any:
    """Convert a `tool_choice`, or a legacy `function_call`. A word such as `auto` is the same in both APIs."""
    match choice:
        case Named(name):
            return {"type": "function", "name": name}
        case Choice(allowed_tools=_AllowedTools(tools, mode)):
            return {"type": "allowed_tools", "mode": mode, "tools": [tool_choice(tool) for tool in tools]}
        case Choice():
            nested = choice.function or choice.custom
            return {"type": choice.type, "name": nested.name if nested else choice.name}
    return choice
