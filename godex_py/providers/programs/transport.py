"""A transport that stands in for the network: a request starts a program, whose output comes back as an event stream.

Whatever else happens in a run becomes an event too, even a missing program. So the trace holds it, and it replays.
The types of these events are:

- `godex.omitted`: a part of the request could not be given to the program.
- `godex.text`: output of a program that prints plain text.
- `godex.notice`: a line that is not a JSON object, from a program that prints JSON.
- `godex.error`: a wrapper around an error event of the program.
- `godex.exit`: the program has ended, with this exit code and stderr.
- `godex.failure`: the run has failed with a `ProgramError`.
"""

import codecs
import re
from collections.abc import AsyncGenerator, AsyncIterator
from contextlib import asynccontextmanager
from functools import partial
from typing import Any

import anyio
import httpx
import msgspec

from godex_py.protocol.json_text import JSON_ERRORS, without_lone_surrogates
from godex_py.providers.codecs.base import Codec
from godex_py.providers.codecs.encoding import encode_json
from godex_py.providers.codecs.reader import decode_object
from godex_py.providers.programs import prompt
from godex_py.providers.programs.process import ChildProcess, Options, ProgramError, open_workspace
from godex_py.providers.programs.program import Program
from godex_py.providers.programs.reply import ProgramReader
from godex_py.providers.registry.target import Provider, Target
from godex_py.util.clock import fail_after

# A model id becomes a command-line argument, so it must never look like an option.
_MODEL_ID = re.compile(r"\w[\w .:/@()\[\]-]{0,199}", re.ASCII)


def codec_for(reader: type[ProgramReader]) -> Codec:
    """Build the codec of the program whose output this class reads."""
    return Codec(
        encode_messages=prompt.encode_messages,
        body=prompt.build_body,
        url=lambda target: httpx.URL(target.provider.base_url),
        headers=lambda target: {},
        reader=reader,
        options=reader.PROGRAM.options,
        program=partial(ProgramTransport, reader.PROGRAM),
        list_models=partial(_list_models, reader.PROGRAM),
    )


class ProgramTransport(httpx.AsyncBaseTransport):
    """An httpx transport that answers a request by running a program, and streams its output as the body."""

    def __init__(self, program: Program, provider: Provider) -> None:
        self._program = program
        self._options: Options = provider.unlisted.options
        self._run_slots = anyio.Semaphore(self._options.concurrency)
        self._running_or_queued = 0

    async def handle_async_request(self, request: httpx.Request) -> httpx.Response:
        stall_seconds = request.extensions["timeout"]["read"]
        max_line_bytes = request.extensions["largest_event"]
        return httpx.Response(200, stream=_ClosingStream(self._run(request.content, stall_seconds, max_line_bytes)))

    async def _run(self, body: bytes, stall_seconds: float, max_line_bytes: float) -> AsyncGenerator[bytes]:
        """Run the job in a request's body, and yield the events of the run as SSE frames."""
        program = self._program
        try:
            job = _decode_job(body)
            async with (
                self._run_slot(stall_seconds),
                open_workspace(program.name, self._options, program.login_variables) as workspace,
            ):
                launch = await program.prepare_launch(workspace, job)
                for subject in launch.omitted:
                    yield _encode_event("omitted", code=subject)
                framer = _JsonLineFramer(max_line_bytes) if launch.command.prints_json else _PlainTextFramer()
                async with workspace.running(launch.command) as child:
                    while data := await _read_output(child, stall_seconds):
                        yield framer.feed(data)
                    yield framer.feed(b"") + _encode_event("exit", code=child.exit_code, error=await child.stderr())
        except ProgramError as error:
            yield _encode_event("failure", code=error.code, error=error.detail)

    @asynccontextmanager
    async def _run_slot(self, max_wait_seconds: float) -> AsyncIterator[None]:
        """Hold one of the `concurrency` slots for the length of the block. If none is free, queue for one."""
        options = self._options
        if self._running_or_queued >= options.concurrency + options.max_queue:
            raise ProgramError("program_busy", f"{options.concurrency} running and {options.max_queue} waiting")
        self._running_or_queued += 1
        try:
            await self._wait_for_slot(max_wait_seconds)
            try:
                yield
            finally:
                self._run_slots.release()
        finally:
            self._running_or_queued -= 1

    async def _wait_for_slot(self, max_wait_seconds: float) -> None:
        try:
            with fail_after(max_wait_seconds):
                await self._run_slots.acquire()
        except TimeoutError:
            raise ProgramError(
                "program_busy", f"none of its running requests ended in {max_wait_seconds:g} s"
            ) from None


