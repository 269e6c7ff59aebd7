"""Translates Chat messages into Responses items, copying long strings without decoding them.

Nothing is refused or repaired here: a value of the wrong shape goes into the item as it is, and the pipeline's
history repair deals with it. A message's items depend only on the messages before it, so threads keep their prefix.
"""

from typing import Any

import msgspec
from msgspec import Raw

from godex_py.protocol.decisions import Decisions
from godex_py.protocol.item_list import ItemList
from godex_py.protocol.json_text import NULL, decode_elements, members_or_empty, string_or_none
from godex_py.protocol.limits import check_depth
from godex_py.server.fronts.chat.details import Item, read_details, rebuild_items
from godex_py.server.fronts.chat.recall import RecalledLayouts, ReplyMemory, SeenReply, extend_conversation_digest
from godex_py.util.cache import PrefixCache

_Fields = dict[str, Raw]  # the members of a JSON object, with their values undecoded

_EMPTY_STRING = Raw(b'""')
_EMPTY_VALUES = (NULL, _EMPTY_STRING, Raw(b"[]"), Raw(b"{}"))
# SDKs add these fields to a message that they have read. They only repeat the rest, so dropping them loses nothing.
_DERIVED_FIELDS = ("index", "parsed", "parsed_arguments")
_EMPTY_TRANSCRIPT_BYTES = 1000
_LEVELS_ABOVE_A_FIELD = 3  # the request, its `messages`, and one message


class MessageReader:
    """Translates the messages of one request. Those of the thread's previous request come from a cache."""

    def __init__(self, transcripts: "PrefixCache[_Transcript]", memory: ReplyMemory, max_depth: int) -> None:
        self.conversation_digest = b""  # the digest of the messages, once `items` has read them
        self._transcripts = transcripts
        self._memory = memory
        self._max_depth = max_depth

    def items(self, messages: ItemList, decisions: Decisions) -> ItemList:
        """The Responses items for these messages. Whatever is dropped or recalled is recorded in `decisions`."""
        owner = self._memory.owner
        cached_count, transcript = self._transcripts.pop_longest_prefix(owner, messages.digests)
        if transcript is None or not self._memory.would_recall_again(transcript.recalled):
            cached_count = 0
            transcript = _Transcript(self._memory, self._max_depth)
        transcript.extend(messages, cached_count)
        size = max(messages.held_bytes, transcript.items.held_bytes) + _EMPTY_TRANSCRIPT_BYTES
        self._transcripts.put(owner, messages.digests, transcript, size)
        decisions.merge(transcript.decisions)
        self.conversation_digest = transcript.conversation_digest
        return transcript.items


