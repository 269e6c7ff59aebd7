"""`godex trace list` and `godex trace tail`: print traced requests, one on each line."""

import json
import sys
import time
from argparse import Namespace
from collections.abc import Iterator

from msgspec.structs import replace

from godex_py.cli.terminal import cut_to_width, format_row, print_json, print_table, printable, truncate
from godex_py.cli.trace.common import build_filter, open_trace, trace_path
from godex_py.cli.trace.formatting import format_dollars, format_duration, format_local_time, format_number
from godex_py.trace.query.reader import RequestFilter, Row, TraceError, TraceReader, open_reader

_HEADING = ("STARTED", "REQUEST", "STATUS", "MODEL", "THREAD", "IN", "CACHED", "OUT", "COST", "TIME", "ERROR")
_TAIL_WIDTHS = (19, 28, 10, 26, 13, 7, 7, 6, 7, 7, 0)  # fixed, since `tail` cannot measure rows that are yet to come
_MAX_MODEL_WIDTH = 40
_MAX_THREAD_WIDTH = 13
_MAX_ERROR_WIDTH = 100

_POLL_SECONDS = 0.3
_NO_LIMIT = -1  # as in SQLite's LIMIT
_NEWEST_REQUEST_QUERY = "SELECT rowid AS position, id FROM requests ORDER BY rowid DESC LIMIT 1"
_SAME_REQUEST_QUERY = "SELECT 1 FROM requests WHERE rowid = :position AND id = :id"
# The requests in progress, among those after a position and those in a JSON list of ids.
_RUNNING_REQUESTS_QUERY = """
    SELECT id FROM requests WHERE status = 'in_progress' AND rowid > ? UNION
    SELECT id FROM requests WHERE status = 'in_progress' AND id IN (SELECT value FROM json_each(?))"""


def list_requests(arguments: Namespace) -> None:
    """Print the newest requests that match the filter options."""
    with open_trace() as reader:
        requests = reader.requests(build_filter(arguments, reader), arguments.limit)
    if arguments.json:
        print_json(requests)
    elif requests:
        print_table([_HEADING, *map(_request_cells, requests)])
    else:
        print("No request matches.")


def tail_requests(arguments: Namespace) -> None:
    """Follow the trace until interrupted, printing each matching request once, when it has ended."""
    if not arguments.json:
        print(format_row(_HEADING, _TAIL_WIDTHS), flush=True)
    for request in _follow_trace(arguments):
        if arguments.json:
            line = json.dumps(request, ensure_ascii=False)
        else:
            line = format_row(_request_cells(request), _TAIL_WIDTHS)
        print(printable(line), flush=True)


def _follow_trace(arguments: Namespace) -> Iterator[Row]:
    """Poll the trace forever, and yield the matching requests as they end."""
    watcher = None
    limit = arguments.limit
    last_error = ""
    while True:
        try:
            with open_reader(trace_path()) as reader:
                if watcher is None:  # built only once, so that `--thread last` keeps meaning the same thread
                    watcher = _RequestWatcher(build_filter(arguments, reader))
                requests = watcher.poll(reader, limit)
        except TraceError as error:  # the file or the thread may not exist yet
            if str(error) != last_error:
                last_error = str(error)
                print(printable(f"{last_error} Waiting."), file=sys.stderr)
        else:
            yield from requests
        limit = _NO_LIMIT  # --limit applies only to the requests from before the command began
        time.sleep(_POLL_SECONDS)


class _RequestWatcher:
    """Finds the requests that have ended since the previous poll of the trace.

    A request gets its row, and so its position (the rowid), when it starts. Requests end in any order, so the watcher
    remembers both the newest row that it has seen and the requests that were still running.
    """

    def __init__(self, request_filter: RequestFilter) -> None:
        self._filter = request_filter
        self._newest_request: Row | None = None
        self._running_ids: set[str] = set()

    def poll(self, reader: TraceReader, limit: int) -> list[Row]:
        """Return the matching requests that have ended since the last call, oldest first."""
        last_position = self._last_position(reader)
        running_rows = reader.rows(_RUNNING_REQUESTS_QUERY, (last_position, json.dumps(list(self._running_ids))))
        running_ids = {row["id"] for row in running_rows}

        requests = reader.requests(replace(self._filter, after_position=last_position), limit)
        if just_ended_ids := self._running_ids - running_ids:
            requests += reader.requests(replace(self._filter, ids=list(just_ended_ids)))

        newest_rows = reader.rows(_NEWEST_REQUEST_QUERY)
        self._newest_request = newest_rows[0] if newest_rows else None
        self._running_ids = running_ids

        ended_by_position = {request["position"]: request for request in requests if request["id"] not in running_ids}
        return [ended_by_position[position] for position in sorted(ended_by_position)]

    def _last_position(self, reader: TraceReader) -> int:
        """Return the position of the newest row seen, or 0 if that row was pruned, since SQLite then reuses rowids."""
        if self._newest_request and reader.rows(_SAME_REQUEST_QUERY, self._newest_request):
            return int(self._newest_request["position"])
        return 0


def _request_cells(request: Row) -> tuple[str, ...]:
    """Return a request's table cells, in the order of `_HEADING`."""
    model = f"{request['provider']}/{request['upstream_model']}" if request["provider"] else request["model"]
    error = f"{request['error_stage']}: {truncate(request['error'], _MAX_ERROR_WIDTH)}" if request["error"] else ""
    return (
        format_local_time(request["started_at"]),
        request["id"],
        request["status"],
        truncate(model, _MAX_MODEL_WIDTH),
        cut_to_width(request["thread"] or "", _MAX_THREAD_WIDTH),  # without "...", so that --thread accepts it
        format_number(request["input_tokens"]),
        format_number(request["cached_tokens"]),
        format_number(request["output_tokens"]),
        format_dollars(request["cost_usd"]),
        format_duration(request["total_ms"]),
        error,
    )
