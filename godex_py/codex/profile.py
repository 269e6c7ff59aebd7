"""How Codex is recognised, and the wording that makes it act well on each kind of fault.

Codex retries an HTTP 5xx thirty times, hides the body of a 429, retries a 401, and replaces the message of
`insufficient_quota` with its own. Only `invalid_prompt` both stops it and shows the cause, and a `server_error`
inside the stream gets a few retries with the message shown.
"""

import re
from collections.abc import Mapping

from msgspec.structs import replace

from godex_py.protocol.client import ERROR_MAPPINGS, SDK, ClientProfile, ErrorMapping
from godex_py.protocol.errors import ErrorKind
from godex_py.protocol.request import Request

_STOP = ErrorMapping(400, "invalid_prompt", http_code="invalid_prompt", in_stream=True)
_COMPACTION = re.compile(rb'request_kind\\?": ?\\?"compaction')  # in JSON, or in JSON within a JSON string
# An editor that embeds Codex puts its own name in `originator` and `User-Agent`. Codex sends these all the same.
_OWN_HEADERS = ("x-codex-turn-metadata", "x-codex-window-id", "x-codex-beta-features")


def _asks_for_summary(request: Request) -> bool:
    return bool(_COMPACTION.search(bytes(request.fields.get("client_metadata", b""))))


CODEX = ClientProfile(
    name="codex",
    error_mappings=dict.fromkeys(ErrorKind, _STOP)
    | {
        ErrorKind.FORGOTTEN: ERROR_MAPPINGS[ErrorKind.FORGOTTEN],
        ErrorKind.OVERFLOW: ERROR_MAPPINGS[ErrorKind.OVERFLOW],
        ErrorKind.THROTTLED: ErrorMapping(429, "rate_limit_exceeded", in_stream=True, is_transient=True),
        ErrorKind.UNAVAILABLE: ErrorMapping(502, "server_error", in_stream=True, is_transient=True),
    },
    closes_items_on_failure=False,
    usage_is_context_size=True,
    wants_own_model_name=True,
    checks_own_calls=True,
    own_tries=6,
    asks_for_summary=_asks_for_summary,
    foreign_tool_prefix="mcp__",
    implicit_custom_tools=frozenset({"apply_patch"}),  # in code mode; as a function call it would just be "aborted"
)


PROFILES = {profile.name: profile for profile in (SDK, CODEX)}


def _is_codex(headers: Mapping[str, str]) -> bool:
    names = (headers.get("originator", ""), headers.get("user-agent", ""))
    return any(name.lower().startswith("codex") for name in names) or any(name in headers for name in _OWN_HEADERS)


def client_profile(headers: Mapping[str, str], *, for_one_request: bool = False) -> ClientProfile:
    if not _is_codex(headers):
        return SDK
    # Older versions say it only in a header, and that of a WebSocket describes just its first request.
    if for_one_request and _COMPACTION.search(headers.get("x-codex-turn-metadata", "").encode()):
        return replace(CODEX, asks_for_summary=lambda request: True)
    return CODEX


def thread_id(headers: Mapping[str, str]) -> str | None:
    return headers.get("thread-id") or headers.get("session-id") or headers.get("session_id")
