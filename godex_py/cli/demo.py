"""`godex demo`: sends one scripted turn through the real server to a simulated provider.

The demo has its own ports and its own trace file, so it does not disturb a running gateway.
"""

import json
import socket
import sqlite3
from argparse import Namespace
from contextlib import closing
from importlib import resources
from pathlib import Path
from typing import Any

import anyio
import httpx
import uvicorn
from starlette.applications import Starlette
from starlette.responses import Response
from starlette.routing import Route

from godex_py.cli.main import CommandError
from godex_py.cli.terminal import cut_to_width, print_decisions, print_table
from godex_py.config import Config, home
from godex_py.protocol import sse
from godex_py.protocol.decisions import Decision
from godex_py.responses.gateway import Gateway, build_gateway
from godex_py.server.process.listener import base_url, listen
from godex_py.server.process.uvicorn_server import GatewayServer, uvicorn_config
from godex_py.util.files import ensure_private_file

_DEMO_DATA = resources.files(__package__) / "demo_data"
_DELTA_WIDTH = 56
_DECISIONS_QUERY = "SELECT subject, action, reason, count FROM decisions WHERE request_id = ?"
# This query is printed for the user to run, so the request id is written into it and not bound.
_EXAMPLE_QUERY = (
    "SELECT side, seq, type, substr(payload, -60) AS ending FROM events"
    " WHERE request_id = '{}' AND seq BETWEEN 2 AND 5 ORDER BY side DESC, seq"
)


def run_demo(arguments: Namespace) -> None:
    """Run the turn, then print its decisions, its events and an example query on its trace."""
    print("Demo: the provider is simulated. It plays a recorded-style stream; no model or key is involved.")
    provider_socket = listen("127.0.0.1", 0)
    gateway_socket = listen("127.0.0.1", 0)
    provider = {"spec": "deepseek", "endpoint": {"base_url": base_url(provider_socket)}, "price": None}
    gateway = build_gateway(Config(providers={"demo": provider}), home() / "demo", environ={})
    _create_trace_file(gateway.trace_path)
    reply = anyio.run(_run_turn, gateway, provider_socket, gateway_socket)
    _print_turn(reply, gateway.trace_path)


def _create_trace_file(path: Path) -> None:
    try:
        home().mkdir(mode=0o700, parents=True, exist_ok=True)
        ensure_private_file(path)
    except OSError as error:
        raise CommandError(f"{path}: {error.strerror}; set GODEX_HOME to a folder you can write") from None


async def _run_turn(gateway: Gateway, provider_socket: socket.socket, gateway_socket: socket.socket) -> httpx.Response:
    """Start the simulated provider and the gateway, post the demo's request, and stop them both."""
    scripted_reply = Response((_DEMO_DATA / "reply.sse").read_bytes(), media_type="text/event-stream")
    provider_app = Starlette(routes=[Route("/{path:path}", scripted_reply, methods=["POST"])])
    provider_server = uvicorn.Server(uvicorn_config(provider_app))
    gateway_server = GatewayServer(gateway)
    async with anyio.create_task_group() as tasks, httpx.AsyncClient(trust_env=False, timeout=60) as client:
        tasks.start_soon(provider_server.serve, [provider_socket])
        tasks.start_soon(gateway_server.serve, [gateway_socket])
        request_body = (_DEMO_DATA / "request.json").read_bytes()
        reply = await client.post(f"{base_url(gateway_socket)}/responses", content=request_body)
        provider_server.should_exit = gateway_server.should_exit = True
    return reply


def _print_turn(reply: httpx.Response, trace_path: Path) -> None:
    request_id = reply.headers["x-request-id"]
    print("\nRequest: gpt-5.5 at medium effort, with apply_patch and web_search, is asked to fix calc.py")
    with closing(sqlite3.connect(trace_path)) as trace:
        print_decisions(Decision(*row) for row in trace.execute(_DECISIONS_QUERY, [request_id]))

        print("\nEvents that the client received")
        events = [json.loads(data) for data in sse.EventParser().feed(reply.content) if data != b"[DONE]"]
        print_table([(event["sequence_number"], event["type"], _summarize_event(event)) for event in events], "  ")

        query = _EXAMPLE_QUERY.format(request_id)
        print(f'\nThe trace\n  sqlite3 "{trace_path}" "{query}"\n')
        print_table(trace.execute(query).fetchall(), "  ")


def _summarize_event(event: dict[str, Any]) -> str:
    """Return the start of the event's delta, or else the type of its item, if it has one."""
    if "delta" in event:
        return repr(cut_to_width(event["delta"], _DELTA_WIDTH))
    return str(event.get("item", {}).get("type", ""))
