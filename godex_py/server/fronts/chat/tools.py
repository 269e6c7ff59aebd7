"""Converts Chat's nested tools and `tool_choice` to the flat Responses form.

Chat has `{"type": "function", "function": {"name": "f"}}` where Responses has `{"type": "function", "name": "f"}`.
"""

from typing import Any

from msgspec import Raw, Struct

from godex_py.protocol.json_text import NULL, members_or_empty


class NamedTool(Struct):
    """A reference to a tool by its name. The legacy `function_call` parameter has this form too."""

    name: str


class _AllowedTools(Struct):
    """The part of a `tool_choice` that limits the model to some of the declared tools."""

    tools: list["ChatToolChoice"]
    mode: str = "auto"


class ChatToolChoice(Struct):
    """A Chat `tool_choice` that is an object: it names one tool, or lists the allowed ones."""

    type: str = "function"
    name: str | None = None  # some clients send the flat form
    function: NamedTool | None = None
    custom: NamedTool | None = None
    allowed_tools: _AllowedTools | None = None


def convert_tool(tool: Raw) -> Any:
    """Convert a function or custom tool. A tool of another shape is returned unchanged, for the pipeline to judge."""
    fields = members_or_empty(tool)
    if "function" in fields:
        return convert_function(fields["function"])
    if "custom" not in fields:
        return tool
    custom: dict[str, Any] = members_or_empty(fields["custom"])
    input_format = members_or_empty(custom.get("format", NULL))
    if grammar := members_or_empty(input_format.get("grammar", NULL)):
        custom["format"] = {**grammar, "type": "grammar"}
    return {**custom, "type": "custom"}


def convert_function(function: Raw) -> dict[str, Any]:
    """Convert a tool's `function` object, or an entry of the legacy `functions` parameter."""
    # Chat's default for `strict` is written out, since OpenAI's Responses API has the opposite one.
    return {"strict": False, **members_or_empty(function), "type": "function"}


def convert_tool_choice(choice: str | NamedTool | ChatToolChoice | None) -> Any:
    """Convert a `tool_choice`, or a legacy `function_call`. A word such as `auto` is the same in both APIs."""
    match choice:
        case NamedTool(name):
            return {"type": "function", "name": name}
        case ChatToolChoice(allowed_tools=_AllowedTools(tools, mode)):
            return {"type": "allowed_tools", "mode": mode, "tools": [convert_tool_choice(tool) for tool in tools]}
        case ChatToolChoice():
            nested = choice.function or choice.custom
            return {"type": choice.type, "name": nested.name if nested else choice.name}
    return choice
