"""Reads the trace. Nothing here can write, so it is safe beside a running gateway."""

import json
import re
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from datetime import datetime, timedelta
from pathlib import Path
from typing import Any

from msgspec import Struct
from msgspec.structs import asdict

from godex_py.protocol.json_text import to_json
from godex_py.trace.schema import MIGRATIONS, format_timestamp
from godex_py.trace.write.losses import loss_decision
from godex_py.util.sqlite import DATABASE_ERRORS

Row = dict[str, Any]  # by column name

_NEWEST_FIRST = "ORDER BY started_at DESC, rowid DESC"
_LAST_CHARACTER = "\U0010ffff"  # appended to a prefix, it sorts after every id with that prefix
_REQUESTS_WITH_ERROR = """
    SELECT requests.*, rowid AS position,
        (SELECT stage FROM errors WHERE request_id = id) AS error_stage,
        (SELECT code FROM errors WHERE request_id = id) AS error_code,
        (SELECT message FROM errors WHERE request_id = id) AS error
    FROM requests"""
# Replies and errors are searched one request at a time, so that a search stops once it has enough. The pieces of
# bodies are shared, and so searched all at once: a piece is in every body whose chain has the link that added it.
_CONTAINS_TEXT = """(
    EXISTS (SELECT 1 FROM errors WHERE request_id = id AND message LIKE :plain ESCAPE '^')
    OR EXISTS (
        SELECT 1 FROM event_batches
        WHERE request_id = id AND side = 'converted' AND CAST(events AS TEXT) LIKE :in_json ESCAPE '^')
    OR EXISTS (
        WITH RECURSIVE holding(digest) AS (
            SELECT links.digest FROM links, json_each(links.pieces) AS each
            WHERE each.value IN (SELECT digest FROM pieces WHERE text LIKE :in_json ESCAPE '^')
            UNION SELECT links.digest FROM holding JOIN links ON links.parent = holding.digest
        )
        SELECT 1 FROM body_frames WHERE request_id = id
        AND (frame LIKE :in_json ESCAPE '^' OR link1 IN holding OR link2 IN holding OR link3 IN holding)))"""
MATCHES_MODEL = ":model IN (model, upstream_model, provider, provider || '/' || upstream_model)"
# This also matches a model that spent tokens on the request before it fell back to another.
_USED_MODEL = f"""(
    {MATCHES_MODEL}
    OR id IN (
        SELECT request_id FROM attempts WHERE coalesce(input_tokens, output_tokens) NOT NULL
        AND :model IN (upstream_model, provider, provider || '/' || upstream_model)))"""


class TraceError(Exception):
    """The trace cannot be read or changed as asked. The message is for the user, and says why."""


def missing_trace_error(path: Path) -> TraceError:
    return TraceError(f"There is no trace at {path} yet. It appears when a gateway starts; check GODEX_HOME.")


class RequestFilter(Struct, kw_only=True):
    """The conditions that select requests from the trace. A request must meet all that are set."""

    failed: bool = False
    model: str | None = None  # the model as the client named it or as it went upstream, or its provider
    thread: str | None = None
    since: str | None = None  # this and `before` are times in the format of `started_at`
    before: str | None = None
    text: str | None = None  # to be found in a body, the reply or an error
    threadless: bool = False  # only the requests that belong to no thread
    after_position: int | None = None  # a rowid of `requests`
    ids: list[str] = []

    def to_sql(self) -> tuple[str, dict[str, Any]]:
        """The condition for a WHERE clause on `requests`, and its named parameters."""
        conditions = {
            "status = 'failed'": self.failed,
            _USED_MODEL: self.model,
            "thread = :thread": self.thread,
            "thread IS NULL": self.threadless,
            "started_at >= :since": self.since,
            "started_at < :before": self.before,
            "rowid > :after_position": self.after_position,
            "id IN (SELECT value FROM json_each(:ids))": self.ids,
            _CONTAINS_TEXT: self.text,
        }
        active_conditions = [condition for condition, value in conditions.items() if value]
        text = self.text or ""
        parameters = asdict(self) | {
            "ids": to_json(self.ids),
            "plain": _like_pattern(text),
            "in_json": _like_pattern(to_json(text)[1:-1]),  # as it is escaped within a JSON string
        }
        return " AND ".join(active_conditions) or "true", parameters


