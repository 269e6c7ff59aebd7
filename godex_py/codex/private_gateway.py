"""A gateway for one run of Codex. It has a port of its own, so that no other run can come to depend on it."""

import os
import subprocess
import sys
import threading
import time
from collections.abc import Callable
from pathlib import Path

from godex_py.codex.catalog import Entry
from godex_py.codex.installation import CodexError
from godex_py.codex.running import served_catalog
from godex_py.database import private_file

_LOG_BYTES = 5_000_000
_POLL_SECONDS = 0.05


class PrivateGateway:
    """Runs for as long as this process does, also after it has become Codex."""

    def __init__(self, config: Path | None, home: Path) -> None:
        self._log = private_file(home / "codex-gateway.log")
        if self._log.stat().st_size > _LOG_BYTES:
            self._log.write_bytes(b"")
        # Without -P, Python would import modules from the working directory, which may be a stranger's repository.
        command = [sys.executable, "-P", "-m", "godex_py", "serve", "--host=127.0.0.1", "--port=0"]
        command += [f"--launcher={os.getpid()}", *([f"--config={config}"] if config else [])]
        with self._log.open("ab") as log:
            self._process = subprocess.Popen(
                command,
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=log,
                # Away from the terminal, where Ctrl-C is meant for Codex: a session on POSIX, a console on Windows.
                start_new_session=True,
                creationflags=getattr(subprocess, "CREATE_NO_WINDOW", 0),
            )
        assert self._process.stdout
        self.url = self._process.stdout.readline().decode().strip()

    def catalog(self, token: str | None) -> list[Entry]:
        try:
            return served_catalog(self.url, token)
        except CodexError:
            raise CodexError(f"the gateway did not start; see {self._log}") from None


def when_launcher_ends(launcher: int, stop: Callable[[], None]) -> None:
    """The gateway's side. It watches instead of being told, as a killed launcher can tell nobody."""

    def watch() -> None:
        if sys.platform == "win32":  # there a process keeps its parent's id for good
            import _winapi

            _winapi.WaitForSingleObject(_winapi.OpenProcess(_winapi.SYNCHRONIZE, False, launcher), _winapi.INFINITE)
        else:
            while os.getppid() == launcher:
                time.sleep(_POLL_SECONDS)
        stop()

    threading.Thread(target=watch, daemon=True).start()
