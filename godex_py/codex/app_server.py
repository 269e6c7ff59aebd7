"""Codex's `app-server`: the JSON-RPC interface through which editors list and open its threads."""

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

_PATIENCE_SECONDS = 60


class AppServer:
    """One `codex app-server` process. A message is one line of JSON, in either direction."""

    def __init__(self, process: "subprocess.Popen[str]", stderr: IO[bytes]) -> None:
        self._process = process
        self._stderr = stderr
        self._calls = 0

    def send(self, message: str) -> None:
        assert self._process.stdin
        with suppress(OSError):  # it has ended, which the reader will find
            print(message, file=self._process.stdin, flush=True)

    def messages(self) -> Iterator[str]:
        assert self._process.stdout
        return self._process.stdout

    def initialize(self) -> None:
        self.call("initialize", clientInfo={"name": "godex", "version": __version__})

    def call(self, method: str, **parameters: Any) -> Any:
        self._calls += 1
        self.send(json.dumps({"id": self._calls, "method": method, "params": parameters}))
        deadline = threading.Timer(_PATIENCE_SECONDS, self._process.terminate)
        deadline.start()
        try:
            return self._result()
        finally:
            deadline.cancel()

    def _result(self) -> Any:
        for line in self.messages():
            if not line.startswith("{"):  # a wrapper script may print lines of its own
                continue
            match json.loads(line):
                case {"id": self._calls, "result": result}:
                    return result
                case {"id": self._calls, "error": {"message": message}}:
                    raise CodexError(f"Codex cannot look the thread up: {message}")
        self._stderr.seek(0)
        raise CodexError(f"`codex app-server` gave no answer: {last_line(self._stderr.read())}")


@contextmanager
def app_server(codex: Path, options: Sequence[str], environ: Mapping[str, str]) -> Iterator[AppServer]:
    command = command_line(codex, [*options, "app-server"])
    with tempfile.TemporaryFile() as stderr:
        process = subprocess.Popen(
            command, env=environ, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=stderr, encoding="utf-8"
        )
        assert process.stdin
        try:
            yield AppServer(process, stderr)
        finally:
            with suppress(OSError):
                process.stdin.close()  # which ends it, also where it is the child of npm's launcher
            with suppress(subprocess.TimeoutExpired):
                process.wait(_PATIENCE_SECONDS)
            process.kill()


def last_line(printed: bytes) -> str:
    """Codex prints its warnings first, and last the reason why it ends."""
    return printed.decode(errors="replace").strip().rpartition("\n")[2]
