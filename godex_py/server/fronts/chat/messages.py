"""Turns Chat messages into Responses items, copying long strings without decoding them.

Nothing is refused or mended here: a value of the wrong shape goes into the item as it is, and the pipeline's
history repair deals with it. A message's items depend only on the messages before it, so threads keep their prefix.
"""

from typing import Any

import msgspec
from msgspec import Raw

from godex_py.protocol.decisions import Decisions
from godex_py.protocol.item_list import ItemList
from godex_py.protocol.json_text import NULL, decode_elements
from godex_py.protocol.limits import check_depth
from godex_py.server.fronts.chat.details import Item, read_details, rebuilt
from godex_py.server.fronts.chat.recall import Recalls, ReplyMemory, SeenReply, conversation_with
from godex_py.server.fronts.chat.tools import members, text_of
from godex_py.util.cache import PrefixCache

_NO_TEXT = Raw(b'""')
_EMPTY = (NULL, _NO_TEXT, Raw(b"[]"), Raw(b"{}"))
# What SDKs add to a message that they have read. It repeats the rest.
_DERIVED = ("index", "parsed", "parsed_arguments")
_OVERHEAD_BYTES = 1000  # of a transcript with nothing in it


class MessageReader:
    """Reads the messages of one request. Only those that are new since the thread's last request are translated."""

    def __init__(self, transcripts: "PrefixCache[_Transcript]", memory: ReplyMemory, max_depth: int) -> None:
        self.conversation = b""  # the digest of the messages, once they are read
        self._transcripts = transcripts
        self._memory = memory
        self._max_depth = max_depth

    def items(self, messages: ItemList, decisions: Decisions) -> ItemList:
        owner = self._memory.owner
        known, transcript = self._transcripts.take(owner, messages.digests)
        if transcript is None or not self._memory.still_holds(transcript.recalls):
            known, transcript = 0, _Transcript(self._memory, self._max_depth)
        transcript.add(messages, known)
        size = max(messages.held_bytes, transcript.items.held_bytes) + _OVERHEAD_BYTES
        self._transcripts.put(owner, messages.digests, transcript, size)
        decisions.merge(transcript.decisions)
        self.conversation = transcript.conversation
        return transcript.items


