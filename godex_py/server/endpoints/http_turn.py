"""A turn over HTTP. The status line waits for the first output, so that an early fault can be an HTTP error."""

from collections.abc import Callable
from typing import Any

from msgspec import Raw
from starlette.datastructures import Headers
from starlette.requests import ClientDisconnect
from starlette.requests import Request as HttpRequest
from starlette.responses import Response
from starlette.types import Receive, Scope, Send

from godex_py.codex.profile import client_profile, thread_id
from godex_py.protocol import sse
from godex_py.protocol.client import ClientProfile
from godex_py.protocol.errors import GatewayError
from godex_py.protocol.events import TERMINAL_TYPES, ResponseEvent
from godex_py.protocol.request import Request
from godex_py.responses.gateway import Gateway
from godex_py.responses.report import conclude, leave
from godex_py.responses.turn import Turn
from godex_py.server.access import key_name
from godex_py.server.endpoints.disconnect import attended
from godex_py.server.endpoints.replies import error_reply, json_reply, record_headers
from godex_py.server.endpoints.request_body import read_body
from godex_py.server.process.slow_clients import watch_of
from godex_py.trace.record import FrontName, TraceRecord

_STREAM_HEADERS = {
    "content-type": "text/event-stream; charset=utf-8",
    "cache-control": "no-cache",
    "x-accel-buffering": "no",
}


class Dialect:
    """How one request and its reply are spelled. This is the pipeline's own way; another API overrides each step."""

    last_frame = sse.DONE

    def __init__(self, record: TraceRecord, gateway: Gateway) -> None:
        self._record = record
        self._gateway = gateway
        self.frames: Callable[[list[ResponseEvent]], bytes] = sse.encode_events

    @staticmethod
    def client(headers: Headers) -> ClientProfile:
        return client_profile(headers, for_one_request=True)

    def request(self, body: bytes) -> bytes | Request:
        return body

    def reply(self, response: Raw) -> Any:
        return response

    def error(self, error: GatewayError) -> GatewayError:
        return error


class CreateResponse:
    def __init__(self, gateway: Gateway, front: FrontName, dialect: type[Dialect] = Dialect) -> None:
        self._gateway = gateway
        self._front = front
        self._dialect = dialect

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        gateway, request = self._gateway, HttpRequest(scope, receive)
        client = self._dialect.client(request.headers)
        record = gateway.recorder.begin(client.name, key_name(request))
        record.front, record.thread = self._front, thread_id(request.headers)
        dialect = self._dialect(record, gateway)
        stream = _EventStream(send, record, dialect)
        turn = Turn(gateway, client, record, stream.write)
        reply: Response | None = None
        watch = watch_of(scope)
        watch.begin_request(record)
        try:
            body = dialect.request(await read_body(request, gateway.config.server.max_request_mb))
            # With the body read, all that is left to receive is the client's departure.
            with attended(turn, receive, gateway.config.server.keepalive_seconds):
                try:
                    if (response := await turn.run(body, self._front)) is not None:
                        reply = json_reply(dialect.reply(response), 200, record_headers(record))
                except GatewayError as error:
                    reply = error_reply(dialect.error(error), client, record)
        except GatewayError as error:
            conclude(gateway, record, "failed", error)
            reply = error_reply(dialect.error(error), client, record)
        except ClientDisconnect:
            pass
        finally:
            watch.end_request()
            leave(gateway, record)
        if reply:
            await reply(scope, receive, send)


class _EventStream:
    def __init__(self, send: Send, record: TraceRecord, dialect: Dialect) -> None:
        self._send = send
        self._record = record
        self._dialect = dialect
        self._started = False

    async def write(self, events: list[ResponseEvent]) -> None:
        frames = self._dialect.frames(events)  # first, as it may add a decision to the headers
        if not self._started:
            self._started = True
            headers = _STREAM_HEADERS | record_headers(self._record)
            encoded = [(name.encode(), value.encode()) for name, value in headers.items()]
            await self._send({"type": "http.response.start", "status": 200, "headers": encoded})
        is_last = events[-1].type in TERMINAL_TYPES
        body = frames + self._dialect.last_frame if is_last else frames
        await self._send({"type": "http.response.body", "body": body, "more_body": not is_last})
