"""`godex demo`: one scripted turn through the real server. It has its own ports and its own trace file."""

import json
import socket
import sqlite3
from argparse import Namespace
from contextlib import closing
from importlib import resources
from typing import Any

import anyio
import httpx
import uvicorn
from starlette.applications import Starlette
from starlette.responses import Response
from starlette.routing import Route

from godex_py.cli.main import CommandError
from godex_py.cli.terminal import print_decisions, print_table
from godex_py.config import Config, home
from godex_py.protocol import sse
from godex_py.protocol.decisions import Decision
from godex_py.responses.gateway import Gateway, build_gateway
from godex_py.server.process.listener import base_url, listen
from godex_py.server.process.uvicorn_server import GatewayServer, uvicorn_config
from godex_py.util.files import private_file

_DATA = resources.files(__package__) / "demo_data"
_QUERY = (
    "SELECT side, seq, type, substr(payload, -60) AS ending FROM events"
    " WHERE request_id = '{}' AND seq BETWEEN 2 AND 5 ORDER BY side DESC, seq"
)


def demo(arguments: Namespace) -> None:
    print("Demo: the provider is simulated. It plays a recorded-style stream; no model or key is involved.")
    provider_socket, gateway_socket = listen("127.0.0.1", 0), listen("127.0.0.1", 0)
    provider = {"spec": "deepseek", "endpoint": {"base_url": base_url(provider_socket)}, "price": None}
    gateway = build_gateway(Config(providers={"demo": provider}), home() / "demo", environ={})
    try:
        home().mkdir(mode=0o700, parents=True, exist_ok=True)
        private_file(gateway.trace_path)
    except OSError as error:
        raise CommandError(
            f"{gateway.trace_path}: {error.strerror}; set GODEX_HOME to a folder you can write"
        ) from None
    reply = anyio.run(_play, gateway, provider_socket, gateway_socket)
    request_id = reply.headers["x-request-id"]

    print("\nRequest: gpt-5.5 at medium effort, with apply_patch and web_search, is asked to fix calc.py")
    with closing(sqlite3.connect(gateway.trace_path)) as trace:
        decisions = "SELECT subject, action, reason, count FROM decisions WHERE request_id = ?"
        print_decisions(Decision(*row) for row in trace.execute(decisions, [request_id]))
        print("\nEvents that the client received")
        events = [json.loads(data) for data in sse.EventParser().feed(reply.content) if data != b"[DONE]"]
        print_table([(e["sequence_number"], e["type"], _gist(e)) for e in events], "  ")
        query = _QUERY.format(request_id)
        print(f'\nThe trace\n  sqlite3 "{gateway.trace_path}" "{query}"\n')
        print_table(trace.execute(query).fetchall(), "  ")


async def _play(gateway: Gateway, provider_socket: socket.socket, gateway_socket: socket.socket) -> httpx.Response:
    stream = Response((_DATA / "reply.sse").read_bytes(), media_type="text/event-stream")
    provider = uvicorn.Server(uvicorn_config(Starlette(routes=[Route("/{path:path}", stream, methods=["POST"])])))
    server = GatewayServer(gateway)
    async with anyio.create_task_group() as tasks, httpx.AsyncClient(trust_env=False, timeout=60) as client:
        tasks.start_soon(provider.serve, [provider_socket])
        tasks.start_soon(server.serve, [gateway_socket])
        reply = await client.post(
            f"{base_url(gateway_socket)}/responses", content=(_DATA / "request.json").read_bytes()
        )
        provider.should_exit = server.should_exit = True
    return reply


def _gist(event: dict[str, Any]) -> str:
    if "delta" in event:
        return repr(event["delta"][:56])
    return str(event.get("item", {}).get("type", ""))
