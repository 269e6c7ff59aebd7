"""From a request to the body for one target, reusing the work done for the thread's previous request."""

from functools import partial
from typing import Any

from msgspec import Struct

from godex_py.bridge.history.repair import History, HistoryOptions
from godex_py.bridge.planning.plan import Plan, make_plan
from godex_py.bridge.stream.echo import echo_prompt
from godex_py.bridge.tools.declarations import SearchSource
from godex_py.config import Config
from godex_py.protocol.client import ClientProfile
from godex_py.protocol.decisions import Decisions
from godex_py.protocol.limits import check_depth
from godex_py.protocol.request import Request, decode_field
from godex_py.providers.codecs.base import codec_of
from godex_py.providers.registry.target import Target
from godex_py.responses.state.signature_origins import OriginLookups, SignatureOrigins
from godex_py.util.cache import PrefixCache
from godex_py.util.digests import digest, item_digests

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
    lookups: OriginLookups


class Translator:
    """The cache is pure: with or without it, the same request gives the same body and the same decisions."""

    def __init__(
        self, config: Config, threads: PrefixCache[TranslatedThread], signature_origins: SignatureOrigins
    ) -> None:
        self._strict = config.compatibility == "strict"
        self._has_searcher = config.web_search.provider is not None
        self._max_depth = config.server.max_depth
        self._threads = threads
        self._issuers = signature_origins

    def translate(
        self, request: Request, target: Target, client: ClientProfile, decisions: Decisions, owner: str
    ) -> Translation:
        context = digest(item_digests([target.name.encode(), request.instructions, request.tools]))
        digests = context + request.items.digests
        # Taken out while it is extended, so that a failure halfway leaves nothing behind.
        known, thread = self._threads.take(owner, digests)
        if thread is None or not thread.lookups.still_hold():
            check_depth(request.tools, self._max_depth - 1, "tools")
            known, thread = 0, self._start(request, target, owner)
        for item in request.items[max(known - 1, 0) :]:
            thread.history.add(item)
        plan = make_plan(request, thread.history, target.model, client, decisions, strict=self._strict)
        size = request.items.held_bytes + 3 * len(thread.echo) + len(target.name) + _OVERHEAD_BYTES
        self._threads.put(owner, digests, thread, size)
        return Translation(target, plan, thread.echo)

    def _start(self, request: Request, target: Target, owner: str) -> TranslatedThread:
        model, origin = target.model, target.origin
        search: SearchSource = "configured" if self._has_searcher else "vendor" if model.search else None
        lookups = OriginLookups(self._issuers, owner, origin)
        encode_messages = partial(codec_of(model.api).encode_messages, model)
        audience = HistoryOptions(model, encode_messages, origin, lookups.is_own, search, self._max_depth - 2)
        instructions = decode_field(request, "instructions", str)
        tools = decode_field(request, "tools", list[Any]) or []
        return TranslatedThread(History(audience, instructions, tools), echo_prompt(instructions, tools), lookups)
