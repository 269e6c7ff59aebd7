"""Remembers a reply's `reasoning_details` for clients that do not send them back.

Most clients rebuild a message from its content and calls alone, and a tool loop needs its signatures. Call ids cannot
tell replies apart, as some hosts number their calls from zero each time. So a reply is known by the whole conversation
before it too.
"""

from typing import Any

import msgspec

from godex_py.protocol.bounded import BoundedCache
from godex_py.protocol.prefixes import digest
from godex_py.server.chat.details import Item, Step, decode_layout
from godex_py.server.chat.tools import text_of

Recalls = dict[bytes, bytes]  # what the memory answered for each reply that it was asked about

_NOTHING = b"[]"
_ENTRY_BYTES = 300


class ReplyMemory:
    """One API key's view of the remembered layouts."""

    def __init__(self, layouts: BoundedCache[bytes, bytes], owner: str) -> None:
        self.owner = owner
        self._layouts = layouts

    def remember(self, conversation: bytes, call_ids: list[str | None], layout: list[Step]) -> None:
        """Note a reply with calls, even if its layout is empty: it must not be taken for a later one."""
        key = _key(conversation, call_ids)
        # Of two replies that look the same, nobody can tell which one a client goes on from.
        is_ambiguous = self._layouts.get(self.owner, key) is not None
        data = _NOTHING if is_ambiguous else msgspec.json.encode(layout)
        self._layouts.put(self.owner, key, data, len(data) + _ENTRY_BYTES)

    def recall(self, conversation: bytes, call_ids: list[Any], recalls: Recalls) -> list[Step]:
        """The layout of that reply, or an empty one. The answer is added to `recalls`."""
        key = _key(conversation, [text_of(each) if isinstance(each, msgspec.Raw) else each for each in call_ids])
        recalls[key] = self._data(key)
        return decode_layout(recalls[key])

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


def _key(conversation: bytes, call_ids: list[str | None]) -> bytes:
    return digest(conversation + msgspec.json.encode(call_ids))
