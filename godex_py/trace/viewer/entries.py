"""Turns Responses items into entries, which a page shows to a person.

A refused request is traced too, so an item can be any JSON value.
"""

import json
import re
from typing import Any, Literal

from msgspec import Struct
from msgspec.structs import replace

from godex_py.trace.query.reader import call_input, parse_json_or_text

EntryKind = Literal["user", "assistant", "context", "reasoning", "call", "result", "other"]

_INLINE_IMAGE = re.compile(r"data:image/(png|jpeg);base64,")
# The context that Codex sends in the user's role: a text in tags, or the content of AGENTS.md.
_CLIENT_CONTEXT = re.compile(r"\s*(<[a-z_ ]+>.*</[a-z_ ]+>\s*\Z|# AGENTS\.md)", re.DOTALL)
_MAX_CHARACTERS = {"text": 4000, "address": 500, "image": 100_000}  # of each kind of part in a truncated entry
_MAX_PARTS = 20
_ENDING_CHARACTERS = 1000
_GIST_CHARACTERS = 160


class Part(Struct):
    """One piece of an entry's content."""

    kind: Literal["text", "image", "address"]  # an image is inline data; an address is a URL that is never fetched
    value: str


class Entry(Struct):
    """One item of a conversation as a page shows it: a heading that unfolds to the content."""

    kind: EntryKind
    label: str
    parts: list[Part]
    gist: str = ""  # one line for the heading; by default the beginning of the first text
    is_cut: bool = False  # whether some of the content is left out
    ending: str = ""  # the end of the last text, if its middle is left out

    def __post_init__(self) -> None:
        first_text = next((part.value for part in self.parts if part.kind == "text"), "")
        beginning = (self.gist or first_text)[: 4 * _GIST_CHARACTERS]
        line = " ".join(beginning.split())
        self.gist = line if len(line) <= _GIST_CHARACTERS else f"{line[: _GIST_CHARACTERS - 1]}…"

    def truncate(self) -> "Entry":
        """A copy that is small enough for a list. Long texts are cut, and large images are left out."""
        parts = []
        for part in self.parts[:_MAX_PARTS]:
            limit = _MAX_CHARACTERS[part.kind]
            if part.kind != "image" or len(part.value) <= limit:
                parts.append(Part(part.kind, part.value[:limit]))
        return replace(self, parts=parts, is_cut=parts != self.parts)

    def truncate_in_the_middle(self) -> "Entry":
        """Like `truncate`, but it keeps the end of a long last text, which is where a running reply grows."""
        match self.parts:
            case [*earlier_parts, Part("text", text)] if len(text) > _MAX_CHARACTERS["text"]:
                beginning = Part("text", text[: _MAX_CHARACTERS["text"] - _ENDING_CHARACTERS])
                truncated = replace(self, parts=[*earlier_parts, beginning]).truncate()
                return replace(truncated, is_cut=True, ending=text[-_ENDING_CHARACTERS:])
        return self.truncate()


def item_entry(item: Any, tool_names_by_call_id: dict[str, str]) -> Entry:
    """The entry for one input or output item."""
    match item:
        case {"type": "reasoning"}:
            return Entry("reasoning", "Reasoning", _content_parts(item.get("content") or item.get("summary")))
        case {"type": str(item_type)} if item_type.endswith("_call"):
            return _call_entry(item)
        case {"output": output}:
            return _result_entry(output, tool_names_by_call_id.get(str(item.get("call_id")), "a call"))
        case {"role": "user", "content": content}:
            return _user_entry(content)
        case {"role": "assistant", "content": content}:
            return Entry("assistant", "Assistant", _content_parts(content))
        case {"role": str(role), "content": content}:
            return Entry("context", role.capitalize(), _content_parts(content))
        case {"type": str(item_type)}:
            return Entry("other", item_type.replace("_", " ").capitalize(), [_text_part(item)])
    return Entry("other", "Item", [_text_part(item)])


def tools_entry(tools: list[Any]) -> Entry:
    """The entry for a request's list of tools."""
    names = ", ".join(tool_name(tool) for tool in tools if isinstance(tool, dict))
    return Entry("context", f"Tools ({len(tools)})", [_text_part(tools)], gist=names)


def tool_name(item: dict[str, Any]) -> str:
    """The name of a tool, or of the tool of a call, after any namespace. A built-in tool goes by its type."""
    segments = (item.get("namespace"), item.get("name") or item.get("type"))
    return ".".join(str(segment) for segment in segments if segment)


def _call_entry(item: dict[str, Any]) -> Entry:
    """Show one argument a line, as escaped JSON would hide the lines of a script or a patch."""
    arguments = call_input(item)
    if isinstance(arguments, str):
        arguments = parse_json_or_text(arguments)
    if not (isinstance(arguments, dict) and arguments):
        return Entry("call", tool_name(item), [_text_part(arguments)])
    texts = {name: _as_text(value) for name, value in arguments.items()}
    lines = "\n".join(f"{name}: {text}" for name, text in texts.items())
    first_argument = next(iter(texts.values()))
    return Entry("call", tool_name(item), [Part("text", lines)], gist=first_argument)


def _result_entry(output: Any, tool: str) -> Entry:
    parts = _content_parts(output)
    gist = ""
    if parts:  # Codex begins a command's result with several lines of bookkeeping
        _, _, gist = parts[0].value.partition("\nOutput:\n")
    return Entry("result", f"Result of {tool}", parts, gist)


def _user_entry(content: Any) -> Entry:
    parts = _content_parts(content)
    if parts and all(_CLIENT_CONTEXT.match(part.value) for part in parts):
        return Entry("context", "Context", parts)
    return Entry("user", "User", parts)


def _content_parts(content: Any) -> list[Part]:
    """The parts of a content, which is a list or a single value. Empty ones are left out."""
    elements = content if isinstance(content, list) else [content]
    parts = []
    for element in elements:
        match element:
            case None | "" | {"text": ""}:
                pass
            case {"text": str(text)} | {"refusal": str(text)}:
                parts.append(Part("text", text))
            case {"image_url": str(url)} | {"image_url": {"url": str(url)}} | {"file_url": str(url)}:
                parts.append(Part("image" if _INLINE_IMAGE.match(url) else "address", url))
            case _:
                parts.append(_text_part(element))
    return parts


def _text_part(value: Any) -> Part:
    return Part("text", _as_text(value, indent=2))


def _as_text(value: Any, indent: int | None = None) -> str:
    """A string as it is, and any other value as JSON."""
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, indent=indent)
