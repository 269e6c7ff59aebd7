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

from godex_py.codex.app_server import AppServer, app_server, last_line
from godex_py.codex.installation import CodexError, command_line

_OPENING_METHODS = ("thread/resume", "thread/fork", "thread/start")
_TOKEN_VARIABLE = "GODEX_PICKER_TOKEN"
_INVALID_REQUEST = -32600  # JSON-RPC's code


class Relay:
    """Joins each WebSocket to an `app-server` of its own. That can run commands, so a client must have the token."""

    def __init__(self, codex: Path, options: Sequence[str], environ: Mapping[str, str]) -> None:
        self._codex = codex
        self._options = options
        self._environ = environ
        self.token = secrets.token_urlsafe()
        self.has_choice = False
        self.thread_id: str | None = None  # None also if the choice is a new thread

    def check_token(self, connection: ServerConnection, request: Request) -> Response | None:
        given = "".join(request.headers.get_all("authorization"))
        if given.isascii() and secrets.compare_digest(given, f"Bearer {self.token}"):
            return None
        return connection.respond(HTTPStatus.UNAUTHORIZED, "")

    def serve(self, connection: ServerConnection) -> None:
        with suppress(ConnectionClosed), app_server(self._codex, self._options, self._environ) as server:
            threading.Thread(target=_pass_replies, args=(server, connection), daemon=True).start()
            for frame in connection:
                message = json.loads(frame)
                if message.get("method") in _OPENING_METHODS:
                    self.has_choice = True
                    self.thread_id = message["params"].get("threadId")
                    error = {"code": _INVALID_REQUEST, "message": "godex opens the thread"}
                    connection.send(json.dumps({"id": message["id"], "error": error}))
                else:
                    server.send(json.dumps(message))


def _pass_replies(server: AppServer, connection: ServerConnection) -> None:
    with suppress(ConnectionClosed), connection:
        for message in server.messages():
            connection.send(message)


def pick_thread(codex: Path, options: Sequence[str], words: Sequence[str], environ: Mapping[str, str]) -> str | None:
    """The id of the thread that the user picks, or None for a new one. If they quit the picker, this process exits."""
    relay = Relay(codex, options, environ)
    with serve(relay.serve, "127.0.0.1", 0, process_request=relay.check_token, max_size=None) as listener:
        threading.Thread(target=listener.serve_forever, daemon=True).start()
        address = f"ws://127.0.0.1:{listener.socket.getsockname()[1]}"
        remote = ["--remote", address, "--remote-auth-token-env", _TOKEN_VARIABLE]
        command = command_line(codex, [*options, *words, *remote])
        picker = subprocess.run(command, env={**environ, _TOKEN_VARIABLE: relay.token}, stderr=subprocess.PIPE)
    if relay.has_choice:
        return relay.thread_id
    if picker.returncode == 0:
        sys.exit()
    raise CodexError(f"Codex's picker failed, so give the thread's id or --last: {last_line(picker.stderr)}")
