"""The WebSocket endpoint of `/v1/responses`. Each frame from the client is a request, answered in order."""

from contextlib import suppress

import anyio
import msgspec
from anyio.streams.memory import MemoryObjectSendStream
from starlette.types import Receive, Scope, Send
from starlette.websockets import WebSocket

from godex_py.protocol.errors import GatewayError
from godex_py.protocol.events import ResponseEvent
from godex_py.protocol.json_text import JSON_ERRORS
from godex_py.responses.gateway import Gateway
from godex_py.responses.turn import Turn
from godex_py.server.endpoints.base import Endpoint
from godex_py.server.endpoints.disconnect import cancel_on_disconnect
from godex_py.server.fronts.base import Front
from godex_py.server.fronts.responses import WebSocketFront
from godex_py.server.process.slow_clients import watch_of
from godex_py.server.process.websocket_protocol import SEND_TEXTS
from godex_py.session.recent import RecentHistories
from godex_py.trace.record import new_request_id


class WebSocketEndpoint(Endpoint):
    """Accepts a WebSocket. The handshake is an HTTP request, so the Responses front authenticates it."""

    async def serve(self, front: Front, key_name: str | None, scope: Scope, receive: Receive, send: Send) -> None:
        await _Connection(self.gateway, key_name, scope, receive, send).serve()


class _Continuation(msgspec.Struct):
    """The one field of a request that says which response it continues."""

    previous_response_id: str | None = None


class _Connection:
    """One WebSocket, which runs a turn for each frame and remembers its latest responses."""

    def __init__(self, gateway: Gateway, key_name: str | None, scope: Scope, receive: Receive, send: Send) -> None:
        self._gateway = gateway
        self._key_name = key_name
        self._socket = WebSocket(scope, receive, send)
        self._send = send  # `WebSocket.send` does not know the message with which we send many frames at once
        self._recent = RecentHistories(gateway.config.server.max_request_mb * 2**20)
        self._closed = anyio.Event()
        self._watch = watch_of(scope)

    async def serve(self) -> None:
        headers = [(b"x-request-id", new_request_id().encode()), (b"x-reasoning-included", b"true")]
        await self._socket.accept(headers=headers)
        # One frame may wait while another is answered. Beyond that the socket is not read, which slows the client.
        arrivals, frames = anyio.create_memory_object_stream[bytes](1)
        async with anyio.create_task_group() as tasks, frames:
            tasks.start_soon(self._read_frames, arrivals)
            async for frame in frames:
                if not self._closed.is_set():
                    await self._answer(frame)

    async def _read_frames(self, arrivals: MemoryObjectSendStream[bytes]) -> None:
        with arrivals:
            while (message := await self._socket.receive())["type"] == "websocket.receive":
                await arrivals.send(message["bytes"])
            self._closed.set()

    async def _answer(self, frame: bytes) -> None:
        front = WebSocketFront(self._socket.headers)

        async def send_events(events: list[ResponseEvent]) -> None:
            await self._send_frames(front.encode_events(events))

        with (
            Turn(self._gateway, front, self._key_name, self._recent) as turn,
            self._watch.during(turn.record),
            cancel_on_disconnect(turn, self._closed.wait, self._gateway.config.server.keepalive_seconds),
        ):
            try:
                await turn.run(frame, send_events)
            except GatewayError as error:
                await self._send_frames([msgspec.json.encode(front.encode_error(error, turn.record.id).body)])
        if turn.context.error:
            self._forget_parent(frame)

    def _forget_parent(self, frame: bytes) -> None:
        """After a failure the client must resend everything, so that both sides agree on the history again."""
        with suppress(*JSON_ERRORS):  # the frame is read anew, because another of its fields may be what failed
            self._recent.forget(msgspec.json.decode(frame, type=_Continuation).previous_response_id)

    async def _send_frames(self, texts: list[bytes]) -> None:
        try:
            await self._send({"type": SEND_TEXTS, "texts": texts})
        except OSError:
            self._closed.set()
