"""A client for `codex app-server`, the JSON-RPC interface through which editors list and open Codex's threads."""

import json
import subprocess
import tempfile
import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, Any

from godex_py import __version__
from godex_py.codex.installation import CodexError, command_line

_TIMEOUT_SECONDS = 60


class AppServer:
    """The connection to one `codex app-server` process. A message is one line of JSON, in either direction."""

    def __init__(self, process: "subprocess.Popen[str]", stderr: IO[bytes]) -> None:
        self._process = process
        self._stderr = stderr
        self._request_id = 0  # of the latest call

    def send(self, message: str) -> None:
        """Send one message, without waiting for a reply."""
        assert self._process.stdin
        with suppress(OSError):  # the process has ended, which the next read will show
            print(message, file=self._process.stdin, flush=True)

    def messages(self) -> Iterator[str]:
        """The lines that the process prints, until it ends."""
        assert self._process.stdout
        return self._process.stdout

    def initialize(self) -> None:
        """Make the handshake that must come before any other call."""
        self.call("initialize", clientInfo={"name": "godex", "version": __version__})

    def call(self, method: str, **parameters: Any) -> Any:
        """Call a method and return its result. A process that does not reply in time is terminated."""
        self._request_id += 1
        self.send(json.dumps({"id": self._request_id, "method": method, "params": parameters}))
        deadline = threading.Timer(_TIMEOUT_SECONDS, self._process.terminate)
        deadline.start()
        try:
            return self._read_result()
        finally:
            deadline.cancel()

    def _read_result(self) -> Any:
        for line in self.messages():
            if not line.startswith("{"):  # a wrapper script may print lines of its own
                continue
            match json.loads(line):
                case {"id": self._request_id, "result": result}:
                    return result
                case {"id": self._request_id, "error": {"message": message}}:
                    raise CodexError(f"Codex cannot look the thread up: {message}")
        self._stderr.seek(0)
        raise CodexError(f"`codex app-server` gave no answer: {exit_reason(self._stderr.read())}")


@contextmanager
def run_app_server(codex: Path, options: Sequence[str], environ: Mapping[str, str]) -> Iterator[AppServer]:
    """Run `codex app-server` with these options for the duration of the `with` block."""
    command = command_line(codex, [*options, "app-server"])
    with tempfile.TemporaryFile() as stderr:
        process = subprocess.Popen(
            command, env=environ, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=stderr, encoding="utf-8"
        )
        assert process.stdin
        try:
            yield AppServer(process, stderr)
        finally:
            # Closing its input ends the server, even where our own child is only npm's launcher.
            with suppress(OSError):
                process.stdin.close()
            with suppress(subprocess.TimeoutExpired):
                process.wait(_TIMEOUT_SECONDS)
            process.kill()


def exit_reason(stderr: bytes) -> str:
    """The last line of Codex's error output, which says why it ended. The lines before it are warnings."""
    return stderr.decode(errors="replace").strip().rpartition("\n")[2]
