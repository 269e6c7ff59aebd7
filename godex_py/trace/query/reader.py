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
from godex_py.trace.schema import MIGRATIONS, as_stored
from godex_py.trace.write.losses import loss_decision
from godex_py.util.sqlite import DATABASE_ERRORS

Row = dict[str, Any]

_NEWEST_FIRST = "ORDER BY started_at DESC, rowid DESC"
_AFTER_ANY_TEXT = "\U0010ffff"
_WITH_ERROR = """
    SELECT requests.*, rowid AS position,
        (SELECT stage FROM errors WHERE request_id = id) AS error_stage,
        (SELECT code FROM errors WHERE request_id = id) AS error_code,
        (SELECT message FROM errors WHERE request_id = id) AS error
    FROM requests"""
# Replies and errors are searched one request at a time, so that a search stops once it has enough. The pieces of
# bodies are shared, and so searched all at once: a piece is in every body whose chain has the link that added it.
_HOLDS_TEXT = """(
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
NAMES_MODEL = ":model IN (model, upstream_model, provider, provider || '/' || upstream_model)"
# Also a model that spent tokens on the request before it fell back to another.
_USED_MODEL = f"""(
    {NAMES_MODEL}
    OR id IN (
        SELECT request_id FROM attempts WHERE coalesce(input_tokens, output_tokens) NOT NULL
        AND :model IN (upstream_model, provider, provider || '/' || upstream_model)))"""


class TraceError(Exception):
    """A question that the trace cannot answer, and why."""


def no_trace(path: Path) -> TraceError:
    return TraceError(f"There is no trace at {path} yet. It appears when a gateway starts; check GODEX_HOME.")


class Filter(Struct, kw_only=True):
    """The conditions that select requests from the trace. A request must meet all that are set."""

    failed: bool = False
    model: str | None = None  # as the client named it, as it went upstream, or its provider
    thread: str | None = None
    since: str | None = None  # like `started_at`
    before: str | None = None
    text: str | None = None
    threadless: bool = False
    after_position: int | None = None
    ids: list[str] = []

    def sql(self) -> tuple[str, dict[str, Any]]:
        conditions = {
            "status = 'failed'": self.failed,
            _USED_MODEL: self.model,
            "thread = :thread": self.thread,
            "thread IS NULL": self.threadless,
            "started_at >= :since": self.since,
            "started_at < :before": self.before,
            "rowid > :after_position": self.after_position,
            "id IN (SELECT value FROM json_each(:ids))": self.ids,
            _HOLDS_TEXT: self.text,
        }
        text = self.text or ""
        values = asdict(self) | {"ids": to_json(self.ids), "plain": _like(text), "in_json": _like(to_json(text)[1:-1])}
        return " AND ".join(condition for condition, given in conditions.items() if given) or "true", values


def _like(text: str) -> str:
    return "%" + re.sub(r"[%_^]", r"^\g<0>", text) + "%"


@contextmanager
def reading(path: Path) -> Iterator["TraceReader"]:
    """One view of the file, while a gateway goes on writing. It pins the log, so wait for nothing inside the block."""
    if not path.exists():
        raise no_trace(path)
    try:
        with closing(sqlite3.connect(f"{path.absolute().as_uri()}?mode=ro", uri=True)) as db:
            db.execute("BEGIN")
            (version,) = db.execute("PRAGMA user_version").fetchone()
            if version != len(MIGRATIONS):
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

    def rows(self, query: str, values: Any = ()) -> list[Row]:
        return [dict(row) for row in self._db.execute(query, values)]

    def requests(self, wanted: Filter, limit: int = -1, skip: int = 0) -> list[Row]:
        """The newest that match, newest first."""
        condition, values = wanted.sql()
        newest = f"SELECT rowid FROM requests WHERE {condition} {_NEWEST_FIRST} LIMIT :limit OFFSET :skip"
        query = f"{_WITH_ERROR} WHERE rowid IN ({newest}) {_NEWEST_FIRST}"
        return self.rows(query, values | {"limit": limit, "skip": skip})

    def request(self, name: str) -> Row:
        """By request id, response id, a unique prefix of either, or `last`."""
        if name == "last":
            found = self.requests(Filter(), 1)
        else:
            prefix = "req_" + re.sub(r"^(req_|resp_|chatcmpl-)", "", name.strip())
            found = self.rows(f"{_WITH_ERROR} WHERE id >= ? AND id < ? LIMIT 4", (prefix, prefix + _AFTER_ANY_TEXT))
        return _only(found, "id", "request", name)

    def thread(self, name: str) -> str:
        """By its id, a unique prefix, `last`, or any of its requests."""
        if name == "last":
            found = self.rows(f"SELECT thread FROM requests WHERE thread NOT NULL {_NEWEST_FIRST} LIMIT 1")
        else:
            query = "SELECT DISTINCT thread FROM requests WHERE thread >= ? AND thread < ? ORDER BY thread LIMIT 4"
            found = self.rows(query, (name, name + _AFTER_ANY_TEXT))
            found = [row for row in found if row["thread"] == name] or found
            if not found and name.startswith(("req_", "resp_")):
                found = [row for row in [self.request(name)] if row["thread"]]
        return str(_only(found, "thread", "thread", name)["thread"])

    def outcome(self, name: str) -> Row:
        """A request's row, with all that explains it but its bodies and events."""
        request = self.request(name)
        request_id, status = request["id"], request["status"]
        response = self.response(request_id) if status == "incomplete" else None
        details = (response or {}).get("incomplete_details") or {}
        return request | {
            "incomplete_reason": details.get("reason"),
            "silent_since": self._last_sign_of_life(request) if status == "in_progress" else None,
            "trace_loss": self.loss(request_id),
            "errors": self.errors(request_id),
            "decisions": self.decisions(request_id),
            "attempts": self.attempts(request_id),
        }

    def _last_sign_of_life(self, request: Row) -> str:
        query = """
            SELECT max(at_ms) FROM (
                SELECT at_ms FROM events WHERE request_id = :id UNION ALL
                SELECT at_ms FROM attempts WHERE request_id = :id)"""
        (at_ms,) = self._db.execute(query, request).fetchone()
        return as_stored(datetime.fromisoformat(request["started_at"]) + timedelta(milliseconds=at_ms or 0))

    def attempts(self, request_id: str) -> list[Row]:
        return self.rows("SELECT * FROM attempts WHERE request_id = ? ORDER BY attempt", (request_id,))

    def decisions(self, request_id: str) -> list[Row]:
        return self.rows("SELECT subject, action, reason, count FROM decisions WHERE request_id = ?", (request_id,))

    def loss(self, request_id: str) -> str | None:
        """What the trace says it has lost of a request, if anything."""
        query = "SELECT reason FROM decisions WHERE request_id = ? AND subject = ? AND reason LIKE ? || '%'"
        loss = loss_decision("")
        found = self.rows(query, (request_id, loss.subject, loss.reason))
        return found[0]["reason"] if found else None

    def errors(self, request_id: str) -> list[Row]:
        return self.rows("SELECT stage, code, message FROM errors WHERE request_id = ?", (request_id,))

    def bodies(self, request_id: str) -> list[Row]:
        return self.rows("SELECT attempt, side, payload FROM bodies WHERE request_id = ?", (request_id,))

    def body(self, request_id: str, side: str, attempt: int | None = None) -> str | None:
        query = "SELECT payload FROM documents WHERE request_id = ? AND side = ? AND attempt IS ?"
        found = self._db.execute(query, (request_id, side, attempt)).fetchall()
        return found[-1][0] if found else None

    def whole_request(self, request_id: str) -> Any:
        """The request with its whole history. Text if it was no JSON, and None if it was not traced."""
        return parse_json(self.body(request_id, "restored") or self.body(request_id, "client"))

    def events(self, request_id: str) -> list[Row]:
        """Both sides on one timeline. The events of one read come before those made from them."""
        columns = "attempt, seq, side, at_ms, type, payload"
        order = "at_ms, attempt, side DESC, seq"
        return self.rows(f"SELECT {columns} FROM events WHERE request_id = ? ORDER BY {order}", (request_id,))

    def response(self, request_id: str) -> Row | None:
        """The response object of the terminal event."""
        query = """
            SELECT payload FROM events WHERE request_id = ? AND side = 'converted'
            AND type IN ('response.completed', 'response.incomplete', 'response.failed')"""
        match [parse_json(row["payload"]) for row in self.rows(query, (request_id,))]:
            case [{"response": dict(response)}]:
                return response
        return None


def parse_json(text: str | None) -> Any:
    """JSON if it is JSON, and otherwise as it came."""
    try:
        return json.loads(text or "")
    except (ValueError, RecursionError):
        return text


def call_input(item: Row) -> Any:
    """What a call was given, which each kind of call names differently."""
    return next((item[key] for key in ("arguments", "input", "action", "operation") if key in item), "")


def _only(found: list[Row], column: str, what: str, name: str) -> Row:
    if len(found) > 1:
        raise TraceError(f"Several {what}s start with {name}, such as {found[0][column]} and {found[1][column]}.")
    if not found:
        raise TraceError(f"The trace has no {what}{'' if name == 'last' else f' {name}'}.")
    return found[0]
