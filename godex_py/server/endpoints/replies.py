"""The HTTP form of bodies, errors and decisions."""

from typing import Any
from urllib.parse import quote

import msgspec
from starlette.responses import Response

from godex_py.protocol.client import ClientProfile, http_error
from godex_py.protocol.errors import GatewayError
from godex_py.trace.record import TraceRecord

_LONGEST_HEADER = 1500  # proxies refuse replies whose headers pass 4 kB


def json_reply(body: Any, status: int = 200, headers: dict[str, str] | None = None) -> Response:
    return Response(msgspec.json.encode(body), status, headers, "application/json")


def error_reply(fault: GatewayError, client: ClientProfile, record: TraceRecord) -> Response:
    error = http_error(fault, client, record.id)
    return json_reply(error.body, error.status, error.headers | record_headers(record))


def record_headers(record: TraceRecord) -> dict[str, str]:
    changes = {(each.subject, each.action): None for each in record.decisions if each.action in ("degraded", "dropped")}
    named = ", ".join(f"{quote(subject[:100])}={action}" for subject, action in changes)
    if len(named) > _LONGEST_HEADER:
        named = f"{named[:_LONGEST_HEADER].rpartition(', ')[0]}, ..."
    # Without the last one, Codex adds old reasoning to the reported usage and compacts too early.
    return {"x-request-id": record.id, "x-godex-decisions": named, "x-reasoning-included": "true"}
