"""Reads a request body in any of the APIs as the prompt that a provider's cache sees, and compares two prompts."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import msgspec
from msgspec import Struct

from godex_py.trace.export.json_diff import Difference, differences
from godex_py.trace.query.reader import Row

# The fields of a message that reach the model, besides its content and its reasoning.
_SIGNIFICANT_FIELDS = frozenset(
    ("role", "name", "call_id", "tool_call_id", "arguments", "input", "output", "parts", "tool_calls", "tools")
)


class _Part:
    """One element of a prompt: a tool, the instructions, or a message."""

    def __init__(self, label: str, value: Any) -> None:
        self.label = label  # for the user, such as "tool shell" or "message 3 (user)"
        self.value = value
        self.encoded = msgspec.json.encode(value)


class Prompt(Struct):
    """A request body, divided into parts in the order in which providers read them."""

    body: Row
    tools: list[_Part]
    messages: list[_Part]  # the first is always the instructions, even if there are none

    @property
    def parts(self) -> list[_Part]:
        return self.tools + self.messages

    @property
    def summaries(self) -> list[Any]:
        """The compaction items in the history."""
        return [message.value for message in self.messages if message.label.endswith("(compaction)")]

    def size(self, start: int = 0) -> int:
        """The size in bytes of the parts from index `start` on."""
        return sum(len(part.encoded) for part in self.parts[start:])

    def count_shared_parts(self, other: "Prompt") -> int:
        return len({part.encoded for part in self.parts} & {part.encoded for part in other.parts})

    def declares_tools_after(self, earlier: "Prompt") -> bool:
        """Whether a message that this prompt adds to the earlier one declares tools, as a tool search's result does."""
        added = self.messages[len(earlier.messages) :]
        return any(isinstance(message.value, dict) and "tools" in message.value for message in added)


class Change(Struct):
    """Something that keeps a new prompt from extending an old one."""

    description: str  # it continues a sentence after its subject, as in "removed tool shell"
    difference: Difference | None
    bytes_after: int  # the size of the old prompt from the changed part to its end


class _ChangedPart(NamedTuple):
    """A change, and the index of the old prompt's part at which it takes effect."""

    description: str
    part_index: int
    difference: Difference | None = None


def first_change(old: Prompt, new: Prompt) -> Change | None:
    """The first change that keeps `new` from extending `old`, or None if `new` does extend it."""
    changed = _find_added_or_removed_tool(old, new) or _find_changed_part(old, new)
    if changed is None:
        return None
    # Providers differ in whether tools or instructions come first, so a change in either counts from the very start.
    is_in_history = changed.part_index > len(old.tools)
    start = changed.part_index if is_in_history else 0
    return Change(changed.description, changed.difference, old.size(start))


def _find_added_or_removed_tool(old: Prompt, new: Prompt) -> _ChangedPart | None:
    old_labels = {tool.label for tool in old.tools}
    new_labels = {tool.label for tool in new.tools}
    for tool in old.tools:
        if tool.label not in new_labels:
            return _ChangedPart(f"removed {tool.label}", 0)
    for tool in new.tools:
        if tool.label not in old_labels:
            return _ChangedPart(f"added {tool.label}", 0)
    return None


def _find_changed_part(old: Prompt, new: Prompt) -> _ChangedPart | None:
    new_tool_labels = {tool.label for tool in new.tools}
    pairs = [*zip(old.tools, new.tools, strict=False), *zip(old.messages, new.messages, strict=False)]
    for index, (old_part, new_part) in enumerate(pairs):
        if old_part.label != new_part.label and old_part.label in new_tool_labels:
            return _ChangedPart(f"moved {old_part.label}", index)
        if old_part.encoded == new_part.encoded:
            continue
        for difference in differences(old_part.value, new_part.value, ""):
            if not difference.path.endswith("cache_control"):  # the cache mark moves on with every turn
                return _ChangedPart(f"changed {old_part.label}", index, difference)
    if len(new.messages) < len(old.messages):
        first_removed = old.messages[len(new.messages)]
        return _ChangedPart(f"removed {first_removed.label} and all after it", len(pairs))
    return None


def differs_only_in_trailing_instruction(old: Prompt, new: Prompt) -> bool:
    """Whether `new` extends `old` but for its last message, where the gateway puts instructions for one request."""
    if not old.messages[-1].label.endswith("(user)"):
        return False
    without_last_message = Prompt(old.body, old.tools, old.messages[:-1])
    return first_change(without_last_message, new) is None


def parse_prompt(body: Row) -> Prompt:
    """Divide a body of the Responses, Chat Completions, Anthropic or Gemini API into its parts."""
    instructions = _first_set_field(body, "instructions", "system", "systemInstruction")
    history = _first_set_field(body, "input", "messages", "contents") or []
    if not isinstance(history, list):
        history = [{"role": "user", "content": history}]
    messages = [_Part("the instructions", instructions)]
    for number, message in enumerate(history, 1):
        messages.append(_Part(f"message {number} ({_role_or_type(message)})", _without_bookkeeping(message)))
    return Prompt(body, list(_tool_parts(body.get("tools"))), messages)


def _first_set_field(body: Row, *names: str) -> Any:
    for name in names:
        if body.get(name):
            return body[name]
    return None


def _tool_parts(tools: Any) -> Iterator[_Part]:
    """One part for each tool, including those that are grouped, and one for each namespace."""
    if not isinstance(tools, list):
        return
    for tool in tools:
        match tool:
            case {"tools": members, "name": name}:
                yield from _tool_parts(members)
                yield _Part(f"namespace {name}", tool.get("description"))
            case {"functionDeclarations": members}:
                yield from _tool_parts(members)
            case {"function": {"name": name}} | {"name": name} | {"type": name}:
                yield _Part(f"tool {name}", tool)


def _role_or_type(message: Any) -> str:
    if not isinstance(message, dict):
        return "user"
    return str(message.get("role") or message.get("type"))


def _without_bookkeeping(message: Any) -> Any:
    """The message without the fields, such as its id, that a client may add or drop as it hands an item back."""
    if not isinstance(message, dict):
        return message
    significant = {}
    for key in sorted(message):
        if message[key] and (key in _SIGNIFICANT_FIELDS or "reasoning" in key):
            significant[key] = message[key]
    for key in ("content", "summary", "encrypted_content"):
        content = message.get(key)
        if not content:
            continue
        if isinstance(content, list):
            significant[key] = [_text_or_whole_part(part) for part in content]
        else:
            significant[key] = [content]
    return significant


def _text_or_whole_part(part: Any) -> Any:
    return part["text"] if isinstance(part, dict) and part.get("text") else part
