"""The viewer's server. Its files hold no data and are open; every query needs the token."""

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

from godex_py.trace.query.reader import TraceError, TraceReader, reading
from godex_py.trace.viewer import conversation, lists, timeline, turn
from godex_py.trace.viewer.query import Query

_QUERIES: dict[str, Callable[[TraceReader, Query], Any]] = {
    "threads": lists.threads,
    "requests": lists.requests,
    "thread": lists.thread,
    "breaks": lists.breaks,
    "usage": lists.usage,
    "turn": turn.turn,
    "body": turn.body,
    "repeats": turn.repeats,
    "history": conversation.history,
    "reply": conversation.reply,
    "titles": conversation.titles,
    "gists": conversation.gists,
    "events": timeline.events,
    "event": timeline.event,
}
# Should traced text ever be taken for markup, it can still neither run nor fetch anything.
_POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; img-src data:; base-uri 'none'; "
    "form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'; trusted-types 'none'"
)
_HEADERS = [
    (b"content-security-policy", _POLICY.encode()),
    (b"referrer-policy", b"no-referrer"),
    (b"x-content-type-options", b"nosniff"),
    (b"cache-control", b"no-store"),
    (b"cross-origin-resource-policy", b"same-origin"),
]


def create_viewer(trace: Path, token: str) -> ASGIApp:
    def answer(request: Request) -> Response:
        name = request.path_params["name"]
        if not hmac.compare_digest(request.headers.get("authorization", "").encode(), f"Bearer {token}".encode()):
            return _json({"error": "Open the whole address that godex trace web printed, with its token."}, 401)
        if name == "version":
            return _json(_version(trace))
        if name not in _QUERIES:
            return _json({"error": "There is no such query."}, 404)
        try:
            given = {**request.query_params, "ids": request.query_params.getlist("ids")}
            query = msgspec.convert(given, Query, strict=False)
            with reading(trace) as reader:
                return _json(_QUERIES[name](reader, query))
        except msgspec.ValidationError as error:
            return _json({"error": f"The address is not valid: {error}."}, 400)
        except TraceError as error:
            return _json({"error": str(error)}, 404)

    # Windows takes these from its registry, where they are often wrong, and browsers then refuse the files.
    mimetypes.add_type("text/javascript", ".js")
    mimetypes.add_type("text/css", ".css")
    files = StaticFiles(directory=Path(__file__).with_name("static"), html=True)
    own_names = Middleware(TrustedHostMiddleware, allowed_hosts=["127.0.0.1", "localhost"])
    return _with_headers(Starlette(routes=[Route("/api/{name}", answer), Mount("/", files)], middleware=[own_names]))


def _with_headers(app: ASGIApp) -> ASGIApp:
    async def guarded(scope: Scope, receive: Receive, send: Send) -> None:
        async def sending(message: Message) -> None:
            if message["type"] == "http.response.start":
                message["headers"] = [*message["headers"], *_HEADERS]
            await send(message)

        await app(scope, receive, sending)

    return guarded


def _version(trace: Path) -> str:
    """Changes with every write, and costs no query."""
    marks = []
    for path in (trace, trace.with_name(f"{trace.name}-wal")):
        with suppress(OSError):
            if (status := path.stat()).st_size:  # a reader makes an empty log
                marks.append(f"{status.st_mtime_ns}:{status.st_size}")
    return " ".join(marks)


def _json(value: Any, status: int = 200) -> Response:
    # As ASCII, since traced JSON can hold half a surrogate pair.
    return Response(json.dumps(value, default=msgspec.to_builtins), status, media_type="application/json")
