"""How a kind of client wants to be treated, and how a fault is put to it."""

import math
from collections.abc import Callable, Mapping
from typing import Any

from msgspec import Struct

from godex_py.protocol.errors import ErrorKind, GatewayError
from godex_py.protocol.request import Request


class ErrorMapping(Struct, frozen=True):
    status: int
    event_code: str  # the code in `response.failed`
    http_code: str | None = None  # the code in an HTTP error; None keeps the fault's own code and status
    in_stream: bool = False  # a streamed request gets `response.failed` even before any output
    is_transient: bool = False  # the same request may succeed later


ERROR_MAPPINGS = {
    ErrorKind.REFUSED: ErrorMapping(400, "invalid_prompt"),
    ErrorKind.FORGOTTEN: ErrorMapping(400, "invalid_prompt"),
    ErrorKind.FILTERED: ErrorMapping(400, "invalid_prompt"),
    ErrorKind.BAD_SIGNATURE: ErrorMapping(400, "invalid_prompt"),
    ErrorKind.OVERFLOW: ErrorMapping(400, "context_length_exceeded", in_stream=True),
    ErrorKind.BAD_KEY: ErrorMapping(502, "server_error"),
    ErrorKind.QUOTA: ErrorMapping(429, "insufficient_quota"),
    ErrorKind.WRONG_ADDRESS: ErrorMapping(502, "server_error"),
    ErrorKind.THROTTLED: ErrorMapping(429, "rate_limit_exceeded", is_transient=True),
    ErrorKind.UNAVAILABLE: ErrorMapping(502, "server_error", is_transient=True),
    ErrorKind.BAD_OUTPUT: ErrorMapping(502, "server_error"),
    ErrorKind.PERSISTENT: ErrorMapping(502, "server_error"),
    ErrorKind.INTERNAL: ErrorMapping(500, "server_error"),
}


class ClientProfile(Struct, frozen=True):
    """The habits of one kind of client, such as Codex, that the gateway has to allow for."""

    name: str
    error_mappings: Mapping[ErrorKind, ErrorMapping]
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


SDK = ClientProfile("sdk", ERROR_MAPPINGS)


class HttpError(Struct, frozen=True):
    status: int
    headers: dict[str, str]
    body: dict[str, Any]


def http_error(fault: GatewayError, client: ClientProfile, request_id: str) -> HttpError:
    wording = client.error_mappings[fault.kind]
    status = wording.status if wording.http_code else fault.status or wording.status
    # OpenAI's SDKs retry every 429 and 5xx unless told otherwise.
    headers = {} if wording.is_transient else {"x-should-retry": "false"}
    if fault.retry_after is not None or fault.kind is ErrorKind.THROTTLED:
        headers["retry-after"] = str(math.ceil(fault.retry_after or 1))
    if status == 429:
        error_type = "rate_limit_error" if wording.is_transient else "insufficient_quota"
    else:
        error_type = "invalid_request_error" if status < 500 else "server_error"
    error = {
        "message": _message(fault, request_id),
        "type": error_type,
        "param": fault.param,
        "code": wording.http_code or fault.code,
    }
    return HttpError(status, headers, {"error": error})


def event_error(error: GatewayError, client: ClientProfile, request_id: str) -> dict[str, str]:
    return {"code": client.error_mappings[error.kind].event_code, "message": _message(error, request_id)}


def _message(error: GatewayError, request_id: str) -> str:
    # Inside a stream there are no headers, so clients read the delay from this very phrase.
    delay = f" Please try again in {math.ceil(error.retry_after)}s." if error.retry_after else ""
    return f"{error.message}{delay} (request {request_id})"
