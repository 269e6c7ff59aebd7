"""Codex's interactive interface, driven through tmux as a user drives it."""

import shlex
import shutil
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager

import pytest

from tests.support.codex import TIMEOUT_SECONDS

needs_tmux = pytest.mark.skipif(not shutil.which("tmux"), reason="tmux is not installed")


class Terminal:
    """The one window of a private tmux server."""

    def __init__(self, socket):
        self._socket = socket

    def tmux(self, *arguments):
        command = ["tmux", "-u", "-S", self._socket, "-f", "/dev/null", *arguments]
        return subprocess.run(command, capture_output=True, encoding="utf-8").stdout

    def wait_for(self, text):
        """Wait until the screen shows this text, and return the whole screen."""
        deadline = time.monotonic() + TIMEOUT_SECONDS
        while text not in (screen := self.tmux("capture-pane", "-p", "-J")):
            assert time.monotonic() < deadline, f"{text!r} is not on the screen:\n{screen}"
            time.sleep(0.05)
        return screen

    def press(self, *keys):
        self.tmux("send-keys", *keys)

    def submit(self, prompt):
        """Type a prompt and press Enter."""
        self.tmux("send-keys", "-l", prompt)
        self.wait_for(prompt)
        time.sleep(0.3)  # an Enter that follows quickly counts as a line break in pasted text
        self.press("Enter")


@contextmanager
def godex_codex(user, *arguments):
    """`godex codex` in a terminal of its own. When it ends, the screen says "exit code" and the number."""
    variables = [f"{name}={value}" for name, value in (user.env | {"TERM": "xterm-256color"}).items()]
    command = shlex.join(["env", "-i", *variables, sys.executable, "-P", "-m", "godex_py", "codex", *arguments])
    script = f"{command}; echo exit code $?; cat"
    with tempfile.TemporaryDirectory() as folder:  # a socket's path must be short
        terminal = Terminal(f"{folder}/tmux")
        terminal.tmux("new-session", "-d", "-x", "160", "-y", "40", "-c", user.workspace, "sh", "-c", script)
        try:
            yield terminal
        finally:
            terminal.tmux("kill-server")
