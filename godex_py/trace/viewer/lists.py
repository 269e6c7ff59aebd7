"""The queries behind the pages that list things: threads, requests, the turns of a thread, and usage."""

from godex_py.trace.prompt_cache.report import Break, cache_report
from godex_py.trace.query.reader import Filter, Row, TraceReader
from godex_py.trace.query.stats import totals, totals_by, trace_beginning
from godex_py.trace.viewer.query import Query

_PAGE = 50
_TURNS = 100


def threads(reader: TraceReader, query: Query) -> Row:
    """Newest first. The requests without a thread count as one."""
    newest = "SELECT thread FROM requests GROUP BY thread ORDER BY max(started_at) DESC, thread LIMIT ? OFFSET ?"
    names = [row["thread"] for row in reader.rows(newest, (_PAGE + 1, query.skip))]
    return {"rows": [_summary(reader, name) for name in names[:_PAGE]], "size": _PAGE, "more": len(names) > _PAGE}


def requests(reader: TraceReader, query: Query) -> Row:
    wanted = Filter(failed=query.failed, model=query.model, text=query.text, threadless=query.threadless)
    rows = reader.requests(wanted, _PAGE + 1, query.skip)
    return {"rows": rows[:_PAGE], "size": _PAGE, "more": len(rows) > _PAGE}


def thread(reader: TraceReader, query: Query) -> Row:
    """The turns up to number `end`, newest first."""
    summary = _summary(reader, reader.thread(query.id))
    end = min(query.end or summary["requests"], summary["requests"])
    rows = reader.requests(Filter(thread=summary["thread"]), _TURNS, skip=summary["requests"] - end)
    return summary | {"rows": [row | {"number": end - index} for index, row in enumerate(rows)], "size": _TURNS}


def breaks(reader: TraceReader, query: Query) -> list[Break]:
    return cache_report(reader, query.id, among=query.ids).breaks


def usage(reader: TraceReader, query: Query) -> list[Row] | Row:
    """Each grouping is a pass over the trace, so the page asks for them side by side."""
    wanted = Filter(since=query.since)
    if query.by == "day":  # a stretch of the index for each is twice as quick as grouping, which sorts
        days = "SELECT DISTINCT substr(started_at, 1, 10) AS day FROM requests WHERE started_at >= ? ORDER BY 1 DESC"
        rows = reader.rows(days, (query.since or "",))
        return [row | totals(reader, Filter(since=row["day"], before=f"{row['day']}T24")) for row in rows]
    if query.by:
        return totals_by(reader, query.by, wanted)
    return totals(reader, wanted) | {"trace_begins_at": trace_beginning(reader, query.since)}


def _summary(reader: TraceReader, name: str | None) -> Row:
    wanted = Filter(thread=name, threadless=name is None)
    (last,) = reader.requests(wanted, 1)
    return totals(reader, wanted) | {"thread": name, "last": last}
