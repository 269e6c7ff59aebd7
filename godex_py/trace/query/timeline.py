"""Arranges a request's events for people to compare: the raw events beside the converted ones made from them."""

import json
from itertools import groupby
from typing import NamedTuple

from godex_py.trace.query.reader import Row, parse_json_or_text

_SUMMARY_CHARACTERS = 200


class UpstreamRead(NamedTuple):
    """The raw events that arrived together from the provider, and the converted events that followed them."""

    raw: list[Row]
    converted: list[Row]


def group_by_read(events: list[Row]) -> list[UpstreamRead]:
    """Group a timeline of events by read. The first group has the converted events from before any read."""
    reads = [UpstreamRead([], [])]
    for (side, _), group in groupby(events, key=lambda event: (event["side"], event["at_ms"])):
        if side == "raw":
            reads.append(UpstreamRead(list(group), []))
        else:
            reads[-1].converted.extend(group)
    return reads


def summarize_event(payload: str | None) -> str | None:
    """A short summary of an event in any of the APIs: what is new in it, without the fields that all repeat."""
    match parse_json_or_text(payload):
        case {"choices": [{"delta": dict(delta), **choice}, *_], **chunk}:
            ending = {"finish_reason": choice.get("finish_reason"), "usage": chunk.get("usage")}
            summary = {key: value for key, value in (delta | ending).items() if value}
        case (
            {"delta": summary}
            | {"candidates": summary}
            | {"usage": summary}
            | {"item": {"name": summary} | {"type": summary}}
            | {"response": {"error": {"message": summary}} | {"status": summary}}
            | {"text": summary}
            | {"arguments": summary}
            | {"part": {"type": summary}}
        ):
            pass  # the first alternative that matches has bound `summary`
        case _:
            return payload and payload[:_SUMMARY_CHARACTERS]
    return json.dumps(summary, ensure_ascii=False)[:_SUMMARY_CHARACTERS]
