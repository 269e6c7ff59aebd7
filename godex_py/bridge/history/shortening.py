"""Cuts a history down to a size, for the summary of one that no longer fits the model."""

from itertools import takewhile
from typing import Any

import msgspec
from msgspec import Raw

from godex_py.protocol.items import item_header

_GAP = {"role": "user", "content": "[Some of the conversation is left out here, as it no longer fits.]"}
_OPENING_MESSAGES = 3  # Codex sends AGENTS.md and its environment before the user's task
_decode = msgspec.json.Decoder(float_hook=float).decode
_encode = msgspec.json.encode


def text_size(items: list[Raw]) -> int:
    return sum(len(_encode(_clipped(_decode(item), 2**62))) for item in items)


def shorten_history(items: list[Raw], budget: int) -> list[Raw]:
    """About `budget` bytes of the items, without media. What people said counts most, then what is recent."""
    values = [_clipped(_decode(item), max(budget // 24, 500)) for item in items]
    encoded = [_encode(value) for value in values]
    newest_first = range(len(items) - 1, -1, -1)
    said = [index for index in newest_first if _is_from_people(values[index])]
    summaries = [index for index in said if values[index].get("type") == "compaction"]
    # The last item may be the very request for a summary. The latest summary and the first words hold the task.
    kept = {len(items) - 1, *summaries[:1], *said[-_OPENING_MESSAGES:]}
    room = budget - sum(len(encoded[index]) for index in kept)
    for candidates, reserve in ((said, budget // 2), (newest_first, 0)):
        for index in candidates:
            if index not in kept:
                if room - len(encoded[index]) < reserve:
                    break
                room -= len(encoded[index])
                kept.add(index)
    result = []
    for index, item in enumerate(encoded):
        if index in kept:
            result.append(Raw(item))
        elif index + 1 in kept:
            result.append(Raw(_encode(_GAP)))
    return result


def kept_beside_summary(items: list[Raw], budget: int) -> list[Raw]:
    """The opening instructions, and as many of the user's latest messages as fit."""
    roles = [item_header(item).role for item in items]
    opening = len([*takewhile(lambda role: role in ("system", "developer"), roles)])
    said = []
    for item, role in zip(reversed(items), reversed(roles), strict=True):
        if role == "user":
            if (budget := budget - text_size([item])) < 0:
                break
            said.append(item)
    return items[:opening] + said[::-1]


def _is_from_people(value: Any) -> bool:
    return isinstance(value, dict) and (
        value.get("role") == "user" or value.get("type") in ("compaction", "agent_message")
    )


def _clipped(value: Any, longest: int) -> Any:
    match value:
        case {"type": "compaction"}:  # an earlier summary is all that is left of its part
            return value
        case {"type": "input_image" | "input_video" | "input_file" as kind}:
            return {"type": "input_text", "text": f"[{kind.removeprefix('input_')} left out]"}
        case dict():
            return {key: _clipped(inner, longest) for key, inner in value.items()}
        case list():
            return [_clipped(inner, longest) for inner in value]
        case str() if len(value) > longest:
            return f"{value[: longest // 2]}\n[... left out ...]\n{value[-longest // 2 :]}"
    return value
