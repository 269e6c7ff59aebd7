"""A tool call in its two forms: the item that the client knows, and the function call that the model knows."""

import json
import re
from collections.abc import Mapping
from typing import Any

import msgspec
from msgspec import Struct

from godex_py.bridge.messages import ToolCall
from godex_py.bridge.tools.builtin import BUILTINS
from godex_py.bridge.tools.declarations import Tool
from godex_py.protocol import items
from godex_py.protocol.client import ClientProfile
from godex_py.protocol.decisions import Decisions
from godex_py.protocol.errors import ErrorKind, GatewayError
from godex_py.protocol.json_text import is_json_object, to_json

_FENCE = re.compile(r"(`{3,9}+)(?:[ \t]*+[\w+-]*+[ \t]*+\r?\n| ?json\b)?+(.*)\1", re.DOTALL | re.IGNORECASE)
# File content always follows a '+', '-' or space, so a line that starts with stars is a marker.
_STARRED_MARKER = re.compile(
    r"^(\*\*\* (?:Begin Patch|End Patch|End of File|\w+ File: .*?\S|Move to: .*?\S)) \*\*\*$", re.M
)
_STRING_OR_NUMBER = re.compile(r'"(?:[^"\\]++|\\.)*+"|(-?\d++)\.0++(?![\deE])|[\d.]++')
_SURROGATE = re.compile("[\ud800-\udfff]")


class FinishedItem(Struct):
    id_prefix: str
    fields: dict[str, Any]  # the output item, less its id and status


def flatten_call(item: items.Call, decisions: Decisions) -> tuple[Tool, str]:
    """The tool that a past call named, and its arguments as the text of a JSON object."""
    match item:
        case items.FunctionCall():
            tool, arguments = Tool("function", item.name or "unnamed", item.namespace), item.arguments or ""
        case items.CustomToolCall():
            return Tool("custom", item.name or "unnamed", item.namespace), to_json({"input": item.input or ""})
        case items.ToolSearchCall():
            given = item.arguments
            tool, arguments = Tool("tool_search", "tool_search"), given if isinstance(given, str) else to_json(given)
        case _:
            kind = str(item.__struct_config__.tag).removesuffix("_call")
            tool, arguments = Tool(kind, kind), to_json(getattr(item, BUILTINS[kind].item_field))
    return tool, object_arguments(arguments, decisions)


def object_arguments(arguments: str, decisions: Decisions) -> str:
    if is_json_object(arguments):
        return arguments
    decisions.repaired("input.call.arguments", "they were no JSON object, which providers refuse even in old calls")
    return to_json({"invalid_arguments": arguments}) if arguments.strip() not in ("", "null") else "{}"


def strip_code_fence(text: str) -> str:
    """The text inside a Markdown fence, if one fence is all there is."""
    fenced = _FENCE.fullmatch(text.strip())
    return fenced[2].strip() if fenced and f"\n{fenced[1]}" not in fenced[2] else text


def meant_alias(tools: Mapping[str, Tool], name: str) -> str:
    """Prompts and descriptions speak of tools by their declared names, and models follow them."""
    if name in tools:
        return name
    meant = [a for a, t in tools.items() if t.kind != "web_search" and name in (t.name, t.label, f"functions.{t.name}")]
    return meant[0] if len(meant) == 1 else name


