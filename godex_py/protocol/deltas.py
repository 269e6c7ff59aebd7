"""What every backend yields, whatever its wire format. A failure is a raised `Fault`."""

from typing import Any, Literal

from msgspec import Struct

Signed = Literal["thought", "redacted", "text", "call"]


class Text(Struct, gc=False):
    text: str


class Thought(Struct, gc=False):
    text: str


class Run(Struct, gc=False):
    """The same as one `kind` for each piece. A burst of tokens is cheaper so."""

    kind: type[Text | Thought]
    pieces: list[str]


class CallPiece(Struct, gc=False):
    index: int | None
    call_id: str = ""
    name: str = ""
    arguments: str = ""


class Usage(Struct, frozen=True):
    """Token counts as reported; None where the provider gave none. Input and output hold their parts."""

    input_tokens: int | None = None
    cached_tokens: int | None = None
    output_tokens: int | None = None
    reasoning_tokens: int | None = None
    cache_write_tokens: int | None = None


StopReason = Literal["finished", "max_output_tokens", "content_filter"]


class Stop(Struct, frozen=True):
    reason: StopReason
    for_calls: bool = False  # the provider says that it stopped for tool calls


class Signature(Struct, gc=False):
    """Signs what came just before it. That of a `redacted` thought is all that there is of it."""

    on: Signed
    value: str
    text_length: int = 0  # how much of the text before it is signed


class Opening(Struct, gc=False):
    """The text or thought that follows is a new part of the provider's item with this id."""

    item_id: str


class Opaque(Struct):
    """A finished Responses item, to be passed on untouched."""

    item: dict[str, Any]


Delta = Text | Thought | Run | CallPiece | Signature | Opening | Opaque | Usage | Stop
