"""How a kind of client wants to be treated, and how a fault is put to it."""

import math
from collections.abc import Callable, Mapping
from typing import Any

from msgspec import Struct

from godex_py.protocol.faults import Fault, Kind
from godex_py.protocol.request import Request


class Wording(Struct, frozen=True):
    status: int
    event_code: str  # the code in `response.failed`
    http_code: str | None = None  # the code in an HTTP error; None keeps the fault's own code and status
    in_stream: bool = False  # a streamed request gets `response.failed` even before any output
    passing: bool = False  # the same request may succeed later


WORDINGS = {
    Kind.REFUSED: Wording(400, "invalid_prompt"),
    Kind.FORGOTTEN: Wording(400, "invalid_prompt"),
    Kind.FILTERED: Wording(400, "invalid_prompt"),
    Kind.BAD_SIGNATURE: Wording(400, "invalid_prompt"),
    Kind.OVERFLOW: Wording(400, "context_length_exceeded", in_stream=True),
    Kind.BAD_KEY: Wording(502, "server_error"),
    Kind.QUOTA: Wording(429, "insufficient_quota"),
    Kind.WRONG_ADDRESS: Wording(502, "server_error"),
    Kind.THROTTLED: Wording(429, "rate_limit_exceeded", passing=True),
    Kind.UNAVAILABLE: Wording(502, "server_error", passing=True),
    Kind.BAD_OUTPUT: Wording(502, "server_error"),
    Kind.PERSISTENT: Wording(502, "server_error"),
    Kind.INTERNAL: Wording(500, "server_error"),
}


class ClientProfile(Struct, frozen=True):
    """The habits of one kind of client, such as Codex, that the gateway has to allow for."""

    name: str
    wordings: Mapping[Kind, Wording]
    # A client that retries with every finished item in its history must not see half an answer finish.
    closes_items_on_failure: bool = True
    # It reads usage as the size of its context, so it must get the last call's and not the sum.
    usage_is_context_size: bool = False
    # It can take another model's name in a reply for a sign that its account was flagged, so it gets its own back.
    wants_own_model_name: bool = False
    # It runs any number of calls and reports bad arguments to the model itself, so a retry would only lose work.
    checks_own_calls: bool = False
    # How often it tries a request by itself. If it does, the gateway repeats nothing.
    own_tries: int = 0
    # Whether a request that looks like any other is the client's own request for a summary of its thread.
    asks_for_summary: Callable[[Request], bool] | None = None
    # Tools outside this namespace prefix are the client's own, and refuse 3.0 where they want 3.
    foreign_tool_prefix: str | None = None
    # Custom tools that the client runs even when it has not declared them.
    implicit_custom_tools: frozenset[str] = frozenset()


SDK = ClientProfile("sdk", WORDINGS)


class HttpError(Struct, frozen=True):
    status: int
    headers: dict[str, str]
    body: dict[str, Any]


def http_error(fault: Fault, client: ClientProfile, request_id: str) -> HttpError:
    wording = client.wordings[fault.kind]
    status = wording.status if wording.http_code else fault.status or wording.status
    # OpenAI's SDKs retry every 429 and 5xx unless told otherwise.
    headers = {} if wording.passing else {"x-should-retry": "false"}
    if fault.retry_after is not None or fault.kind is Kind.THROTTLED:
        headers["retry-after"] = str(math.ceil(fault.retry_after or 1))
    if status == 429:
        error_type = "rate_limit_error" if wording.passing else "insufficient_quota"
    else:
        error_type = "invalid_request_error" if status < 500 else "server_error"
    error = {
        "message": _message(fault, request_id),
        "type": error_type,
        "param": fault.param,
        "code": wording.http_code or fault.code,
    }
    return HttpError(status, headers, {"error": error})


def event_error(fault: Fault, client: ClientProfile, request_id: str) -> dict[str, str]:
    return {"code": client.wordings[fault.kind].event_code, "message": _message(fault, request_id)}


def _message(fault: Fault, request_id: str) -> str:
    # Inside a stream there are no headers, so clients read the delay from this very phrase.
    delay = f" Please try again in {math.ceil(fault.retry_after)}s." if fault.retry_after else ""
    return f"{fault.message}{delay} (request {request_id})"
