"""Translates a request for one target: repairs its history, makes the plan, and has the codec encode it.

A client resends its whole thread with each request, so the repaired history is cached and only new items are added.
"""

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

_EMPTY_HISTORY_BYTES = 8000  # the memory that a cached history takes before it has any item


class Translation(Struct):
    """A request that is ready to be sent to one target."""

    target: Target
    plan: Plan
    echoed_prompt: bytes  # the instructions and tools, as the response object repeats them

    def body(self) -> dict[str, Any]:
        return codec_of(self.target.model.api).body(self.target, self.plan)

    @property
    def url(self) -> str:
        return str(codec_of(self.target.model.api).url(self.target))


class CachedHistory(Struct):
    """A cache entry: a thread's history as far as it has been repaired. The thread's next request extends it."""

    history: History
    echoed_prompt: bytes
    lookups: OriginLookups


_NO_CACHE: PrefixCache[CachedHistory] = PrefixCache(0)


class Translator:
    """Makes `Translation`s. Its cache is pure: with or without it, a request gives the same body and decisions."""

    def __init__(self, config: Config, histories: PrefixCache[CachedHistory], origins: SignatureOrigins) -> None:
        self._is_strict = config.compatibility == "strict"
        self._has_searcher = config.web_search.provider is not None
        self._max_depth = config.server.max_depth
        self._histories = histories
        self._origins = origins

    def translate(
        self,
        request: Request,
        target: Target,
        client: ClientProfile,
        decisions: Decisions,
        owner: str,
        *,
        use_cache: bool = True,
    ) -> Translation:
        """Translate a request. Without `use_cache`, a trial that may never be repeated evicts no other thread."""
        histories = self._histories if use_cache else _NO_CACHE
        # The key is a list of digests: one for the target, instructions and tools together, then one for each item.
        target_key = f"{target.name} {target.simplifications}".encode()
        setup_digest = digest(item_digests([target_key, request.instructions, request.tools]))
        key = setup_digest + request.items.digests
        # The entry leaves the cache while it is extended, so that a failure halfway leaves nothing behind.
        matched_digests, cached = histories.pop_longest_prefix(owner, key)
        if cached is not None and cached.lookups.are_still_valid():
            known_items = matched_digests - 1
        else:
            cached, known_items = self._new_history(request, target, owner), 0
        for item in request.items[known_items:]:
            cached.history.add(item)
        plan = make_plan(request, cached.history, target.model, client, decisions, strict=self._is_strict)
        size = request.items.held_bytes + 3 * len(cached.echoed_prompt) + len(target.name) + _EMPTY_HISTORY_BYTES
        histories.put(owner, key, cached, size)
        return Translation(target, plan, cached.echoed_prompt)

    def _new_history(self, request: Request, target: Target, owner: str) -> CachedHistory:
        check_depth(request.tools, self._max_depth - 1, "tools")
        model = target.model
        lookups = OriginLookups(self._origins, owner, target.origin)
        encode_messages = partial(codec_of(model.api).encode_messages, model)
        item_depth = self._max_depth - 2  # the body and its `input` are the first two levels
        options = HistoryOptions(
            model, encode_messages, target.origin, lookups.is_own, self._search_source(target), item_depth
        )
        instructions = decode_field(request, "instructions", str)
        tools = decode_field(request, "tools", list[Any]) or []
        return CachedHistory(History(options, instructions, tools), echo_prompt(instructions, tools), lookups)

    def _search_source(self, target: Target) -> SearchSource:
        if self._has_searcher:
            return "configured"
        return "vendor" if target.model.search else None