class _ClosingStream(httpx.AsyncByteStream):
    """A response body that closes its generator when it is closed, which ends the run at once.

    httpx would leave a plain generator to the garbage collector.
    """

    def __init__(self, frames: AsyncGenerator[bytes]) -> None:
        self._frames = frames

    def __aiter__(self) -> AsyncIterator[bytes]:
        return self._frames

    async def aclose(self) -> None:
        await self._frames.aclose()


class _JsonLineFramer:
    """Turns the output of a program that prints JSON into SSE frames, one for each line."""

    def __init__(self, max_line_bytes: float) -> None:
        self._max_line_bytes = max_line_bytes
        self._partial_line = bytearray()

    def feed(self, data: bytes) -> bytes:
        """The frames of the lines that this data completes. Empty data means that the output has ended."""
        data = data or b"\n"  # the end of the output also ends its last line
        self._partial_line += data
        lines: list[bytearray] = []
        if b"\n" in data:
            *lines, self._partial_line = self._partial_line.split(b"\n")
        if max(map(len, [*lines, self._partial_line])) > self._max_line_bytes:
            raise ProgramError("output_too_large", f"more than {self._max_line_bytes / 1e6:g} MB")
        return b"".join(self._frame(line.decode(errors="replace")) for line in lines if line.strip())

    def _frame(self, line: str) -> bytes:
        data = line.replace("\r", " ").strip().encode()
        try:
            event = decode_object(without_lone_surrogates(data))
        except JSON_ERRORS:
            return _encode_event("notice", text=data.decode())
        if event.get("type") == "error":
            # An export redacts all text except that under an `error` member, and this text decides the outcome.
            return _encode_event("error", error=event)
        return b"data: %b\n\n" % data


class _PlainTextFramer:
    """Turns the output of a program that prints plain text into SSE frames. A read may end within a character."""

    def __init__(self) -> None:
        self._decoder = codecs.getincrementaldecoder("utf-8")("replace")

    def feed(self, data: bytes) -> bytes:
        """The frame of the text that this data completes. Empty data means that the output has ended."""
        text = self._decoder.decode(data, final=not data)
        return _encode_event("text", text=text) if text else b""


def _decode_job(body: bytes) -> prompt.Job:
    try:
        job = msgspec.json.decode(body, type=prompt.Job)
    except msgspec.ValidationError as error:  # the config can put anything into `efforts` and `extra_body`
        raise ProgramError("invalid_value", str(error)) from None
    if not _MODEL_ID.fullmatch(job.model):
        raise ProgramError("invalid_value", "a model's name may contain only letters, digits and . - _ : / @ ( ) [ ]")
    return job


async def _read_output(child: ChildProcess, stall_seconds: float) -> bytes:
    """The program's next output. A stall raises the same error as that of an HTTP host."""
    try:
        with fail_after(stall_seconds):
            return await child.read()
    except TimeoutError:
        raise httpx.ReadTimeout("") from None


def _encode_event(kind: str, **fields: Any) -> bytes:
    """The SSE frame of one of the `godex.*` events."""
    return b"data: %b\n\n" % encode_json({"type": f"godex.{kind}"} | fields)


async def _list_models(program: Program, provider: Provider, transport: httpx.AsyncBaseTransport) -> list[str]:
    """Ask the program for its models. That calls no model, so it does not wait in the transport's queue."""
    try:
        async with open_workspace(program.name, provider.unlisted.options, program.login_variables) as workspace:
            model_ids = [name for name in await program.list_models(workspace) if _MODEL_ID.fullmatch(name)]
        if not model_ids:
            raise ProgramError("program_failed", "it lists no models")
    except ProgramError as error:
        raise program.gateway_error(Target(provider, ""), error.code, error.detail) from None
    return list(dict.fromkeys(model_ids))
