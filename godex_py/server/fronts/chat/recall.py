"""Remembers a reply's layout (see `details`) for clients that do not send its `reasoning_details` back.

Most clients rebuild a message from its content and calls alone, and a tool loop needs its signatures. Call ids cannot
tell replies apart, as some hosts number their calls from zero each time. So a reply is recognised by all that the
client has of it, and by the whole conversation before it.
"""

import msgspec
from msgspec import Struct

from godex_py.protocol.decisions import Decisions
from godex_py.protocol.json_text import JSON_ERRORS
from godex_py.server.fronts.chat.details import Item, LayoutStep, decode_layout
from godex_py.util.cache import ENTRY_BYTES, BoundedCache
from godex_py.util.digests import digest

# The look-ups that a translation has relied on: for the key of each reply, the encoded layout that the memory had.
RecalledLayouts = dict[bytes, bytes]

_EMPTY_LAYOUT = b"[]"
_AMBIGUOUS = b"ambiguous"  # takes the place of a layout when replies with different layouts have the same key
_SUBJECT = "messages.reasoning_details"


class SeenReply(Struct):
    """What a client has of a reply with tool calls, even if it keeps no `reasoning_details`."""

    conversation_digest: bytes  # the digest of the messages before the reply
    text: str
    reasoning: str
    calls: list[tuple[str, str, str]]  # the id, name and arguments of each

    def key(self) -> bytes:
        """The reply's digest. It ignores what clients tend to change: space around a text, and JSON's formatting."""
        calls = [(call_id, name, _canonical_json(arguments)) for call_id, name, arguments in self.calls]
        encoded = msgspec.json.encode([self.text.strip(), self.reasoning.strip(), calls])
        return digest(self.conversation_digest + encoded)


class ReplyMemory:
    """The remembered layouts of one owner's replies. It is a view of a cache that the whole gateway shares."""

    def __init__(self, layouts: BoundedCache[bytes, bytes], owner: str) -> None:
        self.owner = owner
        self._layouts = layouts

    def remember(self, reply: SeenReply, layout: list[LayoutStep]) -> None:
        """Store a reply's layout. An empty one is stored too, or the reply could be mistaken for a later one."""
        encoded = msgspec.json.encode(layout)
        without_reasoning = msgspec.structs.replace(reply, reasoning="")  # as many clients send it back
        for key in {reply.key(), without_reasoning.key()}:
            # Of two replies that look the same, nobody can tell which one a client goes on from.
            earlier = self._layouts.get(self.owner, key)
            value = encoded if earlier in (None, encoded) else _AMBIGUOUS
            self._layouts.put(self.owner, key, value, len(value) + ENTRY_BYTES)

    def recall(self, reply: SeenReply, recalled: RecalledLayouts, decisions: Decisions) -> list[LayoutStep]:
        """The reply's layout, which is empty if it is unknown or ambiguous. The look-up is noted in `recalled`."""
        key = reply.key()
        encoded = recalled[key] = self._look_up(key)
        if encoded == _AMBIGUOUS:
            decisions.dropped(
                _SUBJECT,
                "the client did not send reasoning_details back, and several remembered replies match that turn",
            )
            return []
        if encoded != _EMPTY_LAYOUT:
            decisions.repaired(
                _SUBJECT,
                "the client did not send reasoning_details back with a turn's calls, so they were restored from memory",
            )
        return decode_layout(encoded)

    def would_recall_again(self, recalled: RecalledLayouts) -> bool:
        """Whether these look-ups still give the same layouts, so that a translation built on them can be reused."""
        return all(self._look_up(key) == encoded for key, encoded in recalled.items())

    def _look_up(self, key: bytes) -> bytes:
        return self._layouts.get(self.owner, key) or _EMPTY_LAYOUT


def extend_conversation_digest(conversation: bytes, items: list[Item]) -> bytes:
    """The digest of a conversation once these items have been added to it."""
    return digest(conversation + msgspec.json.encode(list(map(_with_plain_text, items))))


def _with_plain_text(item: Item) -> Item:
    """The item with a single text part as a plain string. Clients switch between the two to move a cache mark."""
    for field in ("content", "output"):
        match item.get(field):
            case [{"text": text}]:
                return item | {field: text}
    return item


def _canonical_json(arguments: str) -> str:
    """The arguments with sorted keys and no white space, or unchanged if they are not JSON."""
    try:
        return msgspec.json.encode(msgspec.json.decode(arguments), order="sorted").decode()
    except JSON_ERRORS:
        return arguments
