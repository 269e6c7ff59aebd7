"""Tools and the choice among them. Chat nests under a member named after the type what Responses keeps flat."""

from typing import Any

import msgspec
from msgspec import Raw, Struct

from godex_py.protocol.json_text import NULL, decode_members

_TEXT = msgspec.json.Decoder(str)


class Named(Struct):
    name: str


class _Allowed(Struct):
    tools: list["Choice"]
    mode: str = "auto"


class Choice(Struct):
    type: str = "function"
    name: str | None = None  # some clients send the flat form
    function: Named | None = None
    custom: Named | None = None
    allowed_tools: _Allowed | None = None


def members(value: Raw) -> dict[str, Raw]:
    """Still undecoded. Anything but an object has none."""
    try:
        return decode_members(value)
    except msgspec.ValidationError:
        return {}


def text_of(value: Raw) -> str | None:
    try:
        return _TEXT.decode(value)
    except msgspec.ValidationError:
        return None


def declaration(tool: Raw) -> Any:
    """A tool of another shape passes as it is, for the pipeline to judge."""
    given = members(tool)
    if "function" in given:
        return function_declaration(given["function"])
    if "custom" not in given:
        return tool
    custom: dict[str, Any] = members(given["custom"])
    if grammar := members(members(custom.get("format", NULL)).get("grammar", NULL)):
        custom["format"] = {**grammar, "type": "grammar"}
    return {**custom, "type": "custom"}


def function_declaration(function: Raw) -> dict[str, Any]:
    # Chat's default is spelled out, since OpenAI's Responses API has the opposite one.
    return {"strict": False, **members(function), "type": "function"}


def tool_choice(choice: str | Named | Choice | None) -> Any:
    match choice:
        case Named(name):
            return {"type": "function", "name": name}
        case Choice(allowed_tools=_Allowed(tools, mode)):
            return {"type": "allowed_tools", "mode": mode, "tools": [*map(tool_choice, tools)]}
        case Choice():
            named = choice.function or choice.custom
            return {"type": choice.type, "name": named.name if named else choice.name}
    return choice
