"""Repaired history, as codecs receive it: every provider takes these in the order given."""

from collections.abc import Callable, Sequence
from typing import Literal

from msgspec import Raw, Struct


class Media(Struct, gc=False):
    kind: Literal["image", "video"]
    url: str
    detail: str | None = None


TextOrMedia = str | Media


class SystemMessage(Struct, gc=False):
    text: str


class UserMessage(Struct, gc=False):
    pieces: list[TextOrMedia]  # always holds some text


class ToolCall(Struct, gc=False):
    id: str
    name: str
    arguments: str
    signature: str | None = None
    item: Raw | None = None  # the call as a Responses item, where that passes untouched


class TextBlock(Struct, gc=False):
    """A stretch of a model's turn other than a call."""

    kind: Literal["text", "thought", "redacted"]
    text: str
    signature: str | None = None


class AssistantMessage(Struct, gc=False):
    """In the order in which the model said it. Unless it is signed, that is thought, text, calls."""

    blocks: list[TextBlock | ToolCall]


class ToolResult(Struct, gc=False):
    call: ToolCall
    text: str
    media: list[Media] = []
    is_error: bool = False


class Verbatim(Struct, gc=False):
    """A Responses item that passes untouched. Only a model with `native` features gets one."""

    item: Raw


Message = SystemMessage | UserMessage | AssistantMessage | ToolResult | Verbatim

# A codec's spelling of some messages: JSON values joined by commas, ready to be put into an array.
MessageEncoder = Callable[[Sequence[Message]], Raw]
