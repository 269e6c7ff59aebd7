"""A request's events as people compare them: each read from the provider beside the events made from it."""

import json
from itertools import groupby

from godex_py.trace.query.reader import Row, parse_json

Read = tuple[list[Row], list[Row]]  # raw, converted

_GIST = 200  # characters


def in_reads(events: list[Row]) -> list[Read]:
    """A read is the raw events that arrived together. The converted ones that follow were made from it."""
    reads: list[Read] = [([], [])]
    for (side, _), run in groupby(events, key=lambda each: (each["side"], each["at_ms"])):
        if side == "raw":
            reads.append(([*run], []))
        else:
            reads[-1][1].extend(run)
    return reads


def gist(payload: str | None) -> str | None:
    """What is new in an event, less the envelope that each repeats."""
    match parse_json(payload):
        case {"choices": [{"delta": dict(delta), **rest}, *_], **chunk}:
            ending = {"finish_reason": rest.get("finish_reason"), "usage": chunk.get("usage")}
            news = {key: value for key, value in (delta | ending).items() if value}
        case (
            {"delta": news}
            | {"candidates": news}
            | {"usage": news}
            | {"item": {"name": news} | {"type": news}}
            | {"response": {"error": {"message": news}} | {"status": news}}
            | {"text": news}
            | {"arguments": news}
            | {"part": {"type": news}}
        ):
            pass
        case _:
            return payload and payload[:_GIST]
    return json.dumps(news, ensure_ascii=False)[:_GIST]
