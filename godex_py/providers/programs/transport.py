"""Stands in for the network: a request starts a program, and its output comes back as an event stream.

Whatever befalls a run is an event too, even a program that is missing. So the trace holds it, and it replays.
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
from godex_py.providers.codecs.base import Codec, decode_object, encode
from godex_py.providers.programs import prompt
from godex_py.providers.programs.process import Child, Options, ProgramError, site_for
from godex_py.providers.programs.program import Program
from godex_py.providers.programs.reply import ProgramReader
from godex_py.providers.registry.target import Provider, Target
from godex_py.util.clock import fail_after

_MODEL_ID = re.compile(r"\w[\w .:/@()\[\]-]{0,199}", re.ASCII)  # it becomes an argument, so never an option


def codec_for(reader: type[ProgramReader]) -> Codec:
    return Codec(
        encode_messages=prompt.encode_messages,
        body=prompt.body,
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
        self._places = anyio.Semaphore(self._options.concurrency)
        self._admitted = 0

    async def handle_async_request(self, request: httpx.Request) -> httpx.Response:
        events = self._events(
            request.content, request.extensions["timeout"]["read"], request.extensions["largest_event"]
        )
        return httpx.Response(200, stream=_Stream(events))

    async def _events(self, body: bytes, stall_seconds: float, largest: float) -> AsyncGenerator[bytes]:
        program = self._program
        try:
            job = _job(body)
            async with self._place(stall_seconds), site_for(program.name, self._options, program.own_variables) as site:
                launch = await program.launch(site, job)
                for subject in launch.omitted:
                    yield _event("omitted", code=subject)
                output = _Lines(largest) if launch.command.prints_json else _Prose()
                async with site.running(launch.command) as child:
                    while read := await _read(child, stall_seconds):
                        yield output.feed(read)
                    yield output.feed(b"") + _event("exit", code=child.exit_code, error=await child.stderr())
        except ProgramError as error:
            yield _event("failure", code=error.code, error=error.detail)

    @asynccontextmanager
    async def _place(self, patience: float) -> AsyncIterator[None]:
        options = self._options
        if self._admitted >= options.concurrency + options.max_queue:
            raise ProgramError("program_busy", f"{options.concurrency} running and {options.max_queue} waiting")
        self._admitted += 1
        try:
            try:
                with fail_after(patience):
                    await self._places.acquire()
            except TimeoutError:
                raise ProgramError("program_busy", f"no run ended in {patience:g} s") from None
            try:
                yield
            finally:
                self._places.release()
        finally:
            self._admitted -= 1


class _Stream(httpx.AsyncByteStream):
    """Closing it ends the run at once. httpx would leave a plain generator to the garbage collector."""

    def __init__(self, events: AsyncGenerator[bytes]) -> None:
        self._events = events

    def __aiter__(self) -> AsyncIterator[bytes]:
        return self._events

    async def aclose(self) -> None:
        await self._events.aclose()


class _Lines:
    """A line of JSON is an event as it stands. An empty read ends the output."""

    def __init__(self, largest: float) -> None:
        self._largest = largest
        self._unfinished = bytearray()

    def feed(self, read: bytes) -> bytes:
        self._unfinished += read
        lines: list[bytearray] = []
        if not read or b"\n" in read:
            *lines, self._unfinished = (self._unfinished if read else self._unfinished + b"\n").split(b"\n")
        if max(map(len, [*lines, self._unfinished])) > self._largest:
            raise ProgramError("output_too_large", f"more than {self._largest / 1e6:g} MB")
        return b"".join(self._framed(line.decode(errors="replace")) for line in lines if line.strip())

    def _framed(self, line: str) -> bytes:
        data = line.replace("\r", " ").strip().encode()
        try:
            event = decode_object(without_lone_surrogates(data))
        except JSON_ERRORS:
            return _event("notice", text=data.decode())
        # An export replaces all words by filler but those under `error`, and these decide the outcome.
        return _event("error", error=event) if event.get("type") == "error" else b"data: %b\n\n" % data


class _Prose:
    """Plain text, of which a read may end within a character."""

    def __init__(self) -> None:
        self._decoder = codecs.getincrementaldecoder("utf-8")("replace")

    def feed(self, read: bytes) -> bytes:
        text = self._decoder.decode(read, final=not read)
        return _event("text", text=text) if text else b""


def _job(body: bytes) -> prompt.Job:
    try:
        job = msgspec.json.decode(body, type=prompt.Job)
    except msgspec.ValidationError as error:  # the config can put anything into `efforts` and `extra_body`
        raise ProgramError("invalid_value", str(error)) from None
    if not _MODEL_ID.fullmatch(job.model):
        raise ProgramError("invalid_value", "a model's name is letters, digits and . - _ : / @ ( ) [ ]")
    return job


async def _read(child: Child, stall_seconds: float) -> bytes:
    try:
        with fail_after(stall_seconds):
            return await child.read()
    except TimeoutError:
        raise httpx.ReadTimeout("") from None


def _event(kind: str, **fields: Any) -> bytes:
    return b"data: %b\n\n" % encode({"type": f"godex.{kind}"} | fields)


async def _list_models(program: Program, provider: Provider, transport: httpx.AsyncBaseTransport) -> list[str]:
    """It asks no model, so it does not wait in the transport's queue."""
    try:
        async with site_for(program.name, provider.unlisted.options, program.own_variables) as site:
            listed = [name for name in await program.models(site) if _MODEL_ID.fullmatch(name)]
        if not listed:
            raise ProgramError("program_failed", "it lists no models")
    except ProgramError as error:
        raise program.error(Target(provider, ""), error.code, error.detail) from None
    return list(dict.fromkeys(listed))
