"""Runs a program apart from the user's files and keys, and leaves none of its processes behind.

Whatever touches the disk runs in a thread, so that a slow one holds up only this run.
"""

import os
import re
import signal
import subprocess
import sys
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import asynccontextmanager, suppress
from pathlib import Path
from typing import IO, Annotated

import anyio
from anyio.abc import Process
from msgspec import Meta, Struct

from godex_py.config import Positive
from godex_py.providers.errors import is_out_of_files
from godex_py.util.clock import Timer, clock
from godex_py.util.executables import BATCH_SUFFIXES, find_executable

# What a program needs to start, to find its login and to reach its vendor. No key and no base URL.
_INHERITED = re.compile(
    r"PATH|HOME|USER|LOGNAME|LANG|LC_\w+|TZ|TMPDIR|XDG_\w+_(HOME|DIR)|DBUS_SESSION_BUS_ADDRESS"
    r"|(HTTPS?|ALL|NO)_PROXY|SSL_CERT_(FILE|DIR)|NODE_EXTRA_CA_CERTS|DO_NOT_TRACK"
    r"|SYSTEM(ROOT|DRIVE)|WINDIR|COMSPEC|PATHEXT|TE?MP|USER(NAME|PROFILE)|HOME(DRIVE|PATH)|(LOCAL)?APPDATA"
    r"|PROGRAM(DATA|FILES)",
    re.IGNORECASE,
)
_SPECIAL_IN_BATCH_FILES = re.compile(r"[&|<>^%!\r\n]")
_GRACE_SECONDS = 2
_GLANCE_SECONDS = 0.5
_KEPT_OF_STDERR = 500
_LONGEST_ANSWER = 32_000_000


class Options(Struct):
    program: str | None = None  # a path, or a name on PATH
    concurrency: Annotated[int, Meta(ge=1)] = 2
    max_queue: Annotated[int, Meta(ge=0)] = 16
    max_seconds: Positive = 600
    env: dict[str, str] = {}

    def __post_init__(self) -> None:
        if any(not name or "=" in name or "\0" in name + value for name, value in self.env.items()):
            raise ValueError("env has a name or a value that no variable can have")


class ProgramError(Exception):
    """A run went wrong in a way that the program itself does not report."""

    def __init__(self, code: str, detail: str) -> None:
        super().__init__(detail)
        self.code = code
        self.detail = detail


class Command(Struct):
    arguments: Sequence[str]
    stdin: bytes = b""
    env: Mapping[str, str] = {}
    prints_json: bool = True


class Child:
    """A running program: its output, its exit code and the end of its stderr."""

    def __init__(self, process: Process, stderr: IO[bytes]) -> None:
        self._process = process
        self._stderr = stderr
        self._overrun: ProgramError | None = None

    async def read(self) -> bytes:
        """The next of its output. Nothing, once that has ended and the program has too."""
        assert self._process.stdout
        with suppress(anyio.EndOfStream):
            while True:
                had_ended = self._process.returncode is not None
                with anyio.move_on_after(_GLANCE_SECONDS):
                    return await self._process.stdout.receive()
                if had_ended:  # a process that it left behind holds the pipe open
                    break
        if self._process.returncode is None:
            await self._process.wait()
        if self._overrun:
            raise self._overrun
        return b""

    @property
    def exit_code(self) -> int | None:
        return self._process.returncode

    async def stderr(self, most: int = _KEPT_OF_STDERR) -> str:
        """Its last lines. Whole ones, since half a key would not be masked."""
        return await anyio.to_thread.run_sync(self._read_stderr, most)

    def _read_stderr(self, most: int) -> str:
        start = max(self._stderr.seek(0, os.SEEK_END) - most, 0)
        self._stderr.seek(start)
        text = self._stderr.read(most).decode(errors="replace").strip()
        return re.split(r"\n" if "\n" in text else r"\s", text, maxsplit=1)[-1] if start else text

    def expire(self, seconds: float) -> None:
        self._overrun = ProgramError("program_timeout", f"{seconds:g} s")
        self._signal_group(force=True)

    async def end(self) -> None:
        """Ask first: it may be in the middle of saving a renewed login."""
        try:
            self._signal_group(force=False)
            with anyio.move_on_after(_GRACE_SECONDS, shield=True):
                while self._process.returncode is None:
                    await anyio.sleep(0.005)  # `wait` can also wait for a pipe that nobody reads any more
        finally:
            self._signal_group(force=True)
            with anyio.move_on_after(_GRACE_SECONDS, shield=True):
                await self._process.aclose()

    def _signal_group(self, *, force: bool) -> None:
        """The group, because npm's launchers are parents that do not take their child with them."""
        if sys.platform != "win32":
            with suppress(ProcessLookupError, PermissionError):  # macOS says the latter of a group of zombies
                os.killpg(self._process.pid, signal.SIGKILL if force else signal.SIGTERM)
        elif self._process.returncode is None:
            taskkill = Path(os.environ["SYSTEMROOT"], "System32", "taskkill.exe")
            subprocess.run([taskkill, "/F", "/T", "/PID", str(self._process.pid)], capture_output=True)


