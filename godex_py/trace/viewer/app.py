"""The viewer's web app. Its static files hold no data and are open to all; every query needs the bearer token."""

import hmac
import json
import mimetypes
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import msgspec
from starlette.applications import Starlette
from starlette.middleware import Middleware
from starlette.middleware.trustedhost import TrustedHostMiddleware
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Mount, Route
from starlette.staticfiles import StaticFiles
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from godex_py.trace.query.reader import TraceError, TraceReader, open_reader
from godex_py.trace.viewer import conversation, lists, timeline, turn
from godex_py.trace.viewer.parameters import QueryParameters

# By the name in their address, /api/NAME.
_QUERIES: dict[str, Callable[[TraceReader, QueryParameters], Any]] = {
    "threads": lists.list_threads,
    "requests": lists.list_requests,
    "thread": lists.list_turns,
    "breaks": lists.list_cache_breaks,
    "usage": lists.get_usage,
    "turn": turn.get_turn,
    "body": turn.get_body,
    "repeats": turn.list_repeated_calls,
    "history": conversation.get_history,
    "reply": conversation.get_reply,
    "titles": conversation.get_titles,
    "gists": conversation.get_gists,
    "events": timeline.list_events,
    "event": timeline.get_event,
}
# Should traced text ever be taken for markup, it can still neither run nor fetch anything.
_CONTENT_SECURITY_POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; img-src data:; base-uri 'none'; "
    "form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'; trusted-types 'none'"
)
_SECURITY_HEADERS = [
    (b"content-security-policy", _CONTENT_SECURITY_POLICY.encode()),
    (b"referrer-policy", b"no-referrer"),
    (b"x-content-type-options", b"nosniff"),
    (b"cache-control", b"no-store"),
    (b"cross-origin-resource-policy", b"same-origin"),
]


def create_viewer(trace_path: Path, bearer_token: str) -> ASGIApp:
    """Build the app that shows the trace to whoever has the bearer token."""

    def answer_query(request: Request) -> Response:
        if not _is_authorized(request, bearer_token):
            return _json_response(
                {"error": "Open the whole address that godex trace web printed, with its token."}, 401
            )
        return _run_query(request, trace_path)

    # Windows takes these from its registry, where they are often wrong, and browsers then refuse the files.
    mimetypes.add_type("text/javascript", ".js")
    mimetypes.add_type("text/css", ".css")
    static_files = StaticFiles(directory=Path(__file__).with_name("static"), html=True)
    routes = [Route("/api/{name}", answer_query), Mount("/", static_files)]
    host_check = Middleware(TrustedHostMiddleware, allowed_hosts=["127.0.0.1", "localhost"])
    return _with_security_headers(Starlette(routes=routes, middleware=[host_check]))


def _is_authorized(request: Request, bearer_token: str) -> bool:
    authorization = request.headers.get("authorization", "")
    return hmac.compare_digest(authorization.encode(), f"Bearer {bearer_token}".encode())


def _run_query(request: Request, trace_path: Path) -> Response:
    name = request.path_params["name"]
    if name == "version":
        return _json_response(_trace_version(trace_path))
    if name not in _QUERIES:
        return _json_response({"error": "There is no such query."}, 404)
    try:
        raw_parameters = {**request.query_params, "ids": request.query_params.getlist("ids")}
        parameters = msgspec.convert(raw_parameters, QueryParameters, strict=False)
        with open_reader(trace_path) as reader:
            return _json_response(_QUERIES[name](reader, parameters))
    except msgspec.ValidationError as error:
        return _json_response({"error": f"The address is not valid: {error}."}, 400)
    except TraceError as error:
        return _json_response({"error": str(error)}, 404)


def _with_security_headers(app: ASGIApp) -> ASGIApp:
    """Wrap the whole app, so that Starlette's own error responses get the headers too."""

    async def wrapped_app(scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                message["headers"] = [*message["headers"], *_SECURITY_HEADERS]
            await send(message)

        await app(scope, receive, send_with_headers)

    return wrapped_app


def _trace_version(trace_path: Path) -> str:
    """A text that changes with every write to the trace. The pages poll it, as it costs no query."""
    file_versions = []
    for path in (trace_path, trace_path.with_name(f"{trace_path.name}-wal")):
        with suppress(OSError):
            stat = path.stat()
            if stat.st_size:  # a mere reader creates an empty log
                file_versions.append(f"{stat.st_mtime_ns}:{stat.st_size}")
    return " ".join(file_versions)


def _json_response(value: Any, status: int = 200) -> Response:
    # It is encoded as ASCII, since traced JSON can hold half a surrogate pair.
    return Response(json.dumps(value, default=msgspec.to_builtins), status, media_type="application/json")
