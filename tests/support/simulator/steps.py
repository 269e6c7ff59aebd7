"""What a test can tell the simulator to answer."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field


@dataclass(frozen=True)
class Call:
    """A tool call. Arguments given as a string are sent as they are, even if broken."""

    name: str
    arguments: dict | str
    id: str | None = None
    namespace: str | None = None  # only the Responses API has them


@dataclass(frozen=True)
class Thought:
    """A piece of reasoning. A redacted one is sent as ciphertext alone."""

    text: str = ""
    redacted: bool = False


@dataclass(frozen=True)
class Reply:
    """A model's answer, sent in the vendor's dialect. Its reasoning is left out if the request turned thinking off.

    Outside Chat Completions, `blocks` can give another order than reasoning, text, calls. A dict among them is a
    block, part or item in the API's own form, and `finish` is the API's own word.
    """

    text: str = ""
    reasoning: str = ""
    calls: Sequence[Call] = ()
    finish: str | None = None
    usage: bool = True
    blocks: Sequence[Thought | str | Call | dict] = ()

    def in_order(self):
        usual = [Thought(self.reasoning) if self.reasoning else None, self.text, *self.calls]
        return list(self.blocks) or [block for block in usual if block]


@dataclass(frozen=True)
class Failure:
    status: int
    body: dict | str
    headers: dict[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Wire:
    """HTTP 200 with these bytes, one write each. A number is a pause in seconds; `abort` leaves the body unended."""

    chunks: Sequence[bytes | float]
    content_type: str = "text/event-stream"
    abort: bool = False


@dataclass(frozen=True)
class Edited:
    """A reply whose frames pass through `edit`, to cut or corrupt a stream that carries real signatures."""

    reply: Reply
    edit: Callable[[list[bytes]], Sequence[bytes | float]]
    abort: bool = False
