"""Shows Codex's own thread picker, and returns the choice without opening the thread.

A thread's model must be on Codex's command line, so the choice is needed before Codex really starts. For that, Codex
runs once with `--remote`, connected to its `app-server` through a relay. The relay passes everything on until Codex
asks to open a thread. It notes which one and refuses, and that ends this first run.
"""

import json
import secrets
import subprocess
import sys
import threading
from collections.abc import Mapping, Sequence
from contextlib import suppress
from http import HTTPStatus
from pathlib import Path

from websockets.exceptions import ConnectionClosed
from websockets.http11 import Request, Response
from websockets.sync.server import ServerConnection, serve

from godex_py.codex.app_server import AppServer, exit_reason, run_app_server
from godex_py.codex.installation import CodexError, command_line

_METHODS_THAT_OPEN_A_THREAD = ("thread/resume", "thread/fork", "thread/start")
_BEARER_TOKEN_VARIABLE = "GODEX_PICKER_TOKEN"
_INVALID_REQUEST = -32600  # JSON-RPC's error code


def pick_thread(codex: Path, options: Sequence[str], command: Sequence[str], environ: Mapping[str, str]) -> str | None:
    """The id of the thread that the user picks, or None for a new one. If they quit the picker, this process exits.

    `options` are Codex's global options, and `command` is `resume` or `fork` with its own.
    """
    relay = _Relay(codex, options, environ)
    with serve(relay.serve, "127.0.0.1", 0, process_request=relay.authenticate, max_size=None) as listener:
        threading.Thread(target=listener.serve_forever, daemon=True).start()
        address = f"ws://127.0.0.1:{listener.socket.getsockname()[1]}"
        remote_options = ["--remote", address, "--remote-auth-token-env", _BEARER_TOKEN_VARIABLE]
        picker = subprocess.run(
            command_line(codex, [*options, *command, *remote_options]),
            env={**environ, _BEARER_TOKEN_VARIABLE: relay.bearer_token},
            stderr=subprocess.PIPE,
        )
    if relay.has_choice:
        return relay.thread_id
    if picker.returncode == 0:
        sys.exit()
    raise CodexError(f"Codex's picker failed, so give the thread's id or --last: {exit_reason(picker.stderr)}")


class _Relay:
    """A WebSocket handler that joins each connection to an `app-server` of its own, and notes the chosen thread.

    An `app-server` can run commands, so a client must present the bearer token.
    """

    def __init__(self, codex: Path, options: Sequence[str], environ: Mapping[str, str]) -> None:
        self._codex = codex
        self._options = options
        self._environ = environ
        self.bearer_token = secrets.token_urlsafe()
        self.has_choice = False
        self.thread_id: str | None = None  # also None if the choice is a new thread

    def authenticate(self, connection: ServerConnection, request: Request) -> Response | None:
        """A 401 for a handshake without the bearer token, or None to accept it."""
        authorization = "".join(request.headers.get_all("authorization"))
        if authorization.isascii() and secrets.compare_digest(authorization, f"Bearer {self.bearer_token}"):
            return None
        return connection.respond(HTTPStatus.UNAUTHORIZED, "")

    def serve(self, connection: ServerConnection) -> None:
        """Pass one connection's messages on, except a request to open a thread."""
        with suppress(ConnectionClosed), run_app_server(self._codex, self._options, self._environ) as server:
            threading.Thread(target=_forward_replies, args=(server, connection), daemon=True).start()
            for frame in connection:
                message = json.loads(frame)
                if message.get("method") in _METHODS_THAT_OPEN_A_THREAD:
                    self.has_choice = True
                    self.thread_id = message["params"].get("threadId")
                    error = {"code": _INVALID_REQUEST, "message": "godex opens the thread"}
                    connection.send(json.dumps({"id": message["id"], "error": error}))
                else:
                    server.send(json.dumps(message))


def _forward_replies(server: AppServer, connection: ServerConnection) -> None:
    with suppress(ConnectionClosed), connection:
        for message in server.messages():
            connection.send(message)
