"""Builds HTTP replies: JSON bodies, errors, and the headers that describe a turn."""

from typing import Any
from urllib.parse import quote

import msgspec
from starlette.responses import Response

from godex_py.protocol.errors import GatewayError
from godex_py.server.fronts.base import Front
from godex_py.trace.record import TraceRecord, new_request_id

_LONGEST_HEADER = 1500  # proxies refuse a reply whose headers pass 4 kB


def json_reply(body: Any, status: int, headers: dict[str, str]) -> Response:
    return Response(msgspec.json.encode(body), status, headers, "application/json")


def untraced_json_reply(body: Any) -> Response:
    """The reply of a route that is not traced when it succeeds. It has a request id all the same."""
    return json_reply(body, 200, {"x-request-id": new_request_id()})


def error_reply(front: Front, error: GatewayError, record: TraceRecord) -> Response:
    reply = front.encode_error(error, record.id)
    return json_reply(reply.body, reply.status, reply.headers | trace_headers(record))


def trace_headers(record: TraceRecord) -> dict[str, str]:
    """The headers of a traced reply: its id, and what the gateway has degraded or dropped."""
    changes = [
        (decision.subject, decision.action)
        for decision in record.decisions
        if decision.action in ("degraded", "dropped")
    ]
    listed = ", ".join(f"{quote(subject[:100])}={action}" for subject, action in dict.fromkeys(changes))
    if len(listed) > _LONGEST_HEADER:
        listed = f"{listed[:_LONGEST_HEADER].rpartition(', ')[0]}, ..."
    # Without x-reasoning-included, Codex adds old reasoning to the reported usage and compacts too early.
    return {"x-request-id": record.id, "x-godex-decisions": listed, "x-reasoning-included": "true"}
