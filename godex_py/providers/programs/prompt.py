"""Spells a plan as a job for a program, which takes one prompt and not a conversation."""

from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import Any, Literal

from msgspec import Raw, Struct

from godex_py.bridge.messages import AssistantMessage, Message, SystemMessage, TextBlock, UserMessage
from godex_py.bridge.planning.plan import Plan
from godex_py.providers.codecs.base import completed, encode, with_instructions
from godex_py.providers.registry.descriptor import Model
from godex_py.providers.registry.target import Target

_HEADING = "Below is a conversation. Write only the assistant's next reply, without a label."


class Image(Struct):
    url: str


class Said(Struct):
    role: Literal["system", "user", "assistant"]
    content: Sequence[str | Image]


class Job(Struct):
    """The upstream body. It goes no further than to the transport."""

    model: str
    messages: list[Said]
    system: str = ""
    effort: str | None = None
    max_output_tokens: int | None = None


def encode_messages(model: Model, messages: Sequence[Message]) -> Raw:
    spelled = []
    for message in messages:
        match message:
            case SystemMessage():
                return Raw(encode(message.text))
            case UserMessage():
                spelled.append(Said("user", [p if isinstance(p, str) else Image(p.url) for p in message.pieces]))
            case AssistantMessage():
                texts = [
                    block.text for block in message.blocks if isinstance(block, TextBlock) and block.kind == "text"
                ]
                spelled.append(Said("assistant", texts))
    return Raw(encode(spelled)[1:-1])


def body(target: Target, plan: Plan) -> dict[str, Any]:
    fields = {
        "model": target.model_id,
        "system": plan.system,
        "messages": with_instructions(target, plan),
        "max_output_tokens": plan.output_limit,
    }
    return completed(fields, target.model, plan)


def flattened(messages: Sequence[Said]) -> Iterator[str | Image]:
    """One text with role labels, broken only by images. What the user alone has said needs no labels."""
    if all(said.role == "user" for said in messages):
        pieces = [piece for said in messages for piece in said.content]
    else:
        pieces = [_HEADING, *(piece for said in messages for piece in (f"[{said.role.title()}]", *said.content))]
    for is_text, run in groupby(pieces, lambda piece: isinstance(piece, str)):
        if is_text:
            yield "\n\n".join(map(str, run))
        else:
            yield from run
