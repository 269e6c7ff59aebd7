"""Finds tool calls that a model keeps making although the result stays the same."""

import json
import re
from collections import Counter
from typing import Any

from msgspec import Struct

from godex_py.trace.query.reader import call_input, parse_json_or_text

# Codex adds these to the result of every command, so that no two results would ever be equal.
_VARYING_METADATA = re.compile(r"(?:Chunk ID|Wall time|duration_seconds)\W{1,4}[\w.]+")
_MAX_REPORTED = 5


class RepeatedCall(Struct):
    """A tool call that was made `count` times, with the same arguments and the same result."""

    tool: str
    arguments: str
    count: int


def repeated_calls(request: Any) -> list[RepeatedCall]:
    """The most often repeated calls in a request's history, the most frequent first."""
    items = request.get("input") if isinstance(request, dict) else None
    if not isinstance(items, list):
        return []
    unanswered: dict[str, tuple[str, str]] = {}  # the tool and the arguments, by call id
    counts: Counter[tuple[str, str, str]] = Counter()
    for item in items:
        match item:
            case {"type": str(item_type), "call_id": str(call_id)} if item_type.endswith("_call"):
                unanswered[call_id] = str(item.get("name") or item_type), _canonical_json(call_input(item))
            case {"call_id": str(call_id), "output": output} if call_id in unanswered:
                tool, arguments = unanswered.pop(call_id)
                result = _VARYING_METADATA.sub("", _canonical_json(output))
                counts[tool, arguments, result] += 1
    most_common = counts.most_common(_MAX_REPORTED)
    return [RepeatedCall(tool, arguments, count) for (tool, arguments, _), count in most_common if count > 1]


def _canonical_json(value: Any) -> str:
    """JSON text in which spacing and the order of keys make no difference. A string that holds JSON is parsed first."""
    if isinstance(value, str):
        value = parse_json_or_text(value)
    return json.dumps(value, ensure_ascii=False, sort_keys=True)