class CallRestorer:
    def __init__(
        self,
        tools: Mapping[str, Tool],
        retired: Mapping[str, Tool],
        client: ClientProfile,
        decisions: Decisions,
        *,
        is_native: bool,
    ) -> None:
        self._is_native = is_native
        self._tools = tools
        self._retired = retired
        self._client = client
        self._decisions = decisions

    def named(self, calls: list[ToolCall]) -> list[ToolCall]:
        """The calls under the aliases of the tools that they mean."""
        return [ToolCall(call.id, meant_alias(self._tools, call.name), call.arguments.strip()) for call in calls]

    def restore(self, call: ToolCall) -> FinishedItem:
        if call.item and (self._is_native or self._is_as_declared(call)):
            return FinishedItem("fc", msgspec.json.decode(call.item))
        tool = self._tool(call.name)
        arguments = call.arguments
        if not arguments.strip():
            self._repaired(tool, "empty arguments became {}")
            arguments = "{}"
        named = {"call_id": call.id, "name": tool.name} | ({"namespace": tool.namespace} if tool.namespace else {})
        match tool.kind:
            case "function":
                return FinishedItem(
                    "fc", {"type": "function_call", **named, "arguments": self._numbers(tool, arguments)}
                )
            case "custom":
                return FinishedItem(
                    "ctc", {"type": "custom_tool_call", **named, "input": self._raw_input(tool, arguments)}
                )
            case "tool_search":
                query = self._search_arguments(tool, arguments)
                fields = {"type": "tool_search_call", "call_id": call.id, "execution": "client", "arguments": query}
                return FinishedItem("tsc", fields)
        builtin = BUILTINS[tool.kind]
        try:
            action = msgspec.json.decode(arguments, type=builtin.arguments, strict=False)
        except msgspec.DecodeError as error:
            message = f"The model called {tool.name} with arguments that do not fit the tool: {error}."
            raise GatewayError(ErrorKind.UNAVAILABLE, "tools", "invalid_tool_call", message) from None
        return FinishedItem(
            builtin.id_prefix, {"type": f"{tool.kind}_call", "call_id": call.id, builtin.item_field: action}
        )

    def _is_as_declared(self, call: ToolCall) -> bool:
        tool = self._tools.get(call.name)
        return tool is not None and (tool.kind, tool.label) == ("function", call.name)

    def _tool(self, name: str) -> Tool:
        if tool := self._tools.get(meant_alias(self._tools, name)):
            if name not in self._tools:
                self._repaired(tool, f"the model called it {name}")
            return tool
        self._decisions.degraded(f"output.{name}", "no such tool is declared; the client is left to tell the model")
        if name in self._client.implicit_custom_tools:
            return Tool("custom", name)
        retired = self._retired.get(name)
        return retired if retired and retired.kind != "web_search" else Tool("function", name)

    def _numbers(self, tool: Tool, arguments: str) -> str:
        foreign = self._client.foreign_tool_prefix
        if foreign is None or tool.label.startswith(foreign) or ".0" not in arguments or not is_json_object(arguments):
            return arguments
        mended = _STRING_OR_NUMBER.sub(lambda match: match[1] or match[0], arguments)
        if mended != arguments:
            self._repaired(tool, "whole numbers are written without a fraction, as the client requires")
        return mended

    def _search_arguments(self, tool: Tool, arguments: str) -> Any:
        if is_json_object(arguments):
            return msgspec.Raw(msgspec.json.format(self._numbers(tool, arguments), indent=-1))
        self._repaired(tool, "its arguments were no JSON object, so they are taken as the query")
        return {"query": arguments}

    def _raw_input(self, tool: Tool, arguments: str) -> str:
        text = self._unwrapped(tool, arguments)
        mended = strip_code_fence(text) if tool.has_grammar else text
        if mended.lstrip().startswith("*** Begin Patch"):
            mended = _STARRED_MARKER.sub(r"\1", mended)
        if mended != text:
            self._repaired(tool, "a Markdown fence or stray stars around its input were removed")
        return mended

    def _unwrapped(self, tool: Tool, arguments: str) -> str:
        try:
            # Not strict: models often put real line breaks into the string.
            wrapper = json.loads(arguments, strict=False)
        except (ValueError, RecursionError):
            wrapper = None
        match wrapper:
            case {"input": str(text)}:
                if len(wrapper) > 1:
                    self._decisions.dropped(f"output.{tool.label}", "it takes no arguments beside its input")
            case dict() if len(wrapper) == 1 and isinstance(text := next(iter(wrapper.values())), str):
                self._repaired(tool, "its input came under another key")
            case _:
                self._repaired(tool, "its input came without the wrapper, and is passed on as it is")
                text = wrapper if isinstance(wrapper, str) else arguments
        return _SURROGATE.sub("\ufffd", text)

    def _repaired(self, tool: Tool, reason: str) -> None:
        self._decisions.repaired(f"output.{tool.label}", reason)