class _Transcript:
    """The translation of a thread's messages so far, with the state that is needed to translate the next ones.

    Each `_read_*` method pops the fields that it understands. Whatever is left over is recorded as dropped.
    """

    def __init__(self, memory: ReplyMemory, max_depth: int) -> None:
        self.items = ItemList()
        self.decisions = Decisions()
        self.conversation_digest = b""  # the digest of the messages so far
        self.recalled: RecalledLayouts = {}
        self._memory = memory
        self._max_depth = max_depth
        self._custom_call_ids: set[bytes] = set()  # the result of a custom tool's call has a type of its own
        self._unanswered_legacy_call_id: str | None = None

    def extend(self, messages: list[Raw], start: int) -> None:
        """Translate the messages from the index `start` on, and append their items."""
        items: list[Item] = []
        for position, raw in enumerate(messages[start:], start):
            message = members_or_empty(raw) or {"content": raw}
            role = string_or_none(message.pop("role", NULL)) or "user"
            if role == "assistant":
                items += self._read_assistant_message(message, position)
            else:
                item = self._read_input_message(role, message)
                items.append(item)
                self.conversation_digest = extend_conversation_digest(self.conversation_digest, [item])
            self._drop_leftovers(message, "messages")
        self.items = self.items.extended(Raw(msgspec.json.encode(item)) for item in items)

    def _read_input_message(self, role: str, message: _Fields) -> Item:
        if role in ("tool", "function"):
            return self._read_tool_result(message, is_legacy=role == "function")
        return {"type": "message", "role": role, "content": self._read_content(message, "input_text")}

    def _read_assistant_message(self, message: _Fields, position: int) -> list[Item]:
        """One Chat message holds a whole reply, which in Responses is several items: reasoning, text and calls."""
        # This runs for each new message, so its common steps are written out here instead of being calls.
        calls = [self._read_tool_call(members_or_empty(call)) for call in _as_list(message.pop("tool_calls", NULL))]
        if legacy_call := members_or_empty(message.pop("function_call", NULL)):
            calls.append(self._read_legacy_call(legacy_call, position))

        message_items: list[Item] = []
        content = self._read_content(message, "output_text")
        if content not in (_EMPTY_STRING, []):
            message_items.append({"type": "message", "role": "assistant", "content": content})
        refusal = message.pop("refusal", NULL)
        if refusal not in _EMPTY_VALUES:
            refusal_part = {"type": "refusal", "refusal": refusal}
            message_items.append({"type": "message", "role": "assistant", "content": [refusal_part]})

        reasoning = _pop_reasoning(message)
        layout, detail_texts = read_details(_as_list(message.pop("reasoning_details", NULL)), self.decisions)
        if calls and not layout:
            reply = _build_seen_reply(self.conversation_digest, content, reasoning, calls)
            layout = self._memory.recall(reply, self.recalled, self.decisions)
        items = message_items + calls
        self.conversation_digest = extend_conversation_digest(self.conversation_digest, items)
        if layout:
            return rebuild_items(layout, message_items, calls)

        reasoning_texts = detail_texts if reasoning is None else [reasoning]
        if reasoning_texts:
            summary = [{"type": "summary_text", "text": text} for text in reasoning_texts]
            return [{"type": "reasoning", "summary": summary}, *items]
        return items or [{"type": "message", "role": "assistant", "content": ""}]

    def _read_tool_call(self, call: _Fields) -> Item:
        call_id = call.pop("id", NULL)
        call.pop("type", None)
        if custom := members_or_empty(call.pop("custom", NULL)):
            self._custom_call_ids.add(bytes(call_id))
            item = self._read_call_body(custom, call_id, "custom_tool_call", "input")
        else:
            self._custom_call_ids.discard(bytes(call_id))  # some hosts use an id again
            item = self._read_call_body(
                members_or_empty(call.pop("function", NULL)), call_id, "function_call", "arguments"
            )
        self._drop_leftovers(call, "messages.tool_calls")
        return item

    def _read_legacy_call(self, function: _Fields, position: int) -> Item:
        """The legacy `function_call` form has no ids, so the call gets one from its message's position."""
        self._unanswered_legacy_call_id = f"call_function_{position}"
        return self._read_call_body(function, self._unanswered_legacy_call_id, "function_call", "arguments")

    def _read_call_body(self, body: _Fields, call_id: Raw | str, item_type: str, arguments_field: str) -> Item:
        """The item for the object that holds a call's name and arguments."""
        item = {
            "type": item_type,
            "call_id": call_id,
            "name": body.pop("name", NULL),
            arguments_field: body.pop(arguments_field, _EMPTY_STRING),
        }
        self._drop_leftovers(body, "messages.tool_calls")
        return item

    def _read_tool_result(self, message: _Fields, *, is_legacy: bool) -> Item:
        call_id = message.pop("tool_call_id", NULL)
        name = message.pop("name", NULL)
        item_type = "custom_tool_call_output" if bytes(call_id) in self._custom_call_ids else "function_call_output"
        item: Item = {"type": item_type, "call_id": call_id, "output": self._read_content(message, "input_text")}
        if is_legacy and self._unanswered_legacy_call_id:
            item["call_id"] = self._unanswered_legacy_call_id
            self._unanswered_legacy_call_id = None
        elif call_id == NULL:
            item["name"] = name  # without an id, only the tool's name can label the result
        return item

    def _read_content(self, message: _Fields, text_type: str) -> Any:
        """A message's content: an undecoded string, or a list of parts in which text has the type `text_type`."""
        content = message.pop("content", NULL)
        if memoryview(content)[0] in b"[{":
            return [self._read_part(part, text_type) for part in _as_list(content)]
        return _EMPTY_STRING if content == NULL else content

    def _read_part(self, raw: Raw, text_type: str) -> Any:
        """One content part in its Responses form. A part of an unknown type is returned unchanged."""
        part = members_or_empty(raw)
        match string_or_none(part.pop("type", NULL)):
            case "text":
                converted = {"type": text_type, "text": part.pop("text", _EMPTY_STRING)}
            case "image_url" | "video_url" as url_field:
                url_or_object = part.pop(url_field, NULL)
                source = members_or_empty(url_or_object) or {"url": url_or_object}
                converted = {"type": f"input_{url_field.removesuffix('_url')}", url_field: source.pop("url", NULL)}
                converted |= _pop_non_null(source, "detail")
                part |= source
            case "file":
                part |= members_or_empty(part.pop("file", NULL))
                converted = {"type": "input_file"}
                converted |= _pop_non_null(part, "file_data", "file_id", "file_url", "filename")
            case _:
                return raw
        self._drop_leftovers(part, "messages.content")
        return converted

    def _drop_leftovers(self, leftovers: _Fields, subject: str) -> None:
        """Record the fields that have not been translated as dropped, unless they say nothing."""
        for name, value in leftovers.items():
            # The pipeline checks the depth of what it is given, and it never sees these fields.
            check_depth(value, self._max_depth - _LEVELS_ABOVE_A_FIELD, "messages")
            if value not in _EMPTY_VALUES and name not in _DERIVED_FIELDS:
                self.decisions.dropped(f"{subject}.{name}", "not every provider supports this field")


