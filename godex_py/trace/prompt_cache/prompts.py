"""A request body in any of the APIs, as the prompt that a provider's cache sees."""

from collections.abc import Iterator
from typing import Any

import msgspec
from msgspec import Struct

from godex_py.trace.export.json_diff import Difference, differences
from godex_py.trace.query.reader import Row


class _Part:
    """One stretch of a prompt, in the order in which providers read them."""

    def __init__(self, label: str, value: Any) -> None:
        self.label = label
        self.value = value
        self.text = msgspec.json.encode(value)


class Prompt(Struct):
    body: Row
    tools: list[_Part]
    messages: list[_Part]  # the instructions first

    @property
    def parts(self) -> list[_Part]:
        return self.tools + self.messages

    @property
    def summaries(self) -> list[Any]:
        return [message.value for message in self.messages if message.label.endswith("(compaction)")]

    def size(self, start: int = 0) -> int:
        """In bytes, from that part on."""
        return sum(len(part.text) for part in self.parts[start:])

    def shared_parts(self, other: "Prompt") -> int:
        return len({part.text for part in self.parts} & {part.text for part in other.parts})

    def declares_tools_after(self, earlier: "Prompt") -> bool:
        added = self.messages[len(earlier.messages) :]
        return any(isinstance(item.value, dict) and "tools" in item.value for item in added)


class Change(Struct):
    what: str
    difference: Difference | None
    bytes_after: int  # of the old prompt, from the part that changed to its end


def first_change(old: Prompt, new: Prompt) -> Change | None:
    """What keeps `new` from extending `old`."""
    for what, difference, index in _changes(old, new):
        is_in_history = index > len(old.tools)  # providers differ in whether tools or instructions come first
        return Change(what, difference, old.size(index if is_in_history else 0))
    return None


def _changes(old: Prompt, new: Prompt) -> Iterator[tuple[str, Difference | None, int]]:
    old_names, new_names = {tool.label for tool in old.tools}, {tool.label for tool in new.tools}
    yield from ((f"removed {tool.label}", None, 0) for tool in old.tools if tool.label not in new_names)
    yield from ((f"added {tool.label}", None, 0) for tool in new.tools if tool.label not in old_names)
    pairs = [*zip(old.tools, new.tools, strict=False), *zip(old.messages, new.messages, strict=False)]
    for index, (one, other) in enumerate(pairs):
        if one.label != other.label and one.label in new_names:
            yield f"moved {one.label}", None, index
        if one.text == other.text:
            continue
        for difference in differences(one.value, other.value, ""):
            if not difference.path.endswith("cache_control"):  # the mark moves on with every turn
                yield f"changed {one.label}", difference, index
    if len(new.messages) < len(old.messages):
        yield f"removed {old.messages[len(new.messages)].label} and all after it", None, len(pairs)


def is_last_instruction(old: Prompt, new: Prompt) -> bool:
    """Whether only the message differs in which the gateway puts instructions for one request."""
    is_instruction = old.messages[-1].label.endswith("(user)")
    return is_instruction and not first_change(Prompt(old.body, old.tools, old.messages[:-1]), new)


def read_prompt(body: Row) -> Prompt:
    system = next((body[key] for key in ("instructions", "system", "systemInstruction") if body.get(key)), None)
    listed: Any = next((body[key] for key in ("input", "messages", "contents") if body.get(key)), [])
    if not isinstance(listed, list):
        listed = [{"role": "user", "content": listed}]
    messages = [_Part(f"message {number} ({_kind(each)})", _essence(each)) for number, each in enumerate(listed, 1)]
    return Prompt(body, list(_tools(body.get("tools"))), [_Part("the instructions", system), *messages])


def _tools(declared: Any) -> Iterator[_Part]:
    for tool in declared if isinstance(declared, list) else ():
        match tool:
            case {"tools": members, "name": name}:
                yield from _tools(members)
                yield _Part(f"namespace {name}", tool.get("description"))
            case {"functionDeclarations": members}:
                yield from _tools(members)
            case {"function": {"name": name}} | {"name": name} | {"type": name}:
                yield _Part(f"tool {name}", tool)


def _kind(message: Any) -> str:
    return str(message.get("role") or message.get("type")) if isinstance(message, dict) else "user"


def _essence(item: Any) -> Any:
    """Less the bookkeeping that a client may add or drop as it hands an item back."""
    if not isinstance(item, dict):
        return item
    kept = ("role", "name", "call_id", "tool_call_id", "arguments", "input", "output", "parts", "tool_calls", "tools")
    essence = {key: item[key] for key in sorted(item) if item[key] and (key in kept or "reasoning" in key)}
    for key in ("content", "summary", "encrypted_content"):
        if content := item.get(key):
            essence[key] = [*map(_text_or_whole, content)] if isinstance(content, list) else [content]
    return essence


def _text_or_whole(part: Any) -> Any:
    return part["text"] if isinstance(part, dict) and part.get("text") else part
