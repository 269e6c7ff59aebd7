"""`/v1/responses` as a WebSocket: one request a frame, answered in order, one event a frame."""

import anyio
import msgspec
from anyio.streams.memory import MemoryObjectSendStream
from starlette.types import Receive, Scope, Send
from starlette.websockets import WebSocket

from godex_py.codex.profile import client_profile, thread_id
from godex_py.protocol.client import http_error
from godex_py.protocol.errors import ErrorKind, GatewayError
from godex_py.protocol.events import ResponseEvent, json_documents
from godex_py.responses.gateway import Gateway
from godex_py.responses.report import leave
from godex_py.responses.turn import Turn
from godex_py.server.access import key_name
from godex_py.server.endpoints.disconnect import attended
from godex_py.server.process.slow_clients import watch_of
from godex_py.server.process.websocket_protocol import SEND_TEXTS
from godex_py.session.recent import RecentHistories
from godex_py.trace.record import new_request_id


class Connection:
    def __init__(self, gateway: Gateway, scope: Scope, receive: Receive, send: Send) -> None:
        self._gateway = gateway
        self._socket = websocket = WebSocket(scope, receive, send)
        self._send = send  # the server's own, which spares each token Starlette's layers
        self._client = client_profile(websocket.headers)
        self._recent = RecentHistories(gateway.config.server.max_request_mb * 2**20)
        self._closed = anyio.Event()
        self._watch = watch_of(scope)

    async def serve(self) -> None:
        await self._socket.accept(
            headers=[(b"x-request-id", new_request_id().encode()), (b"x-reasoning-included", b"true")]
        )
        # One frame may wait for its turn. Beyond that the socket is not read, which slows the client.
        arrivals, frames = anyio.create_memory_object_stream[bytes](1)
        async with anyio.create_task_group() as tasks, frames:
            tasks.start_soon(self._read, arrivals)
            async for frame in frames:
                if not self._closed.is_set():
                    await self._answer(frame)

    async def _read(self, arrivals: MemoryObjectSendStream[bytes]) -> None:
        with arrivals:
            while (message := await self._socket.receive())["type"] == "websocket.receive":
                await arrivals.send(message["bytes"])
            self._closed.set()

    async def _answer(self, frame: bytes) -> None:
        gateway = self._gateway
        record = gateway.recorder.begin(self._client.name, key_name(self._socket))
        record.thread = thread_id(self._socket.headers)
        turn = Turn(gateway, self._client, record, self._write, self._recent)
        self._watch.begin_request(record)
        try:
            with attended(turn, self._closed.wait, gateway.config.server.keepalive_seconds):
                try:
                    await turn.run(frame, "websocket")
                except GatewayError as fault:
                    if fault.kind is ErrorKind.FORGOTTEN:
                        fault.status = 400  # as Codex and Open Responses have it on a WebSocket
                    error = http_error(fault, self._client, record.id)
                    event = {"type": "error", "status": error.status, **error.body, "headers": error.headers}
                    await self._send_texts([msgspec.json.encode(event)])
        finally:
            self._watch.end_request()
            leave(gateway, record)

    async def _write(self, events: list[ResponseEvent]) -> None:
        await self._send_texts(json_documents(events))

    async def _send_texts(self, texts: list[bytes]) -> None:
        try:
            await self._send({"type": SEND_TEXTS, "texts": texts})
        except OSError:
            self._closed.set()
