"""From a request to the body for one target, reusing the work done for the thread's previous request."""

from functools import partial
from typing import Any

from msgspec import Raw, Struct

from godex_py.bridge.declarations import SearchSource
from godex_py.bridge.echo import echo_bulk
from godex_py.bridge.history import Audience, History
from godex_py.bridge.plan import Plan, make_plan
from godex_py.config import Server
from godex_py.protocol.client import ClientProfile
from godex_py.protocol.decisions import Decisions
from godex_py.protocol.limits import check_depth
from godex_py.protocol.prefixes import PrefixCache, digest, fingerprint
from godex_py.protocol.request import Request, decode_field
from godex_py.providers.codec import codec_of
from godex_py.providers.target import Target
from godex_py.responses.issuers import Issuers

_CACHE_BYTES = 48_000_000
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


class _Thread(Struct):
    history: History
    echo: bytes


class Translator:
    """The cache is pure: with or without it, the same request gives the same body and the same decisions."""

    def __init__(self, *, strict: bool, has_searcher: bool = False, max_depth: int = Server().max_depth) -> None:
        self._strict = strict
        self._threads: PrefixCache[_Thread] = PrefixCache(_CACHE_BYTES)
        self._has_searcher = has_searcher
        self._max_depth = max_depth
        self.issuers = Issuers()
        self._tools: PrefixCache[Raw] = PrefixCache(_CACHE_BYTES // 6)

    def remember_tools(self, thread: str, tools: Raw) -> None:
        self._tools.put("", fingerprint([thread.encode()]), tools.copy(), len(tools) + 200)

    def tools_of(self, thread: str) -> Raw | None:
        """The tools of the thread's last ordinary turn, if this process served it."""
        if tools := self._tools.take("", fingerprint([thread.encode()]))[1]:
            self.remember_tools(thread, tools)  # the summary may be asked for again
        return tools

    def translate(self, request: Request, target: Target, client: ClientProfile, decisions: Decisions) -> Translation:
        given = request.parameters
        context = digest(
            fingerprint([target.name.encode(), b"%d" % self.issuers.generation, given.instructions, given.tools])
        )
        prints = context + request.items.prints
        # Taken out while it is extended, so that a failure halfway leaves nothing behind.
        known, thread = self._threads.take("", prints)
        if thread is None:
            check_depth(given.tools, self._max_depth - 1, "tools")
            thread = self._start(request, target)
        for item in request.items[max(known - 1, 0) :]:
            thread.history.add(item)
        plan = make_plan(request, thread.history, target.model, client, decisions, strict=self._strict)
        size = request.items.held_bytes + 3 * len(thread.echo) + _OVERHEAD_BYTES
        self._threads.put("", prints, thread, size)
        return Translation(target, plan, thread.echo)

    def _start(self, request: Request, target: Target) -> _Thread:
        model, origin = target.model, target.origin
        search: SearchSource = "configured" if self._has_searcher else "vendor" if model.search else None

        is_own = partial(self.issuers.is_own, origin)
        audience = Audience(
            model, partial(codec_of(model.api).spell, model), origin, is_own, search, self._max_depth - 2
        )
        instructions, tools = (
            decode_field(request, "instructions", str),
            decode_field(request, "tools", list[Any]) or [],
        )
        return _Thread(History(audience, instructions, tools), echo_bulk(instructions, tools))
