"""Finds tool calls that a model keeps making although the result stays the same."""

from collections import Counter
from typing import Any

from msgspec import Struct

from godex_py.bridge.stalls.comparison import comparable_arguments, comparable_result
from godex_py.trace.query.reader import call_input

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
                unanswered[call_id] = str(item.get("name") or item_type), comparable_arguments(call_input(item))
            case {"call_id": str(call_id), "output": output} if call_id in unanswered:
                tool, arguments = unanswered.pop(call_id)
                counts[tool, arguments, comparable_result(output)] += 1
    most_common = counts.most_common(_MAX_REPORTED)
    return [RepeatedCall(tool, arguments, count) for (tool, arguments, _), count in most_common if count > 1]
