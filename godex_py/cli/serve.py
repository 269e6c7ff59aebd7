"""`godex serve`."""

import gc
import logging
import os
import socket
import sys
from argparse import Namespace
from collections.abc import MutableSequence
from contextlib import suppress
from itertools import takewhile

import msgspec

from godex_py import __version__
from godex_py.cli.config import provider_lines
from godex_py.cli.log import start_logging
from godex_py.cli.main import CommandError
from godex_py.cli.settings import settings
from godex_py.cli.terminal import printable
from godex_py.config import Config, Server, home
from godex_py.responses.gateway import Gateway, build_gateway
from godex_py.responses.state.counters import Counters
from godex_py.server.process.listener import allow_many_connections, base_url, listen
from godex_py.util.validation import validate

_KEPT_BUFFER_BYTES = 12_000_000


def serve(arguments: Namespace) -> None:
    with settings(arguments) as config:
        config.server.host = arguments.host or config.server.host
        config.server.port = config.server.port if arguments.port is None else arguments.port
        config.server.workers = config.server.workers if arguments.workers is None else arguments.workers
        if arguments.launcher:
            config.server.workers = 1
        config.server = validate(msgspec.to_builtins(config.server), Server, "server")
        gateway = build_gateway(config, home())
        gateway.proxies()
        listener = listen(config.server.host, config.server.port)
    if arguments.launcher:
        print(base_url(listener), flush=True)
        sys.stdout = sys.stderr  # the launcher reads that one line; the rest is for the log
    if config.server.workers == 1:
        start_logging(config.logging, gateway.counters)
        _greet(gateway, base_url(listener))
        _run(gateway, listener, arguments.launcher)
    else:
        from godex_py.server.process.workers import shared_cells, supervise

        cells = shared_cells(gateway.counters.size)
        start_logging(config.logging, Counters(config.server, cells, config.server.workers))
        _greet(gateway, base_url(listener))
        if not supervise(_work, config.server.workers, listener, cells, config, os.getpid()):
            raise CommandError("the workers keep ending; the lines above say why")


def _work(number: int, cells: MutableSequence[int], listener: socket.socket, config: Config, parent: int) -> None:
    counters = Counters(config.server, cells, number)
    start_logging(config.logging, counters)
    with suppress(KeyboardInterrupt):
        _run(build_gateway(config, home(), counters=counters), listener, parent)


def _run(gateway: Gateway, listener: socket.socket, parent: int | None) -> None:
    # Only now, as the port is open already and early clients can queue while these load.
    from godex_py.server.process.stop_signals import when_parent_ends
    from godex_py.server.process.uvicorn_server import GatewayServer

    server = GatewayServer(gateway)
    if parent:
        when_parent_ends(parent, lambda: setattr(server, "should_exit", True))
    allow_many_connections()
    # Once it has freed a block this large, glibc stops returning a request's buffers to the system after each use.
    # Getting their pages back took a tenth of a turn's time.
    bytes(_KEPT_BUFFER_BYTES)
    gc.freeze()  # what is loaded by now lives for good, and need not be scanned again
    sys.setswitchinterval(0.001)  # or on a busy gateway the trace waits 5 ms after each statement, and falls behind
    server.run([listener])


def _greet(gateway: Gateway, url: str) -> None:
    lines = _greeting(gateway, url)
    if gateway.config.logging.format == "json":
        logging.getLogger("godex").info("%s", "; ".join(takewhile(bool, lines)))
    else:
        print(*map(printable, lines), sep="\n")


def _greeting(gateway: Gateway, url: str) -> list[str]:
    config, default = gateway.config, gateway.router.default
    if not config.trace.enabled:
        trace = "Trace: off"
    elif config.trace.capture_payload:
        trace = f"Trace: {gateway.trace_path} holds whole prompts and replies, also with store:false"
    else:
        trace = f"Trace: {gateway.trace_path}, without prompts and replies"
    lines = [f"godex-py {__version__} listening on {url}", *provider_lines(gateway), trace, ""]
    lines += ["Run `godex codex`, or `godex setup` once. By hand, put this at the top of Codex's config.toml:"]
    lines.append(f'  openai_base_url = "{url}"')
    if default and default.default_model:
        lines.append(f'  model = "{default.default_model}"')
    if config.server.api_keys:
        lines.append("Give Codex one of server.api_keys in CODEX_API_KEY.")
    return [*lines, ""]
