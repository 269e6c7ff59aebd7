"""The viewer's queries about what was said: a request's history, its reply, and one line of either for the lists."""

from collections import defaultdict
from typing import Any

from godex_py.trace.query.reader import Row, TraceReader, parse_json_or_text
from godex_py.trace.viewer.entries import Entry, Part, item_entry, tool_name, tools_entry
from godex_py.trace.viewer.parameters import QueryParameters

_FIRST_PAGE_ITEMS = 12  # the latest items, which are shown at once
_EARLIER_PAGE_ITEMS = 50
_TITLE_TURNS = 3  # searched for a title, as a thread can begin with a warm-up that holds no question


def get_history(reader: TraceReader, parameters: QueryParameters) -> Row | Entry | None:
    """A request's preamble (its instructions and tools), and the page of its items that stops before `end`.

    With `index`, it returns that one entry whole. Entries are numbered through the preamble and then the items.
    """
    request = reader.whole_request(parameters.id)
    preamble = _preamble_entries(request)
    items = _input_items(request)
    tool_names = _tool_names_by_call_id(items)
    if parameters.index is not None:
        if parameters.index < len(preamble):
            return preamble[parameters.index]
        position = parameters.index - len(preamble)
        return item_entry(items[position], tool_names) if position < len(items) else None

    if parameters.end is None:
        end, page_size = len(items), _FIRST_PAGE_ITEMS
    else:
        end, page_size = min(parameters.end, len(items)), _EARLIER_PAGE_ITEMS
    start = max(end - page_size, 0)
    return {
        "opening": [entry.truncate() for entry in preamble],
        "start": start,
        "entries": [item_entry(item, tool_names).truncate() for item in items[start:end]],
    }


def get_reply(reader: TraceReader, parameters: QueryParameters) -> list[Entry] | Entry | None:
    """The entries of a request's reply, as far as it has come. With `index`, it returns that one entry whole."""
    items = _final_output(reader, parameters.id) or _output_so_far(reader, parameters.id)
    entries = [item_entry(item, {}) for item in items]
    if parameters.index is None:
        return [entry.truncate_in_the_middle() for entry in entries]
    return entries[parameters.index] if parameters.index < len(entries) else None


def get_titles(reader: TraceReader, parameters: QueryParameters) -> dict[str, str]:
    """For each of the request ids, the title of its thread, which is the first thing that the user said there."""
    return {request_id: _thread_title(reader, request_id) for request_id in parameters.ids}


def get_gists(reader: TraceReader, parameters: QueryParameters) -> dict[str, Row]:
    """For each of the request ids that has a reply, one line on the last thing that the model said or did."""
    gists = {}
    for request_id in parameters.ids:
        if output := _final_output(reader, request_id):
            last = item_entry(output[-1], {})
            gists[request_id] = {"tool": last.label if last.kind == "call" else None, "text": last.gist}
    return gists


def _thread_title(reader: TraceReader, request_id: str) -> str:
    first_turns = (
        "SELECT id FROM requests WHERE thread = (SELECT thread FROM requests WHERE id = ?) ORDER BY started_at LIMIT ?"
    )
    for row in reader.rows(first_turns, (request_id, _TITLE_TURNS)):
        for item in _input_items(reader.whole_request(row["id"])):
            entry = item_entry(item, {})
            if entry.kind == "user":
                return entry.gist
    return ""


def _preamble_entries(request: Any) -> list[Entry]:
    if request is None:
        return []
    if not isinstance(request, dict):
        return [Entry("other", "A body that is no JSON object", [Part("text", str(request))])]
    entries = []
    if instructions := request.get("instructions"):
        entries.append(item_entry({"role": "instructions", "content": instructions}, {}))
    tools = request.get("tools")
    if tools and isinstance(tools, list):
        entries.append(tools_entry(tools))
    return entries


def _input_items(request: Any) -> list[Any]:
    match request:
        case {"input": list(items)} | {"messages": list(items)}:
            return items
        case {"input": text} if text:
            return [{"role": "user", "content": text}]
    return []


def _tool_names_by_call_id(items: list[Any]) -> dict[str, str]:
    calls = (item for item in items if isinstance(item, dict) and "output" not in item)
    return {str(call.get("call_id")): tool_name(call) for call in calls}


def _final_output(reader: TraceReader, request_id: str) -> list[Row]:
    """The output items in the terminal event. Empty if there is no such event."""
    response = reader.response(request_id) or {}
    return response.get("output") or []


def _output_so_far(reader: TraceReader, request_id: str) -> list[Row]:
    """Rebuild the output items from the events, for a reply that is still running or was interrupted."""
    items: dict[int, Row] = {}
    deltas: dict[int, list[str]] = defaultdict(list)
    query = "SELECT payload FROM events WHERE request_id = ? AND side = 'converted' ORDER BY seq"
    for row in reader.rows(query, (request_id,)):
        match parse_json_or_text(row["payload"]):
            case {"output_index": int(index), "item": dict(item)}:
                items[index] = item
                deltas.pop(index, None)  # a finished item holds them all
            case {"output_index": int(index), "delta": str(delta)}:
                deltas[index].append(delta)
    for index, pieces in deltas.items():
        if index in items:
            text = "".join(pieces)
            items[index] |= {"content": text, "arguments": text}  # its entry reads whichever suits its type
    return list(items.values())