class _Transcript:
    def __init__(self, memory: ReplyMemory, max_depth: int) -> None:
        self.items = ItemList()
        self.decisions = Decisions()
        self.conversation = b""  # the digest of what has been said so far
        self.recalls: Recalls = {}
        self._memory = memory
        self._max_depth = max_depth
        self._custom_calls: set[bytes] = set()
        self._open_legacy_call: str | None = None

    def add(self, messages: list[Raw], start: int) -> None:
        items: list[Item] = []
        for position, raw in enumerate(messages[start:], start):
            message = members(raw) or {"content": raw}
            role = text_of(message.pop("role", NULL)) or "user"
            if role == "assistant":
                items += self._model_turn(message, position)
            else:
                items.append(self._input(role, message))
                self.conversation = conversation_with(self.conversation, items[-1:])
            self._drop_rest(message, "messages")
        self.items = self.items.extended(Raw(msgspec.json.encode(item)) for item in items)

    def _input(self, role: str, message: dict[str, Raw]) -> Item:
        if role in ("tool", "function"):
            return self._result(message, is_legacy=role == "function")
        return {"type": "message", "role": role, "content": self._content(message, "input_text")}

    def _model_turn(self, message: dict[str, Raw], position: int) -> list[Item]:
        calls = [self._call(members(call)) for call in _listed(message.pop("tool_calls", NULL))]
        if function := members(message.pop("function_call", NULL)):
            self._open_legacy_call = f"call_function_{position}"  # the legacy form has no ids
            calls.append(self._named_call("function_call", "arguments", self._open_legacy_call, function))

        said: list[Item] = []
        if (content := self._content(message, "output_text")) not in (_NO_TEXT, []):
            said.append({"type": "message", "role": "assistant", "content": content})
        if (refusal := message.pop("refusal", NULL)) not in _EMPTY:
            said.append({"type": "message", "role": "assistant", "content": [{"type": "refusal", "refusal": refusal}]})

        thoughts = [message.pop("reasoning_content", NULL), message.pop("reasoning", NULL)]
        given_thoughts = [thought for thought in thoughts if thought not in _EMPTY]
        layout, detailed = read_details(_listed(message.pop("reasoning_details", NULL)), self.decisions)
        if calls and not layout:
            reply = _seen_reply(self.conversation, content, next(iter(given_thoughts), NULL), calls)
            layout = self._memory.recall(reply, self.recalls, self.decisions)
        self.conversation = conversation_with(self.conversation, said + calls)
        if layout:
            return rebuilt(layout, said, calls)
        if texts := given_thoughts[:1] or detailed:
            summary = [{"type": "summary_text", "text": text} for text in texts]
            return [{"type": "reasoning", "summary": summary}, *said, *calls]
        return said + calls or [{"type": "message", "role": "assistant", "content": ""}]

    def _call(self, call: dict[str, Raw]) -> Item:
        call_id = call.pop("id", NULL)
        call.pop("type", None)
        if custom := members(call.pop("custom", NULL)):
            self._custom_calls.add(bytes(call_id))
            item = self._named_call("custom_tool_call", "input", call_id, custom)
        else:
            self._custom_calls.discard(bytes(call_id))
            item = self._named_call("function_call", "arguments", call_id, members(call.pop("function", NULL)))
        self._drop_rest(call, "messages.tool_calls")
        return item

    def _named_call(self, kind: str, field: str, call_id: Raw | str, given: dict[str, Raw]) -> Item:
        item = {"type": kind, "call_id": call_id, "name": given.pop("name", NULL), field: given.pop(field, _NO_TEXT)}
        self._drop_rest(given, "messages.tool_calls")
        return item

    def _result(self, message: dict[str, Raw], *, is_legacy: bool) -> Item:
        call_id, name = message.pop("tool_call_id", NULL), message.pop("name", NULL)
        kind = "custom_tool_call_output" if bytes(call_id) in self._custom_calls else "function_call_output"
        item: Item = {"type": kind, "call_id": call_id, "output": self._content(message, "input_text")}
        if is_legacy and self._open_legacy_call:
            item["call_id"], self._open_legacy_call = self._open_legacy_call, None
        elif call_id == NULL:
            item["name"] = name  # all that is left to label it with
        return item

    def _content(self, message: dict[str, Raw], text_type: str) -> Any:
        content = message.pop("content", NULL)
        if memoryview(content)[0] in b"[{":
            return [self._part(part, text_type) for part in _listed(content)]
        return _NO_TEXT if content == NULL else content

    def _part(self, raw: Raw, text_type: str) -> Any:
        part = members(raw)
        match text_of(part.pop("type", NULL)):
            case "text":
                converted = {"type": text_type, "text": part.pop("text", _NO_TEXT)}
            case "image_url" | "video_url" as kind:
                address = part.pop(kind, NULL)
                nested = members(address) or {"url": address}
                converted = {"type": f"input_{kind.removesuffix('_url')}", kind: nested.pop("url", NULL)}
                converted |= _taken(nested, "detail")
                part |= nested
            case "file":
                part |= members(part.pop("file", NULL))
                converted = {"type": "input_file", **_taken(part, "file_data", "file_id", "file_url", "filename")}
            case _:
                return raw
        self._drop_rest(part, "messages.content")
        return converted

    def _drop_rest(self, rest: dict[str, Raw], where: str) -> None:
        for name, value in rest.items():
            # The pipeline checks the depth of what it is given, and this it never sees.
            check_depth(value, self._max_depth - 3, "messages")
            if value not in _EMPTY and name not in _DERIVED:
                self.decisions.dropped(f"{where}.{name}", "not every provider has a place for it")


def _seen_reply(conversation: bytes, content: Any, thought: Raw, calls: list[Item]) -> SeenReply:
    """`content` is a JSON string or a list of parts, and the other values are still undecoded too."""

    def text(value: Any) -> str:
        return (text_of(value) or "") if isinstance(value, Raw) else ""

    parts = content if isinstance(content, list) else [{"text": content}]
    said = "".join(text(part.get("text")) for part in parts if isinstance(part, dict))
    called = [(text(c["call_id"]), text(c["name"]), text(c.get("arguments") or c.get("input"))) for c in calls]
    return SeenReply(conversation, said, text(thought), called)


def _listed(value: Raw) -> list[Raw]:
    if value == NULL:
        return []
    return decode_elements(value) if memoryview(value)[0] in b"[" else [value]


def _taken(given: dict[str, Raw], *names: str) -> dict[str, Raw]:
    return {name: value for name in names if (value := given.pop(name, NULL)) != NULL}