def _pop_reasoning(message: _Fields) -> Raw | None:
    """Remove both fields in which clients send reasoning text, and return the first that has any."""
    reasoning_content = message.pop("reasoning_content", NULL)
    reasoning = message.pop("reasoning", NULL)
    if reasoning_content not in _EMPTY_VALUES:
        return reasoning_content
    return None if reasoning in _EMPTY_VALUES else reasoning


def _build_seen_reply(conversation: bytes, content: Any, reasoning: Raw | None, calls: list[Item]) -> SeenReply:
    """Decode the values of an assistant message by which the memory recognises a reply."""
    if isinstance(content, list):
        text = "".join([_decode_text(part.get("text")) for part in content if isinstance(part, dict)])
    else:
        text = _decode_text(content)
    seen_calls = []
    for call in calls:
        arguments = call["arguments"] if "arguments" in call else call["input"]
        seen_calls.append((_decode_text(call["call_id"]), _decode_text(call["name"]), _decode_text(arguments)))
    return SeenReply(conversation, text, _decode_text(reasoning), seen_calls)


def _decode_text(value: Any) -> str:
    """The text of an undecoded JSON string. Anything else, such as a call id that we made up, counts as empty."""
    if not isinstance(value, Raw):
        return ""
    return string_or_none(value) or ""


def _as_list(value: Raw) -> list[Raw]:
    """The elements of an array. Null has none, and any other value is its own only element."""
    if value == NULL:
        return []
    return decode_elements(value) if memoryview(value)[0] in b"[" else [value]


def _pop_non_null(fields: _Fields, *names: str) -> _Fields:
    """Remove the fields with these names, and return those that are not null."""
    popped = {}
    for name in names:
        value = fields.pop(name, NULL)
        if value != NULL:
            popped[name] = value
    return popped
