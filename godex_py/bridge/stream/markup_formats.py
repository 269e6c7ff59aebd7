"""The ways in which model families write a tool call as text, and how to read one block of such calls."""

import re
from typing import Any, Literal

import msgspec
from msgspec import Raw, Struct

from godex_py.bridge.schemas.dialect import pointed_at
from godex_py.protocol.json_text import to_json

FormName = Literal["dsml", "arg_key", "invoke", "function"]
TAG_PREFIX = "]<]minimax[>["


class Form(Struct, frozen=True):
    openers: tuple[str, ...]
    wrapper: str  # a tag around the calls, less its brackets and slash; models often leave one of them out
    call: str
    argument: str
    call_end: str


def _value(end: str, restart: str) -> str:
    """Up to its closing tag. A tag that starts something else shows that the value was never closed."""
    return rf"(?P<value>(?:[^<]++|<(?!{end}|{restart}))*+)<{end}"


_DSML = r"[｜|]{1,2} ?DSML ?[｜|]{1,2} ?"
_NAME = r"(?P<name>[\w.-]{1,200})"
_KEY = r"(?P<key>[^<>\"'\n/]{1,200})"
_QUOTED_NAME = rf"name=[\"']{_NAME}[\"'] ?>"
FORMS: dict[FormName, Form] = {
    "dsml": Form(
        openers=("<｜DSML", "<｜｜DSML", "<|DSML", "<||DSML", "<｜ DSML", "<| DSML"),
        wrapper=rf"{_DSML}(?:\w+_)?calls",
        call=rf"<{_DSML}invoke {_QUOTED_NAME}",
        argument=rf"<{_DSML}parameter name=[\"']{_KEY}[\"'](?: string=[\"'](?P<string>\w+)[\"'])? ?>"
        + _value(f"/{_DSML}parameter>", _DSML),
        call_end=rf"</{_DSML}invoke>",
    ),
    "arg_key": Form(
        openers=("<tool_call",),
        wrapper="(?!)",
        call=rf"<tool_call>\s*+{_NAME}(?=\s*+<)",
        argument=rf"<arg_key>{_KEY}</arg_key>\s*+<arg_value>" + _value("/arg_value>", "arg_key>|tool_call>"),
        call_end="</tool_call>",
    ),
    "invoke": Form(
        openers=("<minimax:tool_call", "<tool_call", "<invoke name=", TAG_PREFIX),
        wrapper="(?:minimax:)?tool_call",
        call=f"<invoke {_QUOTED_NAME}",
        argument=rf'<(?P<long>parameter name=")?{_KEY}"?>'
        + _value("/(?(long)parameter|(?P=key))>", "(?:invoke|parameter) name="),
        call_end="</invoke>",
    ),
    "function": Form(
        openers=("<tool_call", "<function="),
        wrapper="tool_call(?:_[0-9a-f]+)?",
        call=f"<function={_NAME}>",
        argument=rf"<parameter={_KEY}>(?P<padded>\n?)" + _value("/parameter>", "parameter=|function="),
        call_end="</function>",
    ),
}


class MarkupCall(Struct):
    name: str
    arguments: list[dict[str, Any]] = []  # the groups of each `argument` match

    def as_json(self, parameters: Raw) -> str:
        """Markup holds only text, so the schema says which values are JSON."""
        schema = msgspec.json.decode(parameters)
        properties = schema["properties"] if isinstance(schema.get("properties"), dict) else {}
        values = {}
        for argument in self.arguments:
            text = argument["value"].removesuffix("\n") if "padded" in argument else argument["value"]
            types = {"string"} if argument.get("string") == "true" else _types(properties.get(argument["key"]), schema)
            values[argument["key"]] = _typed(text, types)
        return to_json(values)


class Block(Struct):
    calls: list[MarkupCall]
    end: int  # where reading stopped
    is_whole: bool


def read_block(form: Form, text: str, start: int) -> Block | None:
    position, calls = _after(f"<{form.wrapper}>", text, start), []
    while opening := _match(form.call, text, position):
        calls.append(call := MarkupCall(opening["name"]))
        position = opening.end()
        while argument := _match(form.argument, text, position):
            call.arguments.append(argument.groupdict())
            position = argument.end()
        if not (closing := _match(form.call_end, text, position)):
            return Block(calls, position, is_whole=False)
        position = closing.end()
    return Block(calls, _after(f"</{form.wrapper}>", text, position), is_whole=True) if calls else None


def _match(pattern: str, text: str, position: int) -> re.Match[str] | None:
    return re.compile(rf"\s*+{pattern}").match(text, position)


def _after(pattern: str, text: str, position: int) -> int:
    found = _match(pattern, text, position)
    return found.end() if found else position


def _types(described: Any, root: dict[str, Any], depth: int = 0) -> set[str]:
    match described if depth < 4 else None:
        case {"type": str(kind)}:
            return {kind}
        case {"type": list(kinds)}:
            return {*map(str, kinds)}
        case {"enum": [str(), *_]} | {"const": str()}:
            return {"string"}
        case {"anyOf": list(options)} | {"oneOf": list(options)} | {"allOf": list(options)}:
            return {kind for option in options[:10] for kind in _types(option, root, depth + 1)}
        case {"$ref": str(path)}:
            return _types(pointed_at(root, path), root, depth + 1)
    return set()


def _typed(text: str, types: set[str]) -> Any:
    word = text.strip().lower()
    if "null" in types and word == "null":
        return None
    if "string" in types:
        return text
    try:
        return msgspec.json.decode(word if word in ("true", "false") else text)
    except (msgspec.DecodeError, RecursionError):
        return text
