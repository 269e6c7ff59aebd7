"""Everything that requests share, put together from the settings."""

import logging
import os
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from contextlib import asynccontextmanager
from functools import partial
from pathlib import Path

import anyio
import httpx
import msgspec

from godex_py.config import Config, Logging, Session, is_loopback
from godex_py.providers.http.transport import open_transports, program_of, proxies_of
from godex_py.providers.registry.loader import checked_url, load_providers
from godex_py.providers.registry.target import Provider, Target
from godex_py.providers.search import searxng
from godex_py.responses.metrics import Metrics
from godex_py.responses.routing import Router
from godex_py.responses.schema_checker import SchemaChecker
from godex_py.responses.state.caches import Caches, Memory
from godex_py.responses.state.counters import LOST_ROWS, Counters
from godex_py.responses.state.target_health import TargetHealth
from godex_py.responses.translation import Translator
from godex_py.session.backends import make_store
from godex_py.trace.write.recorder import Recorder
from godex_py.util.secrets import Secrets
from godex_py.util.validation import ConfigError, suggest_nearest


class Gateway:
    """Making one checks all the settings and touches nothing. `running` opens the files and connections."""

    def __init__(
        self,
        config: Config,
        home: Path,
        environ: Mapping[str, str] = os.environ,
        counters: Counters | None = None,
        caches: Caches | None = None,
    ) -> None:
        if not (is_loopback(config.server.host) or config.server.api_keys):
            problem = f"{config.server.host} is open to other machines, so server.api_keys must name at least one key"
            raise ConfigError("server.host", problem)
        self.config = config
        self.home = home
        self.trace_path = home / "trace.db"
        self.providers = load_providers(config, environ)
        for provider in self.providers.values():
            if program_of(provider) and not is_loopback(config.server.host):
                problem = "runs a program under your own login, so server.host must be loopback"
                raise ConfigError(f"providers.{provider.name}", problem)
        self.router = Router(config, self.providers)
        provider_keys = [key for provider in self.providers.values() for key in provider.keys]
        self.counters = counters or Counters(config.server)
        self.secrets = Secrets([*provider_keys, *config.server.api_keys.values()])
        # For what a client gets to see. Masking the others' tokens there would confirm a guess at one.
        tokens = [(None, ""), *config.server.api_keys.items()]
        self.secrets_of = {name: Secrets([*provider_keys, id_suffix]) for name, id_suffix in tokens}
        self.sessions = make_store(config, home, self.secrets_of)
        self.searcher = self._searcher(config.web_search.provider)
        self.caches = caches or Caches()
        self.memory = Memory()
        self.schemas = SchemaChecker(self.caches.usable_schemas)
        self.translator = Translator(config, self.caches.histories, self.memory.signature_origins)
        self.recorder = Recorder(
            self.trace_path,
            config.trace,
            self.secrets,
            self._shareable_settings(),
            partial(self.counters.add, LOST_ROWS),
        )
        self.metrics = Metrics(self.providers, self.counters)
        self.health = TargetHealth(config.upstream.rest_seconds)
        self.running_turns: set[anyio.CancelScope] = set()
        self.closing = False
        self.pause: Callable[[float], Awaitable[None]] = anyio.sleep  # between retries
        self.transports: dict[str, httpx.AsyncBaseTransport] = {}

    def hosts(self) -> dict[str, Provider]:
        """By base URL, as the transports are."""
        searchers = [self.searcher.provider] if self.searcher else []
        return {provider.base_url: provider for provider in (*self.providers.values(), *searchers)}

    def proxies(self) -> dict[str, str | None]:
        """The proxy for each base URL that may be called, a model's own among them."""
        providers = [*self.providers.values(), *self.hosts().values()]
        return {base_url: proxy for provider in providers for base_url, proxy in proxies_of(provider).items()}

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        self.transports = open_transports(self.hosts())
        try:
            async with self.recorder.running(), anyio.create_task_group() as chores:
                chores.start_soon(self._expire_sessions)
                yield
                chores.cancel_scope.cancel()
        finally:
            self.schemas.close()
            await self.sessions.close()
            for transport in set(self.transports.values()):
                await transport.aclose()

    def _shareable_settings(self) -> bytes:
        """A config with no secret in it, under which a request is translated as it is here."""
        shared = msgspec.structs.replace(
            self.config,
            server=msgspec.structs.replace(self.config.server, host="127.0.0.1", api_keys={}, max_concurrent={}),
            session=Session(),
            logging=Logging(),
            providers={name: provider.shareable_entry for name, provider in self.providers.items()},
        )
        return msgspec.json.encode(shared)

    def _searcher(self, name: str | None) -> Target | None:
        if name is None:
            return None
        if "://" in name:
            return Target(searxng(checked_url(name, "web_search.provider")), "")
        able = {each.name: each for each in self.providers.values() if each.unlisted.search}
        if name not in able:
            problem = (
                f"{name} is no address and no configured provider with a search API; {suggest_nearest(name, able)}"
            )
            raise ConfigError("web_search.provider", problem)
        return Target(able[name], "")

    async def _expire_sessions(self) -> None:
        retention = self.config.session.retention_days * 86_400
        while True:
            try:
                await self.sessions.expire(time.time() - retention)
            except Exception as error:
                logging.getLogger("godex").warning(
                    "Old sessions could not be removed: %s", self.secrets.mask(str(error))
                )
            await anyio.sleep(min(retention, 3600))


def build_gateway(
    config: Config,
    home: Path,
    environ: Mapping[str, str] = os.environ,
    counters: Counters | None = None,
    caches: Caches | None = None,
) -> Gateway:
    return Gateway(config, home, environ, counters, caches)
