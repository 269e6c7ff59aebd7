"""The queries about a request's events: raw ones beside those that were made from them."""

from itertools import zip_longest

from godex_py.trace.query.reader import Row, TraceReader
from godex_py.trace.query.timeline import Read, gist, in_reads
from godex_py.trace.viewer.query import Query

_PAGE = 200
_BINS = 160


def events(reader: TraceReader, query: Query) -> Row:
    every = reader.events(query.id)
    reads = in_reads(every)
    if query.no_deltas:
        reads = [_without_deltas(read) for read in reads]
    pairs = [pair for read in reads for pair in zip_longest(*read)]
    span = every[-1]["at_ms"] if every else 0
    lanes = {"raw": [0] * _BINS, "converted": [0] * _BINS}
    for each in every:
        lanes[each["side"]][int(each["at_ms"] / (span or 1) * (_BINS - 1))] += 1
    rows = [[each and _brief(each) for each in pair] for pair in pairs[query.skip : query.skip + _PAGE]]
    return {"rows": rows, "count": len(pairs), "size": _PAGE, "span_ms": span, "lanes": lanes}


def event(reader: TraceReader, query: Query) -> str | None:
    one = "SELECT payload FROM events WHERE request_id = ? AND side = ? AND attempt IS ? AND seq = ?"
    return next((row["payload"] for row in reader.rows(one, (query.id, query.side, query.attempt, query.index))), None)


def _without_deltas(read: Read) -> Read:
    raw, converted = read
    kept = [each for each in converted if not each["type"].endswith(".delta")]
    return (raw, kept) if kept or not converted else ([], [])


def _brief(each: Row) -> Row:
    return {key: each[key] for key in ("attempt", "seq", "side", "type", "at_ms")} | {"gist": gist(each["payload"])}
