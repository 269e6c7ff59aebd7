"""`godex trace web`."""

import secrets
from argparse import Namespace

import uvicorn

from godex_py.cli.main import CommandError
from godex_py.cli.terminal import printable
from godex_py.cli.trace.common import trace_path
from godex_py.server.process.listener import listen
from godex_py.trace.viewer.app import create_viewer
from godex_py.util.validation import ConfigError


def web(arguments: Namespace) -> None:
    try:
        listener = listen("127.0.0.1", arguments.port)
    except ConfigError as error:
        raise CommandError(str(error).removeprefix("server.port: ")) from None  # that setting is the gateway's
    token = secrets.token_urlsafe(24)
    print(f"http://127.0.0.1:{listener.getsockname()[1]}/?token={token}")
    print(printable(f"Open this address to see {trace_path()}. Ctrl-C ends the viewer."), flush=True)
    # The gateway's own uvicorn settings would load all of the gateway.
    settings = uvicorn.Config(
        create_viewer(trace_path(), token),
        ws="none",
        log_level="warning",
        proxy_headers=False,
        server_header=False,
        timeout_graceful_shutdown=1,
    )
    uvicorn.Server(settings).run([listener])
