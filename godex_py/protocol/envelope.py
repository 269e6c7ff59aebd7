"""What must come back from a client that keeps no state with us. It travels in `encrypted_content`.

Codex stores these for good, so a field may be added but never renamed or reused. Nothing is encrypted: it
is the client's own conversation, and plain text lets the trace mask keys in it.
"""

import msgspec
from msgspec import Struct

from godex_py.protocol.deltas import SignedPart
from godex_py.util.digests import digest

_PREFIX = "godex-py:1:"


class StoredSearch(Struct):
    call_id: str
    arguments: str
    result: str
    ends_turn: bool  # the model was called again after this one


class StoredSignature(Struct, omit_defaults=True):
    """A vendor's signature, and where in the model's turn it belongs."""

    on: SignedPart
    value: str
    digest: str = ""  # of a thought's text, which must come back unchanged
    text_before: int = 0  # characters of the reply's text
    text_length: int = 0  # of a signed text
    calls_before: int = 0
    call_id: str = ""  # of a signed call


class Envelope(Struct, omit_defaults=True):
    summary: str | None = None
    search: StoredSearch | None = None
    origin: str | None = None  # the model that issued the seals, the only one that gets them back
    response: str = ""  # the start of its id; two can follow one another with nothing between
    reply: int = 0  # a refused reply and its correction share one turn
    signatures: list[StoredSignature] = msgspec.field(default=[], name="seals")

    def encode(self) -> str:
        return _PREFIX + msgspec.json.encode(self).decode()


_EMPTY = Envelope()


def is_envelope(content: str) -> bool:
    return content.startswith(_PREFIX.partition(":")[0])


def text_digest(text: str) -> str:
    return digest(text.encode()).hex()[:12]


def decode_envelope(content: str | None) -> Envelope:
    """An empty envelope if the content is someone else's."""
    if not (content and content.startswith(_PREFIX)):
        return _EMPTY
    try:
        return msgspec.json.decode(content.removeprefix(_PREFIX), type=Envelope)
    except (msgspec.DecodeError, RecursionError):
        return _EMPTY
