"""The viewer's queries about a request's events: the raw ones beside the converted ones that were made from them."""

from itertools import zip_longest

from godex_py.trace.query.reader import Row, TraceReader
from godex_py.trace.query.timeline import UpstreamRead, group_by_read, summarize_event
from godex_py.trace.viewer.parameters import QueryParameters

_ROWS_PER_PAGE = 200
_HISTOGRAM_BINS = 160


def list_events(reader: TraceReader, parameters: QueryParameters) -> Row:
    """A page of the timeline, and a histogram of all of it. A row is a raw and a converted event; one may be None."""
    events = reader.events(parameters.id)
    reads = group_by_read(events)
    if parameters.no_deltas:
        reads = [_without_deltas(read) for read in reads]
    pairs = [pair for read in reads for pair in zip_longest(read.raw, read.converted)]
    page = pairs[parameters.skip : parameters.skip + _ROWS_PER_PAGE]
    span_ms = events[-1]["at_ms"] if events else 0
    return {
        "rows": [[_event_summary(raw), _event_summary(converted)] for raw, converted in page],
        "count": len(pairs),
        "size": _ROWS_PER_PAGE,
        "span_ms": span_ms,
        "lanes": _histograms(events, span_ms),
    }


def get_event(reader: TraceReader, parameters: QueryParameters) -> str | None:
    """The whole payload of one event."""
    query = "SELECT payload FROM events WHERE request_id = ? AND side = ? AND attempt IS ? AND seq = ?"
    rows = reader.rows(query, (parameters.id, parameters.side, parameters.attempt, parameters.index))
    return rows[0]["payload"] if rows else None


def _histograms(events: list[Row], span_ms: float) -> dict[str, list[int]]:
    """For each side, the number of events in each of the equal parts of the time span."""
    counts = {"raw": [0] * _HISTOGRAM_BINS, "converted": [0] * _HISTOGRAM_BINS}
    for event in events:
        fraction = event["at_ms"] / (span_ms or 1)
        counts[event["side"]][int(fraction * (_HISTOGRAM_BINS - 1))] += 1
    return counts


def _without_deltas(read: UpstreamRead) -> UpstreamRead:
    """Remove the converted delta events, and the raw events too if they led to nothing else."""
    others = [event for event in read.converted if not event["type"].endswith(".delta")]
    if read.converted and not others:
        return UpstreamRead([], [])
    return UpstreamRead(read.raw, others)


def _event_summary(event: Row | None) -> Row | None:
    if event is None:
        return None
    columns = {name: event[name] for name in ("attempt", "seq", "side", "type", "at_ms")}
    return columns | {"gist": summarize_event(event["payload"])}
