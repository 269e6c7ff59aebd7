"""Repaired history, as codecs receive it: every provider takes these in the order given."""

from collections.abc import Callable, Sequence
from typing import Literal

from msgspec import Raw, Struct


class Media(Struct, gc=False):
    kind: Literal["image", "video"]
    url: str
    detail: str | None = None


Piece = str | Media


class System(Struct, gc=False):
    text: str


class User(Struct, gc=False):
    pieces: list[Piece]  # always holds some text


class FlatCall(Struct, gc=False):
    id: str
    name: str
    arguments: str
    signature: str | None = None
    item: Raw | None = None  # the call as a Responses item, where that passes untouched


class Words(Struct, gc=False):
    """A stretch of a model's turn other than a call."""

    kind: Literal["text", "thought", "redacted"]
    text: str
    signature: str | None = None


class Assistant(Struct, gc=False):
    """In the order in which the model said it. Unless it is signed, that is thought, text, calls."""

    blocks: list[Words | FlatCall]


class ToolResult(Struct, gc=False):
    call: FlatCall
    text: str
    media: list[Media] = []
    is_error: bool = False


class Verbatim(Struct, gc=False):
    """A Responses item that passes untouched. Only a model with `native` features gets one."""

    item: Raw


Message = System | User | Assistant | ToolResult | Verbatim

# A codec's spelling of some messages: JSON values joined by commas, ready to be put into an array.
Speller = Callable[[Sequence[Message]], Raw]
