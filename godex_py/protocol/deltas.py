"""What every backend yields, whatever its wire format. A failure is a raised `Fault`."""

from typing import Any, Literal

from msgspec import Struct

SignedPart = Literal["thought", "redacted", "text", "call"]


class TextDelta(Struct, gc=False):
    text: str


class ReasoningDelta(Struct, gc=False):
    text: str


class DeltaBatch(Struct, gc=False):
    """The same as one `kind` for each piece. A burst of tokens is cheaper so."""

    kind: type[TextDelta | ReasoningDelta]
    pieces: list[str]


class ToolCallDelta(Struct, gc=False):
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

    on: SignedPart
    value: str
    text_length: int = 0  # how much of the text before it is signed


class PartStart(Struct, gc=False):
    """The text or thought that follows is a new part of the provider's item with this id."""

    item_id: str


class NativeItem(Struct):
    """A finished Responses item, to be passed on untouched."""

    item: dict[str, Any]


Delta = TextDelta | ReasoningDelta | DeltaBatch | ToolCallDelta | Signature | PartStart | NativeItem | Usage | Stop
