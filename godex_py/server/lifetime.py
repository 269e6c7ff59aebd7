"""Uvicorn, with an ending in which running turns finish or fail cleanly and the trace is flushed."""

import socket

import anyio
import uvicorn
from starlette.types import ASGIApp

from godex_py.responses.gateway import Gateway
from godex_py.server.app import create_app
from godex_py.server.listener import BACKLOG
from godex_py.server.websocket_protocol import BatchingProtocol


def uvicorn_config(app: ASGIApp, largest_frame: int = 2**24) -> uvicorn.Config:
    return uvicorn.Config(
        app,
        ws=BatchingProtocol,
        ws_max_size=largest_frame,
        ws_per_message_deflate=False,
        ws_ping_timeout=None,  # a client that is busy running a tool may not answer pings
        log_config=None,
        log_level="warning",
        access_log=False,
        proxy_headers=False,
        server_header=False,
        backlog=BACKLOG,
        timeout_keep_alive=120,  # longer than clients keep a connection, so that they never reuse a closing one
        timeout_graceful_shutdown=2,  # for a client that does not even read its last event
    )


class GatewayServer(uvicorn.Server):
    def __init__(self, gateway: Gateway) -> None:
        # A frame a little past the limit is still read, so that it gets an error and a row in the trace.
        super().__init__(uvicorn_config(create_app(gateway), int(gateway.config.server.max_request_mb * 2**21)))
        self._gateway = gateway

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        # Uvicorn itself would close WebSockets at once, and cancel the rest without a terminal event.
        for listener in self.servers:
            listener.close()
        gateway = self._gateway
        gateway.closing = True
        with anyio.move_on_after(gateway.config.server.grace_seconds):
            while gateway.running_turns and not self.force_exit:  # a second Ctrl-C ends the wait
                await anyio.sleep(0.02)
        for scope in gateway.running_turns:
            scope.cancel()
        with anyio.move_on_after(1):
            while gateway.running_turns:
                await anyio.sleep(0.02)
        self.force_exit = False  # or the trace would not be flushed
        await super().shutdown(sockets)
