"""The viewer's queries for the pages that list things: threads, requests, the turns of a thread, and usage."""

from godex_py.trace.prompt_cache.report import CacheBreak, cache_report
from godex_py.trace.query.reader import RequestFilter, Row, TraceReader
from godex_py.trace.query.stats import totals, totals_by, trace_beginning
from godex_py.trace.viewer.parameters import QueryParameters

_ROWS_PER_PAGE = 50  # one more is fetched, to learn whether another page follows
_TURNS_PER_PAGE = 100


def list_threads(reader: TraceReader, parameters: QueryParameters) -> Row:
    """A page of threads with their totals, newest first. The requests without a thread count as one thread."""
    query = "SELECT thread FROM requests GROUP BY thread ORDER BY max(started_at) DESC, thread LIMIT ? OFFSET ?"
    threads = [row["thread"] for row in reader.rows(query, (_ROWS_PER_PAGE + 1, parameters.skip))]
    summaries = [_thread_summary(reader, thread) for thread in threads[:_ROWS_PER_PAGE]]
    return {"rows": summaries, "size": _ROWS_PER_PAGE, "more": len(threads) > _ROWS_PER_PAGE}


def list_requests(reader: TraceReader, parameters: QueryParameters) -> Row:
    """A page of the requests that match the parameters, newest first."""
    selection = RequestFilter(
        failed=parameters.failed, model=parameters.model, text=parameters.text, threadless=parameters.threadless
    )
    rows = reader.requests(selection, _ROWS_PER_PAGE + 1, parameters.skip)
    return {"rows": rows[:_ROWS_PER_PAGE], "size": _ROWS_PER_PAGE, "more": len(rows) > _ROWS_PER_PAGE}


def list_turns(reader: TraceReader, parameters: QueryParameters) -> Row:
    """A thread's totals, and the page of its turns up to number `end`, newest first."""
    summary = _thread_summary(reader, reader.find_thread(parameters.id))
    turn_count = summary["requests"]
    end = min(parameters.end or turn_count, turn_count)
    rows = reader.requests(RequestFilter(thread=summary["thread"]), _TURNS_PER_PAGE, skip=turn_count - end)
    numbered_rows = [row | {"number": end - index} for index, row in enumerate(rows)]
    return summary | {"rows": numbered_rows, "size": _TURNS_PER_PAGE}


def list_cache_breaks(reader: TraceReader, parameters: QueryParameters) -> list[CacheBreak]:
    """The cache breaks of the thread `id`, among the requests `ids`."""
    return cache_report(reader, parameters.id, among=parameters.ids).breaks


def get_usage(reader: TraceReader, parameters: QueryParameters) -> list[Row] | Row:
    """The totals since a time: by day, by model, or all together.

    Each of the three is a pass over the trace, so the page asks for them in parallel.
    """
    if parameters.by == "day":
        return _totals_by_day(reader, parameters.since)
    selection = RequestFilter(since=parameters.since)
    if parameters.by:
        return totals_by(reader, parameters.by, selection)
    return totals(reader, selection) | {"trace_begins_at": trace_beginning(reader, parameters.since)}


def _totals_by_day(reader: TraceReader, since: str | None) -> list[Row]:
    """Reading one stretch of the index for each day is twice as quick as `totals_by`, whose grouping has to sort."""
    query = "SELECT DISTINCT substr(started_at, 1, 10) AS day FROM requests WHERE started_at >= ? ORDER BY 1 DESC"
    days = reader.rows(query, (since or "",))
    return [row | totals(reader, RequestFilter(since=row["day"], before=f"{row['day']}T24")) for row in days]


def _thread_summary(reader: TraceReader, thread: str | None) -> Row:
    """The totals and the last request of a thread, or with None of the requests without a thread."""
    selection = RequestFilter(thread=thread, threadless=thread is None)
    (last,) = reader.requests(selection, 1)
    return totals(reader, selection) | {"thread": thread, "last": last}
