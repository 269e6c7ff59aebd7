"""The models that providers say they have: asked for in the background, and kept for an hour in a private file.

These ids are only shown. Routing never reads them, so a name means the same whether or not a list has come.
"""

import hashlib
import logging
import time
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from typing import Literal

import anyio
import msgspec
from anyio.abc import TaskGroup
from msgspec import Struct

from godex_py.protocol.json_text import JSON_ERRORS
from godex_py.providers.codecs.base import codec_of
from godex_py.providers.http.transport import open_transports
from godex_py.providers.registry.target import Provider, Target
from godex_py.responses.gateway import Gateway
from godex_py.util.clock import fail_after
from godex_py.util.files import write_atomically

FRESH_SECONDS = 3600
RETRY_SECONDS = 60
LONGEST_WAIT_SECONDS = 30
_READING_SECONDS = 0.5
_MOST_IDS = 5000
_LONGEST_ID = 200
_log = logging.getLogger("godex")


class _Answer(Struct):
    asked: str  # a digest of the address and the credentials, as another account has other models
    at: float
    ids: list[str]


class Status(Struct):
    state: Literal["listed", "asking", "failed", "described"]
    listed_at: int | None = None
    error: str | None = None


class ModelListCache:
    def __init__(self, gateway: Gateway, clock: Callable[[], float] = time.time) -> None:
        self._gateway = gateway
        self._clock = clock
        self._path = gateway.home / "models.json"
        self._answers: dict[str, _Answer] = {}
        self._failures: dict[str, tuple[float, str]] = {}  # not in the file, so that the next command asks again
        self._asking: dict[str, anyio.Event] = {}
        self._reading: anyio.Event | None = None  # set when the read of the file that is under way has ended
        self._writing = anyio.Lock()
        self._tasks: TaskGroup

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        async with anyio.create_task_group() as self._tasks:
            yield
            self._tasks.cancel_scope.cancel()

    def load(self) -> None:
        """Take up what any process has learnt since. This blocks, so a server uses `reload`."""
        self._take_up(self._stored())

    async def reload(self) -> None:
        """Load in a thread. A slow disk is not waited for, and what it brings shows in a later listing."""
        if self._reading is None or self._reading.is_set():
            self._reading = anyio.Event()
            self._tasks.start_soon(self._read, self._reading)
        with anyio.move_on_after(_READING_SECONDS):
            await self._reading.wait()

    async def _read(self, done: anyio.Event) -> None:
        self._take_up(await anyio.to_thread.run_sync(self._stored, abandon_on_cancel=True))
        done.set()

    def _take_up(self, stored: dict[str, _Answer]) -> None:
        for name, provider in self._gateway.providers.items():
            if (answer := stored.get(name)) and answer.asked == _fingerprint(provider) and answer.at > self._at(name):
                self._answers[name] = answer
                self._failures.pop(name, None)

    def refresh(self, *, even_if_fresh: bool = False) -> None:
        """Start to ask each provider whose list is due, and return at once."""
        for name, provider in self._gateway.providers.items():
            can_ask = codec_of(provider.unlisted.api).list_models and name not in self._asking
            if can_ask and (even_if_fresh or self._is_due(name)):
                self._asking[name] = anyio.Event()
                self._tasks.start_soon(self._update, provider)

    async def settled(self) -> None:
        for done in [*self._asking.values()]:
            await done.wait()

    def listing(self) -> dict[str, Target]:
        """The router's names, and after them those that only a provider lists."""
        known, answers = self._gateway.router.listing(), self._answers
        providers = [provider for name, provider in self._gateway.providers.items() if name in answers]
        targets = [Target(provider, model_id) for provider in providers for model_id in answers[provider.name].ids]
        return known | {target.name: target for target in targets if target.name not in known}

    def statuses(self) -> dict[str, Status]:
        return {name: self._status(name) for name in self._gateway.providers}

    def _status(self, name: str) -> Status:
        listed_at = int(self._at(name)) or None
        if name in self._failures:
            return Status("failed", listed_at, self._failures[name][1])
        return Status("asking" if name in self._asking else "listed" if listed_at else "described", listed_at)

    def _at(self, name: str) -> float:
        return self._answers[name].at if name in self._answers else 0

    def _is_due(self, name: str) -> bool:
        if name in self._failures:
            return not 0 <= self._clock() - self._failures[name][0] < RETRY_SECONDS
        return not 0 <= self._clock() - self._at(name) < FRESH_SECONDS  # also if the clock was set back

    async def _update(self, provider: Provider) -> None:
        name, mask = provider.name, self._gateway.secrets.mask
        try:
            ids = [each for each in await _ask(provider) if _is_id(each) and mask(each) == each]
        except Exception as error:  # no list is worth the gateway's life
            late = f"{name} sent no list of models in {LONGEST_WAIT_SECONDS:g} s."
            message = mask(late if isinstance(error, TimeoutError) else str(error) or type(error).__name__)
            if message != self._status(name).error:
                _log.warning("The models of %s could not be listed: %s", name, message)
            self._failures[name] = (self._clock(), message)
        else:
            self._answers[name] = _Answer(_fingerprint(provider), self._clock(), sorted({*ids})[:_MOST_IDS])
            self._failures.pop(name, None)
            async with self._writing:  # one at a time, as each adds to what the file holds
                await anyio.to_thread.run_sync(self._store, name, abandon_on_cancel=True)
        finally:
            self._asking.pop(name).set()

    def _stored(self) -> dict[str, _Answer]:
        with suppress(OSError, *JSON_ERRORS):  # a lost cache only costs a request
            return msgspec.json.decode(self._path.read_bytes(), type=dict[str, _Answer])
        return {}

    def _store(self, name: str) -> None:
        try:
            write_atomically(self._path, msgspec.json.encode(self._stored() | {name: self._answers[name]}))
        except OSError as error:
            _log.warning("The list of models could not be kept in %s: %s", self._path, error.strerror)


async def _ask(provider: Provider) -> list[str]:
    list_models = codec_of(provider.unlisted.api).list_models
    assert list_models
    (transport,) = open_transports({provider.base_url: provider}).values()
    try:
        with fail_after(LONGEST_WAIT_SECONDS):
            return await list_models(provider, transport)
    finally:
        with anyio.CancelScope(shield=True):
            await transport.aclose()


def _fingerprint(provider: Provider) -> str:
    model = provider.unlisted
    asked = [model.api, Target(provider, "").base_url, provider.api_key, model.headers, model.options]
    return hashlib.sha256(msgspec.json.encode(asked)).hexdigest()


def _is_id(text: str) -> bool:
    return 0 < len(text) <= _LONGEST_ID and text.isprintable()
