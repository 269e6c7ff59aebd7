"""Turns Responses items into what a person reads. A refused request is traced too, so an item can be anything."""

import json
import re
from collections.abc import Iterator
from typing import Any, Literal

from msgspec import Struct
from msgspec.structs import replace

from godex_py.trace.query.reader import call_input, parse_json

Kind = Literal["user", "assistant", "context", "reasoning", "call", "result", "other"]

_INLINE_IMAGE = re.compile(r"data:image/(png|jpeg);base64,")
_CLIENTS_OWN = re.compile(r"\s*(<[a-z_ ]+>.*</[a-z_ ]+>\s*\Z|# AGENTS\.md)", re.DOTALL)  # what Codex says as the user
_LONGEST = {"text": 4000, "address": 500, "image": 100_000}
_ENDING = 1000  # characters of a reply's text
_MOST_PARTS = 20
_GIST = 160


class Part(Struct):
    kind: Literal["text", "image", "address"]  # an image is inline data; an address is never to be fetched
    value: str


class Entry(Struct):
    kind: Kind
    label: str
    parts: list[Part]
    gist: str = ""
    is_cut: bool = False
    ending: str = ""  # the end of its text, which follows what was cut

    def __post_init__(self) -> None:
        text = next((part.value for part in self.parts if part.kind == "text"), "")
        line = " ".join((self.gist or text)[: 4 * _GIST].split())
        self.gist = line if len(line) <= _GIST else f"{line[: _GIST - 1]}…"

    def cut(self) -> "Entry":
        parts = [
            Part(part.kind, part.value[: _LONGEST[part.kind]])
            for part in self.parts[:_MOST_PARTS]
            if part.kind != "image" or len(part.value) <= _LONGEST["image"]
        ]
        return replace(self, parts=parts, is_cut=parts != self.parts)

    def cut_in_the_middle(self) -> "Entry":
        """Like `cut`, but with the end of a long text, which is where a running reply grows."""
        match self.parts:
            case [*earlier, Part("text", text)] if len(text) > _LONGEST["text"]:
                beginning = Part("text", text[: _LONGEST["text"] - _ENDING])
                shortened = replace(self, parts=[*earlier, beginning]).cut()
                return replace(shortened, is_cut=True, ending=text[-_ENDING:])
        return self.cut()


def entry(item: Any, tools_by_call: dict[str, str]) -> Entry:
    match item:
        case {"type": "reasoning"}:
            return Entry("reasoning", "Reasoning", [*_parts(item.get("content") or item.get("summary"))])
        case {"type": str(kind)} if kind.endswith("_call"):
            given = call_input(item)
            return _call(tool_name(item), parse_json(given) if isinstance(given, str) else given)
        case {"output": output}:
            parts = [*_parts(output)]
            # Codex opens a command's result with several lines of bookkeeping.
            gist = "".join(part.value.partition("\nOutput:\n")[2] for part in parts[:1])
            return Entry("result", f"Result of {tools_by_call.get(str(item.get('call_id')), 'a call')}", parts, gist)
        case {"role": "user", "content": content}:
            parts = [*_parts(content)]
            if parts and all(_CLIENTS_OWN.match(part.value) for part in parts):
                return Entry("context", "Context", parts)
            return Entry("user", "User", parts)
        case {"role": "assistant", "content": content}:
            return Entry("assistant", "Assistant", [*_parts(content)])
        case {"role": str(role), "content": content}:
            return Entry("context", role.capitalize(), [*_parts(content)])
        case {"type": str(kind)}:
            return Entry("other", kind.replace("_", " ").capitalize(), [Part("text", _text(item))])
    return Entry("other", "Item", [Part("text", _text(item))])


def tools_entry(tools: list[Any]) -> Entry:
    names = ", ".join(tool_name(tool) for tool in tools if isinstance(tool, dict))
    return Entry("context", f"Tools ({len(tools)})", [Part("text", _text(tools))], names)


def tool_name(item: dict[str, Any]) -> str:
    return ".".join(str(name) for name in (item.get("namespace"), item.get("name") or item.get("type")) if name)


def _call(name: str, given: Any) -> Entry:
    """One argument a line, as escaped JSON would hide the lines of a script or a patch."""
    if not (isinstance(given, dict) and given):
        return Entry("call", name, [Part("text", _text(given))])
    shown = {key: v if isinstance(v, str) else json.dumps(v, ensure_ascii=False) for key, v in given.items()}
    lines = "\n".join(f"{key}: {value}" for key, value in shown.items())
    return Entry("call", name, [Part("text", lines)], next(iter(shown.values())))


def _parts(content: Any) -> Iterator[Part]:
    for part in content if isinstance(content, list) else [content]:
        match part:
            case None | "" | {"text": ""}:
                pass
            case {"text": str(text)} | {"refusal": str(text)}:
                yield Part("text", text)
            case {"image_url": str(url)} | {"image_url": {"url": str(url)}} | {"file_url": str(url)}:
                yield Part("image" if _INLINE_IMAGE.match(url) else "address", url)
            case _:
                yield Part("text", _text(part))


def _text(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, indent=2)
