"""The user's own Codex: where it is, its version, its home and its login."""

import os
import re
import subprocess
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from godex_py.util.executables import BATCH_SUFFIXES, find_executable, search_path

NOT_INSTALLED = "Codex is not on PATH; install it with `npm install -g @openai/codex`"
PROVIDER = "godex"  # Codex files each thread under this id, so it must never change
_PATIENCE_SECONDS = 20
_NPM_SCRIPT = "node_modules/@openai/codex/bin/codex.js"
_SCRIPT_IN_BATCH_FILE = re.compile(r'"%~?dp0%?\\([^"%]*codex\.js)"')  # %dp0% is the batch file's own folder


class CodexError(Exception):
    """Codex cannot be started or set up. The message is one line, with the fix."""


def find_codex(environ: Mapping[str, str] = os.environ) -> Path | None:
    return find_executable("codex", environ)


def codex_environment(codex: Path) -> dict[str, str]:
    """Our environment, in which the script that starts Codex will not look for `node` in the working directory."""
    environ = dict(os.environ)
    # An empty PATH would mean the working directory again.
    environ["PATH"] = os.pathsep.join(search_path() or [str(codex.parent)])
    if codex.suffix.lower() in BATCH_SUFFIXES:
        environ["NoDefaultCurrentDirectoryInExePath"] = "1"  # or cmd.exe looks there first, whatever PATH says
    return environ


def command_line(codex: Path, arguments: Sequence[str]) -> list[str]:
    """The command that starts Codex, with no batch file in it where that can be avoided.

    Windows runs a batch file through cmd.exe, which would take part of a prompt for a command, and which looks for
    `node` in the working directory first.
    """
    command = [str(codex), *arguments]
    if codex.suffix.lower() not in BATCH_SUFFIXES:
        return command
    fix = "put codex.exe on PATH, or install with npm"
    if script := _script_of(codex):
        node = find_executable(str(codex.with_name("node"))) or find_executable("node")
        if node is None:
            raise CodexError(f"{codex} needs node, which is not on PATH; install Node.js")
        command = [str(node), str(script), *arguments]
        if node.suffix.lower() not in BATCH_SUFFIXES:
            return command
    if namesake := _node_in_working_directory():
        raise CodexError(f"{command[0]} might run {namesake} from the working directory; {fix}")
    if special := re.search(r"[&|<>^%!\r\n]", "".join(arguments)):
        raise CodexError(f"{command[0]} cannot be given {special[0]!r} safely; {fix}")
    return command


def _script_of(batch_file: Path) -> Path | None:
    """The script that this batch file gives to `node`, if it is one that npm or pnpm wrote."""
    relative = _NPM_SCRIPT
    with suppress(OSError):
        if named := _SCRIPT_IN_BATCH_FILE.search(batch_file.read_text(encoding="utf-8", errors="replace")):
            relative = named[1].replace("\\", "/")
    script = batch_file.parent / relative
    return script if script.exists() else None


def _node_in_working_directory() -> Path | None:
    suffixes = os.environ.get("PATHEXT", ".COM;.EXE;.BAT;.CMD;.JS").lower().split(";")
    files = (Path(f"node{suffix}") for suffix in suffixes)
    return next((file for file in files if file.is_file()), None)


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
            command_line(codex, arguments),
            env=codex_environment(codex),
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=_PATIENCE_SECONDS,
        )
    except (CodexError, OSError, subprocess.TimeoutExpired):
        return None
