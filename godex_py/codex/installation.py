"""The user's own Codex: where it is, its version, its home and its login."""

import os
import re
import shutil
import subprocess
from collections.abc import Mapping, Sequence
from pathlib import Path

NOT_INSTALLED = "Codex is not on PATH; install it with `npm install -g @openai/codex`"
PROVIDER = "godex"  # Codex files each thread under this id, so it must never change
_PATIENCE_SECONDS = 20


class CodexError(Exception):
    """Codex cannot be started or set up. The message is one line, with the fix."""


def find_codex(environ: Mapping[str, str] = os.environ) -> Path | None:
    found = shutil.which("codex", path=environ.get("PATH", os.defpath))
    return Path(found).absolute() if found else None


def command_line(codex: Path, arguments: Sequence[str]) -> list[str]:
    """Windows runs a batch file through cmd.exe, which would take part of a prompt for a command."""
    if codex.suffix.lower() not in (".cmd", ".bat"):
        return [str(codex), *arguments]
    script = codex.parent / "node_modules" / "@openai" / "codex" / "bin" / "codex.js"
    if script.exists() and (node := shutil.which("node")):
        return [node, str(script), *arguments]
    if special := re.search(r"[&|<>^%!\r\n]", "".join(arguments)):
        raise CodexError(f"{codex} cannot be given {special[0]!r} safely; put codex.exe on PATH, or install with npm")
    return [str(codex), *arguments]


def codex_home(environ: Mapping[str, str] = os.environ) -> Path:
    return Path(environ.get("CODEX_HOME") or "~/.codex").expanduser().absolute()


def codex_version(codex: Path) -> tuple[int, ...] | None:
    answer = _ask(codex, "--version")
    match = answer and re.search(rb"\d+\.\d+\.\d+", answer.stdout)
    return tuple(map(int, match[0].split(b"."))) if match else None


def is_logged_in(codex: Path) -> bool:
    """Codex is asked, because the login may be in the system's keyring."""
    answer = _ask(codex, "login", "status")
    return answer is not None and answer.returncode == 0


def _ask(codex: Path, *arguments: str) -> subprocess.CompletedProcess[bytes] | None:
    try:
        return subprocess.run(
            [codex, *arguments], stdin=subprocess.DEVNULL, capture_output=True, timeout=_PATIENCE_SECONDS
        )
    except (OSError, subprocess.TimeoutExpired):
        return None
