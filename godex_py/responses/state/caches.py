"""What one request leaves in memory for later ones. docs/architecture.md has a table of all shared state.

Each map has a budget in bytes, drops the least recently used entries first, and keeps the API keys apart.
"""

from typing import Any

from msgspec import Raw

from godex_py.protocol.body_parser import BodyPrefixCache
from godex_py.responses.state.signature_origins import SignatureOrigins
from godex_py.responses.translation import CachedHistory
from godex_py.util.cache import BoundedCache, PrefixCache

_MB = 1_000_000


class Caches:
    """Results that save work. They are pure: a request has the same outcome whatever they hold."""

    def __init__(self, scale: float = 1) -> None:
        """`scale` multiplies every budget, so 0 turns all caches off."""
        megabyte = int(scale * _MB)
        # The parsed items of recent request bodies, for each API. A thread's next body begins with the same bytes.
        self.responses_body_prefixes: BodyPrefixCache = BoundedCache(24 * megabyte)
        self.chat_body_prefixes: BodyPrefixCache = BoundedCache(24 * megabyte)
        # Chat messages that have been converted to Responses items. The values' type belongs to the Chat front.
        self.chat_transcripts: PrefixCache[Any] = PrefixCache(24 * megabyte)
        # Histories that have been repaired and encoded for one target.
        self.histories: PrefixCache[CachedHistory] = PrefixCache(48 * megabyte)
        # The digests of the JSON Schemas that are known to compile.
        self.usable_schemas: BoundedCache[bytes, bool] = BoundedCache(megabyte)


class Memory:
    """Facts from earlier requests that a client does not send again.

    Unlike a cache, these change what goes upstream, and each change is a recorded decision. A thread can go on
    without them.
    """

    def __init__(self) -> None:
        # The tools of each Codex thread, by its id. Codex leaves them out when it asks for a summary.
        self.thread_tools: BoundedCache[str, Raw] = BoundedCache(8 * _MB)
        # The `reasoning_details` of recent Chat replies, for clients that do not send them back.
        self.chat_layouts: BoundedCache[bytes, bytes] = BoundedCache(16 * _MB)
        # Which model issued, or refused, each piece of encrypted reasoning.
        self.signature_origins = SignatureOrigins(18 * _MB)