def _like_pattern(text: str) -> str:
    """A pattern for `LIKE ... ESCAPE '^'` that matches whatever contains the text."""
    return "%" + re.sub(r"[%_^]", r"^\g<0>", text) + "%"


@contextmanager
def open_reader(path: Path) -> Iterator["TraceReader"]:
    """Open the trace in one read transaction, which sees no later writes of a gateway.

    That pins the write-ahead log, so wait for nothing inside the block.
    """
    if not path.exists():
        raise missing_trace_error(path)
    try:
        with closing(sqlite3.connect(f"{path.absolute().as_uri()}?mode=ro", uri=True)) as db:
            db.execute("BEGIN")
            (version,) = db.execute("PRAGMA user_version").fetchone()
            if not 1 <= version <= len(MIGRATIONS):
                fix = "Upgrade godex-py" if version > len(MIGRATIONS) else "Start the gateway once to upgrade it"
                raise TraceError(f"{path} has format {version}, not {len(MIGRATIONS)}. {fix}.")
            yield TraceReader(db)
    except DATABASE_ERRORS as error:
        raise TraceError(f"{path} cannot be read: {error}.") from None


class TraceReader:
    """The queries on one read-only view of the trace, which the commands and the viewer share."""

    def __init__(self, db: sqlite3.Connection) -> None:
        self._db = db
        db.row_factory = sqlite3.Row

    def rows(self, query: str, parameters: Any = ()) -> list[Row]:
        """Run any query."""
        return [dict(row) for row in self._db.execute(query, parameters)]

    def requests(self, selection: RequestFilter, limit: int = -1, skip: int = 0) -> list[Row]:
        """The newest requests that match, newest first, each with its first error."""
        condition, parameters = selection.to_sql()
        newest = f"SELECT rowid FROM requests WHERE {condition} {_NEWEST_FIRST} LIMIT :limit OFFSET :skip"
        query = f"{_REQUESTS_WITH_ERROR} WHERE rowid IN ({newest}) {_NEWEST_FIRST}"
        return self.rows(query, parameters | {"limit": limit, "skip": skip})

    def find_request(self, name: str) -> Row:
        """Find a request by its id, its response's id, a unique prefix of either, or `last`."""
        if name == "last":
            matches = self.requests(RequestFilter(), 1)
        else:
            prefix = "req_" + re.sub(r"^(req_|resp_|chatcmpl-)", "", name.strip())
            query = f"{_REQUESTS_WITH_ERROR} WHERE id >= ? AND id < ? LIMIT 4"
            matches = self.rows(query, (prefix, prefix + _LAST_CHARACTER))
        return _only_match(matches, name, noun="request", id_column="id")

    def find_thread(self, name: str) -> str:
        """Find a thread's id by that id, a unique prefix of it, the id of any of its requests, or `last`."""
        if name == "last":
            matches = self.rows(f"SELECT thread FROM requests WHERE thread NOT NULL {_NEWEST_FIRST} LIMIT 1")
        else:
            matches = self._threads_named(name)
        return str(_only_match(matches, name, noun="thread", id_column="thread")["thread"])

    def _threads_named(self, name: str) -> list[Row]:
        """The thread with exactly this id, or else those with this prefix, or else the thread of this request."""
        query = "SELECT DISTINCT thread FROM requests WHERE thread >= ? AND thread < ? ORDER BY thread LIMIT 4"
        if with_prefix := self.rows(query, (name, name + _LAST_CHARACTER)):
            exact = [row for row in with_prefix if row["thread"] == name]
            return exact or with_prefix
        if name.startswith(("req_", "resp_")):
            request = self.find_request(name)
            if request["thread"]:
                return [request]
        return []

    def outcome(self, name: str) -> Row:
        """A request's row, together with all that explains it except its bodies and events."""
        request = self.find_request(name)
        request_id, status = request["id"], request["status"]
        return request | {
            "incomplete_reason": self._incomplete_reason(request_id) if status == "incomplete" else None,
            "silent_since": self._last_activity(request) if status == "in_progress" else None,
            "trace_loss": self.loss(request_id),
            "errors": self.errors(request_id),
            "decisions": self.decisions(request_id),
            "attempts": self.attempts(request_id),
        }

    def _incomplete_reason(self, request_id: str) -> str | None:
        response = self.response(request_id) or {}
        details: Row = response.get("incomplete_details") or {}
        return details.get("reason")

    def _last_activity(self, request: Row) -> str:
        """The time of the request's latest event or attempt, in the format of `started_at`."""
        query = """
            SELECT max(at_ms) FROM (
                SELECT at_ms FROM events WHERE request_id = :id UNION ALL
                SELECT at_ms FROM attempts WHERE request_id = :id)"""
        (at_ms,) = self._db.execute(query, request).fetchone()
        return format_timestamp(datetime.fromisoformat(request["started_at"]) + timedelta(milliseconds=at_ms or 0))

    def attempts(self, request_id: str) -> list[Row]:
        rows = self.rows("SELECT * FROM attempts WHERE request_id = ? ORDER BY attempt", (request_id,))
        # A file in format 1 lacks this column until a gateway has opened it.
        return [row | {"simplifications": row.get("simplifications")} for row in rows]

    def decisions(self, request_id: str) -> list[Row]:
        return self.rows("SELECT subject, action, reason, count FROM decisions WHERE request_id = ?", (request_id,))

    def loss(self, request_id: str) -> str | None:
        """The reason of the decision that marks the request's trace as incomplete, or None if it is whole."""
        query = "SELECT reason FROM decisions WHERE request_id = ? AND subject = ? AND reason LIKE ? || '%'"
        marker = loss_decision("")  # every such reason begins like this one
        matches = self.rows(query, (request_id, marker.subject, marker.reason))
        return matches[0]["reason"] if matches else None

    def errors(self, request_id: str) -> list[Row]:
        return self.rows("SELECT stage, code, message FROM errors WHERE request_id = ?", (request_id,))

    def bodies(self, request_id: str) -> list[Row]:
        """The body that the client sent, and the body of each attempt."""
        return self.rows("SELECT attempt, side, payload FROM bodies WHERE request_id = ?", (request_id,))

    def body(self, request_id: str, side: str, attempt: int | None = None) -> str | None:
        """The text of one body, or None if it was not traced. The side is client, restored or upstream."""
        query = "SELECT payload FROM documents WHERE request_id = ? AND side = ? AND attempt IS ?"
        matches = self._db.execute(query, (request_id, side, attempt)).fetchall()
        return matches[-1][0] if matches else None

    def whole_request(self, request_id: str) -> Any:
        """The client's request with its whole history. It is text if it was not JSON, and None if it was not traced."""
        return parse_json_or_text(self.body(request_id, "restored") or self.body(request_id, "client"))

    def events(self, request_id: str) -> list[Row]:
        """The raw and the converted events on one timeline. Raw events come before those that were made from them."""
        columns = "attempt, seq, side, at_ms, type, payload"
        order = "at_ms, attempt, side DESC, seq"
        return self.rows(f"SELECT {columns} FROM events WHERE request_id = ? ORDER BY {order}", (request_id,))

    def response(self, request_id: str) -> Row | None:
        """The response object of the terminal event, or None if the trace does not have it."""
        query = """
            SELECT payload FROM events WHERE request_id = ? AND side = 'converted'
            AND type IN ('response.completed', 'response.incomplete', 'response.failed')"""
        match [parse_json_or_text(row["payload"]) for row in self.rows(query, (request_id,))]:
            case [{"response": dict(response)}]:
                return response
        return None


def parse_json_or_text(text: str | None) -> Any:
    """Parse the text if it is JSON, and otherwise return it unchanged."""
    try:
        return json.loads(text or "")
    except (ValueError, RecursionError):
        return text


def call_input(item: Row) -> Any:
    """The input of a tool call, for which each kind of call has a field of its own."""
    for key in ("arguments", "input", "action", "operation"):
        if key in item:
            return item[key]
    return ""


def _only_match(matches: list[Row], name: str, *, noun: str, id_column: str) -> Row:
    """The one row that a look-up by name has found. Raises `TraceError` if it has found several or none."""
    if len(matches) > 1:
        first, second = matches[0][id_column], matches[1][id_column]
        raise TraceError(f"Several {noun}s start with {name}, such as {first} and {second}.")
    if not matches:
        shown_name = "" if name == "last" else f" {name}"
        raise TraceError(f"The trace has no {noun}{shown_name}.")
    return matches[0]
