"""Turns a past call of any type into a function call, for the history. `restore.py` goes the other way."""

from godex_py.bridge.tools.builtin import BUILTIN_TOOLS
from godex_py.bridge.tools.declarations import Tool
from godex_py.protocol import items
from godex_py.protocol.decisions import Decisions
from godex_py.protocol.json_text import is_json_object, to_json


def flatten_call(item: items.Call, decisions: Decisions) -> tuple[Tool, str]:
    """Return the tool that a call item names, and the call's arguments as the text of a JSON object."""
    match item:
        case items.FunctionCall():
            tool = Tool("function", item.name or "unnamed", item.namespace)
            arguments = item.arguments or ""
        case items.CustomToolCall():
            tool = Tool("custom", item.name or "unnamed", item.namespace)
            return tool, to_json({"input": item.input or ""})
        case items.ToolSearchCall():
            tool = Tool("tool_search", "tool_search")
            arguments = item.arguments if isinstance(item.arguments, str) else to_json(item.arguments)
        case _:
            kind = str(item.__struct_config__.tag).removesuffix("_call")
            tool = Tool(kind, kind)
            arguments = to_json(getattr(item, BUILTIN_TOOLS[kind].item_field))
    return tool, ensure_json_object(arguments, decisions)


def ensure_json_object(arguments: str, decisions: Decisions) -> str:
    """Return a past call's arguments if they are a JSON object, and otherwise an object that stands in for them."""
    if is_json_object(arguments):
        return arguments
    decisions.repaired(
        "input.call.arguments",
        "an earlier call's arguments were made a JSON object, because providers refuse anything else",
    )
    if arguments.strip() in ("", "null"):
        return "{}"
    return to_json({"invalid_arguments": arguments})
