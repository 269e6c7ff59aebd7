"""A gateway for one run of Codex. It has a port of its own, so that no other run can come to depend on it."""

import os
import subprocess
import sys
from pathlib import Path

from godex_py.codex.catalog import Entry
from godex_py.codex.installation import CodexError
from godex_py.codex.running import model_list
from godex_py.util.files import private_file

_LOG_BYTES = 5_000_000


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
        entries = model_list(self.url, token).models
        if not entries:
            raise CodexError(f"the gateway did not start; see {self._log}")
        return entries
