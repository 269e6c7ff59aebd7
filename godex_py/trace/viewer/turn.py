"""The viewer's queries about one request as a whole."""

from godex_py.trace.query.reader import Row, TraceReader
from godex_py.trace.query.repeated_calls import RepeatedCall, repeated_calls
from godex_py.trace.viewer.parameters import QueryParameters

_POSITION_IN_THREAD = """
    SELECT (SELECT count(*) FROM requests WHERE thread = :thread) AS turns,
        (SELECT count(*) FROM requests WHERE thread = :thread AND (started_at, rowid) <= (:started_at, :position))
            AS number,
        (SELECT id FROM requests WHERE thread IS :thread AND (started_at, rowid) < (:started_at, :position)
            ORDER BY started_at DESC, rowid DESC LIMIT 1) AS previous,
        (SELECT id FROM requests WHERE thread IS :thread AND (started_at, rowid) > (:started_at, :position)
            ORDER BY started_at, rowid LIMIT 1) AS next"""
_STORED_BODIES = (
    "SELECT DISTINCT side, attempt FROM body_frames WHERE request_id = ? AND frame NOT NULL ORDER BY attempt, side"
)


def get_turn(reader: TraceReader, parameters: QueryParameters) -> Row:
    """A request's outcome, its position in its thread, and which bodies it has. Payloads are left out, being large."""
    request = reader.outcome(parameters.id)
    (position,) = reader.rows(_POSITION_IN_THREAD, request)
    return request | position | {"bodies": reader.rows(_STORED_BODIES, (request["id"],))}


def get_body(reader: TraceReader, parameters: QueryParameters) -> str | None:
    """The whole text of one body."""
    return reader.body(parameters.id, parameters.side, parameters.attempt)


def list_repeated_calls(reader: TraceReader, parameters: QueryParameters) -> list[RepeatedCall]:
    """The tool calls in a request's history that were repeated with the same result."""
    return repeated_calls(reader.whole_request(parameters.id))
