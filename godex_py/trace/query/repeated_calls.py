"""Finds tool calls that a model keeps making although the result stays the same."""

import json
import re
from collections import Counter
from typing import Any

from msgspec import Struct

from godex_py.trace.query.reader import call_input, parse_json

# Codex stamps every command's result with these, so no two are ever the same.
_STAMPS = re.compile(r"(?:Chunk ID|Wall time|duration_seconds)\W{1,4}[\w.]+")
_MOST = 5


class Repeat(Struct):
    tool: str
    arguments: str
    count: int


def repeated_calls(request: Any) -> list[Repeat]:
    items = request.get("input") if isinstance(request, dict) else None
    calls: dict[str, tuple[str, str]] = {}
    counts: Counter[tuple[str, str, str]] = Counter()
    for item in items if isinstance(items, list) else ():
        match item:
            case {"type": str(kind), "call_id": str(call_id)} if kind.endswith("_call"):
                calls[call_id] = str(item.get("name") or kind), _plain(call_input(item))
            case {"call_id": str(call_id), "output": output} if call_id in calls:
                counts[*calls.pop(call_id), _STAMPS.sub("", _plain(output))] += 1
    return [Repeat(tool, arguments, count) for (tool, arguments, _), count in counts.most_common(_MOST) if count > 1]


def _plain(value: Any) -> str:
    return json.dumps(parse_json(value) if isinstance(value, str) else value, ensure_ascii=False, sort_keys=True)
