"""The routes, behind the access check."""

from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from typing import Any

import anyio
from starlette.applications import Starlette
from starlette.datastructures import Headers
from starlette.exceptions import HTTPException
from starlette.requests import HTTPConnection, Request
from starlette.responses import Response
from starlette.routing import Route
from starlette.types import ASGIApp, Receive, Scope, Send

from godex_py import __version__
from godex_py.codex.profile import client_profile
from godex_py.protocol.errors import GatewayError, refusal
from godex_py.responses.gateway import Gateway
from godex_py.responses.report import conclude
from godex_py.responses.state.counters import LOST_LOG_LINES, LOST_ROWS
from godex_py.server.access import check_access, key_name
from godex_py.server.endpoints import stored_responses
from godex_py.server.endpoints.http_turn import CreateResponse
from godex_py.server.endpoints.models import model_list
from godex_py.server.endpoints.replies import error_reply, json_reply
from godex_py.server.endpoints.websocket import Connection
from godex_py.server.fronts.chat.dialect import ChatDialect
from godex_py.server.model_list_cache import ModelListCache
from godex_py.session.store import Store
from godex_py.trace.record import new_request_id


def create_app(gateway: Gateway) -> ASGIApp:
    model_lists = ModelListCache(gateway)

    def untraced(body: Any) -> Response:
        return json_reply(body, 200, {"x-request-id": new_request_id()})

    async def health(request: Request) -> Response:
        trace = {"enabled": gateway.config.trace.enabled, "lost_rows": gateway.counters.total(LOST_ROWS)}
        log = {"lost_lines": gateway.counters.total(LOST_LOG_LINES)}
        return untraced({"status": "ok", "version": __version__, "trace": trace, "log": log})

    async def models(request: Request) -> Response:
        await model_lists.reload()
        return untraced(model_list(gateway, model_lists, request))

    async def metrics(request: Request) -> Response:
        page = await anyio.to_thread.run_sync(gateway.metrics.page)  # with several workers, it reads their files
        return Response(page, 200, {"x-request-id": new_request_id()}, "text/plain; version=0.0.4")

    def from_store(handle: Callable[[Store, Request], Awaitable[Any]]) -> Callable[[Request], Awaitable[Response]]:
        async def endpoint(request: Request) -> Response:
            try:
                return untraced(await handle(gateway.sessions, request))
            except GatewayError as fault:
                return _refuse(gateway, request, fault)

        return endpoint

    async def no_route(request: Request, error: Exception) -> Response:
        status = error.status_code if isinstance(error, HTTPException) else 404
        message = f"There is no route {request.method} {request.url.path[:200]}."
        if not request.url.path.startswith("/v1/") or "/v1/" in request.url.path[1:]:
            message += " The base URL must end in /v1, once."
        return _refuse(gateway, request, refusal("request", "unknown_route", message, status=status))

    @asynccontextmanager
    async def lifespan(app: Starlette) -> AsyncIterator[None]:
        async with gateway.running(), model_lists.running():
            yield

    turns: dict[str, ASGIApp] = {
        "/v1/responses": CreateResponse(gateway, "http"),
        "/v1/responses/compact": CreateResponse(gateway, "compact"),
        "/v1/chat/completions": CreateResponse(gateway, "chat", ChatDialect),
    }
    routed = Starlette(
        routes=[
            *(Route(path, endpoint, methods=["POST"]) for path, endpoint in turns.items()),
            Route("/v1/responses/{id}", from_store(stored_responses.retrieve)),
            Route("/v1/responses/{id}", from_store(stored_responses.delete), methods=["DELETE"]),
            Route("/v1/responses/{id}/input_items", from_store(stored_responses.input_items)),
            Route("/v1/models", models),
            Route("/metrics", metrics),
            Route("/health", health),
        ],
        exception_handlers={404: no_route, 405: no_route},
        lifespan=lifespan,
    )
    return _Guard(gateway, routed, turns)


class _Guard:
    """Turns go past Starlette, whose layers would each be crossed again by every token."""

    def __init__(self, gateway: Gateway, routed: ASGIApp, turns: dict[str, ASGIApp]) -> None:
        self._routed = routed
        self._turns = turns
        self._gateway = gateway

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        app = self._turns.get(scope["path"], self._routed) if scope.get("method") == "POST" else self._routed
        if scope["type"] != "lifespan":
            try:
                server, needs_key = self._gateway.config.server, scope["path"] != "/health"
                scope["key_name"] = check_access(Headers(scope=scope), server, needs_key=needs_key)
            except GatewayError as error:
                app = _refuse(self._gateway, HTTPConnection(scope), error)
            else:
                if scope["type"] == "websocket" and scope["path"] == "/v1/responses":
                    await Connection(self._gateway, scope, receive, send).serve()
                    return
        await app(scope, receive, send)


def _refuse(gateway: Gateway, connection: HTTPConnection, error: GatewayError) -> Response:
    client = client_profile(connection.headers)
    record = gateway.recorder.begin(client.name, key_name(connection))
    conclude(gateway, record, "failed", error)
    return error_reply(error, client, record)
