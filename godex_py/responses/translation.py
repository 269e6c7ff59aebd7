"""From a request to the body for one target, reusing the work done for the thread's previous request."""

from functools import partial
from typing import Any

from msgspec import Struct

from godex_py.bridge.declarations import SearchSource
from godex_py.bridge.echo import echo_bulk
from godex_py.bridge.history import Audience, History
from godex_py.bridge.plan import Plan, make_plan
from godex_py.config import Config
from godex_py.protocol.client import ClientProfile
from godex_py.protocol.decisions import Decisions
from godex_py.protocol.limits import check_depth
from godex_py.protocol.prefixes import PrefixCache, digest, fingerprint
from godex_py.protocol.request import Request, decode_field
from godex_py.providers.codec import codec_of
from godex_py.providers.target import Target
from godex_py.responses.issuers import IssuerLookups, Issuers

_OVERHEAD_BYTES = 8000  # of a thread with nothing in it


class Translation(Struct):
    target: Target
    plan: Plan
    echo: bytes

    def body(self) -> dict[str, Any]:
        return codec_of(self.target.model.api).body(self.target, self.plan)

    @property
    def url(self) -> str:
        return str(codec_of(self.target.model.api).url(self.target))


class TranslatedThread(Struct):
    """A thread's history as far as it has been translated, which its next request extends."""

    history: History
    echo: bytes
    lookups: IssuerLookups


class Translator:
    """The cache is pure: with or without it, the same request gives the same body and the same decisions."""

    def __init__(self, config: Config, threads: PrefixCache[TranslatedThread], issuers: Issuers) -> None:
        self._strict = config.compatibility == "strict"
        self._has_searcher = config.web_search.provider is not None
        self._max_depth = config.server.max_depth
        self._threads = threads
        self._issuers = issuers

    def translate(
        self, request: Request, target: Target, client: ClientProfile, decisions: Decisions, owner: str
    ) -> Translation:
        context = digest(fingerprint([target.name.encode(), request.instructions, request.tools]))
        prints = context + request.items.prints
        # Taken out while it is extended, so that a failure halfway leaves nothing behind.
        known, thread = self._threads.take(owner, prints)
        if thread is None or not thread.lookups.still_hold():
            check_depth(request.tools, self._max_depth - 1, "tools")
            known, thread = 0, self._start(request, target, owner)
        for item in request.items[max(known - 1, 0) :]:
            thread.history.add(item)
        plan = make_plan(request, thread.history, target.model, client, decisions, strict=self._strict)
        size = request.items.held_bytes + 3 * len(thread.echo) + len(target.name) + _OVERHEAD_BYTES
        self._threads.put(owner, prints, thread, size)
        return Translation(target, plan, thread.echo)

    def _start(self, request: Request, target: Target, owner: str) -> TranslatedThread:
        model, origin = target.model, target.origin
        search: SearchSource = "configured" if self._has_searcher else "vendor" if model.search else None
        lookups = IssuerLookups(self._issuers, owner, origin)
        spell = partial(codec_of(model.api).spell, model)
        audience = Audience(model, spell, origin, lookups.is_own, search, self._max_depth - 2)
        instructions = decode_field(request, "instructions", str)
        tools = decode_field(request, "tools", list[Any]) or []
        return TranslatedThread(History(audience, instructions, tools), echo_bulk(instructions, tools), lookups)
