"""The queries about what was said: a request's history, its reply, and one line of either for the lists."""

from collections import defaultdict
from typing import Any

from godex_py.trace.query.reader import Row, TraceReader, parse_json
from godex_py.trace.viewer.entries import Entry, Part, entry, tool_name, tools_entry
from godex_py.trace.viewer.query import Query

_LATEST, _PAGE = 12, 50
_OPENING_TURNS = 3  # a thread can begin with a warm-up that holds no question


def history(reader: TraceReader, query: Query) -> Row | Entry | None:
    """Instructions and tools, and the items before `end`. Entries are numbered through both."""
    request = reader.whole_request(query.id)
    opening, items = _opening(request), _items(request)
    tools = {str(i.get("call_id")): tool_name(i) for i in items if isinstance(i, dict) and "output" not in i}
    if query.index is not None:
        if query.index < len(opening):
            return opening[query.index]
        position = query.index - len(opening)
        return entry(items[position], tools) if position < len(items) else None
    end = len(items) if query.end is None else min(query.end, len(items))
    start = max(end - (_LATEST if query.end is None else _PAGE), 0)
    return {
        "opening": [each.cut() for each in opening],
        "start": start,
        "entries": [entry(item, tools).cut() for item in items[start:end]],
    }


def reply(reader: TraceReader, query: Query) -> list[Entry] | Entry | None:
    response = reader.response(query.id)
    entries = [entry(item, {}) for item in (response or {}).get("output") or _output_so_far(reader, query.id)]
    if query.index is None:
        return [each.cut_in_the_middle() for each in entries]
    return entries[query.index] if query.index < len(entries) else None


def titles(reader: TraceReader, query: Query) -> dict[str, str]:
    """By the id of any of its requests, the first thing that the user said in a thread."""
    first = (
        "SELECT id FROM requests WHERE thread = (SELECT thread FROM requests WHERE id = ?) ORDER BY started_at LIMIT ?"
    )

    def title(request_id: str) -> str:
        requests = (reader.whole_request(row["id"]) for row in reader.rows(first, (request_id, _OPENING_TURNS)))
        entries = (entry(item, {}) for request in requests for item in _items(request))
        return next((each.gist for each in entries if each.kind == "user"), "")

    return {request_id: title(request_id) for request_id in query.ids}


def gists(reader: TraceReader, query: Query) -> dict[str, Row]:
    """By request, the last thing that the model said or did."""
    found = {}
    for request_id in query.ids:
        if output := (reader.response(request_id) or {}).get("output"):
            last = entry(output[-1], {})
            found[request_id] = {"tool": last.label if last.kind == "call" else None, "text": last.gist}
    return found


def _opening(request: Any) -> list[Entry]:
    if request is None:
        return []
    if not isinstance(request, dict):
        return [Entry("other", "A body that is no JSON object", [Part("text", str(request))])]
    instructions, tools = request.get("instructions"), request.get("tools")
    opening = [entry({"role": "instructions", "content": instructions}, {})] if instructions else []
    return [*opening, tools_entry(tools)] if tools and isinstance(tools, list) else opening


def _items(request: Any) -> list[Any]:
    match request:
        case {"input": list(items)} | {"messages": list(items)}:
            return items
        case {"input": text} if text:
            return [{"role": "user", "content": text}]
    return []


def _output_so_far(reader: TraceReader, request_id: str) -> list[Row]:
    """Of a reply that is still running, or was broken off."""
    items: dict[int, Row] = {}
    deltas: dict[int, list[str]] = defaultdict(list)
    sent = "SELECT payload FROM events WHERE request_id = ? AND side = 'converted' ORDER BY seq"
    for row in reader.rows(sent, (request_id,)):
        match parse_json(row["payload"]):
            case {"output_index": int(index), "item": dict(item)}:
                items[index] = item
                deltas.pop(index, None)  # a finished item holds them all
            case {"output_index": int(index), "delta": str(delta)}:
                deltas[index].append(delta)
    texts = {index: dict.fromkeys(("content", "arguments"), "".join(pieces)) for index, pieces in deltas.items()}
    return [item | texts.get(index, {}) for index, item in items.items()]