class Site:
    """The place of one run: a private folder for its files, and within that an empty working directory."""

    def __init__(self, executable: str, options: Options, own_variables: Sequence[str], folder: Path) -> None:
        self.options = options
        self.folder = folder
        self._executable = executable
        self._env = {k: v for k, v in os.environ.items() if _INHERITED.fullmatch(k) or k in own_variables} | options.env
        self._deadline = clock.now() + options.max_seconds

    async def file(self, name: str, content: bytes) -> str:
        path = self.folder / name
        await anyio.Path(path).write_bytes(content)
        return str(path)

    @asynccontextmanager
    async def running(self, command: Command) -> AsyncIterator[Child]:
        # With files for stdin and stderr, neither side can block on a full pipe.
        async with (
            anyio.TemporaryFile(dir=str(self.folder)) as stdin,
            anyio.TemporaryFile(dir=str(self.folder)) as stderr,
        ):
            await stdin.write(command.stdin)
            await stdin.seek(0)
            with anyio.CancelScope(shield=True):
                child = Child(await self._start(command, stdin.wrapped, stderr.wrapped), stderr.wrapped)
            # A timer, so that the limit also holds while a slow client keeps the output from being read.
            timer = Timer(self._deadline - clock.now(), lambda: child.expire(self.options.max_seconds))
            try:
                yield child
            finally:
                timer.cancel()
                await child.end()

    async def output(self, command: Command, *, is_help: bool = False) -> str:
        """All that a short command prints. Help may come on either stream, and with any exit code."""
        printed = bytearray()
        async with self.running(command) as child:
            while read := await child.read():
                printed += read
                if len(printed) > _LONGEST_ANSWER:
                    raise ProgramError("program_failed", f"`{command.arguments[0]}` prints without end")
            if is_help:
                return printed.decode(errors="replace") + await child.stderr(_LONGEST_ANSWER)
            if child.exit_code != 0:
                asked = " ".join(command.arguments[:2])
                words = await child.stderr()
                raise ProgramError("program_failed", f"`{asked}` ended with code {child.exit_code}: {words}")
        return printed.decode(errors="replace")

    async def _start(self, command: Command, stdin: IO[bytes], stderr: IO[bytes]) -> Process:
        is_batch_file = self._executable.lower().endswith(BATCH_SUFFIXES)
        if is_batch_file and (special := _SPECIAL_IN_BATCH_FILES.search("".join(command.arguments))):
            raise ProgramError("program_missing", f"{self._executable} is a batch file, and cannot take {special[0]!r}")
        try:
            return await anyio.open_process(
                [self._executable, *command.arguments],
                stdin=stdin,
                stderr=stderr,
                cwd=self.folder / "empty",
                env={**self._env, **command.env},
                start_new_session=sys.platform != "win32",
                creationflags=getattr(subprocess, "CREATE_NO_WINDOW", 0),
            )
        except OSError as error:
            raise _system_failure(error, "program_missing", f"{self._executable}: {error.strerror}") from None


@asynccontextmanager
async def site_for(name: str, options: Options, own_variables: Sequence[str]) -> AsyncIterator[Site]:
    executable = await anyio.to_thread.run_sync(find_program, options.program or name)
    try:
        async with anyio.TemporaryDirectory(prefix="godex-", ignore_cleanup_errors=True) as folder:
            await anyio.Path(folder, "empty").mkdir()
            yield Site(executable, options, own_variables, Path(folder).absolute())
    except OSError as error:
        raise _system_failure(error, "program_failed", f"its temporary files: {error}") from None


def _system_failure(error: OSError, code: str, detail: str) -> ProgramError:
    """The failure with this code and detail, unless the real cause is the gateway's limit on open files."""
    if is_out_of_files(error):
        return ProgramError("too_many_open_files", "the gateway has too many open files")
    return ProgramError(code, detail)


def find_program(program: str) -> str:
    found = find_executable(program)
    if found is None:
        is_name = Path(program).name == program
        raise ProgramError("program_missing", f"{program} is {'not on PATH' if is_name else 'no executable file'}")
    return str(found)
