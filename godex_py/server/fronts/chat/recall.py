"""Remembers a reply's `reasoning_details` for clients that do not send them back.

Most clients rebuild a message from its content and calls alone, and a tool loop needs its signatures. Call ids cannot
tell replies apart, as some hosts number their calls from zero each time. So a reply is known by all that the client
has of it, and by the whole conversation before it.
"""

import msgspec
from msgspec import Struct

from godex_py.protocol.decisions import Decisions
from godex_py.protocol.json_text import JSON_ERRORS
from godex_py.server.fronts.chat.details import Item, Step, decode_layout
from godex_py.util.cache import BoundedCache
from godex_py.util.digests import digest

Recalls = dict[bytes, bytes]  # what the memory answered for each reply that it was asked about

_NOTHING, _AMBIGUOUS = b"[]", b"ambiguous"
_ENTRY_BYTES = 300
_SUBJECT = "messages.reasoning_details"


class SeenReply(Struct):
    """A reply with calls as its client has it, after the conversation with this digest."""

    conversation: bytes
    text: str
    reasoning: str
    calls: list[tuple[str, str, str]]  # the id, name and arguments of each

    def key(self) -> bytes:
        """It ignores what clients change in passing: space around a text, and the layout of JSON."""
        calls = [(call_id, name, _canonical(arguments)) for call_id, name, arguments in self.calls]
        said = msgspec.json.encode([self.text.strip(), self.reasoning.strip(), calls])
        return digest(self.conversation + said)


class ReplyMemory:
    """One API key's view of the remembered layouts."""

    def __init__(self, layouts: BoundedCache[bytes, bytes], owner: str) -> None:
        self.owner = owner
        self._layouts = layouts

    def remember(self, reply: SeenReply, layout: list[Step]) -> None:
        """Note a reply, even if its layout is empty: it must not be taken for a later one."""
        data = msgspec.json.encode(layout)
        without_reasoning = msgspec.structs.replace(reply, reasoning="")  # as many clients send it back
        for key in {reply.key(), without_reasoning.key()}:
            # Of two replies that look the same, nobody can tell which one a client goes on from.
            kept = data if self._layouts.get(self.owner, key) in (None, data) else _AMBIGUOUS
            self._layouts.put(self.owner, key, kept, len(kept) + _ENTRY_BYTES)

    def recall(self, reply: SeenReply, recalls: Recalls, decisions: Decisions) -> list[Step]:
        """The layout of that reply, or an empty one. The answer is added to `recalls`."""
        key = reply.key()
        data = recalls[key] = self._data(key)
        if data == _AMBIGUOUS:
            decisions.dropped(_SUBJECT, "they did not come back, and several replies look like that turn")
            return []
        if data != _NOTHING:
            decisions.repaired(_SUBJECT, "they did not come back with a turn's calls, so they are recalled")
        return decode_layout(data)

    def still_holds(self, recalls: Recalls) -> bool:
        """Whether a cached transcript that was built on these answers is still right."""
        return all(self._data(key) == data for key, data in recalls.items())

    def _data(self, key: bytes) -> bytes:
        return self._layouts.get(self.owner, key) or _NOTHING


def conversation_with(conversation: bytes, items: list[Item]) -> bytes:
    """The digest of a conversation once these items have been added to it."""
    return digest(conversation + msgspec.json.encode([*map(_words, items)]))


def _words(item: Item) -> Item:
    """The item with one text part as plain text. Clients switch between the two when they move a cache mark."""
    for field in ("content", "output"):
        match item.get(field):
            case [{"text": text}]:
                return item | {field: text}
    return item


def _canonical(arguments: str) -> str:
    try:
        return msgspec.json.encode(msgspec.json.decode(arguments), order="sorted").decode()
    except JSON_ERRORS:
        return arguments
