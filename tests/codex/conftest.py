"""A user with the real Codex, a scratch home and a simulated provider."""

import json
import os
import subprocess
import sys

import pytest
import yaml
from codex_cli_bin import bundled_codex_path

from tests.support.codex import SETTINGS, TIMEOUT_SECONDS
from tests.support.process import NO_RECOVERY, free_port
from tests.support.simulator import Simulator


class User:
    """Someone with the real Codex on PATH, no login, a key variable and a config that names only an address."""

    def __init__(self, scratch, provider):
        self.provider = provider
        self.workspace, self.godex_home, self.codex_home, self.bin = (
            scratch / name for name in ("workspace", "godex", "codex home", "bin")
        )
        for folder in (self.workspace, self.godex_home, self.codex_home, self.bin):
            folder.mkdir()
        (self.bin / "codex").symlink_to(bundled_codex_path())
        self.codex_config = self.codex_home / "config.toml"
        self.codex_config.write_text(SETTINGS, encoding="utf-8")
        self.env = {
            "PATH": f"{self.bin}{os.pathsep}{os.defpath}",
            "HOME": str(scratch),
            "GODEX_HOME": str(self.godex_home),
            "CODEX_HOME": str(self.codex_home),
            "DEEPSEEK_API_KEY": provider.key,
        }
        self.started = []
        self.configure()

    def configure(self, server=None, **sections):
        """Write the user's godex.yaml anew, with these sections over the usual ones."""
        providers = {"deepseek": {"endpoint": {"base_url": self.provider.url}}}
        self.config = {"server": {"port": free_port(), **(server or {})}, "providers": providers}
        self.config |= NO_RECOVERY | sections
        (self.godex_home / "godex.yaml").write_text(yaml.safe_dump(self.config), encoding="utf-8")

    def start(self, program, *arguments, stdin=subprocess.DEVNULL):
        """Start `godex` or `codex` in the workspace. The fixture kills it at the end of the test."""
        command = [sys.executable, "-P", "-m", "godex_py"] if program == "godex" else [self.bin / program]
        process = subprocess.Popen(
            [*command, *arguments],
            cwd=self.workspace,
            env=self.env,
            stdin=stdin,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            encoding="utf-8",
            start_new_session=True,
        )
        self.started.append(process)
        return process

    def run(self, *command, stdin=subprocess.DEVNULL):
        process = self.start(*command, stdin=stdin)
        stdout, stderr = process.communicate(timeout=TIMEOUT_SECONDS)
        return subprocess.CompletedProcess(command, process.returncode, stdout, stderr)

    def ask_app_server(self, method, **parameters):
        """Call a method of `codex app-server`, as the desktop app and the IDE do, and return its result."""
        server = self.start("codex", "app-server", stdin=subprocess.PIPE)
        handshake = ("initialize", {"clientInfo": {"name": "codex_test", "version": "1"}})
        for number, (name, params) in enumerate([handshake, (method, parameters)]):
            print(json.dumps({"id": number, "method": name, "params": params}), file=server.stdin, flush=True)
            answer = next(message for message in map(json.loads, server.stdout) if message.get("id") == number)
        server.communicate(timeout=TIMEOUT_SECONDS)
        return answer["result"]


@pytest.fixture
def user(tmp_path):
    with Simulator("deepseek") as provider:
        user = User(tmp_path, provider)
        yield user
        for process in user.started:
            with process:
                process.kill()
