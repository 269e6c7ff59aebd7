"""The queries about one request as a whole."""

from godex_py.trace.query.reader import Row, TraceReader
from godex_py.trace.query.repeated_calls import Repeat, repeated_calls
from godex_py.trace.viewer.query import Query

_PLACE = """
    SELECT (SELECT count(*) FROM requests WHERE thread = :thread) AS turns,
        (SELECT count(*) FROM requests WHERE thread = :thread AND (started_at, rowid) <= (:started_at, :position))
            AS number,
        (SELECT id FROM requests WHERE thread IS :thread AND (started_at, rowid) < (:started_at, :position)
            ORDER BY started_at DESC, rowid DESC LIMIT 1) AS previous,
        (SELECT id FROM requests WHERE thread IS :thread AND (started_at, rowid) > (:started_at, :position)
            ORDER BY started_at, rowid LIMIT 1) AS next"""
_BODIES = (
    "SELECT DISTINCT side, attempt FROM body_frames WHERE request_id = ? AND frame NOT NULL ORDER BY attempt, side"
)


def turn(reader: TraceReader, query: Query) -> Row:
    """All but the bodies and events, which can be large."""
    request = reader.outcome(query.id)
    (place,) = reader.rows(_PLACE, request)
    return request | place | {"bodies": reader.rows(_BODIES, (request["id"],))}


def body(reader: TraceReader, query: Query) -> str | None:
    return reader.body(query.id, query.side, query.attempt)


def repeats(reader: TraceReader, query: Query) -> list[Repeat]:
    return repeated_calls(reader.whole_request(query.id))
