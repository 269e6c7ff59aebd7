"""The envelope: state that the gateway hands to the client, so that it comes back with the thread's later requests.

Codex keeps no state on the server, but it does send back each item's `encrypted_content` unchanged. So what the
gateway will need again, such as a provider's signatures or a compaction summary, travels in that field:

    godex-py:1:{"summary":"The user asked for ..."}

Codex stores these for good, so a field may be added but never renamed or reused. Nothing is encrypted: it
is the client's own conversation, and plain text lets the trace mask keys in it.
"""

import msgspec
from msgspec import Struct

from godex_py.protocol.deltas import SignedPart
from godex_py.util.digests import digest

_MARKER = "godex-py"  # starts an envelope of any version
_PREFIX = "godex-py:1:"  # starts one of the version that this module reads and writes


class StoredSearch(Struct):
    """A web search that the gateway ran for the model, from which the tool call and its result can be rebuilt."""

    call_id: str
    arguments: str
    result: str
    ends_turn: bool  # it was the last call in its assistant turn, and the model was then called again


class StoredSignature(Struct, omit_defaults=True):
    """A provider's signature, with the position in the reply of the part that it signs.

    The provider wants the parts back in their original order, which the items alone do not show.
    """

    on: SignedPart
    value: str
    digest: str = ""  # for signed reasoning: its `text_digest`, since the text must come back unchanged
    text_before: int = 0  # how many characters of the reply's text came before the signed part
    text_length: int = 0  # for signed text: how many characters are signed
    calls_before: int = 0  # how many tool calls came before the signature, counting a signed call itself
    call_id: str = ""  # for a signed call: its id


class Envelope(Struct, omit_defaults=True):
    """The content of an envelope: a compaction summary, a web search, or signatures with their source."""

    summary: str | None = None  # stands for the history that a compaction replaced
    search: StoredSearch | None = None
    # The model that issued the signatures, which is the only one that gets them back.
    origin: str | None = None
    # The start of the id of the response that was signed. Two responses can follow each other with no item between.
    response: str = ""
    # The number of the reply within that response, since a refused reply and its correction share one response.
    reply: int = 0
    signatures: list[StoredSignature] = msgspec.field(default=[], name="seals")

    def encode(self) -> str:
        """The value for an item's `encrypted_content`."""
        return _PREFIX + msgspec.json.encode(self).decode()


_EMPTY = Envelope()


def is_envelope(content: str) -> bool:
    """Whether an `encrypted_content` is an envelope, of any version, rather than a provider's ciphertext."""
    return content.startswith(_MARKER)


def text_digest(text: str) -> str:
    """A short digest of signed reasoning, which shows whether the client has edited it."""
    return digest(text.encode()).hex()[:12]


def decode_envelope(content: str | None) -> Envelope:
    """Read an `encrypted_content`. Anything but a valid envelope of this version gives an empty envelope."""
    if not (content and content.startswith(_PREFIX)):
        return _EMPTY
    try:
        return msgspec.json.decode(content.removeprefix(_PREFIX), type=Envelope)
    except (msgspec.DecodeError, RecursionError):
        return _EMPTY
